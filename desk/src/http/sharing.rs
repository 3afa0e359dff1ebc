//! The Delta Sharing protocol, in its Parquet response format. There is one share, whose schemas are the layers.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use gatecast_jobs::config::Role;
use gatecast_jobs::lake::{Lake, Snapshot, TableDef, if_exists};
use gatecast_jobs::tables;
use serde_json::{Value, json};

use super::{Answer, Call, Detail, with_type};
use crate::access::Reader;
use crate::refusal::Refusal;
use crate::sharing::Hints;

const SHARE: &str = "gatecast";

fn names(def: &TableDef) -> (&'static str, &'static str) {
    def.name.split_once('/').unwrap_or_default()
}

/// The role's tables below the request's path. Names in this protocol ignore case.
fn shared(call: &Call) -> Result<Vec<&'static TableDef>, Refusal> {
    let is =
        |key: &str, name: &str| call.path.get(key).is_none_or(|wanted| wanted.eq_ignore_ascii_case(name));
    if !is("share", SHARE) {
        return Err(Refusal::not_found(format!("the only share is {SHARE}")));
    }
    let can_be_filtered =
        |def: &TableDef| !call.reader.role.filters(def) || Role::owner_column(def).is_some();
    let is_asked_for = |def: &TableDef| is("schema", names(def).0) && is("table", names(def).1);
    Ok(tables::ALL
        .into_iter()
        .filter(|def| call.reader.is_granted(def) && can_be_filtered(def) && is_asked_for(def))
        .collect())
}

/// The page of a list that the request asks for. Each item has a key, which is the token of the page that it starts.
fn page(call: &Call, items: impl IntoIterator<Item = (String, Value)>) -> Answer {
    let limit = call.query.text("maxResults").map_or(Ok(usize::MAX), |text| {
        text.parse().map_err(|_| Refusal::bad_request(format!("maxResults is {text:?}; allowed: 0 or more")))
    })?;
    let mut items = items.into_iter().peekable();
    if let Some(token) = call.query.text("pageToken").filter(|token| !token.is_empty()) {
        while items.next_if(|(key, _)| key != token).is_some() {}
        items
            .peek()
            .ok_or_else(|| Refusal::bad_request("pageToken is not of this list: start again without it"))?;
    }
    let mut page = json!({"items": Vec::from_iter(items.by_ref().take(limit).map(|(_, item)| item))});
    if let Some((key, _)) = items.next() {
        page["nextPageToken"] = key.into();
    }
    Ok(Json(page).into_response())
}

pub(super) async fn shares(call: Call) -> Answer {
    page(&call, [(SHARE.to_owned(), json!({"name": SHARE}))])
}

pub(super) async fn share(call: Call) -> Answer {
    shared(&call).map(|_| Json(json!({"share": {"name": SHARE}})).into_response())
}

/// The shared tables, without those that no job has created yet.
async fn existing(call: &Call) -> Result<Vec<(&'static str, &'static str)>, Refusal> {
    let defs = shared(call)?;
    let read = move |lake: &Lake| {
        let found = defs.into_iter().map(|def| Ok(if_exists(lake.snapshot(def))?.map(|_| names(def))));
        found.filter_map(Result::transpose).collect()
    };
    call.desk.read_lake(read).await
}

pub(super) async fn schemas(call: Call) -> Answer {
    let layers: BTreeSet<_> = existing(&call).await?.into_iter().map(|(layer, _)| layer).collect();
    page(&call, layers.into_iter().map(|layer| (layer.to_owned(), json!({"name": layer, "share": SHARE}))))
}

pub(super) async fn tables(call: Call) -> Answer {
    let item =
        |(layer, name)| (format!("{layer}.{name}"), json!({"name": name, "schema": layer, "share": SHARE}));
    page(&call, existing(&call).await?.into_iter().map(item))
}

type Lines = Result<Vec<Value>, Refusal>;

/// Answers with the `lines` about the request's table, and its version.
async fn about_table(
    call: Call,
    lines: impl FnOnce(&Call, &Lake, &'static TableDef, &Arc<Snapshot>) -> Lines + Send + 'static,
) -> Answer {
    let def = shared(&call)?
        .pop()
        .ok_or_else(|| Refusal::forbidden("no table of that name is shared with this reader"))?;
    let desk = call.desk.clone();
    let read = move |lake: &Lake| -> Result<Response, Refusal> {
        let table = if_exists(lake.snapshot(def))?
            .ok_or_else(|| Refusal::not_found("the table does not exist yet"))?;
        let text: String = lines(&call, lake, def, &table)?.iter().map(|line| format!("{line}\n")).collect();
        let mut response = with_type("application/x-ndjson; charset=utf-8", text);
        response.headers_mut().insert("delta-table-version", table.version().into());
        response
            .headers_mut()
            .insert("delta-sharing-capabilities", HeaderValue::from_static("responseformat=parquet"));
        response.extensions_mut().insert(Detail(format!("{} version {}", def.name, table.version())));
        Ok(response)
    };
    desk.read_lake(read).await
}

fn head(reader: &Reader, def: &TableDef, table: &Snapshot) -> Vec<Value> {
    let metadata = json!({
        "id": table.table_id(),
        "name": names(def).1,
        "description": def.comment(),
        "format": {"provider": "parquet"},
        "schemaString": table.schema_json(&reader.role.mask),
        "partitionColumns": [],
        "configuration": {},
    });
    vec![json!({"protocol": {"minReaderVersion": 1}}), json!({"metaData": metadata})]
}

pub(super) async fn version(call: Call) -> Answer {
    about_table(call, |_, _, _, _| Ok(Vec::new())).await
}

pub(super) async fn metadata(call: Call) -> Answer {
    about_table(call, |call, _, def, table| Ok(head(&call.reader, def, table))).await
}

pub(super) async fn query(call: Call) -> Answer {
    let hints = Hints::parse(&call.body)?;
    let host = call.headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let base =
        call.desk.settings.public_url.clone().or_else(|| Some(format!("{}://{}", call.desk.scheme, host?)));
    let base = base.ok_or_else(|| Refusal::bad_request("the request needs a Host header"))?;
    about_table(call, move |call, lake, def, table| {
        let files = call.desk.shared_files.offer(&call.reader, lake, def, table, &hints, &base)?;
        Ok([head(&call.reader, def, table), files].concat())
    })
    .await
}
