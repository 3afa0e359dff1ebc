//! Every route, with its access rule. The router and the OpenAPI document are both made from this list.

use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request};
use axum::routing::any;
use futures::future::BoxFuture;
use gatecast_jobs::config::Writable;
use gatecast_jobs::entries::Kind;
use gatecast_jobs::lake::{Row, TableDef};
use gatecast_jobs::tables::{Actual, LatestEnergy, LatestForecast, PortfolioActual, Run};

use super::{
    Answer, Call, Desk, download, entries, events, guard, monitoring, openapi, page, rows, sharing, sign_in,
    telemetry,
};

#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// No token is needed: the answer holds nothing from the lake.
    Public,
    /// Any valid token. Which tables it reads depends on the request, and each is checked as it is released.
    Token,
    /// A token whose role has this table.
    Table(&'static TableDef),
    /// A token whose role may write this.
    Write(Writable),
    /// A link that Delta Sharing gave to a token which is still valid.
    Signed,
}

pub(super) struct Parameter {
    pub(super) name: &'static str,
    /// A JSON Schema type, or `time`.
    pub(super) kind: &'static str,
    pub(super) meaning: &'static str,
}

pub(super) struct Route {
    /// `GET` answers `HEAD` too.
    pub(super) method: &'static str,
    pub(super) path: &'static str,
    pub(super) rule: Rule,
    pub(super) parameters: &'static [Parameter],
    pub(super) summary: &'static str,
    pub(super) handler: fn(Call) -> BoxFuture<'static, Answer>,
}

const fn parameter(name: &'static str, kind: &'static str, meaning: &'static str) -> Parameter {
    Parameter { name, kind, meaning }
}

const SITE: Parameter = parameter("site", "string", "A site's id. Give this or portfolio.");
const PORTFOLIO: Parameter = parameter("portfolio", "string", "A portfolio's id.");
const FROM: Parameter = parameter("from", "time", "Only periods that end after this.");
const TO: Parameter =
    parameter("to", "time", "Only periods that start before this, at most 93 days after from.");
const FORMAT: Parameter =
    parameter("format", "string", "json, csv or arrow. The default follows the Accept header.");
const AS_OF: Parameter = parameter("as_of", "time", "The forecast as a reader could have seen it then.");
const ALLOW_STALE: Parameter = parameter("allow_stale", "boolean", "Answer past stale_after too.");
const ID: Parameter = parameter("id", "string", "A site or portfolio.");
const FOR_THE_PAGE: &str = "For the page alone: any release may change it.";
const PAGING: &[Parameter] = &[
    parameter("maxResults", "integer", "The most items to list. The default is all."),
    parameter("pageToken", "string", "The nextPageToken of the page before."),
];
const SIGNATURE: &[Parameter] = &[
    parameter("expires", "integer", "Part of the link."),
    parameter("holder", "string", "Part of the link."),
    parameter("signature", "string", "Part of the link."),
];

macro_rules! routes {
    ($($method:ident $path:literal, $rule:expr, $parameters:expr, $handler:expr, $summary:expr;)+) => {
        &[$(Route {
            method: stringify!($method),
            path: $path,
            rule: $rule,
            parameters: $parameters,
            summary: $summary,
            handler: |call| Box::pin(($handler)(call)),
        },)+]
    };
}

pub(super) static ROUTES: &[Route] = routes! {
    GET "/v1/forecast", Rule::Token, &[SITE, PORTFOLIO, FROM, TO, AS_OF, ALLOW_STALE, FORMAT], rows::forecast,
        "A site's or portfolio's forecast, in delivery order. 409 when it is stale.";
    GET "/v1/actuals", Rule::Table(Actual::TABLE), &[SITE, PORTFOLIO, FROM, TO, FORMAT], rows::actuals,
        "Measured output, in delivery order: by default, of the last 48 hours.";
    GET "/v1/energy", Rule::Table(LatestEnergy::TABLE), &[SITE, PORTFOLIO, ALLOW_STALE, FORMAT], rows::energy,
        "A site's or portfolio's energy on each market day from today, with quantiles. 409 when it is stale.";
    GET "/v1/portfolio_actuals", Rule::Table(PortfolioActual::TABLE), &[PORTFOLIO, FROM, TO, FORMAT], rows::portfolio_actuals,
        "A portfolio's output, with estimates for sites that are not measured yet: by default, of the last 48 hours.";
    POST "/v1/telemetry", Rule::Write(Writable::Telemetry), &[parameter("profile", "string", "An import profile that maps the columns.")], telemetry::post,
        "Lands rows of telemetry, as JSON or CSV, and answers once they are committed. A retry lands once.";
    POST "/v1/outages", Rule::Write(Writable::Outages), &[], |call| entries::enter(call, Kind::Outages),
        "Enters, amends or cancels outages and limits. All rows are committed, or none. A repeat lands nothing.";
    POST "/v1/overrides", Rule::Write(Writable::Overrides), &[], |call| entries::enter(call, Kind::Overrides),
        "Enters, amends or cancels corrections to the forecast. All rows are committed, or none. A repeat lands nothing.";
    POST "/v1/trades", Rule::Write(Writable::Trades), &[], |call| entries::enter(call, Kind::Trades),
        "Enters, amends or cancels trades. All rows are committed, or none. A repeat lands nothing.";
    GET "/v1/events", Rule::Table(LatestForecast::TABLE), &[], events::events,
        "Server-sent events: a vintage event for each new forecast.";
    GET "/v1/status", Rule::Table(Run::TABLE), &[], monitoring::status,
        "What `gatecast status --json` prints.";
    GET "/metrics", Rule::Table(Run::TABLE), &[], monitoring::metrics,
        "The status and the server's counters, for Prometheus.";
    GET "/health", Rule::Public, &[], monitoring::health,
        "200 while the server follows the lake, and otherwise 503. It says nothing of the forecast's age.";
    GET "/ready", Rule::Public, &[], monitoring::ready,
        "For a load balancer: 503 while the server cannot read its tokens, and so turns every reader away.";
    GET "/openapi.json", Rule::Public, &[], openapi::document, "This document.";

    GET "/", Rule::Public, &[], page::asset, "The page.";
    GET "/page/assets/{name}", Rule::Public, &[], page::asset, "The page's scripts and styles.";
    GET "/page/fleet", Rule::Token, &[], page::fleet, FOR_THE_PAGE;
    GET "/page/subject", Rule::Token, &[ID], page::subject, FOR_THE_PAGE;
    GET "/page/record", Rule::Token, &[ID], page::record, FOR_THE_PAGE;
    GET "/page/explain", Rule::Token, &[ID, parameter("delivery", "time", "Any time in the period.")], page::explain, FOR_THE_PAGE;
    POST "/page/schedule", Rule::Write(Writable::Schedules), &[], entries::schedule, FOR_THE_PAGE;
    GET "/page/provider", Rule::Public, &[], sign_in::provider, FOR_THE_PAGE;
    POST "/page/session", Rule::Public, &[], sign_in::session, FOR_THE_PAGE;

    GET "/delta-sharing/shares", Rule::Token, PAGING, sharing::shares, "Delta Sharing: the one share.";
    GET "/delta-sharing/shares/{share}", Rule::Token, &[], sharing::share, "Delta Sharing: the share.";
    GET "/delta-sharing/shares/{share}/schemas", Rule::Token, PAGING, sharing::schemas,
        "Delta Sharing: the layers in which the role has a table.";
    GET "/delta-sharing/shares/{share}/all-tables", Rule::Token, PAGING, sharing::tables,
        "Delta Sharing: the role's tables.";
    GET "/delta-sharing/shares/{share}/schemas/{schema}/tables", Rule::Token, PAGING, sharing::tables,
        "Delta Sharing: the role's tables in one layer.";
    GET "/delta-sharing/shares/{share}/schemas/{schema}/tables/{table}", Rule::Token, &[], sharing::version,
        "Delta Sharing: the table's version, as older clients ask for it.";
    GET "/delta-sharing/shares/{share}/schemas/{schema}/tables/{table}/version", Rule::Token, &[], sharing::version,
        "Delta Sharing: the table's version.";
    GET "/delta-sharing/shares/{share}/schemas/{schema}/tables/{table}/metadata", Rule::Token, &[], sharing::metadata,
        "Delta Sharing: the table's schema.";
    POST "/delta-sharing/shares/{share}/schemas/{schema}/tables/{table}/query", Rule::Token, &[], sharing::query,
        "Delta Sharing: signed links to the files of the table's current version.";
    GET "/delta-sharing/files/{id}", Rule::Signed, SIGNATURE, download::file,
        "Delta Sharing: a Parquet file, whole or by Range.";
};

pub(super) fn router(desk: &Arc<Desk>) -> Router {
    let guarded = |route: Option<&'static Route>| {
        let desk = desk.clone();
        any(move |path: Result<Path<_>, PathRejection>, request: Request| {
            guard::answer(desk.clone(), route, path.map(|Path(path)| path).unwrap_or_default(), request)
        })
    };
    let routed =
        ROUTES.iter().fold(Router::new(), |router, route| router.route(route.path, guarded(Some(route))));
    routed.fallback_service(guarded(None))
}
