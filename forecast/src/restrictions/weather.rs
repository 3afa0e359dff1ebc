//! The chance that a storm, snow or ice holds the plant back in a coming period: what the weather forecast says,
//! corrected by what the plant's output shows now.

use super::shortfall::{Shortfall, Shortfalls};
use super::spells::LEAST_CHANCE;
use crate::baseline::{Series, Step};
use crate::cause::Cause;
use crate::math::share;
use crate::physics::snow::thaw_per_h;
use crate::plant::kind::PlantKind;
use crate::time::HOUR_S;

/// What the plant does now tells about the next hours, with this time constant.
const MEMORY_H: f64 = 2.0;
/// A storm that turbines have so far run through can still stop them at any moment.
const MOST_STORM_TRUST: f64 = 0.7;
/// The share of the forecast snow or ice that output goes on standing in for. More may yet come.
const LASTING_COVER_TRUST: f64 = 0.6;
/// Taken for the thaw where the weather gives no temperature.
const UNKNOWN_AIR_C: f32 = 2.0;

/// In one period.
#[derive(Clone, Copy, Default)]
pub(super) struct WeatherChances {
    pub cut_out: f64,
    /// Snow or ice that output has shown, and any that the weather brings: the chance of each, and the share of
    /// output that it takes.
    pub lying: (f64, f64),
    pub coming: (f64, f64),
}

/// For each step of a series.
pub(super) struct WeatherRestrictions<'a> {
    series: &'a Series,
    /// Empty in ordinary weather.
    chances: Vec<WeatherChances>,
    /// For periods past the weather's end.
    lying: Option<&'a Shortfall>,
    pub cover_cause: Cause,
}

impl<'a> WeatherRestrictions<'a> {
    pub fn new(kind: PlantKind, series: &'a Series, shortfalls: &'a Shortfalls) -> Self {
        let cover_cause = match kind {
            PlantKind::Wind => Cause::Ice,
            PlantKind::Solar => Cause::Snow,
        };
        let lying = shortfalls.ongoing(cover_cause);
        let is_calm = |step: &Step| step.hazards.cut_out_chance <= 0.0 && expected_loss(step) <= 0.0;
        if lying.is_none() && series.0.iter().all(is_calm) {
            return Self { series, chances: Vec::new(), lying, cover_cause };
        }
        // When the plant was last seen, and the share of it that had then cut out.
        let stopped = shortfalls.ongoing(Cause::CutOut).map_or(0.0, |spell| spell.loss);
        let seen =
            shortfalls.seen_until.and_then(|until| Some((until, series.between(until - 1, until).first()?)));
        let storm = seen.map(|(until, then)| (until, stopped, then));
        // Output has shown what came of the snow or ice that should be there by now, so that is not taken off again.
        let mut shown = seen.map_or(0.0, |(_, then)| expected_loss(then));

        let mut unthawed = 1.0;
        let chances = series.0.iter().map(|step| {
            let hours_ahead = |from: i64| {
                seen.map_or(0.0, |(until, _)| (step.end - from.max(until)).max(0) as f64 / HOUR_S as f64)
            };
            let air_c = step.hazards.air_c.unwrap_or(UNKNOWN_AIR_C).into();
            unthawed *= (-thaw_per_h(air_c) * hours_ahead(step.start)).exp();
            if hours_ahead(step.start) > 0.0 {
                // Snow that falls after dark is not the snow that was seen.
                let is_fresh = step.hazards.snow_or_ice_loss >= 1.0 && step.baseline.clear <= 0.0;
                shown = if is_fresh { 0.0 } else { shown.min(expected_loss(step)) };
            }
            // Whatever the cause, the next hours are likely to be as the last.
            let trusted = |later: f64| later + (1.0 - later) * (-hours_ahead(i64::MIN) / MEMORY_H).exp();
            let loss = f64::from(step.hazards.snow_or_ice_loss);
            WeatherChances {
                cut_out: cut_out_chance(step, storm),
                lying: lying.map_or((0.0, 0.0), |spell| (unthawed * trusted(spell.confidence), spell.loss)),
                coming: (
                    share(expected_loss(step) - trusted(LASTING_COVER_TRUST) * shown, loss).max(0.0),
                    loss,
                ),
            }
        });
        Self { series, chances: chances.collect(), lying, cover_cause }
    }

    pub fn at(&self, unix_s: i64) -> WeatherChances {
        if self.chances.is_empty() {
            return WeatherChances::default();
        }
        let index = self.series.index(unix_s);
        match self.chances.get(index).filter(|_| self.series.0[index].start <= unix_s) {
            Some(chances) => *chances,
            None => {
                let lying = self.lying.map(|spell| {
                    let hours = (unix_s - spell.end).max(0) as f64 / HOUR_S as f64;
                    (spell.confidence * (-thaw_per_h(UNKNOWN_AIR_C.into()) * hours).exp(), spell.loss)
                });
                WeatherChances { lying: lying.unwrap_or_default(), ..WeatherChances::default() }
            }
        }
    }
}

fn expected_loss(step: &Step) -> f64 {
    (step.hazards.snow_or_ice_chance.unwrap_or(0.0) * step.hazards.snow_or_ice_loss).into()
}

/// `seen` is when the plant was last seen, the share of it that had cut out, and the step of that time.
fn cut_out_chance(step: &Step, seen: Option<(i64, f64, &Step)>) -> f64 {
    let forecast = f64::from(step.hazards.cut_out_chance);
    let Some((until, stopped, then)) = seen.filter(|(.., then)| then.hazards.cut_out_chance >= LEAST_CHANCE)
    else {
        return forecast;
    };
    let forecast_then = f64::from(then.hazards.cut_out_chance);
    let lead_h = ((step.start + step.end) / 2 - until).max(0) as f64 / HOUR_S as f64;
    let trust = (-lead_h / MEMORY_H).exp() * if stopped < forecast_then { MOST_STORM_TRUST } else { 1.0 };
    // The forecast's miss shrinks with the storm.
    (forecast + trust * (stopped - forecast_then) * (forecast / forecast_then).min(1.0)).clamp(0.0, 1.0)
}
