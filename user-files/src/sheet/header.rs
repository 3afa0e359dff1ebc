//! Finds the header line and the separator.

use std::{
    collections::HashSet,
    io::{Cursor, SeekFrom},
    path::Path,
};

use icu_normalizer::ComposingNormalizerBorrowed;

use super::{MAX_HEADER_LINE, SheetError, clean};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Of a header that is spread over several rows, on each side of the main one.
const MAX_OTHER_ROWS: usize = 6;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Header {
    /// Column names as written, trimmed.
    pub names: Vec<String>,
    /// The cells of the units row without their brackets. Empty if there is no such row.
    pub units: Vec<String>,
    pub line: u64,
    pub separator: u8,
}

impl Header {
    /// The first column with this name, ignoring case, spaces and punctuation.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.find_all(name).first().copied()
    }

    /// Every column with this name. Exact matches, if there are any, exclude the others.
    pub fn find_all(&self, name: &str) -> Vec<usize> {
        let columns = || 0..self.names.len();
        let exact: Vec<usize> = columns().filter(|&at| self.names[at] == name.trim()).collect();
        if !exact.is_empty() {
            return exact;
        }
        let wanted = fold(name);
        columns().filter(|&at| !wanted.is_empty() && fold(&self.names[at]) == wanted).collect()
    }

    pub(super) fn is_repeated_by(&self, record: &csv::StringRecord) -> bool {
        record.len() == self.names.len()
            && record
                .iter()
                .zip(&self.names)
                .all(|(cell, name)| cell.trim_start_matches(['\u{feff}', '#']).trim() == name)
    }

    /// Takes the one of these rows that looks most like units.
    pub(super) fn take_units(&mut self, rows: &[Vec<String>]) {
        let Some(row) = rows.iter().rev().max_by_key(|row| count_units(row)) else { return };
        self.units = row.iter().map(|cell| cell.trim_matches(['[', ']', '(', ')']).to_owned()).collect();
    }
}

/// Whether a row below the header holds units, or further names. `rows_before` such rows have come before it.
pub(super) fn continues_header(row: &[String], rows_before: usize, rows_hold_numbers: bool) -> bool {
    let filled = || row.iter().filter(|cell| !cell.is_empty());
    let is_numeric = |cell: &String| {
        let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        let is_time = || cell.split(':').skip(1).any(starts_with_digit);
        starts_with_digit(cell)
            || (rows_before > 0 && (cell.get(1..).is_some_and(starts_with_digit) || is_time()))
    };
    let may_follow = match rows_before {
        0 => rows_hold_numbers || 2 * count_units(row) > filled().count(),
        _ => rows_hold_numbers && rows_before < MAX_OTHER_ROWS,
    };
    may_follow && !filled().any(is_numeric)
}

fn count_units(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.is_empty() && is_unit(cell)).count()
}

/// The lines right above the header that are as wide as it, from the top. `head` is the top of the file.
pub(super) fn rows_above(head: &[u8], header: &Header) -> Vec<Vec<String>> {
    let mut splitter = Splitter::new(header.separator);
    let lines = Vec::from_iter(head.split(|&byte| byte == b'\n').take(header.line as usize - 1));
    let rows = lines.into_iter().rev().map(|line| splitter.split(&String::from_utf8_lossy(line)));
    let mut rows =
        Vec::from_iter(rows.take(MAX_OTHER_ROWS).take_while(|row| row.len() == header.names.len()));
    rows.reverse();
    rows
}

/// A name reduced to its lower-case letters and digits, so that `Power (kW)` equals `power_kw`.
pub fn fold(name: &str) -> String {
    // Accents may be separate characters, and East Asian keyboards type wide letters.
    let name =
        if name.is_ascii() { name.into() } else { ComposingNormalizerBorrowed::new_nfkc().normalize(name) };
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn is_unit(cell: &str) -> bool {
    const UNITS: &[&str] = &["", "w", "kw", "mw", "wh", "kwh", "mwh", "ms", "wm2", "c", "deg", "utc"];
    cell.starts_with(['[', '(']) || UNITS.contains(&fold(cell).as_str())
}

/// The header, and the offset in `head` of the line after it.
pub(super) fn find(head: &[u8], expected: &[String], path: &Path) -> Result<(Header, usize), SheetError> {
    if [&b"PK\x03\x04"[..], b"\xd0\xcf\x11\xe0", b"\x1f\x8b"].iter().any(|magic| head.starts_with(magic)) {
        return Err(SheetError::Archive { path: path.to_owned() });
    }
    let expected: HashSet<String> = expected.iter().map(|name| fold(name)).collect();
    let mut splitters = Vec::from(SEPARATORS.map(Splitter::new));
    let mut best: Option<((usize, usize), Header, usize)> = None;
    let mut end = 0;
    for (line, bytes) in (1..).zip(head.split_inclusive(|&byte| byte == b'\n').take(MAX_HEADER_LINE)) {
        end += bytes.len();
        let text = match std::str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => text.trim_end_matches('\n'),
            // The head may end in the middle of a character.
            Err(error) if error.error_len().is_none() => break,
            _ => return Err(SheetError::NotUtf8 { path: path.to_owned(), line }),
        };
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] =
            text.trim_matches('"').as_bytes()
        {
            splitters = vec![Splitter::new(*separator)];
            continue;
        }
        for splitter in &mut splitters {
            let separator = splitter.separator;
            let names = splitter.split(text.trim_start_matches('#').trim_start_matches(' '));
            let known: HashSet<String> = names.iter().map(|name| fold(name)).collect();
            // If several lines have the same number of expected names, the one with the most words is the header.
            let words = names.iter().filter(|name| name.contains(char::is_alphabetic)).count();
            let score = (known.intersection(&expected).count(), words);
            if names.iter().any(|name| !name.is_empty()) && best.as_ref().is_none_or(|(top, ..)| score > *top)
            {
                best = Some((score, Header { names, units: Vec::new(), line, separator }, end));
            }
        }
    }
    best.map(|(_, header, end)| (header, end)).ok_or_else(|| SheetError::Empty { path: path.to_owned() })
}

/// Splits single lines. Building a reader costs far more than a line does, so it is kept.
struct Splitter {
    separator: u8,
    reader: csv::Reader<Cursor<Vec<u8>>>,
}

impl Splitter {
    fn new(separator: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true);
        Self { separator, reader: builder.from_reader(Cursor::default()) }
    }

    fn split(&mut self, line: &str) -> Vec<String> {
        *self.reader.get_mut() = Cursor::new(line.into());
        let rewound = self.reader.seek_raw(SeekFrom::Start(0), csv::Position::new());
        let record = rewound.ok().and_then(|()| self.reader.records().next()?.ok()).unwrap_or_default();
        record.iter().map(|cell| clean(cell).to_owned()).collect()
    }
}
