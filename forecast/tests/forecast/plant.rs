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
