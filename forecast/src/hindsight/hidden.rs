//! The potential of a plant while something hid it.
//!
//! Its normal score drifts as a first-order autoregression. A free reading pins the score, and a reading at a limit
//! says that it was at least so high. The forward-backward algorithm joins all of that.

use super::climate::{ByScore, SCORES, normal_chances, score};
use crate::math::share;

/// The time constant with which the weather's error forgets itself. Chosen on real output that was capped afterwards.
const MEMORY_H: f64 = 5.0;
/// The least step of the score, in its standard deviations. It is about the distance between two that are kept.
const LEAST_DRIFT: f64 = 0.15;
/// The chance of a reading that the climate does not allow.
const SURPRISE: f64 = 1e-4;
/// A free reading leaves scores whose potential is about this near to it, as a share of capacity.
const READING_ERROR: f64 = 0.02;

#[derive(Clone, Copy)]
pub(super) enum Seen {
    Exactly(f64),
    AtLeast(f64),
}

pub(super) struct Moment {
    /// Its middle.
    pub hour: f64,
    pub seen: Seen,
    pub potentials: ByScore,
}

impl Moment {
    fn likelihood(&self) -> ByScore {
        match self.seen {
            Seen::Exactly(value) => {
                let value = value.min(self.potentials[SCORES - 1]).max(self.potentials[0]);
                self.potentials.map(|one| (-((one - value) / READING_ERROR).powi(2) / 2.0).exp() + SURPRISE)
            }
            // A score stands for those around it, of which a part may be high enough.
            Seen::AtLeast(least) => std::array::from_fn(|i| {
                let around = [i.saturating_sub(1), (i + 1).min(SCORES - 1)];
                let [low, high] = around.map(|other| (self.potentials[i] + self.potentials[other]) / 2.0);
                let part = if low >= least { 1.0 } else { share(high - least, high - low).max(0.0) };
                part + SURPRISE
            }),
        }
    }
}

/// By the score before, the chance of each score `hours` later.
struct Drift {
    hours: f64,
    chances: [ByScore; SCORES],
}

impl Drift {
    fn over(hours: f64) -> Self {
        let kept = (-hours / MEMORY_H).exp().min((1.0 - LEAST_DRIFT.powi(2)).sqrt());
        let chances = std::array::from_fn(|from| {
            let off = |to: usize| score(to) - kept * score(from);
            normalised(std::array::from_fn(|to| (-off(to).powi(2) / (2.0 * (1.0 - kept * kept))).exp()))
        });
        Self { hours, chances }
    }

    /// Moments are nearly always evenly spaced, so the last is used again.
    fn between(&mut self, earlier: &Moment, later: &Moment) -> &[ByScore; SCORES] {
        if (later.hour - earlier.hour - self.hours).abs() > 1e-6 {
            *self = Self::over(later.hour - earlier.hour);
        }
        &self.chances
    }
}

/// The expected potential at each of `moments`, which are in order.
pub(super) fn potentials(moments: &[Moment]) -> Vec<f64> {
    let times = |a: &ByScore, b: &ByScore| normalised(std::array::from_fn(|i| a[i] * b[i]));
    let likelihoods: Vec<_> = moments.iter().map(Moment::likelihood).collect();
    let (mut drift, mut forward) = (Drift::over(1.0), Vec::<ByScore>::with_capacity(moments.len()));
    for (at, likelihood) in likelihoods.iter().enumerate() {
        let before = forward.last().map_or_else(normal_chances, |last| {
            let chances = drift.between(&moments[at - 1], &moments[at]);
            std::array::from_fn(|to| (0..SCORES).map(|from| last[from] * chances[from][to]).sum())
        });
        forward.push(times(&before, likelihood));
    }
    let (mut expected, mut later) = (vec![0.0; moments.len()], [1.0; SCORES]);
    for (at, moment) in moments.iter().enumerate().rev() {
        let chances = times(&forward[at], &later);
        expected[at] = match moment.seen {
            Seen::Exactly(value) => value,
            Seen::AtLeast(least) => {
                chances.iter().zip(moment.potentials).map(|(c, one)| c * one.max(least)).sum()
            }
        };
        if let Some(earlier) = moments[..at].last() {
            let here = times(&later, &likelihoods[at]);
            later = drift.between(earlier, moment).map(|row| row.iter().zip(here).map(|(a, b)| a * b).sum());
        }
    }
    expected
}

fn normalised(weights: ByScore) -> ByScore {
    let total: f64 = weights.iter().sum();
    weights.map(|weight| share(weight, total))
}
