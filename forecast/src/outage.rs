//! Planned outages and export limits: which notices were in force at a time.

use chrono::{DateTime, Utc};

/// Power under this share of capacity may be a meter's noise.
pub(crate) const NOISE_SHARE: f64 = 0.01;
/// Output within this factor of a limit counts as being at the limit.
pub(crate) const NEAR_LIMIT: f64 = 1.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OutageKind {
    /// Only `available_mw` of the plant can run, so output falls in proportion in any weather.
    Outage,
    /// All of it runs, and export is cut off at `available_mw`.
    Limit,
}

/// One notice. A later one with the same `outage_id` replaces it, unless they are about two different assets.
#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub outage_id: String,
    /// `None` is the whole site.
    pub asset_id: Option<String>,
    pub kind: OutageKind,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    /// What is left of the asset, or of the site.
    pub available_mw: f64,
    pub known_at: DateTime<Utc>,
    pub cancelled: bool,
}

/// The newest notice of each outage known by `known_by`, unless it cancels, ordered by `outage_id`.
///
/// Between notices known at the same instant a cancellation wins, then the one that leaves least.
pub fn outages_in_force(notices: &[Outage], known_by: DateTime<Utc>) -> Vec<&Outage> {
    let mut known: Vec<_> = notices.iter().filter(|notice| notice.known_at <= known_by).collect();
    known.sort_by(|a, b| {
        (&a.outage_id, b.known_at, b.cancelled)
            .cmp(&(&b.outage_id, a.known_at, a.cancelled))
            .then(a.available_mw.total_cmp(&b.available_mw))
            .then_with(|| (b.end, a.start, a.kind, &a.asset_id).cmp(&(a.end, b.start, b.kind, &b.asset_id)))
    });
    let mut newest = Vec::new();
    for versions in known.chunk_by(|a, b| a.outage_id == b.outage_id) {
        for (index, notice) in versions.iter().enumerate() {
            let replaces = |later: &&Outage| {
                later.asset_id.as_ref().zip(notice.asset_id.as_ref()).is_none_or(|(one, other)| one == other)
            };
            if !notice.cancelled && notice.start < notice.end && !versions[..index].iter().any(replaces) {
                newest.push(*notice);
            }
        }
    }
    newest
}

/// Whether `power_mw` is at `limit_mw`, or nothing where that is zero.
pub(crate) fn is_at_limit(power_mw: f64, limit_mw: f64, capacity_mw: f64) -> bool {
    (limit_mw / NEAR_LIMIT..=(limit_mw * NEAR_LIMIT).max(NOISE_SHARE * capacity_mw))
        .contains(&power_mw.max(0.0))
}
