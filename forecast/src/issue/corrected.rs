//! A baseline, with the telemetry and the model that correct it.

use crate::baseline::Series;
use crate::correction::corrector::{Corrector, Estimate};
use crate::correction::recent::Recent;
use crate::correction::target::Target;
use crate::market::Period;
use crate::potential::Potential;
use crate::references::Guidance;

pub(crate) struct CorrectedSeries<'a> {
    pub series: Series,
    readings: &'a [Potential],
    recent: Option<Recent>,
    corrector: &'a Corrector,
    guidance: Option<Guidance>,
}

impl<'a> CorrectedSeries<'a> {
    pub fn new(
        series: Series,
        readings: &'a [Potential],
        corrector: &'a Corrector,
        guidance: Option<Guidance>,
    ) -> Self {
        Self { recent: Recent::new(readings, &series), series, readings, corrector, guidance }
    }

    /// The base and its correction; `None` if the series does not cover `period`.
    pub fn estimate(&self, period: &Period) -> Option<(f64, Estimate)> {
        let (start, end) = (period.start.timestamp(), period.end.timestamp());
        let whole = Target::new(&self.series, self.recent.as_ref(), start, end)?;
        let Some(through) = self.recent.map(|recent| recent.through).filter(|t| (start + 1..end).contains(t))
        else {
            let own = self.corrector.estimate(&whole);
            let guided =
                |guidance: &Guidance| guidance.apply(own, &whole.baseline, whole.middle, whole.lead_h);
            return Some((whole.baseline.base, self.guidance.as_ref().map_or(own, guided)));
        };
        // Part of this period is already measured, so only the rest is uncertain.
        let measured = self.readings.iter().rev().take_while(|reading| reading.end > start);
        let (sum, seconds) = measured.fold((0.0, 0.0), |(sum, seconds), reading| {
            let overlap_s = (reading.end - reading.start.max(start)) as f64;
            (sum + overlap_s * reading.value.min(1.0), seconds + overlap_s)
        });
        let rest = self.corrector.estimate(&Target::new(&self.series, self.recent.as_ref(), through, end)?);
        let rest_share = (end - through) as f64 / (end - start) as f64;
        let mix = |value: f64| rest_share * value + (1.0 - rest_share) * sum / seconds;
        let (mean, bias) = (mix(rest.mean), rest_share * rest.bias);
        let persistence = mean - whole.baseline.base - bias;
        Some((whole.baseline.base, Estimate { mean, quantiles: rest.quantiles.map(mix), bias, persistence }))
    }
}
