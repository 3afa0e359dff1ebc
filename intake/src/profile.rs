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
        let Keys { market, is_final, portfolio, issued_day_before, .. } = keys;
        Self { mapping, market, is_final, portfolio, issued_day_before }
    }
}
