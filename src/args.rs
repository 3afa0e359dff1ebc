//! The command line.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use chrono::TimeDelta;
use clap::{Parser, Subcommand, ValueEnum};
use gatecast_jobs::config::{Subject, parse_time};
use gatecast_jobs::lake::{TableDef, Time};
use gatecast_jobs::{Config, Trigger, tables};

use crate::Usage;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
const AFTER_HELP: &str = "Times are RFC 3339, such as 2026-03-29T14:00:00Z.
Exit 0: done; 1: failed; 2: bad usage, config or input; 3: a freshness limit is broken.";

#[derive(Parser)]
#[command(version, about, after_help = AFTER_HELP)]
pub struct Args {
    /// The config file. Paths in it are relative to it
    #[arg(
        long,
        global = true,
        env = "GATECAST_CONFIG",
        default_value = "gatecast.toml",
        value_name = "FILE"
    )]
    pub config: PathBuf,
    #[command(subcommand)]
    pub command: Command,
}

impl Args {
    pub fn is_demo(&self) -> bool {
        matches!(self.command, Command::Demo { .. })
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the whole path on sample data, from simulated plant to a forecast
    Demo {
        /// Where to leave the config and the lake
        #[arg(long, default_value = "gatecast-demo")]
        dir: PathBuf,
        /// Then serve the page, and keep the replay going behind it
        #[arg(long)]
        serve: bool,
        #[arg(long, default_value = DEFAULT_ADDRESS, value_parser = parse_address, value_name = "ADDR", requires = "serve")]
        listen: SocketAddr,
    },
    /// Write a commented config for one site
    #[command(allow_negative_numbers = true)]
    Init(Box<crate::commands::init::Init>),
    /// Validate the config, and try the lake, the broker and the weather source
    Check,
    /// Run everything in one process: the 5-minute job, weather, training, maintenance and the page
    Start(crate::commands::start::Start),
    /// Land files in bronze, once each
    #[command(subcommand)]
    Import(Box<crate::commands::import::Import>),
    /// Fetch new weather runs into bronze
    Weather(crate::commands::weather::Weather),
    /// The 5-minute job: land what is waiting and publish the forecast
    Run(Run),
    #[command(flatten)]
    Heavy(Heavy),
    /// Print a table
    Show(Show),
    /// Report how fresh everything is; exit 3 past the configured limits
    Status(Status),
    /// Ask gateways to send a span of telemetry again, as after restoring a backup
    Resend(crate::commands::resend::Resend),
    /// Serve the API, the page and Delta Sharing
    Serve {
        /// An address and port. Any but loopback needs an access policy
        #[arg(long, default_value = DEFAULT_ADDRESS, value_parser = parse_address, value_name = "ADDR")]
        listen: SocketAddr,
        /// Judge staleness and gates by a clock that starts at this time, for a replayed lake
        #[arg(long, value_parser = parse_time, value_name = "TIME")]
        now: Option<Time>,
    },
    /// Write a portfolio's schedule for one market day, and record it
    Export(crate::commands::export::Export),
    #[command(flatten)]
    Enter(crate::commands::enter::Enter),
    /// Check the alert rules, send what is new, and list the alerts that hold. Each run does the first two
    Alerts(Now),
    /// Put Gatecast beside other forecasts as they stood at a gate: their errors, and what those cost
    Compare(crate::commands::compare::Compare),
    /// Write an owner's report of one month: energy, losses, accuracy and money
    Report(crate::commands::report::Report),
    /// Answer one read-only SQL query over the tables
    Sql(crate::commands::sql::Sql),
    /// Print the statements that register the tables in Unity Catalog or a Hive metastore
    Catalog(crate::commands::catalog::Catalog),
    /// Create, list and revoke access tokens
    #[command(subcommand)]
    Token(crate::commands::token::Token),
    /// Print what a column is made from, or with no argument the whole graph as Mermaid
    Lineage {
        /// Such as gold/forecast.mean_mw, or a whole table
        #[arg(value_name = "TABLE.COLUMN")]
        column: Option<String>,
    },
    /// Tell the story of one forecast number
    Explain(crate::commands::explain::Explain),
    /// Apply retention, compact, vacuum and clean the logs
    Maintain,
    /// Check every file of every table, set damage aside, and make again what can be derived
    Repair {
        /// Say what is wrong and what would be done, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// The steps by which the Spark package runs train, backtest and rebuild
    #[command(subcommand, hide = true)]
    Cluster(crate::commands::cluster::Cluster),
    /// Print a shell's completion script
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// The jobs that can also run on a cluster.
#[derive(Subcommand)]
pub enum Heavy {
    /// Fit each site's models from its history
    Train(Now),
    /// Replay history, refitting as it goes, and score the forecasts
    Backtest(Backtest),
    /// Compute a table again with today's config, including data that came too late
    Rebuild {
        /// silver/telemetry, silver/site_output, gold/actuals, gold/base_forecast or a table of scores or costs.
        /// bronze/telemetry also retries rejected batches
        #[arg(value_parser = tables::named)]
        table: &'static TableDef,
        /// Rows from this date or time on are replaced
        #[arg(long, value_parser = parse_time, value_name = "DATE")]
        from: Time,
    },
}

#[derive(clap::Args)]
pub struct Now {
    /// Replay: use only what was known at this time
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    pub now: Option<Time>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct SiteOrPortfolio {
    #[arg(long, value_name = "ID")]
    site: Option<String>,
    #[arg(long, value_name = "ID")]
    portfolio: Option<String>,
}

impl SiteOrPortfolio {
    /// No site has a portfolio's id, so either flag finds both.
    pub fn find<'a>(&self, config: &'a Config) -> Result<Subject<'a>, Usage> {
        let id = self.site.as_deref().or(self.portfolio.as_deref()).unwrap_or_default();
        config.subject(id).ok_or_else(|| Usage(format!("the config has no site or portfolio {id:?}")))
    }
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    pub now: Now,
    /// available-now, once, every=5m or continuous
    #[arg(long, default_value = "available-now")]
    pub trigger: Trigger,
    /// Wait while another process has the runs, and take over when it dies or hangs. Needs every= or continuous
    #[arg(long)]
    pub standby: bool,
    /// Go on past commits that someone else made to a source table, without applying them
    #[arg(long)]
    pub skip_change_commits: bool,
}

#[derive(clap::Args)]
pub struct Backtest {
    /// The first issue time
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    pub from: Time,
    /// Issues stop before this
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    pub to: Time,
    /// How far ahead each forecast reaches [default: 12h; 48h with --energy-out; with --at-gate, what the gate closes]
    #[arg(long, value_parser = parse_duration)]
    pub horizon: Option<TimeDelta>,
    /// The time between issues [default: the market's period]
    #[arg(long, value_parser = parse_duration)]
    pub every: Option<TimeDelta>,
    /// Issue a minute before each closing of this gate, and score the periods that it closes, by market day
    #[arg(long, value_name = "NAME", conflicts_with = "every")]
    pub at_gate: Option<String>,
    /// Write every site's forecast, with the columns of gold/forecast
    #[arg(long, value_name = "FILE.parquet")]
    pub out: Option<PathBuf>,
    /// Write every portfolio's forecast, with the columns of gold/portfolio_forecast
    #[arg(long, value_name = "FILE.parquet")]
    pub portfolio_out: Option<PathBuf>,
    /// Write each day's energy, of sites and portfolios, with the columns of gold/energy_latest
    #[arg(long, value_name = "FILE.parquet")]
    pub energy_out: Option<PathBuf>,
    /// Write one page with plots
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Show {
    /// Such as gold/forecast_latest, or just forecast_latest
    #[arg(value_parser = tables::named)]
    pub table: &'static TableDef,
    /// Only the rows of this site, or of this portfolio
    #[arg(long, visible_alias = "portfolio", value_name = "ID")]
    pub site: Option<String>,
    /// The whole forecast as a reader could have seen it at this time
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    pub as_of: Option<Time>,
    /// Each period's forecast as a reader could have seen it when this gate closed
    #[arg(long, value_name = "NAME", conflicts_with = "as_of")]
    pub at_gate: Option<String>,
    /// Only rows from this time on
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    pub from: Option<Time>,
    /// Only rows from before this time
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    pub to: Option<Time>,
    /// Only these columns, in this order
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub columns: Vec<String>,
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    pub now: Now,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Also write Prometheus metrics to this file, for a textfile collector
    #[arg(long, value_name = "FILE.prom")]
    pub prometheus: Option<PathBuf>,
}

fn parse_duration(text: &str) -> Result<TimeDelta, &'static str> {
    let duration =
        humantime::parse_duration(text).ok().and_then(|duration| TimeDelta::from_std(duration).ok());
    let allowed = TimeDelta::minutes(1)..=gatecast_forecast::WEATHER_REACH;
    duration.filter(|duration| allowed.contains(duration)).ok_or("allowed: 1m to 16d, such as 5m or 12h")
}

pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback =
        text.trim_start_matches("localhost:").parse().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "allowed: an IP address and port, such as 127.0.0.1:8080, or a port")
}
