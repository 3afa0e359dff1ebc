//! Fills in each period's potential, and the energy that it lost.
//!
//! A loss that only the weather can size needs weeks of output and weather around it. The 5-minute path has no time
//! for that, so the newest such periods are left null until [`super::revise`] comes to them.

use std::collections::HashSet;

use chrono::TimeDelta;
use gatecast_forecast::Period;
use gatecast_forecast::detailed::{BaseRow, Hindsight, LOSS_CONTEXT};
use gatecast_lake::{PassOver, Region, Span, Text};
use rayon::prelude::*;

use crate::Result;
use crate::config::Site;
use crate::job::Job;
use crate::pipeline::inputs::{self, BySite};
use crate::pipeline::observed::Observed;
use crate::pipeline::steps::base;
use crate::tables::Actual;

/// Tells whether a shortfall was a storm, snow or a stop.
const NEAR_CONTEXT: TimeDelta = TimeDelta::hours(12);
/// Bounds the context that is in memory.
const SITES_AT_ONCE: usize = 100;

/// From the rows' own outputs, which `observed` holds, and no weather.
pub(super) fn fill_plain(job: &Job, rows: &mut [Actual], observed: &Observed) {
    fill(job, rows, observed, &BySite::default(), |_| true);
}

/// Finds the causes, with the weather. Returns the sites whose potential was hidden in any of their rows.
pub(super) fn fill_causes(job: &Job, rows: &mut [Actual], region: &Region) -> Result<Vec<Text>> {
    fill_with_context(job, rows, region, NEAR_CONTEXT)
}

/// For the rows of the region's sites.
pub(super) fn fill_in_full(job: &Job, rows: &mut [Actual], region: &Region) -> Result<()> {
    for site_ids in fill_causes(job, rows, region)?.chunks(SITES_AT_ONCE) {
        let hidden = site_ids.iter().flat_map(|id| region.spans(id).iter().map(move |span| (id, *span)));
        fill_with_context(job, rows, &hidden.collect(), LOSS_CONTEXT)?;
    }
    Ok(())
}

fn fill_with_context(
    job: &Job,
    rows: &mut [Actual],
    region: &Region,
    context: TimeDelta,
) -> Result<Vec<Text>> {
    if region.is_empty() {
        return Ok(Vec::new());
    }
    let around = region.map(|_, span| Some(span.widen(context, context)));
    // The rows themselves were read in full. A bad file of their context costs an estimate some accuracy.
    let observed = Observed::read(job, &around, PassOver::DamagedAndUnreadable)?;
    let site_ids: HashSet<_> = region.keys().collect();
    Ok(fill(job, rows, &observed, &base::past(job, &around), |site| site_ids.contains(&site.id)))
}

/// `rows` are in order of site and time.
fn fill(
    job: &Job,
    rows: &mut [Actual],
    observed: &Observed,
    base: &BySite<BaseRow>,
    is_wanted: impl Fn(&Site) -> bool + Sync,
) -> Vec<Text> {
    let of_site = |rows: &mut [Actual]| {
        let site = job.config.site(&rows[0].site_id).filter(|site| is_wanted(site))?;
        // What a battery does not give, it keeps.
        if site.kind().is_none() {
            rows.iter_mut()
                .for_each(|row| (row.potential_mw, row.lost_mwh) = (Some(row.power_mw), Some(0.0)));
            return None;
        }
        let inputs = observed.inputs(site, inputs::of(base, site));
        let times = (inputs.outputs.first()?.start, inputs.outputs.last()?.end);
        let periods: Vec<_> = rows.iter().map(period).collect();
        let losses = job.isolated(site, || {
            Hindsight::new(&site.detailed, &site.market, &inputs, times, Span::ALWAYS.end()).losses(&periods)
        })?;
        for ((row, period), loss) in rows.iter_mut().zip(periods).zip(&losses) {
            row.potential_mw = loss.lost_mw.map(|lost_mw| row.power_mw + lost_mw);
            row.lost_mwh = loss.lost_mw.map(|lost_mw| lost_mw * period.hours());
            row.lost_cause = loss.cause.map(|cause| cause.as_str().into());
        }
        losses.iter().any(|loss| loss.is_from_weather).then(|| site.id.clone())
    };
    rows.par_chunk_by_mut(|a, b| a.site_id == b.site_id).filter_map(of_site).collect()
}

fn period(row: &Actual) -> Period {
    let (start, end, number) = (row.delivery_start, row.delivery_end, row.period_number.cast_unsigned());
    Period { start, end, market_day: row.market_day, number }
}
