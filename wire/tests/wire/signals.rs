use gatecast_wire::signals::{Averaging, Signal};

#[test]
fn no_name_or_alias_means_two_signals() {
    let mut seen = std::collections::BTreeSet::new();
    for signal in Signal::ALL {
        for name in signal.aliases().iter().copied().chain([signal.name()]) {
            assert!(seen.insert(name), "{name} is used twice");
        }
    }
}

#[test]
fn directions_are_averaged_on_a_circle_whether_or_not_the_lake_knows_them() {
    assert_eq!(Averaging::of("wind_direction_deg"), Averaging::Circular);
    assert_eq!(Averaging::of("nacelle_direction_deg"), Averaging::Circular);
    assert_eq!(Averaging::of("pitch_deg"), Averaging::Arithmetic);
    assert_eq!(Averaging::of("power_kw"), Averaging::Arithmetic);
}
