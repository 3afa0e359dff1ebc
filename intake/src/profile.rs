//! An `[[import_profile]]`: a [`Mapping`], and the settings that came after the first release.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use serde::Deserialize;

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
}

impl Profile {
    pub fn new(mapping: Mapping, market: Option<String>, is_final: bool) -> Self {
        Self { mapping, market, is_final }
    }

    /// This profile, with whatever `flags` sets in place of its own values.
    #[must_use]
    pub fn merged(self, flags: Self) -> Self {
        Self {
            mapping: self.mapping.merged(flags.mapping),
            market: flags.market.or(self.market),
            is_final: flags.is_final || self.is_final,
        }
    }

    /// What is wrong whatever the file, as keys and messages.
    pub fn problems(
        &self,
        site_ids: &[&str],
        assets: &KnownAssets,
        markets: &KnownMarkets,
    ) -> Vec<(&'static str, String)> {
        let market_ids = Vec::from_iter(markets.keys().map(String::as_str));
        let mut problems = self.mapping.problems_among(site_ids, assets, &market_ids);
        let ids = Ids::new("a market", market_ids, &self.mapping);
        let unknown = self.market.as_deref().and_then(|id| ids.find(id).err());
        problems.extend(unknown.map(|cause| ("market", cause.to_string())));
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
        Self { mapping, market: keys.market, is_final: keys.is_final }
    }
}
