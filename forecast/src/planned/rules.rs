//! Turns standing rules and a shared connection into limits over stretches of time.

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};

use crate::announced::{Announced, value_at};
use crate::baseline::{Series, Step};
use crate::cause::Cause;
use crate::detailed_site::DetailedSite;
use crate::market::Market;
use crate::math::share;
use crate::measure::actual;
use crate::measure::reading::Output;
use crate::physics::wind::{FarmCurve, speed_at_hub_ms};
use crate::plant::Plant;
use crate::standing_rule::StandingRule;
use crate::time::{DAY_S, from_unix};

/// A price that is not yet known is judged by the same time of day over this long.
pub const PRICE_HISTORY: TimeDelta = TimeDelta::days(14);
/// Rules are tested in the middle of steps of this length.
const STEP_S: i64 = 300;
/// The scale of a logistic error of the forecast temperature, which has a standard deviation of about 1.5 °C.
const TEMPERATURE_ERROR_C: f64 = 0.8;
/// Taken for a temperature that the weather does not give.
const UNKNOWN_CHANCE: f64 = 0.5;
/// The weather is taken never to be off by more than so many expected errors.
const SURE_ERRORS: f64 = 3.0;
/// As a share of capacity. A farm's power curve is all but flat above it.
const LEVELLED_OFF: f64 = 0.96;
/// Chances are rounded to this, so that neighbouring steps join.
const CHANCE_STEP: f64 = 0.04;

/// What others do that bears on a site's limits.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Circumstances<'a> {
    /// Its market's day-ahead prices, from [`PRICE_HISTORY`] before the first time in question.
    pub prices: &'a [Announced],
    /// The outputs of the sites that come before it on its connection.
    pub ahead_on_connection: Vec<&'a [Output]>,
}

/// Times are Unix seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limit {
    pub start: i64,
    pub end: i64,
    pub limit_mw: f64,
    pub cause: Cause,
    pub chance: f64,
    /// It holds only while the potential is below this share of capacity. That stands for a wind speed, and so
    /// the rule cuts just those outcomes that have little wind.
    pub below_potential: f64,
}

/// What rules are tested against.
pub(crate) struct Conditions<'a> {
    pub site: &'a DetailedSite,
    pub market: &'a Market,
    pub prices: &'a [Announced],
    /// For the temperature and the wind.
    pub series: &'a Series,
    pub known_by: DateTime<Utc>,
}

impl Conditions<'_> {
    /// The times from `from` to `until` at which `rule` may hold, in order.
    pub fn limits(&self, rule: &StandingRule, from: i64, until: i64) -> Vec<Limit> {
        let cause = if rule.below_price.is_some() { Cause::Price } else { Cause::Rule };
        let below_potential = rule.below_wind_ms.and_then(|ms| potential_in(self.site, ms));
        let below_potential = below_potential.unwrap_or(f64::INFINITY);
        let (mut limits, mut usual) = (Vec::<Limit>::new(), [None; (DAY_S / STEP_S) as usize]);
        for start in (from - from.rem_euclid(STEP_S)..until).step_by(STEP_S as usize) {
            let usual = &mut usual[(start.rem_euclid(DAY_S) / STEP_S) as usize];
            let chance = (self.chance(rule, start + STEP_S / 2, usual) / CHANCE_STEP).round() * CHANCE_STEP;
            match limits.last_mut() {
                _ if chance <= 0.0 || self.is_surely_above(below_potential, start) => {}
                Some(last) if last.end == start && last.chance == chance => last.end += STEP_S,
                _ => {
                    let (end, limit_mw) = (start + STEP_S, rule.limit_mw);
                    limits.push(Limit { start, end, limit_mw, cause, chance, below_potential });
                }
            }
        }
        limits
    }

    /// In a strong wind, a stop is not the work of a rule for light wind.
    fn is_surely_above(&self, potential: f64, unix_s: i64) -> bool {
        let is_above = |step: &Step| step.baseline.base - SURE_ERRORS * step.baseline.spread > potential;
        potential.is_finite() && self.series.lit_step_at(unix_s).is_some_and(is_above)
    }

    /// `usual` keeps how often the price has lately been low at this time of day.
    fn chance(&self, rule: &StandingRule, unix_s: i64, usual: &mut Option<f64>) -> f64 {
        let time = from_unix(unix_s);
        if !is_in_calendar(rule, time.with_timezone(&self.market.timezone).naive_local())
            || (rule.after_sunset && self.site.sun(unix_s).is_up())
        {
            return 0.0;
        }
        let of_temperature = rule.above_temperature_c.map_or(1.0, |least_c| {
            let air_c = self.series.between(unix_s, unix_s + 1).first().and_then(|step| step.hazards.air_c);
            let above = |air_c| 1.0 / (1.0 + ((least_c - f64::from(air_c)) / TEMPERATURE_ERROR_C).exp());
            air_c.map_or(UNKNOWN_CHANCE, above)
        });
        let of_price =
            rule.below_price.map_or(1.0, |least| match value_at(self.prices, time, self.known_by) {
                Some(price) => f64::from(price < least),
                None => *usual.get_or_insert_with(|| self.share_below(least, time)),
            });
        of_temperature * of_price
    }

    /// Of the known prices at this time of day, on the last days.
    fn share_below(&self, least: f64, time: DateTime<Utc>) -> f64 {
        let ahead = TimeDelta::days((time - self.known_by.min(time)).num_days());
        let days = (1..=PRICE_HISTORY.num_days()).map(|back| time - ahead - TimeDelta::days(back));
        let prices: Vec<_> = days.filter_map(|time| value_at(self.prices, time, self.known_by)).collect();
        share(prices.iter().filter(|price| **price < least).count() as f64, prices.len() as f64)
    }
}

/// A wind farm's, at this speed at the site's hub. `None` where it no longer tells the speed.
fn potential_in(site: &DetailedSite, speed_ms: f64) -> Option<f64> {
    let of_part = |(share, plant): (f64, &Plant)| match (plant, &site.plant) {
        (Plant::Wind(part), Plant::Wind(whole)) => {
            share
                * FarmCurve::new(part).power(speed_at_hub_ms(speed_ms, whole.hub_height_m, part.hub_height_m))
        }
        (Plant::Solar(_), _) | (_, Plant::Solar(_)) => 0.0,
    };
    Some(site.plants().map(of_part).sum()).filter(|potential| *potential < LEVELLED_OFF)
}

fn is_in_calendar(rule: &StandingRule, local: NaiveDateTime) -> bool {
    let time = local.time();
    rule.is_on(local.date())
        && rule.local_hours.is_none_or(|(from, to)| {
            if from < to { from <= time && time < to } else { from <= time || time < to }
        })
}

/// What the sites `ahead` left of the connection during each of `outputs`, where that was less than its capacity.
pub(crate) fn left_of_connection(
    site: &DetailedSite,
    outputs: &[Output],
    ahead: &[&[Output]],
    known_by: DateTime<Utc>,
) -> Vec<Limit> {
    let Some(connection_mw) = site.connection_limit_mw else { return Vec::new() };
    let limit = |output: &Output| {
        let taken_mw = |others: &&[Output]| {
            let known = &others[..others.partition_point(|other| other.known_at <= known_by)];
            Some(actual(known, output.start, output.end)?.power_mw)
        };
        let limit_mw = (connection_mw - ahead.iter().filter_map(taken_mw).sum::<f64>()).max(0.0);
        (limit_mw < site.capacity_at(output.start)).then(|| Limit {
            start: output.start.timestamp(),
            end: output.end.timestamp(),
            limit_mw,
            cause: Cause::Connection,
            chance: 1.0,
            below_potential: f64::INFINITY,
        })
    };
    outputs.iter().filter_map(limit).collect()
}
