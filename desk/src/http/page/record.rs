//! What the page reads from the lake, and so asks for seldom: prices, other forecasts, scores, and a number's story.

use std::collections::BTreeMap;

use axum::Json;
use axum::response::IntoResponse;
use chrono::TimeDelta;
use gatecast_forecast::Period;
use gatecast_forecast::detailed::Revisions;
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Filter, Lake, Region, Row, Span, if_exists};
use gatecast_jobs::settlement::MarketPrices;
use gatecast_jobs::tables::{
    BatteryPlan, FarForecast, Forecast, GateError, ImbalanceCost, LatestEnergy, Outage, Override, Price,
    SourceForecast,
};
use gatecast_jobs::{Job, lineage, source_forecasts};
use serde_json::{Value, json};

use super::view::{View, check_has_page, history_table, released};
use crate::access::Reader;
use crate::http::{Answer, Call};
use crate::refusal::Refusal;

const SCORED_FOR: TimeDelta = TimeDelta::days(28);
const ERROR_COLUMNS: &[&str] = &[
    "gate",
    "forecasts",
    "mae_mw",
    "base_mae_mw",
    "bias_mw",
    "band_coverage",
    "periods_overridden",
    "override_mae_mw",
    "model_mae_mw",
];

/// Calls `read` with the subject that the request names.
async fn of_subject(call: Call, read: fn(&View, &Job, Subject, &Call) -> Result<Value, Refusal>) -> Answer {
    check_has_page(&call.reader)?;
    let desk = call.desk.clone();
    desk.read_lake(move |lake| {
        let (reader, cached, clock) = (&call.reader, call.desk.cache.contents(), &call.desk.clock);
        let subject = reader.subject(call.query.text("id").unwrap_or_default())?;
        let job = Job::new(&reader.config, lake, clock.for_job());
        Ok(Json(read(&View { reader, cached: &cached, now: clock.now() }, &job, subject, &call)?)
            .into_response())
    })
    .await
}

pub(in crate::http) async fn record(call: Call) -> Answer {
    of_subject(call, |view, job, subject, _| {
        let (reader, market, present) = (view.reader, subject.market(), view.cached.present(view.now));
        let reaches = view.cached.vintage.map_or(present, |vintage| vintage.reaches).max(present);
        let span = Span::new(present - TimeDelta::hours(25), reaches + TimeDelta::hours(25));
        let periods = Vec::from_iter(market.periods_from(span.start()).take_while(|period| period.start < span.end()));
        let by_start = |values: &Revisions| {
            let value = |period: &Period| Some((period.start, values.mean((period.start, period.end), view.now)?));
            Vec::from_iter(periods.iter().filter_map(value))
        };
        let prices = || {
            let MarketPrices { prices, currency, .. } = MarketPrices::read(job, market, span)?;
            let currency = currency.filter(|_| reader.gets(Price::TABLE, &["currency"]));
            Ok(json!({"currency": currency, "values": by_start(&prices.day_ahead)}))
        };
        let sources = || {
            let mean_mw = |row: &SourceForecast| view.is_of_members(subject, row.issued_at).then_some(row.mean_mw);
            let sources = source_forecasts(job.lake(), subject, span, mean_mw)?;
            Ok(json!(BTreeMap::from_iter(sources.iter().map(|(name, values)| (name, by_start(values))))))
        };
        let scored = Span::new(present - SCORED_FOR, present);
        let errors = || scores::<GateError>(reader, job.lake(), subject, scored, ERROR_COLUMNS);
        let costs = || scores::<ImbalanceCost>(reader, job.lake(), subject, scored, &["gate", "imbalance_cost", "currency"]);

        // One table that cannot be read must neither hide the others nor pass for an empty one.
        let mut unreadable = Vec::new();
        let mut part = |name: &'static str, is_shown: bool, read: &dyn Fn() -> Result<Value, Refusal>| {
            let read = if is_shown { read() } else { Ok(Value::Null) };
            read.inspect_err(|_| unreadable.push(name)).unwrap_or_default()
        };
        let mut record = json!({
            "id": subject.id(),
            "scored_days": SCORED_FOR.num_days(),
            "prices": part("prices", reader.gets(Price::TABLE, &["day_ahead_price"]), &prices),
            "sources": part("other forecasts", reader.gets(SourceForecast::TABLE, &["source", "mean_mw"]), &sources),
            "errors": part("scores", reader.gets(GateError::TABLE, &["gate", "forecasts"]), &errors),
            "costs": part("costs", reader.gets(ImbalanceCost::TABLE, &["gate", "imbalance_cost", "currency"]), &costs),
        });
        record["unreadable"] = unreadable.into();
        Ok(record)
    })
    .await
}

fn scores<R: Row>(
    reader: &Reader,
    lake: &Lake,
    subject: Subject,
    span: Span,
    columns: &[&str],
) -> Result<Value, Refusal> {
    let Some(table) = if_exists(lake.table::<R>())? else { return Ok(json!([])) };
    let region = Region::from_iter([(subject.id(), span)]);
    released(reader, R::TABLE, &table.read(&Filter::within(&region))?, Some(&table), columns)
}

/// The story adds up a row's parts, so a mask on any of them rules it out.
pub(super) fn may_explain(reader: &Reader, subject: Subject) -> bool {
    [history_table(subject), Forecast::TABLE, FarForecast::TABLE]
        .iter()
        .all(|def| reader.gets_every_column(def))
}

pub(in crate::http) async fn explain(call: Call) -> Answer {
    of_subject(call, |view, job, subject, call| {
        let reader = view.reader;
        if !may_explain(reader, subject) {
            return Err(Refusal::forbidden("this role does not get every part of the forecast"));
        }
        let delivery =
            call.query.time("delivery")?.ok_or_else(|| Refusal::bad_request("give delivery=TIME"))?;
        // As the page does: the current forecast, or once the period has left that, the one at its last gate.
        let period = subject.market().period_at(delivery);
        let current = view.cached.curve(subject).iter().find(|row| row.delivery_start == period.start);
        let as_of = current.is_none().then(|| subject.market().last_gate(&period));
        let is_of_others = |at| !view.is_of_members(subject, at - TimeDelta::hours(1));
        if as_of.is_some_and(is_of_others) {
            return Err(Refusal::forbidden("that forecast may be from before the portfolio's sites changed"));
        }
        let mut is_shown = true;
        let mut lines = lineage::story(job, subject, delivery, as_of)?;
        lines.retain(|(label, text)| {
            is_shown = match *label {
                "" => is_shown && (text.is_empty() || reader.role.sites.is_none()),
                "notice" => reader.gets_every_column(Outage::TABLE),
                "overridden" => reader.gets_every_column(Override::TABLE),
                "price" => reader.gets_every_column(Price::TABLE),
                "battery" => reader.gets_every_column(BatteryPlan::TABLE),
                "energy" => reader.gets_every_column(LatestEnergy::TABLE),
                // These name other sites.
                "reference" | "connection" | "tables" => reader.role.sites.is_none(),
                _ => true,
            };
            is_shown
        });
        Ok(json!(lines))
    })
    .await
}
