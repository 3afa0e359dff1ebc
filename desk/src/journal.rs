//! The audit's write-ahead journal.
//!
//! An event is written here before its answer is sent, and reaches `ops/audit` a few seconds later. The files
//! are `audit-v1/JOURNAL/SEGMENT.jsonl`, one event a line. A segment's number is committed with its rows, and
//! the file is deleted afterwards, so a crash at any point neither loses nor doubles an event. Each server
//! locks a journal, and takes over those that no running server has locked.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gatecast_jobs::audit::{self, Event};
use gatecast_jobs::clock::{Clock, wall_time};
use gatecast_jobs::lake::Lake;
use gatecast_jobs::{Config, Job};

const LAND_EVERY: Duration = Duration::from_secs(5);
const EXTENSION: &str = "jsonl";

struct Folder {
    path: PathBuf,
    _lock: File,
}

struct Segment {
    number: i64,
    file: Arc<File>,
    is_empty: bool,
    opened: Instant,
}

pub(crate) struct Journal {
    own: Folder,
    inherited: Vec<Folder>,
    segment: Mutex<Segment>,
    /// Why events are not reaching the lake.
    problem: Mutex<Option<String>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Folder {
    fn lock(path: PathBuf) -> io::Result<Option<Self>> {
        fs::create_dir_all(&path)?;
        let file = File::create(path.join("lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { path, _lock: file })),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    fn segments(&self) -> io::Result<Vec<i64>> {
        let number = |name: &str| name.strip_suffix(EXTENSION)?.trim_end_matches('.').parse::<i64>().ok();
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            numbers.extend(entry?.file_name().to_str().and_then(number));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn file(&self, number: i64) -> PathBuf {
        self.path.join(format!("{number}.{EXTENSION}"))
    }

    /// The open segment is never deleted, so numbers go on rising after a restart.
    fn begin(&self, after: Option<i64>) -> io::Result<Segment> {
        let number = after.map_or_else(|| wall_time().timestamp_micros(), |last| last + 1);
        let file = File::options().append(true).create(true).open(self.file(number))?;
        File::open(&self.path)?.sync_all()?;
        Ok(Segment { number, file: Arc::new(file), is_empty: true, opened: Instant::now() })
    }

    fn land(&self, job: &Job, before: i64) -> Result<(), Box<dyn std::error::Error>> {
        let journal = self.path.file_name().unwrap_or_default().to_string_lossy();
        for number in self.segments()?.into_iter().filter(|number| *number < before) {
            let path = self.file(number);
            let text = fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
            let event = |line| {
                // The segment is about to be deleted, so keep what is left of a damaged record.
                serde_json::from_slice(line).unwrap_or_else(|_| {
                    let left = String::from_utf8_lossy(line);
                    Event::new("unknown".into(), "read", "", "failed").because(&format!(
                        "its record in the journal was cut short or damaged: {}",
                        left.trim_matches('\0')
                    ))
                })
            };
            let lines = text.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
            let events: Vec<_> = lines.map(event).collect();
            if !events.is_empty() {
                audit::record_segment(job, &journal, number, &events)?;
            }
            fs::remove_file(path)?;
        }
        Ok(())
    }
}

impl Journal {
    pub(crate) fn open(state_dir: &Path) -> io::Result<Self> {
        let root = state_dir.join("audit-v1");
        fs::create_dir_all(&root)?;
        let mut inherited = Vec::new();
        for entry in fs::read_dir(&root)? {
            let path = entry?.path();
            // One that cannot be read may hold events that have yet to land.
            let named =
                |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
            if fs::metadata(&path).map_err(named)?.is_dir() {
                inherited.extend(Folder::lock(path.clone()).map_err(named)?);
            }
        }
        let own = match inherited.pop() {
            Some(folder) => folder,
            None => {
                Folder::lock(root.join(uuid::Uuid::new_v4().to_string()))?.ok_or(io::ErrorKind::WouldBlock)?
            }
        };
        let segment = Mutex::new(own.begin(own.segments()?.pop())?);
        Ok(Self { own, inherited, segment, problem: Mutex::default() })
    }

    /// Once written, the event survives a crash of this process. It survives a power cut once the returned file is synced.
    pub(crate) fn write(&self, event: &Event) -> io::Result<Arc<File>> {
        // The line break comes first, so that half a record on a full disk does not spoil the next.
        let mut line = vec![b'\n'];
        serde_json::to_writer(&mut line, event)?;
        let mut segment = lock(&self.segment);
        segment.is_empty = false;
        (&*segment.file).write_all(&line)?;
        Ok(segment.file.clone())
    }

    pub(crate) fn is_due(&self) -> bool {
        lock(&self.segment).opened.elapsed() >= LAND_EVERY
    }

    /// Moves all that has been written to `ops/audit`. One thread calls this.
    pub(crate) fn land(&self, config: &Config, lake: &Lake) {
        let job = Job::new(config, lake, Clock::LIVE);
        let landed = self.rotate().map_err(Into::into).and_then(|open| {
            self.own.land(&job, open)?;
            self.inherited.iter().try_for_each(|folder| folder.land(&job, i64::MAX))
        });
        let problem = landed.err().map(|error| format!("audit events are waiting in the journal: {error}"));
        if let Some(new) = problem.as_ref().filter(|new| lock(&self.problem).as_ref() != Some(new)) {
            tracing::warn!("{new}");
        }
        *lock(&self.problem) = problem;
    }

    /// Closes the open segment if it holds anything, and gives the number of the one that is open then.
    fn rotate(&self) -> io::Result<i64> {
        let (number, is_empty) = {
            let mut segment = lock(&self.segment);
            segment.opened = Instant::now();
            (segment.number, segment.is_empty)
        };
        if is_empty {
            return Ok(number);
        }
        let next = self.own.begin(Some(number))?;
        let closed = std::mem::replace(&mut *lock(&self.segment), next);
        closed.file.sync_data().map(|()| number + 1)
    }

    pub(crate) fn problem(&self) -> Option<String> {
        lock(&self.problem).clone()
    }
}
