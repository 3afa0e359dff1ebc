//! The forecast of a whole fleet at one time. Runs and backtests both call this.

use std::borrow::Cow;
use std::collections::HashMap;

use chrono::TimeDelta;
use gatecast_forecast::Correction;
use gatecast_forecast::detailed::{
    Dependence, Forecast, Inputs, Override, References, SharedConnection, Source, apply_overrides, blend,
    forecast, portfolio, share_connection,
};
use gatecast_lake::{Text, Time};
use rayon::prelude::*;

use super::rows::export_to_watt;
use crate::config::{Connection, Portfolio, Site};
use crate::job::Job;
use crate::pipeline::models::PHYSICAL;

/// What was known, and had been learned, at the time of issue.
pub(crate) trait Sources: Sync {
    fn inputs(&self, site: &Site) -> Inputs<'_>;
    /// With its model's id.
    fn correction(&self, job: &Job, site: &Site) -> (Text, Cow<'_, Correction>);
    /// Of those of `sites` that have any.
    fn references(&self, job: &Job, sites: &[&Site]) -> HashMap<Text, Cow<'_, References>>;
    fn dependence(&self, job: &Job, portfolio: &Portfolio) -> (Text, Cow<'_, Dependence>);
    /// Others' forecasts of a site or portfolio.
    fn blended(&self, subject_id: &str) -> Vec<Source<'_>>;
    /// Of a site or portfolio. A backtest has none: it judges the model.
    fn overrides(&self, _subject_id: &str) -> &[Override] {
        &[]
    }
}

/// Each subject's forecast, with its model's id.
pub(crate) type BySubject = HashMap<Text, (Text, Forecast)>;

/// Of `sites`, and of each portfolio all of whose sites have a forecast: a sum without one would look like low output.
pub(crate) fn issue(
    job: &Job,
    sites: &[&Site],
    sources: &impl Sources,
    issued_at: Time,
    horizon: Option<TimeDelta>,
) -> BySubject {
    let make = |site: &Site, inputs: &Inputs, horizon| {
        Some((site.id.clone(), site_forecast(job, site, inputs, sources, issued_at, horizon)?))
    };
    let (batteries, plant): (Vec<&Site>, Vec<_>) = sites.iter().partition(|site| site.kind().is_none());
    let (live, others): (Vec<&Site>, Vec<_>) =
        plant.iter().partition(|site| site.detailed.is_live(sources.inputs(site).outputs, issued_at));
    let mut all: BySubject =
        live.par_iter().filter_map(|site| make(site, &sources.inputs(site), horizon)).collect();

    let references =
        if live.is_empty() || others.is_empty() { HashMap::new() } else { sources.references(job, &others) };
    let guided = others.par_iter().filter_map(|site| {
        let mut inputs = sources.inputs(site);
        inputs.guidance =
            references.get(&site.id).and_then(|own| own.guidance(|id| all.get(id)?.1.latest_error));
        make(site, &inputs, horizon)
    });
    all.extend(guided.collect::<Vec<_>>());

    // A battery reaches as far as the weather does, so that it does not cut its portfolio short.
    let reach = all
        .values()
        .filter_map(|(_, one)| one.vintage.rows.last())
        .map(|last| last.period.end - issued_at)
        .max();
    all.par_extend(
        batteries.par_iter().filter_map(|site| make(site, &sources.inputs(site), horizon.or(reach))),
    );

    let connections = share_connections(job, &mut all);
    sites.iter().for_each(|site| overrule(job, site, &mut all, sources.overrides(&site.id)));
    // Rounded here already, so that a portfolio's mean is the sum of its sites' as they are stored.
    all.par_iter_mut().for_each(|(_, (_, forecast))| {
        forecast
            .vintage
            .rows
            .iter_mut()
            .for_each(|row| row.mean_mw = export_to_watt(row.mean_mw, row.available_mw));
    });
    let sums = job.config.portfolios.par_iter().filter_map(|of| {
        let member = |id: &Text| Some((&job.config.site(id)?.detailed, &all.get(id)?.1));
        let members: Vec<_> = of.sites.iter().map(member).collect::<Option<_>>()?;
        let (model_id, dependence) = sources.dependence(job, of);
        let mut sum = with_blend(portfolio(&members, &connections, &dependence), &sources.blended(&of.id));
        apply_overrides(&mut sum, sources.overrides(&of.id), |_| f64::INFINITY);
        Some((of.id.clone(), (model_id, sum)))
    });
    all.extend(sums.collect::<Vec<_>>());
    all
}

/// Whatever is wrong with its model or data, the site gets a forecast.
fn site_forecast(
    job: &Job,
    site: &Site,
    inputs: &Inputs,
    sources: &impl Sources,
    issued_at: Time,
    horizon: Option<TimeDelta>,
) -> Option<(Text, Forecast)> {
    let make = |inputs: &Inputs, correction: &Correction, blended: &[Source]| {
        let own = || forecast(&site.detailed, &site.market, issued_at, inputs, correction, horizon);
        job.isolated(site, || with_blend(own(), blended))
    };
    let (model_id, correction) = sources.correction(job, site);
    let climatology = || make(&Inputs::new(&[], &[], inputs.outages), &Correction::default(), &[]);
    make(inputs, &correction, &sources.blended(&site.id))
        .map(|made| (model_id, made))
        .or_else(|| Some((PHYSICAL.into(), climatology()?)))
}

fn with_blend(mut forecast: Forecast, sources: &[Source]) -> Forecast {
    if !sources.is_empty() {
        blend(&mut forecast, sources);
    }
    forecast
}

fn overrule(job: &Job, site: &Site, all: &mut BySubject, overrides: &[Override]) {
    if overrides.is_empty() {
        return;
    }
    let Some((model_id, mut forecast)) = all.remove(&site.id) else { return };
    let connection = job.config.connections.iter().find(|one| one.sites.contains(&site.id));
    let room_mw = |index: usize| {
        let others = connection
            .iter()
            .flat_map(|one| &one.sites)
            .filter_map(|id| all.get(id)?.1.vintage.rows.get(index));
        connection.map_or(f64::INFINITY, |one| one.limit_mw) - others.map(|row| row.mean_mw).sum::<f64>()
    };
    apply_overrides(&mut forecast, overrides, room_mw);
    all.insert(site.id.clone(), (model_id, forecast));
}

fn share_connections(job: &Job, all: &mut BySubject) -> Vec<SharedConnection> {
    let take = |connection: &Connection| {
        let members = connection.sites.iter().filter_map(|id| Some((job.config.site(id)?, all.remove(id)?)));
        (connection.limit_mw, members.collect::<Vec<_>>())
    };
    let mut taken: Vec<_> = job.config.connections.iter().map(take).collect();
    let shared = taken.par_iter_mut().filter_map(|(limit_mw, members)| {
        let first = members.first()?.0;
        let mut members: Vec<_> =
            members.iter_mut().map(|(site, (_, forecast))| (&site.detailed, forecast)).collect();
        job.isolated(first, || share_connection(&first.market, &mut members, *limit_mw))
    });
    let shared = shared.collect();
    all.extend(
        taken.into_iter().flat_map(|(_, members)| members).map(|(site, made)| (site.id.clone(), made)),
    );
    shared
}
