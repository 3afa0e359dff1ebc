//! One forecast number's story in words, for `explain` and the page.

mod fleet;

use std::collections::BTreeMap;

use gatecast_lake::Time;

pub use self::fleet::percent;
use super::{Batches, Explanation, InFleet, explain, explain_in_fleet};
use crate::Result;
use crate::clock::to_second;
use crate::config::{Site, Subject};
use crate::job::Job;
use crate::pipeline::overrides::last_overrides;
use crate::tables::{Forecast, Publication};

/// Labels with their texts. A line with no label goes on from the one above.
pub fn story(job: &Job, subject: Subject, delivery: Time, as_of: Option<Time>) -> Result<Vec<Line>> {
    let in_fleet = explain_in_fleet(job, subject, delivery, as_of)?;
    let InFleet { row, vintage, .. } = &in_fleet;
    let overrides = overrides(job, subject, row)?;
    Ok(match subject {
        Subject::Site(site) => {
            let story = explain(job.lake, site, delivery, as_of)?;
            [sum(site, &story), overrides, fleet::of_site(site, &in_fleet), origins(&story)].concat()
        }
        Subject::Portfolio(portfolio) => {
            let parts = [heading("portfolio", row), total(row), Vec::from_iter(restriction(row)), overrides];
            [parts.concat(), fleet::of_portfolio(job.config, portfolio, &in_fleet), issue(row, vintage)]
                .concat()
        }
    })
}

fn overrides(job: &Job, subject: Subject, row: &Forecast) -> Result<Lines> {
    if row.override_mw().is_none() {
        return Ok(Lines::new());
    }
    let in_force = last_overrides(job.config, job.lake, row.issued_at)?.into_iter().filter(|one| {
        (one.subject_id == *subject.id() || subject.site_ids().contains(&one.subject_id))
            && !one.cancelled
            && one.start_at < row.delivery_end
            && row.delivery_start < one.end_at
    });
    let line = |one: crate::tables::Override| {
        let by = format!("by {:+.3}", one.change_mw.unwrap_or_default());
        let what = one.mean_mw.map_or(by, |mw| format!("to {mw:.3}"));
        (
            "overridden",
            format!(
                "{} {what} MW until {}, by {}: {}",
                one.subject_id,
                to_second(one.end_at),
                one.author,
                one.reason
            ),
        )
    };
    Ok(in_force.map(line).collect())
}

/// What comes after the model's own parts, and the mean.
fn total(row: &Forecast) -> Lines {
    let overridden = row.override_mw().map(|mw| ("override", format!("{mw:>+9.3} MW  entered by the desk")));
    blend(row).into_iter().chain(overridden).chain([mean(row), ("", String::new())]).collect()
}

/// A label and its text.
type Line = (&'static str, String);
type Lines = Vec<Line>;

fn heading(kind: &'static str, row: &Forecast) -> Lines {
    let (start, end) = (to_second(row.delivery_start), to_second(row.delivery_end));
    vec![
        (kind, row.site_id.to_string()),
        ("delivery", format!("{start} to {end}, period {} of {}", row.period_number, row.market_day)),
        ("", String::new()),
    ]
}

fn mean(row: &Forecast) -> Line {
    let Forecast { mean_mw, q10_mw, q50_mw, q90_mw, basis, .. } = row;
    ("mean", format!("{mean_mw:>9.3} MW  q10 {q10_mw:.3}, q50 {q50_mw:.3}, q90 {q90_mw:.3}; basis {basis}"))
}

fn blend(row: &Forecast) -> Option<Line> {
    Some(("blend", format!("{:>+9.3} MW  towards other sources' forecasts", row.blend_mw?)))
}

fn restriction(row: &Forecast) -> Option<Line> {
    let (cause, potential_mw) = row.restriction.as_ref().zip(row.potential_mw)?;
    let chance = row.cut_out_chance.filter(|chance| *chance > 0.0);
    let chance = chance.map(|chance| format!("; the chance of a cut-out is {:.0}%", 100.0 * chance));
    Some((
        "restriction",
        format!("{cause}; with none, the mean is {potential_mw:.3} MW{}", chance.unwrap_or_default()),
    ))
}

fn issue(row: &Forecast, vintage: &Publication) -> Lines {
    vec![
        (
            "vintage",
            format!("issued at {}, committed at {:?}", to_second(row.issued_at), vintage.committed_at),
        ),
        ("run", format!("{}{}", row.run_id, if row.replayed { ", a replay" } else { "" })),
    ]
}

fn sum(site: &Site, Explanation { row, outages, .. }: &Explanation) -> Lines {
    let taken_mw = row.mean_before_overrides_mw()
        - row.base_mw
        - row.bias_mw
        - row.persistence_mw
        - row.blend_mw.unwrap_or(0.0);
    let (source, range) = match site.kind() {
        Some(_) => ("the weather alone", "from zero to"),
        None => ("its plan or its last days", "within"),
    };
    let mut lines = heading("site", row);
    lines.extend([
        ("base", format!("{:>9.3} MW  from {source}", row.base_mw)),
        ("bias", format!("{:>+9.3} MW  for the last day's errors", row.bias_mw)),
        ("persistence", format!("{:>+9.3} MW  for the latest errors", row.persistence_mw)),
        (
            "cap",
            format!(
                "{:>+9.3} MW  {}to stay {range} the {:.3} MW available",
                (taken_mw * 1e6).round() / 1e6 + 0.0,
                row.restriction
                    .as_ref()
                    .filter(|_| taken_mw < 0.0)
                    .map(|cause| format!("for {cause}, and "))
                    .unwrap_or_default(),
                row.available_mw
            ),
        ),
    ]);
    lines.extend(total(row));
    lines.extend(restriction(row));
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
    let mut lines = issue(row, vintage);
    lines.extend([
        ("weather", weather),
        ("model", format!("{}{}", row.model_id, fitted.unwrap_or_default())),
        (
            "telemetry",
            row.telemetry_through
                .map_or_else(|| "none in the last day".into(), |time| format!("through {}", to_second(time))),
        ),
    ]);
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
