//! Files that could not be read, and the lake's record of those that are damaged.
//!
//! A file is *damaged* when storage gave a definite answer and it was wrong: the file is missing, short, or
//! does not parse. Any other failure, such as a denied permission, leaves it *unreadable*. It may be sound,
//! so nothing is ever decided about its rows.

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::data_file::DataFile;
use crate::error::InTable;
use crate::{Lake, LakeError, Result, Span, TableDef};

/// Holds a note for each damaged file that a job has met, until `gatecast repair` has dealt with it.
const RECORD_FOLDER: &str = "_damage";

/// Why a file could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Damaged(String),
    Unreadable(String),
}

impl Fault {
    pub(crate) fn missing() -> Self {
        Self::Damaged("it is missing".into())
    }

    pub(crate) fn wrong_checksum() -> Self {
        Self::Damaged("it fails its checksum".into())
    }

    pub(crate) fn of_contents(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }

    pub(crate) fn of_storage(error: object_store::Error) -> Self {
        if matches!(error, object_store::Error::NotFound { .. }) {
            return Self::missing();
        }
        // The outer errors only repeat the path.
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Unreadable(causes.last().map_or_else(String::new, ToString::to_string))
    }

    /// Runs a decoder, which may panic on bytes that no writer would produce.
    pub(crate) fn decoding<T, E: ToString>(decode: impl FnOnce() -> Result<T, E>) -> Result<T, Self> {
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode)) {
            Ok(decoded) => decoded.map_err(Self::of_contents),
            Err(_) => Err(Self::of_contents("it crashed the Parquet reader")),
        }
    }
}

/// A file of a table that could not be read.
#[derive(Clone, Debug)]
pub struct BadFile {
    pub table: &'static str,
    /// Below the table's folder.
    pub path: String,
    pub(crate) fault: Fault,
    /// A copy, or the rest of the log, gave everything that the file holds.
    pub is_made_up_for: bool,
    /// The first and last key of its rows, if known.
    pub keys: Option<(String, String)>,
    /// The time that its rows cover. `None` for a file of the log.
    pub span: Option<Span>,
}

impl BadFile {
    pub(crate) fn in_log(table: &'static str, path: &Path, fault: Fault) -> Self {
        Self { table, path: path.to_string(), fault, is_made_up_for: false, keys: None, span: None }
    }

    pub(crate) fn of_data(def: &'static TableDef, file: &DataFile, fault: Fault) -> Self {
        let (path, keys, span) = (file.path.clone(), file.keys(def), Some(file.span(def)));
        Self { table: def.name, path, fault, is_made_up_for: false, keys, span }
    }

    pub fn table(&self) -> &'static str {
        self.table
    }

    /// False if the file may be sound, as when only its permissions are wrong.
    pub fn is_damaged(&self) -> bool {
        matches!(self.fault, Fault::Damaged(_))
    }

    pub fn is_missing(&self) -> bool {
        self.fault == Fault::missing()
    }

    /// Whether it is a damaged part of the log, which keeps the table from opening until a repair.
    pub fn is_damaged_log(&self) -> bool {
        self.is_damaged() && self.span.is_none()
    }

    pub fn may_hold(&self, key: &str) -> bool {
        self.keys.as_ref().is_none_or(|(first, last)| (first.as_str()..=last.as_str()).contains(&key))
    }

    /// The file and its fault, without advice.
    pub fn describe(&self) -> String {
        let Self { table, path, .. } = self;
        match &self.fault {
            Fault::Damaged(cause) => format!("{table}/{path} is damaged ({cause})"),
            Fault::Unreadable(cause) => format!("{table}/{path} cannot be read ({cause})"),
        }
    }
}

impl fmt::Display for BadFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spare = if self.is_made_up_for { ", though none of its data is lost" } else { "" };
        let remedy = match self.fault {
            Fault::Damaged(_) => "run `gatecast repair`",
            Fault::Unreadable(_) => {
                "check the storage, and the file's owner and permissions. `gatecast repair --dry-run` lists \
                 every such file"
            }
        };
        write!(f, "{}{spare}: {remedy}", self.describe())
    }
}

impl std::error::Error for BadFile {}

impl From<BadFile> for LakeError {
    fn from(file: BadFile) -> Self {
        Self::BadFile(Box::new(file))
    }
}

/// Which bad data files a read leaves out. It fails on the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PassOver {
    #[default]
    Nothing,
    Damaged,
    DamagedAndUnreadable,
}

impl PassOver {
    pub(crate) fn covers(self, file: &BadFile) -> bool {
        match self {
            Self::Nothing => false,
            Self::Damaged => file.is_damaged(),
            Self::DamagedAndUnreadable => true,
        }
    }
}

/// The bad files that reads have met, whether they failed on them or not.
#[derive(Default)]
pub(crate) struct BadFiles(Mutex<Vec<BadFile>>);

impl BadFiles {
    fn all(&self) -> MutexGuard<'_, Vec<BadFile>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn note(&self, file: BadFile) -> BadFile {
        let mut all = self.all();
        match all.iter_mut().find(|known| (known.table, &known.path) == (file.table, &file.path)) {
            Some(known) if known.is_made_up_for => *known = file.clone(),
            Some(_) => {}
            None => all.push(file.clone()),
        }
        file
    }
}

/// A damaged file that some job has met since the last repair.
pub struct RecordedDamage {
    pub table: String,
    pub file_name: String,
}

impl Lake {
    /// The files that this lake and its views have failed to read.
    pub fn bad_files(&self) -> Vec<BadFile> {
        self.bad_files.all().clone()
    }

    /// Adds one that another view has met.
    pub fn note_bad_file(&self, file: BadFile) {
        self.bad_files.note(file);
    }

    /// Those of one table whose rows nothing made up for.
    pub fn unread_files(&self, def: &TableDef) -> Vec<BadFile> {
        let mut files = self.bad_files();
        files.retain(|file| file.table == def.name && !file.is_made_up_for);
        files
    }

    pub fn forget_bad_files(&self) {
        self.bad_files.all().clear();
        self.refused().clear();
    }

    /// Leaves a note of each damaged file, so that `status` keeps reporting one that no later run reads.
    pub fn record_damage(&self) -> Result<()> {
        for file in self.bad_files().iter().filter(|file| file.is_damaged()) {
            let name = file.path.rsplit('/').next().unwrap_or(&file.path);
            let path = self.path([RECORD_FOLDER].into_iter().chain(file.table.split('/')))?;
            let (path, text) = (path.join(format!("{name}.txt")), format!("{file}\n"));
            self.waiter.wait(self.store.put(&path, text.into())).in_table(RECORD_FOLDER)?;
        }
        Ok(())
    }

    pub fn recorded_damage(&self) -> Result<Vec<RecordedDamage>> {
        let folder = self.path([RECORD_FOLDER])?;
        let recorded = |path: Path| {
            let below = Path::from_iter(path.prefix_match(&folder)?).to_string();
            let (table, name) = below.strip_suffix(".txt")?.rsplit_once('/')?;
            Some(RecordedDamage { table: table.into(), file_name: name.into() })
        };
        Ok(self.list(&folder)?.into_iter().filter_map(recorded).collect())
    }

    /// For a table that has been found sound, or mended.
    pub fn clear_damage(&self, def: &TableDef) -> Result<()> {
        self.bad_files.all().retain(|file| file.table != def.name);
        let notes = self.list(&self.path([RECORD_FOLDER].into_iter().chain(def.name.split('/')))?)?;
        notes.iter().try_for_each(|path| self.waiter.wait(self.store.delete(path)).in_table(RECORD_FOLDER))
    }

    fn list(&self, folder: &Path) -> Result<Vec<Path>> {
        let paths = self.store.list(Some(folder)).map_ok(|file| file.location).try_collect();
        let unusable = |error: object_store::Error| LakeError::Location {
            uri: self.root.to_string(),
            reason: error.to_string(),
        };
        self.waiter.wait(paths).map_err(unusable)
    }
}
