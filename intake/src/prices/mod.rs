//! Day-ahead and imbalance prices.

mod columns;
mod unit;

use std::{
    fmt,
    path::Path,
    sync::{Arc, LazyLock},
};

use chrono::{DateTime, Utc};

pub(crate) use self::columns::{CURRENCY, PriceColumns};
use crate::{
    Error, Mapping, Sink, Summary,
    deliveries::{Delivery, DeliveryFile, TIMES},
    error::Fault,
    ids::{IdSource, Ids},
    table::{ColumnSpec, Columns, Table, Unit},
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
    [market].into_iter().chain(PRICES).chain([CURRENCY]).chain(TIMES).collect()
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
    let mut columns = Columns::new(&table, &COLUMNS, mapping).map_err(refuse)?;
    let named = IdSource::new(&mut columns, "market_id", "--market", market_id, &ids).map_err(refuse)?;
    let owner = (named.or((markets.len() == 1).then_some(IdSource::Fixed(0))))
        .ok_or_else(|| refuse(columns.missing("the market", "--market ID or --column market_id=HEADER")))?;
    let layout = PriceColumns::find(&mut columns, PRICES.map(|price| price.name)).map_err(refuse)?;
    let numbers = Vec::from_iter(layout.numbers());
    if numbers.is_empty() {
        let remedy = "--column day_ahead_price=HEADER (or imbalance_price, imbalance_long_price, \
                      imbalance_short_price)";
        return Err(refuse(columns.missing("a price", remedy)));
    }
    let file = DeliveryFile { table: &table, columns, mapping, owner, ids: &ids, numbers, issue: None };
    let mut summary = file.read(sink, |row, cells, Delivery { owner, start, end, known_at }| {
        let market_id = ids.id(owner).clone();
        let (values, currency) = layout.read(row, cells, &market_id, currencies[owner].as_deref())?;
        if values.iter().all(Option::is_none) {
            return Err(Fault::Row("the row has no price".into()));
        }
        let [day_ahead_price, imbalance_price, imbalance_long_price, imbalance_short_price] = values;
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
    layout.describe(&mut summary);
    Ok(summary)
}
