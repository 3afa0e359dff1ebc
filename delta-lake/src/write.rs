//! One commit: rows added and removed, with the progress marks that they stand for.
//!
//! The commit rule: each lane counts its writes in a mark. A write lands only if its lane's count is
//! still the one that it started from, and the files that it removes are still there. So two runs cannot
//! both apply the same input, while an import or a compaction can land beside a run.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use deltalake::arrow::array::RecordBatch;
use deltalake::arrow::compute::{filter_record_batch, not};
use deltalake::kernel::{Action, Metadata, Protocol, Transaction};
use deltalake::parquet::basic::Compression;
use deltalake::protocol::{DeltaOperation, SaveMode};
use object_store::ObjectStoreExt;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::bad_files::PassOver;
use crate::data_file::{DataFile, Encoded, FileWriter};
use crate::encode::{self, ENCODED_AT_ONCE, PART_ROWS};
use crate::error::InTable;
use crate::state::DROPPED_MARK;
use crate::{
    Filter, Lake, LakeError, Region, Result, Row, Snapshot, Span, Time, change_feed, metadata, wall_time,
};

/// A revised table folds files below this size into the next write.
const SMALL_FILE_ROWS: usize = 4096;
const COMMIT_ATTEMPTS: usize = 8;
pub(crate) const MARK_PREFIX: &str = "gatecast.at.";

/// A sequence of writes to a table. A long import has its own, so it neither loses to the runs that commit
/// meanwhile nor holds their rows up. So have the feeds, which commit beside both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Jobs,
    Imports,
    Feeds,
}

impl Lane {
    pub(crate) const ALL: [Self; 3] = [Self::Jobs, Self::Imports, Self::Feeds];
    const IDS_EACH: i64 = 1_000_000_000_000_000;

    pub(crate) fn of(change_id: i64) -> Self {
        Self::ALL.into_iter().rfind(|lane| lane.origin() <= change_id).unwrap_or(Self::Jobs)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Jobs => "jobs",
            Self::Imports => "imports",
            Self::Feeds => "feeds",
        }
    }

    /// The id before the lane's first.
    pub(crate) fn origin(self) -> i64 {
        self as i64 * Self::IDS_EACH
    }

    pub(crate) fn mark(self) -> String {
        format!("{MARK_PREFIX}{}", self.name())
    }

    /// It rises with each of the lane's commits.
    pub fn last_id(self, table: &Snapshot) -> i64 {
        table.mark(&self.mark()).unwrap_or(self.origin())
    }
}

/// Files staged for one commit. Dropping it leaves orphans, which vacuum clears.
pub struct Write<'a> {
    lake: &'a Lake,
    table: Arc<Snapshot>,
    /// `None` for a rewrite that changes no row.
    lane: Option<Lane>,
    last_id: i64,
    pub(crate) added: Vec<DataFile>,
    pub(crate) removed: Vec<DataFile>,
    marks: BTreeMap<String, i64>,
    /// Stored by the first attempt to commit that needs them.
    change_files: Option<Vec<Action>>,
}

impl Snapshot {
    pub fn write<'a>(self: &Arc<Self>, lake: &'a Lake, lane: Lane) -> Result<Write<'a>> {
        Write::new(lake, self.clone(), Some(lane))
    }
}

impl<'a> Write<'a> {
    pub(crate) fn new(lake: &'a Lake, table: Arc<Snapshot>, lane: Option<Lane>) -> Result<Self> {
        metadata::check_writable(lake, &table)?;
        // A rewrite that passed over a file would lose its rows.
        let table = match table.pass_over {
            PassOver::Nothing => table,
            _ => Arc::new(Snapshot { pass_over: PassOver::Nothing, ..Snapshot::clone(&table) }),
        };
        let last_id = lane.map_or(0, |lane| lane.last_id(&table));
        Ok(Self {
            lake,
            table,
            lane,
            last_id,
            added: Vec::new(),
            removed: Vec::new(),
            marks: BTreeMap::new(),
            change_files: None,
        })
    }

    pub fn table_name(&self) -> &'static str {
        self.table.def.name
    }

    /// Staged rows come with all that is derived from them, so no follower need read them.
    fn change_id(&self, next: i64) -> i64 {
        if self.lake.pins.is_some() { 0 } else { next }
    }

    /// Commits a number under a name, together with the rows.
    pub fn mark(&mut self, name: impl Into<String>, value: i64) {
        self.marks.insert(name.into(), value);
    }

    pub fn drop_mark(&mut self, name: impl Into<String>) {
        self.mark(name, DROPPED_MARK);
    }

    /// The change id that the row at `index` will get if it is among those appended next.
    pub fn change_id_of(&self, index: usize) -> i64 {
        self.last_id + 1 + (index / PART_ROWS) as i64
    }

    pub fn append<R: Row>(&mut self, rows: &[R]) -> Result<()> {
        let def = self.table.def;
        self.append_parts(rows.chunks(PART_ROWS).collect(), |part, change_id| {
            encode::file(def, part, change_id)
        })
    }

    /// Appends the `rows_in` rows that `rows_of` makes of each source, and never holds many of them.
    pub fn append_from<'s, S: Sync, R: Row, I: Iterator<Item = R>>(
        &mut self,
        sources: &'s [S],
        rows_in: impl Fn(&S) -> usize,
        rows_of: impl Fn(&'s S) -> I + Sync,
    ) -> Result<()> {
        let (def, parts) = (self.table.def, encode::even_parts(sources, rows_in));
        self.append_parts(parts, |part, change_id| encode::file_from(def, part, &rows_of, change_id))
    }

    /// One file a part, side by side.
    fn append_parts<P: Send>(
        &mut self,
        parts: Vec<P>,
        encode: impl Fn(P, i64) -> Result<Option<Encoded>> + Sync,
    ) -> Result<()> {
        let store = |(index, part): (usize, P)| {
            encode(part, self.change_id(self.last_id + 1 + index as i64))?
                .map(|file| file.store(&self.table))
                .transpose()
        };
        let files: Vec<_> = parts.into_par_iter().enumerate().map(store).collect::<Result<_>>()?;
        self.last_id += files.len() as i64;
        self.added.extend(files.into_iter().flatten());
        Ok(())
    }

    /// Appends files that [`Encoded::all`] made for a table with the same columns.
    pub fn append_files(&mut self, files: &[Encoded]) -> Result<()> {
        let stored = self.table.waiter.side_by_side(files, |file| file.store(&self.table));
        self.added.extend(stored.into_iter().collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    /// Removes every row that the table held.
    pub fn clear(&mut self) {
        self.removed = self.table.files().to_vec();
    }

    /// Removes the rows that start at `from` or later.
    pub fn clear_from(&mut self, from: Time) -> Result<()> {
        let table = self.table.clone();
        let is_later = |file: &&DataFile| *file.times(table.def.time.0).start() >= from.timestamp_micros();
        self.removed.extend(table.files().iter().filter(is_later).cloned());
        let carried = self.delete(&Filter::during(Span::since(from)).by_start())?;
        self.added.extend(self.store(&carried)?);
        Ok(())
    }

    /// Replaces the rows that start in `region` with `rows`. Once per write.
    pub fn replace<R: Row>(&mut self, region: &Region, rows: &[R]) -> Result<()> {
        let mut carried = self.delete(&Filter::within(region).by_start())?;
        let (full_parts, rest) = rows.split_at(rows.len() - rows.len() % PART_ROWS);
        self.append(full_parts)?;

        // Files merge like the digits of a binary counter, so a day of runs leaves a handful to read.
        let mut rows_so_far = rest.len() + carried.iter().map(RecordBatch::num_rows).sum::<usize>();
        let table = self.table.clone();
        let mut small: Vec<_> = table.files().iter().filter(|file| file.rows() < SMALL_FILE_ROWS).collect();
        small.retain(|file| self.removed.iter().all(|removed| removed.path != file.path));
        small.retain(|file| file.pinned_until.is_none());
        small.sort_by_key(|file| file.rows());
        let fits = |file: &&DataFile| {
            let fits = (1..=rows_so_far).contains(&file.rows()) && rows_so_far < 2 * SMALL_FILE_ROWS;
            rows_so_far += file.rows();
            fits
        };
        let small: Vec<_> = small.into_iter().take_while(fits).collect();
        table.fetch_files_ahead(&small);
        for file in small {
            // Merging can wait, so a bad file stays where it is.
            if let Some(batches) = self.read_if_sound(file)? {
                carried.extend(batches);
                self.removed.push(file.clone());
            }
        }
        self.last_id += 1;
        for rows in rest.chunks(ENCODED_AT_ONCE) {
            carried.push(encode::batch(table.def, rows, self.change_id(self.last_id))?);
        }
        self.added.extend(self.store(&carried)?);
        Ok(())
    }

    /// Removes the wanted rows. The others of a small file are returned, for the caller to store.
    pub(crate) fn delete(&mut self, filter: &Filter) -> Result<Vec<RecordBatch>> {
        let table = self.table.clone();
        let mut carried = Vec::new();
        table.fetch_ahead(filter);
        let gone: HashSet<_> = self.removed.iter().map(|file| file.path.clone()).collect();
        for file in table
            .files_for(filter)
            .into_iter()
            .filter(|file| file.pinned_until.is_none() && !gone.contains(&file.path))
        {
            let mut hit = false;
            table.scan_file(file, filter, &filter.schema(table.def), &[], &mut |_| {
                hit = true;
                Ok(())
            })?;
            if !hit {
                continue;
            }
            let mut rewritten = FileWriter::new(table.def, Compression::SNAPPY)?;
            self.read_whole(file, &mut |batch| {
                let kept =
                    not(&filter.mask(table.def, &batch)).and_then(|kept| filter_record_batch(&batch, &kept));
                let kept = kept.in_table(table.def.name)?;
                if (1..SMALL_FILE_ROWS).contains(&file.rows()) {
                    carried.push(kept);
                    return Ok(());
                }
                rewritten.write(&kept)
            })?;
            self.added.extend(rewritten.store(&table)?);
            self.removed.push(file.clone());
        }
        Ok(carried)
    }

    pub(crate) fn read_whole(
        &self,
        file: &DataFile,
        take: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.table.scan_file(file, &Filter::ALL, &self.table.def.arrow_schema(), &[], take)
    }

    /// `None` for a bad file, which the lake notes.
    pub(crate) fn read_if_sound(&self, file: &DataFile) -> Result<Option<Vec<RecordBatch>>> {
        let mut batches = Vec::new();
        let read = self.read_whole(file, &mut |batch| {
            batches.push(batch);
            Ok(())
        });
        match read {
            Err(LakeError::BadFile(_)) => Ok(None),
            read => read.map(|()| Some(batches)),
        }
    }

    pub(crate) fn store<'b>(
        &self,
        batches: impl IntoIterator<Item = &'b RecordBatch>,
    ) -> Result<Option<DataFile>> {
        let mut file = FileWriter::new(self.table.def, Compression::SNAPPY)?;
        batches.into_iter().try_for_each(|batch| file.write(batch))?;
        file.store(&self.table)
    }

    /// Deletes the staged files, so that no repair can take them for those of a lost commit.
    pub fn abandon(self) {
        for file in &self.added {
            let delete =
                |path| self.table.waiter.wait(self.table.store.delete(&path)).in_table(self.table_name());
            if let Err(error) = self.table.location(file).and_then(delete) {
                tracing::warn!("{} is left for vacuum: {error}", file.path);
            }
        }
    }

    /// On any error the commit may still have landed: read the table again to know.
    pub fn commit(mut self) -> Result<()> {
        let def = self.table.def;
        let started_from = self.lane.map(|lane| lane.last_id(&self.table));
        if let Some((lane, started_from)) = self.lane.zip(started_from) {
            self.mark(lane.mark(), self.last_id.max(started_from + 1));
        }
        if self.lake.commits_in_memory() {
            self.lake.remembered().insert(def.name, Arc::new(self.applied(None, None)));
            return Ok(());
        }
        for _ in 0..COMMIT_ATTEMPTS {
            // A holder that is frozen just after this finds its version taken, if its successor has written here.
            self.lake.check_lease()?;
            self.lake.remembered().remove(def.name);
            if let Some(next) = self.try_commit()? {
                self.lake.remembered().insert(def.name, Arc::new(next));
                return Ok(());
            }
            let latest = self.lake.snapshot(def)?;
            metadata::check_writable(self.lake, &latest)?;
            let live: HashSet<&str> = latest.files().iter().map(|file| file.path.as_str()).collect();
            if self.lane.map(|lane| lane.last_id(&latest)) != started_from
                || latest.state.metadata.id() != self.table.state.metadata.id()
                || self.removed.iter().any(|file| !live.contains(file.path.as_str()))
            {
                break;
            }
            self.table = latest;
        }
        Err(LakeError::Conflict { table: def.name })
    }

    /// `None` when the table has moved on.
    fn try_commit(&mut self) -> Result<Option<Snapshot>> {
        let table = self.table.clone();
        if table.is_cleaned_up()? {
            return Ok(None);
        }
        let upgrade = metadata::upgrade(table.def, &table.state.metadata, self.lake.keep_history)?;
        let (protocol, switched) = self
            .lake
            .switched_change_feed(table.def, upgrade.as_ref().unwrap_or(&table.state.metadata))?
            .unzip();
        let upgrade = switched.or(upgrade);
        let metadata = upgrade.as_ref().unwrap_or(&table.state.metadata);
        let data_change = self.lane.is_some();
        let change_files = match change_feed::primary_key(metadata).filter(|_| data_change) {
            Some(key) => self.change_files(key)?,
            None => Vec::new(),
        };
        let actions = (protocol.clone().map(Action::Protocol).into_iter())
            .chain(upgrade.clone().map(Action::Metadata))
            .chain(change_files)
            .chain(self.removed.iter().map(|file| file.remove_action(data_change)))
            .chain(self.added.iter().map(|file| file.add_action(data_change)))
            .chain(self.marks.iter().map(|(name, value)| Action::Txn(Transaction::new(name, *value))));
        let operation = if data_change {
            let mode = if self.removed.is_empty() { SaveMode::Append } else { SaveMode::Overwrite };
            DeltaOperation::Write { mode, partition_by: None, predicate: None }
        } else if self.removed.is_empty() {
            DeltaOperation::SetTableProperties { properties: metadata.configuration().clone() }
        } else {
            DeltaOperation::Optimize { predicate: None, target_size: 0 }
        };
        Ok(table
            .put_commit(table.version() + 1, actions.collect(), operation)?
            .then(|| self.applied(protocol, upgrade)))
    }

    fn change_files(&mut self, primary_key: &str) -> Result<Vec<Action>> {
        if let Some(stored) = &self.change_files {
            return Ok(stored.clone());
        }
        let stored = self.table.store_change_data(primary_key, &self.removed, &self.added)?;
        Ok(self.change_files.insert(stored).clone())
    }

    /// The table with this write in it.
    fn applied(&self, protocol: Option<Protocol>, upgrade: Option<Metadata>) -> Snapshot {
        let removed: HashSet<&str> = self.removed.iter().map(|file| file.path.as_str()).collect();
        self.table.next(|state| {
            state.files.retain(|file| !removed.contains(file.path.as_str()));
            state.files.extend_from_slice(&self.added);
            if let Some(known) = &mut state.removed {
                known.extend(removed.iter().map(|path| ((*path).to_owned(), wall_time().timestamp_millis())));
            }
            state.marks.extend(self.marks.clone());
            state.marks.retain(|_, value| *value != DROPPED_MARK);
            if let Some(protocol) = protocol {
                state.protocol = protocol;
            }
            if let Some(metadata) = upgrade {
                state.metadata = metadata;
            }
        })
    }
}

/// A positive number that stands for the text, to be committed as a mark.
pub fn digest_mark(text: &str) -> i64 {
    Sha256::digest(text).iter().take(7).fold(1, |sum, byte| sum << 8 | i64::from(*byte))
}
