//! Points as rows of text, whether they were written in TOML or saved as CSV, so that each protocol reads them once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gatecast_files::number::{self, DecimalMark};
use gatecast_files::sheet::{Options, Sheet, SheetError, fold};

use super::{Findings, MAX_POINTS, Place};

const COMMON_COLUMNS: [&str; 5] = ["asset", "signal", "scale", "offset", "true_for"];
/// Free-text columns, which are ignored. Any other unknown column is refused, because ignoring one such as "factor"
/// would silently leave values unscaled.
const IGNORED_COLUMNS: [&str; 6] = ["description", "comment", "comments", "note", "notes", "name"];
/// Ignored if they hold units of measure, such as kW, and not numbers.
const UNIT_COLUMNS: [&str; 2] = ["unit", "units"];

pub(crate) type InlinePoint = BTreeMap<String, toml::Value>;

/// Where a device or profile lists its points.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PointSource<'a> {
    pub(super) place: &'a Place,
    points: &'a [InlinePoint],
    points_file: Option<&'a Path>,
    encoding: Option<&'a str>,
}

impl<'a> PointSource<'a> {
    pub fn new(
        place: &'a Place,
        points: &'a [InlinePoint],
        file: &'a Option<PathBuf>,
        encoding: &'a Option<String>,
    ) -> Self {
        Self { place, points, points_file: file.as_deref(), encoding: encoding.as_deref() }
    }
}

/// One point, with its empty cells left out.
#[derive(Debug)]
pub(crate) struct Row {
    pub place: Place,
    cells: Vec<(&'static str, String)>,
    mark: Option<DecimalMark>,
}

impl Row {
    pub fn text(&self, column: &str) -> Option<&str> {
        self.cells.iter().find(|(name, _)| *name == column).map(|(_, text)| text.as_str())
    }

    pub fn required(&self, column: &str, findings: &mut Findings) -> Option<&str> {
        findings.ok(self.place.key(column), self.text(column).ok_or("is missing"))
    }

    pub fn word<T: Clone>(
        &self,
        column: &str,
        words: &[(&'static str, T)],
        findings: &mut Findings,
    ) -> Option<T> {
        findings.word(self.place.key(column), self.text(column), words)
    }

    pub fn number(&self, column: &str, findings: &mut Findings) -> Option<f64> {
        // Manuals write "N/A" or "-" for no scale. A NaN or #N/A is a formula that failed.
        let text = self.text(column).filter(|text| !["n/a", "-"].contains(&text.to_lowercase().as_str()))?;
        let number = number::parse(text, self.mark)
            .map_err(|error| format!("is not usable: {error}"))
            .and_then(|number| number.ok_or_else(|| format!("is {text:?}; allowed: a number, or nothing")));
        findings.ok(self.place.key(column), number)
    }

    /// A whole number from 0 to `max`, in decimal or as `0x…`.
    pub fn whole(&self, column: &str, max: u32, findings: &mut Findings) -> Option<u32> {
        let text = self.text(column)?;
        // A spreadsheet may show 40001 as 40,001 or 40001.0. At most one reading of such a cell is whole.
        let whole =
            |mark| number::parse(text, Some(mark)).ok().flatten().filter(|value| value.fract() == 0.0);
        let value = match (integer(text), whole(DecimalMark::Point), whole(DecimalMark::Comma)) {
            (Some(value), ..) => Some(value as f64),
            (None, Some(a), Some(b)) if a != b => self.mark.and_then(whole),
            (None, a, b) => a.or(b),
        };
        let value = value.filter(|value| (0.0..=f64::from(max)).contains(value)).map(|value| value as u32);
        findings.ok(
            self.place.key(column),
            value.ok_or_else(|| format!("is {text:?}; allowed: a whole number from 0 to {max}")),
        )
    }

    pub fn integers(&self, column: &str, findings: &mut Findings) -> Option<Vec<i128>> {
        let text = self.text(column)?;
        let list = text
            .split([' ', ',', ';', '|'])
            .filter(|item| !item.is_empty())
            .map(integer)
            .collect::<Option<_>>();
        findings.ok(
            self.place.key(column),
            list.ok_or_else(|| format!("is {text:?}; allowed: whole numbers, such as 2 4 0x8000")),
        )
    }
}

fn integer(text: &str) -> Option<i128> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(hex) => i128::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Reads the points of `source`. `own_columns` are those of its protocol.
pub(crate) fn read(
    source: PointSource<'_>,
    own_columns: &[&'static str],
    findings: &mut Findings,
) -> Vec<Row> {
    let columns = [&COMMON_COLUMNS, own_columns].concat();
    let inline = |(index, point)| inline_row(source.place.entry("points", index), point, &columns, findings);
    let mut rows: Vec<Row> = source.points.iter().enumerate().map(inline).collect();
    if let Some(file) = source.points_file {
        let problem = match sheet_rows(&source.place.beside(file), source.encoding, &columns, findings) {
            Ok(listed) if listed.is_empty() => "lists no points".to_owned(),
            Ok(listed) if listed.len() > MAX_POINTS => {
                format!("lists more than the limit of {MAX_POINTS} points")
            }
            Ok(listed) => {
                rows.extend(listed);
                return rows;
            }
            Err(error @ SheetError::NotUtf8 { .. }) => {
                format!(
                    "is not usable: {error}; save it as \"CSV UTF-8\", or set encoding = \"windows-1252\""
                )
            }
            Err(error) => format!("is not usable: {error}"),
        };
        findings.add(source.place.key("points_file"), problem);
    }
    rows
}

fn inline_row(place: Place, point: &InlinePoint, columns: &[&'static str], findings: &mut Findings) -> Row {
    fn text(value: &toml::Value) -> String {
        match value {
            toml::Value::String(text) => text.trim().to_owned(),
            toml::Value::Array(items) if items.is_empty() => "none".to_owned(),
            toml::Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(" "),
            other => other.to_string(),
        }
    }
    let mut cells = Vec::new();
    for (key, value) in point {
        match columns.iter().find(|column| *column == key) {
            Some(column) => cells.push((*column, text(value))),
            None if key == "description" => {}
            None => findings.add(
                place.key(key),
                format_args!("is not a known key; allowed: {}, description", columns.join(", ")),
            ),
        }
    }
    cells.retain(|(_, text)| !text.is_empty());
    Row { place, cells, mark: Some(DecimalMark::Point) }
}

/// What a column named "unit" holds.
#[derive(Default)]
struct UnitCells {
    has_text: bool,
    has_one: bool,
    has_other_number: bool,
}

impl UnitCells {
    fn see(&mut self, cell: &str) {
        match integer(cell).map_or_else(|| number::parse(cell, None), |id| Ok(Some(id as f64))) {
            Ok(None) => {}
            Ok(Some(1.0)) => self.has_one = true,
            Ok(Some(_)) => self.has_other_number = true,
            Err(_) => self.has_text = true,
        }
    }

    /// Whether the column holds numbers and not units of measure. Beside text, a 1 is the unit of a ratio.
    fn are_numbers(&self) -> bool {
        self.has_other_number || (self.has_one && !self.has_text)
    }
}

fn sheet_rows(
    path: &Path,
    encoding: Option<&str>,
    columns: &[&'static str],
    findings: &mut Findings,
) -> Result<Vec<Row>, SheetError> {
    let mut options = Options::expecting(columns.iter().copied());
    options.encoding = encoding.map(str::to_owned);
    let mut sheet = Sheet::open(path, &options)?;
    let (header, file) = (sheet.header().clone(), Place::file(path));
    let at_line = |line: u64| Place { line: Some(line as usize), ..file.clone() };

    let mut used: Vec<(&'static str, usize)> = Vec::new();
    let (mut unnamed, mut units) = (Vec::new(), Vec::new());
    for (index, name) in header.names.iter().enumerate() {
        let place = at_line(header.line).key(format_args!("column {name:?}"));
        match columns.iter().find(|column| fold(column) == fold(name)) {
            Some(column) if used.iter().any(|(other, _)| other == column) => {
                findings.add(place, "appears twice")
            }
            Some(column) => used.push((column, index)),
            None if name.is_empty() => unnamed.push(index),
            None if name.starts_with('#') || IGNORED_COLUMNS.contains(&fold(name).as_str()) => {}
            None if UNIT_COLUMNS.contains(&fold(name).as_str()) => {
                units.push((index, place, UnitCells::default()))
            }
            None => findings.add(
                place,
                format_args!(
                    "is not known; allowed: {}. Start its name with # to have it ignored",
                    columns.join(", ")
                ),
            ),
        }
    }

    let mut rows = Vec::new();
    while let Some(row) = sheet.next_row()?.filter(|_| rows.len() <= MAX_POINTS) {
        if (header.names.len()..row.width()).any(|extra| !row.cell(extra).is_empty()) {
            findings
                .add(at_line(row.line), "has more cells than the header; is a comma in a value unquoted?");
            continue;
        }
        for index in unnamed.iter().filter(|index| !row.cell(**index).is_empty()) {
            findings.add(
                at_line(header.line).key(format_args!("column {}", index + 1)),
                format_args!(
                    "has no name, but line {} fills it; name it one of {}, or note to have it ignored",
                    row.line,
                    columns.join(", ")
                ),
            );
        }
        units.iter_mut().for_each(|(index, _, cells)| cells.see(row.cell(*index)));
        let filled = used.iter().filter(|(_, index)| !row.cell(*index).is_empty());
        let cells: Vec<_> = filled.map(|&(column, index)| (column, row.cell(index).to_owned())).collect();
        if !cells.is_empty() {
            rows.push(Row { place: at_line(row.line), cells, mark: None });
        }
    }
    for (_, place, _) in units.into_iter().filter(|(.., cells)| cells.are_numbers()) {
        findings.add(
            place,
            "holds numbers, but a point list cannot choose the unit or station. Give each its own device section, \
             or several at once as in unit = \"1-40\" with asset = \"inverter-{n}\". To have the column ignored, \
             name it note",
        );
    }
    let mark = rows
        .iter()
        .flat_map(|row| [row.text("scale"), row.text("offset")])
        .flatten()
        .find_map(DecimalMark::shown_by);
    rows.iter_mut().for_each(|row| row.mark = mark);
    Ok(rows)
}
