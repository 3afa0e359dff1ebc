//! A streaming reader for tables saved as CSV.
//!
//! It takes commas, semicolons, tabs or bars; a `sep=` line; titles and `#` comments above the
//! header, or the header on a `#` line; further header rows, such as units; a byte-order mark; and any line ends. Empty rows,
//! comment lines and repeats of the header are skipped. Cells are trimmed.
//!
//! ```no_run
//! # use gatecast_files::sheet::{Options, Sheet, SheetError};
//! let mut sheet = Sheet::open("points.csv", &Options::expecting(["asset", "signal"]))?;
//! let asset = sheet.header().find("asset");
//! while let Some(row) = sheet.next_row()? {
//!     println!("line {}: {:?}", row.line, asset.map(|column| row.cell(column)));
//! }
//! # Ok::<(), SheetError>(())
//! ```

mod header;
mod text;

use std::{
    borrow::Cow,
    fs::File,
    io,
    path::{Path, PathBuf},
};

pub use header::{Header, fold};
use text::Text;

/// The longest row, and the most text above the header.
pub const MAX_ROW_BYTES: usize = 1 << 20;
/// The header must be within this many lines of the top.
const MAX_HEADER_LINE: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum SheetError {
    #[error("{path}: cannot be read: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{path}: the file is empty")]
    Empty { path: PathBuf },
    #[error("{path}: this is a workbook or an archive, not text; save or unpack it as CSV")]
    Archive { path: PathBuf },
    #[error("{label:?} is not a known encoding; try utf-8, windows-1252, utf-16le, shift_jis or gbk")]
    UnknownEncoding { label: String },
    #[error("{path}, line {line}: the text is not UTF-8")]
    NotUtf8 { path: PathBuf, line: u64 },
    #[error("{path}, line {line}: a quote is never closed, or the row is over {} MiB", MAX_ROW_BYTES >> 20)]
    EndlessRow { path: PathBuf, line: u64 },
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Column names that may appear. The header is the line with the most of them.
    pub expected: Vec<String>,
    /// A WHATWG label such as `windows-1252`. Without one the text is UTF-8, or what its byte-order mark says.
    pub encoding: Option<String>,
    /// Every data row has a cell that starts with a digit, so a first row without one holds units.
    pub rows_hold_numbers: bool,
}

impl Options {
    pub fn expecting(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { expected: names.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// Whether a label can be used as [`Options::encoding`].
pub fn check_encoding(label: &str) -> Result<(), SheetError> {
    encoding(label).map(drop)
}

/// The text of a whole file, decoded as a [`Sheet`] would.
#[doc(hidden)]
pub fn decode<'a>(path: &Path, bytes: &'a [u8], label: Option<&str>) -> Result<Cow<'a, str>, SheetError> {
    match label.map_or(Ok(encoding_rs::UTF_8), encoding)?.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, ..) => {
            let line = 1 + text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() as u64;
            Err(SheetError::NotUtf8 { path: path.to_owned(), line })
        }
    }
}

fn encoding(label: &str) -> Result<&'static encoding_rs::Encoding, SheetError> {
    encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| SheetError::UnknownEncoding { label: label.to_owned() })
}

pub struct Sheet {
    path: PathBuf,
    header: Header,
    other_header_rows: Vec<Vec<String>>,
    reader: csv::Reader<Text>,
    record: csv::StringRecord,
    /// `record` holds the first row, which was read to see whether it holds units.
    first_row_waits: bool,
    line: u64,
}

impl Sheet {
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self, SheetError> {
        let path = path.as_ref();
        let file =
            File::open(path).map_err(|cause| SheetError::Unreadable { path: path.to_owned(), cause })?;
        Self::from_reader(path, file, options)
    }

    /// Errors call the text `path`.
    #[doc(hidden)]
    pub fn from_reader(
        path: &Path,
        bytes: impl io::Read + Send + Sync + 'static,
        options: &Options,
    ) -> Result<Self, SheetError> {
        let path = path.to_owned();
        let encoding = options.encoding.as_deref().map(encoding).transpose()?;
        let mut text = Text::new(Box::new(bytes), encoding)
            .map_err(|cause| SheetError::Unreadable { path: path.clone(), cause })?;
        let (header, header_end) = header::find(text.head(), &options.expected, &path)?;
        let other_header_rows = header::rows_above(text.head(), &header);
        text.start_at(header_end);
        let reader = csv::ReaderBuilder::new()
            .delimiter(header.separator)
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(1 << 16)
            .from_reader(text);
        let record = csv::StringRecord::new();
        let mut sheet =
            Self { path, header, other_header_rows, reader, record, first_row_waits: false, line: 0 };
        let mut below = Vec::new();
        while !sheet.first_row_waits && sheet.advance()? {
            let row = Vec::from_iter(sheet.record.iter().map(|cell| clean(cell).to_owned()));
            sheet.first_row_waits = !header::continues_header(&row, below.len(), options.rows_hold_numbers);
            below.extend((!sheet.first_row_waits).then_some(row));
        }
        sheet.header.take_units(&below);
        sheet.other_header_rows.extend(below);
        Ok(sheet)
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The rest of a header that is spread over several rows, from the top.
    #[doc(hidden)]
    pub fn other_header_rows(&self) -> &[Vec<String>] {
        &self.other_header_rows
    }

    /// How much of the file has been read, for a progress bar.
    pub fn bytes_read(&self) -> u64 {
        self.reader.get_ref().file_bytes_read()
    }

    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, SheetError> {
        let found = std::mem::take(&mut self.first_row_waits) || self.advance()?;
        Ok(found.then(|| Row { line: self.line, record: &self.record, raw: self.raw().1 }))
    }

    /// The last record's text, and how many empty lines came before it.
    fn raw(&self) -> (u64, &[u8]) {
        let raw = self.reader.get_ref().row_until(self.reader.position().byte());
        let empty_lines = raw.iter().take_while(|&&byte| byte == b'\n').count();
        let raw = &raw[empty_lines..];
        (empty_lines as u64, raw.strip_suffix(b"\n").unwrap_or(raw))
    }

    fn advance(&mut self) -> Result<bool, SheetError> {
        loop {
            let start = self.reader.position().clone();
            self.reader.get_mut().begin_row(start.byte());
            let outcome = self.reader.read_record(&mut self.record);
            let (empty_lines, raw) = self.raw();
            let line = self.header.line + start.line() + empty_lines;
            let path = || self.path.clone();
            let spans_lines = self.reader.position().line() > start.line() + empty_lines + 1;
            let open_quote = spans_lines && raw.iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
            if open_quote || self.reader.get_ref().row_too_long() {
                return Err(SheetError::EndlessRow { path: path(), line });
            }
            match outcome.map_err(csv::Error::into_kind) {
                Ok(false) => return Ok(false),
                Ok(true) if self.holds_no_data() => {}
                Ok(true) => {
                    self.line = line;
                    return Ok(true);
                }
                Err(csv::ErrorKind::Io(cause)) => return Err(SheetError::Unreadable { path: path(), cause }),
                Err(_) => return Err(SheetError::NotUtf8 { path: path(), line }),
            }
        }
    }

    fn holds_no_data(&self) -> bool {
        let cells = || self.record.iter().map(str::trim);
        let first = cells().next().unwrap_or_default();
        // A data row may start with `#` too, so only a short or otherwise empty row is a comment.
        let is_comment = (first.starts_with('#') || first.starts_with("```"))
            && (self.record.len() < self.header.names.len() || cells().skip(1).all(str::is_empty));
        is_comment || cells().all(str::is_empty) || self.header.is_repeated_by(&self.record)
    }
}

/// A data row. It may have fewer or more cells than the header.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    /// Where the row starts in the file, counting from 1.
    pub line: u64,
    record: &'a csv::StringRecord,
    raw: &'a [u8],
}

impl<'a> Row<'a> {
    /// The trimmed cell, or `""` past the end of the row.
    pub fn cell(&self, column: usize) -> &'a str {
        self.record.get(column).map_or("", clean)
    }

    /// The number of cells, empty ones included.
    pub fn width(&self) -> usize {
        self.record.len()
    }

    /// The row as it stands in the file, without its line end.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.raw).into_owned()
    }
}

/// The csv crate keeps the quotes of a cell that starts with a space, as in `a, "b"`.
fn clean(cell: &str) -> &str {
    let trimmed = cell.trim();
    if trimmed.len() == cell.len() {
        return cell;
    }
    trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(trimmed)
}
