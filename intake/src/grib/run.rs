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
    further::{self, FurtherSamples},
    grid::interpolate,
    message::{self, Field, Message},
    radiation::{self, Sample, Samples},
};
use crate::{
    Error, Extras, Mapping, SiteLocation, WeatherField, WeatherStep, WeatherValues, around, error::Cause,
    left_out::LeftOut, time::utc, wind,
};

const USUAL_HUB_HEIGHT_M: f64 = 100.0;

pub(super) struct Run {
    pub model: Arc<str>,
    pub init_at: DateTime<Utc>,
    usual_delay_hours: i64,
    /// When its newest file was written.
    pub written_at: DateTime<Utc>,
    /// The messages of the main fields. They alone decide the run's steps, and which sites it serves.
    files: BTreeMap<PathBuf, Vec<Message>>,
    further_files: BTreeMap<PathBuf, Vec<Message>>,
}

#[derive(Default)]
pub(super) struct Runs(pub BTreeMap<(i64, String), Run>);

impl Runs {
    pub fn add_file(&mut self, path: &Path, mapping: &Mapping, left_out: &mut LeftOut) -> Result<(), Error> {
        let written_at = written_at(path).map_err(|error| Cause::unreadable(error).at(path, None))?;
        let listing = message::list(path).map_err(|cause| cause.at(path, None))?;
        for (field, problem) in listing.unusable {
            left_out.add(field.name(), || format!("of {}: {problem}", path.display()));
        }
        for message in listing.messages {
            let (model, usual_delay_hours) = message.producer.model(&message.grid);
            let model = mapping.model.clone().unwrap_or(model);
            let run = self.0.entry((message.init_at, model.clone())).or_insert_with(|| Run {
                model: model.into(),
                init_at: utc(message.init_at),
                usual_delay_hours,
                written_at,
                files: BTreeMap::new(),
                further_files: BTreeMap::new(),
            });
            run.written_at = run.written_at.max(written_at);
            let files = match message.field {
                Field::Further(_) => &mut run.further_files,
                _ => {
                    // Under `--model`, a further message of another centre may have come first.
                    if run.files.is_empty() {
                        run.usual_delay_hours = usual_delay_hours;
                    }
                    &mut run.files
                }
            };
            files.entry(path.to_owned()).or_default().push(message);
        }
        Ok(())
    }

    /// Further fields alone do not make a run.
    pub fn drop_those_without_main_fields(&mut self, left_out: &mut LeftOut) {
        for (_, run) in self.0.extract_if(.., |_, run| run.files.is_empty()) {
            left_out.add("further weather", || format!("of the {}, which has no other fields", run.name()));
        }
    }
}

pub(super) fn written_at(path: &Path) -> std::io::Result<DateTime<Utc>> {
    Ok(path.metadata()?.modified()?.into())
}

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

    /// A warning if `--model` has put several models' fields into this run.
    pub fn mixed_models(&self) -> Option<String> {
        let models: BTreeSet<_> =
            self.messages().map(|message| message.producer.model(&message.grid).0).collect();
        (models.len() > 1).then(|| {
            let models = Vec::from_iter(models).join(" and ");
            format!("the {} mixes {models}; leave out --model, or import each model by itself", self.name())
        })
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
            (PlantKind::Solar, ..) if self.has(Field::Global) || self.has(Field::GlobalAtInstant) => {
                return None;
            }
            (PlantKind::Solar, true, true) => return None,
            (PlantKind::Solar, true, false) => "diffuse radiation (ASWDIFD_S)",
            (PlantKind::Solar, false, true) => "direct radiation (ASWDIR_S)",
            (PlantKind::Solar, ..) => "short-wave radiation (DSWRF, ssrd, or ASWDIR_S and ASWDIFD_S)",
        };
        Some(GribProblem::MissingField { run: self.name(), field, site: site.id.clone() })
    }

    /// The further fields for which the run has no message.
    pub fn absent_fields(&self) -> Vec<&'static str> {
        let messages = self.messages().chain(self.further_files.values().flatten());
        let present: BTreeSet<_> = messages.flat_map(|message| further::fields_of(message.field)).collect();
        WeatherField::further().filter(|field| !present.contains(field)).map(WeatherField::name).collect()
    }

    pub fn weather(
        &self,
        sites: &[&SiteLocation],
        mapping: &Mapping,
        around_km: Option<f64>,
        left_out: &mut LeftOut,
    ) -> Result<Vec<WeatherStep>, Error> {
        let (height, steps, available_at) =
            (self.wind_height_m(mapping), self.steps(), self.available_at(mapping));
        // Each site is followed by the points around it.
        let points: Vec<_> = sites.iter().map(|site| around::points(site, around_km)).collect();
        let mut places = Vec::new();
        for (site, points) in sites.iter().zip(&points) {
            places.push((site.latitude, site.longitude));
            places.extend(points.iter().map(|point| (point.latitude, point.longitude)));
        }
        let samples = self.sample(&places, height)?;
        let files = self.files.iter().chain(&self.further_files);
        let files: Vec<_> = files.map(|(path, messages)| (path.as_path(), messages.as_slice())).collect();
        let further = FurtherSamples::read(&files, sites, &steps, height, left_out);
        let (mut rows, mut place) = (Vec::new(), 0);
        for (index, (site, points)) in sites.iter().zip(&points).enumerate() {
            let site_id: Arc<str> = site.id.as_str().into();
            let (needed, _) = WeatherField::needed_by(site.kind);
            let grid_north_deg = self.grid_north_deg(site);
            for (position, &step) in steps.iter().enumerate() {
                let values_at = |place| main_values(&samples, height, place, &steps, position);
                let mut weather = WeatherStep {
                    site_id: site_id.clone(),
                    model: self.model.clone(),
                    init_at: self.init_at,
                    available_at,
                    valid_at: utc(step),
                    wind_height_m: height.map(f64::from),
                    values: values_at(place),
                    extras: Extras::default(),
                };
                further.fill(&mut weather, index, position, left_out);
                // Only now, since the wind's spread is given along the grid too.
                for field in [WeatherField::WindDirectionDeg, WeatherField::WindDirection10mDeg] {
                    if let Some((direction_deg, north_deg)) = weather.values[field].zip(grid_north_deg) {
                        weather.values[field] = Some(rounded((direction_deg + north_deg).rem_euclid(360.0)));
                    }
                }
                for (point, place) in points.iter().zip(place + 1..) {
                    match values_at(place)[needed] {
                        Some(value) => weather.extras.insert(&point.name, value),
                        // The site's own gap is reported.
                        None if weather.values[needed].is_none() => {}
                        None => left_out.add(&point.name, || {
                            format!("of {} for {site_id}: the point is outside the grid", self.model)
                        }),
                    }
                }
                rows.push(weather);
            }
            place += 1 + points.len();
        }
        Ok(rows)
    }

    /// The bearing of the wind's v component at a site, where that is not true north.
    fn grid_north_deg(&self, site: &SiteLocation) -> Option<f64> {
        let mut grids = self.messages().filter(|message| matches!(message.field, Field::WindV { .. }));
        let wind = grids.find(|message| message.grid.corners(site.latitude, site.longitude).is_some())?;
        wind.grid.north_deg(site.longitude)
    }

    /// `places` are latitudes and longitudes.
    fn sample(&self, places: &[(f64, f64)], height: Option<u32>) -> Result<Samples, Error> {
        let mut samples = Samples::new();
        for (path, messages) in &self.files {
            let is_wanted = |message: &&Message| match message.field {
                Field::WindU { height_m } | Field::WindV { height_m } => Some(height_m) == height,
                _ => true,
            };
            let wanted: Vec<&Message> = messages.iter().filter(is_wanted).collect();
            let decoded = message::decode(path, &wanted, |message, values| {
                let empty = || Sample { since: message.since, by_place: vec![None; places.len()] };
                let sample = samples.entry((message.field, message.valid_at)).or_insert_with(empty);
                // One run may come as several cut-outs, each around other sites.
                for (value, &(latitude, longitude)) in
                    sample.by_place.iter_mut().zip(places).filter(|_| sample.since == message.since)
                {
                    let corners = message.grid.corners(latitude, longitude);
                    *value = value.or_else(|| Some(interpolate(values, corners?)? * message.scale));
                }
            });
            decoded.map_err(|cause| cause.at(path, None))?;
        }
        Ok(samples)
    }
}

/// The main fields at one place and step.
fn main_values(
    samples: &Samples,
    height: Option<u32>,
    place: usize,
    steps: &[i64],
    position: usize,
) -> WeatherValues {
    let value = |field| samples.get(&(field, steps[position]))?.by_place[place];
    let wind = height.and_then(|height_m| {
        Some(wind::speed_and_direction(value(Field::WindU { height_m })?, value(Field::WindV { height_m })?))
    });
    let ghi = radiation::ghi_wm2(samples, place, steps, position);
    let exact = |field: WeatherField| match field {
        WeatherField::WindSpeedMs => wind.map(|wind| wind.0),
        WeatherField::WindDirectionDeg => wind.map(|wind| wind.1),
        // Packing error can make the difference of two sums slightly negative.
        WeatherField::GhiWm2 => ghi.map(|ghi| ghi.max(0.0)),
        _ => value(Field::Plain(field)).map(field.definition().grib.as_ref()?.convert),
    };
    WeatherValues::from_fn(|field| exact(field).map(rounded))
}

pub(super) fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}
