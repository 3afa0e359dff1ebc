//! Replays history through the functions that a live run calls, refitting as it goes.

use std::borrow::Cow;

use chrono::{DateTime, TimeDelta, Utc};

use crate::base::BaseForecaster;
use crate::base::row::BaseRow;
use crate::correction::target::BASELINE_MARGIN;
use crate::market::Market;
use crate::model::Model;
use crate::scoring::scorecard::Scorecard;
use crate::site::Site;
use crate::time::{CORRECTION_HORIZON, WEATHER_REACH};
use crate::train::data::History;
use crate::train::{Surroundings, Training, train};
use crate::vintage::{Forecast, Inputs, forecast};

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

/// Issues a forecast at each of [`BacktestOptions::issue_times`] from what was known then, and scores it.
///
/// `sink` gets each vintage, and when its model was trained (`None` for the one at the start). An error
/// from it ends the backtest.
pub fn backtest<E>(
    site: &Site,
    market: &Market,
    history: &History,
    surroundings: &Surroundings,
    options: &BacktestOptions,
    sink: impl FnMut(&Forecast, Option<DateTime<Utc>>) -> Result<(), E>,
) -> Result<Scorecard, E> {
    replay(site, market, history, surroundings, options, |row| row, sink)
}

/// `stored` gives what a live run would keep of a row of the base.
pub(crate) fn replay<E>(
    site: &Site,
    market: &Market,
    history: &History,
    surroundings: &Surroundings,
    options: &BacktestOptions,
    stored: fn(BaseRow) -> BaseRow,
    mut sink: impl FnMut(&Forecast, Option<DateTime<Utc>>) -> Result<(), E>,
) -> Result<Scorecard, E> {
    let horizon = options.horizon.min(WEATHER_REACH);
    let forecaster = BaseForecaster::new(
        site,
        market,
        history.runs,
        &surroundings.weather,
        options.from - WEATHER_REACH,
        options.to,
    );
    let arrivals = forecaster.arrivals();
    let mut model = options.model.map_or_else(|| Cow::Owned(Model::default()), Cow::Borrowed);
    let (mut trained_at, mut next_refit) = (None, options.from);
    let (mut base, mut base_arrivals) = (Vec::new(), None);
    let mut scorecard = Scorecard::default();

    for issued_at in options.issue_times(market) {
        if let Some(refit_every) = options.refit_every.filter(|_| issued_at >= next_refit) {
            let incumbent = (trained_at.is_some() || options.model.is_some()).then_some(&*model);
            if let Training::Fitted { model: fitted, .. } =
                train(site, market, history, surroundings, issued_at, incumbent)
            {
                (model, trained_at, base_arrivals) = (Cow::Owned(*fitted), Some(issued_at), None);
            }
            // Each new day matters most while history is short, so refit sooner then.
            let age = history.outputs.first().map_or(TimeDelta::zero(), |first| issued_at - first.start);
            next_refit = issued_at + refit_every.min((age / 2).max(TimeDelta::days(1)));
        }
        let arrived = arrivals.partition_point(|arrival| *arrival <= issued_at);
        if arrived > 0 && base_arrivals.replace(arrived) != Some(arrived) {
            let last_issue = arrivals.get(arrived).copied().unwrap_or(options.to);
            let until = (last_issue + horizon + BASELINE_MARGIN).min(arrivals[arrived - 1] + WEATHER_REACH);
            let vintage = forecaster.vintage(arrivals[arrived - 1], until, Some(&model.base));
            base = vintage.into_iter().map(stored).collect();
        }
        let inputs = Inputs::new(history.outputs, &base, history.outages);
        let issued = forecast(site, market, issued_at, &inputs, &model.correction, Some(horizon));
        scorecard.add(site, &issued.vintage, history.outputs);
        sink(&issued, trained_at)?;
    }
    Ok(scorecard)
}
