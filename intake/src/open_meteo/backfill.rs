//! Fetches past runs so that every attempt gets further than the last.
//!
//! The service charges for a run that it does not have. So what the archive lacked is not asked for again for a
//! while, and neither a missing nor a broken run keeps older ones from being fetched.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, TimeDelta, Utc};

use super::{
    Client, FetchError,
    allowance::Allowance,
    plan::Run,
    run::{Findings, RunFetch},
};
use crate::{ArchiveRequest, FeedReport, Landed, RunSink, SinkError, SiteLocation, WeatherStep};

/// A run that was missing at a lower age than this may only have been late.
const ARCHIVED_WITHIN: TimeDelta = TimeDelta::days(2);
/// After this many of a model's runs have failed in a row, the fault is not one run's.
const MAX_FAILURES_IN_A_ROW: u32 = 3;

/// A run, with the sites to ask it for.
struct Wanted<'a> {
    run: Run<'a>,
    sites: Vec<&'a SiteLocation>,
}

pub(super) struct Backfill<'a> {
    client: &'a Client<'a>,
    allowance: Allowance,
    /// Newest first, so that a backfill that meets a limit has the runs that matter most.
    wanted: Vec<Wanted<'a>>,
    known_missing_runs: usize,
    now: DateTime<Utc>,
}

impl<'a> Backfill<'a> {
    pub fn new(
        client: &'a Client<'a>,
        mut runs: Vec<Run<'a>>,
        sites: &'a [SiteLocation],
        landed: &Landed,
        allowance: Allowance,
        now: DateTime<Utc>,
    ) -> Self {
        let still_holds = |request: &&ArchiveRequest| {
            request.asked_at - request.init_at >= ARCHIVED_WITHIN
                && now - request.asked_at < ArchiveRequest::BELIEVED_FOR
        };
        // With no site, it is the whole run.
        let mut missing = HashSet::new();
        for request in client.earlier_requests.iter().filter(still_holds) {
            let site_ids = request.empty_site_ids.iter().map(|id| Some(id.as_str()));
            let site_ids = site_ids.chain(request.is_missing.then_some(None));
            missing.extend(site_ids.map(|site_id| (request.model.as_str(), request.init_at, site_id)));
        }
        runs.sort_by_key(|run| std::cmp::Reverse(run.init_at));
        let (mut wanted, mut known_missing_runs) = (Vec::new(), 0);
        for run in runs {
            let is_missing = |site_id| missing.contains(&(run.model.name, run.init_at, site_id));
            let mut sites = run.sites_lacking(sites, landed);
            let lacking = sites.len();
            sites.retain(|&site| !is_missing(None) && !is_missing(Some(site.id.as_str())));
            known_missing_runs += usize::from(sites.len() < lacking);
            if !sites.is_empty() {
                wanted.push(Wanted { run, sites });
            }
        }
        Self { client, allowance, wanted, known_missing_runs, now }
    }

    pub fn runs(&self) -> usize {
        self.wanted.len()
    }

    /// What it will cost, in words.
    pub fn estimate(&self) -> String {
        let calls = self.wanted.iter().fold(0.0, |calls, wanted| calls + self.calls(wanted));
        let days = match self.allowance.calls_per_day() {
            Some(per_day) if calls > per_day && per_day > 0.0 => {
                format!("; the free service's limits spread that over {} days", (calls / per_day).ceil())
            }
            _ => String::new(),
        };
        format!("past runs to fetch: {}, at a cost of about {calls:.0} calls{days}", self.runs())
    }

    fn calls(&self, Wanted { run, sites }: &Wanted<'_>) -> f64 {
        self.client.calls(run.model, sites.len(), run.request_hours())
    }

    /// `advance` is called before each run.
    pub fn fetch(
        mut self,
        findings: &mut Findings,
        report: &mut FeedReport,
        sink: &mut dyn RunSink<WeatherStep>,
        mut advance: impl FnMut(&mut dyn RunSink<WeatherStep>) -> Result<(), SinkError>,
    ) -> Result<(), SinkError> {
        let (mut failures_in_a_row, mut missing_runs) = (HashMap::<&str, u32>::new(), 0);
        let (client, total) = (self.client, self.runs());
        for (done, mut wanted) in std::mem::take(&mut self.wanted).into_iter().enumerate() {
            advance(sink)?;
            let (name, init_at) = (wanted.run.model.name, wanted.run.init_at);
            let failures = failures_in_a_row.entry(name).or_default();
            wanted.sites.retain(|site| !findings.is_outside(name, site));
            if wanted.sites.is_empty() || *failures >= MAX_FAILURES_IN_A_ROW {
                continue;
            }
            if let Some(refusal) = self.allowance.refusal(self.calls(&wanted)) {
                report.failures.push(format!("past runs still to fetch: {}. {refusal}", total - done));
                break;
            }
            let spent_before = client.http.spent_calls();
            let outcome = RunFetch { client, run: wanted.run }.steps(&wanted.sites, findings);
            let calls = client.http.spent_calls() - spent_before;
            self.allowance.spend(calls, client.http.quota());
            sink.archive_request(ArchiveRequest {
                model: name.to_owned(),
                init_at,
                asked_at: self.now,
                calls,
                is_missing: matches!(outcome, Err(FetchError::NoSuchRun)),
                empty_site_ids: outcome
                    .as_ref()
                    .map(|found| found.empty_site_ids.clone())
                    .unwrap_or_default(),
            })?;
            match outcome {
                Ok(found) => {
                    *failures = 0;
                    missing_runs += usize::from(!found.empty_site_ids.is_empty());
                    report.deliver(found.steps, sink)?;
                }
                Err(FetchError::NoSuchRun) => (*failures, missing_runs) = (0, missing_runs + 1),
                Err(error) => {
                    *failures += 1;
                    let older = if *failures < MAX_FAILURES_IN_A_ROW {
                        ""
                    } else {
                        ". Its older runs were not tried; to reach them, give a --to before this run"
                    };
                    report.failures.push(format!("{name} run {init_at:?}: {error}{older}"));
                    if error.ends_the_fetch() {
                        break;
                    }
                }
            }
        }
        if missing_runs > 0 {
            report.notes.push(format!("runs that are not in Open-Meteo's archive: {missing_runs}"));
        }
        if self.known_missing_runs > 0 {
            let (days, runs) = (ArchiveRequest::BELIEVED_FOR.num_days(), self.known_missing_runs);
            report.notes.push(format!(
                "runs that were missing in the last {days} days, and were not asked for: {runs}"
            ));
        }
        Ok(())
    }
}
