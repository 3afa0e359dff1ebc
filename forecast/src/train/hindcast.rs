//! The base vintages that past weather runs would have given.

use chrono::{DateTime, TimeDelta, Utc};

use super::data::{History, TrainingData};
use crate::base::BaseForecaster;
use crate::base::model::BaseModel;
use crate::base::physical::PeriodForecasts;
use crate::baseline::{Series, Step};
use crate::correction::climatology::Climatology;
use crate::detailed_site::DetailedSite;
use crate::market::Market;
use crate::planned::rules::Circumstances;
use crate::time::{HOUR_S, from_unix};
use crate::weather::fields::WeatherRun;
use crate::weather::further::FurtherRun;

/// A vintage is used for issue times up to this long after it, and covers this far past the last of them.
const LONGEST_USE: TimeDelta = TimeDelta::hours(24);
const REACH: TimeDelta = TimeDelta::hours(24);
/// The correction's features read the base a little past the last outcome.
const PAST_THE_END: TimeDelta = TimeDelta::hours(3);
/// Vintages are thinned to about this many periods in all, which bounds time and memory.
const MOST_PERIODS: i64 = 150_000;
/// For that estimate: a day of history, [`REACH`], and half a day of use.
const TYPICAL_VINTAGE_S: i64 = 60 * HOUR_S;
/// Keeps every run of a six-hourly model, but only one of several that arrive together.
const LEAST_SPACING: TimeDelta = TimeDelta::hours(5);

/// The baseline that forecasts issued from `from` to `until` would have corrected. Times are Unix seconds.
pub(super) struct PastBaseline {
    pub from: i64,
    pub until: i64,
    pub series: Series,
}

impl PastBaseline {
    /// The one that a forecast issued `at` would have corrected.
    pub fn in_use(baselines: &[Self], at: i64) -> Option<&Self> {
        baselines[..baselines.partition_point(|baseline| baseline.from <= at)]
            .last()
            .filter(|last| at <= last.until)
    }

    /// One for all of history.
    pub fn of_climatology(data: &TrainingData, climatology: &Climatology) -> [Self; 1] {
        let steps = data.sky.0.iter().map(|step| climatology.step(step.start, step.end, step.baseline.clear));
        [Self { from: data.start, until: data.end, series: Series(steps.collect()) }]
    }
}

/// One vintage before learning, and the issue times that it serves.
struct PastVintage<'a> {
    from: i64,
    until: i64,
    periods: Vec<PeriodForecasts<'a>>,
}

pub(super) struct Hindcast<'a>(Vec<PastVintage<'a>>);

impl<'a> Hindcast<'a> {
    /// Also gives the site's readings, without those in which something held it back.
    pub fn with_data(
        site: &'a DetailedSite,
        market: &'a Market,
        history: &History<'a>,
        further: &[&'a FurtherRun],
        circumstances: &Circumstances,
        now: DateTime<Utc>,
    ) -> (TrainingData<'a>, Self) {
        let mut data = TrainingData::new(site, market, history, circumstances, now);
        let hindcast = Self::new(&data, history.runs, further, now);
        data.drop_shortfalls(hindcast.physical(site));
        (data, hindcast)
    }

    /// Each period by physics alone, from the newest vintage that has it.
    fn physical(&self, site: &DetailedSite) -> Series {
        let (physics, mut steps) = (BaseModel::default(), Vec::<Step>::new());
        for forecasts in self.0.iter().rev().flat_map(|vintage| vintage.periods.iter().rev()) {
            if steps.last().is_none_or(|later| forecasts.period.end.timestamp() <= later.start) {
                steps.push(physics.predict(forecasts, site.kind()));
            }
        }
        steps.reverse();
        Series(steps)
    }

    fn new(
        data: &TrainingData<'a>,
        runs: &'a [WeatherRun],
        further: &[&'a FurtherRun],
        now: DateTime<Utc>,
    ) -> Self {
        let (start, end) = (from_unix(data.start), from_unix(data.end));
        let forecaster =
            BaseForecaster::new(data.site, data.market, runs, further, start - LONGEST_USE, end.min(now));
        let periods_each = TYPICAL_VINTAGE_S / data.market.period_length().num_seconds();
        let spacing = ((end - start) / (MOST_PERIODS / periods_each) as i32).max(LEAST_SPACING);
        let mut arrivals = forecaster.arrivals();
        arrivals.dedup_by(|later, kept| *later - *kept < spacing);
        let vintages = arrivals.iter().enumerate().filter_map(|(index, &as_of)| {
            let until = arrivals.get(index + 1).map_or(end, |next| *next).min(as_of + LONGEST_USE);
            (until + REACH > start).then(|| PastVintage {
                from: as_of.timestamp(),
                until: until.timestamp(),
                periods: forecaster.physical(as_of, (until + REACH).min(end + PAST_THE_END)),
            })
        });
        Self(vintages.collect())
    }

    /// Every period of every vintage, in order.
    pub fn periods(&self) -> impl Iterator<Item = &PeriodForecasts<'a>> {
        self.0.iter().flat_map(|vintage| &vintage.periods)
    }

    /// The vintages still in use at or after `since`. `step` is called for each of their periods, in order.
    pub fn baselines(&self, since: i64, mut step: impl FnMut(&PeriodForecasts) -> Step) -> Vec<PastBaseline> {
        let baselines = self.0.iter().filter(|vintage| vintage.until >= since).map(|vintage| {
            let steps = vintage.periods.iter().map(&mut step);
            PastBaseline { from: vintage.from, until: vintage.until, series: Series(steps.collect()) }
        });
        baselines.collect()
    }
}
