//! The forecast's rows as they stood at a time, or at each period's gate. Only live rows of append-only
//! tables are read, so compaction, vacuum and log cleanup change nothing.

use std::collections::HashMap;

use gatecast_forecast::{CORRECTION_HORIZON, Market, Period, WEATHER_REACH};
use gatecast_lake::{Filter, Lake, Region, Row, Span, Table, TableDef, Time, if_exists};

use super::Publications;
use crate::clock::wall_time;
use crate::config::Subject;
use crate::tables::{FarForecast, Forecast, PortfolioForecast, Publication};
use crate::{Error, Result, Whose};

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
        take: impl FnMut(Vec<Forecast>) -> Result<(), E>,
    ) -> Result<(), E> {
        let whose: Vec<_> = subjects.iter().copied().map(Whose::Listed).collect();
        self.known_of(lake, &whose, moment, span, take)
    }

    /// Like [`Self::known`], also for sites and portfolios that have left the config.
    pub fn known_of<E: From<Error>>(
        &self,
        lake: &Lake,
        whose: &[Whose],
        moment: Moment,
        span: Span,
        mut take: impl FnMut(Vec<Forecast>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut by_market = Vec::<(&Market, Vec<Whose>)>::new();
        for (market, one) in
            whose.iter().flat_map(|one| one.markets().into_iter().map(|market| (market, *one)))
        {
            match by_market.iter_mut().find(|(known, _)| known.id == market.id) {
                Some((_, members)) => members.push(one),
                None => by_market.push((market, vec![one])),
            }
        }
        let markets = || by_market.iter().map(|(market, _)| *market);
        if let Moment::At(time) = moment {
            let Some(standing) = self.at(time) else { return Ok(()) };
            let first = markets().map(|market| market.period_at(standing.issued_at).start).min();
            let reach = Span::new(first.unwrap_or(standing.issued_at), Time::MAX_UTC);
            let Some(span) = span.intersect(reach) else { return Ok(()) };
            let is_far = span.end() > standing.issued_at + CORRECTION_HORIZON;
            return take(read(lake, whose, &[standing], span, is_far, |_| Some(standing))?);
        }
        if let Moment::Gate(name) = moment {
            check_gate(markets(), name)?;
        }
        let Some((first, last)) = self.reach() else { return Ok(()) };
        // Every gate of a replay has closed.
        let closed_by = if self.replayed.is_empty() { wall_time() } else { Time::MAX_UTC };
        for (market, members) in by_market {
            let has_come = |time: &Time| *time <= closed_by || matches!(moment, Moment::LastGate);
            let time_for = |period: &Period| moment.time_for(market, period).filter(has_come);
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
                    let mut rows =
                        read(lake, &members, &vintages, span, is_far, |start| standing.get(&start).copied())?;
                    // Asking for all reads the rows of every market, and each has its own gates.
                    if let Some(all) = members.iter().find(|one| one.id().is_none()) {
                        rows.retain(|row| all.market_of(row).is_some_and(|own| own.id == market.id));
                    }
                    take(rows)?;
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

pub fn check_gate<'a>(markets: impl Iterator<Item = &'a Market>, name: &str) -> Result<()> {
    let mut names: Vec<_> = markets.flat_map(Market::gate_names).collect();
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
    whose: &[Whose],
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
    let produced = || vintages.iter().map(|one| one.produced_at);
    let Some((first, last)) = produced().min().zip(produced().max()) else { return Ok(Vec::new()) };
    let first_to_last = Span::new(first, Span::instant(last).end());
    let mut rows = Vec::new();
    for (def, holds_sites, _) in sources.into_iter().filter(|(.., is_needed)| *is_needed) {
        let wanted = || whose.iter().filter(|one| one.is_portfolio() != holds_sites);
        if wanted().next().is_none() {
            continue;
        }
        let ids = wanted().filter_map(|one| one.id());
        let region: Region =
            ids.flat_map(|id| produced().map(move |time| (id, Span::instant(time)))).collect();
        let is_all = wanted().any(|one| one.id().is_none());
        let filter = if is_all { Filter::during(first_to_last) } else { Filter::within(&region) };
        let Some(table) = if_exists(lake.snapshot(def))? else { continue };
        if let Some(kept_from) = table.expired_before().filter(|kept_from| span.start() < *kept_from) {
            return Err(Error::Forgotten { table: def.name, kept_from });
        }
        Table::<Forecast>::new(table).for_each(&filter.timed_by("produced_at"), |row| {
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
