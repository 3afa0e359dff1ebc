//! The kinds of plant.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Stored models hold a variant's position, so a new kind goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlantKind {
    Wind,
    Solar,
}

impl PlantKind {
    pub const ALL: [Self; 2] = [Self::Wind, Self::Solar];

    /// As written in configs and shown to users.
    pub fn name(self) -> &'static str {
        match self {
            Self::Wind => "wind",
            Self::Solar => "solar",
        }
    }

    /// Whether the plant produces only while the sun is up.
    pub fn needs_daylight(self) -> bool {
        match self {
            Self::Wind => false,
            Self::Solar => true,
        }
    }
}

impl fmt::Display for PlantKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a kind of plant: use one of {names}", names = PlantKind::ALL.map(PlantKind::name).join(", "))]
pub struct UnknownPlantKind(String);

impl FromStr for PlantKind {
    type Err = UnknownPlantKind;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(|| UnknownPlantKind(name.into()))
    }
}
