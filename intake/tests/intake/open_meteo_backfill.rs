//! Every attempt at a backfill gets further, and leaves calls for new runs.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use gatecast_intake::*;

use crate::{fake_open_meteo::Fault, open_meteo::Rig, support::*};

const NEWEST: &str = "2026-06-01T12:00:00Z";

fn with_sites(models: &[&str], sites: u32) -> Rig {
    let mut rig = Rig::of(models, NEWEST);
    rig.config.horizon_hours = 2;
    rig.sites = (0..sites).map(|n| site(&n.to_string(), SiteKind::Wind, 52.0, n.into())).collect();
    rig
}

fn runs_between(from: &str, to: &str) -> impl Iterator<Item = i64> {
    (time(from).timestamp()..time(to).timestamp()).step_by(12 * 3600)
}

#[test]
fn a_year_of_two_models_for_twenty_sites_lands_within_the_free_limits() {
    let mut rig = with_sites(&["ecmwf_ifs", "icon_d2"], 20);
    rig.server.state().is_free = true;
    let (mut runs, mut attempts) = (BTreeSet::new(), 0);
    loop {
        let (rows, report) = rig.fetch(Some("2025-06-01"));
        runs.extend(rows.iter().map(|row| (row.model.clone(), row.init_at)));
        attempts += 1;
        assert!(attempts < 10 && !rows.is_empty(), "{report:?}");
        assert_says(report.notes.concat(), &["icon_d2: no run from before 2026-04-02"]);
        if report.failures.is_empty() {
            break;
        }
        assert_lines(&report.failures, &["calls are kept for new runs"]);

        rig.assert_newest_runs_can_be_fetched();
        // Twice a day, two hours apart.
        let starts_a_day = attempts % 2 == 0;
        rig.now += TimeDelta::hours(if starts_a_day { 22 } else { 2 });
        let mut server = rig.server.state();
        server.calls_this_hour = 0.0;
        server.calls_today = if starts_a_day { 0.0 } else { server.calls_today };
    }
    assert_eq!(runs.len(), 732 + 122);
    assert_says(&rig.estimates[0], &["past runs to fetch: 852", "about 22152 calls"]);
    assert_eq!(rig.server.state().refused_requests, 0);
}

impl Rig {
    fn assert_newest_runs_can_be_fetched(&mut self) {
        let landed = std::mem::take(&mut self.landed);
        let (_, report) = self.fetch(None);
        assert_eq!((report.runs, report.failures.len()), (2, 0), "{report:?}");
        self.landed = landed;
    }
}

#[test]
fn a_missing_run_costs_one_site_and_is_asked_for_again_only_after_a_month() {
    let mut rig = with_sites(&["ecmwf_ifs"], 20);
    rig.server.state().missing_runs.extend(runs_between("2026-05-02T00:00:00Z", "2026-05-12T00:00:00Z"));
    let (_, report) = rig.fetch(Some("2026-05-01"));
    assert_lines(&report.notes, &["not in Open-Meteo's archive: 20"]);
    let wasted = rig.server.state().calls_today - 26.0 * report.runs as f64;
    assert!((wasted - (26.0 + 19.0 * 1.3)).abs() < 1e-6, "{wasted}");

    rig.server.state().missing_runs.clear();
    let asked = rig.server.state().forecast_queries.len();
    assert_lines(&rig.fetch(Some("2026-05-01")).1.notes, &["were not asked for: 20"]);
    assert_eq!(rig.server.state().forecast_queries.len(), asked);
    rig.now += TimeDelta::days(30);
    assert_eq!(rig.fetch(Some("2026-05-01")).1.runs, 20);
}

#[test]
fn a_run_that_may_only_be_late_is_asked_for_again_at_once() {
    let mut rig = with_sites(&["ecmwf_ifs"], 1);
    rig.server.state().missing_runs.push(time("2026-06-01T00:00:00Z").timestamp());
    assert_eq!(rig.fetch(Some("2026-06-01")).1.runs, 1);
    rig.server.state().missing_runs.clear();
    assert_eq!(rig.fetch(Some("2026-06-01")).1.runs, 1);
}

#[test]
fn a_run_without_values_is_remembered_like_a_missing_one() {
    let mut rig = with_sites(&["ecmwf_ifs"], 1);
    let nulls = r#"{"latitude":52,"utc_offset_seconds":0,"hourly":{}}"#;
    let newest_and_five_more = std::iter::repeat_with(|| None).take(6);
    rig.server.state().faults.extend(newest_and_five_more.chain([Some(Fault::Reply("200 OK", nulls))]));
    assert_lines(&rig.fetch(Some("2026-05-29")).1.notes, &["not in Open-Meteo's archive: 1"]);
    let (rows, report) = rig.fetch(Some("2026-05-29"));
    assert_eq!(rows, []);
    assert_lines(&report.notes, &["were not asked for: 1"]);
}

#[test]
fn a_site_outside_the_model_is_not_asked_for_in_every_run() {
    let mut rig = with_sites(&["icon_d2"], 1);
    rig.sites.push(site("desert", SiteKind::Solar, 24.0, 46.0));
    assert_eq!(rig.fetch(Some("2026-05-01")).1.runs, 64);
    let asked = rig.server.state().forecast_queries.len();
    assert_lines(&rig.fetch(Some("2026-05-01")).1.notes, &["no values for desert"]);
    assert_eq!(rig.server.state().forecast_queries.len(), asked + 1);
}

#[test]
fn a_run_that_fails_is_not_taken_for_missing_and_does_not_hide_older_ones() {
    let broken = || Some(Fault::Reply("500 Internal Server Error", ""));
    let mut rig = with_sites(&["ecmwf_ifs"], 1);
    rig.config.retries = 0;
    rig.server.state().faults.extend((0..8).map(|request| broken().filter(|_| request == 7)));
    let (_, report) = rig.fetch(Some("2026-05-28"));
    assert_eq!((report.runs, report.failures.len()), (9, 1));
    assert_eq!(rig.fetch(Some("2026-05-28")).1.runs, 1);

    rig.server.state().faults.extend(std::iter::repeat_with(broken).take(9));
    assert_lines(&rig.fetch(Some("2026-05-01")).1.failures, &["500", "500", "older runs were not tried"]);
}

#[test]
fn an_archive_of_ones_own_may_start_earlier() {
    let mut rig = Rig::of(&["icon_d2"], "2025-10-03T06:00:00Z");
    rig.server.state().archived_from = Some(0);
    assert_lines(&rig.fetch(Some("2025-10-01")).1.notes, &["set weather.archive_from"]);
    for keys in ["archive_from = 2025-10-02", "archive_from = '2025-10-02'"] {
        rig.further = gatecast_files::config::parse::<WeatherSection>(keys, "").unwrap().further;
        rig.landed = Landed::default();
        assert_eq!(rig.fetch(Some("2025-10-01")).1.runs, 4);
    }
}

#[test]
fn a_plan_without_the_archive_gets_the_newest_run_and_is_told_why_not_more() {
    let mut rig = with_sites(&["ecmwf_ifs"], 1);
    rig.server.state().has_archive = false;
    let (_, report) = rig.fetch(Some("2026-05-01"));
    assert_eq!(report.runs, 1);
    assert_lines(&report.failures, &["Professional"]);
}
