//! Accepts connections, with their limits, timeouts and TLS.

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{Desk, routes};
use crate::error::ServeError;

/// For a TLS handshake or a request's head. It also closes idle connections.
const HEAD_WITHIN: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 32 << 10;
const FULL: &str = "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\
                    content-type: application/json\r\n\r\n\
                    {\"error\":\"unavailable\",\"message\":\"the server has all the connections of serve.max_connections\"}";

pub(crate) fn tls(certificate: &Path, key: &Path) -> Result<TlsAcceptor, ServeError> {
    fn bad<E: std::error::Error + Send + Sync + 'static>(path: &Path) -> impl Fn(E) -> ServeError {
        |cause| ServeError::Tls { path: path.into(), cause: cause.into() }
    }
    let chain =
        CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect).map_err(bad(certificate))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(bad(key))?;
    let config =
        rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
    Ok(Arc::new(config.map_err(bad(certificate))?).into())
}

pub(crate) async fn listen(
    listener: std::net::TcpListener,
    tls: Option<TlsAcceptor>,
    desk: Arc<Desk>,
    stop: &CancellationToken,
) -> std::io::Result<()> {
    let (listener, router) = (TcpListener::from_std(listener)?, routes::router(&desk));
    let permits = Arc::new(Semaphore::new(desk.settings.max_connections as usize));
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let Ok((stream, peer)) =
            accepted.inspect_err(|error| tracing::warn!("cannot accept a connection: {error}"))
        else {
            tokio::time::sleep(Duration::from_millis(200)).await;
            continue;
        };
        let Ok(permit) = permits.clone().try_acquire_owned() else {
            turn_away(stream, tls.is_none()).ok();
            continue;
        };
        stream.set_nodelay(true).ok();
        let (tls, router) = (tls.clone(), router.clone());
        tokio::spawn(async move {
            let _permit = permit;
            let Some(tls) = tls else { return serve_connection(stream, peer, router).await };
            if let Ok(Ok(stream)) = tokio::time::timeout(HEAD_WITHIN, tls.accept(stream)).await {
                serve_connection(stream, peer, router).await;
            }
        });
    }
    Ok(())
}

fn turn_away(stream: TcpStream, can_explain: bool) -> std::io::Result<()> {
    let mut stream = stream.into_std()?;
    if can_explain {
        stream.write_all(FULL.as_bytes())?;
    }
    stream.shutdown(std::net::Shutdown::Write)
}

async fn serve_connection(stream: impl AsyncRead + AsyncWrite + Unpin, peer: SocketAddr, router: Router) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_WITHIN).max_buf_size(MAX_HEAD_BYTES);
    if let Err(error) = builder.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!("{peer}: {error}");
    }
}
