//! `[[modbus]]` and `[[modbus.device]]`.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tokio_serial::{Parity, StopBits};

use super::bus::Endpoint;
use super::plan::{self, MAX_REGISTERS, Merging};
use super::points::{self, Addressing, Conventions};
use super::sunspec::{Kind, SunSpec};
use super::value::{Order, Register, Table};
use super::{Device, Link};
use crate::config::{
    self, Conversion, Findings, InlinePoint, Instance, Loader, Mapping, Place, PointSource, Repeat,
};

const PARITIES: &[(&str, Parity)] = &[("none", Parity::None), ("even", Parity::Even), ("odd", Parity::Odd)];
const URL_FORMS: &str = "tcp://HOST:502, rtu+tcp://HOST:PORT or rtu:///dev/ttyUSB0";
/// Covers connecting, SunSpec discovery and splitting a refused request.
const LEASE_MARGIN: Duration = Duration::from_secs(30);

#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LinkTable {
    url: Option<String>,
    /// Repeats the section, with `{n}` in the URL standing for each.
    numbers: Option<toml::Value>,
    baud: Option<u32>,
    parity: Option<String>,
    stop_bits: Option<u8>,
    poll_seconds: Option<f64>,
    timeout_seconds: Option<f64>,
    pause_seconds: Option<f64>,
    device: Vec<DeviceTable>,
}

#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct DeviceTable {
    unit: Option<toml::Value>,
    asset: Option<String>,
    assets: Vec<String>,
    numbers: Option<toml::Value>,
    address_step: u16,
    poll_seconds: Option<f64>,
    sunspec: Option<String>,
    invert_power: bool,
    profile: Option<PathBuf>,
    addressing: Option<String>,
    table: Option<String>,
    order: Option<String>,
    max_registers: Option<u16>,
    max_gap: Option<u16>,
    points: Vec<InlinePoint>,
    points_file: Option<PathBuf>,
    encoding: Option<String>,
}

/// A file that describes one make of device.
#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Profile {
    addressing: Option<String>,
    table: Option<String>,
    order: Option<String>,
    max_registers: Option<u16>,
    max_gap: Option<u16>,
    points: Vec<InlinePoint>,
    points_file: Option<PathBuf>,
    encoding: Option<String>,
}

/// A device entry, checked but not yet repeated.
struct Entry<'a> {
    table: &'a DeviceTable,
    place: Place,
    units: Vec<u32>,
    poll: Duration,
    merging: Merging,
    sunspec: Option<SunSpec>,
    points: Vec<(Mapping, Register)>,
}

impl LinkTable {
    pub fn check(&self, place: &Place, loader: &mut Loader) -> Vec<Link> {
        let findings = &mut loader.findings;
        let poll = findings.within(place.key("poll_seconds"), self.poll_seconds, 1.0, 0.01..=3600.0);
        let timeout = findings.seconds(place.key("timeout_seconds"), self.timeout_seconds, 1.0, 0.01..=60.0);
        let pause = findings.seconds(place.key("pause_seconds"), self.pause_seconds, 0.0, 0.0..=10.0);
        let url = findings.required(place.key("url"), self.url.as_deref(), &format!("allowed: {URL_FORMS}"));
        let hosts = match &self.numbers {
            Some(value) => config::numbers(value, 0..=65_535, place.key("numbers"), findings)
                .into_iter()
                .map(Some)
                .collect(),
            None => vec![None],
        };
        if self.numbers.is_some() && url.is_some_and(|url| !url.contains("{n")) {
            findings.add(place.key("numbers"), "repeats the section, so the url needs {n}");
        }
        if self.device.is_empty() {
            findings.add(place.key("device"), "is missing; add a [[modbus.device]] section");
        }
        let entries = self.device.iter().enumerate();
        let entries: Vec<_> =
            entries.map(|(i, device)| device.check(place.entry("device", i), poll, findings)).collect();

        let mut links = Vec::new();
        for (host_index, host) in hosts.into_iter().enumerate() {
            let instance = Instance { index: host_index, number: host.unwrap_or(1), asset: None };
            let endpoint = url.and_then(|url| {
                self.endpoint(instance.fill(url).ok()?.as_str(), place, &mut loader.findings)
            });
            let mut devices = Vec::new();
            for entry in &entries {
                devices.extend(entry.devices(endpoint.as_ref(), host.map(|_| &instance), loader));
            }
            let pause = pause.max(endpoint.as_ref().map_or(Duration::ZERO, frame_gap));
            // In the worst round, every request of every unit takes its full time, twice.
            let requests: usize =
                devices.iter().map(|device| plan::plan(&device.registers, device.merging).len() + 2).sum();
            for device in &devices {
                loader.catalog.devices[device.index].lease =
                    device.poll + (timeout + pause) * 2 * requests as u32 + LEASE_MARGIN;
            }
            links.extend(endpoint.map(|endpoint| Link { endpoint, timeout, pause, devices }));
        }
        links
    }

    fn endpoint(&self, url: &str, place: &Place, findings: &mut Findings) -> Option<Endpoint> {
        let Some(port) = url.strip_prefix("rtu://").filter(|port| port.starts_with('/')) else {
            let serial_keys = [
                ("baud", self.baud.is_some()),
                ("parity", self.parity.is_some()),
                ("stop_bits", self.stop_bits.is_some()),
            ];
            let endpoint = config::socket_address(url, "tcp", 502).map(Endpoint::Tcp);
            let endpoint =
                endpoint.or_else(|| config::socket_address(url, "rtu+tcp", 502).map(Endpoint::RtuOverTcp));
            for (key, _) in serial_keys.iter().filter(|(_, is_set)| *is_set && endpoint.is_some()) {
                findings.add(place.key(key), "applies only to a serial port");
            }
            return findings
                .ok(place.key("url"), endpoint.ok_or_else(|| format!("is {url:?}; allowed: {URL_FORMS}")));
        };
        let baud =
            findings.required(place.key("baud"), self.baud, "see the device's settings, often 9600 or 19200");
        let parity = findings.word(place.key("parity"), self.parity.as_deref(), PARITIES);
        let stop_bits = findings.within(place.key("stop_bits"), self.stop_bits, 1, 1..=2);
        Some(Endpoint::Serial {
            port: port.to_owned(),
            baud: findings.within(place.key("baud"), baud, 9600, 300..=4_000_000),
            parity: parity.unwrap_or(Parity::None),
            stop_bits: if stop_bits == 1 { StopBits::One } else { StopBits::Two },
        })
    }
}

/// RTU frames are parted by 3.5 characters of silence, and by at least 1.75 ms.
fn frame_gap(endpoint: &Endpoint) -> Duration {
    match endpoint {
        Endpoint::Serial { baud, .. } => {
            Duration::from_secs_f64((3.5 * 11.0 / f64::from(*baud)).max(0.00175))
        }
        _ => Duration::ZERO,
    }
}

impl DeviceTable {
    fn check(&self, place: Place, link_poll_seconds: f64, findings: &mut Findings) -> Entry<'_> {
        let problems_before = findings.count();
        let (profile, profile_place) =
            config::load_profile::<Profile>(&place, self.profile.as_deref(), findings);
        // The device's own key wins over its profile's.
        let at = |key, is_own: bool| if is_own { place.key(key) } else { profile_place.key(key) };
        let addressing = self.addressing.as_deref().or(profile.addressing.as_deref());
        let addressing =
            findings.word(at("addressing", self.addressing.is_some()), addressing, Addressing::WORDS);
        let table = self.table.as_deref().or(profile.table.as_deref());
        let table = findings.word(at("table", self.table.is_some()), table, Table::WORDS);
        let order = self.order.as_deref().or(profile.order.as_deref());
        let order = findings.word(at("order", self.order.is_some()), order, Order::WORDS);
        let max_registers = self.max_registers.or(profile.max_registers);
        let max_registers = findings.within(
            at("max_registers", self.max_registers.is_some()),
            max_registers,
            MAX_REGISTERS,
            1..=MAX_REGISTERS,
        );
        let max_gap = findings.within(
            at("max_gap", self.max_gap.is_some()),
            self.max_gap.or(profile.max_gap),
            16,
            0..=MAX_REGISTERS,
        );

        let sources = [
            PointSource::new(&profile_place, &profile.points, &profile.points_file, &profile.encoding),
            PointSource::new(&place, &self.points, &self.points_file, &self.encoding),
        ];
        let rows = config::rows_of_both(sources, points::COLUMNS, findings);
        if rows.is_empty() && self.sunspec.is_none() && findings.count() == problems_before {
            findings.add(place.clone(), "has no points; set points, points_file, profile or sunspec");
        }
        let mut points = Vec::new();
        if !rows.is_empty() {
            let hint = "say how the manual counts: zero_based (as on the wire), one_based, or modicon (40001 is holding register 0)";
            let stated = findings.required(
                at("addressing", self.addressing.is_some() || profile.addressing.is_none()),
                addressing,
                hint,
            );
            // If the table or byte order is invalid, that is already reported. A placeholder keeps every point from
            // reporting it again.
            let table = table.or(Some(Table::Holding)
                .filter(|_| stated.is_none() || self.table.is_some() || profile.table.is_some()));
            let order =
                order.or(Some(Order::Abcd).filter(|_| self.order.is_some() || profile.order.is_some()));
            let conventions = Conventions {
                addressing: stated.unwrap_or(Addressing::ZeroBased),
                table,
                order,
                max_registers,
            };
            points.extend(rows.iter().filter_map(|row| points::read(row, conventions, findings)));
        }

        let kind = findings.word(place.key("sunspec"), self.sunspec.as_deref(), Kind::WORDS);
        if self.invert_power && self.sunspec.is_none() {
            findings.add(
                place.key("invert_power"),
                "applies only with sunspec; give a point a negative scale instead",
            );
        }
        let unit = findings.required(
            place.key("unit"),
            self.unit.as_ref(),
            "give the unit id, or several such as \"1-40\"",
        );
        Entry {
            table: self,
            units: unit
                .map_or_else(Vec::new, |unit| config::numbers(unit, 0..=255, place.key("unit"), findings)),
            poll: findings.seconds(
                place.key("poll_seconds"),
                self.poll_seconds,
                link_poll_seconds,
                0.01..=3600.0,
            ),
            merging: Merging { max_registers, max_gap },
            sunspec: kind.map(|kind| SunSpec { kind, invert_power: self.invert_power }),
            points,
            place,
        }
    }
}

impl Entry<'_> {
    /// `host` is set when the whole section repeats.
    fn devices(
        &self,
        endpoint: Option<&Endpoint>,
        host: Option<&Instance>,
        loader: &mut Loader,
    ) -> Vec<Device> {
        let Loader { catalog, findings, .. } = loader;
        let (table, place) = (self.table, &self.place);
        let repeat =
            Repeat { asset: table.asset.as_deref(), assets: &table.assets, numbers: table.numbers.as_ref() };
        let instances = repeat.instances(
            &host.map_or_else(|| self.units.clone(), |host| vec![host.number]),
            place,
            findings,
        );
        if self.units.len() > 1 && !instances.is_empty() && instances.len() != self.units.len() {
            findings.add(
                place.key("unit"),
                format_args!("lists {} units for {} assets", self.units.len(), instances.len()),
            );
        }
        if self.units.len() == 1 && instances.len() > 1 && table.address_step == 0 {
            findings.add(
                place.key("address_step"),
                "is missing; these assets share a unit, so say how far apart their registers are",
            );
        }
        if !matches!(endpoint, None | Some(Endpoint::Tcp(_)))
            && self.units.iter().any(|unit| !(1..=247).contains(unit))
        {
            findings.add(place.key("unit"), "must be from 1 to 247 on RTU");
        }

        let mut devices = Vec::new();
        let first = instances.first().map_or(0, |instance| instance.number);
        for instance in instances {
            let unit = self.units.get(instance.index).or(self.units.first()).map_or(1, |&unit| unit as u8);
            let location = format!("{} unit {unit}", endpoint.map(ToString::to_string).unwrap_or_default());
            let name = instance
                .asset
                .as_ref()
                .map_or_else(|| location.clone(), |asset| format!("{asset} ({location})"));
            let index = catalog.add_device(name, Duration::ZERO);
            let shift = instance.address_shift(first, table.address_step.into(), place, findings);
            let instance = Instance { index: instance.index + host.map_or(0, |host| host.index), ..instance };
            for (signal, _) in self.sunspec.map_or(&[][..], |sunspec| sunspec.kind.signals()) {
                let found = Mapping {
                    place: place.clone(),
                    asset: None,
                    signal: (*signal).to_owned(),
                    conversion: Conversion::scaled(1.0),
                };
                catalog.add_point(&found, &instance, findings);
            }
            let mut registers = Vec::new();
            for (mapping, register) in &self.points {
                if register.span().end.saturating_add(shift) > 1 << 16 {
                    findings.add(mapping.place.key("address"), "runs past the last register");
                } else if catalog.add_point(mapping, &instance, findings).is_some() {
                    let scale_factor_address =
                        register.scale_factor_address.map(|address| address + shift as u16);
                    registers.push(Register {
                        address: register.address + shift as u16,
                        scale_factor_address,
                        ..register.clone()
                    });
                }
            }
            devices.push(Device {
                index,
                unit,
                poll: self.poll,
                merging: self.merging,
                sunspec: self.sunspec,
                registers,
            });
        }
        devices
    }
}
