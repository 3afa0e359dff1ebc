//! How a schedule stands against the revision before it, and against what has been traded.

use std::collections::HashMap;

use gatecast_forecast::Period;
use gatecast_lake::{Span, Text, Time};

use super::quantile::{Quantile, to_tenth};
use crate::config::Portfolio;
use crate::job::Job;
use crate::pipeline::settlement::{Traded, trades_in_force};
use crate::tables::{Forecast, Scheduled};

/// `rows` are those of `periods`. Trades that cannot be read must not cost a gate: they leave the open position empty,
/// and this returns a warning.
pub(super) fn fill(
    job: &Job,
    portfolio: &Portfolio,
    (periods, span): (&[Period], Span),
    last: &HashMap<(Text, Time), Scheduled>,
    rows: &mut [Scheduled],
) -> Option<String> {
    let now = job.clock.cut_off();
    let trades = trades_in_force(job.lake, [portfolio], span, now);
    let traded = trades.as_ref().ok().map(|trades| Traded::of(trades, &portfolio.market, span));
    let to_watt = |mw: f64| (mw * 1e6).round() / 1e6 + 0.0;
    for (row, period) in rows.iter_mut().zip(periods) {
        let before = last.get(&(portfolio.id.clone(), period.start));
        row.change_mw = before.map(|before| to_tenth(row.power_mw - before.power_mw));
        let Some(traded) = &traded else { continue };
        row.traded_mw = traded.in_period(period).map(|traded| to_watt(traded.power_mw));
        let open_mw = row.traded_mw.map(|traded_mw| to_watt(row.power_mw - traded_mw)).or(row.change_mw);
        row.open_mw = open_mw.filter(|_| now < portfolio.market.last_gate(period));
    }
    trades.err().map(|error| format!("traded_mw and open_mw are empty, since {error}"))
}

/// The forecast less what is traded, or with no trade, less the last export. Plus is long.
///
/// A desk that exports a quantile trades to it. With no export, the position is that of the mean.
pub fn open_mw(row: &Forecast, traded_mw: Option<f64>, exported: Option<&Scheduled>) -> Option<f64> {
    let quantile = exported.and_then(|exported| exported.quantile.parse::<Quantile>().ok());
    let forecast_mw = quantile.map_or(row.mean_mw, |quantile| quantile.scheduled_mw(row));
    Some(forecast_mw - traded_mw.or(exported.map(|exported| exported.power_mw))?)
}
