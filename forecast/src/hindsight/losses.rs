//! The energy that restrictions took, and which one took it.

use chrono::TimeDelta;

use super::Hindsight;
use super::climate::{Climate, Sample};
use super::hidden::{self, Moment, Seen};
use crate::baseline::Series;
use crate::cause::Cause;
use crate::market::Period;
use crate::math::share;
use crate::measure::reading::Output;
use crate::outage::{NEAR_LIMIT, is_at_limit};
use crate::potential::{LEAST_RUNNING, Potential, could_be_limited, scale_to_readings};
use crate::restrictions::LEAST_NAMED_LOSS;
use crate::restrictions::shortfall::Shortfalls;
use crate::time::HOUR_S;

/// [`Hindsight::losses`] is best with this much output and weather on either side.
pub const LOSS_CONTEXT: TimeDelta = TimeDelta::days(30);
/// So many free outputs on either side of hidden ones tell where the weather stood.
const ANCHORS: usize = 2;

/// Over the measured part of a period.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Loss {
    /// Potential less output. `None` where only the weather could tell, and there is none.
    pub lost_mw: Option<f64>,
    /// What took most.
    pub cause: Option<Cause>,
    /// The potential was hidden, so the loss is an estimate that gains from more context.
    pub is_from_weather: bool,
}

/// What one output says of the potential.
#[derive(Clone, Copy)]
struct Judged {
    seen: Seen,
    /// What stopped part or all of the plant, and the share that still ran.
    stopped_by: Cause,
    running: f64,
    /// What hid the potential of the part that ran.
    hidden_by: Option<Cause>,
}

impl Hindsight<'_> {
    /// One for each of `periods`, which are in order.
    pub fn losses(&self, periods: &[Period]) -> Vec<Loss> {
        let (outputs, physical) = (self.inputs.outputs, self.physical());
        let judged = self.judged(&physical);
        let wanted = |at: usize| {
            let next = periods.partition_point(|period| period.end <= outputs[at].start);
            periods.get(next).is_some_and(|period| period.start < outputs[at].end)
        };
        let potentials = self.potentials(&physical, &judged, wanted);
        let of_period = |period: &Period| {
            let first = outputs.partition_point(|output| output.end <= period.start);
            let within = (first..outputs.len()).take_while(|at| outputs[*at].start < period.end);
            let mut totals = Totals::default();
            for at in within {
                let seconds =
                    (outputs[at].end.min(period.end) - outputs[at].start.max(period.start)).as_seconds_f64();
                let potential_mw =
                    potentials[at].map(|one| one * self.plan.site.capacity_at(outputs[at].start));
                totals.add(seconds, outputs[at].power_mw.max(0.0), potential_mw, &judged[at]);
            }
            totals.loss()
        };
        periods.iter().map(of_period).collect()
    }

    /// Physics alone, scaled to what the site gives.
    fn physical(&self) -> Series {
        let mut series = self.series.clone();
        for step in &mut series.0 {
            step.baseline.base = step.baseline.physical;
            step.baseline.spread =
                (self.plan.site.kind().tuning().physical_spread)(step.baseline.base, step.baseline.clear);
        }
        scale_to_readings(&mut series, &self.plan, &self.readings);
        series
    }

    fn judged(&self, physical: &Series) -> Vec<Judged> {
        let shortfalls = Shortfalls::find(&self.plan, self.inputs.outputs, physical);
        self.inputs.outputs.iter().map(|output| self.judge(output, &shortfalls)).collect()
    }

    fn judge(&self, output: &Output, shortfalls: &Shortfalls) -> Judged {
        let (site, power_mw) = (self.plan.site, output.power_mw.max(0.0));
        let (allowance, capacity_mw) = (self.plan.at(output.start), site.capacity_at(output.start));
        // Output above what a notice leaves shows that the work has not begun.
        let is_outage = allowance.running_mw < capacity_mw && power_mw <= allowance.running_mw * NEAR_LIMIT;
        let running_mw = output.available_mw.min(if is_outage { allowance.running_mw } else { capacity_mw });
        let stopped_by = if is_outage { Cause::Outage } else { Cause::Stop };
        let (value, running) = (share(power_mw, running_mw).min(1.0), share(running_mw, capacity_mw));

        let is_at_notice =
            allowance.binds(1.0) && is_at_limit(power_mw, allowance.export_mw(1.0), capacity_mw);
        let by_notice = (is_at_notice || (output.curtailed && allowance.binds(value * NEAR_LIMIT)))
            .then_some(allowance.limit_cause);
        let by_limit = self.plan.holding(output).map(|limit| limit.cause).or(by_notice);
        let by_output = shortfalls.at(output.start.timestamp()).map(|spell| spell.cause);
        let hidden_by = (by_limit.filter(|_| !is_outage || running >= LEAST_RUNNING))
            .or(output.curtailed.then_some(Cause::Curtailment))
            .or(by_output)
            .or((running < LEAST_RUNNING).then_some(stopped_by))
            .filter(|_| !site.is_dark(output.start, output.end));
        match hidden_by {
            None => Judged { seen: Seen::Exactly(value), stopped_by, running, hidden_by },
            // Plant that the weather has stopped is often reported as unavailable too.
            Some(cause) if running < LEAST_RUNNING || cause.is_weather() => Judged {
                seen: Seen::AtLeast(share(power_mw, capacity_mw)),
                stopped_by,
                running: 1.0,
                hidden_by,
            },
            Some(_) => Judged { seen: Seen::AtLeast(value), stopped_by, running, hidden_by },
        }
    }

    /// For each output, in shares of capacity. Hidden ones are estimated only in spells that are `wanted`.
    fn potentials(
        &self,
        physical: &Series,
        judged: &[Judged],
        wanted: impl Fn(usize) -> bool,
    ) -> Vec<Option<f64>> {
        let outputs = self.inputs.outputs;
        let times = |at: usize| (outputs[at].start.timestamp(), outputs[at].end.timestamp());
        let exact = |judged: &Judged| if let Seen::Exactly(value) = judged.seen { Some(value) } else { None };
        let mut potentials: Vec<_> = judged.iter().map(exact).collect();
        let climate = std::cell::LazyCell::new(|| Climate::fit(&self.free_samples(physical, judged)));
        let is_near_hidden = |at: &usize| {
            judged[at.saturating_sub(ANCHORS)..judged.len().min(at + ANCHORS + 1)]
                .iter()
                .any(|one| one.hidden_by.is_some())
        };
        let near: Vec<_> = (0..judged.len()).filter(is_near_hidden).collect();
        for spell in near.chunk_by(|a, b| a + 1 == *b).filter(|spell| spell.iter().any(|at| wanted(*at))) {
            let moment = |at: &usize| {
                let (start, end) = times(*at);
                let baseline = physical.over(start, end)?;
                let hour = (start + end) as f64 / 2.0 / HOUR_S as f64;
                (baseline.clear > 0.0).then(|| {
                    (*at, Moment { hour, seen: judged[*at].seen, potentials: climate.potentials(&baseline) })
                })
            };
            let (places, moments): (Vec<_>, Vec<_>) = spell.iter().filter_map(moment).unzip();
            places
                .into_iter()
                .zip(hidden::potentials(&moments))
                .for_each(|(at, value)| potentials[at] = Some(value));
        }
        potentials
    }

    fn free_samples(&self, physical: &Series, judged: &[Judged]) -> Vec<Sample> {
        let sample = |(output, judged): (&Output, &Judged)| {
            let (start, end) = (output.start.timestamp(), output.end.timestamp());
            let Seen::Exactly(value) = judged.seen else { return None };
            let baseline = physical.over(start, end).filter(|baseline| baseline.clear > 0.0)?;
            let is_free = !could_be_limited(
                &self.plan,
                physical,
                &Potential { start, end, value, running: judged.running },
            );
            is_free.then_some(Sample { baseline, value, hours: (end - start) as f64 / HOUR_S as f64 })
        };
        self.inputs.outputs.iter().zip(judged).filter_map(sample).collect()
    }
}

/// In MW times seconds.
#[derive(Default)]
struct Totals {
    seconds: f64,
    power: f64,
    by_cause: Vec<(Cause, f64)>,
    /// The cause of a loss that could not be sized.
    unsized_cause: Option<Cause>,
    is_from_weather: bool,
}

impl Totals {
    fn add(&mut self, seconds: f64, power_mw: f64, potential_mw: Option<f64>, judged: &Judged) {
        self.seconds += seconds;
        self.is_from_weather |= judged.hidden_by.is_some();
        self.power += seconds * power_mw;
        let Some(potential_mw) = potential_mw else {
            self.unsized_cause = judged.hidden_by;
            return;
        };
        let stopped = (judged.stopped_by, potential_mw * (1.0 - judged.running));
        let hidden = judged.hidden_by.map(|cause| (cause, potential_mw * judged.running - power_mw));
        for (cause, lost_mw) in hidden.into_iter().chain([stopped]).filter(|(_, lost_mw)| *lost_mw > 1e-9) {
            match self.by_cause.iter_mut().find(|(known, _)| *known == cause) {
                Some((_, lost)) => *lost += seconds * lost_mw,
                None => self.by_cause.push((cause, seconds * lost_mw)),
            }
        }
    }

    fn loss(self) -> Loss {
        if self.unsized_cause.is_some() {
            return Loss { lost_mw: None, cause: self.unsized_cause, is_from_weather: false };
        }
        let lost = self.by_cause.iter().map(|(_, lost)| lost).fold(0.0, |sum, lost| sum + lost);
        // A loss too small to name is rounding, and one with no cause could not be added up by cause.
        let is_named = lost > LEAST_NAMED_LOSS / 10.0 * self.power;
        let worst = self.by_cause.iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| is_named);
        Loss {
            lost_mw: Some(worst.map_or(0.0, |_| share(lost, self.seconds))),
            cause: worst.map(|(cause, _)| *cause),
            is_from_weather: self.is_from_weather,
        }
    }
}
