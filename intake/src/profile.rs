//! An `[[import_profile]]`: a [`Mapping`], and the settings that came after the first release.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, NaiveTime, Utc};
use serde::{Deserialize, Deserializer};

use crate::{
    DateOrder, DecimalMark, KnownAssets, KnownMarkets, Mapping, Stamp, Zone, ids::Ids, mapping::instant,
};

/// All the import flags. [`Mapping`] is public in full, and so can gain no field.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(from = "Keys")]
#[non_exhaustive]
pub struct Profile {
    pub mapping: Mapping,
    /// The market of prices, if no column names it.
    pub market: Option<String>,
    /// Power is from a settlement meter, and prevails over any other.
    pub is_final: bool,
    /// The portfolio of forecasts or trades, if no column names it.
    pub portfolio: Option<String>,
    /// Each forecast was issued at this time on the market's clock, on the day before its delivery.
    pub issued_day_before: Option<NaiveTime>,
    pub logger: Logger,
}

/// What a logger or historian means by its telemetry, where its files do not say.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Logger {
    /// Export is negative.
    pub flip_sign: bool,
    /// Its codes for no value, besides the usual ones. `none` turns those off.
    pub no_value: Vec<String>,
    /// The values of a quality column that are good. Any other makes a gap.
    pub good_quality: Vec<String>,
    /// Rows are samples, and each holds until the next one, for at most this long.
    pub hold: Option<Duration>,
}

impl Logger {
    /// As flags, by which an import is identified. Empty if nothing is set.
    pub fn as_flags(&self) -> String {
        let Self { flip_sign, no_value, good_quality, hold } = self;
        let flags = (flip_sign.then(|| " --flip-sign".to_owned()).into_iter())
            .chain(no_value.iter().map(|code| format!(" --no-value {code}")))
            .chain(good_quality.iter().map(|word| format!(" --good-quality {word}")))
            .chain(hold.map(|hold| format!(" --hold {}s", hold.as_secs())));
        flags.collect()
    }

    fn merged(self, flags: Self) -> Self {
        let either = |own, flags: Vec<String>| if flags.is_empty() { own } else { flags };
        Self {
            flip_sign: flags.flip_sign || self.flip_sign,
            no_value: either(self.no_value, flags.no_value),
            good_quality: either(self.good_quality, flags.good_quality),
            hold: flags.hold.or(self.hold),
        }
    }
}

impl Profile {
    pub fn new(mapping: Mapping, market: Option<String>, is_final: bool) -> Self {
        Self { mapping, market, is_final, ..Self::default() }
    }

    /// This profile, with whatever `flags` sets in place of its own values.
    #[must_use]
    pub fn merged(self, flags: Self) -> Self {
        Self {
            mapping: self.mapping.merged(flags.mapping),
            market: flags.market.or(self.market),
            is_final: flags.is_final || self.is_final,
            portfolio: flags.portfolio.or(self.portfolio),
            issued_day_before: flags.issued_day_before.or(self.issued_day_before),
            logger: self.logger.merged(flags.logger),
        }
    }

    /// What is wrong whatever the file, as keys and messages.
    pub fn problems(
        &self,
        site_ids: &[&str],
        portfolio_ids: &[&str],
        assets: &KnownAssets,
        markets: &KnownMarkets,
    ) -> Vec<(&'static str, String)> {
        let market_ids = Vec::from_iter(markets.keys().map(String::as_str));
        let mut problems =
            self.mapping.problems_among(site_ids, assets, &[&market_ids, portfolio_ids].concat());
        for (key, given, kind, ids) in [
            ("market", &self.market, "a market", &*market_ids),
            ("portfolio", &self.portfolio, "a portfolio", portfolio_ids),
        ] {
            let unknown = given
                .as_deref()
                .and_then(|id| Ids::new(kind, ids.iter().copied(), &self.mapping).find(id).err());
            problems.extend(unknown.map(|cause| (key, cause.to_string())));
        }
        if let Some(hold) = self.logger.hold.filter(|hold| !(1..=86_400).contains(&hold.as_secs())) {
            problems.push(("hold", format!("is {hold:?}; allowed: 1s to 24h")));
        }
        problems
    }
}

/// Listed in full, since with `serde(flatten)` an unknown key's error would not say which are allowed.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    id: String,
    columns: BTreeMap<String, String>,
    aliases: BTreeMap<String, String>,
    asset: Option<String>,
    site: Option<String>,
    timezone: Option<Zone>,
    ignore_offsets: bool,
    stamp: Option<Stamp>,
    interval_minutes: Option<u16>,
    date_order: Option<DateOrder>,
    decimal: Option<DecimalMark>,
    encoding: Option<String>,
    trust_units: bool,
    model: Option<String>,
    #[serde(deserialize_with = "instant")]
    init_at: Option<DateTime<Utc>>,
    #[serde(with = "humantime_serde")]
    available_after: Option<Duration>,
    wind_height_m: Option<f64>,
    #[serde(deserialize_with = "instant")]
    known_at: Option<DateTime<Utc>>,
    market: Option<String>,
    #[serde(rename = "final")]
    is_final: bool,
    portfolio: Option<String>,
    #[serde(deserialize_with = "time_of_day")]
    issued_day_before: Option<NaiveTime>,
    flip_sign: bool,
    no_value: Vec<Code>,
    good_quality: Vec<Code>,
    #[serde(with = "humantime_serde")]
    hold: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "allowed: a number, or text in quotes")]
enum Code {
    Number(f64),
    Text(String),
}

fn texts(codes: Vec<Code>) -> Vec<String> {
    let text = |code| match code {
        Code::Number(number) => number.to_string(),
        Code::Text(text) => text,
    };
    codes.into_iter().map(text).collect()
}

fn time_of_day<'de, D: Deserializer<'de>>(input: D) -> Result<Option<NaiveTime>, D::Error> {
    let text = gatecast_files::config::deserialize_quoted_or_bare(input)?;
    let wrong =
        |_| serde::de::Error::custom(format!("is {text:?}; allowed: a time of day such as \"09:00\""));
    text.trim().parse().map(Some).map_err(wrong)
}

impl From<Keys> for Profile {
    fn from(keys: Keys) -> Self {
        let mapping = Mapping {
            id: keys.id,
            columns: keys.columns,
            aliases: keys.aliases,
            asset: keys.asset,
            site: keys.site,
            timezone: keys.timezone,
            ignore_offsets: keys.ignore_offsets,
            stamp: keys.stamp,
            interval_minutes: keys.interval_minutes,
            date_order: keys.date_order,
            decimal: keys.decimal,
            encoding: keys.encoding,
            trust_units: keys.trust_units,
            model: keys.model,
            init_at: keys.init_at,
            available_after: keys.available_after,
            wind_height_m: keys.wind_height_m,
            known_at: keys.known_at,
        };
        let Keys { market, is_final, portfolio, issued_day_before, flip_sign, hold, .. } = keys;
        let logger = Logger {
            flip_sign,
            no_value: texts(keys.no_value),
            good_quality: texts(keys.good_quality),
            hold,
        };
        Self { mapping, market, is_final, portfolio, issued_day_before, logger }
    }
}
