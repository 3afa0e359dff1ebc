//! One value of a table, as JSON, as text, and as a spreadsheet's cell.

use std::fmt;

use chrono::{NaiveDate, SecondsFormat};
use deltalake::arrow::array::{Array, AsArray};
use deltalake::arrow::datatypes::{
    DataType, Date32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use gatecast_lake::Time;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Cell<'a> {
    Null,
    Text(std::borrow::Cow<'a, str>),
    Flag(bool),
    Number(f64),
    Count(i64),
    Date(NaiveDate),
    Time(Time),
}

impl<'a> Cell<'a> {
    /// `column` is of a type that tables have.
    pub fn at(column: &'a dyn Array, row: usize) -> Self {
        match column.data_type() {
            _ if column.is_null(row) => Self::Null,
            DataType::Utf8 => Self::Text(column.as_string::<i32>().value(row).into()),
            DataType::Boolean => Self::Flag(column.as_boolean().value(row)),
            DataType::Float64 => Self::Number(column.as_primitive::<Float64Type>().value(row)),
            DataType::Int64 => Self::Count(column.as_primitive::<Int64Type>().value(row)),
            DataType::Int32 => Self::Count(column.as_primitive::<Int32Type>().value(row).into()),
            DataType::Date32 => {
                column.as_primitive::<Date32Type>().value_as_date(row).map_or(Self::Null, Self::Date)
            }
            DataType::Timestamp(..) => {
                let micros = column.as_primitive::<TimestampMicrosecondType>().value(row);
                Time::from_timestamp_micros(micros).map_or(Self::Null, Self::Time)
            }
            _ => Self::of_bytes(column.as_binary::<i32>().value(row)),
        }
    }

    /// Their text, or else their size.
    pub fn of_bytes(bytes: &'a [u8]) -> Self {
        let size = |_| format!("<{} bytes>", bytes.len()).into();
        Self::Text(std::str::from_utf8(bytes).map_or_else(size, Into::into))
    }

    /// A spreadsheet would run text that starts like a formula.
    pub fn spreadsheet_safe(&self) -> String {
        match self {
            Self::Text(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => format!("'{text}"),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Text(text) => f.write_str(text),
            Self::Flag(flag) => flag.fmt(f),
            Self::Number(number) => write!(f, "{number:?}"),
            Self::Count(count) => count.fmt(f),
            Self::Date(day) => day.fmt(f),
            Self::Time(time) => f.write_str(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
        }
    }
}
