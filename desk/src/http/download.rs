//! `/delta-sharing/files/{id}`: a shared file, whole or by range.

use std::collections::HashMap;
use std::ops::Range;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::Response;
use futures::{StreamExt, stream};

use super::{Answer, Call, Detail, Query};
use crate::refusal::Refusal;
use crate::sharing::Link;

const CHUNK_BYTES: u64 = 2 << 20;

/// `None` if the request lacks a part of it.
pub(super) fn link<'a>(path: &'a HashMap<String, String>, query: &'a Query) -> Option<Link<'a>> {
    Some(Link {
        id: path.get("id")?,
        expires: query.text("expires")?,
        holder: query.text("holder")?,
        signature: query.text("signature")?,
    })
}

pub(super) async fn file(call: Call) -> Answer {
    let found = call.path.get("id").and_then(|id| call.desk.shared_files.get(id));
    let offered = found.ok_or_else(|| Refusal::not_found("the link has expired: query the table again"))?;
    let size = offered.bytes;
    let mut response =
        Response::builder().header(header::ACCEPT_RANGES, "bytes").extension(Detail(offered.table.into()));
    let mut range = 0..size;
    if let Some(asked) = call.headers.get(header::RANGE) {
        let ranges = asked
            .to_str()
            .ok()
            .and_then(|text| http_range_header::parse_range_header(text).ok()?.validate(size).ok());
        let Some([asked]) = ranges.as_deref() else {
            let message = format!("ask for one range of the file's {size} bytes");
            return Err(Refusal::new(StatusCode::RANGE_NOT_SATISFIABLE, "bad_range", message));
        };
        range = *asked.start()..*asked.end() + 1;
        let described = format!("bytes {}-{}/{size}", asked.start(), asked.end());
        response = response.status(StatusCode::PARTIAL_CONTENT).header(header::CONTENT_RANGE, described);
    }
    let Range { start, end } = range;
    let chunks =
        stream::iter((start..end).step_by(CHUNK_BYTES as usize)).then(move |from| {
            let offered = offered.clone();
            async move {
                tokio::task::spawn_blocking(move || offered.read(from..end.min(from + CHUNK_BYTES))).await?
            }
        });
    (response
        .header(header::CONTENT_LENGTH, end - start)
        .header(header::CONTENT_TYPE, "application/vnd.apache.parquet"))
    .body(Body::from_stream(chunks))
    .map_err(Refusal::failed)
}
