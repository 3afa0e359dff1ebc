//! Reads a table's Delta log: the newest checkpoint, and the commits after it.
//!
//! A run opens fifteen tables, and the library's general reader spends 5 to 10 ms on each. Tables here are
//! at reader version 1, where replay is only this. The library still writes commits and checkpoints.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use deltalake::arrow::json::LineDelimitedWriter;
use deltalake::kernel::{Metadata, Protocol};
use deltalake::parquet::arrow::ProjectionMask;
use deltalake::parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::Deserialize;

use super::data_file::DataFile;
use super::error::InTable;
use super::{LakeError, Result, Time};

const FOLDER: &str = "_delta_log";
const VERSION_DIGITS: usize = 20;
const READS_AT_ONCE: usize = 16;
const CHECKPOINT_COLUMNS: [&str; 7] =
    ["add.path", "add.size", "add.stats", "txn.appId", "txn.version", "metaData", "protocol"];

/// One line of a commit, or one row of a checkpoint.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Action {
    pub(super) commit_info: Option<CommitInfo>,
    add: Option<FileChange>,
    remove: Option<FileChange>,
    txn: Option<Mark>,
    meta_data: Option<Box<Metadata>>,
    protocol: Option<Protocol>,
}

#[derive(Deserialize)]
pub(super) struct CommitInfo {
    pub(super) operation: Option<String>,
    pub(super) gatecast: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileChange {
    path: String,
    size: Option<i64>,
    stats: Option<String>,
    #[serde(default)]
    data_change: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mark {
    app_id: String,
    version: i64,
}

impl Action {
    pub(super) fn changes_rows(&self) -> bool {
        self.add.iter().chain(&self.remove).any(|file| file.data_change)
    }
}

/// What the log says of a table at one version.
#[derive(Clone)]
pub(super) struct State {
    pub(super) version: u64,
    /// The version of the newest checkpoint, or zero.
    pub(super) checkpointed: u64,
    pub(super) protocol: Protocol,
    pub(super) metadata: Metadata,
    pub(super) files: Vec<DataFile>,
    pub(super) marks: BTreeMap<String, i64>,
}

/// The log of the table at the root of `store`.
pub(super) struct Log<'a> {
    pub(super) table: &'static str,
    pub(super) store: &'a dyn ObjectStore,
}

impl Log<'_> {
    /// The newest version up to `last`. `None` when there is no table.
    pub(super) async fn up_to(&self, last: u64) -> Result<Option<State>> {
        let hint = self.checkpoint_hint().await?;
        let mut listing = self.list(hint, last).await?;
        if hint > 0 && listing.checkpoint().is_none() {
            listing = self.list(0, last).await?;
        }
        let (checkpointed, parts) = listing.checkpoint().unzip();
        let Some(version) = listing.last_commit.max(checkpointed) else { return Ok(None) };

        let mut actions = Vec::new();
        for name in parts.into_iter().flatten() {
            let bytes = self.get(name).await?.ok_or_else(|| self.damaged(format!("lacks {name}")))?;
            actions.extend(self.parse(&self.checkpoint_as_json(bytes)?)?);
        }
        let commits = stream::iter(checkpointed.map_or(0, |version| version + 1)..=version);
        let mut commits = commits.map(|version| self.whole_commit(version)).buffered(READS_AT_ONCE);
        while let Some(commit) = commits.try_next().await? {
            actions.extend(commit);
        }
        self.replay(actions, version, checkpointed.unwrap_or(0)).map(Some)
    }

    /// `None` when the commit has been cleaned up.
    pub(super) async fn commit(&self, version: u64) -> Result<Option<Vec<Action>>> {
        self.get(&format!("{version:0VERSION_DIGITS$}.json")).await?.map(|json| self.parse(&json)).transpose()
    }

    /// When storage took the commit. `None` when it has been cleaned up.
    pub(super) async fn landed_at(&self, version: u64) -> Result<Option<Time>> {
        match self.store.head(&Path::from(FOLDER).join(format!("{version:0VERSION_DIGITS$}.json"))).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found.in_table(self.table)?.last_modified)),
        }
    }

    async fn whole_commit(&self, version: u64) -> Result<Vec<Action>> {
        match self.commit(version).await? {
            None => Err(self.damaged(format!("lacks commit {version}"))),
            Some(actions) if actions.is_empty() => Err(LakeError::EmptyCommit { table: self.table, version }),
            Some(actions) => Ok(actions),
        }
    }

    fn replay(&self, actions: Vec<Action>, version: u64, checkpointed: u64) -> Result<State> {
        let (mut protocol, mut metadata) = (None, None);
        let (mut live, mut marks) = (HashMap::new(), BTreeMap::new());
        for (order, action) in actions.into_iter().enumerate() {
            protocol = action.protocol.or(protocol);
            metadata = action.meta_data.or(metadata);
            marks.extend(action.txn.map(|mark| (mark.app_id, mark.version)));
            if let Some(file) = action.remove {
                live.remove(&self.decode_path(&file.path)?);
            }
            if let Some(FileChange { path, size, stats, .. }) = action.add {
                let size = size.ok_or_else(|| self.damaged(format!("gives no size for {path}")))?;
                live.insert(self.decode_path(&path)?, (order, size, stats));
            }
        }
        let (protocol, metadata) =
            protocol.zip(metadata).ok_or_else(|| self.damaged("lacks a protocol or metadata".into()))?;
        let mut live: Vec<_> = live.into_iter().collect();
        live.sort_unstable_by_key(|(_, (order, ..))| *order);
        let files = live.into_iter().map(|(path, (_, size, stats))| DataFile::new(path, size, stats));
        Ok(State { version, checkpointed, protocol, metadata: *metadata, files: files.collect(), marks })
    }

    fn decode_path(&self, uri: &str) -> Result<String> {
        Path::from_url_path(uri).map(String::from).map_err(object_store::Error::from).in_table(self.table)
    }

    /// Where listing may start. The protocol lets the hint be absent, stale or half written.
    async fn checkpoint_hint(&self) -> Result<u64> {
        #[derive(Deserialize)]
        struct Hint {
            version: u64,
        }
        let hint = self.get("_last_checkpoint").await?.and_then(|json| serde_json::from_slice(&json).ok());
        Ok(hint.map_or(0, |Hint { version }| version))
    }

    async fn list(&self, from: u64, last: u64) -> Result<Listing> {
        let folder = Path::from(FOLDER);
        let offset = folder.clone().join(format!("{from:0VERSION_DIGITS$}"));
        let mut files = self.store.list_with_offset(Some(&folder), &offset);
        let mut listing = Listing::default();
        while let Some(file) = files.try_next().await.in_table(self.table)? {
            listing.add(&file.location.as_ref()[FOLDER.len() + 1..], file.size);
        }
        listing.checkpoints.retain(|(version, _), _| *version <= last);
        listing.last_commit = listing.last_commit.map(|version| version.min(last));
        Ok(listing)
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        match self.store.get(&Path::from(FOLDER).join(name)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.in_table(self.table)?.bytes().await.map(Some).in_table(self.table),
        }
    }

    fn parse(&self, json: &[u8]) -> Result<Vec<Action>> {
        serde_json::Deserializer::from_slice(json).into_iter().collect::<Result<_, _>>().in_table(self.table)
    }

    /// A checkpoint's rows are actions, so one parser serves both.
    fn checkpoint_as_json(&self, parquet: Bytes) -> Result<Vec<u8>> {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let reader =
            ParquetRecordBatchReaderBuilder::try_new_with_options(parquet, options).in_table(self.table)?;
        let columns = ProjectionMask::columns(reader.parquet_schema(), CHECKPOINT_COLUMNS);
        let mut json = LineDelimitedWriter::new(Vec::new());
        for batch in reader.with_projection(columns).build().in_table(self.table)? {
            batch.and_then(|batch| json.write(&batch)).in_table(self.table)?;
        }
        Ok(json.into_inner())
    }

    fn damaged(&self, problem: String) -> LakeError {
        LakeError::Storage { table: self.table, cause: format!("its Delta log {problem}").into() }
    }
}

#[derive(Default)]
struct Listing {
    last_commit: Option<u64>,
    /// File names, by version and by how many parts make the whole.
    checkpoints: BTreeMap<(u64, usize), Vec<String>>,
}

impl Listing {
    fn add(&mut self, name: &str, bytes: u64) {
        let words: Vec<_> = name.split('.').collect();
        let Some(version) = words[0].parse().ok().filter(|_| words[0].len() == VERSION_DIGITS) else {
            return;
        };
        let parts = match words[1..] {
            ["json"] => return self.last_commit = self.last_commit.max(Some(version)),
            ["checkpoint", "parquet"] => Some(1),
            ["checkpoint", _, parts, "parquet"] => parts.parse().ok(),
            _ => None,
        };
        if let Some(parts) = parts.filter(|_| bytes > 0) {
            self.checkpoints.entry((version, parts)).or_default().push(name.into());
        }
    }

    /// The newest one that has all its parts.
    fn checkpoint(&self) -> Option<(u64, &[String])> {
        let mut whole = self.checkpoints.iter().filter(|((_, parts), names)| names.len() >= *parts);
        whole.next_back().map(|((version, _), names)| (*version, names.as_slice()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_whole_checkpoint_is_chosen() {
        let mut listing = Listing::default();
        for (version, rest, bytes) in [
            (10, "checkpoint.parquet", 1),
            (20, "checkpoint.0000000001.0000000002.parquet", 1),
            (20, "checkpoint.0000000002.0000000002.parquet", 1),
            (30, "checkpoint.0000000001.0000000002.parquet", 1),
            (40, "checkpoint.parquet", 0),
            (41, "json", 1),
            (42, "json.tmp", 1),
            (42, "crc", 1),
            (42, "00000000000000000044.compacted.json", 1),
        ] {
            listing.add(&format!("{version:020}.{rest}"), bytes);
        }
        listing.add("_last_checkpoint", 1);
        assert_eq!(listing.checkpoint().map(|(version, parts)| (version, parts.len())), Some((20, 2)));
        assert_eq!(listing.last_commit, Some(41));
    }
}
