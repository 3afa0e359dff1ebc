//! Keeps a table equal to a function of its source, by computing it again wherever the source changed.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use gatecast_lake::{Filter, Follower, Lane, Position, Region, Row, Snapshot, Span, TableDef, Text};
use rayon::iter::Either;
use rayon::prelude::*;

use super::Scope;
use crate::config::Site;
use crate::job::Job;
use crate::{Error, Result};

const SITE_ID: &str = "site_id";

/// Regions are keyed by site, unless `affected` gives portfolios.
pub(super) struct Derivation<Sink> {
    pub(super) source: &'static TableDef,
    /// Maps the sites and times that changed in the source to those that must be computed again in the sink.
    pub(super) affected: fn(&Job, Region) -> Result<Region>,
    /// How far past a changed source row the sink's rows can be affected.
    pub(super) reach: TimeDelta,
    /// The part of the sink that the next forecast reads.
    pub(super) needed: fn(&Job) -> Result<Span>,
    /// About how many rows an affected hour of the site holds in memory.
    pub(super) rows_per_hour: fn(&Site) -> usize,
    /// Bounds the rows in memory where one instant of a site has many.
    pub(super) most_sites_per_commit: usize,
    /// The sink's rows that start in the region, which it may change.
    pub(super) compute: fn(&Job, &mut Region) -> Result<Computed<Sink>>,
}

pub(super) struct Computed<T> {
    pub(super) rows: Vec<T>,
    /// The sites whose computation crashed.
    pub(super) crashed: Vec<Text>,
}

impl<T> From<Vec<T>> for Computed<T> {
    fn from(rows: Vec<T>) -> Self {
        Self { rows, crashed: Vec::new() }
    }
}

impl<Sink: Row> Derivation<Sink> {
    pub(super) fn run(&self, job: &Job, scope: Scope) -> Result<()> {
        let (source, sink) = (job.lake.snapshot(self.source)?, job.lake.table::<Sink>()?);
        let follower = Follower::new(&source, &sink)?;
        if follower.is_caught_up() {
            return Ok(());
        }
        job.check_history(&follower)?;
        let affected = |span| self.unread(job, &source, &follower, span);
        if !matches!(scope, Scope::Urgent) {
            return self.replace(job, &affected(Span::ALWAYS)?, Some((&follower, follower.head())));
        }
        if follower.unread_rows() <= job.config.run.max_rows {
            let all = affected(Span::ALWAYS)?;
            if self.windows(job, &all).len() <= 1 {
                return self.replace(job, &all, Some((&follower, follower.head())));
            }
        }
        let needed = (self.needed)(job)?;
        let affected = affected(needed.widen(self.reach, TimeDelta::zero()))?;
        self.replace(job, &affected.map(|_, span| span.intersect(needed)), None)
    }

    /// What the source's unread rows in `span` affect.
    pub(super) fn unread(
        &self,
        job: &Job,
        source: &Snapshot,
        follower: &Follower,
        span: Span,
    ) -> Result<Region> {
        let mut changed = Region::default();
        for filter in follower.unread(follower.head(), span) {
            changed.extend(&source.region(&filter.keyed_by(SITE_ID))?);
        }
        (self.affected)(job, changed)
    }

    pub(super) fn rebuild(&self, job: &Job, sites: &[Site], span: Span) -> Result<()> {
        let scope = crate::pipeline::inputs::region(sites, span);
        let sources = job.lake.snapshot(self.source)?.region(&Filter::within(&scope).keyed_by(SITE_ID))?;
        // Other sites may be affected too, and are left to their own unit.
        let within = |site_id: &str, part: Span| part.intersect(*scope.spans(site_id).first()?);
        self.replace(job, &(self.affected)(job, sources)?.map(within), None)
    }

    /// One commit for each window and group of sites. The position moves with the last, so an interrupted step does them all again.
    /// A site whose computation crashes keeps its rows, and the position stays.
    pub(super) fn replace(
        &self,
        job: &Job,
        region: &Region,
        advance: Option<(&Follower, Position)>,
    ) -> Result<()> {
        let mut site_ids = Vec::from_iter(region.keys());
        site_ids.sort_unstable();
        let groups = || site_ids.chunks(self.most_sites_per_commit);
        let windows = self.windows(job, region).into_iter();
        let mut parts: Vec<_> =
            windows.flat_map(|window| groups().map(move |group| (window, group))).collect();
        if parts.is_empty() && advance.is_some() {
            parts.push((Span::ALWAYS, &site_ids));
        }
        let mut left_out = BTreeSet::new();
        for (index, (window, group)) in parts.iter().enumerate() {
            if index > 0 {
                job.check_stop()?;
            }
            let mut write = job.lake.table::<Sink>()?.write(job.lake, Lane::Jobs)?;
            let is_in_group = |site_id: &str| group.binary_search_by(|id| (***id).cmp(site_id)).is_ok();
            let mut part =
                region.map(|site_id, span| span.intersect(*window).filter(|_| is_in_group(site_id)));
            let Computed { rows, crashed } = (self.compute)(job, &mut part)?;
            if !crashed.is_empty() {
                part = part.map(|site_id, span| crashed.iter().all(|id| **id != *site_id).then_some(span));
                left_out.extend(crashed);
            }
            let advance = advance.filter(|_| index + 1 == parts.len() && left_out.is_empty());
            if part.is_empty() && advance.is_none() {
                continue;
            }
            write.replace(&part, &rows)?;
            if let Some((follower, position)) = advance {
                follower.advance(&mut write, position);
            }
            job.commit(write, rows.len())?;
        }
        if left_out.is_empty() {
            return Ok(());
        }
        Err(Error::SitesLeftOut { table: Sink::TABLE.name, site_ids: Vec::from_iter(left_out).join(", ") })
    }

    fn windows(&self, job: &Job, region: &Region) -> Vec<Span> {
        let of_site = |id: &str| job.config.site(id).map_or(1, self.rows_per_hour);
        let of_subject = |id: &str| {
            job.config.subject(id).map_or(1, |one| one.site_ids().iter().map(|id| of_site(id)).sum())
        };
        region.windows(job.config.run.max_rows, of_subject)
    }
}

/// Runs `compute` for each configured site of the region, side by side. Rows come back in the sites' order.
pub(super) fn for_sites<T: Send>(
    job: &Job,
    region: &Region,
    compute: impl Fn(&Site, &[Span]) -> Vec<T> + Sync,
) -> Computed<T> {
    let of_site = |site: &Site| match region.spans(&site.id) {
        [] => Either::Left(Vec::new()),
        spans => job
            .isolated(site, || compute(site, spans))
            .map_or_else(|| Either::Right(site.id.clone()), Either::Left),
    };
    let (rows, crashed): (Vec<Vec<T>>, _) = job.config.sites.par_iter().partition_map(of_site);
    Computed { rows: rows.into_iter().flatten().collect(), crashed }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;
    use crate::clock::Clock;
    use crate::ingest::import::{Files, Mode, import_telemetry};
    use crate::pipeline::steps;
    use crate::tables::{Actual, SiteOutput};

    const SITE: &str = "kind = 'wind'\nmarket = 'de'\nlatitude = 52\nlongitude = 13\ncapacity_mw = 4\n";

    #[test]
    fn a_site_whose_computation_crashes_keeps_its_rows_and_is_tried_again() {
        let folder = tempfile::tempdir().unwrap();
        let (config_path, csv) = (folder.path().join("gatecast.toml"), [folder.path().join("power.csv")]);
        let market = "[lake]\nuri = 'lake'\n[[market]]\nid = 'de'\ntimezone = 'UTC'\nperiod_minutes = 15\n";
        std::fs::write(&config_path, format!("{market}[[site]]\nid = 'a'\n{SITE}[[site]]\nid = 'b'\n{SITE}"))
            .unwrap();
        let config = Config::load(config_path).unwrap();
        let lake = config.open_lake().unwrap();
        let job = Job::new(&config, &lake, Clock::LIVE);
        let import = |kw: u32| {
            let row = |id| format!("{id},2026-06-01T00:00:00Z,2026-06-01T00:15:00Z,{kw}\n");
            std::fs::write(
                &csv[0],
                format!("asset_id,interval_start,interval_end,power_kw\n{}{}", row("a"), row("b")),
            )
            .unwrap();
            let files =
                Files { paths: &csv, mapping: &Default::default(), mode: Mode::Once, progress: &|_| {} };
            import_telemetry(&job, &files).unwrap();
        };
        let actuals = || {
            let mut rows = lake.rows::<Actual>(&Filter::ALL).unwrap();
            rows.sort_by(|a, b| a.site_id.cmp(&b.site_id));
            Vec::from_iter(rows.iter().map(|row| row.power_mw))
        };
        import(1000);
        steps::catch_up(&job, Actual::TABLE).unwrap();
        import(2000);
        steps::catch_up(&job, SiteOutput::TABLE).unwrap();

        let crashing = Derivation::<Actual> {
            compute: |job, region| {
                let rows = (steps::actuals::DERIVATION.compute)(job, region)?.rows;
                Ok(for_sites(job, region, |site, _| {
                    assert_ne!(&*site.id, "a", "a bug");
                    rows.iter().filter(|row| row.site_id == site.id).cloned().collect()
                }))
            },
            ..steps::actuals::DERIVATION
        };
        assert!(matches!(crashing.run(&job, Scope::All), Err(Error::SitesLeftOut { .. })));
        assert!(job.outcome().problems[0].contains("site a: its computation crashed"));
        assert_eq!(actuals(), [1.0, 2.0]);
        steps::catch_up(&job, Actual::TABLE).unwrap();
        assert_eq!(actuals(), [2.0, 2.0]);
    }
}
