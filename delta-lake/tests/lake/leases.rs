//! Terms, and what a holder that has been replaced can still do.

use std::sync::Arc;
use std::time::Duration;

use gatecast_lake::{Filter, Holder, Lake, LakeError, Lane, Lease, Term};

use crate::support::*;

/// The lease is never taken on trust, as after a freeze.
fn claim(lake: &Lake, after: &Term) -> Option<Arc<Lease>> {
    lake.claim_after(after, Holder::this_process("a".into(), false), Duration::ZERO).unwrap().map(Arc::new)
}

#[test]
fn a_term_has_one_holder_even_after_its_file_was_cleared() {
    let folder = tempfile::tempdir().unwrap();
    let (lake, none) = (open(&folder), Term::default());
    assert_eq!(lake.newest_term().unwrap(), none);
    assert!(claim(&lake, &none).is_some() && claim(&lake, &none).is_none());
    let second = claim(&lake, &lake.newest_term().unwrap()).unwrap();
    assert!(claim(&lake, &none).is_none());

    let claimed = lake.newest_term().unwrap();
    second.renew(false).unwrap();
    assert!(lake.newest_term().unwrap() != claimed && claimed.number == 2);
    second.release().unwrap();
    assert!(lake.newest_term().unwrap().holder().unwrap().released);
}

#[test]
fn a_holder_that_was_replaced_commits_nothing_that_it_had_staged() {
    let folder = tempfile::tempdir().unwrap();
    let lease = claim(&open(&folder), &Term::default()).unwrap();
    let first = open(&folder).under(lease.clone()).view();
    append(&first, Lane::Jobs, &[level("a", 0, 1.0)]);
    let mut staged = first.table::<Level>().unwrap().write(&first, Lane::Jobs).unwrap();
    staged.append(&[level("a", 1, 2.0)]).unwrap();

    // A file that a power cut has emptied is a term like any other.
    std::fs::write(folder.path().join("_lease/1.json"), "").unwrap();
    let second = open(&folder);
    claim(&second, &second.newest_term().unwrap()).unwrap();
    assert!(matches!(staged.commit(), Err(LakeError::LeaseLost)));
    assert!(matches!(lease.renew(false), Err(LakeError::LeaseLost)) && lease.is_over());
    assert_eq!(litres(&second, &Filter::ALL), [1.0]);
}
