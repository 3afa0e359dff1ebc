//! Which forecast a reader could have seen when, and which gates closed without a fresh one.

mod known;
pub mod members;
pub(crate) mod whose;

use chrono::TimeDelta;
use gatecast_lake::{Filter, Lake, LakeError, Row, Span, Table, Text, Time, if_exists};
use serde::Serialize;

pub use self::known::Moment;
#[doc(hidden)]
pub use self::known::check_gate;
use crate::clock::{to_second, wall_time};
use crate::tables::{Forecast, LatestForecast, PortfolioForecast, Publication};
use crate::{Config, Result};

/// On `gold/forecast_latest`: the `produced_at` of its rows.
pub(crate) const PRODUCED_AT: &str = "gatecast.at.produced";
/// After a longer stop than this, only its last part is searched for missed gates.
const LONGEST_COUNTED: TimeDelta = TimeDelta::days(31);

/// How far the clocks of a run and a reader may differ.
pub const CLOCK_TOLERANCE: TimeDelta = TimeDelta::minutes(5);

/// Whether a forecast says that it was made after `now`. One of the two clocks is then wrong, and nothing shows
/// how old the forecast is, so it counts as stale.
pub fn is_ahead(produced_at: Time, now: Time) -> bool {
    produced_at > now + CLOCK_TOLERANCE
}

/// The cause to give when [`is_ahead`] holds.
pub fn ahead_of_clock(produced_at: Time, now: Time) -> String {
    format!(
        "it says that it was produced at {}, which is {} from now, so its run had a wrong clock or --now, or this \
         machine's clock is behind",
        to_second(produced_at),
        crate::clock::spell(produced_at - now)
    )
}

/// The vintage in `gold/forecast_latest`.
pub(crate) enum Standing {
    Recorded(Publication),
    /// Its run has yet to write to `gold/vintages`, or died first. The log says when it landed.
    Unrecorded(Publication),
}

/// When the vintage in `gold/forecast_latest` says that it was produced.
pub(crate) fn produced_at(lake: &Lake) -> Result<Option<Time>, LakeError> {
    let latest = if_exists(lake.snapshot(LatestForecast::TABLE))?;
    Ok(latest.and_then(|latest| latest.mark(PRODUCED_AT)).and_then(Time::from_timestamp_micros))
}

pub(crate) fn standing(lake: &Lake) -> Result<Option<Standing>, LakeError> {
    let Some(produced_at) = produced_at(lake)? else { return Ok(None) };
    let latest = lake.table::<LatestForecast>()?;
    if let Some(recorded) = lake.rows(&Filter::during(Span::instant(produced_at)))?.pop() {
        return Ok(Some(Standing::Recorded(recorded)));
    }
    let Some(row) = latest.read(&Filter::during(Span::instant(produced_at)))?.pop() else { return Ok(None) };
    let landed_at = latest.changed_at()?.filter(|_| !row.replayed);
    Ok(Some(Standing::Unrecorded(Publication {
        run_id: row.run_id,
        started_at: row.issued_at,
        issued_at: row.issued_at,
        produced_at,
        committed_at: landed_at.map_or(produced_at, |landed_at| landed_at.max(produced_at)),
        stale_after: row.stale_after,
        table_versions: None,
        replayed: row.replayed,
        recorded_at: landed_at.unwrap_or_else(wall_time),
        clock_doubtful: None,
    })))
}

/// The rows of `gold/forecast_latest`, and the portfolio totals of the same vintage with their ids in `site_id`.
pub fn current(lake: &Lake) -> Result<[Vec<Forecast>; 2], LakeError> {
    let latest = if_exists(lake.snapshot(LatestForecast::TABLE))?;
    let sites = latest.map_or(Ok(Vec::new()), |latest| Table::<Forecast>::new(latest).read(&Filter::ALL))?;
    let totals = totals_of(lake, &sites)?;
    Ok([sites, totals])
}

/// The portfolio totals of the vintage that these rows of sites belong to.
pub fn totals_of(lake: &Lake, sites: &[Forecast]) -> Result<Vec<Forecast>, LakeError> {
    let mut totals = Vec::new();
    if let Some((one, sums)) = sites.first().zip(if_exists(lake.snapshot(PortfolioForecast::TABLE))?) {
        totals = Table::<Forecast>::new(sums)
            .read(&Filter::during(Span::instant(one.produced_at)).timed_by("produced_at"))?;
        totals.retain(|row| row.run_id == one.run_id);
    }
    Ok(totals)
}

/// A gate that closed without a fresh forecast in gold.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MissedGate {
    pub market_id: Text,
    pub gate: Text,
    pub closed_at: Time,
    /// `late`: a run had started, and committed after it. `stale`: the forecast was past `stale_after`.
    pub reason: &'static str,
}

/// Live and replayed vintages, each in the order of publication.
pub struct Publications {
    live: Vec<Publication>,
    replayed: Vec<Publication>,
}

impl Publications {
    pub fn read(lake: &Lake) -> Result<Self, LakeError> {
        let unrecorded = match standing(lake)? {
            Some(Standing::Unrecorded(found)) => Some(found),
            _ => None,
        };
        Ok(Self::of(lake.rows(&Filter::ALL)?.into_iter().chain(unrecorded)))
    }

    pub(crate) fn first_committed_at(&self) -> Option<Time> {
        self.live.iter().chain(&self.replayed).map(|one| one.committed_at).min()
    }

    pub(crate) fn of(all: impl IntoIterator<Item = Publication>) -> Self {
        let mut all: Vec<_> = all.into_iter().collect();
        all.sort_by_key(|one| (one.issued_at, one.recorded_at));
        let (replayed, live) = all.into_iter().partition(|one| one.replayed);
        Self { live, replayed }
    }

    fn all(&self) -> impl Iterator<Item = &Publication> {
        self.live.iter().chain(&self.replayed)
    }

    /// What `gold/forecast_latest` held at `time`. A replay that was made later cannot rewrite live history.
    pub fn at(&self, time: Time) -> Option<&Publication> {
        let [live, replayed] = [&self.live, &self.replayed].map(|kind| {
            let issued = &kind[..kind.partition_point(|one| one.issued_at <= time)];
            let mut committed = issued.iter().rev().filter(|one| one.committed_at <= time);
            let last = committed.clone().next()?;
            let trusted = committed.find(|one| one.clock_doubtful != Some(true));
            Some(trusted.filter(|one| time <= one.stale_after).unwrap_or(last))
        });
        let replaced_it = |replay: &&Publication| {
            live.is_none_or(|live| (live.recorded_at..=time).contains(&replay.recorded_at))
        };
        replayed.filter(replaced_it).or(live)
    }

    /// The newest at `now`. In a replay that includes one issued at `now`, whose commit comes a moment later.
    #[doc(hidden)]
    pub fn issued_by(&self, now: Time, is_replay: bool) -> Option<&Publication> {
        let replay = self.replayed.iter().rfind(|one| is_replay && one.issued_at <= now);
        self.at(replay.map_or(now, |one| one.committed_at.max(now)))
    }

    /// The missed ones of the gates that closed after `after` and by `through`, in order.
    pub fn missed(&self, config: &Config, after: Time, through: Time) -> Vec<MissedGate> {
        let after = after.max(through - LONGEST_COUNTED);
        let near: Vec<_> =
            self.all().filter(|one| one.committed_at > after && one.started_at < through).collect();
        let mut missed = Vec::new();
        for market in config.markets() {
            for gate in market.gates_between(after, through) {
                let closed_at = gate.closes_at;
                let reason = if self.at(closed_at).is_some_and(|one| one.stale_after < closed_at) {
                    "stale"
                } else if near.iter().any(|one| one.started_at < closed_at && closed_at < one.committed_at) {
                    "late"
                } else {
                    continue;
                };
                missed.push(MissedGate {
                    market_id: market.id.as_str().into(),
                    gate: gate.name.into(),
                    closed_at,
                    reason,
                });
            }
        }
        missed.sort_by_key(|gate| gate.closed_at);
        missed
    }
}
