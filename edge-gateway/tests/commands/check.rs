use crate::site::{HEAD, Site};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[test]
fn the_example_config_is_valid() {
    let example = format!("{REPOSITORY}/config/gateway.toml");
    let text = Site::with_config("").run(&["--config", &example, "check"], 0);
    assert!(text.contains("223 points from 47 devices") && !text.contains("warning"), "{text}");
}

#[test]
fn the_manual_names_every_key() {
    let manual = std::fs::read_to_string(format!("{REPOSITORY}/docs/gateway-configuration.md")).unwrap();
    let mut config = "[gateway]\nx = 1\n[broker]\nx = 1\n[spool]\nx = 1\n[uplink]\nx = 1\n".to_owned();
    for protocol in ["modbus", "opcua", "iec104", "sparkplug", "mqtt"] {
        config += &format!("[[{protocol}]]\nx = 1\n[[{protocol}.device]]\nx = 1\npoints = [{{ x = 1 }}]\n");
    }
    let text = Site::with_config(&config).run(&["check"], 2);
    let lists: Vec<_> =
        text.lines().filter_map(|line| line.split_once("not a known key; allowed: ")).collect();
    assert_eq!(lists.len(), 19, "{text}");
    let keys = lists.iter().flat_map(|(_, keys)| keys.split(", ")).flat_map(|keys| keys.split(" or "));
    for key in keys.filter(|key| *key != "device") {
        assert!(manual.contains(&format!("`{key}`")), "{key} is not in the manual");
    }
}

#[test]
fn every_mistake_in_a_config_its_profile_and_its_point_list_is_reported_at_once() {
    let site = Site::with_config(
        r#"[gateway]
id = "hill top"
window_seconds = 7
[broker]
url = "mqtt://127.0.0.1:1"
[[modbus]]
url = "127.0.0.1:502"
pol_seconds = 1
[[modbus.device]]
unit = "1-3"
asset = "inverter-{n}"
profile = "inverter.toml"
[[opcua]]
url = "opc.tcp://127.0.0.1:1"
[[opcua.device]]
asset = "T1"
points = [{ signal = "power_kw", node = "ns=2;s=P" }]
"#,
    );
    site.write("inverter.toml", "addressing = \"modicon\"\norder = \"ACBD\"\npoints_file = \"points.csv\"\n");
    site.write("points.csv", "signal,address,type\npower_kv,40001,i16\nyield,20001,u32\nstate,40005,word\n");
    let text = site.run(&["check"], 2);
    let expected = [
        "gateway.toml, line 2: gateway.id",
        "gateway.toml, line 3: gateway.window_seconds is 7; it must divide an hour",
        "gateway.toml, line 7: modbus[0].url is \"127.0.0.1:502\"; allowed: tcp://HOST:502",
        "gateway.toml, line 8: modbus[0].pol_seconds is not a known key",
        "gateway.toml, line 17: opcua[0].device[0].points[0].node is \"ns=2;s=P\", but a namespace's index",
        "inverter.toml, line 2: order is \"ACBD\"; allowed: ABCD, CDAB, BADC, DCBA",
        "points.csv, line 2: signal is \"power_kv\", so close to power_kw",
        "points.csv, line 3: address is 20001; modicon addresses start",
        "points.csv, line 4: type is \"word\"; allowed: bool, u16",
        "9 problems in the config",
    ];
    for start in expected {
        assert!(text.lines().any(|line| line.starts_with(start)), "no {start:?} in:\n{text}");
    }
}

#[test]
fn addressing_and_word_order_are_never_guessed() {
    let device = "[[modbus]]\nurl = \"tcp://127.0.0.1:1\"\n[[modbus.device]]\nunit = 1\nasset = \"a\"\n\
                  points = [{ signal = \"power_kw\", address = 40001, type = \"f32\" }]";
    let text = Site::with_config(&format!("{HEAD}{device}")).run(&["check"], 2);
    assert!(text.contains("addressing is missing") && text.contains("order is missing"), "{text}");
}

#[test]
fn a_password_typed_into_the_config_is_refused_and_not_repeated() {
    let mistakes = [
        format!("{HEAD}password = \"hunter2\""),
        format!("{HEAD}password = hunter2"),
        format!("{HEAD}username = \"hill\"\npassword_env = \"hunter2\""),
        HEAD.replace("//", "//hill:hunter2@"),
        format!("{HEAD}[[opcua]]\nurl = \"opc.tcp://hill:hunter2@127.0.0.1:1\""),
    ];
    for config in mistakes {
        let text = Site::with_config(&config).run(&["check"], 2);
        assert!(!text.contains("hunter2"), "{text}");
    }
}
