//! `_work/PLAN/`: files that a heavy job's steps hand each other. Every machine that reaches the lake reaches them.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future};
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::error::InTable;
use crate::{Lake, Result, Time};

const FOLDER: &str = "_work";

impl Lake {
    fn scratch_path<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Result<Path> {
        self.path(std::iter::once(FOLDER).chain(parts))
    }

    pub fn put_scratch(&self, plan_id: &str, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.waiter
            .wait(self.store.put(&self.scratch_path([plan_id, name])?, bytes.into()))
            .map(drop)
            .in_table(FOLDER)
    }

    pub fn get_scratch(&self, plan_id: &str, name: &str) -> Result<Bytes> {
        let path = self.scratch_path([plan_id, name])?;
        self.waiter.wait(async { self.store.get(&path).await?.bytes().await }).in_table(FOLDER)
    }

    /// `None` if there is no such file.
    pub fn find_scratch(&self, plan_id: &str, name: &str) -> Result<Option<Bytes>> {
        let path = self.scratch_path([plan_id, name])?;
        match self.waiter.wait(async { self.store.get(&path).await?.bytes().await }) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            read => read.map(Some).in_table(FOLDER),
        }
    }

    /// Deletes the files of one plan, or of any, that were written before a time.
    pub fn clear_scratch(&self, plan_id: Option<&str>, before: Time) -> Result<()> {
        let old = self
            .store
            .list(Some(&self.scratch_path(plan_id)?))
            .try_filter(move |file| future::ready(file.last_modified < before));
        let deleted = self.store.delete_stream(old.map_ok(|file| file.location).boxed());
        self.runtime().block_on(deleted.try_collect::<Vec<_>>()).in_table(FOLDER)?;
        // On disk, the folders stay behind. Only empty ones can be removed.
        let folders = self
            .root
            .to_file_path()
            .ok()
            .filter(|_| self.waiter.is_on_disk)
            .and_then(|root| root.join(FOLDER).read_dir().ok());
        for folder in folders.into_iter().flatten().flatten() {
            if plan_id.is_none_or(|id| folder.file_name() == id) {
                std::fs::remove_dir(folder.path()).ok();
            }
        }
        Ok(())
    }
}
