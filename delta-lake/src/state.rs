//! The actions of a Delta log, and the state of a table that they add up to.

use std::collections::{BTreeMap, HashMap};

use deltalake::kernel::{Metadata, Protocol};
use object_store::path::Path;
use serde::Deserialize;

use crate::bad_files::Fault;
use crate::data_file::DataFile;

/// A mark that is committed with this value is gone, and the next checkpoint leaves it out.
pub(crate) const DROPPED_MARK: i64 = i64::MIN;

/// One line of a commit, or one row of a checkpoint.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Action {
    pub(crate) commit_info: Option<CommitInfo>,
    add: Option<Added>,
    remove: Option<Removed>,
    txn: Option<Mark>,
    meta_data: Option<Box<Metadata>>,
    protocol: Option<Box<Protocol>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CommitInfo {
    pub(crate) operation: Option<String>,
    pub(crate) gatecast: Option<String>,
    /// How many actions follow, since a commit that is cut between two lines still parses.
    gatecast_actions: Option<usize>,
    /// Of the lines that follow.
    gatecast_crc32: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Added {
    path: FilePath,
    size: i64,
    stats: Option<String>,
    #[serde(default)]
    modification_time: i64,
    #[serde(default)]
    data_change: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Removed {
    path: FilePath,
    deletion_timestamp: Option<i64>,
    #[serde(default)]
    data_change: bool,
}

/// The log holds paths URL-encoded.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct FilePath(String);

impl TryFrom<String> for FilePath {
    type Error = object_store::path::Error;

    fn try_from(uri: String) -> Result<Self, Self::Error> {
        Path::from_url_path(uri).map(|path| Self(path.into()))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mark {
    app_id: String,
    version: i64,
}

/// From the first line break on, less any white space at the end.
pub(crate) fn after_first_line(text: &[u8]) -> &[u8] {
    text[text.iter().position(|byte| *byte == b'\n').unwrap_or(text.len())..].trim_ascii_end()
}

impl Action {
    /// A file of a checkpoint. `None` if `uri` is no path.
    pub(crate) fn add(uri: &str, size: i64, stats: Option<&str>, written_at_ms: Option<i64>) -> Option<Self> {
        let (path, stats) = (FilePath::try_from(uri.to_owned()).ok()?, stats.map(str::to_owned));
        let modification_time = written_at_ms.unwrap_or(0);
        let add = Added { path, size, stats, modification_time, data_change: false };
        Some(Self { add: Some(add), ..Self::default() })
    }

    pub(crate) fn parse_lines(json: &[u8]) -> Result<Vec<Self>, Fault> {
        serde_json::Deserializer::from_slice(json)
            .into_iter()
            .collect::<Result<_, _>>()
            .map_err(Fault::of_contents)
    }

    pub(crate) fn parse_commit(json: &[u8]) -> Result<Vec<Self>, Fault> {
        let actions = Self::parse_lines(json)?;
        let first = actions.first().ok_or_else(|| Fault::of_contents("it is empty"))?;
        let is_whole = match &first.commit_info {
            Some(CommitInfo { gatecast_actions: Some(count), .. }) => actions.len() > *count,
            // The first release gave no count, and ended each change of rows with its marks.
            Some(CommitInfo { gatecast: Some(_), .. }) => {
                actions.len() > 1
                    && (!actions.iter().any(Self::changes_rows)
                        || actions.iter().any(|one| one.txn.is_some()))
            }
            _ => true,
        };
        if !is_whole {
            return Err(Fault::of_contents("its last lines are missing"));
        }
        match first.commit_info.as_ref().and_then(|info| info.gatecast_crc32) {
            Some(sum) if sum != crc32fast::hash(after_first_line(json)) => Err(Fault::wrong_checksum()),
            _ => Ok(actions),
        }
    }

    pub(crate) fn changes_rows(&self) -> bool {
        self.add.as_ref().is_some_and(|file| file.data_change)
            || self.remove.as_ref().is_some_and(|file| file.data_change)
    }

    /// The operation of a commit that changed rows and is not gatecast's. Compaction is no change.
    pub(crate) fn foreign_change(commit: &[Self]) -> Option<&str> {
        let info = commit.iter().find_map(|action| action.commit_info.as_ref());
        let is_foreign =
            commit.iter().any(Self::changes_rows) && info.is_none_or(|info| info.gatecast.is_none());
        is_foreign.then(|| info.and_then(|info| info.operation.as_deref()).unwrap_or("unnamed"))
    }

    pub(crate) fn file_path(&self) -> Option<&str> {
        let path = self.add.as_ref().map(|file| &file.path).or(self.remove.as_ref().map(|file| &file.path));
        path.map(|path| path.0.as_str())
    }
}

/// What the log says of a table at one version.
#[derive(Clone)]
pub(crate) struct State {
    pub(crate) version: u64,
    /// The version of the newest checkpoint, or zero.
    pub(crate) checkpointed: u64,
    pub(crate) protocol: Protocol,
    pub(crate) metadata: Metadata,
    pub(crate) files: Vec<DataFile>,
    pub(crate) marks: BTreeMap<String, i64>,
    /// When each file was removed, in milliseconds since 1970. `None` where the checkpoint's were not read.
    pub(crate) removed: Option<BTreeMap<String, i64>>,
    /// No commit after this version is a foreign change of rows.
    pub(crate) own_after: u64,
}

/// Adds actions up, oldest first.
#[derive(Default)]
pub(crate) struct Replay {
    protocol: Option<Box<Protocol>>,
    metadata: Option<Box<Metadata>>,
    /// With the order in which they were added.
    live: HashMap<String, (usize, DataFile)>,
    added: usize,
    pub(crate) marks: BTreeMap<String, i64>,
    pub(crate) removed: BTreeMap<String, i64>,
    pub(crate) own_after: u64,
}

impl Replay {
    pub(crate) fn apply(&mut self, actions: Vec<Action>) {
        for action in actions {
            self.protocol = action.protocol.or(self.protocol.take());
            self.metadata = action.meta_data.or(self.metadata.take());
            self.marks.extend(action.txn.map(|mark| (mark.app_id, mark.version)));
            if let Some(Removed { path: FilePath(path), deletion_timestamp, .. }) = action.remove {
                self.live.remove(&path);
                self.removed.insert(path, deletion_timestamp.unwrap_or(0));
            }
            if let Some(Added { path: FilePath(path), size, stats, modification_time, .. }) = action.add {
                self.removed.remove(&path);
                let file = DataFile::new(path.clone(), size, stats).written_at(modification_time);
                self.live.insert(path, (self.added, file));
                self.added += 1;
            }
        }
    }

    pub(crate) fn files(&self) -> Vec<DataFile> {
        let mut live: Vec<_> = self.live.values().collect();
        live.sort_unstable_by_key(|(order, _)| *order);
        live.into_iter().map(|(_, file)| file.clone()).collect()
    }

    /// `None` until there is a protocol and metadata.
    pub(crate) fn state(&self, version: u64, checkpointed: u64) -> Option<State> {
        let (protocol, metadata) = (*self.protocol.clone()?, *self.metadata.clone()?);
        let mut marks = self.marks.clone();
        marks.retain(|_, value| *value != DROPPED_MARK);
        Some(State {
            version,
            checkpointed,
            protocol,
            metadata,
            files: self.files(),
            marks,
            removed: None,
            own_after: self.own_after,
        })
    }
}
