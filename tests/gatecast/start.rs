//! `start`: everything in one process. `tests/interop/test_standby.py` kills and freezes it.

use std::fs::File;
use std::net::TcpListener;
use std::process::Command;

use chrono::{DurationRound, TimeDelta};
use gatecast_jobs::Config;
use gatecast_jobs::clock::wall_time;
use gatecast_jobs::lake::{Filter, Row};
use gatecast_jobs::tables::{JobState, LatestForecast};

use crate::exports::{HILL, config, edit_config, hill, hill_served_by, power_kw, printed, weather_service};
use crate::fake_open_meteo::Fault;
use crate::served::{Served, until};
use crate::support::{BINARY, Folder, assert_has};

struct Started<'a> {
    folder: &'a Folder,
    log_name: &'static str,
    served: Served,
}

impl<'a> Started<'a> {
    fn new(folder: &'a Folder, log_name: &'static str, arguments: &str) -> Self {
        let log = File::create(folder.path().join(log_name)).unwrap();
        let mut command = Command::new(BINARY);
        command
            .current_dir(folder.path())
            .env_remove("GATECAST_CONFIG")
            .arg("start")
            .args(arguments.split(' '));
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        Self { folder, log_name, served: Served { child, url: String::new() } }
    }

    fn log(&self) -> String {
        self.folder.read(self.log_name)
    }

    #[track_caller]
    fn await_log(&self, text: &str) {
        until(|| self.log().contains(text));
    }

    fn await_page(&mut self) -> &Served {
        self.await_log("serving ");
        self.served.url = self.log().lines().find_map(|line| line.strip_prefix("serving ")).unwrap().into();
        &self.served
    }

    #[track_caller]
    fn stop(mut self) -> String {
        Command::new("sh").args(["-c", &format!("kill {}", self.served.child.id())]).status().unwrap();
        assert_eq!(self.served.child.wait().unwrap().code(), Some(0), "{}", self.log());
        self.log()
    }
}

fn rows<R: Row>(folder: &Folder) -> Vec<R> {
    let config = Config::load_for_lake(folder.path().join("gatecast.toml")).unwrap();
    config.open_lake().unwrap().read_only().rows(&Filter::ALL).unwrap()
}

fn outcomes(folder: &Folder) -> Vec<String> {
    let mut all =
        Vec::from_iter(rows::<JobState>(folder).iter().map(|row| format!("{} {}", row.job, row.outcome)));
    all.sort();
    all
}

#[test]
fn from_init_it_is_the_one_command_to_a_live_page_and_a_restart_repeats_no_job() {
    let server = weather_service();
    let folder = hill_served_by(&server);
    let mut started = Started::new(&folder, "first.log", "--listen 0");
    let desk = started.await_page();
    assert_has(&desk.get("/").text(), &["Gatecast"]);
    until(|| {
        let reply = desk.get("/v1/forecast?site=hill");
        reply.status == 200 && reply.rows().iter().any(|row| row["basis"] == "nwp_only")
    });
    until(|| outcomes(&folder) == ["maintain ok", "train ok", "weather ok"]);
    let log = started.stop();
    assert!(!log.contains("error:") && !log.contains("ERROR"), "{log}");

    let trained_at =
        || rows::<JobState>(&folder).into_iter().find(|row| &*row.job == "train").unwrap().started_at;
    let (first, again) = (trained_at(), Started::new(&folder, "second.log", "--listen 0"));
    again.await_log("forecast issued");
    assert!(!again.stop().contains("standing by"));
    let night = |time: gatecast_jobs::lake::Time| (time - TimeDelta::minutes(91)).date_naive();
    assert!(trained_at() == first || night(first) != night(wall_time()));
}

#[test]
fn a_failing_job_and_a_taken_port_stop_nothing_else_and_status_names_the_job() {
    let (server, port) = (weather_service(), TcpListener::bind("127.0.0.1:0").unwrap());
    server.state().faults.extend((0..20).map(|_| Some(Fault::Reply("403 Forbidden", ""))));
    let folder = hill_served_by(&server);
    let mut started = Started::new(&folder, "log", &format!("--listen {}", port.local_addr().unwrap()));
    started.await_log("forecast issued");
    started.await_log("there is no page for now");
    until(|| outcomes(&folder) == ["maintain ok", "train ok", "weather failed"]);
    assert_has(&printed(3, folder.try_run("status")), &["job_failed", "denied"]);
    drop(port);
    assert_eq!(started.await_page().get("/health").status, 200);
    started.stop();
}

#[test]
fn a_job_that_is_left_behind_begins_again_and_one_whose_process_died_is_reported() {
    let (silent, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), Folder::empty());
    folder.run(&format!("{HILL} --weather-url http://{}", silent.local_addr().unwrap()));
    let start = |log_name| Started::new(&folder, log_name, "--without desk,train,maintain");
    let (first, _request) = (start("first.log"), silent.accept().unwrap());
    assert_has(&first.stop(), &["weather is left unfinished"]);
    assert_eq!(outcomes(&folder), ["weather stopped"]);

    let (second, _request) = (start("second.log"), silent.accept().unwrap());
    drop(second);
    let third = start("third.log");
    until(|| outcomes(&folder) == ["weather failed"]);
    assert_has(&printed(3, folder.try_run("status")), &["job_failed", "its process died"]);
    third.stop();
}

#[test]
fn a_changed_config_is_taken_up_and_a_bad_one_is_not() {
    let folder = hill();
    let started = Started::new(&folder, "log", "--without desk,train,Maintain");
    started.await_log("forecast issued");
    edit_config(&folder, "latitude = 52.1", "latitude = 152.1");
    started.await_log("the jobs keep the old one");
    let dale = "[[site]]\nid = 'dale'\nkind = 'wind'\nmarket = 'local'\nlatitude = 52\nlongitude = 13\ncapacity_mw = 4\n";
    folder.write("gatecast.toml", config(&folder).replace("152.1", "52.1") + dale);
    until(|| rows::<LatestForecast>(&folder).iter().any(|row| &*row.site_id == "dale"));
    assert!(!started.stop().contains("serving"));
    assert_eq!(outcomes(&folder), [""; 0]);
}

#[test]
fn a_second_one_serves_while_it_stands_by_and_takes_over_when_the_first_stops() {
    let folder = hill();
    let first = Started::new(&folder, "first.log", "--listen 0");
    first.await_log("forecast issued");
    let mut second = Started::new(&folder, "second.log", "--listen 0");
    second.await_log(&format!("standing by: process {}", first.served.child.id()));
    assert!(!second.await_page().get("/v1/forecast?site=hill").rows().is_empty());
    assert_has(&printed(1, folder.try_run("run --trigger continuous")), &["another run"]);
    assert!(!second.log().contains("forecast issued"));
    first.stop();
    second.await_log("forecast issued");
    second.stop();
}

#[cfg(target_os = "linux")]
#[test]
fn training_runs_at_the_lowest_priority_and_is_taken_up_again_after_a_stop() {
    let (server, now) = (weather_service(), wall_time().duration_trunc(TimeDelta::hours(1)).unwrap());
    let folder = hill_served_by(&server);
    let mut csv = String::from("asset_id,interval_start,interval_end,power_kw\n");
    for start in (1..20 * 144).map(|back| now - TimeDelta::minutes(10 * back)) {
        csv += &format!("hill,{start:?},{:?},{}\n", start + TimeDelta::minutes(10), 2.0 * power_kw(start));
    }
    folder.write("history.csv", csv);
    folder.run("import telemetry history.csv");
    folder.run(&format!("weather --from {:?}", now - TimeDelta::days(20)));

    let started = Started::new(&folder, "first.log", "--without desk,weather,maintain");
    let nice_of = |name: &str| {
        let threads = std::fs::read_dir(format!("/proc/{}/task", started.served.child.id())).unwrap();
        let stats =
            threads.filter_map(|thread| std::fs::read_to_string(thread.unwrap().path().join("stat")).ok());
        let named = stats.filter_map(|stat| Some(stat.split_once(&format!("({name}) "))?.1.to_owned()));
        named.map(|fields| fields.split(' ').nth(16).unwrap().parse::<i32>().unwrap()).min()
    };
    let mut training = None;
    until(|| {
        training = nice_of("train");
        training.is_some()
    });
    assert_eq!(training, Some(19));
    assert!(nice_of("gatecast") < training);
    started.stop();
    assert_eq!(outcomes(&folder), ["train stopped"]);

    let again = Started::new(&folder, "second.log", "--without desk,weather,maintain");
    again.await_log("hill now uses");
    until(|| {
        rows::<LatestForecast>(&folder)
            .iter()
            .any(|row| again.log().contains(&format!("now uses {}", row.model_id)))
    });
    again.stop();
}

#[test]
fn what_cannot_work_is_refused_before_anything_starts() {
    let folder = hill();
    for (arguments, says) in [
        ("start --trigger once", "a trigger that repeats"),
        ("run --standby", "a trigger that repeats"),
        ("start --listen 0.0.0.0:0", "no access policy"),
        ("start --without everything", "weather, train, maintain, desk"),
    ] {
        assert_has(&printed(2, folder.try_run(arguments)), &[says]);
    }
    assert!(!folder.path().join("lake").exists());
}
