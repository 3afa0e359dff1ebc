//! How far apart rows are, for files that give one time a row.

use std::collections::BTreeMap;

use super::{HOUR, MINUTE};
use crate::error::Cause;

/// A sample of the times in a file, each with the series that it belongs to.
#[derive(Default)]
pub(crate) struct Spacing(Vec<(usize, i64)>);

impl Spacing {
    pub const SAMPLE_ROWS: u64 = 100_000;

    pub fn add(&mut self, series: usize, time: i64) {
        self.0.push((series, time));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every series mostly has one step of whole minutes, and nearly all other steps are missing rows.
    pub fn is_regular(&mut self) -> bool {
        let Some((usual, _)) = self.most_common_step() else { return true };
        let (mut all, mut on_grid) = (0, 0);
        for series in self.0.chunk_by(|a, b| a.0 == b.0) {
            let steps = || series.windows(2).map(|pair| step_between(pair[0].1, pair[1].1));
            if series.len() > 2 && 2 * steps().filter(|step| *step == usual).count() < series.len() {
                return false;
            }
            all += steps().count();
            on_grid += steps().filter(|step| step % usual == 0).count();
        }
        usual % MINUTE == 0 && 20 * on_grid >= 19 * all
    }

    /// The usual step in seconds.
    pub fn usual_step(mut self) -> Option<i64> {
        match self.most_common_step() {
            Some((step, share)) if share >= 0.5 => Some(step),
            // The top of a large shuffled file has few neighbours in any one series.
            _ => {
                self.0.iter_mut().for_each(|(series, _)| *series = 0);
                self.most_common_step().map(|(step, _)| step)
            }
        }
    }

    fn most_common_step(&mut self) -> Option<(i64, f64)> {
        self.0.sort_unstable();
        self.0.dedup();
        let mut counts = BTreeMap::<i64, u32>::new();
        for pair in self.0.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            *counts.entry(step_between(pair[0].1, pair[1].1)).or_default() += 1;
        }
        let total: u32 = counts.values().sum();
        let (step, count) = counts.into_iter().rev().max_by_key(|&(_, count)| count)?;
        Some((step, f64::from(count) / f64::from(total)))
    }
}

/// A logger's stamps wander by a few seconds.
fn step_between(earlier: i64, later: i64) -> i64 {
    let step = later - earlier;
    let minutes = (step + MINUTE / 2) / MINUTE * MINUTE;
    if (step - minutes).abs() <= minutes / 10 { minutes } else { step }
}

/// Notices when a series settles into another step than the one that was inferred.
#[derive(Debug, Clone, Default)]
pub(crate) struct SpacingWatch {
    previous: Option<i64>,
    step: i64,
    repeats: u32,
}

impl SpacingWatch {
    pub fn check(&mut self, time: i64, interval: i64) -> Result<(), Cause> {
        let step = self.previous.replace(time).map_or(0, |previous| (time - previous).abs());
        self.repeats = if step == self.step { self.repeats.saturating_add(1) } else { 1 };
        self.step = step;
        // A longer step may only be missing rows, so more of them are needed before it counts as a change.
        let enough = if step < interval { 3 } else { 24 };
        if step != interval && (1..=HOUR).contains(&step) && self.repeats >= enough {
            return Err(Cause::IntervalChanges { found: step / MINUTE, expected: interval / MINUTE });
        }
        Ok(())
    }
}
