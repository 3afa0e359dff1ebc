//! The digests by which an imported file is remembered.

use std::path::PathBuf;

use gatecast_intake::Mapping;
use sha2::{Digest, Sha256};

use crate::{Config, Error, Result};

pub(super) struct Digests {
    /// The digest of a file whose rows all landed.
    pub(super) whole: String,
    /// The digest of a file with bad rows. It changes with the config's ids, so the file can be imported again once its
    /// assets are listed.
    pub(super) in_part: String,
}

impl Digests {
    pub(super) fn of(config: &Config, paths: &[PathBuf], mapping: &Mapping) -> Result<Self> {
        let mut hash = Sha256::new();
        for path in paths {
            let unreadable = |source| Error::Input { path: path.clone(), source };
            if !path.metadata().map_err(unreadable)?.is_file() {
                return Err(unreadable(std::io::Error::other("it is a pipe or a device, not a file")));
            }
            let mut file = std::fs::File::open(path).map_err(unreadable)?;
            std::io::copy(&mut file, &mut hash).map_err(unreadable)?;
        }
        let mut settings = serde_json::json!(mapping);
        settings.sort_all_objects();
        hash.update(settings.to_string());
        let ids = config.sites.iter().flat_map(|site| site.telemetry_ids());
        let with_ids = ids.fold(hash.clone(), |hash, id| hash.chain_update(id).chain_update("\n"));
        let [whole, in_part] = [hash, with_ids].map(|hash| format!("{:x}", hash.finalize()));
        Ok(Self { whole, in_part })
    }
}
