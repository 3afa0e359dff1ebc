use gatecast_forecast::*;

use crate::world::*;

fn band_mw(row: &ForecastRow) -> f64 {
    row.quantiles_mw[5] - row.quantiles_mw[1]
}

#[test]
fn means_add_and_bands_add_as_far_as_errors_are_correlated() {
    let site = wind_farm();
    let vintage = issue(&site, 12.0, &[], &breeze(&site).0, &[]);
    for (correlation, widening) in [(0.0, 2.0), (0.5, 10.0_f64.sqrt()), (1.0, 4.0)] {
        let correlation = Correlation { wind: [correlation; 2], ..Correlation::default() };
        let sum = portfolio(&[(&site, &vintage); 4], &correlation);
        assert_sound(&sum);
        assert_near(sum.rows[0].mean_mw, 4.0 * vintage.rows[0].mean_mw, 1e-9);
        assert_near(band_mw(&sum.rows[0]), widening * band_mw(&vintage.rows[0]), 1e-9);
    }
}

#[test]
fn the_worst_basis_and_the_shortest_vintage_stand_for_the_whole() {
    let (farm, field) = (wind_farm(), solar_farm(LEVEL));
    let (good, poor) =
        (issue(&farm, 22.0, &steady(0, 22, 3.0), &breeze(&farm).0, &[]), issue(&field, 22.0, &[], &[], &[]));
    let sum = portfolio(&[(&farm, &good), (&field, &poor)], &Correlation::default());
    assert_eq!((sum.rows.len(), sum.rows[0].basis, sum.telemetry_through), (48, Basis::Climatology, None));
    assert_near(band_mw(&sum.rows[0]), band_mw(&good.rows[0]), 1e-9);
    assert_eq!(portfolio(&[], &Correlation::default()).rows, []);
}

#[test]
fn correlation_is_measured_from_the_errors_that_training_kept() {
    let (site, untrained) = (wind_farm(), Correction::default());
    let stranger = World::new(40, 3).fit(&site, day(38)).correction;
    let with = |other| Correlation::measure(&[(&site, &MODEL.correction), (&site, other)]);
    assert!(with(&MODEL.correction).wind.iter().all(|twins| *twins > 0.95));
    assert!(with(&stranger).wind.iter().all(|strangers| strangers.abs() < 0.2), "{:?}", with(&stranger));
    assert_eq!(with(&untrained), Correlation::default());
}
