//! A backtest's first stage: each site's models, fitted as its history grows, and left in the plan's scratch folder.
//!
//! The same input gives the same bytes, so any attempt may write them under the same names.

use chrono::TimeDelta;
use gatecast_forecast::detailed::Refits;
use gatecast_forecast::{BaseModel, Correction, Model, TRAINING_HISTORY};
use gatecast_lake::{Span, Time};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::Backtest;
use crate::Result;
use crate::config::Site;
use crate::heavy::damaged;
use crate::heavy::histories::{Histories, SITES_AT_ONCE};
use crate::job::Job;
use crate::pipeline::inputs;

/// The file that lists when the site was trained, or with a time, the one that holds that model.
fn file_name(site: &Site, trained_at: Option<Time>) -> String {
    // An id may hold any character.
    let id = Sha256::digest(&*site.id);
    trained_at
        .map_or_else(|| format!("{id:x}.refits"), |at| format!("{id:x}-{}.model", at.timestamp_micros()))
}

impl Backtest {
    pub(in crate::heavy) fn refit(
        &self,
        job: &Job,
        sites: &[Site],
        progress: &(impl Fn() + Sync),
    ) -> Result<()> {
        let issued = Span::new(self.from, self.to);
        for sites in sites.chunks(SITES_AT_ONCE) {
            let region = inputs::region(sites, issued.widen(TRAINING_HISTORY, TimeDelta::zero()));
            let histories = Histories::read(job, sites, &region, |_| issued)?.delayed(job.config);
            let refit = |site| {
                job.isolated(site, || self.refit_site(job, site, &histories, progress)).unwrap_or(Ok(()))
            };
            // With a thread a site, three sites on two cores do not leave one idle for the last third.
            if sites.len() < 2 * rayon::current_num_threads() {
                std::thread::scope(|scope| {
                    let threads: Vec<_> = sites.iter().map(|site| scope.spawn(move || refit(site))).collect();
                    threads.into_iter().try_for_each(gatecast_lake::joined)
                })?;
            } else {
                sites.par_iter().try_for_each(refit)?;
            }
        }
        Ok(())
    }

    fn refit_site(&self, job: &Job, site: &Site, histories: &Histories, progress: &impl Fn()) -> Result<()> {
        let (history, around) = (histories.of(site), histories.around(site));
        let (mut refits, mut model, mut times) = (Refits::default(), None, Vec::new());
        for (index, issue) in self.issues(&site.market).into_iter().enumerate() {
            job.check_stop()?;
            if let Some(fitted) =
                refits.at(&site.detailed, &site.market, &history, &around, issue.at, model.as_ref())
            {
                let bytes = postcard::to_stdvec(&(fitted.base.to_bytes(), fitted.correction.to_bytes()));
                job.lake.put_scratch(&job.id, &file_name(site, Some(issue.at)), bytes.map_err(damaged)?)?;
                times.push(issue.at);
                model = Some(fitted);
            }
            // Each stage reports half of the forecasts.
            if index.is_multiple_of(2) {
                progress();
            }
        }
        Ok(job.lake.put_scratch(
            &job.id,
            &file_name(site, None),
            postcard::to_stdvec(&times).map_err(damaged)?,
        )?)
    }

    /// The site's models that are in use at any time in `span`, each with when it was trained. If the first stage has
    /// not come to the site, this does its work.
    pub(super) fn models(&self, job: &Job, site: &Site, span: Span) -> Result<Vec<(Time, Model)>> {
        let list = match job.lake.find_scratch(&job.id, &file_name(site, None))? {
            Some(list) => list,
            None => {
                self.refit(job, std::slice::from_ref(site), &|| {})?;
                job.lake.get_scratch(&job.id, &file_name(site, None))?
            }
        };
        let times: Vec<Time> = postcard::from_bytes(&list).map_err(damaged)?;
        let first = times.partition_point(|at| *at <= span.start()).saturating_sub(1);
        let read = |at: &Time| {
            let bytes = job.lake.get_scratch(&job.id, &file_name(site, Some(*at)))?;
            let (base, correction): (&[u8], &[u8]) = postcard::from_bytes(&bytes).map_err(damaged)?;
            let base = BaseModel::from_bytes(base).map_err(damaged)?;
            Ok((*at, Model { base, correction: Correction::from_bytes(correction).map_err(damaged)? }))
        };
        times[first..].iter().take_while(|at| **at < span.end()).map(read).collect()
    }
}
