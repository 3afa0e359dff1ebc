//! A battery follows its plan, or its last days.

use gatecast_forecast::detailed::{Announced, DetailedSite, Forecast, Inputs};
use gatecast_forecast::*;

use crate::world::*;

fn battery() -> DetailedSite {
    let mut site = DetailedSite::from(Site { id: "store".into(), assets: Vec::new(), ..wind_farm() });
    site.is_battery = true;
    site
}

/// At 06:00 on the sixth day of charging at noon and exporting in the evening.
fn issued(plan: &[Announced], outages: &[Outage]) -> Forecast {
    let power_mw = |h: i32| match h % 24 {
        11..14 => -6.0,
        18..21 => 5.0,
        _ => 0.0,
    };
    let outputs: Vec<_> = (0..126).flat_map(|h| steady(h, h + 1, power_mw(h))).collect();
    let mut inputs = Inputs::new(&outputs, &[], outages);
    inputs.plan = plan;
    detailed::forecast(
        &battery(),
        &market(15),
        hour(126.0),
        &inputs,
        &Correction::default(),
        Some(day(2) - day(0)),
    )
}

#[test]
fn with_no_plan_it_repeats_its_days_with_a_wide_band() {
    let forecast = issued(&[], &[]);
    for (at_h, mean_mw) in [(132.0, -6.0), (139.0, 5.0), (148.0, 0.0), (163.0, 5.0)] {
        let (row, detail) = at_hour(&forecast, at_h);
        assert_eq!((row.mean_mw, detail.degraded_share), (mean_mw, 0.0));
        assert!(row.quantiles_mw[5] - row.quantiles_mw[1] > 4.0, "{row:?}");
        assert!(row.quantiles_mw.iter().all(|mw| (-8.0..=8.0).contains(mw)));
    }
    assert_eq!(Vec::from_iter(forecast.days.iter().map(|day| day.mean_mwh)), [-3.0, -3.0]);
    assert!(forecast.days[1].quantiles_mwh[6] < 2.0 * 8.0, "it stores only some hours of its power");
}

#[test]
fn it_follows_the_plan_as_last_known_and_its_pattern_past_the_plan() {
    let plan = [(-2.0, 100.0), (7.0, 120.0), (1.0, 127.0)];
    let plan = plan.map(|(mw, known_h)| Announced::new(hour(130.0), hour(140.0), mw, hour(known_h)));
    let forecast = issued(&plan, &[notice(OutageKind::Outage, 135.0, 136.0, 2.0)]);
    let (row, _) = at_hour(&forecast, 132.0);
    assert!(row.mean_mw == 7.0 && row.quantiles_mw[5] - row.quantiles_mw[1] < 1.5, "{row:?}");
    assert_eq!([135.0, 140.0].map(|at_h| at_hour(&forecast, at_h).0.mean_mw), [2.0, 5.0]);
}

#[test]
fn a_plan_that_covers_part_of_a_period_counts_for_that_part() {
    let plan = [Announced::new(hour(144.0 + 1.0 / 6.0), hour(144.0 + 2.0 / 3.0), -3.0, hour(0.0))];
    assert_eq!(
        [144.0, 144.25, 144.5].map(|at_h| at_hour(&issued(&plan, &[]), at_h).0.mean_mw),
        [-1.0, -3.0, -2.0]
    );
}

#[test]
fn its_portfolio_can_be_negative_and_keeps_the_basis_of_its_plant() {
    let field = solar_farm(LEVEL).into();
    let (base, outputs) = (base_of(&field, sunshine), steady(0, 1, 0.0));
    let (mut inputs, plan) = (Inputs::default(), [Announced::new(hour(0.0), hour(3.0), -4.0, hour(0.0))]);
    inputs.plan = &plan;
    let forecasts = [
        issue_in_detail(&battery(), 1.0, &inputs),
        issue_in_detail(&field, 1.0, &Inputs::new(&outputs, &base, &[])),
    ];
    let sum = detailed::portfolio(
        &[(&battery(), &forecasts[0]), (&field, &forecasts[1])],
        &[],
        &Default::default(),
    );
    let (row, _) = at_hour(&sum, 2.0);
    assert_eq!((row.mean_mw, row.quantiles_mw[3], row.basis), (-4.0, -4.0, Basis::Corrected));
    assert!(quantile_at(&row.quantiles_mw, row.available_mw, 0.3) < -4.0);
}
