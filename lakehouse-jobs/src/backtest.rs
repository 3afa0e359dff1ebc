//! Replays the lake's history through the forecast function. It writes nothing to gold.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use chrono::TimeDelta;
use deltalake::arrow::array::RecordBatch;
use deltalake::parquet::arrow::ArrowWriter;
use deltalake::parquet::basic::Compression;
use deltalake::parquet::file::properties::WriterProperties;
use gatecast_forecast::{self as forecast, BacktestOptions, Scorecard, TRAINING_HISTORY, Vintage};

use crate::config::Site;
use crate::inputs::{self, Histories};
use crate::job::Job;
use crate::lake::{Row, Span, Time};
use crate::models::PHYSICAL;
use crate::steps::publish::{Issued, Stamp};
use crate::tables::{Forecast, SiteOutput};
use crate::{Error, Result, steps};

const ROWS_PER_WRITE: usize = 16_384;

/// How many forecasts [`backtest`] issues, and so how often it calls `progress`.
pub fn issue_count(job: &Job, options: &BacktestOptions) -> usize {
    job.config.sites.iter().map(|site| options.issue_times(&site.market).count()).sum()
}

/// Scores every site. `out` gets each forecast, with the columns of `gold/forecast`.
pub fn backtest(
    job: &Job,
    options: &BacktestOptions,
    out: Option<&Path>,
    progress: impl Fn() + Sync,
) -> Result<Scorecard> {
    steps::catch_up(job, SiteOutput::TABLE)?;
    let replayed = Span::new(options.from, options.to);
    if !job.lake.table::<SiteOutput>()?.span().is_some_and(|measured| measured.overlaps(replayed)) {
        return Err(Error::NothingToReplay { from: options.from, to: options.to });
    }
    let file = out.map(ForecastFile::create).transpose()?;
    let mut scorecard = Scorecard::default();
    for sites in job.config.sites.chunks(Histories::SITES_AT_ONCE) {
        let needed = replayed.widen(TRAINING_HISTORY, options.horizon + TimeDelta::hours(1));
        let histories = Histories::read(job, &inputs::region(sites, needed))?;
        let replay = |site: &Site| replay(job, site, &histories, options, file.as_ref(), &progress);
        // A thread a site, so that three sites on two cores do not leave one idle for the last third.
        let scores = std::thread::scope(|scope| {
            let threads: Vec<_> = sites.iter().map(|site| scope.spawn(|| replay(site))).collect();
            threads.into_iter().filter_map(|thread| thread.join().ok()).collect::<Result<Vec<_>>>()
        });
        scores?.iter().for_each(|scores| scorecard.merge(scores));
    }
    file.map_or(Ok(()), ForecastFile::finish)?;
    Ok(scorecard)
}

fn replay(
    job: &Job,
    site: &Site,
    histories: &Histories,
    options: &BacktestOptions,
    file: Option<&ForecastFile>,
    progress: &(impl Fn() + Sync),
) -> Result<Scorecard> {
    let mut rows = Vec::new();
    let sink = |vintage: &Vintage, trained_at: Option<Time>| {
        progress();
        if let Some(file) = file {
            let model_id = trained_at.map_or_else(
                || PHYSICAL.into(),
                |at| format!("backtest-{}", at.format("%Y%m%dT%H%MZ")).into(),
            );
            let issued = Issued { subject_id: &site.id, market: &site.market, model_id, vintage };
            rows.extend(
                Stamp::new(job, vintage.issued_at)
                    .rows(&issued, &vintage.rows)
                    .map(|row| Forecast { replayed: true, ..row }),
            );
            if rows.len() >= ROWS_PER_WRITE {
                file.write(&std::mem::take(&mut rows))?;
            }
        }
        job.check_stop()
    };
    let scores = job
        .isolated(site, || forecast::backtest(&site.spec, &site.market, &histories.of(site), options, sink));
    file.map_or(Ok(()), |file| file.write(&rows))?;
    scores.unwrap_or_else(|| Ok(Scorecard::default()))
}

/// A Parquet file that gets its name only when it is whole.
struct ForecastFile {
    path: PathBuf,
    writer: Mutex<ArrowWriter<tempfile::NamedTempFile<File>>>,
}

fn cannot_write<E: Into<Box<dyn std::error::Error + Send + Sync>>>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| Error::Output { path: path.into(), cause: cause.into() }
}

impl ForecastFile {
    fn create(path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new("."));
        let staged = tempfile::Builder::new()
            .make_in(folder, |path| File::create_new(path))
            .map_err(cannot_write(path))?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(128 * 1024));
        let writer = ArrowWriter::try_new(staged, Forecast::TABLE.arrow_schema(), Some(properties.build()));
        Ok(Self { path: path.into(), writer: Mutex::new(writer.map_err(cannot_write(path))?) })
    }

    fn write(&self, rows: &[Forecast]) -> Result<()> {
        let batch = RecordBatch::try_new(Forecast::TABLE.arrow_schema(), Forecast::encode(rows))
            .map_err(cannot_write(&self.path))?;
        self.writer
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .write(&batch)
            .map_err(cannot_write(&self.path))
    }

    fn finish(self) -> Result<()> {
        let writer = self.writer.into_inner().unwrap_or_else(PoisonError::into_inner);
        let staged = writer.into_inner().map_err(cannot_write(&self.path))?;
        staged.persist(&self.path).map(drop).map_err(cannot_write(&self.path))
    }
}
