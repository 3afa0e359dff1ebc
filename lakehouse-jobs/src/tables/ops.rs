//! What the jobs and gateways did.

use crate::lake::{Blob, Text, Time, table};

table! {
    /// One run of the 5-minute job.
    Run in "ops/runs", key run_id, time started_at..started_at, followed false {
        /// Also on the forecast rows that it wrote.
        run_id: Text,
        /// available-now, once, every or continuous.
        trigger: Text,
        /// ok, failed, or stopped by a signal.
        outcome: Text,
        /// What failed, one problem a line.
        error: Option<Text>,
        /// When it started.
        started_at: Time,
        /// The cut-off of its last forecast.
        issued_at: Option<Time>,
        /// When its first forecast had been committed.
        gold_committed_at: Option<Time>,
        /// The first gate to close after the run started, in any market with a site.
        gate_closes_at: Option<Time>,
        /// gate_closes_at minus gold_committed_at. Below zero, the forecast missed that gate.
        margin_seconds: Option<f64>,
        /// How long it took.
        duration_seconds: f64,
        /// Gateway batches written to bronze.
        batches_landed: i64,
        /// Batches that had landed before, and were only receipted again.
        batches_duplicate: i64,
        /// Messages written to bronze/rejected.
        batches_rejected: i64,
        /// JSON: rows written, by table.
        rows_written: Text,
        /// JSON: rows that failed each quality rule, by rule.
        rule_failures: Text,
        /// JSON: seconds spent, by step.
        step_seconds: Text,
        /// The run was given its time by --now.
        replayed: bool,
    }
}

table! {
    /// One fitted model of a site, or the measured error correlation of a portfolio. The newest is in use.
    Model in "ops/models", key subject_id, time trained_through..trained_through, followed false {
        /// Named by every forecast that was made with it.
        model_id: Text,
        /// The site or portfolio.
        subject_id: Text,
        /// site or portfolio.
        kind: Text,
        /// Nothing later was used, and no earlier forecast uses this model.
        trained_through: Time,
        /// When it was written here.
        created_at: Time,
        /// How it did on held-out data.
        summary: Text,
        /// The weather-to-power model, read on the slow clock only. Null for a portfolio.
        base_model: Option<Blob>,
        /// The short-term correction and quantiles, or a portfolio's correlation.
        correction: Option<Blob>,
    }
}

table! {
    /// The last heartbeat of one gateway.
    Gateway in "ops/gateways", key gateway_id, time sent_at..sent_at, followed false {
        /// The gateway.
        gateway_id: Text,
        /// When it was sent, by the gateway's clock.
        sent_at: Time,
        /// Batches in the spool that had no receipt yet.
        backlog_batches: i64,
        /// How long an outage could last before the spool drops its oldest batches.
        days_of_room: Option<f64>,
        /// synchronized, unverified or doubtful.
        clock: Text,
        /// JSON: the whole heartbeat, with each device's last good read.
        heartbeat: Text,
    }
}
