//! One interval to forecast, described for the correction. Training and forecasting both come through here.

use std::f64::consts::TAU;

use super::recent::Recent;
use super::series::{Level, Series, scale};
use crate::time::{HOUR_S, hour_of_day};

/// The linear correction's terms. The first [`PERSISTENCE_TERMS`] are persistence, the rest bias.
pub(crate) const TERMS: usize = 20;
pub(crate) const PERSISTENCE_TERMS: usize = 11;
pub(crate) const INPUTS: usize = 38;
/// Past this lead, and with no telemetry, every interval is treated alike.
pub(crate) const LONGEST_LEAD_H: f64 = 36.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Case<'a> {
    pub level: Level,
    pub recent: Option<&'a Recent>,
    /// From the end of the telemetry to the middle of the interval.
    pub lead_h: f64,
    /// The base an hour and two hours before and after, less its own, in units of [`scale`].
    neighbours: [f64; 4],
    middle: i64,
}

impl<'a> Case<'a> {
    /// `None` unless `series` covers `start` to `end`.
    pub fn new(series: &Series, recent: Option<&'a Recent>, start: i64, end: i64) -> Option<Self> {
        let (level, middle) = (series.over(start, end)?, (start + end) / 2);
        let lead_h = recent.map_or(LONGEST_LEAD_H, |recent| (middle - recent.through) as f64 / HOUR_S as f64);
        let index = |level: &Level| level.base / scale(level.clear);
        let neighbours = [-2, -1, 1, 2].map(|hours| {
            let time = middle + hours * HOUR_S;
            let step =
                series.0.get(series.index(time)).filter(|step| step.start <= time && step.level.clear > 0.0);
            step.map_or(0.0, |step| index(&step.level) - index(&level))
        });
        let recent = recent.filter(|_| lead_h < LONGEST_LEAD_H);
        Some(Self { level, recent, lead_h: lead_h.clamp(0.01, LONGEST_LEAD_H), neighbours, middle })
    }

    /// At this time of day yesterday: the error, and how far output was above this interval's base.
    fn yesterday(&self) -> (f64, f64) {
        let hour = self.recent.and_then(|recent| recent.by_hour[hour_of_day(self.middle)]);
        hour.map_or((0.0, 0.0), |(error, output)| {
            (f64::from(error), f64::from(output) - self.level.base / scale(self.level.clear))
        })
    }

    /// What the linear correction weighs, in shares of capacity.
    pub fn terms(&self) -> [f64; TERMS] {
        let Some(recent) = self.recent else { return [0.0; TERMS] };
        let Level { base, physical, clear, .. } = self.level;
        let (size, errors) = (scale(clear), recent.errors);
        let (yesterday_error, yesterday_gap) = self.yesterday();
        let ratio = ((recent.output + 0.03) / (recent.base + 0.03)).min(2.0);
        [
            size * errors[0],
            size * (errors[0] - recent.previous_error),
            size * errors[1],
            size * errors[2],
            size * errors[3],
            base * (ratio - 1.0),
            size * recent.base / scale(recent.clear) - base,
            size * recent.trend,
            (recent.output - recent.base) * (self.level.spread + 0.02) / (recent.spread + 0.02),
            size * errors[2] * recent.clear,
            size * errors[0] * recent.volatility[1].sqrt() * 3.0,
            size * errors[4],
            size * errors[5],
            size * (self.neighbours[0] + self.neighbours[1]),
            size * (self.neighbours[2] + self.neighbours[3]),
            physical - base,
            base,
            size,
            size * yesterday_error,
            size * yesterday_gap,
        ]
    }

    /// The likely absolute error before anything is learned: the base's, less what telemetry has shown.
    pub fn width(&self) -> f64 {
        let unexplained = (1.0 - (-self.lead_h / 2.5).exp()).sqrt();
        (self.level.spread + 0.02 * scale(self.level.clear)) * unexplained.max(0.15)
    }

    /// What the network sees, given the linear correction's answer.
    pub fn inputs(&self, point: f64) -> [f32; INPUTS] {
        let Level { base, physical, clear, spread } = self.level;
        let (size, recent) = (scale(clear), self.recent.copied().unwrap_or_default());
        let near = (-self.lead_h / 3.0).exp();
        let (hour_sin, hour_cos) = (TAU * self.middle.rem_euclid(24 * HOUR_S) as f64 / 86_400.0).sin_cos();
        let (yesterday_error, yesterday_gap) = self.yesterday();
        let output = recent.output / scale(recent.clear);
        [
            self.lead_h.ln(),
            near,
            f64::from(self.recent.is_some()),
            point / size,
            (point.max(0.0) / size).sqrt(),
            base / size,
            (physical - base) / size,
            spread / size,
            clear,
            recent.clear * near,
            hour_sin,
            hour_cos,
            self.neighbours[0],
            self.neighbours[1],
            self.neighbours[2],
            self.neighbours[3],
            output * near,
            output.sqrt() * near,
            (base / size - recent.base / scale(recent.clear)) * near,
            recent.errors[0] * near,
            (recent.errors[0] - recent.previous_error) * near,
            (recent.errors[0] - recent.previous_error).abs().sqrt() * near,
            (recent.errors[0] - recent.errors[2]) * near,
            recent.errors[3] * near.sqrt(),
            recent.errors[5],
            recent.volatility[0].sqrt() * near,
            recent.volatility[1].sqrt() * near.sqrt(),
            recent.volatility[2].sqrt(),
            recent.error_size,
            (recent.peaks[0] - output) * near,
            recent.peaks[1],
            (point - base) / size,
            yesterday_error,
            yesterday_gap,
            recent.trend * near,
            recent.spread / scale(recent.clear) * near,
            recent.errors[4] * near.sqrt(),
            (output - recent.trough) * near,
        ]
        .map(|input| input as f32)
    }
}
