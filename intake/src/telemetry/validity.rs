//! Values that stand for no value: a logger's codes, and whatever a quality column marks as bad.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    ops::{ControlFlow, RangeInclusive},
};

use gatecast_files::sheet::fold;

use crate::{
    Error, Logger,
    error::{Fault, listed},
    table::{Cell, Cells, Column, Row, Table},
};

/// Negative nines, and the lowest 16-bit and 32-bit integers.
const USUAL_CODES: [f64; 12] = [
    -999.0,
    -999.9,
    -999.99,
    -999.999,
    -9999.0,
    -9999.9,
    -9999.99,
    -99_999.0,
    -999_999.0,
    -32_767.0,
    -32_768.0,
    -2_147_483_648.0,
];
/// These are codes to some loggers, and yet a large plant may really give them.
const DOUBTFUL_CODES: [f64; 5] = [9999.0, 99_999.0, 999_999.0, 32_767.0, 65_535.0];
/// A real value is seldom met this often.
const DOUBTFUL_FROM_COUNT: u64 = 3;

const GOOD_WORDS: [&str; 5] = ["good", "ok", "valid", "true", "gut"];
const BAD_WORDS: [&str; 12] = [
    "bad",
    "uncertain",
    "questionable",
    "invalid",
    "error",
    "fail",
    "false",
    "nodata",
    "missing",
    "stale",
    "commfail",
    "schlecht",
];
/// OPC Classic's codes. Those below are uncertain or bad.
const OPC_CLASSIC_GOOD: RangeInclusive<f64> = 192.0..=219.0;
/// OPC UA's codes from here on are uncertain or bad.
const OPC_UA_UNCERTAIN: f64 = 1_073_741_824.0;
const UNKNOWN_QUALITIES_KEPT: usize = 10;

pub(super) struct Validity<'a> {
    cells: &'a Cells<'a>,
    logger: &'a Logger,
    codes: Vec<f64>,
    quality: Option<Column>,
    /// A quality of 0 is bad in OPC Classic, and good in OPC UA.
    is_opc_classic: bool,
    /// A row whose quality is unknown is set aside. Otherwise it counts as good, with a warning.
    is_strict: bool,
    seen: RefCell<Seen>,
}

#[derive(Default)]
struct Seen {
    codes: BTreeMap<String, u64>,
    doubtful: BTreeMap<i64, u64>,
    bad_qualities: u64,
    unknown_qualities: BTreeSet<String>,
}

impl<'a> Validity<'a> {
    /// Goes by each row alone.
    pub fn new(cells: &'a Cells<'a>, logger: &'a Logger, quality: Option<Column>) -> Self {
        let keeps_usual = logger.no_value.iter().all(|code| !code.eq_ignore_ascii_case("none"));
        let usual = USUAL_CODES.into_iter().filter(|_| keeps_usual);
        let codes =
            logger.no_value.iter().filter_map(|code| code.trim().replace(',', ".").parse().ok()).chain(usual);
        Self {
            cells,
            logger,
            codes: codes.collect(),
            quality,
            is_opc_classic: false,
            is_strict: true,
            seen: RefCell::default(),
        }
    }

    /// Lets the file's other rows show what its quality codes are. `is_strict` is for where nobody reads a warning.
    pub fn surveyed(mut self, table: &Table, is_strict: bool) -> Result<Self, Error> {
        if let Some(column) = self.quality.filter(|_| self.logger.good_quality.is_empty()) {
            table.scan(|row, _| {
                self.is_opc_classic = row.cell(column.index).text().parse() == Ok(*OPC_CLASSIC_GOOD.start());
                Ok(if self.is_opc_classic { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
        }
        Ok(Self { is_strict, ..self })
    }

    /// Whether the row's values count.
    pub fn is_good(&self, row: &Row<'_>) -> Result<bool, Fault> {
        self.judge(row).inspect(|is_good| self.seen.borrow_mut().bad_qualities += u64::from(!is_good))
    }

    /// The same, without counting the row.
    pub fn judge(&self, row: &Row<'_>) -> Result<bool, Fault> {
        let Some(column) = self.quality else { return Ok(true) };
        let text = row.cell(column.index).text();
        let (word, number) = (fold(&text), text.parse::<f64>().ok());
        let starts_with = |words: &[&str]| words.iter().any(|start| word.starts_with(start));
        let is_good = match number {
            _ if text.is_empty() => true,
            _ if !self.logger.good_quality.is_empty() => self.logger.good_quality.iter().any(|good| {
                good.trim().eq_ignore_ascii_case(&text)
                    || number.is_some_and(|number| good.parse() == Ok(number))
            }),
            Some(code) if OPC_CLASSIC_GOOD.contains(&code) => true,
            Some(code) if self.is_opc_classic || code.abs() >= OPC_UA_UNCERTAIN => false,
            None if starts_with(&GOOD_WORDS) => true,
            None if starts_with(&BAD_WORDS) => false,
            _ if self.is_strict => {
                return Err(self.cells.fault(
                    column,
                    format!("{text:?} may be good or bad; list the good values with --good-quality"),
                ));
            }
            _ => {
                let unknown = &mut self.seen.borrow_mut().unknown_qualities;
                unknown.extend((unknown.len() < UNKNOWN_QUALITIES_KEPT).then(|| text.into_owned()));
                true
            }
        };
        Ok(is_good)
    }

    /// Like [`Cells::number`], with `None` for a code. `may_be_a_code` is for what seldom keeps one value.
    pub fn number(&self, row: &Row<'_>, column: Column, may_be_a_code: bool) -> Result<Option<f64>, Fault> {
        let is_listed =
            |text: &str| self.logger.no_value.iter().any(|code| code.trim().eq_ignore_ascii_case(text));
        if matches!(row.cell(column.index), Cell::Text(text) if is_listed(text)) {
            return Ok(None);
        }
        let Some(written) = self.cells.number(row, Some(Column { scale: 1.0, offset: 0.0, ..column }))?
        else {
            return Ok(None);
        };
        // A 32-bit float holds -999.9 only nearly.
        if let Some(code) =
            self.codes.iter().find(|&&code| written == code || written == f64::from(code as f32))
        {
            *self.seen.borrow_mut().codes.entry(code.to_string()).or_default() += 1;
            return Ok(None);
        }
        if may_be_a_code && DOUBTFUL_CODES.contains(&written) {
            *self.seen.borrow_mut().doubtful.entry(written as i64).or_default() += 1;
        }
        if (column.scale, column.offset) == (1.0, 0.0) {
            Ok(Some(written))
        } else {
            self.cells.number(row, Some(column))
        }
    }

    /// Forgets the rows so far, before another pass over them.
    pub fn restart(&self) {
        self.seen.take();
    }

    pub fn report(&self, table: &Table, summary: &mut crate::Summary) {
        let Seen { codes, doubtful, bad_qualities, unknown_qualities } = self.seen.take();
        let is_asked_for = |code: &str| self.logger.no_value.iter().any(|listed| listed.trim() == code);
        for (code, count) in codes.into_iter().filter(|(code, _)| !is_asked_for(code)) {
            summary.warnings.push(format!(
                "{code} is taken for a logger's code for no value, which makes {count} gaps. List other such codes with \
                 --no-value, or give --no-value none if it is real"
            ));
        }
        for (value, count) in doubtful.into_iter().filter(|(_, count)| *count >= DOUBTFUL_FROM_COUNT) {
            summary.warnings.push(format!(
                "{count} values are exactly {value}; if that means no value, give --no-value {value}"
            ));
        }
        if bad_qualities > 0 {
            summary.note("bad quality", format!("{bad_qualities} rows, which are gaps"));
        }
        if let Some(column) = self.quality.filter(|_| !unknown_qualities.is_empty()) {
            summary.warnings.push(format!(
                "column {:?} holds {}, which count as good. If some are not, list the good values with --good-quality",
                table.header.names[column.index],
                listed(unknown_qualities.iter().map(String::as_str))
            ));
        }
    }
}
