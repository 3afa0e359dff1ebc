//! The sample data, which is built into the program, laid out in the demo's folder.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Result, anyhow};
use gatecast_intake::{Collected, KnownAssets, Mapping, Measurement, Signal, TelemetryFiles};
use gatecast_jobs::Config;
use gatecast_jobs::lake::Time;

use crate::Usage;
use crate::terminal::to_second;

pub const WIND_SITE: &str = "la-haute-borne";
pub const SOLAR_SITE: &str = "golden-solar";
/// 21 October 2014, 16:00 UTC. `sample-data/README.md` says why.
pub const REPLAY_START: Time = Time::from_timestamp_nanos(1_413_907_200_000_000_000);
/// Four hours later.
pub const REPLAY_END: Time = Time::from_timestamp_nanos(1_413_921_600_000_000_000);
/// 23 October 2014, 00:00 UTC.
pub const RECORDED_UNTIL: Time = Time::from_timestamp_nanos(1_414_022_400_000_000_000);
pub const PORTFOLIO: &str = "france";

pub const CONFIG_FILE: &str = "gatecast.toml";
pub const HISTORY_FILE: &str = "history.csv";
pub const WEATHER_FILE: &str = "nwp.parquet";
const CREDITS_FILE: &str = "SAMPLE-DATA.md";
const STATE_FOLDERS: [&str; 3] = ["lake", "gateway-state", super::fleet::DROP_FOLDER];

pub const CONFIG: &str = concat!(
    "# Written by `gatecast demo`. While this file is unchanged, the next demo here replaces the lake.\n",
    include_str!("../../sample-data/gatecast.toml"),
    r#"
[[portfolio]]
id = "france"
sites = ["la-haute-borne"]
# Made-up codes.
ess = { sender = "99XEXAMPLE-BRP-Z", receiver = "99XEXAMPLE-TSO-I", area = "99YEXAMPLE-AREA0" }
"#
);
const TELEMETRY: [&[u8]; 2] = [
    include_bytes!("../../sample-data/wind-telemetry.parquet"),
    include_bytes!("../../sample-data/solar-telemetry.parquet"),
];

/// The wind farm has all of these, and the solar plant the first.
pub const SIGNALS: [Signal; 4] =
    [Signal::PowerKw, Signal::WindSpeedMs, Signal::WindDirectionDeg, Signal::TemperatureC];

pub struct Samples {
    pub config: Config,
    /// What is left out of the history, to reach the lake through the gateways.
    pub to_replay: Vec<Measurement>,
    /// The same, with the two days before it.
    pub last_days: Vec<Measurement>,
}

impl Samples {
    pub fn unpack(folder: &Path) -> Result<Self> {
        clear(folder)?;
        let write = |name: &str, contents: &[u8]| {
            let written =
                std::fs::create_dir_all(folder).and_then(|()| std::fs::write(folder.join(name), contents));
            written.map_err(|error| anyhow!("cannot write in {}: {error}", folder.display()))
        };
        write(CONFIG_FILE, CONFIG.as_bytes())?;
        write(CREDITS_FILE, include_bytes!("../../sample-data/README.md"))?;
        write(WEATHER_FILE, include_bytes!("../../sample-data/nwp.parquet"))?;
        let config = Config::load(folder.join(CONFIG_FILE))?;
        let (history, to_replay): (Vec<_>, _) =
            telemetry(&config.known_assets())?.into_iter().partition(|row| row.interval_end <= REPLAY_START);
        write(HISTORY_FILE, &native_csv(&history)?)?;
        let recent =
            history.iter().filter(|row| row.interval_start >= REPLAY_START - chrono::TimeDelta::days(2));
        Ok(Self { last_days: recent.chain(&to_replay).cloned().collect(), config, to_replay })
    }
}

/// Removes what an earlier demo left, and refuses to touch anything else.
fn clear(folder: &Path) -> Result<()> {
    let unreadable = |error| anyhow!("cannot read {}: {error}", folder.display());
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries.and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(unreadable)?,
    };
    let has = |name: &str| entries.iter().any(|entry| entry.file_name() == name);
    if has(CONFIG_FILE) && std::fs::read(folder.join(CONFIG_FILE)).map_err(unreadable)? == CONFIG.as_bytes() {
        let mut state = STATE_FOLDERS.iter().filter(|name| has(name)).map(|name| folder.join(name));
        return Ok(state.try_for_each(std::fs::remove_dir_all)?);
    }
    if !entries.is_empty() {
        let problem = format!(
            "{} holds files that are not a demo's: give --dir a new or empty folder",
            folder.display()
        );
        return Err(Usage(problem).into());
    }
    Ok(())
}

fn telemetry(assets: &KnownAssets) -> Result<Vec<Measurement>> {
    let mut rows = Collected::default();
    for bytes in TELEMETRY {
        let file = tempfile::Builder::new().suffix(".parquet").tempfile()?;
        std::fs::write(&file, bytes)?;
        TelemetryFiles::new(&Mapping::default(), assets, &[]).read_measurements(file.path(), &mut rows)?;
    }
    Ok(rows.records)
}

fn native_csv(rows: &[Measurement]) -> Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(
        ["asset_id", "interval_start", "interval_end"].into_iter().chain(SIGNALS.map(Signal::name)),
    )?;
    for row in rows {
        let key = [row.asset_id.to_string(), to_second(row.interval_start), to_second(row.interval_end)];
        let values =
            SIGNALS.map(|signal| row.values[signal].map_or_else(String::new, |value| value.to_string()));
        csv.write_record(key.iter().chain(&values))?;
    }
    Ok(csv.into_inner()?)
}
