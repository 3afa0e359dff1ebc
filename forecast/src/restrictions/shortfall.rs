//! Recognises, from output and weather, the spells in which a storm, snow, ice or a stop held the plant back. They
//! say nothing of the weather, so neither training nor the correction sees them.
//!
//! The test for ice follows IEA Wind Task 19: output below the tenth percentile of what the wind should give, in
//! frost, for some time, until it has been normal for half an hour. Its wind is measured and this one is forecast,
//! so here the shortfall must be deeper and last longer. Snow is found in the same way.

use super::cause::Cause;
use crate::baseline::{Hazards, Series};
use crate::math::share;
use crate::measure::reading::Output;
use crate::network::DEFAULT_QUANTILES;
use crate::outage::OutagePlan;
use crate::plant::kind::PlantKind;
use crate::potential::LEAST_RUNNING;
use crate::quantiles::{Q05, Q10};
use crate::time::{DAY_S, HOUR_S};

// These are shares of the expected output.
/// Output is low below its tenth percentile, kept within these bounds.
const LOW: (f64, f64) = (0.1, 0.5);
const NORMAL: f64 = 0.6;
/// In a storm, output below this shows that turbines have cut out.
const CUT_OUT: f64 = 0.75;
/// No cloud or lull leaves so little.
const NOTHING: f64 = 0.015;
/// With no snowfall in the weather, only a shortfall to below this can be snow.
const UNHERALDED_SNOW: f64 = 0.25;

/// As a share of capacity. Less output than this does not show that the plant is well.
const LEAST_NORMAL_OUTPUT: f64 = 0.03;
const NORMAL_FOR_S: i64 = HOUR_S / 2;
/// A smaller chance of a cut-out, snow or ice is taken for none.
pub(super) const LEAST_CHANCE: f32 = 0.02;
/// Below this clear-sky power, shade can explain any shortfall.
const LEAST_LIGHT: f64 = 0.2;
/// A plant that gives nothing is stopped once it was all but sure to have given this many hours of capacity.
const LEAST_STOPPED_H: f64 = 0.05;
/// A wind farm is all but sure to give its fifth percentile less this share of capacity.
const LULL_MARGIN: f64 = 0.2;

/// Snow can lie if the air has been this cold in the hours before. Ice, and snow that only thins the output, need frost.
const SNOW_C: f32 = 4.0;
const FROST_C: f32 = 0.5;
const COLD_WITHIN_S: i64 = 12 * HOUR_S;
/// The expected output, in hours of capacity, that a shortfall must last through: where the weather heralds snow
/// or ice, and where it does not.
const HERALDED_H: f64 = 0.3;
const UNHERALDED_H: f64 = 1.5;
/// With no herald, the shortfall may be a wrong forecast. That doubt fades with this many hours of capacity.
const DOUBT_H: f64 = 3.0;
const MOST_CONFIDENCE: f64 = 0.95;

/// Times are Unix seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortfall {
    pub cause: Cause,
    pub start: i64,
    pub end: i64,
    /// The share of the expected output that was lost.
    pub loss: f64,
    /// What was expected, in hours of capacity.
    pub expected_h: f64,
    /// The chance that `cause` is the reason.
    pub confidence: f64,
    /// No later output has shown the plant to be well.
    pub is_ongoing: bool,
}

#[derive(Default)]
pub(crate) struct Shortfalls {
    pub spells: Vec<Shortfall>,
    /// The end of the last output that was normal.
    pub well_until: Option<i64>,
}

/// One output beside its forecast, in shares of the capacity that could run.
struct Compared {
    start: i64,
    end: i64,
    output: f64,
    expected: f64,
    spread: f64,
    clear: f64,
    hazards: Hazards,
}

impl Compared {
    /// `None` in the dark, and where a notice or curtailment explains the output.
    fn new(plan: &OutagePlan, series: &Series, output: &Output) -> Option<Self> {
        let (start, end) = (output.start.timestamp(), output.end.timestamp());
        let step = series.lit_step_at(start).filter(|_| !output.curtailed)?;
        let (allowance, capacity_mw) = (plan.at(output.start), plan.site.capacity_at(output.start));
        let baseline = step.baseline;
        if allowance.running_mw < LEAST_RUNNING * capacity_mw || allowance.binds(baseline.base) {
            return None;
        }
        // Plant under snow or in a storm is often reported or inferred to be unavailable as a whole.
        let is_all_stopped = output.available_mw < LEAST_RUNNING * capacity_mw;
        let running_mw =
            allowance.running_mw.min(if is_all_stopped { capacity_mw } else { output.available_mw });
        let output = share(output.power_mw, running_mw).max(0.0);
        let (expected, spread, clear) = (baseline.base, baseline.spread, baseline.clear);
        Some(Self { start, end, output, expected, spread, clear, hazards: step.hazards })
    }

    fn hours(&self) -> f64 {
        (self.end - self.start) as f64 / HOUR_S as f64
    }

    fn quantile(&self, index: usize) -> f64 {
        self.expected + DEFAULT_QUANTILES[index] * self.spread
    }

    fn is_low(&self) -> bool {
        self.output < self.quantile(Q10).clamp(LOW.0 * self.expected, LOW.1 * self.expected)
    }

    fn is_nothing(&self) -> bool {
        self.output <= NOTHING * self.expected
    }

    fn is_normal(&self) -> bool {
        self.output >= (NORMAL * self.expected).max(LEAST_NORMAL_OUTPUT)
    }

    fn is_cut_out(&self) -> bool {
        self.hazards.cut_out_chance >= LEAST_CHANCE && self.output < CUT_OUT * self.expected
    }
}

/// Consecutive outputs that pass a test, with any between them that show nothing either way.
struct Spell<'a> {
    outputs: &'a [Compared],
    /// The plant was well just before it, so it came suddenly.
    is_sudden: bool,
    is_ongoing: bool,
}

impl Spell<'_> {
    /// The integral of `value` over the outputs in good light, in hours.
    fn hours_of(&self, value: impl Fn(&Compared) -> f64) -> f64 {
        self.outputs.iter().filter(|o| o.clear >= LEAST_LIGHT).map(|o| o.hours() * value(o)).sum()
    }

    fn kept(&self) -> f64 {
        share(self.hours_of(|o| o.output), self.hours_of(|o| o.expected)).min(1.0)
    }

    fn shortfall(&self, cause: Cause, confidence: f64) -> Shortfall {
        let (start, end) = (self.outputs[0].start, self.outputs[self.outputs.len() - 1].end);
        let (loss, expected_h) = (1.0 - self.kept(), self.hours_of(|output| output.expected));
        Shortfall { cause, start, end, loss, expected_h, confidence, is_ongoing: self.is_ongoing }
    }
}

/// A spell ends once `ends` has held for `ending_s` in a row, or for anything at all if that is zero.
fn spells<'a>(
    outputs: &'a [Compared],
    belongs: impl Fn(&Compared) -> bool,
    ends: impl Fn(&Compared) -> bool,
    ending_s: i64,
) -> Vec<Spell<'a>> {
    let (mut spells, mut next) = (Vec::new(), 0);
    while let Some(first) = (next..outputs.len()).find(|index| belongs(&outputs[*index])) {
        let (mut last, mut ended_s, mut is_ongoing) = (first, 0, true);
        for (index, output) in outputs.iter().enumerate().skip(first + 1) {
            let is_too_late = output.start - outputs[last].end > DAY_S;
            if belongs(output) && !is_too_late {
                (last, ended_s) = (index, 0);
            } else if ends(output) || is_too_late {
                ended_s += output.end - output.start;
                is_ongoing = ended_s < ending_s && !is_too_late;
                if !is_ongoing {
                    break;
                }
            }
        }
        let mut just_before =
            outputs[..first].iter().rev().take_while(|o| outputs[first].start - o.end < HOUR_S);
        let is_sudden = just_before.any(Compared::is_normal);
        spells.push(Spell { outputs: &outputs[first..=last], is_sudden, is_ongoing });
        next = last + 1;
    }
    spells
}

impl Shortfalls {
    /// `series` is the weather-only forecast of the time that `outputs` cover.
    pub fn find(plan: &OutagePlan, outputs: &[Output], series: &Series) -> Self {
        let mut outputs: Vec<_> = outputs.iter().filter_map(|o| Compared::new(plan, series, o)).collect();
        let well_until = outputs.iter().rfind(|output| output.is_normal()).map(|output| output.end);
        let storms = spells(&outputs, Compared::is_cut_out, |_| true, 0);
        let spells_found = storms.iter().map(|spell| spell.shortfall(Cause::CutOut, 1.0)).collect();
        let mut found = Self { spells: spells_found, well_until };

        let kind = plan.site.kind();
        outputs.retain(|output| !output.is_cut_out());
        let low = spells(&outputs, Compared::is_low, Compared::is_normal, NORMAL_FOR_S);
        found.spells.extend(low.iter().filter_map(|spell| snow_or_ice(spell, series, kind)));
        let idle = spells(&outputs, Compared::is_nothing, |_| true, 0);
        let idle = idle.iter().filter(|spell| !found.covers(spell.outputs[0].start));
        let stops: Vec<_> =
            idle.filter_map(|spell| snow_or_ice(spell, series, kind).or_else(|| stop(spell, kind))).collect();
        found.spells.extend(stops);
        found
    }

    /// The spell that holds a time.
    pub fn at(&self, unix_s: i64) -> Option<&Shortfall> {
        self.spells.iter().find(|spell| (spell.start..spell.end).contains(&unix_s))
    }

    pub fn covers(&self, unix_s: i64) -> bool {
        self.at(unix_s).is_some()
    }
}

fn stop(spell: &Spell, kind: PlantKind) -> Option<Shortfall> {
    let least = |output: &Compared| match kind {
        PlantKind::Wind => (output.quantile(Q05) - LULL_MARGIN).max(0.0),
        PlantKind::Solar => output.expected,
    };
    (spell.hours_of(least) >= LEAST_STOPPED_H).then(|| spell.shortfall(Cause::Stop, 1.0))
}

fn snow_or_ice(spell: &Spell, series: &Series, kind: PlantKind) -> Option<Shortfall> {
    let start = spell.outputs[0].start;
    let around = series.between(start - COLD_WITHIN_S, start + HOUR_S);
    let coldest_c = around.iter().filter_map(|step| step.hazards.air_c).reduce(f32::min)?;
    let chance = spell.outputs.iter().filter_map(|output| output.hazards.snow_or_ice_chance).reduce(f32::max);
    let is_heralded = chance.is_some_and(|chance| chance >= LEAST_CHANCE);
    let (expected_h, kept) = (spell.hours_of(|output| output.expected), spell.kept());
    let unheralded =
        (expected_h >= UNHERALDED_H).then(|| (1.0 - (-expected_h / DOUBT_H).exp()).min(MOST_CONFIDENCE));
    let (cause, confidence) = match kind {
        PlantKind::Wind if is_heralded => (Cause::Ice, (expected_h >= HERALDED_H).then_some(MOST_CONFIDENCE)),
        PlantKind::Solar if is_heralded => {
            (Cause::Snow, (expected_h >= HERALDED_H).then_some(MOST_CONFIDENCE))
        }
        // Air that is known to have been dry makes no ice, unless the ice is older than the weather at hand.
        PlantKind::Wind => {
            let is_frost = spell.outputs[0].hazards.air_c.is_some_and(|air_c| air_c <= FROST_C);
            (
                Cause::Ice,
                unheralded
                    .filter(|_| is_frost && !(spell.is_sudden && (chance.is_some() || kept <= NOTHING))),
            )
        }
        // Snow that no weather heralds fell before the day began.
        PlantKind::Solar if spell.is_sudden || coldest_c > SNOW_C => return None,
        PlantKind::Solar if kept <= NOTHING => {
            (Cause::Snow, (expected_h >= HERALDED_H).then_some(MOST_CONFIDENCE))
        }
        PlantKind::Solar => {
            (Cause::Snow, unheralded.filter(|_| coldest_c <= FROST_C && kept <= UNHERALDED_SNOW))
        }
    };
    Some(spell.shortfall(cause, confidence?))
}
