//! Finds history whose clock is off by whole hours, as a wrong zone or summer time leaves it.
//!
//! Both checks keep a few numbers for each month or hour, however many rows they are fed.

use std::{collections::BTreeMap, f64::consts::TAU, fmt};

use chrono::{DateTime, Datelike, Timelike, Utc};
use gatecast_wire::signals::Signal;

use crate::{
    Measurement,
    time::{DAY, HOUR, utc},
};

/// Smaller offsets are within what horizons, interval stamps and weather models cause.
const NOTICEABLE_HOURS: f64 = 0.65;

/// A stretch of history whose stamps are off.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shift {
    /// Positive when the stamps are later than the truth.
    pub hours: i32,
    /// Year and month.
    pub first_month: (i32, u32),
    pub last_month: (i32, u32),
}

impl fmt::Display for Shift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let direction = if self.hours > 0 { "late" } else { "early" };
        let ((year, month), (last_year, last_month)) = (self.first_month, self.last_month);
        write!(f, "about {} h {direction} in {year}-{month:02}", self.hours.abs())?;
        if self.last_month != self.first_month {
            write!(f, " to {last_year}-{last_month:02}")?;
        }
        Ok(())
    }
}

/// Joins neighbouring stretches that are off by the same number of hours.
fn shifts(offsets: impl Iterator<Item = (Month, Month, f64)>) -> Vec<Shift> {
    let mut shifts: Vec<Shift> = Vec::new();
    for (first_month, last_month, offset) in offsets {
        let hours = if offset.abs() < NOTICEABLE_HOURS { 0 } else { offset.round() as i32 };
        match shifts.last_mut() {
            Some(last) if last.hours == hours => last.last_month = last_month,
            _ => shifts.push(Shift { hours, first_month, last_month }),
        }
    }
    shifts.retain(|shift| shift.hours != 0);
    shifts
}

fn middle(row: &Measurement) -> DateTime<Utc> {
    row.interval_start + (row.interval_end - row.interval_start) / 2
}

/// Compares the middle of a solar site's producing hours with solar noon.
///
/// Panels see daylight from sunrise to sunset whichever way they face, so this holds where the peak would not.
#[derive(Debug, Clone, Default)]
pub struct SolarNoon(BTreeMap<(i32, u32), Daylight>);

#[derive(Debug, Clone, Default)]
struct Daylight {
    /// Producing intervals as unit vectors on a 24-hour dial that has Greenwich solar noon at zero.
    sum: (f64, f64),
    intervals: f64,
    /// One bit for each day of the month.
    days: u32,
}

impl SolarNoon {
    pub fn add_measurement(&mut self, row: &Measurement, capacity_kw: f64) {
        if row.values[Signal::PowerKw].is_none_or(|power| power <= 0.002 * capacity_kw) {
            return;
        }
        let time = middle(row);
        // The equation of time, to about a minute.
        let season = TAU * (f64::from(time.ordinal()) - 81.0) / 364.0;
        let sun_ahead_s = 60.0 * (9.87 * (2.0 * season).sin() - 7.53 * season.cos() - 1.5 * season.sin());
        let angle = TAU * ((f64::from(time.num_seconds_from_midnight()) + sun_ahead_s) / DAY as f64 - 0.5);
        let month = self.0.entry((time.year(), time.month())).or_default();
        month.sum = (month.sum.0 + angle.cos(), month.sum.1 + angle.sin());
        month.intervals += 1.0;
        month.days |= 1 << time.day0();
    }

    /// Judges each month that has output on five days or more.
    pub fn shifts(&self, longitude: f64) -> Vec<Shift> {
        shifts(self.judged().map(|(&key, month)| {
            let hours = 24.0 * month.sum.1.atan2(month.sum.0) / TAU + longitude / 15.0;
            (key, key, (hours + 12.0).rem_euclid(24.0) - 12.0)
        }))
    }

    /// Whether a month could be judged, and none is shifted.
    pub fn is_on_time(&self, longitude: f64) -> bool {
        self.judged().next().is_some() && self.shifts(longitude).is_empty()
    }

    fn judged(&self) -> impl Iterator<Item = (&(i32, u32), &Daylight)> {
        let has_nights = |month: &Daylight| month.sum.0.hypot(month.sum.1) > 0.15 * month.intervals;
        self.0.iter().filter(move |(_, month)| month.days.count_ones() >= 5 && has_nights(month))
    }
}

const BLOCK_HOURS: i64 = 256;
const MAX_LAG_HOURS: i64 = 14;
/// Changes over this many hours are compared: wind itself is too persistent to show an hour's lag.
const CHANGE_HOURS: i64 = 3;
const MIN_HOURS: usize = 20 * 24;
const MIN_CORRELATION: f64 = 0.2;
/// A site is taken to have a clock of its own only if that raises its correlation by this much. Terrain and a weather
/// model's timing gave up to 0.08 at the ten farms of GEFCom2014.
const OWN_CLOCK_GAIN: f64 = 0.15;

type Month = (i32, u32);
/// A year, and a number from 0 to 3.
type Quarter = (i32, u32);

/// Hourly means of a wind site's output, or of its forecast wind, to find the lag between the two.
#[derive(Debug, Clone, Default)]
pub struct Hourly(BTreeMap<i64, Box<[(f32, f32); BLOCK_HOURS as usize]>>);

impl Hourly {
    pub fn add_measurement(&mut self, row: &Measurement, capacity_kw: f64) {
        let Some(share) = row.values[Signal::PowerKw]
            .map(|kw| kw / capacity_kw)
            .filter(|share| (-0.1..1.5).contains(share))
        else {
            return;
        };
        // Power goes with the cube of wind speed.
        self.add_wind(middle(row), share.max(0.0).cbrt());
    }

    /// Shares a value between the full hours on either side, so that the means are centred on them.
    pub fn add_wind(&mut self, time: DateTime<Utc>, value: f64) {
        let (hour, past) = (time.timestamp() / HOUR, (time.timestamp() % HOUR) as f32 / HOUR as f32);
        for (hour, weight) in [(hour, 1.0 - past), (hour + 1, past)] {
            let block =
                self.0.entry(hour.div_euclid(BLOCK_HOURS)).or_insert_with(|| Box::new([(0.0, 0.0); _]));
            let (sum, weights) = &mut block[hour.rem_euclid(BLOCK_HOURS) as usize];
            (*sum, *weights) = (*sum + value as f32 * weight, *weights + weight);
        }
    }

    fn mean(&self, hour: i64) -> Option<f64> {
        let (sum, weights) =
            self.0.get(&hour.div_euclid(BLOCK_HOURS))?[hour.rem_euclid(BLOCK_HOURS) as usize];
        (weights > 0.0).then(|| f64::from(sum / weights))
    }

    fn change(&self, hour: i64) -> Option<f64> {
        Some(self.mean(hour)? - self.mean(hour - CHANGE_HOURS)?)
    }

    /// Judges each calendar quarter in which this output and `weather` share twenty days or more.
    pub fn shifts_against(&self, weather: &Self) -> Vec<Shift> {
        Self::shifts_on_one_clock(&[(self, weather)]).concat()
    }

    /// The shifts of each output against its weather, for sites that were stamped by one clock, as those of one file
    /// are. A site's wind may come hours before or after a model's, but all sites' winds do not.
    #[doc(hidden)]
    pub fn shifts_on_one_clock(sites: &[(&Self, &Self)]) -> Vec<Vec<Shift>> {
        let sites: Vec<_> = sites.iter().map(|(output, weather)| output.quarters_against(weather)).collect();
        let mut by_quarter = BTreeMap::<Quarter, Vec<&Correlations>>::new();
        for judged in sites.iter().flatten() {
            by_quarter.entry(judged.quarter).or_default().push(&judged.correlations);
        }
        let shared_lags: BTreeMap<_, _> =
            by_quarter.into_iter().map(|(quarter, all)| (quarter, Correlations::mean(&all).peak())).collect();
        let offset = |judged: &JudgedQuarter| {
            let (own_lag, peak) = judged.correlations.peak()?;
            let shared_lag = shared_lags.get(&judged.quarter).copied().flatten().map_or(0.0, |(lag, _)| lag);
            let fits = judged
                .correlations
                .at(shared_lag.round() as i64)
                .is_some_and(|at| peak - at < OWN_CLOCK_GAIN);
            Some((judged.first_month, judged.last_month, if fits { shared_lag } else { own_lag }))
        };
        sites.iter().map(|quarters| shifts(quarters.iter().filter_map(offset))).collect()
    }

    /// The quarters in which this output follows `weather` at some lag.
    fn quarters_against(&self, weather: &Self) -> Vec<JudgedQuarter> {
        let month = |hour: i64| (utc(hour * HOUR).year(), utc(hour * HOUR).month());
        let quarter = |hour: i64| (month(hour).0, (month(hour).1 - 1) / 3);
        let hours = self.0.keys().flat_map(|block| block * BLOCK_HOURS..(block + 1) * BLOCK_HOURS);
        let changes: Vec<(i64, f64)> = hours.filter_map(|hour| Some((hour, self.change(hour)?))).collect();
        let judge = |changes: &[(i64, f64)]| {
            // A stray hour at either end does not name the month.
            let (first, last) = (changes.get(24)?.0, changes.get(changes.len().checked_sub(24)?)?.0);
            let correlations = Correlations::of(changes, weather);
            correlations.peak().filter(|(_, peak)| *peak >= MIN_CORRELATION)?;
            Some(JudgedQuarter {
                quarter: quarter(first),
                first_month: month(first),
                last_month: month(last),
                correlations,
            })
        };
        changes.chunk_by(|a, b| quarter(a.0) == quarter(b.0)).filter_map(judge).collect()
    }
}

struct JudgedQuarter {
    quarter: Quarter,
    first_month: Month,
    last_month: Month,
    correlations: Correlations,
}

/// Of changes in output with changes in the wind, by the hours that output lags. Lags with too few pairs are absent.
struct Correlations(BTreeMap<i64, f64>);

impl Correlations {
    /// One lag more than can be a peak is needed on each side.
    fn by_lag(correlation: impl Fn(i64) -> Option<f64>) -> Self {
        Self(
            (-MAX_LAG_HOURS - 1..=MAX_LAG_HOURS + 1)
                .filter_map(|lag| Some((lag, correlation(lag)?)))
                .collect(),
        )
    }

    fn of(changes: &[(i64, f64)], weather: &Hourly) -> Self {
        Self::by_lag(|lag| {
            let pairs =
                changes.iter().filter_map(|&(hour, output)| Some((output, weather.change(hour - lag)?)));
            let (count, xy, xx, yy) = pairs.fold((0, 0.0, 0.0, 0.0), |(n, xy, xx, yy), (x, y)| {
                (n + 1, xy + x * y, xx + x * x, yy + y * y)
            });
            (count >= MIN_HOURS && xx * yy > 0.0).then(|| xy / f64::sqrt(xx * yy))
        })
    }

    fn mean(all: &[&Self]) -> Self {
        Self::by_lag(|lag| {
            let known: Vec<f64> = all.iter().filter_map(|one| one.at(lag)).collect();
            (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
        })
    }

    fn at(&self, lag: i64) -> Option<f64> {
        self.0.get(&lag).copied()
    }

    /// The best lag in hours, refined by a parabola through the peak, and its correlation.
    fn peak(&self) -> Option<(f64, f64)> {
        let (&lag, &peak) = self.0.range(-MAX_LAG_HOURS..=MAX_LAG_HOURS).max_by(|a, b| a.1.total_cmp(b.1))?;
        let (before, after) = (self.at(lag - 1)?, self.at(lag + 1)?);
        let lag = lag as f64 + 0.5 * (after - before) / (2.0 * peak - before - after);
        lag.is_finite().then_some((lag, peak))
    }
}
