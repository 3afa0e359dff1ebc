//! Opening and closing one session, with the server's certificate checked against its pin first.

use std::sync::Arc;
use std::time::Duration;

use opcua::client::{Client, ClientBuilder, Session};
use opcua::crypto::SecurityPolicy;
use opcua::types::{EndpointDescription, MessageSecurityMode, StatusCode};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::subscriber::{NoSubscriber, with_default};

use super::config::SECURITY;
use super::guard::MAX_MESSAGE_BYTES;
use super::transport::GuardedConnector;
use super::{Error, Fingerprint, Server};

const MAX_ARRAY_LENGTH: usize = 100_000;
const MAX_CHUNKS: usize = 1024;
const SESSION_TIMEOUT_MS: u32 = 60_000;
const CHANNEL_LIFETIME_MS: u32 = 3_600_000;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// Endpoints, channel, session and activation.
const REQUESTS_TO_CONNECT: u32 = 4;

pub(super) struct Connection {
    pub session: Arc<Session>,
    event_loop: JoinSet<StatusCode>,
    connector: GuardedConnector,
}

impl Connection {
    /// Runs `work` until it ends or the connection does.
    pub async fn drive<T>(&mut self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let result = tokio::select! {
            result = work => result,
            status = self.event_loop.join_next() => {
                let status = status.and_then(Result::ok).filter(StatusCode::is_bad);
                Err(Error::Closed(status.unwrap_or(StatusCode::BadConnectionClosed)))
            }
        };
        result.map_err(|error| self.connector.explain(error))
    }

    pub async fn close(self) {
        if !self.event_loop.is_empty() {
            let _ = timeout(CLOSE_TIMEOUT, self.session.disconnect()).await;
        }
    }
}

pub(super) async fn connect(server: &Server) -> Result<Connection, Error> {
    if server.security != MessageSecurityMode::None {
        let pki = server.pki.clone();
        tokio::task::spawn_blocking(move || pki.ensure_certificate()).await.unwrap_or(Ok(()))?;
    }
    let opening = timeout(server.timeout * REQUESTS_TO_CONNECT, open(server)).await;
    opening.unwrap_or_else(|_| Err(unreachable(server, "no answer")))
}

async fn open(server: &Server) -> Result<Connection, Error> {
    let (client, connector) = (client(server)?, GuardedConnector::new(&server.url));
    let endpoints =
        match timeout(server.timeout, client.get_server_endpoints_from_url(connector.clone())).await {
            Ok(endpoints) => endpoints.map_err(|error| connector.explain(unreachable(server, error)))?,
            Err(_) => return Err(unreachable(server, "no answer")),
        };
    let endpoint = choose_endpoint(server, &endpoints)?;
    if server.security != MessageSecurityMode::None {
        check_pin(server, Fingerprint::of_first(endpoint.server_certificate.as_ref()))?;
    }

    let (session, events) = client
        .session_builder()
        .with_connector(connector.clone())
        .connect_to_endpoint_directly(endpoint)?
        .user_identity_token(server.identity.clone())
        .build(client.certificate_store().clone())?;
    session.disable_reconnects();
    let mut connection = Connection { session: session.clone(), event_loop: JoinSet::new(), connector };
    connection.event_loop.spawn(events.run());
    match connection.drive(async { Ok(session.wait_for_connection().await) }).await {
        Ok(_) => Ok(connection),
        Err(Error::Closed(status)) => Err(refusal(server, status)),
        Err(error) => Err(error),
    }
}

fn client(server: &Server) -> Result<Client, Error> {
    let builder = ClientBuilder::new()
        .application_name("Gatecast edge")
        .application_uri(server.pki.application_uri())
        .product_uri("urn:gatecast:edge")
        .session_name("Gatecast edge")
        .pki_dir(&server.pki.folder)
        .certificate_path(server.pki.certificate_path())
        .private_key_path(server.pki.key_path())
        // The pin is checked before connecting, and the library then holds the server to that same certificate.
        .trust_server_certs(true)
        .verify_server_certs(false)
        .session_retry_limit(0)
        .recreate_subscriptions(false)
        .ignore_clock_skew(true)
        .session_timeout(SESSION_TIMEOUT_MS)
        .channel_lifetime(CHANNEL_LIFETIME_MS)
        .request_timeout(server.timeout)
        .max_array_length(MAX_ARRAY_LENGTH)
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_chunk_count(MAX_CHUNKS);
    // It logs an error when there is no client certificate, even where none is needed.
    with_default(NoSubscriber::new(), || builder.client())
        .map_err(|problems| unreachable(server, problems.join("; ")))
}

fn choose_endpoint(server: &Server, endpoints: &[EndpointDescription]) -> Result<EndpointDescription, Error> {
    let policy =
        |endpoint: &EndpointDescription| SecurityPolicy::from_uri(endpoint.security_policy_uri.as_ref());
    // In order of preference. The SHA-1 policies are broken, and are not offered.
    let policies = match server.security {
        MessageSecurityMode::None => &[SecurityPolicy::None][..],
        _ => &[
            SecurityPolicy::Basic256Sha256,
            SecurityPolicy::Aes256Sha256RsaPss,
            SecurityPolicy::Aes128Sha256RsaOaep,
        ],
    };
    let offered = |wanted: &SecurityPolicy| {
        endpoints.iter().find(|e| e.security_mode == server.security && policy(e) == *wanted)
    };
    let Some(endpoint) = policies.iter().find_map(offered) else {
        let describe = |endpoint: &EndpointDescription| {
            let mode = SECURITY
                .iter()
                .find(|(_, mode)| *mode == endpoint.security_mode)
                .map_or("invalid", |(word, _)| word);
            format!(
                "{mode} ({})",
                endpoint.security_policy_uri.as_ref().rsplit('#').next().unwrap_or_default()
            )
        };
        return Err(Error::NoEndpoint(endpoints.iter().map(describe).collect::<Vec<_>>().join(", ")));
    };
    // Servers often advertise a host name that only they can resolve.
    Ok(EndpointDescription { endpoint_url: server.url.as_str().into(), ..endpoint.clone() })
}

fn check_pin(server: &Server, fingerprint: Fingerprint) -> Result<(), Error> {
    let pinned = match &server.pinned {
        None => server.pki.pinned(&server.name)?,
        in_config => in_config.clone(),
    };
    match pinned {
        Some(pinned) if pinned == fingerprint => Ok(()),
        Some(_) if server.pinned.is_some() => Err(Error::NotPinned(fingerprint)),
        pinned => Err(Error::Untrusted {
            name: server.name.clone(),
            fingerprint,
            changed: pinned.is_some(),
            config_path: server.config_path.clone(),
        }),
    }
}

fn refusal(server: &Server, status: StatusCode) -> Error {
    match status {
        StatusCode::BadUserAccessDenied
        | StatusCode::BadIdentityTokenInvalid
        | StatusCode::BadIdentityTokenRejected
        | StatusCode::BadUserSignatureInvalid
        | StatusCode::BadSecurityPolicyRejected => Error::LoginRefused(status),
        _ if server.security != MessageSecurityMode::None => {
            Error::ClientRefused { status, certificate: server.pki.certificate_path() }
        }
        _ => Error::Closed(status),
    }
}

fn unreachable(server: &Server, cause: impl ToString) -> Error {
    Error::Unreachable { url: server.url.clone(), cause: cause.to_string() }
}
