//! Puts one run together from its messages, wherever they are.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use chrono::{DateTime, TimeDelta, Utc};
use gatecast_forecast::PlantKind;

use super::{
    GribProblem,
    grid::interpolate,
    message::{self, Field, Message},
};
use crate::{
    Error, Mapping, SiteLocation, WeatherField, WeatherStep, WeatherValues,
    error::Cause,
    time::{HOUR, utc},
    wind,
};

const USUAL_HUB_HEIGHT_M: f64 = 100.0;

pub(super) struct Run {
    pub model: Arc<str>,
    pub init_at: DateTime<Utc>,
    usual_delay_hours: i64,
    /// When its newest file was written.
    pub written_at: DateTime<Utc>,
    files: BTreeMap<PathBuf, Vec<Message>>,
}

#[derive(Default)]
pub(super) struct Runs(pub BTreeMap<(i64, String), Run>);

impl Runs {
    pub fn add_file(&mut self, path: &Path, mapping: &Mapping) -> Result<(), Error> {
        let written_at = written_at(path).map_err(|error| Cause::unreadable(error).at(path, None))?;
        for message in message::list(path).map_err(|cause| cause.at(path, None))? {
            let (model, usual_delay_hours) = message.model();
            let model = mapping.model.clone().unwrap_or(model);
            let run = self.0.entry((message.init_at, model.clone())).or_insert_with(|| Run {
                model: model.into(),
                init_at: utc(message.init_at),
                usual_delay_hours,
                written_at,
                files: BTreeMap::new(),
            });
            run.written_at = run.written_at.max(written_at);
            run.files.entry(path.to_owned()).or_default().push(message);
        }
        Ok(())
    }
}

pub(super) fn written_at(path: &Path) -> std::io::Result<DateTime<Utc>> {
    Ok(path.metadata()?.modified()?.into())
}

/// A field at one step. Radiation is held as J/m² since its window opened.
struct Sample {
    since: i64,
    by_site: Vec<Option<f64>>,
}

type Samples = BTreeMap<(Field, i64), Sample>;

impl Run {
    fn messages(&self) -> impl Iterator<Item = &Message> {
        self.files.values().flatten()
    }

    fn has(&self, field: Field) -> bool {
        self.messages().any(|message| message.field == field)
    }

    pub fn refuse(&self, problem: GribProblem) -> Error {
        Cause::Grib(problem).at(self.files.keys().next().map_or(Path::new(""), PathBuf::as_path), None)
    }

    pub fn name(&self) -> String {
        format!("{} run {:?}", self.model, self.init_at)
    }

    /// The steps that have instants. ICON-D2's radiation comes more often, and is averaged to them.
    pub fn steps(&self) -> Vec<i64> {
        let instants = self.messages().filter(|message| !message.field.is_radiation());
        let mut steps: BTreeSet<i64> = instants.map(|message| message.valid_at).collect();
        if steps.is_empty() {
            steps = self.messages().map(|message| message.valid_at).collect();
        }
        steps.into_iter().collect()
    }

    /// When the run could first have been used. A file's date is used only if it is within a day of the run: a later
    /// one was copied from an archive.
    pub fn available_at(&self, mapping: &Mapping) -> DateTime<Utc> {
        let given = mapping
            .available_after
            .and_then(|delay| self.init_at.checked_add_signed(TimeDelta::from_std(delay).ok()?));
        let is_live = (self.init_at..self.init_at + TimeDelta::days(1)).contains(&self.written_at);
        given.unwrap_or(if is_live {
            utc(self.written_at.timestamp())
        } else {
            self.init_at + TimeDelta::hours(self.usual_delay_hours)
        })
    }

    /// The level with both components that is nearest the wanted height.
    pub fn wind_height_m(&self, mapping: &Mapping) -> Option<u32> {
        let heights: BTreeSet<u32> = self
            .messages()
            .filter_map(
                |message| if let Field::WindU { height_m } = message.field { Some(height_m) } else { None },
            )
            .collect();
        let wanted = mapping.wind_height_m.unwrap_or(USUAL_HUB_HEIGHT_M);
        let complete = heights.into_iter().filter(|&height_m| self.has(Field::WindV { height_m }));
        complete.min_by_key(|&height_m| (f64::from(height_m) - wanted).abs() as u32)
    }

    /// Why the run cannot give weather for a site, or `None` if it can.
    pub fn lacks(&self, site: &SiteLocation) -> Option<GribProblem> {
        if self.messages().all(|message| message.grid.corners(site.latitude, site.longitude).is_none()) {
            return Some(GribProblem::Outside { run: self.name(), site: site.id.clone() });
        }
        let has_u = self.messages().any(|message| matches!(message.field, Field::WindU { .. }));
        let field = match (site.kind, self.has(Field::Direct), self.has(Field::Diffuse)) {
            (PlantKind::Wind, ..) if self.wind_height_m(&Mapping::default()).is_some() => return None,
            (PlantKind::Wind, ..) if has_u => "v wind at the height of its u wind (VGRD, 100v or V_10M)",
            (PlantKind::Wind, ..) => "u wind at a height above ground (UGRD, 100u or U_10M)",
            (PlantKind::Solar, ..) if self.has(Field::Global) => return None,
            (PlantKind::Solar, true, true) => return None,
            (PlantKind::Solar, true, false) => "diffuse radiation (ASWDIFD_S)",
            (PlantKind::Solar, false, true) => "direct radiation (ASWDIR_S)",
            (PlantKind::Solar, ..) => {
                "mean or accumulated short-wave radiation (DSWRF, ssrd, or ASWDIR_S and ASWDIFD_S)"
            }
        };
        Some(GribProblem::MissingField { run: self.name(), field, site: site.id.clone() })
    }

    pub fn weather(&self, sites: &[&SiteLocation], mapping: &Mapping) -> Result<Vec<WeatherStep>, Error> {
        let height = self.wind_height_m(mapping);
        let samples = self.sample(sites, height)?;
        let (steps, available_at) = (self.steps(), self.available_at(mapping));
        let mut rows = Vec::new();
        for (index, site) in sites.iter().enumerate() {
            let site_id: Arc<str> = site.id.as_str().into();
            for (position, &step) in steps.iter().enumerate() {
                let value = |field| samples.get(&(field, step))?.by_site[index];
                let wind = height.and_then(|height_m| {
                    Some(wind::speed_and_direction(
                        value(Field::WindU { height_m })?,
                        value(Field::WindV { height_m })?,
                    ))
                });
                let radiation = |field| mean_radiation(&samples, field, index, &steps, position);
                let ghi = radiation(Field::Global)
                    .or_else(|| Some(radiation(Field::Direct)? + radiation(Field::Diffuse)?));
                let exact = |field: WeatherField| match field {
                    WeatherField::WindSpeedMs => wind.map(|wind| wind.0),
                    WeatherField::WindDirectionDeg => wind.map(|wind| wind.1),
                    // Packing error can make the difference of two sums slightly negative.
                    WeatherField::GhiWm2 => ghi.map(|ghi| ghi.max(0.0)),
                    _ => value(Field::Plain(field)).map(field.definition().grib.as_ref()?.convert),
                };
                let rounded = |field| exact(field).map(|value| (value * 1e3).round() / 1e3);
                rows.push(WeatherStep {
                    site_id: site_id.clone(),
                    model: self.model.clone(),
                    init_at: self.init_at,
                    available_at,
                    valid_at: utc(step),
                    wind_height_m: height.map(f64::from),
                    values: WeatherValues::from_fn(rounded),
                });
            }
        }
        Ok(rows)
    }

    fn sample(&self, sites: &[&SiteLocation], height: Option<u32>) -> Result<Samples, Error> {
        let mut samples = Samples::new();
        for (path, messages) in &self.files {
            let is_wanted = |message: &&Message| match message.field {
                Field::WindU { height_m } | Field::WindV { height_m } => Some(height_m) == height,
                _ => true,
            };
            let wanted: Vec<&Message> = messages.iter().filter(is_wanted).collect();
            let decoded = message::decode(path, &wanted, |message, values| {
                let is_mean_radiation = message.field.is_radiation() && message.is_mean;
                let scale = if is_mean_radiation { (message.valid_at - message.since) as f64 } else { 1.0 };
                let empty = || Sample { since: message.since, by_site: vec![None; sites.len()] };
                let sample = samples.entry((message.field, message.valid_at)).or_insert_with(empty);
                // One run may come as several cut-outs, each around other sites.
                for (value, site) in
                    sample.by_site.iter_mut().zip(sites).filter(|_| sample.since == message.since)
                {
                    let corners = message.grid.corners(site.latitude, site.longitude);
                    *value =
                        value.or(corners.and_then(|corners| interpolate(values, corners)).map(|v| v * scale));
                }
            });
            decoded.map_err(|cause| cause.at(path, None))?;
        }
        Ok(samples)
    }
}

/// W/m² between a step and the one before. One rule serves GFS, whose window reopens every six hours,
/// and ICON and ECMWF, whose windows open with the run.
fn mean_radiation(
    samples: &Samples,
    field: Field,
    site: usize,
    steps: &[i64],
    position: usize,
) -> Option<f64> {
    let end = steps[position];
    let sample = samples.get(&(field, end))?;
    let start = match position.checked_sub(1) {
        Some(previous) => steps[previous],
        // The first step counts only if its window is no longer than a step.
        None => Some(sample.since)
            .filter(|since| end - since <= steps.get(1).map_or(3 * HOUR, |next| next - end))?,
    };
    let before = if sample.since == start {
        0.0
    } else {
        samples.get(&(field, start)).filter(|earlier| earlier.since == sample.since)?.by_site[site]?
    };
    let joules = sample.by_site[site]? - before;
    (end > start).then(|| joules / (end - start) as f64)
}
