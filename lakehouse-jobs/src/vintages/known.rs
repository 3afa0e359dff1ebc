//! The forecast's rows as they stood at a time, or at each period's gate. Only live rows of append-only
//! tables are read, so compaction, vacuum and log cleanup change nothing.

use std::collections::HashMap;

use gatecast_forecast::{CORRECTION_HORIZON, Market, Period, WEATHER_REACH};

use super::Publications;
use crate::clock::wall_time;
use crate::config::Subject;
use crate::lake::{Filter, Lake, Region, Row, Span, Table, TableDef, Time, if_exists};
use crate::tables::{FarForecast, Forecast, PortfolioForecast, Publication};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Moment<'a> {
    At(Time),
    /// When the gate of this name closed for each period. Periods for which it is still open have no row.
    Gate(&'a str),
    /// The same for each period's last gate, open or not.
    LastGate,
}

impl Moment<'_> {
    pub(crate) fn time_for(self, market: &Market, period: &Period) -> Option<Time> {
        match self {
            Self::At(time) => Some(time),
            Self::Gate(name) => market.gate_close(name, period),
            Self::LastGate => Some(market.last_gate(period)),
        }
    }
}

impl Publications {
    /// Hands `take` the subjects' rows that overlap `span`, a market day or more at a time, each lot in order.
    /// A portfolio's rows have its id in `site_id`.
    pub fn known<E: From<Error>>(
        &self,
        lake: &Lake,
        subjects: &[Subject],
        moment: Moment,
        span: Span,
        mut take: impl FnMut(Vec<Forecast>) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Moment::Gate(name) = moment {
            check_gate(subjects, name)?;
        }
        let Some((first, last)) = self.reach() else { return Ok(()) };
        // Every gate of a replay has closed.
        let closed_by = if self.replayed.is_empty() { wall_time() } else { Time::MAX_UTC };
        let mut by_market = Vec::<(&Market, Vec<Subject>)>::new();
        for subject in subjects {
            match by_market.iter_mut().find(|(market, _)| market.id == subject.market().id) {
                Some((_, members)) => members.push(*subject),
                None => by_market.push((subject.market(), vec![*subject])),
            }
        }
        for (market, subjects) in by_market {
            let has_come = |time: &Time| *time <= closed_by || matches!(moment, Moment::LastGate);
            let time_for = |period: &Period| moment.time_for(market, period).filter(has_come);
            if let Moment::At(time) = moment {
                let Some(standing) = self.at(time) else { continue };
                let reach = Span::new(market.period_at(standing.issued_at).start, Time::MAX_UTC);
                if let Some(span) = span.intersect(reach) {
                    let is_far = span.end() > standing.issued_at + CORRECTION_HORIZON;
                    take(read(lake, &subjects, &[standing], span, is_far, |_| Some(standing))?)?;
                }
                continue;
            }
            let Some(span) = span.intersect(Span::new(first, last + WEATHER_REACH)) else { continue };
            let mut periods =
                market.periods_from(span.start()).take_while(|period| period.start < span.end()).peekable();
            while let Some(&Period { market_day, start, .. }) = periods.peek() {
                let day: Vec<_> =
                    std::iter::from_fn(|| periods.next_if(|next| next.market_day == market_day)).collect();
                let standing: HashMap<_, _> = day
                    .iter()
                    .filter_map(|period| Some((period.start, self.at(time_for(period)?)?)))
                    .collect();
                let is_reached =
                    |(start, one): &(&Time, &&Publication)| **start < one.issued_at + WEATHER_REACH;
                let vintages: Vec<_> = standing.iter().filter(is_reached).map(|(_, one)| *one).collect();
                let is_far = standing.iter().any(|(start, one)| *start >= one.issued_at + CORRECTION_HORIZON);
                let span = Span::new(start, day.last().map_or(start, |period| period.end));
                if !vintages.is_empty() {
                    take(read(lake, &subjects, &vintages, span, is_far, |start| {
                        standing.get(&start).copied()
                    })?)?;
                }
            }
        }
        Ok(())
    }

    fn reach(&self) -> Option<(Time, Time)> {
        let issued = || self.all().map(|one| one.issued_at);
        issued().min().zip(issued().max())
    }
}

fn check_gate(subjects: &[Subject], name: &str) -> Result<()> {
    let mut names: Vec<_> = subjects.iter().flat_map(|subject| subject.market().gate_names()).collect();
    names.sort_unstable();
    names.dedup();
    if names.contains(&name) {
        return Ok(());
    }
    Err(Error::UnknownGate { name: name.into(), allowed: names.join(", ") })
}

/// The rows in `span` that belong to the vintage which `standing` names for their period's start.
fn read<'p>(
    lake: &Lake,
    subjects: &[Subject],
    vintages: &[&Publication],
    span: Span,
    is_far: bool,
    standing: impl Fn(Time) -> Option<&'p Publication>,
) -> Result<Vec<Forecast>> {
    let sources: [(&TableDef, bool, bool); 3] = [
        (Forecast::TABLE, true, true),
        (FarForecast::TABLE, true, is_far),
        (PortfolioForecast::TABLE, false, true),
    ];
    let mut rows = Vec::new();
    for (def, holds_sites, _) in sources.into_iter().filter(|(.., is_needed)| *is_needed) {
        let ids = subjects.iter().filter(|subject| matches!(subject, Subject::Site(_)) == holds_sites);
        let places =
            ids.flat_map(|subject| vintages.iter().map(|one| (subject.id(), Span::instant(one.produced_at))));
        let region: Region = places.collect();
        if region.is_empty() {
            continue;
        }
        let Some(table) = if_exists(lake.snapshot(def))? else { continue };
        if let Some(kept_from) = table.expired_before().filter(|kept_from| span.start() < *kept_from) {
            return Err(Error::Forgotten { table: def.name, kept_from });
        }
        Table::<Forecast>::new(table).for_each(&Filter::within(&region).timed_by("produced_at"), |row| {
            let is_its = |one: &Publication| one.produced_at == row.produced_at && one.run_id == row.run_id;
            if span.overlaps(Span::new(row.delivery_start, row.delivery_end))
                && standing(row.delivery_start).is_some_and(is_its)
            {
                rows.push(row);
            }
        })?;
    }
    rows.sort_by(|a, b| (&a.site_id, a.delivery_start).cmp(&(&b.site_id, b.delivery_start)));
    Ok(rows)
}
