//! Reading a table's changes from where a derived table left off.
//!
//! Changes are found by `change_id` among the live files, so compaction and vacuum never take away what a
//! lagging step needs. The log is read only to notice commits that someone else made.

use std::ops::RangeInclusive;

use crate::bad_files::Fault;
use crate::log::commit_path;
use crate::state::Action;
use crate::write::MARK_PREFIX;
use crate::{Filter, LakeError, Lane, Result, Snapshot, Span, Write};

/// How far a sink has read: the source version that was checked, and the last change of each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub(crate) version: u64,
    pub(crate) last_ids: [i64; Lane::ALL.len()],
}

/// A sink's view of one of its sources.
pub struct Follower<'a> {
    source: &'a Snapshot,
    sink: &'static str,
    pub(crate) read: Position,
    head: Position,
}

impl<'a> Follower<'a> {
    pub fn new(source: &'a Snapshot, sink: &Snapshot) -> Result<Self> {
        let follower = Self::unchecked(source, sink);
        if follower.read.version > follower.head.version {
            return Err(LakeError::Conflict { table: source.def.name });
        }
        Ok(follower)
    }

    fn unchecked(source: &'a Snapshot, sink: &Snapshot) -> Self {
        let mut head = Position { version: source.version(), last_ids: Default::default() };
        let mut read = head;
        for (index, lane) in Lane::ALL.into_iter().enumerate() {
            head.last_ids[index] = lane.last_id(source);
            read.last_ids[index] = sink.mark(&mark(source, lane.name())).unwrap_or(lane.origin());
        }
        // A sink that has read nothing takes the source as it is now, whoever wrote it.
        read.version = sink.mark(&mark(source, "version")).map_or(source.version(), i64::unsigned_abs);
        Self { source, sink: sink.def.name, read, head }
    }

    /// Where the sink has read further than the source reaches: either `source` is an older snapshot than
    /// `sink`, or the source has lost its last commits.
    pub fn overrun(source: &Snapshot, sink: &Snapshot) -> Option<Position> {
        let Follower { read, head, .. } = Follower::unchecked(source, sink);
        let is_ahead = read.version > head.version
            || read.last_ids.iter().zip(&head.last_ids).any(|(read, head)| read > head);
        is_ahead.then_some(read)
    }

    pub fn is_caught_up(&self) -> bool {
        self.read == self.head
    }

    /// Fails on the first unread commit that changed rows and is not gatecast's. Compaction is no change.
    pub fn refuse_foreign_commits(&self) -> Result<()> {
        let (table, sink) = (self.source.def.name, self.sink);
        for version in self.read.version + 1..=self.source.state.own_after {
            let Some(actions) = self.source.commit_actions(version)? else {
                // Cleanup takes the oldest commits first, so a hole in the log is damage.
                if self.source.commit_actions(version - 1)?.is_none() {
                    return Err(LakeError::HistoryGone { table, version, sink });
                }
                return Err(self
                    .source
                    .log_reader()
                    .note(&commit_path(version), Fault::missing(), false)
                    .into());
            };
            if let Some(operation) = Action::foreign_change(&actions) {
                return Err(LakeError::ForeignCommit { table, version, operation: operation.into(), sink });
            }
        }
        Ok(())
    }

    /// The position after everything that the source holds now.
    pub fn head(&self) -> Position {
        self.head
    }

    /// The position that accepts the source's commits so far, and leaves its unread rows unread.
    pub fn accepting_history(&self) -> Position {
        Position { version: self.head.version, ..self.read }
    }

    /// About how many rows are unread.
    pub fn unread_rows(&self) -> usize {
        let files = self.unread(self.head, Span::ALWAYS).flat_map(|filter| self.source.files_for(&filter));
        files.map(|file| file.rows()).sum()
    }

    pub fn has_unread_in(&self, span: Span) -> Result<bool> {
        for filter in self.unread(self.head, span) {
            if !self.source.region(&filter)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The end of the next micro-batch: at least one write's rows, and more while the limits allow.
    pub fn next(&self, max_rows: usize, max_files: usize, max_bytes: u64) -> Position {
        let mut next = self.accepting_history();
        let (mut rows, mut files, mut bytes) = (0, 0, 0);
        for (index, unread) in self.unread_ids(self.head).into_iter().enumerate() {
            let mut waiting = self.source.files_for(&Filter::ALL.changed(unread.clone()));
            waiting.sort_by_key(|file| *file.changes().end());
            for file in waiting.into_iter().filter(|_| !unread.is_empty()) {
                (rows, files, bytes) = (rows + file.rows(), files + 1, bytes + file.bytes.unsigned_abs());
                if files > 1 && (rows > max_rows || files > max_files || bytes > max_bytes) {
                    return next;
                }
                next.last_ids[index] = *file.changes().end().min(unread.end());
            }
            next.last_ids[index] = *unread.end();
        }
        next
    }

    /// Filters for the rows in `span` that changed after the sink's position, up to `until`.
    pub fn unread(&self, until: Position, span: Span) -> impl Iterator<Item = Filter<'static>> + use<> {
        let ids = self.unread_ids(until).into_iter().filter(|ids| !ids.is_empty());
        ids.map(move |ids| Filter::during(span).changed(ids))
    }

    pub(crate) fn unread_ids(&self, until: Position) -> [RangeInclusive<i64>; Lane::ALL.len()] {
        std::array::from_fn(|lane| self.read.last_ids[lane] + 1..=until.last_ids[lane])
    }

    /// Makes the position part of the commit that holds the rows made from it.
    pub fn advance(&self, write: &mut Write, to: Position) {
        write.mark(mark(self.source, "version"), to.version.cast_signed());
        for (lane, last_id) in Lane::ALL.into_iter().zip(to.last_ids) {
            write.mark(mark(self.source, lane.name()), last_id);
        }
    }
}

/// With the source's id in the name, a source that was deleted and made again is read from its start.
fn mark(source: &Snapshot, part: &str) -> String {
    format!("{MARK_PREFIX}{}.{}.{part}", source.def.name, source.state.metadata.id())
}
