//! What the jobs and gateways did.

use gatecast_lake::{Blob, Text, Time, table};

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
        /// Gates that closed since the vintage before, while the forecast was stale or this run had yet to commit.
        gates_missed: i64,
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
        /// The weather-to-power model, read only to make the base forecast. Null for a portfolio.
        base_model: Option<Blob>,
        /// The short-term correction and quantiles, or a portfolio's correlation.
        correction: Option<Blob>,
        /// JSON: the ids of the other sites whose weather base_model reads. Null if there are none.
        neighbours: Option<Text>,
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

table! {
    /// One request that a gateway send a span of its batches again.
    Resend in "ops/resends", key gateway_id, time requested_at..requested_at, followed false {
        /// The gateway.
        gateway_id: Text,
        /// Random. The gateway acts on each id once.
        request_id: i64,
        /// When it was made. Runs send it until it is answered, for at most 30 days.
        requested_at: Time,
        /// The start of the time that is asked for.
        span_start: Time,
        /// Its end.
        span_end: Time,
        /// pending; accepted; incomplete if the gateway no longer holds all of the span; or unsupported if it is too old to resend.
        state: Text,
        /// When a run saw the answer.
        answered_at: Option<Time>,
        /// How many batches of the span the gateway held. They come as its backlog.
        batches: Option<i64>,
        /// The first moment of the span for which it no longer held a batch.
        missing_start: Option<Time>,
        /// The last such moment.
        missing_end: Option<Time>,
    }
}

table! {
    /// One read, refusal or change. It holds no secret. Append-only.
    Audit in "ops/audit", key actor, time at..at, followed false {
        /// When, by the true clock.
        at: Time,
        /// The token's name, the operating system's user for a command, or anonymous.
        actor: Text,
        /// The token in ops/tokens, if one was recognised. For the identity provider's, `oidc:` and its subject.
        token_id: Option<Text>,
        /// Its role.
        role: Option<Text>,
        /// The address that the request came from. Null for a command.
        client: Option<Text>,
        /// read, write, export, import, rebuild, repair, policy, token_create or token_revoke.
        action: Text,
        /// The request, or what the command worked on.
        object: Text,
        /// started, ok, refused or failed.
        outcome: Text,
        /// The HTTP status.
        status: Option<i32>,
        /// The reason of a refusal or failure, the vintage that was read, or the new policy.
        detail: Option<Text>,
    }
}

table! {
    /// One access token. No role can read this table.
    Token in "ops/tokens", key token_id, time created_at..created_at, followed false, copied true {
        /// Names it in lists and in ops/audit.
        token_id: Text,
        /// Who holds it.
        name: Text,
        /// The role in the config that says what it may read.
        role: Text,
        /// SHA-256 of the token, which is 244 random bits and is not stored.
        sha256: Text,
        /// When it was made.
        created_at: Time,
        /// When it stops working.
        expires_at: Option<Time>,
        /// When it was revoked.
        revoked_at: Option<Time>,
    }
}

table! {
    /// One file that an import took, by which it is passed over next time. It has landed if its import_id is the table's latest, or another row's after_import_id.
    ImportedFile in "ops/imports", key table_name, time imported_at..imported_at, followed false, copied true {
        /// The table that its rows went to.
        table_name: Text,
        /// That table's Delta id.
        table_id: Text,
        /// SHA-256 of the file and of the settings that it was read with.
        digest: Text,
        /// Where the file was. Null if the first release imported it.
        path: Option<Text>,
        /// Shared by the files of one call.
        import_id: i64,
        /// The import that had landed last when this one began.
        after_import_id: Option<i64>,
        /// The lowest change_id of its rows, where the table has that column.
        first_change_id: Option<i64>,
        /// The highest.
        last_change_id: Option<i64>,
        /// A repair found some of its rows lost, so it can be imported again.
        lost: bool,
        /// When it was written here.
        imported_at: Time,
    }
}
