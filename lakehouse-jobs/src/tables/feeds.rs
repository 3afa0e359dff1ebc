//! How the feeds are doing.

use gatecast_lake::{Text, Time, table};

table! {
    /// The state of one feed, or of one topic that forecasts are published to. A feed's position is not here, but in the commits of bronze/telemetry.
    FeedState in "ops/feeds", key feed_id, time checked_at..checked_at, followed false {
        /// Its id in the config.
        feed_id: Text,
        /// When it was last tried.
        checked_at: Time,
        /// When that last went well.
        succeeded_at: Option<Time>,
        /// The end of the newest interval that it has landed, or the produced_at of the last vintage that it has published.
        newest_at: Option<Time>,
        /// The files, records or vintages that were left. Null where the source cannot tell.
        waiting: Option<i64>,
        /// Why it last failed.
        last_error: Option<Text>,
        /// When. It is failing while this is checked_at.
        last_error_at: Option<Time>,
        /// The last file or record that went to bronze/rejected, and why.
        last_rejection: Option<Text>,
        /// When.
        last_rejection_at: Option<Time>,
        /// The last data that was gone before it could be read.
        last_gap: Option<Text>,
        /// When that was found.
        last_gap_at: Option<Time>,
        /// The recorded_at, in gold/vintages, up to which vintages have been published.
        published_through: Option<Time>,
    }
}

impl FeedState {
    pub(crate) fn new(feed_id: Text, checked_at: Time) -> Self {
        Self {
            feed_id,
            checked_at,
            succeeded_at: None,
            newest_at: None,
            waiting: None,
            last_error: None,
            last_error_at: None,
            last_rejection: None,
            last_rejection_at: None,
            last_gap: None,
            last_gap_at: None,
            published_through: None,
        }
    }

    /// Whether its last try failed.
    pub(crate) fn is_failing(&self) -> bool {
        self.last_error_at == Some(self.checked_at)
    }
}
