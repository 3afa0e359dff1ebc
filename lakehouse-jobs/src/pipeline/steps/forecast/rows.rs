//! A vintage as the rows of the forecast tables, which all have columns of the same types.

use std::ops::Range;

use gatecast_forecast::{Basis, CORRECTION_HORIZON, Market, Vintage, detailed};
use gatecast_lake::{Text, Time};

use super::BySubject;
use crate::config::Subject;
use crate::job::Job;
use crate::tables::{Forecast, LatestEnergy};

/// A power of two, so that the bits below about a watt are zero. That more than halves the stored history, where
/// rounding to six decimals saves nothing.
const STEPS_PER_MW: f64 = (1 << 20) as f64;

const CHANCE_STEPS: f64 = 1000.0;

fn to_watt(mw: f64) -> f64 {
    (mw * STEPS_PER_MW).round() / STEPS_PER_MW
}

/// A value at the limit stays exactly there, and none is rounded past it.
pub(super) fn export_to_watt(mw: f64, available_mw: f64) -> f64 {
    if mw == available_mw { mw } else { to_watt(mw).min(available_mw.max(mw)) }
}

/// A vintage, and what its rows say of where it came from.
pub(crate) struct Issued<'a> {
    pub(crate) subject_id: &'a Text,
    pub(crate) market: &'a Market,
    pub(crate) model_id: Text,
    pub(crate) unreadable_inputs: Option<Text>,
    pub(crate) forecast: &'a detailed::Forecast,
}

impl<'a> Issued<'a> {
    /// `None` if the subject has no forecast.
    pub(crate) fn among(
        forecasts: &'a BySubject,
        subject: Subject<'a>,
        unreadable_inputs: Option<Text>,
    ) -> Option<Self> {
        let (model_id, forecast) = forecasts.get(subject.id())?;
        let (subject_id, market, model_id) = (subject.id(), subject.market(), model_id.clone());
        Some(Self { subject_id, market, model_id, unreadable_inputs, forecast })
    }

    pub(crate) fn all(&self) -> Range<usize> {
        0..self.forecast.vintage.rows.len()
    }

    /// The rows of `gold/forecast`, and those of `gold/forecast_far`.
    pub(super) fn near_and_far(&self) -> (Range<usize>, Range<usize>) {
        let Vintage { issued_at, rows, .. } = &self.forecast.vintage;
        let near = rows.partition_point(|row| row.period.start < *issued_at + CORRECTION_HORIZON);
        (0..near, near..rows.len())
    }
}

/// What all the rows of one publication share.
pub(crate) struct Stamp {
    pub(super) produced_at: Time,
    pub(super) stale_after: Time,
    run_id: Text,
    replayed: bool,
}

impl Stamp {
    pub(crate) fn new(job: &Job, produced_at: Time) -> Self {
        Self {
            produced_at,
            stale_after: produced_at + job.config.run.stale_after,
            run_id: job.id.clone(),
            replayed: job.clock.is_replayed(),
        }
    }

    pub(crate) fn rows<'a>(
        &'a self,
        issued: &'a Issued,
        rows: Range<usize>,
    ) -> impl Iterator<Item = Forecast> + 'a {
        let detailed::Forecast { vintage, details, .. } = issued.forecast;
        // Each subject counts its own references, so that threads do not contend for one counter.
        let (market_id, run_id) = (Text::from(issued.market.id.as_str()), Text::from(&*self.run_id));
        let bases = Basis::ALL.map(|basis| Text::from(basis.as_str()));
        vintage.rows[rows.clone()].iter().zip(&details[rows]).map(move |(row, detail)| {
            let export_mw = |mw| export_to_watt(mw, row.available_mw);
            let [q05_mw, q10_mw, q25_mw, q50_mw, q75_mw, q90_mw, q95_mw] = row.quantiles_mw.map(export_mw);
            let mean_mw = export_mw(row.mean_mw);
            Forecast {
                site_id: issued.subject_id.clone(),
                market_id: market_id.clone(),
                delivery_start: row.period.start,
                delivery_end: row.period.end,
                market_day: row.period.market_day,
                period_number: row.period.number.cast_signed(),
                issued_at: vintage.issued_at,
                produced_at: self.produced_at,
                gate_closes_at: issued.market.last_gate(&row.period),
                stale_after: self.stale_after,
                mean_mw,
                energy_mwh: mean_mw * row.period.hours(),
                q05_mw,
                q10_mw,
                q25_mw,
                q50_mw,
                q75_mw,
                q90_mw,
                q95_mw,
                base_mw: row.base_mw,
                bias_mw: to_watt(row.bias_mw),
                persistence_mw: to_watt(row.persistence_mw),
                available_mw: row.available_mw,
                basis: bases[row.basis as usize].clone(),
                telemetry_through: vintage.telemetry_through,
                nwp_init_at: row.nwp_init_at,
                model_id: issued.model_id.clone(),
                run_id: run_id.clone(),
                replayed: self.replayed,
                unreadable_inputs: issued.unreadable_inputs.clone(),
                potential_mw: Some(to_watt(detail.potential_mw).max(mean_mw)),
                restriction: detail.restriction.map(|cause| cause.as_str().into()),
                cut_out_chance: Some((detail.cut_out_chance * CHANCE_STEPS).round() / CHANCE_STEPS),
                live_share: Some(detail.live_share),
                degraded_share: Some(detail.degraded_share),
                blend_mw: Some(to_watt(detail.blend_mw)).filter(|mw| *mw != 0.0),
                price_loss_mw: Some(to_watt(detail.price_loss_mw)).filter(|mw| *mw != 0.0),
                model_mw: Some(mean_mw - to_watt(detail.override_mw)),
            }
        })
    }

    pub(crate) fn days(&self, issued: &Issued) -> Vec<LatestEnergy> {
        let detailed::Forecast { vintage, details, days, .. } = issued.forecast;
        let row = |day: &detailed::DayEnergy| {
            let first = vintage.rows.partition_point(|row| row.period.market_day < day.market_day);
            let past_last = vintage.rows.partition_point(|row| row.period.market_day <= day.market_day);
            let [q05_mwh, q10_mwh, q25_mwh, q50_mwh, q75_mwh, q90_mwh, q95_mwh] =
                day.quantiles_mwh.map(to_watt);
            let (day_start, day_end) = issued.market.day_bounds(day.market_day);
            Some(LatestEnergy {
                subject_id: issued.subject_id.clone(),
                market_id: issued.market.id.as_str().into(),
                market_day: day.market_day,
                day_start,
                day_end,
                issued_at: vintage.issued_at,
                produced_at: self.produced_at,
                stale_after: self.stale_after,
                mean_mwh: to_watt(day.mean_mwh),
                q05_mwh,
                q10_mwh,
                q25_mwh,
                q50_mwh,
                q75_mwh,
                q90_mwh,
                q95_mwh,
                measured_share: day.measured_share,
                basis: vintage.rows[first..past_last].iter().map(|row| row.basis).max()?.as_str().into(),
                degraded_share: details[first..past_last]
                    .iter()
                    .map(|one| one.degraded_share)
                    .fold(0.0, f64::max),
                run_id: self.run_id.clone(),
                replayed: self.replayed,
                unreadable_inputs: issued.unreadable_inputs.clone(),
            })
        };
        days.iter().filter_map(row).collect()
    }
}
