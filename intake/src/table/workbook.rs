//! One sheet of a workbook as rows.
//!
//! The sheet is written out as CSV, so that its header, titles and empty rows are found as in any text. The cells of
//! the rows that remain keep their types, so a number or a date is never read by a decimal mark or a date order.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufReader, Cursor, Read},
    path::Path,
};

use calamine::{Data, DataRef, Ods, Range, Reader, SheetType, SheetVisible, Sheets, Xls, Xlsb, Xlsx};
use chrono::NaiveDate;
use gatecast_files::sheet::{Options, Sheet, fold};

use super::{Cell, Headers, records::Records};
use crate::{
    Error,
    archive::{ZIP, damaged, first_bytes, from_reading, is_workbook, open_zip},
    error::{Cause, listed},
    time::Written,
};

pub(super) const OLD_WORKBOOK: &[u8] = b"\xd0\xcf\x11\xe0";
/// A workbook is read into memory.
const MAX_UNPACKED_BYTES: u64 = 512 << 20;
const MAX_CELLS: usize = 20_000_000;

type Workbook = Sheets<BufReader<File>>;

pub(super) struct Worksheet {
    pub name: String,
    pub headers: Headers,
    pub records: Records,
}

/// The sheet that is `named`, or else the only visible one that has several of the expected columns.
pub(super) fn read(
    path: &Path,
    file: &Path,
    named: Option<&str>,
    options: &Options,
) -> Result<Worksheet, Error> {
    let refuse = |cause: Cause| cause.at(path, None);
    let mut workbook = open(file).map_err(refuse)?;
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let all = listed(sheets.iter().map(|sheet| &*sheet.name));
    sheets.retain(|sheet| match named {
        Some(name) => sheet.name.to_lowercase() == name.to_lowercase(),
        None => sheet.visible == SheetVisible::Visible,
    });
    if let (Some(name), true) = (named, sheets.is_empty()) {
        return Err(refuse(Cause::Format(format!("no sheet is called {name:?}. The sheets are {all}"))));
    }
    let expected: HashSet<String> = options.expected.iter().map(|name| fold(name)).collect();
    let (mut best, mut best_known, mut candidates) = (None, 0, Vec::new());
    for sheet in sheets {
        check_extent(&mut workbook, &sheet.name).map_err(refuse)?;
        let cells = workbook.worksheet_range(&sheet.name).map_err(|error| refuse(damaged(error)))?;
        let Some((headers, records)) = rows(path, &cells, options)? else { continue };
        let known = headers.main.names.iter().filter(|name| expected.contains(&fold(name))).count();
        if best.is_none() || known > best_known {
            (best, best_known) = (Some(Worksheet { name: sheet.name.clone(), headers, records }), known);
        }
        candidates.push((sheet.name, known));
    }
    // One month's sheet may lack a column that the next has.
    candidates.retain(|(_, known)| *known == best_known || *known >= 2);
    let equals = Vec::from_iter(candidates.into_iter().map(|(name, _)| name));
    if let [first, _, ..] = &equals[..] {
        let (sheets, example) = (listed(equals.iter().map(String::as_str)), path.join(first));
        return Err(refuse(Cause::Format(format!(
            "the sheets {sheets} could each hold the data; name each one that does, as in '{}'",
            example.display()
        ))));
    }
    best.ok_or_else(|| refuse(Cause::NoRows))
}

fn too_many_cells() -> Cause {
    Cause::TooLarge(format!("a sheet spans over {MAX_CELLS} cells"))
}

/// A sheet is read as a full rectangle, so one stray cell far below the data could take gigabytes.
fn check_extent(workbook: &mut Workbook, sheet: &str) -> Result<(), Cause> {
    let mut extent = None::<[(u32, u32); 2]>;
    let mut see = |cell: calamine::Cell<DataRef>| {
        if *cell.get_value() != DataRef::Empty {
            let (row, column) = cell.get_position();
            let [first, last] = extent.get_or_insert([(row, column); 2]);
            (*first, *last) =
                ((first.0.min(row), first.1.min(column)), (last.0.max(row), last.1.max(column)));
        }
    };
    match workbook {
        Sheets::Xlsx(book) => {
            let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
            std::iter::from_fn(|| cells.next_cell().transpose())
                .try_for_each(|cell| cell.map(&mut see))
                .map_err(damaged)?;
        }
        Sheets::Xlsb(book) => {
            let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
            std::iter::from_fn(|| cells.next_cell().transpose())
                .try_for_each(|cell| cell.map(&mut see))
                .map_err(damaged)?;
        }
        // These were read whole when they were opened.
        Sheets::Xls(_) | Sheets::Ods(_) => {}
    }
    let cells = |[first, last]: [(u32, u32); 2]| {
        (u64::from(last.0 - first.0) + 1) * (u64::from(last.1 - first.1) + 1)
    };
    if extent.map_or(0, cells) > MAX_CELLS as u64 { Err(too_many_cells()) } else { Ok(()) }
}

fn open(file: &Path) -> Result<Workbook, Cause> {
    let too_large =
        || Cause::TooLarge(format!("the workbook unpacks to over {} MiB", MAX_UNPACKED_BYTES >> 20));
    let reader = BufReader::new(File::open(file).map_err(Cause::unreadable)?);
    if !first_bytes(file)?.starts_with(ZIP) {
        if file.metadata().map_err(Cause::unreadable)?.len() > MAX_UNPACKED_BYTES {
            return Err(too_large());
        }
        return Xls::new(reader).map(Sheets::Xls).map_err(damaged);
    }
    let mut zip = open_zip(file)?;
    if !is_workbook(&zip) {
        return Err(Cause::Archive);
    }
    // The sizes that it states are not trusted.
    let mut room = MAX_UNPACKED_BYTES;
    for index in 0..zip.len() {
        let mut member = zip.by_index(index).map_err(damaged)?.take(room + 1);
        let bytes = io::copy(&mut member, &mut io::sink()).map_err(|error| from_reading(&error))?;
        room = room.checked_sub(bytes).ok_or_else(too_large)?;
    }
    match ["xl/workbook.bin", "content.xml"].map(|name| zip.index_for_name(name).is_some()) {
        [true, _] => Xlsb::new(reader).map(Sheets::Xlsb).map_err(damaged),
        [_, true] => Ods::new(reader).map(Sheets::Ods).map_err(damaged),
        _ => Xlsx::new(reader).map(Sheets::Xlsx).map_err(damaged),
    }
}

/// `None` for a sheet with no rows below its header.
fn rows(path: &Path, cells: &Range<Data>, options: &Options) -> Result<Option<(Headers, Records)>, Error> {
    let Some((top, _)) =
        cells.start().filter(|_| cells.used_cells().any(|(.., cell)| !cell.to_string().trim().is_empty()))
    else {
        return Ok(None);
    };
    if cells.width() * cells.height() > MAX_CELLS {
        return Err(too_many_cells().at(path, None));
    }
    let mut text = String::from("sep=,\n");
    for row in cells.rows() {
        let quoted =
            |data| with_cell(data, |cell| format!("\"{}\"", as_one_line(&cell.text()).replace('"', "\"\"")));
        text += &Vec::from_iter(row.iter().map(quoted)).join(",");
        text.push('\n');
    }
    let options = Options { encoding: None, ..options.clone() };
    let mut sheet = Sheet::from_reader(path, Cursor::new(text), &options).map_err(Error::Sheet)?;
    // The text's first line is the separator's.
    let row_number = |line: u64| line - 1 + u64::from(top);
    let (mut headers, mut records) = (Headers::of(&sheet), Records::default());
    headers.main.line = row_number(headers.main.line);
    while let Some(row) = sheet.next_row().map_err(Error::Sheet)? {
        let filled = (0..).zip(&cells[row.line as usize - 2]).filter(|(_, data)| **data != Data::Empty);
        filled.for_each(|(column, data)| with_cell(data, |cell| records.push(column, cell)));
        records.end_row(row_number(row.line), 0..0).map_err(|name| damaged(name).at(path, None))?;
    }
    Ok((records.row_count() > 0).then_some((headers, records)))
}

/// A cell's text may wrap, and may be longer than any name or value.
fn as_one_line(text: &str) -> String {
    text.chars().take(256).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

fn with_cell<T>(data: &Data, read: impl FnOnce(Cell<'_>) -> T) -> T {
    match data {
        Data::Int(number) => read(Cell::Number(*number as f64)),
        Data::Float(number) => read(Cell::Number(*number)),
        // A time of day, which goes with a column of dates. 24:00 is the day's end.
        Data::DateTime(time) if (0.0..=1.0).contains(&time.as_f64()) => {
            let seconds = (time.as_f64() * 86_400.0).round() as u32;
            read(Cell::Text(&format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)))
        }
        Data::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            let seconds =
                3600 * i64::from(hour) + 60 * i64::from(minute) + i64::from(second) + i64::from(milli >= 500);
            let midnight = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into())
                .map(|date| date.and_time(Default::default()));
            let written = midnight
                .map(|midnight| Written { wall: midnight.and_utc().timestamp() + seconds, offset: None });
            read(written.map_or(Cell::Number(time.as_f64()), Cell::Time))
        }
        // OpenDocument writes a time of day as PT10H30M00S.
        Data::DurationIso(text) => {
            read(Cell::Text(&text.replace(['P', 'T', 'S'], "").replace(['H', 'M'], ":")))
        }
        Data::String(text) | Data::DateTimeIso(text) => read(Cell::Text(&as_one_line(text))),
        Data::Bool(_) | Data::Error(_) | Data::Empty => read(Cell::Text(&data.to_string())),
    }
}
