//! Day-ahead and imbalance prices.

mod unit;

use std::{
    fmt,
    path::Path,
    sync::{Arc, LazyLock},
};

use chrono::{DateTime, Utc};

use self::unit::PriceUnit;
use crate::{
    Error, Mapping, Sink, Summary,
    deliveries::{Delivery, DeliveryFile, TIMES},
    error::{Cause, Fault},
    ids::{IdSource, Ids},
    table::{Cells, Column, ColumnSpec, Columns, Row, Table, Unit},
};

/// In the order of [`Price`]'s fields.
const PRICES: [ColumnSpec; 4] = [
    ColumnSpec::new("day_ahead_price", Unit::None, &["da_price", "day_ahead", "spot_price"]),
    ColumnSpec::new("imbalance_price", Unit::None, &[]),
    ColumnSpec::new("imbalance_long_price", Unit::None, &[]),
    ColumnSpec::new("imbalance_short_price", Unit::None, &[]),
];

static COLUMNS: LazyLock<Vec<ColumnSpec>> = LazyLock::new(|| {
    let market = ColumnSpec::new("market_id", Unit::None, &["market"]);
    let currency = ColumnSpec::new("currency", Unit::None, &["unit"]);
    [market].into_iter().chain(PRICES).chain([currency]).chain(TIMES).collect()
});

/// The config's markets: id to currency, where one is stated.
pub type KnownMarkets = std::collections::BTreeMap<String, Option<String>>;

/// One market's prices per MWh over `[delivery_start, delivery_end)`. It has at least one.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Price {
    pub market_id: Arc<str>,
    pub delivery_start: DateTime<Utc>,
    pub delivery_end: DateTime<Utc>,
    pub day_ahead_price: Option<f64>,
    pub imbalance_price: Option<f64>,
    pub imbalance_long_price: Option<f64>,
    pub imbalance_short_price: Option<f64>,
    /// The market's, or else the one that the file states.
    pub currency: Option<Arc<str>>,
    pub known_at: Option<DateTime<Utc>>,
    /// The line of a CSV file or the row of a Parquet file, from 1.
    pub line: u64,
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} to {:?}", self.market_id, self.delivery_start, self.delivery_end)?;
        let values = [
            self.day_ahead_price,
            self.imbalance_price,
            self.imbalance_long_price,
            self.imbalance_short_price,
        ];
        for (column, value) in PRICES.iter().zip(values) {
            value.map_or(Ok(()), |value| write!(f, " {}={value}", column.name))?;
        }
        self.currency.as_ref().map_or(Ok(()), |currency| write!(f, " {currency}/MWh"))?;
        self.known_at.map_or(Ok(()), |known_at| write!(f, " known_at={known_at:?}"))
    }
}

/// Streams a CSV or Parquet file of prices into `sink`.
///
/// `market_id` is the market of a file that has no column for it. It is not needed where there is only one.
pub fn read_prices(
    path: &Path,
    mapping: &Mapping,
    markets: &KnownMarkets,
    market_id: Option<&str>,
    sink: &mut dyn Sink<Price>,
) -> Result<Summary, Error> {
    let ids = Ids::new("a market", markets.keys().map(String::as_str), mapping);
    let currencies = Vec::from_iter(markets.values());
    let table = Table::open(path, mapping, ColumnSpec::headers(&COLUMNS, mapping))?;
    let refuse = |cause| table.refuse(cause);
    let mut columns = Columns::new(&table.header, &COLUMNS, mapping).map_err(refuse)?;
    let named = IdSource::new(&mut columns, "market_id", "--market", market_id, &ids).map_err(refuse)?;
    let owner = (named.or((markets.len() == 1).then_some(IdSource::Fixed(0))))
        .ok_or_else(|| refuse(columns.missing("the market", "--market ID or --column market_id=HEADER")))?;
    let layout = Layout::new(&mut columns).map_err(refuse)?;
    let numbers = layout.prices.iter().flatten().map(|price| price.column).collect();
    let file = DeliveryFile { table: &table, columns, mapping, owner, ids: &ids, numbers };
    let mut summary = file.read(sink, |row, cells, Delivery { owner, start, end, known_at }| {
        let market_id = ids.id(owner).clone();
        let of_row = layout.unit_of(row)?;
        let currency = layout.currency(&market_id, currencies[owner].as_deref(), of_row.as_ref())?;
        let [day_ahead_price, imbalance_price, imbalance_long_price, imbalance_short_price] =
            layout.values(row, cells, of_row.as_ref())?;
        Ok(Price {
            market_id,
            delivery_start: start,
            delivery_end: end,
            day_ahead_price,
            imbalance_price,
            imbalance_long_price,
            imbalance_short_price,
            currency,
            known_at,
            line: row.line(),
        })
    })?;
    for PriceColumn { stated, .. } in layout.prices.iter().flatten() {
        if let Some(scale) = stated.unit.scale.filter(|scale| *scale != 1.0) {
            summary.note("converted", format!("{:?} times {scale}, to a price per MWh", stated.text));
        }
    }
    Ok(summary)
}

/// A header or a cell, and the unit that it states.
struct Stated {
    text: String,
    unit: PriceUnit,
}

impl Stated {
    fn new(text: String) -> Result<Self, Cause> {
        Ok(Self { unit: PriceUnit::stated_in(&text)?, text })
    }
}

struct PriceColumn {
    column: Column,
    stated: Stated,
}

struct Layout {
    prices: [Option<PriceColumn>; PRICES.len()],
    /// States each row's currency, or its whole unit.
    unit: Option<Column>,
}

impl Layout {
    fn new(columns: &mut Columns<'_>) -> Result<Self, Cause> {
        let mut prices = [const { None }; PRICES.len()];
        for (price, signal) in prices.iter_mut().zip(PRICES) {
            let Some(column) = columns.find(signal.name)? else { continue };
            let (name, unit) = columns.name_and_unit(column.index);
            let text = if unit.is_empty() { name.to_owned() } else { format!("{name} ({unit})") };
            *price = Some(PriceColumn { column, stated: Stated::new(text)? });
        }
        if prices.iter().all(Option::is_none) {
            let remedy = "--column day_ahead_price=HEADER (or imbalance_price, imbalance_long_price, \
                          imbalance_short_price)";
            return Err(columns.missing("a price", remedy));
        }
        Ok(Self { prices, unit: columns.find("currency")? })
    }

    fn unit_of(&self, row: &Row<'_>) -> Result<Option<Stated>, Cause> {
        let Some(cell) = self.unit.map(|column| row.cell(column.index)).filter(|cell| !cell.is_empty())
        else {
            return Ok(None);
        };
        let text = cell.text().into_owned();
        // Here a bare code is a currency, however rare.
        let unit = match PriceUnit::stated_in(&text)? {
            PriceUnit { money: None, scale: None } => PriceUnit::stated_in(&format!("{text}/MWh"))?,
            unit => unit,
        };
        Ok(Some(Stated { text, unit }))
    }

    /// The currency on which the market, the headers and the row agree.
    fn currency(
        &self,
        market_id: &str,
        of_market: Option<&str>,
        of_row: Option<&Stated>,
    ) -> Result<Option<Arc<str>>, Cause> {
        let all = || self.prices.iter().flatten().map(|price| &price.stated).chain(of_row);
        let monies = || all().filter_map(|stated| Some((&stated.text, stated.unit.money.as_ref()?)));
        let of_file = monies().find_map(|(text, money)| Some((Some(text), money.code()?)));
        let Some((stated_by, code)) = of_market.map(|code| (None, code)).or(of_file) else { return Ok(None) };
        match monies().find(|(_, money)| !money.may_be(code)) {
            None => Ok(Some(code.into())),
            Some((text, money)) => Err(Cause::Currency {
                found_in: text.clone(),
                found: money.written.clone(),
                expected_by: stated_by
                    .map_or_else(|| format!("market {market_id}"), |text| format!("{text:?}")),
                expected: code.into(),
            }),
        }
    }

    fn values(
        &self,
        row: &Row<'_>,
        cells: &Cells<'_>,
        of_row: Option<&Stated>,
    ) -> Result<[Option<f64>; PRICES.len()], Fault> {
        let mut values = [None; PRICES.len()];
        for (value, price) in values.iter_mut().zip(&self.prices) {
            let Some(PriceColumn { column, stated }) = price else { continue };
            let scale = stated.unit.scale.or(of_row.and_then(|stated| stated.unit.scale)).unwrap_or(1.0);
            let number = cells.number(row, Some(Column { scale, ..*column }))?;
            // Rounded, so that 6.203 ct/kWh is 62.03 and not nearly that.
            let rounded = |price: f64| Some((price * 1e6).round() / 1e6).filter(|price| price.is_finite());
            *value = number.map(|price| rounded(price).filter(|_| scale != 1.0).unwrap_or(price));
        }
        if values.iter().all(Option::is_none) {
            return Err(Fault::Row("the row has no price".into()));
        }
        Ok(values)
    }
}
