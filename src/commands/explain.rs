use std::io::Write;

use anyhow::Result;
use gatecast_files::printable;
use gatecast_jobs::clock::Clock;
use gatecast_jobs::config::parse_time;
use gatecast_jobs::lake::Time;
use gatecast_jobs::{Config, Job, lineage};

use crate::Usage;

#[derive(clap::Args)]
pub struct Explain {
    /// A site, or a portfolio
    #[arg(long, visible_alias = "portfolio", value_name = "ID")]
    site: String,
    /// Any time in the delivery period
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    delivery: Time,
    /// The forecast that a reader could have seen then [default: the last one of that period]
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    as_of: Option<Time>,
}

pub fn explain(config: &Config, args: &Explain) -> Result<()> {
    let subject = config
        .subject(&args.site)
        .ok_or_else(|| Usage(format!("the config has no site or portfolio {:?}", args.site)))?;
    let lake = config.open_lake()?.read_only();
    let job = Job::new(config, &lake, Clock::LIVE);
    let lines = lineage::story(&job, subject, args.delivery, args.as_of)?;
    let unread = lake.bad_files().into_iter().map(|file| file.to_string()).chain(job.outcome().problems);
    unread.for_each(|problem| eprintln!("warning: {}", printable(&problem)));
    let mut out = std::io::stdout().lock();
    for (label, text) in lines {
        writeln!(out, "{}", printable(format!("{label:<14}{text}").trim_end()))?;
    }
    Ok(())
}
