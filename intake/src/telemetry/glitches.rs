//! Tells a counter's glitch from its reset, by the readings after it.
//!
//! After a reset a counter climbs slowly from its new level. After a dropout it is back at the old one in one step, and
//! after a spike it falls back. So a glitch is a fall and a rise that undo each other. Steps come in any order: give
//! them all to [`Glitches::see`], then to [`Glitches::see_again`], and then call [`Glitches::pair_up`].

use std::collections::{BTreeMap, BTreeSet};

use super::counter::{Key, MAX_WAITING, Step};
use crate::time::{DAY, HOUR};

pub(super) const LONGEST_GLITCH: i64 = DAY;
/// A longer glitch is a gap, since its mean would say little of any one interval.
const LONGEST_BRIDGED: i64 = HOUR;

struct Glitch {
    /// From the last sound reading before it to the first one after.
    across: Step,
    interval: i64,
    /// The starts of its intervals that [`Glitches::power_kw`] has not been asked for.
    unasked: BTreeSet<i64>,
}

impl Glitch {
    fn power_kw(&self) -> Option<f64> {
        self.across.power_kw().filter(|_| self.across.span.1 - self.across.span.0 <= LONGEST_BRIDGED)
    }
}

/// All by asset and start.
#[derive(Default)]
pub(super) struct Glitches {
    /// Those that nothing has undone so far.
    falls: BTreeMap<Key, Step>,
    /// Those that may undo a fall, or be undone by one.
    rises: BTreeMap<Key, Step>,
    found: BTreeMap<Key, Glitch>,
}

fn key(step: &Step) -> Key {
    (step.asset, step.span.0)
}

/// The step from before `first` to after `second`, if they undo each other and leave what the plant can have made.
fn across(first: &Step, second: &Step) -> Option<Step> {
    let across = Step { span: (first.span.0, second.span.1), to_kwh: second.to_kwh, ..*first };
    let is_undone = first.change_kwh() + second.change_kwh() >= -1e-9 * first.from_kwh.abs();
    // A daily counter rises from zero and falls back to it.
    let is_from_a_level = first.from_kwh != 0.0;
    (is_undone && is_from_a_level && !across.is_fall() && !across.is_beyond_capacity()).then_some(across)
}

impl Glitches {
    pub fn see(&mut self, step: Step) {
        // So many are no counter's.
        if self.falls.len() + self.rises.len() >= MAX_WAITING {
            return;
        }
        if step.is_fall() {
            self.falls.insert(key(&step), step);
        } else if step.is_beyond_capacity() {
            self.rises.insert(key(&step), step);
        }
    }

    pub fn has_falls(&self) -> bool {
        !self.falls.is_empty()
    }

    pub fn see_again(&mut self, step: Step) {
        if step.change_kwh() > 0.0 && self.undone_fall(&step).is_some() {
            self.rises.insert(key(&step), step);
        }
    }

    /// The fall just before a rise, or else the one just after it, if the two undo each other.
    fn undone_fall(&self, rise: &Step) -> Option<(Key, Step)> {
        let (asset, (start, end)) = (rise.asset, rise.span);
        let before = self.falls.range((asset, start - LONGEST_GLITCH)..(asset, start)).next_back();
        let after = || self.falls.range((asset, end)..(asset, end + LONGEST_GLITCH)).next();
        let dropout = before.and_then(|(key, fall)| Some((*key, across(fall, rise)?)));
        dropout.or_else(|| after().and_then(|(key, fall)| Some((*key, across(rise, fall)?))))
    }

    /// In the order of time, since each fall and each rise belongs to one glitch at most. Returns how many are new.
    pub fn pair_up(&mut self) -> usize {
        let known = self.found.len();
        for (rise_key, rise) in std::mem::take(&mut self.rises) {
            let Some((fall_key, across)) = self.undone_fall(&rise) else {
                self.rises.insert(rise_key, rise);
                continue;
            };
            self.falls.remove(&fall_key);
            let interval = rise.span.1 - rise.span.0;
            let unasked = (across.span.0..across.span.1).step_by(interval as usize).collect();
            self.found.insert(key(&across), Glitch { across, interval, unasked });
        }
        self.found.len() - known
    }

    /// The span of the glitch that a step is part of.
    pub fn around(&self, step: &Step) -> Option<(i64, i64)> {
        let (_, glitch) = self.found.range((step.asset, i64::MIN)..=key(step)).next_back()?;
        Some(glitch.across.span).filter(|(_, end)| step.span.0 < *end)
    }

    pub fn power_kw(&mut self, step: &Step) -> Option<f64> {
        let Some(glitch) = self.around(step).and_then(|(start, _)| self.found.get_mut(&(step.asset, start)))
        else {
            return step.power_kw();
        };
        glitch.unasked.remove(&step.span.0);
        glitch.power_kw()
    }

    /// The asset, span and power of the intervals of glitches that were read before their glitch was known to be one.
    pub fn take_corrections(&mut self) -> Vec<(usize, (i64, i64), f64)> {
        let mut corrections = Vec::new();
        for glitch in self.found.values_mut() {
            for start in std::mem::take(&mut glitch.unasked) {
                let span = (start, start + glitch.interval);
                corrections.extend(glitch.power_kw().map(|kw| (glitch.across.asset, span, kw)));
            }
        }
        corrections
    }
}
