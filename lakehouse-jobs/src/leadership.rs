//! Which process does the runs. One leads, and the others give up or stand by.
//!
//! The leader renews a lease in the lake for as long as its runs make progress. On a folder it also holds
//! `.run.lock`, which goes with its process: that turns a second run away at once, and shows at once that a leader on
//! the same machine has died.

use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gatecast_lake::{Holder, Lake, LakeError, Lease, Location, Term};
use tokio_util::sync::CancellationToken;

use crate::clock::sleep_unless_stopped;
use crate::job::Progress;
use crate::{Config, Error, Result};

/// A run that has committed nothing for this long is taken to hang. The largest fleets need about a third of it.
const HANGS_AFTER: Duration = Duration::from_secs(180);
/// After this many times as long, the process is given up. Only a new one can get rid of a thread that hangs.
const GIVEN_UP_AFTER_TIMES: u32 = 5;
const REPORT_EVERY: Duration = Duration::from_secs(60);

/// Spaces the reports of a lease that cannot be read, which is tried again and again.
#[derive(Default)]
pub(crate) struct Reports(Option<Instant>);

impl Reports {
    pub(crate) fn is_due(&mut self) -> bool {
        self.0.take_if(|last| last.elapsed() >= REPORT_EVERY);
        let is_due = self.0.is_none();
        self.0.get_or_insert_with(Instant::now);
        is_due
    }
}

/// The state of `.run.lock`.
pub(crate) enum RunLock {
    Held {
        _file: File,
    },
    Taken,
    /// A bucket has none.
    Absent,
}

impl RunLock {
    fn is_held(&self) -> bool {
        matches!(self, Self::Held { .. })
    }

    pub(crate) fn try_take(config: &Config) -> Result<Self> {
        let Location::Folder(folder) = &config.lake else { return Ok(Self::Absent) };
        let path = folder.join(".run.lock");
        let failed = |cause: std::io::Error| Error::Output { path: path.clone(), cause: cause.into() };
        let file = std::fs::create_dir_all(folder).and_then(|()| File::create(&path)).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Self::Held { _file: file }),
            Err(TryLockError::WouldBlock) => Ok(Self::Taken),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }
}

/// A process that would do the runs.
pub(crate) struct Candidate<'a> {
    config: &'a Config,
    lake: &'a Lake,
    stop: &'a CancellationToken,
    /// It waits for a live leader, where another would give up.
    stands_by: bool,
    hangs_after: Duration,
    pub(crate) give_up: Option<fn(Duration)>,
}

/// What the leader works with, during one term.
pub struct Leader<'a> {
    pub lease: &'a Arc<Lease>,
    /// Cancelled when the term is over, or the process is told to stop.
    pub stop: &'a CancellationToken,
    pub(crate) progress: &'a Progress,
}

impl<'a> Candidate<'a> {
    pub(crate) fn new(
        config: &'a Config,
        lake: &'a Lake,
        stop: &'a CancellationToken,
        stands_by: bool,
    ) -> Self {
        Self { config, lake, stop, stands_by, hangs_after: HANGS_AFTER, give_up: None }
    }

    fn takeover_after(&self) -> Duration {
        self.config.run.takeover_after.to_std().unwrap_or_default()
    }

    /// Does `work` in each term that this process wins, until it is stopped.
    pub(crate) fn lead(mut self, mut work: impl FnMut(Leader) -> Result<()>) -> Result<()> {
        while let Some((lease, lock)) = self.await_term()? {
            let (lease, stop, progress) = (Arc::new(lease), self.stop.child_token(), Progress::new());
            // The lease is renewed until the work has ended, and not just until it is told to.
            let finished = CancellationToken::new();
            let (worked, has_hung) = std::thread::scope(|scope| {
                let renewer = scope.spawn(|| self.keep_renewing(&lease, lock, &progress, &stop, &finished));
                let guard = finished.clone().drop_guard();
                let worked = work(Leader { lease: &lease, stop: &stop, progress: &progress });
                drop(guard);
                (worked, gatecast_lake::joined(renewer))
            });
            let was_replaced = lease.is_over();
            if let Err(error) = lease.release() {
                tracing::warn!("a standby will take over only after run.takeover_after: {error}");
            }
            match (was_replaced, self.stands_by) {
                (false, _) => return worked,
                (true, false) => return Err(LakeError::LeaseLost.into()),
                (true, true) => tracing::warn!("another process has taken over the runs"),
            }
            // Work that is only slow would otherwise pass between two processes for ever.
            if has_hung {
                self.hangs_after *= 2;
            }
        }
        Ok(())
    }

    /// `None` if it is stopped first.
    fn await_term(&self) -> Result<Option<(Lease, RunLock)>> {
        let (mut watched, mut reports) = (None, Reports::default());
        while !self.stop.is_cancelled() {
            match self.try_claim(&mut watched) {
                Ok(None) => {}
                Err(Error::Lake(error)) => {
                    // What was not seen may have been renewed.
                    watched = None;
                    if reports.is_due() {
                        tracing::error!("no run can start until the lease can be read and written: {error}");
                    }
                }
                ended => return ended,
            }
            sleep_unless_stopped(self.stop, self.takeover_after() / 10);
        }
        Ok(None)
    }

    /// `watched` is the newest term, and since when it has been unchanged.
    fn try_claim(&self, watched: &mut Option<(Term, Instant)>) -> Result<Option<(Lease, RunLock)>> {
        let (lock, term) = (RunLock::try_take(self.config)?, self.lake.newest_term()?);
        let (me, holder) = (Holder::this_process(host_name(), lock.is_held()), term.holder());
        let is_unclaimed = term.number == 0 || holder.as_ref().is_some_and(|holder| holder.released);
        let is_free = match lock {
            RunLock::Taken if !self.stands_by => return Err(Error::AnotherRun),
            // The last holder did without the lock too, which a frozen process has.
            RunLock::Taken => holder.as_ref().is_some_and(|holder| holder.released && !holder.has_lock),
            RunLock::Held { .. } => {
                is_unclaimed
                    || holder.as_ref().is_some_and(|holder| holder.has_lock && holder.host == me.host)
            }
            RunLock::Absent => is_unclaimed,
        };
        let has_waited = watched.is_some();
        let unchanged_since = match watched.take() {
            Some((seen, since)) if seen == term => since,
            Some(_) if !self.stands_by && !is_free => return Err(Error::AnotherRun),
            None if !is_free => {
                tracing::info!("standing by: {} has the runs", name_of(holder.as_ref(), is_unclaimed));
                Instant::now()
            }
            _ => Instant::now(),
        };
        if (is_free || unchanged_since.elapsed() >= self.takeover_after())
            && let Some(lease) = self.lake.claim_after(&term, me, self.takeover_after() / 2)?
        {
            match is_unclaimed {
                true if has_waited => tracing::info!("this process has the runs now"),
                true => {}
                false => tracing::warn!("taking over the runs from {}", name_of(holder.as_ref(), false)),
            }
            return Ok(Some((lease, lock)));
        }
        *watched = Some((term, unchanged_since));
        Ok(None)
    }

    /// Until the work has `finished`. Cancels `stop` if another process takes over, and returns whether the run hung
    /// at that time.
    fn keep_renewing(
        &self,
        lease: &Lease,
        mut lock: RunLock,
        progress: &Progress,
        stop: &CancellationToken,
        finished: &CancellationToken,
    ) -> bool {
        let (mut hangs, mut is_failing) = (false, false);
        loop {
            sleep_unless_stopped(finished, self.takeover_after() / 5);
            if finished.is_cancelled() {
                return hangs;
            }
            let idle_for = progress.idle_for();
            if idle_for >= self.hangs_after * GIVEN_UP_AFTER_TIMES {
                self.give_up.iter().for_each(|give_up| give_up(idle_for));
            }
            if lease.is_over() {
                stop.cancel();
                continue;
            }
            // A predecessor that was frozen keeps the lock until it wakes or is killed.
            if matches!(lock, RunLock::Taken) {
                lock = RunLock::try_take(self.config).unwrap_or(RunLock::Taken);
            }
            if !std::mem::replace(&mut hangs, idle_for >= self.hangs_after) && hangs {
                let seconds = idle_for.as_secs();
                tracing::error!("the run has made no progress for {seconds} s, so a standby may take over");
            }
            match if hangs { lease.confirm() } else { lease.renew(lock.is_held()) } {
                Ok(()) => is_failing = false,
                Err(LakeError::LeaseLost) => {
                    stop.cancel();
                    if hangs {
                        tracing::error!("another process has taken over, and this one's run still hangs");
                    }
                }
                Err(error) => {
                    // A run that waits for the same storage does not hang, and a new process would do no better.
                    progress.note();
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!("the lease was not renewed, so a standby may take over: {error}");
                    }
                }
            }
        }
    }
}

pub(crate) fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

fn name_of(holder: Option<&Holder>, is_unclaimed: bool) -> String {
    holder.filter(|_| !is_unclaimed).map_or_else(
        || "another process".into(),
        |holder| format!("process {} on {}", holder.process_id, gatecast_files::printable(&holder.host)),
    )
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;
    use std::sync::mpsc;

    use super::*;

    fn config_in(folder: &std::path::Path) -> Config {
        let path = folder.join("gatecast.toml");
        std::fs::write(&path, "lake = { uri = 'lake' }\nrun = { takeover_after = '1s' }").unwrap();
        Config::load_for_lake(&path).unwrap()
    }

    #[test]
    fn a_leader_whose_run_hangs_is_replaced_though_its_process_lives() {
        static GAVE_UP: AtomicBool = AtomicBool::new(false);
        let folder = tempfile::tempdir().unwrap();
        let config = config_in(folder.path());
        let (lake, stop) = (config.open_lake().unwrap(), CancellationToken::new());
        let (leads, leading) = mpsc::channel();
        std::thread::scope(|scope| {
            let hung = scope.spawn(|| {
                let mut first = Candidate::new(&config, &lake, &stop, false);
                first.hangs_after = Duration::ZERO;
                first.give_up = Some(|_| GAVE_UP.store(true, Relaxed));
                first.lead(|leader| {
                    leads.send(()).unwrap();
                    sleep_unless_stopped(leader.stop, Duration::from_secs(90));
                    Ok(())
                })
            });
            leading.recv().unwrap();
            let second = Candidate::new(&config, &lake, &stop, true).lead(|_| {
                while !hung.is_finished() {
                    std::thread::sleep(Duration::from_millis(20));
                }
                Ok(())
            });
            second.unwrap();
            assert!(matches!(hung.join().unwrap(), Err(Error::Lake(LakeError::LeaseLost))));
        });
        assert!(GAVE_UP.load(Relaxed));
    }

    #[test]
    fn time_without_the_storage_does_not_count_towards_a_hang() {
        let folder = tempfile::tempdir().unwrap();
        let (config, stop) = (config_in(folder.path()), CancellationToken::new());
        let (lake, root) = (config.open_lake().unwrap(), folder.path().join("lake"));
        let led = Candidate::new(&config, &lake, &stop, false).lead(|leader| {
            while std::fs::write(&root, "").is_err() {
                std::fs::remove_dir_all(&root).ok();
            }
            let broken_at = Instant::now();
            while broken_at.elapsed() < leader.progress.idle_for() + Duration::from_millis(100) {
                assert!(broken_at.elapsed() < Duration::from_secs(60));
                std::thread::sleep(Duration::from_millis(20));
            }
            Ok(())
        });
        led.unwrap();
    }
}
