//! The keys that a sheet can hold, with the headers and units that people give them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Id,
    Kind,
    Market,
    Latitude,
    Longitude,
    Capacity,
    DcCapacity,
    Gateways,
    TelemetryDelay,
    Behind,
    Offshore,
    HubHeight,
    CutOut,
    Tilt,
    Azimuth,
    Tracker,
    Losses,
    Albedo,
    TemperatureCoefficient,
}

/// A unit in lower-case letters, with `pct` for %, and how many of it make one of the key's own. The empty unit
/// is there if a header need state none.
pub(super) type Unit = (&'static str, f64);

pub(super) struct Spelling {
    pub(super) key: Key,
    /// As in `[[site]]`.
    pub(super) name: &'static str,
    /// In lower-case letters, with no unit. The first is the key's own. Of two columns that fit, the earlier wins.
    pub(super) headers: &'static [&'static str],
    /// Empty for text.
    pub(super) units: &'static [Unit],
}

const AC: &[Unit] = &[("mw", 1.0), ("kw", 1e3), ("mwac", 1.0), ("kwac", 1e3), ("acmw", 1.0), ("ackw", 1e3)];
const PEAK: &[Unit] =
    &[("mwp", 1.0), ("kwp", 1e3), ("mwdc", 1.0), ("kwdc", 1e3), ("dcmw", 1.0), ("dckw", 1e3)];
const DC: &[Unit] = &[("mw", 1.0), ("kw", 1e3), ("mwp", 1.0), ("kwp", 1e3), ("mwdc", 1.0), ("kwdc", 1e3)];
const ANGLE: &[Unit] = &[("", 1.0), ("deg", 1.0), ("degrees", 1.0), ("grad", 1.0)];
const NORTH: &[Unit] = &[("", 1.0), ("deg", 1.0), ("degrees", 1.0), ("n", 1.0), ("wgs84", 1.0)];
const EAST: &[Unit] = &[("", 1.0), ("deg", 1.0), ("degrees", 1.0), ("e", 1.0), ("wgs84", 1.0)];
const SHARE: &[Unit] = &[("", 1.0), ("pct", 100.0), ("percent", 100.0)];
const PER_DEGREE: &[Unit] = &[("", 1.0), ("perc", 1.0), ("1c", 1.0), ("pctc", 100.0), ("pctk", 100.0)];
/// In days. With no unit in the header, each cell has its own.
const DURATION: &[Unit] = &[
    ("", f64::NAN),
    ("h", 24.0),
    ("hours", 24.0),
    ("d", 1.0),
    ("days", 1.0),
    ("min", 1440.0),
    ("minutes", 1440.0),
];

const CAPACITY: &[&str] = &[
    "capacity",
    "accapacity",
    "installedcapacity",
    "ratedcapacity",
    "nameplatecapacity",
    "ratedpower",
    "nominalpower",
    "installedpower",
    "acpower",
    "power",
    "nennleistung",
    "leistung",
    "ac",
    "",
];

const fn spelling(
    key: Key,
    name: &'static str,
    headers: &'static [&'static str],
    units: &'static [Unit],
) -> Spelling {
    Spelling { key, name, headers, units }
}

#[rustfmt::skip]
pub(super) const SPELLINGS: &[Spelling] = &[
    spelling(Key::Id, "id", &["id", "", "code", "name"], &[]),
    spelling(Key::Kind, "kind", &["kind", "technology", "type", "technologie"], &[]),
    spelling(Key::Market, "market", &["market", "marketid", "biddingzone", "markt"], &[]),
    spelling(Key::Latitude, "latitude", &["latitude", "lat", "breitengrad"], NORTH),
    spelling(Key::Longitude, "longitude", &["longitude", "lon", "long", "lng", "längengrad"], EAST),
    spelling(Key::Capacity, "capacity_mw", CAPACITY, AC),
    spelling(Key::DcCapacity, "dc_capacity_mw", &["dccapacity", "dcpower", "peakpower", "modulecapacity"], DC),
    // A capacity in kWp is that of the modules.
    spelling(Key::DcCapacity, "dc_capacity_mw", CAPACITY, PEAK),
    spelling(Key::Gateways, "gateways", &["gateways", "gateway", "gatewayid", "gatewayids"], &[]),
    spelling(Key::TelemetryDelay, "telemetry_delay", &["telemetrydelay", "datadelay", "meterdelay", "delay"], DURATION),
    spelling(Key::Behind, "behind", &["behind", "behindsite", "behindmeterof"], &[]),
    spelling(Key::Offshore, "offshore", &["offshore"], &[]),
    spelling(Key::HubHeight, "hub_height_m", &["hubheight", "hub", "nabenhöhe"], &[("", 1.0), ("m", 1.0), ("metres", 1.0), ("meters", 1.0)]),
    spelling(Key::CutOut, "cut_out_ms", &["cutout", "cutoutspeed", "cutoutwindspeed"], &[("", 1.0), ("ms", 1.0)]),
    spelling(Key::Tilt, "tilt_deg", &["tilt", "tiltangle", "inclination", "neigung"], ANGLE),
    spelling(Key::Azimuth, "azimuth_deg", &["azimuth", "azimuthangle", "orientation", "azimut", "ausrichtung"], ANGLE),
    spelling(Key::Tracker, "tracker", &["tracker", "tracking"], &[]),
    spelling(Key::Losses, "losses", &["losses", "systemlosses"], SHARE),
    spelling(Key::Albedo, "albedo", &["albedo"], SHARE),
    spelling(Key::TemperatureCoefficient, "temperature_coefficient_per_c", &["temperaturecoefficient"], PER_DEGREE),
];

/// Words that start a header to say whose column it is. Alone, they head the ids.
pub(super) const SITE_WORDS: &[&str] = &["site", "plant", "park", "farm", "windfarm"];
pub(super) const ASSET_WORDS: &[&str] = &["asset", "turbine", "inverter", "wtg"];

/// Keys of a site that no cell can hold.
pub(super) const CONFIG_ONLY: &[&str] = &[
    "power_curve",
    "restriction",
    "capacity_change",
    "axis_azimuth",
    "max_angle",
    "backtracking",
    "ground_coverage_ratio",
];

impl Key {
    pub(super) fn name(self) -> &'static str {
        SPELLINGS.iter().find(|spelling| spelling.key == self).map_or("", |spelling| spelling.name)
    }

    /// Whether an asset can have its own.
    pub(super) fn is_of_assets(self) -> bool {
        use Key::*;
        matches!(self, Id | Capacity | DcCapacity | HubHeight | CutOut | Tilt | Azimuth | Tracker)
    }
}

/// The names by which the header is told from a title above it.
pub(super) fn usual_headers() -> Vec<String> {
    let mut headers = Vec::new();
    for spelling in SPELLINGS {
        let units = || spelling.units.iter().map(|(unit, _)| *unit).chain([""]);
        for owner in [SITE_WORDS, ASSET_WORDS, &[""]].concat() {
            for header in spelling.headers {
                headers.extend(units().map(|unit| format!("{owner}{header}{unit}")));
            }
        }
    }
    headers.retain(|header| !header.is_empty());
    headers
}
