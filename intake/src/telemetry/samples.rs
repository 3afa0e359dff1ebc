//! Turns samples, taken at any times, into the means of intervals.
//!
//! A sample holds until the next one of its signal, and is weighted by that time. A counter gives the mean power between
//! each two readings. Samples that are already known give the context, so that a series goes on across files and batches.

use std::{collections::BTreeMap, sync::Arc};

use chrono::{DateTime, TimeDelta, Utc};
use gatecast_wire::signals::{Averaging, Signal};

use super::{
    counter::Step,
    glitches::{Glitches, LONGEST_GLITCH},
};
use crate::{
    KnownAssets, Measurement, Profile, SignalValues, Stamp,
    time::{HOUR, MINUTE, utc},
};

/// A file's samples are sorted in memory, at about 60 bytes each.
pub(super) const MAX_SAMPLES: usize = 5_000_000;
const USUAL_INTERVAL_MINUTES: u16 = 5;
const COUNTER_NAME: &str = "counter_kwh";
const SAMPLE_SUFFIX: &str = ".sample";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    Signal(Signal),
    CounterKwh,
}

impl Quantity {
    /// It is never the name of a [`Signal`].
    pub fn name(self) -> String {
        match self {
            Self::Signal(signal) => format!("{}{SAMPLE_SUFFIX}", signal.name()),
            Self::CounterKwh => COUNTER_NAME.into(),
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let signal = name.strip_suffix(SAMPLE_SUFFIX).and_then(Signal::named).map(Self::Signal);
        signal.or((name == COUNTER_NAME).then_some(Self::CounterKwh))
    }

    fn index(self) -> usize {
        if let Self::Signal(signal) = self { signal.index() } else { Signal::COUNT }
    }
}

/// One value at one moment.
#[derive(Debug, Clone, PartialEq)]
pub struct Sample {
    pub asset_id: Arc<str>,
    pub quantity: Quantity,
    pub at: DateTime<Utc>,
    /// `None` begins a gap.
    pub value: Option<f64>,
    pub line: u64,
    is_new: bool,
}

impl Sample {
    pub fn new(
        asset_id: Arc<str>,
        quantity: Quantity,
        at: DateTime<Utc>,
        value: Option<f64>,
        line: u64,
    ) -> Self {
        Self { asset_id, quantity, at, value, line, is_new: true }
    }

    fn time(&self) -> i64 {
        self.at.timestamp()
    }
}

/// A stretch with one value.
struct Piece {
    span: (i64, i64),
    value: Option<f64>,
    line: u64,
}

/// How samples become intervals.
#[derive(Debug, Clone, Copy)]
pub struct Sampling {
    /// `None` where only counters are sampled. Each two of their readings then bound an interval.
    pub(super) hold_seconds: Option<i64>,
    interval_seconds: i64,
    /// A sample is the mean since the one before it.
    holds_back: bool,
    /// More samples will come, so an interval waits until its asset has one from its end or later.
    is_live: bool,
}

impl Sampling {
    pub(super) fn new(profile: &Profile, is_live: bool) -> Self {
        Self {
            hold_seconds: profile.logger.hold.map(|hold| hold.as_secs().cast_signed()),
            interval_seconds: i64::from(
                profile.mapping.interval_minutes.unwrap_or(USUAL_INTERVAL_MINUTES).clamp(1, 60),
            ) * MINUTE,
            holds_back: profile.mapping.stamp == Some(Stamp::End),
            is_live,
        }
    }

    pub(super) fn describe(&self) -> String {
        let (hold, interval) = (self.longest_piece() / MINUTE, self.interval_seconds / MINUTE);
        let side = if self.holds_back { "since the one before" } else { "until the next" };
        format!(
            "each holds {side}, for at most {hold} minutes; weighted by time into {interval}-minute intervals"
        )
    }

    fn longest_piece(&self) -> i64 {
        self.hold_seconds.unwrap_or(HOUR)
    }

    /// How far from a new sample the known ones of its asset matter.
    pub fn reach(&self, quantity: Quantity) -> TimeDelta {
        let glitch = if quantity == Quantity::CounterKwh { LONGEST_GLITCH } else { 0 };
        TimeDelta::seconds(2 * (self.longest_piece() + self.interval_seconds) + glitch)
    }

    /// How far from a new sample an interval has all its own samples among those within [`Self::reach`].
    pub fn sure_reach(&self, quantity: Quantity) -> TimeDelta {
        self.reach(quantity) - TimeDelta::seconds(self.longest_piece() + self.interval_seconds)
    }

    /// What is amiss with a feed's counters, as an import would say. `samples` are as [`Self::intervals`] left them.
    pub fn doubt_of_counters(&self, samples: &[Sample], assets: &KnownAssets) -> Option<String> {
        let doubt = |series: &[Sample]| {
            let (id, steps) = (&series[0].asset_id, series.windows(2).filter(|pair| pair[1].is_new));
            let steps =
                Vec::from_iter(steps.filter_map(|pair| {
                    Some((pair[1].time() - pair[0].time(), pair[1].value? - pair[0].value?))
                }));
            let capacity_kw = assets.get(&**id)?;
            let too_high = steps
                .iter()
                .filter(|(seconds, kwh)| kwh * HOUR as f64 > 10.0 * capacity_kw * *seconds as f64);
            if 2 * too_high.count() > steps.len().max(2) {
                return Some(format!(
                    "the counter of {id} rises over ten times faster than it can; check its unit"
                ));
            }
            let is_sparse = !steps.is_empty()
                && steps.iter().all(|(seconds, _)| *seconds > self.longest_piece() + MINUTE);
            is_sparse.then(|| {
                format!(
                    "the counter readings of {id} are over {} minutes apart, and give no intervals",
                    self.longest_piece() / MINUTE
                )
            })
        };
        let series = samples.chunk_by(|a, b| (&a.asset_id, a.quantity) == (&b.asset_id, b.quantity));
        series.filter(|series| series[0].quantity == Quantity::CounterKwh).find_map(doubt)
    }

    /// Hands out the intervals that the new samples add or may change. Of two samples for one moment the later holds.
    /// `samples` has the known ones first, and from `first_new` on the new.
    pub fn intervals<E>(
        &self,
        samples: &mut Vec<Sample>,
        first_new: usize,
        assets: &KnownAssets,
        mut emit: impl FnMut(Measurement) -> Result<(), E>,
    ) -> Result<(), E> {
        samples.iter_mut().enumerate().for_each(|(index, sample)| sample.is_new = index >= first_new);
        let newest_of_all = samples[first_new..].iter().map(Sample::time).max().unwrap_or(0);
        let place = |sample: &Sample| (sample.quantity.index(), sample.at);
        samples.reverse();
        samples.sort_by(|a, b| (&a.asset_id, place(a)).cmp(&(&b.asset_id, place(b))));
        samples.dedup_by(|a, b| place(a) == place(b) && a.asset_id == b.asset_id);
        for asset in samples.chunk_by(|a, b| a.asset_id == b.asset_id) {
            let Some(asset_from) = self.changed_from(asset) else { continue };
            let asset_id = &asset[0].asset_id;
            let newest =
                asset.iter().map(Sample::time).max().filter(|_| self.is_live).unwrap_or(newest_of_all);
            for series in asset.chunk_by(|a, b| a.quantity == b.quantity) {
                let (signal, pieces, from) = match series[0].quantity {
                    Quantity::CounterKwh => {
                        let (pieces, from) =
                            self.counted(series, assets.get(&**asset_id).copied().unwrap_or(0.0));
                        (Signal::PowerKw, pieces, from)
                    }
                    // A signal with no new sample has held while the asset's others moved on.
                    Quantity::Signal(signal) if self.is_live && !self.holds_back => {
                        (signal, self.held(series, newest), Some(asset_from))
                    }
                    Quantity::Signal(signal) => {
                        (signal, self.held(series, newest), self.changed_from(series))
                    }
                };
                let is_complete = |end: i64| !self.is_live || self.hold_seconds.is_none() || end <= newest;
                for (Piece { span: (start, end), value, line }, coverage) in self.means(signal, pieces) {
                    if from.is_some_and(|from| end > from) && is_complete(end) {
                        let mut values = SignalValues::default();
                        values[signal] = value;
                        let record = Measurement::new(asset_id.clone(), [utc(start), utc(end)], values, line);
                        emit(Measurement { coverage, states_power: signal == Signal::PowerKw, ..record })?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The time of the last known sample before the first new one. `None` if none is new.
    fn changed_from(&self, samples: &[Sample]) -> Option<i64> {
        let first_new = samples.iter().filter(|sample| sample.is_new).map(Sample::time).min()?;
        let before = samples.iter().map(Sample::time).filter(|time| *time < first_new).max();
        Some(before.unwrap_or(first_new).max(first_new - self.longest_piece()))
    }

    fn held(&self, series: &[Sample], newest: i64) -> Vec<Piece> {
        let piece = |(index, sample): (usize, &Sample)| {
            let (time, hold) = (sample.time(), self.longest_piece());
            let span = match self.holds_back {
                true => (series[index.saturating_sub(1)].time().max(time - hold), time),
                false => (time, series.get(index + 1).map_or(newest, Sample::time).min(time + hold)),
            };
            Piece { span, value: sample.value, line: sample.line }
        };
        series.iter().enumerate().map(piece).collect()
    }

    /// The power between a counter's readings, and from when the new ones change it.
    fn counted(&self, series: &[Sample], capacity_kw: f64) -> (Vec<Piece>, Option<i64>) {
        // Without a hold the readings bound the intervals, which are whole minutes.
        let grain = if self.hold_seconds.is_some() { 1 } else { MINUTE };
        let timed = series.iter().filter_map(|sample| {
            Some(((sample.time() + grain / 2) / grain * grain, (sample.value?, sample)))
        });
        let readings = Vec::from_iter(timed.collect::<BTreeMap<_, _>>());
        let steps = readings.windows(2).map(|pair| {
            let [(start, (from_kwh, first)), (end, (to_kwh, second))] = [pair[0], pair[1]];
            (
                Step { asset: 0, span: (start, end), from_kwh, to_kwh, capacity_kw },
                first.is_new || second.is_new,
                (second.line, second.time() - first.time()),
            )
        });
        let mut glitches = Glitches::default();
        steps.clone().for_each(|(step, ..)| glitches.see(step));
        steps.clone().for_each(|(step, ..)| glitches.see_again(step));
        glitches.pair_up();
        let touched = steps.clone().filter(|(_, is_new, _)| *is_new);
        let from = touched.map(|(step, ..)| glitches.around(&step).unwrap_or(step.span).0).min();
        let short = steps.filter(|(step, ..)| step.span.1 - step.span.0 <= self.longest_piece());
        let piece = |(step, _, (line, true_seconds)): (Step, bool, (u64, i64))| {
            // The energy was counted between the readings' true times, and not the rounded ones.
            let is_plain = glitches.around(&step).is_none();
            let scale = if is_plain { (step.span.1 - step.span.0) as f64 / true_seconds as f64 } else { 1.0 };
            Piece { span: step.span, value: glitches.power_kw(&step).map(|kw| kw * scale), line }
        };
        (short.map(piece).collect(), from)
    }

    /// Each interval that a piece reaches into, with the share of it that has a value.
    fn means(&self, signal: Signal, pieces: Vec<Piece>) -> Vec<(Piece, f64)> {
        if self.hold_seconds.is_none() {
            return pieces.into_iter().map(|piece| (piece, 1.0)).collect();
        }
        let (interval, is_circular) =
            (self.interval_seconds, Averaging::of(signal.name()) == Averaging::Circular);
        // By start: the seconds that have a value, its weighted sums, and the last line.
        let mut sums = BTreeMap::<i64, (f64, [f64; 2], u64)>::new();
        for Piece { span: (from, to), value, line } in
            pieces.into_iter().filter(|piece| piece.span.0 < piece.span.1)
        {
            for start in (from - from.rem_euclid(interval)..to).step_by(interval as usize) {
                let (measured, sum, last_line) = sums.entry(start).or_default();
                *last_line = line;
                let Some(value) = value else { continue };
                let seconds = (to.min(start + interval) - from.max(start)) as f64;
                let (x, y) = if is_circular { value.to_radians().sin_cos() } else { (value, 0.0) };
                (*measured, *sum) = (*measured + seconds, [sum[0] + seconds * x, sum[1] + seconds * y]);
            }
        }
        let mean = |(start, (measured, [x, y], line)): (i64, (f64, [f64; 2], u64))| {
            let mean = if is_circular { x.atan2(y).to_degrees().rem_euclid(360.0) } else { x / measured };
            let value = Some(mean).filter(|mean| measured > 0.0 && mean.is_finite());
            (Piece { span: (start, start + interval), value, line }, measured / interval as f64)
        };
        sums.into_iter().map(mean).collect()
    }
}
