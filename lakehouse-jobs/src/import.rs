//! Lands files in bronze. All the files of one call land in one commit, or none does.

use std::path::{Path, PathBuf};

use gatecast_intake::{
    self as intake, BadRow, Mapping, Progress, Sink, SinkError, SiteKind, SiteLocation, Summary,
};
use gatecast_wire::Quality;
use sha2::{Digest, Sha256};

use crate::job::Job;
use crate::lake::{LakeError, Lane, Row, Text, Time, Write};
use crate::tables::{Outage, Reading, Rejected, Weather};
use crate::{Config, Error, Result};

const STAGED_AT_ONCE: usize = 200_000;

/// What came of one file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
    pub path: PathBuf,
    /// `None` if the file had been imported before, and was passed over.
    pub summary: Option<Summary>,
}

/// Files, and how to read them.
pub struct Files<'a> {
    pub paths: &'a [PathBuf],
    pub mapping: &'a Mapping,
    pub progress: &'a dyn Fn(Progress),
}

/// Where a record came from.
struct Origin {
    name: Text,
    landed_at: Time,
}

pub fn import_telemetry(job: &Job, files: &Files) -> Result<Vec<Imported>> {
    let assets = job.config.known_assets();
    let signals = [
        "power_kw",
        "wind_speed_ms",
        "wind_direction_deg",
        "irradiance_wm2",
        "temperature_c",
        "available",
        "power_limit_kw",
    ]
    .map(Text::from);
    let (good, no_data) = (Text::from(Quality::Good.as_str()), Text::from(Quality::NoData.as_str()));
    let convert = |record: intake::Telemetry, origin: &Origin, rows: &mut Vec<Reading>| {
        let intake::Values {
            power_kw,
            wind_speed_ms,
            wind_direction_deg,
            irradiance_wm2,
            temperature_c,
            available,
            power_limit_kw,
        } = record.values;
        let values = [
            power_kw,
            wind_speed_ms,
            wind_direction_deg,
            irradiance_wm2,
            temperature_c,
            available,
            power_limit_kw,
        ];
        // Power gets a row even when empty, so that silver shows the gap.
        let present =
            signals.iter().zip(values).enumerate().filter(|(index, (_, mean))| *index == 0 || mean.is_some());
        rows.extend(present.map(|(_, (signal, mean))| Reading {
            asset_id: record.asset_id.clone(),
            signal: signal.clone(),
            interval_start: record.interval_start,
            interval_end: record.interval_end,
            mean,
            min: None,
            max: None,
            last: None,
            coverage: if mean.is_some() { 1.0 } else { 0.0 },
            quality: if mean.is_some() { good.clone() } else { no_data.clone() },
            clock_doubtful: false,
            origin: origin.name.clone(),
            spool_epoch: None,
            sequence: record.line.cast_signed(),
            landed_at: origin.landed_at,
        }));
    };
    land(job, files, &convert, &|path, sink| intake::read_telemetry(path, files.mapping, &assets, sink))
}

pub fn import_nwp(job: &Job, files: &Files) -> Result<Vec<Imported>> {
    let sites = site_locations(job.config);
    let convert = |record: intake::Weather, origin: &Origin, rows: &mut Vec<Weather>| {
        rows.push(Weather {
            site_id: record.site_id,
            model: record.model,
            init_at: record.init_at,
            available_at: record.available_at,
            valid_at: record.valid_at,
            wind_speed_ms: record.wind_speed_ms,
            wind_direction_deg: record.wind_direction_deg,
            wind_height_m: record.wind_height_m,
            ghi_wm2: record.ghi_wm2,
            temperature_c: record.temperature_c,
            pressure_hpa: record.pressure_hpa,
            origin: origin.name.clone(),
            landed_at: origin.landed_at,
        });
    };
    land(job, files, &convert, &|path, sink| intake::read_nwp(path, files.mapping, &sites, sink))
}

pub fn import_outages(job: &Job, files: &Files) -> Result<Vec<Imported>> {
    let (sites, assets) = (site_locations(job.config), job.config.known_assets());
    let convert = |record: intake::Outage, origin: &Origin, rows: &mut Vec<Outage>| {
        let asset = record.asset_id.as_ref().and_then(|id| job.config.asset(id));
        rows.extend(asset.map(|asset| asset.site.id.clone()).or(record.site_id).map(|site_id| Outage {
            // A site that is its own asset has no other.
            asset_id:
                record.asset_id.filter(|_| asset.is_some_and(|asset| !asset.site.spec.assets.is_empty())),
            site_id,
            outage_id: record.outage_id.into(),
            kind: record.kind.as_str().into(),
            start_at: record.start,
            end_at: record.end,
            available_mw: record.available_mw,
            cancelled: record.cancelled,
            known_at: record.known_at,
            origin: origin.name.clone(),
            landed_at: origin.landed_at,
        }));
    };
    land(job, files, &convert, &|path, sink| intake::read_outages(path, files.mapping, &sites, &assets, sink))
}

fn site_locations(config: &Config) -> Vec<SiteLocation> {
    let location = |site: &crate::config::Site| SiteLocation {
        id: site.id.to_string(),
        latitude: site.spec.latitude,
        longitude: site.spec.longitude,
        kind: if site.spec.is_solar() { SiteKind::Solar } else { SiteKind::Wind },
        offshore: false,
    };
    config.sites.iter().map(location).collect()
}

type Convert<'a, Record, R> = &'a dyn Fn(Record, &Origin, &mut Vec<R>);
type Read<'a, Record> = &'a dyn Fn(&Path, &mut dyn Sink<Record>) -> Result<Summary, intake::Error>;

fn land<Record, R: Row>(
    job: &Job,
    files: &Files,
    convert: Convert<Record, R>,
    read: Read<Record>,
) -> Result<Vec<Imported>> {
    job.retrying(|| {
        let (table, rejected) = (job.lake.table::<R>()?, job.lake.table::<Rejected>()?);
        let mut good = Staged::new(table.write(job.lake, Lane::Imports)?);
        let mut bad = Staged::new(rejected.write(job.lake, Lane::Imports)?);
        let mut imported = Vec::new();
        let mut in_this_call = Vec::new();
        for path in files.paths {
            let [whole, in_part] = marks(job.config, path, files.mapping)?;
            if in_this_call.contains(&whole)
                || table.mark(&whole)?.is_some()
                || table.mark(&in_part)?.is_some()
            {
                imported.push(Imported { path: path.clone(), summary: None });
                continue;
            }
            let name = path.file_name().unwrap_or_default().to_string_lossy().into();
            let origin = Origin { name, landed_at: job.clock.now() };
            // The bad rows commit first, so an import that was cut short may have landed them.
            let keeps_bad_rows = rejected.mark(&in_part)?.is_none();
            let bad_rows = keeps_bad_rows.then_some(&mut bad);
            let summary =
                read(path, &mut Landing { job, files, origin, convert, good: &mut good, bad: bad_rows })?;
            if summary.bad_rows > 0 {
                bad.write.mark(in_part.clone(), 1);
            }
            good.write.mark(if summary.bad_rows > 0 { in_part } else { whole.clone() }, 1);
            in_this_call.push(whole);
            imported.push(Imported { path: path.clone(), summary: Some(summary) });
        }
        good.flush()?;
        bad.commit(job)?;
        good.commit(job)?;
        job.lake.checkpoint_where_due();
        Ok(imported)
    })
}

/// The names under which a file is remembered: when all of it landed, and when some rows were bad. The
/// second changes with the config's ids, so the file can be imported again once its assets are listed.
fn marks(config: &Config, path: &Path, mapping: &Mapping) -> Result<[String; 2]> {
    let mut hash = Sha256::new();
    std::fs::File::open(path)
        .and_then(|mut file| std::io::copy(&mut file, &mut hash))
        .map_err(|source| Error::Input { path: path.into(), source })?;
    // Keys that are not set are left out, so that a key added later does not make old files look new.
    let mut settings = serde_json::json!(mapping);
    if let Some(settings) = settings.as_object_mut() {
        settings.retain(|_, value| {
            !value.is_null() && *value != serde_json::json!({}) && *value != serde_json::json!([])
        });
    }
    hash.update(settings.to_string());
    let ids = config.sites.iter().flat_map(|site| site.asset_ids().chain([&*site.id]));
    let with_ids = ids.fold(hash.clone(), |hash, id| hash.chain_update(id).chain_update("\n"));
    Ok([hash, with_ids].map(|hash| format!("gatecast.import.{:x}", hash.finalize())))
}

/// Rows on their way into one commit.
struct Staged<'a, R> {
    write: Write<'a>,
    rows: Vec<R>,
    total: usize,
}

impl<'a, R: Row> Staged<'a, R> {
    fn new(write: Write<'a>) -> Self {
        Self { write, rows: Vec::new(), total: 0 }
    }

    fn flush(&mut self) -> Result<(), LakeError> {
        self.write.append(&self.rows)?;
        self.total += self.rows.len();
        self.rows.clear();
        Ok(())
    }

    fn flush_if_full(&mut self, job: &Job) -> Result<(), SinkError> {
        job.check_stop()?;
        if self.rows.len() >= STAGED_AT_ONCE {
            let rest = self.rows.split_off(STAGED_AT_ONCE);
            self.flush()?;
            self.rows.extend(rest);
        }
        Ok(())
    }

    fn commit(mut self, job: &Job) -> Result<()> {
        self.flush()?;
        if self.total > 0 { job.commit(self.write, self.total) } else { Ok(()) }
    }
}

struct Landing<'a, 'w, Record, R> {
    job: &'a Job<'a>,
    files: &'a Files<'a>,
    origin: Origin,
    convert: Convert<'a, Record, R>,
    good: &'a mut Staged<'w, R>,
    bad: Option<&'a mut Staged<'w, Rejected>>,
}

impl<Record, R: Row> Sink<Record> for Landing<'_, '_, Record, R> {
    fn record(&mut self, record: Record) -> Result<(), SinkError> {
        (self.convert)(record, &self.origin, &mut self.good.rows);
        self.good.flush_if_full(self.job)
    }

    fn bad_row(&mut self, row: BadRow) -> Result<(), SinkError> {
        let Some(bad) = &mut self.bad else { return Ok(()) };
        let Origin { name, landed_at } = &self.origin;
        bad.rows.push(Rejected::new(
            name,
            Some(row.line.cast_signed()),
            &row.reason,
            row.text.as_bytes(),
            *landed_at,
        ));
        bad.flush_if_full(self.job)
    }

    fn progress(&mut self, progress: Progress) {
        (self.files.progress)(progress);
    }
}
