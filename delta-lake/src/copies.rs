//! `TABLE/_copies/`: second copies of the few small files that a table cannot do without.
//!
//! - In a folder, each table has copies of its newest checkpoint and of the commits since. An object store
//!   writes a file whole or not at all, so there the log has none.
//! - A table that is declared `copied` also has a copy of each data file.
//!
//! A copy is read only when its original cannot be. A commit's copy is written after the commit has landed,
//! so it also shows that a last commit has gone missing. Delta readers and vacuum ignore the folder.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::error::InTable;
use crate::listing::LogFile;
use crate::log;
use crate::{Result, Snapshot};

pub(crate) const FOLDER: &str = "_copies";
const SUFFIX: &str = ".copy";

pub(crate) fn path_of(original: &Path) -> Path {
    Path::from(FOLDER).join(format!("{}{SUFFIX}", original.filename().unwrap_or_default()))
}

/// The copies, by their originals' file names.
pub(crate) async fn list(store: &dyn ObjectStore) -> object_store::Result<HashMap<String, ObjectMeta>> {
    let folder = Path::from(FOLDER);
    let files: Vec<_> =
        store.list_with_offset(Some(&folder), &folder.clone().join("!")).try_collect().await?;
    let named = |file: ObjectMeta| Some((file.location.filename()?.strip_suffix(SUFFIX)?.to_owned(), file));
    Ok(files.into_iter().filter_map(named).collect())
}

pub(crate) async fn put(store: &dyn ObjectStore, original: &Path, bytes: Bytes) -> object_store::Result<()> {
    store.put(&path_of(original), bytes.into()).await.map(drop)
}

impl Snapshot {
    /// Deletes the copies of log files that a checkpoint at this version has made needless.
    pub(crate) fn prune_log_copies(&self, checkpointed: u64) -> Result<()> {
        self.delete_copies(|name| LogFile::parse(name).is_some_and(|file| file.version < checkpointed))
    }

    /// Deletes the copies of data files that vacuum has taken.
    pub(crate) fn prune_data_copies(&self, vacuumed: &[String]) -> Result<()> {
        let vacuumed: HashSet<_> = vacuumed.iter().map(String::as_str).collect();
        self.delete_copies(|name| vacuumed.contains(name))
    }

    fn delete_copies(&self, is_needless: impl Fn(&str) -> bool) -> Result<()> {
        let deleting = async {
            for (_, copy) in list(&*self.store).await?.iter().filter(|(name, _)| is_needless(name)) {
                match self.store.delete(&copy.location).await {
                    Err(object_store::Error::NotFound { .. }) => {}
                    deleted => deleted?,
                }
            }
            Ok::<_, object_store::Error>(())
        };
        self.waiter.wait(deleting).in_table(self.def.name)
    }

    /// Copies the data files that the first release wrote, which kept no copies.
    pub fn copy_older_files(&self) -> Result<()> {
        let older: Vec<_> = self.files().iter().filter(|file| file.checksum().is_none()).collect();
        if !self.def.copied || older.is_empty() {
            return Ok(());
        }
        let copies = self.waiter.wait(list(&*self.store)).in_table(self.def.name)?;
        for file in older.into_iter().filter(|file| !copies.contains_key(&file.path)) {
            let path = self.location(file)?;
            // A bad file has been noted, and must not be copied.
            if let Ok(bytes) = self.verified(file, &path).map_err(|fault| self.note(file, fault, false)) {
                self.waiter.wait(put(&*self.store, &path, bytes)).in_table(self.def.name)?;
            }
        }
        Ok(())
    }

    /// The copies that are missing or differ from their sound originals, with what they should hold.
    pub(crate) fn outdated_copies(&self) -> Result<Vec<(Path, Bytes)>> {
        let (log, mut originals) = (self.log_reader(), Vec::new());
        if self.waiter.is_on_disk {
            let checkpoint =
                (self.state.checkpointed > 0).then(|| log::checkpoint_path(self.state.checkpointed));
            for path in (self.state.checkpointed..=self.version()).map(log::commit_path).chain(checkpoint) {
                originals.extend(self.waiter.wait(log.sound_bytes(&path)).ok().map(|bytes| (path, bytes)));
            }
        }
        for file in self.files().iter().filter(|_| self.def.copied) {
            let path = self.location(file)?;
            originals.extend(self.verified(file, &path).ok().map(|bytes| (path, bytes)));
        }
        originals.retain(|(path, bytes)| {
            let copy = self.waiter.wait(async { self.store.get(&path_of(path)).await?.bytes().await });
            !copy.is_ok_and(|copy| copy == *bytes)
        });
        Ok(originals)
    }

    /// Writes every copy that is missing or wrong, unless its original is bad too.
    pub fn renew_copies(&self) -> Result<()> {
        let put = |(path, bytes)| self.waiter.wait(put(&*self.store, &path, bytes)).in_table(self.def.name);
        self.outdated_copies()?.into_iter().try_for_each(put)
    }
}
