//! A small lake with a forecast, and `gatecast serve` on it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{BINARY, Folder};

pub const NOW: &str = "2026-06-01T09:02:00Z";

/// `hill` and `dale` are acme's, and make up `north`. `all` has `hidden-moor` too. `more` ends the config.
pub fn config(more: &str) -> String {
    let site = |(id, owner)| {
        let place = "latitude = 52.1\nlongitude = 13.2\ncapacity_mw = 4.0";
        format!(
            "[[site]]\nid = '{id}'\nkind = 'wind'\nmarket = 'de'\n{place}\nattributes = {{ owner = '{owner}' }}\n"
        )
    };
    let sites = [("hill", "acme"), ("dale", "acme"), ("hidden-moor", "other")].map(site).concat();
    format!(
        "[lake]\nuri = 'lake'\n[[market]]\nid = 'de'\ntimezone = 'Europe/Berlin'\nperiod_minutes = 15\n{sites}\
         [[portfolio]]\nid = 'north'\nsites = ['hill', 'dale']\n\
         [[portfolio]]\nid = 'all'\nsites = ['hill', 'dale', 'hidden-moor']\n{more}"
    )
}

/// Output until 09:00, of which `dale` lacks the first hour, two days of weather, and a run at 09:00.
pub fn lake(config: &str) -> Folder {
    let folder = Folder::with_config(config);
    let mut telemetry = String::from("asset_id,interval_start,interval_end,power_kw\n");
    let mut weather = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms\n");
    for (site, kw) in [("hill", 1000), ("dale", 2000), ("hidden-moor", 3000)] {
        for hour in (if site == "dale" { 7 } else { 6 })..9 {
            telemetry +=
                &format!("{site},2026-06-01T0{hour}:00:00Z,2026-06-01T0{}:00:00Z,{}\n", hour + 1, kw + hour);
        }
        for hour in 0..54 {
            let valid_at = format!("2026-06-0{}T{:02}:00:00Z", 1 + hour / 24, hour % 24);
            weather += &format!("{site},test,2026-06-01T00:00:00Z,2026-06-01T04:00:00Z,{valid_at},8\n");
        }
    }
    folder.write("telemetry.csv", telemetry);
    folder.write("weather.csv", weather);
    for command in
        ["import telemetry telemetry.csv", "import nwp weather.csv", "run --now 2026-06-01T09:00:00Z"]
    {
        folder.run(command);
    }
    folder
}

pub struct Served {
    pub child: Child,
    pub url: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub bytes: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.bytes).unwrap()
    }

    #[track_caller]
    pub fn rows(&self) -> Vec<Value> {
        self.json()["rows"].as_array().unwrap().clone()
    }
}

impl Served {
    pub fn start(folder: &Folder, now: &str) -> Self {
        Self::by(folder, &["serve", "--now", now]).0
    }

    /// Also gives what the command printed before it began to serve.
    pub fn by(folder: &Folder, arguments: &[&str]) -> (Self, String) {
        let mut command = Command::new(crate::release::program(BINARY));
        command.current_dir(folder.path()).env_remove("GATECAST_CONFIG").stdout(Stdio::piped());
        let mut child = command.args(arguments).args(["--listen", "127.0.0.1:0"]).spawn().unwrap();
        let mut printed = String::new();
        let url =
            BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap).find_map(|line| {
                printed += &format!("{line}\n");
                line.strip_prefix("serving ").map(str::to_owned)
            });
        (Self { child, url: url.unwrap() }, printed)
    }

    pub fn get(&self, path: &str) -> Reply {
        self.ask("GET", path, None)
    }

    pub fn ask(&self, method: &str, path: &str, token: Option<&str>) -> Reply {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        let url = format!("{}{}", self.url, path.trim_start_matches(&self.url));
        let request = ureq::http::Request::builder().method(method).uri(url);
        let request = token
            .iter()
            .fold(request, |request, token| request.header("Authorization", format!("Bearer {token}")));
        let mut response = agent.run(request.body(()).unwrap()).unwrap();
        Reply { status: response.status().as_u16(), bytes: response.body_mut().read_to_vec().unwrap() }
    }

    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: impl ToString) -> Reply {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        let request = agent.post(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut response = request.send(body.to_string()).unwrap();
        Reply { status: response.status().as_u16(), bytes: response.body_mut().read_to_vec().unwrap() }
    }

    /// Sends the bytes as they are, and leaves the answer to be read.
    pub fn send(&self, request: &str) -> BufReader<TcpStream> {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).ok();
        BufReader::new(stream)
    }

    pub fn status_of(&self, request: &str) -> String {
        let mut head = [0; 12];
        self.send(request).read_exact(&mut head).unwrap();
        String::from_utf8_lossy(&head[9..]).into()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Only a fault takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn until(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "it never came about");
        std::thread::sleep(Duration::from_millis(50));
    }
}
