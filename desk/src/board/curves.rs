//! Follows `gold/forecast_latest`.

use std::sync::Arc;

use gatecast_jobs::lake::{LakeError, Row, if_exists};
use gatecast_jobs::tables::{LatestForecast, PortfolioForecast};
use gatecast_jobs::vintages;

use super::{Changes, Forecasts, TOTALS, Vintage};
use crate::http::Desk;

pub(crate) struct Curves(Changes);

impl Curves {
    pub(crate) fn new(desk: &Desk) -> Self {
        Self(Changes::of(LatestForecast::TABLE, &desk.lake))
    }

    pub(crate) fn look(&mut self, desk: &Desk) {
        let outcome = self.0.on_change(|lake| {
            // The sites' forecast is served even while the portfolios' cannot be read.
            let sites = vintages::current_sites(lake)?;
            let sums = || {
                Ok::<_, LakeError>((
                    vintages::totals_of(lake, &sites)?,
                    if_exists(lake.snapshot(PortfolioForecast::TABLE))?,
                ))
            };
            let ((totals, sums), problem) =
                sums().map_or_else(|error| (Default::default(), Err(error)), |read| (read, Ok(())));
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
            let old = desk.board();
            let rendered = Arc::new(old.rendered.successor());
            desk.update(|board| {
                let replaced = std::mem::replace(&mut board.curves, curves);
                if board.vintage != vintage {
                    board.previous = replaced;
                }
                (board.vintage, board.sums, board.rendered) = (vintage, sums, rendered);
                board.note(TOTALS, problem);
            });
            Ok::<_, LakeError>(())
        });
        desk.update(|board| board.note("forecast", outcome));
    }
}
