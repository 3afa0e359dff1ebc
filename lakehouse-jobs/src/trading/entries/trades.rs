//! Entered trades. The rows that share a `trade_id` are the deliveries of one version.

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use gatecast_lake::{Filter, Region, Span, Text, Time};

use super::fields::{Column, Fields};
use super::{Entered, Request};
use crate::Result;
use crate::config::Subject;
use crate::pipeline::settlement::last_trade_version;
use crate::tables::Trade;

const COLUMNS: &[Column] = &[
    &["portfolio_id"],
    &["trade_id"],
    &["traded_at"],
    &["delivery_start"],
    &["delivery_end"],
    &["power_mw"],
    &["price"],
    &["cancelled"],
    &["is_single"],
];
/// As in an import.
const LONGEST_DELIVERY: TimeDelta = TimeDelta::days(gatecast_intake::LONGEST_DELIVERY_DAYS);
const GREATEST_MULTIPLE: f64 = 10.0;

struct Version<'a> {
    /// Of its first row.
    fields: Fields<'a>,
    rows: Vec<Trade>,
}

pub(super) fn read(request: &Request) -> Result<Entered<Trade>> {
    let mut entered = Entered::default();
    // By portfolio, trade, and whether it is left to the clock, so that those follow the dated ones.
    let mut versions = BTreeMap::<(Text, Text, bool, Option<Time>), Version>::new();
    for (line, fields) in (1..).zip(request.fields(COLUMNS)) {
        let fields = fields?;
        let (row, given) = delivery(request, &fields, line)?;
        entered.ids.push(row.trade_id.clone());
        let key = (row.portfolio_id.clone(), row.trade_id.clone(), given.is_none(), given);
        let overlaps = |other: &Trade| {
            other.delivery_start < row.delivery_end && row.delivery_start < other.delivery_end
        };
        if versions.get(&key).is_some_and(|version| version.rows.iter().any(overlaps)) {
            return fields.refuse("trade_id", "has this delivery in another row too; give each fill its own");
        }
        versions.entry(key).or_insert(Version { fields, rows: Vec::new() }).rows.push(row);
    }

    let region: Region = versions.keys().map(|(portfolio_id, ..)| (portfolio_id, Span::ALWAYS)).collect();
    let mut stored: HashMap<_, Vec<Trade>> = versions
        .keys()
        .map(|(portfolio_id, id, ..)| ((portfolio_id.clone(), id.clone()), Vec::new()))
        .collect();
    request.job.lake.table::<Trade>()?.for_each(&Filter::within(&region), |row| {
        stored.entry((row.portfolio_id.clone(), row.trade_id.clone())).and_modify(|own| own.push(row));
    })?;
    for ((portfolio_id, trade_id, _, given), Version { fields, mut rows }) in versions {
        let own = stored.entry((portfolio_id, trade_id)).or_default();
        own.sort_by_key(|row| (row.traded_at, row.landed_at, row.line));
        let is_cancellation = rows.iter().any(|row| row.cancelled);
        if is_cancellation && own.is_empty() {
            return fields.refuse("trade_id", "names no trade of this portfolio");
        }
        let by_then = &own[..own.partition_point(|row| given.is_none_or(|given| row.traded_at <= given))];
        let standing = last_trade_version(by_then);
        rows.sort_by_key(|row| row.delivery_start);
        let terms = |row: &Trade| (row.delivery_start, row.delivery_end, row.power_mw, row.price);
        let is_same =
            standing.iter().copied().map(terms).eq(rows.iter().filter(|_| !is_cancellation).map(terms));
        if is_same && !by_then.is_empty() {
            entered.repeated += rows.len();
            continue;
        }
        if standing.len() > 1 && fields.is_set("is_single")? {
            return fields.refuse(
                "trade_id",
                format!("has {} deliveries, and all but this one would be lost", standing.len()),
            );
        }
        let last = own.last().map(|row| row.traded_at);
        if given.is_some() && given == last && standing.is_empty() {
            return fields
                .refuse("traded_at", "is when the trade was cancelled; give a later time to bring it back");
        }
        let traded_at = fields.version_time("traded_at", given, last, request.now)?;
        // Versions with one `traded_at` are told apart by when they landed.
        let landed_at =
            fields.version_time("traded_at", None, own.last().map(|row| row.landed_at), request.now)?;
        rows.iter_mut().for_each(|row| (row.traded_at, row.landed_at) = (traded_at, landed_at));
        own.extend(rows.iter().cloned());
        entered.rows.extend(rows);
    }
    Ok(entered)
}

/// With the `traded_at` that the row gave.
fn delivery(request: &Request, fields: &Fields, line: i64) -> Result<(Trade, Option<Time>)> {
    let config = request.job.config;
    let portfolio = config.portfolio(&fields.required("portfolio_id", Fields::text)?);
    let subject = request.permitted(fields, "portfolio_id", portfolio.map(Subject::Portfolio))?;
    let (market, cancelled) = (subject.market(), fields.is_set("cancelled")?);
    let given = fields.past_time("traded_at", market, request.now)?;
    let traded_at = given.unwrap_or(request.now);
    let (mut delivery_start, mut delivery_end, mut power_mw) = (traded_at, traded_at, 0.0);
    if !cancelled {
        let time = |field| fields.required(field, |fields, name| fields.time(name, market));
        (delivery_start, delivery_end) = (time("delivery_start")?, time("delivery_end")?);
        if delivery_end <= delivery_start || delivery_end - delivery_start > LONGEST_DELIVERY {
            return fields.refuse("delivery_end", "must be after the start, by five years at most");
        }
        power_mw = fields.required("power_mw", Fields::number)?;
        if power_mw.abs() > GREATEST_MULTIPLE * request.job.config.peak_mw(subject) {
            return fields.refuse(
                "power_mw",
                format!("is more than {GREATEST_MULTIPLE} times the portfolio's capacity"),
            );
        }
    }
    let row = Trade {
        portfolio_id: subject.id().clone(),
        trade_id: fields.required("trade_id", Fields::text)?,
        traded_at,
        delivery_start,
        delivery_end,
        power_mw,
        price: fields.number("price")?,
        currency: config.currency(market).map(Text::from),
        cancelled,
        origin: request.origin(),
        line,
        landed_at: request.now,
    };
    Ok((row, given))
}
