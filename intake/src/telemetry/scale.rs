//! Catches power in the wrong unit, by comparing it with each asset's capacity.

use crate::{error::Cause, table::Column};

/// One asset's power so far.
#[derive(Debug, Clone, Default)]
pub(super) struct Scale {
    pub capacity_kw: f64,
    /// It measures a battery, so power counts whichever way it flows.
    pub is_two_way: bool,
    positive: u64,
    producing: u64,
    consuming: u64,
    far_too_high: u64,
    peak_kw: f64,
    pub peak_line: u64,
}

impl Scale {
    pub fn new(capacity_kw: f64, is_two_way: bool) -> Self {
        Self { capacity_kw, is_two_way, ..Self::default() }
    }

    pub fn add(&mut self, power_kw: f64, line: u64) {
        let power_kw = if self.is_two_way { power_kw.abs() } else { power_kw };
        self.positive += u64::from(power_kw > 0.0);
        self.producing += u64::from(power_kw > 0.01 * self.capacity_kw);
        self.consuming += u64::from(power_kw < -0.05 * self.capacity_kw);
        self.far_too_high += u64::from(power_kw > 3.0 * self.capacity_kw);
        if power_kw > self.peak_kw {
            (self.peak_kw, self.peak_line) = (power_kw, line);
        }
    }

    /// Suggests a meter with the wrong sign. Idle plant draws far less than the 5% of capacity that counts as
    /// consuming.
    pub fn is_mostly_negative(&self) -> bool {
        self.consuming > self.producing
    }

    /// Whether most of the output is far above capacity. Single spikes are left for the check step to flag.
    pub fn is_too_high(&self) -> bool {
        2 * self.far_too_high > self.producing
    }

    /// Whether the peak is what full output would be in a unit 1,000 times as large.
    pub fn is_too_low(&self, rows_needed: u64) -> bool {
        self.positive >= rows_needed && self.peak_kw <= 0.0013 * self.capacity_kw
    }

    pub fn cause(&self, asset: &str, column: Column, header: String, states_unit: bool) -> Cause {
        let overruling = if states_unit { " --trust-units" } else { "" };
        let (quantity, unit) = column.signal.name.split_once('_').unwrap_or_default();
        let hours = if unit.ends_with('h') { "h" } else { "" };
        let (looks, other_unit) = match (self.is_too_high(), unit.trim_end_matches('h')) {
            (true, "mw") => ("1,000 times too high", "kw"),
            (true, _) if quantity == "energy" => ("like Wh, or like a running counter (counter_kwh)", "w"),
            (true, _) => ("1,000 times too high, like W", "w"),
            (false, "w") => ("1,000 times too low", "kw"),
            (false, _) => ("1,000 times too low, like MW", "mw"),
        };
        Cause::Scale {
            asset: asset.to_owned(),
            peak_kw: (self.peak_kw * 1e3).round() / 1e3,
            capacity_kw: self.capacity_kw.round(),
            remedy: format!("--column '{quantity}_{other_unit}{hours}={header}'{overruling}"),
            header,
            looks,
        }
    }
}
