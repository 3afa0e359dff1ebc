//! Tells, from output and weather, when a storm, snow, ice, a stop or a cap held the plant back. Such spells say
//! nothing of the weather, so neither training nor the correction sees them.
//!
//! The test for ice follows IEA Wind Task 19: output below the tenth percentile of what the wind should give, in
//! frost, for some time, until it has been normal for half an hour. Its wind is measured and this one is forecast,
//! so here the shortfall must be deeper and last longer. Snow is found in the same way.

use super::spells::{Compared, LEAST_CHANCE, NOTHING, Spell};
use crate::baseline::Series;
use crate::cause::Cause;
use crate::measure::reading::Output;
use crate::planned::RestrictionPlan;
use crate::plant::kind::PlantKind;
use crate::quantiles::{Q05, Q10};
use crate::time::{DAY_S, HOUR_S};

const NORMAL_FOR_S: i64 = HOUR_S / 2;

// These are hours of capacity.
/// A spell's loss is that of its last so many expected hours, since snow melts and ice grows.
const LATEST_H: f64 = 2.0;
/// A plant that gives nothing is stopped once it was all but sure to have given this much.
const LEAST_STOPPED_H: f64 = 0.05;
/// What a shortfall must last through to be snow or ice: where that is plain, and where it may be a wrong forecast.
const PLAIN_H: f64 = 0.3;
const DOUBTFUL_H: f64 = 1.5;
/// A sudden full stop is a fault until it has lasted through this.
const FAULT_H: f64 = 4.0;
/// The doubt that it is ice fades as this much is lost: where the weather heralds ice, and where it does not.
const ICE_DOUBT_H: [f64; 2] = [0.5, 2.0];

/// A wind farm is all but sure to give its fifth percentile less this share of capacity.
const LULL_MARGIN: f64 = 0.2;
/// Snow can lie if the air has been this cold in the hours before. Ice, and snow that only thins the output, need frost.
const SNOW_C: f32 = 4.0;
const FROST_C: f32 = 0.5;
const COLD_WITHIN_S: i64 = 12 * HOUR_S;
/// With no snowfall in the weather, only a shortfall to below this share can be snow.
const UNHERALDED_SNOW: f64 = 0.25;
/// Fog thins output as snow does. The chance that it is snow is this on one day and on a second, plus that of
/// snow by the weather.
const THIN_SNOW_CHANCE: [f64; 2] = [0.4, 0.8];
const MOST_SNOW_CHANCE: f64 = 0.95;
const MOST_ICE_CHANCE: f64 = 0.9;

/// Output is capped when this many readings, over this long, stay within this share of the last one.
const CAPPED_READINGS: usize = 4;
const CAPPED_S: i64 = 90 * 60;
const CAP_TOLERANCE: f64 = 0.035;
/// A cap is above this share of capacity, and below both the tenth percentile and this share of the expected output.
const LEAST_CAP: f64 = 0.08;
const MOST_CAP: f64 = 0.7;

/// Times are Unix seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortfall {
    pub cause: Cause,
    pub start: i64,
    pub end: i64,
    /// The share of the expected output that was lost lately.
    pub loss: f64,
    /// The output at its end.
    pub power_mw: f64,
    /// What was expected, in hours of capacity.
    pub expected_h: f64,
    /// The chance that `cause` is the reason.
    pub confidence: f64,
    /// No later output has shown the plant to be well.
    pub is_ongoing: bool,
}

impl Shortfall {
    fn new(spell: &Spell, cause: Cause, confidence: f64) -> Self {
        let last = &spell.outputs[spell.outputs.len() - 1];
        Self {
            cause,
            start: spell.outputs[0].start,
            end: last.end,
            loss: 1.0 - spell.kept(LATEST_H),
            power_mw: last.power_mw,
            expected_h: spell.hours_of(|output| output.expected),
            confidence,
            is_ongoing: spell.is_ongoing,
        }
    }
}

#[derive(Default)]
pub(crate) struct Shortfalls {
    pub spells: Vec<Shortfall>,
    /// The end of the last output in good light.
    pub seen_until: Option<i64>,
}

impl Shortfalls {
    /// `series` is the weather-only forecast of the time that `outputs` cover.
    pub fn find(plan: &RestrictionPlan, outputs: &[Output], series: &Series) -> Self {
        let mut compared = Vec::with_capacity(outputs.len());
        compared.extend(outputs.iter().filter_map(|output| Compared::new(plan, series, output)));
        let seen_until = compared.iter().rfind(|output| output.has_good_light()).map(|output| output.end);
        let storms = Spell::all(&compared, Compared::is_cut_out, |_| true, 0);
        let spells = storms.iter().map(|spell| Shortfall::new(spell, Cause::CutOut, 1.0)).collect();
        let mut found = Self { spells, seen_until };

        let kind = plan.site.kind();
        compared.retain(|output| !output.is_cut_out());
        let covered =
            |spell: Spell| spell.and_from_each_morning().find_map(|part| snow_or_ice(&part, series, kind));
        let low = Spell::all(&compared, Compared::is_low, Compared::is_normal, NORMAL_FOR_S);
        found.spells.extend(low.into_iter().filter_map(covered));
        let idle = Spell::all(&compared, Compared::is_nothing, |_| true, 0);
        let stops = idle.into_iter().filter_map(|spell| covered(spell).or_else(|| stop(&spell, kind)));
        let unexplained: Vec<_> =
            stops.chain(cap(&compared)).filter(|one| !found.covers(one.end - 1)).collect();
        found.spells.extend(unexplained);
        found
    }

    /// The spell that holds a time.
    pub fn at(&self, unix_s: i64) -> Option<&Shortfall> {
        self.spells.iter().find(|spell| (spell.start..spell.end).contains(&unix_s))
    }

    pub fn covers(&self, unix_s: i64) -> bool {
        self.at(unix_s).is_some()
    }

    pub fn ongoing(&self, cause: Cause) -> Option<&Shortfall> {
        self.spells.iter().find(|spell| spell.is_ongoing && spell.cause == cause)
    }
}

fn stop(spell: &Spell, kind: PlantKind) -> Option<Shortfall> {
    let least = |output: &Compared| match kind {
        PlantKind::Wind => (output.quantile(Q05) - LULL_MARGIN).max(0.0),
        PlantKind::Solar => output.expected,
    };
    (spell.hours_of(least) >= LEAST_STOPPED_H).then(|| Shortfall::new(spell, Cause::Stop, 1.0))
}

/// Curtailment with no set point, at the end of `outputs`. One that recurs is learned, and then is no shortfall.
fn cap(outputs: &[Compared]) -> Option<Shortfall> {
    let last = outputs.last().filter(|last| last.output >= LEAST_CAP)?;
    let is_level =
        |output: &&Compared| (output.power_mw - last.power_mw).abs() <= CAP_TOLERANCE * last.power_mw;
    let level = &outputs[outputs.len() - outputs.iter().rev().take_while(is_level).count()..];
    let spell = Spell { outputs: level, is_sudden: false, is_ongoing: true };
    let is_long = level.len() >= CAPPED_READINGS && last.end - level.first()?.start >= CAPPED_S;
    let is_short = spell.hours_of(|o| o.quantile(Q10).min(MOST_CAP * o.expected) - o.output) > 0.0;
    // Steady weather gives steady output too, so the output fell to the level or the weather has changed since.
    let mut before = outputs[..outputs.len() - level.len()].iter().rev().take(CAPPED_READINGS);
    let has_fallen = before.any(|earlier| last.output < MOST_CAP * earlier.output);
    let is_held = has_fallen || level.iter().any(|o| (o.expected - last.expected).abs() > LEAST_CAP);
    (is_long && is_short && is_held).then(|| Shortfall::new(&spell, Cause::Curtailment, 1.0))
}

fn snow_or_ice(spell: &Spell, series: &Series, kind: PlantKind) -> Option<Shortfall> {
    let start = spell.outputs[0].start;
    let around = series.between(start - COLD_WITHIN_S, start + HOUR_S);
    let coldest_c = around.iter().filter_map(|step| step.hazards.air_c).reduce(f32::min)?;
    let chance = spell.outputs.iter().filter_map(|output| output.hazards.snow_or_ice_chance).reduce(f32::max);
    let herald = chance.filter(|chance| *chance >= LEAST_CHANCE).map(f64::from);
    let (expected_h, kept) = (spell.hours_of(|output| output.expected), spell.kept(f64::INFINITY));
    let is_full_stop = kept <= NOTHING;
    if expected_h < PLAIN_H || (spell.is_sudden && is_full_stop && expected_h < FAULT_H) {
        return None;
    }
    let (cause, confidence) = match kind {
        PlantKind::Wind => {
            // Air that is known to be dry makes no ice, though the ice may be older than the weather at hand.
            let is_other = spell.is_sudden && (chance.is_some() || is_full_stop);
            let is_frost = spell.outputs[0].hazards.air_c.is_some_and(|air_c| air_c <= FROST_C);
            let may_be = herald.is_some() || (is_frost && !is_other && expected_h >= DOUBTFUL_H);
            let doubt = (-expected_h * (1.0 - kept) / ICE_DOUBT_H[usize::from(herald.is_none())]).exp();
            (Cause::Ice, may_be.then_some((1.0 - doubt).min(MOST_ICE_CHANCE)))
        }
        PlantKind::Solar => {
            // Snow that no weather heralds fell before the day began.
            let is_thin = coldest_c <= FROST_C && kept <= UNHERALDED_SNOW && expected_h >= DOUBTFUL_H;
            let may_be =
                herald.is_some() || (!spell.is_sudden && coldest_c <= SNOW_C && (is_full_stop || is_thin));
            let lit = || spell.outputs.iter().filter(|output| output.has_good_light());
            let is_second_day = lit().next_back()?.start - lit().next()?.start > DAY_S * 3 / 4;
            let thin = THIN_SNOW_CHANCE[usize::from(is_second_day)];
            let chance = if is_full_stop { 1.0 } else { thin + herald.unwrap_or(0.0) };
            (Cause::Snow, may_be.then_some(chance.min(MOST_SNOW_CHANCE)))
        }
    };
    Some(Shortfall::new(spell, cause, confidence?))
}
