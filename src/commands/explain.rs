use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use gatecast_files::printable;
use gatecast_jobs::Config;
use gatecast_jobs::config::parse_time;
use gatecast_jobs::lake::Time;
use gatecast_jobs::lineage::{self, Batches, Explanation};

use crate::Usage;
use crate::terminal::to_second;

#[derive(clap::Args)]
pub struct Explain {
    #[arg(long, value_name = "ID")]
    site: String,
    /// Any time in the delivery period
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    delivery: Time,
    /// The forecast that a reader could have seen then [default: the last one of that period]
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    as_of: Option<Time>,
}

pub fn explain(config: &Config, args: &Explain) -> Result<()> {
    let site =
        config.site(&args.site).ok_or_else(|| Usage(format!("the config has no site {:?}", args.site)))?;
    let story = lineage::explain(&config.open_lake()?.read_only(), site, args.delivery, args.as_of)?;
    let mut out = std::io::stdout().lock();
    for (label, text) in sum(&story).into_iter().chain(origins(&story)) {
        writeln!(out, "{}", printable(format!("{label:<14}{text}").trim_end()))?;
    }
    Ok(())
}

type Lines = Vec<(&'static str, String)>;

fn sum(Explanation { row, outages, .. }: &Explanation) -> Lines {
    let taken_mw = row.mean_mw - row.base_mw - row.bias_mw - row.persistence_mw;
    let mut lines = vec![
        ("site", row.site_id.to_string()),
        (
            "delivery",
            format!(
                "{} to {}, period {} of {}",
                to_second(row.delivery_start),
                to_second(row.delivery_end),
                row.period_number,
                row.market_day
            ),
        ),
        ("", String::new()),
        ("base", format!("{:>9.3} MW  from the weather alone", row.base_mw)),
        ("bias", format!("{:>+9.3} MW  for the last day's errors", row.bias_mw)),
        ("persistence", format!("{:>+9.3} MW  for the latest errors", row.persistence_mw)),
        (
            "cap",
            format!(
                "{:>+9.3} MW  {}to stay from zero to the {:.3} MW available",
                (taken_mw * 1e6).round() / 1e6 + 0.0,
                row.restriction
                    .as_ref()
                    .filter(|_| taken_mw < 0.0)
                    .map(|cause| format!("for {cause}, and "))
                    .unwrap_or_default(),
                row.available_mw
            ),
        ),
        (
            "mean",
            format!(
                "{:>9.3} MW  q10 {:.3}, q50 {:.3}, q90 {:.3}; basis {}",
                row.mean_mw, row.q10_mw, row.q50_mw, row.q90_mw, row.basis
            ),
        ),
        ("", String::new()),
    ];
    lines.extend(row.restriction.as_ref().zip(row.potential_mw).map(|(cause, potential_mw)| {
        let chance = row.cut_out_chance.filter(|chance| *chance > 0.0);
        let chance = chance.map(|chance| format!("; the chance of a cut-out is {:.0}%", 100.0 * chance));
        (
            "restriction",
            format!("{cause}; with none, the mean is {potential_mw:.3} MW{}", chance.unwrap_or_default()),
        )
    }));
    lines.extend(outages.iter().map(|notice| {
        let (what, known_at) =
            (notice.asset_id.as_ref().unwrap_or(&notice.site_id), to_second(notice.known_at));
        let until = if notice.end_at == gatecast_intake::OPEN_END { " until further notice" } else { "" };
        (
            "notice",
            format!(
                "{} {}: {what} at {:.3} MW{until}, known since {known_at}",
                notice.kind, notice.outage_id, notice.available_mw
            ),
        )
    }));
    lines
}

fn origins(Explanation { row, vintage, base, model, telemetry, .. }: &Explanation) -> Lines {
    let weather = match (row.nwp_init_at.map(to_second), base) {
        (None, _) => "none".into(),
        (Some(init_at), None) => format!("the run of {init_at}; its base has since been made again"),
        (Some(init_at), Some(base)) => format!(
            "{}, the run of {init_at}, in the base of {}",
            base.nwp_model,
            to_second(base.available_at)
        ),
    };
    let fitted =
        model.as_ref().map(|model| format!(", trained through {}", to_second(model.trained_through)));
    let versions = vintage
        .table_versions
        .as_deref()
        .and_then(|json| serde_json::from_str::<BTreeMap<String, u64>>(json).ok());
    let mut lines = vec![
        (
            "vintage",
            format!("issued at {}, committed at {:?}", to_second(row.issued_at), vintage.committed_at),
        ),
        ("run", format!("{}{}", row.run_id, if row.replayed { ", a replay" } else { "" })),
        ("weather", weather),
        ("model", format!("{}{}", row.model_id, fitted.unwrap_or_default())),
        (
            "telemetry",
            row.telemetry_through
                .map_or_else(|| "none in the last day".into(), |time| format!("through {}", to_second(time))),
        ),
    ];
    lines.extend(telemetry.iter().map(|batches| ("", describe(batches))));
    lines.push((
        "tables",
        if versions.is_some() { "as of these versions" } else { "their versions were not recorded" }.into(),
    ));
    lines.extend(
        versions.into_iter().flatten().map(|(table, version)| ("", format!("{table} version {version}"))),
    );
    lines
}

fn describe(batches: &Batches) -> String {
    let times = format!("{} to {}", to_second(batches.from), to_second(batches.through));
    let Some(epoch) = batches.spool_epoch else { return format!("file {}, {times}", batches.origin) };
    let run =
        |[first, last]: &[i64; 2]| if first == last { first.to_string() } else { format!("{first}-{last}") };
    let runs: Vec<_> = batches.sequences.iter().map(run).collect();
    format!("gateway {}, epoch {epoch}, batches {}, {times}", batches.origin, runs.join(", "))
}
