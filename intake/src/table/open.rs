//! Tells a file's format from its first bytes, and opens it as a table.

use std::{
    fs::File,
    io::{Cursor, Read},
    path::Path,
    sync::Arc,
};

use gatecast_files::sheet::{self, Options, Sheet};

use super::{Body, Headers, Records, Selection, Table, json, meter_files, parquet, workbook};
use crate::{
    Error, Mapping,
    archive::{self, GZIP, Unpacked, ZIP, first_bytes},
    error::Cause,
    time::Spelled,
};

/// JSON and meter files are read into memory.
const MAX_WHOLE_FILE_BYTES: u64 = 256 << 20;

/// Where tar, bzip2, xz, 7z and zstd have their marks.
const OTHER_ARCHIVES: [(usize, &[u8]); 5] =
    [(257, b"ustar"), (4, b"1AY&SY"), (0, b"\xfd7zXZ"), (0, b"7z\xbc\xaf"), (0, b"\x28\xb5\x2f\xfd")];

/// Text that can be read from the top any number of times.
pub(super) enum Text {
    /// The first bytes of a file.
    File(std::path::PathBuf, u64),
    Memory(Arc<[u8]>),
}

impl Text {
    pub(super) fn sheet(&self, path: &Path, options: &Options) -> Result<Sheet, Error> {
        let sheet = match self {
            Self::File(file, bytes) => {
                let file = File::open(file).map_err(|error| Cause::unreadable(error).at(path, None))?;
                Sheet::from_reader(path, file.take(*bytes), options)
            }
            Self::Memory(bytes) => Sheet::from_reader(path, Cursor::new(bytes.clone()), options),
        };
        sheet.map_err(Error::Sheet)
    }

    pub(super) fn bytes(&self) -> u64 {
        match self {
            Self::File(_, bytes) => *bytes,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }
}

fn options(mapping: &Mapping, mut expected: Vec<String>) -> Options {
    // A column's number is no name, and a row of data may hold the same digits.
    expected.retain(|name| name.parse::<u16>().is_err());
    Options { expected, encoding: mapping.encoding.clone(), rows_hold_numbers: true }
}

impl Table {
    /// `expected` holds the column names by which the header is recognised.
    pub fn open(path: &Path, mapping: &Mapping, expected: Vec<String>) -> Result<Self, Error> {
        Self::open_first(path, None, mapping, expected)
    }

    /// Like [`Self::open`], for text of which only the first `complete_bytes` are known to be whole lines.
    pub fn open_first(
        path: &Path,
        complete_bytes: Option<u64>,
        mapping: &Mapping,
        expected: Vec<String>,
    ) -> Result<Self, Error> {
        let refuse = |cause: Cause| cause.at(path, None);
        let Unpacked { file, sheet, temporary } = archive::unpack(path).map_err(refuse)?;
        let (start, options) = (first_bytes(&file).map_err(refuse)?, options(mapping, expected));
        let all_bytes = file.metadata().map_err(|error| refuse(Cause::unreadable(error)))?.len();
        let bytes = complete_bytes.filter(|_| temporary.is_none()).unwrap_or(all_bytes);
        // Only ASCII marks are looked for, so this also serves for UTF-16.
        let marks = String::from_iter(
            start.iter().filter(|byte| (1..128).contains(*byte)).map(|&byte| char::from(byte)),
        );
        let whole_text = |bytes: u64, encoding: Option<&str>| {
            if bytes > MAX_WHOLE_FILE_BYTES {
                let limit = MAX_WHOLE_FILE_BYTES >> 20;
                return Err(refuse(Cause::TooLarge(format!(
                    "a JSON or meter file may have up to {limit} MiB"
                ))));
            }
            let mut content = Vec::new();
            let read = File::open(&file).and_then(|file| file.take(bytes).read_to_end(&mut content));
            read.map_err(|error| refuse(Cause::unreadable(error)))?;
            Ok(sheet::decode(path, &content, encoding).map_err(Error::Sheet)?.into_owned())
        };
        let table = if start.starts_with(ZIP) || start.starts_with(workbook::OLD_WORKBOOK) {
            let workbook::Worksheet { name, headers, records } =
                workbook::read(path, &file, sheet.as_deref(), &options)?;
            let format = format!("sheet {name:?} of a workbook, header in row {}", headers.main.line);
            let rows = records.whole(Some(headers.main.names.len()));
            Self::new(path, headers, Body::Records(rows), format)
        } else if sheet.is_some() {
            return Err(refuse(Cause::unreadable("there is no such file")));
        } else if start.starts_with(GZIP) {
            return Err(refuse(Cause::Archive));
        } else if OTHER_ARCHIVES
            .iter()
            .any(|(at, mark)| start.get(*at..).is_some_and(|rest| rest.starts_with(mark)))
        {
            return Err(refuse(Cause::Format(
                "it is a kind of archive that is not read; unpack it, or use zip or gz".into(),
            )));
        } else if start.starts_with(b"PAR1") {
            let names = parquet::Reader::open(&file).map_err(refuse)?.names();
            Self::new(path, Headers::named(names), Body::Parquet(file), "Parquet".into())
        } else if json::is_json(&marks) {
            let read = |bytes| json::read(&whole_text(bytes, options.encoding.as_deref())?).map_err(refuse);
            let mut records = read(all_bytes)?;
            // A document has no last line to wait for, and a line that parses is whole.
            if bytes < all_bytes && !records.bad_rows.is_empty() {
                records = read(bytes)?;
            }
            Self::of_records(path, records.whole(None), "JSON")
        } else if let Some((name, format)) = meter_files::recognise(&marks) {
            // Only their free text is beyond ASCII.
            let records = meter_files::read(format, &whole_text(all_bytes, Some("windows-1252"))?);
            let records = records.map_err(|(line, cause)| cause.at(path, line))?;
            Self::of_records(path, records.whole(None), &format!("{name}, as export less import"))
        } else {
            Self::of_text(path, Text::File(file, bytes), options)?
        };
        table.refuse_data_as_header(mapping)?;
        Ok(Self { _unpacked: temporary, ..table })
    }

    /// CSV text that is in memory. Errors call it `path`.
    pub fn of_csv(
        path: &Path,
        bytes: Arc<[u8]>,
        mapping: &Mapping,
        expected: Vec<String>,
    ) -> Result<Self, Error> {
        Self::of_text(path, Text::Memory(bytes), options(mapping, expected))
    }

    /// A JSON document, or JSON Lines, as [`Records::by_columns`] takes them.
    pub fn json_records(path: &Path, bytes: &[u8]) -> Result<Records, Error> {
        json::read(&sheet::decode(path, bytes, None).map_err(Error::Sheet)?)
            .map_err(|cause| cause.at(path, None))
    }

    pub fn of_records(path: &Path, rows: Selection, format: &str) -> Self {
        Self::new(path, Headers::named(rows.names()), Body::Records(rows), format.into())
    }

    fn of_text(path: &Path, text: Text, options: Options) -> Result<Self, Error> {
        let headers = Headers::of(&text.sheet(path, &options)?);
        let separator = match headers.main.separator {
            b'\t' => "tabs".to_owned(),
            other => format!("{:?}", char::from(other)),
        };
        let units = if headers.main.units.is_empty() { "" } else { ", units below it" };
        let format = format!("text separated by {separator}, header on line {}{units}", headers.main.line);
        Ok(Self::new(path, headers, Body::Text(text, options), format))
    }

    fn new(path: &Path, Headers { main, others }: Headers, body: Body, format: String) -> Self {
        Self { path: path.to_owned(), body, format, header: main, other_header_rows: others, _unpacked: None }
    }

    /// Columns that are chosen by number would match any line, and a row would be lost.
    fn refuse_data_as_header(&self, mapping: &Mapping) -> Result<(), Error> {
        let numbered =
            mapping.columns.values().filter_map(|header| header.parse::<usize>().ok()?.checked_sub(1));
        let is_time = |name: &String| {
            Spelled::parse(name).is_some()
                || name.parse().ok().and_then(crate::time::Written::from_number).is_some()
        };
        match numbered.filter_map(|index| self.header.names.get(index)).any(is_time) {
            true => Err(self
                .refuse(Cause::Format("it has no header; add a first line that names the columns".into()))),
            false => Ok(()),
        }
    }
}
