//! The parts of a backtest: when it issues, when it trains again, and which base stands at each issue.

use chrono::{DateTime, TimeDelta, Utc};

use crate::base::BaseForecaster;
use crate::base::model::BaseModel;
use crate::base::row::BaseRow;
use crate::correction::target::BASELINE_MARGIN;
use crate::detailed_site::DetailedSite;
use crate::market::Market;
use crate::model::Model;
use crate::time::{CORRECTION_HORIZON, WEATHER_REACH};
use crate::train::data::History;
use crate::train::{Surroundings, Training, train};
use crate::weather::fields::WeatherRun;
use crate::weather::further::FurtherRun;

#[derive(Clone, Copy, Debug)]
pub struct BacktestOptions<'a> {
    /// Forecasts are issued from `from` up to, and not at, `to`.
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub horizon: TimeDelta,
    /// The time between issues, at least a minute. `None` issues at every period boundary.
    pub every: Option<TimeDelta>,
    /// The time between refits, from the first issue on; shorter while history is. `None` never trains.
    pub refit_every: Option<TimeDelta>,
    /// The model in use at the start. `None` is physics.
    pub model: Option<&'a Model>,
}

impl BacktestOptions<'_> {
    const DEFAULT_REFIT: TimeDelta = TimeDelta::days(10);

    pub fn new(from: DateTime<Utc>, to: DateTime<Utc>) -> Self {
        let refit_every = Some(Self::DEFAULT_REFIT);
        Self { from, to, horizon: CORRECTION_HORIZON, every: None, refit_every, model: None }
    }

    /// The sink is called once for each of these, so their count is a progress bar's length.
    pub fn issue_times<'a>(&self, market: &'a Market) -> impl Iterator<Item = DateTime<Utc>> + use<'a> {
        let Self { from, to, every, .. } = *self;
        let times: Box<dyn Iterator<Item = _>> = match every.map(|every| every.max(TimeDelta::minutes(1))) {
            Some(every) => Box::new(std::iter::successors(Some(from), move |t| t.checked_add_signed(every))),
            None => {
                Box::new(market.periods_from(from).map(|period| period.start).filter(move |t| *t >= from))
            }
        };
        times.take_while(move |time| *time < to)
    }
}

/// When a backtest trains a site again.
pub struct Refits {
    every: TimeDelta,
    next: DateTime<Utc>,
}

impl Default for Refits {
    fn default() -> Self {
        Self::every(BacktestOptions::DEFAULT_REFIT)
    }
}

impl Refits {
    pub(crate) fn every(every: TimeDelta) -> Self {
        Self { every, next: DateTime::<Utc>::MIN_UTC }
    }

    /// The new model, if a refit is due at `issued_at` and is no worse than `incumbent`. Times are given in order.
    pub fn at(
        &mut self,
        site: &DetailedSite,
        market: &Market,
        history: &History,
        surroundings: &Surroundings,
        issued_at: DateTime<Utc>,
        incumbent: Option<&Model>,
    ) -> Option<Model> {
        if issued_at < self.next || site.is_battery {
            return None;
        }
        // Each new day matters most while history is short, so refit sooner then.
        let age = history.outputs.first().map_or(TimeDelta::zero(), |first| issued_at - first.start);
        self.next = issued_at + self.every.min((age / 2).max(TimeDelta::days(1)));
        match train(site, market, history, surroundings, issued_at, incumbent) {
            Training::Fitted { model, .. } => Some(*model),
            Training::Worse { .. } | Training::TooLittleHistory { .. } => None,
        }
    }
}

/// The base vintages that forecasts issued over a stretch of time would have corrected.
pub struct BaseReplay<'a> {
    forecaster: BaseForecaster<'a>,
    arrivals: Vec<DateTime<Utc>>,
    to: DateTime<Utc>,
    horizon: TimeDelta,
    /// How many runs had arrived for the last vintage that was made.
    arrived: usize,
}

impl<'a> BaseReplay<'a> {
    /// For issues from the first of `times` to the second, which reach `horizon` ahead at most.
    pub fn new(
        site: &'a DetailedSite,
        market: &'a Market,
        runs: &'a [WeatherRun],
        further: &[&'a FurtherRun],
        (from, to): (DateTime<Utc>, DateTime<Utc>),
        horizon: TimeDelta,
    ) -> Self {
        let forecaster = BaseForecaster::new(site, market, runs, further, from - WEATHER_REACH, to);
        Self {
            arrivals: forecaster.arrivals(),
            forecaster,
            to,
            horizon: horizon.min(WEATHER_REACH),
            arrived: 0,
        }
    }

    /// The vintage for `issued_at`, unless the last one still stands. Times are given in order.
    pub fn at(
        &mut self,
        issued_at: DateTime<Utc>,
        model: &BaseModel,
        is_new_model: bool,
    ) -> Option<Vec<BaseRow>> {
        let arrived = self.arrivals.partition_point(|arrival| *arrival <= issued_at);
        if std::mem::replace(&mut self.arrived, arrived) == arrived && !is_new_model {
            return None;
        }
        let as_of = *self.arrivals[..arrived].last()?;
        let last_issue = self.arrivals.get(arrived).copied().unwrap_or(self.to);
        let until = (last_issue + self.horizon + BASELINE_MARGIN).min(as_of + WEATHER_REACH);
        Some(self.forecaster.vintage(as_of, until, Some(model)))
    }
}
