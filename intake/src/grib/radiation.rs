//! Mean irradiance over a step, from whichever form a model gives it in.

use std::collections::BTreeMap;

use super::message::Field;
use crate::time::HOUR;

/// A field at one step. Radiation over a window is held as J/m² since the window opened.
pub(super) struct Sample {
    pub since: i64,
    pub by_place: Vec<Option<f64>>,
}

/// By field and time.
pub(super) type Samples = BTreeMap<(Field, i64), Sample>;

/// Over the step that ends at `steps[position]`.
pub(super) fn ghi_wm2(samples: &Samples, place: usize, steps: &[i64], position: usize) -> Option<f64> {
    let mean = |field| mean_radiation(samples, field, place, steps, position);
    mean(Field::Global).or_else(|| Some(mean(Field::Direct)? + mean(Field::Diffuse)?)).or_else(|| {
        let (start, end) = (steps[position.checked_sub(1)?], steps[position]);
        let at = |time| samples.get(&(Field::GlobalAtInstant, time))?.by_place[place];
        // Over a longer step the sun's course is far from a straight line.
        (end - start <= HOUR).then_some((at(start)? + at(end)?) / 2.0)
    })
}

/// When the step that ends at `steps[position]` began, for a field whose window opened at `since`.
pub(super) fn step_start(steps: &[i64], position: usize, since: i64) -> Option<i64> {
    let end = steps[position];
    match position.checked_sub(1) {
        Some(previous) => Some(steps[previous]),
        // The first step counts only if its window is no longer than a step.
        None => (end - since <= steps.get(1).map_or(3 * HOUR, |next| next - end)).then_some(since),
    }
}

/// W/m² between a step and the one before. One rule serves GFS, whose window reopens every six hours,
/// and ICON and ECMWF, whose windows open with the run.
fn mean_radiation(
    samples: &Samples,
    field: Field,
    place: usize,
    steps: &[i64],
    position: usize,
) -> Option<f64> {
    let end = steps[position];
    let sample = samples.get(&(field, end))?;
    let start = step_start(steps, position, sample.since)?;
    let before = if sample.since == start {
        0.0
    } else {
        samples.get(&(field, start)).filter(|earlier| earlier.since == sample.since)?.by_place[place]?
    };
    let joules = sample.by_place[place]? - before;
    (end > start).then(|| joules / (end - start) as f64)
}
