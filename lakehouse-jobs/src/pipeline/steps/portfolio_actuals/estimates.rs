//! Estimates the sites that were not measured.

use std::collections::HashMap;

use chrono::TimeDelta;
use gatecast_forecast::Period;
use gatecast_forecast::detailed::Hindsight;
use gatecast_lake::{PassOver, Region, Span, Text, Time};
use rayon::prelude::*;

use crate::Result;
use crate::config::Connection;
use crate::job::Job;
use crate::pipeline::inputs::{self, BySite};
use crate::pipeline::observed::Observed;
use crate::pipeline::references;
use crate::pipeline::steps::base;

/// One site's part in one period. Lists of these are in order.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) start: Time,
    pub(super) power_mw: f64,
    /// `None` for an estimate.
    pub(super) coverage: Option<f64>,
}

pub(super) fn part_in<'a>(parts: &'a BySite<Part>, site_id: &str, start: Time) -> Option<&'a Part> {
    let parts = parts.get(site_id)?;
    parts.binary_search_by_key(&start, |part| part.start).ok().map(|index| &parts[index])
}

/// For the `missing` periods of each site. Whoever shares a connection with it is among them, or `measured`.
pub(super) fn estimates(
    job: &Job,
    missing: HashMap<&Text, Vec<Period>>,
    measured: &BySite<Part>,
) -> Result<BySite<Part>> {
    let mut estimated = of_each_site(job, missing)?;
    job.config.connections.iter().for_each(|connection| share(connection, measured, &mut estimated));
    Ok(estimated)
}

/// What was measured stands, and the estimates share what it left in the connection's order.
fn share(connection: &Connection, measured: &BySite<Part>, estimated: &mut BySite<Part>) {
    let mut taken_mw = HashMap::<Time, f64>::new();
    let parts = |all| connection.sites.iter().filter_map(move |id| BySite::<Part>::get(all, id)).flatten();
    for part in parts(measured).chain(parts(estimated).filter(|part| part.power_mw < 0.0)) {
        *taken_mw.entry(part.start).or_default() += part.power_mw;
    }
    for id in &connection.sites {
        for part in estimated.get_mut(id).into_iter().flatten().filter(|part| part.power_mw > 0.0) {
            let taken_mw = taken_mw.entry(part.start).or_default();
            part.power_mw = part.power_mw.min(connection.limit_mw - *taken_mw).max(0.0);
            *taken_mw += part.power_mw;
        }
    }
}

/// From the weather, and from how each site's references did in the hour up to each period's end.
fn of_each_site(job: &Job, mut missing: HashMap<&Text, Vec<Period>>) -> Result<BySite<Part>> {
    if missing.is_empty() {
        return Ok(BySite::default());
    }
    let references = references::readable(job, missing.keys().map(|id| &***id), job.clock.cut_off());
    let mut around = Region::default();
    for (site_id, periods) in &mut missing {
        periods.sort_by_key(|period| period.start);
        periods.dedup();
        let site = job.config.site(site_id);
        let before = site
            .filter(|site| site.kind().is_none())
            .map_or(TimeDelta::hours(1), |site| site.detailed.output_history());
        let others = || references.get(*site_id).into_iter().flat_map(|all| all.sites()).map(|(id, _)| id);
        for run in periods.chunk_by(|a, b| a.end == b.start) {
            let span = Span::new(run[0].start, run[run.len() - 1].end).widen(before, TimeDelta::zero());
            others().chain([&***site_id]).for_each(|id| around.add(id, span));
        }
    }
    let (observed, base) =
        (Observed::read(job, &around, PassOver::DamagedAndUnreadable)?, base::past(job, &around));
    let sites = around.keys().filter_map(|id| job.config.site(id));
    let inputs: Vec<_> = sites.map(|site| (site, observed.inputs(site, inputs::of(&base, site)))).collect();
    let pasts = inputs.par_iter().filter_map(|(site, inputs)| {
        let all = around.spans(&site.id).iter().copied().reduce(Span::hull)?;
        let (times, known_by) = ((all.start(), all.end()), Span::ALWAYS.end());
        Some((&*site.id, Hindsight::new(&site.detailed, &site.market, inputs, times, known_by)))
    });
    let pasts: HashMap<&str, _> = pasts.collect();
    let estimate = |(site_id, periods): (&Text, Vec<Period>)| {
        let guidance =
            |period: &Period| references.get(site_id)?.guidance(|id| pasts.get(id)?.error(period.end));
        let past = pasts.get(&**site_id)?;
        let powers_mw = job.isolated(job.config.site(site_id)?, || past.estimates_mw(&periods, guidance))?;
        let part =
            |(period, power_mw): (&Period, f64)| Part { start: period.start, power_mw, coverage: None };
        Some((site_id.clone(), periods.iter().zip(powers_mw).map(part).collect()))
    };
    Ok(missing.into_par_iter().filter_map(estimate).collect())
}
