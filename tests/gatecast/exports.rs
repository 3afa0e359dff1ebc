//! A made-up wind farm, its historian's exports, and a weather service on loopback that knows its wind.

use std::f64::consts::TAU;

use chrono::{DurationRound, TimeDelta};
use gatecast_jobs::clock::wall_time;
use gatecast_jobs::lake::Time;

use crate::fake_open_meteo::Server;
use crate::support::{Folder, Ran};

pub const HILL: &str = "init --site hill --kind wind --latitude 52.1 --longitude 13.2 --capacity-mw 8.4 \
                        --timezone Europe/Berlin --asset T1,T2";
pub const GERMAN_HEADER: &str =
    "Windpark Hill, 10-Minuten-Werte\n\nZeitstempel;Anlage;Wirkleistung (kW);Wind (m/s)\n";
pub const GERMAN_COLUMNS: &str =
    "--column time=Zeitstempel --column asset_id=Anlage --column power_kw=Wirkleistung";

/// The farm, with no weather source.
pub fn hill() -> Folder {
    let folder = Folder::empty();
    folder.run(&format!("{HILL} --no-weather"));
    folder
}

pub fn hill_served_by(server: &Server) -> Folder {
    let folder = Folder::empty();
    folder.run(&format!("{HILL} --weather-url {}", server.url));
    folder
}

pub fn config(folder: &Folder) -> String {
    std::fs::read_to_string(folder.path().join("gatecast.toml")).unwrap()
}

#[track_caller]
pub fn edit_config(folder: &Folder, from: &str, to: &str) {
    assert!(config(folder).contains(from), "{from}");
    folder.write("gatecast.toml", config(folder).replacen(from, to, 1));
}

/// All that a command printed, which must have ended with `code`.
#[track_caller]
pub fn printed(code: i32, ran: Ran) -> String {
    assert_eq!(ran.code, code, "{ran:#?}");
    ran.stdout + &ran.stderr
}

/// Its newest run was published one to seven hours ago.
pub fn weather_service() -> Server {
    let newest = (wall_time() - TimeDelta::hours(7)).duration_trunc(TimeDelta::hours(6)).unwrap();
    let server = Server::start(newest.timestamp());
    server.state().wind_ms = Some(wind_ms);
    server
}

pub fn wind_ms(unix_seconds: i64) -> f64 {
    let wave = |hours: f64| (TAU * unix_seconds as f64 / 3600.0 / hours).sin();
    7.5 + 2.0 * wave(101.0) + 1.5 * wave(37.3) + 0.8 * wave(14.9) + 0.5 * wave(8.3)
}

/// Of one turbine, over the ten minutes from `start`.
pub fn power_kw(start: Time) -> f64 {
    (4200.0 * (wind_ms(start.timestamp() + 300) / 12.0).powi(3).min(1.0)).round()
}

/// In Berlin's summer time, stamped at the end of each interval.
pub fn german_export(from: Time, to: Time) -> String {
    let step = TimeDelta::minutes(10);
    let mut text = GERMAN_HEADER.to_owned();
    for start in std::iter::successors(Some(from), |start| Some(*start + step).filter(|next| *next < to)) {
        let stamp = (start + step + TimeDelta::hours(2)).format("%d.%m.%Y %R");
        let values = format!("{:.1};{:.1}", power_kw(start), wind_ms(start.timestamp())).replace('.', ",");
        text.extend(["T1", "T2"].map(|turbine| format!("{stamp};{turbine};{values}\n")));
    }
    text
}
