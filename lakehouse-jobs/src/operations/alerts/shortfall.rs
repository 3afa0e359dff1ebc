//! A site that gives less than it should.

use chrono::TimeDelta;
use gatecast_forecast::detailed::{Cause, least_export_mw};
use gatecast_forecast::{Output, TELEMETRY_GRACE};
use gatecast_lake::Span;

use super::findings::Finding;
use super::forecasts::Fleet;
use crate::Result;
use crate::clock::spell;
use crate::config::{Site, Subject};
use crate::pipeline::inputs::{self, BySite};
use crate::tables::{Forecast, Outage};

/// Of `within`: with less telemetry than this, there is no telling.
const LEAST_COVERED: f64 = 0.8;

/// What a site should have given in `span`, by its current forecast `row` and the `notices` that are in force.
///
/// The mean will not do: within minutes it follows a site that has failed. An override changes nothing here.
pub fn expected_mw(site: &Site, row: &Forecast, notices: &[Outage], span: Span) -> f64 {
    let (model_mw, capacity_mw) = (row.mean_before_overrides_mw(), site.spec.capacity_at(span.start()));
    let is_explained = row.is_restricted_by(&[
        Cause::CutOut,
        Cause::Snow,
        Cause::Ice,
        Cause::Rule,
        Cause::Price,
        Cause::Connection,
    ]);
    let free_mw = if is_explained { model_mw } else { model_mw.max(row.base_mw) };
    let potential = if capacity_mw > 0.0 { (free_mw / capacity_mw).min(1.0) } else { 0.0 };
    let notices = Vec::from_iter(notices.iter().map(inputs::notice));
    least_export_mw(&site.detailed, &notices, (span.start(), span.end()), potential)
}

/// What the rule reads, by site.
pub(super) struct Recent {
    outputs: BySite<Output>,
    notices: BySite<Outage>,
}

impl Recent {
    pub(super) fn read(fleet: &Fleet, within: TimeDelta) -> Result<Self> {
        let (job, span) = (fleet.job, Span::new(fleet.now - within - TELEMETRY_GRACE, fleet.now));
        let mut notices = BySite::default();
        for notice in inputs::outages_in_force(job.lake, fleet.now)? {
            notices.entry(notice.site_id.clone()).or_insert_with(Vec::new).push(notice);
        }
        Ok(Self { outputs: inputs::outputs(job, &inputs::region(&job.config.sites, span))?, notices })
    }
}

/// It is short only if each of its intervals was, so that a gust or a cloud raises nothing.
pub(super) fn short(
    fleet: &Fleet,
    subject: Subject,
    recent: &Recent,
    (share, within): (f64, TimeDelta),
) -> Result<Option<Vec<Finding>>> {
    let (Subject::Site(site), Some([row, ..])) = (subject, fleet.curve(subject)?) else { return Ok(None) };
    let mut known =
        Vec::from_iter(inputs::of(&recent.outputs, site).iter().filter(|one| one.known_at <= fleet.now));
    let from = known.last().map_or(fleet.now, |newest| newest.end) - within;
    known.retain(|one| one.end > from);
    let covered: TimeDelta = known.iter().map(|one| one.end - one.start).sum();
    let judge = |one: &&Output| {
        let free_mw =
            expected_mw(site, row, inputs::of(&recent.notices, site), Span::new(one.start, one.end));
        // A set point, or a rule that has ended since, explains it.
        let limit_mw = if one.curtailed { Some(one.power_mw) } else { one.limit_mw };
        (limit_mw.map_or(free_mw, |limit_mw| limit_mw.min(free_mw)), one.power_mw)
    };
    let best = known.iter().map(judge).min_by(|a, b| (a.0 - a.1).total_cmp(&(b.0 - b.1)));
    let finding = |(expected_mw, power_mw): (f64, f64)| {
        let what = format!(
            "it has been short for {}, and at best gave {power_mw:.1} of {expected_mw:.1} MW",
            spell(within)
        );
        vec![Finding::new(subject, "", (expected_mw - power_mw) / (share * site.peak_capacity_mw), &what)]
    };
    Ok(best.filter(|_| covered.as_seconds_f64() >= LEAST_COVERED * within.as_seconds_f64()).map(finding))
}
