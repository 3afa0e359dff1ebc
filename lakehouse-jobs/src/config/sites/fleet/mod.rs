//! `[fleet]`: sites and assets from a company's spreadsheets.
//!
//! Rows are merged into the `[[site]]` entries before those are checked, so there is one validation. Its problems
//! are then moved back to the rows and columns that the values came from.

mod cells;
mod columns;
mod keys;
mod merge;
mod origins;

use std::path::{Path, PathBuf};

use gatecast_files::config::{self, ConfigError, MAX_CONFIG_BYTES, Problems};
use gatecast_files::number::DecimalMark;
use gatecast_files::sheet::{self, Options, SheetError};
use serde::{Deserialize, Serialize};

use self::origins::Origins;
use super::SiteEntry;

const MOST_ROWS: usize = 200_000;
const MOST_COLUMNS: usize = 500;
const MOST_BYTES: u64 = 4 * MAX_CONFIG_BYTES;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct FleetEntry {
    sites_file: Option<PathBuf>,
    assets_file: Option<PathBuf>,
    encoding: Option<String>,
    decimal: Option<DecimalMark>,
}

/// What a sheet lists. One of sites may also have a row for each asset.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Listing {
    Sites,
    Assets,
}

/// A sheet's text. It can be sent to a machine that lacks the file.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Sheet {
    /// As the config names it.
    file: String,
    listing: Listing,
    separator: u8,
    header_row: u64,
    names: Vec<String>,
    units: Vec<String>,
    /// Each with its line in the file.
    rows: Vec<(u64, Vec<String>)>,
}

impl Sheet {
    /// The sheets that a config names.
    pub(crate) fn all_of(config_path: &Path) -> Result<Vec<Self>, ConfigError> {
        #[derive(Deserialize)]
        struct FleetOnly {
            fleet: Option<FleetEntry>,
        }
        let (folder, mut problems) =
            (config_path.parent().unwrap_or(Path::new("")), Problems::new(config_path));
        let fleet = config::load::<FleetOnly>(config_path)?.fleet;
        let sheets = fleet.and_then(|fleet| fleet.read(folder, &mut problems));
        problems.finish().map(|()| sheets.unwrap_or_default())
    }
}

impl FleetEntry {
    fn files(&self) -> impl Iterator<Item = (&'static str, Listing, &PathBuf)> {
        let sites = self.sites_file.iter().map(|file| ("fleet.sites_file", Listing::Sites, file));
        sites.chain(self.assets_file.iter().map(|file| ("fleet.assets_file", Listing::Assets, file)))
    }

    pub(in crate::config) fn paths(&self, folder: &Path) -> Vec<PathBuf> {
        self.files().map(|(.., file)| folder.join(file)).collect()
    }

    /// `None` if any of its sheets cannot be read.
    pub(in crate::config) fn read(&self, folder: &Path, problems: &mut Problems) -> Option<Vec<Sheet>> {
        if self.files().next().is_none() {
            problems.add("fleet", "names no sheet; set sites_file, assets_file or both");
        }
        if let Some(Err(error)) = self.encoding.as_deref().map(sheet::check_encoding) {
            problems.add("fleet.encoding", format!("is not usable: {error}"));
            return None;
        }
        let read = |(key, listing, file): (&str, Listing, &PathBuf)| {
            self.read_one(folder, file, listing).map_err(|problem| problems.add(key, problem)).ok()
        };
        let sheets: Vec<_> = self.files().map(read).collect();
        sheets.into_iter().collect()
    }

    fn read_one(&self, folder: &Path, file: &Path, listing: Listing) -> Result<Sheet, String> {
        let unusable = |error| match error {
            SheetError::NotUtf8 { .. } => format!(
                "is not usable: {error}; save it as \"CSV UTF-8\", or set encoding = \"windows-1252\""
            ),
            _ => format!("is not usable: {error}"),
        };
        let mut options = Options::expecting(keys::usual_headers());
        options.encoding.clone_from(&self.encoding);
        let mut reader = sheet::Sheet::open(folder.join(file), &options).map_err(unusable)?;
        let header = reader.header().clone();
        let mut rows = Vec::new();
        while let Some(row) = reader.next_row().map_err(unusable)? {
            let width =
                (0..row.width()).rfind(|column| !row.cell(*column).is_empty()).map_or(0, |last| last + 1);
            rows.push((row.line, (0..width).map(|column| row.cell(column).to_owned()).collect()));
            if rows.len() > MOST_ROWS || width > MOST_COLUMNS || reader.bytes_read() > MOST_BYTES {
                let mib = MOST_BYTES >> 20;
                return Err(format!(
                    "is too large; allowed: up to {MOST_ROWS} rows, {MOST_COLUMNS} columns and {mib} MiB"
                ));
            }
        }
        if rows.is_empty() {
            return Err("has no rows below its header".into());
        }
        let sheet::Header { names, units, line: header_row, separator } = header;
        Ok(Sheet { file: file.display().to_string(), listing, separator, header_row, names, units, rows })
    }

    /// Adds what the sheets say to `sites`. New sites and assets go last, so the config's own keep their places.
    pub(in crate::config) fn merge(&self, sheets: Option<Vec<Sheet>>, sites: &mut Vec<SiteEntry>) -> Origins {
        match sheets {
            Some(sheets) => merge::merge(&sheets, self.decimal, sites),
            None => Origins::of_unread_sheets(),
        }
    }
}
