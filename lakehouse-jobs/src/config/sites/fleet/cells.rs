//! Reads a cell as the value of a key. Ranges and references are left to the validation of `[[site]]`.

use gatecast_files::config::word;
use gatecast_files::number::{self, DecimalMark, NumberError};
use gatecast_forecast::PlantKind;

use super::Sheet;
use super::columns::{Columns, KeyColumn};
use super::keys::Key;
use crate::config::sites::plant::Kind;
use crate::config::values::Written;

const SECONDS_A_DAY: f64 = 86_400.0;

/// People write these where a column does not apply. A NaN or #N/A is a formula that failed, and so an error.
pub(super) fn is_blank(cell: &str) -> bool {
    ["", "-", "–", "n/a"].iter().any(|blank| cell.eq_ignore_ascii_case(blank))
}

/// The mark that the sheet's numbers show.
pub(super) fn decimal_mark(sheet: &Sheet, columns: &Columns) -> Option<DecimalMark> {
    let cells = |of_coordinates: bool| {
        let numeric =
            move |column: &&KeyColumn| column.per_unit.is_some() && is_coordinate(column) == of_coordinates;
        let columns = columns.keys.iter().filter(numeric);
        columns.flat_map(|column| sheet.rows.iter().filter_map(|(_, cells)| cells.get(column.index)))
    };
    // Coordinates are often pasted from a map, with points, into a sheet whose own numbers have commas.
    let is_own = |mark: &DecimalMark| *mark == DecimalMark::Comma || sheet.separator != b';';
    let shown = cells(false).find_map(|cell| DecimalMark::shown_by(cell));
    shown.or_else(|| cells(true).find_map(|cell| mark_of_coordinate(cell)).filter(is_own))
}

fn is_coordinate(column: &KeyColumn) -> bool {
    matches!(column.key, Key::Latitude | Key::Longitude)
}

/// A coordinate has no thousands, so 52.123 can be read only one way.
fn mark_of_coordinate(cell: &str) -> Option<DecimalMark> {
    [(['.', '．'], DecimalMark::Point), ([',', '，'], DecimalMark::Comma)]
        .into_iter()
        .find_map(|(sign, mark)| cell.contains(sign).then_some(mark))
}

/// In the key's own unit.
pub(super) fn number(cell: &str, column: &KeyColumn, mark: Option<DecimalMark>) -> Result<f64, String> {
    let mark = if is_coordinate(column) { mark_of_coordinate(cell) } else { mark };
    match number::parse(cell.trim_end_matches('°'), mark) {
        Ok(Some(number)) => Ok(number / column.per_unit.unwrap_or(1.0)),
        Ok(None) => Err(format!("is {cell:?}; allowed: a number, or nothing")),
        Err(error @ NumberError::Ambiguous { .. }) => {
            Err(format!("is not usable: {error}; set decimal = \"point\" or \"comma\" in [fleet]"))
        }
        Err(error) => Err(format!("is not usable: {error}")),
    }
}

/// A number in the header's unit, or a duration as in the config.
pub(super) fn duration(cell: &str, column: &KeyColumn, mark: Option<DecimalMark>) -> Result<Written, String> {
    if cell.contains(char::is_alphabetic) || column.per_unit.is_none_or(f64::is_nan) {
        // To the config's reader, M is a month and m a minute. Other letters mean the same in either case.
        return Ok(Written::new(if cell.ends_with('M') { cell.into() } else { cell.to_lowercase() }));
    }
    match number(cell, column, mark)? {
        days if days < 0.0 => Err(format!("is {cell}; allowed: zero or more")),
        days => Ok(Written::new(format!("{:.0}s", days * SECONDS_A_DAY))),
    }
}

pub(super) fn kind(cell: &str) -> Result<Kind, String> {
    let (wind, solar) = (Kind::Plant(PlantKind::Wind), Kind::Plant(PlantKind::Solar));
    let others = [
        ("onshore wind", wind),
        ("wind onshore", wind),
        ("pv", solar),
        ("solar pv", solar),
        ("photovoltaic", solar),
        ("bess", Kind::Battery),
        ("storage", Kind::Battery),
    ];
    word(cell, &[&Kind::words()[..], &others].concat()).map_err(|error| error.to_string())
}

pub(super) fn yes_or_no(cell: &str) -> Result<bool, String> {
    let yes = ["yes", "true", "y", "1", "x", "ja", "wahr"].map(|text| (text, true));
    let no = ["no", "false", "n", "0", "nein", "falsch"].map(|text| (text, false));
    word(cell, &[&yes[..], &no].concat()).map_err(|_| format!("is {cell:?}; allowed: yes or no"))
}

pub(super) fn is_tracker(cell: &str) -> Result<bool, String> {
    word(cell, &[("tracker", true), ("single-axis", true), ("fixed", false), ("none", false)])
        .or_else(|_| yes_or_no(cell))
}

pub(super) fn ids(cell: &str) -> Vec<String> {
    cell.split([' ', ',', ';', '|', '\n']).filter(|id| !id.is_empty()).map(str::to_owned).collect()
}
