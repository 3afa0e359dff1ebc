//! Fits a site's models from its history.

mod base;
mod boost;
mod calibrate;
mod descent;
mod examples;
mod gain;
mod linear;
mod record;
mod stage;

use chrono::{DateTime, TimeDelta, Utc};

use self::base::Replay;
use self::examples::{Episode, Example, issues};
use self::record::Record;
use crate::base::weather::WeatherRun;
use crate::correction::series::{Climate, Series};
use crate::correction::{Correction, Stage, Trial};
use crate::market::Market;
use crate::measure::reading::Output;
use crate::model::Model;
use crate::outage::Outage;
use crate::portfolio::{ErrorTrace, TRACE_LEADS_H, TRACE_STEP_S, TRACE_STEPS, TRACE_UNIT};
use crate::quantiles::pinball;
use crate::site::Site;
use crate::time::HOUR_S;
use crate::time::from_unix;

/// Training uses this much history at most.
pub const TRAINING_HISTORY: TimeDelta = TimeDelta::days(3 * 365);

const NEEDED_HOURS: f64 = 24.0;
/// With less new history than this since the model in use, there is nothing fresh to judge it on.
const SHORTEST_TRIAL_S: i64 = 12 * HOUR_S;
/// A refit within this of the model in use is no worse than chance explains, and knows more.
const TOLERANCE: f64 = 1.05;

/// All that is stored of one site. Whatever was not known at the time in question is ignored.
#[derive(Clone, Copy, Debug, Default)]
pub struct History<'a> {
    pub outputs: &'a [Output],
    pub runs: &'a [WeatherRun],
    pub outages: &'a [Outage],
}

/// Pinball loss in % of capacity, on recent data that neither model was fitted on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeldOut {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub candidate_pinball: f64,
    /// Of the model in use; of physics and the default correction if there is none.
    pub incumbent_pinball: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Training {
    /// Use this model from now on.
    Fitted { model: Box<Model>, usable_hours: f64, held_out: HeldOut },
    /// The refit was worse, so the model in use stays.
    Worse { usable_hours: f64, held_out: HeldOut },
    /// Usable hours are measured, uncurtailed, mostly available and, for solar, in daylight.
    TooLittleHistory { usable_hours: f64, needed_hours: f64 },
}

/// Fits a model on what was known at `now`. The same input gives the same bytes.
pub fn train(
    site: &Site,
    market: &Market,
    history: &History,
    now: DateTime<Utc>,
    incumbent: Option<&Model>,
) -> Training {
    let record = Record::new(site, market, history, now);
    let usable_hours = record.usable_hours;
    if usable_hours < NEEDED_HOURS {
        return Training::TooLittleHistory { usable_hours, needed_hours: NEEDED_HOURS };
    }
    let physics = Model::default();
    let incumbent = incumbent.filter(|model| model.correction.suits(site)).unwrap_or(&physics);
    // The trial is on days that the model in use has not seen. If there are none, its own trial is rerun.
    let last_block = record.end - record.block_s();
    let (from, recorded_pinball) = match incumbent.correction.trial {
        Some(trial) if trial.until <= record.end - SHORTEST_TRIAL_S => (trial.until.max(last_block), None),
        Some(trial) if trial.until == record.end => (trial.from, Some(trial.pinball)),
        _ => (last_block, None),
    };

    let replay = Replay::new(&record, history.runs, now);
    let (base, weather) = replay.fit(&record);
    let climate = record.climate(record.end);
    let climatology = climate_episodes(&record, &climate);
    let with_weather = stage::fit(&record, &weather, true, 1.0);
    // Climatology is seldom called on at a site that has weather.
    let effort = if with_weather.is_some() { 0.2 } else { 1.0 };
    let without_weather = stage::fit(&record, &climatology, false, effort);

    let old = &incumbent.correction;
    let on_weather = || {
        let episodes = replay.episodes(&record, &incumbent.base, from);
        let stage = old.with_weather.clone().unwrap_or_else(|| Stage::usual(true));
        Some((
            trial(&record, &weather, &with_weather.as_ref()?.blind, from)?,
            trial(&record, &episodes, &stage, from)?,
        ))
    };
    let on_climate = || {
        let episodes = climate_episodes(&record, old.climate.as_ref().unwrap_or(&Climate::usual(site)));
        let blind = climate_episodes(&record, &record.climate(from));
        let stage = old.without_weather.clone().unwrap_or_else(|| Stage::usual(false));
        Some((
            trial(&record, &blind, &without_weather.as_ref()?.blind, from)?,
            trial(&record, &episodes, &stage, from)?,
        ))
    };
    let (candidate_pinball, incumbent_pinball) = on_weather().or_else(on_climate).unwrap_or_default();
    let incumbent_pinball = recorded_pinball.unwrap_or(incumbent_pinball);
    let held_out =
        HeldOut { from: from_unix(from), to: from_unix(record.end), candidate_pinball, incumbent_pinball };
    if old.trial.is_some() && candidate_pinball > TOLERANCE * incumbent_pinball {
        return Training::Worse { usable_hours, held_out };
    }

    let trace = match (&with_weather, &without_weather) {
        (Some(fitted), _) => trace(&record, &weather, &fitted.stage),
        (None, Some(fitted)) => trace(&record, &climatology, &fitted.stage),
        (None, None) => ErrorTrace::default(),
    };
    let correction = Correction {
        is_solar: site.is_solar(),
        climate: Some(climate),
        with_weather: with_weather.map(|fitted| fitted.stage),
        without_weather: without_weather.map(|fitted| fitted.stage),
        trace,
        trial: Some(Trial { from, until: record.end, pinball: candidate_pinball }),
    };
    Training::Fitted { model: Box::new(Model { base, correction }), usable_hours, held_out }
}

fn climate_episodes(record: &Record, climate: &Climate) -> [Episode; 1] {
    let steps = record.sky.0.iter().map(|step| climate.step(step.start, step.end, step.level.clear));
    [Episode { from: record.start, until: record.end, series: Series(steps.collect()) }]
}

/// The mean pinball loss, in % of capacity, of hourly forecasts issued from `from` on.
fn trial(record: &Record, episodes: &[Episode], stage: &Stage, from: i64) -> Option<f64> {
    let issues = issues(record, episodes, (from..record.end).step_by(HOUR_S as usize));
    let examples =
        issues.iter().flat_map(|issue| [0, 1, 2, 4, 8].map(|h| issue.example(record, h * HOUR_S, true)));
    let losses: Vec<_> =
        examples.flatten().map(|e| pinball(e.outcome, &stage.estimate(&e.case).quantiles)).collect();
    (!losses.is_empty()).then(|| 100.0 * losses.iter().sum::<f64>() / losses.len() as f64)
}

fn trace(record: &Record, episodes: &[Episode], stage: &Stage) -> ErrorTrace {
    let last_step = record.end.div_euclid(TRACE_STEP_S);
    let first_step = (last_step + 1 - TRACE_STEPS).max(record.start.div_euclid(TRACE_STEP_S));
    let error = |step: i64, lead_h: i64| {
        let issue = issues(record, episodes, [step * TRACE_STEP_S - lead_h * HOUR_S].into_iter()).pop()?;
        let Example { case, outcome, .. } = issue.example(record, lead_h * HOUR_S, true)?;
        let units = (outcome - stage.estimate(&case).mean) / case.width() / TRACE_UNIT;
        // Away from zero, which stands for unknown.
        Some(units.abs().ceil().max(1.0).copysign(units) as i8)
    };
    let errors =
        (first_step..=last_step).map(|step| TRACE_LEADS_H.map(|lead_h| error(step, lead_h).unwrap_or(0)));
    ErrorTrace { first_step, errors: errors.collect() }
}

/// SplitMix64. Training owns its generator, so that no dependency's upgrade changes a fit.
#[derive(Default)]
struct Dice(u64);

impl Dice {
    /// From 0 up to 1.
    fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    fn below(&mut self, count: usize) -> usize {
        (self.unit() * count as f64) as usize
    }
}
