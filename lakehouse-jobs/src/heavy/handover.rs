//! A plan as a file in the lake, for workers on other machines. It holds the config and its sheets, and no secret.

use std::path::Path;

use gatecast_lake::Lake;
use serde::{Deserialize, Serialize};

use super::{Plan, PlanError, RELEASE, damaged};
use crate::config::Sheet;
use crate::{Config, Error, Result};

const FILE: &str = "plan.json";

#[derive(Serialize, Deserialize)]
struct Handover<P> {
    release: String,
    #[serde(flatten)]
    source: Source,
    plan: P,
}

/// All that a [`Config`] is made from.
#[derive(PartialEq, Serialize, Deserialize)]
struct Source {
    config: String,
    /// An earlier release wrote none, and must be refused by its name.
    #[serde(default)]
    sheets: Vec<Sheet>,
}

fn read(path: &Path) -> Result<Source> {
    let config =
        std::fs::read_to_string(path).map_err(|source| Error::Input { path: path.into(), source })?;
    let unusable = |error| Error::Input { path: path.into(), source: std::io::Error::other(error) };
    Ok(Source { config, sheets: Sheet::all_of(path).map_err(unusable)? })
}

impl Plan {
    /// `config_path` is the file that it was planned with.
    pub fn hand_over(&self, lake: &Lake, config_path: &Path) -> Result<()> {
        let handover = Handover { release: RELEASE.into(), source: read(config_path)?, plan: self };
        Ok(lake.put_scratch(&self.id, FILE, serde_json::to_vec(&handover).map_err(damaged)?)?)
    }

    /// For a worker, which has no config of its own.
    pub fn take_over(lake: &Lake, id: &str) -> Result<(Self, Config)> {
        let (plan, source) = Self::fetch(lake, id)?;
        let failed =
            |cause: std::io::Error| Error::Output { path: std::env::temp_dir(), cause: cause.into() };
        let file = tempfile::NamedTempFile::new().map_err(failed)?;
        std::fs::write(&file, source.config).map_err(failed)?;
        Ok((plan, Config::load_with(file.path(), source.sheets).map_err(damaged)?))
    }

    /// For the machine that commits. Units name sites by their place in the config, so that must be the same.
    pub fn take_back(lake: &Lake, id: &str, config_path: &Path) -> Result<Self> {
        let (plan, source) = Self::fetch(lake, id)?;
        if read(config_path)? != source {
            return Err(PlanError::ConfigChanged.into());
        }
        Ok(plan)
    }

    fn fetch(lake: &Lake, id: &str) -> Result<(Self, Source)> {
        let handover: Handover<serde_json::Value> =
            serde_json::from_slice(&lake.get_scratch(id, FILE)?).map_err(damaged)?;
        if handover.release != RELEASE {
            return Err(PlanError::OtherRelease(handover.release).into());
        }
        Ok((serde_json::from_value(handover.plan).map_err(damaged)?, handover.source))
    }
}
