//! A view of a damaged lake in which steps can still work.
//!
//! Each table is what can be read of it: its log up to the first bad commit, less the data files that are
//! known to be bad. Whatever is written stays in memory, so the lake records no progress past the damage.

use crate::bad_files::{Fault, PassOver};
use crate::state::State;
use crate::{Follower, Lake, Lane, Position, Result, Snapshot, TableDef, log, metadata};

/// Added to a table's version and write counters, so that a follower which has read commits that are now
/// lost still takes the view's writes for new ones.
const SKIPPED_WRITES: i64 = 1 << 32;

impl Lake {
    pub fn salvaging(&self) -> Self {
        Self { is_salvaging: true, pass_over: PassOver::DamagedAndUnreadable, ..self.view().read_only() }
    }

    pub fn is_salvaging(&self) -> bool {
        self.is_salvaging
    }

    /// How far `sink` has read, if `source` no longer reaches that far.
    pub fn lost_commits(
        &self,
        source: &'static TableDef,
        sink: &'static TableDef,
    ) -> Result<Option<Position>> {
        let sink = self.snapshot(sink)?;
        if Follower::overrun(&*self.snapshot(source)?, &sink).is_none() {
            return Ok(None);
        }
        // Only a source that was opened after its sink proves anything.
        self.remembered().remove(source.name);
        Ok(Follower::overrun(&*self.snapshot(source)?, &sink))
    }

    /// Makes every use of the table fail until bad files are next forgotten. A write would take the number
    /// of a lost one, and its followers would never read it.
    pub fn refuse_for_lost_commits(&self, def: &'static TableDef) -> Result<()> {
        let table = self.snapshot(def)?;
        let lost = table.log_reader().note(&log::commit_path(table.version() + 1), Fault::missing(), false);
        self.refused().insert(def.name, lost);
        Ok(())
    }
}

impl Snapshot {
    /// `self` is blank, and `state` is what the log gave.
    pub(crate) fn salvaged(mut self, lake: &Lake, state: Option<State>) -> Result<Self> {
        self.state = state.unwrap_or(self.state);
        metadata::check_readable(self.def, &self.state.protocol, &self.state.metadata)?;
        let unread = lake.unread_files(self.def);
        self.state.files.retain(|file| unread.iter().all(|bad| bad.path != file.path));
        self.state.version += SKIPPED_WRITES.unsigned_abs();
        for lane in Lane::ALL {
            self.state.marks.insert(lane.mark(), lane.last_id(&self) + SKIPPED_WRITES);
        }
        Ok(self)
    }
}
