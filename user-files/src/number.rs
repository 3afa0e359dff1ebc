//! Numbers as spreadsheets spell them: `1234.5`, `1,234.5`, `1.234,5`, `1 234,5`, `1'234.5`, `1.2E3`.
//!
//! `1,234` and `1.234` mean nothing until the file's [`DecimalMark`] is known. [`DecimalMark::shown_by`]
//! learns it from the cells that can be read only one way.

use serde::{Deserialize, Deserializer, Serialize};

use crate::config::{self, UnknownWord};

/// The character before the decimals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    const WORDS: &[(&str, Self)] = &[("point", Self::Point), ("comma", Self::Comma)];

    /// The only mark with which `cell` is a number, if there is just one.
    pub fn shown_by(cell: &str) -> Option<Self> {
        match (read(cell, Self::Point), read(cell, Self::Comma)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }
}

impl std::str::FromStr for DecimalMark {
    type Err = UnknownWord;

    fn from_str(text: &str) -> Result<Self, UnknownWord> {
        config::word(text, Self::WORDS)
    }
}

impl<'de> Deserialize<'de> for DecimalMark {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        config::deserialize_word(input, Self::WORDS)
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum NumberError {
    #[error("{0:?} is not a number")]
    NotANumber(String),
    #[error("{0:?} has another decimal mark than the rest of the file")]
    OtherMark(String),
    #[error("{text:?} is {with_point} with a decimal point, and {with_comma} with a decimal comma")]
    Ambiguous { text: String, with_point: f64, with_comma: f64 },
}

/// Reads a finite number, or `None` from a cell that is empty or says that it has no value.
pub fn parse(cell: &str, mark: Option<DecimalMark>) -> Result<Option<f64>, NumberError> {
    let cell = cell.trim();
    if let Some(value) = mark.and_then(|mark| read(cell, mark)) {
        return Ok(Some(value));
    }
    if is_missing(cell) {
        return Ok(None);
    }
    match (read(cell, DecimalMark::Point), read(cell, DecimalMark::Comma)) {
        (None, None) => Err(NumberError::NotANumber(cell.to_owned())),
        _ if mark.is_some() => Err(NumberError::OtherMark(cell.to_owned())),
        (Some(with_point), Some(with_comma)) if with_point != with_comma => {
            Err(NumberError::Ambiguous { text: cell.to_owned(), with_point, with_comma })
        }
        (Some(value), _) | (_, Some(value)) => Ok(Some(value)),
    }
}

/// Whether a trimmed cell is empty, or one of the usual ways to say "no value".
fn is_missing(cell: &str) -> bool {
    const WORDS: &[&str] = &[
        "", "nan", "-nan", "na", "n/a", "#n/a", "#nv", "null", "none", "-", "--", "---", "–", "\\n",
        "no data",
    ];
    WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Converts the full-width characters of East Asian keyboards to ASCII. Full Unicode normalisation is not used,
/// because it would read `10²` as 102.
const WIDE: std::ops::RangeInclusive<char> = '！'..='～';

fn narrow(c: char) -> char {
    if WIDE.contains(&c) { char::from((c as u32 - '！' as u32) as u8 + b'!') } else { c }
}

fn read(cell: &str, mark: DecimalMark) -> Option<f64> {
    if !cell.is_ascii() && cell.contains(|c| WIDE.contains(&c)) {
        return read(&cell.chars().map(narrow).collect::<String>(), mark);
    }
    let plain = if mark == DecimalMark::Point || !cell.contains('.') { cell.parse().ok() } else { None };
    plain.or_else(|| read_formatted(cell, mark)).filter(|value: &f64| value.is_finite())
}

fn read_formatted(cell: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, thousands) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let negative = cell
        .strip_prefix(['-', '−'])
        .or_else(|| cell.strip_suffix('-'))
        .or_else(|| cell.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = negative.or_else(|| cell.strip_prefix('+')).unwrap_or(cell);
    let (whole, fraction) = unsigned.split_once(decimal).unwrap_or((unsigned, ""));
    let groups = || whole.split([thousands, ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’']);
    let first = groups().next()?;
    if first.len() < whole.len() {
        // Digit groups of two are allowed, for Indian numbering such as 12,34,567.
        let well_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && groups().next_back()?.len() == 3
            && groups().skip(1).all(|group| (2..=3).contains(&group.len()));
        if !well_grouped {
            return None;
        }
    }
    let mut plain = String::with_capacity(cell.len() + 1);
    plain.extend(groups());
    if !plain.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    plain.push('.');
    plain.push_str(fraction);
    let value: f64 = plain.parse().ok()?;
    Some(if negative.is_some() { -value } else { value })
}
