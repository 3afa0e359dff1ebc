use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use chrono::{DateTime, TimeDelta, Timelike, Utc};
use gatecast_intake::{open_meteo::Client, *};

use crate::{
    fake_open_meteo::{Fault, Server},
    support::*,
};

const NEWEST: &str = "2025-10-03T06:00:00Z";

pub struct Rig {
    pub server: Server,
    pub config: WeatherConfig,
    pub further: FurtherWeather,
    pub sites: Vec<SiteLocation>,
    pub landed: Landed,
    pub now: DateTime<Utc>,
    pub estimates: Vec<String>,
    requests: Vec<ArchiveRequest>,
    waits: RefCell<Vec<Duration>>,
}

/// Keeps what the lake would.
struct Kept<'a> {
    rows: Vec<Weather>,
    estimates: &'a mut Vec<String>,
    requests: &'a mut Vec<ArchiveRequest>,
}

impl RunSink<WeatherStep> for Kept<'_> {
    fn run(&mut self, steps: Vec<WeatherStep>) -> Result<(), SinkError> {
        self.rows.extend(main_fields(&steps));
        Ok(())
    }

    fn announce(&mut self, estimate: &str) {
        assert_eq!(self.rows, [], "the cost comes first");
        self.estimates.push(estimate.to_owned());
    }

    fn archive_request(&mut self, request: ArchiveRequest) -> Result<(), SinkError> {
        self.requests.push(request);
        Ok(())
    }
}

impl Rig {
    fn new(faults: impl IntoIterator<Item = Option<Fault>>) -> Self {
        let rig = Self::of(&["ecmwf_ifs"], NEWEST);
        rig.server.state().faults.extend(faults);
        rig
    }

    /// One wind site, half an hour after the newest run was published.
    pub fn of(models: &[&str], newest_run: &str) -> Self {
        let server = Server::start(time(newest_run).timestamp());
        let models = models.iter().map(|&model| model.to_owned()).collect();
        Self {
            config: WeatherConfig { models, url: Some(server.url.clone()), ..Default::default() },
            server,
            further: FurtherWeather::default(),
            sites: vec![site("hill", SiteKind::Wind, 52.0, 13.0)],
            landed: Landed::default(),
            now: time(newest_run) + TimeDelta::minutes(6 * 60 + 30),
            estimates: Vec::new(),
            requests: Vec::new(),
            waits: RefCell::default(),
        }
    }

    pub fn fetch(&mut self, from: Option<&str>) -> (Vec<Weather>, FeedReport) {
        let sleep = |wait| self.waits.borrow_mut().push(wait);
        let client = Client::new(&self.config, Some("s3cret".into()), &sleep)
            .with_further(self.further.clone())
            .with_earlier_requests(self.requests.clone());
        let past = from.map(|day| time(&format!("{day}T00:00:00Z"))..self.now);
        let mut kept =
            Kept { rows: Vec::new(), estimates: &mut self.estimates, requests: &mut self.requests };
        let report = client
            .fetch_steps(&self.sites, &|_| Ok(self.landed.clone()), self.now, past.as_ref(), &mut kept)
            .unwrap();
        kept.rows.iter().for_each(|row| self.landed.add(&row.site_id, &row.model, row.init_at, row.valid_at));
        (kept.rows, report)
    }

    fn long_waits(&self) -> Vec<u64> {
        self.waits.borrow().iter().map(Duration::as_secs).filter(|&seconds| seconds > 0).collect()
    }
}

#[test]
fn the_newest_run_lands_once_with_its_true_times() {
    let mut rig = Rig::new([]);
    rig.now = time("2025-10-03T12:05:00Z");
    assert_says(&rig.fetch(None).1.notes[0], &["can be fetched from 2025-10-03T12:10:00Z"]);
    rig.now += TimeDelta::minutes(5);
    let (rows, _) = rig.fetch(None);
    let expected = Weather {
        site_id: "hill".into(),
        model: "ecmwf_ifs".into(),
        init_at: time(NEWEST),
        available_at: time("2025-10-03T12:00:00Z"),
        valid_at: time("2025-10-03T07:00:00Z"),
        wind_speed_ms: Some(5.2),
        wind_direction_deg: Some(270.0),
        wind_height_m: Some(100.0),
        ghi_wm2: Some(300.0),
        temperature_c: Some(6.0),
        pressure_hpa: Some(990.0),
    };
    assert_eq!((rows.len(), rows[0].ghi_wm2, &rows[1]), (73, None, &expected));
    assert_eq!(rig.fetch(None), (Vec::new(), FeedReport::default()));
    assert_eq!(rig.server.state().forecast_queries.len(), 1);
}

#[test]
fn many_sites_share_a_call_within_the_rate_limit_and_offshore_ones_ask_for_sea() {
    let mut rig = Rig::new([]);
    rig.config.calls_per_minute = Some(60);
    rig.sites = (0..61)
        .map(|n| SiteLocation { offshore: n == 7, ..site(&n.to_string(), SiteKind::Wind, n.into(), 3.0) })
        .collect();
    let (rows, _) = rig.fetch(None);
    assert_eq!(rows.len(), 61 * 73);
    assert!(rows.iter().all(|row| row.wind_speed_ms == Some(row.site_id.parse::<f64>().unwrap() / 10.0)));
    let queries = &rig.server.state().forecast_queries;
    assert_eq!(
        queries.iter().map(|query| &query["cell_selection"]).collect::<Vec<_>>(),
        ["land", "land", "sea"]
    );
    assert_eq!((&*queries[2]["latitude"], &*queries[2]["apikey"]), ("7", "s3cret"));
    assert_eq!(rig.long_waits(), [50, 10, 1]);
}

#[test]
fn a_bad_model_or_an_uncovered_site_does_not_stop_the_rest() {
    let mut rig = Rig::new([]);
    rig.config.models = vec!["nonesuch".into(), "icon_d2".into()];
    rig.sites.push(site("desert", SiteKind::Solar, 24.0, 46.0));
    let (rows, report) = rig.fetch(None);
    assert_eq!(rows.len(), 49, "the nulls past the model's horizon are dropped");
    assert_says(&report.failures[0], &["nonesuch", "404"]);
    assert_eq!(report.notes, ["icon_d2 has no values for desert"]);
}

#[test]
fn passing_faults_are_retried_with_back_off() {
    let mut rig = Rig::new(
        [
            Fault::Reply("502 Bad Gateway", "<html>"),
            Fault::Reply("200 OK", "{\"hourly\":[1,Unexpected error while streaming data: timeoutReached"),
            Fault::Reply("429 Too Many Requests\r\nRetry-After: 17", ""),
            Fault::Reply(
                "429 Too Many Requests",
                r#"{"error":true,"reason":"Minutely API request limit exceeded."}"#,
            ),
        ]
        .map(Some),
    );
    rig.config.retries = 4;
    assert_eq!(rig.fetch(None).0.len(), 73);
    assert_eq!(rig.long_waits(), [1, 2, 17, 60]);
}

#[test]
fn lasting_faults_land_nothing_and_are_named_without_the_key() {
    let nulls =
        r#"{"latitude":nan,"utc_offset_seconds":0,"hourly":{"time":[1759471200],"wind_speed_100m":[null]}}"#;
    for (fault, says) in [
        (Fault::Reply("401 Unauthorized", r#"{"reason":"The key s3cret is wrong"}"#), "denied"),
        (Fault::Reply("403 Forbidden", ""), "denied"),
        (Fault::Reply("400 Bad Request", r#"{"reason":"Latitude must be in range"}"#), "Latitude must be"),
        (Fault::Reply("200 OK", "Unexpected error while streaming data: timeoutReached"), "timeoutReached"),
        (Fault::Reply("200 OK", "[]"), "0 places for 1 sites"),
        (Fault::Reply("200 OK", nulls), "no values"),
        (Fault::IgnoresUnit, "\"km/h\", not m/s"),
        (Fault::Silence, "timeout"),
    ] {
        let is_silent = matches!(fault, Fault::Silence);
        let mut rig = Rig::new([Some(fault)]);
        rig.config.retries = 0;
        rig.config.timeout = Duration::from_secs(if is_silent { 1 } else { 60 });
        let (rows, report) = rig.fetch(None);
        assert_eq!(rows, []);
        assert_says(&report.failures[0], &[says]);
        assert!(!format!("{report:?}").contains("s3cret"));
    }
}

#[test]
fn a_run_that_arrives_during_a_fetch_is_not_filed_under_the_old_one() {
    let (rows, report) = Rig::new([Some(Fault::NewRunArrives)]).fetch(None);
    assert_eq!((rows.len(), report.failures.len()), (0, 0));
}

#[test]
fn a_backfill_takes_each_run_as_it_was_and_resumes_after_a_daily_limit() {
    let limit = Fault::Reply("429 Too Many Requests", r#"{"reason":"Daily API request limit exceeded."}"#);
    let mut rig = Rig::new([None, None, Some(limit)]);
    rig.server.state().missing_runs.push(time("2025-10-01T12:00:00Z").timestamp());
    let (first, report) = rig.fetch(Some("2025-10-01"));
    assert_says(&report.failures[0], &["Daily", "run it again"]);
    let (second, report) = rig.fetch(Some("2025-10-01"));
    assert_eq!((first.len(), second.len()), (2 * 73, 3 * 73));
    assert_eq!(report.notes, ["runs that are not in Open-Meteo's archive: 1"]);
    let rows = [first, second].concat();
    assert_eq!(rows.iter().map(|row| row.init_at).collect::<BTreeSet<_>>().len(), 5);
    for row in rows {
        assert_eq!(row.temperature_c, Some(row.init_at.hour().into()), "the values are the run's own");
        assert!(row.available_at >= row.init_at + TimeDelta::hours(6));
    }
}

#[test]
fn the_first_releases_call_gives_the_same_rows() {
    let (mut rig, mut rows) = (Rig::new([]), Vec::new());
    let client = Client::new(&rig.config, None, &drop);
    client.fetch(&rig.sites, &|_| Ok(Landed::default()), rig.now, None, &mut rows).unwrap();
    assert_eq!(rows, rig.fetch(None).0);
}

#[test]
fn a_key_selects_the_paid_hosts() {
    let config = WeatherConfig::default();
    let paid = ("https://customer-api.open-meteo.com", "https://customer-single-runs-api.open-meteo.com");
    assert_eq!(Client::new(&config, Some("key".into()), &drop).servers(), paid);
    assert_eq!(Client::new(&config, None, &drop).servers().0, "https://api.open-meteo.com");
}

#[test]
fn a_bad_weather_section_lists_every_problem() {
    let text = "models = ['best_match', '../x']\nurl = 'localhost'\narchive_url = 'http://a:b@localhost'\nhorizon_hours = 0";
    let config: WeatherConfig = gatecast_files::config::parse(text, "").unwrap();
    let mut problems = gatecast_files::config::Problems::new("");
    config.validate(&mut problems);
    let keys: Vec<String> =
        problems.finish().unwrap_err().problems.into_iter().map(|problem| problem.key).collect();
    assert_eq!(
        keys,
        [
            "weather.models[0]",
            "weather.models[1]",
            "weather.url",
            "weather.archive_url",
            "weather.horizon_hours"
        ]
    );
}
