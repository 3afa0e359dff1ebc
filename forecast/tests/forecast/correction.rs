use chrono::TimeDelta;
use gatecast_forecast::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::world::*;

#[test]
fn missing_input_lowers_the_basis_and_widens_the_band() {
    let site = wind_farm();
    let (base, power_mw) = breeze(&site);
    let (fresh, stale) = (steady(0, 12, power_mw), steady(0, 11, 0.0));
    let first = |outputs: &[Output], base: &[BasePeriod]| {
        let vintage = issue(&site, 12.0, outputs, base, &[]);
        assert_sound(&vintage);
        assert!(vintage.rows.len() >= 48 && vintage.rows[0].mean_mw > 1.0);
        vintage.rows[0]
    };
    let rows = [first(&fresh, &base), first(&stale, &base), first(&fresh, &[]), first(&stale, &[])];
    assert_eq!(rows.map(|row| row.basis), Basis::ALL);
    assert_eq!(rows.map(|row| row.nwp_init_at), [Some(hour(0.0)), Some(hour(0.0)), None, None]);
    let [corrected, nwp_only, persistence, climatology] = rows.map(|r| r.quantiles_mw[5] - r.quantiles_mw[1]);
    assert!(corrected < nwp_only && corrected < persistence && nwp_only.max(persistence) < climatology);
    assert_near(rows[1].mean_mw, power_mw, 1e-9);
}

#[test]
fn an_hourly_meter_is_fresh_until_its_next_reading_is_overdue() {
    let (site, outputs) = (wind_farm(), [output(hour(10.0), 60, 2.0)]);
    let basis = |at_h| issue(&site, at_h, &outputs, &breeze(&site).0, &[]).rows[0].basis;
    assert_eq!((basis(12.25), basis(12.75)), (Basis::Corrected, Basis::NwpOnly));
}

#[test]
fn the_correction_starts_at_the_measured_output_and_fades_to_the_weather() {
    let site = wind_farm();
    let (base, power_mw) = breeze(&site);
    let vintage = issue(&site, 6.0, &steady(0, 6, 1.0), &base, &[]);
    let (first, last) = (vintage.rows[0], vintage.rows.last().unwrap());
    assert_near(first.mean_mw, 1.0, 0.1);
    assert_near(first.mean_mw, first.base_mw + first.bias_mw + first.persistence_mw, 1e-9);
    assert_near(last.mean_mw, power_mw, 1e-9);
    assert_eq!((last.period.end, vintage.telemetry_through), (hour(48.0), Some(hour(6.0))));
}

#[test]
fn the_measured_part_of_the_current_period_counts_as_measured() {
    let (site, mut outputs) = (wind_farm(), steady(0, 6, 1.0));
    outputs.extend([output(hour(6.0), 5, 7.0), output(hour(6.0 + 5.0 / 60.0), 5, 1.0)]);
    let vintage = issue(&site, 6.2, &outputs, &breeze(&site).0, &[]);
    assert_eq!(vintage.rows[0].period.start, hour(6.0));
    assert_near(vintage.rows[0].mean_mw, 3.0, 0.05);
}

#[test]
fn a_correction_below_zero_is_clipped_last() {
    let site = wind_farm();
    let base = base_forecast(
        &site,
        &market(15),
        &[run(0.0, |h| wind(if h <= 6.0 { 14.0 } else { 4.0 }))],
        hour(0.0),
        None,
    );
    let vintage = issue(&site, 6.0, &steady(0, 6, 0.5), &base, &[]);
    let row = row_at(&vintage, 7.0);
    assert!(row.base_mw + row.bias_mw + row.persistence_mw < -1.0);
    assert_eq!(row.mean_mw, 0.0);
    assert_sound(&vintage);
}

#[test]
fn there_is_no_sun_at_night_whatever_the_meter_and_the_weather_say() {
    let site = solar_farm(LEVEL);
    for base in
        [base_forecast(&site, &market(15), &[run(0.0, |_| light(300.0))], hour(0.0), None), Vec::new()]
    {
        let vintage = issue(&site, 19.0, &steady(0, 19, 7.0), &base, &[]);
        let night: Vec<_> =
            vintage.rows.iter().filter(|r| !site.sun_is_up(r.period.start, r.period.end)).collect();
        assert!(night.len() > 25 && vintage.rows[0].mean_mw > 0.0);
        assert!(night.iter().all(|row| row.mean_mw == 0.0 && row.quantiles_mw == [0.0; 7]));
    }
}

#[test]
fn what_was_not_known_at_issue_time_is_ignored() {
    let (site, known) = (wind_farm(), steady(0, 6, 1.0));
    let (base, _) = breeze(&site);
    let mut all = [known.clone(), steady(6, 12, 7.0)].concat();
    all[known.len()].known_at = hour(7.0);
    let late_notice = Outage { known_at: hour(6.3), ..notice(OutageKind::Outage, 0.0, 48.0, 0.0) };
    assert_eq!(issue(&site, 6.25, &all, &base, &[late_notice]), issue(&site, 6.25, &known, &base, &[]));
    assert_eq!(issue(&site, -1.0, &[], &base, &[]).rows[8].basis, Basis::Climatology);
}

#[test]
fn a_horizon_only_cuts_rows_off() {
    let base = base_forecast(&wind_farm(), &market(30), &WORLD.runs, day(41), Some(&MODEL.base));
    for base in [&base[..], &[]] {
        let inputs = Inputs { outputs: &WORLD.outputs, base, outages: &[] };
        let rows =
            |horizon| forecast(&wind_farm(), &market(30), day(41), &inputs, &MODEL.correction, horizon).rows;
        assert_eq!(rows(Some(TimeDelta::hours(3))), rows(None)[..6]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn quantiles_never_cross_or_leave_their_bounds(
        powers_mw in prop::collection::vec(prop_oneof![8 => -1.0..12.0, 1 => any::<f64>(), 1 => Just(f64::NAN)], 0..40),
        speeds_ms in prop::collection::vec(prop::option::weighted(0.8, 0.0..45.0), 49),
        minutes in prop::sample::select(vec![5, 15, 30, 60]),
        (available_mw, limit_mw, delay_h) in (0.0..8.0, 0.0..9.0, 0.0..1.0),
    ) {
        let (site, market) = (wind_farm(), market(minutes));
        let runs = [run(0.0, |h| WeatherPoint { wind_speed_ms: speeds_ms[h as usize], ..WeatherPoint::default() })];
        let outputs: Vec<_> = (0..).zip(&powers_mw)
            .map(|(n, mw)| Output { available_mw, ..output(hour(0.0) + TimeDelta::minutes(7 * n), 7, *mw) })
            .collect();
        let base = base_forecast(&site, &market, &runs, hour(0.0), Some(&MODEL.base));
        let inputs = Inputs { outputs: &outputs, base: &base, outages: &[notice(OutageKind::Limit, 3.1, 9.0, limit_mw)] };
        let issued_at = hour(outputs.len() as f64 * 7.0 / 60.0 + delay_h);
        assert_sound(&forecast(&site, &market, issued_at, &inputs, &MODEL.correction, None));
    }
}
