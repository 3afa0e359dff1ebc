//! The restrictions that are known beforehand: notices, standing rules and a shared connection, and what they leave.

pub(crate) mod rules;

use chrono::{DateTime, Utc};

use self::rules::{Circumstances, Conditions, Limit, left_of_connection};
use crate::announced::Announced;
use crate::baseline::Series;
use crate::cause::Cause;
use crate::detailed_site::DetailedSite;
use crate::market::Market;
use crate::math::share;
use crate::measure::reading::Output;
use crate::outage::{Outage, OutageKind, is_at_limit, outages_in_force};
use crate::time::from_unix;

/// A limit that is at least this likely is taken for certain.
const CERTAIN: f64 = 0.99;

/// What a site may do while no restriction starts or ends.
#[derive(Clone, Debug)]
pub(crate) struct Allowance {
    /// Capacity that can run.
    pub running_mw: f64,
    pub limit_mw: f64,
    /// Of `limit_mw`, or of a limit in light wind.
    pub limit_cause: Cause,
    /// Running capacity and limit of each asset that has its own limit.
    limited_assets: Vec<(f64, f64)>,
    /// The potential below which each holds, and its limit.
    light_wind_limits: Vec<(f64, f64)>,
}

impl Allowance {
    /// Export when the weather gives `potential` of capacity. It never falls as that rises.
    pub fn export_mw(&self, potential: f64) -> f64 {
        let withheld = |&(running_mw, limit_mw): &(f64, f64)| (potential * running_mw - limit_mw).max(0.0);
        let withheld_mw: f64 = self.limited_assets.iter().map(withheld).sum();
        let holding = self.light_wind_limits.iter().filter(|(below, _)| potential < *below);
        let limit_mw = holding.fold(self.limit_mw, |least_mw, (_, mw)| least_mw.min(*mw));
        (potential * self.running_mw - withheld_mw).min(limit_mw).max(0.0)
    }

    /// Whether a limit holds export back at `potential`.
    pub fn binds(&self, potential: f64) -> bool {
        self.export_mw(potential) < potential * self.running_mw - 1e-9
    }

    pub fn has_light_wind_limit(&self) -> bool {
        !self.light_wind_limits.is_empty()
    }

    /// Whether a limit in light wind reaches up to `potential`.
    pub fn could_bind_in_light_wind(&self, potential: f64) -> bool {
        self.light_wind_limits.iter().any(|(below, _)| potential < *below)
    }

    pub fn add(&mut self, limit: &Limit) {
        if limit.limit_mw >= self.limit_mw {
            return;
        }
        self.limit_cause = limit.cause;
        if limit.below_potential.is_finite() {
            self.light_wind_limits.push((limit.below_potential, limit.limit_mw));
        } else {
            self.limit_mw = limit.limit_mw;
        }
    }
}

pub(crate) struct RestrictionPlan<'a> {
    pub site: &'a DetailedSite,
    notices: Vec<&'a Outage>,
    /// For each rule, and for the connection: sorted and disjoint.
    limits: Vec<Vec<Limit>>,
    known_by: DateTime<Utc>,
}

/// For each of `outputs`, whether it is at the limit of a rule or of the whole connection. Such output has not stopped,
/// and is not stuck.
pub fn held_outputs(
    site: &DetailedSite,
    market: &Market,
    prices: &[Announced],
    outputs: &[Output],
) -> Vec<bool> {
    let Some((first, last)) = outputs.first().zip(outputs.last()) else { return Vec::new() };
    let circumstances = Circumstances { prices, ..Circumstances::default() };
    let plan = RestrictionPlan::new(site, &[], first.start, DateTime::<Utc>::MAX_UTC);
    let plan = plan.with_limits(market, &circumstances, &Series::default(), outputs, (first.start, last.end));
    outputs
        .iter()
        .map(|output| plan.holding(output).is_some() && !site.is_dark(output.start, output.end))
        .collect()
}

impl<'a> RestrictionPlan<'a> {
    /// The notices alone, as known at `known_by`, for times from `from` on.
    pub fn new(
        site: &'a DetailedSite,
        notices: &'a [Outage],
        from: DateTime<Utc>,
        known_by: DateTime<Utc>,
    ) -> Self {
        let mut notices = outages_in_force(notices, known_by);
        notices.retain(|notice| notice.end > from);
        Self { site, notices, limits: Vec::new(), known_by }
    }

    /// Adds the rules from the first of `times` to the second, and what the connection left during `outputs`.
    /// `series` gives the temperature.
    pub fn with_limits(
        mut self,
        market: &Market,
        circumstances: &Circumstances,
        series: &Series,
        outputs: &[Output],
        times: (DateTime<Utc>, DateTime<Utc>),
    ) -> Self {
        let (site, known_by) = (self.site, self.known_by);
        let conditions = Conditions { site, market, prices: circumstances.prices, series, known_by };
        let (from, until) = (times.0.timestamp(), times.1.timestamp());
        let of_rules = site.rules.iter().map(|rule| conditions.limits(rule, from, until));
        let of_connection = left_of_connection(site, outputs, &circumstances.ahead_on_connection, known_by);
        self.limits = of_rules.chain([of_connection]).filter(|limits| !limits.is_empty()).collect();
        self
    }

    /// The plan if the price were above every rule's. `None` if that changes nothing.
    pub fn without_price_rules(&self) -> Option<Self> {
        let is_of_price = |limits: &&Vec<Limit>| limits.iter().any(|limit| limit.cause == Cause::Price);
        self.limits.iter().find(is_of_price)?;
        let limits = self.limits.iter().filter(|limits| !is_of_price(limits)).cloned().collect();
        Some(Self { limits, notices: self.notices.clone(), ..*self })
    }

    /// The first time after `time` at which the allowance may change, or `end`.
    pub fn next_change(&self, time: DateTime<Utc>, end: DateTime<Utc>) -> DateTime<Utc> {
        let edges = self.notices.iter().flat_map(|notice| [notice.start, notice.end]);
        let changes = self.site.capacity_changes.iter().map(|change| change.from);
        let of_limits = self.unended(time).flat_map(|limit| [limit.start, limit.end].map(from_unix));
        edges.chain(changes).chain(of_limits).filter(|edge| *edge > time).fold(end, DateTime::min)
    }

    /// The first limit of each rule that ends after `time`.
    fn unended(&self, time: DateTime<Utc>) -> impl Iterator<Item = &Limit> {
        self.limits.iter().filter_map(move |limits| {
            limits.get(limits.partition_point(|limit| limit.end <= time.timestamp()))
        })
    }

    /// The limits of rules and the connection that may hold at `time`.
    pub fn limits_at(&self, time: DateTime<Utc>) -> impl Iterator<Item = &Limit> {
        self.unended(time).filter(move |limit| limit.start <= time.timestamp())
    }

    /// Those that may or may not, and so are not part of [`Self::at`].
    pub fn uncertain_limits(&self, time: DateTime<Utc>) -> impl Iterator<Item = &Limit> {
        self.limits_at(time).filter(|limit| limit.chance < CERTAIN)
    }

    /// The rule or connection at whose limit `output` is, in any part of its time.
    pub fn holding(&self, output: &Output) -> Option<&Limit> {
        let mut during = self.unended(output.start).filter(|limit| limit.start < output.end.timestamp());
        during.find(|limit| is_at_limit(output.power_mw, limit.limit_mw, self.site.capacity_at(output.start)))
    }

    /// What is certain.
    pub fn at(&self, time: DateTime<Utc>) -> Allowance {
        let mut allowance = self.by_notices(time);
        self.limits_at(time).filter(|limit| limit.chance >= CERTAIN).for_each(|limit| allowance.add(limit));
        allowance
    }

    /// What is left if all that may hold does.
    pub fn at_worst(&self, time: DateTime<Utc>) -> Allowance {
        let mut allowance = self.by_notices(time);
        self.limits_at(time).for_each(|limit| allowance.add(limit));
        allowance
    }

    fn by_notices(&self, time: DateTime<Utc>) -> Allowance {
        let capacity_mw = self.site.capacity_at(time);
        let mut allowance = Allowance {
            running_mw: capacity_mw,
            limit_mw: f64::INFINITY,
            limit_cause: Cause::Limit,
            limited_assets: Vec::new(),
            light_wind_limits: Vec::new(),
        };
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
