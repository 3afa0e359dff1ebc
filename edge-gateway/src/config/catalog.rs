//! Every point and device of the gateway, numbered in the order of the config.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use gatecast_files::sheet::fold;
use gatecast_wire::limits;
use gatecast_wire::signals::Signal;

use super::{Findings, Instance, MAX_POINTS, Place, Row};
use crate::recorder::Device;
use crate::window::PointName;

/// How a raw number becomes a signal's value.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Conversion {
    Linear {
        scale: f64,
        offset: f64,
    },
    /// 1 for these raw values and 0 for any other: turns a state code into `available`.
    TrueFor(Arc<[f64]>),
}

impl Conversion {
    pub fn scaled(scale: f64) -> Self {
        Self::Linear { scale, offset: 0.0 }
    }

    pub fn apply(&self, raw: f64) -> f64 {
        match self {
            Self::Linear { scale, offset } => raw * scale + offset,
            Self::TrueFor(states) => f64::from(states.contains(&raw)),
        }
    }
}

/// The columns that every protocol's points share.
#[derive(Debug, Clone)]
pub(crate) struct Mapping {
    pub place: Place,
    pub asset: Option<String>,
    pub signal: String,
    pub conversion: Conversion,
}

impl Mapping {
    pub fn read(row: &Row, findings: &mut Findings) -> Option<Self> {
        let (scale, offset) = (row.number("scale", findings), row.number("offset", findings));
        if scale == Some(0.0) {
            findings.add(row.place.key("scale"), "is 0, which would turn every reading into the offset");
        }
        let conversion = match row.integers("true_for", findings) {
            Some(states) => {
                if scale.is_some_and(|scale| scale != 1.0) || offset.is_some_and(|offset| offset != 0.0) {
                    findings
                        .add(row.place.key("true_for"), "gives 0 or 1, so it goes with no scale or offset");
                }
                Conversion::TrueFor(states.into_iter().map(|state| state as f64).collect())
            }
            None => Conversion::Linear { scale: scale.unwrap_or(1.0), offset: offset.unwrap_or(0.0) },
        };
        let signal = row.required("signal", findings)?;
        // "Power kW" is power_kw however it is written; "power_kv" is more likely a slip than a new signal.
        let known = Signal::ALL.into_iter().map(Signal::name).find(|known| fold(known) == fold(signal));
        let signal = known.unwrap_or(signal);
        if let Some(known) = near_miss(signal) {
            let message = format_args!(
                "is {signal:?}, so close to {known} that it looks like a slip; use {known}, with a scale if the unit \
                 differs, or a clearly different name"
            );
            findings.add(row.place.key("signal"), message);
        }
        Some(Self {
            place: row.place.clone(),
            asset: row.text("asset").map(str::to_owned),
            signal: signal.to_owned(),
            conversion,
        })
    }
}

/// The known signal of which `signal` looks like a misspelling. The lake ignores unknown names, so a typo would
/// silently cost the forecast its input.
pub(crate) fn near_miss(signal: &str) -> Option<&'static str> {
    let folded = fold(signal);
    Signal::ALL.into_iter().map(Signal::name).find(|known| {
        let (stem, _) = known.rsplit_once('_').unwrap_or((known, ""));
        // A numbered variant, such as temperature_2_c, is deliberate and not a typo.
        let numbered = folded.replace(char::is_numeric, "") == fold(known).replace(char::is_numeric, "");
        let close = strsim::damerau_levenshtein(&folded, &fold(known)) <= 1
            && !(numbered && folded.len() > fold(known).len());
        *known != signal
            && (close
                || folded == fold(stem)
                || (*known == Signal::Available.name() && folded == "availability"))
    })
}

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    pub points: Vec<PointName>,
    pub devices: Vec<Device>,
    names: HashSet<Arc<str>>,
    /// The device that reads each point.
    owners: HashMap<PointName, usize>,
}

impl Catalog {
    /// Starts a device, which owns the points added from now on, and gives its number.
    pub fn add_device(&mut self, name: String, lease: Duration) -> usize {
        let first = self.points.len();
        self.devices.push(Device { name, points: first..first, lease });
        self.devices.len() - 1
    }

    /// Adds a point of one instance. `None` means that a problem was reported.
    pub fn add_point(
        &mut self,
        mapping: &Mapping,
        instance: &Instance,
        findings: &mut Findings,
    ) -> Option<()> {
        if self.points.len() >= MAX_POINTS {
            findings.add(
                Place::file(&mapping.place.file),
                format_args!("makes more than the limit of {MAX_POINTS} points"),
            );
            return None;
        }
        let asset = match (&mapping.asset, &instance.asset) {
            (Some(template), _) => instance.fill(template),
            (None, Some(asset)) => Ok(asset.clone()),
            (None, None) => Err("is missing; set it on the point or on its device".to_owned()),
        };
        let asset_id = self.name(asset, &mapping.place, "asset", findings);
        let signal = self.name(instance.fill(&mapping.signal), &mapping.place, "signal", findings);
        let name = PointName { asset_id: asset_id?, signal: signal? };

        let device = self.devices.len().checked_sub(1)?;
        if let Some(owner) = self.owners.insert(name.clone(), device) {
            let hint = if instance.index > 0 { "; put {n} in the asset's name" } else { "" };
            let (asset, signal, owner) = (&name.asset_id, &name.signal, &self.devices[owner].name);
            findings.add(
                mapping.place.clone(),
                format_args!("repeats {asset} {signal}, already read from {owner}{hint}"),
            );
            return None;
        }
        self.points.push(name);
        self.devices[device].points.end += 1;
        Some(())
    }

    fn name(
        &mut self,
        text: Result<String, String>,
        place: &Place,
        key: &str,
        findings: &mut Findings,
    ) -> Option<Arc<str>> {
        let checked = text.and_then(|text| match self.names.get(text.as_str()) {
            Some(known) => Ok(known.clone()),
            None if text.contains(['{', '}']) => {
                Err(format!("is {text:?}; the placeholders are {{n}}, {{n:02}} and {{asset}}"))
            }
            None if limits::is_valid_name(&text) => Ok(Arc::from(text)),
            None => Err(format!("is {text:?}; allowed: 1 to {} bytes on one line", limits::MAX_NAME_BYTES)),
        });
        let name = checked.map_err(|message| findings.add(place.key(key), message)).ok()?;
        self.names.insert(name.clone());
        Some(name)
    }
}
