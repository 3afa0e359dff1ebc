//! Outages, overrides and trades that a person enters, on the page, by the API or with a command.
//!
//! A request lands whole or not at all. A row that says what already stands lands nothing, so a repeat is harmless.

mod fields;
mod outages;
mod overrides;
mod trades;

use std::collections::BTreeSet;

use gatecast_lake::{Lane, Row, Table, Text, Time};
use serde::Serialize;
use serde_json::{Map, Value};

use self::fields::Fields;
use crate::Result;
use crate::config::Subject;
pub use crate::error::BadEntry;
use crate::job::Job;

pub const MAX_ROWS: usize = 1000;

/// By column name.
pub type EnteredRow = Map<String, Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Outages,
    Overrides,
    Trades,
}

/// Who enters it.
pub struct Author<'a> {
    pub name: &'a str,
    /// Nobody has checked the name, so an override may give another.
    pub is_unverified: bool,
    /// `None` is every site.
    pub sites: Option<&'a BTreeSet<Text>>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Receipt {
    pub rows_landed: usize,
    pub rows_repeated: usize,
    /// Each row's id, by which it is amended or cancelled.
    pub ids: Vec<Text>,
}

/// What a kind makes of a request.
struct Entered<R> {
    ids: Vec<Text>,
    rows: Vec<R>,
    repeated: usize,
}

impl<R> Default for Entered<R> {
    fn default() -> Self {
        Self { ids: Vec::new(), rows: Vec::new(), repeated: 0 }
    }
}

/// One request, at one time.
struct Request<'a> {
    job: &'a Job<'a>,
    author: &'a Author<'a>,
    rows: &'a [EnteredRow],
    now: Time,
}

impl<'a> Request<'a> {
    fn fields(&self, columns: &'static [fields::Column]) -> impl Iterator<Item = Result<Fields<'a>>> {
        let is_numbered = self.rows.len() > 1;
        (1..)
            .zip(self.rows)
            .map(move |(number, row)| Fields::new(row, columns, is_numbered.then_some(number)))
    }

    fn origin(&self) -> Text {
        format!("entered:{}", self.author.name).into()
    }

    /// `found` is what `field` names, if anything.
    fn permitted(&self, fields: &Fields, field: &str, found: Option<Subject<'a>>) -> Result<Subject<'a>> {
        let is_own = |subject: &Subject| {
            self.author.sites.is_none_or(|sites| subject.site_ids().iter().all(|id| sites.contains(id)))
        };
        found.filter(is_own).ok_or_else(|| {
            let is_forbidden = self.author.sites.is_some();
            let whose = if is_forbidden { "this role's" } else { "the config's" };
            BadEntry { is_forbidden, ..fields.problem(field, format!("is not one of {whose}")) }.into()
        })
    }
}

pub fn enter(job: &Job, kind: Kind, author: &Author, rows: &[EnteredRow]) -> Result<Receipt> {
    if !(1..=MAX_ROWS).contains(&rows.len()) {
        let problem = format!("has {}; allowed: 1 to {MAX_ROWS}", rows.len());
        return Err(BadEntry { row: None, field: "rows".into(), problem, is_forbidden: false }.into());
    }
    let receipt = job.retrying(|| {
        let request = Request { job, author, rows, now: job.clock.cut_off() };
        match kind {
            Kind::Outages => land(&request, outages::read),
            Kind::Overrides => land(&request, overrides::read),
            Kind::Trades => land(&request, trades::read),
        }
    })?;
    job.lake.checkpoint_where_due();
    Ok(receipt)
}

fn land<R: Row>(request: &Request, read: fn(&Request) -> Result<Entered<R>>) -> Result<Receipt> {
    let job = request.job;
    // The commit fails if another entry lands after this snapshot, so two equal requests cannot both find it new.
    let table = Table::<R>::new(job.lake.current(R::TABLE)?);
    let Entered { ids, rows, repeated } = read(request)?;
    if !rows.is_empty() {
        let mut write = table.write(job.lake, Lane::Feeds)?;
        write.append(&rows)?;
        job.commit(write, rows.len())?;
    }
    Ok(Receipt { rows_landed: ids.len() - repeated, rows_repeated: repeated, ids })
}
