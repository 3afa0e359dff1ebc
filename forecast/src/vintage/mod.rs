//! What a forecast is made from, and what it holds.

pub(crate) mod distribution;
pub(crate) mod energy;

use chrono::{DateTime, Utc};

use self::energy::{DayEnergy, Earlier, Persistence};
use crate::announced::Announced;
use crate::base::row::BaseRow;
use crate::cause::Cause;
use crate::detailed_site::DetailedSite;
use crate::error_record::HourError;
use crate::market::{Market, Period};
use crate::measure::reading::Output;
use crate::outage::Outage;
use crate::planned::rules::Circumstances;
use crate::references::Guidance;

/// What a forecast was made from, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    Corrected,
    NwpOnly,
    PersistenceOnly,
    Climatology,
}

impl Basis {
    pub const ALL: [Self; 4] = [Self::Corrected, Self::NwpOnly, Self::PersistenceOnly, Self::Climatology];

    pub(crate) fn of(has_weather: bool, has_telemetry: bool) -> Self {
        match (has_weather, has_telemetry) {
            (true, true) => Self::Corrected,
            (true, false) => Self::NwpOnly,
            (false, true) => Self::PersistenceOnly,
            (false, false) => Self::Climatology,
        }
    }

    pub(crate) fn has_weather(self) -> bool {
        matches!(self, Self::Corrected | Self::NwpOnly)
    }

    pub(crate) fn has_telemetry(self) -> bool {
        matches!(self, Self::Corrected | Self::PersistenceOnly)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Corrected => "corrected",
            Self::NwpOnly => "nwp_only",
            Self::PersistenceOnly => "persistence_only",
            Self::Climatology => "climatology",
        }
    }
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inputs<'a> {
    /// At least those of the site's `output_history`. Those not yet known are ignored.
    pub outputs: &'a [Output],
    /// The newest base vintage as of the issue time, sorted; empty if there is none.
    pub base: &'a [BaseRow],
    /// Every notice, in any order.
    pub outages: &'a [Outage],
    pub circumstances: Circumstances<'a>,
    /// A battery's, in MW.
    pub plan: &'a [Announced],
    /// For a site that is not live.
    pub guidance: Option<Guidance>,
}

impl<'a> Inputs<'a> {
    pub fn new(outputs: &'a [Output], base: &'a [BaseRow], outages: &'a [Outage]) -> Self {
        Self { outputs, base, outages, ..Self::default() }
    }
}

/// A [`Vintage`], what holds the plant back in each of its rows, and each day's energy.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    pub vintage: Vintage,
    /// One for each row.
    pub details: Vec<RowDetail>,
    /// Each market day that the rows reach the end of.
    pub days: Vec<DayEnergy>,
    /// Of a live site, for those that it is a reference of.
    pub latest_error: Option<HourError>,
    /// Kept only where a shared connection may yet change the days.
    pub(crate) earlier: Vec<Earlier>,
    pub(crate) persistence: Persistence,
}

impl Forecast {
    /// With no days.
    pub(crate) fn new(vintage: Vintage, details: Vec<RowDetail>) -> Self {
        let (days, earlier) = (Vec::new(), Vec::new());
        Self { vintage, details, days, latest_error: None, earlier, persistence: Persistence::default() }
    }

    pub(crate) fn with_days(
        self,
        site: &DetailedSite,
        market: &Market,
        earlier: Vec<Earlier>,
        persistence: Persistence,
    ) -> Self {
        let mut forecast = Self { earlier, persistence, ..self };
        forecast.sum_days(market);
        if site.connection_limit_mw.is_none() {
            forecast.earlier = Vec::new();
        }
        forecast
    }

    /// Only the rows of some periods, and the days of those.
    #[must_use]
    pub fn only(&self, is_kept: impl Fn(&Period) -> bool) -> Self {
        let rows = self.vintage.rows.iter().copied().zip(self.details.iter().copied());
        let (rows, details): (Vec<_>, _) = rows.filter(|(row, _)| is_kept(&row.period)).unzip();
        let has_rows = |day: &&DayEnergy| rows.iter().any(|row| row.period.market_day == day.market_day);
        let days = self.days.iter().filter(has_rows).copied().collect();
        Self { days, ..Self::new(Vintage { rows, ..self.vintage }, details) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RowDetail {
    /// The mean with no restriction.
    pub potential_mw: f64,
    /// The restriction that is expected to take most of it.
    pub restriction: Option<Cause>,
    pub cut_out_chance: f64,
    /// The share of capacity with fresh telemetry.
    pub live_share: f64,
    /// The share of capacity that lacks weather, or whose telemetry is later than its delay allows.
    pub degraded_share: f64,
    /// Zero, or less by what batteries can take.
    pub least_mw: f64,
    /// What other sources' forecasts added to the mean.
    pub blend_mw: f64,
    /// What rules with a price are expected to take from the mean.
    pub price_loss_mw: f64,
    /// What overrides added to the mean.
    pub override_mw: f64,
    /// What is missing from the available power for a cause that nobody has announced, such as a stop.
    pub unannounced_mw: f64,
}

/// One site's forecast as issued at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Vintage {
    pub issued_at: DateTime<Utc>,
    /// The end of the newest output of the last [`crate::HISTORY`], however stale.
    pub telemetry_through: Option<DateTime<Utc>>,
    /// Consecutive periods, from the one that contains `issued_at`.
    pub rows: Vec<ForecastRow>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ForecastRow {
    pub period: Period,
    /// Expected export, after outages and limits.
    pub mean_mw: f64,
    /// At [`crate::QUANTILES`], in order, from zero to `available_mw`. A battery can make them negative.
    pub quantiles_mw: [f64; 7],
    /// The weather-only potential of the whole plant; climatology where there is no weather.
    pub base_mw: f64,
    /// The two corrections to `base_mw`. Availability and clipping come after them.
    pub bias_mw: f64,
    pub persistence_mw: f64,
    /// The most that can be exported.
    pub available_mw: f64,
    pub basis: Basis,
    pub nwp_init_at: Option<DateTime<Utc>>,
}

impl ForecastRow {
    pub fn energy_mwh(&self) -> f64 {
        self.mean_mw * self.period.hours()
    }
}
