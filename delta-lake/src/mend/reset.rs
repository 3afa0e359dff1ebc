//! Replaces commits that are lost for good: they have no copy, and no later checkpoint holds their effect.
//!
//! The table goes back to the version before the first of them. One new commit in its place brings back the
//! rows that can be found, and empty ones fill the later versions, so that no version number is used twice.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use deltalake::arrow::array::{BooleanArray, RecordBatch};
use deltalake::arrow::compute::filter_record_batch;
use deltalake::arrow::error::ArrowError;
use deltalake::arrow::row::{RowConverter, SortField};
use deltalake::kernel::{Action, Transaction};
use deltalake::parquet::basic::Compression;
use deltalake::protocol::DeltaOperation;
use object_store::path::Path;

use super::{Contents, Finding, Mender, Remedy, Rows, redo_mark};
use crate::bad_files::{BadFile, Fault, PassOver};
use crate::data_file::{DataFile, Encoded, FileWriter};
use crate::error::InTable;
use crate::listing::Listing;
use crate::log::{self, Log};
use crate::schema::CHANGE_ID;
use crate::snapshot::commit_bytes;
use crate::state::{Replay, State};
use crate::{Filter, Lane, Result, Snapshot, Span, TableDef, change_feed, copies};

/// Two attempts at one write give rows that differ only in these.
const STAMPS: [&str; 2] = [CHANGE_ID.name, "landed_at"];

fn repair_commit(def: &TableDef, actions: Vec<Action>) -> Result<Bytes> {
    commit_bytes(actions, DeltaOperation::FileSystemCheck {}).in_table(def.name)
}

impl Mender<'_> {
    /// A commit in place of a lost one. A reader of the change data feed fails at it, and so misses nothing unawares.
    pub(super) fn placeholder_commit(&self) -> Result<Bytes> {
        let (def, mut actions) = (self.table.def, Vec::new());
        if self.lake.keeps_change_feed(&self.table) {
            actions.push(Action::Metadata(change_feed::disabled(def, &self.table.state.metadata)?));
        }
        repair_commit(def, actions)
    }

    /// Readers of the feed may hold rows from the commits up to `last`, which are being undone. Two more commits
    /// stop those readers, and then restore the table's properties. Returns the last version.
    fn interrupt_change_feed(&self, last: u64) -> Result<u64> {
        if last == 0 || !self.lake.keeps_change_feed(&self.table) {
            return Ok(last);
        }
        let restored = vec![Action::Metadata(self.table.state.metadata.clone())];
        self.replace(&log::commit_path(last + 2), repair_commit(self.table.def, restored)?)?;
        self.replace(&log::commit_path(last + 1), self.placeholder_commit()?)?;
        self.warn_of_feed_gap();
        Ok(last + 2)
    }

    /// `sound` is the table before the loss. Without it, the table gets a new log and a new id.
    pub(super) fn reset(&mut self, lost: BadFile, sound: Option<State>, listing: &Listing) -> Result<()> {
        let version = sound.as_ref().map_or(0, |state| state.version + 1);
        let mut actions = Vec::new();
        match sound {
            Some(state) => self.table.state = state,
            None => {
                let State { protocol, metadata, .. } = self.table.state.clone();
                actions.extend([Action::Protocol(protocol), Action::Metadata(metadata)]);
            }
        }
        let (later, unnamed) = self.what_followed(version, listing)?;
        let first_finding = self.findings.len();
        let (recovered, left_out) = match self.recovery.rows {
            Rows::Derived | Rows::Replaced => (Vec::new(), if version == 0 { unnamed } else { Vec::new() }),
            Rows::Recorded => self.recover(later.files(), unnamed, false)?,
            Rows::Accepted => {
                // A lost commit named at least one file, unless it created the table. A lost checkpoint named all.
                let is_one_commit = lost.path == log::commit_path(version).as_ref();
                let is_doubtful = is_one_commit && (version == 0 || unnamed.len() > 1);
                self.recover(later.files(), unnamed, is_doubtful)?
            }
        };
        let marks = self.marks_after(version, &later, &recovered);
        actions.extend(recovered.iter().map(|file| file.add_action(true)));
        actions.extend(marks.iter().map(|(name, value)| Action::Txn(Transaction::new(name, *value))));

        // The lost commit is replaced last, so that the table stays broken until the rest is done.
        let read_through = self.read_through.map_or(0, |position| position.version);
        let last =
            if version == 0 { 0 } else { version.max(read_through).max(listing.last_version().unwrap_or(0)) };
        for file in left_out {
            self.set_aside(&self.table.location(&file)?)?;
        }
        for (file, paths) in listing.files.iter().rev().filter(|(file, _)| file.version >= version) {
            for path in paths {
                self.set_aside(&copies::path_of(path))?;
                if file.parts.is_some() || file.version > last {
                    self.set_aside(path)?;
                }
            }
        }
        self.set_aside(&log::hint_path())?;
        let newest = self.interrupt_change_feed(last)?;
        for later in (version + 1..=last).rev() {
            self.replace(&log::commit_path(later), repair_commit(self.table.def, Vec::new())?)?;
        }
        self.replace(&log::commit_path(version), repair_commit(self.table.def, actions)?)?;

        let remedy = Remedy::Reset { version, rows_recovered: recovered.iter().map(DataFile::rows).sum() };
        self.findings.insert(first_finding, Finding { file: lost, remedy });
        (self.table.state.version, self.table.state.removed) = (newest, None);
        self.table.state.files.extend(recovered);
        self.table.state.marks.extend(marks);
        Ok(())
    }

    /// What the readable commits from `version` on add up to, and the data files that no readable file of
    /// the log names. A lost commit's files are among those, beside any that failed writes left.
    fn what_followed(&self, version: u64, listing: &Listing) -> Result<(Replay, Vec<DataFile>)> {
        let log = Log { reads_removed_files: true, ..self.table.log_reader() };
        let (mut later, mut named) = (Replay::default(), HashSet::new());
        for (file, path) in
            listing.files.iter().flat_map(|(file, paths)| paths.iter().map(move |path| (file, path)))
        {
            let actions = match self.table.waiter.wait(log.read(path)) {
                Ok(actions) => actions,
                Err(Fault::Damaged(_)) => continue,
                Err(fault) => return Err(log.note(path, fault, false).into()),
            };
            named.extend(actions.iter().filter_map(|action| action.file_path().map(Path::from)));
            if file.version >= version {
                later.apply(actions);
            }
        }
        let mut unnamed = self.table.files_in_folder()?;
        unnamed.retain(|file| !named.contains(&file.location));
        unnamed.sort_by_key(|file| file.last_modified);
        let file = |file: object_store::ObjectMeta| {
            DataFile::new(file.location.into(), file.size.cast_signed(), None)
        };
        Ok((later, unnamed.into_iter().map(file).collect()))
    }

    fn marks_after(&self, version: u64, later: &Replay, recovered: &[DataFile]) -> Vec<(String, i64)> {
        // A derived table's place in its source goes back with its rows.
        let mut marks = match self.recovery.rows {
            Rows::Derived if version == 0 => [redo_mark(Span::ALWAYS)].into(),
            Rows::Derived | Rows::Replaced => Default::default(),
            Rows::Recorded | Rows::Accepted => later.marks.clone(),
        };
        // Followers pass over a change id that they have seen, so none may be given out again.
        for (index, lane) in Lane::ALL.into_iter().enumerate() {
            let held = recovered.iter().filter(|_| self.table.def.followed).map(|file| *file.changes().end());
            let ids = (held.filter(|id| Lane::of(*id) == lane))
                .chain(later.marks.get(&lane.mark()).copied())
                .chain(self.read_through.map(|position| position.last_ids[index]));
            marks.insert(lane.mark(), ids.fold(lane.last_id(&self.table), i64::max));
        }
        marks.into_iter().collect()
    }

    /// Stores the rows of the files that the table lacks. A lost compaction, for one, added none.
    /// Returns the new files, and the unnamed ones that were left out since their write may have been refused.
    pub(super) fn recover(
        &mut self,
        named: Vec<DataFile>,
        unnamed: Vec<DataFile>,
        is_doubtful: bool,
    ) -> Result<(Vec<DataFile>, Vec<DataFile>)> {
        let (def, mut held) = (self.table.def, HeldRows::default());
        let (mut recovered, mut left_out) = (Vec::new(), Vec::new());
        let named = named.into_iter().map(|file| (file, false));
        for (file, is_doubtful) in named.chain(unnamed.into_iter().map(|file| (file, is_doubtful))) {
            let Some(rows) = self.rows_not_held(&file, &mut held)? else { continue };
            let contents = Contents::of(def, &rows.describe());
            // What a gateway or a weather service sent is true, whatever became of its write.
            if !is_doubtful || !contents.may_hold_imports() {
                recovered.push(rows.store(&self.table)?);
                continue;
            }
            let fault = Fault::of_contents("no commit names it, so it may be from a write that was refused");
            let remedy = Remedy::TakenOut(contents);
            self.findings.push(Finding { file: BadFile::of_data(def, &file, fault), remedy });
            left_out.push(file);
        }
        Ok((recovered, left_out))
    }

    /// A damaged file is set aside and reported.
    fn rows_not_held(&mut self, file: &DataFile, held: &mut HeldRows) -> Result<Option<Encoded>> {
        let (def, path) = (self.table.def, self.table.location(file)?);
        match self.table.verified(file, &path) {
            Ok(_) => {}
            Err(fault @ Fault::Damaged(_)) => {
                self.set_aside(&path)?;
                let remedy = Remedy::TakenOut(Contents::of(def, file));
                self.findings.push(Finding { file: BadFile::of_data(def, file, fault), remedy });
                return Ok(None);
            }
            Err(fault) => return Err(self.table.note(file, fault, false).into()),
        }
        let table = Snapshot { pass_over: PassOver::Damaged, ..self.table.clone() };
        let mut lacking = FileWriter::new(def, Compression::SNAPPY)?;
        table.scan_file(file, &Filter::ALL, &def.arrow_schema(), &[], &mut |batch| {
            let spans = Filter::ALL.placed(def, &batch).map(|(_, span)| span);
            let span = spans.reduce(Span::hull).unwrap_or(Span::ALWAYS);
            for stored in table.files_for(&Filter::during(span)) {
                if held.files.insert(stored.path.clone()) {
                    let mut add = |batch| held.add(&batch).map(drop).in_table(def.name);
                    table.scan_file(stored, &Filter::ALL, &def.arrow_schema(), &[], &mut add)?;
                }
            }
            lacking.write(&held.add(&batch).in_table(def.name)?)
        })?;
        lacking.finish()
    }
}

/// Digests of the rows of some of a table's files.
#[derive(Default)]
struct HeldRows {
    files: HashSet<String>,
    digests: HashSet<u64>,
}

impl HeldRows {
    /// Returns the rows that were not yet held.
    fn add(&mut self, batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns: Vec<_> = columns
            .filter(|(field, _)| !STAMPS.contains(&field.name().as_str()))
            .map(|(_, column)| column.clone())
            .collect();
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
        let rows = RowConverter::new(fields)?.convert_columns(&columns)?;
        let is_new = rows.iter().map(|row| {
            let mut digest = DefaultHasher::new();
            row.hash(&mut digest);
            self.digests.insert(digest.finish())
        });
        filter_record_batch(batch, &BooleanArray::new(is_new.collect(), None))
    }
}
