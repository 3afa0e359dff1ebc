//! The `sh` blocks of `docs/guides/try-it.md`, run as written.

use std::path::Path;
use std::process::Command;

use gatecast_jobs::clock::wall_time;
use gatecast_jobs::tables::Rejected;

use crate::exports::{GERMAN_HEADER, config, german_export, power_kw, weather_service};
use crate::support::{BINARY, Folder, assert_has, in_repository, time};

#[test]
fn the_guide_leads_from_exports_to_a_report_and_a_live_forecast() {
    let page = std::fs::read_to_string(in_repository("docs/guides/try-it.md")).unwrap();
    assert_has(&page, &[GERMAN_HEADER]);
    let (folder, server) = (Folder::empty(), weather_service());
    std::fs::create_dir(folder.path().join("exports")).unwrap();
    for month in 6..=8 {
        let [from, to] = [month, month + 1].map(|month| time(&format!("2025-{month:02}-01T00:00:00+02:00")));
        folder.write(&format!("exports/2025-{month:02}.csv"), german_export(from, to));
    }

    let path =
        format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut transcript = String::new();
    for block in page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0) {
        let mut shell = Command::new("sh");
        shell.args(["-ec", block]).current_dir(folder.path()).env("PATH", &path).env("HOME", folder.path());
        let ran =
            shell.env_remove("GATECAST_CONFIG").env("GATECAST_WEATHER_URL", &server.url).output().unwrap();
        transcript += &String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
        assert!(ran.status.success(), "{block}\n{transcript}");
        assert_has(&config(&folder), &[&format!("\nurl = \"{}\"", server.url)]);
    }

    assert!(!transcript.contains("warning") && folder.rows::<Rejected>().is_empty(), "{transcript}");
    assert_has(
        &transcript,
        &["2025-06.csv: 8640 rows landed", "185 runs landed", "hill now uses", "nwp_only"],
    );
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert_has(&read("report.html"), &["<svg", "hill"]);
    assert_eq!(read("actuals.csv").lines().count(), 1 + 96);

    let forecast = folder.run("show forecast_latest --format csv --columns delivery_start,mean_mw");
    let periods = forecast.lines().skip(1).map(|line| line.split_once(',').unwrap());
    let errors_mw: Vec<f64> = (periods.filter(|(start, _)| time(start) > wall_time()).take(96))
        .map(|(start, mw)| (mw.parse::<f64>().unwrap() - 2.0 * power_kw(time(start)) / 1e3).abs())
        .collect();
    assert_eq!(errors_mw.len(), 96);
    assert!(errors_mw.iter().sum::<f64>() / 96.0 < 0.1 * 8.4, "{errors_mw:?}");
}
