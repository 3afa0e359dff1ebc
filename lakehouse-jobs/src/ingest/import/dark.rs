//! Tells a battery behind a solar site's meter from a clock that is off. Both give export in the dark, but a wrong
//! clock also takes output away from one end of the day.

use chrono::TimeDelta;
use gatecast_intake::shift::SolarNoon;
use gatecast_intake::{Measurement, Signal};

use crate::config::Asset;

/// A clock that is off by an hour gives no export this far from daylight.
const TWILIGHT: TimeDelta = TimeDelta::minutes(90);
/// Export in the dark is substantial from this share of all export, and beyond twilight from the second.
const LEAST_DARK_SHARE: f64 = 0.12;
const LEAST_NIGHT_SHARE: f64 = 0.02;
/// A meter is active above this share of capacity, either way.
const ACTIVE_SHARE: f64 = 0.01;
/// With a sound clock, it is active in at least this share of the daylight.
const LEAST_ACTIVE_DAYLIGHT: f64 = 0.6;

/// What one solar site's own meter shows by day and in the dark.
#[derive(Default)]
pub(super) struct DarkExport {
    daytime: SolarNoon,
    daylight_rows: f64,
    active_daylight_rows: f64,
    all_kwh: f64,
    dark_kwh: f64,
    night_kwh: f64,
}

impl DarkExport {
    pub(super) fn add(&mut self, record: &Measurement, meter: Asset) {
        let Some(kw) = record.values[Signal::PowerKw] else { return };
        let (start, end, site) = (record.interval_start, record.interval_end, &meter.site.spec);
        let is_active = kw.abs() > ACTIVE_SHARE * meter.capacity_kw;
        let exported_kwh =
            if is_active { kw.max(0.0) * (end - start).as_seconds_f64() / 3600.0 } else { 0.0 };
        self.all_kwh += exported_kwh;
        if site.sun_is_up(start, end) {
            self.daylight_rows += 1.0;
            self.active_daylight_rows += f64::from(is_active);
            // Charging may turn the meter round.
            let mut either_way = record.clone();
            either_way.values[Signal::PowerKw] = Some(kw.abs());
            self.daytime.add_measurement(&either_way, meter.capacity_kw);
        } else if exported_kwh > 0.0 {
            self.dark_kwh += exported_kwh;
            self.night_kwh +=
                if site.sun_is_up(start - TWILIGHT, end + TWILIGHT) { 0.0 } else { exported_kwh };
        }
    }

    /// `None` unless there is much export in the dark, while the days look right.
    pub(super) fn warning(&self, site_id: &str, longitude: f64) -> Option<String> {
        let is_substantial = self.dark_kwh > LEAST_DARK_SHARE * self.all_kwh
            || self.night_kwh > LEAST_NIGHT_SHARE * self.all_kwh;
        let are_days_right = self.active_daylight_rows >= LEAST_ACTIVE_DAYLIGHT * self.daylight_rows
            && self.daytime.is_on_time(longitude);
        (is_substantial && are_days_right).then(|| {
            format!(
                "{:.0}% of the export of {site_id} is in the dark, while its days look right, so its meter probably \
                 includes a battery. If so, add a [[site]] with kind = \"battery\" and behind = \"{site_id}\"",
                100.0 * self.dark_kwh / self.all_kwh
            )
        })
    }
}
