//! What the correction's networks see. Add a feature at the end of the list.
//!
//! Powers are in units of [`error_scale`]. What the latest readings say is multiplied by `fade`, which falls
//! from 1 to 0 with lead time, so that the networks need not learn to ignore it at long leads.

use std::f64::consts::TAU;

use super::recent::Recent;
use super::target::Target;
use crate::baseline::{Baseline, error_scale};
use crate::features::features;
use crate::time::DAY_S;

/// The time constant of `fade`. That of `slow_fade` is twice as long.
const FADE_H: f64 = 3.0;

features! {
    // `point` is the baseline with the linear correction. With no telemetry, `recent` is all zeros.
    fn compute(target: &Target, recent: &Recent, point: f64) {
        let Baseline { base, physical, clear, spread } = target.baseline;
        let (scale, last, yesterday) = (error_scale(clear), &recent.last, target.yesterday());
        let fade = (-target.lead_h / FADE_H).exp();
        let slow_fade = fade.sqrt();
        let (sin, cos) = (TAU * target.middle.rem_euclid(DAY_S) as f64 / DAY_S as f64).sin_cos();
        let output = recent.output / error_scale(last.clear);
        let error_step = recent.last_error - recent.previous_error;
    }
    log_lead = target.lead_h.ln();
    fade = fade;
    has_telemetry = f64::from(target.recent.is_some());
    point = point / scale;
    root_point = (point.max(0.0) / scale).sqrt();
    base = base / scale;
    physical_above_base = (physical - base) / scale;
    spread = spread / scale;
    clear_sky_power = clear;
    last_clear_sky_power = last.clear * fade;
    time_of_day_sin = sin;
    time_of_day_cos = cos;
    base_2h_before = target.base_before[1];
    base_1h_before = target.base_before[0];
    base_1h_after = target.base_after[0];
    base_2h_after = target.base_after[1];
    last_output = output * fade;
    root_last_output = output.sqrt() * fade;
    base_above_last_base = (base / scale - last.scaled_base()) * fade;
    last_error = recent.last_error * fade;
    error_trend = error_step * fade;
    root_error_trend = error_step.abs().sqrt() * fade;
    last_error_above_1h = (recent.last_error - recent.error_1h) * fade;
    error_3h = recent.error_3h * slow_fade;
    error_24h = recent.error_24h;
    root_volatility_1h = recent.volatility_1h.sqrt() * fade;
    root_volatility_3h = recent.volatility_3h.sqrt() * slow_fade;
    root_volatility_24h = recent.volatility_24h.sqrt();
    absolute_error_24h = recent.absolute_error_24h;
    output_below_peak_3h = (recent.peak_3h - output) * fade;
    peak_24h = recent.peak_24h;
    linear_correction = (point - base) / scale;
    error_yesterday = yesterday.error;
    output_yesterday_above_base = yesterday.output_above_base;
    output_trend = recent.output_trend * fade;
    last_spread = last.spread / error_scale(last.clear) * fade;
    error_8h = recent.error_8h * slow_fade;
    output_above_trough_3h = (output - recent.trough_3h) * fade;
}
