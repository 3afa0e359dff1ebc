//! Sends each vintage to a Kafka topic, after its gold commit and at least once.
//!
//! Vintages are read back from gold, oldest first, so those of a time when the broker was down follow when it is back.
//! How far they have gone is recorded only once the broker has them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use chrono::TimeDelta;
use gatecast_intake::feeds::kafka::Message;
use gatecast_lake::{Filter, Row, Span, Table, Text, Time};
use serde::Serialize;

use crate::background::{Extent, Round, Task};
use crate::clock::wall_time;
use crate::config::Publisher;
use crate::ingest::feeds::state;
use crate::job::Job;
use crate::pipeline::vintages;
use crate::tables::{FarForecast, FeedState, Forecast, PortfolioForecast, Publication};
use crate::{Error, Result};

const MICROSECOND: TimeDelta = TimeDelta::microseconds(1);
const RETRY_EVERY: Duration = Duration::from_secs(30);

/// A message: one site's or portfolio's part of a vintage.
#[derive(Serialize)]
struct Curve<'a> {
    subject_id: &'a str,
    is_portfolio: bool,
    market_id: &'a str,
    run_id: &'a str,
    issued_at: Time,
    produced_at: Time,
    stale_after: Time,
    replayed: bool,
    periods: Vec<Period<'a>>,
}

#[derive(Serialize)]
struct Period<'a> {
    delivery_start: Time,
    delivery_end: Time,
    gate_closes_at: Time,
    mean_mw: f64,
    model_mw: Option<f64>,
    q05_mw: f64,
    q10_mw: f64,
    q25_mw: f64,
    q50_mw: f64,
    q75_mw: f64,
    q90_mw: f64,
    q95_mw: f64,
    basis: &'a str,
    degraded_share: Option<f64>,
    restriction: Option<&'a str>,
    unreadable_inputs: Option<&'a str>,
}

impl<'a> From<&'a Forecast> for Period<'a> {
    fn from(row: &'a Forecast) -> Self {
        let Forecast { delivery_start, delivery_end, gate_closes_at, mean_mw, degraded_share, .. } = *row;
        let Forecast { q05_mw, q10_mw, q25_mw, q50_mw, q75_mw, q90_mw, q95_mw, .. } = *row;
        let (basis, restriction, unreadable_inputs) =
            (&*row.basis, row.restriction.as_deref(), row.unreadable_inputs.as_deref());
        Self {
            delivery_start,
            delivery_end,
            gate_closes_at,
            mean_mw,
            model_mw: row.model_mw,
            q05_mw,
            q10_mw,
            q25_mw,
            q50_mw,
            q75_mw,
            q90_mw,
            q95_mw,
            basis,
            degraded_share,
            restriction,
            unreadable_inputs,
        }
    }
}

impl Task for &Publisher {
    fn poll_every(&self) -> Duration {
        RETRY_EVERY
    }

    fn work(&mut self, job: &Job, round: &mut Round) {
        // Without its row, there is no telling what has been sent.
        match state::read(job, &self.id) {
            Err(error) => job.problem(format!("feed {}: {error}", self.id)),
            Ok(before) => {
                let mut state = before.clone();
                let outcome = publish(job, self, round, &mut state);
                state::conclude(job, &before, state, outcome);
            }
        }
    }
}

fn publish(job: &Job, publisher: &Publisher, round: &mut Round, state: &mut FeedState) -> Result<()> {
    // A new topic begins with the vintage in force.
    if state.published_through.is_none() {
        let standing = vintages::standing(job.lake)?
            .map(|(vintages::Standing::Recorded(one) | vintages::Standing::Unrecorded(one))| one);
        state.published_through = standing.map(|one| one.recorded_at - MICROSECOND);
    }
    let (Some(through), now) = (state.published_through, wall_time()) else { return Ok(()) };
    // A time that is still to come was stamped by a wrong clock, and must not hold back the vintages since.
    let through = if through > now { now - job.config.run.stale_after } else { through };
    let mut unsent = job.lake.rows::<Publication>(
        &Filter::during(Span::new(through + MICROSECOND, now + MICROSECOND)).timed_by("recorded_at"),
    )?;
    unsent.sort_by_key(|vintage| vintage.recorded_at);
    state.waiting = Some(unsent.len() as i64);
    if unsent.is_empty() {
        return Ok(());
    }
    let failed = |error: gatecast_intake::feeds::FeedError| Error::Feed(error.to_string());
    let topic =
        publisher.topic.with_secrets().map_err(Error::Feed)?.connect(publisher.timeout).map_err(failed)?;
    for vintage in unsent {
        let messages = messages(job, &vintage)?;
        job.check_stop()?;
        topic.send(messages, wall_time()).map_err(failed)?;
        (state.published_through, state.newest_at) = (Some(vintage.recorded_at), Some(vintage.produced_at));
        state.waiting = state.waiting.map(|waiting| waiting - 1);
        job.report(|report| report.feeds.entry(publisher.id.clone()).or_default().vintages_published += 1);
        if matches!(round.extent, Extent::Until(deadline) if Instant::now() >= deadline) {
            round.has_more = state.waiting > Some(0);
            break;
        }
    }
    Ok(())
}

fn messages(job: &Job, vintage: &Publication) -> Result<Vec<Message>> {
    let mut curves = BTreeMap::<(bool, Text), Vec<Forecast>>::new();
    for def in [Forecast::TABLE, FarForecast::TABLE, PortfolioForecast::TABLE] {
        let filter = Filter::during(Span::instant(vintage.produced_at)).timed_by("produced_at");
        Table::<Forecast>::new(job.lake.snapshot(def)?).for_each(&filter, |row| {
            if row.run_id == vintage.run_id {
                curves.entry((def == PortfolioForecast::TABLE, row.site_id.clone())).or_default().push(row);
            }
        })?;
    }
    if curves.is_empty() {
        job.problem(format!(
            "the vintage produced at {:?} is no longer in gold, and is not published",
            vintage.produced_at
        ));
    }
    let Publication { issued_at, produced_at, stale_after, replayed, .. } = *vintage;
    let message = |((is_portfolio, subject), mut rows): ((bool, Text), Vec<Forecast>)| {
        rows.sort_by_key(|row| row.delivery_start);
        let (market_id, run_id, periods) =
            (&*rows[0].market_id, &*vintage.run_id, rows.iter().map(Period::from).collect());
        let curve = Curve {
            subject_id: &subject,
            is_portfolio,
            market_id,
            run_id,
            issued_at,
            produced_at,
            stale_after,
            replayed,
            periods,
        };
        let value = serde_json::to_vec(&curve).map_err(|error| Error::Feed(error.to_string()))?;
        let key = format!("{subject}/{}", produced_at.to_rfc3339_opts(chrono::SecondsFormat::Micros, true));
        Ok(Message { subject, key, value })
    };
    curves.into_iter().map(message).collect()
}
