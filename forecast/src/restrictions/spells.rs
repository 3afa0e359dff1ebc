//! Sets output beside its weather-only forecast, and finds the spells in which it fell short.

use crate::baseline::{Hazards, Series};
use crate::math::share;
use crate::measure::reading::Output;
use crate::network::DEFAULT_QUANTILES;
use crate::planned::RestrictionPlan;
use crate::potential::LEAST_RUNNING;
use crate::quantiles::Q10;
use crate::time::{DAY_S, HOUR_S};

/// A smaller chance of a cut-out, snow or ice is taken for none.
pub(super) const LEAST_CHANCE: f32 = 0.02;
/// Below this clear-sky power, shade can explain any shortfall.
const LEAST_LIGHT: f64 = 0.2;
/// As a share of capacity. Less output than this does not show that the plant is well.
const LEAST_NORMAL_OUTPUT: f64 = 0.03;
/// A longer gap between outputs in good light is a night.
const NIGHT_S: i64 = 6 * HOUR_S;

// These are shares of the expected output.
/// Output is low below its tenth percentile, which is kept from this up to a bound. The second bound of each pair
/// holds where the weather heralds snow or ice.
const ALWAYS_LOW: f64 = 0.1;
const MOST_LOW: [f64; 2] = [0.5, 0.7];
const LEAST_NORMAL: [f64; 2] = [0.6, 0.8];
/// In a storm, output below this shows that turbines have cut out.
const CUT_OUT: f64 = 0.75;
/// No cloud or lull leaves so little.
pub(super) const NOTHING: f64 = 0.015;

/// One output beside its forecast, in shares of the capacity that could run. Times are Unix seconds.
pub(super) struct Compared {
    pub start: i64,
    pub end: i64,
    pub power_mw: f64,
    pub output: f64,
    pub expected: f64,
    spread: f64,
    clear: f64,
    pub hazards: Hazards,
}

impl Compared {
    /// `None` in the dark, and where a notice, a rule or curtailment explains the output.
    pub fn new(plan: &RestrictionPlan, series: &Series, output: &Output) -> Option<Self> {
        let (start, end) = (output.start.timestamp(), output.end.timestamp());
        let step =
            series.lit_step_at(start).filter(|_| !output.curtailed && plan.holding(output).is_none())?;
        let (allowance, capacity_mw) = (plan.at(output.start), plan.site.capacity_at(output.start));
        let baseline = step.baseline;
        if allowance.running_mw < LEAST_RUNNING * capacity_mw || allowance.binds(baseline.base) {
            return None;
        }
        // Plant under snow or in a storm is often reported or inferred to be unavailable as a whole.
        let is_all_stopped = output.available_mw < LEAST_RUNNING * capacity_mw;
        let running_mw =
            allowance.running_mw.min(if is_all_stopped { capacity_mw } else { output.available_mw });
        let (power_mw, output) = (output.power_mw, share(output.power_mw, running_mw).max(0.0));
        let (expected, spread, clear) = (baseline.base, baseline.spread, baseline.clear);
        Some(Self { start, end, power_mw, output, expected, spread, clear, hazards: step.hazards })
    }

    fn hours(&self) -> f64 {
        (self.end - self.start) as f64 / HOUR_S as f64
    }

    pub fn quantile(&self, index: usize) -> f64 {
        self.expected + DEFAULT_QUANTILES[index] * self.spread
    }

    pub fn has_good_light(&self) -> bool {
        self.clear >= LEAST_LIGHT
    }

    fn bound(&self, shares: [f64; 2]) -> f64 {
        let is_heralded = self.hazards.snow_or_ice_chance.is_some_and(|chance| chance >= LEAST_CHANCE);
        shares[usize::from(is_heralded)] * self.expected
    }

    pub fn is_low(&self) -> bool {
        self.output < self.quantile(Q10).clamp(ALWAYS_LOW * self.expected, self.bound(MOST_LOW))
    }

    pub fn is_nothing(&self) -> bool {
        self.output <= NOTHING * self.expected
    }

    pub fn is_normal(&self) -> bool {
        self.output >= self.bound(LEAST_NORMAL).max(LEAST_NORMAL_OUTPUT)
    }

    pub fn is_cut_out(&self) -> bool {
        self.hazards.cut_out_chance >= LEAST_CHANCE && self.output < CUT_OUT * self.expected
    }
}

/// Consecutive outputs that pass a test, with any among or after them that show nothing either way.
#[derive(Clone, Copy)]
pub(super) struct Spell<'a> {
    /// Never empty.
    pub outputs: &'a [Compared],
    /// The plant was well just before it.
    pub is_sudden: bool,
    /// No later output has ended it.
    pub is_ongoing: bool,
}

impl<'a> Spell<'a> {
    /// A spell ends once `ends` has held for `ending_s`, or for any output at all if that is zero.
    pub fn all(
        outputs: &'a [Compared],
        belongs: impl Fn(&Compared) -> bool,
        ends: impl Fn(&Compared) -> bool,
        ending_s: i64,
    ) -> Vec<Self> {
        let (mut spells, mut next) = (Vec::new(), 0);
        while let Some(first) = (next..outputs.len()).find(|index| belongs(&outputs[*index])) {
            let (mut last, mut ended_s, mut is_ongoing) = (first, 0, true);
            for (index, output) in outputs.iter().enumerate().skip(first + 1) {
                if output.start - outputs[last].end > DAY_S {
                    is_ongoing = false;
                } else if belongs(output) {
                    (last, ended_s) = (index, 0);
                } else if ends(output) {
                    ended_s += output.end - output.start;
                    is_ongoing = ended_s < ending_s;
                } else if ended_s == 0 {
                    last = index;
                }
                if !is_ongoing {
                    break;
                }
            }
            let mut just_before =
                outputs[..first].iter().rev().take_while(|o| outputs[first].start - o.end < HOUR_S);
            let is_sudden = just_before.any(|output| output.is_normal() && output.has_good_light());
            spells.push(Self { outputs: &outputs[first..=last], is_sudden, is_ongoing });
            next = last + 1;
        }
        spells
    }

    /// The whole spell, and then the rest of it from each of its first mornings, since snow may fall after a dull day.
    pub fn and_from_each_morning(self) -> impl Iterator<Item = Self> {
        const MORNINGS: usize = 3;
        let after_night = (1..self.outputs.len())
            .filter(move |i| self.outputs[*i].start - self.outputs[i - 1].end > NIGHT_S);
        let rests =
            after_night.map(move |first| Self { outputs: &self.outputs[first..], is_sudden: false, ..self });
        std::iter::once(self).chain(rests.take(MORNINGS))
    }

    /// The integral of `value` over the outputs in good light, in hours.
    pub fn hours_of(&self, value: impl Fn(&Compared) -> f64) -> f64 {
        self.outputs.iter().filter(|o| o.has_good_light()).map(|o| o.hours() * value(o)).sum()
    }

    /// The share of the expected output that came, over the spell's last `expected_h` hours of capacity.
    pub fn kept(&self, expected_h: f64) -> f64 {
        let (mut output, mut expected) = (0.0, 0.0);
        for compared in self.outputs.iter().rev().filter(|output| output.has_good_light()) {
            output += compared.hours() * compared.output;
            expected += compared.hours() * compared.expected;
            if expected >= expected_h {
                break;
            }
        }
        share(output, expected).min(1.0)
    }
}
