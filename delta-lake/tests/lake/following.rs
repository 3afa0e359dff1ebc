//! Reading one table's changes from where another left off.

use gatecast_lake::{Follower, Lake, Lane, Row, Span};

use crate::support::*;

/// The levels that the totals have not seen. They have afterwards.
fn take_unread(lake: &Lake) -> Vec<f64> {
    let (source, sink) = (lake.snapshot(Level::TABLE).unwrap(), lake.snapshot(Total::TABLE).unwrap());
    let follower = Follower::new(&source, &sink).unwrap();
    follower.refuse_foreign_commits().unwrap();
    let unread =
        follower.unread(follower.head(), Span::ALWAYS).flat_map(|filter| litres(lake, &filter)).collect();
    let mut write = sink.write(lake, Lane::Jobs).unwrap();
    follower.advance(&mut write, follower.head());
    write.commit().unwrap();
    unread
}

#[test]
fn each_row_is_unread_once_in_either_lane_and_across_a_compaction() {
    let folder = tempfile::tempdir().unwrap();
    let lake = open(&folder);
    append(&lake, Lane::Jobs, &[level("a", 0, 1.0)]);
    append(&lake, Lane::Imports, &[level("a", 1, 2.0)]);
    assert_eq!(take_unread(&lake), [1.0, 2.0]);
    append(&lake, Lane::Jobs, &[level("a", 2, 3.0)]);
    assert_eq!(lake.compact(Level::TABLE, &[]).unwrap(), 2);
    assert_eq!(take_unread(&open(&folder)), [3.0]);
    assert_eq!(take_unread(&open(&folder)), [0.0; 0]);
}
