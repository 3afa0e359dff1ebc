//! A site's usual output by hour of the day, which is the baseline where there is no weather.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::baseline::{Baseline, Series, Step};
use crate::detailed_site::DetailedSite;
use crate::market::Market;
use crate::plant::kind::PlantKind;
use crate::time::hour_of_day;

/// In shares of clear-sky power, which for wind is the capacity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Climatology {
    /// By hour of the UTC day.
    pub by_hour: [f32; 24],
    /// The mean absolute deviation from that.
    pub spread: f32,
}

impl Climatology {
    pub fn untrained(kind: PlantKind) -> Self {
        Self { by_hour: [kind.tuning().default_output; 24], spread: kind.tuning().default_deviation }
    }

    pub fn is_valid(&self) -> bool {
        self.by_hour.iter().chain([&self.spread]).all(|value| value.is_finite())
    }

    /// Every period that overlaps `from` to `until`.
    pub fn series(
        &self,
        site: &DetailedSite,
        market: &Market,
        from: DateTime<Utc>,
        until: DateTime<Utc>,
    ) -> Series {
        let periods = market.periods_from(from).take_while(|period| period.start < until);
        let steps = periods.map(|period| {
            let (start, end) = (period.start.timestamp(), period.end.timestamp());
            self.step(start, end, site.clear_power(start, end))
        });
        Series(steps.collect())
    }

    pub fn step(&self, start: i64, end: i64, clear: f64) -> Step {
        let base = (clear * f64::from(self.by_hour[hour_of_day(start)])).clamp(0.0, 1.0);
        let spread = clear * f64::from(self.spread);
        Step::new(start, end, Baseline { base, physical: base, clear, spread })
    }
}
