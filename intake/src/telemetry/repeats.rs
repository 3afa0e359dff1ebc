//! Finds counter readings that a file gives more than once. The last one wins. Each reading ends one interval and
//! starts the next, so a first pass finds the winner before either interval is computed.

use std::collections::HashMap;

use super::counter::{Key, MAX_WAITING, Reading};
use crate::{SignalValues, error::Cause, time::MINUTE};

const WORDS_PER_BLOCK: usize = 32;
const MINUTES_PER_BLOCK: i64 = 64 * WORDS_PER_BLOCK as i64;

#[derive(Default)]
pub(super) struct Repeats {
    /// One bit for each asset and minute that has a reading.
    seen: HashMap<Key, Box<[u64; WORDS_PER_BLOCK]>>,
    last_line: HashMap<Key, u64>,
    /// The other signals of replaced rows, since an empty cell replaces nothing.
    replaced: HashMap<Key, SignalValues>,
}

impl Repeats {
    /// For the first pass through a file.
    pub fn see(&mut self, reading: &Reading) -> Result<(), Cause> {
        let (asset, time) = reading.key;
        let minute = time / MINUTE;
        let block = self.seen.entry((asset, minute.div_euclid(MINUTES_PER_BLOCK))).or_default();
        let at = minute.rem_euclid(MINUTES_PER_BLOCK) as usize;
        let (word, bit) = (&mut block[at / 64], 1 << (at % 64));
        if *word & bit != 0 {
            self.last_line.insert(reading.key, reading.rest.line);
        }
        *word |= bit;
        if self.last_line.len() > MAX_WAITING { Err(Cause::TooManyRepeats(MAX_WAITING)) } else { Ok(()) }
    }

    /// For the second pass. `None` if a later line replaces the reading.
    pub fn prevailing(&mut self, mut reading: Reading) -> Option<Reading> {
        let Some(&last_line) = self.last_line.get(&reading.key) else { return Some(reading) };
        if let Some(replaced) = self.replaced.remove(&reading.key) {
            reading.rest.values.fill_from(&replaced);
        }
        if reading.rest.line >= last_line {
            return Some(reading);
        }
        if reading.rest.values != SignalValues::default() {
            self.replaced.insert(reading.key, reading.rest.values);
        }
        None
    }
}
