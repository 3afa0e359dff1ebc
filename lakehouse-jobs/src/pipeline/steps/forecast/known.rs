//! What a forecast is made from. An input that cannot be read lowers the basis, and does not stop it.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use gatecast_forecast::Correction;
use gatecast_forecast::detailed::{self, Dependence, Inputs, References, Source};
use gatecast_lake::{BadFile, Filter, PassOver, Region, Row, Span, Text, Time};

use super::Sources;
use crate::Result;
use crate::config::{Portfolio, Site};
use crate::job::Job;
use crate::pipeline::models::{InUse, PHYSICAL};
use crate::pipeline::observed::{self, Observed};
use crate::pipeline::sources::{self, Blended};
use crate::pipeline::steps::{self, Pace, base};
use crate::pipeline::{inputs, overrides, references};
use crate::tables::{
    BaseForecast, BatteryPlan, Forecast, Outage, Override, Price, SiteOutput, SourceForecast,
};

pub(crate) struct Known {
    pub(crate) issued_at: Time,
    models: InUse,
    base: base::Standing,
    observed: Observed,
    blended: Blended,
    overrides: inputs::BySite<detailed::Override>,
    /// Tables whose reading failed as a whole.
    failed: Vec<&'static str>,
}

/// The inputs that new telemetry does not change, and that can so be read while it lands.
pub(crate) struct ModelsAndBase {
    models: InUse,
    base: Result<base::Standing>,
    blended: Result<Blended>,
}

impl ModelsAndBase {
    pub(crate) fn read(job: &Job, now: Time, pace: Pace) -> Self {
        let sites = job.config.sites.iter().map(|site| &*site.id);
        let subjects = sites.chain(job.config.portfolios.iter().map(|portfolio| &*portfolio.id));
        let models = InUse::readable_corrections(job, subjects, now);
        let blended = Blended::read(job, now, PassOver::DamagedAndUnreadable);
        Self { base: base::standing(job, &models, now, pace), models, blended }
    }
}

impl Known {
    /// Reads whatever is not among `read_ahead`.
    pub(crate) fn read(job: &Job, issued_at: Time, pace: Pace, read_ahead: Option<ModelsAndBase>) -> Self {
        let ModelsAndBase { models, base, blended } =
            read_ahead.unwrap_or_else(|| ModelsAndBase::read(job, issued_at, pace));
        let pass_over = PassOver::DamagedAndUnreadable;
        let history = |site: &Site| Span::new(issued_at - site.detailed.output_history(), issued_at);
        let region: Region = job.config.sites.iter().map(|site| (&site.id, history(site))).collect();
        let outputs = inputs::outputs_passing_over(job, &Filter::within(&region), pass_over);
        let mut failed = Vec::new();
        let base = or_nothing(job, base, BaseForecast::TABLE.name, &mut failed);
        let observed = Observed {
            outputs: or_nothing(job, outputs, SiteOutput::TABLE.name, &mut failed),
            outages: or_nothing(job, inputs::outages(job, pass_over), Outage::TABLE.name, &mut failed),
            prices: or_nothing(
                job,
                observed::prices(job, &region, pass_over),
                Price::TABLE.name,
                &mut failed,
            ),
            plans: or_nothing(
                job,
                observed::plans(job, &region, pass_over),
                BatteryPlan::TABLE.name,
                &mut failed,
            ),
        };
        let observed = if job.clock.is_replayed() { observed.delayed(job.config) } else { observed };
        let blended = or_nothing(job, blended, SourceForecast::TABLE.name, &mut failed);
        let overrides = overrides::standing(job.config, job.lake, issued_at);
        let overrides = or_nothing(job, overrides, Override::TABLE.name, &mut failed);
        Self { issued_at, models, base, observed, blended, overrides, failed }
    }

    pub(crate) fn has_outdated_base(&self) -> bool {
        self.base.is_outdated
    }

    pub(super) fn unreadable(&self, job: &Job) -> Unreadable {
        let steps = steps::leading_to(Forecast::TABLE);
        let mut files = job.lake.bad_files();
        files.retain(|file| steps.iter().flat_map(|step| step.inputs).any(|def| def.name == file.table));
        Unreadable { files, tables: self.failed.clone() }
    }
}

impl Sources for Known {
    fn inputs(&self, site: &Site) -> Inputs<'_> {
        self.observed.inputs(site, inputs::of(&self.base.periods, site))
    }

    fn correction(&self, job: &Job, site: &Site) -> (Text, Cow<'_, Correction>) {
        let model_id = self.models.id(&site.id);
        match self.models.correction(&site.id) {
            Ok(correction) => (model_id, Cow::Owned(correction.unwrap_or_default())),
            Err(error) => {
                job.problem(format!(
                    "site {}: the default correction stands in for {model_id}: {error}",
                    site.id
                ));
                (PHYSICAL.into(), Cow::default())
            }
        }
    }

    fn references(&self, job: &Job, sites: &[&Site]) -> HashMap<Text, Cow<'_, References>> {
        let read = references::readable(job, sites.iter().map(|site| &*site.id), self.issued_at);
        read.into_iter().map(|(site_id, references)| (site_id, Cow::Owned(references))).collect()
    }

    fn dependence(&self, job: &Job, portfolio: &Portfolio) -> (Text, Cow<'_, Dependence>) {
        let id = &portfolio.id;
        let dependence =
            self.models.dependence(id).map_err(|error| job.problem(format!("portfolio {id}: {error}")));
        (self.models.id(id), Cow::Owned(dependence.unwrap_or_default()))
    }

    fn blended(&self, subject_id: &str) -> Vec<Source<'_>> {
        sources::of(&self.blended.values, &self.blended.records, subject_id)
    }

    fn overrides(&self, subject_id: &str) -> &[detailed::Override] {
        self.overrides.get(subject_id).map_or(&[], Vec::as_slice)
    }
}

fn or_nothing<T: Default>(
    job: &Job,
    read: Result<T>,
    table: &'static str,
    failed: &mut Vec<&'static str>,
) -> T {
    read.unwrap_or_else(|error| {
        job.problem(error);
        failed.push(table);
        T::default()
    })
}

/// What could not be read on the way to a forecast.
pub(super) struct Unreadable {
    files: Vec<BadFile>,
    tables: Vec<&'static str>,
}

impl Unreadable {
    /// The `unreadable_inputs` of a site, or of a portfolio with these sites.
    pub(super) fn of<'a>(&self, sites: impl Iterator<Item = &'a Site> + Clone) -> Option<Text> {
        let keys = || sites.clone().flat_map(|site| site.telemetry_ids().chain([&*site.id]));
        // Prices are keyed by market.
        let keys =
            || keys().chain(sites.clone().filter(|site| site.has_price_rule()).map(|site| &*site.market_id));
        let files = self
            .files
            .iter()
            .filter(|file| keys().any(|key| file.may_hold(key)) || file.table == Override::TABLE.name);
        let tables: BTreeSet<_> = files.map(BadFile::table).chain(self.tables.iter().copied()).collect();
        (!tables.is_empty()).then(|| Vec::from_iter(tables).join(",").into())
    }
}
