//! Mends a table's data files: a damaged one is restored from wherever else it is, or taken out.

use std::collections::HashMap;

use bytes::Bytes;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use rayon::prelude::*;

use super::{Contents, Finding, Mender, Remedy, Rows, redo_mark};
use crate::bad_files::{BadFile, Fault};
use crate::data_file::DataFile;
use crate::error::InTable;
use crate::source::too_short;
use crate::{LakeError, Lane, Result, Snapshot, Write, copies};

const PARQUET_MAGIC: &[u8] = b"PAR1";
const COMMIT_ATTEMPTS: usize = 5;
/// Followed by the name of a file that only a backup can bring back.
const LOST_FILE_MARK: &str = "gatecast.lost.";

impl Mender<'_> {
    pub(super) fn mend_data_files(&mut self) -> Result<()> {
        let table = self.table.clone();
        let check = |file| {
            let path = table.location(file)?;
            Ok(table.verified(file, &path).err().map(|fault| (file, path, fault)))
        };
        let bad: Vec<_> =
            table.files().par_iter().filter_map(|file| check(file).transpose()).collect::<Result<_>>()?;
        let mut lost = Vec::new();
        for (file, path, fault) in bad {
            let remedy = match fault {
                Fault::Unreadable(_) => Remedy::None,
                Fault::Damaged(_) => match self.sound_elsewhere(file, &path)? {
                    Some((bytes, remedy)) => self.replace(&path, bytes).map(|()| remedy)?,
                    None => {
                        lost.push((file, path, fault));
                        continue;
                    }
                },
            };
            self.findings.push(Finding { file: BadFile::of_data(table.def, file, fault), remedy });
        }
        if !lost.is_empty() && !self.recovery.dry_run {
            // Kept before the commit, since vacuum may take a file from then on.
            lost.iter()
                .try_for_each(|(_, path, _)| self.lake.keep_aside(&table, path, self.recovery.started_at))?;
            self.take_out(&Vec::from_iter(lost.iter().map(|(file, ..)| *file)))?;
            lost.iter().try_for_each(|(_, path, _)| self.delete_kept(path))?;
            self.warn_of_feed_gap();
        }
        for (file, _, fault) in lost {
            let remedy = Remedy::TakenOut(Contents::of(table.def, file));
            self.findings.push(Finding { file: BadFile::of_data(table.def, file, fault), remedy });
        }
        Ok(())
    }

    fn sound_elsewhere(&self, file: &DataFile, path: &Path) -> Result<Option<(Bytes, Remedy)>> {
        let mut places = Vec::new();
        if self.table.def.copied {
            places.push((self.table.clone(), copies::path_of(path), Remedy::RestoredFromCopy));
        }
        for twin in self.recovery.twins {
            places.push((Snapshot::blank(&self.lake, twin)?, path.clone(), Remedy::RestoredFrom(twin)));
        }
        for (table, path, remedy) in places {
            match table.verified(file, &path) {
                Ok(bytes) => return Ok(Some((bytes, remedy))),
                Err(Fault::Damaged(_)) => {}
                Err(fault) => return Err(BadFile::in_log(table.def.name, &path, fault).into()),
            }
        }
        Ok(None)
    }

    fn take_out(&mut self, files: &[&DataFile]) -> Result<()> {
        let (def, rows) = (self.table.def, self.recovery.rows);
        self.commit(|table, write| {
            for file in table.files().iter().filter(|live| files.iter().any(|file| file.path == live.path)) {
                write.removed.push(file.clone());
                match rows {
                    Rows::Derived => {
                        let (name, value) = redo_mark(file.span(def));
                        write.mark(name, value);
                    }
                    // A follower has passed the change ids of a followed table's rows, so those must land anew.
                    Rows::Recorded | Rows::Accepted if !def.followed => {
                        write.mark(format!("{LOST_FILE_MARK}{}", file.path), file.bytes);
                    }
                    Rows::Recorded | Rows::Accepted | Rows::Replaced => {}
                }
            }
        })
    }

    /// Takes in the files that an earlier repair gave up, and that have since been copied back.
    pub(super) fn take_back_restored_files(&mut self) -> Result<()> {
        let table = self.table.clone();
        for mark in table.marks_named(LOST_FILE_MARK) {
            let file =
                DataFile::new(mark[LOST_FILE_MARK.len()..].into(), table.mark(mark).unwrap_or(0), None);
            let path = table.location(&file)?;
            match table.verified(&file, &path) {
                Ok(_) => {}
                Err(Fault::Damaged(_)) => continue,
                Err(fault) => {
                    self.find(&path, fault, Remedy::None);
                    continue;
                }
            }
            let (recovered, _) = self.recover(vec![file], Vec::new(), false)?;
            if !self.recovery.dry_run {
                self.commit(|_, write| {
                    write.added.clone_from(&recovered);
                    write.drop_mark(mark);
                })?;
            }
            let remedy = Remedy::TakenBack { rows_recovered: recovered.iter().map(DataFile::rows).sum() };
            self.find(&path, Fault::of_contents("an earlier repair took it out"), remedy);
        }
        Ok(())
    }

    fn commit(&mut self, change: impl Fn(&Snapshot, &mut Write)) -> Result<()> {
        let def = self.table.def;
        let commit = || {
            self.lake.refresh();
            let table = self.lake.snapshot(def)?;
            let mut write = table.write(&self.lake, Lane::Jobs)?;
            change(&table, &mut write);
            write.commit()
        };
        let mut attempts = std::iter::repeat_with(commit).take(COMMIT_ATTEMPTS);
        let committed = attempts.find(|outcome| !matches!(outcome, Err(LakeError::Conflict { .. })));
        committed.unwrap_or(Err(LakeError::Conflict { table: def.name }))?;
        self.table = Snapshot::clone(&*self.lake.snapshot(def)?);
        Ok(())
    }
}

impl Snapshot {
    /// Whether a repair took this data file out of a table that no step follows, and it has not come back.
    pub fn has_lost(&self, file_name: &str) -> bool {
        self.mark(&format!("{LOST_FILE_MARK}{file_name}")).is_some()
    }

    /// Notes the files that are missing or short and, in a folder, those that do not end as Parquet does.
    pub(super) fn survey_data_files(&self) -> Result<()> {
        let stored = self.waiter.wait(self.store.list_with_delimiter(None)).in_table(self.def.name)?;
        let sizes: HashMap<_, _> =
            stored.objects.into_iter().map(|file| (file.location, file.size)).collect();
        for file in self.files() {
            let (path, size) = (self.location(file)?, file.bytes.unsigned_abs());
            let fault = match sizes.get(&path) {
                Some(found) if *found < size => too_short(*found, size),
                Some(_) if !self.waiter.is_on_disk => continue,
                _ => match self.waiter.wait(self.store.get_range(&path, size.saturating_sub(4)..size)) {
                    Ok(end) if end == PARQUET_MAGIC => continue,
                    Ok(_) => Fault::of_contents("it does not end as a Parquet file does"),
                    Err(error) => Fault::of_storage(error),
                },
            };
            let has_copy = self.def.copied && self.verified(file, &copies::path_of(&path)).is_ok();
            self.note(file, fault, has_copy);
        }
        Ok(())
    }
}
