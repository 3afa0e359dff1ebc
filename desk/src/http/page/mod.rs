//! The page's files, and the rows that it draws. Filters and masks apply to them as in the API.

use arrow_array::RecordBatch;
use chrono::TimeDelta;
use gatecast_forecast::{GateRule, Market, NextGate};
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Row, Span, TableDef, Time};
use gatecast_jobs::tables::{
    Actual, Forecast, ForecastError, LatestForecast, Outage, PortfolioForecast, Scheduled, Trade,
};
use serde_json::{Value, json};

use super::rows::{actuals_of, during};
use super::{Answer, Call, Detail, with_type};
use crate::access::Reader;
use crate::cache::{self, Contents, Marked, RECENT, forecast_table};
use crate::formats::Objects;
use crate::refusal::Refusal;

macro_rules! assets {
    ($($name:literal)+) => { [$(($name, include_str!(concat!("../../page/", $name))),)+] };
}

const ASSETS: [(&str, &str); 10] = assets!(
    "index.html" "icon.svg" "desk.css" "main.js" "dom.js" "fleet.js" "subject.js" "periods.js" "chart.js" "words.js"
);
const SUMMARY_COLUMNS: [&str; 15] = [
    "portfolio_id",
    "delivery_start",
    "delivery_end",
    "mean_mw",
    "q10_mw",
    "q90_mw",
    "basis",
    "live_share",
    "degraded_share",
    "measured_share",
    "unreadable_inputs",
    "telemetry_through",
    "power_mw",
    "curtailed",
    "available_mw",
];

pub(super) async fn asset(call: Call) -> Answer {
    let wanted = call.path.get("name").map_or("index.html", String::as_str);
    let (name, text) = ASSETS
        .into_iter()
        .find(|(name, _)| *name == wanted)
        .ok_or_else(|| Refusal::not_found("the page has no such file"))?;
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(with_type(media_type, text))
}

pub(super) async fn fleet(call: Call) -> Answer {
    view(call, |view, call| {
        let config = &view.reader.config;
        let all = config
            .portfolios()
            .iter()
            .map(Subject::Portfolio)
            .chain(config.sites().iter().map(Subject::Site));
        let subjects: Vec<_> = all.filter(|subject| view.reader.sees(*subject)).collect();
        let markets =
            config.markets().iter().filter(|market| subjects.iter().any(|one| one.market().id == market.id));
        Ok(json!({
            "now": view.now,
            "is_replay": call.desk.clock.is_replay(),
            "reader": view.reader.token.as_ref().map(|token| &token.name),
            "vintage": view.cached.vintage,
            "failing": call.desk.failing(),
            "markets": markets.map(|market| view.market(market)).collect::<Vec<_>>(),
            "subjects": subjects.iter().map(|subject| view.summary(*subject)).collect::<Result<Vec<_>, _>>()?,
        }))
    })
    .await
}

pub(super) async fn subject(call: Call) -> Answer {
    view(call, |view, call| {
        let subject = view.reader.subject(call.query.text("id").unwrap_or_default())?;
        let (cached, id, table) = (view.cached, subject.id(), forecast_table(subject));
        let of_sites = subject.site_ids().iter();
        let outages: Vec<_> = of_sites.flat_map(|id| cache::of(&cached.outages, id)).cloned().collect();
        let present = cached.present(view.now);
        Ok(json!({
            "id": id,
            "present": present,
            "curve": view.rows(table, cached.curve(subject), None)?,
            "previous": view.rows(history_table(subject), cached.previous.of(subject), Some(&SUMMARY_COLUMNS))?,
            "closed": view.rows(history_table(subject), cached.closed.of(subject), None)?,
            "actuals": view.actuals(subject, Span::new(present - RECENT, present), |_| true, None)?,
            "totals": view.totals(subject, Span::new(present - RECENT, present), None)?,
            "energy": view.marked_rows(&cached.energy, cached.days(subject), None)?,
            "outages": view.rows(Outage::TABLE, &outages, None)?,
            "scores": view.rows(ForecastError::TABLE, cache::of(&cached.scores, id), None)?,
            "schedule": view.rows(Scheduled::TABLE, cache::of(&cached.schedules, id), None)?,
            "trades": view.trades(subject)?,
        }))
    })
    .await
}

/// Builds the answer on a blocking thread: a large fleet takes milliseconds, which would delay API requests.
async fn view(call: Call, draw: fn(&View, &Call) -> Result<Value, Refusal>) -> Answer {
    let work = move || {
        // A role that may read no forecast and no actuals does not get the names of the sites either.
        if ![Actual::TABLE, PortfolioForecast::TABLE].iter().any(|def| call.reader.is_granted(def)) {
            call.reader.check(LatestForecast::TABLE)?;
        }
        let cached = call.desk.cache.contents();
        let drawn = draw(&View { reader: &call.reader, cached: &cached, now: call.desk.clock.now() }, &call)?;
        let mut response = with_type("application/json", drawn.to_string());
        if let Some(vintage) = cached.vintage {
            response.extensions_mut().insert(Detail(format!("produced_at {:?}", vintage.produced_at)));
        }
        Ok(response)
    };
    tokio::task::spawn_blocking(work).await.map_err(Refusal::failed)?
}

fn history_table(subject: Subject) -> &'static TableDef {
    if matches!(subject, Subject::Site(_)) { Forecast::TABLE } else { forecast_table(subject) }
}

struct View<'a> {
    reader: &'a Reader,
    cached: &'a Contents,
    now: Time,
}

impl View<'_> {
    fn market(&self, market: &Market) -> Value {
        let next = market.next_gate(self.now);
        // A rolling gate is nearly always the next one, and would hide the day's auctions.
        let is_daily = |name| {
            market.gates.iter().any(|gate| gate.name == name && matches!(gate.rule, GateRule::Daily { .. }))
        };
        let auction = market
            .gates_between(self.now, self.now + TimeDelta::hours(25))
            .into_iter()
            .find(|gate| is_daily(gate.name));
        let gates = next
            .into_iter()
            .chain(auction.filter(|auction| Some(auction.name) != next.map(|next| next.name)));
        let gate = |gate: NextGate| json!({"name": gate.name, "closes_at": gate.closes_at, "first_period": gate.period.start});
        json!({
            "id": market.id,
            "timezone": market.timezone,
            "period_minutes": market.period_minutes,
            "gates": gates.map(gate).collect::<Vec<_>>(),
            "gates_missed": self.cached.gates_missed.get(&*market.id).unwrap_or(&0),
        })
    }

    fn summary(&self, subject: Subject) -> Result<Value, Refusal> {
        let (cached, id) = (self.cached, subject.id());
        let tradable = cached.curve(subject).iter().find(|row| row.gate_closes_at > self.now);
        let row_in = |def, curve: &[Forecast]| {
            let is_next =
                |row: &&Forecast| tradable.is_some_and(|next| next.delivery_start == row.delivery_start);
            let row = curve.iter().find(is_next).map_or(&[][..], std::slice::from_ref);
            self.rows(def, row, Some(&SUMMARY_COLUMNS)).map(last)
        };
        let notices = subject.site_ids().iter().flat_map(|id| cache::of(&cached.outages, id));
        let lacks_notice =
            tradable.is_some_and(|row| notices.into_iter().any(|notice| notice.is_news_to(row)));
        let sites = subject.site_ids().iter().filter_map(|id| self.reader.config.site(id));
        let batteries = sites.clone().filter(|site| site.kind().is_none());
        let lately = Span::new(
            self.now - subject.market().period_length() * 2 - gatecast_forecast::TELEMETRY_GRACE,
            self.now,
        );
        Ok(json!({
            "id": id,
            "kind": match subject {
                Subject::Portfolio(_) => "portfolio",
                Subject::Site(site) => site.kind_name(),
            },
            "market_id": subject.market().id,
            "capacity_mw": sites.map(|site| site.spec.capacity_at(self.now)).sum::<f64>(),
            "is_granted": self.reader.is_granted(forecast_table(subject)),
            "least_mw": -batteries.map(|site| site.spec.capacity_at(self.now)).sum::<f64>(),
            "lacks_notice": lacks_notice,
            "next": row_in(forecast_table(subject), cached.curve(subject))?,
            "previous": row_in(history_table(subject), cached.previous.of(subject))?,
            "total": last(self.totals(subject, lately, Some(&SUMMARY_COLUMNS))?),
            // A stuck meter says nothing of what the plant does now.
            "actual": last(self.actuals(subject, lately, |row| row.stuck != Some(true), Some(&SUMMARY_COLUMNS))?),
        }))
    }

    /// A portfolio's output with its estimates. Null for a site, and while the table has none of today's members.
    fn totals(&self, subject: Subject, span: Span, columns: Option<&[&str]>) -> Result<Value, Refusal> {
        let marked = &self.cached.portfolio_actuals;
        if matches!(subject, Subject::Site(_)) || !marked.is_current(subject) {
            return Ok(Value::Null);
        }
        self.marked_rows(marked, during(marked.of(subject), span), columns)
    }

    /// Null unless the reader gets all of them, since a part would show a wrong position.
    fn trades(&self, subject: Subject) -> Result<Value, Refusal> {
        let all = cache::of(&self.cached.trades, subject.id());
        let rows = self.rows(Trade::TABLE, all, Some(&["delivery_start", "delivery_end", "power_mw"]))?;
        let is_whole = rows.as_array().is_some_and(|rows| rows.len() == all.len())
            && !self.reader.role.masks(Trade::TABLE, "power_mw")
            && !self.cached.problems.contains_key(cache::TRADES);
        Ok(if is_whole { rows } else { Value::Null })
    }

    /// Like [`Self::rows`], for some of those in `marked`.
    fn marked_rows<R: Row>(
        &self,
        marked: &Marked<R>,
        rows: &[R],
        columns: Option<&[&str]>,
    ) -> Result<Value, Refusal> {
        if !self.reader.is_granted(R::TABLE) {
            return Ok(Value::Null);
        }
        objects(&self.reader.release(R::TABLE, &R::TABLE.batch(rows)?, marked.table())?, columns)
    }

    /// Null where the role lacks the table.
    fn rows<R: Row>(&self, def: &TableDef, rows: &[R], columns: Option<&[&str]>) -> Result<Value, Refusal> {
        if !self.reader.is_granted(def) {
            return Ok(Value::Null);
        }
        objects(&self.reader.release(def, &def.batch(rows)?, self.cached.totals_table.as_deref())?, columns)
    }

    fn actuals(
        &self,
        subject: Subject,
        span: Span,
        is_shown: fn(&Actual) -> bool,
        columns: Option<&[&str]>,
    ) -> Result<Value, Refusal> {
        if !self.reader.is_granted(Actual::TABLE) {
            return Ok(Value::Null);
        }
        let rows = subject
            .site_ids()
            .iter()
            .flat_map(|id| cache::of(&self.cached.actuals, id))
            .filter(|row| is_shown(row));
        objects(&actuals_of(self.reader, subject, span, rows)?, columns)
    }
}

fn objects(batch: &RecordBatch, columns: Option<&[&str]>) -> Result<Value, Refusal> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str()).enumerate();
    let wanted = names.filter(|(_, name)| columns.is_none_or(|columns| columns.contains(name)));
    let indexes: Vec<_> = wanted.map(|(index, _)| index).collect();
    Ok(serde_json::to_value(Objects(&batch.project(&indexes)?))?)
}

fn last(mut rows: Value) -> Value {
    rows.as_array_mut().and_then(Vec::pop).unwrap_or_default()
}
