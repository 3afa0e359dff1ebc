//! Fits each site's models, and then how the sites' errors move together.

use std::collections::HashMap;

use chrono::TimeDelta;
use gatecast_forecast::{BaseModel, Correction, HeldOut, TRAINING_HISTORY, Training, detailed};
use gatecast_lake::{Lane, Region, Row, Span, Text, Time};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::dependence::{self, Records, records, store_references};
use super::histories::{Histories, SITES_AT_ONCE};
use super::{Done, Plan, PlanError, source_weights};
use crate::Result;
use crate::config::{Portfolio, Site};
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::models::{self, InUse};
use crate::pipeline::steps::{self, base};
use crate::tables::{
    Model, Outage, Price, ReferenceSites, SiteOutput, SourceForecast, SourceWeight, Weather,
};

pub(crate) const FLOW: Flow = Flow {
    name: "train",
    inputs: &[SiteOutput::TABLE, Weather::TABLE, Outage::TABLE, Price::TABLE, SourceForecast::TABLE],
    outputs: &[Model::TABLE, ReferenceSites::TABLE, SourceWeight::TABLE],
    columns: &[
        (
            "base_model correction neighbours summary model_id correlations days weight own_rmse_mw source_rmse_mw correlation",
            &[
                "silver/site_output: power_mw available_mw curtailed coverage interval_start interval_end known_at",
                "bronze/nwp: valid_at {weather}",
                "bronze/outages: asset_id kind start_at end_at available_mw cancelled known_at",
                "bronze/prices: delivery_start delivery_end day_ahead_price known_at",
                "config",
            ],
        ),
        (
            "days weight source_rmse_mw correlation lead_from_hours lead_to_hours",
            &["bronze/forecasts: source issued_at known_at delivery_start delivery_end mean_mw"],
        ),
        ("subject_id kind source", &["config"]),
        ("trained_through", &["silver/site_output: known_at"]),
        ("created_at", &["run"]),
    ],
};

/// What came of training one site or portfolio.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trained {
    pub subject_id: Text,
    /// The model in use from now on.
    pub model_id: Text,
    pub is_new: bool,
    pub summary: String,
}

pub(super) fn prepare(job: &Job) -> Result<()> {
    crate::pipeline::recovery::set_damaged_models_aside(job)?;
    steps::catch_up(job, SiteOutput::TABLE)
}

pub(super) fn work(
    job: &Job,
    plan: &Plan,
    sites: &[Site],
    progress: &(impl Fn() + Sync),
) -> Result<Vec<Trained>> {
    let mut outcomes = Vec::new();
    for sites in sites.chunks(SITES_AT_ONCE) {
        job.check_stop()?;
        let (known, ids) = (Span::through(plan.now), || sites.iter().map(|site| &*site.id));
        let last = job.lake.table::<SiteOutput>()?.newest(ids(), known)?;
        let history =
            |last| Span { end: known.end, ..Span::instant(last).widen(TRAINING_HISTORY, TimeDelta::zero()) };
        let region: Region = last.iter().map(|(id, last)| (id, history(*last))).collect();
        let trained =
            |site: &Site| Span { end: known.end, ..Span::instant(*last.get(&site.id).unwrap_or(&plan.now)) };
        let histories = Histories::read(job, sites, &region, trained)?;
        let histories = if plan.is_replayed { histories.delayed(job.config) } else { histories };
        let in_use = InUse::read(job, ids(), plan.now)?;
        let fit = |site: &Site| {
            job.check_stop().ok()?;
            let outcome = job.isolated(site, || fit_site(site, &histories, &in_use, plan));
            progress();
            outcome
        };
        let (trained, rows) = split(sites.par_iter().filter_map(fit).collect());
        job.check_stop()?;
        job.append(&job.lake.table()?, &rows)?;
        outcomes.extend(trained);
    }
    Ok(outcomes)
}

/// Portfolios' correlations, reference sites and sources' weights need every site's new model, so they are fitted here.
pub(super) fn commit(job: &Job, plan: &Plan, results: Vec<Done>) -> Result<Vec<Trained>> {
    let staged = || results.iter().flat_map(|done| &done.staged);
    let subjects =
        || job.config.sites.iter().map(|site| &*site.id).chain(job.config.portfolios.iter().map(|p| &*p.id));
    let pinned = job.lake.pinned(&plan.pins);
    let models_before = pinned.table::<Model>()?.row_count();
    let mut preview = pinned.table::<Model>()?.write(&pinned, Lane::Jobs)?;
    preview.adopt(staged());
    preview.commit()?;
    let in_use = InUse::read_corrections(&plan.job(job, &pinned), subjects(), plan.now)?;
    let records = records(&plan.job(job, &pinned), plan.now)?;
    let (portfolios, rows) = split(fit_portfolios(job, &in_use, &records, plan));
    job.retrying(|| {
        let models = job.lake.table::<Model>()?;
        if models.row_count() != models_before {
            return Err(PlanError::TrainedMeanwhile.into());
        }
        let mut write = models.write(job.lake, Lane::Jobs)?;
        write.append(&rows)?;
        match write.adopt(staged()) + rows.len() {
            0 => Ok(()),
            count => job.commit(write, count),
        }
    })?;
    let further = [store_references, source_weights::store].map(|store| {
        store(job, &in_use, &records, plan).map_err(|error| job.problem(error)).unwrap_or_default()
    });
    // Done here, so that the next run has no trees to load.
    base::prepare_base(job).unwrap_or_else(|error| job.problem(error));
    let mut trained: Vec<_> = results.into_iter().flat_map(|done| done.trained).chain(portfolios).collect();
    for one in &mut trained {
        one.summary.extend(further.iter().filter_map(|words| words.get(&one.subject_id).map(String::as_str)));
    }
    Ok(trained)
}

type Outcome = (Trained, Option<Model>);

fn split(outcomes: Vec<Outcome>) -> (Vec<Trained>, Vec<Model>) {
    let (trained, rows): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
    (trained, rows.into_iter().flatten().collect())
}

fn fit_site(site: &Site, histories: &Histories, in_use: &InUse, plan: &Plan) -> Outcome {
    if site.kind().is_none() {
        let summary = "a battery follows its plan or its last days, and needs no model".into();
        return (
            Trained {
                subject_id: site.id.clone(),
                model_id: models::PHYSICAL.into(),
                is_new: false,
                summary,
            },
            None,
        );
    }
    let (history, around, now) = (histories.of(site), histories.around(site), plan.now);
    // A model is dated by its data, so that history which ended long ago trains as well as yesterday's.
    let known = history.outputs.iter().map(|output| output.known_at).filter(|at| *at <= now);
    let trained_through = known.max().unwrap_or(now);
    let incumbent = in_use.model(&site.id).unwrap_or_else(|error| {
        tracing::warn!(
            "site {}: a refit is judged against the physical model, since {}: {error}",
            site.id,
            in_use.id(&site.id)
        );
        None
    });
    let scores = |held_out: &HeldOut| {
        format!(
            "held-out pinball loss {:.2}% of capacity, against {:.2}% for {}",
            held_out.candidate_pinball,
            held_out.incumbent_pinball,
            in_use.id(&site.id)
        )
    };
    let summary = match detailed::train(
        &site.detailed,
        &site.market,
        &history,
        &around,
        trained_through,
        incumbent.as_ref(),
    ) {
        Training::Fitted { model, usable_hours, held_out } => {
            let mut summary = format!("fitted on {usable_hours:.0} usable hours");
            let peers: Vec<_> = around.peers.iter().map(|peer| &*peer.site.id).collect();
            summary += &listed(" and the history of", &peers);
            if held_out.from < held_out.to {
                summary += &format!("; {}", scores(&held_out));
            }
            if held_out.candidate_pinball > held_out.incumbent_pinball {
                summary += ", which may be chance, and it has the newer history";
            }
            summary += &listed("; it also reads", &model.base.further_fields());
            summary += &listed("; it reads the weather at", &model.base.neighbours());
            let parts = (Some(&model.base), model.correction.to_bytes());
            return fitted(plan, in_use, (&site.id, models::SITE), trained_through, parts, summary);
        }
        Training::Worse { held_out, .. } => format!("the refit was no better: {}", scores(&held_out)),
        Training::TooLittleHistory { usable_hours, needed_hours } => {
            format!("too little history: {usable_hours:.0} usable hours of the {needed_hours:.0} needed")
        }
    };
    (Trained { subject_id: site.id.clone(), model_id: in_use.id(&site.id), is_new: false, summary }, None)
}

/// Empty if there are no `names`.
fn listed(words: &str, names: &[&str]) -> String {
    if names.is_empty() { String::new() } else { format!("{words} {}", names.join(", ")) }
}

fn fit_portfolios(job: &Job, in_use: &InUse, records: &Records, plan: &Plan) -> Vec<Outcome> {
    let members = job.config.portfolios.iter().flat_map(|portfolio| &portfolio.sites);
    let correction = |id: &Text| {
        in_use.correction(id).unwrap_or_else(|error| {
            job.problem(format!("site {id} is left out of its portfolios' correlation: {error}"));
            None
        })
    };
    let corrections: HashMap<_, Correction> = members.filter_map(|id| Some((id, correction(id)?))).collect();
    let fit = |portfolio: &Portfolio| {
        let trained_through = portfolio.sites.iter().filter_map(|id| in_use.trained_through(id)).max()?;
        let (mean, dependence) =
            dependence::of_portfolio(job.config, portfolio, records, |id| corrections.get(id));
        let trained = portfolio.sites.iter().filter(|id| corrections.contains_key(id)).count();
        let summary = format!("error correlation of {trained} trained sites");
        let parts = (None, models::correlation_bytes(&mean, &dependence));
        Some(fitted(plan, in_use, (&portfolio.id, models::PORTFOLIO), trained_through, parts, summary))
    };
    job.config.portfolios.par_iter().filter_map(fit).collect()
}

fn fitted(
    plan: &Plan,
    in_use: &InUse,
    (subject_id, kind): (&Text, &str),
    trained_through: Time,
    (base, correction): (Option<&BaseModel>, Vec<u8>),
    summary: String,
) -> Outcome {
    let base_model = base.map(BaseModel::to_bytes);
    let neighbours = base.map(BaseModel::neighbours).filter(|ids| !ids.is_empty());
    let digest = Sha256::new()
        .chain_update(base_model.as_deref().unwrap_or_default())
        .chain_update(&correction)
        .finalize();
    let model_id = Text::from(format!(
        "{subject_id}-{}-{:.8}",
        trained_through.format("%Y%m%dT%H%MZ"),
        format!("{digest:x}")
    ));
    let is_new = model_id != in_use.id(subject_id) || in_use.model(subject_id).is_err();
    let row = is_new.then(|| Model {
        model_id: model_id.clone(),
        subject_id: subject_id.clone(),
        kind: kind.into(),
        trained_through,
        created_at: plan.made_at,
        summary: summary.as_str().into(),
        base_model: base_model.map(Into::into),
        correction: Some(correction.into()),
        neighbours: neighbours.map(|ids| serde_json::json!(ids).to_string().into()),
    });
    (Trained { subject_id: subject_id.clone(), model_id, is_new, summary }, row)
}
