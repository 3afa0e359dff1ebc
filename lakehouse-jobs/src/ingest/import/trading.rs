//! Lands others' forecasts, and trades.

use std::collections::{BTreeMap, HashMap};

use gatecast_intake::{self as intake, ForecastSubject, PowerForecast, Profile, TradedPortfolio};
use gatecast_lake::Text;

use super::digests::Settings;
use super::landing::{Kind, land};
use super::{Files, Import, Origin, listed, one_by_one};
use crate::config::Subject;
use crate::job::Job;
use crate::tables::{SourceForecast, Trade};
use crate::{Config, Result};

/// `source` is from [`source_name`](crate::config::source_name). The mapping of `files` is that of `profile`.
pub fn import_forecasts(job: &Job, files: &Files, source: &Text, profile: &Profile) -> Result<Import> {
    let config = job.config;
    let described = |subject: Subject| {
        let battery_mw = config.battery_mw(subject);
        let capacity_mw = config.peak_mw(subject);
        (subject.id().to_string(), ForecastSubject::new(capacity_mw, battery_mw, subject.market().timezone))
    };
    let subjects: BTreeMap<_, _> = config.subjects().map(described).collect();
    let parts = one_by_one(listed(files.paths)?);
    job.retrying(|| {
        let (mut all, mut after_the_fact) = (0_usize, 0_usize);
        let flags = serde_json::json!([source, profile.portfolio, profile.issued_day_before]).to_string();
        let kind = Kind {
            settings: Settings { flags, ids: subjects.keys().map(String::as_str).collect() },
            read: &|paths, sink| intake::read_forecasts(&paths[0], profile, &subjects, sink),
            pass_over: &|_| {},
            convert: &mut |record: PowerForecast, origin, rows| {
                all += 1;
                after_the_fact += usize::from(record.issued_at >= record.delivery_end);
                rows.push(forecast_row(config, record, source, origin));
            },
        };
        let files = land(job, files, &parts, kind)?;
        let warning = (2 * after_the_fact > all).then(|| {
            format!("{after_the_fact} of {all} rows were issued after their delivery, so no gate sees them; check issued_at")
        });
        Ok(Import { files, warnings: warning.into_iter().collect() })
    })
}

/// `portfolio_id` is the portfolio of files that have no column for it. It is not needed if the config has only one.
pub fn import_trades(job: &Job, files: &Files, portfolio_id: Option<&str>) -> Result<Import> {
    let config = job.config;
    let portfolios = config.portfolios.iter().map(|portfolio| {
        let (market, capacity_mw) = (&portfolio.market, config.peak_mw(Subject::Portfolio(portfolio)));
        let currency = config.currency(market).map(str::to_owned);
        (portfolio.id.to_string(), TradedPortfolio::new(market.id.clone(), currency, capacity_mw))
    });
    let portfolios: BTreeMap<_, _> = portfolios.collect();
    let parts = one_by_one(listed(files.paths)?);
    job.retrying(|| {
        let (mut deliveries, mut repeated) = (HashMap::new(), 0);
        let kind = Kind {
            settings: Settings {
                flags: portfolio_id.map(|id| format!("--portfolio {id}")).unwrap_or_default(),
                ids: portfolios.keys().map(String::as_str).collect(),
            },
            read: &|paths, sink| intake::read_trades(&paths[0], files.mapping, &portfolios, portfolio_id, sink),
            pass_over: &|_| {},
            convert: &mut |record: intake::Trade, origin, rows| {
                let row = trade_row(record, origin);
                let version = (row.portfolio_id.clone(), row.trade_id.clone(), row.traded_at, row.landed_at);
                let before = deliveries.insert((version, row.delivery_start), row.power_mw);
                repeated += usize::from(!row.cancelled && before.is_some_and(|mw| mw != row.power_mw));
                rows.push(row);
            },
        };
        let files = land(job, files, &parts, kind)?;
        let warning = (repeated > 0).then(|| {
            format!(
                "{repeated} rows repeat the trade_id, traded_at and delivery_start of a row above with another power, and \
                 so amend it. If they are separate fills, give each its own trade_id"
            )
        });
        Ok(Import { files, warnings: warning.into_iter().collect() })
    })
}

fn forecast_row(config: &Config, record: PowerForecast, source: &Text, origin: &Origin) -> SourceForecast {
    let mut others = BTreeMap::from_iter(record.quantiles_mw);
    let [q05_mw, q10_mw, q25_mw, q50_mw, q75_mw, q90_mw, q95_mw] =
        SourceForecast::PERCENTS.map(|percent| others.remove(&percent));
    SourceForecast {
        is_portfolio: config.site(&record.subject_id).is_none(),
        subject_id: record.subject_id,
        source: source.clone(),
        issued_at: record.issued_at,
        known_at: record.known_at,
        delivery_start: record.delivery_start,
        delivery_end: record.delivery_end,
        mean_mw: record.mean_mw,
        q05_mw,
        q10_mw,
        q25_mw,
        q50_mw,
        q75_mw,
        q90_mw,
        q95_mw,
        other_quantiles: (!others.is_empty()).then(|| serde_json::json!(others).to_string().into()),
        origin: origin.name.clone(),
        line: record.line.cast_signed(),
        landed_at: origin.landed_at,
    }
}

fn trade_row(record: intake::Trade, origin: &Origin) -> Trade {
    Trade {
        portfolio_id: record.portfolio_id,
        trade_id: record.trade_id,
        traded_at: record.traded_at,
        delivery_start: record.delivery_start,
        delivery_end: record.delivery_end,
        power_mw: record.power_mw,
        price: record.price,
        currency: record.currency,
        cancelled: record.cancelled,
        origin: origin.name.clone(),
        line: record.line.cast_signed(),
        landed_at: origin.landed_at,
    }
}
