//! `[serve]` and `[lineage]`.

use std::path::{Path, PathBuf};

use gatecast_files::config::Problems;
use gatecast_lake::Location;
use serde::Deserialize;
use url::Url;

use super::values::Entry;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServeSettings {
    /// From one client address.
    pub max_requests_per_second: u32,
    pub max_connections: u32,
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// Where readers reach the server, with no slash at the end.
    pub public_url: Option<String>,
    /// For the audit's journal and for filtered files.
    pub state_dir: PathBuf,
    /// Each answer waits until its audit record is on the disk itself.
    pub sync_audit: bool,
    #[doc(hidden)]
    pub oidc: Option<OidcSettings>,
}

/// The company's identity provider.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OidcSettings {
    /// Exactly as its tokens name it.
    pub issuer: String,
    pub client_id: String,
    pub client_secret_env: Option<String>,
    /// What tokens for the API may be addressed to, beside `client_id`.
    #[serde(default)]
    pub audiences: Vec<String>,
    pub scope: Option<String>,
    pub groups_claim: Option<String>,
    pub ca_file: Option<PathBuf>,
}

impl OidcSettings {
    /// Keys that came over plain HTTP could be anyone's.
    pub fn trusted_url(text: &str) -> Result<Url, String> {
        let is_loopback = |url: &Url| match url.host() {
            Some(url::Host::Ipv4(address)) => address.is_loopback(),
            Some(url::Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(url::Host::Domain("localhost")),
        };
        let url = http_url(text).ok().filter(|url| url.scheme() == "https" || is_loopback(url));
        url.ok_or_else(|| "allowed: an https:// URL, or http:// on loopback".into())
    }
}

impl Default for ServeSettings {
    fn default() -> Self {
        Self {
            max_requests_per_second: 5000,
            max_connections: 512,
            certificate_file: None,
            key_file: None,
            public_url: None,
            state_dir: PathBuf::new(),
            sync_audit: false,
            oidc: None,
        }
    }
}

impl ServeSettings {
    pub(super) fn check(&mut self, folder: &Path, lake: &Location, problems: &mut Problems) {
        let mut entry = Entry { problems, path: "serve".into() };
        entry.within("max_requests_per_second", self.max_requests_per_second, 1..=1_000_000);
        entry.within("max_connections", self.max_connections, 1..=100_000);
        match (&mut self.certificate_file, &mut self.key_file) {
            (Some(certificate), Some(key)) => {
                (*certificate, *key) = (folder.join(&certificate), folder.join(&key))
            }
            (Some(_), None) => entry.add("certificate_file", "needs a key_file too"),
            (None, Some(_)) => entry.add("key_file", "needs a certificate_file too"),
            (None, None) => {}
        }
        let url = self.public_url.as_deref().and_then(|url| entry.read("public_url", http_url(url)));
        self.public_url = url.map(|url| url.as_str().trim_end_matches('/').into());
        if let Some(oidc) = &mut self.oidc {
            entry.read("oidc.issuer", OidcSettings::trusted_url(&oidc.issuer));
            entry.name("oidc.client_id", &oidc.client_id);
            oidc.ca_file = oidc.ca_file.as_ref().map(|file| folder.join(file));
        }
        self.state_dir = match lake {
            _ if !self.state_dir.as_os_str().is_empty() => folder.join(&self.state_dir),
            Location::Folder(lake) => lake.join(".serve"),
            Location::Bucket(_) => folder.join("serve-state"),
        };
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LineageSettings {
    pub(crate) file: Option<PathBuf>,
    pub(crate) url: Option<String>,
    pub(crate) api_key_env: Option<String>,
    pub(crate) namespace: Option<String>,
}

impl LineageSettings {
    pub(super) fn check(&mut self, folder: &Path, problems: &mut Problems) {
        let mut entry = Entry { problems, path: "lineage".into() };
        self.file = self.file.as_ref().map(|file| folder.join(file));
        self.url = self.url.as_deref().and_then(|url| entry.read("url", http_url(url))).map(|mut url| {
            if url.path() == "/" {
                url.set_path("/api/v1/lineage");
            }
            url.into()
        });
    }
}

pub(super) fn http_url(text: &str) -> Result<Url, String> {
    let is_plain = |url: &Url| {
        ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.password().is_none()
    };
    Url::parse(text.trim())
        .ok()
        .filter(is_plain)
        .ok_or_else(|| "allowed: an http:// or https:// URL with no user or password".into())
}
