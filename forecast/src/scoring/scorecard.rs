//! Forecasts scored against what was measured, beside persistence and the weather-only forecast.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::errors::Errors;
use crate::math::share;
use crate::measure::actual;
use crate::measure::reading::Output;
use crate::quantiles::{Q10, Q90, Quantiles};
use crate::site::Site;
use crate::vintage::{ForecastRow, Vintage};

/// An actual with less coverage than this is too uncertain to score against.
pub const LEAST_SCORED_COVERAGE: f64 = 0.5;
const BUCKET_STARTS_H: [i64; 6] = [0, 1, 4, 8, 12, 24];
const BUCKET_NAMES: [&str; 6] = ["0-1h", "1-4h", "4-8h", "8-12h", "12-24h", "24h+"];
/// The worst days are judged by the last forecast issued at least this long before delivery.
const DAY_LEAD: TimeDelta = TimeDelta::hours(1);
/// A day's error is averaged over at least this long, so that one bad period cannot make a sparse day the worst.
const SHORTEST_DAY_H: f32 = 8.0;

/// The name of the bucket for a lead (delivery start minus issue time), such as `1-4h`.
pub fn lead_bucket(lead: TimeDelta) -> &'static str {
    BUCKET_NAMES[bucket(lead.num_hours())]
}

fn bucket(lead_h: i64) -> usize {
    BUCKET_STARTS_H.partition_point(|start| *start <= lead_h).saturating_sub(1)
}

#[derive(Clone, Copy)]
pub(super) enum Level {
    Sites,
    Portfolios,
}

impl Level {
    pub const NAMED: [(Self, &str); 2] = [(Self::Sites, "sites"), (Self::Portfolios, "portfolios")];

    /// The capacity, in %, from which [`Errors::add`] takes a band's slack. A portfolio's band is narrow, and needs
    /// slack only where it stops at zero.
    pub fn slack_capacity(self, quantiles: &Quantiles) -> f64 {
        match self {
            Self::Portfolios if quantiles[Q10] != 0.0 => 0.0,
            Self::Sites | Self::Portfolios => 100.0,
        }
    }
}

/// Errors over the same periods, in % of capacity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    pub forecast: Errors,
    /// `base_mw`, cut off at `available_mw`.
    pub weather_only: Errors,
    /// The last measured output, held.
    pub persistence: Errors,
}

impl Scores {
    fn merge(&mut self, other: &Self) {
        self.forecast.merge(&other.forecast);
        self.weather_only.merge(&other.weather_only);
        self.persistence.merge(&other.persistence);
    }
}

/// One period of a day's plot, in % of capacity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct DayPoint {
    lead: TimeDelta,
    pub hour: f32,
    pub length_h: f32,
    pub actual: f32,
    pub mean: f32,
    pub weather_only: f32,
    pub band: [f32; 2],
}

pub(super) type Day = BTreeMap<DateTime<Utc>, DayPoint>;

/// The mean absolute error, spread over at least `least_h` hours.
pub(super) fn day_error(day: &Day, least_h: f32) -> f32 {
    let total: f32 = day.values().map(|point| point.length_h * (point.mean - point.actual).abs()).sum();
    total / day.values().map(|point| point.length_h).sum::<f32>().max(least_h)
}

/// Scores by lead time and by site. Solar counts in daylight only. It prints as a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scorecard {
    pub(super) by_lead_hour: BTreeMap<i64, Scores>,
    pub(super) by_site: BTreeMap<String, Scores>,
    days: BTreeMap<(String, NaiveDate), Day>,
}

impl Scorecard {
    const WORST_DAYS: usize = 6;

    /// Scores the periods of `vintage` that had not begun when it was issued. `outputs` hold the outcomes,
    /// and what came before the issue time. A site's vintages are added in order of issue.
    pub fn add(&mut self, site: &Site, vintage: &Vintage, outputs: &[Output]) {
        self.add_at(Level::Sites, site, vintage, outputs);
    }

    pub(super) fn add_at(&mut self, level: Level, site: &Site, vintage: &Vintage, outputs: &[Output]) {
        let ended = &outputs[..outputs.partition_point(|output| output.end <= vintage.issued_at)];
        let held_mw = ended.iter().rfind(|output| output.known_at <= vintage.issued_at).map(|o| o.power_mw);
        let mut total = Scores::default();
        for row in vintage.rows.iter().filter(|row| row.period.start >= vintage.issued_at) {
            let (start, end) = (row.period.start, row.period.end);
            let Some(outcome) = actual(outputs, start, end).filter(|a| a.coverage >= LEAST_SCORED_COVERAGE)
            else {
                continue;
            };
            if row.base_mw <= 0.0 && site.is_dark(start, end) {
                continue;
            }
            let capacity_mw = site.capacity_at(start);
            let percent = |mw: f64| 100.0 * share(mw, capacity_mw);
            let (measured, weather_only) =
                (percent(outcome.power_mw), percent(row.base_mw.min(row.available_mw)));
            let held = held_mw.map_or(weather_only, percent);
            let mut scores = Scores::default();
            let quantiles = row.quantiles_mw.map(percent);
            scores.forecast.add(measured, percent(row.mean_mw), &quantiles, level.slack_capacity(&quantiles));
            scores.weather_only.add(measured, weather_only, &[weather_only; 7], 100.0);
            scores.persistence.add(measured, held, &[held; 7], 100.0);
            let lead = start - vintage.issued_at;
            self.by_lead_hour.entry(lead.num_hours()).or_default().merge(&scores);
            total.merge(&scores);
            if lead <= DAY_LEAD * 2 {
                let point = DayPoint {
                    lead,
                    hour: (f64::from(row.period.number) - 0.5) as f32 * row.period.hours() as f32,
                    length_h: row.period.hours() as f32,
                    actual: measured as f32,
                    mean: percent(row.mean_mw) as f32,
                    weather_only: weather_only as f32,
                    band: [Q10, Q90].map(|quantile| percent(row.quantiles_mw[quantile]) as f32),
                };
                self.add_to_day(site, row, point);
            }
        }
        self.by_site.entry(site.id.clone()).or_default().merge(&total);
    }

    fn add_to_day(&mut self, site: &Site, row: &ForecastRow, point: DayPoint) {
        let day = self.days.entry((site.id.clone(), row.period.market_day)).or_default();
        let kept = day.entry(row.period.start).or_insert(point);
        if point.lead >= DAY_LEAD {
            *kept = point;
        }
    }

    /// Adds another site's scores, or those of other days.
    pub fn merge(&mut self, other: &Self) {
        for (lead_h, scores) in &other.by_lead_hour {
            self.by_lead_hour.entry(*lead_h).or_default().merge(scores);
        }
        for (site_id, scores) in &other.by_site {
            self.by_site.entry(site_id.clone()).or_default().merge(scores);
        }
        for (key, day) in other.worst_days() {
            self.days.entry(key.clone()).or_default().extend(day);
        }
        self.days = self.worst_days().into_iter().map(|(key, day)| (key.clone(), day.clone())).collect();
    }

    /// The buckets that have scores, nearest first.
    pub fn by_lead(&self) -> Vec<(&'static str, Scores)> {
        let mut buckets = BUCKET_NAMES.map(|name| (name, Scores::default()));
        for (lead_h, scores) in &self.by_lead_hour {
            buckets[bucket(*lead_h)].1.merge(scores);
        }
        buckets.into_iter().filter(|(_, scores)| scores.forecast.count() > 0).collect()
    }

    pub fn total(&self) -> Scores {
        let mut total = Scores::default();
        self.by_lead_hour.values().for_each(|scores| total.merge(scores));
        total
    }

    pub(super) fn worst_days(&self) -> Vec<(&(String, NaiveDate), &Day)> {
        let mut days: Vec<_> =
            self.days.iter().map(|(key, day)| (day_error(day, SHORTEST_DAY_H), key, day)).collect();
        days.sort_by(|a, b| b.0.total_cmp(&a.0));
        days.into_iter().take(Self::WORST_DAYS).map(|(_, key, day)| (key, day)).collect()
    }
}

/// The figures of a table row, as text: periods, then the forecast's five, then two for each reference.
pub(super) fn figures(scores: &Scores) -> [String; 10] {
    let Scores { forecast, weather_only, persistence } = scores;
    [
        forecast.count().to_string(),
        format!("{:.2}", forecast.mae()),
        format!("{:.2}", forecast.rmse()),
        format!("{:+.2}", forecast.bias()),
        format!("{:.2}", forecast.pinball()),
        format!("{:.0}%", 100.0 * forecast.coverage()),
        format!("{:.2}", weather_only.mae()),
        format!("{:.2}", weather_only.rmse()),
        format!("{:.2}", persistence.mae()),
        format!("{:.2}", persistence.rmse()),
    ]
}

pub(super) const HEADINGS: [&str; 10] =
    ["periods", "MAE", "RMSE", "bias", "pinball", "q10-q90", "MAE", "RMSE", "MAE", "RMSE"];

impl fmt::Display for Scorecard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.by_lead_hour.is_empty() {
            return writeln!(f, "No forecast period has a measured outcome to score it against.");
        }
        let line = |name: &str, c: [&str; 10]| {
            format!(
                "{name:<7}{:>9} |{:>7}{:>7}{:>7}{:>9}{:>9} |{:>7}{:>7} |{:>7}{:>7}",
                c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8], c[9]
            )
        };
        writeln!(
            f,
            "{:<16} |{:^39} |{:>14} |{:>14}",
            "% of capacity", "forecast", "weather only", "persistence"
        )?;
        writeln!(f, "{}", line("lead", HEADINGS))?;
        for (name, scores) in self.by_lead().into_iter().chain([("all", self.total())]) {
            writeln!(f, "{}", line(name, figures(&scores).each_ref().map(String::as_str)))?;
        }
        Ok(())
    }
}
