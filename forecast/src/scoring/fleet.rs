//! A backtest's scores for a whole fleet: its sites, its portfolios, and the energy of each market day.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};

use super::errors::Errors;
use super::scorecard::{LEAST_SCORED_COVERAGE, Level, Scorecard};
use crate::detailed_site::DetailedSite;
use crate::market::{Market, Period};
use crate::math::share;
use crate::measure::actual;
use crate::measure::reading::Output;
use crate::site::{CapacityChange, Site};
use crate::vintage::Forecast;
use crate::vintage::energy::DayEnergy;

/// A site or a portfolio, with what it gave.
pub struct Outcomes<'a> {
    site: Site,
    market: &'a Market,
    outputs: std::borrow::Cow<'a, [Output]>,
    level: Level,
}

impl<'a> Outcomes<'a> {
    pub fn of_site(site: &Site, market: &'a Market, outputs: &'a [Output]) -> Self {
        Self { site: site.clone(), market, outputs: outputs.into(), level: Level::Sites }
    }

    /// In the periods from the first of `times` to the second in which every member was measured. `None` with no
    /// members.
    pub fn of_portfolio(
        id: &str,
        market: &'a Market,
        members: &[(&DetailedSite, &[Output])],
        times: (DateTime<Utc>, DateTime<Utc>),
    ) -> Option<Self> {
        let capacity_mw = |time| members.iter().map(|(site, _)| site.capacity_at(time)).sum();
        let changes = members.iter().flat_map(|(site, _)| &site.capacity_changes);
        // It is in the dark only if none of it is wind or a battery.
        let (like, _) = members.iter().min_by_key(|(site, _)| site.kind().needs_daylight())?;
        let site = Site {
            id: id.into(),
            capacity_mw: capacity_mw(DateTime::<Utc>::MIN_UTC),
            capacity_changes: changes
                .map(|&CapacityChange { from, .. }| CapacityChange { from, capacity_mw: capacity_mw(from) })
                .collect(),
            ..Site::clone(like)
        };
        let delay = members.iter().map(|(site, _)| site.telemetry_delay).max()?;
        let total = |period: Period| {
            let parts = members.iter().map(|(site, outputs)| measured_mw(site, outputs, &period));
            Some(Output {
                start: period.start,
                end: period.end,
                known_at: period.end + delay,
                power_mw: parts.sum::<Option<f64>>()?,
                available_mw: capacity_mw(period.start),
                limit_mw: None,
                curtailed: false,
                coverage: 1.0,
                has_both_levels: false,
            })
        };
        let periods = market.periods_from(times.0).take_while(|period| period.start < times.1);
        Some(Self { site, market, outputs: periods.filter_map(total).collect(), level: Level::Portfolios })
    }
}

/// Many loggers send nothing from solar plant at night.
fn measured_mw(site: &Site, outputs: &[Output], period: &Period) -> Option<f64> {
    let measured =
        actual(outputs, period.start, period.end).filter(|one| one.coverage >= LEAST_SCORED_COVERAGE);
    measured.map(|one| one.power_mw).or_else(|| site.is_dark(period.start, period.end).then_some(0.0))
}

/// The periods of one market day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct DayScores {
    /// In % of capacity.
    pub errors: Errors,
    pub forecast_mwh: f64,
    pub measured_mwh: f64,
}

/// Each array has the sites' scores, and then the portfolios'. It prints as tables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FleetScores {
    pub(super) periods: [Scorecard; 2],
    /// Of days that had not begun, in % of what the capacity gives in a day.
    pub(super) energy: [Errors; 2],
    /// Only where each period is forecast once, at a gate.
    pub(super) by_day: [BTreeMap<NaiveDate, DayScores>; 2],
}

impl FleetScores {
    pub fn sites(&self) -> &Scorecard {
        &self.periods[Level::Sites as usize]
    }

    pub fn portfolios(&self) -> &Scorecard {
        &self.periods[Level::Portfolios as usize]
    }

    /// One subject's forecasts are added in order of issue.
    pub fn add(&mut self, outcomes: &Outcomes, forecast: &Forecast) {
        let Outcomes { site, outputs, level, .. } = outcomes;
        self.periods[*level as usize].add_at(*level, site, &forecast.vintage, outputs);
        for day in &forecast.days {
            self.add_energy(outcomes, day, forecast.vintage.issued_at);
        }
    }

    fn add_energy(&mut self, outcomes: &Outcomes, day: &DayEnergy, issued_at: DateTime<Utc>) {
        let Outcomes { site, market, outputs, level } = outcomes;
        let periods = market.periods_of_day(day.market_day);
        if periods.first().is_none_or(|first| first.start < issued_at) {
            return;
        }
        let energies =
            periods.iter().map(|period| Some(measured_mw(site, outputs, period)? * period.hours()));
        let Some(measured_mwh) = energies.sum::<Option<f64>>() else { return };
        let most_mwh = periods.iter().map(|period| site.capacity_at(period.start) * period.hours()).sum();
        let percent = |mwh| 100.0 * share(mwh, most_mwh);
        let quantiles = day.quantiles_mwh.map(percent);
        self.energy[*level as usize].add(percent(measured_mwh), percent(day.mean_mwh), &quantiles, 0.0);
    }

    /// As [`Self::add`], for the periods that a gate closed. They are also scored by market day.
    pub fn add_at_gate(&mut self, outcomes: &Outcomes, forecast: &Forecast) {
        self.add(outcomes, forecast);
        let Outcomes { site, outputs, level, .. } = outcomes;
        for row in &forecast.vintage.rows {
            let Some(measured_mw) = measured_mw(site, outputs, &row.period) else { continue };
            let day = self.by_day[*level as usize].entry(row.period.market_day).or_default();
            day.forecast_mwh += row.energy_mwh();
            day.measured_mwh += measured_mw * row.period.hours();
            if !site.is_dark(row.period.start, row.period.end) {
                let percent = |mw| 100.0 * share(mw, site.capacity_at(row.period.start));
                let quantiles = row.quantiles_mw.map(percent);
                day.errors.add(
                    percent(measured_mw),
                    percent(row.mean_mw),
                    &quantiles,
                    level.slack_capacity(&quantiles),
                );
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (level, _) in Level::NAMED {
            let at = level as usize;
            self.periods[at].merge(&other.periods[at]);
            self.energy[at].merge(&other.energy[at]);
            for (market_day, scores) in &other.by_day[at] {
                let day = self.by_day[at].entry(*market_day).or_default();
                day.errors.merge(&scores.errors);
                day.forecast_mwh += scores.forecast_mwh;
                day.measured_mwh += scores.measured_mwh;
            }
        }
    }

    /// The tables after the sites' scorecard: each one's title, and its rows with the headings first.
    pub(super) fn tables(&self) -> Vec<(String, Vec<Vec<String>>)> {
        let headings = |names: &[&str]| names.iter().map(ToString::to_string).collect::<Vec<_>>();
        let figures = |name: String, errors: &Errors| {
            vec![
                name,
                errors.count().to_string(),
                format!("{:.2}", errors.mae()),
                format!("{:+.2}", errors.bias()),
                format!("{:.2}", errors.pinball()),
                format!("{:.0}%", 100.0 * errors.coverage()),
            ]
        };
        let table = |title: &str, first: &[&str], last: &[&str], rows: Vec<Vec<String>>| {
            let headings = headings(&[first, &["MAE", "bias", "pinball", "q10-q90"], last].concat());
            (!rows.is_empty()).then(|| (title.to_owned(), std::iter::once(headings).chain(rows).collect()))
        };
        let by_lead =
            self.portfolios().by_lead().into_iter().map(|(lead, one)| figures(lead.into(), &one.forecast));
        let each = self.portfolios().by_site.iter().map(|(id, scores)| figures(id.clone(), &scores.forecast));
        let energy = Level::NAMED.iter().map(|(level, name)| (name, &self.energy[*level as usize]));
        let energy =
            energy.filter(|(_, errors)| errors.count() > 0).map(|(name, e)| figures(name.to_string(), e));
        let by_day = Level::NAMED.map(|(level, name)| {
            let row = |(day, scores): (&NaiveDate, &DayScores)| {
                let energies = [scores.forecast_mwh, scores.measured_mwh].map(|mwh| format!("{mwh:.1}"));
                [figures(day.to_string(), &scores.errors), energies.to_vec()].concat()
            };
            let rows = self.by_day[level as usize].iter().map(row).collect();
            let title = format!("At the gate, all {name}, in % of capacity");
            table(&title, &["market day", "periods"], &["forecast MWh", "measured MWh"], rows)
        });
        let of_fleet = [
            table("Portfolios by lead, in % of capacity", &["lead", "periods"], &[], by_lead.collect()),
            table("Each portfolio, in % of capacity", &["portfolio", "periods"], &[], each.collect()),
            table(
                "Each coming day's energy, in % of a day at capacity",
                &["of", "days"],
                &[],
                energy.collect(),
            ),
        ];
        by_day.into_iter().chain(of_fleet).flatten().collect()
    }
}

impl fmt::Display for FleetScores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.sites())?;
        for (title, rows) in self.tables() {
            writeln!(f, "\n{title}")?;
            let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
            for row in &rows {
                write!(f, "{:<width$}", row[0], width = widths[0])?;
                row.iter()
                    .zip(&widths)
                    .skip(1)
                    .try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))?;
                writeln!(f)?;
            }
        }
        Ok(())
    }
}
