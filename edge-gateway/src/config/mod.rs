//! `gateway.toml`, validated once and turned into the types that the gateway runs on.
//!
//! Keys are read loosely (optional, and words as text) and validated afterwards, so that every mistake is reported.

mod catalog;
mod element;
mod findings;
mod instances;
mod profile;
mod rows;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gatecast_wire::{BrokerConfig, limits, signals, topics};
use serde::Deserialize;
use url::Url;

pub(crate) use self::catalog::{Catalog, Conversion, Mapping, near_miss};
pub(crate) use self::element::Index;
pub use self::findings::InvalidConfig;
pub(crate) use self::findings::{Findings, Place};
pub(crate) use self::instances::{Instance, Repeat, numbers};
pub(crate) use self::profile::{load_profile, require_points, rows_of_both, rows_with_profile};
pub(crate) use self::rows::{InlinePoint, PointSource, Row, read as read_rows};
use crate::drivers::Link;
use crate::recorder::Device;
use crate::spool::SpoolLimits;
use crate::uplink::UplinkSettings;
use crate::window::PointName;
use crate::{iec_104, modbus, mqtt_json, opc_ua, sparkplug};

const MAX_POINTS: usize = 100_000;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct File {
    gateway: GatewayTable,
    broker: Option<BrokerConfig>,
    spool: SpoolTable,
    uplink: UplinkTable,
    modbus: Vec<modbus::LinkTable>,
    opcua: Vec<opc_ua::LinkTable>,
    iec104: Vec<iec_104::LinkTable>,
    sparkplug: Vec<sparkplug::LinkTable>,
    mqtt: Vec<mqtt_json::LinkTable>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct GatewayTable {
    id: Option<String>,
    state_dir: Option<PathBuf>,
    window_seconds: Option<u64>,
    trust_clock: bool,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct SpoolTable {
    max_mib: Option<f64>,
    keep_receipted_days: Option<f64>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct UplinkTable {
    max_batch_kib: Option<usize>,
    max_in_flight: Option<usize>,
    resend_after_seconds: Option<f64>,
}

/// A gateway's checked configuration. `docs/gateway-configuration.md` lists the keys.
#[derive(Debug)]
pub struct Config {
    pub(crate) gateway_id: String,
    /// Paths in the config are relative to this.
    pub(crate) folder: PathBuf,
    /// `state_dir/ID`, so that a card cloned for another site sends none of the first site's batches.
    own_dir: PathBuf,
    pub(crate) window: Duration,
    pub(crate) trust_clock: bool,
    pub(crate) broker: BrokerConfig,
    pub(crate) spool: SpoolLimits,
    pub(crate) uplink: UplinkSettings,
    pub(crate) points: Arc<[PointName]>,
    pub(crate) devices: Vec<Device>,
    pub(crate) links: Vec<Link>,
    pub(crate) warnings: Vec<String>,
}

/// What a protocol needs to read its tables.
pub(crate) struct Loader {
    pub gateway_id: String,
    pub own_dir: PathBuf,
    pub catalog: Catalog,
    pub findings: Findings,
    pub secrets: Secrets,
}

/// Whether a command will connect, and so must be able to read passwords and keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Secrets {
    All,
    /// For commands that talk only to plant.
    Plant,
    None,
}

impl Config {
    /// Reads a config with its profiles, point lists and secrets. Nothing is contacted or written.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, InvalidConfig> {
        Self::load_with(path.as_ref(), Secrets::All)
    }

    pub(crate) fn load_with(path: &Path, secrets: Secrets) -> Result<Self, InvalidConfig> {
        let mut findings = Findings::default();
        let Some(file) = findings.load::<File>(path) else { return Err(findings.into_error()) };
        let root = Place::file(path);
        let folder = root.beside(Path::new(""));

        let gateway_id = gateway_id(file.gateway.id, root.key("gateway.id"), &mut findings);
        let own_dir = folder.join(file.gateway.state_dir.unwrap_or_else(|| "state".into())).join(&gateway_id);
        let window = window(file.gateway.window_seconds, root.key("gateway.window_seconds"), &mut findings);
        let (spool, uplink) = delivery(&file.spool, &file.uplink, &root, &mut findings);
        let broker = findings.required(
            root.key("broker"),
            file.broker,
            "add [broker] with url = \"mqtts://HOST:8883\"",
        );
        if let Some(Err(error)) =
            broker.as_ref().filter(|_| secrets == Secrets::All).map(|b| b.mqtt_options(&folder, "check"))
        {
            findings.add(root.key("broker"), format_args!("is not usable: {error}"));
        }

        let mut loader = Loader { gateway_id, own_dir, catalog: Catalog::default(), findings, secrets };
        let mut links = Vec::new();
        for (index, table) in file.modbus.iter().enumerate() {
            links
                .extend(table.check(&root.entry("modbus", index), &mut loader).into_iter().map(Link::Modbus));
        }
        for (index, table) in file.opcua.iter().enumerate() {
            links.extend(
                table.check(&root.entry("opcua", index), &mut loader).map(|link| Link::OpcUa(link.into())),
            );
        }
        for (index, table) in file.iec104.iter().enumerate() {
            links.extend(table.check(&root.entry("iec104", index), &mut loader).map(Link::Iec104));
        }
        for (index, table) in file.sparkplug.iter().enumerate() {
            links.extend(
                table.check(&root.entry("sparkplug", index), &mut loader).map(Box::new).map(Link::Sparkplug),
            );
        }
        for (index, table) in file.mqtt.iter().enumerate() {
            links.extend(
                table.check(&root.entry("mqtt", index), &mut loader).map(Box::new).map(Link::MqttJson),
            );
        }

        let Loader { gateway_id, own_dir, catalog, mut findings, .. } = loader;
        if links.is_empty() && findings.count() == 0 {
            findings.add(
                root.clone(),
                "reads nothing; add a [[modbus]], [[opcua]], [[iec104]], [[sparkplug]] or [[mqtt]] section",
            );
        }
        refuse_clashes(&links, &root, &mut findings);
        if !catalog.points.iter().any(|point| &*point.signal == signals::POWER_KW) {
            findings
                .warnings
                .push("no point is named power_kw, so the forecast gets no measured output".to_owned());
        }
        let Some(broker) = broker.filter(|_| findings.count() == 0) else {
            return Err(findings.into_error());
        };
        Ok(Self {
            gateway_id,
            folder,
            own_dir,
            window,
            trust_clock: file.gateway.trust_clock,
            broker,
            spool,
            uplink,
            points: catalog.points.into(),
            devices: catalog.devices,
            links,
            warnings: findings.warnings,
        })
    }

    pub(crate) fn spool_dir(&self) -> PathBuf {
        self.own_dir.join("spool")
    }

    pub(crate) fn status_socket(&self) -> PathBuf {
        self.own_dir.join("status")
    }
}

fn gateway_id(id: Option<String>, place: Place, findings: &mut Findings) -> String {
    let id =
        findings.required(place.clone(), id, "name the gateway, usually after its site").unwrap_or_default();
    findings.ok(place, topics::validate_id(&id).map_err(|error| format!("is not usable: {error}")));
    id
}

fn window(seconds: Option<u64>, place: Place, findings: &mut Findings) -> Duration {
    let hour = limits::MAX_WINDOW_SECONDS as u64;
    let seconds = findings.within(place.clone(), seconds, 300, 1..=hour);
    if !hour.is_multiple_of(seconds) {
        findings.add(place, format_args!("is {seconds}; it must divide an hour, as 60, 300 and 900 do"));
    }
    Duration::from_secs(seconds)
}

fn delivery(
    spool: &SpoolTable,
    uplink: &UplinkTable,
    root: &Place,
    findings: &mut Findings,
) -> (SpoolLimits, UplinkSettings) {
    let max_mib = findings.within(root.key("spool.max_mib"), spool.max_mib, 512.0, 0.01..=65_536.0);
    let keep_days =
        findings.within(root.key("spool.keep_receipted_days"), spool.keep_receipted_days, 14.0, 0.0..=400.0);
    let max_kib = limits::MAX_BATCH_BYTES >> 10;
    let max_batch_kib =
        findings.within(root.key("uplink.max_batch_kib"), uplink.max_batch_kib, 256, 1..=max_kib);
    let resend_after = uplink.resend_after_seconds;
    (
        SpoolLimits {
            max_bytes: (max_mib * f64::from(1 << 20)) as u64,
            max_batch_bytes: max_batch_kib << 10,
            keep_receipted: Duration::from_secs_f64(keep_days * 86_400.0),
        },
        UplinkSettings {
            max_in_flight: findings.within(
                root.key("uplink.max_in_flight"),
                uplink.max_in_flight,
                20,
                1..=1000,
            ),
            resend_after: findings.seconds(
                root.key("uplink.resend_after_seconds"),
                resend_after,
                600.0,
                0.1..=86_400.0,
            ),
        },
    )
}

/// Refuses two sections with the same serial port, which can be opened only once, or with the same name, by
/// which commands find a server.
fn refuse_clashes(links: &[Link], root: &Place, findings: &mut Findings) {
    let mut seen = std::collections::HashSet::new();
    for link in links {
        let (key, message) = match link {
            Link::Modbus(link) if link.is_serial() => {
                ("modbus", format!("opens {} twice; list all its devices in one section", link.endpoint))
            }
            _ => match link.section_and_name() {
                Some((section, name)) => (section, format!("has two servers named {name:?}; set name")),
                None => continue,
            },
        };
        if !seen.insert(message.clone()) {
            findings.add(root.key(key), message);
        }
    }
}

/// `HOST:PORT` of a URL with the given scheme, for a socket to connect to.
pub(crate) fn socket_address(text: &str, scheme: &str, default_port: u16) -> Option<String> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == scheme && !text.contains('@'))?;
    Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(default_port)))
}
