//! `gold/gate_error`: how far the forecast at each gate was off.

use gatecast_forecast::Errors;
use gatecast_lake::{Row, Text};

use super::day::{AtGate, Score};
use super::{INPUTS, step};
use crate::flow::Flow;
use crate::pipeline::steps::Step;
use crate::tables::GateError;

pub(crate) static STEP: Step = step::<GateError>(Flow {
    name: "gate_score",
    inputs: INPUTS.split_at(INPUTS.len() - 1).0,
    outputs: &[GateError::TABLE],
    columns: &[
        ("subject_id market_day day_start gate", &["config"]),
        ("replayed", of_forecasts!("replayed")),
        ("forecasts periods_estimated periods_left_out", of_forecasts!("delivery_start")),
        (
            "forecasts periods_estimated periods_left_out forecast_mwh measured_mwh digest",
            &["gold/actuals: coverage stuck", "gold/portfolio_actuals: measured_share"],
        ),
        ("mae_mw", of_forecasts!("q50_mw")),
        ("rmse_mw bias_mw forecast_mwh", of_forecasts!("mean_mw")),
        ("pinball_mw", of_forecasts!("q05_mw q10_mw q25_mw q50_mw q75_mw q90_mw q95_mw")),
        ("band_coverage", of_forecasts!("q10_mw q90_mw")),
        ("periods_overridden override_mae_mw model_mae_mw", of_forecasts!("mean_mw model_mw")),
        ("base_mae_mw", of_forecasts!("base_mw available_mw")),
        (
            "mae_mw rmse_mw bias_mw pinball_mw band_coverage base_mae_mw measured_mwh digest override_mae_mw model_mae_mw",
            &["gold/actuals: power_mw", "gold/portfolio_actuals: power_mw"],
        ),
    ],
});

impl Score for GateError {
    const NEEDS_PRICES: bool = false;

    fn identity(&self) -> (&Text, &Text, i64) {
        (&self.subject_id, &self.gate, self.digest)
    }

    fn of(AtGate { config, day, subject, gate, curve, actuals, digest, .. }: &AtGate) -> Option<Self> {
        let sites: Vec<_> = config.sites_of(subject.site_ids()).collect();
        let (mut errors, mut base_errors) = (Errors::default(), Errors::default());
        let (mut periods_estimated, mut periods_left_out, mut forecast_mwh, mut measured_mwh) =
            (0, 0, 0.0, 0.0);
        let (mut periods_overridden, mut override_error_mw, mut model_error_mw) = (0_i32, 0.0, 0.0);
        for row in *curve {
            let (start, end) = (row.delivery_start, row.delivery_end);
            if sites.iter().all(|site| site.spec.is_dark(start, end)) {
                continue;
            }
            let Some(actual) = actuals.get(&(start, end)).filter(|actual| !actual.is_stuck) else {
                periods_left_out += 1;
                continue;
            };
            let capacity_mw = sites.iter().map(|site| site.spec.capacity_at(start)).sum();
            let quantiles =
                [row.q05_mw, row.q10_mw, row.q25_mw, row.q50_mw, row.q75_mw, row.q90_mw, row.q95_mw];
            errors.add(actual.power_mw, row.mean_mw, &quantiles, capacity_mw);
            let base_mw = row.base_mw.min(row.available_mw);
            base_errors.add(actual.power_mw, base_mw, &[base_mw; 7], capacity_mw);
            let hours = (end - start).as_seconds_f64() / 3600.0;
            forecast_mwh += row.mean_mw * hours;
            measured_mwh += actual.power_mw * hours;
            periods_estimated += i64::from(!actual.is_whole);
            if let Some(added_mw) = row.override_mw() {
                periods_overridden += 1;
                override_error_mw += (row.mean_mw - actual.power_mw).abs();
                model_error_mw += (row.mean_mw - added_mw - actual.power_mw).abs();
            }
        }
        let when_overridden =
            |sum_mw: f64| (periods_overridden > 0).then(|| sum_mw / f64::from(periods_overridden));
        (errors.count() > 0).then(|| Self {
            subject_id: subject.id().clone(),
            market_day: day.date,
            day_start: day.span.start(),
            gate: (*gate).into(),
            replayed: curve.iter().any(|row| row.replayed),
            forecasts: errors.count().cast_signed(),
            periods_estimated,
            periods_left_out,
            mae_mw: errors.mae(),
            rmse_mw: errors.rmse(),
            bias_mw: errors.bias(),
            pinball_mw: errors.pinball(),
            band_coverage: errors.coverage(),
            base_mae_mw: base_errors.mae(),
            forecast_mwh,
            measured_mwh,
            digest: *digest,
            periods_overridden: Some(periods_overridden.into()),
            override_mae_mw: when_overridden(override_error_mw),
            model_mae_mw: when_overridden(model_error_mw),
        })
    }
}
