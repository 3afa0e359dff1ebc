//! `state.json`. With a new epoch at each start, losing it loses no batch and repeats no id. But it may hold the
//! only record of a gap, so one that cannot be read is never overwritten.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use gatecast_wire::{Gap, ResendAnswer};
use serde::{Deserialize, Serialize};

use super::files::Folder;
use super::gaps;
use crate::durable;

const VERSION: u32 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    version: u32,
    pub next_sequence: i64,
    pub closed_through: Option<DateTime<Utc>>,
    pub gaps: Vec<Gap>,
    /// The last requests to resend that were acted on, oldest first.
    pub resends: Vec<ResendAnswer>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum StateError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a later release wrote it")]
    TooNew,
}

impl State {
    pub fn path(folder: &Folder) -> PathBuf {
        folder.path.join("state.json")
    }

    /// A file that is absent, or read and found damaged, gives a new state.
    pub fn read(folder: &Folder) -> Result<Self, StateError> {
        /// The version is parsed by itself first, since a later release may have changed any other field.
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = Self::path(folder);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && folder.lacks(&path) => {
                return Ok(Self::default());
            }
            bytes => bytes?,
        };
        if serde_json::from_slice(&bytes).is_ok_and(|Versioned { version }| version > VERSION) {
            return Err(StateError::TooNew);
        }
        Ok(serde_json::from_slice(&bytes).unwrap_or_else(|error| {
            tracing::warn!("{} is damaged, and is set aside: {error}", path.display());
            folder.set_aside(&path);
            Self::default()
        }))
    }

    pub fn write(&mut self, folder: &Folder) -> io::Result<()> {
        self.version = VERSION;
        durable::write(&Self::path(folder), &serde_json::to_vec(self)?, durable::READABLE)
    }

    /// Merges in the state that was saved before this start, once it can be read.
    pub fn merge(&mut self, earlier: Self) {
        self.next_sequence = self.next_sequence.max(earlier.next_sequence);
        self.closed_through = self.closed_through.or(earlier.closed_through);
        earlier.gaps.into_iter().for_each(|gap| gaps::add(&mut self.gaps, gap));
        self.resends.splice(..0, earlier.resends);
    }
}
