use gatecast_forecast::*;

use crate::world::*;

/// Issued at hour 12 in a steady breeze that was forecast exactly, and the breeze's power.
fn at_noon(change: impl Fn(&mut Output), outages: &[Outage]) -> (Vintage, f64) {
    let (base, power_mw) = breeze(&wind_farm());
    let mut outputs = steady(0, 12, power_mw);
    outputs.iter_mut().for_each(change);
    let vintage = issue(&wind_farm(), 12.0, &outputs, &base, outages);
    assert_sound(&vintage);
    (vintage, power_mw)
}

#[test]
fn a_turbine_that_just_stopped_lowers_the_next_hours_and_is_not_weather_error() {
    let stop = |o: &mut Output| {
        if o.end == hour(12.0) {
            (o.power_mw, o.available_mw) = (0.75 * o.power_mw, 6.0);
        }
    };
    let (vintage, power_mw) = at_noon(stop, &[]);
    for (row, share) in [(row_at(&vintage, 12.0), 0.755), (row_at(&vintage, 16.0), 0.86)] {
        assert_eq!((row.available_mw, row.base_mw), (6.0, power_mw));
        assert_near(row.mean_mw / power_mw, share, 0.005);
        assert_near(row.bias_mw.abs() + row.persistence_mw.abs(), 0.0, 1e-9);
    }
    assert_eq!(row_at(&vintage, 30.0).available_mw, 8.0);
}

#[test]
fn a_farm_that_has_been_off_all_day_is_likely_to_stay_off_and_may_come_back() {
    let (vintage, power_mw) = at_noon(|o| (o.power_mw, o.available_mw) = (0.0, 0.0), &[]);
    assert_eq!(vintage.rows[0].quantiles_mw, [0.0; 7]);
    let [q05, _, _, q50, _, q90, _] = row_at(&vintage, 20.0).quantiles_mw;
    assert!(q05 == 0.0 && q50 == 0.0 && q90 > power_mw, "{q05} {q50} {q90}");
    let next_day = row_at(&vintage, 44.0).quantiles_mw;
    assert!(next_day[2] == 0.0 && next_day[3] > 0.5 * power_mw, "{next_day:?}");
}

#[test]
fn curtailment_is_not_weather_error_and_caps_export_while_it_lasts() {
    let curtail = |from_h: f64, to_h: f64| {
        move |o: &mut Output| {
            if (hour(from_h)..hour(to_h)).contains(&o.start) {
                (o.power_mw, o.limit_mw, o.curtailed) = (1.0, Some(1.0), true);
            }
        }
    };
    let (over, power_mw) = at_noon(curtail(6.0, 11.5), &[]);
    assert_near(over.rows[0].mean_mw, power_mw, 1e-9);
    let (ongoing, _) = at_noon(curtail(11.5, 12.0), &[]);
    let [soon, later] = [12.5, 20.0].map(|start_h| row_at(&ongoing, start_h).quantiles_mw);
    assert!(soon[3] == 1.0 && soon[6] > power_mw, "{soon:?}");
    assert!(later[1] == 1.0 && later[3] > 0.9 * power_mw, "{later:?}");
    assert_near(row_at(&ongoing, 47.0).mean_mw, power_mw, 1e-9);
}

#[test]
fn curtailment_does_not_end_a_stop_that_it_hides() {
    for (stopped_h, is_kept) in [(5.0, true), (11.3, false)] {
        let change = |o: &mut Output| {
            if o.start >= hour(11.5) {
                (o.power_mw, o.limit_mw, o.curtailed) = (1.0, Some(1.0), true);
            } else if o.start >= hour(stopped_h) {
                (o.power_mw, o.available_mw) = (o.power_mw / 2.0, 4.0);
            }
        };
        let (vintage, power_mw) = at_noon(change, &[]);
        assert_eq!(row_at(&vintage, 17.0).quantiles_mw[3] < 0.6 * power_mw, is_kept);
    }
}

#[test]
fn an_outage_scales_output_and_a_limit_cuts_it_off() {
    let with = |notice: Outage| *row_at(&at_noon(|_| (), &[notice]).0, 20.0);
    let whole = with(notice(OutageKind::Outage, 30.0, 40.0, 0.0));
    let half = with(notice(OutageKind::Outage, 18.0, 22.0, 4.0));
    assert_eq!((half.available_mw, half.mean_mw, half.base_mw), (4.0, whole.mean_mw / 2.0, whole.base_mw));
    let limited = with(notice(OutageKind::Limit, 18.0, 22.0, 4.0));
    assert_eq!(limited.quantiles_mw, whole.quantiles_mw.map(|mw| mw.min(4.0)));
    assert!(half.mean_mw < limited.mean_mw && limited.mean_mw < whole.mean_mw);

    let of_t1 = |notice| Outage { asset_id: Some("t1".into()), ..notice };
    assert_near(with(of_t1(notice(OutageKind::Outage, 18.0, 22.0, 0.0))).mean_mw, 0.75 * whole.mean_mw, 1e-9);
    assert_eq!(with(of_t1(notice(OutageKind::Limit, 18.0, 22.0, 0.5))).available_mw, 6.5);
    assert_near(
        with(notice(OutageKind::Outage, 20.0 + 5.0 / 60.0, 22.0, 0.0)).mean_mw,
        whole.mean_mw / 3.0,
        1e-9,
    );
}

#[test]
fn a_planned_outage_that_telemetry_also_shows_counts_once_and_ends_on_time() {
    let planned = [notice(OutageKind::Outage, 0.0, 14.0, 4.0)];
    for reported_mw in [4.0, 8.0] {
        let (vintage, power_mw) =
            at_noon(|o| (o.power_mw, o.available_mw) = (o.power_mw / 2.0, reported_mw), &planned);
        assert_near(row_at(&vintage, 13.0).mean_mw, power_mw / 2.0, 1e-9);
        assert_near(row_at(&vintage, 14.0).mean_mw, power_mw, 1e-9);
    }
}

#[test]
fn later_notices_amend_and_cancel_in_any_order() {
    let first = notice(OutageKind::Outage, 20.0, 30.0, 0.0);
    let amended = Outage { known_at: hour(2.0), available_mw: 4.0, ..first.clone() };
    let rival = Outage { available_mw: 6.0, ..amended.clone() };
    let cancelled = Outage { known_at: hour(4.0), cancelled: true, ..first.clone() };
    let mut notices = vec![first.clone(), amended.clone(), rival, cancelled];
    for _ in 0..notices.len() {
        notices.rotate_left(1);
        let in_force = [-1.0, 1.0, 2.0, 4.0].map(|h| outages_in_force(&notices, hour(h)));
        assert_eq!(in_force, [vec![], vec![&first], vec![&amended], vec![]]);
    }
}

#[test]
fn capacity_changes_on_its_date() {
    let site =
        Site { capacity_changes: vec![CapacityChange { from: day(1), capacity_mw: 16.0 }], ..wind_farm() };
    let (base, power_mw) = breeze(&site);
    let vintage = issue(&site, 12.0, &steady(0, 12, power_mw), &base, &[]);
    assert_eq!((row_at(&vintage, 23.75).available_mw, row_at(&vintage, 24.0).available_mw), (8.0, 16.0));
    assert_near(row_at(&vintage, 24.0).mean_mw, 2.0 * power_mw, 1e-9);
}

#[test]
fn inverters_asleep_at_night_do_not_lower_the_morning() {
    let (site, mut outputs) = (solar_farm(LEVEL), steady(12, 27, 0.0));
    outputs.iter_mut().filter(|o| !site.sun_is_up(o.start, o.end)).for_each(|o| o.available_mw = 0.0);
    assert_eq!(row_at(&issue(&site, 27.0, &outputs, &[], &[]), 31.0).available_mw, 8.0);
}

#[test]
fn one_outage_may_cover_several_assets_and_is_cancelled_for_one_or_all() {
    let of = |id: &str| Outage { asset_id: Some(id.into()), ..notice(OutageKind::Outage, 20.0, 30.0, 0.0) };
    let one_back = Outage { known_at: hour(2.0), cancelled: true, ..of("t1") };
    let all_back = Outage { known_at: hour(4.0), asset_id: None, ..one_back.clone() };
    let notices = [of("t1"), of("t2"), one_back, all_back];
    let in_force = [1.0, 2.0, 4.0].map(|h| outages_in_force(&notices, hour(h)));
    assert_eq!(in_force, [vec![&notices[0], &notices[1]], vec![&notices[1]], vec![]]);
}
