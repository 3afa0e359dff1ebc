//! Corrects each site's standing forecast with its latest output, and writes it to gold.

mod commit;
mod known;
mod rows;

use std::collections::HashMap;

use gatecast_forecast::Correction;
use gatecast_forecast::detailed::{self, Inputs, forecast, portfolio};
use gatecast_lake::{Row, Text, Time};
use rayon::prelude::*;

use self::commit::commit;
pub(crate) use self::known::{Known, ModelsAndBase};
pub(crate) use self::rows::{Issued, Stamp};
use super::{Pace, Step};
use crate::Result;
use crate::config::{Portfolio, Site};
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::models::{InUse, PHYSICAL};
use crate::tables::{
    BaseForecast, FarForecast, Forecast, LatestForecast, Model, Outage, PortfolioForecast, Publication,
    SiteOutput,
};

pub(crate) static STEP: Step = Step {
    flow: Flow {
        name: "forecast",
        inputs: &[BaseForecast::TABLE, SiteOutput::TABLE, Outage::TABLE, Model::TABLE],
        outputs: &[
            Forecast::TABLE,
            FarForecast::TABLE,
            LatestForecast::TABLE,
            PortfolioForecast::TABLE,
            Publication::TABLE,
        ],
        columns: &[
            ("site_id portfolio_id market_id", &["config"]),
            (
                "delivery_start delivery_end market_day period_number gate_closes_at",
                &["gold/base_forecast: delivery_end", "config", "run"],
            ),
            (
                "mean_mw energy_mwh q05_mw q10_mw q25_mw q50_mw q75_mw q90_mw q95_mw bias_mw persistence_mw potential_mw restriction cut_out_chance",
                &[
                    "gold/base_forecast: base_mw physical_mw clear_sky_mw spread_mw potential_mw q05_mw q10_mw q25_mw q50_mw q75_mw q90_mw q95_mw lost_gain cut_out_chance snow_or_ice_chance snow_or_ice_loss temperature_c",
                    "silver/site_output: power_mw available_mw limit_mw curtailed interval_start interval_end known_at",
                    "bronze/outages: asset_id kind start_at end_at available_mw cancelled known_at",
                    "ops/models: correction",
                    "config",
                ],
            ),
            ("base_mw", &["gold/base_forecast: base_mw", "ops/models: correction"]),
            (
                "available_mw",
                &[
                    "silver/site_output: power_mw available_mw limit_mw curtailed interval_start interval_end known_at",
                    "bronze/outages: asset_id kind start_at end_at available_mw cancelled known_at",
                    "config",
                ],
            ),
            ("basis", &["gold/base_forecast: delivery_end", "silver/site_output: interval_end"]),
            ("telemetry_through", &["silver/site_output: interval_end"]),
            ("nwp_init_at", &["gold/base_forecast: nwp_init_at"]),
            ("model_id", &["ops/models: model_id"]),
            ("stale_after", &["config", "run"]),
            (
                "started_at issued_at produced_at committed_at recorded_at clock_doubtful run_id replayed table_versions unreadable_inputs",
                &["run"],
            ),
        ],
    },
    rules: &[],
    run: |job, _| publish(job, Known::read(job, job.clock.cut_off(), Pace::Thorough, None)),
    needed: |job| Ok(super::recent(job)),
    has_deadline: false,
    rebuild: None,
};

pub(crate) fn publish(job: &Job, known: Known) -> Result<()> {
    let (config, issued_at, unreadable) = (job.config, known.issued_at, known.unreadable(job));
    let forecast_site = |site: &Site| {
        let (model_id, mut forecast) = site_forecast(job, site, &known.of(site), &known.models, issued_at)?;
        // Rounded here already, so that a portfolio's mean is the sum of its sites' as they are stored.
        forecast
            .vintage
            .rows
            .iter_mut()
            .for_each(|row| row.mean_mw = rows::export_to_watt(row.mean_mw, row.available_mw));
        Some((site.id.clone(), (model_id, forecast)))
    };
    let vintages: HashMap<Text, (Text, detailed::Forecast)> =
        config.sites.par_iter().filter_map(forecast_site).collect();
    let models = known.into_models();
    let sums: Vec<_> =
        config.portfolios.par_iter().filter_map(|p| Some((p, sum(job, p, &vintages, &models)?))).collect();

    let sites: Vec<_> = (config.sites.iter())
        .filter_map(|site| {
            let (model_id, forecast) = vintages.get(&site.id)?;
            let (model_id, unreadable_inputs) = (model_id.clone(), unreadable.of(std::iter::once(site)));
            Some(Issued { subject_id: &site.id, market: &site.market, model_id, unreadable_inputs, forecast })
        })
        .collect();
    let portfolios: Vec<_> = (sums.iter())
        .map(|(p, forecast)| Issued {
            subject_id: &p.id,
            market: &p.market,
            model_id: models.id(&p.id),
            unreadable_inputs: unreadable.of(p.sites.iter().filter_map(|id| config.site(id))),
            forecast,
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
) -> Option<(Text, detailed::Forecast)> {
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
    let climatology = || make(&Inputs::new(&[], &[], known.outages), &Correction::default());
    make(known, &correction)
        .map(|vintage| (model_id, vintage))
        .or_else(|| Some((PHYSICAL.into(), climatology()?)))
}

/// `None` if a site has no forecast: a sum without it would look like low output.
fn sum(
    job: &Job,
    of: &Portfolio,
    vintages: &HashMap<Text, (Text, detailed::Forecast)>,
    models: &InUse,
) -> Option<detailed::Forecast> {
    let member = |id: &Text| Some((&job.config.site(id)?.spec, &vintages.get(id)?.1));
    let members: Vec<_> = of.sites.iter().map(member).collect::<Option<_>>()?;
    let correlation =
        models.correlation(&of.id).map_err(|error| job.problem(format!("portfolio {}: {error}", of.id)));
    Some(portfolio(&members, &correlation.unwrap_or_default()))
}
