//! Merges a table's small files.

use std::collections::BTreeMap;
use std::sync::Arc;

use deltalake::arrow::array::{AsArray, RecordBatch, UInt64Array};
use deltalake::arrow::compute::{SortColumn, concat, interleave_record_batch, lexsort_to_indices};
use deltalake::arrow::datatypes::TimestampMicrosecondType;
use deltalake::arrow::error::ArrowError;
use deltalake::parquet::basic::{Compression, ZstdLevel};
use rayon::prelude::*;

use crate::data_file::{DataFile, FileWriter};
use crate::error::InTable;
use crate::{Filter, Follower, Lake, Lane, Region, Result, Snapshot, Span, TableDef, Write};

/// Bounds what a late row makes a run rewrite, and what compaction holds in memory.
const FILE_ROWS: usize = 2_000_000;
const FILE_BYTES: i64 = 64 << 20;
/// Sorting mixes this many writes, and a read of one of them then decodes them all.
const WRITES_SORTED_TOGETHER: usize = 72;
/// The log has times to the millisecond.
const STAMP_ROUNDING_MICROS: u64 = 1000;
/// About how many rows are in memory to be sorted.
const ROWS_SORTED_AT_ONCE: usize = 500_000;
const BYTES_ORDERED_AT_ONCE: usize = 64 << 20;
const ROWS_WRITTEN_AT_ONCE: usize = 8192;
const DAY_MICROS: i64 = 86_400_000_000;
/// Higher levels take several times as long, and save a few percent.
const ZSTD_LEVEL: i32 = 6;

fn merged_file(def: &'static TableDef) -> Result<FileWriter> {
    FileWriter::new(def, Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL).in_table(def.name)?))
}

impl Lake {
    /// Merges small files that are neighbours in time, and returns how many went. Files that a follower
    /// has yet to read stay small, so that its micro-batches do. An import's rows, which come key by key, are put in
    /// order of their day, so that a read of one day decodes little else.
    pub fn compact(&self, def: &'static TableDef, followers: &[Follower]) -> Result<usize> {
        self.merge_small_files(def, followers, write_by_day)
    }

    fn merge_small_files(
        &self,
        def: &'static TableDef,
        followers: &[Follower],
        write_rows: impl Fn(&TableDef, &[RecordBatch], &mut FileWriter) -> Result<()>,
    ) -> Result<usize> {
        let table = self.snapshot(def)?;
        let is_read = |file: &DataFile| {
            let unread = followers.iter().flat_map(|follower| follower.unread_ids(follower.head()));
            unread.into_iter().all(|ids| !ids.contains(file.changes().end()))
        };
        let mut merged_files = 0;
        for lane in Lane::ALL {
            let mut small = small_files(&table);
            small.retain(|file| Lane::of(*file.changes().start()) == lane && is_read(file));
            for group in fill_files(small).into_iter().filter(|group| group.len() > 1) {
                let mut write = Write::new(self, self.snapshot(def)?, None)?;
                let (mut merged, mut held, mut held_bytes) = (merged_file(def)?, Vec::new(), 0);
                for file in group {
                    if let Some(batches) = write.read_if_sound(file)? {
                        held_bytes += batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>();
                        held.extend(batches);
                        write.removed.push(file.clone());
                    }
                    if held_bytes >= BYTES_ORDERED_AT_ONCE {
                        write_rows(def, &std::mem::take(&mut held), &mut merged)?;
                        held_bytes = 0;
                    }
                }
                write_rows(def, &held, &mut merged)?;
                if write.removed.len() > 1 {
                    write.added.extend(merged.store(&table)?);
                    merged_files += write.removed.len();
                    write.commit()?;
                }
            }
        }
        Ok(merged_files)
    }

    /// Like [`Self::compact`], for a table that no step follows and whose writes each say nearly the same of one
    /// key and time. The rows are sorted by those, which puts like values together and so compresses them.
    /// The rows of one write share their value of the column `stamp`.
    pub fn compact_sorted(&self, def: &'static TableDef, stamp: &str) -> Result<usize> {
        let table = self.snapshot(def)?;
        let mut merged_files = 0;
        let mut small = small_files(&table);
        // Files of several writes are sorted already.
        small.retain(|file| {
            file.times(stamp).end().abs_diff(*file.times(stamp).start()) <= STAMP_ROUNDING_MICROS
        });
        small.sort_by_cached_key(|file| *file.times(stamp).start());
        let writes: Vec<_> = small.chunk_by(|a, b| a.times(stamp) == b.times(stamp)).collect();
        for group in writes.chunks(WRITES_SORTED_TOGETHER).map(<[_]>::concat) {
            let mut keys = Region::default();
            let mut sound = Vec::new();
            for file in group {
                match table.verified(file, &table.location(file)?) {
                    Ok(_) => sound.push(file.clone()),
                    Err(fault) => drop(table.note(file, fault, false)),
                }
            }
            if sound.len() < 2 {
                continue;
            }
            for file in &sound {
                table.scan_places_of(file, &Filter::ALL, &mut |key, _| keys.add(key, Span::ALWAYS))?;
            }
            let mut write = Write::new(self, self.snapshot(def)?, None)?;
            write.added = table.store_sorted(&sound, &keys)?;
            write.removed = sound;
            merged_files += write.removed.len();
            write.commit()?;
        }
        // Joining the sorted files end to end keeps their order, and a small fleet's log short.
        let joined = self.merge_small_files(def, &[], |_, batches, merged| {
            batches.iter().try_for_each(|batch| merged.write(batch))
        });
        Ok(merged_files + joined?)
    }
}

impl Snapshot {
    /// Writes the files' rows in order, a few keys at a time.
    fn store_sorted(&self, files: &[DataFile], keys: &Region) -> Result<Vec<DataFile>> {
        let (def, mut keys) = (self.def, Vec::from_iter(keys.keys()));
        keys.sort_unstable();
        let rows: usize = files.iter().map(DataFile::rows).sum();
        let keys_at_once = keys.len().div_ceil(rows.div_ceil(ROWS_SORTED_AT_ONCE).max(1)).max(1);
        let (mut stored, mut merged) = (Vec::new(), merged_file(def)?);
        for keys in keys.chunks(keys_at_once) {
            if merged.bytes() >= FILE_BYTES.unsigned_abs() as usize {
                stored.extend(std::mem::replace(&mut merged, merged_file(def)?).store(self)?);
            }
            let region: Region = keys.iter().map(|key| (key, Span::ALWAYS)).collect();
            let read = |file: &DataFile| {
                let mut batches = Vec::new();
                self.scan_file(file, &Filter::within(&region), &def.arrow_schema(), &[], &mut |batch| {
                    batches.push(batch);
                    Ok(())
                })?;
                Ok(batches)
            };
            let batches = files.par_iter().map(read).collect::<Result<Vec<_>>>()?;
            let batches: Vec<_> = batches.iter().flatten().collect();
            for places in in_order(def, &batches).in_table(def.name)?.chunks(ROWS_WRITTEN_AT_ONCE) {
                merged.write(&interleave_record_batch(&batches, places).in_table(def.name)?)?;
            }
        }
        stored.extend(merged.store(self)?);
        Ok(stored)
    }
}

fn write_by_day(def: &TableDef, batches: &[RecordBatch], merged: &mut FileWriter) -> Result<()> {
    let mut days = BTreeMap::<i64, Vec<(usize, usize)>>::new();
    for (batch, rows) in batches.iter().enumerate() {
        let starts = rows[def.time.0].as_primitive::<TimestampMicrosecondType>().values();
        for (row, start) in starts.iter().enumerate() {
            days.entry(start.div_euclid(DAY_MICROS)).or_default().push((batch, row));
        }
    }
    let (batches, places) = (Vec::from_iter(batches), Vec::from_iter(days.into_values().flatten()));
    let rows = |places| interleave_record_batch(&batches, places).in_table(def.name);
    places.chunks(ROWS_WRITTEN_AT_ONCE).try_for_each(|places| merged.write(&rows(places)?))
}

/// Each row's batch and index, by key and time, and then in the order given.
fn in_order(def: &TableDef, batches: &[&RecordBatch]) -> Result<Vec<(usize, usize)>, ArrowError> {
    let places = batches
        .iter()
        .enumerate()
        .flat_map(|(batch, rows)| (0..rows.num_rows()).map(move |row| (batch, row)));
    let places: Vec<_> = places.collect();
    if places.is_empty() {
        return Ok(places);
    }
    let column = |name: &str| concat(&Vec::from_iter(batches.iter().map(|batch| batch[name].as_ref())));
    let given = UInt64Array::from_iter_values(0..places.len() as u64);
    let columns = [column(def.key)?, column(def.time.0)?, Arc::new(given)];
    let order = lexsort_to_indices(&columns.map(|values| SortColumn { values, options: None }), None)?;
    Ok(order.values().iter().map(|index| places[*index as usize]).collect())
}

/// Oldest rows first.
fn small_files(table: &Snapshot) -> Vec<&DataFile> {
    let mut small = table.files_for(&Filter::ALL);
    small.retain(|file| file.rows() < FILE_ROWS / 2 && file.bytes < FILE_BYTES / 2);
    small
}

fn fill_files(files: Vec<&DataFile>) -> Vec<Vec<&DataFile>> {
    let mut groups = Vec::<Vec<&DataFile>>::new();
    let (mut rows, mut bytes) = (0, 0);
    for file in files {
        (rows, bytes) = (rows + file.rows(), bytes + file.bytes);
        match groups.last_mut() {
            Some(group) if rows <= FILE_ROWS && bytes <= FILE_BYTES => group.push(file),
            _ => {
                groups.push(vec![file]);
                (rows, bytes) = (file.rows(), file.bytes);
            }
        }
    }
    groups
}
