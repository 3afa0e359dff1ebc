//! A mixed fleet as its readers see it: roles, warnings, schedules and `explain`.

use serde_json::{Value, json};

use crate::access::{shared_rows, token};
use crate::served::{NOW, Served, config, lake, until};
use crate::support::{Folder, assert_has};

const POLICY: &str = "
[[role]]\nid = 'everything'\ntables = ['*']
[[role]]\nid = 'owner'\ntables = ['*']\nattributes = { owner = 'acme' }
[[role]]\nid = 'masked'\ntables = ['gold/*', 'bronze/prices']\nportfolios = ['north']\nmask = ['q10_mw', 'power_mw', 'mean_mw']
";
const PRICES: &str = "delivery_start,delivery_end,day_ahead_price\n2026-06-01T10:00Z,2026-06-01T11:00Z,-7.5\n\
    2026-06-01T11:00Z,2026-06-01T12:00Z,40\n";
const TOMORROW: &str = "2026-06-02T00:00:00Z";

/// The subjects of which the token gets rows through Delta Sharing.
fn shared_subjects(server: &Served, token: &str, table: &str) -> Vec<&'static str> {
    let rows = shared_rows(server, token, table).concat();
    let all = ["hill", "dale", "hidden-moor", "north", "all"];
    all.into_iter().filter(|id| rows.contains(&format!("_id: \"{id}\""))).collect()
}

/// A lake in which 1 June has ended, and has been scored.
fn scored() -> Folder {
    let folder = lake(&config(POLICY));
    let rows =
        ["hill", "dale", "hidden-moor"].map(|id| format!("{id},2026-06-01T10:00Z,2026-06-01T11:00Z,1500\n"));
    folder.write("later.csv", format!("asset_id,interval_start,interval_end,power_kw\n{}", rows.concat()));
    folder.run("import telemetry later.csv");
    folder.run(&format!("run --now {TOMORROW}"));
    folder
}

#[test]
fn show_takes_a_site_or_a_portfolio_for_the_fleets_tables() {
    let folder = scored();
    let show = |question: &str| -> Value {
        serde_json::from_str(&folder.run(&format!("show {question} --format json"))).unwrap()
    };
    assert_eq!(
        show("gate_error --site hill --columns forecasts,measured_mwh"),
        json!([{"forecasts": 4, "measured_mwh": 1.5}])
    );
    assert_eq!(show("gate_error --portfolio north --columns measured_mwh"), json!([{"measured_mwh": 3.0}]));
    assert_eq!(
        show("energy_latest --portfolio north --columns subject_id,market_day"),
        json!([{"subject_id": "north", "market_day": "2026-06-02"}])
    );
    assert_eq!(
        show(
            "portfolio_actuals --portfolio all --from 2026-06-01T10:00Z --to 2026-06-01T10:15Z --columns power_mw"
        ),
        json!([{"power_mw": 4.5}])
    );
    let refused = folder.try_run("show forecast_error --portfolio north");
    assert_eq!(refused.code, 2);
    assert_has(&refused.stderr, &["gatecast show gate_error --portfolio north"]);
}

#[test]
fn roles_filter_and_mask_the_fleets_tables() {
    let folder = scored();
    folder.write("prices.csv", PRICES);
    folder.run("import prices prices.csv");
    let [everything, owner, masked] = ["everything", "owner", "masked"].map(|role| token(&folder, role));
    let server = Served::start(&folder, "2026-06-02T00:01:00Z");
    let get = |path: &str, token: &str| server.ask("GET", path, Some(token));
    for table in ["gold/energy_latest", "gold/gate_error"] {
        assert_eq!(shared_subjects(&server, &everything, table).len(), 5);
        assert_eq!(shared_subjects(&server, &owner, table), ["hill", "dale", "north"], "{table}");
    }
    assert_eq!(shared_subjects(&server, &owner, "gold/portfolio_actuals"), ["north"]);
    assert_has(&shared_rows(&server, &masked, "bronze/prices").concat(), &["day_ahead_price: -7.5"]);
    let listed = get("/delta-sharing/shares/gatecast/all-tables", &owner).text();
    assert!(["prices", "models", "reference_sites"].iter().all(|name| !listed.contains(name)), "{listed}");

    // The second is too old for the server's memory.
    for from in ["2026-06-01T10:00:00Z", "2026-05-01T00:00:00Z"] {
        let path = format!("/v1/portfolio_actuals?portfolio=north&from={from}&to=2026-06-01T10:15:00Z");
        assert_eq!(get(&path, &owner).rows().last().unwrap()["power_mw"], 3.0);
    }
    let unmeasured = "portfolio=north&from=2026-06-01T06:00:00Z&to=2026-06-01T06:15:00Z";
    assert_eq!(get(&format!("/v1/portfolio_actuals?{unmeasured}"), &owner).rows()[0]["measured_share"], 0.5);
    assert_eq!(get(&format!("/v1/actuals?{unmeasured}"), &owner).rows().len(), 0);

    let page = get("/page/subject?id=north", &masked).json();
    for (route, part, hidden, shown) in [
        ("energy?portfolio=north", "energy", &["mean_mwh", "q10_mwh"][..], "q90_mwh"),
        ("portfolio_actuals?portfolio=north", "totals", &["power_mw", "estimated_mw"], "measured_share"),
        ("actuals?portfolio=north", "actuals", &["power_mw", "potential_mw"], "coverage"),
        ("forecast?portfolio=north", "curve", &["mean_mw"], "degraded_share"),
    ] {
        let [whole, cut] =
            [&owner, &masked].map(|token| get(&format!("/v1/{route}"), token).rows().remove(0));
        for column in hidden {
            assert!(
                whole[column].is_f64() && cut[column].is_null() && page[part][0][column].is_null(),
                "{route} {column}"
            );
        }
        assert!(cut[shown] == whole[shown] && page[part][0][shown].is_f64(), "{route}");
    }
    assert_has(
        &shared_rows(&server, &masked, "gold/gate_error")[0],
        &["forecast_mwh: null, measured_mwh: null"],
    );

    for (keys, problem) in [
        ("tables = ['ops/reference_sites']", "cannot be filtered"),
        ("tables = ['*']\nmask = ['degraded_share']", "to judge it"),
    ] {
        let other = Folder::with_config(&config(&format!("[[role]]\nid = 'r'\nsites = ['hill']\n{keys}")));
        assert_has(&other.try_run("show runs").stderr, &[problem]);
    }
}

#[test]
fn rows_from_when_an_id_stood_for_a_hidden_site_stay_hidden() {
    let folder = scored();
    let owner = token(&folder, "owner");
    // `north` keeps its sites. `all` loses the hidden one, or its id goes to a site of the owner's.
    let fewer = config(POLICY).replace(", 'hidden-moor']", "]");
    let site = "[[site]]\nid = 'all'\nkind = 'wind'\nmarket = 'de'\nlatitude = 52\nlongitude = 13\ncapacity_mw = 1\nattributes = { owner = 'acme' }";
    let reused = fewer.replace("[[portfolio]]\nid = 'all'\nsites = ['hill', 'dale']", site);
    let tables = ["gold/energy_latest", "gold/gate_error", "gold/portfolio_actuals"];
    let sees_all =
        |server: &Served| tables.map(|table| shared_subjects(server, &owner, table).contains(&"all"));
    folder.write("gatecast.toml", reused);
    assert_eq!(sees_all(&Served::start(&folder, TOMORROW)), [false; 3]);

    folder.write("gatecast.toml", fewer);
    let server = Served::start(&folder, "2026-06-02T00:02:00Z");
    let get = |path: &str| server.ask("GET", path, Some(&owner));
    let hour = "/v1/portfolio_actuals?portfolio=all&from=2026-06-01T10:00:00Z&to=2026-06-01T11:00:00Z";
    assert_eq!(sees_all(&server), [false; 3]);
    assert_eq!((get("/v1/energy?portfolio=all").status, get(hour).rows().len()), (409, 0));
    folder.run("run --now 2026-06-02T00:01:00Z");
    assert_eq!(sees_all(&server), [true, false, true]);
    until(|| get("/v1/energy?portfolio=all").status == 200 && !get(hour).rows().is_empty());
    assert_eq!(get(hour).rows()[0]["power_mw"], 3.0);
}

/// `hill` has two rules, and shares a connection with a battery that charges at 10:00. `hidden-moor` reports late.
/// `shed` is silent.
fn mixed(shed_mw: f64) -> Folder {
    let place = "market = 'de'\nlatitude = 52\nlongitude = 13";
    let more = format!(
        "[[site]]\nid = 'store'\nkind = 'battery'\n{place}\ncapacity_mw = 8\n\
         [[site]]\nid = 'shed'\nkind = 'wind'\n{place}\ncapacity_mw = {shed_mw}\n\
         [[connection]]\nid = 'yard'\nsites = ['hill', 'store']\nlimit_mw = 9\n\
         [[portfolio]]\nid = 'mixed'\nsites = ['hill', 'dale', 'hidden-moor', 'store', 'shed']\n\
         ess = {{ sender = '99XEXAMPLE-BRP-Z', receiver = '99XEXAMPLE-TSO-I', area = '99YEXAMPLE-AREA0' }}\n"
    );
    let rules = "id = 'hill'\nrestriction = [{ name = 'negative prices', limit_mw = 0, below_price = 0 }, \
                 { name = 'night noise', limit_mw = 1, local_from = '22:00', local_to = '06:00' }]";
    let config = config(&more).replace("id = 'hill'", rules);
    let folder = lake(&config.replace("id = 'hidden-moor'", "id = 'hidden-moor'\ntelemetry_delay = '36h'"));
    folder.write("prices.csv", PRICES);
    folder.write(
        "plan.csv",
        "site_id,delivery_start,delivery_end,power_mw\nstore,2026-06-01T09:00Z,2026-06-01T10:00Z,0\n\
         store,2026-06-01T10:00Z,2026-06-01T11:00Z,-8\nstore,2026-06-01T11:00Z,2026-06-01T22:00Z,0\n",
    );
    folder.write("late.csv", "asset_id,interval_start,interval_end,power_kw\nhidden-moor,2026-05-30T19:00Z,2026-05-30T20:00Z,900\n");
    let weather = std::fs::read_to_string(folder.path().join("weather.csv")).unwrap();
    folder.write("shed.csv", weather.replace("hill,", "shed,"));
    for command in [
        "import nwp shed.csv",
        "import prices prices.csv",
        "import plans plan.csv --known-at 2026-06-01T08:00Z",
        "import telemetry late.csv",
        "run --now 2026-06-01T09:01:00Z",
    ] {
        folder.run(command);
    }
    folder
}

const EXPORT: &str = "export --portfolio mixed --day today --dry-run --now 2026-06-01T09:02:00Z";

#[test]
fn a_portfolio_warns_by_the_share_of_its_capacity_that_is_degraded() {
    for (shed_mw, share, is_warned) in [(0.5, 0.5 / 20.5, false), (5.0, 0.2, true)] {
        let folder = mixed(shed_mw);
        let exported = folder.try_run(EXPORT);
        assert_eq!(
            (exported.code, exported.stderr.contains("degraded")),
            (0, is_warned),
            "{}",
            exported.stderr
        );
        assert_eq!(exported.stderr.contains("up to 20% of capacity"), is_warned);
        let status = folder.try_run(&format!("status --now {NOW}")).stdout;
        assert_eq!(status.contains("WARNING mixed: 20% of its capacity"), is_warned, "{status}");
        let status: Value =
            serde_json::from_str(&folder.try_run(&format!("status --json --now {NOW}")).stdout).unwrap();
        let [_, all, mixed] = &status["portfolios"].as_array().unwrap()[..] else { panic!("{status}") };
        assert_eq!((&all["degraded_share"], &all["live_share"]), (&json!(0.0), &json!(8.0 / 12.0)));
        assert_eq!((&mixed["degraded_share"], &mixed["is_degraded"]), (&json!(share), &json!(is_warned)));
    }
}

#[test]
fn a_charging_battery_is_negative_in_csv_and_consumption_in_ess() {
    let folder = mixed(0.5);
    let csv = folder.run(EXPORT);
    let net_mw: Vec<f64> =
        csv.lines().skip(1).map(|line| line.split(',').nth(6).unwrap().parse().unwrap()).collect();
    assert!(net_mw[48] < -2.0 && net_mw[52] > 2.0, "{csv}");

    let xml = folder.run(&format!("{EXPORT} --format ess"));
    let [_, production, consumption] = xml.split("<TimeSeries>").collect::<Vec<_>>()[..] else {
        panic!("{xml}")
    };
    let quantities = |series: &str| -> Vec<f64> {
        series
            .split("<quantity>")
            .skip(1)
            .map(|rest| rest.split('<').next().unwrap().parse().unwrap())
            .collect()
    };
    assert_eq!(quantities(production), Vec::from_iter(net_mw.iter().map(|mw| mw.max(0.0))));
    assert_eq!(quantities(consumption), Vec::from_iter(net_mw.iter().map(|mw| (-mw).max(0.0))));
    assert_has(consumption, &["<businessType>A04", "<out_Domain.mRID", "<out_MarketParticipant.mRID"]);
    assert!(!xml.contains("<quantity>-") && !consumption.contains("<in_"));

    let config = std::fs::read_to_string(folder.path().join("gatecast.toml")).unwrap();
    folder.write("gatecast.toml", config.replace("ess = {", "ess = { out_party = '99XEXAMPLE-TSO-I',"));
    let refused = folder.try_run(&format!("{EXPORT} --format ess"));
    assert!(refused.code != 0 && refused.stdout.is_empty());
    assert_has(&refused.stderr, &["period 49 is -", "cannot be negative"]);
}

#[test]
fn explain_names_rules_prices_connections_plans_and_late_members() {
    let folder = mixed(0.5);
    let explain =
        |whose: &str, time: &str| folder.run(&format!("explain {whose} --delivery 2026-06-01T{time}Z"));
    let cut = explain("--site hill", "10:20");
    assert_has(
        &cut,
        &[
            "restriction   price;",
            "negative prices: at most 0.000 MW if the price is below 0",
            "-7.50 per MWh",
            "yard: at most 9.000 MW for hill, store",
            "MWh on 2026-06-01; q10",
        ],
    );
    assert!(!cut.contains("night noise") && !explain("--site hill", "11:20").contains("negative prices"));
    assert_has(&explain("--site hill", "20:20"), &["night noise: at most 1.000 MW\n", "not yet known"]);
    // The run before had no prices, though they count from the day before.
    let earlier = explain("--site hill --as-of 2026-06-01T09:00:59Z", "10:20");
    assert!(earlier.contains("not yet known") && !earlier.contains("MWh on"), "{earlier}");

    assert_has(&explain("--site store", "10:20"), &["its plan says -8.000 MW"]);
    assert_has(&explain("--site store", "23:20"), &["its pattern of the last days"]);
    assert_has(&explain("--site hidden-moor", "10:20"), &["normally comes 1 d 12 h late"]);
    assert_has(
        &explain("--portfolio mixed", "10:20"),
        &[
            "39% of its capacity has fresh telemetry, and 2.4% is degraded",
            "hill: 0.000 MW, live; held back by price",
            "late, within its delay of 1 d 12 h",
            "degraded (nwp_only)",
        ],
    );
}
