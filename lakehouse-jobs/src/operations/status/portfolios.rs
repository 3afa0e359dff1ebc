//! How much of each portfolio is live, and how much is degraded.

use std::collections::HashMap;

use gatecast_lake::{Text, Time};
use serde::Serialize;

use crate::Config;
use crate::config::Portfolio;
use crate::tables::{LatestForecast, degraded_share, is_warned};

/// Shares are of its capacity, in the current period. They are null while one of its sites has no forecast.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PortfolioStatus {
    pub portfolio_id: Text,
    /// Null in a forecast of the first release too.
    pub live_share: Option<f64>,
    pub degraded_share: Option<f64>,
    /// So much is degraded that traders are warned. It is no alert: each site's fault has its own.
    pub is_degraded: bool,
}

/// From each site's current row, weighted as a run does it.
pub(super) fn portfolios(
    config: &Config,
    current: &HashMap<Text, LatestForecast>,
    now: Time,
) -> Vec<PortfolioStatus> {
    let status = |portfolio: &Portfolio| {
        let share = |of: fn(&LatestForecast) -> Option<f64>| {
            let (mut part_mw, mut all_mw) = (0.0, 0.0);
            for id in &portfolio.sites {
                let capacity_mw = config.site(id)?.spec.capacity_at(now);
                part_mw += capacity_mw * of(current.get(id)?)?;
                all_mw += capacity_mw;
            }
            (all_mw > 0.0).then(|| part_mw / all_mw)
        };
        let degraded_share = share(|row| Some(degraded_share(row.degraded_share, &row.basis)));
        PortfolioStatus {
            portfolio_id: portfolio.id.clone(),
            live_share: share(|row| row.live_share),
            degraded_share,
            is_degraded: degraded_share.is_some_and(is_warned),
        }
    };
    config.portfolios.iter().map(status).collect()
}
