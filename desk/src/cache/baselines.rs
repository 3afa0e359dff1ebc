//! The forecast as it stood at each portfolio's last trade or export, against which the page shows what has moved.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::TimeDelta;
use gatecast_jobs::config::{Portfolio, Subject};
use gatecast_jobs::lake::{Lake, Span, Text, Time};
use gatecast_jobs::vintages::{Moment, Publications};
use gatecast_jobs::{Config, Error, Result};

use super::{Contents, of};

/// To the end of tomorrow, from any hour.
const REACH: TimeDelta = TimeDelta::hours(49);

pub(crate) type Baselines = HashMap<Text, Baseline>;
/// By site or portfolio: each period's start and mean, in order.
type Means = HashMap<Text, Vec<(Time, f64)>>;

#[derive(Clone)]
pub(crate) struct Baseline {
    pub(crate) at: Time,
    pub(crate) is_trade: bool,
    /// Of the vintage that stood then, and of the members that it was read for.
    read_for: (Time, Vec<Text>),
    means: Arc<Means>,
}

impl Baseline {
    pub(crate) fn mean_mw(&self, id: &str, delivery_start: Time) -> Option<f64> {
        let means = self.means.get(id)?;
        Some(means[means.binary_search_by_key(&delivery_start, |(start, _)| *start).ok()?].1)
    }
}

/// When each portfolio was last traded or exported, and whether that was a trade.
pub(super) fn last_acts(config: &Config, cached: &Contents) -> Vec<Option<(Time, bool)>> {
    let last = |portfolio: &Portfolio| {
        let trades = of(&cached.trades, &portfolio.id).iter().map(|row| (row.traded_at, true));
        trades.chain(of(&cached.schedules, &portfolio.id).iter().map(|row| (row.exported_at, false))).max()
    };
    config.portfolios().iter().map(last).collect()
}

pub(super) fn read(
    config: &Config,
    lake: &Lake,
    publications: &Publications,
    cached: &Contents,
) -> Result<Baselines> {
    let mut baselines = Baselines::new();
    for (portfolio, act) in config.portfolios().iter().zip(last_acts(config, cached)) {
        let Some((at, is_trade)) = act else { continue };
        // A replay's export has its run's time, which is a moment before that run's commit.
        let vintage = publications.issued_by(at, true).filter(|one| one.replayed).or(publications.at(at));
        let Some(committed_at) = vintage.map(|one| one.committed_at) else { continue };
        let read_for = (committed_at, portfolio.sites.clone());
        let means = match cached.baselines.get(&portfolio.id).filter(|kept| kept.read_for == read_for) {
            Some(kept) => kept.means.clone(),
            None => Arc::new(means(config, lake, publications, portfolio, committed_at)?),
        };
        baselines.insert(portfolio.id.clone(), Baseline { at, is_trade, read_for, means });
    }
    Ok(baselines)
}

fn means(
    config: &Config,
    lake: &Lake,
    publications: &Publications,
    portfolio: &Portfolio,
    at: Time,
) -> Result<Means> {
    let (mut means, sites) =
        (Means::new(), Vec::from_iter(config.sites_of(&portfolio.sites).map(Subject::Site)));
    for subjects in sites.chunks(super::SUBJECTS_AT_ONCE).chain([&[Subject::Portfolio(portfolio)][..]]) {
        let read = publications.known(lake, subjects, Moment::At(at), Span::new(at, at + REACH), |rows| {
            rows.into_iter().for_each(|row| {
                means.entry(row.site_id).or_default().push((row.delivery_start, row.mean_mw))
            });
            Ok(())
        });
        if !matches!(read, Err(Error::Forgotten { .. })) {
            read?;
        }
    }
    means.values_mut().for_each(|own| own.sort_by_key(|(start, _)| *start));
    Ok(means)
}
