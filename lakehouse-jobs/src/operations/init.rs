//! A first config, with comments that say what to change next.

use std::io::Write;
use std::path::{Path, PathBuf};

use gatecast_files::config::Problem;
use gatecast_forecast::PlantKind;

use crate::Config;

/// One site and its surroundings.
pub struct Starter {
    pub lake: String,
    pub broker_url: Option<String>,
    /// With none, the config has no `[weather]`.
    pub weather_models: Vec<String>,
    pub weather_url: Option<String>,
    pub market: String,
    pub timezone: String,
    pub period_minutes: u32,
    pub site: String,
    pub latitude: f64,
    pub longitude: f64,
    pub capacity_mw: f64,
    pub assets: Vec<String>,
    pub offshore: bool,
    pub plant: Plant,
}

pub enum Plant {
    Wind { hub_height_m: Option<f64> },
    FixedSolar { tilt_deg: f64, azimuth_deg: f64 },
    TrackingSolar,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InitError {
    #[error("the config would not be valid")]
    Invalid(Vec<Problem>),
    #[error("{0} already exists; edit it, or name another file with --config")]
    Exists(PathBuf),
    #[error("cannot write {0}: {1}")]
    Unwritable(PathBuf, std::io::Error),
}

impl Starter {
    /// Writes the config if it is valid, and never over another file.
    pub fn write(&self, path: &Path) -> Result<(), InitError> {
        let unwritable = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::AlreadyExists => InitError::Exists(path.into()),
            _ => InitError::Unwritable(path.into(), error),
        };
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder).map_err(|error| InitError::Unwritable(path.into(), error))?;
        let text = [self.services(), self.market(), self.site(), PROFILE.into()].join("\n");
        let mut trial = tempfile::NamedTempFile::new_in(folder).map_err(unwritable)?;
        trial.write_all(text.as_bytes()).map_err(unwritable)?;
        Config::load(trial.path()).map_err(|error| InitError::Invalid(error.problems))?;
        std::fs::File::create_new(path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .map_err(unwritable)
    }

    fn services(&self) -> String {
        let off_unless = |is_on: bool| if is_on { "" } else { "# " };
        let (weather, broker) =
            (off_unless(!self.weather_models.is_empty()), off_unless(self.broker_url.is_some()));
        let models = match self.weather_models.as_slice() {
            [] => toml(vec!["ecmwf_ifs"]),
            models => toml(models.to_vec()),
        };
        format!(
            "# Paths are relative to this file. After a change, run `gatecast check`.
# docs/configuration.md lists every key.

[lake]
uri = {lake}  # a folder, or s3://bucket/prefix

# `gatecast weather` asks Open-Meteo, whose free service is for non-commercial use only.
{weather}[weather]
{weather}models = {models}
# api_key_env = \"OPEN_METEO_KEY\"  # the variable that holds a key for the paid service
{own_server}url = {weather_url}  # your own server
# grib_dir = \"grib\"     # GRIB2 files that something else downloads

# Live telemetry comes from gateways through a broker. Without one, `gatecast run` works on what was imported.
{broker}[broker]
{broker}url = {broker_url}
",
            lake = toml(&*self.lake),
            own_server = off_unless(self.weather_url.is_some() && !self.weather_models.is_empty()),
            weather_url = toml(self.weather_url.as_deref().unwrap_or("http://localhost:8080")),
            broker_url = toml(self.broker_url.as_deref().unwrap_or("mqtt://localhost:1883")),
        )
    }

    fn market(&self) -> String {
        format!(
            "[[market]]
id = {}
timezone = {}  # market days and gates follow it
period_minutes = {}  # 5, 15, 30 or 60

# With no gate listed, one closes 15 minutes before delivery.
# [[market.gate]]
# name = \"day-ahead\"
# local_time = \"12:00\"
# days_before = 1
",
            toml(&*self.market),
            toml(&*self.timezone),
            self.period_minutes
        )
    }

    fn site(&self) -> String {
        let kind = match self.plant {
            Plant::Wind { .. } => PlantKind::Wind,
            Plant::FixedSolar { .. } | Plant::TrackingSolar => PlantKind::Solar,
        };
        let mut lines = vec![
            "[[site]]".to_owned(),
            format!("id = {}", toml(&*self.site)),
            format!("kind = {}", toml(kind.name())),
            format!("market = {}", toml(&*self.market)),
            format!("latitude = {}  # north is positive", toml(self.latitude)),
            format!("longitude = {}  # east is positive", toml(self.longitude)),
            format!("capacity_mw = {}  # AC", toml(self.capacity_mw)),
        ];
        lines.extend(
            self.offshore.then(|| "offshore = true  # weather comes from the nearest sea cell".into()),
        );
        lines.push(match self.plant {
            Plant::Wind { hub_height_m: Some(height) } => format!("hub_height_m = {}", toml(height)),
            Plant::Wind { hub_height_m: None } => "# hub_height_m = 100.0".into(),
            Plant::FixedSolar { tilt_deg, azimuth_deg } => {
                format!(
                    "tilt_deg = {}\nazimuth_deg = {}  # 180 faces south",
                    toml(tilt_deg),
                    toml(azimuth_deg)
                )
            }
            Plant::TrackingSolar => "tracker = { axis_azimuth_deg = 180.0, max_angle_deg = 60.0 }".into(),
        });
        lines.push("# Turbines or inverters. With none listed, the site is its own asset.".into());
        if self.assets.is_empty() {
            lines.push("# asset = [{ id = \"T1\" }, { id = \"T2\" }]".into());
        } else {
            lines.push("asset = [  # they share the capacity, unless each states a capacity_mw".into());
            lines.extend(self.assets.iter().map(|id| format!("  {{ id = {} }},", toml(&**id))));
            lines.push("]".into());
        }
        lines.join("\n") + "\n"
    }
}

const PROFILE: &str = "# `gatecast import telemetry --profile historian FILE` saves typing the flags.
# [[import_profile]]
# id = \"historian\"
# timezone = \"UTC\"
# stamp = \"start\"
# columns = { time = \"Timestamp\", asset_id = \"Turbine\", power_kw = \"Active power\" }
";

fn toml(value: impl Into<toml::Value>) -> String {
    value.into().to_string()
}
