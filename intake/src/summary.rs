use std::{collections::BTreeSet, fmt, sync::Arc};

use chrono::{DateTime, Utc};

use crate::{BadRow, error::listed};

const BAD_ROWS_SHOWN: usize = 5;

/// What was read, and how. It prints as indented lines, for `--dry-run`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Summary {
    pub records: u64,
    pub bad_rows: u64,
    /// The first few bad rows.
    pub first_bad_rows: Vec<BadRow>,
    /// The assets or sites that have records.
    pub ids: BTreeSet<Arc<str>>,
    /// The earliest and latest time covered.
    pub span: Option<(DateTime<Utc>, DateTime<Utc>)>,
    /// Each decision about the file, as a topic and what was decided.
    pub understood: Vec<(&'static str, String)>,
    /// What the user should see even without `--dry-run`.
    pub warnings: Vec<String>,
}

impl Summary {
    pub(crate) fn note(&mut self, topic: &'static str, decision: impl Into<String>) {
        self.understood.push((topic, decision.into()));
    }

    pub(crate) fn count(&mut self, from: DateTime<Utc>, to: DateTime<Utc>) {
        self.records += 1;
        self.span = Some(self.span.map_or((from, to), |(first, last)| (first.min(from), last.max(to))));
    }

    pub(crate) fn count_bad(&mut self, row: &BadRow) {
        self.bad_rows += 1;
        if self.first_bad_rows.len() < BAD_ROWS_SHOWN {
            self.first_bad_rows.push(row.clone());
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (topic, decision) in &self.understood {
            writeln!(f, "  {topic:<19} {decision}")?;
        }
        if let Some((first, last)) = self.span {
            writeln!(f, "  {:<20}{first:?} to {last:?}", "covers")?;
            writeln!(f, "  {:<20}{}", "for", listed(self.ids.iter().map(|id| &**id)))?;
        }
        write!(f, "  {:<20}{} read, {} bad", "rows", self.records, self.bad_rows)?;
        for row in &self.first_bad_rows {
            write!(f, "\n  {:<20}{}", format!("line {}", row.line), row.reason)?;
        }
        Ok(())
    }
}
