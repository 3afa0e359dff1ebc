//! A market's day-ahead and imbalance prices, in one currency.

use std::collections::BTreeSet;

use gatecast_forecast::Market;
use gatecast_forecast::detailed::{Announced, Prices, Revisions};
use gatecast_lake::{Filter, Lake, Region, Row, Span, Text, Time, if_exists};

use crate::job::Job;
use crate::tables::Price;
use crate::{Error, Result};

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct MarketPrices {
    pub prices: Prices,
    /// `None` if neither the config nor the prices say.
    pub currency: Option<Text>,
    /// The names of the files that they were imported from.
    origins: BTreeSet<Text>,
}

impl MarketPrices {
    /// Those that overlap `span`.
    pub fn read(job: &Job, market: &Market, span: Span) -> Result<Self> {
        let region: Region = [(&market.id, span)].into_iter().collect();
        let rows = job.lake.rows::<Price>(&Filter::within(&region))?;
        let revisions = |price: fn(&Price) -> Option<f64>, known_at: &dyn Fn(&Price) -> Time| {
            let mut known: Vec<_> =
                rows.iter().filter_map(|row| Some((known_at(row), row, price(row)?))).collect();
            known.sort_by_key(|(known_at, row, _)| (*known_at, row.landed_at, row.line));
            let announced = |(known_at, row, price): (Time, &Price, f64)| {
                Announced::new(row.delivery_start, row.delivery_end, (price, row.currency.clone()), known_at)
            };
            Vec::from_iter(known.into_iter().map(announced))
        };
        let kinds = [
            revisions(|row| row.day_ahead_price, &|row| row.day_ahead_known_at(market)),
            revisions(|row| row.imbalance_long_price.or(row.imbalance_price), &Price::imbalance_known_at),
            revisions(|row| row.imbalance_short_price.or(row.imbalance_price), &Price::imbalance_known_at),
        ];
        let stated = job.config.currency(market).map(Text::from);
        let last_landed = rows.iter().filter(|row| row.currency.is_some()).max_by_key(|row| row.landed_at);
        let currency = stated.or_else(|| last_landed?.currency.clone());
        let [day_ahead, long, short] = kinds.map(|values| in_currency(values, currency.as_ref(), market));
        let mut prices = Prices::default();
        (prices.day_ahead, prices.long, prices.short) = (day_ahead?, long?, short?);
        Ok(Self { prices, currency, origins: rows.into_iter().map(|row| row.origin).collect() })
    }

    /// A sentence for a report.
    pub fn whence(&self) -> String {
        const NAMED: usize = 3;
        let names = Vec::from_iter(self.origins.iter().take(NAMED).map(|name| &**name)).join(", ");
        format!(
            "The prices are from {names}{}.",
            if self.origins.len() > NAMED { " and other files" } else { "" }
        )
    }
}

/// A price in another currency is an error, unless a later one has replaced it.
fn in_currency(
    values: Vec<Announced<(f64, Option<Text>)>>,
    currency: Option<&Text>,
    market: &Market,
) -> Result<Revisions> {
    let is_foreign =
        |one: &Announced<(f64, Option<Text>)>| one.value.1.is_some() && one.value.1.as_ref() != currency;
    if values.iter().any(is_foreign) {
        let all: Revisions<_> = values.iter().cloned().collect();
        let prevailing = values
            .iter()
            .filter(|one| is_foreign(one))
            .filter_map(|one| all.shares((one.start, one.end), |_| true));
        if let Some((_, foreign)) = prevailing.flatten().find(|(_, one)| is_foreign(one)) {
            let [first, second] =
                [currency, foreign.value.1.as_ref()].map(|code| code.map_or("", |code| code).to_owned());
            return Err(Error::Currencies {
                table: Price::TABLE.name,
                market_id: market.id.clone(),
                first,
                second,
            });
        }
    }
    let own = values.iter().filter(|one| !is_foreign(one));
    Ok(own.map(|one| Announced::new(one.start, one.end, one.value.0, one.known_at)).collect())
}

/// The rows that landed after `time`, or all.
pub(crate) fn landed_after(lake: &Lake, time: Option<Time>) -> Result<Vec<Price>> {
    let Some(table) = if_exists(lake.table::<Price>())? else { return Ok(Vec::new()) };
    let later = time.map_or(Span::ALWAYS, |time| Span::since(Span::instant(time).end()));
    Ok(table.read(&Filter::during(later).timed_by("landed_at"))?)
}
