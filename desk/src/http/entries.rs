//! `POST /v1/outages`, `/v1/overrides` and `/v1/trades`, and the page's schedules.

use std::collections::VecDeque;
use std::sync::PoisonError;

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use chrono::NaiveDate;
use gatecast_jobs::config::Subject;
use gatecast_jobs::entries::{self, Author, EnteredRow, Kind};
use gatecast_jobs::lake::{Lake, Row, Text};
use gatecast_jobs::schedule::{self, Request, Schedule};
use gatecast_jobs::tables::{PortfolioForecast, Scheduled};
use gatecast_jobs::{Error, Job};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Answer, Call, Detail};
use crate::access::Reader;
use crate::export::document_of;
use crate::refusal::Refusal;

const EXPORTS_REMEMBERED: usize = 64;
const MAX_KEY_BYTES: usize = 128;

/// What requests write with, one at a time.
pub(super) struct Writer {
    lake: Lake,
    /// The last exports' answers, by their reader and request, so that a repeat records no second revision.
    exports: VecDeque<((Text, Export), Value)>,
}

impl Writer {
    pub(super) fn new(lake: Lake) -> Self {
        Self { lake, exports: VecDeque::new() }
    }
}

impl Call {
    /// A web page cannot send JSON to another site without asking it first.
    fn json<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        if self.media_type() != "application/json" {
            let message = "send `Content-Type: application/json`";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", message));
        }
        serde_json::from_slice(&self.body)
            .map_err(|error| Refusal::bad_request(format!("the body cannot be read: {error}")))
    }

    /// `work` gives the answer, and what the audit should say.
    async fn write(
        self,
        work: impl FnOnce(&Self, &mut Writer) -> Result<(Value, String), Refusal> + Send + 'static,
    ) -> Answer {
        let permit = self.desk.queue_for_commit()?;
        let work = move || {
            let mut writer = self.desk.writer.lock().unwrap_or_else(PoisonError::into_inner);
            writer.lake.refresh();
            writer.lake.forget_bad_files();
            let done = work(&self, &mut writer);
            self.desk.cache.note_entry();
            (done, permit).0
        };
        let (answer, detail) = tokio::task::spawn_blocking(work).await.map_err(Refusal::failed)??;
        let mut response = Json(answer).into_response();
        response.extensions_mut().insert(Detail(detail));
        Ok(response)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rows {
    rows: Vec<EnteredRow>,
}

pub(super) async fn enter(call: Call, kind: Kind) -> Answer {
    call.write(move |call, writer| {
        let (Rows { rows }, reader) = (call.json()?, &call.reader);
        let author = Author {
            name: reader.name(),
            is_unverified: reader.token.is_none(),
            sites: reader.role.sites.as_ref(),
        };
        let job = Job::new(&reader.config, &writer.lake, call.desk.clock.for_job());
        let receipt = entries::enter(&job, kind, &author, &rows)?;
        let detail = format!(
            "{} rows landed, {} repeated: {}",
            receipt.rows_landed,
            receipt.rows_repeated,
            receipt.ids.join(", ")
        );
        Ok((json!(receipt), detail))
    })
    .await
}

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct Export {
    portfolio_id: String,
    day: NaiveDate,
    quantile: String,
    format: String,
    /// The same for a click and its repeats.
    key: String,
}

/// A schedule is made of the forecast's own numbers, so a mask on any of them rules it out.
pub(super) fn gets_schedules(reader: &Reader) -> bool {
    reader.gets_every_column(Scheduled::TABLE) && reader.gets_every_column(PortfolioForecast::TABLE)
}

pub(super) async fn schedule(call: Call) -> Answer {
    call.write(|call, writer| {
        let holder = call.reader.token.as_ref().map_or("".into(), |token| token.token_id.clone());
        let key = (holder, call.json::<Export>()?);
        if key.1.key.len() > MAX_KEY_BYTES {
            return Err(Refusal::bad_request(format!("key is over {MAX_KEY_BYTES} bytes")));
        }
        if let Some((_, answer)) = writer.exports.iter().find(|(known, _)| *known == key) {
            return Ok((answer.clone(), format!("{} again", answer["file_name"])));
        }
        let answer = export(call, &writer.lake, &key.1)?;
        writer.exports.truncate(EXPORTS_REMEMBERED - 1);
        writer.exports.push_front((key, answer.clone()));
        let detail = format!("exported {}", answer["file_name"]);
        Ok((answer, detail))
    })
    .await
}

fn export(call: &Call, lake: &Lake, asked: &Export) -> Result<Value, Refusal> {
    let reader = &call.reader;
    let Subject::Portfolio(portfolio) = reader.subject(&asked.portfolio_id)? else {
        return Err(Refusal::bad_request("only a portfolio has a schedule"));
    };
    if !gets_schedules(reader) {
        return Err(Refusal::forbidden(
            "a schedule needs gold/schedules and gold/portfolio_forecast, with no mask",
        ));
    }
    let bad = |field: &str, problem: &dyn std::fmt::Display| {
        Refusal::bad_request(format!("{field} {problem}")).of_field(field)
    };
    let (format, extension, codes) = match (&*asked.format, &portfolio.ess) {
        ("csv", _) => ("csv", "csv", None),
        ("ess", Some(codes)) => ("ess", "xml", Some(codes)),
        _ => return Err(bad("format", &"must be csv, or ess for a portfolio that has its codes")),
    };
    let quantile = asked.quantile.parse().map_err(|error| bad("quantile", &error))?;
    let request = Request { portfolio, day: asked.day, quantile, format, force: false, dry_run: false };
    let job = Job::new(&reader.config, lake, call.desk.clock.for_job());
    let prepare = |schedule: &Schedule| {
        let document = document_of(&reader.config, portfolio, codes, &schedule.rows)?;
        document.map_err(|cause| Error::Output { path: "the schedule".into(), cause: cause.into() })
    };
    // Periods that are kept from an older export may be of other members.
    if reader.role.sites.is_some() {
        let (trial, _) = schedule::export(&job, &Request { dry_run: true, ..request }, |_| Ok(()))
            .map_err(in_plain_words)?;
        let (rows, totals) = (Scheduled::TABLE.batch(&trial.rows)?, lake.snapshot(PortfolioForecast::TABLE)?);
        if reader.release(Scheduled::TABLE, &rows, Some(&totals))?.num_rows() < rows.num_rows() {
            return Err(Refusal::forbidden("part of that day is from before the portfolio's sites changed"));
        }
    }
    let (schedule, document) = schedule::export(&job, &request, prepare).map_err(in_plain_words)?;
    let revision = schedule.rows.first().map_or(0, |row| row.revision);
    Ok(json!({
        "file_name": format!("{}-{}-revision-{revision}.{extension}", portfolio.id, asked.day),
        "document": String::from_utf8_lossy(&document),
        "revision": revision,
        "warnings": Vec::from_iter(schedule.warnings.iter().chain(&schedule.quantile_reason)),
    }))
}

/// The command's own advice names flags that the page lacks.
fn in_plain_words(error: Error) -> Refusal {
    match error {
        Error::Schedule(schedule::ScheduleError::Stale(_) | schedule::ScheduleError::Ahead(_)) => {
            Refusal::new(StatusCode::CONFLICT, "stale", "the forecast is stale, so no schedule is made of it")
        }
        other => other.into(),
    }
}
