//! Why the server could not start or go on.

use std::net::SocketAddr;
use std::path::PathBuf;

use gatecast_jobs::Error;
use gatecast_jobs::config::ConfigError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Lake(#[from] Error),
    #[error(
        "{0} is not a loopback address, and the config has no access policy: add a [[role]], or listen on 127.0.0.1"
    )]
    NoPolicy(SocketAddr),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: SocketAddr, source: std::io::Error },
    #[error("cannot use {path} for TLS: {cause}")]
    Tls { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("cannot write in {path}: {source}; set serve.state_dir to a folder of this user's")]
    State { path: PathBuf, source: std::io::Error },
    #[error("the variable {0}, which serve.oidc.client_secret_env names, is not set")]
    NoSecret(String),
    #[error("cannot start threads: {0}")]
    Threads(std::io::Error),
}

impl ServeError {
    /// Whether the user's arguments or config are at fault.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Config(_) | Self::NoPolicy(_) | Self::Tls { .. } | Self::NoSecret(_))
    }
}
