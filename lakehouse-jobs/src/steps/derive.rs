//! Keeps a table equal to a function of its source, by computing it again wherever the source changed.

use super::Scope;
use crate::Result;
use crate::config::Site;
use crate::job::Job;
use crate::lake::{Filter, Follower, Lane, Position, Region, Row, Span, TableDef};

const SITE_ID: &str = "site_id";

/// Regions are keyed by site.
pub(super) struct Derivation<Sink> {
    pub(super) source: &'static TableDef,
    /// Where the sink's rows may change, given where the source's did.
    pub(super) affected: fn(&Job, Region) -> Result<Region>,
    /// About how many rows an affected hour of the site holds in memory.
    pub(super) rows_per_hour: fn(&Site) -> usize,
    /// The sink's rows that start in the region, which it may widen.
    pub(super) compute: fn(&Job, &mut Region) -> Result<Vec<Sink>>,
}

impl<Sink: Row> Derivation<Sink> {
    pub(super) fn run(&self, job: &Job, scope: Scope) -> Result<()> {
        let (source, sink) = (job.lake.snapshot(self.source)?, job.lake.table::<Sink>()?);
        let follower = Follower::new(&source, &sink)?;
        if follower.is_caught_up() {
            return Ok(());
        }
        job.check_history(&follower)?;
        let affected = |span| {
            let mut changed = Region::default();
            for filter in follower.unread(follower.head(), span) {
                changed.extend(&source.region(&filter.keyed_by(SITE_ID))?);
            }
            (self.affected)(job, changed)
        };
        let Scope::Urgent(recent) = scope else {
            return self.replace(job, &affected(Span::ALWAYS)?, Some((&follower, follower.head())));
        };
        if follower.unread_rows() <= job.config.run.max_rows {
            let all = affected(Span::ALWAYS)?;
            if self.windows(job, &all).len() <= 1 {
                return self.replace(job, &all, Some((&follower, follower.head())));
            }
        }
        self.replace(job, &affected(recent)?.map(|_, span| span.intersect(recent)), None)
    }

    pub(super) fn rebuild(&self, job: &Job, sites: &[Site], span: Span) -> Result<()> {
        let scope = crate::inputs::region(sites, span);
        let sources = job.lake.snapshot(self.source)?.region(&Filter::within(&scope).keyed_by(SITE_ID))?;
        self.replace(job, &(self.affected)(job, sources)?.map(|_, part| part.intersect(span)), None)
    }

    /// One commit a window. The position moves with the last, so an interrupted step does them all again.
    pub(super) fn replace(
        &self,
        job: &Job,
        region: &Region,
        advance: Option<(&Follower, Position)>,
    ) -> Result<()> {
        let mut windows = self.windows(job, region);
        if windows.is_empty() && advance.is_some() {
            windows.push(Span::ALWAYS);
        }
        for (index, window) in windows.iter().enumerate() {
            if index > 0 {
                job.check_stop()?;
            }
            let mut write = job.lake.table::<Sink>()?.write(job.lake, Lane::Jobs)?;
            let mut part = region.map(|_, span| span.intersect(*window));
            let rows = (self.compute)(job, &mut part)?;
            write.replace(&part, &rows)?;
            if let Some((follower, position)) = advance.filter(|_| index + 1 == windows.len()) {
                follower.advance(&mut write, position);
            }
            job.commit(write, rows.len())?;
        }
        Ok(())
    }

    fn windows(&self, job: &Job, region: &Region) -> Vec<Span> {
        region.windows(job.config.run.max_rows, |id| job.config.site(id).map_or(1, self.rows_per_hour))
    }
}

/// Runs `compute` for each configured site of the region, side by side. Rows come back in the sites' order.
pub(super) fn for_sites<T: Send>(
    job: &Job,
    region: &Region,
    compute: impl Fn(&Site, &[Span]) -> Vec<T> + Sync,
) -> Vec<T> {
    use rayon::prelude::*;
    let of_site = |site: &Site| match region.spans(&site.id) {
        [] => Vec::new(),
        spans => job.isolated(site, || compute(site, spans)).unwrap_or_default(),
    };
    job.config.sites.par_iter().flat_map_iter(of_site).collect()
}
