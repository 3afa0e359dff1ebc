//! Any table's rows, as JSON values in a readable order.

use deltalake::arrow::array::{Array, AsArray, RecordBatch};
use deltalake::arrow::datatypes::{
    DataType, Date32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use serde_json::Value;

use crate::Config;
use crate::lake::{Filter, Lake, LakeError, Region, Span, TableDef, Time};

/// Rows are sorted this many at a time, so that a large table streams.
const SORTED_AT_ONCE: usize = 500_000;
const SORTED_BY: [&str; 9] = [
    "site_id",
    "portfolio_id",
    "asset_id",
    "issued_at",
    "available_at",
    "interval_start",
    "delivery_start",
    "valid_at",
    "signal",
];

/// The keys under which the table holds the rows of a site, or of a portfolio if it is a table of those.
pub fn keys_of<'a>(config: &'a Config, def: &TableDef, id: &str) -> Option<Vec<&'a str>> {
    let portfolio = config.portfolios.iter().find(|portfolio| *portfolio.id == *id);
    let (site, portfolio) =
        (config.site(id).map(|site| &*site.id), portfolio.map(|portfolio| &*portfolio.id));
    match def.key {
        "asset_id" => Some(config.site(id)?.asset_ids().collect()),
        "gateway_id" => Some(config.site(id)?.gateways.iter().map(|id| &**id).collect()),
        "portfolio_id" => Some(vec![portfolio?]),
        "subject_id" => Some(vec![site.or(portfolio)?]),
        _ => Some(vec![site?]),
    }
}

/// Whether the table's rows belong to sites or portfolios.
pub fn has_sites(def: &TableDef) -> bool {
    def.columns().any(|column| {
        ["site_id", "portfolio_id", "asset_id", "subject_id", "gateway_id"].contains(&column.name)
    })
}

/// Hands `take` the rows with one of `keys`, or all, that overlap `span`: a value for each of the table's columns.
pub fn show<E: From<LakeError>>(
    lake: &Lake,
    def: &'static TableDef,
    keys: Option<&[&str]>,
    span: Span,
    mut take: impl FnMut(&mut dyn Iterator<Item = Vec<Value>>) -> Result<(), E>,
) -> Result<(), E> {
    let region = keys.map(|keys| keys.iter().map(|key| (key, span)).collect::<Region>());
    let mut batches = Vec::new();
    let mut taken = Ok(());
    let mut flush = |batches: &mut Vec<RecordBatch>| {
        let batches = std::mem::take(batches);
        let row = |(batch, row): (usize, usize)| {
            batches[batch].columns().iter().map(|column| value(column, row)).collect()
        };
        take(&mut sorted(def, &batches).into_iter().map(row))
    };
    let scanned =
        lake.snapshot(def)?.scan(&region.as_ref().map_or(Filter::during(span), Filter::within), |batch| {
            batches.push(batch);
            if batches.iter().map(RecordBatch::num_rows).sum::<usize>() >= SORTED_AT_ONCE {
                taken = flush(&mut batches);
            }
            // Ends the scan; the taker's error is the one that is returned.
            if taken.is_err() { Err(LakeError::NoTable { table: def.name }) } else { Ok(()) }
        });
    taken?;
    scanned?;
    flush(&mut batches)
}

fn sorted(def: &TableDef, batches: &[RecordBatch]) -> Vec<(usize, usize)> {
    let mut places = Vec::new();
    for (index, batch) in batches.iter().enumerate() {
        let columns: Vec<_> =
            SORTED_BY.iter().chain([&def.time.0]).filter_map(|name| batch.column_by_name(name)).collect();
        for row in 0..batch.num_rows() {
            let key = columns.iter().map(|column| match column.data_type() {
                DataType::Utf8 => (column.as_string::<i32>().value(row), 0),
                _ => ("", column.as_primitive::<TimestampMicrosecondType>().value(row)),
            });
            places.push((key.collect::<Vec<_>>(), index, row));
        }
    }
    places.sort_unstable();
    places.into_iter().map(|(_, batch, row)| (batch, row)).collect()
}

fn value(column: &dyn Array, row: usize) -> Value {
    match column.data_type() {
        _ if column.is_null(row) => Value::Null,
        DataType::Utf8 => column.as_string::<i32>().value(row).into(),
        DataType::Boolean => column.as_boolean().value(row).into(),
        DataType::Float64 => column.as_primitive::<Float64Type>().value(row).into(),
        DataType::Int64 => column.as_primitive::<Int64Type>().value(row).into(),
        DataType::Int32 => column.as_primitive::<Int32Type>().value(row).into(),
        DataType::Date32 => {
            column.as_primitive::<Date32Type>().value_as_date(row).map(|day| day.to_string()).into()
        }
        DataType::Timestamp(..) => {
            Time::from_timestamp_micros(column.as_primitive::<TimestampMicrosecondType>().value(row))
                .map(|time| time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true))
                .into()
        }
        _ => {
            let bytes = column.as_binary::<i32>().value(row);
            std::str::from_utf8(bytes).map_or_else(|_| format!("<{} bytes>", bytes.len()).into(), Value::from)
        }
    }
}
