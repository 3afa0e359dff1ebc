//! Rules, connections, batteries, delays, assets that differ, and portfolios by attributes.

use chrono::{Month, NaiveTime, TimeDelta, Weekday};
use gatecast_forecast::{Mount, Plant, Tracker, WindPlant};
use gatecast_jobs::Config;

use crate::support::*;

const LONDON: &str = "[[market]]\nid = 'gb'\ntimezone = 'Europe/London'\nperiod_minutes = 30\n";

/// [`CONFIG`] ends in the site `dale`, so `more` may start with keys of that.
fn load(more: &str) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("gatecast.toml"), format!("{CONFIG}{more}")).unwrap();
    Config::load(folder.path().join("gatecast.toml")).map_err(|error| error.to_string())
}

fn site(id: &str, kind: &str, more: &str) -> String {
    format!(
        "\n[[site]]\nid = '{id}'\nkind = '{kind}'\nmarket = 'de'\nlatitude = 52\nlongitude = 13\ncapacity_mw = 4\n{more}\n"
    )
}

fn abroad(id: &str, kind: &str, more: &str) -> String {
    site(id, kind, more).replace("'de'", "'gb'") + LONDON
}

#[track_caller]
fn assert_only_problem(more: &str, expected: &str) {
    let found = load(more).err().unwrap_or_default();
    assert!(
        found.contains(expected) && found.lines().count() == 1,
        "{more}\nexpected {expected}, found: {found}"
    );
}

#[test]
fn a_rule_is_read_with_all_its_conditions() {
    let config = load(
        "[[site.restriction]]\nname = 'bats'\nlimit_mw = 0\nlocal_from = 22:00:00\nlocal_to = '24:00'\n\
         months = [5, 'june', 'Jul']\nweekdays = ['Sat', 7]\nvalid_from = 2026-01-01\nvalid_to = '2027-12-31'\n\
         after_sunset = true\nbelow_wind_ms = 6\nabove_temperature_c = 10\n\
         [[site.restriction]]\nlimit_mw = 1.5\nbelow_price = -5",
    )
    .unwrap();
    let [bats, price] = &config.site("dale").unwrap().detailed().rules[..] else { panic!() };
    assert_eq!(bats.local_hours, Some(("22:00".parse().unwrap(), NaiveTime::MIN)));
    assert_eq!(bats.months, [Month::May, Month::June, Month::July]);
    assert_eq!(bats.weekdays, [Weekday::Sat, Weekday::Sun]);
    assert_eq!((bats.valid_from, bats.valid_to), ("2026-01-01".parse().ok(), "2027-12-31".parse().ok()));
    assert_eq!(
        (bats.after_sunset, bats.below_wind_ms, bats.above_temperature_c),
        (true, Some(6.0), Some(10.0))
    );
    assert_eq!((&*price.name, price.limit_mw, price.below_price), ("rule 2", 1.5, Some(-5.0)));
}

#[test]
fn a_contradictory_rule_names_its_key() {
    for (keys, expected) in [
        ("local_from = '22:00'", "local_from needs a local_to"),
        ("local_to = '06:00'", "local_to needs a local_from"),
        ("local_from = '00:00'\nlocal_to = '24:00'", "local_to is the same time"),
        ("local_from = '22:00'\nlocal_to = '22:01'", "local_to is the same as local_from to the nearest 5"),
        ("local_from = '25:00'\nlocal_to = '06:00'", "local_from is \"25:00\""),
        ("months = []", "months is empty"),
        ("months = [0]", "months has \"0\""),
        ("months = [13]", "months has \"13\""),
        ("weekdays = [0]", "weekdays has \"0\""),
        ("weekdays = ['Caturday']", "weekdays has \"Caturday\""),
        ("valid_from = 2026-06-02\nvalid_to = 2026-06-01", "valid_to is before"),
        ("valid_from = 2026-06-01\nvalid_to = 2026-06-30\nmonths = [7]", "months has no month"),
        ("valid_from = 2026-06-01\nvalid_to = 2026-06-02\nweekdays = ['Sun']", "weekdays has no day"),
        ("below_wind_ms = 0", "below_wind_ms is 0"),
        ("above_temperature_c = 283", "above_temperature_c is 283"),
        ("below_price = nan", "below_price is NaN"),
        ("below_prize = 0", "below_prize is not a known key"),
        ("name = ''", "name is \"\""),
    ] {
        assert_only_problem(
            &format!("[[site.restriction]]\nlimit_mw = 1\n{keys}"),
            &format!("site[1].restriction[0].{expected}"),
        );
    }
    let solar = |rule: &str| {
        site("sun", "solar", &format!("tracker = {{}}\nrestriction = [{{ limit_mw = 0, {rule} }}]"))
    };
    for (more, expected) in [
        ("restriction = [{ name = 'a' }]".into(), "restriction[0].limit_mw is missing"),
        ("restriction = [{ limit_mw = -1 }]".into(), "restriction[0].limit_mw is -1"),
        ("restriction = [{ limit_mw = 4.1 }]".into(), "restriction[0].limit_mw is 4.1; allowed: 0 to 4"),
        (
            "restriction = [{ name = 'a', limit_mw = 1 }, { name = 'a', limit_mw = 2 }]".into(),
            "restriction[1].name",
        ),
        (solar("after_sunset = true"), "restriction[0].after_sunset is allowed for wind"),
        (solar("below_wind_ms = 5"), "restriction[0].below_wind_ms is allowed for wind"),
    ] {
        assert_only_problem(&more, expected);
    }
}

#[test]
fn a_contradictory_connection_battery_or_delay_names_its_key() {
    let connection =
        |id: &str, keys: &str| format!("[[connection]]\nid = '{id}'\n{}\n", keys.replace("; ", "\n"));
    let of = |sites: &str| connection("c", &format!("limit_mw = 5; sites = [{sites}]"));
    let battery = |more: &str| site("b", "battery", more);
    for (more, expected) in [
        (of(""), "connection[0].sites is empty"),
        (of("'hill', 'vale'"), "connection[0].sites has \"vale\"; allowed: hill, dale"),
        (of("'hill', 'hill'"), "connection[0].sites has \"hill\" twice"),
        (abroad("far", "wind", "") + &of("'hill', 'far'"), "connection[0].sites has \"far\" of market gb"),
        (of("'hill'") + &of("'dale'"), "connection[1].id is \"c\""),
        (
            of("'hill'") + &connection("d", "limit_mw = 5; sites = ['hill']"),
            "connection[1].sites has \"hill\", as has",
        ),
        (connection("c", "sites = ['hill']"), "connection[0].limit_mw is missing"),
        (connection("c", "sites = ['hill']; limit_mw = 0"), "connection[0].limit_mw is 0"),
        (connection("c", "limit_mw = 1"), "connection[0].sites is missing"),
        (battery("behind = 'hill'") + &of("'dale', 'b'"), "connection[0].sites has \"b\" but not \"hill\""),
        ("behind = 'hill'".into(), "site[1].behind is allowed for batteries only"),
        (battery("behind = 'vale'"), "site[2].behind is \"vale\"; allowed: hill, dale"),
        (battery("behind = 'b'"), "site[2].behind is \"b\", a battery"),
        (abroad("b", "battery", "behind = 'hill'"), "site[2].behind is \"hill\" of market de"),
        (battery("hub_height_m = 90"), "site[2].hub_height_m is allowed for wind"),
        (battery("asset = [{ id = 'b1', tilt_deg = 9 }]"), "site[2].asset[0].tilt_deg is allowed for solar"),
        (battery("restriction = [{ limit_mw = 1 }]"), "site[2].restriction is not allowed for a battery"),
        ("telemetry_delay = 36".into(), "site[1].telemetry_delay is \"36\""),
        ("telemetry_delay = '-1h'".into(), "site[1].telemetry_delay is \"-1h\""),
        ("telemetry_delay = '63d'".into(), "site[1].telemetry_delay is too long"),
    ] {
        assert_only_problem(&more, expected);
    }

    let config =
        load(&("telemetry_delay = '36h'".to_owned() + &battery("behind = 'hill'") + &of("'hill', 'b'")))
            .unwrap();
    let read = |id| {
        let site = config.site(id).unwrap();
        (site.kind_name(), site.detailed().connection_limit_mw, site.telemetry_delay())
    };
    let live = TimeDelta::zero();
    assert_eq!(
        ["hill", "dale", "b"].map(read),
        [("wind", Some(5.0), live), ("wind", None, TimeDelta::hours(36)), ("battery", Some(5.0), live)]
    );
}

fn parts(config: &Config, id: &str) -> Vec<(f64, Plant)> {
    config.site(id).unwrap().detailed().parts.iter().map(|part| (part.share, part.plant.clone())).collect()
}

#[test]
fn assets_inherit_from_their_site_and_those_alike_are_one_part() {
    let turbines = "hub_height_m = 120\ncut_out_ms = 28\nasset = [{ id = 'a' }, { id = 'b', hub_height_m = 120 }, \
                    { id = 'c', capacity_mw = 1, hub_height_m = 80, power_curve = [[3, 0], [12, 1]] }]";
    let tall = WindPlant { hub_height_m: 120.0, cut_out_ms: 28.0, power_curve: None };
    let short =
        WindPlant { hub_height_m: 80.0, power_curve: Some(vec![(3.0, 0.0), (12.0, 1.0)]), ..tall.clone() };
    let config = load(turbines).unwrap();
    assert_eq!(parts(&config, "dale"), [(0.75, Plant::Wind(tall.clone())), (0.25, Plant::Wind(short))]);
    assert_eq!(config.site("dale").unwrap().spec.plant, Plant::Wind(tall));
    assert_eq!(parts(&config, "hill"), []);

    let roofs = "tilt_deg = 15\ndc_capacity_mw = 5\nasset = [{ id = 'e', capacity_mw = 1, azimuth_deg = 90, dc_capacity_mw = 1.5 }, \
                 { id = 'w', capacity_mw = 2, azimuth_deg = 270 }, { id = 't', tracker = {} }]";
    let config = load(&site("sun", "solar", roofs)).unwrap();
    let solar = |(share, plant): (f64, Plant)| match plant {
        Plant::Solar(plant) => (share, plant.mount, plant.dc_ac_ratio),
        Plant::Wind(_) => panic!(),
    };
    let fixed = |azimuth_deg| Mount::Fixed { tilt_deg: 15.0, azimuth_deg };
    assert_eq!(
        parts(&config, "sun").into_iter().map(solar).collect::<Vec<_>>(),
        [
            (0.25, fixed(90.0), 1.5),
            (0.5, fixed(270.0), 1.25),
            (0.25, Mount::Tracker(Tracker::default()), 1.25)
        ]
    );
    assert_eq!(config.site("sun").unwrap().spec.plant, parts(&config, "sun")[1].1);
}

#[test]
fn only_assets_that_differ_change_the_hash_of_a_sites_config() {
    let hash = |more: &str| {
        let farm = Farm::with(&format!("{CONFIG}{more}"));
        farm.import_weather(&["dale"], 0, 8.0);
        farm.run(5, &[]);
        let rows = farm.rows::<gatecast_jobs::tables::BaseForecast>();
        rows.into_iter().find(|row| &*row.site_id == "dale").unwrap().config_hash
    };
    let with =
        |first: u32| hash(&format!("asset = [{{ id = 'a', hub_height_m = {first} }}, {{ id = 'b' }}]"));
    assert_eq!(with(100), hash(""));
    assert_ne!(with(90), hash(""));
    assert_ne!(with(90), with(80));
}

#[test]
fn an_assets_slip_names_its_key() {
    let different = |count: usize| {
        let assets: String =
            (0..count).map(|n| format!("{{ id = 'a{n}', hub_height_m = {} }},", 50 + n)).collect();
        format!("asset = [{assets}]")
    };
    assert_eq!(parts(&load(&different(32)).unwrap(), "dale").len(), 32);
    let solar = |assets: &str| {
        site("sun", "solar", &format!("asset = [{{ id = 'a', tracker = {{}} }}, {{ id = 'b'{assets} }}]"))
    };
    for (more, expected) in [
        (different(33), "site[1].asset has more than 32 different"),
        ("asset = [{ id = 'a', hub_height_m = 1 }]".into(), "site[1].asset[0].hub_height_m is 1"),
        ("hub_height_m = 1\nasset = [{ id = 'a' }, { id = 'b' }]".into(), "site[1].hub_height_m is 1"),
        (solar(""), "site[2].asset[1].id needs either tilt_deg and azimuth_deg"),
        (solar(", tilt_deg = 9, tracker = {}"), "site[2].asset[1].tracker is given beside a fixed mount"),
        (
            solar(", tracker = {}, dc_capacity_mw = 7"),
            "site[2].asset[1].dc_capacity_mw is 7; allowed: 1 to 6",
        ),
    ] {
        assert_only_problem(&more, expected);
    }
}

#[test]
fn a_portfolio_picks_sites_by_attributes() {
    let fleet = "attributes = { group = 'a', owner = 'x' }".to_owned()
        + &site("moor", "wind", "attributes = { group = 'a', owner = 'y' }")
        + &abroad("far", "wind", "attributes = { group = 'a', owner = 'z' }");
    let with = |keys: &str| format!("{fleet}[[portfolio]]\nid = 'p'\n{keys}");
    for (keys, expected) in [
        ("attributes = { group = 'a', owner = 'y' }", "moor"),
        ("attributes = { group = 'a' }\nmarket = 'de'", "dale moor"),
        ("attributes = { group = 'a' }\nmarket = 'gb'\nsites = []", "far"),
        ("attributes = { group = 'a' }\nmarket = 'de'\nsites = ['moor', 'hill']", "moor hill dale"),
    ] {
        assert_eq!(load(&with(keys)).unwrap().portfolio("p").unwrap().sites.join(" "), expected);
    }
    for (keys, expected) in [
        ("", "sites is missing"),
        ("attributes = {}", "attributes is empty"),
        ("attributes = { group = 'b' }\nsites = ['hill']", "attributes picks no site"),
        ("attributes = { group = 'a' }", "attributes gives it sites of the markets de, gb"),
        ("attributes = { owner = 'z' }\nsites = ['hill']", "attributes gives it sites of the markets de, gb"),
        ("attributes = { group = 'a' }\nmarket = 'fr'", "market has none of the sites"),
        ("sites = ['hill']\nmarket = 'gb'", "market is not de"),
    ] {
        assert_only_problem(&with(keys), &format!("portfolio[0].{expected}"));
    }
}
