//! Fetches a model's newest run, with only what is known to be of that run.

use super::{
    Client, FetchError,
    plan::{Run, Source, UpperAir},
    run::{Findings, Found, RunFetch},
};
use crate::{SiteLocation, WeatherStep};

impl Client<'_> {
    /// `None` if no site has values, and none is waiting for them.
    pub(super) fn newest_steps(
        &self,
        run: Run<'_>,
        sites: &[&SiteLocation],
        findings: &mut Findings,
        notes: &mut Vec<String>,
    ) -> Result<Option<Vec<WeatherStep>>, FetchError> {
        let from = |source, findings: &mut Findings| {
            RunFetch { client: self, run: Run { source, ..run } }.steps(sites, findings)
        };
        let mut archive_fault = String::new();
        let archived = match self.asks_archive_first(run).then(|| from(Source::Archive, findings)) {
            Some(Ok(found)) => Some(found),
            Some(Err(error @ FetchError::RateLimited { .. })) => return Err(error),
            Some(Err(error)) => {
                archive_fault = format!(" (from the archive: {error})");
                None
            }
            None => None,
        };
        let Found { steps, empty_site_ids, waiting_sites } =
            archived.map_or_else(|| from(run.source, findings), Ok)?;
        let name = run.model.name;
        let without_values =
            |site: &&&SiteLocation| findings.is_outside(name, site) || empty_site_ids.contains(&site.id);
        notes.extend(
            sites.iter().filter(without_values).map(|site| format!("{name} has no values for {}", site.id)),
        );
        if waiting_sites > 0 {
            notes.push(format!(
                "{name} run {:?}: its wind above 10 m may still be an earlier run's{archive_fault}. Wind sites \
                 that keep their last run until a later fetch: {waiting_sites}",
                run.init_at
            ));
        }
        Ok((!steps.is_empty() || waiting_sites > 0).then_some(steps))
    }

    /// The archive needs no proof. But not every plan or server has it, and it may lack extra variables.
    fn asks_archive_first(&self, run: Run<'_>) -> bool {
        let is_needed = match run.source {
            Source::Forecast(UpperAir::NotKnown) => true,
            Source::Forecast(UpperAir::ByLastHours { .. }) => self.further.extra_variables.is_empty(),
            Source::Forecast(UpperAir::ByMeta) | Source::Archive => false,
        };
        is_needed && run.init_at.date_naive() >= self.archived_from(run.model)
    }
}
