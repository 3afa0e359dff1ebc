use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use gatecast_jobs::broker::resend::{ask, lateness_advice};
use gatecast_jobs::clock::wall_time;
use gatecast_jobs::config::{Site, parse_time};
use gatecast_jobs::lake::{Span, Time};
use gatecast_jobs::{Config, Job};

use crate::Usage;
use crate::terminal::to_second;

#[derive(clap::Args)]
pub struct Resend {
    /// The start of the data that the lake lacks. Batches that it has are not landed twice
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    from: Time,
    /// Its end [default: now]
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    to: Option<Time>,
    /// Ask only this gateway [default: every gateway that a site lists]
    #[arg(long, value_name = "ID")]
    gateway: Option<String>,
    /// Ask only this site's gateways
    #[arg(long, value_name = "ID", conflicts_with = "gateway")]
    site: Option<String>,
}

pub fn resend(job: &Job, options: &Resend) -> Result<()> {
    let now = wall_time();
    let (from, to) = (options.from, options.to.map_or(now, |to| to.min(now)));
    if from >= to {
        return Err(Usage("--from must be in the past, and before --to".into()).into());
    }
    let gateway_ids = gateway_ids(job.config(), options)?;
    ask(job, &gateway_ids, Span::new(from, to))?;
    let mut out = std::io::stdout();
    writeln!(out, "Requested {} to {} from {}.", to_second(from), to_second(to), gateway_ids.join(", "))?;
    writeln!(out, "The next `gatecast run` sends the request, and `gatecast status` shows the answer.")?;
    if let Some(advice) = lateness_advice(job, from) {
        writeln!(out, "Note: {advice}.")?;
    }
    Ok(())
}

fn gateway_ids<'a>(config: &'a Config, options: &Resend) -> Result<Vec<&'a str>, Usage> {
    if !config.has_broker() {
        return Err(Usage("the config has no [broker], so no gateway can be asked".into()));
    }
    let sites = match &options.site {
        None => config.sites(),
        Some(id) => std::slice::from_ref(config.site(id).ok_or_else(|| {
            let allowed = Vec::from_iter(config.sites().iter().map(|site| &*site.id)).join(", ");
            Usage(format!("there is no site {id:?}; allowed: {allowed}"))
        })?),
    };
    let listed = Vec::from_iter(sites.iter().flat_map(Site::gateway_ids).collect::<BTreeSet<_>>());
    match &options.gateway {
        None if listed.is_empty() => Err(Usage("there is no gateway to ask: `gateways` is empty".into())),
        None => Ok(listed),
        Some(id) => (listed.iter().find(|listed| *listed == id).map(|id| vec![*id])).ok_or_else(|| {
            Usage(format!("no site lists the gateway {id:?}; allowed: {}", listed.join(", ")))
        }),
    }
}
