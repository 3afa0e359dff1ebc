//! `browse`: what a server or broker offers, as device sections that load as they are.

use std::collections::HashSet;
use std::process::ExitCode;
use std::time::Duration;

use gatecast_files::printable;
use gatecast_wire::signals::Signal;

use super::{Failure, print};
use crate::config::near_miss;
use crate::drivers::Link;
use crate::listing::{Key, Listing};
use crate::mqtt_json::Documents;
use crate::opc_ua::{self, BrowseLimits, NodeName};
use crate::sparkplug::{Births, NodeId};
use crate::{Config, mqtt};

const MAX_NAME_CHARS: usize = 100;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The name of an [[opcua]], [[sparkplug]] or [[mqtt]] section, if there are several
    server: Option<String>,
    /// OPC UA: start at this node, written nsu=URI;s=NAME
    #[arg(long, value_name = "NODE", value_parser = |text: &str| NodeName::parse(text, None).map_err(|error| format!("it {error}")))]
    from: Option<NodeName>,
    /// OPC UA: how many levels to go down
    #[arg(long, default_value_t = 10)]
    depth: u16,
    /// The most nodes to visit, or points to list from a broker
    #[arg(long, default_value_t = 5000)]
    max_nodes: u32,
    /// Sparkplug: listen only to this node, and ask it for a birth if request_rebirth is set
    #[arg(long, value_name = "GROUP/NODE")]
    node: Option<NodeId>,
    /// JSON: listen only to these topics, such as 'plant/#'
    #[arg(long, value_name = "FILTER", value_parser = topic_filter)]
    topic: Option<String>,
    /// How long to listen to a broker
    #[arg(long, default_value_t = 30, value_name = "SECONDS")]
    wait_seconds: u32,
}

fn topic_filter(text: &str) -> Result<String, String> {
    let filter = mqtt::topic_text(text.to_owned(), &[]).map_err(|error| format!("it {error}"))?;
    match rumqttc::valid_filter(&filter) {
        true => Ok(filter),
        false => Err("+ must be a whole level, and # the last one".to_owned()),
    }
}

pub(super) async fn browse(config: &Config, arguments: Arguments) -> Result<ExitCode, Failure> {
    let (link, section, name) = find_link(config, arguments.server.as_deref())?;
    let flags = [
        ("--from", arguments.from.is_some(), "opcua"),
        ("--node", arguments.node.is_some(), "sparkplug"),
        ("--topic", arguments.topic.is_some(), "mqtt"),
    ];
    if let Some((flag, _, own)) = flags.into_iter().find(|(_, is_set, own)| *is_set && *own != section) {
        return Err(Failure::Usage(format!("{flag} is for [[{own}]] sections, and {name} is [[{section}]]")));
    }
    let (max_nodes, wait) =
        (arguments.max_nodes as usize, Duration::from_secs(arguments.wait_seconds.into()));
    let (listing, narrowing) = match link {
        Link::OpcUa(link) => {
            let limits = BrowseLimits { from: arguments.from, depth: arguments.depth.into(), max_nodes };
            let listing = opc_ua::browse(&link.server, &limits).await;
            (listing.map_err(|error| error.to_string()), "--from, or raise --depth or")
        }
        Link::Sparkplug(link) => {
            let listing =
                mqtt::survey(&link.broker, Births::new(&link.plan, arguments.node, max_nodes), wait).await;
            (listing.map_err(|error| error.to_string()), "--node, or raise")
        }
        Link::MqttJson(link) => {
            let documents = Documents::new(arguments.topic.unwrap_or_else(|| "#".to_owned()), max_nodes);
            let listing = mqtt::survey(&link.broker, documents, wait).await;
            (listing.map_err(|error| error.to_string()), "--topic, or raise")
        }
        Link::Modbus(_) | Link::Iec104(_) => (Err("it cannot be browsed".to_owned()), ""),
    };
    let listing = listing.map_err(|error| Failure::Failed(format!("{name}: {error}")))?;
    print(&sections(section, name, &listing));
    for warning in &listing.warnings {
        eprintln!("warning: {}", printable(warning));
    }
    if listing.is_cut_short {
        eprintln!("warning: there are more nodes; narrow with {narrowing} --max-nodes");
    } else if listing.devices.iter().all(|device| device.points.is_empty()) {
        eprintln!("warning: no numeric variables were found");
    }
    Ok(ExitCode::SUCCESS)
}

/// The link of that name, or the only one that has a name, with its section and name.
fn find_link<'a>(
    config: &'a Config,
    wanted: Option<&str>,
) -> Result<(&'a Link, &'static str, &'a str), Failure> {
    let named = |link: &'a Link| link.section_and_name().map(|(section, name)| (link, section, name));
    let links: Vec<_> = config.links.iter().filter_map(named).collect();
    let found = links.iter().find(|(.., name)| wanted.map_or(links.len() == 1, |wanted| wanted == *name));
    found.copied().ok_or_else(|| {
        let names: Vec<_> = links.iter().map(|(.., name)| *name).collect();
        Failure::Usage(match names.is_empty() {
            true => "the config has no [[opcua]], [[sparkplug]] or [[mqtt]] section: add one with its url"
                .to_owned(),
            false => format!("name one of the config's servers: {}", names.join(", ")),
        })
    })
}

fn sections(section: &str, server: &str, listing: &Listing) -> String {
    let mut text = format!(
        "# Paste below the [[{section}]] section of {server}. Keep the points that you need, and rename their signals to\n# {}.\n",
        Signal::ALL.map(Signal::name).join(", ")
    );
    let assign = |first: Key, others: &[Key], between: &str| {
        let line = |(key, text): &Key| format!("{key} = {}", toml::Value::from(text.as_str()));
        std::iter::once(&first).chain(others).map(line).collect::<Vec<_>>().join(between)
    };
    let mut assets = HashSet::new();
    for device in listing.devices.iter().filter(|device| !device.points.is_empty()) {
        let asset = unique(&plain(device.path.last().map_or(server, String::as_str)), &mut assets);
        text += &format!("\n# {}\n[[{section}.device]]\n", printable(&device.path.join(" / ")));
        text += &format!("{}\npoints = [\n", assign(("asset", asset), &device.keys, "\n"));
        let mut signals = HashSet::new();
        for point in &device.points {
            let signal = plain(&point.name).to_lowercase();
            // A name that is close to a known signal gets a suffix: its unit is unknown, so it must not pass for that
            // signal.
            let signal = if near_miss(&signal).is_some() { format!("{signal}_unscaled") } else { signal };
            let keys = assign(("signal", unique(&signal, &mut signals)), &point.keys, ", ");
            text += &format!("  {{ {keys} }}, # {}\n", printable(&point.value));
        }
        text += "]\n";
    }
    text
}

fn plain(name: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    Some(name.chars().take(MAX_NAME_CHARS).map(keep).collect::<String>())
        .filter(|name| !name.is_empty())
        .unwrap_or("unnamed".to_owned())
}

fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    let mut candidates =
        std::iter::once(name.to_owned()).chain((2..).map(|number| format!("{name}_{number}")));
    candidates.find(|candidate| taken.insert(candidate.clone())).unwrap_or_default()
}
