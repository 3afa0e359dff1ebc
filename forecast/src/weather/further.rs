//! Weather beyond the fields of a [`WeatherPoint`](super::fields::WeatherPoint): any named number, of the site or
//! of a place near it. Training finds out which of it helps, so nothing here knows what most fields mean.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::fields::{Field, Values, WeatherRun};
use super::grid::{Grid, LONGEST_STEP_S, reach, steps_s, values_by_time};
use crate::plant::kind::PlantKind;
use crate::site::Site;
use crate::time::HOUR_S;

// The fields that physics reads. The first two are sums over a step, and are kept as rates per hour.
pub(crate) const PRECIPITATION_MM: &str = "precipitation_mm";
pub(crate) const SNOWFALL_CM: &str = "snowfall_cm";
pub(crate) const SNOW_DEPTH_M: &str = "snow_depth_m";
pub(crate) const HUMIDITY_PERCENT: &str = "humidity_percent";

/// A neighbour's field is named `<field>@<site id>`.
const OF_SITE: char = '@';
/// Keeps squares and their sums finite in single precision.
const LARGEST_VALUE: f64 = 1e12;
/// What vendors write for no value.
const MISSING_MARKS: [f64; 6] = [-999.0, -999.9, -9999.0, -99999.0, 9999.0, 99999.0];

/// The further fields of one weather run.
#[derive(Clone, Debug, PartialEq)]
pub struct FurtherRun {
    pub(crate) model: String,
    pub(crate) init_at: DateTime<Utc>,
    pub(crate) available_at: DateTime<Utc>,
    fields: Vec<HourlyField>,
}

/// Values at whole hours from the Unix epoch. NaN is missing.
#[derive(Clone, Debug, PartialEq)]
struct HourlyField {
    name: Arc<str>,
    first_hour: i64,
    values: Vec<f32>,
}

impl FurtherRun {
    /// For the fields that came with `run`. It has none yet.
    pub fn of(run: &WeatherRun) -> Self {
        Self {
            model: run.model.clone(),
            init_at: run.init_at,
            available_at: run.available_at,
            fields: Vec::new(),
        }
    }

    /// Adds a field from its values by valid time, in order. A name that ends in `_deg` is a direction.
    pub fn add(&mut self, name: &str, values: &[(DateTime<Utc>, f64)]) {
        let reach = reach(self.available_at);
        let usable = values.iter().filter(|(at, value)| {
            reach.contains(at) && value.abs() < LARGEST_VALUE && !MISSING_MARKS.contains(value)
        });
        let mut points: Vec<_> = usable.map(|(at, value)| (at.timestamp(), *value as f32)).collect();
        points.dedup_by_key(|point| point.0);
        if let Some(stem) = name.strip_suffix("_deg") {
            for (part, of_angle) in [("east", f32::sin as fn(f32) -> f32), ("north", f32::cos)] {
                let parts: Vec<_> =
                    points.iter().map(|(at, deg)| (*at, of_angle(deg.to_radians()))).collect();
                self.add_points(&format!("{stem}_{part}"), &parts);
            }
            return;
        }
        if [PRECIPITATION_MM, SNOWFALL_CM].contains(&name) {
            // An hour's rate is that of the whole step around it.
            let rates = points.iter().zip(steps_s(&points)).flat_map(|(&(end, sum), step_s)| {
                let hours_back = (0..(step_s / HOUR_S).max(1)).rev();
                hours_back.map(move |back| (end - back * HOUR_S, sum * HOUR_S as f32 / step_s as f32))
            });
            points = rates.collect();
        }
        self.add_points(name, &points);
    }

    /// What the sites near `site` may learn from one of its runs.
    pub fn for_neighbours(site: &Site, run: &WeatherRun) -> Self {
        // The wind's components are in m/s, so that a direction counts for little in a calm.
        let fields: &[(&str, Option<Field>)] = match site.kind() {
            PlantKind::Wind => &[
                ("wind_speed_ms", None),
                ("wind_from_east_ms", Some(Field::WindFromEast)),
                ("wind_from_north_ms", Some(Field::WindFromNorth)),
            ],
            PlantKind::Solar => &[("ghi_wm2", None)],
        };
        let (mut further, by_time) = (Self::of(run), values_by_time(site, run));
        for (name, component) in fields {
            let value = |(at, values): &(i64, Values)| {
                let part = component.map_or(Some(1.0), |field| values.get(field))?;
                Some((*at, (part * values.get(Field::Resource)?) as f32))
            };
            let points: Vec<_> = by_time.iter().filter_map(value).collect();
            further.add_points(&format!("{name}{OF_SITE}{}", site.id), &points);
        }
        further
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Finer points are averaged over the hour that ends at each mark, and coarser ones are joined by lines.
    fn add_points(&mut self, name: &str, points: &[(i64, f32)]) {
        let (Some(first), Some(last)) = (points.first(), points.last()) else { return };
        let first_hour = (first.0 + HOUR_S - 1).div_euclid(HOUR_S);
        let values = (first_hour..=last.0.div_euclid(HOUR_S)).map(|hour| {
            let at = hour * HOUR_S;
            let next = points.partition_point(|point| point.0 <= at);
            let within = &points[points.partition_point(|point| point.0 <= at - HOUR_S).min(next)..next];
            if !within.is_empty() {
                return within.iter().map(|point| point.1).sum::<f32>() / within.len() as f32;
            }
            match next.checked_sub(1).map(|before| points[before]).zip(points.get(next)) {
                Some((from, to)) if to.0 - from.0 <= LONGEST_STEP_S => {
                    from.1 + (to.1 - from.1) * (at - from.0) as f32 / (to.0 - from.0) as f32
                }
                _ => f32::NAN,
            }
        });
        self.fields.push(HourlyField { name: name.into(), first_hour, values: values.collect() });
    }
}

/// A field's own name, and the site that it is of if that is a neighbour.
pub(crate) fn split_name(name: &str) -> (&str, Option<&str>) {
    name.split_once(OF_SITE).map_or((name, None), |(field, site_id)| (field, Some(site_id)))
}

/// One weather model's further fields as they stood at a time: for each hour, the newest run that has a value.
#[derive(Debug, Default)]
pub(crate) struct MergedFurther {
    first_hour: i64,
    pub fields: BTreeMap<Arc<str>, Vec<f32>>,
    /// The mean over the hour that ends at each mark. Empty for plant that does not use the sun.
    pub clear_ghi_wm2: Vec<f32>,
}

impl MergedFurther {
    /// `runs` are newest first.
    pub fn new<'a>(grid: &Grid, runs: impl Iterator<Item = &'a FurtherRun>, slots: &Range<i64>) -> Self {
        let hour = |slot: i64| (slot * grid.slot_s).div_euclid(HOUR_S);
        let hours = hour(slots.start)..hour(slots.end.max(slots.start)) + 2;
        let mut fields = BTreeMap::<_, Vec<f32>>::new();
        for field in runs.flat_map(|run| &run.fields) {
            let length = (hours.end - hours.start) as usize;
            let merged = fields.entry(field.name.clone()).or_insert_with(|| vec![f32::NAN; length]);
            let end_hour = field.first_hour + field.values.len() as i64;
            for hour in field.first_hour.max(hours.start)..end_hour.min(hours.end) {
                let value = &mut merged[(hour - hours.start) as usize];
                if value.is_nan() {
                    *value = field.values[(hour - field.first_hour) as usize];
                }
            }
        }
        let clear = |hour: i64| {
            let slots = grid.slot((hour - 1) * HOUR_S)..grid.slot(hour * HOUR_S);
            (slots.map(|slot| grid.clear_ghi_wm2(slot)).sum::<f64>() / grid.slots_per_hour()) as f32
        };
        let has_sky = !fields.is_empty() && grid.has_sky();
        let clear_ghi_wm2 = if has_sky { hours.clone().map(clear).collect() } else { Vec::new() };
        Self { first_hour: hours.start, fields, clear_ghi_wm2 }
    }

    /// Where a time lies among the hours' values.
    pub fn position(&self, unix_s: i64) -> f32 {
        (unix_s - self.first_hour * HOUR_S) as f32 / HOUR_S as f32
    }

    /// A field's value at the end of the hour that holds `unix_s`.
    pub fn during(&self, name: &str, unix_s: i64) -> Option<f64> {
        let index = usize::try_from(unix_s.div_euclid(HOUR_S) + 1 - self.first_hour).ok()?;
        Some(f64::from(*self.fields.get(name)?.get(index)?)).filter(|value| !value.is_nan())
    }
}
