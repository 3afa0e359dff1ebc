//! The `[broker]` table that the gateway and the jobs share.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rumqttc::v5::MqttOptions;
use rumqttc::{NetworkOptions, Transport};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;
use url::Url;

use crate::limits::MAX_BATCH_BYTES;

/// Well above the largest batch. A broker silently discards packets over the client's limit, and it is better that an
/// oversized batch arrives and is rejected with a reason.
const MAX_PACKET_BYTES: u32 = 4 * MAX_BATCH_BYTES as u32;
const KEEP_ALIVE: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT_SECONDS: u64 = 20;

/// How to reach the MQTT broker. It holds no secret, only where to find one, so it is safe to log.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BrokerConfig {
    /// `mqtt://host:1883` or `mqtts://host:8883`.
    pub url: BrokerUrl,
    /// PEM certificates that may sign the broker's. Without it, the system's roots.
    pub ca_file: Option<PathBuf>,
    /// A PEM client certificate, with `key_file`.
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub username: Option<String>,
    /// A file that holds the password.
    pub password_file: Option<PathBuf>,
    /// The name of an environment variable that holds the password.
    pub password_env: Option<String>,
}

/// A checked `mqtt://` or `mqtts://` address.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct BrokerUrl {
    tls: bool,
    host: String,
    port: u16,
}

/// What is wrong with a `[broker]` table. No message holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    #[error("write the URL as mqtt://HOST:1883 or mqtts://HOST:8883")]
    Url,
    #[error("keep credentials out of the URL: use username, and password_file or password_env")]
    CredentialsInUrl,
    #[error("broker.{0} needs an mqtts:// URL")]
    NeedsTls(&'static str),
    #[error("broker.{0} needs broker.{1}")]
    Needs(&'static str, &'static str),
    #[error("broker.{key}: cannot use {path}: {reason}")]
    File { key: &'static str, path: PathBuf, reason: String },
    #[error("this system has no root certificates: set broker.ca_file")]
    NoRoots,
    #[error("broker: cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("broker: {0}")]
    Secret(#[from] SecretError),
}

impl TryFrom<String> for BrokerUrl {
    type Error = BrokerError;

    fn try_from(text: String) -> Result<Self, BrokerError> {
        if text.contains('@') {
            return Err(BrokerError::CredentialsInUrl);
        }
        let url = Url::parse(&text).map_err(|_| BrokerError::Url)?;
        let (tls, default_port) = match url.scheme() {
            "mqtt" => (false, 1883),
            "mqtts" => (true, 8883),
            _ => return Err(BrokerError::Url),
        };
        let bare = matches!(url.path(), "" | "/") && url.query().is_none() && url.fragment().is_none();
        let host = url.host_str().filter(|_| bare).ok_or(BrokerError::Url)?;
        Ok(Self { tls, host: host.to_owned(), port: url.port().unwrap_or(default_port) })
    }
}

impl fmt::Display for BrokerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}:{}", if self.tls { "mqtts" } else { "mqtt" }, self.host, self.port)
    }
}

impl BrokerConfig {
    /// A broker that needs no credentials.
    pub fn from_url(url: &str) -> Result<Self, BrokerError> {
        Ok(Self {
            url: url.to_owned().try_into()?,
            ca_file: None,
            certificate_file: None,
            key_file: None,
            username: None,
            password_file: None,
            password_env: None,
        })
    }

    /// Finds keys that contradict each other, and reads no file or variable.
    pub fn check(&self) -> Result<(), BrokerError> {
        let (has_certificate, has_key) = (self.certificate_file.is_some(), self.key_file.is_some());
        let tls_keys = [
            ("ca_file", self.ca_file.is_some()),
            ("certificate_file", has_certificate),
            ("key_file", has_key),
        ];
        if let Some((key, _)) = tls_keys.into_iter().find(|(_, is_set)| *is_set && !self.url.tls) {
            return Err(BrokerError::NeedsTls(key));
        }
        match (&self.password_file, &self.password_env) {
            (Some(_), Some(_)) => Err(SecretError::Both.into()),
            (Some(_), None) if self.username.is_none() => {
                Err(BrokerError::Needs("password_file", "username"))
            }
            (None, Some(_)) if self.username.is_none() => Err(BrokerError::Needs("password_env", "username")),
            _ if has_certificate && !has_key => Err(BrokerError::Needs("certificate_file", "key_file")),
            _ if has_key && !has_certificate => Err(BrokerError::Needs("key_file", "certificate_file")),
            _ => Ok(()),
        }
    }

    /// Reads the files that the table names, relative to `folder`, and sets TLS, credentials, keep-alive and the
    /// packet limit. The session's kind, Receive Maximum and manual acks are left to the caller.
    pub fn mqtt_options(&self, folder: &Path, client_id: &str) -> Result<MqttOptions, BrokerError> {
        self.check()?;
        let mut options = MqttOptions::new(client_id, &self.url.host, self.url.port);
        let mut network = NetworkOptions::new();
        network.set_tcp_nodelay(true);
        options
            .set_keep_alive(KEEP_ALIVE)
            .set_connection_timeout(CONNECT_TIMEOUT_SECONDS)
            .set_max_packet_size(Some(MAX_PACKET_BYTES))
            .set_network_options(network);

        let password = Secret::read(folder, self.password_file.as_deref(), self.password_env.as_deref())?;
        if let Some(username) = &self.username {
            options.set_credentials(username, password.as_ref().map_or("", Secret::expose));
        }
        if self.url.tls {
            let identity = self.certificate_file.as_deref().zip(self.key_file.as_deref());
            options.set_transport(Transport::tls_with_config(
                client_tls(folder, self.ca_file.as_deref(), identity)?.into(),
            ));
        }
        Ok(options)
    }
}

/// `identity` is a client certificate's file and its key's. All paths are relative to `folder`.
#[doc(hidden)]
pub fn client_tls(
    folder: &Path,
    ca_file: Option<&Path>,
    identity: Option<(&Path, &Path)>,
) -> Result<ClientConfig, BrokerError> {
    let mut roots = RootCertStore::empty();
    if let Some(file) = ca_file {
        for certificate in certificates("ca_file", &folder.join(file))? {
            roots.add(certificate)?;
        }
    } else if roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs).0 == 0 {
        return Err(BrokerError::NoRoots);
    }
    // The provider is named explicitly, because rustls cannot choose one when a program links two.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small and cross-compiles simply"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let Some((certificate, key)) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    let chain = certificates("certificate_file", &folder.join(certificate))?;
    let path = folder.join(key);
    // The parser's error is dropped, because it could quote a line of the private key.
    let key = PrivateKeyDer::from_pem_slice(&read("key_file", &path)?)
        .map_err(|_| file_error("key_file", &path, "it holds no unencrypted PEM private key"))?;
    Ok(builder.with_client_auth_cert(chain, key)?)
}

fn certificates(key: &'static str, path: &Path) -> Result<Vec<CertificateDer<'static>>, BrokerError> {
    match CertificateDer::pem_slice_iter(&read(key, path)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(file_error(key, path, "it holds no PEM certificate")),
    }
}

fn read(key: &'static str, path: &Path) -> Result<Vec<u8>, BrokerError> {
    std::fs::read(path).map_err(|error| file_error(key, path, error))
}

fn file_error(key: &'static str, path: &Path, reason: impl ToString) -> BrokerError {
    BrokerError::File { key, path: path.to_owned(), reason: reason.to_string() }
}

/// A password, which `Debug` does not show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

/// Why a password could not be read.
#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("set password_file or password_env, not both")]
    Both,
    #[error("password_file: cannot read {path}: {error}")]
    File { path: PathBuf, error: std::io::Error },
    // The name is left out, in case the password itself was typed in its place.
    #[error("password_env must name an environment variable that is set")]
    Unset,
    #[error("the password is empty")]
    Empty,
}

impl Secret {
    /// The password in `file` (relative to `folder`, less its line ending) or in the variable named `env`.
    pub fn read(folder: &Path, file: Option<&Path>, env: Option<&str>) -> Result<Option<Self>, SecretError> {
        let text = match (file.map(|file| folder.join(file)), env) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => return Err(SecretError::Both),
            (Some(path), None) => {
                std::fs::read_to_string(&path).map_err(|error| SecretError::File { path, error })?
            }
            (None, Some(name)) => std::env::var(name).map_err(|_| SecretError::Unset)?,
        };
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err(SecretError::Empty),
            password => Ok(Some(Self(password.to_owned()))),
        }
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
