//! A site that gives less than it should.

use chrono::TimeDelta;
use gatecast_forecast::detailed::Cause;
use gatecast_forecast::{Output, TELEMETRY_GRACE};
use gatecast_lake::Span;

use super::findings::Finding;
use super::forecasts::Fleet;
use crate::Result;
use crate::clock::spell;
use crate::config::Subject;
use crate::pipeline::inputs::{self, BySite};
use crate::tables::Forecast;

/// What a site should give in the row's period. The mean will not do: within minutes it follows a site that has stopped.
pub fn expected_mw(row: &Forecast) -> f64 {
    let is_unexplained =
        |cause: &str| [Cause::Stop, Cause::Curtailment].iter().any(|one| one.as_str() == cause);
    match row.restriction.as_deref() {
        Some(cause) if is_unexplained(cause) => row.potential_mw.unwrap_or(row.base_mw),
        Some(_) => row.mean_mw,
        None if row.override_mw().is_some() => row.mean_mw,
        None => row.mean_mw.max(row.base_mw.min(row.available_mw)),
    }
}

pub(super) fn recent_outputs(fleet: &Fleet, within: TimeDelta) -> Result<BySite<Output>> {
    let span = Span::new(fleet.now - within - TELEMETRY_GRACE, fleet.now);
    inputs::outputs(fleet.job, &inputs::region(&fleet.job.config.sites, span))
}

/// It is short only if its best interval was, so that a gust or a cloud raises nothing.
pub(super) fn short(
    fleet: &Fleet,
    site: Subject,
    outputs: &BySite<Output>,
    (share, within): (f64, TimeDelta),
) -> Result<Option<Vec<Finding>>> {
    let known =
        Vec::from_iter(outputs.get(site.id()).into_iter().flatten().filter(|one| one.known_at <= fleet.now));
    let (Some(newest), Some([row, ..])) = (known.last(), fleet.curve(site)?) else { return Ok(None) };
    let recent = known.iter().filter(|one| one.end > newest.end - within);
    let most_mw = recent.map(|one| one.power_mw).fold(newest.power_mw, f64::max);
    let capacity_mw: f64 =
        fleet.job.config.sites_of(site.site_ids()).map(|one| one.spec.capacity_at(fleet.now)).sum();
    let expected_mw = expected_mw(row);
    let what = format!(
        "it has given at most {most_mw:.1} MW for {}, and should give {expected_mw:.1} MW",
        spell(within)
    );
    let level = if capacity_mw > 0.0 { (expected_mw - most_mw) / (share * capacity_mw) } else { 0.0 };
    Ok(Some(vec![Finding::new(site, "", level, &what)]))
}
