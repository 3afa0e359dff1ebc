//! Checks every file of one table, and makes the table readable again.
//!
//! - Nothing is deleted. A file that is replaced or taken out goes to `_set_aside/TIME/TABLE/`.
//! - A file that is only unreadable is reported, and nothing is done about it.
//! - Each change leaves the table no worse, so a repair that is cut short can be run again.

mod data;
mod history;
mod reset;

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::bad_files::{BadFile, Fault, PassOver};
use super::data_file::{DataFile, Encoded};
use super::error::InTable;
use super::listing::LogFile;
use super::log;
use super::{Lake, Lane, Position, Result, Snapshot, Span, TableDef, Time, Write, copies};
use crate::wall_time;

const SET_ASIDE_FOLDER: &str = "_set_aside";
/// Followed by the start and end of a span.
const REDO_MARK: &str = "gatecast.redo.";

/// How one table is to be mended.
#[derive(Clone, Copy)]
pub struct Recovery<'a> {
    pub rows: Rows,
    /// Tables that are given the same data files as this one.
    pub twins: &'a [&'static TableDef],
    /// The tables that follow this one. They were opened before it.
    pub followers: &'a [Arc<Snapshot>],
    pub dry_run: bool,
    /// Names the folder of what is set aside.
    pub started_at: Time,
}

/// What a table's rows are, which decides what becomes of data files that only a lost commit named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rows {
    /// Made from other tables. The table goes back to its last sound version, and lost spans are marked.
    Derived,
    /// Written again by runs, which need nothing that the table held.
    Replaced,
    /// A record that is true even if the write that made it failed, so such files are taken in.
    Recorded,
    /// A record in which a refused write must not appear. Such a file is taken in only if the lost commit must
    /// have named it.
    Accepted,
}

/// One bad file, and what was or would be done.
pub struct Finding {
    pub file: BadFile,
    pub remedy: Remedy,
}

pub enum Remedy {
    /// The file may be sound.
    None,
    RestoredFromCopy,
    RestoredFrom(&'static TableDef),
    /// A checkpoint, its hint or a copy was made anew.
    Rewritten,
    /// Versions before this one can no longer be opened.
    HistoryCut {
        first_version: u64,
    },
    /// The commits from this version on were replaced.
    Reset {
        version: u64,
        rows_recovered: usize,
    },
    TakenOut(Contents),
    /// An earlier repair took it out, and a sound copy has since been put in its place.
    TakenBack {
        rows_recovered: usize,
    },
}

/// What a data file held, by its statistics.
#[derive(Clone, Debug)]
pub struct Contents {
    pub rows: usize,
    pub keys: Option<(String, String)>,
    pub span: Span,
    pub change_ids: RangeInclusive<i64>,
}

impl Contents {
    fn of(def: &TableDef, file: &DataFile) -> Self {
        Self { rows: file.rows(), keys: file.keys(def), span: file.span(def), change_ids: file.changes() }
    }

    pub fn may_hold(&self, key: &str, span: Span) -> bool {
        let holds_key = |(first, last): &(String, String)| (first.as_str()..=last.as_str()).contains(&key);
        self.span.overlaps(span) && self.keys.as_ref().is_none_or(holds_key)
    }

    pub fn may_hold_imports(&self) -> bool {
        Lane::of(*self.change_ids.start()) != Lane::Feeds && Lane::of(*self.change_ids.end()) != Lane::Jobs
    }

    pub fn may_hold_feed_rows(&self) -> bool {
        Lane::of(*self.change_ids.end()) == Lane::Feeds
    }

    /// Rows that gateways sent, or that `weather` fetched.
    pub fn may_hold_live_rows(&self) -> bool {
        Lane::of(*self.change_ids.start()) == Lane::Jobs
    }
}

struct Mender<'a> {
    lake: Lake,
    /// Blank until the log has been mended.
    table: Snapshot,
    recovery: Recovery<'a>,
    /// How far a follower has read, where that is past the last commit that can be read.
    read_through: Option<Position>,
    findings: &'a mut Vec<Finding>,
}

impl Lake {
    /// Adds to `findings` as it goes, so that they say what was done even after an error.
    pub fn mend(
        &self,
        def: &'static TableDef,
        recovery: Recovery,
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let lake = self.apart(PassOver::Nothing);
        let table = Snapshot { writes_in_memory: recovery.dry_run, ..Snapshot::blank(&lake, def)? };
        let mut mender = Mender { lake, table, recovery, read_through: None, findings };
        self.remembered().remove(def.name);
        if mender.mend_log()? {
            mender.take_back_restored_files()?;
            mender.mend_data_files()?;
            mender.mend_copies()?;
        }
        Ok(())
    }

    /// For a table whose log is damaged: leaves the files in its folder, where a repair takes their rows in.
    pub fn leave_for_repair(&self, def: &'static TableDef, files: &[Encoded]) -> Result<()> {
        let table = Snapshot::blank(self, def)?;
        files.iter().try_for_each(|file| file.store(&table).map(drop))
    }

    /// Puts back the log's damaged files that have just been read from their copies. Other readers know
    /// nothing of copies, and would fail on them until a repair.
    pub(super) fn restore_log_from_copies(&self, table: &Snapshot) {
        let is_restorable =
            |bad: &BadFile| bad.table == table.def.name && bad.is_made_up_for && bad.is_damaged();
        for bad in self.bad_files().into_iter().filter(is_restorable) {
            let (path, log) = (Path::from(bad.path), table.log_reader());
            let read = |path: &Path| table.waiter.wait(log.sound_bytes(path));
            if LogFile::of(&path).is_some()
                && let (Err(Fault::Damaged(_)), Ok(bytes)) = (read(&path), read(&copies::path_of(&path)))
                && let Err(error) = self.replace_file(table, &path, bytes, wall_time())
            {
                tracing::warn!("{path} was not restored from its copy: {error}");
            }
        }
    }

    /// Keeps the file's bytes, if it has any, where vacuum does not go. The file itself stays.
    fn keep_aside(&self, table: &Snapshot, path: &Path, at: Time) -> Result<()> {
        let (name, stamp) = (table.def.name, at.format("%Y%m%dT%H%M%SZ").to_string());
        let from = Path::from_iter(self.path(name.split('/'))?.parts().chain(path.parts()));
        let folder = self.path([SET_ASIDE_FOLDER, &stamp].into_iter().chain(name.split('/')))?;
        match self.waiter.wait(self.store.copy(&from, &folder.join(path.filename().unwrap_or_default()))) {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            kept => kept.in_table(name),
        }
    }

    fn replace_file(&self, table: &Snapshot, path: &Path, bytes: Bytes, at: Time) -> Result<()> {
        self.keep_aside(table, path, at)?;
        self.waiter.wait(table.store.put(path, bytes.into())).map(drop).in_table(table.def.name)
    }

    /// Opens the table and looks at the ends of its files, which finds most damage at little cost. What is
    /// found is among the lake's bad files.
    pub fn survey(&self, def: &'static TableDef) -> Result<()> {
        let Some(table) = super::if_exists(self.snapshot(def))? else {
            let blank = Snapshot::blank(self, def)?;
            return blank.refuse_files_without_log();
        };
        if table.commit_actions(table.version())?.is_none() {
            table.log_reader().note(&log::commit_path(table.version()), Fault::missing(), true);
        }
        if !table.spans_to_redo().is_empty() {
            let fault = Fault::of_contents("a repair has taken rows out, and has yet to make them again");
            table.log_reader().note(&log::FOLDER.into(), fault, true);
        }
        table.survey_data_files()
    }
}

impl Mender<'_> {
    fn find(&mut self, path: &Path, fault: Fault, remedy: Remedy) {
        self.findings.push(Finding { file: BadFile::in_log(self.table.def.name, path, fault), remedy });
    }

    fn warn_of_feed_gap(&self) {
        if !self.recovery.dry_run && self.lake.keeps_change_feed(&self.table) {
            let table = self.table.def.name;
            tracing::warn!(
                "the change data feed of {table} has a gap: its readers must load the table again"
            );
        }
    }

    fn replace(&self, path: &Path, bytes: Bytes) -> Result<()> {
        if self.recovery.dry_run {
            return Ok(());
        }
        self.lake.replace_file(&self.table, path, bytes, self.recovery.started_at)
    }

    fn set_aside(&self, path: &Path) -> Result<()> {
        if self.recovery.dry_run {
            return Ok(());
        }
        self.lake.keep_aside(&self.table, path, self.recovery.started_at)?;
        self.delete_kept(path)
    }

    fn delete_kept(&self, path: &Path) -> Result<()> {
        match self.table.waiter.wait(self.table.store.delete(path)) {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            moved => moved.in_table(self.table.def.name),
        }
    }

    /// A copy that was never made is no damage, so it is made without a word.
    fn mend_copies(&mut self) -> Result<()> {
        let copies =
            self.table.waiter.wait(copies::list(&*self.table.store)).in_table(self.table.def.name)?;
        for (original, bytes) in self.table.outdated_copies()? {
            let path = copies::path_of(&original);
            self.replace(&path, bytes)?;
            if original.filename().is_some_and(|name| copies.contains_key(name)) {
                self.find(&path, Fault::of_contents("it differs from its original"), Remedy::Rewritten);
            }
        }
        Ok(())
    }
}

fn redo_mark(span: Span) -> (String, i64) {
    (format!("{REDO_MARK}{}.{}", span.start, span.end), 1)
}

impl Snapshot {
    /// The spans that a repair has taken out of a derived table, and has yet to make again.
    pub fn spans_to_redo(&self) -> Vec<Span> {
        let span = |name: &str| {
            let (start, end) = name.strip_prefix(REDO_MARK)?.split_once('.')?;
            Some(Span { start: start.parse().ok()?, end: end.parse().ok()? })
        };
        self.marks_named(REDO_MARK).filter_map(span).collect()
    }
}

impl Write<'_> {
    pub fn mark_redone(&mut self, span: Span) {
        self.drop_mark(redo_mark(span).0);
    }
}
