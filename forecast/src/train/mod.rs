//! Fits a site's models from its history. [`train`] shows the steps in order.

mod base;
mod blend;
mod boost;
mod calibrate;
mod climatology;
mod corrector;
pub(crate) mod data;
mod errors;
mod further;
mod gain;
mod hindcast;
mod linear;
mod member;
mod network;
pub(crate) mod peers;
mod rng;
mod samples;
pub(crate) mod validate;

use chrono::{DateTime, Utc};

use self::data::{History, NEEDED_HOURS, TrainingData};
use self::hindcast::{Hindcast, PastBaseline};
use self::peers::Peer;
use self::samples::{Issue, Sample};
use self::validate::HeldOut;
use crate::correction::corrector::{Corrector, Source};
use crate::correction::error_trace::{ErrorTrace, TRACE_LEADS_H, TRACE_STEP_S, TRACE_STEPS};
use crate::correction::{Correction, Validation};
use crate::detailed_site::DetailedSite;
use crate::market::Market;
use crate::model::Model;
use crate::planned::rules::Circumstances;
use crate::time::{DAY_S, HOUR_S, from_unix};
use crate::weather::further::FurtherRun;

/// A site that has weather seldom falls back on climatology, so that corrector gets this share of the work.
const FALLBACK_EFFORT: f64 = 0.2;

#[derive(Clone, Debug, PartialEq)]
pub enum Training {
    /// Use this model from now on.
    Fitted { model: Box<Model>, usable_hours: f64, held_out: HeldOut },
    /// The refit was worse, so the model in use stays.
    Worse { usable_hours: f64, held_out: HeldOut },
    /// Usable hours are measured, uncurtailed, mostly available and, for solar, in daylight.
    TooLittleHistory { usable_hours: f64, needed_hours: f64 },
}

/// What a site can learn from beside its [`History`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Surroundings<'a> {
    /// The further fields of its own runs, and the runs of its neighbours.
    pub weather: Vec<&'a FurtherRun>,
    /// They count only while the site is new.
    pub peers: Vec<Peer<'a>>,
    pub circumstances: Circumstances<'a>,
}

/// Fits a model on what was known at `now`. `incumbent` is the model in use. The same input gives the same bytes.
pub fn train(
    site: &DetailedSite,
    market: &Market,
    history: &History,
    surroundings: &Surroundings,
    now: DateTime<Utc>,
    incumbent: Option<&Model>,
) -> Training {
    let (data, hindcast) =
        &Hindcast::with_data(site, market, history, &surroundings.weather, &surroundings.circumstances, now);
    let usable_hours = data.usable_hours;
    let untrained = Model::default();
    let old = incumbent.filter(|model| model.correction.suits(site)).unwrap_or(&untrained);
    let has_enough = usable_hours >= NEEDED_HOURS;
    let too_little = Training::TooLittleHistory { usable_hours, needed_hours: NEEDED_HOURS };
    if !has_enough && (surroundings.peers.is_empty() || old.correction.validation.is_some()) {
        return too_little;
    }

    let (mut base, weather_baselines) =
        base::fit(data, hindcast, &peers::histories(data, &surroundings.peers, now));
    if !has_enough {
        let model =
            Box::new(Model { base, correction: Correction { kind: site.kind(), ..Correction::default() } });
        let held_out = HeldOut { from: now, to: now, candidate_pinball: 0.0, incumbent_pinball: 0.0 };
        return if model.base.members.is_empty() {
            too_little
        } else {
            Training::Fitted { model, usable_hours, held_out }
        };
    }
    let climatology = climatology::fit(data, data.end);
    let climatology_baselines = PastBaseline::of_climatology(data, &climatology);
    let mut with_weather = corrector::fit(data, &weather_baselines, Source::Weather, 1.0);
    let effort = if with_weather.is_some() { FALLBACK_EFFORT } else { 1.0 };
    let without_weather = corrector::fit(data, &climatology_baselines, Source::Climatology, effort);

    let is_outdated = old.correction.validation.is_some_and(|old| validate::is_outdated(data, &old));
    let validation = old.correction.validation.filter(|_| !is_outdated);
    let (from, recorded_pinball) = validate::window(data, validation);
    let live_since = validation.map_or(data.end, |old| validate::live_since(data, &old));
    let old_baselines =
        hindcast.baselines(from.min(live_since - DAY_S), |period| old.base.predict(period, site.kind()));
    let losses_with_weather = || {
        let candidate =
            validate::loss(data, &weather_baselines, &with_weather.as_ref()?.for_validation, from)?;
        Some((
            candidate,
            validate::loss(data, &old_baselines, old.correction.corrector(Source::Weather), from)?,
        ))
    };
    let losses_without_weather = || {
        let baselines = PastBaseline::of_climatology(data, &climatology::fit(data, from));
        let candidate = validate::loss(data, &baselines, &without_weather.as_ref()?.for_validation, from)?;
        let old_baselines = PastBaseline::of_climatology(data, &old.correction.climatology(site));
        Some((
            candidate,
            validate::loss(data, &old_baselines, old.correction.corrector(Source::Climatology), from)?,
        ))
    };
    let (candidate_pinball, incumbent_pinball) =
        losses_with_weather().or_else(losses_without_weather).unwrap_or_default();
    let incumbent_pinball = recorded_pinball.unwrap_or(incumbent_pinball);
    let held_out =
        HeldOut { from: from_unix(from), to: from_unix(data.end), candidate_pinball, incumbent_pinball };
    if validation.is_some_and(|old| held_out.is_candidate_worse(data.end - old.until)) {
        return Training::Worse { usable_hours, held_out };
    }

    if let Some((fitted, in_use)) =
        with_weather.as_mut().zip(old.correction.with_weather.as_ref().filter(|_| !is_outdated))
    {
        fitted.corrector.live_shifts = validate::live_shifts(data, &old_baselines, in_use, live_since);
    }
    let trace = match (&with_weather, &without_weather) {
        (Some(fitted), _) => error_trace(data, &weather_baselines, &fitted.corrector),
        (None, Some(fitted)) => error_trace(data, &climatology_baselines, &fitted.corrector),
        (None, None) => ErrorTrace::default(),
    };
    let baselines = if with_weather.is_some() { &weather_baselines[..] } else { &climatology_baselines };
    base.record = errors::record(data, baselines);
    let persistence_h = Some(errors::persistence_h(data, baselines) as f32);
    // With no weather in the history, what the old model learned from weather is the best that there is.
    let (base, with_weather, trace) = match with_weather {
        None if old.correction.with_weather.is_some() => {
            (old.base.clone(), old.correction.with_weather.clone(), old.correction.trace.clone())
        }
        fitted => (base, fitted.map(|fitted| fitted.corrector), trace),
    };
    let correction = Correction {
        kind: site.kind(),
        climatology: Some(climatology),
        with_weather,
        without_weather: without_weather.map(|fitted| fitted.corrector),
        trace,
        persistence_h,
        validation: Some(Validation {
            from,
            until: data.end,
            pinball: candidate_pinball,
            recent_hours: Some(data.recent_hours(data.end)),
        }),
    };
    Training::Fitted { model: Box::new(Model { base, correction }), usable_hours, held_out }
}

fn error_trace(data: &TrainingData, baselines: &[PastBaseline], corrector: &Corrector) -> ErrorTrace {
    let last_step = data.end.div_euclid(TRACE_STEP_S);
    let first_step = (last_step + 1 - TRACE_STEPS).max(data.start.div_euclid(TRACE_STEP_S));
    let error = |step: i64, lead_h: i64| {
        let issue = Issue::new(data, baselines, step * TRACE_STEP_S - lead_h * HOUR_S)?;
        let Sample { target, outcome, .. } = issue.sample(data, lead_h * HOUR_S)?;
        Some(ErrorTrace::quantise(outcome - corrector.estimate(&target).mean, target.expected_error()))
    };
    let errors = (first_step..=last_step)
        .map(|step| TRACE_LEADS_H.map(|lead_h| error(step, lead_h).unwrap_or(ErrorTrace::UNKNOWN)));
    ErrorTrace { first_step, errors: errors.collect() }
}
