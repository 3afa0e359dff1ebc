//! Replays the lake's history through the forecast function.

use std::io::Write;
use std::path::{Path, PathBuf};

use chrono::TimeDelta;
use deltalake::parquet::arrow::ArrowWriter;
use deltalake::parquet::basic::Compression;
use deltalake::parquet::column::writer::ColumnCloseResult;
use deltalake::parquet::errors::ParquetError;
use deltalake::parquet::file::metadata::ParquetMetaDataReader;
use deltalake::parquet::file::properties::WriterProperties;
use gatecast_forecast::{BacktestOptions, Scorecard, TRAINING_HISTORY, detailed};
use gatecast_lake::{Row, Span, Time};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::histories::{Histories, SITES_AT_ONCE};
use super::{Done, Plan, damaged};
use crate::config::Site;
use crate::job::Job;
use crate::pipeline::inputs;
use crate::pipeline::models::PHYSICAL;
use crate::pipeline::steps;
use crate::pipeline::steps::forecast::{Issued, Stamp};
use crate::tables::{Forecast, SiteOutput};
use crate::{Config, Error, Result, stage};

/// Bounds the rows that one site holds in memory.
const ROWS_PER_PART: usize = 65_536;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Backtest {
    pub from: Time,
    pub to: Time,
    pub horizon: TimeDelta,
    pub every: Option<TimeDelta>,
    /// On the machine that commits: gets each forecast, with the columns of `gold/forecast`.
    pub out: Option<PathBuf>,
}

impl Backtest {
    pub fn new(
        from: Time,
        to: Time,
        horizon: TimeDelta,
        every: Option<TimeDelta>,
        out: Option<PathBuf>,
    ) -> Self {
        Self { from, to, horizon, every, out }
    }

    fn options(&self) -> BacktestOptions<'static> {
        BacktestOptions {
            horizon: self.horizon,
            every: self.every,
            ..BacktestOptions::new(self.from, self.to)
        }
    }

    /// How many forecasts it issues.
    pub fn issue_count(&self, config: &Config) -> usize {
        config.sites.iter().map(|site| self.options().issue_times(&site.market).count()).sum()
    }

    pub(super) fn prepare(&self, job: &Job) -> Result<()> {
        steps::catch_up(job, SiteOutput::TABLE)?;
        let measured = job.lake.table::<SiteOutput>()?.span();
        if !measured.is_some_and(|measured| measured.overlaps(Span::new(self.from, self.to))) {
            return Err(Error::NothingToReplay { from: self.from, to: self.to });
        }
        // A file that cannot be written should not be found out only after the work.
        self.out.as_deref().map_or(Ok(()), |path| stage(path).map(drop).map_err(cannot_write(path)))
    }

    pub(super) fn work(
        &self,
        job: &Job,
        sites: &[Site],
        done: &mut Done,
        progress: &(impl Fn() + Sync),
    ) -> Result<()> {
        let needed =
            Span::new(self.from, self.to).widen(TRAINING_HISTORY, self.horizon + TimeDelta::hours(1));
        let mut scorecards = Vec::new();
        for sites in sites.chunks(SITES_AT_ONCE) {
            let histories = Histories::read(job, sites, &inputs::region(sites, needed), |_| {
                Span::new(self.from, self.to)
            })?;
            let replay = |site| self.replay(job, site, &histories, progress);
            // With a thread a site, three sites on two cores do not leave one idle for the last third.
            let replayed: Result<Vec<_>> = if sites.len() < 2 * rayon::current_num_threads() {
                std::thread::scope(|scope| {
                    let threads: Vec<_> =
                        sites.iter().map(|site| scope.spawn(move || replay(site))).collect();
                    threads.into_iter().map(gatecast_lake::joined).collect()
                })
            } else {
                sites.par_iter().map(replay).collect()
            };
            for (scorecard, parts) in replayed? {
                scorecards.push(scorecard);
                done.forecasts.extend(parts);
            }
        }
        done.scores = Some(hand_over(job, "scores", postcard::to_stdvec(&scorecards).map_err(damaged)?)?);
        Ok(())
    }

    /// The site's scores, and the files that hold its forecasts.
    fn replay(
        &self,
        job: &Job,
        site: &Site,
        histories: &Histories,
        progress: &impl Fn(),
    ) -> Result<(Scorecard, Vec<String>)> {
        let (mut rows, mut parts) = (Vec::new(), Vec::new());
        let mut write = |rows: &mut Vec<Forecast>| {
            let mut part = writer(Vec::new()).map_err(damaged)?;
            part.write(&Forecast::TABLE.batch(&std::mem::take(rows))?).map_err(damaged)?;
            hand_over(job, "parquet", part.into_inner().map_err(damaged)?).map(|name| parts.push(name))
        };
        let sink = |forecast: &detailed::Forecast, trained_at: Option<Time>| {
            progress();
            if self.out.is_some() {
                let fitted = trained_at.map(|at| format!("backtest-{}", at.format("%Y%m%dT%H%MZ")));
                let model_id = fitted.as_deref().unwrap_or(PHYSICAL).into();
                let issued = Issued {
                    subject_id: &site.id,
                    market: &site.market,
                    model_id,
                    unreadable_inputs: None,
                    forecast,
                };
                rows.extend(Stamp::new(job, forecast.vintage.issued_at).rows(&issued, issued.all()));
            }
            if rows.len() >= ROWS_PER_PART {
                write(&mut rows)?;
            }
            job.check_stop()
        };
        let (history, around, options) = (histories.of(site), histories.around(site), self.options());
        let scores = job.isolated(site, || {
            detailed::backtest(&site.spec, &site.market, &history, &around, &options, sink)
        });
        let mut scorecard = Scorecard::default();
        // Merging keeps only the worst days' rows, which keeps a worker's result small.
        scorecard.merge(&scores.transpose()?.unwrap_or_default());
        if !rows.is_empty() {
            write(&mut rows)?;
        }
        Ok((scorecard, parts))
    }

    pub(super) fn commit(&self, job: &Job, plan: &Plan, results: &[Done]) -> Result<Scorecard> {
        let mut total = Scorecard::default();
        for name in results.iter().filter_map(|done| done.scores.as_ref()) {
            let scorecards: Vec<Scorecard> =
                postcard::from_bytes(&job.lake.get_scratch(&plan.id, name)?).map_err(damaged)?;
            scorecards.iter().for_each(|scorecard| total.merge(scorecard));
        }
        if let Some(path) = &self.out {
            let parts = results.iter().flat_map(|done| &done.forecasts);
            join(path, parts.map(|name| Ok(job.lake.get_scratch(&plan.id, name)?)))?;
        }
        Ok(total)
    }
}

/// Each attempt uses its own file names, so that a slower duplicate cannot overwrite an accepted result.
fn hand_over(job: &Job, extension: &str, bytes: Vec<u8>) -> Result<String> {
    let name = format!("{}.{extension}", uuid::Uuid::new_v4());
    job.lake.put_scratch(&job.id, &name, bytes)?;
    Ok(name)
}

fn writer<W: Write + Send>(out: W) -> Result<ArrowWriter<W>, ParquetError> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    ArrowWriter::try_new(out, Forecast::TABLE.arrow_schema(), Some(properties.build()))
}

fn cannot_write<E: Into<Box<dyn std::error::Error + Send + Sync>>>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| Error::Output { path: path.into(), cause: cause.into() }
}

/// Copies the parts' columns as they are encoded, into a file that gets its name only when it is whole.
fn join(path: &Path, parts: impl Iterator<Item = Result<bytes::Bytes>>) -> Result<()> {
    let (mut file, _) = writer(stage(path).map_err(cannot_write(path))?)
        .and_then(ArrowWriter::into_serialized_writer)
        .map_err(cannot_write(path))?;
    let mut copy = |part: &bytes::Bytes| {
        for group in ParquetMetaDataReader::new().parse_and_finish(part)?.row_groups() {
            let mut joined = file.next_row_group()?;
            for column in group.columns() {
                let (bytes_written, rows_written) =
                    (column.compressed_size().unsigned_abs(), group.num_rows().unsigned_abs());
                let metadata = column.clone();
                let whole = ColumnCloseResult {
                    bytes_written,
                    rows_written,
                    metadata,
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                joined.append_column(part, whole)?;
            }
            joined.close()?;
        }
        Ok::<_, ParquetError>(())
    };
    for part in parts {
        copy(&part?).map_err(cannot_write(path))?;
    }
    file.into_inner().map_err(cannot_write(path))?.persist(path).map(drop).map_err(cannot_write(path))
}
