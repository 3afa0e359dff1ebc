//! The cache as one reader may see it.

use arrow_array::RecordBatch;
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Row, Span, TableDef, Time};
use gatecast_jobs::tables::{
    Actual, FarForecast, Forecast, LatestForecast, Outage, Override, PortfolioForecast, Scheduled, Trade,
};
use gatecast_jobs::vintages::members;
use serde_json::{Value, json};

use crate::access::Reader;
use crate::cache::{self, Baseline, Contents, Marked, forecast_table};
use crate::formats::Objects;
use crate::http::rows::{actuals_of, during};
use crate::http::{Answer, Call, Detail, with_type};
use crate::refusal::Refusal;

/// The page gets only the columns that it draws, so that no other can give away a masked one.
const OUTPUT_COLUMNS: &[&str] =
    &["delivery_start", "delivery_end", "power_mw", "curtailed", "stuck", "coverage", "measured_share"];
const QUANTILES: [&str; 7] = ["q05_mw", "q10_mw", "q25_mw", "q50_mw", "q75_mw", "q90_mw", "q95_mw"];

pub(super) struct View<'a> {
    pub(super) reader: &'a Reader,
    pub(super) cached: &'a Contents,
    pub(super) now: Time,
}

/// A role that may read no forecast and no actuals does not get the names of the sites either.
pub(super) fn check_has_page(reader: &Reader) -> Result<(), Refusal> {
    if [LatestForecast::TABLE, PortfolioForecast::TABLE, Actual::TABLE]
        .iter()
        .any(|def| reader.is_granted(def))
    {
        return Ok(());
    }
    Err(Refusal::forbidden(format!("the role {} may read no forecast and no actuals", reader.role.id)))
}

/// Builds the answer on a blocking thread: a large fleet takes milliseconds, which would delay API requests.
pub(super) async fn answer(call: Call, draw: fn(&View, &Call) -> Result<Value, Refusal>) -> Answer {
    let work = move || {
        check_has_page(&call.reader)?;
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

pub(super) fn history_table(subject: Subject) -> &'static TableDef {
    if subject.is_portfolio() { PortfolioForecast::TABLE } else { Forecast::TABLE }
}

impl View<'_> {
    /// Which parts of a subject's page the role gets.
    pub(super) fn shown(&self, subject: Subject) -> Value {
        let (reader, table) = (self.reader, forecast_table(subject));
        let of_forecast = |columns: &[&str]| reader.gets(table, columns);
        let actuals = reader.gets(Actual::TABLE, &["power_mw"]);
        json!({
            "forecast": of_forecast(&[]),
            "mean": of_forecast(&["mean_mw"]),
            "band": of_forecast(&["q10_mw", "q90_mw"]),
            "energy": !reader.role.mask.contains(&"energy_mwh"),
            "available": of_forecast(&["available_mw"]),
            "change": of_forecast(&["mean_mw"]) && reader.gets(history_table(subject), &["mean_mw"]),
            "actuals": actuals,
            "error": reader.gets(Actual::TABLE, &["power_mw", "coverage", "stuck", "measured_share"])
                && reader.gets(history_table(subject), &["mean_mw"]),
            "outages": self.gets_outages(),
            "trades": self.gets_trades(subject),
            "position": self.gets_position(subject),
            "explain": super::record::may_explain(reader, subject),
        })
    }

    /// A notice that lacked any of these would say something else.
    pub(super) fn gets_outages(&self) -> bool {
        self.reader.gets(Outage::TABLE, &["start_at", "end_at", "asset_id"])
    }

    pub(super) fn gets_overrides(&self) -> bool {
        self.reader.gets(Override::TABLE, &["start_at", "end_at", "cancelled"])
    }

    /// Whether a portfolio's rows of this time are of the sites that it has today, where the role needs that.
    pub(super) fn is_of_members(&self, subject: Subject, time: Time) -> bool {
        match (subject, &self.reader.role.sites) {
            (Subject::Portfolio(portfolio), Some(_)) => {
                let since =
                    self.cached.totals_table.as_ref().and_then(|totals| members::since(totals, portfolio));
                since.is_some_and(|since| since <= time)
            }
            _ => true,
        }
    }

    /// Only if it gets all of them, since a part would show a wrong position.
    pub(super) fn gets_trades(&self, subject: Subject) -> bool {
        subject.is_portfolio()
            && self.reader.gets(Trade::TABLE, &["power_mw", "traded_mw"])
            && !self.cached.problems.contains_key(cache::TRADES)
            && cache::of(&self.cached.trades, subject.id())
                .iter()
                .all(|row| self.is_of_members(subject, row.traded_at))
    }

    pub(super) fn gets_position(&self, subject: Subject) -> bool {
        let exports = cache::of(&self.cached.schedules, subject.id());
        let needs = |column: &&str| {
            let is_own = |row: &Scheduled| column.strip_suffix("_mw") == Some(&*row.quantile);
            let is_between = |row: &Scheduled| {
                *row.quantile != *"mean" && !QUANTILES.contains(&&*format!("{}_mw", row.quantile))
            };
            *column == "mean_mw" || exports.iter().any(|row| is_own(row) || is_between(row))
        };
        let needed = Vec::from_iter(QUANTILES.into_iter().chain(["mean_mw", "available_mw"]).filter(needs));
        subject.is_portfolio()
            && self.reader.gets(PortfolioForecast::TABLE, &needed)
            && self.reader.gets(Scheduled::TABLE, &["power_mw", "quantile", "open_mw"])
            && exports.iter().all(|row| self.is_of_members(subject, row.produced_at.unwrap_or_default()))
    }

    /// The portfolio's last trade or export, if the role may know of it and of the forecasts of that time.
    pub(super) fn baseline(&self, portfolio: Subject) -> Option<&Baseline> {
        let baseline = self.cached.baselines.get(portfolio.id())?;
        let (def, column) =
            if baseline.is_trade { (Trade::TABLE, "traded_at") } else { (Scheduled::TABLE, "exported_at") };
        let history = [LatestForecast::TABLE, Forecast::TABLE, FarForecast::TABLE, PortfolioForecast::TABLE];
        let is_shown = self.reader.sees(portfolio)
            && self.reader.gets(def, &[column])
            && history.iter().all(|def| self.reader.gets(def, &["mean_mw"]))
            && self.is_of_members(portfolio, baseline.at);
        is_shown.then_some(baseline)
    }

    /// From the period in progress on.
    pub(super) fn curve_ahead(&self, subject: Subject) -> &[Forecast] {
        let curve = self.cached.curve(subject);
        &curve[curve.partition_point(|row| row.delivery_end <= self.now)..]
    }

    pub(super) fn tradable(&self, subject: Subject) -> &[Forecast] {
        let curve = self.cached.curve(subject);
        &curve[curve.iter().position(|row| row.gate_closes_at > self.now).unwrap_or(curve.len())..]
    }

    /// The outages and overrides, of the subject or its sites, that were entered, amended or cancelled after the forecast.
    pub(super) fn pending(&self, subject: Subject) -> (Vec<&Outage>, Vec<&Override>) {
        let Some(row) = self.curve_ahead(subject).first() else { return Default::default() };
        let outages = subject.site_ids().iter().flat_map(|id| cache::of(&self.cached.outage_changes, id));
        (
            outages.filter(|one| one.is_news_to(row)).collect(),
            self.overrides(subject).filter(|one| one.is_news_to(row)).collect(),
        )
    }

    pub(super) fn overrides(&self, subject: Subject) -> impl Iterator<Item = &Override> {
        let ids = subject.site_ids().iter().chain(subject.is_portfolio().then(|| subject.id()));
        Vec::from_iter(ids.flat_map(|id| cache::of(&self.cached.overrides, id))).into_iter()
    }

    /// A portfolio's output with its estimates. Null for a site, and while the table has none of today's members.
    pub(super) fn totals(&self, subject: Subject, span: Span) -> Result<Value, Refusal> {
        let marked = &self.cached.portfolio_actuals;
        if !subject.is_portfolio() || !marked.is_current(subject) {
            return Ok(Value::Null);
        }
        self.marked_rows(marked, during(marked.of(subject), span), OUTPUT_COLUMNS)
    }

    /// Like [`Self::rows`], for some of those in `marked`.
    pub(super) fn marked_rows<R: Row>(
        &self,
        marked: &Marked<R>,
        rows: &[R],
        columns: &[&str],
    ) -> Result<Value, Refusal> {
        released(self.reader, R::TABLE, rows, marked.table(), columns)
    }

    /// Null where the role lacks the table.
    pub(super) fn rows<R: Row>(
        &self,
        def: &TableDef,
        rows: &[R],
        columns: &[&str],
    ) -> Result<Value, Refusal> {
        released(self.reader, def, rows, self.cached.totals_table.as_deref(), columns)
    }

    pub(super) fn actuals(
        &self,
        subject: Subject,
        span: Span,
        is_shown: fn(&Actual) -> bool,
    ) -> Result<Value, Refusal> {
        if !self.reader.is_granted(Actual::TABLE) {
            return Ok(Value::Null);
        }
        let rows = subject.site_ids().iter().flat_map(|id| cache::of(&self.cached.actuals, id));
        objects(&actuals_of(self.reader, subject, span, rows.filter(|row| is_shown(row)))?, OUTPUT_COLUMNS)
    }
}

pub(super) fn released<R: Row>(
    reader: &Reader,
    def: &TableDef,
    rows: &[R],
    totals_table: Option<&gatecast_jobs::lake::Snapshot>,
    columns: &[&str],
) -> Result<Value, Refusal> {
    match reader.is_granted(def) {
        false => Ok(Value::Null),
        true if rows.is_empty() => Ok(json!([])),
        true => objects(&reader.release(def, &def.batch(rows)?, totals_table)?, columns),
    }
}

fn objects(batch: &RecordBatch, columns: &[&str]) -> Result<Value, Refusal> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str()).enumerate();
    let indexes = Vec::from_iter(names.filter(|(_, name)| columns.contains(name)).map(|(index, _)| index));
    Ok(serde_json::to_value(Objects(&batch.project(&indexes)?))?)
}
