//! The config of the Sparkplug and JSON drivers.

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::site::{HEAD, Site};

const SPARKPLUG: &str = "[[sparkplug]]\nurl = \"mqtt://127.0.0.1:1\"\n";
const JSON: &str = "[[mqtt]]\nurl = \"mqtt://127.0.0.1:1\"\n";
const NODE: &str = "[[sparkplug.device]]\nasset = \"T{n}\"\ngroup_id = \"hill\"\nnode_id = \"scada\"\n";
const TOPIC: &str = "[[mqtt.device]]\nasset = \"M{n}\"\ntopic = \"hill/mast\"\n";
const METRIC: &str = "points = [{ signal = \"power_kw\", metric = \"P\" }]\n";
const PATH: &str = "points = [{ signal = \"power_kw\", path = \"p\" }]\n";

fn check(sections: &[&str], status: i32) -> String {
    Site::with_config(&format!("{HEAD}{}", sections.concat())).run(&["check"], status)
}

#[test]
fn point_lists_and_profiles_describe_both() {
    let site = Site::with_config(&format!(
        "{HEAD}{SPARKPLUG}{NODE}numbers = \"1-3\"\ndevice_id = \"WTG{{n}}\"\nprofile = \"turbine.toml\"\n\
         {JSON}{TOPIC}points_file = \"mast.csv\""
    ));
    site.write("turbine.toml", "points_file = \"turbine.csv\"");
    site.write("turbine.csv", "Signal;Metric;Index;Scale\npower_kw;Grid/P;;0,001\ncurrent_a;Grid/I;2;\n");
    site.write("mast.csv", "signal,path,topic\nwind_speed_ms,wind.speed,\ntemperature_c,$,hill/air\n");
    let text = site.run(&["check"], 0);
    assert!(text.contains("8 points from 4 devices") && !text.contains("rebirth"), "{text}");
}

#[test]
fn check_says_when_the_gateway_may_command_a_node() {
    let text = check(&[SPARKPLUG, "name = \"farm\"\nrequest_rebirth = true\n", NODE, METRIC], 0);
    assert!(text.contains("may ask the nodes of farm for a rebirth"), "{text}");
}

#[test]
fn each_mistake_is_named() {
    let twice = "numbers = \"1-2\"\n";
    let cases: &[(&[&str], &str)] = &[
        (&["[[sparkplug]]\nurl = \"tcp://127.0.0.1:1\"\n"], "url is not usable: write the URL as mqtt://"),
        (&[SPARKPLUG, "ca_file = \"ca.pem\"\n"], "sparkplug[0] is not usable: ca_file needs an mqtts:// URL"),
        (&[JSON, "password_env = \"SECRET\"\n"], "password_env needs username"),
        (&[JSON, "client_id = \"\"\n"], "client_id must be one line"),
        (&[JSON, JSON], "has two servers named \"mqtt-127.0.0.1-1\""),
        (&[SPARKPLUG, "rebirth_interval_seconds = 60\n"], "has no effect without request_rebirth"),
        (&[SPARKPLUG, "request_rebirth = true\nrebirth_interval_seconds = 1\n"], "is 1; allowed: 5 to"),
        (&[SPARKPLUG, "[[sparkplug.device]]\nasset = \"a\"\n", METRIC], "node_id is missing"),
        (&[SPARKPLUG, NODE, "device_id = \"+\"\n", METRIC], "may not hold +"),
        (&[SPARKPLUG, NODE, "points = [{ signal = \"x\" }]"], "metric is missing"),
        (&[SPARKPLUG, NODE, "points = [{ signal = \"x\", metric = \"X\", index = -1 }]"], "index is \"-1\""),
        (&[SPARKPLUG, NODE, twice, METRIC], "metric is the same for every asset"),
        (&[JSON, TOPIC, twice, PATH], "path is the same for every asset"),
        (&[JSON, "[[mqtt.device]]\nasset = \"a\"\n", PATH], "topic is missing"),
        (&[JSON, "[[mqtt.device]]\nasset = \"a\"\ntopic = \"hill/#\"\n", PATH], "may not hold #"),
        (&[JSON, TOPIC, "timezone = \"UTC\"\n", PATH], "timezone has no effect without time_path"),
        (&[JSON, TOPIC, "stale_seconds = 0\n", PATH], "stale_seconds is 0"),
    ];
    for (sections, expected) in cases {
        let text = check(sections, 2);
        assert!(text.contains(expected), "no {expected:?} in:\n{text}");
    }
}

#[test]
fn a_path_in_another_notation_is_refused() {
    for path in
        ["a..b", "a.", "a[", "a[-1]", "a[*]", "a.*", "/a/b", "$a", "a[?(@.id==1)]", "a[id==1]", "a[0]b"]
    {
        let text = check(&[JSON, TOPIC, &PATH.replace("\"p\"", &format!("{path:?}"))], 2);
        assert!(text.contains("allowed: forms such as data.power"), "{path}: {text}");
    }
}

#[test]
fn probe_and_browse_say_that_the_broker_is_down() {
    let site = Site::with_config(&[HEAD, SPARKPLUG, NODE, METRIC, JSON, TOPIC, PATH].concat());
    assert_eq!(site.run(&["probe"], 1).matches("no connection to mqtt://127.0.0.1:1").count(), 2);
    assert!(site.run(&["browse"], 2).contains("sparkplug-127.0.0.1-1, mqtt-127.0.0.1-1"));
    assert!(site.run(&["browse", "mqtt-127.0.0.1-1"], 1).contains("no connection to"));
    assert!(site.run(&["browse", "mqtt-127.0.0.1-1", "--node", "a/b"], 2).contains("is for [[sparkplug]]"));
}

/// Mosquitto accepts a subscription that its ACL forbids, so a few bytes stand in for a broker that does not.
#[test]
fn a_refused_subscription_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let section = JSON.replace("127.0.0.1:1", &listener.local_addr().unwrap().to_string());
    std::thread::spawn(move || {
        let (accepted, refused) = ([0x20, 2, 0, 0], [0x90, 3, 0, 1, 0x80]);
        for mut stream in listener.incoming().flatten() {
            for reply in [&accepted[..], &refused, &[]] {
                let _ = stream.read(&mut [0; 256]).and_then(|_| stream.write_all(reply));
            }
        }
    });
    let text = Site::with_config(&[HEAD, &section, TOPIC, PATH].concat()).run(&["probe"], 1);
    assert!(text.contains("refused the subscription to hill/mast: check its ACL"), "{text}");
}
