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
use crate::{LakeError, Lane, Result, Snapshot, copies};

const PARQUET_MAGIC: &[u8] = b"PAR1";
const COMMIT_ATTEMPTS: usize = 5;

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
        let def = self.table.def;
        let commit = || {
            self.lake.refresh();
            let table = self.lake.snapshot(def)?;
            let mut write = table.write(&self.lake, Lane::Jobs)?;
            for file in table.files().iter().filter(|live| files.iter().any(|file| file.path == live.path)) {
                write.removed.push(file.clone());
                if self.recovery.rows == Rows::Derived {
                    let (name, value) = redo_mark(file.span(def));
                    write.mark(name, value);
                }
            }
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
