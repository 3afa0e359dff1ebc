//! The keys that `[[sparkplug]]` and `[[mqtt]]` share: how to reach the plant's broker.

use std::path::{Path, PathBuf};

use gatecast_wire::{BrokerConfig, BrokerUrl, topics};
use rumqttc::MqttOptions;

use crate::config::{Loader, Place, Secrets};

const MAX_TOPIC_BYTES: usize = 1000;

/// Declares a section's `LinkTable`: the broker's keys, then its own. Serde's `flatten` would accept unknown keys.
macro_rules! link_table {
    ($($key:ident: $kind:ty),* $(,)?) => {
        #[derive(Debug, serde::Deserialize, Default)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct LinkTable {
            name: Option<String>,
            url: Option<String>,
            client_id: Option<String>,
            ca_file: Option<std::path::PathBuf>,
            certificate_file: Option<std::path::PathBuf>,
            key_file: Option<std::path::PathBuf>,
            username: Option<String>,
            password_file: Option<std::path::PathBuf>,
            password_env: Option<String>,
            $($key: $kind),*
        }

        impl LinkTable {
            fn broker_keys(&self) -> $crate::mqtt::BrokerKeys<'_> {
                $crate::mqtt::BrokerKeys {
                    name: self.name.as_deref(),
                    url: self.url.as_deref(),
                    client_id: self.client_id.as_deref(),
                    with_url: Box::new(|url| gatecast_wire::BrokerConfig {
                        url,
                        ca_file: self.ca_file.clone(),
                        certificate_file: self.certificate_file.clone(),
                        key_file: self.key_file.clone(),
                        username: self.username.clone(),
                        password_file: self.password_file.clone(),
                        password_env: self.password_env.clone(),
                    }),
                    has_devices: !self.device.is_empty(),
                }
            }
        }
    };
}
pub(crate) use link_table;

pub(crate) struct BrokerKeys<'a> {
    pub name: Option<&'a str>,
    pub url: Option<&'a str>,
    pub client_id: Option<&'a str>,
    pub with_url: Box<dyn Fn(BrokerUrl) -> BrokerConfig + 'a>,
    pub has_devices: bool,
}

/// It holds no secret: those are read for each connection.
#[derive(Debug)]
pub(crate) struct Broker {
    pub name: String,
    config: BrokerConfig,
    folder: PathBuf,
    client_id: Option<String>,
}

impl BrokerKeys<'_> {
    /// A broker may have no devices yet, so that it can be browsed.
    pub fn check(self, section: &str, place: &Place, loader: &mut Loader) -> Option<Broker> {
        let findings = &mut loader.findings;
        if self.client_id.is_some_and(|id| topic_text(id.to_owned(), &[]).is_err()) {
            findings.add(place.key("client_id"), "must be one line of text");
        }
        if let Some(Err(error)) = self.name.map(topics::validate_id) {
            findings.add(place.key("name"), format_args!("is not usable: {error}"));
        }
        let url =
            findings.required(place.key("url"), self.url, "write mqtt://HOST:1883 or mqtts://HOST:8883")?;
        let url = BrokerUrl::try_from(url.to_owned()).map_err(|error| format!("is not usable: {error}"));
        let url = findings.ok(place.key("url"), url)?;
        let address = url.to_string().replace(['[', ']'], "");
        let address = address.rsplit('/').next().unwrap_or_default().replace(':', "-");
        let broker = Broker {
            name: self.name.map_or_else(|| format!("{section}-{address}"), str::to_owned),
            config: (self.with_url)(url),
            folder: place.beside(Path::new("")),
            client_id: self.client_id.map(str::to_owned),
        };
        if loader.secrets != Secrets::None {
            findings.ok(place.clone(), broker.options().map_err(|error| format!("is not usable: {error}")));
        }
        let name = &broker.name;
        if !self.has_devices {
            findings.warnings.push(format!(
                "{name} has no [[{section}.device]] yet; `gatecast-edge browse {name}` lists what is published"
            ));
        }
        Some(broker)
    }
}

impl Broker {
    pub fn url(&self) -> String {
        self.config.url.to_string()
    }

    pub(super) fn options(&self) -> Result<MqttOptions, String> {
        // A new id each time, so that `probe` does not take over the running gateway's connection. Brokers need only
        // accept 23 letters and digits.
        let random_id = || format!("gatecast{:012x}", rand::random::<u64>() >> 16);
        let client_id = self.client_id.clone().unwrap_or_else(random_id);
        // These errors name keys of the uplink's table.
        let reword = |error: String| match error.strip_prefix("broker") {
            Some(rest) => rest.trim_start_matches(['.', ':', ' ']).replace("needs broker.", "needs "),
            None => error.replace("set broker.", "set "),
        };
        let version_5 =
            self.config.mqtt_options(&self.folder, &client_id).map_err(|error| reword(error.to_string()))?;
        let (host, port) = version_5.broker_address();
        let mut options = MqttOptions::new(client_id, host, port);
        options.set_transport(version_5.transport());
        if let Some(login) = version_5.credentials() {
            options.set_credentials(login.username, login.password);
        }
        Ok(options)
    }
}

/// Checks text that goes into a topic. The error follows the key in a message.
pub(crate) fn topic_text(text: String, forbidden: &[char]) -> Result<String, String> {
    if let Some(found) = text.chars().find(|c| forbidden.contains(c)) {
        return Err(format!(
            "is {text:?}, but may not hold {found}; to name several, use {{n}} or {{asset}}"
        ));
    }
    if text.is_empty() || text.len() > MAX_TOPIC_BYTES || text.contains(char::is_control) {
        return Err(format!("must be 1 to {MAX_TOPIC_BYTES} bytes on one line"));
    }
    Ok(text)
}
