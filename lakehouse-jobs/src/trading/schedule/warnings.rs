//! What a trader should know before submitting a schedule.

use gatecast_lake::{PassOver, Time};

use super::Quantile;
use crate::Result;
use crate::config::Portfolio;
use crate::job::Job;
use crate::pipeline::inputs::outage_changes;
use crate::pipeline::overrides::last_overrides;
use crate::tables::{Forecast, Scheduled, degraded_share, is_warned};

pub(super) fn of_open_periods(job: &Job, portfolio: &Portfolio, open: &[&Forecast]) -> Result<Vec<String>> {
    let Some((first, last)) = open.first().zip(open.last()) else { return Ok(Vec::new()) };
    let degraded = of_degraded(open);
    let (lake, now) = (job.lake.passing_over(PassOver::DamagedAndUnreadable), job.clock.cut_off());
    let mut notices = outage_changes(&lake, now)?;
    notices.retain(|notice| {
        portfolio.sites.contains(&notice.site_id)
            && notice.is_news_to(first)
            && notice.start_at < last.delivery_end
    });
    let mut overrides = last_overrides(job.config, &lake, now)?;
    overrides.retain(|one| {
        (one.subject_id == portfolio.id || portfolio.sites.contains(&one.subject_id)) && one.is_news_to(first)
    });
    let notices = notices.iter().map(|notice| (&*notice.kind, &notice.site_id, notice.cancelled));
    let overrides = overrides.iter().map(|one| ("override", &one.subject_id, one.cancelled));
    let missing = notices.chain(overrides).map(|(kind, id, is_cancelled)| match is_cancelled {
        false => format!("the {kind} of {id} is newer than the forecast, and is not in it"),
        true => format!("the {kind} of {id} was cancelled after the forecast, and is still in it"),
    });
    let overridden = open.iter().filter(|row| row.override_mw().is_some()).count();
    let overridden = (overridden > 0).then(|| format!("{overridden} open periods have an override"));
    let unreadable = first.unreadable_inputs.as_ref().map(|tables| {
        format!("the forecast was made while files of {tables} could not be read: see `gatecast status`")
    });
    Ok(degraded.into_iter().chain(unreadable).chain(missing).chain(overridden).collect())
}

fn of_degraded(open: &[&Forecast]) -> Option<String> {
    let degraded: Vec<_> =
        open.iter().filter(|row| is_warned(degraded_share(row.degraded_share, &row.basis))).collect();
    let most = degraded.iter().filter_map(|row| row.degraded_share).reduce(f64::max);
    let share = most.map(|most| {
        format!(": up to {:.0}% of capacity lacks weather or has overdue telemetry", 100.0 * most)
    });
    Some(format!(
        "{} open periods have a degraded forecast ({}){}",
        degraded.len(),
        degraded.first()?.basis,
        share.unwrap_or_default()
    ))
}

pub(super) fn of_closed_periods<'a>(
    rows: &[Scheduled],
    at_gate: impl Iterator<Item = &'a Forecast>,
    now: Time,
) -> impl Iterator<Item = String> {
    let unknown = rows.iter().filter(|row| row.produced_at.is_none()).count();
    let stale =
        at_gate.filter(|row| row.gate_closes_at <= now && row.stale_after < row.gate_closes_at).count();
    [
        (unknown, "closed before any forecast or export of them, and are zero"),
        (stale, "closed on a forecast that was stale"),
    ]
    .into_iter()
    .filter(|(count, _)| *count > 0)
    .map(|(count, what)| format!("{count} periods {what}"))
}

pub(super) fn of_another_quantile(quantile: Quantile, exported: &Scheduled) -> Option<String> {
    (*exported.quantile != *quantile.name)
        .then(|| format!("this is {}, and the last export was {}", quantile.name, exported.quantile))
}
