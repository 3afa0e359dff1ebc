//! Fits a site's models from its history. [`train`] shows the steps in order.

mod base;
mod blend;
mod boost;
mod calibrate;
mod climatology;
mod corrector;
pub(crate) mod data;
mod gain;
mod hindcast;
mod linear;
mod network;
mod rng;
mod samples;
pub(crate) mod validate;

use chrono::{DateTime, Utc};

use self::data::{History, NEEDED_HOURS, TrainingData};
use self::hindcast::{Hindcast, PastBaseline};
use self::samples::{Issue, Sample};
use self::validate::HeldOut;
use crate::correction::corrector::{Corrector, Source};
use crate::correction::error_trace::{ErrorTrace, TRACE_LEADS_H, TRACE_STEP_S, TRACE_STEPS};
use crate::correction::{Correction, Validation};
use crate::market::Market;
use crate::model::Model;
use crate::site::Site;
use crate::time::{HOUR_S, from_unix};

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

/// Fits a model on what was known at `now`. `incumbent` is the model in use. The same input gives the same bytes.
pub fn train(
    site: &Site,
    market: &Market,
    history: &History,
    now: DateTime<Utc>,
    incumbent: Option<&Model>,
) -> Training {
    let data = &TrainingData::new(site, market, history, now);
    let usable_hours = data.usable_hours;
    if usable_hours < NEEDED_HOURS {
        return Training::TooLittleHistory { usable_hours, needed_hours: NEEDED_HOURS };
    }

    let hindcast = Hindcast::new(data, history.runs, now);
    let (base, weather_baselines) = base::fit(data, &hindcast);
    let climatology = climatology::fit(data, data.end);
    let climatology_baselines = PastBaseline::of_climatology(data, &climatology);
    let with_weather = corrector::fit(data, &weather_baselines, Source::Weather, 1.0);
    let effort = if with_weather.is_some() { FALLBACK_EFFORT } else { 1.0 };
    let without_weather = corrector::fit(data, &climatology_baselines, Source::Climatology, effort);

    let untrained = Model::default();
    let old = incumbent.filter(|model| model.correction.suits(site)).unwrap_or(&untrained);
    let (from, recorded_pinball) = validate::window(data, old.correction.validation);
    let losses_with_weather = || {
        let candidate =
            validate::loss(data, &weather_baselines, &with_weather.as_ref()?.for_validation, from)?;
        let old_baselines =
            hindcast.baselines(from, |period| old.base.predict(&period.by_model, site.kind()));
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
    let is_old_trained = old.correction.validation.is_some();
    if is_old_trained && held_out.is_candidate_worse() {
        return Training::Worse { usable_hours, held_out };
    }

    let trace = match (&with_weather, &without_weather) {
        (Some(fitted), _) => error_trace(data, &weather_baselines, &fitted.corrector),
        (None, Some(fitted)) => error_trace(data, &climatology_baselines, &fitted.corrector),
        (None, None) => ErrorTrace::default(),
    };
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
        validation: Some(Validation { from, until: data.end, pinball: candidate_pinball }),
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
