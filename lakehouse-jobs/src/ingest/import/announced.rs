//! Lands prices, and batteries' plans.

use std::collections::{BTreeMap, BTreeSet};

use gatecast_intake::{self as intake, PlannedPower};

use super::digests::Settings;
use super::landing::{Kind, land};
use super::{Files, Import, Origin, listed, one_by_one};
use crate::Result;
use crate::job::Job;
use crate::tables::{BatteryPlan, Price};

/// `market_id` is the market of files that have no column for it. It is not needed if the config has only one.
pub fn import_prices(job: &Job, files: &Files, market_id: Option<&str>) -> Result<Import> {
    let (markets, parts) = (&job.config.currencies, one_by_one(listed(files.paths)?));
    job.retrying(|| {
        let (mut undated, mut without_currency) = (0, BTreeSet::new());
        let kind = Kind {
            settings: Settings {
                flags: market_id.map(|id| format!("--market {id}")).unwrap_or_default(),
                ids: markets.keys().map(String::as_str).collect(),
            },
            read: &|paths, sink| intake::read_prices(&paths[0], files.mapping, markets, market_id, sink),
            pass_over: &|_| {},
            convert: &mut |record: intake::Price, origin, rows| {
                undated += usize::from(record.known_at.is_none());
                without_currency.extend(record.currency.is_none().then(|| record.market_id.clone()));
                rows.push(price_row(record, origin));
            },
        };
        let files = land(job, files, &parts, kind)?;
        let mut warnings = Vec::from_iter((undated > 0).then(|| {
            format!(
                "{undated} rows have no known_at. Their day-ahead prices count as known from 13:00 on the market's \
                 clock on the day before delivery, or from now if that is earlier, and their imbalance prices from \
                 the end of delivery"
            )
        }));
        warnings.extend(without_currency.iter().map(|id| {
            format!("neither the file nor market {id} states a currency; set `currency` in its [[market]]")
        }));
        Ok(Import { files, warnings })
    })
}

pub fn import_plans(job: &Job, files: &Files) -> Result<Import> {
    let batteries = job.config.sites.iter().filter(|site| site.kind().is_none());
    let batteries: BTreeMap<_, _> =
        batteries.map(|site| (site.id.to_string(), 1e3 * site.peak_capacity_mw)).collect();
    let parts = one_by_one(listed(files.paths)?);
    job.retrying(|| {
        let mut after_the_fact = 0;
        let kind = Kind {
            settings: Settings { flags: String::new(), ids: batteries.keys().map(String::as_str).collect() },
            read: &|paths, sink| intake::read_plans(&paths[0], files.mapping, &batteries, sink),
            pass_over: &|_| {},
            convert: &mut |record: PlannedPower, origin, rows| {
                after_the_fact += usize::from(record.known_at.is_none() && record.delivery_end <= origin.landed_at);
                rows.push(plan_row(record, origin));
            },
        };
        let files = land(job, files, &parts, kind)?;
        let warning = (after_the_fact > 0).then(|| {
            format!(
                "{after_the_fact} rows are in the past and have no known_at, so a backtest sees each only from its \
                 delivery_start; give a known_at column or --known-at if the plan was made earlier"
            )
        });
        Ok(Import { files, warnings: warning.into_iter().collect() })
    })
}

fn price_row(record: intake::Price, origin: &Origin) -> Price {
    Price {
        market_id: record.market_id,
        delivery_start: record.delivery_start,
        delivery_end: record.delivery_end,
        day_ahead_price: record.day_ahead_price,
        imbalance_price: record.imbalance_price,
        imbalance_long_price: record.imbalance_long_price,
        imbalance_short_price: record.imbalance_short_price,
        currency: record.currency,
        known_at: record.known_at,
        origin: origin.name.clone(),
        line: record.line.cast_signed(),
        landed_at: origin.landed_at,
    }
}

fn plan_row(record: PlannedPower, origin: &Origin) -> BatteryPlan {
    BatteryPlan {
        site_id: record.site_id,
        delivery_start: record.delivery_start,
        delivery_end: record.delivery_end,
        power_mw: record.power_mw,
        known_at: record.known_at,
        origin: origin.name.clone(),
        line: record.line.cast_signed(),
        landed_at: origin.landed_at,
    }
}
