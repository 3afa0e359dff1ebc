//! For a file that stamps radiation, and other fields that cover a step, at the step's start. Records hold such
//! fields at the step's end, so each row is split: its instants stay, and the rest joins the next step's instants.

use std::{collections::BTreeMap, sync::Arc};

use chrono::{DateTime, TimeDelta, Utc};

use crate::{
    Extras, WeatherField, WeatherStep, WeatherValues, error::Cause, left_out::LeftOut, weather_field::Timing,
};

const MAX_WAITING: usize = 750_000;

type StepKey = (Arc<str>, Arc<str>, DateTime<Utc>, DateTime<Utc>);

pub(super) struct Restamp {
    step: TimeDelta,
    /// Only further fields move. They may not add a row, lose one or stop the file.
    keeps_rows: bool,
    /// Halves that have not met their other half yet.
    waiting: BTreeMap<StepKey, (Timing, WeatherStep)>,
}

impl Restamp {
    pub fn new(step: TimeDelta, keeps_rows: bool) -> Self {
        Self { step, keeps_rows, waiting: BTreeMap::new() }
    }

    /// Adds the records that this row completes to `ready`.
    pub fn add(
        &mut self,
        weather: WeatherStep,
        ready: &mut Vec<WeatherStep>,
        left_out: &mut LeftOut,
    ) -> Result<(), Cause> {
        if self.waiting.len() > MAX_WAITING {
            if !self.keeps_rows {
                return Err(Cause::TooDisordered(MAX_WAITING));
            }
            ready.extend(self.drain(left_out));
        }
        let only = |timing| {
            WeatherValues::from_fn(|field| {
                weather.values[field].filter(|_| field.definition().timing == timing)
            })
        };
        let (instants, over_step) = (only(Timing::Instant), only(Timing::OverStep));
        let moved = WeatherStep {
            site_id: weather.site_id.clone(),
            model: weather.model.clone(),
            valid_at: weather.valid_at + self.step,
            values: over_step,
            extras: Extras::default(),
            ..weather
        };
        ready.extend(self.pair(Timing::Instant, WeatherStep { values: instants, ..weather }));
        ready.extend(self.pair(Timing::OverStep, moved));
        Ok(())
    }

    /// The halves that found no other half.
    pub fn drain(&mut self, left_out: &mut LeftOut) -> impl Iterator<Item = WeatherStep> {
        let keeps_rows = self.keeps_rows;
        std::mem::take(&mut self.waiting).into_values().filter_map(move |(timing, half)| {
            if timing == Timing::Instant || !keeps_rows {
                return Some(half);
            }
            for field in WeatherField::further().filter(|&field| half.values[field].is_some()) {
                left_out.add(field.name(), || {
                    format!("for the step that ends at {:?}, since the run has no row then", half.valid_at)
                });
            }
            None
        })
    }

    /// Joins a half to its other half, or keeps it until that comes.
    fn pair(&mut self, timing: Timing, half: WeatherStep) -> Option<WeatherStep> {
        let key = (half.site_id.clone(), half.model.clone(), half.init_at, half.valid_at);
        let (instants, over_step) = match (timing, self.waiting.remove(&key)) {
            (Timing::Instant, Some((Timing::OverStep, other))) => (half, other),
            (Timing::OverStep, Some((Timing::Instant, other))) => (other, half),
            (_, repeated) => {
                self.waiting.insert(key, (timing, half));
                let is_kept = self.keeps_rows && timing == Timing::Instant;
                return repeated.filter(|_| is_kept).map(|(_, earlier)| earlier);
            }
        };
        let values = WeatherValues::from_fn(|field| instants.values[field].or(over_step.values[field]));
        Some(WeatherStep { values, ..instants })
    }
}
