//! The functions of the crate's root. They call those of [`crate::detailed`] with the weather's main fields alone.

use std::borrow::Cow;

use chrono::{DateTime, TimeDelta, Utc};

use crate::backtest::{BacktestOptions, BaseReplay, Refits};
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
    let rows = crate::base::base_forecast(&site.clone().into(), market, runs, &[], as_of, model);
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
    crate::issue::forecast(&site.clone().into(), market, issued_at, &inputs, correction, horizon).vintage
}

/// See [`crate::detailed::train`].
pub fn train(
    site: &Site,
    market: &Market,
    history: &History,
    now: DateTime<Utc>,
    incumbent: Option<&Model>,
) -> Training {
    train::train(&site.clone().into(), market, history, &Surroundings::default(), now, incumbent)
}

/// Issues a forecast at each of [`BacktestOptions::issue_times`] from what was known then, and scores it. It gives the
/// numbers of [`base_forecast`] and [`forecast`].
///
/// `sink` gets each vintage, and when its model was trained (`None` for the one at the start). An error
/// from it ends the backtest.
pub fn backtest<E>(
    site: &Site,
    market: &Market,
    history: &History,
    options: &BacktestOptions,
    mut sink: impl FnMut(&Vintage, Option<DateTime<Utc>>) -> Result<(), E>,
) -> Result<Scorecard, E> {
    let (site, alone) = (site.clone().into(), Surroundings::default());
    let mut refits = options.refit_every.map(Refits::every);
    let mut bases =
        BaseReplay::new(&site, market, history.runs, &[], (options.from, options.to), options.horizon);
    let (mut model, untrained) = (options.model.map(Cow::Borrowed), Model::default());
    let (mut base, mut trained_at, mut scorecard) = (Vec::new(), None, Scorecard::default());
    for issued_at in options.issue_times(market) {
        let refit =
            |refits: &mut Refits| refits.at(&site, market, history, &alone, issued_at, model.as_deref());
        if let Some(fitted) = refits.as_mut().and_then(refit) {
            (model, trained_at) = (Some(Cow::Owned(fitted)), Some(issued_at));
        }
        let model = model.as_deref().unwrap_or(&untrained);
        if let Some(rows) = bases.at(issued_at, &model.base, trained_at == Some(issued_at)) {
            base = rows.into_iter().map(|row| BaseRow::from(row.period)).collect();
        }
        let inputs = vintage::Inputs::new(history.outputs, &base, history.outages);
        let issued = crate::issue::forecast(
            &site,
            market,
            issued_at,
            &inputs,
            &model.correction,
            Some(options.horizon),
        );
        scorecard.add(&site, &issued.vintage, history.outputs);
        sink(&issued.vintage, trained_at)?;
    }
    Ok(scorecard)
}
