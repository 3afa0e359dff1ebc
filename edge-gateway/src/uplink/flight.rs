//! Which batch to publish next.
//!
//! The consumer connects every few minutes, and until then all gateways share one queue on the broker, which
//! silently drops what does not fit. So:
//!
//! - The live window goes first, always.
//! - The backlog follows, newest first, only while fewer than `max_in_flight` batches await a receipt.
//! - Nothing is resent merely because a receipt is slow: that would fill the queue with copies. A receipt shows that
//!   the consumer is draining, and then whatever was sent earlier and is still unanswered goes again at once.
//! - So the receipt for each live batch also reveals earlier losses. After a reconnection or a long silence, one
//!   batch is resent as a probe, to draw such a receipt.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::spool::Spool;

/// A batch that was sent less than this before a receipt may have just missed that commit, so it is not resent yet.
const COMMIT_GRACE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Flight {
    max_in_flight: usize,
    /// When each batch that awaits a receipt was last published.
    sent: BTreeMap<i64, Instant>,
}

impl Flight {
    pub fn new(max_in_flight: usize) -> Self {
        Self { max_in_flight, sent: BTreeMap::new() }
    }

    pub fn next(&mut self, spool: &Spool) -> Option<i64> {
        self.sent.retain(|&sequence, _| spool.contains(sequence));
        let has_room = self.sent.len() < self.max_in_flight;
        let backlog = spool.newest_first().take_while(|_| has_room);
        spool.live().chain(backlog).find(|sequence| !self.sent.contains_key(sequence))
    }

    pub fn live_is_sent(&self, spool: &Spool) -> bool {
        spool.live().all(|sequence| self.sent.contains_key(&sequence))
    }

    pub fn sent(&mut self, sequence: i64, now: Instant) {
        self.sent.insert(sequence, now);
    }

    /// For a batch that the broker delivered to no subscriber. It cannot have been committed, so it is resent after
    /// the next receipt, with no grace period.
    pub fn sent_in_vain(&mut self, sequence: i64, now: Instant) {
        self.sent(sequence, now.checked_sub(COMMIT_GRACE).unwrap_or(now));
    }

    pub fn receipted(&mut self, sequences: &[i64], now: Instant) {
        let latest_answered = sequences.iter().filter_map(|sequence| self.sent.remove(sequence)).max();
        self.sent.retain(|_, &mut sent_at| Some(sent_at) >= latest_answered && now - sent_at < COMMIT_GRACE);
    }

    /// Marks the newest batch to be sent again, in case the broker lost its queue or the gateway missed its receipts.
    pub fn probe(&mut self, spool: &Spool) {
        self.sent.retain(|&sequence, _| spool.contains(sequence));
        self.sent.pop_last();
        // Live batches ignore `max_in_flight`, so older entries may have to go to leave room for the probe.
        while self.sent.len() >= self.max_in_flight && spool.live().all(|live| self.sent.contains_key(&live))
        {
            self.sent.pop_first();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spool::tests::{ROOMY, window};

    struct Bench {
        spool: Spool,
        flight: Flight,
        now: Instant,
        _folder: tempfile::TempDir,
    }

    impl Bench {
        fn with_backlog(windows: i64) -> Self {
            let folder = tempfile::tempdir().unwrap();
            let mut spool = Spool::open(folder.path(), "hill", ROOMY).unwrap();
            (0..windows).for_each(|index| spool.append(window(index, 1)).unwrap());
            Self { spool, flight: Flight::new(3), now: Instant::now(), _folder: folder }
        }

        fn publish(&mut self) -> Vec<i64> {
            let next = || {
                self.now += Duration::from_millis(1);
                self.flight.next(&self.spool).inspect(|&sequence| self.flight.sent(sequence, self.now))
            };
            std::iter::from_fn(next).collect()
        }

        fn receipt(&mut self, sequence: i64) {
            let id = gatecast_wire::Batch::decode_id(&self.spool.load(sequence).unwrap()).unwrap();
            self.spool.receipt(id.epoch, sequence);
            self.flight.receipted(&[sequence], self.now);
        }
    }

    #[test]
    fn the_backlog_goes_newest_first_and_each_receipt_releases_more() {
        let mut bench = Bench::with_backlog(10);
        assert_eq!(bench.publish(), [9, 8, 7]);
        bench.receipt(9);
        assert_eq!(bench.publish(), [6]);
    }

    #[test]
    fn a_live_window_passes_a_full_flight_and_slow_receipts_cause_no_copies() {
        let mut bench = Bench::with_backlog(10);
        bench.publish();
        bench.now += Duration::from_secs(7200);
        bench.spool.append(window(10, 1)).unwrap();
        assert_eq!(bench.publish(), [10]);
    }

    #[test]
    fn a_receipt_for_a_later_batch_shows_that_earlier_ones_were_dropped() {
        let mut bench = Bench::with_backlog(3);
        assert_eq!(bench.publish(), [2, 1, 0]);
        bench.receipt(1);
        assert_eq!(bench.publish(), [2]);
    }

    #[test]
    fn a_live_batch_dropped_by_a_full_queue_goes_again_when_the_consumer_shows_up() {
        let mut bench = Bench::with_backlog(1);
        bench.publish();
        bench.spool.append(window(1, 1)).unwrap();
        bench.publish();
        bench.now += Duration::from_secs(120);
        bench.receipt(0);
        assert_eq!(bench.publish(), [1]);
    }

    #[test]
    fn a_batch_that_no_one_took_goes_again_as_soon_as_a_consumer_shows_up() {
        let mut bench = Bench::with_backlog(2);
        assert_eq!(bench.publish(), [1, 0]);
        bench.flight.sent_in_vain(1, bench.now);
        assert!(bench.publish().is_empty());
        bench.flight.receipted(&[], bench.now);
        assert_eq!(bench.publish(), [1]);
    }

    #[test]
    fn a_probe_resends_one_batch() {
        let mut bench = Bench::with_backlog(10);
        bench.publish();
        bench.flight.probe(&bench.spool);
        assert_eq!(bench.publish(), [9]);
    }
}
