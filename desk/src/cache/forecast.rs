//! Loads each new vintage of `gold/forecast_latest`, with its portfolios' totals.

use std::sync::Arc;

use gatecast_jobs::lake::{Lake, LakeError, Row, if_exists};
use gatecast_jobs::tables::{LatestForecast, PortfolioForecast};
use gatecast_jobs::vintages;

use super::{Cache, Forecasts, TOTALS, Vintage};
use crate::polling::TablePoller;

pub(crate) struct ForecastLoader(TablePoller);

impl ForecastLoader {
    pub(crate) fn new(lake: &Lake) -> Self {
        Self(TablePoller::new(LatestForecast::TABLE, lake))
    }

    pub(crate) fn poll(&mut self, cache: &Cache) {
        let outcome = self.0.on_change(|lake| {
            // The sites' forecast is served even while the portfolios' cannot be read.
            let sites = vintages::current_sites(lake)?;
            let read_totals = || {
                Ok::<_, LakeError>((
                    vintages::totals_of(lake, &sites)?,
                    if_exists(lake.snapshot(PortfolioForecast::TABLE))?,
                ))
            };
            let ((totals, totals_table), problem) =
                read_totals().map_or_else(|error| (Default::default(), Err(error)), |read| (read, Ok(())));
            let rows = [sites, totals];
            let reaches = rows[0].iter().map(|row| row.delivery_end).max();
            let vintage = rows[0].first().zip(reaches).map(|(row, reaches)| Vintage {
                issued_at: row.issued_at,
                produced_at: row.produced_at,
                stale_after: row.stale_after,
                replayed: row.replayed,
                reaches,
            });
            let curves = Forecasts::new(rows);
            // Freeing the old rows takes a while, so it is done here and not under the lock.
            let old = cache.contents();
            let json = Arc::new(old.json.successor());
            cache.update(|cached| {
                let replaced = std::mem::replace(&mut cached.curves, curves);
                if cached.vintage != vintage {
                    cached.previous = replaced;
                }
                (cached.vintage, cached.totals_table, cached.json) = (vintage, totals_table, json);
                cached.record_outcome(TOTALS, problem);
            });
            Ok::<_, LakeError>(())
        });
        cache.update(|cached| cached.record_outcome("forecast", outcome));
    }
}
