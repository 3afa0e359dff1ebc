//! What imbalance cost in a month, and each site's share of a portfolio's.
//!
//! In each period a site bears its own error, priced as the portfolio's imbalance was. A site whose error offsets the
//! others' is so paid for it. What the sites' errors do not explain, such as trades that differ from the forecast, is
//! shared by capacity, among the sites that are not in the dark.

use std::collections::HashMap;

use gatecast_forecast::Period;
use gatecast_forecast::detailed::Prices;
use gatecast_jobs::config::{Portfolio, Subject};
use gatecast_jobs::lake::{Span, Text, Time};
use gatecast_jobs::settlement::{self, MeasuredPeriods, Traded};
use gatecast_jobs::vintages::Publications;
use gatecast_jobs::{Error, Job};
use polars::prelude::*;

use super::Month;
use crate::Result;
use crate::frames::sums;

/// What some subjects delivered in a month, and what had been forecast for them by one gate.
pub(super) struct AtGate {
    measured: HashMap<Text, MeasuredPeriods>,
    /// By subject and period.
    forecasts: HashMap<(Text, Time, Time), Standing>,
}

struct Standing {
    mean_mw: f64,
    stale_after: Time,
}

impl AtGate {
    pub(super) fn read(
        job: &Job,
        publications: &Publications,
        subjects: &[Subject],
        gate: &str,
        month: &Month,
    ) -> Result<Self> {
        let mut forecasts = HashMap::new();
        // By day, so that the days which retention has left still count.
        for day in month.periods.chunk_by(|a, b| a.market_day == b.market_day) {
            let span = Span::new(day[0].start, day[day.len() - 1].end);
            let read = settlement::published_at_gate(job, publications, subjects, (gate, span), |rows| {
                for row in rows {
                    let standing = Standing { mean_mw: row.mean_mw, stale_after: row.stale_after };
                    forecasts.insert((row.site_id, row.delivery_start, row.delivery_end), standing);
                }
            });
            if !matches!(read, Err(Error::Forgotten { .. })) {
                read?;
            }
        }
        Ok(Self { measured: settlement::measured(job, subjects, month.span)?, forecasts })
    }

    pub(super) fn actual_mw(&self, id: &Text, period: &Period) -> Option<f64> {
        Some(self.measured.get(id)?.get(&(period.start, period.end))?.power_mw)
    }

    pub(super) fn mean_mw(&self, id: &Text, period: &Period) -> Option<f64> {
        Some(self.forecasts.get(&(id.clone(), period.start, period.end))?.mean_mw)
    }

    pub(super) fn was_stale(&self, id: &Text, period: &Period, gate_closed_at: Time) -> bool {
        let standing = self.forecasts.get(&(id.clone(), period.start, period.end));
        standing.is_some_and(|standing| standing.stale_after < gate_closed_at)
    }

    /// Delivered less forecast.
    pub(super) fn surplus_mwh(&self, id: &Text, period: &Period) -> Option<f64> {
        Some((self.actual_mw(id, period)? - self.mean_mw(id, period)?) * period.hours())
    }
}

/// One period that has a position and prices.
pub(super) struct Settled {
    pub(super) period: Period,
    surplus_mwh: f64,
    /// The day-ahead price less the imbalance price for its side.
    discount: f64,
    pub(super) is_by_trades: bool,
}

impl Settled {
    pub(super) fn cost(&self) -> f64 {
        self.surplus_mwh * self.discount
    }
}

/// What was sold is what was traded, and in a period with no trade, the forecast's mean at the gate.
pub(super) fn settle(
    id: &Text,
    month: &Month,
    at_gate: &AtGate,
    traded: &Traded,
    prices: &Prices,
) -> Vec<Settled> {
    let settle = |period: &Period| {
        let traded_mw = traded.in_period(period).map(|traded| traded.power_mw);
        let sold_mw = traded_mw.or_else(|| at_gate.mean_mw(id, period))?;
        let surplus_mwh = (at_gate.actual_mw(id, period)? - sold_mw) * period.hours();
        let discount = prices.of(period, Time::MAX_UTC)?.discount(surplus_mwh);
        Some(Settled { period: *period, surplus_mwh, discount, is_by_trades: traded_mw.is_some() })
    };
    month.periods.iter().filter_map(settle).collect()
}

pub(super) struct Shares {
    /// In the order of the portfolio's sites, and to the cent. They add up to the portfolio's cost, to the cent.
    pub(super) costs: Vec<f64>,
    /// In which some site's own error is not known.
    pub(super) periods_by_capacity: usize,
}

pub(super) fn shares(
    job: &Job,
    portfolio: &Portfolio,
    settled: &[Settled],
    at_gate: &AtGate,
) -> PolarsResult<Shares> {
    let sites = Vec::from_iter(job.config().sites_of(&portfolio.sites));
    let (mut places, mut costs, mut periods_by_capacity) = (Vec::new(), Vec::new(), 0);
    for Settled { period, surplus_mwh, discount, .. } in settled {
        let own_mwh = Vec::from_iter(sites.iter().map(|site| at_gate.surplus_mwh(&site.id, period)));
        let unexplained_mwh = surplus_mwh - own_mwh.iter().flatten().sum::<f64>();
        let is_lit = Vec::from_iter(sites.iter().map(|site| !site.spec.is_dark(period.start, period.end)));
        let capacities_mw = Vec::from_iter(sites.iter().zip(&is_lit).map(|(site, lit)| {
            if *lit || !is_lit.contains(&true) { site.spec.capacity_at(period.start) } else { 0.0 }
        }));
        let total_mw: f64 = capacities_mw.iter().sum();
        periods_by_capacity +=
            usize::from(own_mwh.iter().zip(&is_lit).any(|(own, lit)| *lit && own.is_none()));
        for ((place, own_mwh), capacity_mw) in (0_i64..).zip(own_mwh).zip(capacities_mw) {
            places.push(place);
            costs.push(discount * (own_mwh.unwrap_or(0.0) + unexplained_mwh * capacity_mw / total_mw));
        }
    }
    let by_site = sums(&df! { "site" => places, "cost" => costs }?, ["site"], [col("cost")])?;
    let exact = Vec::from_iter(by_site.into_values().map(|[cost]| cost.unwrap_or(0.0)));
    Ok(Shares { costs: to_cents(&exact, settled.iter().map(Settled::cost).sum()), periods_by_capacity })
}

pub(super) fn to_cent(amount: f64) -> f64 {
    (amount * 100.0).round() / 100.0
}

/// Rounds each down, and gives the cents that are left to those that lost most.
fn to_cents(exact: &[f64], total: f64) -> Vec<f64> {
    let mut cents = Vec::from_iter(exact.iter().map(|amount| (amount * 100.0).floor()));
    let mut order = Vec::from_iter(0..exact.len());
    let lost = |at: &usize| exact[*at] * 100.0 - cents[*at];
    order.sort_by(|a, b| lost(b).total_cmp(&lost(a)));
    let left = (total * 100.0).round() - cents.iter().sum::<f64>();
    order.into_iter().take(left as usize).for_each(|at| cents[at] += 1.0);
    cents.into_iter().map(|cents| cents / 100.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounded_shares_add_up_to_the_rounded_total() {
        assert_eq!(to_cents(&[0.334, 0.333, 0.333], 1.0), [0.34, 0.33, 0.33]);
        assert_eq!(to_cents(&[10.006, -3.333, -0.004], 6.669), [10.01, -3.33, -0.01]);
    }
}
