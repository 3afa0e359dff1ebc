//! The `gatecast-edge` command. Results go to stdout, and logs to stderr.

mod browse;
mod check;
mod completions;
mod probe;
mod run;
mod status;
mod table;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Secrets;
use crate::drivers::Link;
use crate::opc_ua::{Fingerprint, Server};
use crate::{Config, InvalidConfig};

const LOCAL_CONFIG: &str = "gateway.toml";
const SYSTEM_CONFIG: &str = "/etc/gatecast/gateway.toml";

/// Reads wind and solar plant, and publishes 5-minute batches to Gatecast. It never writes to plant.
#[derive(Parser)]
#[command(name = "gatecast-edge", version)]
#[command(
    after_help = "Exit status: 0 done; 1 failed; 2 bad usage or config; 3 running, but something needs attention."
)]
struct Arguments {
    /// The config file [default: gateway.toml if there is one here, or else /etc/gatecast/gateway.toml]
    #[arg(long, short, global = true, env = "GATECAST_EDGE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Log each batch and receipt
    #[arg(long, short, global = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway until it is stopped
    Run,
    /// Validate the config, profiles and point lists, without connecting to anything
    Check,
    /// Read every point once, and show raw and decoded values
    Probe(probe::Arguments),
    /// List what an OPC UA server or a plant's MQTT broker offers, as config to paste
    Browse(browse::Arguments),
    /// Pin an OPC UA server's certificate
    Trust {
        /// The name of an [[opcua]] section
        server: String,
        /// The certificate's SHA-256 fingerprint
        fingerprint: Fingerprint,
    },
    /// Show the running gateway's devices, spool, last receipt and clock
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a shell's completion script
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}\n{count} {noun} in the config", count = .0.count(), noun = if .0.count() == 1 { "problem" } else { "problems" })]
    Config(#[from] InvalidConfig),
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
}

impl Failure {
    fn failed(error: impl ToString) -> Self {
        Self::Failed(error.to_string())
    }
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    start_logging(&arguments);
    let fallback = if Path::new(LOCAL_CONFIG).exists() { LOCAL_CONFIG } else { SYSTEM_CONFIG };
    let path = arguments.config.unwrap_or_else(|| fallback.into());
    // One thread is plenty, and keeps memory low.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::failed);
    let outcome = runtime.and_then(|runtime| {
        let outcome = runtime.block_on(execute(arguments.command, &path));
        // A name look-up that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|failure| {
        eprintln!("{failure}");
        ExitCode::from(if matches!(failure, Failure::Failed(_)) { 1 } else { 2 })
    })
}

async fn execute(command: Command, path: &Path) -> Result<ExitCode, Failure> {
    match command {
        Command::Run => run::run(Config::load(path)?).await,
        Command::Check => Ok(check::check(path, &Config::load(path)?)),
        Command::Probe(arguments) => probe::probe(Config::load_with(path, Secrets::Plant)?, &arguments).await,
        Command::Browse(arguments) => {
            browse::browse(&Config::load_with(path, Secrets::Plant)?, arguments).await
        }
        Command::Status { json } => status::status(&Config::load_with(path, Secrets::None)?, json).await,
        Command::Trust { server, fingerprint } => {
            trust(&Config::load_with(path, Secrets::None)?, &server, &fingerprint)
        }
        Command::Completions { shell } => Ok(completions::completions(shell)),
    }
}

fn trust(config: &Config, name: &str, fingerprint: &Fingerprint) -> Result<ExitCode, Failure> {
    let server = find_server(config, name)?;
    if server.pinned.is_some() {
        return Err(Failure::Usage(format!(
            "{name} is pinned by server_certificate_sha256 in the config: change it there"
        )));
    }
    let unwritable =
        |error| Failure::Failed(format!("cannot store the pin: {error}; run this as the gateway's user"));
    server.pki.pin(name, fingerprint).map_err(unwritable)?;
    print(&format!(
        "{name} is trusted with that certificate only. A running gateway connects at its next attempt.\n"
    ));
    Ok(ExitCode::SUCCESS)
}

/// The OPC UA server of that name.
fn find_server<'a>(config: &'a Config, name: &str) -> Result<&'a Server, Failure> {
    let servers = config
        .links
        .iter()
        .filter_map(|link| if let Link::OpcUa(link) = link { Some(&link.server) } else { None });
    let names: Vec<_> = servers.clone().map(|server| server.name.as_str()).collect();
    servers.clone().find(|server| server.name == name).ok_or_else(|| {
        Failure::Usage(match names.is_empty() {
            true => "the config has no [[opcua]] section: add one with the server's url".to_owned(),
            false => format!("name one of the config's OPC UA servers: {}", names.join(", ")),
        })
    })
}

/// Only the gateway's own messages are logged: a library's may hold a packet, and so a password.
fn start_logging(arguments: &Arguments) {
    let level = match arguments.command {
        _ if arguments.verbose => LevelFilter::DEBUG,
        Command::Run => LevelFilter::INFO,
        _ => LevelFilter::OFF,
    };
    let format = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .with_ansi(io::stderr().is_terminal());
    tracing_subscriber::registry()
        .with(format)
        .with(Targets::new().with_target("gatecast_edge", level))
        .init();
}

/// A closed pipe, as when the output goes to `head`, is not an error.
fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}
