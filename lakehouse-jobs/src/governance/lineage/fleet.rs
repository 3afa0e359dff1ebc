//! What the rest of the fleet, the market and the config's rules had to do with one forecast value.

use chrono::TimeDelta;
use gatecast_forecast::detailed::{PRICE_HISTORY, StandingRule, announced_in_period, rules_in_period};
use gatecast_forecast::{Period, WEATHER_REACH};
use gatecast_lake::{Filter, PassOver, Region, Row, Span, Text, Time};

use super::explain::{files_landed_by, published, rows_at};
use crate::Result;
use crate::config::{Site, Subject};
use crate::job::Job;
use crate::pipeline::vintages::members;
use crate::pipeline::{announced, inputs, references};
use crate::tables::{Forecast, LatestEnergy, PortfolioForecast, Publication};

/// Rules, connections and members are those of today's config.
#[non_exhaustive]
pub struct InFleet {
    pub row: Forecast,
    pub vintage: Publication,
    /// Of the row's market day. Only the current vintage's is kept.
    pub energy: Option<LatestEnergy>,
    /// Those that may hold in the period.
    pub rules: Vec<StandingRule>,
    /// As known at the time. `None` if it was not, and for a site with no rule that reads it.
    pub day_ahead_price: Option<f64>,
    pub connection: Option<SharedLimit>,
    /// A battery's plan, if that covered the period.
    pub planned_mw: Option<f64>,
    /// Of a site that had no fresh telemetry.
    pub references: Vec<Reference>,
    /// The rows of a portfolio's sites in the same vintage.
    pub members: Vec<Forecast>,
    /// The portfolio's sites have changed since.
    pub had_other_members: bool,
}

#[non_exhaustive]
pub struct SharedLimit {
    pub id: Text,
    /// The last gives way first.
    pub sites: Vec<Text>,
    pub limit_mw: f64,
}

#[non_exhaustive]
pub struct Reference {
    pub site_id: Text,
    /// Of its errors with the site's.
    pub correlation: f64,
    /// Only those that were live correct the site.
    pub was_live: bool,
}

/// For the row that [`super::explain`] gives, or a portfolio's. Reference sites that cannot be read are among the
/// job's problems, or its lake's bad files.
pub fn explain_in_fleet(job: &Job, subject: Subject, delivery: Time, as_of: Option<Time>) -> Result<InFleet> {
    let period = subject.market().period_at(delivery);
    let (publications, vintage, row) = published(job.lake, subject, &period, as_of)?;
    let seen_at = as_of.unwrap_or(vintage.committed_at);
    let rows_of = |ids: Vec<&str>| {
        let sites: Vec<_> = ids.into_iter().filter_map(|id| job.config.site(id)).map(Subject::Site).collect();
        rows_at(job.lake, &publications, &sites, &period, seen_at)
    };
    let own: Region = [(subject.id(), Span::instant(period.start))].into_iter().collect();
    let days = job.lake.rows::<LatestEnergy>(&Filter::within(&own))?;
    let mut story = InFleet {
        energy: days.into_iter().find(|day| day.run_id == row.run_id && day.produced_at == row.produced_at),
        row,
        vintage,
        rules: Vec::new(),
        day_ahead_price: None,
        connection: None,
        planned_mw: None,
        references: Vec::new(),
        members: Vec::new(),
        had_other_members: false,
    };
    match subject {
        Subject::Portfolio(portfolio) => {
            let since = members::since(&*job.lake.snapshot(PortfolioForecast::TABLE)?, portfolio);
            story.had_other_members = since.is_none_or(|since| story.row.produced_at < since);
            story.members = rows_of(portfolio.sites.iter().map(|id| &**id).collect())?;
        }
        Subject::Site(site) => {
            story.add_limits(job, site, &period)?;
            if site.kind().is_some() && story.row.live_share == Some(0.0) {
                let read = references::readable(job, [&*site.id], story.row.issued_at);
                let all = || read.values().flat_map(|references| references.sites());
                let rows = rows_of(all().map(|(id, _)| id).collect())?;
                let reference = |(id, correlation): (&str, f64)| Reference {
                    site_id: id.into(),
                    correlation,
                    was_live: rows.iter().any(|row| *row.site_id == *id && row.live_share == Some(1.0)),
                };
                story.references = all().map(reference).collect();
            }
        }
    }
    Ok(story)
}

impl InFleet {
    fn add_limits(&mut self, job: &Job, site: &Site, period: &Period) -> Result<()> {
        let (issued_at, landed_by) = (self.row.issued_at, files_landed_by(&self.vintage));
        let span = Span::instant(issued_at).widen(PRICE_HISTORY + TimeDelta::days(1), WEATHER_REACH);
        let mut prices = Vec::new();
        if site.has_price_rule() {
            let mut all = announced::day_ahead_prices_landed_by(job, span, PassOver::Nothing, landed_by)?;
            prices.extend(all.remove(&site.market_id).into_iter().flatten());
        }
        self.day_ahead_price = announced_in_period(&prices, period, issued_at);
        self.rules = rules_in_period(&site.detailed, &site.market, period, &prices, issued_at)
            .into_iter()
            .cloned()
            .collect();
        if site.kind().is_none() {
            let span = Span::new(period.start, period.end);
            let plans = announced::plans_landed_by(job, span, PassOver::Nothing, landed_by)?;
            self.planned_mw = announced_in_period(inputs::of(&plans, site), period, issued_at);
        }
        let shared = job.config.connections.iter().find(|connection| connection.sites.contains(&site.id));
        self.connection = shared.map(|one| SharedLimit {
            id: one.id.clone(),
            sites: one.sites.clone(),
            limit_mw: one.limit_mw,
        });
        Ok(())
    }
}
