//! One market day's scores.

use std::collections::{BTreeMap, HashMap};

use chrono::NaiveDate;
use gatecast_forecast::{Errors, LEAST_SCORED_COVERAGE, Market};
use gatecast_lake::{Filter, Region, Row, Span, Text, Time, digest_mark};

use super::Reuse;
use crate::config::Subject;
use crate::job::Job;
use crate::pipeline::vintages::{Moment, Publications, members};
use crate::tables::{Actual, Forecast, GateError, PortfolioActual, PortfolioForecast};
use crate::{Error, Result};

/// Of a portfolio's capacity. Its estimates come from the same weather as its forecast, and would flatter it.
const LEAST_MEASURED_SHARE: f64 = 0.95;
/// A share above this is whole, but for rounding.
const WHOLE: f64 = 1.0 - 1e-6;

pub(super) struct Day<'a> {
    market: &'a Market,
    date: NaiveDate,
    pub(super) span: Span,
}

/// One subject's periods that are measured well enough to score, by start and end.
#[derive(Default)]
struct Actuals(BTreeMap<(Time, Time), Measured>);

struct Measured {
    power_mw: f64,
    is_whole: bool,
}

impl Actuals {
    fn digest(&self) -> i64 {
        let numbers = |((start, end), one): (&(Time, Time), &Measured)| {
            (start.timestamp(), end.timestamp(), one.power_mw.to_bits(), one.is_whole)
        };
        digest_mark(&format!("{:?}", Vec::from_iter(self.0.iter().map(numbers))))
    }
}

impl<'a> Day<'a> {
    pub(super) fn new(market: &'a Market, date: NaiveDate) -> Self {
        let (start, end) = market.day_bounds(date);
        Self { market, date, span: Span::new(start, end) }
    }

    /// All the rows that the subjects should have of this day, given those that are `stored`.
    pub(super) fn score(
        &self,
        job: &Job,
        publications: &Publications,
        subjects: &[Subject],
        stored: Vec<GateError>,
        reuse: Reuse,
    ) -> Result<Vec<GateError>> {
        let actuals = self.actuals(job, subjects)?;
        let digests: HashMap<_, _> = actuals.iter().map(|(id, own)| (id, own.digest())).collect();
        let mut is_unchanged = HashMap::<&Text, bool>::new();
        for row in stored.iter().filter(|_| reuse == Reuse::IfUnchanged) {
            *is_unchanged.entry(&row.subject_id).or_insert(true) &=
                digests.get(&row.subject_id) == Some(&row.digest);
        }
        let is_due = |subject: &Subject| {
            actuals.contains_key(subject.id()) && is_unchanged.get(subject.id()) != Some(&true)
        };
        let due: Vec<_> = subjects.iter().copied().filter(is_due).collect();

        // Published forecasts never change, so a gate for which none is found any more keeps its score.
        let kept = stored.into_iter().filter(|row| actuals.contains_key(&row.subject_id));
        let mut rows: BTreeMap<_, _> =
            kept.map(|row| ((row.subject_id.clone(), row.gate.clone()), row)).collect();
        for gate in self.market.gate_names().into_iter().filter(|_| !due.is_empty()) {
            for curve in
                self.forecasts(job, publications, &due, gate)?.chunk_by(|a, b| a.site_id == b.site_id)
            {
                let id = &curve[0].site_id;
                let (Some(subject), Some(own), Some(digest)) =
                    (job.config.subject(id), actuals.get(id), digests.get(id))
                else {
                    continue;
                };
                let row = self.row(job, subject, gate, curve, own, *digest);
                rows.insert((id.clone(), gate.into()), row);
            }
        }
        Ok(rows.into_values().filter(|row| row.forecasts > 0).collect())
    }

    /// Of those subjects that have any.
    fn actuals(&self, job: &Job, subjects: &[Subject]) -> Result<HashMap<Text, Actuals>> {
        let (mut sites, mut portfolios) = (Region::default(), Region::default());
        for subject in subjects {
            match subject {
                Subject::Site(site) => sites.add(&site.id, self.span),
                Subject::Portfolio(portfolio) => portfolios.add(&portfolio.id, self.span),
            }
        }
        let mut all = HashMap::<Text, Actuals>::new();
        let mut add = |id, period, power_mw, share| {
            all.entry(id).or_default().0.insert(period, Measured { power_mw, is_whole: share > WHOLE });
        };
        job.lake.table::<Actual>()?.for_each(&Filter::within(&sites), |row| {
            if row.coverage >= LEAST_SCORED_COVERAGE && row.stuck != Some(true) {
                add(row.site_id, (row.delivery_start, row.delivery_end), row.power_mw, row.coverage);
            }
        })?;
        if !portfolios.is_empty() {
            job.lake.table::<PortfolioActual>()?.for_each(&Filter::within(&portfolios), |row| {
                if row.measured_share >= LEAST_MEASURED_SHARE {
                    add(
                        row.portfolio_id,
                        (row.delivery_start, row.delivery_end),
                        row.power_mw,
                        row.measured_share,
                    );
                }
            })?;
        }
        Ok(all)
    }

    /// As they stood at the gate, in order of subject. There are none once retention has taken them.
    fn forecasts(
        &self,
        job: &Job,
        publications: &Publications,
        subjects: &[Subject],
        gate: &str,
    ) -> Result<Vec<Forecast>> {
        let mut rows = Vec::new();
        // Each kind has its own tables, which may expire at different ages.
        for subjects in subjects.chunk_by(|a, b| std::mem::discriminant(a) == std::mem::discriminant(b)) {
            let read = publications.known(job.lake, subjects, Moment::Gate(gate), self.span, |found| {
                rows.extend(found);
                Ok(())
            });
            if !matches!(read, Err(Error::Forgotten { .. })) {
                read?;
            }
        }
        let sums = job.lake.snapshot(PortfolioForecast::TABLE)?;
        let since = |subject: &Subject| match subject {
            Subject::Site(_) => None,
            Subject::Portfolio(portfolio) => Some((portfolio.id.clone(), members::since(&sums, portfolio))),
        };
        let since: HashMap<_, _> = subjects.iter().filter_map(since).collect();
        rows.retain(|row| {
            since.get(&row.site_id).is_none_or(|since| since.is_some_and(|since| since <= row.produced_at))
        });
        Ok(rows)
    }

    fn row(
        &self,
        job: &Job,
        subject: Subject,
        gate: &str,
        curve: &[Forecast],
        actuals: &Actuals,
        digest: i64,
    ) -> GateError {
        let sites: Vec<_> = job.config.sites_of(subject.site_ids()).collect();
        let (mut errors, mut base_errors) = (Errors::default(), Errors::default());
        let (mut periods_estimated, mut periods_left_out, mut forecast_mwh, mut measured_mwh) =
            (0, 0, 0.0, 0.0);
        for row in curve {
            let (start, end) = (row.delivery_start, row.delivery_end);
            if sites.iter().all(|site| site.spec.is_dark(start, end)) {
                continue;
            }
            let Some(actual) = actuals.0.get(&(start, end)) else {
                periods_left_out += 1;
                continue;
            };
            let capacity_mw = sites.iter().map(|site| site.spec.capacity_at(start)).sum();
            let quantiles =
                [row.q05_mw, row.q10_mw, row.q25_mw, row.q50_mw, row.q75_mw, row.q90_mw, row.q95_mw];
            errors.add(actual.power_mw, row.mean_mw, &quantiles, capacity_mw);
            let base_mw = row.base_mw.min(row.available_mw);
            base_errors.add(actual.power_mw, base_mw, &[base_mw; 7], capacity_mw);
            let hours = (end - start).as_seconds_f64() / 3600.0;
            forecast_mwh += row.mean_mw * hours;
            measured_mwh += actual.power_mw * hours;
            periods_estimated += i64::from(!actual.is_whole);
        }
        GateError {
            subject_id: subject.id().clone(),
            market_day: self.date,
            day_start: self.span.start(),
            gate: gate.into(),
            replayed: curve.iter().any(|row| row.replayed),
            forecasts: errors.count().cast_signed(),
            periods_estimated,
            periods_left_out,
            mae_mw: errors.mae(),
            rmse_mw: errors.rmse(),
            bias_mw: errors.bias(),
            pinball_mw: errors.pinball(),
            band_coverage: errors.coverage(),
            base_mae_mw: base_errors.mae(),
            forecast_mwh,
            measured_mwh,
            digest,
        }
    }
}
