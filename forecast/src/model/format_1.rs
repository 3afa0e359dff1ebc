//! Models as format 1 stored them, and their conversion. They forecast as they did until they are trained again.

use serde::Deserialize;

use crate::base::model as base;
use crate::base::trees::BoostedTrees;
use crate::correction::climatology::Climatology;
use crate::correction::corrector::{self, Shifts};
use crate::correction::error_trace::ErrorTrace;
use crate::correction::{self};
use crate::network::Ensemble;
use crate::plant::kind::PlantKind;

#[derive(Deserialize)]
pub(super) struct BaseModel {
    kind: PlantKind,
    members: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    weather_model: String,
    weight: f64,
    gain: f64,
    trees: BoostedTrees,
    ensemble: Ensemble,
}

impl From<BaseModel> for base::BaseModel {
    fn from(BaseModel { kind, members }: BaseModel) -> Self {
        let members =
            members.into_iter().map(|Member { weather_model, weight, gain, trees, ensemble }| base::Member {
                weather_model,
                weight,
                gain,
                trees,
                ensemble,
                further: Vec::new(),
                without_further: Default::default(),
            });
        Self { kind, members: members.collect(), ..Self::default() }
    }
}

#[derive(Deserialize)]
pub(super) struct Correction {
    kind: PlantKind,
    climatology: Option<Climatology>,
    with_weather: Option<Corrector>,
    without_weather: Option<Corrector>,
    trace: ErrorTrace,
    /// From, until and the pinball loss.
    validation: Option<(i64, i64, f64)>,
}

#[derive(Deserialize)]
struct Corrector {
    weights: [[f32; 20]; 12],
    ensemble: Ensemble,
    widening: [f32; 12],
}

impl From<Corrector> for corrector::Corrector {
    fn from(Corrector { weights, ensemble, widening }: Corrector) -> Self {
        Self {
            weights,
            ensemble,
            widening,
            held_out_shifts: Shifts::default(),
            live_shifts: Shifts::default(),
        }
    }
}

impl From<Correction> for correction::Correction {
    fn from(old: Correction) -> Self {
        let validation =
            |(from, until, pinball)| correction::Validation { from, until, pinball, recent_hours: None };
        Self {
            kind: old.kind,
            climatology: old.climatology,
            with_weather: old.with_weather.map(Into::into),
            without_weather: old.without_weather.map(Into::into),
            trace: old.trace,
            persistence_h: None,
            validation: old.validation.map(validation),
        }
    }
}
