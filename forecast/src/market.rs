//! The market calendar: delivery periods counted from local midnight, and the gates at which they close.

use std::ops::RangeInclusive;

use chrono::{DateTime, Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Timelike, Utc};
use chrono_tz::Tz;
use serde::Serialize;

/// Name of the gate that applies to a period for which the market lists none.
pub const DEFAULT_GATE_NAME: &str = "default";
/// How long before delivery that gate closes.
const DEFAULT_GATE_MINUTES: u32 = 15;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Market {
    pub id: String,
    pub timezone: Tz,
    /// 5, 15, 30 or 60.
    pub period_minutes: u32,
    pub gates: Vec<Gate>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gate {
    pub name: String,
    pub rule: GateRule,
    /// Period numbers as on a 24-hour day, so `49..=96` is noon to midnight on clock-change days too.
    pub periods: Option<RangeInclusive<u32>>,
    /// First market day of delivery to which the gate applies.
    pub valid_from: Option<NaiveDate>,
    /// Last such day, inclusive.
    pub valid_to: Option<NaiveDate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum GateRule {
    Rolling { minutes_before: u32 },
    Daily { local_time: NaiveTime, days_before: u32 },
}

/// A delivery period, `[start, end)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub market_day: NaiveDate,
    /// Counts from 1 at local midnight.
    pub number: u32,
}

impl Period {
    pub fn hours(&self) -> f64 {
        (self.end - self.start).as_seconds_f64() / 3600.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NextGate<'a> {
    pub name: &'a str,
    pub closes_at: DateTime<Utc>,
    /// The first period that it closes.
    pub period: Period,
}

impl Market {
    pub fn period_length(&self) -> TimeDelta {
        TimeDelta::minutes(self.period_minutes.max(1).into())
    }

    /// The period that contains `time`.
    pub fn period_at(&self, time: DateTime<Utc>) -> Period {
        self.locate(time).0
    }

    /// Every period from the one that contains `time` onwards.
    pub fn periods_from(&self, time: DateTime<Utc>) -> impl Iterator<Item = Period> + '_ {
        let length = self.period_length();
        std::iter::successors(Some(self.locate(time)), move |&(last, day_end)| {
            if last.end >= day_end {
                return Some(self.locate(last.end));
            }
            let end = (last.end + length).min(day_end);
            Some((Period { start: last.end, end, number: last.number + 1, ..last }, day_end))
        })
        .map(|(period, _)| period)
    }

    pub fn periods_of_day(&self, day: NaiveDate) -> Vec<Period> {
        self.periods_from(self.midnight(day)).take_while(|period| period.market_day == day).collect()
    }

    /// When a market day begins, and when the next does.
    pub fn day_bounds(&self, day: NaiveDate) -> (DateTime<Utc>, DateTime<Utc>) {
        (self.midnight(day), self.midnight(day.succ_opt().unwrap_or(day)))
    }

    /// The periods of the market day that come before the one that contains `time`.
    pub(crate) fn earlier_in_day(&self, time: DateTime<Utc>) -> impl Iterator<Item = Period> + '_ {
        let day_start = self.midnight(self.period_at(time).market_day);
        self.periods_from(day_start).take_while(move |period| period.end <= time)
    }

    /// The last moment at which `period` can be traded.
    pub fn last_gate(&self, period: &Period) -> DateTime<Utc> {
        let closes = self.gates.iter().filter_map(|gate| self.close(gate, period));
        closes.max().unwrap_or_else(|| default_close(period))
    }

    /// When the gate called `name` closes for `period`; `None` if no gate of that name applies to it.
    pub fn gate_close(&self, name: &str, period: &Period) -> Option<DateTime<Utc>> {
        self.closes(period).filter(|(gate, _)| *gate == name).map(|(_, close)| close).max()
    }

    /// Every name that [`Self::gate_close`] may know, once each.
    pub fn gate_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.gates.iter().map(|gate| &*gate.name).collect();
        let applies_always =
            |gate: &Gate| gate.periods.is_none() && gate.valid_from.is_none() && gate.valid_to.is_none();
        names.extend((!self.gates.iter().any(applies_always)).then_some(DEFAULT_GATE_NAME));
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The first gate that closes strictly after `time`.
    pub fn next_gate(&self, time: DateTime<Utc>) -> Option<NextGate<'_>> {
        self.closes_around(time, time).filter(|gate| gate.closes_at > time).min_by_key(|gate| gate.closes_at)
    }

    /// The gates that close after `after` and by `through`, in order. One that closes many periods comes once.
    pub fn gates_between(&self, after: DateTime<Utc>, through: DateTime<Utc>) -> Vec<NextGate<'_>> {
        let is_between = |gate: &NextGate| after < gate.closes_at && gate.closes_at <= through;
        let mut gates: Vec<_> = self.closes_around(after, through).filter(is_between).collect();
        gates.sort_by_key(|gate| (gate.closes_at, gate.name));
        gates.dedup_by_key(|gate| (gate.closes_at, gate.name));
        gates
    }

    /// The gates of every period that could have one from `first` to two days after `last`.
    fn closes_around(&self, first: DateTime<Utc>, last: DateTime<Utc>) -> impl Iterator<Item = NextGate<'_>> {
        let notice_days = |gate: &Gate| match gate.rule {
            GateRule::Rolling { minutes_before } => minutes_before / (24 * 60) + 1,
            GateRule::Daily { days_before, .. } => days_before,
        };
        let days = self.gates.iter().map(notice_days).max().unwrap_or(0).min(366) + 3;
        let until = last + TimeDelta::days(days.into());
        let periods =
            self.periods_from(first - TimeDelta::days(1)).take_while(move |period| period.start < until);
        periods.flat_map(|period| {
            self.closes(&period).map(move |(name, closes_at)| NextGate { name, closes_at, period })
        })
    }

    fn closes<'a>(&'a self, period: &Period) -> impl Iterator<Item = (&'a str, DateTime<Utc>)> + use<'a> {
        let mut closes: Vec<_> =
            self.gates.iter().filter_map(|gate| Some((&*gate.name, self.close(gate, period)?))).collect();
        if closes.is_empty() {
            closes.push((DEFAULT_GATE_NAME, default_close(period)));
        }
        closes.into_iter()
    }

    fn close(&self, gate: &Gate, period: &Period) -> Option<DateTime<Utc>> {
        let day = period.market_day;
        if gate.valid_from.is_some_and(|first| day < first) || gate.valid_to.is_some_and(|last| day > last) {
            return None;
        }
        if let Some(numbers) = &gate.periods {
            let wall_minutes = period.start.with_timezone(&self.timezone).num_seconds_from_midnight() / 60;
            if !numbers.contains(&(wall_minutes / self.period_minutes.max(1) + 1)) {
                return None;
            }
        }
        Some(match gate.rule {
            GateRule::Rolling { minutes_before } => period.start - TimeDelta::minutes(minutes_before.into()),
            GateRule::Daily { local_time, days_before } => {
                self.first_instant(day.checked_sub_days(Days::new(days_before.into()))?.and_time(local_time))
            }
        })
    }

    /// The period that contains `time`, and the end of its market day.
    fn locate(&self, time: DateTime<Utc>) -> (Period, DateTime<Utc>) {
        let next = |day: NaiveDate| day.succ_opt().unwrap_or(day);
        let mut market_day = time.with_timezone(&self.timezone).date_naive();
        // Where clocks go back across midnight, the repeated minutes belong to the day that has begun.
        if time >= self.midnight(next(market_day)) {
            market_day = next(market_day);
        }
        let (day_start, day_end) = (self.midnight(market_day), self.midnight(next(market_day)));
        let length = self.period_length();
        let index = ((time - day_start).num_seconds() / length.num_seconds()) as i32;
        let start = day_start + length * index;
        (Period { start, end: (start + length).min(day_end), market_day, number: index as u32 + 1 }, day_end)
    }

    fn midnight(&self, day: NaiveDate) -> DateTime<Utc> {
        self.first_instant(day.and_time(NaiveTime::MIN))
    }

    /// When the wall clock first shows `local`, or jumps past it.
    fn first_instant(&self, local: NaiveDateTime) -> DateTime<Utc> {
        (0..=24 * 60)
            .filter_map(|minutes| local.checked_add_signed(TimeDelta::minutes(minutes)))
            .find_map(|shown| self.timezone.from_local_datetime(&shown).earliest())
            .map_or(local.and_utc(), |time| time.to_utc())
    }
}

fn default_close(period: &Period) -> DateTime<Utc> {
    period.start - TimeDelta::minutes(DEFAULT_GATE_MINUTES.into())
}
