//! What a schedule needs to become a bid: the cheapest quantile, and the volume that depends on the price.

use std::collections::HashMap;

use chrono::TimeDelta;
use gatecast_forecast::detailed::{BID_HISTORY, price_rules_in_period};
use gatecast_lake::{Span, Time};

use super::quantile::{Quantile, to_tenth};
use crate::config::{Portfolio, Subject};
use crate::job::Job;
use crate::pipeline::settlement::MarketPrices;
use crate::pipeline::vintages::{Moment, Publications};
use crate::tables::{Forecast, Scheduled, SwitchOff};
use crate::{Error, Result};

/// The level with the reason for it, or why prices favour none.
pub(super) fn cheapest(job: &Job, portfolio: &Portfolio, now: Time) -> Result<(Quantile, String), String> {
    let recent = Span::instant(now).widen(BID_HISTORY + portfolio.market.period_length(), TimeDelta::zero());
    let MarketPrices { prices, currency, .. } =
        MarketPrices::read(job, &portfolio.market, recent).map_err(|error| error.to_string())?;
    let bid = prices.cheapest_bid(&portfolio.market, now).map_err(|cause| cause.to_string())?;
    let quantile = Quantile::percentile(bid.percent).unwrap_or(Quantile::MEDIAN);
    let reason = format!(
        "{} is cheapest: over the last {} days, a MWh too many cost {:.2}{unit}, and one too few {:.2}{unit}",
        quantile.name,
        BID_HISTORY.num_days(),
        bid.long_cost,
        bid.short_cost,
        unit = currency.map(|code| format!(" {code}")).unwrap_or_default()
    );
    Ok((quantile, reason))
}

/// Gives each of `rows` the volume that depends on the price. `totals` are the portfolio's forecasts at `moment`.
pub(super) fn list_switch_offs<'a>(
    job: &Job,
    publications: &Publications,
    portfolio: &Portfolio,
    (moment, span): (Moment, Span),
    totals: &HashMap<Time, Forecast>,
    rows: impl Iterator<Item = &'a mut Scheduled>,
) -> Result<()> {
    let sites = job.config.sites_of(&portfolio.sites).filter(|site| site.has_price_rule());
    let (sites, mut all) = (Vec::from_iter(sites.map(Subject::Site)), HashMap::<Time, PriceDependent>::new());
    if sites.is_empty() || totals.is_empty() {
        return Ok(());
    }
    publications.known(job.lake, &sites, moment, span, |rows| {
        for (row, site) in rows.iter().filter_map(|row| Some((row, job.config.site(&row.site_id)?))) {
            let period = site.market.period_at(row.delivery_start);
            let rules = price_rules_in_period(&site.detailed, &site.market, &period);
            let limits = rules.iter().filter_map(|rule| Some((rule.below_price?, rule.limit_mw))).collect();
            all.entry(period.start).or_default().add(row.mean_mw, row.price_loss_mw.unwrap_or(0.0), limits);
        }
        Ok::<_, Error>(())
    })?;
    for row in rows {
        if let Some((dependent, total)) = all.get(&row.delivery_start).zip(totals.get(&row.delivery_start)) {
            dependent.fill(row, total.mean_mw);
        }
    }
    Ok(())
}

/// What the sites that have rules with a price add to one period.
#[derive(Default)]
struct PriceDependent {
    /// The part of the portfolio's mean that a low enough price would take.
    in_mean_mw: f64,
    steps: Vec<SwitchOff>,
}

impl PriceDependent {
    /// `limits` are one site's, each as a price and what the site may give below it.
    fn add(&mut self, mean_mw: f64, price_loss_mw: f64, mut limits: Vec<(f64, f64)>) {
        limits.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut running_mw = mean_mw + price_loss_mw;
        for (below_price, limit_mw) in limits {
            let power_mw = (running_mw - limit_mw).max(0.0);
            running_mw -= power_mw;
            match self.steps.iter_mut().find(|step| step.below_price == below_price) {
                Some(step) => step.power_mw += power_mw,
                None => self.steps.push(SwitchOff { below_price, power_mw }),
            }
        }
        self.in_mean_mw += (mean_mw - running_mw).max(0.0);
        self.steps.sort_by(|a, b| b.below_price.total_cmp(&a.below_price));
    }

    /// `mean_mw` is the portfolio's.
    fn fill(&self, row: &mut Scheduled, mean_mw: f64) {
        let steps = self.steps.iter().map(|step| SwitchOff { power_mw: to_tenth(step.power_mw), ..*step });
        row.firm_mw = Some(to_tenth((mean_mw - self.in_mean_mw).max(mean_mw.min(0.0))));
        row.switch_offs = Some(serde_json::json!(Vec::from_iter(steps)).to_string().into());
    }
}
