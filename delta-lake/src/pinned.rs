//! The lake as it was at chosen versions, for work that must give the same result whenever and wherever it runs.
//!
//! Such work writes real data files, and commits them only in memory, where its later steps read them. The
//! files join a table when one writer adopts them. Until then they are orphans, which vacuum clears.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::data_file::DataFile;
use crate::state::State;
use crate::{Lake, LakeError, Result, TableDef, Time, Write};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pins(BTreeMap<String, Pin>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pin {
    table_id: String,
    pub(crate) version: u64,
    /// Rows that start at this time or later are being made again, and are not read.
    remade_from: Option<Time>,
}

/// A data file that no commit names yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StagedFile {
    table: String,
    path: String,
    bytes: i64,
    stats: Option<String>,
}

impl Pins {
    /// The tables' versions now, read in this order.
    pub fn take(lake: &Lake, defs: impl IntoIterator<Item = &'static TableDef>) -> Result<Self> {
        let lake = lake.view();
        let pin = |def: &'static TableDef| {
            let table = lake.snapshot(def)?;
            Ok((
                def.name.into(),
                Pin { table_id: table.table_id().into(), version: table.version(), remade_from: None },
            ))
        };
        defs.into_iter().map(pin).collect::<Result<_>>().map(Self)
    }

    pub fn remake(&mut self, def: &TableDef, from: Time) {
        self.0.entry(def.name.into()).and_modify(|pin| pin.remade_from = Some(from));
    }

    pub fn remade_from(&self, def: &TableDef) -> Option<Time> {
        self.0.get(def.name)?.remade_from
    }

    pub(crate) fn of(&self, def: &TableDef) -> Result<&Pin> {
        self.0.get(def.name).ok_or(LakeError::PinGone { table: def.name })
    }
}

impl Pin {
    pub(crate) fn apply(&self, def: &TableDef, state: &mut State) -> Result<()> {
        if (state.metadata.id(), state.version) != (&self.table_id, self.version) {
            return Err(LakeError::PinGone { table: def.name });
        }
        let until = self.remade_from.map_or(i64::MAX, |from| from.timestamp_micros());
        state.files.retain(|file| *file.times(def.time.0).start() < until);
        state.files.iter_mut().for_each(|file| file.pinned_until = Some(until));
        Ok(())
    }
}

impl Lake {
    pub fn pinned(&self, pins: &Pins) -> Self {
        Self { pins: Some(pins.clone()), ..self.view().read_only() }
    }

    pub fn is_pinned(&self) -> bool {
        self.pins.is_some()
    }

    /// What has been committed in memory to a pinned lake.
    pub fn staged_files(&self) -> Vec<StagedFile> {
        let mut staged = Vec::new();
        for (name, table) in &*self.remembered() {
            staged.extend(table.files().iter().filter(|file| file.pinned_until.is_none()).map(|file| {
                StagedFile {
                    table: (*name).into(),
                    path: file.path.clone(),
                    bytes: file.bytes,
                    stats: file.stats_json(),
                }
            }));
        }
        staged
    }
}

impl Write<'_> {
    /// Adds those of the files that were staged for this table, and returns how many rows they hold.
    pub fn adopt<'f>(&mut self, files: impl IntoIterator<Item = &'f StagedFile>) -> usize {
        let own = files.into_iter().filter(|file| file.table == self.table_name());
        let own: Vec<_> =
            own.map(|file| DataFile::new(file.path.clone(), file.bytes, file.stats.clone())).collect();
        let rows = own.iter().map(DataFile::rows).sum();
        self.added.extend(own);
        rows
    }
}
