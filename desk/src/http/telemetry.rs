//! `POST /v1/telemetry`.

use std::sync::Arc;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use gatecast_jobs::posted::{Body, MAX_ROWS, Posted, Poster, Refused};
use serde_json::json;

use super::{Answer, Call, Detail};
use crate::refusal::Refusal;

const REJECTIONS_NAMED: usize = 20;
pub(super) const JSON_TYPES: [&str; 3] = ["application/json", "application/x-ndjson", "application/jsonl"];
pub(super) const CSV_TYPE: &str = "text/csv";

pub(super) async fn post(call: Call) -> Answer {
    let desk = call.desk.clone();
    let permit = desk.queue_for_commit()?;
    // The work holds the permit, since it goes on even if the client hangs up.
    let (posted, _permit) =
        tokio::task::spawn_blocking(move || (read(&call), permit)).await.map_err(Refusal::failed)?;
    let posted = Arc::new(posted?);
    let receipt = desk.inbox.land(posted.clone()).await?;
    let rejected = posted.bad_rows();
    let named =
        rejected.iter().take(REJECTIONS_NAMED).map(|row| json!({"row": row.line, "reason": row.reason}));
    let mut response = Json(json!({
        "readings_landed": receipt.landed,
        "readings_repeated": receipt.repeated,
        "rows_rejected": rejected.len(),
        "rejections": Vec::from_iter(named),
        "warnings": &posted.warnings()[..posted.warnings().len().min(REJECTIONS_NAMED)],
    }))
    .into_response();
    let detail = format!(
        "{} readings landed, {} repeated, {} rows rejected",
        receipt.landed,
        receipt.repeated,
        rejected.len()
    );
    response.extensions_mut().insert(Detail(detail));
    Ok(response)
}

fn read(call: &Call) -> Result<Posted, Refusal> {
    let text = |name| call.headers.get(name).and_then(|value| value.to_str().ok());
    // A web page can send neither type to another site without asking it first.
    let body = match call.media_type().as_str() {
        CSV_TYPE => Some(Body::Csv(&call.body)),
        other => JSON_TYPES.contains(&other).then_some(Body::Json(&call.body)),
    };
    let is_plain = text(header::CONTENT_ENCODING.as_str()).is_none_or(|encoding| encoding == "identity");
    let body = body.filter(|_| is_plain).ok_or_else(|| {
        let message = "send `Content-Type: application/json` or `text/csv`, with no Content-Encoding";
        Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", message)
    })?;
    let poster = Poster {
        name: call.reader.name(),
        sites: call.reader.role.sites.as_ref(),
        profile: call.query.text("profile"),
        idempotency_key: text("idempotency-key"),
    };
    Posted::read(&call.reader.config, &poster, body).map_err(|refused| match refused {
        Refused::BadInput(message) => Refusal::bad_request(message),
        Refused::NotItsSite(message) => Refusal::forbidden(message),
        Refused::TooManyRows => Refusal::too_large(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the limit is {MAX_ROWS} rows a request"),
        ),
    })
}
