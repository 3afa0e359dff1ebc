//! How far behind each feed is, and what last went wrong with it.

use chrono::TimeDelta;
use gatecast_lake::{Filter, Text, Time};
use serde::Serialize;

use super::Status;
use super::read::or_empty;
use crate::Result;
use crate::job::Job;
use crate::tables::FeedState;

const GAP_ALERTS_FOR: TimeDelta = TimeDelta::hours(24);

/// A feed, or a topic that forecasts are published to. The fields are those of `ops/feeds`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FeedStatus {
    pub feed_id: Text,
    /// `folder`, `kafka`, `postgres` or `publish`.
    pub kind: &'static str,
    /// Null until a run has tried it.
    pub checked_at: Option<Time>,
    pub is_failing: bool,
    /// Since the end of the newest interval that it landed, or since the last vintage that it published was produced.
    pub lag_seconds: Option<i64>,
    pub waiting: Option<i64>,
    pub last_error: Option<Text>,
    pub last_error_at: Option<Time>,
    pub last_rejection: Option<Text>,
    pub last_rejection_at: Option<Time>,
}

impl Status {
    pub(super) fn check_feeds(&mut self, job: &Job) -> Result<()> {
        let (config, now) = (job.config, self.checked_at);
        let feeds = config.feeds.iter().map(|feed| (&feed.id, feed.source.kind()));
        let all =
            Vec::from_iter(feeds.chain(config.publishers.iter().map(|publisher| (&publisher.id, "publish"))));
        if all.is_empty() {
            return Ok(());
        }
        let rows = or_empty(job.lake.rows::<FeedState>(&Filter::ALL).map_err(Into::into))?;
        for (id, kind) in all {
            let known = rows.iter().find(|row| row.feed_id == *id);
            let row = known.cloned().unwrap_or_else(|| FeedState::new(id.clone(), now));
            let is_failing = row.is_failing();
            if let Some(error) = row.last_error.as_ref().filter(|_| is_failing) {
                self.alert("feed_failed", id, error.to_string());
            }
            if let Some(gap) = row.last_gap.filter(|_| row.last_gap_at > Some(now - GAP_ALERTS_FOR)) {
                self.alert("feed_gap", id, format!("{gap}; bronze/gaps lists each such loss"));
            }
            self.feeds.push(FeedStatus {
                feed_id: row.feed_id,
                kind,
                checked_at: known.map(|row| row.checked_at),
                is_failing,
                lag_seconds: row.newest_at.map(|newest| (now - newest).num_seconds().max(0)),
                waiting: row.waiting,
                last_error: row.last_error,
                last_error_at: row.last_error_at,
                last_rejection: row.last_rejection,
                last_rejection_at: row.last_rejection_at,
            });
        }
        Ok(())
    }
}
