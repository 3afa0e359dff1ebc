//! How many of the free service's calls a backfill may spend, so that new runs can still be fetched.
//!
//! A reply states what is left of only one limit, the tightest, which is mostly the minute's. So the hour's and the
//! day's calls are also counted here, from the requests that earlier backfills recorded.

use chrono::{DateTime, TimeDelta, Utc};

use super::http::Quota;
use crate::{ArchiveRequest, time::utc};

/// Each limit's name, the length of its window, and its calls.
const LIMITS: [(&str, TimeDelta, f64); 2] =
    [("day", TimeDelta::days(1), 10_000.0), ("hour", TimeDelta::hours(1), 5_000.0)];
/// Of each limit, for retries, `gatecast check` and whatever else shares the address.
const SPARE_SHARE: f64 = 0.1;

/// What fetching one model's new runs costs.
pub(super) struct LiveCost {
    pub calls_per_run: f64,
    pub update_interval: TimeDelta,
}

struct Window {
    name: &'static str,
    length: TimeDelta,
    ends_at: DateTime<Utc>,
    limit_calls: f64,
    kept_back_calls: f64,
    left_calls: f64,
}

pub(super) struct Allowance {
    windows: [Window; 2],
    /// The archive is the free service, by its address or by the quota in its replies.
    applies: bool,
}

impl Allowance {
    pub fn new(is_free: bool, live: &[LiveCost], earlier: &[ArchiveRequest], now: DateTime<Utc>) -> Self {
        let window = |(name, length, limit_calls): (&'static str, TimeDelta, f64)| {
            let starts_at = utc(now.timestamp() - now.timestamp().rem_euclid(length.num_seconds()));
            let live_calls = live.iter().map(|model| {
                model.calls_per_run
                    * (length.as_seconds_f64() / model.update_interval.as_seconds_f64()).ceil()
            });
            let spent =
                earlier.iter().filter(|request| request.asked_at >= starts_at).map(|request| request.calls);
            Window {
                name,
                length,
                ends_at: starts_at + length,
                limit_calls,
                kept_back_calls: SPARE_SHARE * limit_calls + live_calls.sum::<f64>(),
                left_calls: limit_calls - spent.sum::<f64>(),
            }
        };
        Self { windows: LIMITS.map(window), applies: is_free }
    }

    /// What a backfill may spend in a day, if there is a limit.
    pub fn calls_per_day(&self) -> Option<f64> {
        let [day, _] = &self.windows;
        self.applies.then(|| (day.limit_calls - day.kept_back_calls).max(0.0))
    }

    /// `quota` is what the last reply stated.
    pub fn spend(&mut self, calls: f64, quota: Option<Quota>) {
        self.applies |= quota.is_some();
        for window in &mut self.windows {
            window.left_calls = match quota {
                Some(quota) if quota.window == window.length => quota.left_calls,
                // No other limit has fewer calls left than the one stated.
                Some(quota) => quota.left_calls.max(window.left_calls - calls),
                None => window.left_calls - calls,
            };
        }
    }

    /// Why so many calls may not be spent now, or `None` if they may.
    pub fn refusal(&self, calls: f64) -> Option<String> {
        let is_short = |window: &&Window| self.applies && window.left_calls - calls < window.kept_back_calls;
        let Window { name, ends_at, limit_calls, kept_back_calls, .. } =
            self.windows.iter().find(is_short)?;
        let remedy = if calls + kept_back_calls > *limit_calls {
            "that leaves too few for any past run, so a backfill needs a paid plan or a server of your own"
                .into()
        } else {
            format!("what was fetched is kept, so run it again after {ends_at:?}")
        };
        Some(format!(
            "{kept_back_calls:.0} of the {name}'s {limit_calls} calls are kept for new runs; {remedy}"
        ))
    }
}
