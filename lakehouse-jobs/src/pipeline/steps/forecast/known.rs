//! What a forecast is made from. An input that cannot be read lowers the basis, and does not stop it.

use std::collections::BTreeSet;

use gatecast_forecast::detailed::Inputs;
use gatecast_forecast::{self as forecast, HISTORY, Output};
use gatecast_lake::{BadFile, Filter, PassOver, Row, Span, Text, Time};

use crate::Result;
use crate::config::Site;
use crate::job::Job;
use crate::pipeline::inputs::{self, BySite};
use crate::pipeline::models::InUse;
use crate::pipeline::steps::{self, Pace, base};
use crate::tables::{BaseForecast, Forecast, Outage, SiteOutput};

pub(crate) struct Known {
    pub(crate) issued_at: Time,
    pub(super) models: InUse,
    base: base::Standing,
    outputs: BySite<Output>,
    outages: BySite<forecast::Outage>,
    /// Tables whose reading failed as a whole.
    failed: Vec<&'static str>,
}

/// The inputs that new telemetry does not change, and that can so be read while it lands.
pub(crate) struct ModelsAndBase {
    models: InUse,
    base: Result<base::Standing>,
}

impl ModelsAndBase {
    pub(crate) fn read(job: &Job, now: Time, pace: Pace) -> Self {
        let sites = job.config.sites.iter().map(|site| &*site.id);
        let subjects = sites.chain(job.config.portfolios.iter().map(|portfolio| &*portfolio.id));
        let models = InUse::readable_corrections(job, subjects, now);
        Self { base: base::standing(job, &models, now, pace), models }
    }
}

impl Known {
    /// Reads whatever is not among `read_ahead`.
    pub(crate) fn read(job: &Job, issued_at: Time, pace: Pace, read_ahead: Option<ModelsAndBase>) -> Self {
        let ModelsAndBase { models, base } =
            read_ahead.unwrap_or_else(|| ModelsAndBase::read(job, issued_at, pace));
        let pass_over = PassOver::DamagedAndUnreadable;
        let recent = Filter::during(Span::new(issued_at - HISTORY, issued_at));
        let outputs = inputs::outputs_passing_over(job, &recent, pass_over);
        let outages = inputs::outages(job, pass_over);
        let mut failed = Vec::new();
        Self {
            issued_at,
            models,
            base: or_nothing(job, base, BaseForecast::TABLE.name, &mut failed),
            outputs: or_nothing(job, outputs, SiteOutput::TABLE.name, &mut failed),
            outages: or_nothing(job, outages, Outage::TABLE.name, &mut failed),
            failed,
        }
    }

    pub(super) fn of(&self, site: &Site) -> Inputs<'_> {
        let (outputs, outages) = (inputs::of(&self.outputs, site), inputs::of(&self.outages, site));
        Inputs::new(outputs, inputs::of(&self.base.periods, site), outages)
    }

    pub(crate) fn has_outdated_base(&self) -> bool {
        self.base.is_outdated
    }

    /// Frees the rest.
    pub(super) fn into_models(self) -> InUse {
        self.models
    }

    pub(super) fn unreadable(&self, job: &Job) -> Unreadable {
        let steps = steps::leading_to(Forecast::TABLE);
        let mut files = job.lake.bad_files();
        files.retain(|file| steps.iter().flat_map(|step| step.inputs).any(|def| def.name == file.table));
        Unreadable { files, tables: self.failed.clone() }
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
        let files = self.files.iter().filter(|file| keys().any(|key| file.may_hold(key)));
        let tables: BTreeSet<_> = files.map(BadFile::table).chain(self.tables.iter().copied()).collect();
        (!tables.is_empty()).then(|| Vec::from_iter(tables).join(",").into())
    }
}
