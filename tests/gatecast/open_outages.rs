//! An outage that holds until further notice, from the file to its readers.

use gatecast_jobs::tables::LatestForecast;

use crate::served::{Served, config, lake};
use crate::support::{Folder, assert_has, time};

const HEADER: &str = "outage_id,site_id,start,end,available_mw,known_at\n";

fn hill(folder: &Folder) -> Vec<LatestForecast> {
    folder.rows::<LatestForecast>().into_iter().filter(|row| &*row.site_id == "hill").collect()
}

#[test]
fn it_stops_the_site_for_the_whole_forecast_until_a_later_notice_ends_it() {
    let folder = lake(&config(""));
    folder.write("open.csv", format!("{HEADER}fire,hill,2026-06-01T08:00Z,9999-12-31,0,2026-06-01T09:01Z\n"));
    assert_has(&folder.run("import outages open.csv --dry-run"), &["08:00:00Z until further notice"]);
    assert_has(&folder.try_run("import outages open.csv").stderr, &["until further notice: 1 of 1"]);
    folder.run("run --now 2026-06-01T09:05:00Z");
    let stopped = hill(&folder);
    assert!(stopped.len() > 96 && stopped.iter().all(|row| row.q95_mw == 0.0 && row.available_mw == 0.0));
    assert_has(
        &folder.run("explain --site hill --delivery 2026-06-02T12:00:00Z"),
        &["outage fire: hill at 0.000 MW until further notice"],
    );
    let page = Served::start(&folder, "2026-06-01T09:06:00Z").get("/page/subject?id=hill").json();
    assert_eq!(page["outages"][0]["end_at"], "2200-01-01T00:00:00Z");
    folder.run("maintain");

    folder.write(
        "ended.csv",
        format!("{HEADER}fire,hill,2026-06-01T08:00Z,2026-06-02T00:00Z,0,2026-06-01T09:07Z\n"),
    );
    folder.run("import outages ended.csv");
    folder.run("run --now 2026-06-01T09:10:00Z");
    for row in hill(&folder) {
        assert_eq!(row.mean_mw > 0.0, row.delivery_start >= time("2026-06-02T00:00:00Z"), "{row:?}");
    }
}
