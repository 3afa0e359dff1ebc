//! `/page/subject`: one site or portfolio, period by period.

use std::collections::{BTreeMap, HashMap};

use chrono::{NaiveDate, TimeDelta};
use gatecast_forecast::Period;
use gatecast_jobs::config::{Subject, Writable};
use gatecast_jobs::lake::{Row, Span, Time};
use gatecast_jobs::schedule::open_mw;
use gatecast_jobs::settlement::Traded;
use gatecast_jobs::tables::{Forecast, ForecastError, LatestForecast, Outage, Override, Scheduled, Trade};
use serde_json::{Value, json};

use super::view::{View, answer, history_table};
use crate::cache::{self, RECENT, forecast_table};
use crate::http::{Answer, Call, entries};
use crate::refusal::Refusal;

const CURVE_COLUMNS: &[&str] = &[
    "portfolio_id",
    "delivery_start",
    "mean_mw",
    "model_mw",
    "q10_mw",
    "q25_mw",
    "q75_mw",
    "q90_mw",
    "base_mw",
    "potential_mw",
    "available_mw",
    "restriction",
    "basis",
    "degraded_share",
];
const OUTAGE_COLUMNS: &[&str] =
    &["site_id", "asset_id", "outage_id", "kind", "start_at", "end_at", "available_mw"];
const OVERRIDE_COLUMNS: &[&str] = &[
    "subject_id",
    "is_portfolio",
    "override_id",
    "start_at",
    "end_at",
    "mean_mw",
    "change_mw",
    "author",
    "reason",
];
const TRADE_COLUMNS: &[&str] =
    &["trade_id", "delivery_start", "delivery_end", "power_mw", "price", "currency"];
const SCORE_COLUMNS: &[&str] = &["lead", "forecasts", "mae_mw", "base_mae_mw", "bias_mw", "band_coverage"];
const SHOWN_BACK: TimeDelta = TimeDelta::hours(24);
const MOVERS_NAMED: usize = 5;
const LEAST_MOVED_MWH: f64 = 0.05;

pub(in crate::http) async fn subject(call: Call) -> Answer {
    answer(call, |view, call| {
        let subject = view.reader.subject(call.query.text("id").unwrap_or_default())?;
        let (cached, id, history) = (view.cached, subject.id(), history_table(subject));
        let present = cached.present(view.now);
        let recent = Span::new(present - RECENT, present);
        let outages = subject.site_ids().iter().flat_map(|id| cache::of(&cached.outages, id));
        let outages = Vec::from_iter(outages.filter(|row| row.end_at > present - SHOWN_BACK).cloned());
        let overrides = Vec::from_iter(view.overrides(subject).filter(|row| !row.cancelled && row.end_at > present).cloned());
        let trades = cache::of(&cached.trades, id);
        let only_if = |is_shown: bool, rows: Result<Value, Refusal>| if is_shown { rows } else { Ok(Value::Null) };
        Ok(json!({
            "id": id,
            "present": present,
            "today": subject.market().period_at(present).market_day,
            "shown": view.shown(subject),
            "forms": view.forms(subject),
            "periods": view.periods(subject, present),
            "curve": view.rows(forecast_table(subject), cached.curve(subject), CURVE_COLUMNS)?,
            "previous": view.rows(history, cached.previous.of(subject), &["delivery_start", "mean_mw"])?,
            "closed": view.rows(history, cached.closed.of(subject), CURVE_COLUMNS)?,
            "actuals": view.actuals(subject, recent, |_| true)?,
            "totals": view.totals(subject, recent)?,
            "energy": view.marked_rows(&cached.energy, cached.days(subject), &["day_start", "mean_mwh", "q10_mwh", "q90_mwh"])?,
            "outages": only_if(view.gets_outages(), view.rows(Outage::TABLE, &outages, OUTAGE_COLUMNS))?,
            "overrides": only_if(view.gets_overrides(), view.rows(Override::TABLE, &overrides, OVERRIDE_COLUMNS))?,
            "trades": only_if(view.gets_trades(subject), view.rows(Trade::TABLE, trades, TRADE_COLUMNS))?,
            "pending": view.pending_entries(subject),
            "scores": view.rows(ForecastError::TABLE, cache::of(&cached.scores, id), SCORE_COLUMNS)?,
            "schedule": view.rows(Scheduled::TABLE, cache::of(&cached.schedules, id), &["delivery_start", "power_mw", "quantile", "exported_at"])?,
            "movers": view.movers(subject),
        }))
    })
    .await
}

impl View<'_> {
    /// Every period from a day ago to the end of the forecast's last day, with the position in each.
    fn periods(&self, subject: Subject, present: Time) -> Vec<Value> {
        let (market, id) = (subject.market(), subject.id());
        let (curve, today) = (self.cached.curve(subject), market.period_at(present).market_day);
        let last_day = curve
            .last()
            .filter(|_| self.reader.is_granted(forecast_table(subject)))
            .map(|row| row.market_day);
        let from = market.day_bounds(today).0.min(present - SHOWN_BACK);
        let span = Span::new(from, market.day_bounds(last_day.unwrap_or(today).max(today)).1);
        let traded =
            self.gets_trades(subject).then(|| Traded::of(cache::of(&self.cached.trades, id), market, span));
        let forecasts: HashMap<_, _> = curve.iter().map(|row| (row.delivery_start, row)).collect();
        let exports: HashMap<_, _> =
            cache::of(&self.cached.schedules, id).iter().map(|row| (row.delivery_start, row)).collect();
        let gets_position = self.gets_position(subject);
        let describe = |period: Period| {
            let is_tradable = market.last_gate(&period) > self.now;
            let traded_mw =
                traded.as_ref().and_then(|traded| traded.in_period(&period)).map(|traded| traded.power_mw);
            let open = forecasts.get(&period.start).filter(|_| is_tradable && gets_position);
            json!({
                "delivery_start": period.start,
                "delivery_end": period.end,
                "day": period.market_day,
                "number": period.number,
                "is_tradable": is_tradable,
                "traded_mw": traded_mw,
                "open_mw": open.and_then(|row| open_mw(row, traded_mw, exports.get(&period.start).copied())),
            })
        };
        market.periods_from(from).take_while(|period| period.start < span.end()).map(describe).collect()
    }

    /// What the role may enter for the subject, with the choices that its forms need.
    fn forms(&self, subject: Subject) -> Value {
        let may = |kind| self.reader.role.write.contains(&kind);
        let sites = self.reader.config.sites_of(subject.site_ids());
        let sites = sites.map(|site| json!({"id": site.id, "assets": Vec::from_iter(site.asset_ids())}));
        let formats = match subject {
            Subject::Portfolio(portfolio)
                if may(Writable::Schedules) && entries::gets_schedules(self.reader) =>
            {
                Some(if portfolio.ess.is_some() { &["csv", "ess"][..] } else { &["csv"] })
            }
            _ => None,
        };
        json!({
            "outage": may(Writable::Outages).then(|| Vec::from_iter(sites)),
            "override": may(Writable::Overrides),
            "trade": may(Writable::Trades) && subject.is_portfolio(),
            "schedule": formats,
            // An amendment replaces the whole entry, and would empty what is masked.
            "amends": {
                "outage": self.reader.gets_every_column(Outage::TABLE),
                "override": self.reader.gets_every_column(Override::TABLE),
                "trade": self.reader.gets_every_column(Trade::TABLE),
            },
        })
    }

    /// The site's or portfolio's id, and the entry's, of each that the forecast lacks.
    fn pending_entries(&self, subject: Subject) -> Value {
        let (outages, overrides) = self.pending(subject);
        let outages = outages.iter().filter(|_| self.reader.gets(Outage::TABLE, &["outage_id"]));
        let overrides =
            overrides.iter().filter(|_| self.reader.gets(Override::TABLE, &["override_id", "subject_id"]));
        let outages = outages.map(|one| [&one.site_id, &one.outage_id]);
        json!(Vec::from_iter(outages.chain(overrides.map(|one| [&one.subject_id, &one.override_id]))))
    }

    /// By day: the sites whose tradable energy has moved most since the last trade or export, or else the last vintage.
    fn movers(&self, portfolio: Subject) -> Value {
        let gets_means = [LatestForecast::TABLE, Forecast::TABLE]
            .iter()
            .all(|def| self.reader.gets(def, &["mean_mw", "energy_mwh"]));
        if !portfolio.is_portfolio() || !gets_means {
            return Value::Null;
        }
        let baseline = self.baseline(portfolio);
        let mut days = BTreeMap::<NaiveDate, Vec<_>>::new();
        for site in self.reader.config.sites_of(portfolio.site_ids()) {
            let previous = self.cached.previous.of(Subject::Site(site));
            let then_mw = |start| match baseline {
                Some(baseline) => baseline.mean_mw(&site.id, start),
                None => previous
                    .binary_search_by_key(&start, |row| row.delivery_start)
                    .ok()
                    .map(|at| previous[at].mean_mw),
            };
            let moved_mwh = |row: &Forecast| {
                Some(
                    (row.mean_mw - then_mw(row.delivery_start)?)
                        * (row.delivery_end - row.delivery_start).as_seconds_f64()
                        / 3600.0,
                )
            };
            for rows in self.tradable(Subject::Site(site)).chunk_by(|a, b| a.market_day == b.market_day) {
                days.entry(rows[0].market_day)
                    .or_default()
                    .push((&site.id, rows.iter().filter_map(moved_mwh).sum::<f64>()));
            }
        }
        for sites in days.values_mut() {
            sites.retain(|(_, mwh)| mwh.abs() >= LEAST_MOVED_MWH);
            sites.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
            sites.truncate(MOVERS_NAMED);
        }
        let since =
            baseline.map(|one| json!({"what": if one.is_trade { "trade" } else { "export" }, "at": one.at}));
        json!({"since": since, "days": days})
    }
}
