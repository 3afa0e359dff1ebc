//! The fast clock: corrects each site's standing forecast with its latest output, and writes it to gold.

use std::collections::HashMap;

use chrono::TimeDelta;
use gatecast_forecast::{
    Basis, CORRECTION_HORIZON, Correction, ForecastRow, HISTORY, Inputs, Market, Vintage, forecast, portfolio,
};
use rayon::prelude::*;

use super::{Step, base};
use crate::config::{Portfolio, Site};
use crate::job::Job;
use crate::lake::{Lane, Row, Span, TableDef, Text, Time, Write};
use crate::models::{InUse, PHYSICAL};
use crate::tables::{BaseForecast, Forecast, LatestForecast, Model, Outage, PortfolioForecast, SiteOutput};
use crate::{Result, inputs};

pub(crate) const STEP: Step = Step {
    name: "forecast",
    inputs: &[BaseForecast::TABLE, SiteOutput::TABLE, Outage::TABLE, Model::TABLE],
    outputs: &[Forecast::TABLE, LatestForecast::TABLE, PortfolioForecast::TABLE],
    rules: &[],
    run: |job, _| publish(job),
    rebuild: None,
};

const LIVE_ISSUED_AT: &str = "gatecast.at.live-issue";

/// A vintage, and what its rows say of where it came from.
pub(crate) struct Issued<'a> {
    pub(crate) subject_id: &'a Text,
    pub(crate) market: &'a Market,
    pub(crate) model_id: Text,
    pub(crate) vintage: &'a Vintage,
}

impl Issued<'_> {
    fn within(&self, horizon: Option<TimeDelta>) -> &[ForecastRow] {
        let Vintage { issued_at, rows, .. } = self.vintage;
        &rows[..rows
            .partition_point(|row| horizon.is_none_or(|horizon| row.period.start < *issued_at + horizon))]
    }
}

fn publish(job: &Job) -> Result<()> {
    let issued_at = job.clock.cut_off();
    let config = job.config;
    let subjects = config.sites.iter().map(|site| &*site.id).chain(config.portfolios.iter().map(|p| &*p.id));
    // An input that cannot be read lowers the basis. It does not stop the forecast.
    let models = InUse::read_corrections(job, subjects, issued_at).map_err(|error| job.problem(error));
    let models = models.unwrap_or_else(|()| InUse::none());
    let recent = inputs::region(&config.sites, Span::new(issued_at - HISTORY, issued_at));
    let (base, outputs) = rayon::join(
        || {
            job.retrying(|| base::standing(job, &models, issued_at))
                .map_err(|error| job.problem(error))
                .unwrap_or_default()
        },
        || inputs::outputs(job, &recent).map_err(|error| job.problem(error)).unwrap_or_default(),
    );
    // Nothing in a row would show that its outages were left out.
    let outages = inputs::outages(job)?;

    let forecast_site = |site: &Site| {
        let known = Inputs {
            outputs: inputs::of(&outputs, site),
            base: inputs::of(&base, site),
            outages: inputs::of(&outages, site),
        };
        site_forecast(job, site, &known, &models, issued_at).map(|made| (site.id.clone(), made))
    };
    let vintages: HashMap<Text, (Text, Vintage)> =
        config.sites.par_iter().filter_map(forecast_site).collect();
    drop((base, outputs));
    let sums: Vec<_> =
        config.portfolios.par_iter().filter_map(|p| Some((p, sum(job, p, &vintages, &models)?))).collect();

    let sites: Vec<_> = (config.sites.iter())
        .filter_map(|site| {
            let (model_id, vintage) = vintages.get(&site.id)?;
            Some(Issued { subject_id: &site.id, market: &site.market, model_id: model_id.clone(), vintage })
        })
        .collect();
    let portfolios: Vec<_> = (sums.iter())
        .map(|(p, vintage)| Issued {
            subject_id: &p.id,
            market: &p.market,
            model_id: models.id(&p.id),
            vintage,
        })
        .collect();
    commit(job, issued_at, &sites, &portfolios)
}

/// The site's forecast and its model's id. Whatever is wrong with its model or data, it gets a forecast.
fn site_forecast(
    job: &Job,
    site: &Site,
    known: &Inputs,
    models: &InUse,
    issued_at: Time,
) -> Option<(Text, Vintage)> {
    let (model_id, correction) = match models.correction(&site.id) {
        Ok(correction) => (models.id(&site.id), correction.unwrap_or_default()),
        Err(error) => {
            job.problem(format!(
                "site {}: the default correction stands in for {}: {error}",
                site.id,
                models.id(&site.id)
            ));
            (PHYSICAL.into(), Correction::default())
        }
    };
    let make = |known: &Inputs, correction: &Correction| {
        job.isolated(site, || forecast(&site.spec, &site.market, issued_at, known, correction, None))
    };
    let climatology =
        || make(&Inputs { outages: known.outages, ..Inputs::default() }, &Correction::default());
    make(known, &correction)
        .map(|vintage| (model_id, vintage))
        .or_else(|| Some((PHYSICAL.into(), climatology()?)))
}

/// `None` if a site has no forecast: a sum without it would look like low output.
fn sum(
    job: &Job,
    of: &Portfolio,
    vintages: &HashMap<Text, (Text, Vintage)>,
    models: &InUse,
) -> Option<Vintage> {
    let member = |id: &Text| Some((&job.config.site(id)?.spec, &vintages.get(id)?.1));
    let members: Vec<_> = of.sites.iter().map(member).collect::<Option<_>>()?;
    let correlation =
        models.correlation(&of.id).map_err(|error| job.problem(format!("portfolio {}: {error}", of.id)));
    Some(portfolio(&members, &correlation.unwrap_or_default()))
}

fn commit(job: &Job, issued_at: Time, sites: &[Issued], portfolios: &[Issued]) -> Result<()> {
    let stamp = Stamp::new(job, job.clock.now());
    let (latest, (history, sums)) = rayon::join(
        || replace_latest(job, issued_at, &stamp, sites),
        || {
            rayon::join(
                || append(job, Forecast::TABLE, &stamp, sites, Some(CORRECTION_HORIZON)),
                || append(job, PortfolioForecast::TABLE, &stamp, portfolios, None),
            )
        },
    );
    latest.and(history).and(sums)?;
    job.report(|report| {
        report.issued_at = Some(issued_at);
        report.gold_committed_at.get_or_insert(job.clock.now());
        report.sites_by_basis.clear();
        for row in sites.iter().filter_map(|site| site.vintage.rows.first()) {
            *report.sites_by_basis.entry(row.basis.as_str().into()).or_default() += 1;
        }
    });
    Ok(())
}

fn append(
    job: &Job,
    table: &'static TableDef,
    stamp: &Stamp,
    issued: &[Issued],
    horizon: Option<TimeDelta>,
) -> Result<()> {
    if issued.is_empty() {
        return Ok(());
    }
    job.retrying(|| {
        commit_rows(job, job.lake.snapshot(table)?.write(job.lake, Lane::Jobs)?, stamp, issued, horizon)
    })
}

/// The three tables have columns of the same types, so one kind of row serves them all.
fn commit_rows(
    job: &Job,
    mut write: Write,
    stamp: &Stamp,
    issued: &[Issued],
    horizon: Option<TimeDelta>,
) -> Result<()> {
    let count = |issued: &Issued| issued.within(horizon).len();
    write.append_from(issued, count, |issued| stamp.rows(issued, horizon))?;
    job.commit(write, issued.iter().map(count).sum())
}

fn replace_latest(job: &Job, issued_at: Time, stamp: &Stamp, sites: &[Issued]) -> Result<()> {
    job.retrying(|| {
        let table = job.lake.snapshot(LatestForecast::TABLE)?;
        let mut write = table.write(job.lake, Lane::Jobs)?;
        if !job.clock.is_replayed() {
            // A time that is still to come was stamped by a wrong clock, and must not block every run.
            let newer = issued_at.timestamp_micros() + 1..=job.clock.now().timestamp_micros();
            if table.mark(LIVE_ISSUED_AT).is_some_and(|published| newer.contains(&published)) {
                tracing::warn!(
                    "another run has published a newer forecast, which stays in gold/forecast_latest"
                );
                return Ok(());
            }
            write.mark(LIVE_ISSUED_AT, issued_at.timestamp_micros());
        }
        write.clear();
        commit_rows(job, write, stamp, sites, None)
    })
}

/// What all the rows of one publication share.
pub(crate) struct Stamp {
    produced_at: Time,
    stale_after: Time,
    run_id: Text,
    replayed: bool,
}

impl Stamp {
    pub(crate) fn new(job: &Job, produced_at: Time) -> Self {
        Self {
            produced_at,
            stale_after: produced_at + job.config.run.stale_after,
            run_id: job.id.clone(),
            replayed: job.clock.is_replayed(),
        }
    }

    pub(crate) fn rows<'a>(
        &'a self,
        issued: &'a Issued,
        horizon: Option<TimeDelta>,
    ) -> impl Iterator<Item = Forecast> + 'a {
        let vintage = issued.vintage;
        // Each subject counts its own references, so that threads do not contend for one counter.
        let (market_id, run_id) = (Text::from(issued.market.id.as_str()), Text::from(&*self.run_id));
        let bases = Basis::ALL.map(|basis| Text::from(basis.as_str()));
        issued.within(horizon).iter().map(move |row| {
            let [q05_mw, q10_mw, q25_mw, q50_mw, q75_mw, q90_mw, q95_mw] = row.quantiles_mw;
            Forecast {
                site_id: issued.subject_id.clone(),
                market_id: market_id.clone(),
                delivery_start: row.period.start,
                delivery_end: row.period.end,
                market_day: row.period.market_day,
                period_number: row.period.number.cast_signed(),
                issued_at: vintage.issued_at,
                produced_at: self.produced_at,
                gate_closes_at: issued.market.last_gate(&row.period),
                stale_after: self.stale_after,
                mean_mw: row.mean_mw,
                energy_mwh: row.energy_mwh(),
                q05_mw,
                q10_mw,
                q25_mw,
                q50_mw,
                q75_mw,
                q90_mw,
                q95_mw,
                base_mw: row.base_mw,
                bias_mw: row.bias_mw,
                persistence_mw: row.persistence_mw,
                available_mw: row.available_mw,
                basis: bases[row.basis as usize].clone(),
                telemetry_through: vintage.telemetry_through,
                nwp_init_at: row.nwp_init_at,
                model_id: issued.model_id.clone(),
                run_id: run_id.clone(),
                replayed: self.replayed,
            }
        })
    }
}
