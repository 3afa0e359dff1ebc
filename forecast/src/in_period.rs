//! What bears on one delivery period, for telling the story of its forecast.

use chrono::{DateTime, Utc};

use crate::announced::{Announced, mean_over};
use crate::baseline::Series;
use crate::detailed_site::DetailedSite;
use crate::market::{Market, Period};
use crate::planned::rules::Conditions;
use crate::standing_rule::StandingRule;

/// The rules that the clock, the sun and the prices allow in some of `period`, whatever the wind and temperature.
/// `prices` reach back as for a forecast.
pub fn rules_in_period<'a>(
    site: &'a DetailedSite,
    market: &Market,
    period: &Period,
    prices: &[Announced],
    known_by: DateTime<Utc>,
) -> Vec<&'a StandingRule> {
    let conditions = Conditions { site, market, prices, series: &Series::default(), known_by };
    let (from, until) = (period.start.timestamp(), period.end.timestamp());
    site.rules.iter().filter(|rule| !conditions.limits(rule, from, until).is_empty()).collect()
}

/// The rules with a price that hold in some of `period` if that is low enough, whatever the wind and temperature.
pub fn price_rules_in_period<'a>(
    site: &'a DetailedSite,
    market: &Market,
    period: &Period,
) -> Vec<&'a StandingRule> {
    let lowest = [Announced::new(period.start, period.end, f64::MIN, period.start)];
    let mut rules = rules_in_period(site, market, period, &lowest, period.start);
    rules.retain(|rule| rule.below_price.is_some());
    rules
}

/// The mean over `period` of a price or a plan. `None` unless all of it was announced by `known_by`.
pub fn announced_in_period(list: &[Announced], period: &Period, known_by: DateTime<Utc>) -> Option<f64> {
    mean_over(list, period.start, period.end, known_by, None)
}

/// The least that the notices let a site export at any of these times, at this share of its potential.
pub fn least_export_mw(
    site: &DetailedSite,
    notices: &[crate::Outage],
    (start, end): (DateTime<Utc>, DateTime<Utc>),
    potential: f64,
) -> f64 {
    let plan = crate::planned::RestrictionPlan::new(site, notices, start, DateTime::<Utc>::MAX_UTC);
    let changes = std::iter::successors(Some(start), |time| {
        Some(plan.next_change(*time, end)).filter(|next| *next < end)
    });
    changes.map(|time| plan.at(time).export_mw(potential)).fold(f64::INFINITY, f64::min)
}
