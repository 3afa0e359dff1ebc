//! The features of the linear correction, in shares of capacity.
//!
//! Unlike trees and networks, its weights are stored as fixed-size arrays, so a longer list needs a new
//! format version in `model/`.

use super::recent::Recent;
use super::target::Target;
use crate::baseline::{Baseline, error_scale, floored};
use crate::features::{features, position};

/// Features before this one add up to `persistence_mw`, and the rest to `bias_mw`.
pub(super) const FIRST_BIAS: usize = position(NAMES, "error_8h");

/// Added to both sides of the ratio of output to base, which is otherwise noise near zero.
const RATIO_PADDING: f64 = 0.03;
const MOST_RATIO: f64 = 2.0;
/// Brings the root of the volatility nearer to 1, since all weights share one ridge penalty.
const VOLATILITY_FACTOR: f64 = 3.0;

features! {
    fn compute(target: &Target, recent: &Recent) {
        let Baseline { base, physical, clear, spread } = target.baseline;
        let (scale, last, yesterday) = (error_scale(clear), &recent.last, target.yesterday());
        let ratio = ((recent.output + RATIO_PADDING) / (last.base + RATIO_PADDING)).min(MOST_RATIO);
    }
    last_error = scale * recent.last_error;
    error_trend = scale * (recent.last_error - recent.previous_error);
    error_20min = scale * recent.error_20min;
    error_1h = scale * recent.error_1h;
    error_3h = scale * recent.error_3h;
    proportional_error = base * (ratio - 1.0);
    last_base_above_base = scale * last.base / error_scale(last.clear) - base;
    output_trend = scale * recent.output_trend;
    error_rescaled_by_spread = (recent.output - last.base) * floored(spread) / floored(last.spread);
    error_1h_times_light = scale * recent.error_1h * last.clear;
    error_times_volatility = scale * recent.last_error * recent.volatility_3h.sqrt() * VOLATILITY_FACTOR;

    error_8h = scale * recent.error_8h;
    error_24h = scale * recent.error_24h;
    base_before = scale * (target.base_before[1] + target.base_before[0]);
    base_after = scale * (target.base_after[0] + target.base_after[1]);
    physical_above_base = physical - base;
    base = base;
    intercept = scale;
    error_yesterday = scale * yesterday.error;
    output_yesterday_above_base = scale * yesterday.output_above_base;
}
