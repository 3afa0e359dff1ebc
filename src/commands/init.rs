use std::io::Write;
use std::path::Path;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gatecast_files::config::Problem;
use gatecast_forecast::PlantKind;
use gatecast_jobs::init::{InitError, Plant, Starter};

use crate::Usage;

#[derive(clap::Args)]
pub struct Init {
    /// The site's name
    #[arg(long, value_name = "ID")]
    site: String,
    #[arg(long, ignore_case = true, value_parser = kind_parser())]
    kind: PlantKind,
    /// North is positive
    #[arg(long, value_name = "DEGREES")]
    latitude: f64,
    /// East is positive
    #[arg(long, value_name = "DEGREES")]
    longitude: f64,
    /// AC capacity
    #[arg(long, value_name = "MW")]
    capacity_mw: f64,
    /// The market's zone, such as Europe/Berlin
    #[arg(long, value_name = "TZ")]
    timezone: String,
    /// The market's delivery period: 5, 15, 30 or 60
    #[arg(long, default_value_t = 15, value_name = "N")]
    period_minutes: u32,
    /// The market's name
    #[arg(long, default_value = "local", value_name = "ID")]
    market: String,
    /// Turbines or inverters, as the exports name them [default: the site itself]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    asset: Vec<String>,
    /// Take weather from the nearest sea cell
    #[arg(long)]
    offshore: bool,
    /// Wind: the height of the hubs [default: 100]
    #[arg(long, value_name = "N")]
    hub_height_m: Option<f64>,
    /// Solar: the panels' angle from the horizontal
    #[arg(long, value_name = "DEGREES")]
    tilt_deg: Option<f64>,
    /// Solar: where the panels face; 180 is south [default: the equator]
    #[arg(long, value_name = "DEGREES", requires = "tilt_deg")]
    azimuth_deg: Option<f64>,
    /// Solar: the panels are on single-axis trackers
    #[arg(long, conflicts_with_all = ["tilt_deg", "azimuth_deg"])]
    tracker: bool,
    /// A folder, or an object store URL
    #[arg(long, default_value = "lake", value_name = "URI")]
    lake: String,
    /// Such as mqtt://localhost:1883
    #[arg(long, value_name = "URL")]
    broker: Option<String>,
    /// Open-Meteo's models
    #[arg(long, default_value = "ecmwf_ifs", value_delimiter = ',', value_name = "A,B")]
    weather_model: Vec<String>,
    /// A self-hosted Open-Meteo [default: the public service]
    #[arg(long, env = "GATECAST_WEATHER_URL", value_name = "URL")]
    weather_url: Option<String>,
    /// Fetch no weather: it will come from files
    #[arg(long, conflicts_with = "weather_model")]
    no_weather: bool,
}

fn kind_parser() -> impl TypedValueParser<Value = PlantKind> {
    let names = PossibleValuesParser::new(PlantKind::ALL.map(PlantKind::name));
    // The name is handed on as it was typed, in any case.
    names.try_map(|name| name.to_lowercase().parse::<PlantKind>())
}

pub fn init(path: &Path, args: Init) -> Result<()> {
    let starter = Starter {
        plant: plant(&args).map_err(|message| Usage(message.into()))?,
        lake: args.lake,
        broker_url: args.broker,
        weather_models: if args.no_weather { Vec::new() } else { args.weather_model },
        weather_url: args.weather_url,
        market: args.market,
        timezone: args.timezone,
        period_minutes: args.period_minutes,
        site: args.site,
        latitude: args.latitude,
        longitude: args.longitude,
        capacity_mw: args.capacity_mw,
        assets: args.asset.iter().map(|id| id.trim().to_owned()).collect(),
        offshore: args.offshore,
    };
    starter.write(path).map_err(|error| match error {
        InitError::Invalid(problems) => {
            Usage(problems.iter().map(by_flag).collect::<Vec<_>>().join("\n")).into()
        }
        InitError::Exists(_) => Usage(error.to_string()).into(),
        other => anyhow::Error::from(other),
    })?;
    let next = "Next: `gatecast start` for a live page, or `gatecast check` and then \
                `gatecast import telemetry --dry-run FILE` for its history";
    Ok(writeln!(std::io::stdout(), "wrote {}\n{next}", path.display())?)
}

fn plant(args: &Init) -> Result<Plant, &'static str> {
    let equator_deg = if args.latitude < 0.0 { 0.0 } else { 180.0 };
    match (args.kind, args.hub_height_m, args.tilt_deg, args.tracker) {
        (PlantKind::Wind, hub_height_m, None, false) => Ok(Plant::Wind { hub_height_m }),
        (PlantKind::Wind, ..) => Err("--tilt-deg and --tracker are for solar sites"),
        (PlantKind::Solar, Some(_), ..) => Err("--hub-height-m is for wind sites"),
        (PlantKind::Solar, None, Some(tilt_deg), _) => {
            Ok(Plant::FixedSolar { tilt_deg, azimuth_deg: args.azimuth_deg.unwrap_or(equator_deg) })
        }
        (PlantKind::Solar, None, None, true) => Ok(Plant::TrackingSolar),
        (PlantKind::Solar, None, None, false) => Err("a solar site needs --tilt-deg or --tracker"),
    }
}

/// Names the flag that gave the key its value.
fn by_flag(problem: &Problem) -> String {
    let parts: Vec<_> = problem.key.split('.').filter_map(|part| part.split('[').next()).collect();
    let flag = match parts.as_slice() {
        ["weather", "models"] => "weather-model",
        ["weather", "url"] => "weather-url",
        [.., section, "id" | "uri" | "url"] => section,
        [.., key] => key,
        [] => "",
    };
    format!("--{} {}", flag.replace('_', "-"), problem.message)
}
