//! `check`: what a valid config will read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::ExitCode;

use gatecast_wire::signals::Signal;

use super::print;
use super::table::{count, table};
use crate::Config;
use crate::drivers::Link;

const MOST_NAMES_LISTED: usize = 8;

pub(super) fn check(path: &Path, config: &Config) -> ExitCode {
    let assets: BTreeSet<&str> = config.points.iter().map(|point| &*point.asset_id).collect();
    let mut signals = BTreeMap::<&str, usize>::new();
    for point in config.points.iter() {
        *signals.entry(&point.signal).or_default() += 1;
    }
    let signals_where = |known: bool| {
        let chosen = signals.iter().filter(|(signal, _)| Signal::named(signal).is_some() == known);
        list(chosen.map(|(signal, points)| format!("{signal} ({points})")).collect())
    };
    let rows = [
        ("gateway", format!("{}, in windows of {} s", config.gateway_id, config.window.as_secs())),
        ("broker", config.broker.url.to_string()),
        (
            "reads",
            format!("{} from {}", count(config.points.len(), "point"), count(config.devices.len(), "device")),
        ),
        ("assets", list(assets.into_iter().map(str::to_owned).collect())),
        ("forecast signals", signals_where(true)),
        ("other signals", signals_where(false)),
    ];
    print(&format!(
        "{} is valid.\n{}",
        path.display(),
        table(&rows.map(|(label, text)| [label.to_owned(), text]))
    ));
    for link in &config.links {
        if let Link::Sparkplug(link) = link
            && link.plan.may_request_rebirth()
        {
            print(&format!("The gateway may ask the nodes of {} for a rebirth.\n", link.broker.name));
        }
    }
    for warning in &config.warnings {
        eprintln!("warning: {warning}");
    }
    ExitCode::SUCCESS
}

fn list(names: Vec<String>) -> String {
    match names.len() {
        0 => "none".to_owned(),
        1..=MOST_NAMES_LISTED => names.join(", "),
        all => format!("{} and {} more", names[..MOST_NAMES_LISTED].join(", "), all - MOST_NAMES_LISTED),
    }
}
