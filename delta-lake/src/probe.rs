//! Tries what a commit needs of the store, without touching a table.

use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode, PutPayload};

use crate::{Lake, LakeError, Result, TableDef, metadata};

impl Lake {
    /// Writes a file, sees that it cannot be created twice, and deletes it.
    pub fn probe_store(&self) -> Result<()> {
        let refuse = |reason: String| LakeError::Location { uri: self.root.to_string(), reason };
        let folder = Path::from_url_path(self.root.path()).map_err(|error| refuse(error.to_string()))?;
        let path = folder.join(format!("check-{}.tmp", uuid::Uuid::new_v4()));
        let create = || self.store.put_opts(&path, PutPayload::from_static(b"check"), PutMode::Create.into());
        let second_put = self.runtime().block_on(async {
            create().await?;
            let second_put = create().await;
            self.store.delete(&path).await.map(|()| second_put)
        });
        match second_put {
            Ok(Err(object_store::Error::AlreadyExists { .. })) => Ok(()),
            Ok(Ok(_)) => {
                Err(refuse("it ignores conditional puts, so commits could overwrite each other".into()))
            }
            Ok(Err(error)) | Err(error) => Err(refuse(error.to_string())),
        }
    }

    /// Whether the table exists. It is an error if it does, and cannot be written.
    pub fn probe_table(&self, def: &'static TableDef) -> Result<bool> {
        match self.snapshot(def) {
            Ok(table) => metadata::check_writable(self, &table).map(|()| true),
            Err(LakeError::NoTable { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
