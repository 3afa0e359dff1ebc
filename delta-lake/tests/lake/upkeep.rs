//! Checkpoints, retention, vacuum and bad files.

use chrono::TimeDelta;
use gatecast_lake::{Filter, LakeError, Lane, PassOver, Row, wall_time};

use crate::support::*;

fn data_files(folder: &tempfile::TempDir) -> Vec<std::path::PathBuf> {
    let paths = folder.path().join(Level::TABLE.name).read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).collect()
}

#[test]
fn a_checkpoint_holds_the_rows_and_marks_and_spares_removed_files_from_vacuum() {
    let folder = tempfile::tempdir().unwrap();
    let lake = open(&folder);
    (0..4).for_each(|number| append(&lake, Lane::Jobs, &[level("a", number, number as f64)]));
    let mut write = lake.snapshot(Level::TABLE).unwrap().write(&lake, Lane::Jobs).unwrap();
    write.mark("kept", 7);
    write.drop_mark("dropped");
    write.commit().unwrap();
    // Old enough for vacuum to take, were they not named as removed a moment ago.
    for path in data_files(&folder) {
        std::fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!(lake.expire(Level::TABLE, hour(2)).unwrap(), 2);

    let tomorrow = wall_time() + TimeDelta::days(1);
    assert_eq!(lake.clean_log(Level::TABLE, &[], tomorrow).unwrap(), 6);
    let lake = open(&folder);
    let table = lake.snapshot(Level::TABLE).unwrap();
    assert_eq!((table.mark("kept"), table.mark("dropped")), (Some(7), None));
    assert_eq!(litres(&lake, &Filter::ALL), [2.0, 3.0]);
    assert_eq!(lake.vacuum(Level::TABLE, wall_time()).unwrap(), 0);
    assert_eq!(lake.vacuum(Level::TABLE, tomorrow).unwrap(), 2);
}

#[test]
fn a_bad_file_fails_a_read_unless_it_is_passed_over_and_is_noted_either_way() {
    let folder = tempfile::tempdir().unwrap();
    append(&open(&folder), Lane::Jobs, &[level("a", 0, 1.0)]);
    std::fs::write(&data_files(&folder)[0], "").unwrap();
    append(&open(&folder), Lane::Jobs, &[level("a", 1, 2.0)]);

    let lake = open(&folder);
    assert!(matches!(lake.rows::<Level>(&Filter::ALL), Err(LakeError::BadFile(file)) if file.is_damaged()));
    let lake = open(&folder).passing_over(PassOver::Damaged);
    assert_eq!((litres(&lake, &Filter::ALL), lake.bad_files().len()), (vec![2.0], 1));
}

#[test]
fn sorted_compaction_keeps_every_row_and_puts_those_of_one_key_and_time_together() {
    let folder = tempfile::tempdir().unwrap();
    let lake = open(&folder);
    let total = |tank_id: &str, number, write| Total {
        tank_id: tank_id.into(),
        at: hour(number),
        made_at: hour(write),
    };
    let append = |write| {
        let mut appending = lake.snapshot(Total::TABLE).unwrap().write(&lake, Lane::Jobs).unwrap();
        appending.append(&[total("b", 5, write), total("a", 6, write), total("a", 5, write)]).unwrap();
        appending.commit().unwrap();
    };
    (0..3).for_each(append);
    assert_eq!(lake.compact_sorted(Total::TABLE, "made_at").unwrap(), 3);
    let sorted =
        [("a", 5), ("a", 6), ("b", 5)].map(|(id, number)| [0, 1, 2].map(|write| total(id, number, write)));
    assert_eq!(open(&folder).rows::<Total>(&Filter::ALL).unwrap(), sorted.concat());

    // Later writes are sorted among themselves, and not into those.
    (3..5).for_each(append);
    lake.compact_sorted(Total::TABLE, "made_at").unwrap();
    let rows = open(&folder).rows::<Total>(&Filter::ALL).unwrap();
    assert_eq!((&rows[..9], rows.len()), (&sorted.concat()[..], 15));
}
