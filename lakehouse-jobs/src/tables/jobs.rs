//! How the jobs that `gatecast start` schedules are doing.

use gatecast_lake::{Text, Time, table};

table! {
    /// The last try of one job that `gatecast start` schedules.
    JobState in "ops/jobs", key job, time started_at..started_at, followed false {
        /// weather, train or maintain.
        job: Text,
        /// The machine that it ran on.
        host: Text,
        /// When it started.
        started_at: Time,
        /// When it ended, or was found to have died. Null while it runs.
        finished_at: Option<Time>,
        /// running, ok, failed, or stopped by a signal or a change to the config.
        outcome: Text,
        /// What failed when it last finished, one problem a line. Null if nothing did.
        error: Option<Text>,
    }
}
