//! What a market's sites knew and had learned over one stretch of a backtest.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::OnceLock;

use chrono::TimeDelta;
use gatecast_forecast::detailed::{BaseReplay, BaseRow, Dependence, ErrorRecord, Inputs, References, Source};
use gatecast_forecast::{BaseModel, Correction, Market, Model, RUN_LOOKBACK, WEATHER_REACH};
use gatecast_lake::{ByText, PassOver, Region, Span, Text, Time};
use rayon::prelude::*;

use super::Backtest;
use super::issues::Issue;
use crate::Result;
use crate::config::{Portfolio, Site};
use crate::heavy::dependence::{self, Candidates, Records};
use crate::heavy::histories::SITES_AT_ONCE;
use crate::heavy::source_weights;
use crate::job::Job;
use crate::pipeline::models::PHYSICAL;
use crate::pipeline::observed::Observed;
use crate::pipeline::sources;
use crate::pipeline::steps::forecast::Sources;
use crate::pipeline::weather::{NeighbourWeather, SiteWeather};
use crate::tables::Weather;

/// Each holds from its time until the next.
type Timeline<T> = Vec<(Time, T)>;

fn standing<T>(timeline: &Timeline<T>, at: Time) -> Option<&(Time, T)> {
    timeline[..timeline.partition_point(|(from, _)| *from <= at)].last()
}

fn model_id(trained_at: Option<Time>) -> Text {
    trained_at.map_or_else(|| PHYSICAL.into(), |at| format!("backtest-{}", at.format("%Y%m%dT%H%MZ")).into())
}

struct SitePast {
    models: Timeline<(Correction, ErrorRecord)>,
    vintages: Timeline<Vec<BaseRow>>,
}

pub(super) struct Past<'a> {
    market: &'a Market,
    pub(super) observed: Observed,
    sites: ByText<SitePast>,
    source_values: sources::Values,
}

impl<'a> Past<'a> {
    /// `span` is from the first of `issues` to the last, and `horizon` is their longest.
    pub(super) fn read(
        job: &Job,
        backtest: &Backtest,
        market: &'a Market,
        sites: &[&Site],
        issues: &[Issue],
        (span, horizon): (Span, TimeDelta),
    ) -> Result<Self> {
        let around =
            |site: &Site| span.widen(site.detailed.output_history(), horizon + market.period_length());
        let region = sites.iter().map(|site| (&site.id, around(site))).collect();
        let observed = Observed::read(job, &region, PassOver::Nothing)?.delayed(job.config);
        let mut pasts = ByText::default();
        for sites in sites.chunks(SITES_AT_ONCE) {
            let models =
                sites.iter().map(|site| backtest.models(job, site, span)).collect::<Result<Vec<_>>>()?;
            let (weather, neighbours) = read_weather(job, sites, &models, span)?;
            pasts.par_extend(sites.par_iter().zip(models).filter_map(|(site, models)| {
                let own = weather.get(&site.id).filter(|_| site.kind().is_some());
                let replay = |own| vintages(site, own, &neighbours, &models, issues, (span, horizon));
                let vintages = job.isolated(site, || own.map(replay).unwrap_or_default())?;
                let kept = |(at, model): (Time, Model)| (at, (model.correction, model.base.into_record()));
                Some((site.id.clone(), SitePast { models: models.into_iter().map(kept).collect(), vintages }))
            }));
        }
        let subjects =
            Vec::from_iter(job.config.subjects().filter(|subject| subject.market().id == market.id));
        let trained = pasts.values().filter_map(|site| Some(Span::instant(site.models.first()?.0)));
        let issued = source_weights::issues_for(trained.fold(span, Span::hull));
        let source_values = sources::issued_in(job, &subjects, issued, PassOver::Nothing)?;
        Ok(Self { market, observed, sites: pasts, source_values })
    }

    /// When any site was last trained, by `at`.
    pub(super) fn trained_at(&self, at: Time) -> Option<Time> {
        self.sites.values().filter_map(|site| Some(standing(&site.models, at)?.0)).max()
    }

    /// It holds until [`Self::trained_at`] changes.
    pub(super) fn learned(&self, job: &Job, at: Time) -> Learned {
        let model = |id: &Text| Some(&standing(&self.sites.get(id)?.models, at)?.1);
        let records = self.sites.keys().filter_map(|id| Some((id.clone(), model(id)?.1.clone()))).collect();
        let portfolios =
            job.config.portfolios.par_iter().filter(|one| one.market.id == self.market.id).map(|one| {
                (
                    one.id.clone(),
                    dependence::of_portfolio(job.config, one, &records, |id| Some(&model(id)?.0)).1,
                )
            });
        let mut source_records = source_weights::measure(job.config, &records, &self.source_values);
        source_weights::count_once(job.config, &mut source_records);
        Learned {
            source_records,
            model_id: model_id(self.trained_at(at)),
            portfolios: portfolios.collect(),
            references: self.sites.keys().map(|id| (id.clone(), OnceLock::new())).collect(),
            records,
        }
    }
}

fn read_weather(
    job: &Job,
    sites: &[&Site],
    models: &[Timeline<Model>],
    span: Span,
) -> Result<(ByText<SiteWeather>, NeighbourWeather)> {
    let table = job.lake.table::<Weather>()?;
    let before = Span::instant(span.start()).widen(WEATHER_REACH, TimeDelta::zero());
    let standing = table.newest(sites.iter().map(|site| &*site.id), before)?;
    let (mut own, mut around) = (Region::default(), Region::default());
    for (site, models) in sites.iter().zip(models) {
        let first = standing.get(&site.id).copied().unwrap_or(span.start());
        let runs = Span::new(first - RUN_LOOKBACK, span.end());
        own.add(&site.id, runs);
        models.iter().flat_map(|(_, model)| model.base.neighbours()).for_each(|id| around.add(id, runs));
    }
    Ok((
        SiteWeather::read(&table, &own)?,
        NeighbourWeather::read(job.config, &table, &around, SITES_AT_ONCE)?,
    ))
}

fn vintages(
    site: &Site,
    weather: &SiteWeather,
    neighbours: &NeighbourWeather,
    models: &Timeline<Model>,
    issues: &[Issue],
    (span, horizon): (Span, TimeDelta),
) -> Timeline<Vec<BaseRow>> {
    let ids: std::collections::BTreeSet<_> =
        models.iter().flat_map(|(_, model)| model.base.neighbours()).collect();
    let (further, times) = (weather.further(neighbours, ids), (span.start(), span.end()));
    let mut replay = BaseReplay::new(&site.detailed, &site.market, &weather.runs, &further, times, horizon);
    let physics = BaseModel::default();
    let vintage = |issue: &Issue| {
        let model = standing(models, issue.at);
        let is_new = model.is_some_and(|(trained_at, _)| *trained_at == issue.at);
        Some((issue.at, replay.at(issue.at, model.map_or(&physics, |(_, model)| &model.base), is_new)?))
    };
    issues.iter().filter_map(vintage).collect()
}

/// How the sites' errors move together, by the models of one time.
pub(super) struct Learned {
    model_id: Text,
    records: Records,
    source_records: sources::Records,
    portfolios: HashMap<Text, Dependence>,
    /// Fitted when a site first needs them.
    references: HashMap<Text, OnceLock<Option<References>>>,
}

pub(super) struct Moment<'a> {
    pub(super) past: &'a Past<'a>,
    pub(super) learned: &'a Learned,
    pub(super) at: Time,
}

impl Sources for Moment<'_> {
    fn inputs(&self, site: &Site) -> Inputs<'_> {
        let base = self.past.sites.get(&site.id).and_then(|past| standing(&past.vintages, self.at));
        self.past.observed.inputs(site, base.map_or(&[], |(_, rows)| rows))
    }

    fn correction(&self, _: &Job, site: &Site) -> (Text, Cow<'_, Correction>) {
        let model = self.past.sites.get(&site.id).and_then(|past| standing(&past.models, self.at));
        let correction = model.map(|(_, (correction, _))| Cow::Borrowed(correction));
        (model_id(model.map(|(at, _)| *at)), correction.unwrap_or_default())
    }

    fn references(&self, job: &Job, sites: &[&Site]) -> HashMap<Text, Cow<'_, References>> {
        let of_site = |site: &&Site| {
            let fit = || {
                Candidates::of_market(job.config, self.past.market, &self.learned.records).references(site)
            };
            let references = self.learned.references.get(&site.id)?.get_or_init(fit).as_ref()?;
            Some((site.id.clone(), Cow::Borrowed(references)))
        };
        sites.iter().filter_map(of_site).collect()
    }

    fn dependence(&self, _: &Job, portfolio: &Portfolio) -> (Text, Cow<'_, Dependence>) {
        let dependence = self.learned.portfolios.get(&portfolio.id).map(Cow::Borrowed);
        (self.learned.model_id.clone(), dependence.unwrap_or_default())
    }

    fn blended(&self, subject_id: &str) -> Vec<Source<'_>> {
        sources::of(&self.past.source_values, &self.learned.source_records, subject_id)
    }
}
