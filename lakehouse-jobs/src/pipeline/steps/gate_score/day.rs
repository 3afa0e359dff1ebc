//! One market day's scores.

use std::collections::{BTreeMap, HashMap};

use chrono::NaiveDate;
use gatecast_forecast::Market;
use gatecast_lake::{Row, Span, Text, Time, digest_mark};

use super::Reuse;
use crate::config::Subject;
use crate::job::Job;
use crate::pipeline::settlement::{self, MarketPrices, MeasuredPeriods};
use crate::pipeline::vintages::Publications;
use crate::tables::Forecast;
use crate::{Config, Error, Result};

/// A table with a row for each subject, market day and gate.
pub(super) trait Score: Row + Clone {
    const NEEDS_PRICES: bool;

    /// Its subject, its gate, and the digest of what it was made from.
    fn identity(&self) -> (&Text, &Text, i64);

    /// `None` if no period can be scored.
    fn of(at_gate: &AtGate) -> Option<Self>;
}

/// What one row is made from.
pub(super) struct AtGate<'a> {
    pub(super) config: &'a Config,
    pub(super) day: &'a Day<'a>,
    pub(super) subject: Subject<'a>,
    pub(super) gate: &'a str,
    pub(super) curve: &'a [Forecast],
    pub(super) actuals: &'a MeasuredPeriods,
    /// Empty unless the table needs them.
    pub(super) prices: &'a MarketPrices,
    pub(super) digest: i64,
}

pub(super) struct Day<'a> {
    market: &'a Market,
    pub(super) date: NaiveDate,
    pub(super) span: Span,
}

impl<'a> Day<'a> {
    pub(super) fn new(market: &'a Market, date: NaiveDate) -> Self {
        let (start, end) = market.day_bounds(date);
        Self { market, date, span: Span::new(start, end) }
    }

    /// All the rows that the subjects should have of this day, given those that are `stored`.
    pub(super) fn score<R: Score>(
        &self,
        job: &Job,
        publications: &Publications,
        subjects: &[Subject],
        stored: Vec<R>,
        reuse: Reuse,
    ) -> Result<Vec<R>> {
        let prices = if R::NEEDS_PRICES {
            MarketPrices::read(job, self.market, self.span)?
        } else {
            MarketPrices::default()
        };
        let periods = self.market.periods_of_day(self.date);
        let by_period =
            Vec::from_iter(periods.iter().filter_map(|period| prices.prices.of(period, Time::MAX_UTC)));
        if R::NEEDS_PRICES && by_period.is_empty() {
            // Retention may have taken the prices, and what they gave still holds.
            return Ok(stored);
        }
        let actuals = settlement::measured(job, subjects, self.span)?;
        let of_prices = format!("{by_period:?} {:?}", prices.currency);
        let digests: HashMap<_, _> = actuals.iter().map(|(id, own)| (id, digest(own, &of_prices))).collect();
        let mut is_unchanged = HashMap::<&Text, bool>::new();
        for (id, _, digest) in stored.iter().filter(|_| reuse == Reuse::IfUnchanged).map(R::identity) {
            *is_unchanged.entry(id).or_insert(true) &= digests.get(id) == Some(&digest);
        }
        let is_due = |subject: &Subject| {
            actuals.contains_key(subject.id()) && is_unchanged.get(subject.id()) != Some(&true)
        };
        let due: Vec<_> = subjects.iter().copied().filter(is_due).collect();

        // Published forecasts never change, so a gate for which none is found any more keeps its score.
        let kept = stored.into_iter().filter(|row| actuals.contains_key(row.identity().0));
        let mut rows: BTreeMap<_, _> =
            kept.map(|row| ((row.identity().0.clone(), row.identity().1.clone()), Some(row))).collect();
        for gate in self.market.gate_names().into_iter().filter(|_| !due.is_empty()) {
            for curve in
                self.forecasts(job, publications, &due, gate)?.chunk_by(|a, b| a.site_id == b.site_id)
            {
                let (config, id) = (job.config, &curve[0].site_id);
                let (Some(subject), Some(actuals), Some(&digest)) =
                    (config.subject(id), actuals.get(id), digests.get(id))
                else {
                    continue;
                };
                let at_gate =
                    AtGate { config, day: self, subject, gate, curve, actuals, prices: &prices, digest };
                rows.insert((id.clone(), gate.into()), R::of(&at_gate));
            }
        }
        Ok(rows.into_values().flatten().collect())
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
        for subjects in subjects.chunk_by(|a, b| a.is_portfolio() == b.is_portfolio()) {
            let read =
                settlement::published_at_gate(job, publications, subjects, (gate, self.span), |found| {
                    rows.extend(found)
                });
            if !matches!(read, Err(Error::Forgotten { .. })) {
                read?;
            }
        }
        Ok(rows)
    }
}

fn digest(actuals: &MeasuredPeriods, of_prices: &str) -> i64 {
    let numbers = actuals.iter().map(|((start, end), one)| {
        (start.timestamp(), end.timestamp(), one.power_mw.to_bits(), one.is_whole, one.is_stuck)
    });
    digest_mark(&format!("{:?}{of_prices}", Vec::from_iter(numbers)))
}
