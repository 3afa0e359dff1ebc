//! The rules about periods whose gate is near: a large change, and an open position.

use std::collections::HashMap;

use chrono::TimeDelta;
use gatecast_forecast::WEATHER_REACH;
use gatecast_lake::{Filter, Region, Span, Text, Time};

use super::findings::{Finding, on_market_clock};
use super::forecasts::Fleet;
use crate::clock::spell;
use crate::config::{GatesAhead, Subject};
use crate::pipeline::settlement::{Traded, trades_in_force};
use crate::pipeline::vintages::{Moment, Publications};
use crate::tables::Forecast;
use crate::trading::schedule::{in_force, open_mw};
use crate::{Error, Result};

/// By subject and the start of the period.
type Means = HashMap<(Text, Time), f64>;

/// Of the periods that each near gate is about to close, those whose `value_mw` is highest and lowest. `describe` is
/// given the row and its value.
fn extremes(
    fleet: &Fleet,
    subject: Subject,
    (gates, threshold_mw): (&GatesAhead, f64),
    value_mw: impl Fn(&Forecast) -> Option<f64>,
    describe: impl Fn(&Forecast, f64) -> String,
) -> Result<Option<Vec<Finding>>> {
    let (Some(curve), market) = (fleet.curve(subject)?, subject.market()) else { return Ok(None) };
    let mut findings = Vec::new();
    for name in market
        .gate_names()
        .into_iter()
        .filter(|name| gates.name.as_deref().is_none_or(|wanted| wanted == *name))
    {
        let closing = curve.iter().filter_map(|row| {
            let at = market.gate_close(name, &market.period_at(row.delivery_start))?;
            (fleet.now < at && at <= fleet.now + gates.ahead).then(|| Some((value_mw(row)?, row, at)))?
        });
        let closing = Vec::from_iter(closing);
        for (side, sign) in [("up", 1.0), ("down", -1.0)] {
            let most = closing.iter().max_by(|a, b| (sign * a.0).total_cmp(&(sign * b.0)));
            findings.extend(most.map(|(mw, row, at)| {
                let what = format!(
                    "{}; the {name} gate closes at {}",
                    describe(row, *mw),
                    on_market_clock(subject, *at)
                );
                Finding::new(subject, &format!("{name} {side}"), sign * mw / threshold_mw, &what)
            }));
        }
    }
    Ok(Some(findings))
}

/// As they stood `within` ago, or in the first vintage if there was none by then.
pub(super) fn earlier_means(fleet: &Fleet, subjects: &[Subject], within: TimeDelta) -> Result<Means> {
    let (publications, mut means) = (Publications::read(fleet.job.lake)?, Means::new());
    let then = fleet.now - within;
    let moment = Moment::At(publications.first_committed_at().map_or(then, |first| first.max(then)));
    for subjects in subjects.chunk_by(|a, b| a.is_portfolio() == b.is_portfolio()) {
        publications.known(fleet.job.lake, subjects, moment, Span::since(fleet.now), |rows| {
            means.extend(rows.into_iter().map(|row| ((row.site_id, row.delivery_start), row.mean_mw)));
            Ok::<_, Error>(())
        })?;
    }
    Ok(means)
}

pub(super) fn change(
    fleet: &Fleet,
    subject: Subject,
    earlier: &Means,
    (change_mw, within): (f64, TimeDelta),
    gates: &GatesAhead,
) -> Result<Option<Vec<Finding>>> {
    let moved_mw =
        |row: &Forecast| Some(row.mean_mw - earlier.get(&(subject.id().clone(), row.delivery_start))?);
    extremes(fleet, subject, (gates, change_mw), moved_mw, |row, mw| {
        let (period, within) = (on_market_clock(subject, row.delivery_start), spell(within));
        format!(
            "the forecast for {period} has changed by {mw:+.1} MW within {within}, to {:.1} MW",
            row.mean_mw
        )
    })
}

pub(super) fn position(
    fleet: &Fleet,
    subject: Subject,
    limit_mw: f64,
    gates: &GatesAhead,
) -> Result<Option<Vec<Finding>>> {
    let Subject::Portfolio(portfolio) = subject else { return Ok(None) };
    let (job, market, span) = (fleet.job, subject.market(), Span::new(fleet.now, fleet.now + WEATHER_REACH));
    let traded = Traded::of(&trades_in_force(job.lake, [portfolio], span, fleet.now)?, market, span);
    let region: Region = [(&portfolio.id, span)].into_iter().collect();
    let exported = in_force(job.lake.rows(&Filter::within(&region))?, job.clock.is_replayed());
    let position_mw = |row: &Forecast| {
        let traded_mw = traded.in_period(&market.period_at(row.delivery_start)).map(|traded| traded.power_mw);
        // What is neither traded nor exported is all open.
        open_mw(row, traded_mw, exported.get(&(portfolio.id.clone(), row.delivery_start)))
            .or(Some(row.mean_mw))
    };
    extremes(fleet, subject, (gates, limit_mw), position_mw, |row, mw| {
        let side = if mw > 0.0 { "long" } else { "short" };
        format!("{:.1} MW {side} for {}", mw.abs(), on_market_clock(subject, row.delivery_start))
    })
}
