//! Makes a run's further fields from its messages. They fill the steps that the main fields have, and add none.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::{
    grid::interpolate,
    message::{self, Field, Message},
    parameter::Parameter,
    radiation::step_start,
    run::rounded,
};
use crate::{SiteLocation, WeatherField, WeatherStep, left_out::LeftOut, wind};

const U_10M: Field = Field::WindU { height_m: 10 };
const V_10M: Field = Field::WindV { height_m: 10 };

/// The further fields that a message goes into.
pub(super) fn fields_of(field: Field) -> Vec<WeatherField> {
    match field {
        U_10M | V_10M => vec![WeatherField::WindSpeed10mMs, WeatherField::WindDirection10mDeg],
        Field::Further(parameter) => vec![parameter.field()],
        _ => Vec::new(),
    }
}

pub(super) struct FurtherSamples<'a> {
    sites: &'a [&'a SiteLocation],
    steps: &'a [i64],
    /// Each site's value, by field, time and the start of its window. GFS gives two windows for one time.
    values: BTreeMap<(Field, i64, i64), Vec<Option<f64>>>,
    /// The fields of which a message could be read, so that a gap in them is worth reporting.
    offered: BTreeSet<WeatherField>,
    /// The level of the wind's spread that is nearest the run's wind.
    spread_height_m: Option<u32>,
}

impl<'a> FurtherSamples<'a> {
    pub fn read(
        files: &[(&Path, &[Message])],
        sites: &'a [&'a SiteLocation],
        steps: &'a [i64],
        wind_height_m: Option<u32>,
        left_out: &mut LeftOut,
    ) -> Self {
        let spread_height = |message: &Message| match message.field {
            Field::Further(parameter) => parameter.height_m(),
            _ => None,
        };
        let heights = files.iter().flat_map(|(_, messages)| *messages).filter_map(spread_height);
        let spread_height_m =
            heights.min_by_key(|&height| (wind_height_m.map(|own| own.abs_diff(height)), height));
        let mut samples =
            Self { sites, steps, values: BTreeMap::new(), offered: BTreeSet::new(), spread_height_m };
        let is_wanted = |message: &&Message| {
            !fields_of(message.field).is_empty()
                && steps.contains(&message.valid_at)
                && spread_height(message).is_none_or(|height| Some(height) == spread_height_m)
        };
        for (path, messages) in files {
            let wanted: Vec<&Message> = messages.iter().filter(is_wanted).collect();
            if wanted.is_empty()
                || message::decode(path, &wanted, |one, values| samples.add(one, values)).is_ok()
            {
                continue;
            }
            // One bad message ends the decoding, so the others are tried singly.
            for message in wanted {
                if let Err(cause) = message::decode(path, &[message], |one, values| samples.add(one, values))
                {
                    for field in fields_of(message.field) {
                        left_out.add(field.name(), || format!("of {}: {cause}", path.display()));
                    }
                }
            }
        }
        samples
    }

    fn add(&mut self, message: &Message, values: &[f32]) {
        self.offered.extend(fields_of(message.field));
        let key = (message.field, message.valid_at, message.since);
        let by_site = self.values.entry(key).or_insert_with(|| vec![None; self.sites.len()]);
        for (value, site) in by_site.iter_mut().zip(self.sites) {
            let corners = message.grid.corners(site.latitude, site.longitude);
            *value = value.or_else(|| Some(interpolate(values, corners?)? * message.scale));
        }
    }

    /// `site` and `step` are positions in the lists that it was read with.
    pub fn fill(&self, weather: &mut WeatherStep, site: usize, step: usize, left_out: &mut LeftOut) {
        for &field in &self.offered {
            let value = self.value(field, weather, site, step).map(|value| field.checked(rounded(value)));
            // Models give no sums or maximums at a run's start.
            let covers_step = field.is_over_step() || field == WeatherField::WindGustMs;
            let reason = match value {
                Some(Ok(value)) => {
                    weather.values[field] = Some(value);
                    continue;
                }
                None if covers_step && weather.valid_at <= weather.init_at => continue,
                None => {
                    "a message that it needs is missing, or does not cover the site or the step".to_owned()
                }
                Some(Err(reason)) => reason,
            };
            let WeatherStep { site_id, model, valid_at, .. } = &*weather;
            left_out.add(field.name(), || format!("of {model} for {site_id} at {valid_at:?}: {reason}"));
        }
    }

    fn value(&self, field: WeatherField, weather: &WeatherStep, site: usize, step: usize) -> Option<f64> {
        let at = |field| self.windows(field, site, step).next().map(|(_, value)| value);
        let instant = |parameter| at(Field::Further(parameter));
        let sum = |parameter| self.sum(Field::Further(parameter), site, step);
        let wind_10m = || Some(wind::speed_and_direction(at(U_10M)?, at(V_10M)?));
        match field {
            WeatherField::WindSpeed10mMs => wind_10m().map(|(speed, _)| speed),
            WeatherField::WindDirection10mDeg => wind_10m().map(|(_, direction)| direction),
            WeatherField::WindGustMs => instant(Parameter::GustMs),
            WeatherField::CloudCoverPercent => instant(Parameter::CloudPercent),
            WeatherField::HumidityPercent => instant(Parameter::HumidityPercent).or_else(|| {
                let dew_point_c = instant(Parameter::DewPointK)? - 273.15;
                Some(humidity_percent(weather.values[WeatherField::TemperatureC]?, dew_point_c))
            }),
            WeatherField::PrecipitationMm => sum(Parameter::PrecipitationMm),
            WeatherField::SnowfallCm => sum(Parameter::SnowfallCm).or_else(|| {
                Some(sum(Parameter::LargeScaleSnowfallCm)? + sum(Parameter::ConvectiveSnowfallCm)?)
            }),
            WeatherField::SnowDepthM => instant(Parameter::SnowDepthM).or_else(|| {
                let mass = instant(Parameter::SnowKgm2)?;
                if mass == 0.0 { Some(0.0) } else { Some(mass / instant(Parameter::SnowDensityKgm3)?) }
            }),
            WeatherField::WindSpeedSpreadMs => {
                let height_m = self.spread_height_m?;
                instant(Parameter::SpeedSpread { height_m }).or_else(|| {
                    // To first order, the speed varies as the component along the wind does.
                    let (east, north) =
                        weather.values[WeatherField::WindDirectionDeg]?.to_radians().sin_cos();
                    let (u, v) = (
                        instant(Parameter::USpread { height_m })?,
                        instant(Parameter::VSpread { height_m })?,
                    );
                    Some((u * east).hypot(v * north))
                })
            }
            // Standard deviations cannot be subtracted, so only a window of exactly one step serves.
            WeatherField::GhiSpreadWm2 => self
                .windows(Field::Further(Parameter::RadiationSpreadJm2), site, step)
                .find(|&(since, _)| step_start(self.steps, step, since) == Some(since))
                .map(|(since, joules)| joules / (self.steps[step] - since) as f64),
            WeatherField::WindSpeedMs
            | WeatherField::WindDirectionDeg
            | WeatherField::GhiWm2
            | WeatherField::TemperatureC
            | WeatherField::PressureHpa => None,
        }
    }

    /// The start and value of each window that ends at a step, the shortest first.
    fn windows(&self, field: Field, site: usize, step: usize) -> impl Iterator<Item = (i64, f64)> {
        let end = self.steps[step];
        let windows = self.values.range((field, end, i64::MIN)..=(field, end, end)).rev();
        windows.filter_map(move |(&(_, _, since), by_site)| Some((since, by_site[site]?)))
    }

    /// What a running sum gained since the step before.
    fn sum(&self, field: Field, site: usize, step: usize) -> Option<f64> {
        self.windows(field, site, step).find_map(|(since, total)| {
            let start = step_start(self.steps, step, since)?;
            let before = if since == start { 0.0 } else { self.values.get(&(field, start, since))?[site]? };
            // Packing error can make the difference of two sums slightly negative.
            Some((total - before).max(0.0))
        })
    }
}

/// Relative to water, by the Magnus formula with the constants of Alduchov and Eskridge (1996).
fn humidity_percent(temperature_c: f64, dew_point_c: f64) -> f64 {
    let log_pressure = |celsius: f64| 17.625 * celsius / (243.04 + celsius);
    100.0 * (log_pressure(dew_point_c) - log_pressure(temperature_c)).exp()
}
