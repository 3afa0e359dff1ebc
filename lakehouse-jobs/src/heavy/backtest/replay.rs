//! A backtest's second stage: the forecasts of one market's whole fleet, over one stretch of time.

use gatecast_forecast::detailed::{FleetScores, Forecast, Outcomes};
use gatecast_forecast::{HISTORY, Market};
use gatecast_lake::{Row, Span};
use rayon::prelude::*;

use super::files::{self, hand_over};
use super::issues::Issue;
use super::past::{Moment, Past};
use super::{Backtest, Stretch};
use crate::Result;
use crate::config::{Site, Subject};
use crate::heavy::{Done, damaged};
use crate::job::Job;
use crate::pipeline::inputs;
use crate::pipeline::steps::forecast::{BySubject, Issued, Stamp, issue};
use crate::tables::{self, LatestEnergy, PortfolioForecast};

/// Bounds the forecast rows that are in memory, and those of one file part.
const ROWS_AT_ONCE: i64 = 200_000;
const ROWS_PER_PART: usize = 50_000;

/// A site or portfolio, with what it gave and its scores so far.
struct Scored<'a> {
    subject: Subject<'a>,
    outcomes: Outcomes<'a>,
    scores: FleetScores,
}

impl Backtest {
    pub(in crate::heavy) fn replay(
        &self,
        job: &Job,
        stretch: &Stretch,
        done: &mut Done,
        progress: &impl Fn(),
    ) -> Result<()> {
        let market = job.config.markets().get(stretch.market).ok_or_else(|| damaged("it names no market"))?;
        let sites: Vec<_> = job.config.sites.iter().filter(|site| site.market.id == market.id).collect();
        let all = self.issues(market);
        let [first, past_last] =
            [stretch.from, stretch.to].map(|time| all.partition_point(|issue| issue.at < time));
        let issues = &all[first..past_last];
        let Some(horizon) = issues.iter().map(|issue| issue.horizon).max() else { return Ok(()) };
        let span = Span::instant(issues[0].at).hull(Span::instant(issues[issues.len() - 1].at));
        let past = Past::read(job, self, market, &sites, issues, (span, horizon))?;
        let mut scored = scored(job, market, &sites, &past, span.widen(HISTORY, horizon));

        let rows_each =
            sites.len() as i64 * (horizon.num_seconds() / market.period_length().num_seconds() + 1);
        let trained: Vec<_> = issues.iter().map(|issue| (past.trained_at(issue.at), *issue)).collect();
        let mut replayed = first;
        for same_models in trained.chunk_by(|a, b| a.0 == b.0) {
            let learned = past.learned(job, same_models[0].1.at);
            for batch in same_models.chunks((ROWS_AT_ONCE / rows_each).max(1) as usize) {
                job.check_stop()?;
                let make = |&(_, Issue { at, horizon }): &(_, Issue)| {
                    issue(job, &sites, &Moment { past: &past, learned: &learned, at }, at, Some(horizon))
                };
                let mut forecasts: Vec<_> = batch.par_iter().map(make).collect();
                scored.par_iter_mut().for_each(|one| self.score(one, &forecasts));
                self.keep_asked_for(market, &mut forecasts);
                self.write(job, &scored, &forecasts, done)?;
                // Each stage reports half of the forecasts.
                let reported = (replayed + batch.len()) / 2 - replayed / 2;
                (0..reported * sites.len()).for_each(|_| progress());
                replayed += batch.len();
            }
        }
        let mut total = FleetScores::default();
        scored.iter().for_each(|one| total.merge(&one.scores));
        done.scores = Some(hand_over(job, "scores", postcard::to_stdvec(&total).map_err(damaged)?)?);
        Ok(())
    }

    fn closed(&self, market: &Market, forecast: &Forecast) -> Forecast {
        forecast.only(|period| self.is_scored(market, forecast.vintage.issued_at, period))
    }

    fn score(&self, one: &mut Scored, forecasts: &[BySubject]) {
        for (_, forecast) in forecasts.iter().filter_map(|all| all.get(one.subject.id())) {
            match self.at_gate {
                Some(_) => {
                    one.scores.add_at_gate(&one.outcomes, &self.closed(one.subject.market(), forecast))
                }
                None => one.scores.add(&one.outcomes, forecast),
            }
        }
    }

    /// At a gate and with no horizon of its own, the files get only what the gate closes.
    fn keep_asked_for(&self, market: &Market, forecasts: &mut [BySubject]) {
        if self.at_gate.is_some() && self.horizon.is_zero() {
            let all = forecasts.par_iter_mut().flat_map_iter(|all| all.values_mut());
            all.for_each(|(_, forecast)| *forecast = self.closed(market, forecast));
        }
    }

    fn write(&self, job: &Job, scored: &[Scored], forecasts: &[BySubject], done: &mut Done) -> Result<()> {
        let issued = |is_wanted: fn(&Subject) -> bool| {
            let subjects = scored.iter().map(|one| one.subject).filter(is_wanted);
            let of_subject =
                |subject| forecasts.iter().filter_map(move |all| Issued::among(all, subject, None));
            subjects.flat_map(of_subject).collect::<Vec<_>>()
        };
        let stamp = |one: &Issued| Stamp::new(job, one.forecast.vintage.issued_at);
        let periods = |table, issued: Vec<Issued>| {
            let each = issued.first().map_or(1, |first| first.all().len().max(1));
            let parts = issued.par_chunks((ROWS_PER_PART / each).max(1)).map(|issued| {
                let mut rows = Vec::new();
                issued.iter().for_each(|one| rows.extend(stamp(one).rows(one, one.all())));
                files::part(job, table, &rows)
            });
            parts.collect::<Result<Vec<_>>>()
        };
        if self.out.is_some() {
            done.forecasts
                .extend(periods(tables::Forecast::TABLE, issued(|one| matches!(one, Subject::Site(_))))?);
        }
        if self.portfolio_out.is_some() {
            let sums = issued(|one| matches!(one, Subject::Portfolio(_)));
            done.portfolio_forecasts.extend(periods(PortfolioForecast::TABLE, sums)?);
        }
        if self.energy_out.is_some() {
            let rows: Vec<_> = issued(|_| true).iter().flat_map(|one| stamp(one).days(one)).collect();
            done.energies.push(files::part(job, LatestEnergy::TABLE, &rows)?);
        }
        Ok(())
    }
}

fn scored<'a>(
    job: &Job<'a>,
    market: &'a Market,
    sites: &[&'a Site],
    past: &'a Past,
    span: Span,
) -> Vec<Scored<'a>> {
    let outputs = |site| inputs::of(&past.observed.outputs, site);
    let of_sites =
        sites.iter().map(|site| (Subject::Site(site), Outcomes::of_site(&site.spec, market, outputs(site))));
    let portfolios = job.config.portfolios.iter().filter(|portfolio| portfolio.market.id == market.id);
    let of_portfolios = portfolios.filter_map(|portfolio| {
        let members = job.config.sites_of(&portfolio.sites);
        let members: Vec<_> = members.map(|site| (&site.detailed, outputs(site))).collect();
        let outcomes = Outcomes::of_portfolio(&portfolio.id, market, &members, (span.start(), span.end()))?;
        Some((Subject::Portfolio(portfolio), outcomes))
    });
    let scored = |(subject, outcomes)| Scored { subject, outcomes, scores: FleetScores::default() };
    of_sites.chain(of_portfolios).map(scored).collect()
}
