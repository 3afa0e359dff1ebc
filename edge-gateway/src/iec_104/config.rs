//! `[[iec104]]` and `[[iec104.device]]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::link::TEST_AFTER;
use super::{Link, Station};
use crate::config::{self, InlinePoint, Loader, Mapping, Place, PointSource, Repeat};

const MAX_OBJECT_ADDRESS: u32 = (1 << 24) - 1;

#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LinkTable {
    name: Option<String>,
    url: Option<String>,
    timeout_seconds: Option<f64>,
    interrogation_seconds: Option<f64>,
    device: Vec<DeviceTable>,
}

#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct DeviceTable {
    common_address: Option<toml::Value>,
    timezone: Option<String>,
    asset: Option<String>,
    assets: Vec<String>,
    numbers: Option<toml::Value>,
    address_step: u32,
    profile: Option<PathBuf>,
    points: Vec<InlinePoint>,
    points_file: Option<PathBuf>,
    encoding: Option<String>,
}

impl LinkTable {
    pub fn check(&self, place: &Place, loader: &mut Loader) -> Option<Link> {
        let Loader { catalog, findings, .. } = loader;
        let timeout = findings.seconds(place.key("timeout_seconds"), self.timeout_seconds, 15.0, 0.1..=255.0);
        let interrogate_every = findings.seconds(
            place.key("interrogation_seconds"),
            self.interrogation_seconds,
            300.0,
            1.0..=86_400.0,
        );
        let address =
            findings.required(place.key("url"), self.url.as_ref(), "write tcp://HOST:2404").and_then(|url| {
                let address = config::socket_address(url, "tcp", 2404);
                findings.ok(
                    place.key("url"),
                    address.ok_or_else(|| format!("is {url:?}; allowed: tcp://HOST:2404")),
                )
            });
        if self.device.is_empty() {
            findings.add(place.key("device"), "is missing; add an [[iec104.device]] section");
        }
        let name = self.name.clone().or(address.clone()).unwrap_or_default();
        let device = catalog.add_device(name, 2 * (TEST_AFTER + timeout));
        let (first_point, mut stations) = (catalog.points.len(), BTreeMap::new());
        for (index, table) in self.device.iter().enumerate() {
            table.add_points(&place.entry("device", index), first_point, &mut stations, loader);
        }
        Some(Link { address: address?, device, timeout, interrogate_every, stations })
    }
}

impl DeviceTable {
    fn add_points(
        &self,
        place: &Place,
        first_point: usize,
        stations: &mut BTreeMap<u16, Station>,
        loader: &mut Loader,
    ) {
        let points = self.points(place, loader);
        let Loader { catalog, findings, .. } = loader;
        let zone = findings.timezone(place.key("timezone"), self.timezone.as_deref());
        let addresses = findings.required(
            place.key("common_address"),
            self.common_address.as_ref(),
            "give the station's address",
        );
        let addresses = addresses.map_or_else(Vec::new, |value| {
            config::numbers(value, 1..=65_534, place.key("common_address"), findings)
        });
        let repeat =
            Repeat { asset: self.asset.as_deref(), assets: &self.assets, numbers: self.numbers.as_ref() };
        let instances = repeat.instances(&addresses, place, findings);
        if addresses.len() > 1 && !instances.is_empty() && instances.len() != addresses.len() {
            findings.add(
                place.key("common_address"),
                format_args!("lists {} stations for {} assets", addresses.len(), instances.len()),
            );
        }
        if addresses.len() == 1 && instances.len() > 1 && self.address_step == 0 {
            findings.add(
                place.key("address_step"),
                "is missing; these assets share a station, so say how far apart their objects are",
            );
        }

        let first = instances.first().map_or(0, |instance| instance.number);
        for instance in instances {
            let common_address =
                addresses.get(instance.index).or(addresses.first()).map_or(1, |&address| address as u16);
            let station = stations.entry(common_address).or_default();
            if zone.zip(station.zone).is_some_and(|(own, earlier)| own != earlier) {
                findings.add(
                    place.key("timezone"),
                    format_args!("differs from an earlier one for station {common_address}"),
                );
            }
            station.zone = zone.or(station.zone);
            let shift = instance.address_shift(first, self.address_step, place, findings);
            for (mapping, address) in &points {
                let address = address.saturating_add(shift);
                let point = catalog.points.len() - first_point;
                if address > MAX_OBJECT_ADDRESS {
                    findings.add(mapping.place.key("address"), "runs past the last object address");
                } else if catalog.add_point(mapping, &instance, findings).is_some() {
                    station.points.entry(address).or_default().push((point, mapping.conversion.clone()));
                }
            }
        }
    }

    fn points(&self, place: &Place, loader: &mut Loader) -> Vec<(Mapping, u32)> {
        let findings = &mut loader.findings;
        let own = PointSource::new(place, &self.points, &self.points_file, &self.encoding);
        let rows = config::rows_with_profile(own, self.profile.as_deref(), &["address"], findings);
        let point = |row| {
            let mapping = Mapping::read(row, findings);
            row.required("address", findings)?;
            mapping.zip(row.whole("address", MAX_OBJECT_ADDRESS, findings))
        };
        rows.iter().filter_map(point).collect()
    }
}
