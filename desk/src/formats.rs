//! Rows as JSON, CSV and Arrow.

use arrow_array::RecordBatch;
use arrow_ipc::writer::StreamWriter;
use arrow_ord::cmp::not_distinct;
use arrow_schema::ArrowError;
use chrono::SecondsFormat;
use gatecast_jobs::show::Cell;
use serde::ser::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Json,
    Csv,
    Arrow,
}

impl Format {
    /// Each one's name in a query, and its media type.
    pub(crate) const ALL: [(Self, &str, &str); 3] = [
        (Self::Json, "json", "application/json"),
        (Self::Csv, "csv", "text/csv; charset=utf-8"),
        (Self::Arrow, "arrow", "application/vnd.apache.arrow.stream"),
    ];

    pub(crate) fn media_type(self) -> &'static str {
        Self::ALL[self as usize].2
    }

    pub(crate) fn render(self, batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
        match self {
            Self::Json => json(batch),
            Self::Csv => Ok(csv(batch)?),
            Self::Arrow => {
                let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
                writer.write(batch)?;
                writer.into_inner()
            }
        }
    }
}

/// What [`Objects`] gives, as `{"rows": [...]}`, and faster. This is most of the time of an answer that is not cached.
pub(crate) fn json(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut json = Vec::with_capacity(batch.num_rows() * batch.num_columns() * 30 + 16);
    // Half of all cells repeat the one above, whose text is then copied.
    let (mut columns, pairs) = (Vec::new(), batch.num_rows().saturating_sub(1));
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let repeats = not_distinct(&column.slice(0, pairs), &column.slice(column.len() - pairs, pairs))?;
        columns.push((format!("\"{}\":", field.name()), &**column, repeats, 0..0));
    }
    json.extend(b"{\"rows\":[");
    for row in 0..batch.num_rows() {
        json.extend(if row == 0 { &b"{"[..] } else { b",{" });
        for (key, column, repeats, above) in &mut columns {
            if row > 0 && repeats.value(row - 1) {
                json.extend_from_within(above.clone());
                continue;
            }
            above.start = json.len();
            json.extend(key.as_bytes());
            match Cell::at(*column, row) {
                Cell::Time(time) => {
                    json.push(b'"');
                    json.extend(time.to_rfc3339_opts(SecondsFormat::AutoSi, true).as_bytes());
                    json.push(b'"');
                }
                cell => serde_json::to_writer(&mut json, &cell).map_err(std::io::Error::from)?,
            }
            json.push(b',');
            above.end = json.len();
        }
        json.pop();
        json.push(b'}');
    }
    json.extend(b"]}");
    Ok(json)
}

/// Serializes as a list with an object for each row.
pub(crate) struct Objects<'a>(pub(crate) &'a RecordBatch);

struct Object<'a>(&'a RecordBatch, usize);

impl Serialize for Objects<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq((0..self.0.num_rows()).map(|row| Object(self.0, row)))
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(batch, row) = *self;
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        out.collect_map(columns.map(|(field, column)| (field.name(), Cell::at(column, row))))
    }
}

pub(crate) fn csv(batch: &RecordBatch) -> std::io::Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(batch.schema_ref().fields().iter().map(|field| field.name()))?;
    for row in 0..batch.num_rows() {
        csv.write_record(batch.columns().iter().map(|column| Cell::at(column, row).spreadsheet_safe()))?;
    }
    let text = csv.into_inner().map_err(|error| error.into_error())?;
    // Excel reads UTF-8 only after a byte order mark, which other readers are spared where it makes no difference.
    Ok(if text.is_ascii() { text } else { ["\u{feff}".as_bytes(), &text].concat() })
}
