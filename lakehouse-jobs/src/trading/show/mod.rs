//! Any table's rows, in a readable order.

mod cell;
mod total;

use deltalake::arrow::array::{AsArray, RecordBatch};
use deltalake::arrow::datatypes::{DataType, TimestampMicrosecondType};
use gatecast_lake::{Filter, Lake, LakeError, Region, Row, Span, TableDef};

pub use self::cell::Cell;
pub use self::total::Total;
use crate::config::{Portfolio, Subject};
use crate::pipeline::vintages::{self, Moment, Publications};
use crate::tables::{Actual, Forecast, Outage, PortfolioForecast};
use crate::{Config, Error, Whose};

/// Rows in order, each with a value for each of the table's columns.
pub type Rows<'r, 'c> = &'r mut dyn Iterator<Item = Vec<Cell<'c>>>;

/// Rows are sorted this many at a time, so that a large table streams.
const SORTED_AT_ONCE: usize = 500_000;
/// Among rows of one time.
const THEN_BY: &[&str] = &["subject_id", "gate"];
const SORTED_BY: [&str; 10] = [
    "site_id",
    "portfolio_id",
    "asset_id",
    "exported_at",
    "issued_at",
    "available_at",
    "interval_start",
    "delivery_start",
    "valid_at",
    "signal",
];

/// The keys under which the table holds the rows of a site, or of a portfolio if it is a table of those.
/// A portfolio's outages are those of its sites.
pub fn keys_of<'a>(config: &'a Config, def: &TableDef, id: &str) -> Option<Vec<&'a str>> {
    let site = config.site(id).map(|site| &*site.id);
    let portfolio = config.portfolio(id).map(|portfolio| &*portfolio.id);
    match def.key {
        _ if def == Outage::TABLE => Some(config.subject(id)?.site_ids().iter().map(|id| &**id).collect()),
        "asset_id" => Some(config.site(id)?.telemetry_ids().collect()),
        "gateway_id" => Some(config.site(id)?.gateways.iter().map(|id| &**id).collect()),
        "portfolio_id" => Some(vec![portfolio?]),
        "subject_id" => Some(vec![site.or(portfolio)?]),
        _ => Some(vec![site?]),
    }
}

/// Like [`keys_of`]. One that has left the config has no assets or gateways any more, so only its own id is a key.
pub fn keys_of_whose<'a>(config: &'a Config, def: &TableDef, whose: Whose<'a>) -> Option<Vec<&'a str>> {
    match (whose, def.key) {
        (Whose::Listed(subject), _) => keys_of(config, def, subject.id()),
        (Whose::RemovedSite { id, .. }, "site_id" | "subject_id")
        | (Whose::RemovedPortfolio { id, .. }, "portfolio_id" | "subject_id") => Some(vec![id]),
        _ => None,
    }
}

/// Whether the table's rows belong to sites or portfolios.
pub fn has_sites(def: &TableDef) -> bool {
    def.columns().any(|column| {
        ["site_id", "portfolio_id", "asset_id", "subject_id", "gateway_id"].contains(&column.name)
    })
}

/// Hands `take` the rows with one of `keys`, or all, that overlap `span`.
pub fn show<E: From<LakeError>>(
    lake: &Lake,
    def: &'static TableDef,
    keys: Option<&[&str]>,
    span: Span,
    take: impl FnMut(Rows) -> Result<(), E>,
) -> Result<(), E> {
    let region = keys.map(|keys| keys.iter().map(|key| (key, span)).collect::<Region>());
    let mut sorter = Sorter { def, batches: Vec::new(), take };
    let mut taken = Ok(());
    let scanned =
        lake.snapshot(def)?.scan(&region.as_ref().map_or(Filter::during(span), Filter::within), |batch| {
            taken = sorter.push(batch);
            // Ends the scan; the taker's error is the one that is returned.
            if taken.is_err() { Err(LakeError::NoTable { table: def.name }) } else { Ok(()) }
        });
    taken?;
    scanned?;
    sorter.flush()
}

/// Like [`show`], for the forecast as it stood. `def` is a forecast table, and gives the columns.
/// Returns how many of the rows were stale at the time.
pub fn show_known<E: From<LakeError> + From<Error>>(
    lake: &Lake,
    def: &'static TableDef,
    subjects: &[Subject],
    moment: Moment,
    span: Span,
    take: impl FnMut(Rows) -> Result<(), E>,
) -> Result<usize, E> {
    let whose: Vec<_> = subjects.iter().copied().map(Whose::Listed).collect();
    show_known_of(lake, def, &whose, moment, span, take)
}

/// Like [`show_known`], also for sites and portfolios that have left the config.
pub fn show_known_of<E: From<LakeError> + From<Error>>(
    lake: &Lake,
    def: &'static TableDef,
    whose: &[Whose],
    moment: Moment,
    span: Span,
    take: impl FnMut(Rows) -> Result<(), E>,
) -> Result<usize, E> {
    let (mut sorter, mut stale) = (Sorter { def, batches: Vec::new(), take }, 0);
    let seen_at = |row: &Forecast| {
        if let Moment::At(time) = moment {
            return Some(time);
        }
        let market = whose.iter().find_map(|one| one.market_of(row))?;
        moment.time_for(market, &market.period_at(row.delivery_start))
    };
    Publications::read(lake)?.known_of(lake, whose, moment, span, |rows| {
        stale += rows.iter().filter(|row| seen_at(row).is_some_and(|time| row.stale_after < time)).count();
        sorter.push(def.batch(&rows)?)
    })?;
    sorter.flush().map(|()| stale)
}

/// Like [`show`], for a portfolio's totals in the vintage that `gold/forecast_latest` holds.
pub fn show_current_totals<E: From<LakeError>>(
    lake: &Lake,
    portfolio: &Portfolio,
    span: Span,
    take: impl FnMut(Rows) -> Result<(), E>,
) -> Result<(), E> {
    let [_, mut totals] = vintages::current(lake)?;
    totals.retain(|row| {
        row.site_id == portfolio.id && span.overlaps(Span::new(row.delivery_start, row.delivery_end))
    });
    let def = PortfolioForecast::TABLE;
    Sorter { def, batches: vec![def.batch(&totals)?], take }.flush()
}

/// Like [`show`], for the sum of a portfolio's actuals.
pub fn show_total_actuals<E: From<LakeError>>(
    lake: &Lake,
    portfolio: &Portfolio,
    span: Span,
    take: impl FnMut(Rows) -> Result<(), E>,
) -> Result<(), E> {
    let (def, subject) = (Actual::TABLE, Subject::Portfolio(portfolio));
    let rows = Total::read(lake, subject, span)?.rows(subject);
    Sorter { def, batches: vec![def.batch(&rows)?], take }.flush()
}

struct Sorter<T> {
    def: &'static TableDef,
    batches: Vec<RecordBatch>,
    take: T,
}

impl<E, T: FnMut(Rows) -> Result<(), E>> Sorter<T> {
    fn push(&mut self, batch: RecordBatch) -> Result<(), E> {
        self.batches.push(batch);
        let is_full = self.batches.iter().map(RecordBatch::num_rows).sum::<usize>() >= SORTED_AT_ONCE;
        if is_full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), E> {
        let batches = std::mem::take(&mut self.batches);
        let cells = |(batch, row): (usize, usize)| {
            batches[batch].columns().iter().map(|column| Cell::at(column, row)).collect()
        };
        (self.take)(&mut sorted(self.def, &batches).into_iter().map(cells))
    }
}

fn sorted(def: &TableDef, batches: &[RecordBatch]) -> Vec<(usize, usize)> {
    let mut places = Vec::new();
    for (index, batch) in batches.iter().enumerate() {
        let columns: Vec<_> = SORTED_BY
            .iter()
            .chain([&def.time.0])
            .chain(THEN_BY)
            .filter_map(|name| batch.column_by_name(name))
            .collect();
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
