//! The gateway's own certificate, and the servers' certificates that it trusts.
//!
//! ```text
//! client-certificate.der, client-key.pem   made once, on the first secure connection
//! pinned/NAME.sha256                       written by `gatecast-edge trust`
//! trusted/, rejected/                      the library's own; nothing in them grants trust
//! ```

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io};

use opcua::crypto::{X509, X509Data};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::Error;
use crate::durable;

const KEY_BITS: u32 = 2048;
/// The certificate lasts long, because nobody is on site to renew it and servers pin it anyway.
const VALID_DAYS: u32 = 20 * 365;

/// Two servers that connect at once must not each make a certificate.
static MAKING: Mutex<()> = Mutex::new(());

/// The SHA-256 hash of a certificate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Fingerprint(String);

impl Fingerprint {
    /// A server may send its whole chain. Its own certificate comes first, and only that is hashed.
    pub(super) fn of_first(chain: &[u8]) -> Self {
        let length = match chain {
            [0x30, 0x82, high, low, ..] => 4 + usize::from(u16::from_be_bytes([*high, *low])),
            _ => chain.len(),
        };
        Self(format!("{:x}", Sha256::digest(chain.get(..length).unwrap_or(chain))))
    }
}

impl FromStr for Fingerprint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let hex = text.replace([':', ' ', '\n'], "").to_lowercase();
        let valid = hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        valid.then_some(Self(hex)).ok_or("is not a SHA-256 fingerprint, which has 64 hexadecimal digits")
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Pki {
    pub(super) folder: PathBuf,
    gateway_id: String,
}

impl Pki {
    pub(super) fn new(own_dir: &Path, gateway_id: &str) -> Self {
        // The library joins the certificate's path to the folder, which only works for an absolute one.
        let folder = own_dir.join("pki");
        Self { folder: std::path::absolute(&folder).unwrap_or(folder), gateway_id: gateway_id.to_owned() }
    }

    pub(super) fn application_uri(&self) -> String {
        format!("urn:gatecast:edge:{}", self.gateway_id)
    }

    pub(super) fn certificate_path(&self) -> PathBuf {
        self.folder.join("client-certificate.der")
    }

    pub(super) fn key_path(&self) -> PathBuf {
        self.folder.join("client-key.pem")
    }

    /// Makes the client certificate if there is none. That takes seconds on a small computer.
    pub(super) fn ensure_certificate(&self) -> Result<(), Error> {
        let _making = MAKING.lock();
        let usable = || fs::File::open(self.key_path()).map(drop).map_err(Into::into);
        // A new certificate would replace the one that the servers trust.
        let result = match self.certificate_path().try_exists() {
            Ok(true) => usable(),
            Ok(false) => self.make_certificate(),
            Err(error) => Err(error.into()),
        };
        result.map_err(|cause| Error::Pki { path: self.folder.clone(), cause: cause.to_string() })
    }

    fn make_certificate(&self) -> Result<(), Box<dyn std::error::Error>> {
        let mut data = X509Data {
            key_size: KEY_BITS,
            common_name: format!("gatecast-edge {}", self.gateway_id),
            organization: "Gatecast".to_owned(),
            organizational_unit: String::new(),
            country: String::new(),
            state: String::new(),
            alt_host_names: Vec::new().into(),
            certificate_duration_days: VALID_DAYS,
        };
        data.alt_host_names.add_uri(&self.application_uri());
        data.alt_host_names.add_dns(&self.gateway_id);
        let (certificate, key) = X509::cert_and_pkey(&data)?;
        let pem = key.to_der()?.to_pem("PRIVATE KEY", Default::default())?;
        fs::create_dir_all(&self.folder)?;
        // The key is written first, so that if the certificate exists, the key does too.
        durable::write(&self.key_path(), pem.as_bytes(), durable::PRIVATE)?;
        durable::write(&self.certificate_path(), &certificate.to_der()?, durable::READABLE)?;
        tracing::info!("made the OPC UA client certificate {}", self.certificate_path().display());
        Ok(())
    }

    pub fn pin(&self, server: &str, fingerprint: &Fingerprint) -> io::Result<()> {
        fs::create_dir_all(self.folder.join("pinned"))?;
        durable::write(&self.pin_path(server), format!("{fingerprint}\n").as_bytes(), durable::READABLE)
    }

    pub(super) fn pinned(&self, server: &str) -> Result<Option<Fingerprint>, Error> {
        let path = self.pin_path(server);
        let fingerprint = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => Err(error.to_string()),
            Ok(text) => text.parse().map_err(|problem| format!("it {problem}")),
        };
        fingerprint.map(Some).map_err(|cause| Error::Pin { path, cause })
    }

    fn pin_path(&self, server: &str) -> PathBuf {
        self.folder.join(format!("pinned/{server}.sha256"))
    }
}
