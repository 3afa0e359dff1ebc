//! Rows of a table whose commits record each portfolio's members, held with the version that they are from.

use std::sync::Arc;

use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Filter, Lake, LakeError, Row, Snapshot, if_exists};
use gatecast_jobs::vintages::members;

use super::groups::{BySubject, Place, read_by_subject};

#[derive(Clone)]
pub(crate) struct Marked<R> {
    rows: BySubject<R>,
    table: Option<Arc<Snapshot>>,
}

impl<R> Default for Marked<R> {
    fn default() -> Self {
        Self { rows: BySubject::default(), table: None }
    }
}

impl<R: Row> Marked<R> {
    pub(super) fn read(lake: &Lake, filter: &Filter, place: Place<R>) -> Result<Self, LakeError> {
        let Some(table) = if_exists(lake.snapshot(R::TABLE))? else { return Ok(Self::default()) };
        Ok(Self { rows: read_by_subject(lake, R::TABLE, filter, place)?, table: Some(table) })
    }

    pub(crate) fn of(&self, subject: Subject) -> &[R] {
        super::of(&self.rows, subject.id())
    }

    pub(crate) fn table(&self) -> Option<&Snapshot> {
        self.table.as_deref()
    }

    /// Whether the subject's rows are of the sites that it has today.
    pub(crate) fn is_current(&self, subject: Subject) -> bool {
        self.table().is_some_and(|table| match subject {
            Subject::Site(site) => !members::was_portfolio(table, &site.id),
            Subject::Portfolio(portfolio) => members::since(table, portfolio).is_some(),
        })
    }
}
