//! Prices and a vendor for the demo. Both are made up, and their names say so.

use std::f64::consts::TAU;
use std::fmt::Write;

use anyhow::Result;
use chrono::{TimeDelta, Timelike};
use gatecast_jobs::Config;
use gatecast_jobs::lake::{Filter, Time};
use gatecast_jobs::tables::Weather;
use rand::prelude::*;

use super::samples::{PORTFOLIO, WIND_SITE};
use crate::terminal::to_second;

const CUT_IN_MS: f64 = 3.0;
const RATED_MS: f64 = 12.0;

/// Hourly dual prices, with a morning and an evening peak. Being short costs more than being long, and now and then a
/// great deal more.
pub fn prices(from: Time, to: Time) -> Result<String> {
    let mut random = StdRng::seed_from_u64(2014);
    let mut csv = String::from(
        "market_id,delivery_start,delivery_end,day_ahead_price,imbalance_long_price,imbalance_short_price\n",
    );
    for start in (0..(to - from).num_hours()).map(|hour| from + TimeDelta::hours(hour)) {
        let day_ahead = 45.0
            + 12.0 * (TAU * (f64::from(start.hour()) - 4.0) / 12.0).sin()
            + random.random_range(-5.0..5.0);
        let spike = if random.random_bool(0.03) { 120.0 } else { 0.0 };
        let (long, short) =
            (day_ahead - random.random_range(0.0..16.0), day_ahead + random.random_range(0.0..20.0) + spike);
        let [start, end] = [start, start + TimeDelta::hours(1)].map(to_second);
        writeln!(csv, "fr,{start},{end},{day_ahead:.2},{long:.2},{short:.2}")?;
    }
    Ok(csv)
}

/// What a vendor who knew only the farm's size might send: a textbook power curve, on the same weather.
pub fn vendor_forecasts(config: &Config, from: Time) -> Result<String> {
    let capacity_mw = config.site(WIND_SITE).map_or(0.0, |site| site.spec.capacity_mw);
    let mut steps = config.open_lake()?.read_only().rows::<Weather>(&Filter::ALL)?;
    steps.retain(|step| *step.site_id == *WIND_SITE && step.valid_at >= from.max(step.available_at));
    steps.sort_by_key(|step| (step.available_at, step.valid_at));
    let mut csv = String::from("portfolio_id,issued_at,delivery_start,delivery_end,mean_mw\n");
    for pair in steps.windows(2).filter(|pair| pair[0].available_at == pair[1].available_at) {
        let Some((first_ms, second_ms)) = pair[0].wind_speed_ms.zip(pair[1].wind_speed_ms) else { continue };
        let speed_ms = (first_ms + second_ms) / 2.0;
        let share =
            ((speed_ms.powi(3) - CUT_IN_MS.powi(3)) / (RATED_MS.powi(3) - CUT_IN_MS.powi(3))).clamp(0.0, 1.0);
        let [issued_at, start, end] =
            [pair[0].available_at, pair[0].valid_at, pair[1].valid_at].map(to_second);
        writeln!(csv, "{PORTFOLIO},{issued_at},{start},{end},{:.3}", share * capacity_mw)?;
    }
    Ok(csv)
}
