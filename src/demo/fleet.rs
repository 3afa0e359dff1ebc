//! A made-up fleet for the page: the real wind farm's output and weather, scaled and shifted, with some faults.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use chrono::TimeDelta;
use gatecast_intake::Signal;
use gatecast_jobs::lake::{Filter, Region, Span, Time};
use gatecast_jobs::tables::Weather;

use super::samples::{CONFIG, RECORDED_UNTIL, REPLAY_END, Samples, WIND_SITE};
use crate::terminal::to_second;

pub const CONFIG_FILE: &str = "made-up-fleet.toml";
pub const PORTFOLIO: &str = "made-up-fleet";
pub const DROP_FOLDER: &str = "made-up-telemetry";
pub const WEATHER_FILE: &str = "made-up-fleet-weather.csv";
const REAL_CAPACITY_MW: f64 = 8.2;
const REAL_TURBINES: f64 = 4.0;
const PLACES: [&str; 6] = ["coast", "heath", "ridge", "valley", "plain", "forest"];
const CAPACITIES_MW: [f64; 7] = [48.0, 12.3, 24.6, 8.2, 36.0, 16.4, 20.5];
const SITES: usize = 24;
const STOPPED: &str = "coast-1";
const SILENT: &str = "ridge-1";
const SECTIONS: &str = r#"
[run]
feed_wait = "1m"

[[feed]]
id = "made-up"
kind = "folder"
dir = "made-up-telemetry"

[[alert]]
id = "short"
kind = "short"

[[alert]]
id = "ramp"
kind = "ramp"
portfolio = "made-up-fleet"
change_mw = 80
within = "2h"
"#;

struct Site {
    id: String,
    capacity_mw: f64,
    /// How much later than the real site it has its weather.
    lag: TimeDelta,
    latitude: f64,
    longitude: f64,
}

fn sites() -> impl Iterator<Item = Site> {
    (0..SITES).map(|index| {
        let (row, column) = (index / PLACES.len(), index % PLACES.len());
        Site {
            id: format!("{}-{}", PLACES[column], row + 1),
            capacity_mw: CAPACITIES_MW[index % CAPACITIES_MW.len()],
            lag: TimeDelta::hours((column / 2 + row % 2) as i64),
            latitude: 48.0 + 0.5 * row as f64,
            longitude: 2.0 + 0.7 * column as f64,
        }
    })
}

/// The samples' config with the fleet. Its portfolio comes first, so that the page opens on it.
pub fn config() -> String {
    let site = |Site { id, capacity_mw, latitude, longitude, .. }| {
        format!(
            "\n[[site]]\nid = {id:?}\nkind = \"wind\"\nmarket = \"fr\"\nlatitude = {latitude:.2}\nlongitude = {longitude:.2}\n\
             capacity_mw = {capacity_mw:.1}\nhub_height_m = 80.0\n"
        )
    };
    let ids = Vec::from_iter(sites().map(|site| site.id));
    format!(
        "[[portfolio]]\nid = {PORTFOLIO:?}\nsites = {ids:?}\n\n{CONFIG}{}{SECTIONS}",
        String::from_iter(sites().map(site))
    )
}

/// The rows that its plants have yet to send, by the end of their interval.
pub struct Unsent(BTreeMap<Time, String>);

impl Unsent {
    /// Drops those that have ended by `now` into the feed's folder.
    pub fn send(&mut self, folder: &Path, now: Time) -> Result<()> {
        let due = String::from_iter(self.0.extract_if(..=now, |_, _| true).map(|(_, rows)| rows));
        if !due.is_empty() {
            let path = folder.join(DROP_FOLDER).join(format!("{}.csv", now.format("%Y%m%d-%H%M")));
            std::fs::write(path, format!("asset_id,interval_start,interval_end,power_kw\n{due}"))?;
        }
        Ok(())
    }
}

/// Writes its config and its weather's file.
pub fn write(folder: &Path, samples: &Samples) -> Result<Unsent> {
    let mut real_kw = BTreeMap::<(Time, Time), Vec<f64>>::new();
    let is_wind =
        |id: &str| samples.config.site(WIND_SITE).is_some_and(|site| site.asset_ids().any(|own| own == id));
    for row in samples.last_days.iter().filter(|row| is_wind(&row.asset_id)) {
        real_kw
            .entry((row.interval_start, row.interval_end))
            .or_default()
            .extend(row.values[Signal::PowerKw]);
    }
    let span = Span::new(REPLAY_END - TimeDelta::days(3), RECORDED_UNTIL);
    let region = Region::from_iter([(WIND_SITE, span)]);
    let real_weather =
        samples.config.open_lake()?.rows::<Weather>(&Filter::within(&region).timed_by("available_at"))?;

    let mut telemetry = BTreeMap::<Time, String>::new();
    let mut weather = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms\n");
    for Site { id, capacity_mw, lag, .. } in sites() {
        for ((start, end), turbines_kw) in real_kw.iter().filter(|(_, kw)| !kw.is_empty()) {
            let (start, end) = (*start + lag, *end + lag);
            let has_fault = start >= REPLAY_END - TimeDelta::minutes(90);
            let mean_kw = turbines_kw.iter().sum::<f64>() / turbines_kw.len() as f64;
            let kw = if has_fault && id == STOPPED {
                0.0
            } else {
                mean_kw * REAL_TURBINES * capacity_mw / REAL_CAPACITY_MW
            };
            if !(has_fault && id == SILENT) {
                writeln!(
                    telemetry.entry(end).or_default(),
                    "{id},{},{},{kw:.1}",
                    to_second(start),
                    to_second(end)
                )?;
            }
        }
        for row in &real_weather {
            let [init_at, available_at, valid_at] =
                [row.init_at, row.available_at, row.valid_at + lag].map(to_second);
            if let Some(wind_ms) = row.wind_speed_ms {
                writeln!(weather, "{id},{},{init_at},{available_at},{valid_at},{wind_ms}", row.model)?;
            }
        }
    }
    std::fs::write(folder.join(CONFIG_FILE), config())?;
    std::fs::write(folder.join(WEATHER_FILE), weather)?;
    std::fs::create_dir_all(folder.join(DROP_FOLDER))?;
    Ok(Unsent(telemetry))
}

/// What a desk might have done by `now`.
pub fn entries(now: Time) -> [String; 4] {
    let [start, soon, later, last] =
        [0, 1, 3, 6].map(|hours| to_second(REPLAY_END + TimeDelta::hours(hours)));
    let now = to_second(now);
    [
        format!("export --portfolio {PORTFOLIO} --day tomorrow --out made-up-fleet-schedule.csv"),
        format!("outage --site plain-1 --limit --available-mw 5 --from {start} --to {last}"),
        format!("override --site heath-2 --change-mw -10 --from {soon} --to {later} --author demo --reason inspection"),
        format!("trade --portfolio {PORTFOLIO} --id demo-1 --power-mw 420 --price 42 --from {start} --to {later}"),
    ]
    .map(|command| format!("{command} --now {now}"))
}
