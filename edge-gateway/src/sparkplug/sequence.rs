//! A node's `seq`, which counts its own messages and its devices' from 0 to 255, and round again.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

/// How far a clustered broker may hold one message behind others.
pub(super) const REORDER_TIME: Duration = Duration::from_secs(5);
const REORDER_MESSAGES: u8 = 16;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Order {
    Next,
    /// The same as the message before.
    Repeat,
    /// It belongs in the last gap, so newer messages have already been taken.
    Late,
    /// Messages are missing. A birth has the number 0, so one may be among them if that number is.
    Gap {
        may_hide_birth: bool,
    },
}

#[derive(Debug, Default)]
pub(super) struct Sequence {
    expected: Option<u8>,
    last_digest: Option<u64>,
    /// The first missing number, how many are missing, and when that was seen.
    last_gap: Option<(u8, u8, Instant)>,
}

impl Sequence {
    /// A message with no readable number is taken to have the next one.
    pub fn place(&mut self, seq: Option<u64>, message: impl Hash, now: Instant) -> Order {
        let Some(seq) = seq.map(|seq| seq as u8) else {
            self.expected = self.expected.map(|expected| expected.wrapping_add(1));
            return Order::Next;
        };
        let mut hasher = DefaultHasher::new();
        message.hash(&mut hasher);
        let digest = Some(hasher.finish());
        let fills_gap = |(first, count, at): (u8, u8, Instant)| {
            count <= REORDER_MESSAGES && seq.wrapping_sub(first) < count && now - at <= REORDER_TIME
        };
        let order = match self.expected.filter(|&expected| expected != seq) {
            None => Order::Next,
            Some(_) if digest == self.last_digest => return Order::Repeat,
            Some(_) if self.last_gap.is_some_and(fills_gap) => return Order::Late,
            Some(expected) => {
                self.last_gap = Some((expected, seq.wrapping_sub(expected), now));
                Order::Gap { may_hide_birth: seq != 0 && (expected == 0 || seq < expected) }
            }
        };
        (self.expected, self.last_digest) = (Some(seq.wrapping_add(1)), digest);
        order
    }
}
