//! Each source's error and cost in each period, and their sums by day, by month and in all.

use std::collections::BTreeSet;

use chrono::{Datelike, NaiveDate};
use gatecast_jobs::lake::Time;
use gatecast_jobs::tables::SourceForecast;
use polars::prelude::*;

use super::candidates::{Candidate, Quantiles};
use super::{Score, Slot};
use crate::frames::sums;
use crate::numbers::counted;

/// Over some periods of one source.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums {
    pub(super) periods: f64,
    periods_priced: f64,
    pub(super) absolute_mw: f64,
    pub(super) signed_mw: f64,
    pub(super) pinball_mw: Option<f64>,
    pub(super) imbalance_mwh: f64,
    pub(super) cost: Option<f64>,
    age_minutes: Option<f64>,
}

impl Sums {
    pub(super) fn score(
        &self,
        candidate: &Candidate,
        (periods_missed, missed): (usize, Vec<[Time; 2]>),
    ) -> Score {
        Score {
            source: candidate.name.clone(),
            periods: self.periods as usize,
            periods_priced: self.periods_priced as usize,
            periods_missed,
            mae_mw: self.absolute_mw / self.periods,
            bias_mw: self.signed_mw / self.periods,
            pinball_mw: self.pinball_mw.map(|sum| sum / self.periods),
            imbalance_mwh: self.imbalance_mwh,
            imbalance_cost: self.cost,
            age_minutes: self.age_minutes.map(|sum| sum / self.periods),
            missed,
        }
    }
}

/// The levels that every source with quantiles has in every period, so that their losses compare. If they share none,
/// Gatecast's seven.
pub(super) fn pinball_percents(candidates: &[Candidate]) -> Vec<u8> {
    let shared = |a: BTreeSet<u8>, b: BTreeSet<u8>| &a & &b;
    let of_candidate = |candidate: &Candidate| {
        let levels = candidate.values.iter().flatten().filter_map(|value| match &value.quantiles {
            Quantiles::Stated(levels) => Some(levels.keys().copied().collect()),
            Quantiles::Own(..) => None,
        });
        levels.reduce(shared).filter(|levels| !levels.is_empty())
    };
    let common =
        candidates.iter().filter_map(of_candidate).reduce(shared).filter(|levels| !levels.is_empty());
    common.map_or(SourceForecast::PERCENTS.to_vec(), Vec::from_iter)
}

/// Says which levels are scored, if they are not the usual ones, and why a source with quantiles has no loss.
pub(super) fn notes_on_pinball(candidates: &[Candidate], percents: &[u8]) -> Vec<String> {
    let levels = Vec::from_iter(percents.iter().map(|percent| format!("q{percent:02}"))).join(", ");
    let without_loss = |candidate: &Candidate| {
        let values = || candidate.values.iter().flatten();
        let has_any =
            values().any(|value| !matches!(&value.quantiles, Quantiles::Stated(all) if all.is_empty()));
        let lacking =
            values().filter(|value| percents.iter().any(|one| value.quantile_mw(*one).is_none())).count();
        (has_any && lacking > 0).then(|| {
            format!(
                "{} has no pinball loss: it lacks some of {levels} for {}.",
                candidate.name,
                counted(lacking, "period")
            )
        })
    };
    let unusual = (percents != SourceForecast::PERCENTS)
        .then(|| format!("Pinball loss is at {levels}, the levels that the sources share."));
    unusual.into_iter().chain(candidates.iter().filter_map(without_loss)).collect()
}

/// A row for each source and slot. Every source has a value for each.
pub(super) fn frame<'a>(
    slots: &[Slot],
    candidates: impl Iterator<Item = &'a Candidate>,
    pinball_percents: &[u8],
) -> PolarsResult<DataFrame> {
    let mut frame = DataFrame::empty();
    for (source, candidate) in (0_i64..).zip(candidates) {
        let pairs = || slots.iter().zip(candidate.values.iter().flatten());
        let surplus_mwh = Vec::from_iter(
            pairs().map(|(slot, value)| (slot.actual.power_mw - value.mean_mw) * slot.period.hours()),
        );
        let pinball = pairs().map(|(slot, value)| {
            let loss = |percent: &u8| {
                let (level, above_mw) =
                    (f64::from(*percent) / 100.0, slot.actual.power_mw - value.quantile_mw(*percent)?);
                Some((level * above_mw).max((level - 1.0) * above_mw))
            };
            Some(pinball_percents.iter().map(loss).sum::<Option<f64>>()? / pinball_percents.len() as f64)
        });
        // A loss over some of the periods would not compare.
        let pinball = pinball
            .collect::<Option<Vec<_>>>()
            .map_or(vec![None; slots.len()], |all| all.into_iter().map(Some).collect());
        let days = |first: fn(NaiveDate) -> NaiveDate| {
            Vec::from_iter(slots.iter().map(|slot| i64::from(first(slot.period.market_day).to_epoch_days())))
        };
        let costs = slots.iter().zip(&surplus_mwh).map(|(slot, mwh)| Some(slot.prices?.imbalance_cost(*mwh)));
        let ages = pairs()
            .map(|(slot, value)| Some((slot.gate_closed_at - value.issued_at?).as_seconds_f64() / 60.0));
        frame.vstack_mut(&df! {
            "source" => vec![source; slots.len()],
            "all" => vec![0_i64; slots.len()],
            "month" => days(|day| day.with_day(1).unwrap_or(day)),
            "day" => days(|day| day),
            "error_mw" => Vec::from_iter(pairs().map(|(slot, value)| value.mean_mw - slot.actual.power_mw)),
            "pinball_mw" => pinball,
            "cost" => Vec::from_iter(costs),
            "age_minutes" => Vec::from_iter(ages),
            "surplus_mwh" => surplus_mwh,
        }?)?;
    }
    Ok(frame)
}

/// By source, and then in order of time.
pub(super) type Groups = Vec<Vec<(NaiveDate, Sums)>>;

/// In all, by month and by day.
pub(super) fn grouped(frame: &DataFrame) -> PolarsResult<[Groups; 3]> {
    let by = |key| -> PolarsResult<Groups> {
        let values = [
            col("error_mw").is_not_null(),
            col("cost").is_not_null(),
            col("error_mw").abs(),
            col("error_mw"),
            col("surplus_mwh").abs(),
            col("pinball_mw"),
            col("cost"),
            col("age_minutes"),
        ];
        let mut groups = Groups::new();
        for ([source, day], [always @ .., pinball_mw, cost, age_minutes]) in
            sums(frame, ["source", key], values)?
        {
            let [periods, periods_priced, absolute_mw, signed_mw, imbalance_mwh] =
                always.map(Option::unwrap_or_default);
            let sums = Sums {
                periods,
                periods_priced,
                absolute_mw,
                signed_mw,
                pinball_mw,
                imbalance_mwh,
                cost,
                age_minutes,
            };
            groups.resize_with(source as usize + 1, Vec::new);
            groups[source as usize].push((NaiveDate::from_epoch_days(day as i32).unwrap_or_default(), sums));
        }
        Ok(groups)
    };
    Ok([by("all")?, by("month")?, by("day")?])
}
