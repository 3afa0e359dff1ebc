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

/// The rows that a gate is about to close, each with that gate in words.
fn closing<'a>(
    fleet: &'a Fleet,
    subject: Subject,
    gates: &GatesAhead,
) -> Result<Option<Vec<(&'a Forecast, String)>>> {
    let Some(curve) = fleet.curve(subject)? else { return Ok(None) };
    let market = subject.market();
    let mut names = market.gate_names();
    names.retain(|name| gates.name.as_deref().is_none_or(|wanted| wanted == *name));
    let with_gate = |row: &'a Forecast| {
        let period = market.period_at(row.delivery_start);
        let closings = names.iter().filter_map(|name| Some((market.gate_close(name, &period)?, name)));
        let (at, name) =
            closings.filter(|(at, _)| fleet.now < *at && *at <= fleet.now + gates.ahead).min()?;
        Some((row, format!("the {name} gate closes at {}", on_market_clock(subject, at))))
    };
    Ok(Some(curve.iter().filter_map(with_gate).collect()))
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
    let Some(rows) = closing(fleet, subject, gates)? else { return Ok(None) };
    let changes = rows.iter().filter_map(|(row, gate)| {
        Some((row.mean_mw - earlier.get(&(subject.id().clone(), row.delivery_start))?, *row, gate))
    });
    let finding = changes.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs())).map(|(mw, row, gate)| {
        let (period, within) = (on_market_clock(subject, row.delivery_start), spell(within));
        let what = format!(
            "the forecast for {period} has changed by {mw:+.1} MW within {within}, to {:.1} MW; {gate}",
            row.mean_mw
        );
        Finding::new(subject, "", mw.abs() / change_mw, &what)
    });
    Ok(Some(Vec::from_iter(finding)))
}

pub(super) fn position(
    fleet: &Fleet,
    subject: Subject,
    limit_mw: f64,
    gates: &GatesAhead,
) -> Result<Option<Vec<Finding>>> {
    let (Subject::Portfolio(portfolio), Some(rows)) = (subject, closing(fleet, subject, gates)?) else {
        return Ok(None);
    };
    let (job, market, span) = (fleet.job, subject.market(), Span::new(fleet.now, fleet.now + WEATHER_REACH));
    let traded = Traded::of(&trades_in_force(job.lake, [portfolio], span, fleet.now)?, market, span);
    let region: Region = [(&portfolio.id, span)].into_iter().collect();
    let exported = in_force(job.lake.rows(&Filter::within(&region))?, job.clock.is_replayed());
    let positions = rows.iter().map(|(row, gate)| {
        let traded_mw = traded.in_period(&market.period_at(row.delivery_start)).map(|traded| traded.power_mw);
        // What is neither traded nor exported is all open.
        let mw = open_mw(row, traded_mw, exported.get(&(portfolio.id.clone(), row.delivery_start)));
        (mw.unwrap_or(row.mean_mw), *row, gate)
    });
    let finding = positions.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs())).map(|(mw, row, gate)| {
        let (side, period) =
            (if mw > 0.0 { "long" } else { "short" }, on_market_clock(subject, row.delivery_start));
        Finding::new(
            subject,
            "",
            mw.abs() / limit_mw,
            &format!("{:.1} MW {side} for {period}; {gate}", mw.abs()),
        )
    });
    Ok(Some(Vec::from_iter(finding)))
}
