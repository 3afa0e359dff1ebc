//! The page's files, and the rows that it draws. They are released to it as to any other reader.

use arrow_array::RecordBatch;
use chrono::TimeDelta;
use gatecast_forecast::{GateRule, Market, NextGate};
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Row, Span, TableDef, Time};
use gatecast_jobs::tables::{
    Actual, Forecast, ForecastError, LatestForecast, Outage, PortfolioForecast, Scheduled,
};
use serde_json::{Value, json};

use crate::access::Reader;
use crate::board::{self, Board, RECENT};
use crate::formats::Objects;
use crate::http::{Answer, Call, Detail, Refusal, actuals_of, forecast_table, with_type};

macro_rules! assets {
    ($($name:literal)+) => { [$(($name, include_str!(concat!("../page/", $name))),)+] };
}

const ASSETS: [(&str, &str); 10] = assets!(
    "index.html" "icon.svg" "desk.css" "main.js" "dom.js" "fleet.js" "subject.js" "periods.js" "chart.js" "words.js"
);
const AT_A_GLANCE: [&str; 11] = [
    "delivery_start",
    "delivery_end",
    "mean_mw",
    "q10_mw",
    "q90_mw",
    "basis",
    "unreadable_inputs",
    "telemetry_through",
    "power_mw",
    "curtailed",
    "available_mw",
];

pub(crate) async fn asset(call: Call) -> Answer {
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

pub(crate) async fn fleet(call: Call) -> Answer {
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
            "is_replay": call.desk.is_replay(),
            "reader": view.reader.token.as_ref().map(|token| &token.name),
            "vintage": view.board.vintage,
            "failing": call.desk.failing(),
            "markets": markets.map(|market| view.market(market)).collect::<Vec<_>>(),
            "subjects": subjects.iter().map(|subject| view.glance(*subject)).collect::<Result<Vec<_>, _>>()?,
        }))
    })
    .await
}

pub(crate) async fn subject(call: Call) -> Answer {
    view(call, |view, call| {
        let subject = view.reader.subject(call.query.text("id").unwrap_or_default())?;
        let (board, id, table) = (view.board, subject.id(), forecast_table(subject));
        let of_sites = subject.site_ids().iter();
        let outages: Vec<_> = of_sites.flat_map(|id| board::of(&board.outages, id)).cloned().collect();
        let present = board.present(view.now);
        Ok(json!({
            "id": id,
            "present": present,
            "curve": view.rows(table, board.curve(subject), None)?,
            "previous": view.rows(history_table(subject), board.previous.of(subject), Some(&AT_A_GLANCE))?,
            "closed": view.rows(history_table(subject), board.closed.of(subject), None)?,
            "actuals": view.actuals(subject, Span::new(present - RECENT, present), None)?,
            "outages": view.rows(Outage::TABLE, &outages, None)?,
            "scores": view.rows(ForecastError::TABLE, board::of(&board.scores, id), None)?,
            "schedule": view.rows(Scheduled::TABLE, board::of(&board.schedules, id), None)?,
        }))
    })
    .await
}

/// A large fleet takes milliseconds, which the threads that serve the API cannot spare.
async fn view(call: Call, draw: fn(&View, &Call) -> Result<Value, Refusal>) -> Answer {
    let work = move || {
        // Even the names of sites are for those who may read something of them.
        if ![Actual::TABLE, PortfolioForecast::TABLE].iter().any(|def| call.reader.is_granted(def)) {
            call.reader.check(LatestForecast::TABLE)?;
        }
        let board = call.desk.board();
        let drawn = draw(&View { reader: &call.reader, board: &board, now: call.desk.now() }, &call)?;
        let mut response = with_type("application/json", drawn.to_string());
        if let Some(vintage) = board.vintage {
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
    board: &'a Board,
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
            "gates_missed": self.board.gates_missed.get(&*market.id).unwrap_or(&0),
        })
    }

    fn glance(&self, subject: Subject) -> Result<Value, Refusal> {
        let (board, id) = (self.board, subject.id());
        let tradable = board.curve(subject).iter().find(|row| row.gate_closes_at > self.now);
        let row_in = |def, curve: &[Forecast]| {
            let is_next =
                |row: &&Forecast| tradable.is_some_and(|next| next.delivery_start == row.delivery_start);
            let row = curve.iter().find(is_next).map_or(&[][..], std::slice::from_ref);
            self.rows(def, row, Some(&AT_A_GLANCE)).map(last)
        };
        let notices = subject.site_ids().iter().flat_map(|id| board::of(&board.outages, id));
        let lacks_notice =
            tradable.is_some_and(|row| notices.into_iter().any(|notice| notice.is_news_to(row)));
        let sites = subject.site_ids().iter().filter_map(|id| self.reader.config.site(id));
        let lately = Span::new(
            self.now - subject.market().period_length() * 2 - gatecast_forecast::TELEMETRY_GRACE,
            self.now,
        );
        Ok(json!({
            "id": id,
            "kind": match subject {
                Subject::Portfolio(_) => "portfolio",
                Subject::Site(site) if site.spec.is_solar() => "solar",
                Subject::Site(_) => "wind",
            },
            "market_id": subject.market().id,
            "capacity_mw": sites.map(|site| site.spec.capacity_at(self.now)).sum::<f64>(),
            "is_granted": self.reader.is_granted(forecast_table(subject)),
            "lacks_notice": lacks_notice,
            "next": row_in(forecast_table(subject), board.curve(subject))?,
            "previous": row_in(history_table(subject), board.previous.of(subject))?,
            "actual": last(self.actuals(subject, lately, Some(&AT_A_GLANCE))?),
        }))
    }

    /// Null where the role lacks the table.
    fn rows<R: Row>(&self, def: &TableDef, rows: &[R], columns: Option<&[&str]>) -> Result<Value, Refusal> {
        if !self.reader.is_granted(def) {
            return Ok(Value::Null);
        }
        objects(&self.reader.release(def, &def.batch(rows)?, self.board.sums.as_deref())?, columns)
    }

    fn actuals(&self, subject: Subject, span: Span, columns: Option<&[&str]>) -> Result<Value, Refusal> {
        if !self.reader.is_granted(Actual::TABLE) {
            return Ok(Value::Null);
        }
        let rows = subject.site_ids().iter().flat_map(|id| board::of(&self.board.actuals, id));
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
