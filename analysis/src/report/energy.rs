//! What was exported in a month, how much of the plant could run, and what was lost.

use std::collections::{BTreeSet, HashMap, HashSet};

use chrono::NaiveDate;
use gatecast_jobs::Job;
use gatecast_jobs::config::{Site, Subject};
use gatecast_jobs::lake::{Filter, Region, Time};
use gatecast_jobs::tables::{Actual, PortfolioActual};
use polars::prelude::*;

use super::{Figure, Month, Section};
use crate::Result;
use crate::frames::sums;
use crate::numbers::{counted, number};

/// Less than this, in MWh, does not show in a report.
const LEAST_MWH: f64 = 0.0005;
const LOSSES_ARE_ESTIMATES: &str = "Worked out from the weather and from the plant that ran.";

pub(super) struct Energy {
    pub(super) figures: Vec<Figure>,
    pub(super) daily_mwh: Vec<(NaiveDate, f64)>,
    /// In MWh, by the period's start.
    pub(super) by_period: HashMap<Time, f64>,
    pub(super) is_estimated: bool,
    /// Those with daylight that have no energy, not even an estimate.
    pub(super) periods_absent: usize,
}

/// Of one site's periods, or of all.
#[derive(Clone, Copy, Default)]
struct Totals {
    energy_mwh: Option<f64>,
    /// For time or assets that did not report.
    estimated_mwh: f64,
    /// Both over the periods in which it was meant to run.
    available_mwh: f64,
    capacity_mwh: f64,
    lost_mwh: Option<f64>,
    periods_unsized: usize,
    periods_unwatched: usize,
    periods_stuck: usize,
}

/// `None` if nothing was measured.
pub(super) fn read(job: &Job, subject: Subject, month: &Month) -> Result<Option<Energy>> {
    let sites = Vec::from_iter(job.config().sites_of(subject.site_ids()));
    let region: Region = sites.iter().map(|site| (&site.id, month.span)).collect();
    let mut actuals = job.lake().rows::<Actual>(&Filter::within(&region))?;
    actuals.retain(|row| month.span.start() <= row.delivery_start && row.delivery_end <= month.span.end());
    if actuals.is_empty() {
        return Ok(None);
    }
    let causes =
        Vec::from_iter(BTreeSet::from_iter(actuals.iter().filter_map(|row| row.lost_cause.as_deref())));
    let frame = frame(&sites, &causes, &actuals)?;
    let (all, by_site) = (totals(&frame, "all")?[&0], totals(&frame, "site")?);

    // Each period's start, day, energy, and the part of that from sites which did not report at all.
    let exported: Vec<_> = match subject {
        Subject::Site(_) => {
            actuals.iter().map(|row| (row.delivery_start, row.market_day, row.energy_mwh, 0.0)).collect()
        }
        Subject::Portfolio(portfolio) => {
            let region: Region = [(&portfolio.id, month.span)].into_iter().collect();
            let of_row = |row: PortfolioActual| {
                let hours = (row.delivery_end - row.delivery_start).as_seconds_f64() / 3600.0;
                (row.delivery_start, row.market_day, row.energy_mwh, row.estimated_mw * hours)
            };
            job.lake().rows(&Filter::within(&region))?.into_iter().map(of_row).collect()
        }
    };
    let days = df! {
        "day" => Vec::from_iter(exported.iter().map(|row| i64::from(row.1.to_epoch_days()))),
        "energy_mwh" => Vec::from_iter(exported.iter().map(|row| row.2)),
    }?;
    let day =
        |([day], [mwh]): ([i64; 1], [Option<f64>; 1])| Some((NaiveDate::from_epoch_days(day as i32)?, mwh?));
    let daily_mwh = Vec::from_iter(sums(&days, ["day"], [col("energy_mwh")])?.into_iter().filter_map(day));
    let by_period: HashMap<_, _> = exported.iter().map(|row| (row.0, row.2)).collect();

    let measured: HashSet<_> = actuals.iter().map(|row| (&row.site_id, row.delivery_start)).collect();
    let unmeasured = |site: &Site| {
        let lacking = month.periods.iter().filter(|period| !measured.contains(&(&site.id, period.start)));
        lacking.filter(|period| !site.spec.is_dark(period.start, period.end)).count()
    };
    let is_dark = |period: &&gatecast_forecast::Period| {
        sites.iter().all(|site| site.spec.is_dark(period.start, period.end))
    };
    let absent = month
        .periods
        .iter()
        .filter(|period| !by_period.contains_key(&period.start))
        .filter(|period| !is_dark(period));
    let periods_absent = absent.count();
    let whole = Totals {
        energy_mwh: Some(daily_mwh.iter().map(|(_, mwh)| mwh).sum()),
        estimated_mwh: all.estimated_mwh + exported.iter().map(|row| row.3.abs()).sum::<f64>(),
        ..all
    };
    let of_sites = Vec::from_iter(sites.iter().map(|site| unmeasured(site)));
    let mut figures = Vec::from(figures_of(Section::Energy, &whole, (periods_absent, of_sites.iter().sum())));
    for ([cause], [lost_mwh]) in sums(&frame, ["cause"], [col("lost_mwh")])? {
        let cause = causes.get(cause as usize).copied().unwrap_or("other");
        let lost = Figure::new(Section::Losses, ("lost_energy", "Lost energy"), lost_mwh, "MWh").of(cause);
        figures
            .extend(lost_mwh.is_some_and(|mwh| mwh.abs() >= LEAST_MWH).then(|| lost.estimated_if(true, "")));
    }
    for ((index, site), unmeasured) in (0..).zip(&sites).zip(of_sites).filter(|_| subject.is_portfolio()) {
        let own = by_site.get(&index).copied().unwrap_or_default();
        figures.extend(
            figures_of(Section::Sites, &own, (unmeasured, unmeasured)).map(|figure| figure.of(&site.id)),
        );
    }
    Ok(Some(Energy {
        figures,
        daily_mwh,
        by_period,
        is_estimated: whole.estimated_mwh >= LEAST_MWH,
        periods_absent,
    }))
}

fn frame(sites: &[&Site], causes: &[&str], actuals: &[Actual]) -> PolarsResult<DataFrame> {
    let places: HashMap<_, _> = sites.iter().map(|site| &site.id).zip(0_i64..).collect();
    let site = |row: &Actual| sites[places[&row.site_id] as usize];
    // Inverters sleep at night, and nothing says whether a battery could have run.
    let running_hours = Vec::from_iter(actuals.iter().map(|row| {
        let is_meant_to_run =
            site(row).kind().is_some() && !site(row).spec.is_dark(row.delivery_start, row.delivery_end);
        f64::from(is_meant_to_run) * (row.delivery_end - row.delivery_start).as_seconds_f64() / 3600.0
    }));
    let column = |value: &dyn Fn(&Actual) -> Option<f64>| Vec::from_iter(actuals.iter().map(value));
    let cause = |row: &Actual| {
        causes.iter().position(|cause| row.lost_cause.as_deref() == Some(*cause)).unwrap_or(causes.len())
    };
    df! {
        "all" => vec![0_i64; actuals.len()],
        "site" => Vec::from_iter(actuals.iter().map(|row| places[&row.site_id])),
        "cause" => Vec::from_iter(actuals.iter().map(|row| cause(row) as i64)),
        "running_hours" => running_hours,
        "energy_mwh" => column(&|row| Some(row.energy_mwh)),
        "coverage" => column(&|row| Some(if row.stuck == Some(true) { 1.0 } else { row.coverage })),
        "available_mw" => column(&|row| Some(row.available_mw)),
        "capacity_mw" => column(&|row| Some(site(row).spec.capacity_at(row.delivery_start))),
        "lost_mwh" => column(&|row| row.lost_mwh),
        "is_unwatched" => Vec::from_iter(actuals.iter().map(|row| row.availability_measured != Some(true))),
        "is_stuck" => Vec::from_iter(actuals.iter().map(|row| row.stuck == Some(true))),
    }
}

fn totals(frame: &DataFrame, key: &str) -> PolarsResult<HashMap<i64, Totals>> {
    let values = [
        col("energy_mwh"),
        col("lost_mwh"),
        col("energy_mwh").abs() * (lit(1.0) - col("coverage")),
        col("available_mw") * col("running_hours"),
        col("capacity_mw") * col("running_hours"),
        col("lost_mwh").is_null(),
        col("is_unwatched").and(col("running_hours").gt(lit(0.0))),
        col("is_stuck"),
    ];
    let of_group = |([key], [energy_mwh, lost_mwh, rest @ ..]): ([i64; 1], [Option<f64>; 8])| {
        let [estimated_mwh, available_mwh, capacity_mwh, counts @ ..] = rest.map(Option::unwrap_or_default);
        let [periods_unsized, periods_unwatched, periods_stuck] = counts.map(|count| count as usize);
        (
            key,
            Totals {
                energy_mwh,
                estimated_mwh,
                available_mwh,
                capacity_mwh,
                lost_mwh,
                periods_unsized,
                periods_unwatched,
                periods_stuck,
            },
        )
    };
    Ok(sums(frame, [key], values)?.into_iter().map(of_group).collect())
}

/// `absent` periods have no energy, not even an estimate. `unmeasured` ones are counted once for each site.
fn figures_of(section: Section, totals: &Totals, (absent, unmeasured): (usize, usize)) -> [Figure; 3] {
    let Totals { estimated_mwh, periods_unwatched, periods_stuck, .. } = *totals;
    let availability =
        (totals.capacity_mwh > 0.0).then(|| 100.0 * totals.available_mwh / totals.capacity_mwh);
    let unwatched = format!(
        "Nothing could have shown a partial stop in {}, so it may be too high.",
        counted(periods_unwatched, "period")
    );
    let no_measurement =
        if absent == unmeasured { "with no measurement" } else { "with no measurement, counted by site" };
    [
        Figure::new(section, ("energy", "Energy exported"), totals.energy_mwh, "MWh")
            .estimated_if(
                estimated_mwh >= LEAST_MWH,
                &format!("{} MWh of it is estimated.", number(estimated_mwh, 3)),
            )
            .estimated_if(
                periods_stuck > 0,
                &format!("A meter held one value for {}.", counted(periods_stuck, "period")),
            )
            .lacking(absent, "with no measurement"),
        Figure::new(section, ("availability", "Availability"), availability, "%")
            .estimated_if(periods_unwatched > 0, &unwatched)
            .lacking(unmeasured, no_measurement),
        Figure::new(section, ("lost_energy", "Lost energy"), totals.lost_mwh, "MWh")
            .estimated_if(totals.lost_mwh.is_some_and(|mwh| mwh >= LEAST_MWH), LOSSES_ARE_ESTIMATES)
            .lacking(totals.periods_unsized, "whose loss could not be sized, for want of weather")
            .lacking(unmeasured, no_measurement),
    ]
}
