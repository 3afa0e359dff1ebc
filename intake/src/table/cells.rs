//! Reads cells as numbers and times. A first pass over the file finds its decimal mark and date order.

use std::ops::ControlFlow;

use gatecast_files::{
    number::{self, DecimalMark, NumberError},
    sheet::fold,
};

use super::{Cell, Column, Row, Table, Unit};
use crate::{
    DateOrder, Error, Mapping, Stamp, Summary, Zone,
    error::{Cause, Fault},
    time::{Instants, Opening, PLAUSIBLE, Spelled, WallClock, Written, in_zone, utc},
};

/// The first pass stops after this many rows, unless the decimal mark or date order is still unknown.
const SURVEY_ROWS: u64 = 10_000;
const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];

#[derive(Clone)]
pub(crate) struct Cells<'a> {
    names: &'a [String],
    comma_separated: bool,
    decimal: Option<DecimalMark>,
    date_order: Option<DateOrder>,
    zone: Option<Zone>,
    ignore_offsets: bool,
    /// The column that holds the date, when time cells hold only the time of day.
    date: Option<Column>,
}

impl<'a> Cells<'a> {
    /// Goes only by what the mapping and the header say, so that no row decides how another is read.
    pub fn as_stated(table: &'a Table, mapping: &Mapping, date: Option<Column>, times: &[Column]) -> Self {
        let header = &table.header;
        let says_utc = |text: Option<&String>| text.is_some_and(|text| fold(text).ends_with("utc"));
        let all_utc =
            times.iter().all(|c| says_utc(header.names.get(c.index)) || says_utc(header.units.get(c.index)));
        Self {
            names: &header.names,
            comma_separated: !table.may_have_decimal_commas(),
            decimal: mapping.decimal,
            date_order: mapping.date_order,
            zone: mapping.timezone.or(all_utc.then_some(Zone::Named(chrono_tz::UTC))),
            ignore_offsets: mapping.ignore_offsets,
            date,
        }
    }

    pub fn survey(
        table: &'a Table,
        mapping: &Mapping,
        date: Option<Column>,
        times: &[Column],
        numbers: &[Column],
    ) -> Result<Self, Error> {
        let mut cells = Self::as_stated(table, mapping, date, times);
        let mut evidence = Evidence::default();
        let mut rows = 0;
        table.scan(|row, _| {
            if mapping.date_order.is_none() {
                for &column in times {
                    cells.with_time_text(row, column, |text| evidence.see_time(text));
                }
            }
            for column in numbers.iter().filter(|_| mapping.decimal.is_none()) {
                if let Cell::Text(text) = row.cell(column.index) {
                    evidence.see_number(text, cells.comma_separated);
                }
            }
            if let (Some(day_first), Some(month_first)) = (&evidence.day_first, &evidence.month_first) {
                let cause =
                    Cause::MixedDateOrder { day_first: day_first.clone(), month_first: month_first.clone() };
                return Err(table.refuse_line(row.line(), cause));
            }
            rows += 1;
            let enough = rows >= SURVEY_ROWS && evidence.is_settled();
            Ok(if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        cells.decimal = cells.decimal.or(evidence.decimal());
        cells.date_order = cells.date_order.or(evidence.date_order());
        Ok(cells)
    }

    /// For columns that follow the decimal mark of the others, and have a say in it only where those show none.
    pub fn for_optional(&self, table: &'a Table, numbers: &[Column]) -> Result<Self, Error> {
        if self.decimal.is_some() || numbers.is_empty() {
            return Ok(self.clone());
        }
        let decimal = Self::survey(table, &Mapping::default(), None, &[], numbers)?.decimal;
        Ok(Self { decimal, ..self.clone() })
    }

    pub fn describe(&self, summary: &mut Summary) {
        summary.note(
            "time zone",
            match self.zone {
                None => "as each time states".to_owned(),
                Some(zone) if self.ignore_offsets => format!("{zone}, whatever a time states"),
                Some(zone) => format!("{zone}, unless a time states its own"),
            },
        );
        match self.date_order {
            Some(DateOrder::Dmy) => summary.note("dates", "day first"),
            Some(DateOrder::Mdy) => summary.note("dates", "month first"),
            _ => {}
        }
        if self.decimal == Some(DecimalMark::Comma) {
            summary.note("numbers", "decimal comma");
        }
    }

    pub fn fault(&self, column: Column, problem: impl std::fmt::Display) -> Fault {
        Fault::Row(format!("{}: {problem}", self.names[column.index]))
    }

    /// The number in the signal's own unit. `None` if the column is absent or the cell is a gap.
    pub fn number(&self, row: &Row<'_>, column: Option<Column>) -> Result<Option<f64>, Fault> {
        let Some(column) = column else { return Ok(None) };
        let value = match row.cell(column.index) {
            Cell::Number(value) => Some(value),
            cell => match number::parse(&cell.text(), self.decimal) {
                Ok(value) => value,
                Err(NumberError::Ambiguous { text, with_point, .. })
                    if self.comma_separated && text.contains('.') =>
                {
                    Some(with_point)
                }
                Err(error @ NumberError::Ambiguous { .. }) => return Err(Cause::Decimal(error).into()),
                Err(error) => {
                    let word = match column.signal.unit {
                        Unit::Fraction | Unit::Percent => self.fraction(&cell.text()),
                        Unit::Percentage => self.percentage(&cell.text()),
                        _ => None,
                    };
                    return word.map(Some).ok_or_else(|| self.fault(column, error));
                }
            },
        };
        match value.map(|value| value * column.scale + column.offset) {
            Some(value) if !value.is_finite() => Err(self.fault(column, "the number is infinite")),
            value => Ok(value),
        }
    }

    fn fraction(&self, text: &str) -> Option<f64> {
        match text.to_lowercase().as_str() {
            "true" | "yes" | "y" | "wahr" => Some(1.0),
            "false" | "no" | "n" | "falsch" => Some(0.0),
            text => Some(self.percentage(text)? / 100.0),
        }
    }

    fn percentage(&self, text: &str) -> Option<f64> {
        number::parse(text.strip_suffix('%')?, self.decimal).ok()?
    }

    fn with_time_text<T>(&self, row: &Row<'_>, column: Column, read: impl FnOnce(&str) -> T) -> T {
        let text = row.cell(column.index).text();
        match self.date {
            Some(date) if text.bytes().take(3).any(|byte| byte == b':') => {
                let day = match row.cell(date.index) {
                    Cell::Time(day) => utc(day.wall).date_naive().to_string().into(),
                    cell => cell.text(),
                };
                read(&format!("{day} {text}"))
            }
            _ => read(&text),
        }
    }

    pub fn written(&self, row: &Row<'_>, column: Column) -> Result<Written, Fault> {
        let cell = row.cell(column.index);
        let written = match cell {
            Cell::Time(written) => Some(written).filter(|time| PLAUSIBLE.contains(&time.wall)),
            Cell::Number(number) => Written::from_number(number),
            Cell::Text(_) => self.with_time_text(row, column, |text| match Spelled::parse(text) {
                Some(spelled)
                    if spelled.needs_order() && self.date_order.is_none() && spelled.is_ambiguous() =>
                {
                    Err(Cause::DateOrder(text.to_owned()))
                }
                spelled => Ok(spelled
                    .and_then(|spelled| spelled.read(self.date_order))
                    .or_else(|| Written::from_number(text.replace(',', ".").parse().ok()?))),
            })?,
        };
        let mut written = written.ok_or_else(|| {
            self.with_time_text(row, column, |text| {
                self.fault(column, format!("{text:?} is not a date and time"))
            })
        })?;
        written.offset = written.offset.filter(|_| !self.ignore_offsets);
        if written.offset.is_none() && self.zone.is_none() {
            return Err(self.with_time_text(row, column, |text| Cause::NoZone(text.to_owned())).into());
        }
        Ok(written)
    }

    /// The instants that a time from [`Self::written`] may mean.
    pub fn instants(&self, time: Written) -> Instants {
        match (time.offset, self.zone) {
            (None, Some(zone)) => in_zone(zone, time.wall),
            (offset, _) => Instants::One(time.wall - i64::from(offset.unwrap_or(0))),
        }
    }

    /// The instant of the next time in a series.
    pub fn in_series(
        &self,
        time: Written,
        clock: &mut WallClock,
        stamp: Stamp,
        look_ahead: impl FnOnce(Zone) -> Result<Opening, Fault>,
    ) -> Result<i64, Fault> {
        match (time.offset, self.zone) {
            (None, Some(zone @ Zone::Named(_))) => clock.resolve(zone, time.wall, stamp, look_ahead),
            _ => self.instants(time).earliest(),
        }
    }
}

#[derive(Default)]
struct Evidence {
    points: u64,
    commas: u64,
    needs_decimal: bool,
    needs_order: bool,
    day_first: Option<String>,
    month_first: Option<String>,
    /// Of the orders of a date with a two-digit year, those that some date does not fit.
    ruled_out: [bool; 3],
}

impl Evidence {
    fn see_number(&mut self, text: &str, comma_separated: bool) {
        // In a comma-separated file the mark is a point, unless a quoted cell holds a comma.
        self.needs_decimal |= !comma_separated || text.contains(',');
        if text.contains(['.', ',']) {
            match DecimalMark::shown_by(text) {
                Some(DecimalMark::Point) => self.points += 1,
                Some(DecimalMark::Comma) => self.commas += 1,
                None => {}
            }
        }
    }

    fn see_time(&mut self, text: &str) {
        let Some(spelled) = Spelled::parse(text).filter(Spelled::needs_order) else { return };
        self.needs_order = true;
        let fits = ORDERS.map(|order| spelled.read(Some(order)).is_some());
        if spelled.has_short_year() && fits.contains(&true) {
            self.ruled_out.iter_mut().zip(fits).for_each(|(ruled_out, fits)| *ruled_out |= !fits);
        }
        match spelled.shown_order() {
            Some(DateOrder::Dmy) => drop(self.day_first.get_or_insert_with(|| text.to_owned())),
            Some(DateOrder::Mdy) => drop(self.month_first.get_or_insert_with(|| text.to_owned())),
            _ => {}
        }
    }

    fn decimal(&self) -> Option<DecimalMark> {
        let mark = if self.commas > self.points { DecimalMark::Comma } else { DecimalMark::Point };
        (self.points + self.commas > 0).then_some(mark)
    }

    fn date_order(&self) -> Option<DateOrder> {
        let mut left = ORDERS.into_iter().zip(self.ruled_out).filter(|(_, ruled_out)| !ruled_out);
        let only_one_left = left.next().filter(|_| left.next().is_none()).map(|(order, _)| order);
        let shown = self
            .day_first
            .as_ref()
            .map(|_| DateOrder::Dmy)
            .or(self.month_first.as_ref().map(|_| DateOrder::Mdy));
        shown.or(only_one_left)
    }

    fn is_settled(&self) -> bool {
        (!self.needs_decimal || self.decimal().is_some())
            && (!self.needs_order || self.date_order().is_some())
    }
}
