//! A server on loopback that answers as Open-Meteo's documentation says, defaults included.
//!
//! Wind speed is the site's latitude / 10 m/s, and temperature the hour at which the run began.

use std::{
    collections::{HashMap, VecDeque},
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex, MutexGuard},
};

use serde_json::{Value, json};

const UNKNOWN_VARIABLE: &str = "Cannot initialize WeatherVariable from invalid String value";

pub enum Fault {
    /// A status with any headers after it, and a body.
    Reply(&'static str, &'static str),
    Silence,
    NewRunArrives,
    IgnoresUnit,
}

pub struct State {
    /// Unix seconds. The run was published six hours later.
    pub newest_run: i64,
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
            missing_runs: Vec::new(),
            wind_ms: None,
            unknown: Vec::new(),
            altered: Vec::new(),
            faults: VecDeque::new(),
            forecast_queries: Vec::new(),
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

impl State {
    fn answer(&mut self, target: &str) -> Option<(&'static str, String)> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut query: HashMap<String, String> =
            url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        match path {
            "/data/ecmwf_ifs/static/meta.json"
            | "/data/ecmwf_ifs025_ensemble_mean/static/meta.json"
            | "/data/dwd_icon_d2/static/meta.json" => {
                let meta = json!({
                    "last_run_initialisation_time": self.newest_run,
                    "last_run_availability_time": self.newest_run + 6 * 3600,
                    "update_interval_seconds": 21_600,
                });
                return Some(("200 OK", meta.to_string()));
            }
            "/v1/forecast" => self.forecast_queries.push(query.clone()),
            _ => return Some(("404 Not Found", json!({"error": true, "reason": "Not Found"}).to_string())),
        }
        match self.faults.pop_front().flatten() {
            Some(Fault::Reply(status, body)) => return Some((status, body.to_owned())),
            Some(Fault::Silence) => return None,
            Some(Fault::NewRunArrives) => self.newest_run += 6 * 3600,
            Some(Fault::IgnoresUnit) => drop(query.remove("wind_speed_unit")),
            None => {}
        }
        Some(match self.forecast(&query) {
            Ok(reply) => ("200 OK", reply.to_string()),
            Err(reason) => ("400 Bad Request", json!({"error": true, "reason": reason}).to_string()),
        })
    }

    fn forecast(&self, query: &HashMap<String, String>) -> Result<Value, &'static str> {
        let instant = |name: &str| {
            query.get(name).map(|text| {
                chrono::NaiveDateTime::parse_from_str(text, "%Y-%m-%dT%H:%M").unwrap().and_utc().timestamp()
            })
        };
        let (run, first, last) = match (instant("run"), instant("start_hour")) {
            (Some(_), Some(_)) => return Err("Parameter 'start_hour' must not be set"),
            (Some(run), None) if run > self.newest_run || self.missing_runs.contains(&run) => {
                return Err("The requested model run is not available.");
            }
            (Some(run), None) => {
                (run, run, run + 3600 * (query["forecast_hours"].parse::<i64>().unwrap() - 1))
            }
            (None, first) => (self.newest_run, first.unwrap(), instant("end_hour").unwrap()),
        };
        assert_eq!(query["timeformat"], "unixtime");
        let times: Vec<i64> = (first..=last).step_by(3600).collect();
        let is_regional = query["models"] == "icon_d2";
        let horizon = if is_regional { 48 } else { 240 };
        let in_ms = query.get("wind_speed_unit").is_some_and(|unit| unit == "ms");
        let mut places = Vec::new();
        for latitude in query["latitude"].split(',').map(|text| text.parse::<f64>().unwrap()) {
            if is_regional && !(43.0..58.0).contains(&latitude) {
                return Err("No data is available for this location");
            }
            let mut place = json!({"latitude": latitude, "utc_offset_seconds": 0, "hourly_units": {"time": "unixtime"}, "hourly": {"time": times}});
            for name in query["hourly"].split(',') {
                let (unit, value) = match name {
                    _ if self.unknown.contains(&name) => return Err(UNKNOWN_VARIABLE),
                    "wind_speed_100m" | "wind_speed_10m" if in_ms => ("m/s", latitude / 10.0),
                    "wind_speed_100m" | "wind_speed_10m" => ("km/h", latitude * 0.36),
                    "wind_direction_100m" | "wind_direction_10m" => ("°", 270.0),
                    "shortwave_radiation" => ("W/m²", 300.0),
                    "temperature_2m" => ("°C", (run / 3600 % 24) as f64),
                    "surface_pressure" => ("hPa", 990.0),
                    "wind_gusts_10m" => ("m/s", 12.0),
                    "cloud_cover" => ("%", 75.0),
                    "relative_humidity_2m" => ("%", 88.0),
                    "precipitation" => ("mm", 2.0),
                    "snowfall" => ("cm", 1.4),
                    "snow_depth" => ("m", 0.25),
                    "wind_speed_100m_spread" => ("m/s", 1.5),
                    "shortwave_radiation_spread" => ("W/m²", 40.0),
                    "cape" => ("J/kg", 120.0),
                    "temperature_850hPa" => ("°C", -4.5),
                    _ => return Err(UNKNOWN_VARIABLE),
                };
                let varying = self.wind_ms.filter(|_| unit == "m/s");
                let value = |time: i64| varying.map_or(value, |wind_ms| wind_ms(time));
                place["hourly_units"][name] = json!(unit);
                place["hourly"][name] = times
                    .iter()
                    .map(|time| json!((time - run <= horizon * 3600).then(|| value(*time))))
                    .collect();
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
