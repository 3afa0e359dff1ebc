//! Scores the forecast that stood at each gate, for sites and portfolios: its [`errors`], and their [`costs`].
//!
//! A rolling gate has another vintage for each period, so a day is scored only once it has ended, and again if its
//! actuals change. The rows are few: each pass is one commit, which also holds all its progress.

macro_rules! of_forecasts {
    ($columns:literal) => {
        &[
            concat!("gold/forecast: ", $columns),
            concat!("gold/forecast_far: ", $columns),
            concat!("gold/portfolio_forecast: ", $columns),
            "gold/vintages: committed_at",
        ]
    };
}

mod costs;
mod day;
mod errors;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use chrono::TimeDelta;
use gatecast_forecast::Market;
use gatecast_lake::{Filter, Follower, Lane, Region, Row, Snapshot, Span, Table, TableDef, Time, Write};

use self::day::{Day, Score};
use super::rebuild::Rebuild;
use super::{Scope, Step, portfolio_actuals};
use crate::Result;
use crate::config::Subject;
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::settlement::prices_landed_after;
use crate::pipeline::vintages::{Publications, members};
use crate::tables::{Actual, FarForecast, Forecast, PortfolioActual, PortfolioForecast, Price, Publication};

/// Both steps follow the first. Only costs read the last.
static INPUTS: [&TableDef; 7] = [
    Actual::TABLE,
    PortfolioActual::TABLE,
    Forecast::TABLE,
    FarForecast::TABLE,
    PortfolioForecast::TABLE,
    Publication::TABLE,
    Price::TABLE,
];

pub(crate) static STEPS: [&Step; 2] = [&errors::STEP, &costs::STEP];

const fn step<R: Score>(flow: Flow) -> Step {
    Step {
        flow,
        is_used: |_| true,
        rules: &[],
        run: run::<R>,
        needed: |job| Ok(super::recent(job)),
        has_deadline: false,
        // It needs no forecast table: a gate whose forecasts have expired keeps its score.
        rebuild: Some(Rebuild {
            lead: LONGEST_DAY,
            needs_all_sites: true,
            needs: &[PortfolioActual::TABLE],
            ..Rebuild::by(|job, _, span| rebuild::<R>(job, span))
        }),
    }
}

const LONGEST_DAY: TimeDelta = TimeDelta::hours(25);
/// Every day that had ended by then has been scored.
const SCORED_THROUGH: &str = "gatecast.at.gates-scored";
/// The newest `landed_at` of the prices that have been applied.
const PRICES_THROUGH: &str = "gatecast.at.costs-prices";
/// Leads are scored on the hour and losses revised at half past, so this is done at a quarter past.
const PAST_THE_HOUR: TimeDelta = TimeDelta::minutes(15);
/// How long a live run spends on a backlog of days, as after an upgrade. The next hour's goes on from there.
const BACKLOG_SLICE: Duration = Duration::from_secs(30);

/// Whether this run, which has published, is the one of its hour that scores. The time of the forecast before its
/// own tells, so the other runs need not open the table.
pub(crate) fn is_due(job: &Job, last_produced_at: Option<Time>) -> bool {
    let hour = |time: Time| (time - PAST_THE_HOUR).timestamp().div_euclid(3600);
    let (Some(last), now) = (last_produced_at, job.clock.now()) else { return true };
    // A replay has no next run to wait for, so it scores as soon as a day has ended or changed.
    let changed_from = job.report(|report| report.actuals_from).map_or(last, |from| from.min(last));
    let is_of_ended_day =
        |market: &Market| market.period_at(changed_from).market_day < market.period_at(now).market_day;
    hour(last) != hour(now) || (job.clock.is_replayed() && job.config.markets().iter().any(is_of_ended_day))
}

/// What a run does with each of [`STEPS`] once its forecast is out, if it [`is_due`].
pub(crate) fn run_after_forecast(job: &Job, step: &Step) -> Result<()> {
    step.run(job, Scope::Until(Instant::now() + BACKLOG_SLICE))
}

fn run<R: Score>(job: &Job, scope: Scope) -> Result<()> {
    catch_up_portfolios(job)?;
    let (table, actuals) = (job.lake.table::<R>()?, job.lake.snapshot(Actual::TABLE)?);
    let follower = Follower::new(&actuals, &table)?;
    job.check_history(&follower)?;
    let (now, is_replay) = (job.clock.cut_off(), job.clock.is_replayed());
    let marked = table.mark(SCORED_THROUGH).and_then(Time::from_timestamp_micros);
    // A replay of an earlier time adds forecasts, so the days after it are scored again as they end.
    let scored_through = marked.map(|marked| marked.min(now));
    let regrouped = regrouped(job, &table);
    let mut scores = Scores::new(job, &table, &regrouped);
    let priced_through = table.mark(PRICES_THROUGH).and_then(Time::from_timestamp_micros);
    let new_prices =
        if R::NEEDS_PRICES { prices_landed_after(job.lake, priced_through)? } else { Vec::new() };
    let repriced: Region = new_prices
        .iter()
        .map(|price| (&price.market_id, Span::new(price.delivery_start, price.delivery_end)))
        .collect();

    if let Some(through) = scored_through {
        let changed = changed(job, &actuals, &follower, through)?;
        let sums = job.lake.snapshot(PortfolioForecast::TABLE)?;
        // No day that ended before a portfolio got its members has a forecast of them.
        let may_have_forecast = |subject: Subject, day: Span| match subject {
            Subject::Site(_) => true,
            Subject::Portfolio(portfolio) => {
                members::since(&sums, portfolio).is_some_and(|since| since < day.end())
            }
        };
        let is_changed = |subject: Subject, day: Span| {
            let is_regrouped = regrouped.iter().any(|one| one.id() == subject.id());
            let is_remeasured = subject.site_ids().iter().any(|id| changed.overlaps(id, day));
            (is_regrouped || is_remeasured || repriced.overlaps(&subject.market().id, day))
                && may_have_forecast(subject, day)
        };
        if !changed.is_empty() || !regrouped.is_empty() || !repriced.is_empty() {
            for (day, subjects) in days(job, Span::ALWAYS, |end| end <= through, is_changed)? {
                scores.add(&day, &subjects, Reuse::IfUnchanged)?;
            }
        }
    }

    let ended = days(job, scored_through.map_or(Span::ALWAYS, Span::since), |end| end <= now, |_, _| true)?;
    let mut through = now;
    for (index, (day, subjects)) in ended.iter().enumerate() {
        // Days of several markets may end at once, and the mark must not fall between them.
        let before = index.checked_sub(1).map(|index| ended[index].0.span.end());
        if let Some(before) =
            before.filter(|end| *end < day.span.end() && !is_replay && !scope.has_time_left())
        {
            through = before;
            break;
        }
        scores.add(day, subjects, Reuse::Never)?;
    }

    let has_news = !scores.region.is_empty() || !repriced.is_empty() || !follower.is_caught_up();
    if !has_news && marked.is_some_and(|marked| marked <= now) {
        return Ok(());
    }
    let mut write = table.write(job.lake, Lane::Jobs)?;
    follower.advance(&mut write, follower.head());
    write.mark(SCORED_THROUGH, through.timestamp_micros());
    if let Some(landed_at) = new_prices.iter().map(|price| price.landed_at).max() {
        write.mark(PRICES_THROUGH, landed_at.timestamp_micros());
    }
    scores.commit(write)
}

fn rebuild<R: Score>(job: &Job, span: Span) -> Result<()> {
    catch_up_portfolios(job)?;
    let (table, now) = (job.lake.table::<R>()?, job.clock.cut_off());
    // Those have all their rows made by the next pass.
    let regrouped = regrouped(job, &table);
    let is_wanted = |subject: Subject, day: Span| {
        span.overlaps(Span::instant(day.start())) && regrouped.iter().all(|one| one.id() != subject.id())
    };
    let mut scores = Scores::new(job, &table, &[]);
    for (day, subjects) in days(job, span, |end| end <= now, is_wanted)? {
        scores.add(&day, &subjects, Reuse::Never)?;
    }
    let mut write = table.write(job.lake, Lane::Jobs)?;
    // A rebuild up to the present covers what other programs did to the actuals. A repair of some days does not.
    if span.end() > now {
        let actuals = job.lake.snapshot(Actual::TABLE)?;
        let follower = Follower::new(&actuals, &table)?;
        follower.advance(&mut write, follower.accepting_history());
    }
    scores.commit(write)
}

/// Only `gold/actuals` is followed, so the portfolios' sums of it must not lag behind.
fn catch_up_portfolios(job: &Job) -> Result<()> {
    if job.config.portfolios.is_empty() {
        return Ok(());
    }
    let (sums, actuals) = (job.lake.snapshot(PortfolioActual::TABLE)?, job.lake.snapshot(Actual::TABLE)?);
    let is_current = Follower::new(&actuals, &sums)?.is_caught_up()
        && job.config.portfolios.iter().all(|portfolio| members::since(&sums, portfolio).is_some());
    if is_current { Ok(()) } else { portfolio_actuals::STEP.run(job, Scope::All) }
}

/// Those whose stored rows, if any, are of other sites than they have today.
fn regrouped<'a>(job: &Job<'a>, table: &Snapshot) -> Vec<Subject<'a>> {
    let is_regrouped = |subject: &Subject| match subject {
        Subject::Site(site) => members::was_portfolio(table, &site.id),
        Subject::Portfolio(portfolio) => members::since(table, portfolio).is_none(),
    };
    job.config.subjects().filter(is_regrouped).collect()
}

/// Where the actuals have changed, on the days that had ended by `through`.
fn changed(job: &Job, actuals: &Snapshot, follower: &Follower, through: Time) -> Result<Region> {
    let day_starts =
        job.config.markets().iter().map(|market| market.day_bounds(market.period_at(through).market_day).0);
    let (ended, mut changed) =
        (Span::new(Time::MIN_UTC, day_starts.max().unwrap_or(through)), Region::default());
    for filter in follower.unread(follower.head(), ended) {
        changed.extend(&actuals.region(&filter)?);
    }
    Ok(changed)
}

/// The market days in `span` that may have forecasts and actuals, in the order of their ends, each with its subjects.
fn days<'a>(
    job: &Job<'a>,
    span: Span,
    has_ended: impl Fn(Time) -> bool,
    is_wanted: impl Fn(Subject, Span) -> bool,
) -> Result<Vec<(Day<'a>, Vec<Subject<'a>>)>> {
    let published = job.lake.snapshot(Forecast::TABLE)?.span().map(|near| Span::since(near.start()));
    let measured = job.lake.snapshot(Actual::TABLE)?.span();
    let Some(span) = (|| span.intersect(published?)?.intersect(measured?))() else { return Ok(Vec::new()) };
    let mut days = BTreeMap::new();
    for market in job.config.markets() {
        let own: Vec<_> = job.config.subjects().filter(|subject| subject.market().id == market.id).collect();
        let all = market.period_at(span.start()).market_day.iter_days().map(|date| Day::new(market, date));
        for day in all.take_while(|day| day.span.start() < span.end()).filter(|day| has_ended(day.span.end()))
        {
            let wanted: Vec<_> =
                own.iter().copied().filter(|subject| is_wanted(*subject, day.span)).collect();
            if !wanted.is_empty() {
                days.insert((day.span.end(), &market.id), (day, wanted));
            }
        }
    }
    Ok(days.into_values().collect())
}

#[derive(Clone, Copy, PartialEq)]
enum Reuse {
    /// The stored scores stand if the day's actuals are what they were, as when only a loss was revised.
    IfUnchanged,
    Never,
}

/// What one commit replaces, and with what.
struct Scores<'a, R> {
    job: &'a Job<'a>,
    table: &'a Table<R>,
    /// They lose all their stored rows.
    regrouped: &'a [Subject<'a>],
    /// Read for the first day that is scored.
    publications: Option<Publications>,
    region: Region,
    rows: Vec<R>,
}

impl<'a, R: Score> Scores<'a, R> {
    fn new(job: &'a Job<'a>, table: &'a Table<R>, regrouped: &'a [Subject<'a>]) -> Self {
        let region = regrouped.iter().map(|subject| (subject.id(), Span::ALWAYS)).collect();
        Self { job, table, regrouped, publications: None, region, rows: Vec::new() }
    }

    fn add(&mut self, day: &Day, subjects: &[Subject], reuse: Reuse) -> Result<()> {
        self.job.check_stop()?;
        let place = |subject: &Subject| (subject.id().clone(), Span::instant(day.span.start()));
        let places: Region = subjects.iter().map(place).collect();
        let mut stored = self.table.read(&Filter::within(&places))?;
        stored.retain(|row| self.regrouped.iter().all(|subject| subject.id() != row.identity().0));
        let publications = match &mut self.publications {
            Some(read) => read,
            unread => unread.insert(Publications::read(self.job.lake)?),
        };
        self.rows.extend(day.score(self.job, publications, subjects, stored, reuse)?);
        self.region.extend(&places);
        Ok(())
    }

    fn commit(self, mut write: Write) -> Result<()> {
        write.replace(&self.region, &self.rows)?;
        for subject in self.regrouped {
            match subject {
                Subject::Site(site) => members::forget(&site.id, &mut write),
                Subject::Portfolio(portfolio) => members::note_for_all_rows(portfolio, &mut write),
            }
        }
        self.job.commit(write, self.rows.len())
    }
}
