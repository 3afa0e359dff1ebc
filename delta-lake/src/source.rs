//! One data file's bytes as Arrow batches, and what is wrong with the file if that fails.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use deltalake::arrow::array::{RecordBatch, new_null_array};
use deltalake::arrow::compute::cast;
use deltalake::arrow::datatypes::SchemaRef;
use deltalake::parquet::DecodeResult;
use deltalake::parquet::arrow::ProjectionMask;
use deltalake::parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use deltalake::parquet::errors::ParquetError;
use deltalake::parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder, RowGroupMetaData,
};
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::bad_files::Fault;
use crate::data_file::DataFile;
use crate::{Snapshot, row_groups};

const BATCH_ROWS: usize = 8192;
/// One request fetches this much of a file's end, which is the whole of most files.
pub(crate) const TAIL_BYTES: u64 = 256 * 1024;

/// The bytes of one file.
pub(crate) struct Source<'a> {
    table: &'a Snapshot,
    path: &'a Path,
    size: u64,
    pub(crate) tail: Bytes,
}

impl<'a> Source<'a> {
    /// A file that is already in memory.
    pub(crate) fn of(table: &'a Snapshot, path: &'a Path, bytes: Bytes) -> Self {
        Self { table, path, size: bytes.len() as u64, tail: bytes }
    }

    /// Fetches the last `tail_bytes` of the file at `path`. If that is all of it, its checksum is checked.
    pub(crate) fn open(
        table: &'a Snapshot,
        file: &DataFile,
        path: &'a Path,
        tail_bytes: u64,
    ) -> Result<Self, Fault> {
        if let Some(bytes) = &file.in_memory {
            return Ok(Self::of(table, path, bytes.clone()));
        }
        let mut source = Self { table, path, size: file.bytes.unsigned_abs(), tail: Bytes::new() };
        let tail = source.size.saturating_sub(tail_bytes)..source.size;
        let cache = table.file_cache.as_ref();
        let cached = cache.and_then(|cache| cache.get(table.def.name, path.as_ref()));
        if let Some(cached) = cached.filter(|cached| cached.len() as u64 >= tail.end - tail.start) {
            return Ok(Self { tail: cached, ..source });
        }
        source.tail = source.fetch(std::slice::from_ref(&tail))?.pop().unwrap_or_default();
        if tail.start == 0 && file.checksum().is_some_and(|sum| sum != crc32fast::hash(&source.tail)) {
            return Err(Fault::wrong_checksum());
        }
        cache.inspect(|cache| cache.put(table.def.name, path.as_ref(), &source.tail));
        Ok(source)
    }

    fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>, Fault> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(Fault::of_contents("its footer points outside it"));
        }
        let tail_start = self.size - self.tail.len() as u64;
        if ranges.iter().all(|range| tail_start <= range.start) {
            let slice =
                |range: &Range<u64>| (range.start - tail_start) as usize..(range.end - tail_start) as usize;
            return Ok(ranges.iter().map(|range| self.tail.slice(slice(range))).collect());
        }
        let is_whole = |(part, range): (&Bytes, &Range<u64>)| part.len() as u64 == range.end - range.start;
        let fault = match self.table.waiter.wait(self.table.store.get_ranges(self.path, ranges)) {
            Ok(parts) if parts.iter().zip(ranges).all(is_whole) => return Ok(parts),
            Ok(_) => Fault::Unreadable("storage gave only part of it".into()),
            Err(error) => Fault::of_storage(error),
        };
        // Stores report a read past the end as they do any other failure.
        match self.table.waiter.wait(self.table.store.head(self.path)) {
            Ok(found) if found.size < self.size => Err(too_short(found.size, self.size)),
            _ => Err(fault),
        }
    }

    pub(crate) fn footer(&self) -> Result<ParquetMetaData, Fault> {
        let decoder = Fault::decoding(|| ParquetMetaDataPushDecoder::try_new(self.size))?;
        let mut decoder = decoder.with_page_index_policy(PageIndexPolicy::Skip);
        loop {
            match Fault::decoding(|| decoder.try_decode())? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = self.fetch(&ranges)?;
                    Fault::decoding(|| decoder.push_ranges(ranges, bytes))?;
                }
                DecodeResult::Data(footer) => return Ok(footer),
                DecodeResult::Finished => return Err(Fault::of_contents("it has no footer")),
            }
        }
    }

    /// A Parquet file of these row groups alone.
    pub(crate) fn only(
        &self,
        footer: &ParquetMetaData,
        groups: &[&RowGroupMetaData],
    ) -> Result<Bytes, Fault> {
        let ranges = Fault::decoding(|| {
            let places = groups.iter().flat_map(|group| group.columns()).map(|column| column.byte_range());
            Ok::<_, ParquetError>(Vec::from_iter(places.map(|(start, bytes)| start..start + bytes)))
        })?;
        let (schema, chunks) =
            (footer.file_metadata().schema_descr().root_schema_ptr(), self.fetch(&ranges)?);
        Fault::decoding(|| row_groups::file_of(schema, groups, &chunks))
    }

    /// The row groups that `admits` lets through, with the columns of `schema`. Skipped ones are null.
    pub(crate) fn batches(
        self,
        schema: &SchemaRef,
        skipped: &[&str],
        admits: impl Fn(&RowGroupMetaData) -> bool,
    ) -> Result<Batches<'a>, Fault> {
        let footer = Arc::new(self.footer()?);
        let row_groups = footer.row_groups().iter().enumerate();
        let row_groups = row_groups.filter(|(_, group)| admits(group)).map(|(index, _)| index).collect();
        let names =
            schema.fields().iter().map(|field| field.name().as_str()).filter(|name| !skipped.contains(name));
        let columns = ProjectionMask::columns(footer.file_metadata().schema_descr(), names);
        let decoder = Fault::decoding(|| {
            ParquetPushDecoderBuilder::try_new_decoder(footer)?
                .with_projection(columns)
                .with_row_groups(row_groups)
                .with_batch_size(BATCH_ROWS)
                .build()
        })?;
        Ok(Batches { source: self, decoder, schema: schema.clone() })
    }
}

pub(crate) fn too_short(found_bytes: u64, logged_bytes: u64) -> Fault {
    Fault::Damaged(format!("it has {found_bytes} of its {logged_bytes} bytes"))
}

pub(crate) struct Batches<'a> {
    source: Source<'a>,
    decoder: ParquetPushDecoder,
    schema: SchemaRef,
}

impl Batches<'_> {
    pub(crate) fn try_next(&mut self) -> Result<Option<RecordBatch>, Fault> {
        loop {
            match Fault::decoding(|| self.decoder.try_decode())? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = self.source.fetch(&ranges)?;
                    Fault::decoding(|| self.decoder.push_ranges(ranges, bytes))?;
                }
                DecodeResult::Data(stored) => return self.conform(&stored).map(Some),
                DecodeResult::Finished => return Ok(None),
            }
        }
    }

    /// Gives a stored batch today's columns: one that was added after the file was written is null.
    fn conform(&self, stored: &RecordBatch) -> Result<RecordBatch, Fault> {
        let columns = self.schema.fields().iter().map(|field| match stored.column_by_name(field.name()) {
            Some(array) => cast(array, field.data_type()),
            None => Ok(new_null_array(field.data_type(), stored.num_rows())),
        });
        let columns = columns.collect::<Result<_, _>>();
        columns
            .and_then(|columns| RecordBatch::try_new(self.schema.clone(), columns))
            .map_err(Fault::of_contents)
    }
}
