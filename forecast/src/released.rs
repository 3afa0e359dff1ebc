//! The functions of the crate's root. They call those of [`crate::detailed`] with the weather's main fields alone.

use chrono::{DateTime, TimeDelta, Utc};

use crate::backtest::{self, BacktestOptions};
use crate::base::model::BaseModel;
use crate::base::row::{BasePeriod, BaseRow};
use crate::correction::Correction;
use crate::market::Market;
use crate::measure::reading::Output;
use crate::model::Model;
use crate::outage::Outage;
use crate::scoring::scorecard::Scorecard;
use crate::site::Site;
use crate::train::data::History;
use crate::train::{self, Surroundings, Training};
use crate::vintage::{self, Vintage};
use crate::weather::fields::WeatherRun;

#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<'a> {
    /// At least the last [`crate::HISTORY`]. Older ones, and those not yet known, are ignored.
    pub outputs: &'a [Output],
    /// The newest base vintage as of the issue time, sorted; empty if there is none.
    pub base: &'a [BasePeriod],
    /// Every notice, in any order.
    pub outages: &'a [Outage],
}

/// See [`crate::detailed::base_forecast`].
pub fn base_forecast(
    site: &Site,
    market: &Market,
    runs: &[WeatherRun],
    as_of: DateTime<Utc>,
    model: Option<&BaseModel>,
) -> Vec<BasePeriod> {
    let rows = crate::base::base_forecast(site, market, runs, &[], as_of, model);
    rows.into_iter().map(|row| row.period).collect()
}

/// See [`crate::detailed::forecast`]. A [`BasePeriod`] does not tell of storms, snow or ice, so prefer that.
pub fn forecast(
    site: &Site,
    market: &Market,
    issued_at: DateTime<Utc>,
    inputs: &Inputs,
    correction: &Correction,
    horizon: Option<TimeDelta>,
) -> Vintage {
    let base: Vec<_> = inputs.base.iter().cloned().map(BaseRow::from).collect();
    let inputs = vintage::Inputs::new(inputs.outputs, &base, inputs.outages);
    vintage::forecast(site, market, issued_at, &inputs, correction, horizon).vintage
}

/// See [`crate::detailed::train`].
pub fn train(
    site: &Site,
    market: &Market,
    history: &History,
    now: DateTime<Utc>,
    incumbent: Option<&Model>,
) -> Training {
    train::train(site, market, history, &Surroundings::default(), now, incumbent)
}

/// See [`crate::detailed::backtest`]. It gives the numbers of [`base_forecast`] and [`forecast`].
pub fn backtest<E>(
    site: &Site,
    market: &Market,
    history: &History,
    options: &BacktestOptions,
    mut sink: impl FnMut(&Vintage, Option<DateTime<Utc>>) -> Result<(), E>,
) -> Result<Scorecard, E> {
    let (alone, period_only) = (Surroundings::default(), |row: BaseRow| row.period.into());
    backtest::replay(site, market, history, &alone, options, period_only, |issued, at| {
        sink(&issued.vintage, at)
    })
}
