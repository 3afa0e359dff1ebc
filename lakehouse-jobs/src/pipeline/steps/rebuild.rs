//! What a step declares so that its output can be made again.

use chrono::TimeDelta;
use gatecast_forecast::Market;
use gatecast_lake::{Filter, Lake, Span, TableDef, Time};

use crate::config::Site;
use crate::job::Job;
use crate::{Config, Result};

pub(crate) struct Rebuild {
    /// Writes some sites' rows that start in a span again.
    pub(crate) write: fn(&Job, &[Site], Span) -> Result<()>,
    /// Moves a rebuild's start back to a boundary between rows, so that old and new rows meet exactly.
    pub(crate) start: fn(&Config, &Lake, Time) -> Result<Time>,
    /// How much earlier than its source rows an output row can start. A day's score starts at midnight, for one.
    pub(crate) lead: TimeDelta,
    /// Its rows restate those of its source, so a rebuild of either is a rebuild of both.
    pub(crate) with_source: bool,
    /// Its rows sum many sites, so they are made after the units' are committed.
    pub(crate) needs_all_sites: bool,
    /// Beside its source, the tables without whose rows it would lose what it holds.
    pub(crate) needs: &'static [&'static TableDef],
}

impl Rebuild {
    /// For rows at an instant, which are rebuilt by themselves.
    pub(super) const fn by(write: fn(&Job, &[Site], Span) -> Result<()>) -> Self {
        Self {
            write,
            start: |_, _, time| Ok(time),
            lead: TimeDelta::zero(),
            with_source: false,
            needs_all_sites: false,
            needs: &[],
        }
    }
}

/// `time`, or a little earlier so that no row of the tables and no period of the markets lies across it.
pub(super) fn between_rows(
    lake: &Lake,
    tables: &[&'static TableDef],
    markets: &[Market],
    mut time: Time,
) -> Result<Time> {
    // There may be no common boundary, as when one site's hourly rows start on the hour and another's at half past.
    const TRIES: usize = 4;
    for _ in 0..TRIES {
        let mut starts: Vec<_> = markets.iter().map(|market| market.period_at(time).start).collect();
        for def in tables {
            let across = lake.snapshot(def)?.region(&Filter::during(Span::instant(time)))?;
            starts.extend(across.keys().flat_map(|key| across.spans(key)).map(|span| span.start()));
        }
        let Some(earlier) = starts.into_iter().min().filter(|start| *start < time) else { break };
        time = earlier;
    }
    Ok(time)
}
