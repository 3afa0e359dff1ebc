//! Bad configs.

use gatecast_jobs::Config;

use crate::support::*;

fn problems(text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("gatecast.toml");
    std::fs::write(&path, text).unwrap();
    Config::load(path).map_or_else(|error| error.to_string(), |_| String::new())
}

#[test]
fn a_bad_value_names_the_file_the_key_and_what_is_allowed() {
    let cases = [
        ("latitude = 52.1", "latitude = 95", "site[0].latitude", "-90 to 90"),
        ("latitude = 52.1", "latitude = nan", "site[0].latitude", "-90 to 90"),
        ("latitude = 52.1", "lattitude = 52.1", "lattitude", "latitude"),
        ("period_minutes = 15", "period_minutes = 7", "market[0].period_minutes", "5, 15, 30 or 60"),
        ("period_minutes = 15", "period_minutes = 0", "market[0].period_minutes", "5, 15, 30 or 60"),
        ("Europe/Berlin", "Berlin", "market[0].timezone", "IANA"),
        ("market = \"de\"", "market = \"fr\"", "site[0].market", "allowed: de"),
        ("kind = \"wind\"", "kind = \"hydro\"", "site[0].kind", "solar"),
        ("kind = \"wind\"", "kind = \"solar\"", "site[0].kind", "tilt_deg and azimuth_deg"),
        ("kind = \"wind\"", "kind = \"wind\"\ntilt_deg = 30", "site[0].tilt_deg", "solar sites only"),
        ("capacity_mw = 4.0", "capacity_mw = 0", "site[0].capacity_mw", "0.001 to"),
        ("id = \"dale\"", "id = \"hill\"", "site[1].id", "already taken"),
        ("id = \"h2\"", "id = \"h1\"", "site[0].asset[1].id", "already taken"),
        ("id = \"h2\"", "id = \"dale\"", "site[1].id", "another site's asset"),
        ("[lake]", "[broker]\nurl = 'mqtt://127.0.0.1'\nca_file = 'ca.pem'\n[lake]", "ca_file", "mqtts://"),
        (
            "[lake]",
            "[broker]\nurl = 'mqtt://127.0.0.1'\npassword_env = 'P'\n[lake]",
            "password_env",
            "username",
        ),
        ("uri = \"lake\"", "uri = \"ftp://x/y\"", "lake.uri", "s3://"),
        ("uri = \"lake\"", "uri = \"lake\"\nkeep_history = \"1m\"", "lake.keep_history", "2h or more"),
        ("[lake]", "[lake]\nchange_data_feed = 'yes'", "lake.change_data_feed", "or a list of tables"),
        ("[lake]", "[lake]\nchange_data_feed = ['gold/forecast']", "lake.change_data_feed", "gold/actuals"),
        ("uri = \"lake\"", "uri = \"lake\"\n[run]\nstale_after = 15", "run.stale_after", "\"15m\""),
        (
            "uri = \"lake\"",
            "uri = \"lake\"\n[[portfolio]]\nid = \"p\"\nsites = [\"vale\"]",
            "portfolio[0].sites",
            "hill, dale",
        ),
        (
            "period_minutes = 15",
            "period_minutes = 15\n[[market.gate]]\nname = \"x\"",
            "market[0].gate[0]",
            "minutes_before",
        ),
    ];
    for (good, bad, key, allowed) in cases {
        let found = problems(&CONFIG.replacen(good, bad, 1));
        assert!(["gatecast.toml", key, allowed].iter().all(|part| found.contains(part)), "{bad}: {found}");
    }
}

#[test]
fn every_problem_is_reported_at_once() {
    let found = problems(&CONFIG.replace("latitude = 52", "latitude = 152"));
    assert!(found.contains("site[0].latitude") && found.contains("site[1].latitude"), "{found}");
}

#[test]
fn a_missing_or_mistyped_required_key_is_reported_once_and_hides_no_other_problem() {
    let slips = [
        ("period_minutes = 15", ""),
        ("kind = \"wind\"", "kind = \"hydro\""),
        ("latitude = 52.1", "lattitude = 52.1"),
        ("longitude = 13.2", "longitude = 200"),
        ("capacity_mw = 4.0", "capacity_mw = \"4\""),
        ("latitude = 52.4", "latitude = 95"),
    ];
    let found =
        problems(&slips.iter().fold(CONFIG.to_owned(), |text, (good, bad)| text.replacen(good, bad, 1)));
    let keys: Vec<_> = found.lines().filter_map(|line| line.split(": ").nth(1)?.split(' ').next()).collect();
    assert_eq!(
        keys.join(" "),
        "market[0].period_minutes site[0].latitude site[0].kind site[0].lattitude site[0].longitude \
         site[0].capacity_mw site[1].latitude"
    );
}

#[test]
fn a_missing_lake_or_id_hides_no_other_problem() {
    let slips =
        [("[lake]", ""), ("uri = \"lake\"", ""), ("id = \"dale\"", ""), ("latitude = 52.4", "latitude = 95")];
    let found =
        problems(&slips.iter().fold(CONFIG.to_owned(), |text, (good, bad)| text.replacen(good, bad, 1)));
    for problem in ["lake.uri is missing", "site[1].id is missing", "site[1].latitude is 95"] {
        assert!(found.contains(problem), "{found}");
    }
}

#[test]
fn case_and_quoted_or_bare_dates_make_no_difference() {
    let changes = "[[site.capacity_change]]\nfrom = 2026-03-01\ncapacity_mw = 6\n[[site.capacity_change]]\nfrom = \"2026-04-01 12:00+02:00\"\ncapacity_mw = 8";
    assert_eq!(
        problems(&format!(
            "{}{changes}",
            CONFIG.replace("wind", "Wind").replace("Europe/Berlin", "europe/berlin")
        )),
        ""
    );
}

#[test]
fn the_example_config_loads() {
    Config::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../config/gatecast.toml")).unwrap();
}

#[test]
fn the_example_markets_close_when_their_comments_say() {
    let closes = |file: &str, market: &str, delivery: &str| {
        let example =
            std::fs::read_to_string(format!("{}/../config/markets/{file}", env!("CARGO_MANIFEST_DIR")))
                .unwrap();
        let site = format!(
            "id = 's'\nkind = 'wind'\nmarket = '{market}'\nlatitude = 0\nlongitude = 0\ncapacity_mw = 1"
        );
        let farm = Farm::with(&format!("[lake]\nuri = 'lake'\n{example}\n[[site]]\n{site}"));
        let market = &farm.config.markets()[0];
        let period = market.period_at(delivery.parse().unwrap());
        let close = |name| Some(format!("{name} {}", market.gate_close(name, &period)?.format("%d %H:%M")));
        market.gate_names().into_iter().filter_map(close).collect::<Vec<_>>()
    };
    // The clocks go back on this day.
    assert_eq!(
        closes("germany.toml", "de", "2026-10-25T11:00:00Z"),
        [
            "continuous 25 10:30",
            "continuous-local 25 10:55",
            "day-ahead 24 10:00",
            "ida1 24 13:00",
            "ida2 24 20:00",
            "ida3 25 09:00"
        ]
    );
    assert!(!closes("germany.toml", "de", "2026-10-25T10:45:00Z").concat().contains("ida3"));
    assert_eq!(closes("great-britain.toml", "gb", "2026-07-01T11:40:00Z"), ["gate-closure 01 10:30"]);
    for month in ["01", "07"] {
        assert_eq!(
            closes("australia-nem.toml", "nem", &format!("2026-{month}-10T03:07:00Z")),
            ["day-ahead 09 02:30", "rebid 10 03:00"]
        );
    }
}

#[test]
fn a_policy_or_a_party_code_with_a_slip_in_it_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let load = |more: &str| {
        std::fs::write(folder.path().join("gatecast.toml"), traded() + more).unwrap();
        gatecast_jobs::Config::load(folder.path().join("gatecast.toml"))
            .map(drop)
            .map_err(|error| error.to_string())
    };
    let codes =
        "ess = { sender = '11XFC-PROD-----E', receiver = '10xde-ve-transmk', area = '10YDE-VE-------2' }";
    assert_eq!(load(codes), Ok(()));
    assert!(load(&codes.replace("10YDE", "10YED")).unwrap_err().contains("ess.area"));
    for (role, cause) in [
        ("tables = ['gold/forcast']", "does not name one table"),
        ("tables = ['ops/tokens']", "no role may read"),
        ("tables = ['ops/audit']\nsites = ['hill']", "cannot be filtered"),
        ("tables = ['gold/*']\nsite = ['hill']", "site"),
        ("tables = ['gold/*']\nattributes = {}", "is empty"),
        ("tables = ['gold/*']\nmask = ['q10']", "a column of one of the role's tables"),
        ("tables = ['gold/*']\nmask = ['stale_after']", "to judge it"),
    ] {
        let problem = load(&format!("[[role]]\nid = 'r'\n{role}")).unwrap_err();
        assert!(problem.contains(cause), "{role}: {problem}");
    }
}
