//! Which hourly variables to ask for, and which of them a server knows.

use std::sync::Arc;

use super::{FetchError, models::Model};
use crate::{Extras, FurtherWeather, WeatherField};

/// The wind's variables at one height.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct WindLevel {
    pub height_m: u16,
    speed: &'static str,
    direction: &'static str,
}

macro_rules! wind_level {
    ($height_m:literal) => {
        WindLevel {
            height_m: $height_m,
            speed: concat!("wind_speed_", $height_m, "m"),
            direction: concat!("wind_direction_", $height_m, "m"),
        }
    };
}

pub(super) const AT_10M: WindLevel = wind_level!(10);
pub(super) const AT_80M: WindLevel = wind_level!(80);
pub(super) const AT_100M: WindLevel = wind_level!(100);
pub(super) const AT_120M: WindLevel = wind_level!(120);

impl WindLevel {
    /// With the unit that the reply must state.
    pub fn speed(self) -> (&'static str, &'static str) {
        (self.speed, "m/s")
    }

    pub fn direction(self) -> (&'static str, &'static str) {
        (self.direction, "°")
    }
}

/// The variables of the main fields, each with the unit that the reply must state.
pub(super) fn main(model: Model<'_>) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    let wind = model.wind_levels.iter().chain(&[AT_10M]).flat_map(|level| [level.speed(), level.direction()]);
    let others = WeatherField::ALL.into_iter().filter(|field| !field.is_further());
    wind.chain(others.filter_map(|field| field.definition().open_meteo))
}

/// Whether a variable is of a pressure level, or of a height above 10 m.
pub(super) fn is_upper_air(variable: &str) -> bool {
    let height_m = variable.rsplit('_').next().and_then(|last| last.strip_suffix('m')?.parse::<u16>().ok());
    variable.ends_with("hPa") || height_m.is_some_and(|height_m| height_m > AT_10M.height_m)
}

/// A variable that a run can do without.
#[derive(Debug, Clone)]
pub(super) struct Further {
    pub variable: String,
    pub target: Target,
}

#[derive(Debug, Clone)]
pub(super) enum Target {
    /// With the unit that the reply must state.
    Field(WeatherField, &'static str),
    Extra(Arc<str>),
}

impl Further {
    pub fn all(model: &str, config: &FurtherWeather) -> Vec<Self> {
        // Each variable adds to the price of a request, and only an ensemble has a spread.
        let is_offered = |variable: &str| !variable.ends_with("_spread") || model.contains("ensemble_mean");
        let fields = WeatherField::further().filter_map(|field| {
            let (variable, unit) =
                field.definition().open_meteo.filter(|(variable, _)| is_offered(variable))?;
            Some(Self { variable: variable.to_owned(), target: Target::Field(field, unit) })
        });
        let extras = config.extra_variables.iter().map(|variable| Self {
            variable: variable.clone(),
            target: Target::Extra(format!("{}{}", Extras::PREFIX, variable.to_lowercase()).into()),
        });
        fields.chain(extras).collect()
    }

    /// Its name in the lake.
    pub fn name(&self) -> &str {
        match &self.target {
            Target::Field(field, _) => field.name(),
            Target::Extra(name) => name,
        }
    }
}

/// The main variables and `further`, each once.
pub(super) fn names<'a>(model: Model<'_>, further: &'a [Further]) -> Vec<&'a str> {
    let mut names: Vec<&str> = Vec::new();
    for (name, _) in main(model) {
        names.push(name);
    }
    for Further { variable, .. } in further {
        if !names.contains(&variable.as_str()) {
            names.push(variable);
        }
    }
    names
}

/// Whether a request may have failed for one of its variables. The wording differs between the server's versions.
pub(super) fn may_be_at_fault(error: &FetchError) -> bool {
    match error {
        FetchError::Refused { status: 400, reason } => {
            !["Latitude", "Longitude"].iter().any(|key| reason.contains(key))
        }
        FetchError::Unavailable(reason) => reason.to_lowercase().contains("variable"),
        _ => false,
    }
}

/// Those of `further` that the server takes. It refuses a whole request for one unknown variable, and does not
/// reliably say which, so the list is halved until `try_out` succeeds.
pub(super) fn accepted(
    further: &[Further],
    try_out: &dyn Fn(&[Further]) -> Result<(), FetchError>,
) -> Result<Vec<Further>, FetchError> {
    match try_out(further) {
        Ok(()) => Ok(further.to_vec()),
        Err(error) if !may_be_at_fault(&error) => Err(error),
        Err(_) if further.len() <= 1 => Ok(Vec::new()),
        Err(_) => {
            let (left, right) = further.split_at(further.len() / 2);
            Ok([accepted(left, try_out)?, accepted(right, try_out)?].concat())
        }
    }
}
