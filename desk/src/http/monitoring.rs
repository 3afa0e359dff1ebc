//! `/v1/status`, `/metrics`, `/health` and `/ready`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use gatecast_jobs::Job;
use gatecast_jobs::clock::Clock;
use gatecast_jobs::status::Status;
use serde_json::json;

use super::{Answer, Call, Desk, with_type};
use crate::cache::Vintage;
use crate::refusal::Refusal;

/// The status reads the lake, so one reading serves everyone for this long.
const STATUS_KEPT_FOR: Duration = Duration::from_secs(1);

/// The tables' columns that the status gives, as they are or in its alerts.
const SHOWN_COLUMNS: [&str; 14] = [
    "started_at",
    "outcome",
    "error",
    "duration_seconds",
    "margin_seconds",
    "gates_missed",
    "gate_closes_at",
    "gateway_id",
    "backlog_batches",
    "days_of_room",
    "clock",
    "heartbeat",
    "reason",
    "live_share",
];

#[derive(Default)]
pub(super) struct Monitor {
    responses: Mutex<BTreeMap<u16, u64>>,
    status: tokio::sync::Mutex<Option<(Instant, Option<Vintage>, Status)>>,
}

impl Monitor {
    pub(super) fn count(&self, status: StatusCode) {
        *self.responses.lock().unwrap_or_else(PoisonError::into_inner).entry(status.as_u16()).or_default() +=
            1;
    }
}

impl Desk {
    /// The parts of the server that are not working. The log says why.
    pub(super) fn failing(&self) -> Vec<&'static str> {
        let access = self.access();
        let own = [
            ("tokens", !access.knows_revocations()),
            ("config", access.problem.is_some()),
            ("audit", self.journal.problem().is_some()),
        ];
        let own = own.into_iter().filter_map(|(part, is_failing)| is_failing.then_some(part));
        self.cache.contents().problems.keys().copied().chain(own).collect()
    }
}

async fn readers_status(call: &Call) -> Result<Status, Refusal> {
    let Call { desk, reader, .. } = call;
    if let Some(column) = reader.role.mask.iter().find(|column| SHOWN_COLUMNS.contains(column)) {
        return Err(Refusal::forbidden(format!("the status would show {column}, which the role masks")));
    }
    let mut kept = desk.monitor.status.lock().await;
    let vintage = desk.cache.contents().vintage;
    let mut status = match &*kept {
        Some((at, of, status)) if at.elapsed() < STATUS_KEPT_FOR && *of == vintage => status.clone(),
        _ => {
            let clock = if desk.clock.is_replay() { Clock::replaying(desk.clock.now()) } else { Clock::LIVE };
            let config = reader.config.clone();
            let read = move |lake: &_| Ok(gatecast_jobs::status::status(&Job::new(&config, lake, clock))?);
            let status = desk.read_lake(read).await?;
            kept.insert((Instant::now(), vintage, status)).2.clone()
        }
    };
    if reader.role.sites.is_some() {
        status.keep_sites(&reader.config, |id| reader.sees_site(id));
    }
    Ok(status)
}

pub(super) async fn status(call: Call) -> Answer {
    Ok(Json(readers_status(&call).await?).into_response())
}

pub(super) async fn metrics(call: Call) -> Answer {
    let mut text = readers_status(&call).await?.to_prometheus();
    text += "# HELP gatecast_http_responses_total Responses since the server started.\n";
    text += "# TYPE gatecast_http_responses_total counter\n";
    for (status, count) in &*call.desk.monitor.responses.lock().unwrap_or_else(PoisonError::into_inner) {
        writeln!(text, "gatecast_http_responses_total{{status=\"{status}\"}} {count}").ok();
    }
    Ok(with_type("text/plain; version=0.0.4; charset=utf-8", text))
}

pub(super) async fn health(call: Call) -> Answer {
    Ok(verdict(&call.desk.failing()))
}

/// A bad config or a damaged table is the same at every server, so failing for those would leave readers with none.
pub(super) async fn ready(call: Call) -> Answer {
    Ok(verdict(if call.desk.access().knows_revocations() { &[] } else { &["tokens"] }))
}

fn verdict(failing: &[&str]) -> Response {
    let status = if failing.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(json!({"ok": failing.is_empty(), "failing": failing}))).into_response()
}
