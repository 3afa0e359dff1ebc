//! `[[opcua]]` and `[[opcua.device]]`.

use std::path::PathBuf;
use std::sync::Arc;

use gatecast_wire::{Secret, topics};
use opcua::client::IdentityToken;
use opcua::crypto::{CertificateStore, PrivateKey};
use opcua::types::MessageSecurityMode;
use serde::Deserialize;

use super::subscribe::SILENCE_LIMIT;
use super::{Link, Node, NodeName, Pki, Server};
use crate::config::{
    self, Findings, Index, InlinePoint, Loader, Mapping, Place, PointSource, Repeat, Secrets,
};

pub(super) const SECURITY: &[(&str, MessageSecurityMode)] = &[
    ("sign_and_encrypt", MessageSecurityMode::SignAndEncrypt),
    ("sign", MessageSecurityMode::Sign),
    ("none", MessageSecurityMode::None),
];
const MODES: &[(&str, bool)] = &[("subscribe", true), ("poll", false)];

#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LinkTable {
    name: Option<String>,
    url: Option<String>,
    security: Option<String>,
    server_certificate_sha256: Option<String>,
    username: Option<String>,
    password_file: Option<PathBuf>,
    password_env: Option<String>,
    certificate_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    mode: Option<String>,
    poll_seconds: Option<f64>,
    timeout_seconds: Option<f64>,
    max_nodes_per_request: Option<usize>,
    device: Vec<DeviceTable>,
}

#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct DeviceTable {
    asset: Option<String>,
    assets: Vec<String>,
    numbers: Option<toml::Value>,
    profile: Option<PathBuf>,
    namespace: Option<String>,
    points: Vec<InlinePoint>,
    points_file: Option<PathBuf>,
    encoding: Option<String>,
}

/// A file that describes one make of device.
#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Profile {
    namespace: Option<String>,
    points: Vec<InlinePoint>,
    points_file: Option<PathBuf>,
    encoding: Option<String>,
}

impl LinkTable {
    /// A server may have no devices yet, so that it can be browsed.
    pub fn check(&self, place: &Place, loader: &mut Loader) -> Option<Link> {
        let server = self.server(place, loader);
        let Loader { catalog, findings, .. } = loader;
        let subscribe = findings.word(place.key("mode"), self.mode.as_deref(), MODES).unwrap_or(true);
        let interval = findings.seconds(place.key("poll_seconds"), self.poll_seconds, 1.0, 0.01..=300.0);
        let max_nodes_per_request =
            findings.within(place.key("max_nodes_per_request"), self.max_nodes_per_request, 500, 1..=10_000);

        // Subscriptions are checked in turn, which can take twice the silence limit. That is doubled again for a slow
        // server.
        let lease = 4 * (SILENCE_LIMIT + interval);
        let device =
            catalog.add_device(server.as_ref().map(|server| server.name.clone()).unwrap_or_default(), lease);
        let mut nodes = Vec::new();
        for (index, table) in self.device.iter().enumerate() {
            table.add_nodes(&place.entry("device", index), &mut nodes, loader);
        }
        if let Some(server) = server.as_ref().filter(|_| self.device.is_empty()) {
            let name = &server.name;
            loader.findings.warnings.push(format!(
                "{name} has no [[opcua.device]] yet; `gatecast-edge browse {name}` lists its nodes"
            ));
        }
        Some(Link { server: server?, device, subscribe, interval, max_nodes_per_request, nodes })
    }

    fn server(&self, place: &Place, loader: &mut Loader) -> Option<Server> {
        let findings = &mut loader.findings;
        let security =
            findings.word(place.key("security"), self.security.as_deref(), SECURITY).unwrap_or(SECURITY[0].1);
        let timeout = findings.seconds(place.key("timeout_seconds"), self.timeout_seconds, 10.0, 0.1..=120.0);
        let pin_place = place.key("server_certificate_sha256");
        let pinned = self
            .server_certificate_sha256
            .as_ref()
            .and_then(|text| findings.ok(pin_place.clone(), text.parse()));
        if pinned.is_some() && security == MessageSecurityMode::None {
            findings.add(pin_place, "cannot be enforced with security = \"none\"");
        }
        let identity = match loader.secrets {
            Secrets::None => IdentityToken::Anonymous,
            _ => self.identity(place, findings).unwrap_or(IdentityToken::Anonymous),
        };

        let url = findings.required(place.key("url"), self.url.as_ref(), "write opc.tcp://HOST:4840")?;
        // The URL is not repeated, in case a password was typed into it.
        let address = config::socket_address(url, "opc.tcp", 4840)
            .ok_or("must be opc.tcp://HOST:4840, with no credentials");
        let address = findings.ok(place.key("url"), address)?;
        let name = self.name.clone().unwrap_or_else(|| {
            address.replace(':', "-").replace(['[', ']'], "").trim_start_matches('-').to_owned()
        });
        if topics::validate_id(&name).is_err() {
            findings.add(
                place.key("name"),
                format_args!("is {name:?}; allowed: up to 64 letters, digits, '-', '_' or '.'"),
            );
        }
        if self.username.is_some() && security == MessageSecurityMode::None {
            findings.warnings.push(format!(
                "{name}: with security = \"none\", the password may cross the network readable"
            ));
        }
        let pki = Pki::new(&loader.own_dir, &loader.gateway_id);
        Some(Server {
            name,
            pki,
            url: url.clone(),
            security,
            identity,
            pinned,
            config_path: place.file.to_path_buf(),
            timeout,
        })
    }

    fn identity(&self, place: &Place, findings: &mut Findings) -> Option<IdentityToken> {
        let password = Secret::read(
            &place.beside("".as_ref()),
            self.password_file.as_deref(),
            self.password_env.as_deref(),
        );
        let password = findings
            .ok(place.clone(), password.map_err(|error| format!("has no usable password: {error}")))?;
        match (&self.username, password, &self.certificate_file, &self.key_file) {
            (None, None, None, None) => None,
            (Some(name), Some(password), None, None) => {
                Some(IdentityToken::new_user_name(name, password.expose()))
            }
            (None, None, Some(certificate), Some(key)) => {
                let certificate = CertificateStore::read_cert(&place.beside(certificate));
                let certificate = findings.ok(
                    place.key("certificate_file"),
                    certificate.map_err(|_| "is not a readable .der or .pem certificate"),
                );
                let key = PrivateKey::read_pem_file(&place.beside(key))
                    .map_err(|_| "is not a readable, unencrypted PEM RSA key");
                let key = findings.ok(place.key("key_file"), key);
                Some(IdentityToken::new_x509(certificate?, key?))
            }
            _ => {
                let message = "must log in with username and password_file or password_env, or else with certificate_file and key_file";
                findings.ok(place.clone(), Err(message))
            }
        }
    }
}

impl DeviceTable {
    fn add_nodes(&self, place: &Place, nodes: &mut Vec<Node>, loader: &mut Loader) {
        let Loader { catalog, findings, .. } = loader;
        let problems_before = findings.count();
        let (profile, profile_place) =
            config::load_profile::<Profile>(place, self.profile.as_deref(), findings);
        let sources = [
            PointSource::new(&profile_place, &profile.points, &profile.points_file, &profile.encoding),
            PointSource::new(place, &self.points, &self.points_file, &self.encoding),
        ];
        let rows = config::rows_of_both(sources, &["node", "index"], findings);
        config::require_points(&rows, place, problems_before, findings);
        let points: Vec<_> =
            rows.iter().map(|row| (Mapping::read(row, findings), row.required("node", findings))).collect();

        let repeat =
            Repeat { asset: self.asset.as_deref(), assets: &self.assets, numbers: self.numbers.as_ref() };
        let template = self.namespace.as_deref().or(profile.namespace.as_deref());
        let first_node = nodes.len();
        for instance in repeat.instances(&[], place, findings) {
            let namespace = template
                .and_then(|uri| findings.ok(place.key("namespace"), instance.fill(uri)))
                .map(Arc::from);
            for (offset, (mapping, node)) in points.iter().enumerate() {
                let Some((mapping, node)) = mapping.as_ref().zip(*node) else { continue };
                let Some(index) = Index::read(&rows[offset], &instance, findings) else { continue };
                let name = instance
                    .fill(node)
                    .and_then(|node| NodeName::parse(&node, namespace.as_ref()))
                    .and_then(|name| {
                        let same_as_first = instance.index == 1
                            && nodes
                                .get(first_node + offset)
                                .is_some_and(|first| first.name == name && first.index == index);
                        // Several assets may share a node such as a mast's wind speed, but sharing a power node would
                        // count it twice.
                        match same_as_first && mapping.signal == gatecast_wire::signals::POWER_KW {
                            true => Err("is the same for every asset; put {asset} or {n} in it".to_owned()),
                            false => Ok(name),
                        }
                    });
                let name = name.map_err(|message| findings.add(mapping.place.key("node"), message)).ok();
                if let Some((name, ())) = name.zip(catalog.add_point(mapping, &instance, findings)) {
                    nodes.push(Node { name, index, conversion: mapping.conversion.clone() });
                }
            }
        }
    }
}
