//! What a row group's statistics say, and a file of some row groups alone.

use std::ops::RangeInclusive;

use bytes::Bytes;
use deltalake::parquet::basic::ConvertedType;
use deltalake::parquet::column::writer::ColumnCloseResult;
use deltalake::parquet::errors::Result;
use deltalake::parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use deltalake::parquet::file::statistics::Statistics;
use deltalake::parquet::file::writer::SerializedFileWriter;
use deltalake::parquet::schema::types::TypePtr;

fn chunk<'a>(group: &'a RowGroupMetaData, column: &str) -> Option<&'a ColumnChunkMetaData> {
    group.columns().iter().find(|chunk| chunk.column_descr().name() == column)
}

/// In microseconds.
pub(crate) fn times(group: &RowGroupMetaData, column: &str) -> Option<RangeInclusive<i64>> {
    let chunk = chunk(group, column)?;
    let in_micros = chunk.column_descr().converted_type() == ConvertedType::TIMESTAMP_MICROS;
    match chunk.statistics()? {
        Statistics::Int64(stats) if in_micros => Some(*stats.min_opt()?..=*stats.max_opt()?),
        _ => None,
    }
}

pub(crate) fn texts<'a>(group: &'a RowGroupMetaData, column: &str) -> Option<RangeInclusive<&'a [u8]>> {
    let stats = chunk(group, column)?.statistics()?;
    Some(stats.min_bytes_opt()?..=stats.max_bytes_opt()?)
}

/// `chunks` are the bytes of each group's columns, in order. They are copied, and not decoded.
pub(crate) fn file_of(schema: TypePtr, groups: &[&RowGroupMetaData], chunks: &[Bytes]) -> Result<Bytes> {
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Default::default())?;
    let mut chunks = chunks.iter();
    for group in groups {
        let mut copy = file.next_row_group()?;
        for (column, bytes) in group.columns().iter().zip(&mut chunks) {
            let start = column.byte_range().0.cast_signed();
            let metadata = (column.clone().into_builder())
                .set_data_page_offset(column.data_page_offset() - start)
                .set_dictionary_page_offset(column.dictionary_page_offset().map(|offset| offset - start))
                .build()?;
            let written = ColumnCloseResult {
                bytes_written: bytes.len() as u64,
                rows_written: group.num_rows().unsigned_abs(),
                metadata,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            copy.append_column(bytes, written)?;
        }
        copy.close()?;
    }
    Ok(file.into_inner()?.into())
}
