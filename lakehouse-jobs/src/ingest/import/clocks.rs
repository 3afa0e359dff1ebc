//! Warns of history whose stamps are wrong: those in the future, and those off by whole hours. Solar output is judged
//! against the sun, and wind output against the weather, whichever of the two lands second. Wind sites that share an
//! export share its clock, and are judged together.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chrono::{NaiveDate, TimeDelta};
use gatecast_forecast::PlantKind;
use gatecast_intake::shift::{Hourly, Shift, SolarNoon};
use gatecast_intake::{Measurement, Signal, SignalValues, WeatherField, WeatherStep};
use gatecast_lake::{Filter, LakeError, Region, Span, Text, Time};

use super::Imported;
use super::dark::DarkExport;
use super::rows::Origin;
use crate::clock::wall_time;
use crate::tables::{Reading, Weather};
use crate::{Config, Result};

/// A clock shift cannot be detected in less history than this, so the check is skipped.
const LEAST_HISTORY: TimeDelta = TimeDelta::days(20);
/// New weather is compared with this much of the stored output, and this many assets of each site.
const STORED_HISTORY: TimeDelta = TimeDelta::days(366);
const STORED_ASSETS: usize = 4;
/// An export may end with the interval that was under way.
const LONGEST_OPEN_INTERVAL: TimeDelta = TimeDelta::hours(1);

/// What one import or backfill brought, by site.
pub(crate) struct Clocks<'a> {
    config: &'a Config,
    solar: BTreeMap<&'a str, SolarNoon>,
    dark: BTreeMap<&'a str, DarkExport>,
    wind: BTreeMap<&'a str, Series>,
}

struct Series {
    values: Values,
    first: Time,
    last: Time,
}

/// A site's output or forecast wind.
#[derive(Default)]
struct Values {
    hourly: Hourly,
    /// The files that output came from: each one's name, and when it landed.
    exports: BTreeSet<(Text, Time)>,
}

impl<'a> Clocks<'a> {
    pub(crate) fn new(config: &'a Config) -> Self {
        Self { config, solar: BTreeMap::new(), dark: BTreeMap::new(), wind: BTreeMap::new() }
    }

    fn wind_at(&mut self, site_id: &'a str, time: Time) -> &mut Values {
        let new = || Series { values: Values::default(), first: time, last: time };
        let series = self.wind.entry(site_id).or_insert_with(new);
        (series.first, series.last) = (series.first.min(time), series.last.max(time));
        &mut series.values
    }

    pub(super) fn add_output(&mut self, record: &Measurement, origin: &Origin) {
        // A battery shifts output in time, which says nothing of the clock.
        let Some(asset) = self.config.asset(&record.asset_id).filter(|asset| !asset.measures_battery())
        else {
            return;
        };
        match asset.site.kind() {
            None => {}
            Some(PlantKind::Solar) => {
                self.solar.entry(&asset.site.id).or_default().add_measurement(record, asset.capacity_kw);
                if asset.index.is_none() {
                    self.dark.entry(&asset.site.id).or_default().add(record, asset);
                }
            }
            Some(PlantKind::Wind) => {
                let output = self.wind_at(&asset.site.id, record.interval_start);
                output.hourly.add_measurement(record, asset.capacity_kw);
                output.exports.insert((origin.name.clone(), origin.landed_at));
            }
        }
    }

    pub(crate) fn add_weather(&mut self, step: &WeatherStep) {
        let Some(site) = self.config.site(&step.site_id) else { return };
        match (site.kind(), step.values[WeatherField::WindSpeedMs]) {
            (Some(PlantKind::Wind), Some(speed_ms)) => {
                self.wind_at(&site.id, step.valid_at).hourly.add_wind(step.valid_at, speed_ms)
            }
            (Some(PlantKind::Wind), None) | (Some(PlantKind::Solar) | None, _) => {}
        }
    }

    /// For use after [`Self::add_output`].
    pub(super) fn judge_new_output(&self) -> Vec<String> {
        let solar = self.solar.iter().filter_map(|(id, noon)| {
            let longitude = self.config.site(id)?.spec.longitude;
            let battery = self.dark.get(id).and_then(|dark| dark.warning(id, longitude));
            battery.or_else(|| warning(id, "solar noon", &noon.shifts(longitude)))
        });
        let wind = self.judge_wind(Self::stored_weather, |output, weather| (output, weather));
        solar.chain(wind).collect()
    }

    /// For use after [`Self::add_weather`].
    pub(crate) fn judge_by_new_weather(&self) -> Vec<String> {
        self.judge_wind(Self::stored_output, |weather, output| (output, weather))
    }

    fn judge_wind(
        &self,
        stored: fn(&Self) -> Result<HashMap<Text, Values>>,
        output_and_weather: for<'v> fn(&'v Values, &'v Values) -> (&'v Values, &'v Values),
    ) -> Vec<String> {
        if self.long_series().next().is_none() {
            return Vec::new();
        }
        match stored(self) {
            Ok(stored) => {
                let site = |(id, new): (&'a str, _)| {
                    let (output, weather) = output_and_weather(new, stored.get(id)?);
                    Some(WindSite { id, output, weather })
                };
                let sites = self.long_series().map(|(id, series)| (id, &series.values)).filter_map(site);
                by_export(sites).iter().flat_map(|sites| wind_warnings(sites)).collect()
            }
            Err(crate::Error::Lake(LakeError::NoTable { .. })) => Vec::new(),
            // The rows have landed, so this is no reason to fail.
            Err(error) => vec![format!("output could not be compared with the weather: {error}")],
        }
    }

    fn long_series(&self) -> impl Iterator<Item = (&'a str, &Series)> {
        let all = self.wind.iter().map(|(id, series)| (*id, series));
        all.filter(|(_, series)| series.last - series.first >= LEAST_HISTORY)
    }

    fn stored_weather(&self) -> Result<HashMap<Text, Values>> {
        let reach = gatecast_forecast::WEATHER_REACH;
        let spans = self.long_series().map(|(id, series)| (id, Span::new(series.first - reach, series.last)));
        let (region, mut weather) = (spans.collect::<Region>(), HashMap::<Text, Values>::new());
        let lake = self.config.open_lake()?.read_only();
        lake.table::<Weather>()?.for_each(&Filter::within(&region), |row| {
            if let Some(speed_ms) = row.wind_speed_ms {
                weather.entry(row.site_id).or_default().hourly.add_wind(row.valid_at, speed_ms);
            }
        })?;
        Ok(weather)
    }

    /// From bronze, since silver may be behind. Of each day, only the last import counts.
    fn stored_output(&self) -> Result<HashMap<Text, Values>> {
        let mut region = Region::default();
        for (id, series) in self.long_series() {
            let span = Span::new(series.first.max(series.last - STORED_HISTORY), series.last);
            let assets = self.config.site(id).into_iter().flat_map(|site| site.asset_ids());
            assets.take(STORED_ASSETS).chain([id]).for_each(|asset| region.add(asset, span));
        }
        let table = self.config.open_lake()?.read_only().table::<Reading>()?;
        let each_imported_power = |take: &mut dyn FnMut((Text, NaiveDate), Reading)| {
            table.for_each(&Filter::within(&region), |row| {
                if row.spool_epoch.is_none() && &*row.signal == Signal::PowerKw.name() {
                    take((row.asset_id.clone(), row.interval_start.date_naive()), row);
                }
            })
        };
        let mut last_import = HashMap::<_, Time>::new();
        each_imported_power(&mut |day, row| {
            let landed_at = last_import.entry(day).or_insert(row.landed_at);
            *landed_at = row.landed_at.max(*landed_at);
        })?;
        let mut output = HashMap::<Text, Values>::new();
        each_imported_power(&mut |day, row| {
            let is_last = last_import.get(&day) == Some(&row.landed_at);
            if let Some(asset) =
                self.config.asset(&row.asset_id).filter(|asset| is_last && !asset.measures_battery())
            {
                let Reading { asset_id, interval_start, interval_end, mean, origin, landed_at, .. } = row;
                let mut values = SignalValues::default();
                values[Signal::PowerKw] = mean;
                let record = Measurement::new(asset_id, [interval_start, interval_end], values, 0);
                let site = output.entry(asset.site.id.clone()).or_default();
                site.hourly.add_measurement(&record, asset.capacity_kw);
                site.exports.insert((origin, landed_at));
            }
        })?;
        Ok(output)
    }
}

struct WindSite<'a> {
    id: &'a str,
    output: &'a Values,
    weather: &'a Values,
}

/// Puts together the sites that share an export, directly or through another site.
fn by_export<'a>(sites: impl Iterator<Item = WindSite<'a>>) -> Vec<Vec<WindSite<'a>>> {
    let mut groups: Vec<Vec<WindSite>> = Vec::new();
    for site in sites {
        let shares = |other: &WindSite| !other.output.exports.is_disjoint(&site.output.exports);
        let mut group: Vec<_> = groups.extract_if(.., |group| group.iter().any(shares)).flatten().collect();
        group.push(site);
        groups.push(group);
    }
    groups
}

/// One for all the sites that are shifted alike.
fn wind_warnings(sites: &[WindSite]) -> Vec<String> {
    let pairs: Vec<_> = sites.iter().map(|site| (&site.output.hourly, &site.weather.hourly)).collect();
    let mut alike: Vec<(Vec<Shift>, Vec<&str>)> = Vec::new();
    for (site, shifts) in sites.iter().zip(Hourly::shifts_on_one_clock(&pairs)) {
        match alike.iter_mut().find(|(others, _)| *others == shifts) {
            Some((_, ids)) => ids.push(site.id),
            None => alike.push((shifts, vec![site.id])),
        }
    }
    alike.iter().filter_map(|(shifts, ids)| warning(&ids.join(", "), "the weather", shifts)).collect()
}

/// Warns of rows dated in the future, which runs would later take for fresh measurements.
pub(super) fn ahead_of_now(file: &Imported) -> Option<String> {
    let (_, last) = file.summary.as_ref()?.span?;
    let path = file.paths.first()?.display();
    (last > wall_time() + LONGEST_OPEN_INTERVAL).then(|| {
        format!(
            "{path} has measurements until {last:?}, which is in the future. Check its dates, and --timezone"
        )
    })
}

fn warning(site_ids: &str, reference: &str, shifts: &[Shift]) -> Option<String> {
    let stretches: Vec<String> = shifts.iter().map(Shift::to_string).collect();
    (!shifts.is_empty()).then(|| {
        format!(
            "against {reference}, the output of {site_ids} is {}. Check the site's longitude, and the \
             export's --timezone and --stamp; a logger that ignores summer time needs an offset such as +01:00",
            stretches.join(", and ")
        )
    })
}
