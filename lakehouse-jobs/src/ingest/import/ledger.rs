//! Which files have landed in a table, by `ops/imports`.
//!
//! An import writes its rows of the ledger first. Its commit to the table then sets one mark to the import's
//! id. Each import also notes the id that it found in that mark. So an import has landed if the table's mark
//! is its id, or a later import found it there: the table carries one mark, however many files it has taken.

use std::collections::HashSet;
use std::path::Path;

use gatecast_lake::{Contents, Filter, Lane, PassOver, Region, Row, Snapshot, Span, TableDef, Text, Write};

use crate::Result;
use crate::job::Job;
use crate::tables::ImportedFile;

const LAST_IMPORT: &str = "gatecast.at.import";
/// The first release kept a mark for each file, with its digest after this.
const FILE_MARK: &str = "gatecast.import.";

pub(super) struct Ledger {
    table: &'static TableDef,
    table_id: Text,
    import_id: i64,
    after_import_id: Option<i64>,
    landed: HashSet<Text>,
    /// Those of `landed` that a release after the first imported. The first noted no paths.
    with_path: HashSet<Text>,
    /// The digests in the first release's marks, which the next commit replaces with rows.
    marked: Vec<Text>,
    new: Vec<ImportedFile>,
}

impl Ledger {
    /// `table` must have been opened before this call.
    pub(super) fn read(
        job: &Job,
        def: &'static TableDef,
        table: &Snapshot,
        pass_over: PassOver,
    ) -> Result<Self> {
        let digest = |mark: &str| Text::from(&mark[FILE_MARK.len()..]);
        let marked: Vec<_> = table.marks_named(FILE_MARK).map(digest).collect();
        let mut rows = landed(job, def, table, pass_over)?;
        rows.retain(|row| !row.lost);
        Ok(Self {
            table: def,
            table_id: table.table_id().into(),
            import_id: (uuid::Uuid::new_v4().as_u64_pair().1 >> 11).cast_signed(),
            after_import_id: table.mark(LAST_IMPORT),
            with_path: rows.iter().filter(|row| row.path.is_some()).map(|row| row.digest.clone()).collect(),
            landed: rows.into_iter().map(|row| row.digest).chain(marked.iter().cloned()).collect(),
            marked,
            new: Vec::new(),
        })
    }

    pub(super) fn has(&self, digest: &str) -> bool {
        self.landed.contains(digest)
    }

    pub(super) fn has_only_from_first_release(&self, digests: [&str; 2]) -> bool {
        digests.iter().any(|digest| self.has(digest))
            && !digests.iter().any(|digest| self.with_path.contains(*digest))
    }

    /// `change_ids` are those that the file's rows get, from first to last.
    pub(super) fn add(&mut self, job: &Job, digest: &str, path: Option<&Path>, change_ids: Option<[i64; 2]>) {
        let path = path.map(|path| std::path::absolute(path).unwrap_or_else(|_| path.into()));
        self.new.push(ImportedFile {
            table_name: self.table.name.into(),
            table_id: self.table_id.clone(),
            digest: digest.into(),
            path: path.map(|path| path.to_string_lossy().into()),
            import_id: self.import_id,
            after_import_id: self.after_import_id,
            first_change_id: change_ids.map(|[first, _]| first),
            last_change_id: change_ids.map(|[_, last]| last),
            lost: false,
            imported_at: job.clock.now(),
        });
    }

    /// Writes the ledger's rows, which count from the moment that `write` is committed.
    pub(super) fn stage(&mut self, job: &Job, write: &mut Write) -> Result<()> {
        for digest in std::mem::take(&mut self.marked) {
            write.drop_mark(format!("{FILE_MARK}{digest}"));
            self.add(job, &digest, None, None);
        }
        write.mark(LAST_IMPORT, self.import_id);
        job.retrying(|| {
            let mut ledger = job.lake.current(ImportedFile::TABLE)?.write(job.lake, Lane::Jobs)?;
            // Replacing nothing appends, and merges the small files.
            ledger.replace(&Region::default(), &self.new)?;
            Ok(ledger.commit()?)
        })
    }
}

/// The ledger's rows of the imports that were committed to the table.
fn landed(job: &Job, def: &TableDef, table: &Snapshot, pass_over: PassOver) -> Result<Vec<ImportedFile>> {
    let Some(last) = table.mark(LAST_IMPORT) else { return Ok(Vec::new()) };
    job.lake.current(ImportedFile::TABLE)?;
    let mut rows =
        job.lake.table::<ImportedFile>()?.passing_over(pass_over).read(&Filter::within(&of_table(def)))?;
    rows.retain(|row| *row.table_id == *table.table_id());
    let committed: HashSet<_> = rows.iter().filter_map(|row| row.after_import_id).chain([last]).collect();
    rows.retain(|row| committed.contains(&row.import_id));
    Ok(rows)
}

fn of_table(def: &TableDef) -> Region {
    [(def.name, Span::ALWAYS)].into_iter().collect()
}

/// Moves the first release's marks, which every run would parse, into the ledger.
pub(crate) fn move_marks(job: &Job, def: &'static TableDef) -> Result<()> {
    let table = job.lake.snapshot(def)?;
    if table.marks_named(FILE_MARK).next().is_none() {
        return Ok(());
    }
    let mut write = table.write(job.lake, Lane::Imports)?;
    Ledger::read(job, def, &table, PassOver::Nothing)?.stage(job, &mut write)?;
    job.commit(write, 0)
}

impl ImportedFile {
    /// Rows that the first release imported, and those of a table that no step follows, have no ids here.
    fn may_be_in(&self, lost: &Contents) -> bool {
        let (first, last) = (*lost.change_ids.start(), *lost.change_ids.end());
        let ids = self.first_change_id.zip(self.last_change_id);
        lost.may_hold_imports() && ids.is_none_or(|(from, through)| from <= last && first <= through)
    }
}

/// Which of the ledger's rows to import again, oldest first: the files that the lost rows came from, and the
/// later ones that corrected them. A file that lands again overrides whatever landed before.
fn to_import_again(
    job: &Job,
    def: &'static TableDef,
    rows: &[ImportedFile],
    lost: &[&Contents],
) -> Result<Vec<usize>> {
    // A dry run sees the table as it is, damage and all.
    let table = job.lake.apart(PassOver::Nothing).salvaging().snapshot(def)?;
    let mut oldest_first = Vec::from_iter(0..rows.len());
    oldest_first.sort_by_key(|index| (rows[*index].first_change_id, rows[*index].imported_at));
    let (mut again, mut landing_again, mut lost_so_far) = (Vec::new(), Region::default(), Vec::new());
    for index in oldest_first {
        let row = &rows[index];
        let lost_from_it: Vec<_> = lost.iter().filter(|lost| row.may_be_in(lost)).collect();
        if again.is_empty() && lost_from_it.is_empty() {
            continue;
        }
        let ids = row.first_change_id.zip(row.last_change_id);
        let held =
            ids.map_or(Ok(Region::default()), |(first, last)| table.region_of_changes(first..=last))?;
        let corrects = |key: &Text| {
            held.spans(key).iter().any(|span| {
                landing_again.overlaps(key, *span)
                    || lost_so_far.iter().any(|lost: &&&Contents| lost.may_hold(key, *span))
            })
        };
        if !lost_from_it.is_empty() || held.keys().any(corrects) {
            again.push(index);
            landing_again.extend(&held);
            lost_so_far.extend(lost_from_it);
        }
    }
    Ok(again)
}

/// The paths of the files that bring the lost rows back, as far as they are known, in the order to import them.
pub(crate) fn files_behind(job: &Job, def: &'static TableDef, lost: &[&Contents]) -> Result<Vec<Text>> {
    let rows = job.lake.rows::<ImportedFile>(&Filter::within(&of_table(def)))?;
    let newest_first = to_import_again(job, def, &rows, lost)?.into_iter().rev();
    let mut seen = HashSet::new();
    let paths = newest_first.filter_map(|index| rows[index].path.clone());
    let mut paths: Vec<_> = paths.filter(|path| seen.insert(path.clone())).collect();
    paths.reverse();
    Ok(paths)
}

/// Lets the files that [`files_behind`] names be imported again.
pub(crate) fn forget_files_behind(job: &Job, def: &'static TableDef, lost: &[&Contents]) -> Result<()> {
    job.retrying(|| {
        move_marks(job, def)?;
        if job.lake.snapshot(def)?.mark(LAST_IMPORT).is_none() {
            return Ok(());
        }
        let table = job.lake.table::<ImportedFile>()?;
        let mut rows = table.read(&Filter::within(&of_table(def)))?;
        let mut has_changed = false;
        for index in to_import_again(job, def, &rows, lost)? {
            has_changed |= !std::mem::replace(&mut rows[index].lost, true);
        }
        if has_changed {
            let mut write = table.write(job.lake, Lane::Jobs)?;
            write.replace(&of_table(def), &rows)?;
            write.commit()?;
        }
        Ok(())
    })
}
