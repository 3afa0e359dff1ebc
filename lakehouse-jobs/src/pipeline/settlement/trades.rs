//! The trades that stand after amendments and cancellations, and their sum by period.

use std::collections::{BTreeMap, HashSet};

use gatecast_forecast::{Market, Period};
use gatecast_lake::{Filter, Lake, LakeError, Region, Span, Time};

use crate::config::Portfolio;
use crate::tables::Trade;

/// The deliveries that overlap `span`, as they stood at `now`, in order of portfolio and trade.
pub fn trades_in_force<'a>(
    lake: &Lake,
    portfolios: impl IntoIterator<Item = &'a Portfolio>,
    span: Span,
    now: Time,
) -> Result<Vec<Trade>, LakeError> {
    let region: Region = portfolios.into_iter().map(|portfolio| (&portfolio.id, span)).collect();
    let touching = lake.rows::<Trade>(&Filter::within(&region))?;
    // A later version may be for another delivery, or for none.
    let Some(first) = touching.iter().map(|row| row.traded_at).min().filter(|first| *first <= now) else {
        return Ok(Vec::new());
    };
    let wanted: HashSet<_> = touching.iter().map(|row| (&row.portfolio_id, &row.trade_id)).collect();
    let since = region.map(|_, _| Some(Span::instant(first).hull(Span::instant(now))));
    let mut rows = lake.rows::<Trade>(&Filter::within(&since).timed_by("traded_at"))?;
    rows.retain(|row| wanted.contains(&(&row.portfolio_id, &row.trade_id)));
    rows.sort_by_cached_key(|row| {
        (row.portfolio_id.clone(), row.trade_id.clone(), row.traded_at, row.landed_at, row.line)
    });
    let trades = rows.chunk_by(|a, b| (&a.portfolio_id, &a.trade_id) == (&b.portfolio_id, &b.trade_id));
    let standing = trades
        .flat_map(last_version)
        .filter(|row| span.overlaps(Span::new(row.delivery_start, row.delivery_end)));
    Ok(standing.cloned().collect())
}

/// `rows` are one trade's, oldest first. A cancellation is final for its `traded_at`, so that importing an older file
/// again cannot bring the trade back.
pub(crate) fn last_version(rows: &[Trade]) -> Vec<&Trade> {
    let Some(last) = rows.last() else { return Vec::new() };
    let latest = || rows.iter().rev().take_while(|row| row.traded_at == last.traded_at);
    if latest().any(|row| row.cancelled) {
        return Vec::new();
    }
    // By start. A row amends any above it that it overlaps.
    let mut kept = BTreeMap::<Time, &Trade>::new();
    for row in latest().take_while(|row| row.landed_at == last.landed_at) {
        if kept
            .range(..row.delivery_end)
            .next_back()
            .is_none_or(|(_, later)| later.delivery_end <= row.delivery_start)
        {
            kept.insert(row.delivery_start, row);
        }
    }
    kept.into_values().collect()
}

/// What one portfolio has traded for one period.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TradedPeriod {
    /// Sales less purchases, as a mean over the period.
    pub power_mw: f64,
    /// The same, of the trades that have a price, in energy.
    pub priced_mwh: f64,
    /// What those brought in.
    pub proceeds: f64,
    pub has_unpriced: bool,
}

/// Of one portfolio, by the start of each period that a trade touches.
#[derive(Debug, Default)]
pub struct Traded(BTreeMap<Time, TradedPeriod>);

impl Traded {
    pub fn of(trades: &[Trade], market: &Market, span: Span) -> Self {
        let mut periods = BTreeMap::<Time, TradedPeriod>::new();
        for trade in trades {
            let touched = market.periods_from(trade.delivery_start.max(span.start()));
            for period in touched.take_while(|period| period.start < trade.delivery_end.min(span.end())) {
                let overlap = period.end.min(trade.delivery_end) - period.start.max(trade.delivery_start);
                let energy_mwh = trade.power_mw * overlap.as_seconds_f64() / 3600.0;
                let sum = periods.entry(period.start).or_default();
                sum.power_mw += energy_mwh / period.hours();
                sum.priced_mwh += trade.price.map_or(0.0, |_| energy_mwh);
                sum.proceeds += trade.price.map_or(0.0, |price| price * energy_mwh);
                sum.has_unpriced |= trade.price.is_none();
            }
        }
        Self(periods)
    }

    pub fn in_period(&self, period: &Period) -> Option<TradedPeriod> {
        self.0.get(&period.start).copied()
    }
}
