//! What became of the requests to resend.

use chrono::TimeDelta;
use gatecast_lake::{Filter, Text, Time};
use serde::Serialize;

use super::{GatewayStatus, Status, spell};
use crate::Result;
use crate::clock::to_second;
use crate::ingest::broker::resend::{self, ACCEPTED, INCOMPLETE, PENDING, UNSUPPORTED};
use crate::job::Job;
use crate::tables::Resend;

/// How long an answered request stays in the status.
const ANSWER_SHOWN_FOR: TimeDelta = TimeDelta::hours(24);
/// A connected gateway answers the first run after the request.
const ANSWER_EXPECTED_WITHIN: TimeDelta = TimeDelta::hours(1);

/// A request that is pending, or was answered in the last 24 hours.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ResendStatus {
    pub gateway_id: Text,
    pub from: Time,
    pub to: Time,
    pub requested_at: Time,
    /// As in `ops/resends`.
    pub state: Text,
    /// The same in words, with anything that is left to do.
    pub detail: String,
}

impl Status {
    pub(super) fn check_resends(&mut self, job: &Job) {
        let rows = shown(job).unwrap_or_else(|error| {
            self.alert("resend_unanswered", "run", format!("the requests cannot be read: {error}"));
            Vec::new()
        });
        for row in rows {
            let gateway = self.gateways.iter().find(|gateway| gateway.gateway_id == row.gateway_id);
            let (waited, is_known) = (self.checked_at - row.requested_at, gateway.is_some());
            let mut detail = describe(&row, gateway, waited);
            let message = format!("{}: {detail}", between(row.span_start, row.span_end));
            match &*row.state {
                // A site that is only imported lists a gateway which does not exist.
                PENDING if is_known && waited > ANSWER_EXPECTED_WITHIN => {
                    self.alert("resend_unanswered", &row.gateway_id, message);
                }
                INCOMPLETE | UNSUPPORTED => self.alert("resend_incomplete", &row.gateway_id, message),
                _ => {}
            }
            if let Some(advice) =
                resend::lateness_advice(job, row.span_start).filter(|_| row.batches > Some(0))
            {
                detail = format!("{detail}; {advice}");
            }
            let Resend { gateway_id, span_start: from, span_end: to, requested_at, state, .. } = row;
            self.resends.push(ResendStatus { gateway_id, from, to, requested_at, state, detail });
        }
    }
}

fn shown(job: &Job) -> Result<Vec<Resend>> {
    let now = job.clock.now();
    let mut rows = resend::with_answers(job, job.lake.rows(&Filter::ALL)?)?;
    rows.retain(|row| row.is_pending(now) || row.answered_at.is_some_and(|at| now - at < ANSWER_SHOWN_FOR));
    Ok(rows)
}

fn describe(row: &Resend, gateway: Option<&GatewayStatus>, waited: TimeDelta) -> String {
    const TOO_OLD: &str = "too old to resend, and keeps no batch after its receipt";
    let resent = format!("batches put back in its backlog: {}", row.batches.unwrap_or(0));
    let pending = format!("pending for {}", spell(waited.max(TimeDelta::zero())));
    match (&*row.state, row.missing_start.zip(row.missing_end), gateway) {
        (UNSUPPORTED, ..) => {
            format!("the gateway is {TOO_OLD}: import that time from the plant's own records")
        }
        (_, Some((start, end)), _) => format!(
            "the gateway no longer holds all of {}: import that from the plant's own records; {resent}",
            between(start, end)
        ),
        (ACCEPTED, ..) => format!("the gateway holds all of it; {resent}"),
        (.., None) => format!("{pending}; no heartbeat has come from this gateway"),
        (.., Some(gateway)) if gateway.receipted.is_none() => {
            format!("{pending}; by its last heartbeat the gateway is {TOO_OLD}")
        }
        _ => format!("{pending}; each run asks until the gateway answers"),
    }
}

fn between(start: Time, end: Time) -> String {
    [start, end].map(to_second).join(" to ")
}
