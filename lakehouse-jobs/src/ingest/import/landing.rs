//! Streams records into staged files, and commits them once every input has been read.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use gatecast_intake::{self as intake, BadRow, Progress, Sink, SinkError, Summary};
use gatecast_lake::{Lane, PassOver, Row, Write};

use super::digests::{Digests, Settings};
use super::ledger::Ledger;
use super::{Files, Imported, Mode, Origin};
use crate::job::Job;
use crate::tables::Rejected;
use crate::{Error, Result};

const STAGED_AT_ONCE: usize = 200_000;
/// Bad rows are kept whole, so their size bounds how many are held.
const STAGED_BAD_BYTES: usize = 32 << 20;
const RECORDS_SHOWN: usize = 3;

type Read<'a, Record> = &'a dyn Fn(&[PathBuf], &mut dyn Sink<Record>) -> Result<Summary, intake::Error>;
type Convert<'a, Record, R> = &'a mut dyn FnMut(Record, &Origin, &mut Vec<R>);

/// How one kind of file becomes rows.
pub(super) struct Kind<'a, Record, R> {
    pub(super) settings: Settings<'a>,
    pub(super) read: Read<'a, Record>,
    /// Called for each part that is skipped as already imported, before any part is read.
    pub(super) pass_over: &'a dyn Fn(&[PathBuf]),
    pub(super) convert: Convert<'a, Record, R>,
}

/// Each of `parts` is one file, or a group of GRIB2 files, and is read and recorded as a unit.
pub(super) fn land<Record: Display, R: Row>(
    job: &Job,
    files: &Files,
    parts: &[Vec<PathBuf>],
    kind: Kind<Record, R>,
) -> Result<Vec<Imported>> {
    let (mut good, mut bad) = (Staged::<R>::new(job, files.mode)?, Staged::<Rejected>::new(job, files.mode)?);
    let bytes =
        |paths: &[PathBuf]| paths.iter().flat_map(|path| path.metadata()).map(|file| file.len()).sum();
    let (mut bytes_done, total) = (0, parts.iter().map(|paths| bytes(paths)).sum());
    let (mut imported, mut in_this_call) = (Vec::new(), HashSet::new());
    (files.progress)(Progress { done: 0, total });
    let mut digested = Vec::new();
    for paths in parts {
        job.check_stop()?;
        let digests = Digests::of(paths, files.mapping, &kind.settings)?;
        let has_landed = files.mode == Mode::Once && (good.has(&digests.whole) || good.has(&digests.in_part));
        if has_landed {
            (kind.pass_over)(paths);
        }
        digested.push((paths, digests, has_landed));
    }
    for (paths, Digests { whole, in_part }, has_landed) in digested {
        job.check_stop()?;
        let (before, size): (u64, u64) = (bytes_done, bytes(paths));
        bytes_done += size;
        let progress = |part: Progress| {
            let share = part.done as f64 / part.total.max(1) as f64;
            (files.progress)(Progress { done: before + (share * size as f64) as u64, total });
        };
        progress(Progress { done: 0, total: 1 });
        if has_landed || !in_this_call.insert(whole.clone()) {
            let ledger = good.target.as_ref().map(|(ledger, _)| ledger);
            let by_first_release = has_landed
                && ledger.is_some_and(|ledger| ledger.has_only_from_first_release([&whole, &in_part]));
            imported.push(Imported {
                paths: paths.clone(),
                summary: None,
                first_records: Vec::new(),
                by_first_release,
            });
            continue;
        }
        let folder = intake::container_of(&paths[0]).0.parent().unwrap_or(Path::new(""));
        let name = paths[0].strip_prefix(folder).unwrap_or(&paths[0]).to_string_lossy().into();
        let first_change_id = good.next_change_id();
        let mut sink = Landing {
            job,
            progress: &progress,
            origin: Origin { name, landed_at: job.clock.now() },
            convert: &mut *kind.convert,
            good: &mut good,
            keeps_bad_rows: None,
            bad: &mut bad,
            bad_digest: &in_part,
            bad_bytes: 0,
            first_records: Vec::new(),
        };
        let summary = (kind.read)(paths, &mut sink).map_err(|error| match error {
            intake::Error::Sink(cause) => from_sink(cause),
            other => other.into(),
        })?;
        let first_records = sink.first_records;
        if summary.bad_rows > 0 {
            bad.remember(job, &in_part, &paths[0], None);
        }
        good.remember(job, if summary.bad_rows > 0 { &in_part } else { &whole }, &paths[0], first_change_id);
        imported.push(Imported {
            paths: paths.clone(),
            summary: Some(summary),
            first_records,
            by_first_release: false,
        });
    }
    good.flush()?;
    bad.commit(job)?;
    good.commit(job)?;
    job.lake.checkpoint_where_due();
    Ok(imported)
}

/// Takes a job's error back out of the box in which a reader carried it.
pub(crate) fn from_sink(cause: SinkError) -> Error {
    cause.downcast().map_or_else(|other| intake::Error::Sink(other).into(), |error| *error)
}

/// Rows on their way into one commit.
struct Staged<'a, R> {
    /// `None` in a dry run.
    target: Option<(Ledger, Write<'a>)>,
    rows: Vec<R>,
    total: usize,
}

impl<'a, R: Row> Staged<'a, R> {
    fn new(job: &Job<'a>, mode: Mode) -> Result<Self> {
        let mut target = None;
        if mode != Mode::DryRun {
            let table = job.lake.table::<R>()?;
            let write = table.write(job.lake, Lane::Imports)?;
            // Files that are to land in any case need not wait for a damaged ledger.
            let pass_over = if mode == Mode::Again { PassOver::Damaged } else { PassOver::Nothing };
            target = Some((Ledger::read(job, R::TABLE, &table, pass_over)?, write));
        }
        Ok(Self { target, rows: Vec::new(), total: 0 })
    }

    fn has(&self, digest: &str) -> bool {
        self.target.as_ref().is_some_and(|(ledger, _)| ledger.has(digest))
    }

    /// The change id of the next row, in a table that has them.
    fn next_change_id(&self) -> Option<i64> {
        let (_, write) = self.target.as_ref().filter(|_| R::TABLE.followed)?;
        Some(write.change_id_of(self.rows.len()))
    }

    /// For a file whose rows have all been given, of which the first has `first_change_id`.
    fn remember(&mut self, job: &Job, digest: &str, path: &Path, first_change_id: Option<i64>) {
        let change_ids = first_change_id.zip(self.next_change_id()).map(<[i64; 2]>::from);
        if let Some((ledger, _)) = &mut self.target {
            ledger.add(job, digest, Some(path), change_ids);
        }
    }

    fn flush(&mut self) -> Result<()> {
        if let Some((_, write)) = &mut self.target {
            write.append(&self.rows)?;
        }
        self.total += self.rows.len();
        self.rows.clear();
        Ok(())
    }

    fn flush_if_full(&mut self, job: &Job) -> Result<()> {
        if self.rows.len() >= STAGED_AT_ONCE {
            job.check_stop()?;
            let rest = self.rows.split_off(STAGED_AT_ONCE);
            self.flush()?;
            self.rows.extend(rest);
        }
        Ok(())
    }

    fn commit(mut self, job: &Job) -> Result<()> {
        self.flush()?;
        let Some((ledger, write)) = self.target.as_mut().filter(|_| self.total > 0) else { return Ok(()) };
        ledger.stage(job, write)?;
        self.target.take().map_or(Ok(()), |(_, write)| job.commit(write, self.total))
    }
}

impl<R> Drop for Staged<'_, R> {
    fn drop(&mut self) {
        if let Some((_, write)) = self.target.take() {
            write.abandon();
        }
    }
}

struct Landing<'a, 'w, Record, R> {
    job: &'a Job<'a>,
    progress: &'a dyn Fn(Progress),
    origin: Origin,
    convert: Convert<'a, Record, R>,
    good: &'a mut Staged<'w, R>,
    bad: &'a mut Staged<'w, Rejected>,
    bad_digest: &'a str,
    keeps_bad_rows: Option<bool>,
    bad_bytes: usize,
    first_records: Vec<String>,
}

impl<Record: Display, R: Row> Sink<Record> for Landing<'_, '_, Record, R> {
    fn record(&mut self, record: Record) -> Result<(), SinkError> {
        if self.first_records.len() < RECORDS_SHOWN {
            self.first_records.push(record.to_string());
        }
        (self.convert)(record, &self.origin, &mut self.good.rows);
        Ok(self.good.flush_if_full(self.job)?)
    }

    fn bad_row(&mut self, row: BadRow) -> Result<(), SinkError> {
        // The bad rows commit first, so an import that was cut short may have landed them.
        if self.keeps_bad_rows.is_none() {
            self.keeps_bad_rows = Some(!self.bad.has(self.bad_digest));
        }
        if self.keeps_bad_rows == Some(true) {
            let (Origin { name, landed_at }, line) = (&self.origin, Some(row.line.cast_signed()));
            self.bad.rows.push(Rejected::new(name, line, &row.reason, row.text.as_bytes(), *landed_at));
            self.bad_bytes += row.text.len() + row.reason.len();
        }
        if self.bad_bytes >= STAGED_BAD_BYTES {
            self.bad_bytes = 0;
            self.job.check_stop()?;
            self.bad.flush()?;
        }
        Ok(self.bad.flush_if_full(self.job)?)
    }

    fn progress(&mut self, progress: Progress) {
        (self.progress)(progress);
    }
}
