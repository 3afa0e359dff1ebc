//! Turns a forecast of potential into export. Everything that holds a plant back is a restriction with a cause and
//! a chance. A notice is certain, as is a rule whose conditions are known. Each other one may or may not hold, so export is a mixture of the ways in which
//! they can fall: the low quantiles show the plant held back, and the high ones show it free.

pub(crate) mod mixture;
pub(crate) mod shortfall;
mod spells;
pub(crate) mod unplanned;
mod weather;

use chrono::{DateTime, Utc};

use self::shortfall::Shortfalls;
use self::spells::LEAST_CHANCE;
use self::unplanned::Unplanned;
use self::weather::WeatherRestrictions;
use crate::baseline::Series;
use crate::cause::Cause;
use crate::correction::corrector::Estimate;
use crate::measure::reading::Output;
use crate::planned::rules::Limit;
use crate::planned::{Allowance, RestrictionPlan};
use crate::quantiles::{Q05, Q95, Quantiles};

/// The probability that each quantile stands for: that between the midpoints to its neighbours.
const QUANTILE_WEIGHTS: Quantiles = [0.075, 0.1, 0.2, 0.25, 0.2, 0.1, 0.075];
/// A cause is named if it is expected to take this share of the potential.
pub(crate) const LEAST_NAMED_LOSS: f64 = 0.01;
/// Each doubles the scenarios, so only the tightest count.
const MOST_UNCERTAIN_RULES: usize = 3;

/// One that may or may not hold.
#[derive(Clone, Copy)]
struct Restriction {
    cause: Cause,
    chance: f64,
    effect: Effect,
}

#[derive(Clone, Copy)]
enum Effect {
    /// This much capacity is stopped.
    StopsMw(f64),
    LimitsToMw(f64),
    Rule(Limit),
    /// This share of the potential is lost. Two such losses overlap, as snow falls on snow.
    Takes(f64),
}

/// One way in which the restrictions can fall.
#[derive(Clone)]
struct Scenario {
    chance: f64,
    allowance: Allowance,
    /// The share of the potential that is left.
    kept: f64,
}

impl Scenario {
    fn with(&self, effect: Effect) -> Self {
        let mut next = self.clone();
        match effect {
            Effect::StopsMw(mw) => next.allowance.running_mw = (next.allowance.running_mw - mw).max(0.0),
            Effect::LimitsToMw(mw) => next.allowance.limit_mw = next.allowance.limit_mw.min(mw),
            Effect::Rule(limit) => next.allowance.add(&limit),
            Effect::Takes(share) => next.kept = next.kept.min(1.0 - share),
        }
        next
    }

    fn export_mw(&self, potential: f64) -> f64 {
        self.allowance.export_mw(self.kept * potential)
    }

    /// A limit cuts off the upper outcomes, so it lowers the mean even when the mean is below it.
    fn mean_mw(&self, potential: &Estimate) -> f64 {
        let cuts_low_outcomes = self.allowance.has_light_wind_limit();
        if !cuts_low_outcomes && !self.allowance.binds(self.kept * potential.quantiles[Q95]) {
            return self.export_mw(potential.mean);
        }
        let outcomes = || potential.quantiles.iter().zip(QUANTILE_WEIGHTS);
        let shift = potential.mean - outcomes().map(|(quantile, weight)| quantile * weight).sum::<f64>();
        let mean_mw: f64 =
            outcomes().map(|(quantile, weight)| self.export_mw(quantile + shift) * weight).sum();
        // The weights add up to 1 only within rounding, which must not show on a limit that is sure to bind.
        if self.export_mw(potential.quantiles[Q05] + shift) == self.export_mw(1.0) {
            return self.export_mw(1.0);
        }
        let free_mw = self.kept * potential.mean * self.allowance.running_mw;
        mean_mw.min(if cuts_low_outcomes { free_mw } else { self.export_mw(potential.mean) })
    }
}

/// Everything that may hold a site back over the forecast.
pub(crate) struct Restrictions<'a> {
    plan: &'a RestrictionPlan<'a>,
    stop: Option<Unplanned>,
    curtailment: Option<Unplanned>,
    weather: WeatherRestrictions<'a>,
}

/// Expected export over a period.
#[derive(Default)]
pub(crate) struct Export {
    pub mean_mw: f64,
    pub quantiles_mw: Quantiles,
    /// What the restrictions that are more likely than not leave, but never less than the mean or a quantile.
    pub available_mw: f64,
    /// What the notices and the rules that are sure to hold leave.
    pub announced_mw: f64,
    /// The one that is expected to take most.
    pub cause: Option<Cause>,
    pub cut_out_chance: f64,
}

impl<'a> Restrictions<'a> {
    /// `outputs` are the recent ones in which the plant was meant to run: inverters sleep at night.
    pub fn new(
        plan: &'a RestrictionPlan<'a>,
        outputs: &[Output],
        series: &'a Series,
        shortfalls: &'a Shortfalls,
    ) -> Self {
        // Plant that the weather has stopped also counts as unavailable, and comes back with the weather.
        let last_cause =
            outputs.last().and_then(|last| shortfalls.at(last.start.timestamp())).map(|spell| spell.cause);
        let reported =
            Unplanned::stop(plan, outputs).filter(|_| last_cause.is_none_or(|cause| !cause.is_weather()));
        let whole_plant =
            shortfalls.ongoing(Cause::Stop).map(|spell| Unplanned::inferred(spell, f64::INFINITY));
        let cap =
            shortfalls.ongoing(Cause::Curtailment).map(|spell| Unplanned::inferred(spell, spell.power_mw));
        Self {
            plan,
            stop: reported.or(whole_plant),
            curtailment: Unplanned::curtailment(plan, outputs).or(cap),
            weather: WeatherRestrictions::new(plan.site.kind(), series, shortfalls),
        }
    }

    pub fn export(&self, start: DateTime<Utc>, end: DateTime<Utc>, potential: &Estimate) -> Export {
        let mut time = self.plan.next_change(start, end);
        let first = self.unchanging(start, time, potential);
        if time == end {
            return first;
        }
        let (mut export, mut parts) = (Export::default(), vec![(time - start, first)]);
        while time < end {
            let until = self.plan.next_change(time, end);
            parts.push((until - time, self.unchanging(time, until, potential)));
            time = until;
        }
        for (length, part) in parts {
            let weight = length.as_seconds_f64() / (end - start).as_seconds_f64();
            export.mean_mw += weight * part.mean_mw;
            export.available_mw += weight * part.available_mw;
            export.announced_mw += weight * part.announced_mw;
            export.cut_out_chance += weight * part.cut_out_chance;
            export.cause = export.cause.or(part.cause);
            export.quantiles_mw =
                std::array::from_fn(|i| export.quantiles_mw[i] + weight * part.quantiles_mw[i]);
        }
        export
    }

    /// Over a time in which no notice starts or ends.
    fn unchanging(&self, start: DateTime<Utc>, end: DateTime<Utc>, potential: &Estimate) -> Export {
        let planned = Scenario { chance: 1.0, allowance: self.plan.at(start), kept: 1.0 };
        let (planned_mw, capacity_mw) = (planned.mean_mw(potential), self.plan.site.capacity_at(start));
        let running_mw = planned.allowance.running_mw;
        let mut worst = (LEAST_NAMED_LOSS * potential.mean * capacity_mw, None);
        let mut name = |cause, lost_mw: f64| {
            if lost_mw > worst.0 {
                worst = (lost_mw, Some(cause));
            }
        };
        name(Cause::Outage, potential.mean * (capacity_mw - running_mw));
        name(planned.allowance.limit_cause, potential.mean * running_mw - planned_mw);

        let (restrictions, cut_out_chance) = self.uncertain(start + (end - start) / 2);
        let (mut likely, mut scenarios) = (planned.clone(), Vec::new());
        for Restriction { cause, chance, effect } in restrictions {
            if chance >= 0.5 && !matches!(effect, Effect::Takes(_)) {
                likely = likely.with(effect);
            }
            if potential.quantiles[Q95].max(potential.mean) <= 0.0 {
                continue;
            }
            name(cause, chance * (planned_mw - planned.with(effect).mean_mw(potential)));
            if scenarios.is_empty() {
                scenarios.push(planned.clone());
            }
            for index in 0..scenarios.len() {
                let held =
                    Scenario { chance: scenarios[index].chance * chance, ..scenarios[index].with(effect) };
                scenarios[index].chance -= held.chance;
                scenarios.push(held);
            }
        }
        let (mean_mw, quantiles_mw) = if scenarios.is_empty() {
            (planned_mw, potential.quantiles.map(|quantile| planned.export_mw(quantile)))
        } else {
            let knots = mixture::knots(&potential.quantiles);
            let parts: Vec<_> =
                scenarios.iter().map(|s| (s.chance, knots.map(|knot| s.export_mw(knot)))).collect();
            let mean_mw: f64 = scenarios.iter().map(|s| s.chance * s.mean_mw(potential)).sum();
            (mean_mw.min(planned_mw), mixture::quantiles(&parts))
        };
        let available_mw = likely.export_mw(1.0).max(quantiles_mw[Q95]).max(mean_mw);
        Export {
            mean_mw,
            quantiles_mw,
            available_mw,
            announced_mw: planned.export_mw(1.0),
            cause: worst.1,
            cut_out_chance,
        }
    }

    /// Those that may hold at `time`, and the chance of a cut-out however small.
    fn uncertain(&self, time: DateTime<Utc>) -> (impl Iterator<Item = Restriction>, f64) {
        let weather = self.weather.at(time.timestamp());
        let unplanned = |cause, seen: Option<Unplanned>, effect: fn(f64) -> Effect| {
            seen.map(|seen| Restriction { cause, chance: seen.chance(time), effect: effect(seen.mw) })
        };
        let takes = |cause, (chance, loss)| Some(Restriction { cause, chance, effect: Effect::Takes(loss) });
        let all = [
            unplanned(Cause::Stop, self.stop, Effect::StopsMw),
            unplanned(Cause::Curtailment, self.curtailment, Effect::LimitsToMw),
            takes(Cause::CutOut, (weather.cut_out, 1.0)),
            takes(self.weather.cover_cause, weather.lying),
            takes(self.weather.cover_cause, weather.coming),
        ];
        let mut rules: Vec<_> = self.plan.uncertain_limits(time).copied().collect();
        rules.sort_by(|a, b| a.limit_mw.total_cmp(&b.limit_mw));
        let rules = rules.into_iter().take(MOST_UNCERTAIN_RULES);
        let rules = rules.map(|limit| Restriction {
            cause: limit.cause,
            chance: limit.chance,
            effect: Effect::Rule(limit),
        });
        let all = all.into_iter().flatten().chain(rules);
        (all.filter(|one| one.chance >= f64::from(LEAST_CHANCE)), weather.cut_out)
    }
}
