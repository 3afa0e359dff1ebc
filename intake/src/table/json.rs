//! JSON as rows.
//!
//! An object is a row, and a nested key is a column such as `grid.power_kw`. An object that holds a list of objects, as
//! `{"rows": [...]}` does, is a row for each of them, and its other keys belong to them all.

use std::{borrow::Cow, fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    Cell,
    records::{MAX_COLUMNS, Records},
};
use crate::{BadRow, archive::damaged, error::Cause};

const MAX_DEPTH: usize = 8;
/// Bounds what a list's shared keys multiply to.
const MAX_CELLS: usize = 20_000_000;
const MAX_KEY_BYTES: usize = 1024;
/// A list by one of these names holds the rows, whose keys prevail over those around it. Another may be a row's own
/// detail, such as its alarms or phases.
const ENVELOPES: [&str; 8] =
    ["rows", "records", "data", "items", "results", "values", "readings", "measurements"];

pub(super) fn is_json(start: &str) -> bool {
    let mut marks = start.chars().filter(|c| !c.is_whitespace());
    matches!((marks.next(), marks.next()), (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | ']')))
}

/// One document, or JSON Lines. A document's rows are numbered from 1, in place of lines.
pub(super) fn read(text: &str) -> Result<Records, Cause> {
    let mut records = Records::default();
    let is_of_lines =
        || text.lines().take(100).any(|line| line.starts_with('{') && line.trim_end().ends_with('}'));
    match serde_json::from_str::<&RawValue>(text) {
        Ok(document) => {
            Rows { records: &mut records, message: None }.add(document.get()).map_err(Cause::Format)?
        }
        Err(_) if text.trim_start().starts_with('{') && is_of_lines() => {
            let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
            lines.for_each(|(number, line)| records.add_json(number, line.as_bytes()));
        }
        Err(error) => return Err(damaged(error)),
    }
    Ok(records)
}

impl Records {
    /// Adds the rows of one message or line. If it cannot be read, it becomes one bad row.
    pub fn add_json(&mut self, line: u64, bytes: &[u8]) {
        let rows_before = self.row_count();
        let added =
            std::str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text".to_owned()).and_then(|text| {
                let message = Some((line, self.keep_text(text)));
                Rows { records: self, message }.add(text.trim())
            });
        if let Err(reason) = added {
            self.truncate(rows_before);
            self.bad_rows.push(BadRow { line, text: String::from_utf8_lossy(bytes).into_owned(), reason });
        }
    }
}

type Fields<'a> = Vec<(Cow<'a, str>, &'a RawValue)>;

/// The keys beside a list.
#[derive(Default)]
struct Around<'a> {
    fields: Fields<'a>,
    list_name: Cow<'a, str>,
}

impl Around<'_> {
    fn is_envelope(&self) -> bool {
        let name = self.list_name.rsplit('.').next().unwrap_or_default();
        ENVELOPES.iter().any(|envelope| envelope.eq_ignore_ascii_case(name))
    }
}

struct Rows<'r> {
    records: &'r mut Records,
    /// The number and the text of the message that the rows are from.
    message: Option<(u64, Range<u32>)>,
}

impl Rows<'_> {
    fn add(&mut self, text: &str) -> Result<(), String> {
        if text.starts_with('[') {
            self.add_list(text, &Around::default(), 0)
        } else {
            self.add_object(text, &Around::default(), 0)
        }
    }

    fn add_list<'a>(&mut self, text: &'a str, around: &Around<'a>, depth: usize) -> Result<(), String> {
        let items: Vec<&RawValue> = serde_json::from_str(text).map_err(not_json)?;
        items.into_iter().try_for_each(|item| self.add_object(item.get(), around, depth + 1))
    }

    fn add_object<'a>(&mut self, text: &'a str, around: &Around<'a>, depth: usize) -> Result<(), String> {
        let (mut fields, mut list) = (Vec::new(), None);
        flatten(text, "", depth, &mut fields, &mut list)?;
        let own = fields.len();
        for field in &around.fields {
            match fields[..own].iter().find(|(name, _)| *name == field.0) {
                None => fields.push(field.clone()),
                Some((name, value)) if value.get() != field.1.get() && !around.is_envelope() => {
                    let list = &around.list_name;
                    return Err(format!(
                        "{name:?} is both inside the list {list:?} and beside it, so either may be the row; \
                         call the list \"rows\" if it holds them, and otherwise leave it out"
                    ));
                }
                Some(_) => {}
            }
        }
        if let Some((list_name, list)) = list {
            return self.add_list(list.get(), &Around { fields, list_name }, depth);
        }
        for (name, value) in &fields {
            let column = self
                .records
                .column(name)
                .ok_or_else(|| format!("there are over {MAX_COLUMNS} different keys"))?;
            self.add_cell(column, value.get())?;
        }
        if self.records.cell_count() > MAX_CELLS {
            return Err(format!("there are over {MAX_CELLS} values; split them"));
        }
        let (line, original) = match &self.message {
            Some((line, whole)) if depth == 0 => (*line, whole.clone()),
            Some((line, _)) => (*line, self.records.keep_text(text)),
            None => (self.records.row_count() as u64 + 1, self.records.keep_text(text)),
        };
        self.records.end_row(line, original).map_err(|name| format!("the key {name:?} is there twice"))
    }

    fn add_cell(&mut self, column: u32, value: &str) -> Result<(), String> {
        const LONGEST_VALUE_BYTES: usize = 128;
        let unescaped: String;
        let cell = match value {
            // No time, id or number is this long, and a list's rows would each get a copy.
            _ if value.len() > 2 * LONGEST_VALUE_BYTES => Cell::Text("(a long value)"),
            "null" => Cell::Text(""),
            "true" => Cell::Text("true"),
            "false" => Cell::Text("false"),
            _ if value.starts_with('"') && value.contains('\\') => {
                unescaped = serde_json::from_str(value).map_err(not_json)?;
                Cell::Text(&unescaped)
            }
            _ if value.starts_with('"') => Cell::Text(&value[1..value.len() - 1]),
            // An id may have more digits than a float holds.
            _ if value.len() > 15 && value.bytes().all(|byte| byte.is_ascii_digit()) => Cell::Text(value),
            _ => value.parse().map_or(Cell::Text(value), Cell::Number),
        };
        self.records.push(column, cell);
        Ok(())
    }
}

fn flatten<'a>(
    text: &'a str,
    prefix: &str,
    depth: usize,
    fields: &mut Fields<'a>,
    list: &mut Option<(Cow<'a, str>, &'a RawValue)>,
) -> Result<(), String> {
    if depth > MAX_DEPTH {
        return Err(format!("it is nested over {MAX_DEPTH} deep"));
    }
    for (key, value) in serde_json::from_str::<Object<'a>>(text).map_err(not_json)?.0 {
        let name = if prefix.is_empty() { key } else { format!("{prefix}.{key}").into() };
        if name.len() > MAX_KEY_BYTES || fields.len() >= MAX_COLUMNS {
            return Err(format!("it has a key of over {MAX_KEY_BYTES} bytes, or over {MAX_COLUMNS} keys"));
        }
        let first_item = value.get().strip_prefix('[').map(str::trim_start);
        if value.get().starts_with('{') {
            flatten(value.get(), &name, depth + 1, fields, list)?;
        } else if first_item.is_none_or(|item| !item.starts_with('{') && (name != "rows" || item != "]")) {
            fields.push((name, value));
        } else if list.replace((name.clone(), value)).is_some() {
            return Err(format!("it has two lists of objects, so {name:?} may or may not hold the rows"));
        }
    }
    Ok(())
}

fn not_json(error: serde_json::Error) -> String {
    format!("it is not a JSON object: {error}")
}

/// An object's keys in their order, with the values left unparsed.
struct Object<'a>(Fields<'a>);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Object(Vec::with_capacity(8)))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Key(key), value)) = map.next_entry()? {
            self.0.push((key, value));
        }
        Ok(self)
    }
}
