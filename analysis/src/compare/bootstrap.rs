//! How sure a difference between two sources is. Errors and prices last for hours, so whole days are resampled.

use chrono::NaiveDate;
use gatecast_jobs::lake::Text;
use rand::prelude::*;
use serde::Serialize;

use super::candidates::{Candidate, Kind};
use super::scores::Sums;

const RESAMPLES: usize = 4000;
/// Fewer days say too little of how days vary.
pub(super) const LEAST_DAYS: usize = 7;
/// A 90% interval leaves this share out on each side, which is this many standard deviations of a normal distribution.
const TAIL: f64 = 0.05;
const NORMAL_QUANTILE: f64 = 1.644_854;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    ImbalanceCost,
    ImbalanceMwh,
    MaeMw,
    BiasMw,
    PinballMw,
}

impl Measure {
    const ALL: [Self; 5] =
        [Self::ImbalanceCost, Self::ImbalanceMwh, Self::MaeMw, Self::BiasMw, Self::PinballMw];

    fn sum(self, day: &Sums) -> Option<f64> {
        match self {
            Self::ImbalanceCost => day.cost,
            Self::ImbalanceMwh => Some(day.imbalance_mwh),
            Self::MaeMw => Some(day.absolute_mw),
            Self::BiasMw => Some(day.signed_mw),
            Self::PinballMw => day.pinball_mw,
        }
    }

    fn is_total(self) -> bool {
        matches!(self, Self::ImbalanceCost | Self::ImbalanceMwh)
    }
}

/// A measure of `source`, less that of `other`.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub(super) source: Text,
    pub(super) other: Text,
    pub(super) measure: Measure,
    pub(super) difference: f64,
    /// The 90% interval. `None` with too few days.
    pub(super) interval: Option<[f64; 2]>,
    /// The interval lies on one side of zero.
    pub(super) is_clear: bool,
}

type Days<'a> = (&'a Text, &'a [(NaiveDate, Sums)]);

impl Difference {
    /// `None` if either lacks the measure.
    pub(super) fn of(measure: Measure, (source, own): Days, (other, others): Days) -> Option<Self> {
        let day = |((_, own), (_, other)): (&(_, Sums), &(_, Sums))| {
            Some((measure.sum(own)? - measure.sum(other)?, own.periods))
        };
        let days = Vec::from_iter(own.iter().zip(others).filter_map(day));
        let statistic = |days: &mut dyn Iterator<Item = &(f64, f64)>| {
            let (sum, periods) = days.fold((0.0, 0.0), |(sum, periods), day| (sum + day.0, periods + day.1));
            if measure.is_total() { sum } else { sum / periods }
        };
        let difference = (!days.is_empty()).then(|| statistic(&mut days.iter()))?;
        let interval = (days.len() >= LEAST_DAYS).then(|| {
            // Seeded, so that the same data gives the same report.
            let mut random = StdRng::seed_from_u64(0);
            let resample =
                |_| statistic(&mut (0..days.len()).map(|_| &days[random.random_range(0..days.len())]));
            let mut resampled = Vec::from_iter((0..RESAMPLES).map(resample));
            resampled.sort_by(f64::total_cmp);
            let tail = (TAIL * RESAMPLES as f64) as usize;
            [tail, RESAMPLES - 1 - tail]
                .map(|at| difference + widening(days.len()) * (resampled[at] - difference))
        });
        // Two copies of one forecast may differ by rounding.
        let is_clear = interval.is_some_and(|[low, high]| low > 1e-9 || high < -1e-9);
        Some(Self { source: source.clone(), other: other.clone(), measure, difference, interval, is_clear })
    }
}

/// Resampling few days gives too narrow an interval, by as much as a normal distribution is narrower than Student's.
fn widening(days: usize) -> f64 {
    let (freedom, squared) = (days as f64 - 1.0, NORMAL_QUANTILE * NORMAL_QUANTILE);
    let of_student = 1.0
        + (squared + 1.0) / (4.0 * freedom)
        + (5.0 * squared * squared + 16.0 * squared + 3.0) / (96.0 * freedom * freedom);
    of_student * (days as f64 / freedom).sqrt()
}

/// Of the first source against each other, and of each pair that a company might choose between.
pub(super) fn differences(candidates: &[Candidate], by_day: &[Vec<(NaiveDate, Sums)>]) -> Vec<Difference> {
    let days = |at: usize| (&candidates[at].name, &*by_day[at]);
    let pairs = (0..candidates.len())
        .flat_map(|first| (first + 1..candidates.len()).map(move |second| (first, second)));
    let wanted = pairs.filter(|(first, second)| *first == 0 || candidates[*second].kind == Kind::Imported);
    let of_pair = |(first, second)| {
        Measure::ALL.into_iter().filter_map(move |measure| Difference::of(measure, days(first), days(second)))
    };
    wanted.flat_map(of_pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn about_nine_intervals_in_ten_hold_the_true_difference_with_few_days_and_spiky_prices() {
        let (mut random, name) = (StdRng::seed_from_u64(1), Text::from("a"));
        for day_count in [7, 30] {
            let mut is_clear = |_: &usize| {
                let mut day = |_| {
                    let spike = if random.random_bool(0.1) { 5.0 } else { 1.0 };
                    let mut sums = Sums::default();
                    sums.cost = Some(spike * (0..3).map(|_| random.random_range(-1.0..1.0)).sum::<f64>());
                    (NaiveDate::default(), sums)
                };
                let [own, other] = [(); 2].map(|()| Vec::from_iter((0..day_count).map(&mut day)));
                Difference::of(Measure::ImbalanceCost, (&name, &own), (&name, &other)).unwrap().is_clear
            };
            let false_alarms = (0..150).filter(&mut is_clear).count();
            assert!((7..=24).contains(&false_alarms), "{false_alarms} of 150 with {day_count} days");
        }
    }
}
