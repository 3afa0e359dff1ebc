//! Sites behind one grid connection.

use gatecast_forecast::detailed::{Announced, Cause, DetailedSite, Forecast, Inputs, share_connection};
use gatecast_forecast::*;

use crate::world::*;

fn free(site: &DetailedSite, speed_ms: f64) -> Forecast {
    let base = base_of(site, |h| WeatherPoint { wind_speed_ms: Some(speed_ms), ..sunshine(h) });
    issue_in_detail(site, 1.0, &Inputs::new(&[], &base, &[]))
}

/// Each site's forecast behind a limit of 9 MW, and their portfolio's.
fn shared<const N: usize>(
    sites: [&DetailedSite; N],
    mut forecasts: [Forecast; N],
) -> ([Forecast; N], Forecast) {
    let connection =
        share_connection(&market(15), &mut Vec::from_iter(sites.into_iter().zip(&mut forecasts)), 9.0);
    let sum = detailed::portfolio(
        &Vec::from_iter(sites.into_iter().zip(&forecasts)),
        &[connection],
        &Default::default(),
    );
    (forecasts, sum)
}

#[test]
fn the_last_listed_gives_way_and_together_they_never_pass_the_limit() {
    let (field, farm) = (solar_farm(LEVEL).into(), wind_farm().into());
    for speed_ms in [0.0, 6.0, 8.0, 10.0, 15.0] {
        let before = [free(&field, speed_ms), free(&farm, speed_ms)];
        let ([solar, wind], sum) = shared([&field, &farm], before.clone());
        assert_eq!(solar.vintage, before[0].vintage);
        [&wind, &sum].into_iter().for_each(|one| assert_sound(&one.vintage));
        for ((solar, wind), sum) in solar.vintage.rows.iter().zip(&wind.vintage.rows).zip(&sum.vintage.rows) {
            assert_near(sum.mean_mw, solar.mean_mw + wind.mean_mw, 1e-9);
            assert!(sum.available_mw <= 9.0 + 1e-9, "{sum:?}");
        }
        assert_eq!(at_hour(&wind, 24.0), at_hour(&before[1], 24.0), "at night there is room");
        assert!(sum.days.iter().all(|day| day.quantiles_mwh[6] <= 24.0 * 9.0));
        if speed_ms == 15.0 {
            let ((noon, detail), (total, _)) = (at_hour(&wind, 12.0), at_hour(&sum, 12.0));
            assert_eq!(detail.restriction, Some(Cause::Connection));
            assert!(detail.potential_mw > 7.5 && noon.mean_mw < 3.5, "{noon:?}");
            assert!(total.quantiles_mw[0] > 8.99, "what one lacks, the other makes up: {total:?}");
            assert!(wind.days[1].mean_mwh < before[1].days[1].mean_mwh - 20.0);
        }
    }
    let ([wind, solar], _) = shared([&farm, &field], [free(&farm, 15.0), free(&field, 15.0)]);
    assert!(at_hour(&wind, 12.0).0.mean_mw > 7.5 && at_hour(&solar, 12.0).0.mean_mw < 1.5);
}

#[test]
fn a_battery_that_charges_makes_room() {
    let (field, farm) = (solar_farm(LEVEL).into(), wind_farm().into());
    let mut battery = DetailedSite::from(Site { id: "store".into(), ..wind_farm() });
    battery.is_battery = true;
    let (mut inputs, plan) = (Inputs::default(), [Announced::new(hour(0.0), hour(24.0), -3.0, hour(0.0))]);
    inputs.plan = &plan;
    let forecasts = [free(&field, 15.0), free(&farm, 15.0), issue_in_detail(&battery, 1.0, &inputs)];
    let ([_, without], _) = shared([&field, &farm], [forecasts[0].clone(), forecasts[1].clone()]);
    let ([_, with, _], sum) = shared([&field, &farm, &battery], forecasts);
    assert_near(at_hour(&with, 12.0).0.mean_mw - at_hour(&without, 12.0).0.mean_mw, 3.0, 0.4);
    assert!(sum.vintage.rows.iter().all(|row| row.quantiles_mw[6] <= 9.0 + 1e-9));
}

#[test]
fn output_that_gave_way_is_not_taken_for_a_lull() {
    let mut farm = DetailedSite::from(wind_farm());
    farm.connection_limit_mw = Some(9.0);
    let (base, own, solar) = (base_of(&farm, |_| wind(13.0)), steady(8, 14, 2.0), steady(8, 14, 7.0));
    let mut inputs = Inputs::new(&own, &base, &[]);
    assert!(at_hour(&issue_in_detail(&farm, 14.0, &inputs), 14.25).0.mean_mw < 4.0);
    inputs.circumstances.ahead_on_connection = vec![&solar];
    let (row, _) = at_hour(&issue_in_detail(&farm, 14.0, &inputs), 14.25);
    assert_near(row.mean_mw, row.base_mw, 1e-9);
}
