//! Why a site or portfolio needs a trader's eye, and how many MW are at stake.

use chrono::TimeDelta;
use gatecast_forecast::TELEMETRY_GRACE;
use gatecast_forecast::detailed::Cause;
use gatecast_jobs::alerts::expected_mw;
use gatecast_jobs::config::{Site, Subject};
use gatecast_jobs::lake::{Row, Span};
use gatecast_jobs::tables::{Actual, Forecast, LatestForecast};
use serde::Serialize;

use super::view::View;
use crate::cache::{self, Baseline};

/// Shares of capacity: output that counts as none, the least that is then missed, a shortfall, and a change.
const NOTHING: f64 = 0.01;
const MISSED: f64 = 0.1;
const SHORT: f64 = 0.25;
const CHANGED: f64 = 0.1;
const CHANGES_COUNT_FOR: TimeDelta = TimeDelta::hours(12);

#[derive(Serialize)]
pub(super) struct Attention {
    /// The page has words for each.
    reason: &'static str,
    stake_mw: f64,
}

impl View<'_> {
    /// In which a subject's newest output still tells what it does now.
    pub(super) fn lately(&self, subject: Subject) -> Span {
        Span::new(self.now - subject.market().period_length() * 2 - TELEMETRY_GRACE, self.now)
    }

    /// Whether the role gets all that tells a site which runs from one which does not.
    pub(super) fn judges_output(&self) -> bool {
        let columns = ["mean_mw", "base_mw", "potential_mw", "available_mw", "restriction"];
        self.reader.gets(LatestForecast::TABLE, &columns)
            && self.reader.gets(Actual::TABLE, &["power_mw", "stuck"])
    }

    /// What is wrong with a plant comes before a change in its forecast, which may only follow from it.
    pub(super) fn attention(
        &self,
        subject: Subject,
        baseline: Option<&Baseline>,
        capacity_mw: f64,
    ) -> Option<Attention> {
        let of_plant = match (subject, self.curve_ahead(subject).first()) {
            (Subject::Site(site), Some(row)) if site.kind().is_some() => {
                self.of_plant(site, row, capacity_mw)
            }
            _ => None,
        };
        let changed = || {
            let near = self
                .tradable(subject)
                .iter()
                .take_while(|row| row.delivery_start < self.now + CHANGES_COUNT_FOR);
            let changes = near
                .filter_map(|row| Some(row.mean_mw - baseline?.mean_mw(subject.id(), row.delivery_start)?));
            let mw = changes.max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
            (mw.abs() >= CHANGED * capacity_mw)
                .then_some((if mw > 0.0 { "risen" } else { "fallen" }, mw.abs()))
        };
        of_plant.or_else(changed).map(|(reason, stake_mw)| Attention { reason, stake_mw })
    }

    fn of_plant(&self, site: &Site, row: &Forecast, capacity_mw: f64) -> Option<(&'static str, f64)> {
        let lately = self.lately(Subject::Site(site));
        let actual = cache::of(&self.cached.actuals, &site.id).iter().rfind(|one| {
            lately.overlaps(Span::new(one.delivery_start, one.delivery_end)) && one.stuck != Some(true)
        });
        if let Some(actual) = actual.filter(|_| self.judges_output()) {
            let (notices, period) = (
                cache::of(&self.cached.outages, &site.id),
                Span::new(actual.delivery_start, actual.delivery_end),
            );
            let short_mw = expected_mw(site, row, notices, period) - actual.power_mw;
            if actual.curtailed
                && short_mw >= MISSED * capacity_mw
                && self.reader.gets(Actual::TABLE, &["curtailed"])
            {
                return Some(("curtailed", short_mw));
            }
            if actual.power_mw <= NOTHING * capacity_mw && short_mw >= MISSED * capacity_mw {
                return Some(("stopped", short_mw));
            }
            if short_mw >= SHORT * capacity_mw {
                return Some(("short", short_mw));
            }
        }
        let gets = |columns: &[&str]| self.reader.gets(LatestForecast::TABLE, columns);
        if row.is_restricted_by(&[Cause::Outage, Cause::Limit])
            && gets(&["restriction", "potential_mw", "mean_mw"])
        {
            let reason = match (row.is_restricted_by(&[Cause::Outage]), row.mean_mw <= 0.0) {
                (true, true) => "out",
                (true, false) => "outage",
                (false, _) => "limit",
            };
            return Some((reason, row.potential_mw.unwrap_or(row.mean_mw) - row.mean_mw));
        }
        let is_silent = row.degraded_share.is_some_and(|share| share > 0.0) && row.live_share == Some(0.0);
        (is_silent && *row.basis == *"nwp_only" && gets(&["mean_mw"])).then_some(("silent", row.mean_mw))
    }
}
