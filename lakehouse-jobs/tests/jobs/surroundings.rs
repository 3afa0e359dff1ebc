//! Further weather, neighbours, peers and storms, from the tables to the forecast.

use std::fmt::Write as _;
use std::ops::Range;

use gatecast_jobs::heavy::{self, Task};
use gatecast_jobs::import::{import_nwp, import_telemetry};
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{BaseForecast, Model};

use crate::support::*;

const DAYS: i64 = 36;
const NEW_SITE: &str =
    "[[site]]\nid = 'moor'\nkind = 'wind'\nmarket = 'de'\nlatitude = 53\nlongitude = 13\ncapacity_mw = 4\n";

/// From -1 to 1, and another series for each `source`.
fn wave(source: i32, hour: i64) -> f64 {
    let angle = hour as f64 * (0.11 + 0.047 * f64::from(source));
    0.6 * angle.sin() + 0.4 * (2.7 * angle + 1.0).sin()
}

/// Daily runs. `dale`'s have an extra.
fn import_runs(farm: &Farm, site_id: &str, days: Range<i64>) {
    let mut csv = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms,extra_stability\n");
    for (day, ahead) in days.flat_map(|day| (0..=30).map(move |ahead| (day, ahead))) {
        let (init, hour) = (at(day * DAY).to_rfc3339(), 24 * day + ahead);
        let wind_ms = 8.0 + 3.0 * wave(i32::from(site_id == "hill"), hour);
        let extra = if site_id == "dale" { wave(2, hour).to_string() } else { String::new() };
        writeln!(csv, "{site_id},test,{init},{init},{},{wind_ms},{extra}", at(60 * hour).to_rfc3339())
            .unwrap();
    }
    farm.import(import_nwp, 0, &csv);
}

/// `dale`'s output follows its own wind, its extra and the wind at `hill`. `moor` has no output.
fn trained(sites_per_unit: Option<usize>) -> Farm {
    let farm = Farm::with(&format!("{CONFIG}{NEW_SITE}"));
    ["hill", "dale", "moor"].iter().for_each(|site_id| import_runs(&farm, site_id, 0..DAYS));
    let kw = |hour| 1500.0 + 700.0 * wave(0, hour) + 400.0 * wave(1, hour) + 300.0 * wave(2, hour);
    let rows = (0..24 * DAYS).map(|hour| ("dale", 60 * hour, 60 * hour + 60, kw(hour)));
    farm.import(import_telemetry, 0, &telemetry_csv(rows));
    let job = farm.job(DAYS * DAY);
    let plan = heavy::plan(&job, Task::Train, sites_per_unit).unwrap();
    let results = (0..plan.unit_count()).map(|unit| heavy::work(&job, &plan, unit, &|| {}).unwrap());
    heavy::commit(&job, &plan, results.collect()).unwrap();
    farm
}

fn models(farm: &Farm) -> Vec<Model> {
    let mut models = farm.rows::<Model>();
    models.sort_by_key(|model| model.subject_id.clone());
    models
}

#[test]
fn training_uses_extras_neighbours_and_peers_however_the_sites_are_cut_into_units() {
    let [together, apart] = [None, Some(1)].map(|size| models(&trained(size)));
    let ids = |models: &[Model]| Vec::from_iter(models.iter().map(|model| model.model_id.clone()));
    assert_eq!(ids(&together), ids(&apart));
    let [dale, _, moor] = &together[..] else { panic!("{:?}", ids(&together)) };
    assert_has(&dale.summary, &["extra_stability", "the weather at hill"]);
    assert_has(dale.neighbours.as_deref().unwrap(), &["hill"]);
    assert_has(&moor.summary, &["0 usable hours and the history of dale"]);
}

#[test]
fn a_neighbours_weather_that_lands_late_reaches_the_base_as_a_rebuild_would_have_it() {
    let farm = trained(None);
    let base_mw = || {
        let mut rows = farm.rows::<BaseForecast>();
        rows.retain(|row| &*row.site_id == "dale" && row.available_at == at(DAYS * DAY));
        rows.sort_by_key(|row| row.delivery_start);
        Vec::from_iter(rows.iter().map(|row| row.base_mw))
    };
    import_runs(&farm, "dale", DAYS..DAYS + 1);
    farm.run(DAYS * DAY + 5, &[]);
    let without = base_mw();
    import_runs(&farm, "hill", DAYS..DAYS + 1);
    farm.run(DAYS * DAY + 10, &[]);
    let with = base_mw();
    assert!(with.len() == without.len() && with.iter().zip(&without).any(|(a, b)| (a - b).abs() > 0.1));

    let job = farm.job(DAYS * DAY + 15);
    let rebuild = Task::Rebuild { table: BaseForecast::TABLE.name.into(), from: at(DAYS * DAY) };
    let plan = heavy::plan(&job, rebuild, Some(1)).unwrap();
    let results = (0..plan.unit_count()).map(|unit| heavy::work(&job, &plan, unit, &|| {}).unwrap());
    heavy::commit(&job, &plan, results.collect()).unwrap();
    assert_eq!(base_mw(), with);
}

#[test]
fn a_storm_is_named_with_its_chance_and_the_potential_that_it_takes() {
    let farm = Farm::new();
    farm.import_weather(&["dale"], 0, 28.0);
    farm.import_weather(&["hill"], 0, 9.0);
    farm.run(5, &[]);
    let (stormy, calm) = (&farm.latest("dale")[8], &farm.latest("hill")[8]);
    assert_eq!((stormy.restriction.as_deref(), stormy.q50_mw), (Some("cut_out"), 0.0));
    assert!(stormy.cut_out_chance > Some(0.7) && stormy.potential_mw > Some(3.8), "{stormy:?}");
    assert_eq!(
        (&calm.restriction, calm.cut_out_chance, calm.potential_mw),
        (&None, Some(0.0), Some(calm.mean_mw))
    );
}
