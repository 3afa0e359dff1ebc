//! Loads each new vintage of `gold/forecast_latest`, with its portfolios' totals.

use std::sync::Arc;
use std::time::Duration;

use gatecast_jobs::lake::{Filter, Lake, LakeError, Row, if_exists};
use gatecast_jobs::tables::{LatestForecast, PortfolioForecast};
use gatecast_jobs::vintages;

use super::groups::{by_subject, read_by_subject};
use super::{Cache, Forecasts, TOTALS, Vintage};
use crate::polling::TablePoller;

const BUCKET_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct ForecastLoader(TablePoller);

impl ForecastLoader {
    pub(crate) fn new(lake: &Lake) -> Self {
        Self(TablePoller::new(LatestForecast::TABLE, lake, BUCKET_INTERVAL))
    }

    pub(crate) fn poll(&mut self, cache: &Cache) {
        if !self.0.is_due() {
            return;
        }
        let outcome = self.0.on_change(|lake| {
            // The sites' forecast is served even while the portfolios' cannot be read.
            let sites = read_by_subject(lake, LatestForecast::TABLE, &Filter::ALL, Forecasts::PLACE)?;
            let any_curve = sites.values().next().map_or(&[][..], Vec::as_slice);
            let read_totals = || {
                Ok::<_, LakeError>((
                    vintages::totals_of(lake, any_curve)?,
                    if_exists(lake.snapshot(PortfolioForecast::TABLE))?,
                ))
            };
            let ((totals, totals_table), problem) =
                read_totals().map_or_else(|error| (Default::default(), Err(error)), |read| (read, Ok(())));
            let reaches = sites.values().flat_map(|curve| curve.last()).map(|row| row.delivery_end).max();
            let vintage = any_curve.first().zip(reaches).map(|(row, reaches)| Vintage {
                issued_at: row.issued_at,
                produced_at: row.produced_at,
                stale_after: row.stale_after,
                replayed: row.replayed,
                reaches,
            });
            let curves = Forecasts([sites, by_subject(totals, Forecasts::PLACE)]);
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
