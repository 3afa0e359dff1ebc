//! `browse`: a server's variables, as `[[opcua.device]]` sections that load as they are.

use std::collections::{BTreeMap, HashSet};
use std::process::ExitCode;

use gatecast_files::printable;
use gatecast_wire::signals::Signal;

use super::{Failure, find_server, print};
use crate::Config;
use crate::config::near_miss;
use crate::opc_ua::{self, BrowseLimits, Found, NodeName};

const MAX_NAME_CHARS: usize = 100;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The name of an [[opcua]] section, if there are several
    server: Option<String>,
    /// Start at this node, written nsu=URI;s=NAME
    #[arg(long, value_name = "NODE", value_parser = |text: &str| NodeName::parse(text, None).map_err(|error| format!("it {error}")))]
    from: Option<NodeName>,
    /// How many levels to go down
    #[arg(long, default_value_t = 10)]
    depth: u16,
    /// The most nodes to visit
    #[arg(long, default_value_t = 5000)]
    max_nodes: u32,
}

pub(super) async fn browse(config: &Config, arguments: Arguments) -> Result<ExitCode, Failure> {
    let server = find_server(config, arguments.server.as_deref())?;
    let limits = BrowseLimits {
        from: arguments.from,
        depth: arguments.depth.into(),
        max_nodes: arguments.max_nodes as usize,
    };
    let found = opc_ua::browse(server, &limits)
        .await
        .map_err(|error| Failure::Failed(format!("{}: {error}", server.name)))?;
    print(&sections(&server.name, &found));
    if found.cut_short {
        eprintln!("warning: there are more nodes; narrow with --from, or raise --depth or --max-nodes");
    } else if found.variables.is_empty() {
        eprintln!("warning: no numeric variables were found");
    }
    Ok(ExitCode::SUCCESS)
}

/// One device for each parent node and namespace.
fn sections(server: &str, found: &Found) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for variable in &found.variables {
        if let Some((name, parent)) = variable.path.split_last() {
            groups.entry((parent, &variable.name.namespace)).or_default().push((name, variable));
        }
    }
    let mut text = format!(
        "# Paste below the [[opcua]] section of {server}. Keep the points that you need, and rename their signals to\n# {}.\n",
        Signal::ALL.map(Signal::name).join(", ")
    );
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let mut assets = HashSet::new();
    for ((parent, namespace), variables) in groups {
        let asset = unique(&plain(parent.last().map_or(server, String::as_str)), &mut assets);
        text += &format!("\n# {}\n[[opcua.device]]\n", printable(&parent.join(" / ")));
        text += &format!("asset = {}\nnamespace = {}\npoints = [\n", quoted(&asset), quoted(namespace));
        let mut signals = HashSet::new();
        for (name, variable) in variables {
            let signal = plain(name).to_lowercase();
            // A name that is close to a known signal gets a suffix: its unit is unknown, so it must not pass for that
            // signal.
            let signal = if near_miss(&signal).is_some() { format!("{signal}_unscaled") } else { signal };
            let (signal, node) =
                (quoted(&unique(&signal, &mut signals)), quoted(&variable.name.identifier.to_string()));
            text += &format!("  {{ signal = {signal}, node = {node} }}, # {}\n", printable(&variable.value));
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
