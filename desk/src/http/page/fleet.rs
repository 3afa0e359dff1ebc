//! `/page/fleet`: the gates, the alerts, and a line for each portfolio and site.

use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;
use gatecast_forecast::Market;
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Row, Text};
use gatecast_jobs::tables::{AlertEvent, Forecast, LatestForecast};
use serde_json::{Value, json};

use super::view::{View, answer, history_table};
use crate::cache::{Baseline, forecast_table};
use crate::http::{Answer, Call};
use crate::refusal::Refusal;

const NEXT_COLUMNS: &[&str] = &[
    "portfolio_id",
    "delivery_start",
    "delivery_end",
    "mean_mw",
    "q10_mw",
    "q90_mw",
    "basis",
    "live_share",
    "degraded_share",
    "unreadable_inputs",
    "telemetry_through",
];
const ALERT_COLUMNS: &[&str] = &["rule_id", "kind", "subject_id", "message", "raised_at", "send_error"];

pub(in crate::http) async fn fleet(call: Call) -> Answer {
    answer(call, |view, call| {
        let (reader, config) = (view.reader, &view.reader.config);
        // Beside sites with forecasts, a portfolio without one would be an empty first view.
        let has_sites = reader.is_granted(LatestForecast::TABLE);
        let portfolios = config.portfolios().iter().map(Subject::Portfolio);
        let portfolios = portfolios.filter(|one| !has_sites || reader.is_granted(forecast_table(*one)));
        let all = portfolios.chain(config.sites().iter().map(Subject::Site));
        let subjects = Vec::from_iter(all.filter(|subject| reader.sees(*subject)));
        let markets =
            config.markets().iter().filter(|market| subjects.iter().any(|one| one.market().id == market.id));
        let baselines = view.baselines();
        let summaries =
            subjects.iter().map(|subject| view.summary(*subject, baselines.get(subject.id()).copied()));
        let alerts = if config.has_alerts() { &view.cached.alerts[..] } else { &[] };
        Ok(json!({
            "now": view.now,
            "is_replay": call.desk.clock.is_replay(),
            "reader": reader.token.as_ref().map(|token| &token.name),
            "vintage": view.cached.vintage,
            "failing": call.desk.failing(),
            "markets": Vec::from_iter(markets.map(|market| view.market(market))),
            "alerts": view.rows(AlertEvent::TABLE, alerts, ALERT_COLUMNS)?,
            "judges_output": view.judges_output(),
            "subjects": summaries.collect::<Result<Vec<_>, _>>()?,
        }))
    })
    .await
}

impl View<'_> {
    fn market(&self, market: &Market) -> Value {
        let is_masked = |column| self.reader.role.mask.contains(&column);
        let (mut gates, mut named) =
            (market.gates_between(self.now, self.now + TimeDelta::hours(25)), HashSet::new());
        gates.retain(|gate| named.insert(gate.name) && !is_masked("gate_closes_at"));
        let gates = gates.iter().map(|gate| {
            let is_last = market.last_gate(&gate.period) == gate.closes_at;
            json!({"name": gate.name, "closes_at": gate.closes_at, "first_period": gate.period.start, "is_last": is_last})
        });
        let missed = self.cached.gates_missed.get(&*market.id).unwrap_or(&0);
        json!({
            "id": market.id,
            "timezone": market.timezone,
            "gates": Vec::from_iter(gates),
            "gates_missed": (!is_masked("gates_missed")).then_some(missed),
        })
    }

    /// A site in several portfolios has the latest of theirs.
    fn baselines(&self) -> HashMap<&Text, &Baseline> {
        let portfolios = self.reader.config.portfolios().iter();
        let mut own =
            Vec::from_iter(portfolios.filter_map(|one| Some((one, self.baseline(Subject::Portfolio(one))?))));
        own.sort_by_key(|(_, baseline)| baseline.at);
        own.into_iter()
            .flat_map(|(one, baseline)| one.sites.iter().chain([&one.id]).map(move |id| (id, baseline)))
            .collect()
    }

    fn summary(&self, subject: Subject, baseline: Option<&Baseline>) -> Result<Value, Refusal> {
        let next = self.tradable(subject).first();
        let is_next = |row: &&Forecast| next.is_some_and(|next| next.delivery_start == row.delivery_start);
        let previous = self.cached.previous.of(subject).iter().find(is_next).filter(|row| {
            self.reader.gets(history_table(subject), &["mean_mw"])
                && self.is_of_members(subject, row.produced_at)
        });
        let (outages, overrides) = self.pending(subject);
        let sites = self.reader.config.sites_of(subject.site_ids());
        let batteries = sites.clone().filter(|site| site.kind().is_none());
        let capacity_mw = sites.map(|site| site.spec.capacity_at(self.now)).sum();
        let (lately, table) = (self.lately(subject), forecast_table(subject));
        Ok(json!({
            "id": subject.id(),
            "kind": match subject {
                Subject::Portfolio(_) => "portfolio",
                Subject::Site(site) => site.kind_name(),
            },
            "market_id": subject.market().id,
            "capacity_mw": capacity_mw,
            "least_mw": -batteries.map(|site| site.spec.capacity_at(self.now)).sum::<f64>(),
            "is_granted": self.reader.is_granted(table),
            "is_pending": !outages.is_empty() || !overrides.is_empty(),
            "is_overridden": self.reader.gets(table, &["model_mw"]) && next.is_some_and(|row| row.override_mw().is_some()),
            "attention": self.attention(subject, baseline, capacity_mw),
            "next": last(self.rows(table, next.map_or(&[][..], std::slice::from_ref), NEXT_COLUMNS)?),
            "previous_mw": previous.map(|row| row.mean_mw),
            "total": last(self.totals(subject, lately)?),
            // A stuck meter says nothing of what the plant does now.
            "actual": last(self.actuals(subject, lately, |row| row.stuck != Some(true))?),
        }))
    }
}

fn last(mut rows: Value) -> Value {
    rows.as_array_mut().and_then(Vec::pop).unwrap_or_default()
}
