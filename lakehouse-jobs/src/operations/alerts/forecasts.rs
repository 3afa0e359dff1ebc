//! The rules that need only the current forecast: ramps, cut-outs and icing.

use std::cell::OnceCell;

use chrono::TimeDelta;
use gatecast_forecast::detailed::Cause;
use gatecast_lake::Time;

use super::findings::{Finding, on_market_clock};
use crate::Result;
use crate::config::{Site, Subject};
use crate::job::Job;
use crate::pipeline::inputs::BySite;
use crate::pipeline::vintages;
use crate::tables::Forecast;

const SITES_NAMED: usize = 3;

/// The current forecast, read when a rule first needs it.
pub(super) struct Fleet<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) now: Time,
    curves: OnceCell<BySite<Forecast>>,
}

impl<'a> Fleet<'a> {
    pub(super) fn new(job: &'a Job<'a>) -> Self {
        Self { job, now: job.clock.cut_off(), curves: OnceCell::new() }
    }

    /// From the period in progress on. `None` if there is none, or it is stale.
    pub(super) fn curve(&self, subject: Subject) -> Result<Option<&[Forecast]>> {
        if self.curves.get().is_none() {
            let mut curves = BySite::default();
            let rows = vintages::current(self.job.lake)?.into_iter().flatten();
            for row in rows.filter(|row| row.delivery_end > self.now && row.stale_after >= self.now) {
                curves.entry(row.site_id.clone()).or_default().push(row);
            }
            curves
                .values_mut()
                .for_each(|curve: &mut Vec<Forecast>| curve.sort_by_key(|row| row.delivery_start));
            self.curves.get_or_init(|| curves);
        }
        Ok(self.curves.get().and_then(|curves| curves.get(subject.id())).map(Vec::as_slice))
    }

    fn ahead(&self, subject: Subject, ahead: TimeDelta) -> Result<Option<&[Forecast]>> {
        let is_near = |row: &Forecast| row.delivery_start <= self.now + ahead;
        Ok(self.curve(subject)?.map(|curve| &curve[..curve.partition_point(is_near)]))
    }
}

/// The steepest rise and the steepest fall.
pub(super) fn ramps(
    fleet: &Fleet,
    subject: Subject,
    change_mw: f64,
    (within, ahead): (TimeDelta, TimeDelta),
) -> Result<Option<Vec<Finding>>> {
    let Some(curve) = fleet.ahead(subject, ahead)? else { return Ok(None) };
    // A ramp cannot be shorter than a period.
    let within = within.max(subject.market().period_length());
    let steepest = |(variant, verb, sign): (&str, &str, f64)| {
        let pairs = curve.iter().enumerate().flat_map(|(index, from)| {
            let later = curve[index + 1..].iter();
            later
                .take_while(move |to| to.delivery_start - from.delivery_start <= within)
                .map(move |to| (from, to))
        });
        let size_mw = |(from, to): &(&Forecast, &Forecast)| sign * (to.mean_mw - from.mean_mw);
        let (from, to) = pairs.max_by(|a, b| size_mw(a).total_cmp(&size_mw(b)))?;
        let [start, end] = [from, to].map(|row| on_market_clock(subject, row.delivery_start));
        let what = format!(
            "the forecast {verb} from {:.1} MW at {start} to {:.1} MW at {end}",
            from.mean_mw, to.mean_mw
        );
        Some(Finding::new(subject, variant, size_mw(&(from, to)) / change_mw, &what))
    };
    Ok(Some([("down", "falls", -1.0), ("up", "rises", 1.0)].into_iter().filter_map(steepest).collect()))
}

pub(super) fn cut_out(
    fleet: &Fleet,
    subject: Subject,
    chance: f64,
    ahead: TimeDelta,
) -> Result<Option<Vec<Finding>>> {
    let describe = |most: f64| format!("turbines may cut out, with a chance of up to {:.0}%", 100.0 * most);
    at_risk(fleet, subject, (chance, ahead), |_, row| row.cut_out_chance.unwrap_or(0.0), describe)
}

pub(super) fn icing(
    fleet: &Fleet,
    subject: Subject,
    share: f64,
    ahead: TimeDelta,
) -> Result<Option<Vec<Finding>>> {
    let lost_share = |site: &Site, row: &Forecast| {
        let is_frozen = row.is_restricted_by(&[Cause::Ice, Cause::Snow]);
        let potential_mw = row.potential_mw.filter(|_| is_frozen);
        potential_mw.map_or(0.0, |mw| (mw - row.mean_before_overrides_mw()) / site.peak_capacity_mw)
    };
    let describe =
        |most: f64| format!("ice or snow may take up to {:.0}% of a site's capacity", 100.0 * most);
    at_risk(fleet, subject, (share, ahead), lost_share, describe)
}

/// One finding for all of the subject's sites, since weather strikes many at once.
fn at_risk(
    fleet: &Fleet,
    subject: Subject,
    (threshold, ahead): (f64, TimeDelta),
    risk: impl Fn(&Site, &Forecast) -> f64,
    describe: impl Fn(f64) -> String,
) -> Result<Option<Vec<Finding>>> {
    let (mut most, mut struck, mut is_whole) = (0.0_f64, Vec::new(), true);
    for site in fleet.job.config.sites_of(subject.site_ids()) {
        let curve = fleet.ahead(Subject::Site(site), ahead)?;
        is_whole &= curve.is_some();
        let rows = || curve.into_iter().flatten();
        most = rows().map(|row| risk(site, row)).fold(most, f64::max);
        struck.extend(rows().find(|row| risk(site, row) >= threshold).map(|row| (site, row.delivery_start)));
    }
    struck.sort_by(|a, b| b.0.peak_capacity_mw.total_cmp(&a.0.peak_capacity_mw));
    let mut what = describe(most);
    if let Some(from) = struck.iter().map(|(_, from)| *from).min() {
        what += &format!(", from {}", on_market_clock(subject, from));
    }
    if subject.is_portfolio() {
        let capacity_mw: f64 = struck.iter().map(|(site, _)| site.peak_capacity_mw).sum();
        let names = Vec::from_iter(struck.iter().take(SITES_NAMED).map(|(site, _)| &*site.id)).join(", ");
        let more = struck.len().saturating_sub(SITES_NAMED);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        what += &format!(": {capacity_mw:.1} MW at {names}{more}");
    }
    Ok((is_whole || !struck.is_empty()).then(|| vec![Finding::new(subject, "", most / threshold, &what)]))
}
