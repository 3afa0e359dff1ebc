//! Fits a site's models from its history.
#![allow(dead_code, unused_variables)]

use chrono::{DateTime, TimeDelta, Utc};

use crate::base::weather::WeatherRun;
use crate::market::Market;
use crate::measure::Output;
use crate::model::Model;
use crate::outage::Outage;
use crate::site::Site;

/// Training uses this much history at most.
pub const TRAINING_HISTORY: TimeDelta = TimeDelta::days(3 * 365);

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
    Training::TooLittleHistory { usable_hours: 0.0, needed_hours: 24.0 }
}
