//! GRIB2 on latitude-longitude and Lambert grids, interpolated to the sites.
//!
//! A run's fields and steps may be spread over any files, in any order. Radiation needs the step
//! before it, so a run's files are read together.

mod file;
mod further;
mod grid;
mod lambert;
mod message;
mod model;
mod parameter;
mod radiation;
mod run;

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use chrono::{DateTime, Utc};
use file::starts_like_grib;
use run::{Run, Runs};

pub use crate::released::weather::{read_grib as read, watch_grib as watch};
use crate::{
    Error, FeedReport, LandedSince, Mapping, Progress, RunSink, Sink, SinkError, SiteLocation, Summary,
    WeatherField, WeatherStep, error::Cause, ids::Ids, left_out::LeftOut, time::utc,
};

const MAX_FOLDER_DEPTH: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GribProblem {
    #[error(
        "it unpacks to more than the limit of {} MiB; unpack it first, with bunzip2",
        file::MAX_UNPACKED_MIB
    )]
    Compressed,
    #[error("it is GRIB edition 1; convert it with grib_set -s edition=2")]
    Edition1,
    #[error("it is not valid GRIB2, or is cut off: {0}")]
    Damaged(String),
    #[error(
        "its grid (template 3.{template}) is {name}; allowed: regular latitude-longitude or Lambert conformal"
    )]
    Grid { template: u16, name: &'static str },
    #[error(
        "its packing (template 5.{template}) is {name}; allowed: simple, complex or CCSDS. Repack it with grib_set -r -s packingType=grid_simple"
    )]
    Packing { template: u16, name: &'static str },
    #[error("it holds ensemble members; allowed: a deterministic run")]
    Ensemble,
    #[error("it has no wind above ground, 2 m temperature, surface pressure or short-wave radiation")]
    NoUsefulField,
    #[error("the {run} has no {field}, which {site} needs. Give all of a run's files in one command")]
    MissingField { run: String, field: &'static str, site: String },
    #[error("{site} is outside the grid of the {run}")]
    Outside { run: String, site: String },
}

/// Whether a file starts like GRIB, also inside the bzip2 in which ICON is published.
/// False also if it cannot be read, so give such a file to another reader, which will say why.
pub fn is_grib(path: &Path) -> bool {
    path.is_file() && starts_like_grib(path).unwrap_or(false)
}

pub(crate) fn has_further_fields(path: &Path) -> bool {
    let is_further = |message: &message::Message| !further::fields_of(message.field).is_empty();
    message::list(path).is_ok_and(|listing| listing.messages.iter().any(is_further))
}

/// Reads every run in `paths`. A run that serves no site is an error; a site that it misses, a warning.
/// `around_km` is as in [`FurtherWeather`](crate::FurtherWeather).
pub fn read_steps(
    paths: &[PathBuf],
    mapping: &Mapping,
    sites: &[SiteLocation],
    around_km: Option<f64>,
    sink: &mut dyn Sink<WeatherStep>,
) -> Result<Summary, Error> {
    let first_path = paths.first().map_or(Path::new(""), PathBuf::as_path);
    let ids = Ids::new("a wind or solar site", sites.iter().map(|site| site.id.as_str()), mapping);
    let only = mapping
        .site
        .as_deref()
        .map(|id| ids.find(id))
        .transpose()
        .map_err(|cause| cause.at(first_path, None))?;
    let sites = only.map_or(sites, |index| &sites[index..=index]);
    let (mut runs, mut left_out) = (Runs::default(), LeftOut::default());
    paths.iter().try_for_each(|path| runs.add_file(path, mapping, &mut left_out))?;
    runs.drop_those_without_main_fields(&mut left_out);
    if runs.0.is_empty() {
        return Err(Cause::Grib(GribProblem::NoUsefulField).at(first_path, None));
    }
    let mut summary = Summary::default();
    summary.note("format", format!("GRIB2, {} files", paths.len()));
    for (done, run) in (1..).zip(runs.0.values()) {
        let served = served_sites(run, sites, &mut summary.warnings)?;
        let wind =
            run.wind_height_m(mapping).map(|height| format!(", wind at {height} m")).unwrap_or_default();
        let (steps, available_at) = (run.steps().len(), run.available_at(mapping));
        summary.note("run", format!("{}: {steps} steps{wind}, available at {available_at:?}", run.name()));
        summary.warnings.extend(run.mixed_models());
        let absent = run.absent_fields();
        if !absent.is_empty() {
            summary.note("not in the run", absent.join(", "));
        }
        let rows = run.weather(&served, mapping, around_km, &mut left_out)?;
        summary.warnings.extend(gaps(run, &served, &rows));
        for weather in rows {
            summary.count(weather.valid_at, weather.valid_at);
            summary.ids.insert(weather.site_id.clone());
            sink.record(weather).map_err(Error::Sink)?;
        }
        sink.progress(Progress { done, total: runs.0.len() as u64 });
    }
    summary.warnings.extend(left_out.lines());
    Ok(summary)
}

fn served_sites<'a>(
    run: &Run,
    sites: &'a [SiteLocation],
    warnings: &mut Vec<String>,
) -> Result<Vec<&'a SiteLocation>, Error> {
    let served: Vec<&SiteLocation> = sites.iter().filter(|site| run.lacks(site).is_none()).collect();
    let mut problems: Vec<GribProblem> = sites.iter().filter_map(|site| run.lacks(site)).collect();
    if served.is_empty() && !problems.is_empty() {
        problems.sort_by_key(|problem| matches!(problem, GribProblem::Outside { .. }));
        return Err(run.refuse(problems.swap_remove(0)));
    }
    warnings.extend(problems.iter().map(ToString::to_string));
    Ok(served)
}

/// Names the steps at which a site's main field is missing, as when one file of a run is.
fn gaps(run: &Run, sites: &[&SiteLocation], rows: &[WeatherStep]) -> Vec<String> {
    let gap = |site: &&SiteLocation| {
        let (needed, field) = WeatherField::needed_by(site.kind);
        // No step ends at the run's start, so a field that covers a step has no value there.
        let is_due = |row: &WeatherStep| !needed.is_over_step() || row.valid_at > row.init_at;
        let mut missing =
            rows.iter().filter(|row| *row.site_id == *site.id && row.values[needed].is_none() && is_due(row));
        let first = missing.next()?.valid_at;
        Some(format!(
            "the {} has no {field} for {} at {} of {} steps, from {first:?}",
            run.name(),
            site.id,
            1 + missing.count(),
            run.steps().len()
        ))
    };
    sites.iter().filter_map(gap).collect()
}

/// Reads the steps in `folder` that the lake lacks, from runs whose files have not changed for `settle`.
pub fn watch_steps(
    folder: &Path,
    settle: Duration,
    sites: &[SiteLocation],
    around_km: Option<f64>,
    landed: LandedSince<'_>,
    now: DateTime<Utc>,
    sink: &mut dyn RunSink<WeatherStep>,
) -> Result<FeedReport, SinkError> {
    let (mut report, mut runs, mut paths, mapping) =
        (FeedReport::default(), Runs::default(), Vec::new(), Mapping::default());
    if let Err(error) = list_files(folder, 0, &mut paths, &mut report.failures) {
        report.failures.push(Cause::unreadable(error).at(folder, None).to_string());
    }
    let is_settled = |written_at: DateTime<Utc>| {
        settle.is_zero() || (now - written_at).to_std().is_ok_and(|age| age >= settle)
    };
    let mut left_out = LeftOut::default();
    for path in paths {
        match runs.add_file(&path, &mapping, &mut left_out) {
            Err(error)
                if error.is_unreadable() && !is_gone(&path)
                    || run::written_at(&path).is_ok_and(is_settled) =>
            {
                report.failures.push(error.to_string())
            }
            Err(_) => report.notes.push(format!("{} is still being written", path.display())),
            Ok(()) => {}
        }
    }
    runs.drop_those_without_main_fields(&mut left_out);
    let Some(oldest) = runs.0.values().map(|run| run.init_at).min() else { return Ok(report) };
    let landed = landed(oldest)?;
    for (done, run) in (1..).zip(runs.0.values()) {
        sink.progress(Progress { done, total: runs.0.len() as u64 })?;
        if !is_settled(run.written_at) {
            report.notes.push(format!("the {} is still arriving", run.name()));
            continue;
        }
        let last_landed = |site_id: &str| landed.last_step(site_id, &run.model, run.init_at);
        let mut warnings = Vec::new();
        let rows = served_sites(run, sites, &mut warnings).and_then(|mut served| {
            served.retain(|site| last_landed(&site.id) < run.steps().last().copied().map(utc));
            if served.is_empty() {
                return Ok(Vec::new());
            }
            let mut rows = run.weather(&served, &mapping, around_km, &mut left_out)?;
            report.notes.extend(warnings.into_iter().chain(gaps(run, &served, &rows)));
            rows.retain(|row| !landed.holds_step(row));
            Ok(rows)
        });
        match rows {
            Ok(rows) => report.deliver(rows, sink)?,
            Err(error) => report.failures.push(error.to_string()),
        }
    }
    // Files stay in the folder, so a fetch that lands nothing would only repeat these.
    if report.runs > 0 {
        report.notes.extend(left_out.lines());
    }
    Ok(report)
}

/// An unreadable entry may hold weather, so it is reported as a failure. The other entries are still listed.
fn list_files(
    folder: &Path,
    depth: usize,
    paths: &mut Vec<PathBuf>,
    failures: &mut Vec<String>,
) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_partial = crate::archive::is_hidden_or_unfinished(&name);
        // `bunzip2 -k` leaves the archive beside the file.
        let is_unpacked = name.ends_with(".bz2") && path.with_extension("").exists();
        // The root of a disk has this folder, which only the administrator may read.
        if is_partial || is_unpacked || name == "lost+found" {
            continue;
        }
        let listed = path.metadata().and_then(|metadata| {
            if metadata.is_dir() && depth < MAX_FOLDER_DEPTH {
                list_files(&path, depth + 1, paths, failures)?;
            } else if metadata.is_file() && starts_like_grib(&path)? {
                paths.push(path.clone());
            }
            Ok(())
        });
        if let Some(error) = listed.err().filter(|_| !is_gone(&path)) {
            failures.push(Cause::unreadable(error).at(&path, None).to_string());
        }
    }
    Ok(())
}

/// Whatever fills the folder also renames and deletes files in it, at any moment.
fn is_gone(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}
