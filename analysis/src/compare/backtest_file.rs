//! Gatecast's forecasts from the Parquet file of a backtest.

use std::collections::HashMap;
use std::path::Path;

use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Span, Time};
use polars::prelude::*;

use super::Slot;
use super::candidates::OwnRow;
use crate::frames::literal_path;
use crate::{Error, Result};

const TIMES: [&str; 3] = ["delivery_start", "delivery_end", "issued_at"];
const POWERS: [&str; 10] = [
    "mean_mw",
    "base_mw",
    "available_mw",
    "q05_mw",
    "q10_mw",
    "q25_mw",
    "q50_mw",
    "q75_mw",
    "q90_mw",
    "q95_mw",
];
const BLEND: &str = "blend_mw";

/// For each slot, the last forecast that was issued by its gate.
pub(super) fn at_gate(
    path: &Path,
    subject: Subject,
    slots: &[Slot],
    span: Span,
) -> Result<Vec<Option<OwnRow>>> {
    let refuse = |problem: String| Error::Backtest { path: path.into(), problem };
    let frame = read(path, subject, span).map_err(refuse)?;
    let rows = newest_by_gate(&frame, slots).map_err(|error| refuse(error.to_string()))?;
    if rows.iter().all(Option::is_none) {
        let id = subject.id();
        return Err(refuse(match frame.height() {
            0 => format!("it has no forecast of {id} for this time"),
            _ => format!(
                "none of its forecasts of {id} was issued by this gate: run `backtest` with the same --at-gate"
            ),
        }));
    }
    Ok(rows)
}

fn read(path: &Path, subject: Subject, span: Span) -> Result<DataFrame, String> {
    let (key, flag) =
        if subject.is_portfolio() { ("portfolio_id", "--portfolio-out") } else { ("site_id", "--out") };
    // polars would take a URL or a folder too.
    let path = path.canonicalize().map_err(|error| format!("it cannot be read: {error}"))?;
    let remedy = format!("give the Parquet file that `backtest {flag}` writes");
    if !path.is_file() {
        return Err(format!("it is not a file; {remedy}"));
    }
    let unreadable =
        |error: PolarsError| format!("{remedy}: {}", error.to_string().lines().next().unwrap_or_default());
    let mut file = PlRefPath::try_from_path(&path)
        .and_then(|path| LazyFrame::scan_parquet(path, literal_path()))
        .map_err(unreadable)?;
    let schema = file.collect_schema().map_err(unreadable)?;
    if let Some(name) = [key].iter().chain(&TIMES).chain(&POWERS).find(|name| !schema.contains(name)) {
        return Err(format!("it has no column {name}; {remedy}"));
    }
    let micros = |name| col(name).dt().timestamp(TimeUnit::Microseconds);
    let blend = if schema.contains(BLEND) { col(BLEND).cast(DataType::Float64) } else { lit(0.0) };
    let columns = TIMES.map(micros).into_iter().chain(POWERS.map(|name| col(name).cast(DataType::Float64)));
    let own = file
        .filter(col(key).eq(lit(&**subject.id())))
        .select(Vec::from_iter(columns.chain([blend.alias(BLEND)])));
    let in_span = col(TIMES[0]).gt_eq(lit(span.start)).and(col(TIMES[0]).lt(lit(span.end)));
    own.filter(in_span).collect().map_err(unreadable)
}

fn newest_by_gate(frame: &DataFrame, slots: &[Slot]) -> PolarsResult<Vec<Option<OwnRow>>> {
    let times = TIMES.iter().map(|name| frame.column(name)?.i64()).collect::<PolarsResult<Vec<_>>>()?;
    let powers = POWERS.iter().map(|name| frame.column(name)?.f64()).collect::<PolarsResult<Vec<_>>>()?;
    let blend = frame.column(BLEND)?.f64()?;
    let places: HashMap<_, _> =
        slots.iter().map(|slot| (slot.period.start, slot.period.end)).zip(0..).collect();
    let mut rows: Vec<Option<OwnRow>> = vec![None; slots.len()];
    for index in 0..frame.height() {
        let row = || {
            let time = |column: usize| Time::from_timestamp_micros(times[column].get(index)?);
            let values = powers.iter().map(|column| column.get(index).filter(|mw| mw.is_finite()));
            let [mean_mw, base_mw, available_mw, quantiles_mw @ ..] =
                <[f64; POWERS.len()]>::try_from(values.collect::<Option<Vec<_>>>()?).ok()?;
            let (issued_at, blend_mw) = (time(2)?, blend.get(index).unwrap_or(0.0));
            Some((
                (time(0)?, time(1)?),
                OwnRow { issued_at, mean_mw, quantiles_mw, base_mw, available_mw, blend_mw },
            ))
        };
        let (times, row) =
            row().ok_or_else(|| PolarsError::NoData("a row lacks a time or a power".into()))?;
        let Some(&place) = places.get(&times) else { continue };
        let slot: &Slot = &slots[place];
        if row.issued_at <= slot.gate_closed_at
            && rows[place].is_none_or(|known| known.issued_at <= row.issued_at)
        {
            rows[place] = Some(row);
        }
    }
    Ok(rows)
}
