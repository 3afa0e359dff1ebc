//! Lands measurements, from SCADA or from a settlement meter.

use std::cell::RefCell;
use std::collections::BTreeSet;

use gatecast_intake::feeds::LiveReader;
use gatecast_intake::{KnownAssets, Logger, Measurement, Profile, Signal, TelemetryFiles};
use gatecast_lake::Text;

use super::clocks::{self, Clocks};
use super::digests::Settings;
use super::landing::{Kind, land};
use super::rows::{Origin, Readings};
use super::{Files, Import, listed, one_by_one, plants};
use crate::job::Job;
use crate::{Config, Result};

pub fn import_telemetry(job: &Job, files: &Files) -> Result<Import> {
    import(job, files, false, &Logger::default())
}

/// For a settlement meter. Its power prevails over all but a later final one, and no quality flag removes it.
pub fn import_final_telemetry(job: &Job, files: &Files) -> Result<Import> {
    import(job, files, true, &Logger::default())
}

/// With the settings of `profile` that the mapping of `files` cannot hold.
pub fn import_telemetry_with(job: &Job, files: &Files, profile: &Profile) -> Result<Import> {
    import(job, files, profile.is_final, &profile.logger)
}

/// Reads a feed's records as an import reads a file's.
pub(crate) fn live_reader(config: &Config, profile: Profile) -> LiveReader {
    LiveReader { profile, assets: config.known_assets(), plants: plants(config), two_way: two_way(config) }
}

fn import(job: &Job, files: &Files, is_final: bool, logger: &Logger) -> Result<Import> {
    let (assets, parts) = (job.config.known_assets(), one_by_one(listed(files.paths)?));
    let plants = plants(job.config);
    job.retrying(|| {
        let reader = TelemetryFiles::new(files.mapping, &assets, &plants).with_batteries(two_way(job.config));
        let reader = RefCell::new(reader.with_logger(logger.clone()));
        let (mut clocks, readings) = (Clocks::new(job.config), Readings::new(is_final));
        let (mut impossible, mut with_power) = (Impossible::default(), BTreeSet::new());
        let flags = format!("{}{}", if is_final { "--final" } else { "" }, logger.as_flags());
        let kind = Kind {
            settings: Settings { flags, ..Settings::of_assets(job.config) },
            read: &|paths, sink| reader.borrow_mut().read_measurements(&paths[0], sink),
            pass_over: &|paths| reader.borrow_mut().pass_over(&paths[0]),
            convert: &mut |record, origin, rows| {
                clocks.add_output(&record, origin);
                if record.states_power && !with_power.contains(&record.asset_id) {
                    with_power.insert(record.asset_id.clone());
                }
                if is_final {
                    impossible.add(job.config, &record, origin);
                }
                readings.add(&record, origin, rows);
            },
        };
        let files = land(job, files, &parts, kind)?;
        let mut warnings = clocks.judge_new_output();
        warnings.extend(files.iter().filter_map(clocks::ahead_of_now));
        warnings.extend(taken_for_meters(job.config, &with_power));
        warnings.extend(impossible.warning());
        Ok(Import { files, warnings })
    })
}

/// The assets that measure a battery, each with all the capacity that it measures.
fn two_way(config: &Config) -> KnownAssets {
    let capacities = config.telemetry_ids().filter_map(|id| {
        let asset = config.asset(id).filter(|asset| asset.measures_battery())?;
        let (plant_kw, battery_kw) = config.plant_and_battery_kw(asset);
        Some((id.to_string(), plant_kw + battery_kw))
    });
    capacities.collect()
}

/// Final powers that the plant cannot have had. No later step questions them, so the import does.
#[derive(Default)]
struct Impossible {
    count: usize,
    first: Option<String>,
}

impl Impossible {
    fn add(&mut self, config: &Config, record: &Measurement, origin: &Origin) {
        let Some((asset, kw)) = config.asset(&record.asset_id).zip(record.values[Signal::PowerKw]) else {
            return;
        };
        if !config.plausible(asset, Signal::PowerKw).contains(&kw) {
            self.count += 1;
            self.first.get_or_insert_with(|| {
                format!("{kw} kW for {} on line {} of {}", record.asset_id, record.line, origin.name)
            });
        }
    }

    fn warning(self) -> Option<String> {
        Some(format!(
            "final values that are impossible for the plant's capacity: {}, the first being {}. They count all the \
             same; if they are wrong, import the right ones with --final",
            self.count, self.first?
        ))
    }
}

/// Warns of ids that were read as a site's meter: one turbine's file under its site's id passes every other check.
fn taken_for_meters(config: &Config, ids: &BTreeSet<Text>) -> Option<String> {
    let sites = ids.iter().filter(|id| config.asset(id).is_some_and(|asset| asset.is_beside_assets()));
    let counts_as = "counts as the grid meter's, in place of their sum";
    match Vec::from_iter(sites)[..] {
        [] => None,
        [id] => Some(format!("{id} is a site that lists assets, so any power under its id {counts_as}")),
        [first, ref others @ ..] => Some(format!(
            "{first} and {} more are sites that list assets, so any power under their ids {counts_as}",
            others.len()
        )),
    }
}
