//! A server on loopback that answers as Open-Meteo's source and documentation say, defaults included.
//!
//! Wind speed is the site's latitude / 10 m/s, and temperature the hour at which the value's run began. The wind is
//! from 270°, or from 90° if it is of an earlier run than the one asked for.

#[path = "fake_open_meteo_models.rs"]
mod models;

use std::{
    collections::{HashMap, VecDeque},
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex, MutexGuard},
};

use models::{MODELS, Model};
use serde_json::{Value, json};

const UNKNOWN_VARIABLE: &str = "Cannot initialize WeatherVariable from invalid String value";
const NO_SUCH_RUN: &str = "The requested model run is not available.";
const DAY: i64 = 86_400;

pub enum Fault {
    /// A status with any headers after it, and a body.
    Reply(&'static str, &'static str),
    Silence,
    NewRunArrives,
    IgnoresUnit,
}

#[derive(Default)]
pub struct State {
    /// Unix seconds.
    pub newest_run: i64,
    /// From then until it was published.
    pub delay_seconds: i64,
    /// The newest run of the jobs that bring only the upper air, if they are behind.
    pub upper_air_run: Option<i64>,
    /// `API_SYNC_APIKEYS` is set, without which there is no `meta.json`.
    pub has_sync_keys: bool,
    /// False on the Standard plan.
    pub has_archive: bool,
    /// In place of each model's own start.
    pub archived_from: Option<i64>,
    /// It enforces and states the hourly and daily limits.
    pub is_free: bool,
    pub calls_this_hour: f64,
    pub calls_today: f64,
    pub refused_requests: u32,
    pub missing_runs: Vec<i64>,
    /// Wind speed by Unix seconds, in place of the constant one.
    pub wind_ms: Option<fn(i64) -> f64>,
    /// Variables that it does not know, as an older server.
    pub unknown: Vec<&'static str>,
    /// Variables with another unit, and another value at every hour.
    pub altered: Vec<(&'static str, &'static str, Value)>,
    /// What happens to the next forecast requests. `None` is a good reply.
    pub faults: VecDeque<Option<Fault>>,
    pub forecast_queries: Vec<HashMap<String, String>>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start(newest_run: i64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = State {
            newest_run,
            delay_seconds: 6 * 3600,
            has_sync_keys: true,
            has_archive: true,
            ..State::default()
        };
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::clone(&state);
        std::thread::spawn(move || {
            let mut kept_waiting = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let head: Vec<String> = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
                match shared.lock().unwrap().answer(target) {
                    Some((status, body)) => {
                        let length = body.len();
                        let _ = write!(
                            stream,
                            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
                        );
                    }
                    None => kept_waiting.push(stream),
                }
            }
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

type Query = HashMap<String, String>;

fn refusal(status: &str, reason: &str) -> (String, String) {
    (status.to_owned(), json!({"error": true, "reason": reason}).to_string())
}

fn instant(query: &Query, name: &str) -> Option<i64> {
    let time = chrono::NaiveDateTime::parse_from_str(query.get(name)?, "%Y-%m-%dT%H:%M").unwrap();
    Some(time.and_utc().timestamp())
}

impl State {
    /// A status with any headers after it, and a body.
    fn answer(&mut self, target: &str) -> Option<(String, String)> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        if path != "/v1/forecast" {
            let meta = self.meta(path).map(|meta| ("200 OK".into(), meta.to_string()));
            return Some(meta.unwrap_or_else(|| refusal("404 Not Found", "Not Found")));
        }
        let mut query: Query = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        self.forecast_queries.push(query.clone());
        match self.faults.pop_front().flatten() {
            Some(Fault::Reply(status, body)) => return Some((status.into(), body.into())),
            Some(Fault::Silence) => return None,
            Some(Fault::NewRunArrives) => self.newest_run += 6 * 3600,
            Some(Fault::IgnoresUnit) => drop(query.remove("wind_speed_unit")),
            None => {}
        }
        if query.contains_key("run") && !self.has_archive {
            return Some(refusal(
                "403 Forbidden",
                "This API endpoint requires the API Professional or Enterprise plan",
            ));
        }
        if let Some((name, _, _)) = self.tightest_limit().filter(|(_, _, left)| *left <= 0.0) {
            self.refused_requests += 1;
            return Some(refusal("429 Too Many Requests", &format!("{name} API request limit exceeded.")));
        }
        let reply = self.forecast(&query);
        // That a run is missing shows only once the reply has begun, and so is charged in full.
        let count = |name: &str| query[name].split(',').count() as f64;
        let calls = match reply {
            Ok(_) | Err(NO_SUCH_RUN) => count("latitude") * (count("hourly") / 10.0).max(1.0),
            Err(_) => 1.0,
        };
        self.calls_this_hour += calls;
        self.calls_today += calls;
        let (status, body) = match reply {
            Ok(reply) => ("200 OK".into(), reply.to_string()),
            Err(reason) => refusal("400 Bad Request", reason),
        };
        let quota = self.tightest_limit().map(|(_, seconds, left)| {
            format!("\r\nX-RateLimit-Window: {seconds}\r\nX-RateLimit-Remaining: {:.1}", left.max(0.0))
        });
        Some((status + &quota.unwrap_or_default(), body))
    }

    /// Its name, its window in seconds, and the calls that are left.
    fn tightest_limit(&self) -> Option<(&'static str, i64, f64)> {
        let limits =
            [("Daily", DAY, 10_000.0 - self.calls_today), ("Hourly", 3600, 5_000.0 - self.calls_this_hour)];
        limits.into_iter().min_by(|a, b| a.2.total_cmp(&b.2)).filter(|_| self.is_free)
    }

    fn meta(&self, path: &str) -> Option<Value> {
        let folder =
            path.strip_prefix("/data/")?.strip_suffix("/static/meta.json").filter(|_| self.has_sync_keys)?;
        let model = MODELS.iter().find(|model| model.folders.contains(&folder))?;
        let run = self.upper_air_run.filter(|_| folder != model.folders[0]).unwrap_or(self.newest_run);
        Some(json!({
            "last_run_initialisation_time": run,
            "last_run_availability_time": run + self.delay_seconds,
            "data_end_time": model.last_hour(run) + 3600,
            "temporal_resolution_seconds": 3600,
            "update_interval_seconds": model.every_hours * 3600,
        }))
    }

    /// The run that is asked for, and the hours.
    fn hours(&self, model: &Model, query: &Query) -> Result<(i64, Vec<i64>), &'static str> {
        let (run, first, last) = match (instant(query, "run"), instant(query, "start_hour")) {
            (Some(_), Some(_)) => return Err("Parameter 'start_hour' must not be set"),
            (Some(run), None) => {
                let hours: i64 = query["forecast_hours"].parse().unwrap();
                let archived = self.archived_from.unwrap_or(model.archived_from)..=self.newest_run;
                if hours > 16 * 24 {
                    return Err("Forecast days is invalid");
                } else if !archived.contains(&run) || self.missing_runs.contains(&run) {
                    return Err(NO_SUCH_RUN);
                }
                (run, run, run + 3600 * (hours - 1))
            }
            (None, first) => (self.newest_run, first.unwrap(), instant(query, "end_hour").unwrap()),
        };
        let today = (self.newest_run + self.delay_seconds) / DAY * DAY;
        if !query.contains_key("run") && last + 3600 >= today + 16 * DAY {
            return Err("Parameter 'end_hour' is out of allowed range");
        }
        Ok((run, (first..=last).step_by(3600).collect()))
    }

    /// The run whose value a variable has at a time.
    fn source(&self, model: &Model, query: &Query, variable: &str, run: i64, time: i64) -> Option<i64> {
        let height = variable.strip_prefix("wind_speed_").or(variable.strip_prefix("wind_direction_"));
        let height_m: Option<u32> = height.and_then(|height| height.strip_suffix('m')?.parse().ok());
        let is_upper_air = height_m > Some(10) || variable.ends_with("hPa");
        let written =
            self.upper_air_run.filter(|_| is_upper_air && model.has_upper_air_job).unwrap_or(self.newest_run);
        if height_m.is_some_and(|height_m| !model.wind_heights_m.contains(&height_m)) {
            None
        } else if query.contains_key("run") {
            (run <= written && time <= model.last_hour(run)).then_some(run)
        } else {
            model.run_seen_at(written, time)
        }
    }

    fn forecast(&self, query: &Query) -> Result<Value, &'static str> {
        let model = MODELS.iter().find(|model| model.names.contains(&&*query["models"]));
        let model = model.ok_or("Cannot initialize MultiDomains from invalid String value")?;
        let (run, times) = self.hours(model, query)?;
        assert_eq!(query["timeformat"], "unixtime");
        let in_ms = query.get("wind_speed_unit").is_some_and(|unit| unit == "ms");
        let mut places = Vec::new();
        for latitude in query["latitude"].split(',').map(|text| text.parse::<f64>().unwrap()) {
            if !(model.latitudes.0..model.latitudes.1).contains(&latitude) {
                return Err("No data is available for this location");
            }
            let mut place = json!({"latitude": latitude, "utc_offset_seconds": 0, "hourly_units": {"time": "unixtime"}, "hourly": {"time": times}});
            for name in query["hourly"].split(',') {
                let (unit, constant) = match name {
                    _ if self.unknown.contains(&name) => return Err(UNKNOWN_VARIABLE),
                    "wind_speed_100m_spread" => ("m/s", 1.5),
                    _ if name.starts_with("wind_speed_") && in_ms => ("m/s", latitude / 10.0),
                    _ if name.starts_with("wind_speed_") => ("km/h", latitude * 0.36),
                    _ if name.starts_with("wind_direction_") => ("°", 270.0),
                    "shortwave_radiation" => ("W/m²", 300.0),
                    "temperature_2m" => ("°C", 0.0),
                    "surface_pressure" => ("hPa", 990.0),
                    "wind_gusts_10m" => ("m/s", 12.0),
                    "cloud_cover" => ("%", 75.0),
                    "relative_humidity_2m" => ("%", 88.0),
                    "precipitation" => ("mm", 2.0),
                    "snowfall" => ("cm", 1.4),
                    "snow_depth" => ("m", 0.25),
                    "shortwave_radiation_spread" => ("W/m²", 40.0),
                    "cape" => ("J/kg", 120.0),
                    "temperature_850hPa" => ("°C", -4.5),
                    _ => return Err(UNKNOWN_VARIABLE),
                };
                let value = |time: i64, source: i64| match (unit, self.wind_ms) {
                    ("m/s", Some(wind_ms)) => wind_ms(time),
                    ("°", _) if source != run => 90.0,
                    _ if name == "temperature_2m" => (source / 3600 % 24) as f64,
                    _ => constant,
                };
                let at = |&time: &i64| {
                    json!(self.source(model, query, name, run, time).map(|source| value(time, source)))
                };
                place["hourly_units"][name] = json!(unit);
                place["hourly"][name] = times.iter().map(at).collect();
            }
            for (name, unit, value) in &self.altered {
                place["hourly_units"][name] = json!(unit);
                place["hourly"][name] = json!(vec![value; times.len()]);
            }
            places.push(place);
        }
        Ok(if places.len() == 1 { places.remove(0) } else { Value::Array(places) })
    }
}
