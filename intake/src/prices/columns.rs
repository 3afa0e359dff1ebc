//! A file's columns of prices, and the currency that they are in.

use std::sync::Arc;

use super::unit::PriceUnit;
use crate::{
    Summary,
    error::{Cause, Fault},
    table::{Cells, Column, ColumnSpec, Columns, Row, Unit},
};

pub(crate) const CURRENCY: ColumnSpec = ColumnSpec::new("currency", Unit::None, &["unit"]);

/// Each price per MWh, and their currency.
type Priced<const N: usize> = ([Option<f64>; N], Option<Arc<str>>);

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

pub(crate) struct PriceColumns<const N: usize> {
    prices: [Option<PriceColumn>; N],
    /// States each row's currency, or its whole unit.
    unit: Option<Column>,
}

impl<const N: usize> PriceColumns<N> {
    pub fn find(columns: &mut Columns<'_>, signals: [&str; N]) -> Result<Self, Cause> {
        let mut prices = [const { None }; N];
        for (price, signal) in prices.iter_mut().zip(signals) {
            let Some(column) = columns.find(signal)? else { continue };
            let (name, unit) = columns.name_and_unit(column.index);
            let text = if unit.is_empty() { name.to_owned() } else { format!("{name} ({unit})") };
            *price = Some(PriceColumn { column, stated: Stated::new(text)? });
        }
        Ok(Self { prices, unit: columns.find(CURRENCY.name)? })
    }

    pub fn numbers(&self) -> impl Iterator<Item = Column> {
        self.prices.iter().flatten().map(|price| price.column)
    }

    /// `of_market` is the currency that the config gives the row's market.
    pub fn read(
        &self,
        row: &Row<'_>,
        cells: &Cells<'_>,
        market_id: &str,
        of_market: Option<&str>,
    ) -> Result<Priced<N>, Fault> {
        let of_row = self.unit_of(row)?;
        let currency = self.currency(market_id, of_market, of_row.as_ref())?;
        Ok((self.values(row, cells, of_row.as_ref())?, currency))
    }

    pub fn describe(&self, summary: &mut Summary) {
        for PriceColumn { stated, .. } in self.prices.iter().flatten() {
            if let Some(scale) = stated.unit.scale.filter(|scale| *scale != 1.0) {
                summary.note("converted", format!("{:?} times {scale}, to a price per MWh", stated.text));
            }
        }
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
    ) -> Result<[Option<f64>; N], Fault> {
        let mut values = [None; N];
        for (value, price) in values.iter_mut().zip(&self.prices) {
            let Some(PriceColumn { column, stated }) = price else { continue };
            let scale = stated.unit.scale.or(of_row.and_then(|stated| stated.unit.scale)).unwrap_or(1.0);
            let number = cells.number(row, Some(Column { scale, ..*column }))?;
            // Rounded, so that 6.203 ct/kWh is 62.03 and not nearly that.
            let rounded = |price: f64| Some((price * 1e6).round() / 1e6).filter(|price| price.is_finite());
            *value = number.map(|price| rounded(price).filter(|_| scale != 1.0).unwrap_or(price));
        }
        Ok(values)
    }
}
