//! A day's score is added up from hours that are each scored once.

use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{Actual, Forecast, ForecastError, HourlyError};

use crate::support::*;

/// Against the day's forecasts and actuals, taken all at once.
fn assert_scores_are_those_of_the_day(farm: &Farm, minute: i64) {
    let (forecasts, actuals) = (farm.rows::<Forecast>(), farm.rows::<Actual>());
    let actual_of = |row: &Forecast| {
        actuals.iter().find(|one| (&one.site_id, one.delivery_start) == (&row.site_id, row.delivery_start))
    };
    let scored =
        forecasts.iter().filter(|row| row.delivery_start >= row.issued_at && row.delivery_end <= at(minute));
    let errors: Vec<_> = scored.filter_map(|row| Some(row.mean_mw - actual_of(row)?.power_mw)).collect();
    let scores = farm.rows::<ForecastError>();
    let total =
        |of: fn(&ForecastError) -> f64| scores.iter().map(|row| of(row) * row.forecasts as f64).sum::<f64>();
    assert_eq!(total(|_| 1.0), errors.len() as f64);
    assert_close(total(|row| row.bias_mw), errors.iter().sum());
    assert_close(total(|row| row.rmse_mw.powi(2)), errors.iter().map(|error| error * error).sum());
}

#[test]
fn an_hour_is_scored_again_only_when_its_actuals_or_forecasts_have_changed() {
    let farm = Farm::new();
    let hours_scored = |minute: i64, batches: &[_]| {
        let before = farm.rows::<HourlyError>();
        farm.run(minute, batches);
        assert_scores_are_those_of_the_day(&farm, minute);
        let mut new = farm.rows::<HourlyError>();
        new.retain(|row| !before.contains(row));
        let hours: std::collections::BTreeSet<_> =
            new.iter().map(|row| (row.hour_start - at(0)).num_hours()).collect();
        Vec::from_iter(hours)
    };
    farm.run(0, &[]);
    assert_eq!(hours_scored(60, &hill_windows(0..60)), [0]);
    assert_eq!(hours_scored(120, &hill_windows(60..120)), [1]);

    let late = telemetry_csv([("h1", 15, 30, 100.0)]);
    farm.import(gatecast_jobs::import::import_telemetry, 170, &late);
    assert_eq!(hours_scored(180, &hill_windows(120..180)), [0, 2]);

    // A replay adds forecasts of an hour that was scored.
    farm.run(70, &[]);
    assert_eq!(hours_scored(240, &hill_windows(180..240)).last(), Some(&3));
    farm.rebuild(240, ForecastError::TABLE, -DAY).unwrap();
    assert_scores_are_those_of_the_day(&farm, 240);
}
