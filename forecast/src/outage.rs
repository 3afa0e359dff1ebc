//! Planned outages and export limits: which notices were in force at a time, and the capacity that they leave.

use chrono::{DateTime, Utc};

use crate::math::share;
use crate::site::Site;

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

/// What a site may do while no notice starts or ends.
#[derive(Clone, Debug)]
pub(crate) struct Allowance {
    /// Capacity that can run.
    pub running_mw: f64,
    pub limit_mw: f64,
    /// Running capacity and limit of each asset that has its own limit.
    limited_assets: Vec<(f64, f64)>,
}

impl Allowance {
    /// Export when the weather gives `potential` of capacity.
    pub fn export_mw(&self, potential: f64) -> f64 {
        let withheld = |&(running_mw, limit_mw): &(f64, f64)| (potential * running_mw - limit_mw).max(0.0);
        let withheld_mw: f64 = self.limited_assets.iter().map(withheld).sum();
        (potential * self.running_mw - withheld_mw).min(self.limit_mw).max(0.0)
    }

    /// Whether a limit holds export back at `potential`.
    pub fn binds(&self, potential: f64) -> bool {
        self.export_mw(potential) < potential * self.running_mw - 1e-9
    }
}

/// A site's notices in force.
pub(crate) struct OutagePlan<'a> {
    pub site: &'a Site,
    notices: Vec<&'a Outage>,
}

impl<'a> OutagePlan<'a> {
    /// As known at `known_by`, for times from `from` on.
    pub fn new(site: &'a Site, notices: &'a [Outage], from: DateTime<Utc>, known_by: DateTime<Utc>) -> Self {
        let mut notices = outages_in_force(notices, known_by);
        notices.retain(|notice| notice.end > from);
        Self { site, notices }
    }

    /// The first time after `time` at which the allowance may change, or `end`.
    pub fn next_change(&self, time: DateTime<Utc>, end: DateTime<Utc>) -> DateTime<Utc> {
        let edges = self.notices.iter().flat_map(|notice| [notice.start, notice.end]);
        let changes = self.site.capacity_changes.iter().map(|change| change.from);
        edges.chain(changes).filter(|edge| *edge > time).fold(end, DateTime::min)
    }

    pub fn at(&self, time: DateTime<Utc>) -> Allowance {
        let capacity_mw = self.site.capacity_at(time);
        let mut allowance =
            Allowance { running_mw: capacity_mw, limit_mw: f64::INFINITY, limited_assets: Vec::new() };
        let active: Vec<_> = self.notices.iter().filter(|n| n.start <= time && time < n.end).collect();
        if active.is_empty() {
            return allowance;
        }
        let least_mw = |kind, asset: Option<&str>| {
            let about =
                |notice: &Outage| notice.asset_id.as_deref().filter(|id| *id != self.site.id) == asset;
            let notices = active.iter().filter(|notice| notice.kind == kind && about(notice));
            notices.map(|notice| notice.available_mw.max(0.0)).fold(f64::INFINITY, f64::min)
        };
        let scale = share(capacity_mw, self.site.installed_mw(time));
        for asset in &self.site.assets {
            let running_mw = least_mw(OutageKind::Outage, Some(&asset.id)).min(asset.capacity_mw);
            allowance.running_mw -= scale * (asset.capacity_mw - running_mw);
            let limit_mw = least_mw(OutageKind::Limit, Some(&asset.id));
            if limit_mw < running_mw {
                allowance.limited_assets.push((scale * running_mw, limit_mw));
            }
        }
        allowance.running_mw = allowance.running_mw.min(least_mw(OutageKind::Outage, None)).max(0.0);
        allowance.limit_mw = least_mw(OutageKind::Limit, None);
        allowance
    }
}
