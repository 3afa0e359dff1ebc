use std::path::{Path, PathBuf};

use gatecast_files::sheet::SheetError;

use crate::SinkError;

/// Why a read stopped. Whatever the sink was given must then be discarded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}{}: {cause}", line.map(|line| format!(", line {line}")).unwrap_or_default())]
    Input { path: PathBuf, line: Option<u64>, cause: Box<Cause> },
    #[error("{0}{hint}", hint = encoding_hint(.0))]
    Sheet(SheetError),
    /// The sink failed. Every other variant is bad input.
    #[error("{0}")]
    Sink(SinkError),
}

impl Error {
    /// Whether reading the file failed, as opposed to its contents being wrong.
    #[doc(hidden)]
    pub fn is_unreadable(&self) -> bool {
        match self {
            Self::Input { cause, .. } => matches!(**cause, Cause::Unreadable(_)),
            Self::Sheet(error) => matches!(error, SheetError::Unreadable { .. }),
            Self::Sink(_) => false,
        }
    }

    /// The message without its path and line.
    pub(crate) fn reason(&self) -> String {
        match self {
            Self::Input { cause, .. } => cause.to_string(),
            other => other.to_string(),
        }
    }
}

fn encoding_hint(error: &SheetError) -> &'static str {
    match error {
        SheetError::NotUtf8 { .. } => "; name its encoding, as in --encoding windows-1252",
        _ => "",
    }
}

/// What is wrong with a file as a whole. Each message says how to fix it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    #[error("cannot be read: {0}")]
    Unreadable(String),
    #[error("it is damaged, or not completely written: {0}")]
    Damaged(String),
    #[error("{0}")]
    Format(String),
    #[error("{0}; split it, or save it as plain CSV")]
    TooLarge(String),
    #[error("this is an archive in an archive, or names no file in one; unpack it first")]
    Archive,
    #[error("there are no rows below the header")]
    NoRows,
    #[error("no row could be read ({count} tried). The first: {reason}")]
    OnlyBadRows { count: u64, reason: String },
    #[error("{signal:?} is not a signal of this kind of file; allowed: {allowed}")]
    UnknownSignal { signal: String, allowed: String },
    #[error("no column is called {header:?}. The columns are {columns}")]
    NoSuchColumn { header: String, columns: String },
    #[error("no column was recognised as {what}; give {remedy}. The columns are {columns}")]
    MissingColumn { what: &'static str, remedy: &'static str, columns: String },
    #[error(
        "columns {first:?} and {second:?} could both be {signal}; rename one, or choose with --column, by name or by number"
    )]
    TwoColumns { signal: &'static str, first: String, second: String },
    #[error(
        "column {header:?} is in {unit}, which does not fit {signal}; correct its --column, or add --trust-units if the file states the wrong unit"
    )]
    WrongUnit { header: String, unit: String, signal: &'static str },
    #[error("{id:?} is not {kind} in the config, which has {known}")]
    UnknownId { id: String, kind: &'static str, known: String },
    #[error("{flag} contradicts column {header:?}, which already says it; leave it out")]
    FlagAndColumn { flag: &'static str, header: String },
    #[error(
        "--asset is for a file of one asset, and column {header:?} names {other:?} here; leave it out, and \
         give --alias NAME=ID for names that the config does not have"
    )]
    OtherAsset { header: String, other: String },
    #[error("{0:?} has no time zone; give --timezone, such as UTC, Europe/Berlin or +01:00")]
    NoZone(String),
    #[error("the order of day, month and year in {0:?} is unclear; give --date-order dmy, mdy or ymd")]
    DateOrder(String),
    #[error(
        "{day_first:?} has the day first and {month_first:?} the month; correct them, or give --date-order"
    )]
    MixedDateOrder { day_first: String, month_first: String },
    #[error("{0}; give --decimal point or --decimal comma")]
    Decimal(gatecast_files::number::NumberError),
    #[error("column {0:?} may mark the start or the end of each interval; give --stamp start or --stamp end")]
    NoStamp(String),
    #[error("the rows do not show how long an interval is; give --interval-minutes N")]
    NoInterval,
    #[error(
        "rows are {0} s apart; allowed: 1 to 60 whole minutes. If rows are missing, give --interval-minutes N. If they \
         are samples, say how long one may hold, as in --hold 15m"
    )]
    Interval(i64),
    #[error(
        "rows are {0} s apart; allowed: whole minutes, up to a day. If rows are missing, give --interval-minutes N"
    )]
    DeliveryInterval(i64),
    #[error(
        "{0:?} states a unit that is not a price of energy, or is unclear; allowed: a currency or its cents, per MWh \
         or kWh, such as EUR/MWh or ct/kWh"
    )]
    PriceUnit(String),
    #[error(
        "{found_in:?} is in {found}, but {expected_by} is in {expected}. Currencies are not converted: choose another \
         column, or convert the file"
    )]
    Currency { found_in: String, found: String, expected_by: String, expected: String },
    #[error(
        "rows here are {found} minutes apart, and elsewhere {expected}; split the file, or give --interval-minutes N"
    )]
    IntervalChanges { found: i64, expected: i64 },
    #[error(
        "{asset} peaks at {peak_kw} kW against a capacity of {capacity_kw} kW, so {header:?} looks {looks}; \
         give {remedy}, or only --trust-units if it is right"
    )]
    Scale {
        asset: String,
        peak_kw: f64,
        capacity_kw: f64,
        header: String,
        looks: &'static str,
        remedy: String,
    },
    #[error("over {0} rows are waiting for the row next to them in time; sort the file by time")]
    TooDisordered(usize),
    #[error("over {0} counter readings are given more than once; split the file where it starts again")]
    TooManyRepeats(usize),
    #[error(
        "column {header:?} holds {value}, and availability runs from 0 to 1; if it is a percentage, give \
         --column 'available_percent={header}', or else --trust-units to reject only such rows"
    )]
    Percent { header: String, value: f64 },
    #[error(
        "column {0:?} seems to say which trades are purchases; give --column 'side={0}', or else delete it"
    )]
    UnusedSide(String),
    #[error("column {0:?} says which rows are cancelled; give --column 'cancelled={0}'")]
    UnusedCancelled(String),
    #[error(
        "{count} of its forecasts are far above the capacity, so {header:?} looks to be in another unit or of other \
         plant; if it is in kW, give --column 'mean_kw={header}' --trust-units"
    )]
    ForecastScale { header: String, count: u64 },
    #[error(
        "give --interval-minutes N, or --hold DURATION for samples: a record with one time does not say how long it lasts"
    )]
    NoStatedInterval,
    #[error(transparent)]
    Grib(#[from] crate::grib::GribProblem),
}

impl Cause {
    pub(crate) fn at(self, path: &Path, line: impl Into<Option<u64>>) -> Error {
        Error::Input { path: path.to_owned(), line: line.into(), cause: Box::new(self) }
    }

    pub(crate) fn unreadable(error: impl std::fmt::Display) -> Self {
        Self::Unreadable(error.to_string())
    }
}

/// What goes wrong in a row: either the row is set aside, or the whole read stops.
pub(crate) enum Fault {
    Row(String),
    File(Box<Cause>),
    Sink(SinkError),
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self::File(Box::new(cause))
    }
}

/// Names for a message, cut short if there are many.
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 20;
    let names: Vec<&str> = names.into_iter().collect();
    let shown: Vec<String> = names
        .iter()
        .take(SHOWN)
        .map(|name| format!("{:?}", name.chars().take(80).collect::<String>()))
        .collect();
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}
