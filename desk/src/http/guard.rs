//! What every request goes through: limits, the route's rule, its handler, and then the audit.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use gatecast_jobs::audit::Event;
use gatecast_jobs::config::Writable;
use gatecast_jobs::tables::Token;
use governor::{DefaultKeyedRateLimiter, Quota};

use super::routes::{Route, Rule};
use super::{Answer, Call, Desk, Detail, Query, download};
use crate::refusal::Refusal;

const MAX_URL_BYTES: usize = 4096;
const MAX_BODY_BYTES: usize = 64 << 10;
const MAX_WRITTEN_BYTES: usize = 4 << 20;
const BODY_WITHIN: Duration = Duration::from_secs(10);
/// No valid request has more parameters than this.
const AUDITED_PARAMETERS: usize = 10;
const AUDITED_CHARS: usize = 256;
const ALWAYS_SENT: [(HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
];

/// Rate limits, by client address.
pub(super) struct Rates {
    requests: DefaultKeyedRateLimiter<IpAddr>,
    /// Requests past the limit are audited once a second, or they would fill the disk.
    floods: DefaultKeyedRateLimiter<IpAddr>,
}

impl Rates {
    pub(super) fn new(per_second: u32) -> Self {
        let limiter = |rate| {
            DefaultKeyedRateLimiter::keyed(Quota::per_second(
                NonZeroU32::new(rate).unwrap_or(NonZeroU32::MIN),
            ))
        };
        Self { requests: limiter(per_second), floods: limiter(1) }
    }

    pub(super) fn forget_idle(&self) {
        self.requests.retain_recent();
        self.floods.retain_recent();
    }
}

pub(super) async fn answer(
    desk: Arc<Desk>,
    route: Option<&'static Route>,
    path: HashMap<String, String>,
    request: Request,
) -> Response {
    let client = request
        .extensions()
        .get::<SocketAddr>()
        .map_or(IpAddr::from([0; 4]), |peer| peer.ip().to_canonical());
    let code_key = if request.uri().path().starts_with("/delta-sharing/") { "errorCode" } else { "error" };
    let (object, action) = (describe(&request), if route.is_some_and(is_write) { "write" } else { "read" });
    let mut token = None;
    let (answer, is_audited) = if desk.rates.requests.check_key(&client).is_ok() {
        let answer = async {
            let (route, call) = admit(&desk, route, path, request, &mut token).await?;
            // An entry lands even if its client hangs up, so it is audited first too. Telemetry comes too often for that.
            if matches!(route.rule, Rule::Write(kind) if kind != Writable::Telemetry) {
                record(&desk, event(None, action, &object, client, token.clone())).await?;
            }
            (route.handler)(call).await
        }
        .await;
        let is_public = answer.is_ok() && route.is_some_and(|route| matches!(route.rule, Rule::Public));
        (answer, !is_public)
    } else {
        let limit = desk.settings.max_requests_per_second;
        let refusal = Refusal::too_many(format!("the limit is {limit} requests a second from one address"));
        (Err(refusal), desk.rates.floods.check_key(&client).is_ok())
    };
    let recorded = if is_audited {
        record(&desk, event(Some(&answer), action, &object, client, token)).await
    } else {
        Ok(())
    };
    let mut response = recorded.and(answer).unwrap_or_else(|refusal| refusal.response(code_key));
    response.headers_mut().extend(ALWAYS_SENT.map(|(name, value)| (name, HeaderValue::from_static(value))));
    desk.monitor.count(response.status());
    response
}

async fn admit(
    desk: &Arc<Desk>,
    route: Option<&'static Route>,
    path: HashMap<String, String>,
    request: Request,
    token: &mut Option<Arc<Token>>,
) -> Result<(&'static Route, Call), Refusal> {
    let (access, (parts, body)) = (desk.access(), request.into_parts());
    if parts.uri.path_and_query().is_some_and(|url| url.as_str().len() > MAX_URL_BYTES) {
        return Err(Refusal::too_large(
            StatusCode::URI_TOO_LONG,
            format!("the limit of a URL is {MAX_URL_BYTES} bytes"),
        ));
    }
    // Guards against DNS rebinding: a web page can point its own name at 127.0.0.1, and read the answers as its own.
    if !access.needs_token && !is_for_loopback(&parts.headers) {
        return Err(Refusal::forbidden(
            "with no access policy, the Host must be localhost or a loopback address",
        ));
    }
    if access.needs_token && !route.is_some_and(|route| matches!(route.rule, Rule::Public)) {
        *token = desk.identify(&access, bearer(&parts.headers)).await?;
    }
    let route =
        route.ok_or_else(|| Refusal::not_found("there is no such route: /openapi.json lists them"))?;
    // The identity provider sends the user back to the page with parameters of its own choosing.
    let query =
        Query::parse(parts.uri.query().filter(|_| route.path != "/").unwrap_or_default(), route.parameters);
    let reader = match route.rule {
        Rule::Public => access.nobody(),
        Rule::Token => access.admit(token.clone())?,
        Rule::Table(def) => {
            access.admit(token.clone()).and_then(|reader| reader.check(def).map(|()| reader))?
        }
        Rule::Write(kind) => {
            let reader = access.admit(token.clone())?;
            if !reader.role.write.contains(&kind) {
                return Err(Refusal::forbidden(format!(
                    "the role {} may not write {}",
                    reader.role.id,
                    kind.name()
                )));
            }
            if !access.needs_token && !is_local_and_direct(&parts.headers) {
                return Err(Refusal::forbidden(
                    "with no access policy, nothing is written for another web page or through a proxy",
                ));
            }
            reader
        }
        Rule::Signed => {
            let link = query.as_ref().ok().and_then(|query| download::link(&path, query));
            desk.shared_files.admit(&access, link, token)?
        }
    };
    if parts.method != route.method && (parts.method != Method::HEAD || route.method != "GET") {
        let message = format!("this route answers only {}", route.method);
        return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message));
    }
    let max_bytes = if is_write(route) { MAX_WRITTEN_BYTES } else { MAX_BODY_BYTES };
    let body = tokio::time::timeout(BODY_WITHIN, axum::body::to_bytes(body, max_bytes)).await;
    let body = body.ok().and_then(Result::ok).ok_or_else(|| {
        let limit = format!("a body must come within {BODY_WITHIN:?}, and its limit is {max_bytes} bytes");
        Refusal::too_large(StatusCode::PAYLOAD_TOO_LARGE, limit)
    })?;
    Ok((route, Call { desk: desk.clone(), reader, path, query: query?, headers: parts.headers, body }))
}

/// The request for the audit. Each part is decoded and cut by itself, so that padding cannot hide what was read.
fn describe(request: &Request) -> String {
    let pairs = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let pairs: Vec<_> = pairs
        .take(AUDITED_PARAMETERS)
        .map(|(name, value)| format!("{}={}", cut(&name), cut(value.trim())))
        .collect();
    let query = if pairs.is_empty() { String::new() } else { format!("?{}", pairs.join("&")) };
    format!("{} {}{query}", cut(request.method().as_str()), cut(request.uri().path()))
}

fn cut(text: &str) -> String {
    text.chars().take(AUDITED_CHARS).collect()
}

fn is_for_loopback(headers: &HeaderMap) -> bool {
    let authority = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    })
}

fn is_write(route: &Route) -> bool {
    matches!(route.rule, Rule::Write(_))
}

/// False for a request that another site's page caused, and for one that a proxy says it passed on.
fn is_local_and_direct(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_own = |origin: &str| origin.split_once("://").map(|(_, host)| host) == text(header::HOST);
    text(header::ORIGIN).is_none_or(is_own)
        && ["forwarded", "x-forwarded-for", "x-real-ip"].iter().all(|name| !headers.contains_key(*name))
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

/// With no `answer`, the request has only started.
fn event(
    answer: Option<&Answer>,
    action: &str,
    object: &str,
    client: IpAddr,
    token: Option<Arc<Token>>,
) -> Event {
    let (status, detail) = match answer {
        None => (None, None),
        Some(Ok(response)) => {
            (Some(response.status()), response.extensions().get::<Detail>().map(|detail| &detail.0))
        }
        Some(Err(refusal)) => (Some(refusal.status), Some(&refusal.message)),
    };
    let outcome = match status {
        None => "started",
        Some(status) if status.is_server_error() => "failed",
        Some(status) if status.is_client_error() => "refused",
        Some(_) => "ok",
    };
    let actor = token.as_ref().map_or_else(|| "anonymous".into(), |token| token.name.clone());
    let event = Event::new(actor, action, object, outcome);
    let mut event = detail.into_iter().fold(event, |event, detail| event.because(&cut(detail)));
    (event.token_id, event.role) = token.map(|token| (token.token_id.clone(), token.role.clone())).unzip();
    (event.client, event.status) =
        (Some(client.to_string().into()), status.map(|status| status.as_u16().into()));
    event
}

async fn record(desk: &Desk, event: Event) -> Result<(), Refusal> {
    let written = async {
        let file = desk.journal.write(&event)?;
        if desk.settings.sync_audit {
            tokio::task::spawn_blocking(move || file.sync_data()).await??;
        }
        Ok(())
    };
    written.await.map_err(|error: std::io::Error| {
        tracing::error!("the audit's journal cannot be written: {error}");
        Refusal::unavailable("the request cannot be audited, and so is not answered")
    })
}
