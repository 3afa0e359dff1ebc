//! `outage`, `override` and `trade`. Each flag is a field of the row that the API takes.

use std::io::Write;

use anyhow::Result;
use gatecast_files::printable;
use gatecast_jobs::audit::Event;
use gatecast_jobs::clock::Clock;
use gatecast_jobs::entries::{self, Author, EnteredRow, Kind};
use gatecast_jobs::{Error, Job};

use crate::Usage;
use crate::args::Now;

#[derive(clap::Subcommand)]
pub enum Enter {
    /// Enter, amend or cancel an outage or an export limit
    Outage(Outage),
    /// Enter, amend or cancel a correction to the forecast
    #[command(allow_negative_numbers = true)]
    Override(Override),
    /// Enter, amend or cancel a trade
    #[command(allow_negative_numbers = true)]
    Trade(Trade),
}

#[derive(clap::Args)]
pub struct Common {
    /// Names it. Giving the id of an earlier one replaces that
    #[arg(long)]
    id: Option<String>,
    /// When it begins, such as "2026-03-29 14:00". A time with no offset is on the market's clock
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// When it ends
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// Withdraw the one with this --id
    #[arg(long)]
    cancel: bool,
    #[command(flatten)]
    now: Now,
}

#[derive(clap::Args)]
pub struct Outage {
    #[arg(long, value_name = "ID")]
    site: Option<String>,
    /// One turbine or inverter, and not the whole site
    #[arg(long, value_name = "ID")]
    asset: Option<String>,
    /// What it can still export
    #[arg(long, value_name = "MW")]
    available_mw: Option<String>,
    /// It is a cap on export, and not plant that is out
    #[arg(long)]
    limit: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Override {
    #[arg(long, value_name = "ID")]
    site: Option<String>,
    #[arg(long, value_name = "ID")]
    portfolio: Option<String>,
    /// Set the mean to this
    #[arg(long, value_name = "MW")]
    mean_mw: Option<String>,
    /// Add this to the model's mean
    #[arg(long, value_name = "MW")]
    change_mw: Option<String>,
    #[arg(long)]
    reason: Option<String>,
    /// [default: the operating system's user]
    #[arg(long, value_name = "NAME")]
    author: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Trade {
    #[arg(long, value_name = "ID")]
    portfolio: Option<String>,
    /// A sale is positive, and a purchase negative
    #[arg(long, value_name = "MW")]
    power_mw: Option<String>,
    /// Per MWh
    #[arg(long)]
    price: Option<String>,
    /// [default: now]
    #[arg(long, value_name = "TIME")]
    traded_at: Option<String>,
    #[command(flatten)]
    common: Common,
}

/// A field, its flag, and what was given.
type Field = (&'static str, &'static str, Option<String>);

impl Enter {
    pub fn clock(&self) -> Clock {
        match self {
            Self::Outage(Outage { common, .. })
            | Self::Override(Override { common, .. })
            | Self::Trade(Trade { common, .. }) => common.now.clock(),
        }
    }

    fn fields(self) -> (Kind, &'static str, Vec<Field>) {
        let (kind, name, [id, start, end], common, mut fields) = match self {
            Self::Outage(Outage { site, asset, available_mw, limit, common }) => {
                let own = vec![
                    ("site_id", "--site", site),
                    ("asset_id", "--asset", asset),
                    ("available_mw", "--available-mw", available_mw),
                    ("kind", "--limit", limit.then(|| "limit".into())),
                ];
                (Kind::Outages, "outage", ["outage_id", "start", "end"], common, own)
            }
            Self::Override(Override { site, portfolio, mean_mw, change_mw, reason, author, common }) => {
                let own = vec![
                    ("site_id", "--site", site),
                    ("portfolio_id", "--portfolio", portfolio),
                    ("mean_mw", "--mean-mw", mean_mw),
                    ("change_mw", "--change-mw", change_mw),
                    ("reason", "--reason", reason),
                    ("author", "--author", author),
                ];
                (Kind::Overrides, "override", ["override_id", "start", "end"], common, own)
            }
            Self::Trade(Trade { portfolio, power_mw, price, traded_at, common }) => {
                let own = vec![
                    ("portfolio_id", "--portfolio", portfolio),
                    ("power_mw", "--power-mw", power_mw),
                    ("price", "--price", price),
                    ("traded_at", "--traded-at", traded_at),
                ];
                (Kind::Trades, "trade", ["trade_id", "delivery_start", "delivery_end"], common, own)
            }
        };
        fields.extend([(id, "--id", common.id), (start, "--from", common.from), (end, "--to", common.to)]);
        fields.push(("cancelled", "--cancel", common.cancel.then(|| "true".into())));
        (kind, name, fields)
    }
}

pub fn enter(job: &Job, args: Enter) -> Result<()> {
    let (kind, name, fields) = args.fields();
    let row: EnteredRow = fields
        .iter()
        .filter_map(|(field, _, value)| Some(((*field).into(), value.as_deref()?.into())))
        .collect();
    let object = format!("{name} {}", serde_json::json!(row));
    let user = Event::command("write", name, "").actor;
    let author = Author { name: &user, is_unverified: true, sites: None };
    let with_flags = |error| match error {
        Error::Entry(bad) => {
            let flag_of =
                |word: &str| fields.iter().find(|(field, ..)| *field == word).map(|(_, flag, _)| *flag);
            // Only names with an underscore are sure to be fields, and not words of the sentence.
            let words = bad
                .problem
                .split(' ')
                .map(|word| flag_of(word).filter(|_| word.contains('_')).unwrap_or(word));
            let flag = flag_of(&bad.field).unwrap_or(&bad.field);
            Usage(format!("{flag} {}", Vec::from_iter(words).join(" "))).into()
        }
        other => anyhow::Error::from(other),
    };
    let receipt = super::audited(job, "write", &object, || {
        entries::enter(job, kind, &author, &[row]).map_err(with_flags)
    })?;
    let outcome = if receipt.rows_landed > 0 { "is recorded" } else { "was recorded already" };
    Ok(writeln!(std::io::stdout(), "{name} {} {outcome}", printable(&receipt.ids[0]))?)
}
