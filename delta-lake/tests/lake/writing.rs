//! Commits, races and filters.

use gatecast_lake::{Filter, LakeError, Lane, Region, Row, Span};

use crate::support::*;

#[test]
fn rows_read_back_as_written_but_for_values_that_are_not_finite() {
    let folder = tempfile::tempdir().unwrap();
    append(&open(&folder), Lane::Jobs, &[level("a", 0, 1.5), level("b", 0, f64::NAN)]);
    let rows = open(&folder).rows::<Level>(&Filter::ALL).unwrap();
    assert_eq!(rows, [level("a", 0, 1.5), Level { litres: None, ..level("b", 0, 0.0) }]);
}

#[test]
fn of_two_writes_from_one_version_the_second_lands_only_in_another_lane() {
    let folder = tempfile::tempdir().unwrap();
    let lakes = [open(&folder), open(&folder), open(&folder)];
    let writes = lakes.iter().zip([Lane::Jobs, Lane::Jobs, Lane::Imports]).zip([1.0, 2.0, 3.0]);
    let staged = writes.map(|((lake, lane), litres)| {
        let mut write = lake.table::<Level>().unwrap().write(lake, lane).unwrap();
        write.append(&[level("a", 0, litres)]).unwrap();
        write
    });
    let outcomes = Vec::from_iter(Vec::from_iter(staged).into_iter().map(|write| write.commit()));
    assert!(matches!(outcomes[..], [Ok(()), Err(LakeError::Conflict { .. }), Ok(())]), "{outcomes:?}");
    assert_eq!(litres(&open(&folder), &Filter::ALL), [1.0, 3.0]);
}

#[test]
fn a_replacement_touches_only_its_region_and_a_filter_only_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let lake = open(&folder);
    append(&lake, Lane::Jobs, &[level("a", 0, 1.0), level("a", 1, 2.0), level("b", 1, 3.0)]);
    let region: Region = [("a", Span::new(hour(1), hour(2)))].into_iter().collect();
    let mut write = lake.table::<Level>().unwrap().write(&lake, Lane::Jobs).unwrap();
    write.replace(&region, &[level("a", 1, 9.0)]).unwrap();
    write.commit().unwrap();
    assert_eq!(litres(&open(&folder), &Filter::ALL), [1.0, 3.0, 9.0]);
    assert_eq!(litres(&lake, &Filter::within(&region)), [9.0]);
    assert_eq!(litres(&lake, &Filter::during(Span::instant(hour(1)))), [3.0, 9.0]);
}

#[test]
fn a_reader_creates_no_table() {
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(open(&folder).read_only().snapshot(Level::TABLE), Err(LakeError::NoTable { .. })));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
