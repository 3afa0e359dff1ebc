use gatecast_forecast::*;

use crate::world::*;

#[test]
fn a_kind_is_parsed_from_its_name() {
    for kind in PlantKind::ALL {
        assert_eq!(kind.to_string().parse(), Ok(kind));
    }
    let error = "tidal".parse::<PlantKind>().unwrap_err();
    assert_eq!(error.to_string(), "`tidal` is not a kind of plant: use one of wind, solar");
}

#[test]
fn night_is_dark_only_for_plant_that_needs_daylight() {
    let (wind, solar) = (wind_farm(), solar_farm(LEVEL));
    assert_eq!((wind.plant.kind(), solar.plant.kind()), (PlantKind::Wind, PlantKind::Solar));
    assert!(solar.is_dark(hour(0.0), hour(1.0)));
    assert!(!solar.is_dark(hour(0.0), hour(6.0)), "the sun rises within it");
    assert!(!wind.is_dark(hour(0.0), hour(1.0)));
}

#[test]
fn a_site_of_unlike_assets_gives_the_sum_of_its_parts() {
    let facing = |azimuth_deg| solar_farm(Mount::Fixed { tilt_deg: 35.0, azimuth_deg });
    let turbine = |hub_height_m, rated_ms| {
        let power_curve = Some(vec![(3.0, 0.0), (rated_ms, 1.0)]);
        Site {
            plant: Plant::Wind(WindPlant { hub_height_m, power_curve, ..WindPlant::default() }),
            ..wind_farm()
        }
    };
    let weather = |h| WeatherPoint { wind_speed_ms: Some(7.0), wind_height_m: Some(100.0), ..sunshine(h) };
    for (one, other) in [(facing(90.0), facing(270.0)), (turbine(80.0, 14.0), turbine(160.0, 10.0))] {
        let mut whole = detailed::DetailedSite::from(one.clone());
        whole.parts = vec![
            detailed::Part::new(0.25, one.plant.clone()),
            detailed::Part::new(0.75, other.plant.clone()),
        ];
        let [whole, one, other] = [whole, one.into(), other.into()].map(|site| base_of(&site, weather));
        assert!(one.iter().zip(&other).any(|(a, b)| (a.potential_mw - b.potential_mw).abs() > 2.0));
        for ((whole, one), other) in whole.iter().zip(&one).zip(&other) {
            assert_near(whole.potential_mw, 0.25 * one.potential_mw + 0.75 * other.potential_mw, 1e-4);
            assert_near(
                whole.period.clear_sky_mw,
                0.25 * one.period.clear_sky_mw + 0.75 * other.period.clear_sky_mw,
                1e-6,
            );
        }
    }
}
