//! Lands files in bronze. All the files of one call land in one commit, or none does.

mod announced;
mod clocks;
mod dark;
mod digests;
mod landing;
pub(crate) mod ledger;
mod rows;
mod telemetry;
mod trading;

use std::path::PathBuf;

use gatecast_intake::{self as intake, Mapping, Plant, Progress, Summary, grib};

pub use self::announced::{import_plans, import_prices};
pub(crate) use self::clocks::Clocks;
use self::digests::Settings;
pub(crate) use self::landing::from_sink;
use self::landing::{Kind, land};
pub(crate) use self::rows::{Origin, Readings};
pub(crate) use self::telemetry::live_reader;
pub use self::telemetry::{import_final_telemetry, import_telemetry, import_telemetry_with};
pub use self::trading::{import_forecasts, import_trades};
use crate::job::Job;
use crate::tables::Weather;
use crate::{Config, Error, Result};

/// Files, and how to read them.
pub struct Files<'a> {
    /// A folder or a zip archive stands for the files in it, by name.
    pub paths: &'a [PathBuf],
    pub mapping: &'a Mapping,
    pub mode: Mode,
    /// In bytes of all the files.
    pub progress: &'a dyn Fn(Progress),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Passes over a file that has landed with this mapping.
    Once,
    /// Lands it again, so that its values prevail over what has landed since.
    Again,
    /// Reads everything, and writes nothing.
    DryRun,
}

/// What came of an import.
#[derive(Debug)]
#[non_exhaustive]
pub struct Import {
    pub files: Vec<Imported>,
    /// About the files together, such as a clock that is off.
    pub warnings: Vec<String>,
}

/// What came of one file, or of the GRIB2 files, which are read together.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
    pub paths: Vec<PathBuf>,
    /// `None` if the file had been imported before, and was passed over.
    pub summary: Option<Summary>,
    /// The first few records, as they were understood.
    pub first_records: Vec<String>,
    /// It was passed over, and only the first release has imported it.
    by_first_release: bool,
}

pub fn import_nwp(job: &Job, files: &Files) -> Result<Import> {
    let sites = job.config.site_locations();
    // A run's fields and steps are spread over many GRIB2 files.
    let (gribs, tables): (Vec<_>, Vec<_>) =
        listed(files.paths)?.into_iter().partition(|path| grib::is_grib(path));
    let mut parts = one_by_one(tables);
    parts.extend((!gribs.is_empty()).then_some(gribs));
    let around_km = job.config.weather.as_ref().and_then(|weather| weather.further.around_km);
    job.retrying(|| {
        let mut clocks = Clocks::new(job.config);
        let kind = Kind {
            settings: Settings::of_assets(job.config),
            read: &|paths, sink| match paths {
                [path] if !grib::is_grib(path) => intake::read_weather(path, files.mapping, &sites, sink),
                _ => grib::read_steps(paths, files.mapping, &sites, around_km, sink),
            },
            pass_over: &|_| {},
            convert: &mut |record, origin, rows| {
                clocks.add_weather(&record);
                rows.push(Weather::new(record, origin.name.clone(), origin.landed_at));
            },
        };
        let imported = land(job, files, &parts, kind)?;
        let mut warnings = clocks.judge_by_new_weather();
        warnings.extend(lacking_further_weather(&imported, files.mapping));
        Ok(Import { files: imported, warnings })
    })
}

/// Such files do not land again unasked, since they would override the corrections that came after them.
fn lacking_further_weather(files: &[Imported], mapping: &Mapping) -> Option<String> {
    let mut paths = files.iter().filter(|file| file.by_first_release).flat_map(|file| &file.paths);
    let path = paths.find(|path| intake::has_further_weather(path, mapping))?;
    Some(format!(
        "an earlier release imported {} without its further weather fields; give --again to add them",
        path.display()
    ))
}

pub fn import_outages(job: &Job, files: &Files) -> Result<Import> {
    let (sites, assets) = (plants(job.config), job.config.known_assets());
    let parts = one_by_one(listed(files.paths)?);
    job.retrying(|| {
        let kind = Kind {
            settings: Settings::of_assets(job.config),
            read: &|paths, sink| intake::read_outages(&paths[0], files.mapping, &sites, &assets, sink),
            pass_over: &|_| {},
            convert: &mut |record, origin, rows| rows.extend(rows::outage_row(job.config, record, origin)),
        };
        Ok(Import { files: land(job, files, &parts, kind)?, warnings: Vec::new() })
    })
}

fn plants(config: &Config) -> Vec<Plant> {
    let plants = config.sites().iter().map(|site| {
        let changes = site.spec.capacity_changes.iter().map(|change| change.capacity_mw);
        Plant {
            site_id: site.id.to_string(),
            capacity_kw: 1e3 * changes.fold(site.spec.capacity_mw, f64::max),
            asset_ids: site.asset_ids().map(str::to_owned).collect(),
        }
    });
    plants.collect()
}

fn one_by_one(paths: Vec<PathBuf>) -> Vec<Vec<PathBuf>> {
    paths.into_iter().map(|path| vec![path]).collect()
}

/// Hidden files, and the lock files that spreadsheets leave, are not part of a folder.
fn listed(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let unreadable = |source| Error::Input { path: path.clone(), source };
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        for entry in path.read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            if intake::is_hidden(&entry.file_name().to_string_lossy()) {
                continue;
            }
            let path = entry.path();
            if path.metadata().map_err(|source| Error::Input { path: path.clone(), source })?.is_file() {
                files.push(path);
            }
        }
        if files.len() == before {
            return Err(unreadable(std::io::Error::other("the folder holds no files")));
        }
        files[before..].sort();
    }
    let unpacked: Vec<_> = files.iter().map(|path| intake::files_in(path)).collect::<Result<_, _>>()?;
    Ok(unpacked.concat())
}
