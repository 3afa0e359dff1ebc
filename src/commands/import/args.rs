//! The kinds of import, and their flags.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use chrono::NaiveTime;
use gatecast_intake::{
    DateOrder, DecimalMark, Logger, Mapping, Profile, Signal, Stamp, UnreadableTime, WeatherField, Zone,
};
use gatecast_jobs::Config;
use gatecast_jobs::clock::wall_time;
use gatecast_jobs::config::{parse_time, source_name};
use gatecast_jobs::lake::{Text, Time};

use crate::Usage;

const OUTAGE_SIGNALS: &str = "Signals: site_id, asset_id, start, end, available_mw, available_kw, known_at, outage_id, kind, cancelled.";
const PRICE_SIGNALS: &str = "Signals: market_id, delivery_start, delivery_end, time, date, day_ahead_price, imbalance_price,
imbalance_long_price, imbalance_short_price, currency, known_at. Prices are per MWh, unless a header says otherwise.";
const PLAN_SIGNALS: &str =
    "Signals: site_id, delivery_start, delivery_end, time, date, power_mw or power_kw, known_at.
Export is positive, and charging negative.";

const FORECAST_SIGNALS: &str =
    "Signals: site_id or portfolio_id, issued_at, known_at, delivery_start, delivery_end, time, date;
one of mean_mw, mean_kw, energy_mwh, energy_kwh (per interval); and any of q01_mw to q99_mw (or _kw).
Output falls below q10 a tenth of the time.";
const TRADE_SIGNALS: &str =
    "Signals: portfolio_id, trade_id, traded_at, delivery_start, delivery_end, date, power_mw or power_kw,
side, price, currency, cancelled. A sale is positive, unless a side column says buy or sell.
A row with the same trade_id and a later traded_at amends or cancels a trade.";

fn telemetry_signals() -> String {
    let is_plain = |signal: &Signal| !matches!(signal, Signal::PowerKw | Signal::Available);
    let plain: Vec<_> = Signal::ALL.into_iter().filter(is_plain).map(Signal::name).collect();
    format!(
        "Signals: time, date, interval_start, interval_end, asset_id; one of power_w, power_kw, power_mw,
energy_wh, energy_kwh, energy_mwh (per interval), counter_wh, counter_kwh, counter_mwh (running total);
{},
available (0 to 1) or available_percent.
Where each asset has its own column, put {{asset}} in HEADER.
A historian's rows have tag, value, and perhaps unit and quality; HEADER is then a tag.",
        plain.join(", ")
    )
}

fn nwp_signals() -> String {
    format!(
        "Signals: site_id, model, init_at, available_at, valid_at or time, date, lead_hours,
wind_u_ms, wind_v_ms, wind_height_m, {},
and any name that starts with extra_.",
        WeatherField::ALL.map(WeatherField::name).join(", ")
    )
}

#[derive(clap::Subcommand)]
pub enum Import {
    /// Measured power and other signals
    #[command(after_help = telemetry_signals())]
    Telemetry {
        /// The asset, if no column names it
        #[arg(long, value_name = "ID")]
        asset: Option<String>,
        /// Which end of its interval a row's time marks
        #[arg(long, value_name = "start|end")]
        stamp: Option<Stamp>,
        /// The length of an interval [default: the usual distance between rows]
        #[arg(long, value_name = "N")]
        interval_minutes: Option<u16>,
        #[command(flatten)]
        logger: LoggerFlags,
        /// The power is a settlement meter's: it prevails over SCADA, and no quality flag removes it
        #[arg(long = "final")]
        is_final: bool,
        #[command(flatten)]
        source: Source,
    },
    /// Weather runs, from a table or GRIB2
    #[command(visible_alias = "weather", after_help = nwp_signals())]
    Nwp {
        /// The site, if no column names it
        #[arg(long, value_name = "ID")]
        site: Option<String>,
        /// The weather model, if no column names it
        #[arg(long, value_name = "NAME")]
        model: Option<String>,
        /// When the run began, if no column says
        #[arg(long, value_parser = parse_time, value_name = "TIME")]
        init_at: Option<Time>,
        /// How long after it begins a run reaches you, such as 6h
        #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
        available_after: Option<Duration>,
        /// The height of the wind values; for GRIB2, the level to prefer
        #[arg(long, value_name = "N")]
        wind_height_m: Option<f64>,
        /// Which end of the radiation's step a row's time marks
        #[arg(long, value_name = "start|end")]
        stamp: Option<Stamp>,
        /// The length of that step [default: the usual distance between rows]
        #[arg(long, value_name = "N")]
        interval_minutes: Option<u16>,
        #[command(flatten)]
        source: Source,
    },
    /// Planned outages and export limits
    #[command(after_help = OUTAGE_SIGNALS)]
    Outages {
        /// The site, if no column names it
        #[arg(long, value_name = "ID")]
        site: Option<String>,
        /// The asset, if no column names it
        #[arg(long, value_name = "ID")]
        asset: Option<String>,
        /// When the outages became known, if no column says
        #[arg(long, value_parser = time_or_now, value_name = "TIME|now")]
        known_at: Option<Time>,
        #[command(flatten)]
        source: Source,
    },
    /// Day-ahead and imbalance prices
    #[command(after_help = PRICE_SIGNALS)]
    Prices {
        /// The market, if no column names it and the config has several
        #[arg(long, value_name = "ID")]
        market: Option<String>,
        #[command(flatten)]
        deliveries: Deliveries,
        #[command(flatten)]
        source: Source,
    },
    /// What batteries are planned to do
    #[command(after_help = PLAN_SIGNALS)]
    Plans {
        /// The battery, if no column names it
        #[arg(long, value_name = "ID")]
        site: Option<String>,
        #[command(flatten)]
        deliveries: Deliveries,
        #[command(flatten)]
        source: Source,
    },
    /// Someone else's power forecasts
    #[command(after_help = FORECAST_SIGNALS)]
    Forecasts {
        /// Whose they are, such as the vendor's name
        #[arg(long = "source", value_parser = source_name, value_name = "NAME")]
        name: Text,
        /// The site, if no column names it
        #[arg(long, value_name = "ID")]
        site: Option<String>,
        /// The portfolio, if no column names it
        #[arg(long, value_name = "ID", conflicts_with = "site")]
        portfolio: Option<String>,
        /// When they were issued, if no column says
        #[arg(long, value_parser = time_or_now, value_name = "TIME|now")]
        issued_at: Option<Time>,
        /// Or: each was issued at this time on the market's clock, on the day before its delivery
        #[arg(long, value_parser = time_of_day, value_name = "HH:MM", conflicts_with = "issued_at")]
        issued_day_before: Option<NaiveTime>,
        /// How long after its issue a forecast reaches you, such as 20m
        #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
        available_after: Option<Duration>,
        #[command(flatten)]
        deliveries: Deliveries,
        #[command(flatten)]
        source: Source,
    },
    /// A portfolio's trades, with amendments and cancellations
    #[command(after_help = TRADE_SIGNALS)]
    Trades {
        /// The portfolio, if no column names it and the config has several
        #[arg(long, value_name = "ID")]
        portfolio: Option<String>,
        #[command(flatten)]
        source: Source,
    },
}

fn time_of_day(text: &str) -> Result<NaiveTime, &'static str> {
    text.trim().parse().map_err(|_| "allowed: a time of day, such as 09:00")
}

/// The same command line then stands for another time whenever it is run.
fn time_or_now(text: &str) -> Result<Time, UnreadableTime> {
    if text.trim().eq_ignore_ascii_case("now") { Ok(wall_time()) } else { parse_time(text) }
}

#[derive(clap::Args)]
pub struct LoggerFlags {
    /// The meter counts export as negative
    #[arg(long)]
    flip_sign: bool,
    /// What the logger writes for no value, besides codes such as -999; none turns those off; repeatable
    #[arg(long, allow_hyphen_values = true, value_name = "CODE")]
    no_value: Vec<String>,
    /// A value of the quality column that is good, so that all others are gaps; repeatable
    #[arg(long, value_name = "VALUE")]
    good_quality: Vec<String>,
    /// Rows are samples: each holds until the next, for at most this long, such as 15m
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    hold: Option<Duration>,
}

impl LoggerFlags {
    pub(super) fn set_in(self, logger: &mut Logger) {
        (logger.flip_sign, logger.hold) = (self.flip_sign, self.hold);
        (logger.no_value, logger.good_quality) = (self.no_value, self.good_quality);
    }
}

#[derive(clap::Args)]
pub struct Deliveries {
    /// Which end of its interval a row's time marks
    #[arg(long, value_name = "start|end")]
    stamp: Option<Stamp>,
    /// The length of an interval [default: the usual distance between rows]
    #[arg(long, value_name = "N")]
    interval_minutes: Option<u16>,
    /// When the rows became known, if no column says
    #[arg(long, value_parser = time_or_now, value_name = "TIME|now")]
    known_at: Option<Time>,
}

impl Deliveries {
    pub(super) fn mapping(self) -> Mapping {
        let Self { stamp, interval_minutes, known_at } = self;
        Mapping { stamp, interval_minutes, known_at, ..Mapping::default() }
    }
}

#[derive(clap::Args)]
pub struct Source {
    /// CSV, Parquet, JSON, workbooks or meter files; folders or archives of them; or - for standard input
    #[arg(required = true, value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,
    /// Which column holds a signal, by its name or number; repeatable
    #[arg(long, value_parser = pair, value_name = "SIGNAL=HEADER")]
    column: Vec<(String, String)>,
    /// What the file calls an asset, site, portfolio or market; repeatable
    #[arg(long, value_parser = pair, value_name = "NAME=ID")]
    alias: Vec<(String, String)>,
    /// The zone of times without an offset: UTC, Europe/Berlin, or +01:00 for a clock that never changes
    #[arg(long, allow_hyphen_values = true, value_name = "TZ")]
    timezone: Option<Zone>,
    /// The file's offsets are wrong: read its digits in --timezone
    #[arg(long)]
    ignore_offsets: bool,
    /// How to read 01/02/2024, if no date in the file shows it
    #[arg(long, value_name = "dmy|mdy|ymd")]
    date_order: Option<DateOrder>,
    /// How to read 1.234, if no number in the file shows it
    #[arg(long, value_name = "point|comma")]
    decimal: Option<DecimalMark>,
    /// Such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The units in --column are right, whatever the file states or its values look like
    #[arg(long)]
    trust_units: bool,
    /// Take these settings from an [[import_profile]] in the config; flags override it
    #[arg(long, value_name = "ID")]
    profile: Option<String>,
    /// Show what was understood, and land nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Land a file that has landed before, so that its values prevail again
    #[arg(long)]
    pub(super) again: bool,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(left, right)| (left.trim().to_owned(), right.trim().to_owned()));
    pair.filter(|(left, right)| !left.is_empty() && !right.is_empty())
        .ok_or("it needs a name on each side of =")
}

impl Source {
    pub(super) fn profile(&self, mut flags: Profile, config: &Config) -> Result<Profile, Usage> {
        flags.mapping = Mapping {
            columns: once_each("--column", &self.column)?,
            aliases: once_each("--alias", &self.alias)?,
            timezone: self.timezone,
            ignore_offsets: self.ignore_offsets,
            date_order: self.date_order,
            decimal: self.decimal,
            encoding: self.encoding.clone(),
            trust_units: self.trust_units,
            ..flags.mapping
        };
        let profile = self.profile.as_deref().map(|id| config.profile(id)).transpose();
        let profile = profile.map_err(|problem| Usage(format!("--profile {problem}")))?;
        let profile = profile.cloned().unwrap_or_default().merged(flags);
        let by_flag = |(key, message): (&str, String)| {
            let flag = match key {
                "aliases" => "alias",
                key => &key.replace('_', "-"),
            };
            format!("--{flag} {message}")
        };
        let problems = config.problems_of(&profile);
        if problems.is_empty() {
            return Ok(profile);
        }
        Err(Usage(problems.into_iter().map(by_flag).collect::<Vec<_>>().join("\n")))
    }
}

fn once_each(flag: &str, pairs: &[(String, String)]) -> Result<BTreeMap<String, String>, Usage> {
    let mut map = BTreeMap::new();
    match pairs.iter().find(|(name, value)| map.insert(name.clone(), value.clone()).is_some()) {
        Some((name, _)) => Err(Usage(format!("{flag} gives {name:?} twice"))),
        None => Ok(map),
    }
}
