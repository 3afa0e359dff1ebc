//! Parquet files, a batch at a time, with every column as text, numbers or times.

use std::{fs::File, path::Path, sync::Arc};

use arrow_array::{
    Array, ArrayRef, Float64Array, Int64Array, RecordBatchReader, StringArray,
    cast::AsArray,
    types::{Float64Type, Int64Type},
};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, FieldRef, Schema, TimeUnit};
use parquet::{
    arrow::arrow_reader::{
        ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
    },
    basic::Type,
    errors::ParquetError,
};

use super::Cell;
use crate::{
    Zone,
    archive::{damaged, from_reading},
    error::Cause,
    time::{Written, offset_at},
};

const BATCH_ROWS: usize = 8192;

enum Column {
    Text(StringArray),
    Number(Float64Array),
    Time { ticks: Int64Array, per_second: i64, zone: Option<Zone> },
    Unsupported,
}

impl Column {
    fn new(array: &ArrayRef) -> Result<Self, ArrowError> {
        Ok(match array.data_type() {
            DataType::Dictionary(_, values) => Self::new(&cast(array, values)?)?,
            DataType::Timestamp(unit, zone) => Self::Time {
                ticks: cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone(),
                per_second: match unit {
                    TimeUnit::Second => 1,
                    TimeUnit::Millisecond => 1_000,
                    TimeUnit::Microsecond => 1_000_000,
                    TimeUnit::Nanosecond => 1_000_000_000,
                },
                // With a zone, whichever it is, the ticks count from the UTC epoch.
                zone: zone.as_ref().map(|zone| zone.parse().unwrap_or(Zone::Named(chrono_tz::UTC))),
            },
            kind if kind.is_numeric() || *kind == DataType::Boolean => {
                Self::Number(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
            }
            _ => cast(array, &DataType::Utf8)
                .map_or(Self::Unsupported, |text| Self::Text(text.as_string().clone())),
        })
    }
}

/// Spark writes times as INT96, which are read as nanoseconds unless told otherwise. The year 9999 would wrap to 1816.
fn metadata(file: &File) -> Result<ArrowReaderMetadata, ParquetError> {
    let found = ArrowReaderMetadata::load(file, ArrowReaderOptions::new())?;
    let is_int96 = |name: &str| {
        let mut columns = found.parquet_schema().columns().iter();
        columns.any(|column| column.physical_type() == Type::INT96 && column.path().parts() == [name])
    };
    let in_microseconds = |field: &FieldRef| match field.data_type() {
        DataType::Timestamp(_, zone) if is_int96(field.name()) => Arc::new(
            (**field).clone().with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
        ),
        _ => field.clone(),
    };
    let schema = Schema::new(found.schema().fields().iter().map(in_microseconds).collect::<Vec<_>>());
    if schema.fields() == found.schema().fields() {
        return Ok(found);
    }
    ArrowReaderMetadata::try_new(
        found.metadata().clone(),
        ArrowReaderOptions::new().with_schema(Arc::new(schema)),
    )
}

fn from_parquet(error: ParquetError) -> Cause {
    match &error {
        ParquetError::External(cause) => cause.downcast_ref().map_or_else(|| damaged(&error), from_reading),
        _ => damaged(error),
    }
}

pub(super) struct Reader {
    batches: ParquetRecordBatchReader,
    pub total_rows: u64,
    columns: Vec<Column>,
    rows_in_batch: std::ops::Range<usize>,
    line: u64,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Cause> {
        let file = File::open(path).map_err(Cause::unreadable)?;
        let metadata = metadata(&file).map_err(from_parquet)?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
        let total_rows = builder.metadata().file_metadata().num_rows().unsigned_abs();
        let batches = builder.with_batch_size(BATCH_ROWS).build().map_err(Cause::unreadable)?;
        Ok(Self { batches, total_rows, columns: Vec::new(), rows_in_batch: 0..0, line: 0 })
    }

    pub fn names(&self) -> Vec<String> {
        self.batches.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, Cause> {
        loop {
            if let Some(index) = self.rows_in_batch.next() {
                self.line += 1;
                return Ok(Some(Row { columns: &self.columns, index, line: self.line }));
            }
            let Some(batch) = self.batches.next().transpose().map_err(Cause::unreadable)? else {
                return Ok(None);
            };
            let columns: Result<_, _> = batch.columns().iter().map(Column::new).collect();
            self.columns = columns.map_err(Cause::unreadable)?;
            self.rows_in_batch = 0..batch.num_rows();
        }
    }
}

pub(crate) struct Row<'a> {
    columns: &'a [Column],
    index: usize,
    pub line: u64,
}

impl<'a> Row<'a> {
    pub fn cell(&self, column: usize) -> Cell<'a> {
        let index = self.index;
        match self.columns.get(column) {
            Some(Column::Text(text)) if text.is_valid(index) => Cell::Text(text.value(index).trim()),
            Some(Column::Number(numbers)) if numbers.is_valid(index) && !numbers.value(index).is_nan() => {
                Cell::Number(numbers.value(index))
            }
            Some(Column::Time { ticks, per_second, zone }) if ticks.is_valid(index) => {
                let seconds = ticks.value(index).saturating_add(per_second / 2) / per_second;
                // As the column's own clock shows it, since --ignore-offsets keeps that reading.
                let offset = zone.map(|zone| offset_at(zone, seconds));
                Cell::Time(Written { wall: seconds.saturating_add(offset.unwrap_or(0).into()), offset })
            }
            Some(Column::Unsupported) => Cell::Text("(a nested value)"),
            _ => Cell::Text(""),
        }
    }

    pub fn text(&self) -> String {
        (0..self.columns.len()).map(|column| self.cell(column).text()).collect::<Vec<_>>().join(",")
    }
}
