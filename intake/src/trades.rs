//! A portfolio's trades, with their amendments and cancellations.

use std::{collections::BTreeMap, fmt, ops::ControlFlow, path::Path, sync::Arc};

use chrono::{DateTime, Utc};
use gatecast_files::config::word;

use crate::{
    Error, Mapping, Sink, Summary,
    cancelled::{CANCELLED, is_cancelled, refuse_unused_cancellations},
    deliveries::TIMES,
    error::{Cause, Fault},
    ids::{IdSource, Ids},
    prices::{CURRENCY, PriceColumns},
    table::{Cells, Column, ColumnSpec, Columns, Row, Table, Unit},
    time::{DAY, Instants, Written, utc},
};

const SIGNALS: &[ColumnSpec] = &[
    ColumnSpec::new("portfolio_id", Unit::None, &["portfolio", "book"]),
    ColumnSpec::new("trade_id", Unit::None, &["deal_id", "id", "reference"]),
    ColumnSpec::new("traded_at", Unit::None, &["trade_time", "execution_time", "executed_at"]),
    TIMES[0],
    TIMES[1],
    ColumnSpec::new("date", Unit::None, &["delivery_date", "delivery_day"]),
    ColumnSpec::new("power_mw", Unit::Electric("mw", 1e3), &["volume_mw", "quantity_mw"]),
    ColumnSpec::new("power_kw", Unit::Electric("kw", 1.0), &["volume_kw", "quantity_kw"]),
    ColumnSpec::new("side", Unit::None, &["buy_sell", "direction", "b_s", "kauf_verkauf"]),
    ColumnSpec::new("price", Unit::None, &[]),
    CURRENCY,
    CANCELLED,
];
/// Each with the sign of its power.
const SIDES: &[(&str, f64)] = &[
    ("sell", 1.0),
    ("buy", -1.0),
    ("sale", 1.0),
    ("purchase", -1.0),
    ("sold", 1.0),
    ("bought", -1.0),
    ("s", 1.0),
    ("b", -1.0),
    ("verkauf", 1.0),
    ("kauf", -1.0),
];
#[doc(hidden)]
pub const LONGEST_DELIVERY_DAYS: i64 = 5 * 366;
const LONGEST_ID_CHARS: usize = 128;
/// A trade of more than this many times the portfolio's capacity is in another unit.
const GREATEST_MULTIPLE: f64 = 10.0;

/// What a trade's row is checked against.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TradedPortfolio {
    pub market_id: String,
    pub currency: Option<String>,
    pub capacity_mw: f64,
}

impl TradedPortfolio {
    pub fn new(market_id: String, currency: Option<String>, capacity_mw: f64) -> Self {
        Self { market_id, currency, capacity_mw }
    }
}

/// One delivery of one version of a trade.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Trade {
    pub portfolio_id: Arc<str>,
    pub trade_id: Arc<str>,
    pub traded_at: DateTime<Utc>,
    /// Both are `traded_at` in a cancellation that gave no times.
    pub delivery_start: DateTime<Utc>,
    pub delivery_end: DateTime<Utc>,
    /// A sale is positive.
    pub power_mw: f64,
    /// Per MWh.
    pub price: Option<f64>,
    pub currency: Option<Arc<str>>,
    pub cancelled: bool,
    /// The line of a CSV file or the row of a Parquet file, from 1.
    pub line: u64,
}

impl fmt::Display for Trade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { portfolio_id, trade_id, traded_at, delivery_start, delivery_end, power_mw, .. } = self;
        write!(f, "{portfolio_id} trade {trade_id} at {traded_at:?}")?;
        if self.cancelled {
            return f.write_str(" cancelled");
        }
        let side = if *power_mw < 0.0 { "buys" } else { "sells" };
        write!(f, " {side} {} MW from {delivery_start:?} to {delivery_end:?}", power_mw.abs())?;
        self.price.map_or(Ok(()), |price| write!(f, " price={price}"))
    }
}

/// Streams a CSV or Parquet file of trades into `sink`. A file with only a header holds none.
///
/// `portfolio_id` is the portfolio of a file that has no column for it. It is not needed where there is only one.
pub fn read_trades(
    path: &Path,
    mapping: &Mapping,
    portfolios: &BTreeMap<String, TradedPortfolio>,
    portfolio_id: Option<&str>,
    sink: &mut dyn Sink<Trade>,
) -> Result<Summary, Error> {
    let ids = Ids::new("a portfolio", portfolios.keys().map(String::as_str), mapping);
    let table = Table::open(path, mapping, ColumnSpec::headers(SIGNALS, mapping))?;
    let refuse = |cause| table.refuse(cause);
    let mut columns = Columns::new(&table, SIGNALS, mapping).map_err(refuse)?;
    let layout = Layout::new(&mut columns, ids, portfolios, portfolio_id).map_err(refuse)?;
    if layout.side.is_none() {
        refuse_unused_side(&table, &columns)?;
    }
    if layout.cancelled.is_none() {
        refuse_unused_cancellations(&table, &columns)?;
    }
    let numbers = Vec::from_iter(layout.price.numbers().chain([layout.power]));
    let cells =
        Cells::survey(&table, mapping, layout.date, &[layout.traded_at, layout.start, layout.end], &numbers)?;
    let mut summary = Summary::default();
    summary.note("format", table.describe());
    columns.describe(&mut summary);
    cells.describe(&mut summary);
    layout.price.describe(&mut summary);
    table.read(&columns, sink, &mut summary, |row, sink, summary| {
        let trade = layout.trade(row, &cells)?;
        summary.count(trade.delivery_start, trade.delivery_end);
        summary.ids.insert(trade.portfolio_id.clone());
        sink.record(trade).map_err(Fault::Sink)
    })?;
    if summary.bad_rows > 0 {
        table.require_records(&summary)?;
    }
    Ok(summary)
}

/// If a column that says buy or sell were left out, every purchase would land as a sale.
fn refuse_unused_side(table: &Table, columns: &Columns<'_>) -> Result<(), Error> {
    let (unused, refuse) =
        (columns.unused(), |header: &str| table.refuse(Cause::UnusedSide(header.to_owned())));
    // Each column that has held nothing but sides, and whether it has held any.
    let mut suspects = Vec::from_iter(unused.iter().map(|column| (*column, false)));
    table.scan(|row, _| {
        let text = |index: usize| row.cell(index).text();
        let is_side = |index: usize| word(&text(index), SIDES).is_ok();
        // A whole word settles it. A single letter could mean anything, unless all the others are sides too.
        if let Some((_, header)) = unused.iter().find(|(index, _)| text(*index).len() > 1 && is_side(*index))
        {
            return Err(refuse(header));
        }
        suspects.retain_mut(|((index, _), has_sides)| {
            *has_sides |= is_side(*index);
            is_side(*index) || text(*index).is_empty()
        });
        Ok(ControlFlow::Continue(()))
    })?;
    suspects.iter().find(|(_, has_sides)| *has_sides).map_or(Ok(()), |((_, header), _)| Err(refuse(header)))
}

struct Layout<'a> {
    ids: Ids,
    portfolios: Vec<&'a TradedPortfolio>,
    owner: IdSource,
    id: Column,
    traded_at: Column,
    date: Option<Column>,
    start: Column,
    end: Column,
    power: Column,
    side: Option<Column>,
    price: PriceColumns<1>,
    cancelled: Option<Column>,
}

impl<'a> Layout<'a> {
    fn new(
        columns: &mut Columns<'_>,
        ids: Ids,
        portfolios: &'a BTreeMap<String, TradedPortfolio>,
        portfolio_id: Option<&str>,
    ) -> Result<Self, Cause> {
        let named = IdSource::new(columns, "portfolio_id", "--portfolio", portfolio_id, &ids)?;
        let owner = (named.or((portfolios.len() == 1).then_some(IdSource::Fixed(0)))).ok_or_else(|| {
            columns.missing("the portfolio", "--portfolio ID or --column portfolio_id=HEADER")
        })?;
        let mut required = |signals: &[&str], what, remedy| {
            columns.find_any(signals)?.ok_or_else(|| columns.missing(what, remedy))
        };
        Ok(Self {
            id: required(&["trade_id"], "the trade's id", "--column trade_id=HEADER")?,
            traded_at: required(&["traded_at"], "when it was traded", "--column traded_at=HEADER")?,
            start: required(&["delivery_start"], "the start of delivery", "--column delivery_start=HEADER")?,
            end: required(&["delivery_end"], "the end of delivery", "--column delivery_end=HEADER")?,
            power: required(
                &["power_mw", "power_kw"],
                "the power",
                "--column power_mw=HEADER (or power_kw)",
            )?,
            date: columns.find("date")?,
            side: columns.find("side")?,
            price: PriceColumns::find(columns, ["price"])?,
            cancelled: columns.find(CANCELLED.name)?,
            portfolios: portfolios.values().collect(),
            owner,
            ids,
        })
    }

    fn trade(&self, row: &Row<'_>, cells: &Cells<'_>) -> Result<Trade, Fault> {
        let owner = self.owner.of(row, &self.ids)?;
        let TradedPortfolio { market_id, currency, capacity_mw } = self.portfolios[owner];
        let trade_id = row.cell(self.id.index).text();
        if !(1..=LONGEST_ID_CHARS).contains(&trade_id.chars().count()) {
            return Err(cells.fault(self.id, format!("must have 1 to {LONGEST_ID_CHARS} characters")));
        }
        let cancelled = is_cancelled(row, cells, self.cancelled)?;
        // In the hour that repeats, the later pass is the cautious reading.
        let traded_at = cells.instants(cells.written(row, self.traded_at)?).latest()?;
        let is_bare = cancelled && row.cell(self.start.index).is_empty();
        let (start, end) = if is_bare { (traded_at, traded_at) } else { self.delivery(row, cells)? };
        let power_mw =
            if cancelled && row.cell(self.power.index).is_empty() { 0.0 } else { self.power_mw(row, cells)? };
        if power_mw.abs() > GREATEST_MULTIPLE * capacity_mw {
            let problem = format!(
                "{power_mw} MW is over {GREATEST_MULTIPLE} times the portfolio's capacity; if the column is in kW, give \
                 --column power_kw=HEADER"
            );
            return Err(cells.fault(self.power, problem));
        }
        let ([price], currency) = self.price.read(row, cells, market_id, currency.as_deref())?;
        Ok(Trade {
            portfolio_id: self.ids.id(owner).clone(),
            trade_id: trade_id.into(),
            traded_at: utc(traded_at),
            delivery_start: utc(start),
            delivery_end: utc(end),
            power_mw,
            price,
            currency,
            cancelled,
            line: row.line(),
        })
    }

    /// Trades come in no order of delivery, so the rows around cannot place a time in the hour that repeats.
    fn delivery(&self, row: &Row<'_>, cells: &Cells<'_>) -> Result<(i64, i64), Fault> {
        let (from, mut to) = (cells.written(row, self.start)?, cells.written(row, self.end)?);
        // One date serves both ends, and the end is past midnight.
        if self.date.is_some() && (1..=DAY).contains(&(to.wall + DAY - from.wall)) {
            to = Written { wall: to.wall + DAY, ..to };
        }
        let start = match cells.instants(from) {
            Instants::Two(..) => {
                let problem =
                    "this time occurs twice as the clocks go back; write it with its offset, such as +02:00";
                return Err(cells.fault(self.start, problem));
            }
            instants => instants.earliest()?,
        };
        let end = match cells.instants(to) {
            Instants::Two(earlier, later) if earlier <= start => later,
            // A delivery that ends as the clocks go forward may be written by the old clock.
            Instants::Skipped => cells.instants(Written { wall: to.wall - 1, ..to }).earliest()? + 1,
            instants => instants.earliest()?,
        };
        if !(1..=LONGEST_DELIVERY_DAYS * DAY).contains(&(end - start)) {
            return Err(cells.fault(self.end, "must be after the start, by five years at most"));
        }
        Ok((start, end))
    }

    fn power_mw(&self, row: &Row<'_>, cells: &Cells<'_>) -> Result<f64, Fault> {
        let kw = cells.number(row, Some(self.power))?.ok_or_else(|| cells.fault(self.power, "is empty"))?;
        let power_mw = (kw * 1e3).round() / 1e6;
        let Some(column) = self.side else { return Ok(power_mw) };
        let sign = word(&row.cell(column.index).text(), SIDES).map_err(|error| cells.fault(column, error))?;
        if sign > 0.0 && power_mw < 0.0 {
            return Err(
                cells.fault(self.power, "is negative, which is a purchase, and yet the side is a sale")
            );
        }
        Ok(sign * power_mw.abs() + 0.0)
    }
}
