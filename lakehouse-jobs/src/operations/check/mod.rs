//! Tries a config and all that it points at. It changes no table and sends no receipt.
//!
//! Each section is read on its own, so a mistake in one does not hide a problem with another.

mod broker;
mod feeds;

use std::path::Path;
use std::time::Duration;

use gatecast_files::config::{self, Problems};
use gatecast_intake::open_meteo::Client;
use gatecast_intake::{Landed, WeatherConfig, WeatherSection, WeatherStep};
use gatecast_lake::{Lake, Location};
use gatecast_wire::BrokerConfig;
use serde::Deserialize;

use crate::clock::wall_time;
use crate::config::{ConfigError, RunSettings};
use crate::ingest::weather;
use crate::{Config, tables};

#[derive(Debug)]
#[non_exhaustive]
pub struct Finding {
    /// `config`, `lake`, `broker`, `weather`, `feed` or `alert`.
    pub subject: &'static str,
    pub verdict: Verdict,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// Worth knowing, and no fault.
    Note,
    Problem,
}

type Lines = Vec<(Verdict, String)>;

#[derive(Deserialize)]
struct LakeOnly {
    lake: Uri,
}

#[derive(Deserialize)]
struct Uri {
    uri: String,
}

#[derive(Deserialize)]
struct BrokerOnly {
    broker: Option<BrokerConfig>,
}

#[derive(Deserialize)]
struct WeatherOnly {
    weather: Option<WeatherSection>,
}

pub fn check(path: &Path) -> Vec<Finding> {
    let (loaded, folder) = (Config::load(path), path.parent().unwrap_or(Path::new("")));
    let config = loaded.as_ref().ok();
    let lake = || {
        let location = Location::parse(&config::load::<LakeOnly>(path).ok()?.lake.uri, folder).ok()?;
        Some(try_lake(&location, config).unwrap_or_else(|error| problem(&error)))
    };
    let broker = || {
        let Some(broker) = config::load::<BrokerOnly>(path).ok()?.broker else {
            return Some(note("there is no [broker], so `run` works on what feeds and imports bring"));
        };
        broker.check().ok()?;
        let client_id =
            config.map_or(RunSettings::default().client_id, |config| config.run.client_id.clone());
        Some(match broker::probe(&broker, folder, &client_id) {
            Ok(faults) if faults.is_empty() => {
                vec![(Verdict::Good, format!("{} delivers messages", broker.url))]
            }
            Ok(faults) => {
                faults.iter().flat_map(|fault| problem(&format!("{} {fault}", broker.url))).collect()
            }
            Err(error) => problem(&error),
        })
    };
    let weather = || {
        let Some(settings) = config::load::<WeatherOnly>(path).ok()?.weather else {
            return Some(note("there is no [weather], so weather comes from `import nwp` only"));
        };
        let mut problems = Problems::new(path);
        settings.validate(&mut problems);
        problems.is_empty().then(|| try_weather(settings, folder, config))
    };
    let feeds = || Some(config.map(feeds::try_all).unwrap_or_default());
    // Side by side, since each may wait for a timeout.
    let [lake, broker, weather, feeds] = std::thread::scope(|scope| {
        [scope.spawn(lake), scope.spawn(broker), scope.spawn(weather), scope.spawn(feeds)].map(|tried| {
            match tried.join() {
                Ok(lines) => lines.unwrap_or_else(|| note("not tried, because of the config's problems")),
                Err(_) => problem(&"the attempt crashed"),
            }
        })
    });
    let all = [
        ("config", describe(path, &loaded)),
        ("lake", lake),
        ("broker", broker),
        ("weather", weather),
        ("feed", feeds),
        ("alert", config.map(webhooks).unwrap_or_default()),
    ];
    let findings = |(subject, lines): (&'static str, Lines)| {
        lines.into_iter().map(move |(verdict, detail)| Finding { subject, verdict, detail })
    };
    all.into_iter().flat_map(findings).collect()
}

fn problem(error: &dyn std::fmt::Display) -> Lines {
    vec![(Verdict::Problem, error.to_string())]
}

fn note(text: &str) -> Lines {
    vec![(Verdict::Note, text.to_owned())]
}

fn describe(path: &Path, loaded: &Result<Config, ConfigError>) -> Lines {
    match loaded {
        Ok(config) => {
            let sites = config.sites.len();
            let assets = config.sites.iter().flat_map(|site| site.asset_ids()).count();
            vec![(Verdict::Good, format!("{} is valid (sites: {sites}, assets: {assets})", path.display()))]
        }
        Err(error) => error.to_string().lines().map(|line| (Verdict::Problem, line.to_owned())).collect(),
    }
}

fn try_lake(location: &Location, config: Option<&Config>) -> crate::Result<Lines> {
    let lake = config.map_or_else(|| Lake::open(location, Duration::ZERO), Config::open_lake)?.read_only();
    lake.probe_store()?;
    let (mut lines, mut found) = (Lines::new(), 0);
    for def in tables::ALL {
        match lake.probe_table(def) {
            Ok(exists) => found += usize::from(exists),
            Err(error) => lines.extend(problem(&error)),
        }
    }
    if lines.is_empty() {
        lines.push((Verdict::Good, format!("{location} can be written (tables so far: {found})")));
    }
    Ok(lines)
}

fn try_weather(section: WeatherSection, folder: &Path, config: Option<&Config>) -> Lines {
    let WeatherSection { feeds: settings, further, .. } = section;
    let mut lines = Lines::new();
    if let Some(grib_dir) = settings.grib_dir.as_ref().map(|name| folder.join(name)) {
        lines.push(match grib_dir.read_dir() {
            Ok(_) => (Verdict::Good, format!("{} can be read", grib_dir.display())),
            Err(error) => (Verdict::Problem, format!("cannot read {}: {error}", grib_dir.display())),
        });
    }
    match weather::api_key(&settings) {
        Ok(api_key) => {
            for model in &settings.models {
                let one = WeatherConfig { models: vec![model.clone()], retries: 0, ..settings.clone() };
                let client = Client::new(&one, api_key.clone(), &std::thread::sleep);
                lines.extend(try_model(&client.with_further(further.clone()), model, config));
            }
        }
        Err(error) => lines.extend(problem(&error)),
    }
    lines
}

/// Fetches the newest run and drops it: only that tries the key, the units and the model's reach.
fn try_model(client: &Client, model: &str, config: Option<&Config>) -> Lines {
    let (server, sites) = (client.servers().0, config.map(Config::site_locations).unwrap_or_default());
    let init_at = match client.newest_run(model) {
        Ok(init_at) => init_at,
        Err(error) => return problem(&format!("{model} at {server}: {error}")),
    };
    let nothing_landed = |_| Ok(Landed::default());
    let mut steps = Vec::<WeatherStep>::new();
    let report = match client.fetch_steps(&sites, &nothing_landed, wall_time(), None, &mut steps) {
        Ok(report) => report,
        Err(error) => return problem(&error),
    };
    let mut lines: Lines = report.failures.iter().flat_map(|failure| problem(failure)).collect();
    if lines.is_empty() {
        lines.push((Verdict::Good, format!("{server} has {model}, last run at {init_at:?}")));
    }
    lines.extend(report.notes.iter().flat_map(|text| note(text)));
    lines
}

/// Nothing is sent, since that would post to the channel.
fn webhooks(config: &Config) -> Lines {
    let fault = |rule: &crate::config::AlertRule| {
        Some((Verdict::Problem, format!("{}: {}", rule.id, rule.webhook.as_ref()?.url().err()?)))
    };
    config.alerts.iter().filter_map(fault).collect()
}
