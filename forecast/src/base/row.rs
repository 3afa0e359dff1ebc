//! A base vintage as callers store it, in MW, and its conversions from and to shares of capacity.

use chrono::{DateTime, Utc};

use super::physical::PeriodForecasts;
use crate::baseline::{Baseline, Hazards, Series, Step};
use crate::math::share;
use crate::site::Site;

/// Where less of the plant is expected to run, physics before the cut-out cannot be told from that after it.
const LEAST_RUNNING: f64 = 0.05;

/// The weather-only forecast of one period, with the whole plant available.
#[derive(Clone, Debug, PartialEq)]
pub struct BasePeriod {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    /// Of the newest run that went into it.
    pub nwp_init_at: DateTime<Utc>,
    /// The weather model; those of a blend are joined by `+`.
    pub nwp_model: String,
    pub base_mw: f64,
    /// What physics alone gives.
    pub physical_mw: f64,
    /// Solar: output under a clear sky, zero at night. Wind: the capacity.
    pub clear_sky_mw: f64,
    /// The expected absolute error of `base_mw`.
    pub spread_mw: f64,
}

/// A [`BasePeriod`], with its distribution and the weather that may stop the plant.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BaseRow {
    pub period: BasePeriod,
    /// `base_mw` if no turbine cuts out.
    pub potential_mw: f64,
    /// Of `potential_mw`, at [`crate::QUANTILES`]. They may lie beyond zero and capacity, which tells how likely
    /// output is to be at that bound. `None` in the dark and for physics alone.
    pub quantiles_mw: Option<[f32; 7]>,
    /// The share of its squared error that is due to further fields being missing.
    pub lost_gain: f32,
    pub cut_out_chance: f32,
    /// `None` if the weather lacks the fields that tell.
    pub snow_or_ice_chance: Option<f32>,
    /// The share of output that snow or ice would take.
    pub snow_or_ice_loss: f32,
    pub temperature_c: Option<f32>,
}

impl From<BasePeriod> for BaseRow {
    fn from(period: BasePeriod) -> Self {
        Self {
            potential_mw: period.base_mw,
            period,
            quantiles_mw: None,
            lost_gain: 0.0,
            cut_out_chance: 0.0,
            snow_or_ice_chance: None,
            snow_or_ice_loss: 0.0,
            temperature_c: None,
        }
    }
}

impl BaseRow {
    pub(super) fn new(forecasts: &PeriodForecasts, step: &Step, capacity_mw: f64) -> Self {
        let (PeriodForecasts { period, by_model }, Step { baseline, hazards, .. }) = (forecasts, step);
        let running_mw = capacity_mw * (1.0 - f64::from(hazards.cut_out_chance));
        let names: Vec<_> = by_model.iter().map(|(name, _)| *name).collect();
        Self {
            period: BasePeriod {
                start: period.start,
                end: period.end,
                nwp_init_at: by_model.iter().map(|(_, forecast)| forecast.init_at).max().unwrap_or_default(),
                nwp_model: names.join("+"),
                base_mw: baseline.base * running_mw,
                physical_mw: baseline.physical * running_mw,
                clear_sky_mw: baseline.clear * capacity_mw,
                spread_mw: baseline.spread * capacity_mw,
            },
            potential_mw: baseline.base * capacity_mw,
            quantiles_mw: step.quantiles.map(|quantiles| quantiles.map(|q| (q * capacity_mw) as f32)),
            lost_gain: step.lost_gain,
            cut_out_chance: hazards.cut_out_chance,
            snow_or_ice_chance: hazards.snow_or_ice_chance,
            snow_or_ice_loss: hazards.snow_or_ice_loss,
            temperature_c: hazards.air_c,
        }
    }

    /// `None` if the period is empty, or a value is not finite.
    fn to_step(&self, capacity_mw: f64) -> Option<Step> {
        let of_capacity = |mw| share(mw, capacity_mw).clamp(0.0, 1.0);
        let of_one = |value: f32| if value > 0.0 { value.min(1.0) } else { 0.0 };
        let hazards = Hazards {
            cut_out_chance: of_one(self.cut_out_chance),
            snow_or_ice_chance: self.snow_or_ice_chance.map(of_one),
            snow_or_ice_loss: of_one(self.snow_or_ice_loss),
            air_c: self.temperature_c.filter(|air_c| air_c.is_finite()),
        };
        let (period, running) = (&self.period, 1.0 - f64::from(hazards.cut_out_chance));
        let physical_mw =
            if running < LEAST_RUNNING { self.potential_mw } else { period.physical_mw / running };
        let [base, physical, clear, spread] =
            [self.potential_mw, physical_mw, period.clear_sky_mw, period.spread_mw].map(of_capacity);
        let quantiles = self.quantiles_mw.filter(|all| all.iter().all(|mw| mw.is_finite()));
        (period.start < period.end && (base + physical + clear + spread).is_finite()).then(|| Step {
            start: period.start.timestamp(),
            end: period.end.timestamp(),
            baseline: Baseline { base, physical, clear, spread },
            quantiles: quantiles.map(|all| all.map(|mw| share(mw.into(), capacity_mw))),
            lost_gain: of_one(self.lost_gain),
            hazards,
        })
    }
}

/// A base vintage in shares of capacity, without any period that is empty or not finite.
pub(crate) fn to_series(site: &Site, base: &[BaseRow]) -> Series {
    let mut steps = Vec::with_capacity(base.len());
    steps.extend(base.iter().filter_map(|row| row.to_step(site.capacity_at(row.period.start))));
    Series(steps)
}
