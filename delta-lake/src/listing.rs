//! What the names of a Delta log's files say of it.

use std::collections::BTreeMap;

use object_store::path::Path;

pub(crate) const VERSION_DIGITS: usize = 20;

/// What the name of a commit or checkpoint says.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LogFile {
    pub(crate) version: u64,
    /// How many files make the checkpoint. `None` for a commit.
    pub(crate) parts: Option<usize>,
}

impl LogFile {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        Self::parse(path.filename()?)
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let words: Vec<_> = name.split('.').collect();
        let version = words[0].parse().ok().filter(|_| words[0].len() == VERSION_DIGITS)?;
        let parts = match words[1..] {
            ["json"] => None,
            ["checkpoint", "parquet"] => Some(1),
            ["checkpoint", _, parts, "parquet"] => Some(parts.parse().ok()?),
            _ => return None,
        };
        Some(Self { version, parts })
    }
}

/// For a checkpoint that is named with a UUID, as only V2 checkpoints are.
pub(crate) fn v2_checkpoint_version(name: &str) -> Option<u64> {
    match name.split('.').collect::<Vec<_>>()[..] {
        [version, "checkpoint", id, "json" | "parquet"] if uuid::Uuid::try_parse(id).is_ok() => {
            version.parse().ok()
        }
        _ => None,
    }
}

#[derive(Default)]
pub(crate) struct Listing {
    /// Commits and classic checkpoints, oldest first.
    pub(crate) files: BTreeMap<LogFile, Vec<Path>>,
    /// The version of the newest V2 checkpoint.
    pub(crate) v2_checkpoint: Option<u64>,
}

impl Listing {
    pub(crate) fn add(&mut self, file: LogFile, path: Path) {
        let paths = self.files.entry(file).or_default();
        if !paths.contains(&path) {
            paths.push(path);
        }
    }

    pub(crate) fn last_version(&self) -> Option<u64> {
        self.files.keys().next_back().map(|file| file.version)
    }

    /// Whether commits have been cleaned up that only a V2 checkpoint covers.
    pub(crate) fn needs_v2_checkpoint(&self) -> bool {
        let first = self.checkpoints().next_back().map_or(0, |(version, _)| version + 1);
        let is_gone = |version| !self.files.contains_key(&LogFile { version, parts: None });
        self.v2_checkpoint.is_some_and(|last| (first..=last).any(is_gone))
    }

    /// Those that have all their parts.
    pub(crate) fn checkpoints(&self) -> impl DoubleEndedIterator<Item = (u64, &[Path])> {
        let whole =
            self.files.iter().filter(|(file, paths)| file.parts.is_some_and(|parts| paths.len() >= parts));
        whole.map(|(file, paths)| (file.version, paths.as_slice()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_checkpoints_with_all_their_parts_count() {
        let mut listing = Listing::default();
        for (version, rest) in [
            (10, "checkpoint.parquet"),
            (20, "checkpoint.0000000001.0000000002.parquet"),
            (20, "checkpoint.0000000002.0000000002.parquet"),
            (30, "checkpoint.0000000001.0000000002.parquet"),
            (41, "json"),
            (42, "json.tmp"),
            (42, "crc"),
            (42, "00000000000000000044.compacted.json"),
        ] {
            let path = Path::from(format!("{version:020}.{rest}"));
            LogFile::of(&path).into_iter().for_each(|file| listing.add(file, path.clone()));
        }
        let whole: Vec<_> = listing.checkpoints().map(|(version, parts)| (version, parts.len())).collect();
        assert_eq!(whole, [(10, 1), (20, 2)]);
        assert_eq!(listing.last_version(), Some(41));
    }
}
