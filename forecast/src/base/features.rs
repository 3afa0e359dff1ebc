//! What the base model's trees and networks see of one period. Add a feature at the end of the list.
//!
//! `resource` is wind speed in m/s, or the clear-sky index. Windows are in hours from the period's middle:
//! weather models often get an event right and its timing wrong, so the hours around a period matter.

use std::f64::consts::TAU;
use std::ops::Range;

use super::power::Power;
use crate::baseline::error_scale;
use crate::features::{features, position};
use crate::physics::solar::DEFAULT_AIR_C;
use crate::time::HOUR_S;
use crate::weather::fields::Field::{self, Resource, TemperatureC, WindFromEast, WindFromNorth};
use crate::weather::grid::Resampling;
use crate::weather::merged::{LONGEST_FILLED_GAP_S, MergedRuns, PrefixSums};

/// How much weather a period's features need on each side: the widest window, and room to fill gaps at its edge.
pub(super) const CONTEXT_S: i64 = 12 * HOUR_S + 2 * LONGEST_FILLED_GAP_S;

pub(crate) type Features = [f32; COUNT];

/// The two features that a history of less than a year cannot teach.
pub(crate) const SEASON: Range<usize> = position(NAMES, "season_sin")..position(NAMES, "season_cos") + 1;

features! {
    fn compute(w: &Windows, power: &Power, solar_time_days: f64, run_age_h: f64, years: f64) {
        let within_3h = w.resource(-3.0, 3.0);
        let air_c = w.mean(TemperatureC, w.period(), DEFAULT_AIR_C);
    }
    resource = w.period_resource;
    resource_within_90min = w.resource(-1.5, 1.5);
    resource_within_3h = within_3h;
    resource_within_6h = w.resource(-6.0, 6.0);
    resource_within_12h = w.day_resource;
    resource_1h_before = w.resource(-1.5, -0.5);
    resource_1h_after = w.resource(0.5, 1.5);
    resource_150min_before = w.resource(-3.5, -1.5);
    resource_150min_after = w.resource(1.5, 3.5);
    resource_6h_before = w.resource(-8.0, -3.5);
    resource_6h_after = w.resource(3.5, 8.0);
    resource_trend = w.resource(0.0, 3.0) - w.resource(-3.0, 0.0);
    resource_deviation = (w.squared_resource(-3.0, 3.0) - within_3h.powi(2)).max(0.0).sqrt();
    resource_of_older_runs = w.older_resource(-1.5, 1.5);
    resource_of_all_runs = (w.older_resource(-2.0, 2.0) + w.resource(-2.0, 2.0)) / 2.0;
    physical_power = power.physical;
    clear_sky_power = power.clear;
    wind_from_east = w.mean(WindFromEast, w.period(), 0.0);
    wind_from_north = w.mean(WindFromNorth, w.period(), 0.0);
    wind_from_east_within_4h = w.mean(WindFromEast, w.hours(-4.0, 4.0), 0.0);
    wind_from_north_within_4h = w.mean(WindFromNorth, w.hours(-4.0, 4.0), 0.0);
    temperature_c = air_c;
    temperature_above_day_c = air_c - w.mean(TemperatureC, w.hours(-12.0, 12.0), air_c);
    solar_time_sin = (TAU * solar_time_days).sin();
    solar_time_cos = (TAU * solar_time_days).cos();
    run_age_h = run_age_h;
    clear_sky_ghi_wm2 = w.clear_ghi_wm2();
    scaled_physical_power = power.physical / error_scale(power.clear);
    season_sin = (TAU * years).sin();
    season_cos = (TAU * years).cos();
}

// Prior weights that only decide a mean over a window with no values.
const RESOURCE_FALLBACK_WEIGHT: f64 = 1e-3;
const FIELD_FALLBACK_WEIGHT: f64 = 1e-6;
/// A clear-sky index is noise in faint light, so its prior counts as an hour of this irradiance.
const PRIOR_LIGHT_WM2: f64 = 10.0;

/// Means of the weather over windows around one period.
pub(crate) struct Windows<'a> {
    weather: &'a MergedRuns<'a>,
    period: Range<i64>,
    slots_per_hour: f64,
    prior_weight: f64,
    day_resource: f64,
    period_resource: f64,
}

impl<'a> Windows<'a> {
    /// `period` indexes the slots of `weather`.
    pub fn new(weather: &'a MergedRuns<'a>, period: Range<i64>) -> Self {
        let slots_per_hour = weather.grid.slots_per_hour();
        let prior_weight = match weather.grid.resampling {
            Resampling::Linear => RESOURCE_FALLBACK_WEIGHT,
            Resampling::ClearSky => PRIOR_LIGHT_WM2 * slots_per_hour,
        };
        let period_weight = prior_weight * (period.end - period.start) as f64 / slots_per_hour;
        let mut new =
            Self { weather, period, slots_per_hour, prior_weight, day_resource: 0.0, period_resource: 0.0 };
        // The day's mean is the prior of the period's, which is the prior of every other window's.
        let sums = weather.sums(Resource);
        new.day_resource = sums.mean(new.hours(-12.0, 12.0), 0.0, RESOURCE_FALLBACK_WEIGHT);
        new.period_resource = sums.mean(new.period(), new.day_resource, period_weight);
        new
    }

    fn clear_ghi_wm2(&self) -> f64 {
        let by_slot =
            self.period().map(|slot| self.weather.grid.clear_ghi_wm2(self.weather.first_slot + slot));
        by_slot.sum::<f64>() / (self.period.end - self.period.start) as f64
    }

    fn period(&self) -> Range<i64> {
        self.period.clone()
    }

    fn hours(&self, from_h: f64, to_h: f64) -> Range<i64> {
        let middle = (self.period.start + self.period.end) / 2;
        middle + (from_h * self.slots_per_hour) as i64..middle + (to_h * self.slots_per_hour) as i64
    }

    /// The mean of any field, or `if_missing` where the weather lacks it.
    fn mean(&self, field: Field, slots: Range<i64>, if_missing: f64) -> f64 {
        self.weather.sums(field).mean(slots, if_missing, FIELD_FALLBACK_WEIGHT)
    }

    fn resource(&self, from_h: f64, to_h: f64) -> f64 {
        self.shrunk(self.weather.sums(Resource), from_h, to_h, self.period_resource)
    }

    fn older_resource(&self, from_h: f64, to_h: f64) -> f64 {
        self.shrunk(&self.weather.older_resource, from_h, to_h, self.period_resource)
    }

    fn squared_resource(&self, from_h: f64, to_h: f64) -> f64 {
        self.shrunk(&self.weather.squared_resource, from_h, to_h, self.period_resource * self.period_resource)
    }

    fn shrunk(&self, sums: &PrefixSums, from_h: f64, to_h: f64, prior: f64) -> f64 {
        sums.mean(self.hours(from_h, to_h), prior, self.prior_weight)
    }
}
