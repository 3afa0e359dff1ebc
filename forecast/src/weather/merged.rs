//! One weather model as it stood at a time: for each slot and field, the newest run that has a value.

use std::cell::OnceCell;
use std::ops::Range;

use chrono::{DateTime, Utc};

use super::fields::{Field, Values};
use super::grid::{Grid, GriddedRun, Resampling};
use crate::time::HOUR_S;

/// Gaps up to this long, such as that between two runs, are filled by linear interpolation.
pub(crate) const LONGEST_FILLED_GAP_S: i64 = 3 * HOUR_S;

/// Slots are indexed from `first_slot`. The resource is the mean over a slot, and other fields are instants
/// at its start.
pub(crate) struct MergedRuns<'a> {
    pub grid: &'a Grid,
    pub first_slot: i64,
    pub values: Vec<Values>,
    /// When the run that gave each slot's resource was started. `None` before the first such slot.
    pub init_at: Vec<Option<DateTime<Utc>>>,
    /// The square of the resource, weighted as in [`Self::sums`].
    pub squared_resource: PrefixSums,
    /// The mean resource of the runs that the newest replaced, or the newest's where there are none.
    pub older_resource: PrefixSums,
    /// By field, made when a feature first asks.
    sums: [OnceCell<PrefixSums>; Field::ALL.len()],
}

impl<'a> MergedRuns<'a> {
    /// `runs` are newest first.
    pub fn new(grid: &'a Grid, runs: &[&GriddedRun], span: Range<i64>) -> Self {
        let length = (span.end - span.start).max(0) as usize;
        let mut values = vec![Values::MISSING; length];
        let mut init_at = vec![None; length];
        let mut older_sum_and_count = vec![(0.0, 0.0); length];
        for gridded in runs {
            for slot in gridded.slots().start.max(span.start)..gridded.slots().end.min(span.end) {
                let (index, offered) = ((slot - span.start) as usize, gridded.at(slot));
                values[index].fill_from(offered);
                let Some(resource) = offered.get(Field::Resource) else { continue };
                if init_at[index].is_none() {
                    init_at[index] = Some(gridded.run.init_at);
                } else {
                    let (sum, count) = older_sum_and_count[index];
                    older_sum_and_count[index] = (sum + resource, count + 1.0);
                }
            }
        }
        // A filled gap counts as part of the run before it.
        for index in 1..length {
            init_at[index] = init_at[index].or(init_at[index - 1]);
        }

        let longest_gap = (LONGEST_FILLED_GAP_S / grid.slot_s) as usize;
        for &field in Field::ALL {
            match (field, grid.resampling) {
                // A straight line would not follow the sun.
                (Field::Resource, Resampling::ClearSky) => {}
                (Field::Resource, Resampling::Linear) => {
                    fill_gaps(&mut values, field, longest_gap);
                    instants_to_means(&mut values, field);
                }
                _ => fill_gaps(&mut values, field, longest_gap),
            }
        }

        let resource = || weighted(grid, span.start, &values, Field::Resource);
        let squared = resource().map(|(value, weight)| (value * value / weight.max(1.0), weight));
        let older = resource()
            .zip(older_sum_and_count)
            .map(|((newest, weight), (sum, count))| (if count > 0.0 { sum / count } else { newest }, weight));
        let (squared_resource, older_resource) = (PrefixSums::new(squared), PrefixSums::new(older));
        let sums = std::array::from_fn(|_| OnceCell::new());
        Self { grid, first_slot: span.start, values, init_at, squared_resource, older_resource, sums }
    }

    /// For means of `field`. Irradiance is divided by that of a clear sky, so its mean is a clear-sky index.
    pub fn sums(&self, field: Field) -> &PrefixSums {
        self.sums[field as usize]
            .get_or_init(|| PrefixSums::new(weighted(self.grid, self.first_slot, &self.values, field)))
    }
}

/// Each slot's value, and what it adds to the denominator of a mean.
fn weighted(
    grid: &Grid,
    first_slot: i64,
    values: &[Values],
    field: Field,
) -> impl Iterator<Item = (f64, f64)> {
    values.iter().zip(first_slot..).map(move |(values, slot)| {
        let sky = grid.sky(slot).filter(|_| field == Field::Resource);
        (f64::from(values[field]), sky.map_or(1.0, |sky| sky.clear_ghi_wm2))
    })
}

fn fill_gaps(values: &mut [Values], field: Field, longest_slots: usize) {
    let mut last_known = None;
    for index in 0..values.len() {
        let to = values[index][field];
        if to.is_nan() {
            continue;
        }
        if let Some(last) = last_known.replace(index).filter(|last| index - last <= longest_slots) {
            let from = values[last][field];
            for (step, missing) in values[last..index].iter_mut().enumerate().skip(1) {
                missing[field] = from + (to - from) * step as f32 / (index - last) as f32;
            }
        }
    }
}

fn instants_to_means(values: &mut [Values], field: Field) {
    for index in 0..values.len() {
        let next = values.get(index + 1).map_or(f32::NAN, |next| next[field]);
        values[index][field] = (values[index][field] + next) / 2.0;
    }
}

/// Running totals of values and weights, for a mean over any slots in constant time. Missing values add nothing.
pub(crate) struct PrefixSums(Vec<(f64, f64)>);

impl PrefixSums {
    fn new(values_and_weights: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut total = (0.0, 0.0);
        let totals = values_and_weights.map(|(value, weight)| {
            if !value.is_nan() {
                total = (total.0 + value, total.1 + weight);
            }
            total
        });
        Self([(0.0, 0.0)].into_iter().chain(totals).collect())
    }

    /// The mean, shrunk towards `prior` as if that had been seen with `prior_weight`.
    pub fn mean(&self, slots: Range<i64>, prior: f64, prior_weight: f64) -> f64 {
        let at = |slot: i64| self.0[slot.clamp(0, self.0.len() as i64 - 1) as usize];
        let (from, to) = (at(slots.start), at(slots.end));
        (to.0 - from.0 + prior * prior_weight) / (to.1 - from.1 + prior_weight)
    }
}
