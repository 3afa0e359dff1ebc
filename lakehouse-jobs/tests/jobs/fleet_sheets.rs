//! Sites and assets from spreadsheets.

use std::path::Path;

use gatecast_jobs::heavy::{self, Plan, PlanError, Task};
use gatecast_jobs::{Config, Error};

use crate::support::*;

const EXAMPLE: &str = include_str!("../../../config/sites.csv");
const SITES: &str = "[fleet]\nsites_file = 'sites.csv'\n";
const BOTH: &str = "[fleet]\nsites_file = 'sites.csv'\nassets_file = 'assets.csv'\n";
const HEADER: &str = "id,kind,market,latitude,longitude,capacity_mw";

fn write(folder: &Path, more: &str, sheets: &[&str]) -> String {
    for (name, text) in ["sites.csv", "assets.csv"].iter().zip(sheets) {
        std::fs::write(folder.join(name), text).unwrap();
    }
    let text = format!("{}{more}", CONFIG.split("[[site]]").next().unwrap());
    std::fs::write(folder.join("gatecast.toml"), &text).unwrap();
    text
}

fn load(more: &str, sheets: &[&str]) -> Result<Config, Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), more, sheets);
    Config::load(folder.path().join("gatecast.toml")).map_err(|error| {
        error.problems.iter().map(|one| format!("{} {}", one.key, one.message).trim().to_owned()).collect()
    })
}

/// Every field of every site.
#[track_caller]
fn sites(more: &str, sheets: &[&str]) -> String {
    format!("{:#?}", load(more, sheets).unwrap().sites())
}

#[track_caller]
fn assert_problems(more: &str, sheets: &[&str], starts: &[&str]) {
    let found = load(more, sheets).err().unwrap_or_default();
    let fits =
        found.len() == starts.len() && found.iter().zip(starts).all(|(one, start)| one.starts_with(start));
    assert!(fits, "expected {starts:#?}, found {found:#?}");
}

#[test]
fn every_layout_gives_the_sites_that_the_config_would() {
    let expected = sites(
        r#"
[[site]]
id = "ridge"
kind = "wind"
market = "de"
latitude = 52.315
longitude = 13.61
capacity_mw = 10.5
attributes = { group = "north" }
asset = [
  { id = "ridge-1", capacity_mw = 4.2, hub_height_m = 120 },
  { id = "ridge-2", capacity_mw = 4.2, hub_height_m = 120 },
  { id = "ridge-3", capacity_mw = 2.1, hub_height_m = 95.5 },
]
[[site]]
id = "depot"
kind = "solar"
market = "de"
latitude = 51.34
longitude = 12.37
capacity_mw = 0.75
telemetry_delay = "36h"
tilt_deg = 15
attributes = { group = "south" }
asset = [
  { id = "depot-east", capacity_mw = 0.3, azimuth_deg = 90 },
  { id = "depot-west", capacity_mw = 0.45, azimuth_deg = 270 },
]
[[site]]
id = "ridge-store"
kind = "battery"
market = "de"
latitude = 52.315
longitude = 13.61
capacity_mw = 2
behind = "ridge"
gateways = ["ridge"]
attributes = { group = "north" }
asset = [{ id = "ridge-store-1" }]
"#,
        &[],
    );
    assert_eq!(sites(SITES, &[EXAMPLE]), expected);
    let plants = "\u{feff}Master data 2026;;\r\n\r\n\
        PLANT ID;Technology;Bidding zone;Lat;Lng;Installed capacity [kW];Data delay (days);behind;Gateway;GROUP;Notes\r\n\
        ridge;Wind;de;52,315;13,61;10.500;-;;;north;new\r\n;;;\r\n\
        depot;PV;de;51,34;12,37;750;1,5;;;south\r\n\
        ridge-store;BESS;de;52,315;13,61;2.000;;ridge;ridge;north\r\n";
    let assets = "site\tid\tType\tRated power\thub height\ttilt_deg\tazimuth_deg\n\t\t\tMW\tm\tdeg\tdeg\n\
        ridge\tridge-1\tV150\t4.2\t120\nridge\tridge-2\tV150\t4.2\t120\nridge\tridge-3\tV90\t2.1\t95.5\n\
        depot\tdepot-east\t\t0.3\t\t15\t90\ndepot\tdepot-west\t\t0.45\t\t15\t270\nridge-store\tridge-store-1\n";
    assert_eq!(sites(BOTH, &[plants, assets]), expected);
}

#[test]
fn a_site_section_adds_what_a_sheet_cannot_hold_and_may_not_contradict_it() {
    let sheet = format!(
        "{HEADER},Capacity (kWp),Tracker,Losses %,Balancing Group\nsun,solar,de,52,13,4,5000,yes,10,a\n"
    );
    let more = "tracker = { max_angle_deg = 50 }\nrestriction = [{ limit_mw = 0, below_price = 0 }]\ncapacity_mw = 4";
    let rest = "kind = 'solar'\nmarket = 'de'\nlatitude = 52\nlongitude = 13\ndc_capacity_mw = 5\nlosses = 0.1\n\
                attributes = { balancing_group = 'a' }";
    let section = |keys: &str| format!("{SITES}[[site]]\nid = 'sun'\n{keys}");
    assert_eq!(
        sites(&section(more), &[&sheet]),
        sites(&format!("[[site]]\nid = 'sun'\n{more}\n{rest}"), &[])
    );
    assert_problems(
        &section("capacity_mw = 4.5\nalbedo = 2\nattributes = { balancing_group = 'b' }"),
        &[&sheet],
        &[
            "site[0].albedo is 2",
            "sites.csv, row 2, column \"capacity_mw\": is \"4\", which contradicts site[0].capacity_mw in the config",
            "sites.csv, row 2, column \"Balancing Group\": is \"a\", which contradicts",
        ],
    );
}

#[test]
fn all_problems_are_reported_once_by_file_row_and_column() {
    let plants = "Title\nID,Kind,Market,Lat,Lon,Capacity (kW)\n\
                  a,wind,fr,95,13,4000\n\nb,hydro,de,52,13,lots\nc,wind,de,,13,4000\na,wind,de,52,13,1\n,wind\nd,wind,de,52,1,13,4000\n";
    assert_problems(
        BOTH,
        &[plants, "site_id,asset_id,hub_height_m\nc,c1,1\nz,z1,100\nc,a,100\n"],
        &[
            "sites.csv, row 3, column \"Market\": market is \"fr\"; allowed: de",
            "sites.csv, row 3, column \"Lat\": latitude is 95; allowed: -90 to 90",
            "sites.csv, row 5, column \"Kind\": is \"hydro\"; allowed: wind, solar, battery",
            "sites.csv, row 5, column \"Capacity (kW)\": is not usable: \"lots\" is not a number",
            "sites.csv, row 6, column \"Lat\": latitude is missing",
            "sites.csv, row 7, column \"ID\": is \"a\", as in row 3",
            "sites.csv, row 8, column \"ID\": is empty",
            "sites.csv, row 9: has more cells than the header",
            "assets.csv, row 2, column \"hub_height_m\": hub_height_m is 1; allowed: 5 to 300",
            "assets.csv, row 3, column \"site_id\": is \"z\"; allowed",
            "assets.csv, row 4, column \"asset_id\": id is \"a\", which is already taken",
        ],
    );
    assert_problems(
        SITES,
        &[&EXAMPLE.replace("ridge-2,wind,de,52.315", "ridge-2,wind,de,52.316")],
        &[
            "sites.csv, row 3, column \"Latitude\": is \"52.316\", which contradicts sites.csv, row 2, column \"Latitude\"",
        ],
    );
}

#[test]
fn a_slip_in_letter_case_is_one_problem_and_drops_no_site_from_a_portfolio() {
    let more = format!("{SITES}[[portfolio]]\nid = 'p'\nattributes = {{ group = 'north' }}");
    for (good, bad, problem) in [
        ("ridge,ridge,north", "ridge,ridge,North", "column \"Group\": is \"North\", but row 2 has \"north\""),
        ("battery,de", "battery,DE", "column \"Market\": market is \"DE\"; allowed: de"),
    ] {
        assert_problems(&more, &[&EXAMPLE.replace(good, bad)], &[&format!("sites.csv, row 7, {problem}")]);
    }
}

#[test]
fn a_header_that_could_be_misread_is_refused() {
    let sheet = |column: &str| format!("{HEADER},{column}\na,wind,de,52,13,4,90\n");
    for (column, problem) in [
        ("Hub hieght (m)", "is not known, but looks like hub_height_m"),
        ("hub_height_ft", "is not known, but looks like hub_height_m"),
        ("telemetry_dealy", "is not known, but looks like telemetry_delay"),
        ("Gatways", "is not known, but looks like gateways"),
        ("Hub height (ft)", "is taken for hub_height_m, and needs one of these units"),
        ("Power curve", "looks like power_curve, which a sheet cannot hold"),
        ("Capacity (kW)", "gives capacity_mw, as does \"capacity_mw\""),
    ] {
        assert_problems(
            SITES,
            &[&sheet(column)],
            &[&format!("sites.csv, row 1, column {column:?}: {problem}")],
        );
    }
    for (column, attribute) in
        [("Altitude", "altitude"), ("Name", "name"), ("attributes.capacity_factor", "capacity_factor")]
    {
        assert_has(&sites(SITES, &[&sheet(column)]), &[&format!("{attribute:?}: \"90\"")]);
    }
    assert!(!sites(SITES, &[&sheet("#Hub hieght")]).contains("\"90\""));
    for (header, problem) in
        [("Capacity", "is taken for capacity_mw"), ("Capacity (kW)", "could be the site's")]
    {
        let sheet = if header == "Capacity" {
            sheet("x").replace("capacity_mw", header)
        } else {
            EXAMPLE.replace("Asset capacity (kW)", header)
        };
        assert_problems(SITES, &[&sheet], &[&format!("sites.csv, row 1, column {header:?}: {problem}")]);
    }
}

#[test]
fn a_number_that_reads_two_ways_needs_the_decimal_mark() {
    let sheet = "id;kind;market;lat;lon;kW\na;wind;de;52.123;13.456;2.300\n";
    assert_problems(
        SITES,
        &[sheet],
        &["sites.csv, row 2, column \"kW\": is not usable: \"2.300\" is 2.3 with a decimal point"],
    );
    let config = load(&format!("{SITES}decimal = 'comma'"), &[sheet]).unwrap();
    assert_eq!((config.sites()[0].spec.latitude, config.sites()[0].spec.capacity_mw), (52.123, 2.3));
}

#[test]
fn a_sheet_that_cannot_be_read_is_one_problem_and_does_not_block_the_lake() {
    let more = format!("{SITES}[[portfolio]]\nid = 'p'\nsites = ['ridge']");
    assert_problems(&more, &[], &["fleet.sites_file is not usable"]);
    assert_problems(&more, &[HEADER], &["fleet.sites_file has no rows"]);
    assert_problems(&more, &["kind,market\nwind,de"], &["sites.csv, row 1: has no column site_id"]);
    for sheets in [&[][..], &["id,latitude,capacity_mw\na,95,0"]] {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), &more, sheets);
        Config::load_for_lake(folder.path().join("gatecast.toml")).unwrap();
    }
}

#[test]
fn a_large_fleet_loads_and_a_wrong_column_does_not_bury_the_rest() {
    let sheet = |market: &str| {
        let rows = (0..10_000).map(|n| format!("s{n},wind,{market},52,13,4,g{}\n", n % 100));
        format!("{HEADER},group\n{}", rows.collect::<String>())
    };
    let portfolios =
        (0..100).map(|n| format!("[[portfolio]]\nid = 'p{n}'\nattributes = {{ group = 'g{n}' }}\n"));
    let config = load(&format!("{SITES}{}", portfolios.collect::<String>()), &[&sheet("de")]).unwrap();
    assert_eq!((config.sites().len(), config.portfolio("p7").unwrap().sites.len()), (10_000, 100));
    let problems = load(SITES, &[&sheet("DE")]).unwrap_err();
    assert_eq!(problems[20..], ["sites.csv, column \"market\": 9980 more rows have a problem"]);
}

#[test]
fn workers_get_the_sheets_and_a_change_to_one_stops_the_commit() {
    let folder = tempfile::tempdir().unwrap();
    let text = write(folder.path(), SITES, &[EXAMPLE]);
    let farm = Farm::in_folder(folder, &text);
    let (path, plan) =
        (farm.folder.path().join("gatecast.toml"), heavy::plan(&farm.job(0), Task::Train, None).unwrap());
    plan.hand_over(&farm.lake, &path).unwrap();
    Plan::take_back(&farm.lake, plan.id(), &path).unwrap();

    write(farm.folder.path(), SITES, &[&EXAMPLE.replace("95.5", "99")]);
    let (_, of_worker) = Plan::take_over(&farm.lake, plan.id()).unwrap();
    assert_eq!(format!("{:?}", of_worker.sites()), format!("{:?}", farm.config.sites()));
    assert!(matches!(
        Plan::take_back(&farm.lake, plan.id(), &path),
        Err(Error::Plan(PlanError::ConfigChanged))
    ));
}
