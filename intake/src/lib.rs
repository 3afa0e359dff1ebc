//! Telemetry, weather, outages, prices, plans, forecasts and trades from users' files and weather services, as typed records.
//!
//! | To read | Call |
//! |---|---|
//! | telemetry | [`TelemetryFiles::read_measurements`] |
//! | weather, from a table or one GRIB2 file | [`read_weather`] |
//! | a weather run in many GRIB2 files | [`grib::read_steps`], [`grib::watch_steps`] |
//! | weather from Open-Meteo | [`open_meteo::Client`] |
//! | outages and export limits | [`read_outages`] |
//! | day-ahead and imbalance prices | [`read_prices`] |
//! | batteries' plans | [`read_plans`] |
//! | others' power forecasts | [`read_forecasts`] |
//! | trades | [`read_trades`] |
//!
//! A table is CSV, Parquet, JSON or a workbook, plain or packed. Readers stream into a [`Sink`] in bounded memory. A row that cannot be read goes to
//! [`Sink::bad_row`], and the rest go on. What is ambiguous stops the read with an [`Error`] that names
//! the flag that settles it. **That can happen at the end of the file**, so stage what the sink
//! gets, and commit only on `Ok`. Records come in the file's order, repeats included.
//!
//! [`read_telemetry`], [`read_nwp`] and the other functions that give [`Telemetry`] or [`Weather`] read the same
//! files, but give only the first release's signals and fields.
//!
//! An import is identified by the file's bytes and the [`Mapping`] as JSON.
//!
//! ```no_run
//! # use gatecast_intake::*;
//! let assets = KnownAssets::from([("T1".to_owned(), 2050.0)]);
//! let mut rows = Collected::default();
//! let mapping = Mapping::default();
//! let summary = TelemetryFiles::new(&mapping, &assets, &[]).read_measurements("t1.csv".as_ref(), &mut rows)?;
//! println!("{summary}");
//! # Ok::<(), Error>(())
//! ```

mod archive;
mod around;
mod cancelled;
mod deliveries;
mod error;
mod extras;
mod feed;
#[doc(hidden)]
pub mod feeds;
mod forecasts;
pub mod grib;
mod ids;
mod intervals;
mod left_out;
mod mapping;
mod nwp;
pub mod open_meteo;
mod outages;
mod plans;
mod prices;
mod profile;
mod record;
mod released;
pub mod shift;
mod summary;
mod table;
mod telemetry;
mod time;
mod trades;
mod weather_field;
mod weather_section;
mod wind;

#[doc(hidden)]
pub use archive::{container_of, copy_content, files_in, is_hidden};
pub use error::{Cause, Error};
pub use extras::Extras;
pub use feed::{ArchiveRequest, FeedReport, Landed, LandedSince, RunSink, WeatherConfig};
pub use forecasts::{ForecastSubject, PowerForecast, read_forecasts};
pub use gatecast_files::number::DecimalMark;
/// The first release's name for [`gatecast_forecast::PlantKind`].
pub use gatecast_forecast::PlantKind as SiteKind;
pub use gatecast_wire::signals::Signal;
pub use mapping::{DateOrder, Mapping, Stamp, UnknownZone, Zone};
pub use nwp::{has_further_weather, read_weather};
pub use outages::read_outages;
pub use plans::{PlannedPower, read_plans};
pub use prices::{KnownMarkets, Price, read_prices};
pub use profile::{Logger, Profile};
pub use record::{
    BadRow, Collected, KnownAssets, Measurement, Outage, OutageKind, Plant, Progress, SignalValues, Sink,
    SinkError, SiteLocation, WeatherStep,
};
pub use released::{Telemetry, Values, Weather, read_nwp, read_telemetry};
pub use summary::Summary;
pub use telemetry::TelemetryFiles;
pub use time::{OPEN_END, UnreadableTime, parse_time};
#[doc(hidden)]
pub use trades::LONGEST_DELIVERY_DAYS;
pub use trades::{Trade, TradedPortfolio, read_trades};
pub use weather_field::{WeatherField, WeatherValues};
pub use weather_section::{FurtherWeather, WeatherSection};
