//! Read-only SQL over the lake's tables.
//!
//! A query is [checked](statement), each table is pinned at one version, and polars gets only the files that the log's
//! statistics cannot [rule out](prune).

mod prune;
mod scan;
mod statement;
mod times;
mod unsound;

use std::panic::AssertUnwindSafe;

use gatecast_jobs::lake::{Lake, TableDef, Time};
use gatecast_jobs::show::Cell;
use polars::prelude::*;
use polars::sql::SQLContext;

pub use self::scan::Scanned;
use self::statement::Statement;
use crate::{Error, Result};

const MOST_ROWS: usize = 5_000_000;
const LONGEST_MESSAGE_CHARS: usize = 300;

/// What a query calls a table.
pub fn name_of(def: &TableDef) -> String {
    def.name.replace('/', "_")
}

pub struct Answer {
    frame: DataFrame,
    pub scanned: Vec<Scanned>,
}

impl Answer {
    pub fn header(&self) -> Vec<String> {
        self.frame.get_column_names().into_iter().map(ToString::to_string).collect()
    }

    pub fn rows(&self) -> impl Iterator<Item = Vec<Cell<'_>>> {
        let mut columns = Vec::from_iter(self.frame.materialized_column_iter().map(Series::iter));
        (0..self.frame.height()).map(move |_| columns.iter_mut().map(|values| cell(values.next())).collect())
    }
}

/// `now` is what `now()` stands for.
pub fn query(lake: &Lake, text: &str, now: Time) -> Result<Answer> {
    let statement = Statement::parse(text, now).map_err(Error::Query)?;
    let (mut context, mut scanned) = (SQLContext::new(), Vec::new());
    let fetched = tempfile::tempdir().map_err(Error::Temporary)?;
    for (def, uses) in statement.tables() {
        let (frame, table) = scan::scan(lake, def, &uses, fetched.path())?;
        context.register(&name_of(def), frame);
        scanned.push(table);
    }
    let run = || {
        let answer = context.execute(&statement.text())?.limit(MOST_ROWS as IdxSize + 1);
        // To count a union's rows, the pushdown needs a type that is not built in.
        let answer = answer.with_projection_pushdown(!statement.has_union);
        Ok(answer.collect_with_engine(Engine::Streaming)?.unwrap_single())
    };
    let outcome = std::panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| {
        Err(PolarsError::InvalidOperation("polars cannot run it; write it another way".into()))
    });
    let mut frame = outcome.map_err(|error| explained(&error, lake, &scanned))?;
    if frame.height() > MOST_ROWS {
        return Err(Error::Query("the answer has over 5 million rows; narrow it with WHERE or LIMIT".into()));
    }
    frame.rechunk_mut_par();
    Ok(Answer { frame, scanned })
}

/// polars does not say whether a file or the query is at fault, so the files are read again to tell.
fn explained(error: &PolarsError, lake: &Lake, scanned: &[Scanned]) -> Error {
    let text = error.to_string();
    let first = text.split("\n\n").next().unwrap_or_default().trim().replace('\n', " ");
    let cause: String = first.chars().take(LONGEST_MESSAGE_CHARS).collect();
    let is_of_query = matches!(error, PolarsError::SQLInterface(_) | PolarsError::SQLSyntax(_))
        || text.contains("unable to find column");
    if let Some(unreadable) =
        scanned.iter().filter(|_| !is_of_query).find_map(|table| table.check(lake).err())
    {
        return unreadable.into();
    }
    if let Some(name) =
        text.split_once("unable to find column \"").and_then(|(_, rest)| rest.split('"').next())
    {
        let columns = |table: &Scanned| {
            let names = Vec::from_iter(table.def.columns().map(|column| column.name));
            format!(". {} has {}", name_of(table.def), names.join(", "))
        };
        let columns: String = scanned.iter().map(columns).collect();
        return Error::Query(format!(
            "there is no column {name:?} here; text goes in single quotes{columns}"
        ));
    }
    Error::Query(if text.contains("duplicate") {
        "two columns have one name; give each its own with AS".into()
    } else if text.contains("to a string value") {
        "a time is compared with text; write it as TIMESTAMP '2026-06-25 14:00' or DATE '2026-06-25'".into()
    } else {
        format!("the query cannot be run: {cause}")
    })
}

fn cell(value: Option<AnyValue<'_>>) -> Cell<'_> {
    let time = |count: i64, unit| match unit {
        TimeUnit::Nanoseconds => Some(Time::from_timestamp_nanos(count)),
        TimeUnit::Microseconds => Time::from_timestamp_micros(count),
        TimeUnit::Milliseconds => Time::from_timestamp_millis(count),
    };
    let cell = match value.unwrap_or_default() {
        AnyValue::Null => None,
        AnyValue::Boolean(flag) => Some(Cell::Flag(flag)),
        AnyValue::String(text) => Some(Cell::Text(text.into())),
        AnyValue::StringOwned(text) => Some(Cell::Text(text.to_string().into())),
        AnyValue::Binary(bytes) => Some(Cell::of_bytes(bytes)),
        AnyValue::Date(days) => chrono::NaiveDate::from_epoch_days(days).map(Cell::Date),
        AnyValue::Datetime(count, unit, _) | AnyValue::DatetimeOwned(count, unit, _) => {
            time(count, unit).map(Cell::Time)
        }
        // In seconds.
        AnyValue::Duration(count, unit) => {
            time(count, unit).map(|time| Cell::Number((time - Time::UNIX_EPOCH).as_seconds_f64()))
        }
        AnyValue::List(items) => {
            let items = items.rechunk();
            Some(Cell::Text(
                serde_json::json!(Vec::from_iter(items.iter().map(|item| cell(Some(item)))))
                    .to_string()
                    .into(),
            ))
        }
        value if value.is_integer() => {
            value.extract().map(Cell::Count).or_else(|| value.extract().map(Cell::Number))
        }
        value if value.is_float() || value.dtype().is_decimal() => value.extract().map(Cell::Number),
        value => Some(Cell::Text(value.to_string().into())),
    };
    cell.unwrap_or(Cell::Null)
}
