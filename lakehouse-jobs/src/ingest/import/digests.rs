//! The digests by which an imported file is remembered.

use std::path::PathBuf;

use gatecast_intake::{Mapping, container_of, copy_content};
use sha2::{Digest, Sha256};

use crate::{Config, Error, Result};

/// What decides how a file lands, besides its bytes and the mapping.
pub(super) struct Settings<'a> {
    /// The flags that the mapping does not hold. Empty when there are none, so that older digests still match.
    pub(super) flags: String,
    /// The ids that its rows may name.
    pub(super) ids: Vec<&'a str>,
}

impl<'a> Settings<'a> {
    pub(super) fn of_assets(config: &'a Config) -> Self {
        Self {
            flags: String::new(),
            ids: config.sites.iter().flat_map(|site| site.telemetry_ids()).collect(),
        }
    }
}

pub(super) struct Digests {
    /// The digest of a file whose rows all landed.
    pub(super) whole: String,
    /// The digest of a file with bad rows. It changes with the config's ids, so the file can be imported again once its
    /// assets are listed.
    pub(super) in_part: String,
}

impl Digests {
    pub(super) fn of(
        paths: &[PathBuf],
        mapping: &Mapping,
        Settings { flags, ids }: &Settings,
    ) -> Result<Self> {
        let mut hash = Sha256::new();
        for path in paths {
            let unreadable = |source| Error::Input { path: path.clone(), source };
            if !container_of(path).0.metadata().map_err(unreadable)?.is_file() {
                return Err(unreadable(std::io::Error::other("it is a pipe or a device, not a file")));
            }
            copy_content(path, &mut hash)?;
        }
        let mut settings = serde_json::json!(mapping);
        settings.sort_all_objects();
        hash.update(settings.to_string());
        hash.update(flags);
        let with_ids = ids.iter().fold(hash.clone(), |hash, id| hash.chain_update(id).chain_update("\n"));
        let [whole, in_part] = [hash, with_ids].map(|hash| format!("{:x}", hash.finalize()));
        Ok(Self { whole, in_part })
    }
}
