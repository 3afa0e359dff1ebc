//! `gold/imbalance_cost`: what the error of the forecast at each gate cost.

use gatecast_lake::{Row, Text, Time};

use super::day::{AtGate, Score};
use super::{INPUTS, step};
use crate::flow::Flow;
use crate::pipeline::steps::Step;
use crate::tables::ImbalanceCost;

pub(crate) static STEP: Step = step::<ImbalanceCost>(Flow {
    name: "gate_cost",
    inputs: &INPUTS,
    outputs: &[ImbalanceCost::TABLE],
    columns: &[
        ("subject_id market_day day_start gate currency", &["config"]),
        ("currency", &["bronze/prices: currency"]),
        ("replayed", of_forecasts!("replayed")),
        ("periods periods_unpriced", of_forecasts!("delivery_start")),
        (
            "periods periods_unpriced",
            &["gold/actuals: coverage stuck", "gold/portfolio_actuals: measured_share"],
        ),
        ("long_mwh short_mwh imbalance_cost", of_forecasts!("mean_mw")),
        (
            "long_mwh short_mwh imbalance_cost digest",
            &["gold/actuals: power_mw", "gold/portfolio_actuals: power_mw"],
        ),
        (
            "periods periods_unpriced imbalance_cost digest",
            &["bronze/prices: day_ahead_price imbalance_price imbalance_long_price imbalance_short_price"],
        ),
    ],
});

impl Score for ImbalanceCost {
    const NEEDS_PRICES: bool = true;

    fn identity(&self) -> (&Text, &Text, i64) {
        (&self.subject_id, &self.gate, self.digest)
    }

    fn of(AtGate { day, subject, gate, curve, actuals, prices, digest, .. }: &AtGate) -> Option<Self> {
        let mut sum = Self {
            subject_id: subject.id().clone(),
            market_day: day.date,
            day_start: day.span.start(),
            gate: (*gate).into(),
            replayed: curve.iter().any(|row| row.replayed),
            periods: 0,
            periods_unpriced: 0,
            long_mwh: 0.0,
            short_mwh: 0.0,
            imbalance_cost: 0.0,
            currency: prices.currency.clone(),
            digest: *digest,
        };
        for row in *curve {
            let period = subject.market().period_at(row.delivery_start);
            let actual = actuals.get(&(row.delivery_start, row.delivery_end));
            let Some(actual) = actual.filter(|_| period.end == row.delivery_end) else { continue };
            let Some(prices) = prices.prices.of(&period, Time::MAX_UTC) else {
                sum.periods_unpriced += 1;
                continue;
            };
            let surplus_mwh = (actual.power_mw - row.mean_mw) * period.hours();
            sum.periods += 1;
            sum.long_mwh += surplus_mwh.max(0.0);
            sum.short_mwh += (-surplus_mwh).max(0.0);
            sum.imbalance_cost += prices.imbalance_cost(surplus_mwh);
        }
        (sum.periods > 0).then_some(sum)
    }
}
