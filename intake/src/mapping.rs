//! How to read a file that is not in the native layout.

use std::{collections::BTreeMap, fmt, str::FromStr, time::Duration};

use chrono::{DateTime, FixedOffset, Utc};
use gatecast_files::{
    config::{self, UnknownWord},
    number::DecimalMark,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{KnownAssets, SiteLocation, ids::Ids};

/// The import flags, or an `[[import_profile]]`. The default reads native files.
///
/// Its serialised form identifies an import, so unset fields are left out: adding a field must not change it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// The profile's name.
    #[serde(skip_serializing)]
    pub id: String,
    /// Signal to header. `{asset}` in a header stands for each asset's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, String>,
    /// An asset's or site's name in the file, to its id in the config.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// The zone of times that carry no offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<Zone>,
    /// The file's offsets are wrong: read the digits in `timezone`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignore_offsets: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamp: Option<Stamp>,
    /// By default, the usual distance between rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval_minutes: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<DecimalMark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// Skips the check of power against capacity.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trust_units: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(deserialize_with = "instant", skip_serializing_if = "Option::is_none")]
    pub init_at: Option<DateTime<Utc>>,
    /// How long after its init time a weather run can be had.
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub available_after: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wind_height_m: Option<f64>,
    /// When the outages, prices or plans in a file became known.
    #[serde(deserialize_with = "instant", skip_serializing_if = "Option::is_none")]
    pub known_at: Option<DateTime<Utc>>,
}

pub(crate) fn instant<'de, D: Deserializer<'de>>(input: D) -> Result<Option<DateTime<Utc>>, D::Error> {
    let text = config::deserialize_quoted_or_bare(input)?;
    crate::parse_time(&text).map(Some).map_err(serde::de::Error::custom)
}

impl Mapping {
    /// What is wrong whatever the file, as keys and messages.
    pub fn problems(&self, sites: &[SiteLocation], assets: &KnownAssets) -> Vec<(&'static str, String)> {
        self.problems_among(&Vec::from_iter(sites.iter().map(|site| site.id.as_str())), assets, &[])
    }

    pub(crate) fn problems_among(
        &self,
        site_ids: &[&str],
        assets: &KnownAssets,
        other_ids: &[&str],
    ) -> Vec<(&'static str, String)> {
        let site_ids = || site_ids.iter().copied();
        let asset_ids = || assets.keys().map(String::as_str);
        let mut problems = Vec::new();
        for (key, given, ids) in [
            ("asset", &self.asset, Ids::new("an asset", asset_ids(), self)),
            ("site", &self.site, Ids::new("a site", site_ids(), self)),
        ] {
            let unknown = given.as_deref().and_then(|id| ids.find(id).err());
            problems.extend(unknown.map(|cause| (key, cause.to_string())));
        }
        let all_ids = || site_ids().chain(asset_ids()).chain(other_ids.iter().copied());
        for id in self.aliases.values().filter(|id| all_ids().all(|known| known != *id)) {
            problems.push(("aliases", format!("names {id:?}, which is no asset or site in the config")));
        }
        if let Some(minutes) = self.interval_minutes.filter(|&minutes| minutes == 0) {
            problems.push(("interval_minutes", format!("is {minutes}; allowed: 1 or more")));
        }
        if let Some(height) = self.wind_height_m.filter(|height| !(1.0..=500.0).contains(height)) {
            problems.push(("wind_height_m", format!("is {height}; allowed: 1 to 500")));
        }
        if let Some(delay) = self.available_after.filter(|delay| delay.as_secs() > 30 * 86_400) {
            problems.push(("available_after", format!("is {} s; allowed: up to 30d", delay.as_secs())));
        }
        if let Some(Err(error)) = self.encoding.as_deref().map(gatecast_files::sheet::check_encoding) {
            problems.push(("encoding", error.to_string()));
        }
        problems
    }

    /// This profile, with whatever `flags` sets in place of its own values.
    #[must_use]
    pub fn merged(mut self, flags: Self) -> Self {
        // A flag for the output replaces the profile's, whichever unit each is in.
        let is_output = |signal: &String| crate::telemetry::is_output(signal);
        if flags.columns.keys().any(is_output) {
            self.columns.retain(|signal, _| !is_output(signal));
        }
        self.columns.extend(flags.columns);
        self.aliases.extend(flags.aliases);
        Self {
            asset: flags.asset.or(self.asset),
            site: flags.site.or(self.site),
            timezone: flags.timezone.or(self.timezone),
            ignore_offsets: flags.ignore_offsets || self.ignore_offsets,
            stamp: flags.stamp.or(self.stamp),
            interval_minutes: flags.interval_minutes.or(self.interval_minutes),
            date_order: flags.date_order.or(self.date_order),
            decimal: flags.decimal.or(self.decimal),
            encoding: flags.encoding.or(self.encoding),
            trust_units: flags.trust_units || self.trust_units,
            model: flags.model.or(self.model),
            init_at: flags.init_at.or(self.init_at),
            available_after: flags.available_after.or(self.available_after),
            wind_height_m: flags.wind_height_m.or(self.wind_height_m),
            known_at: flags.known_at.or(self.known_at),
            ..self
        }
    }
}

/// Which end of its interval a row's time marks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stamp {
    Start,
    End,
}

impl FromStr for Stamp {
    type Err = UnknownWord;

    fn from_str(text: &str) -> Result<Self, UnknownWord> {
        config::word(text, &[("start", Self::Start), ("end", Self::End)])
    }
}

/// The order of a date such as `01/02/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

impl FromStr for DateOrder {
    type Err = UnknownWord;

    fn from_str(text: &str) -> Result<Self, UnknownWord> {
        use DateOrder::{Dmy, Mdy, Ymd};
        config::word(
            text,
            &[("dmy", Dmy), ("mdy", Mdy), ("ymd", Ymd), ("day-first", Dmy), ("month-first", Mdy)],
        )
    }
}

/// An IANA zone, or a fixed offset for a logger that never changes its clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Named(chrono_tz::Tz),
    Fixed(FixedOffset),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("is {0:?}; allowed: UTC, an IANA zone such as Europe/Berlin, or an offset such as +01:00")]
pub struct UnknownZone(String);

impl FromStr for Zone {
    type Err = UnknownZone;

    fn from_str(text: &str) -> Result<Self, UnknownZone> {
        let name = text.trim();
        let named = chrono_tz::TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
        let fixed = || crate::time::offset_seconds(name).and_then(FixedOffset::east_opt).map(Self::Fixed);
        named.copied().map(Self::Named).or_else(fixed).ok_or_else(|| UnknownZone(text.to_owned()))
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(zone) => zone.fmt(f),
            Self::Fixed(offset) => offset.fmt(f),
        }
    }
}

impl Serialize for Zone {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

macro_rules! deserialize_from_str {
    ($($name:ty),*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

deserialize_from_str!(Stamp, DateOrder, Zone);
