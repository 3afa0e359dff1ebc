//! Lands new weather runs in `bronze/nwp`, once each. It shares nothing with `run` but that table, so a
//! slow or failed fetch delays no forecast.

use std::ops::Range;
use std::time::{Duration, Instant};

use chrono::TimeDelta;
use gatecast_intake::open_meteo::Client;
use gatecast_intake::{
    ArchiveRequest, FeedReport, Landed, Progress, RunSink, SinkError, WeatherConfig, WeatherStep, grib,
};
use gatecast_lake::{Filter, PassOver, Span, Table, Text, Time};

use crate::Result;
use crate::clock::sleep_unless_stopped;
pub use crate::error::WeatherError;
use crate::ingest::import::{Clocks, from_sink};
use crate::job::Job;
use crate::tables::{PastRunRequest, Weather};

/// A run this new is committed at once, since the next forecast can use it.
const FRESH: TimeDelta = TimeDelta::days(1);
/// Older runs are gathered, up to this many rows or for this long.
const ROWS_PER_COMMIT: usize = 100_000;
const COMMIT_EVERY: Duration = Duration::from_secs(60);

/// What came of a fetch. What failed is among the job's problems.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Fetched {
    pub runs: u64,
    pub rows: u64,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// Fetches each source's newest runs, and Open-Meteo's runs that began in `past`.
pub fn fetch(job: &Job, past: Option<Range<Time>>, progress: &dyn Fn(Progress)) -> Result<Fetched> {
    fetch_announcing(job, past, progress, &|_| {})
}

/// [`fetch`], which tells `announce` what the past runs will cost before it asks for any.
#[doc(hidden)]
pub fn fetch_announcing(
    job: &Job,
    past: Option<Range<Time>>,
    progress: &dyn Fn(Progress),
    announce: &dyn Fn(&str),
) -> Result<Fetched> {
    let section = job.config.weather.as_ref().ok_or(WeatherError::NoSource)?;
    let (settings, further) = (&section.feeds, &section.further);
    if past.is_some() && settings.models.is_empty() {
        return Err(WeatherError::NoArchive.into());
    }
    let (api_key, sites) = (api_key(settings)?, job.config.site_locations());
    let landed = |since| Ok(landed_since(&job.lake.table()?, since)?);
    let mut landing = Landing {
        job,
        progress,
        announce,
        source: "grib-folder".into(),
        seen: job.lake.table()?,
        waiting: Vec::new(),
        archive: "".into(),
        requests: Vec::new(),
        committed: Instant::now(),
        clocks: Clocks::new(job.config),
        fetched: Fetched::default(),
    };
    // Files first, since they cannot be slow.
    if let Some(folder) = &settings.grib_dir {
        let (folder, now) = (job.config.folder.join(folder), job.clock.now());
        let (settle, around_km) = (settings.grib_settle, further.around_km);
        let report = grib::watch_steps(&folder, settle, &sites, around_km, &landed, now, &mut landing);
        landing.finish(report)?;
    }
    if !settings.models.is_empty() {
        landing.source = "open-meteo".into();
        let sleep = |wait| sleep_unless_stopped(&job.stop, wait);
        let client = Client::new(settings, api_key, &sleep).with_further(further.clone());
        landing.archive = client.servers().1.into();
        let earlier = if past.is_some() { earlier_requests(job, &landing.archive) } else { Vec::new() };
        let client = client.with_earlier_requests(earlier);
        let report = client.fetch_steps(&sites, &landed, job.clock.now(), past.as_ref(), &mut landing);
        landing.finish(report)?;
    }
    job.lake.checkpoint_where_due();
    Ok(Fetched { warnings: landing.clocks.judge_by_new_weather(), ..landing.fetched })
}

pub(crate) fn api_key(settings: &WeatherConfig) -> Result<Option<String>, WeatherError> {
    let read = |name| {
        let key = std::env::var(name).ok().map(|key| key.trim().to_owned());
        key.filter(|key| !key.is_empty()).ok_or(WeatherError::NoKey)
    };
    settings.api_key_env.as_deref().map(read).transpose()
}

/// No run is available before it began, so this finds all that began since then. One in a bad file is fetched
/// again, since a step that lands twice does no harm.
fn landed_since(table: &Table<Weather>, since: Time) -> Result<Landed> {
    let mut landed = Landed::default();
    table.passing_over(PassOver::DamagedAndUnreadable).for_each(
        &Filter::during(Span::since(since)),
        |row| {
            landed.add(&row.site_id, &row.model, row.init_at, row.valid_at);
        },
    )?;
    Ok(landed)
}

/// A record that cannot be read is one of the job's problems. It costs calls, and no weather.
fn earlier_requests(job: &Job, archive: &str) -> Vec<ArchiveRequest> {
    let recent = Filter::during(Span::since(job.clock.now() - ArchiveRequest::BELIEVED_FOR));
    let rows = job.lake.rows::<PastRunRequest>(&recent).unwrap_or_else(|error| {
        job.problem(error);
        Vec::new()
    });
    rows.iter().filter(|row| *row.server == *archive).map(PastRunRequest::request).collect()
}

struct Landing<'a> {
    job: &'a Job<'a>,
    progress: &'a dyn Fn(Progress),
    announce: &'a dyn Fn(&str),
    source: Text,
    /// `bronze/nwp` as it was before the fetch.
    seen: Table<Weather>,
    waiting: Vec<WeatherStep>,
    /// The server for past runs, and the requests to it that are yet to be recorded.
    archive: Text,
    requests: Vec<PastRunRequest>,
    committed: Instant,
    clocks: Clocks<'a>,
    fetched: Fetched,
}

impl Landing<'_> {
    /// What was fetched is kept, however the fetch ended.
    fn finish(&mut self, report: Result<FeedReport, SinkError>) -> Result<()> {
        self.commit()?;
        let report = report.map_err(from_sink)?;
        report.failures.into_iter().for_each(|failure| self.job.problem(failure));
        self.fetched.notes.extend(report.notes);
        Ok(())
    }

    fn record_requests(&mut self) {
        let (job, rows) = (self.job, std::mem::take(&mut self.requests));
        if !rows.is_empty()
            && let Err(error) = job.retrying(|| job.append(&job.lake.table()?, &rows))
        {
            job.problem(error);
        }
    }

    fn commit(&mut self) -> Result<()> {
        self.record_requests();
        self.committed = Instant::now();
        let (job, steps) = (self.job, std::mem::take(&mut self.waiting));
        let Some(oldest) = steps.iter().map(|step| step.init_at).min() else { return Ok(()) };
        let rows = job.retrying(|| {
            let table = job.lake.table::<Weather>()?;
            // Another fetch may have landed the same runs meanwhile.
            let is_unchanged = table.row_count() == self.seen.row_count() + self.fetched.rows as usize;
            let landed = if is_unchanged { Landed::default() } else { landed_since(&table, oldest)? };
            let landed_at = job.clock.now();
            let new = steps.iter().filter(|step| !landed.holds_step(step));
            let rows: Vec<_> =
                new.map(|step| Weather::new(step.clone(), self.source.clone(), landed_at)).collect();
            job.append(&table, &rows).map(|()| rows)
        })?;
        self.fetched.rows += rows.len() as u64;
        self.fetched.runs +=
            rows.chunk_by(|a, b| (&a.model, a.init_at) == (&b.model, b.init_at)).count() as u64;
        Ok(())
    }
}

impl RunSink<WeatherStep> for Landing<'_> {
    fn run(&mut self, steps: Vec<WeatherStep>) -> Result<(), SinkError> {
        let is_fresh = steps.first().is_some_and(|step| self.job.clock.now() - step.available_at < FRESH);
        steps.iter().for_each(|step| self.clocks.add_weather(step));
        self.waiting.extend(steps);
        if is_fresh || self.waiting.len() >= ROWS_PER_COMMIT || self.committed.elapsed() >= COMMIT_EVERY {
            self.commit()?;
        }
        Ok(())
    }

    fn announce(&mut self, estimate: &str) {
        (self.announce)(estimate);
    }

    fn archive_request(&mut self, request: ArchiveRequest) -> Result<(), SinkError> {
        self.requests.push(PastRunRequest::new(request, self.archive.clone(), self.job.clock.now()));
        if self.committed.elapsed() >= COMMIT_EVERY {
            self.commit()?;
        }
        Ok(())
    }

    fn progress(&mut self, progress: Progress) -> Result<(), SinkError> {
        (self.progress)(progress);
        Ok(self.job.check_stop()?)
    }
}
