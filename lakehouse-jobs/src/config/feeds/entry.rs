//! The keys of `[[feed]]` and `[[publish]]`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::TimeDelta;
use gatecast_files::config::Problems;
use gatecast_files::sheet::fold;
use gatecast_intake::Profile;
use gatecast_intake::feeds::folder::Folder;
use gatecast_intake::feeds::kafka::SaslConfig;
use gatecast_intake::feeds::postgres::parse_url;
use gatecast_lake::Time;
use serde::Deserialize;

use super::{Feed, Historian, KafkaTopic, Login, Mechanism, Publisher, Source};
use crate::config::profiles;
use crate::config::values::{Entry, Written};

const KEYS_OF_EVERY_FEED: &str = "profile poll_every max_records timeout";
const KEYS_OF_SERVERS: &str = "tls ca_file certificate_file key_file password_file password_env";
const LONGEST_WAIT: TimeDelta = TimeDelta::minutes(10);

/// The keys of every kind side by side, so that an error can name its key and line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct FeedEntry {
    id: String,
    kind: Option<String>,
    profile: Option<String>,
    poll_every: Option<Written>,
    timeout: Option<Written>,
    max_records: Option<usize>,
    dir: Option<PathBuf>,
    settle: Option<Written>,
    brokers: Option<Vec<String>>,
    topic: Option<String>,
    sasl: Option<String>,
    username: Option<String>,
    url: Option<String>,
    query: Option<String>,
    time_column: Option<String>,
    look_back: Option<Written>,
    start_at: Option<Written>,
    tls: Option<bool>,
    ca_file: Option<PathBuf>,
    certificate_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    password_file: Option<PathBuf>,
    password_env: Option<String>,
}

pub(in crate::config) fn check(
    (feeds, publishers): (Vec<FeedEntry>, Vec<FeedEntry>),
    profiles: &[Profile],
    folder: &Path,
    problems: &mut Problems,
) -> (Vec<Feed>, Vec<Publisher>) {
    let (mut ids, mut checked) = (HashSet::new(), (Vec::new(), Vec::new()));
    for (index, keys) in feeds.iter().enumerate() {
        let entry = &mut Entry { problems, path: format!("feed[{index}]") };
        keys.check_id(&mut ids, entry);
        checked.0.extend(keys.feed(profiles, folder, entry));
    }
    for (index, keys) in publishers.iter().enumerate() {
        let entry = &mut Entry { problems, path: format!("publish[{index}]") };
        keys.check_id(&mut ids, entry);
        if let Some(kind) = keys.kind.as_ref().filter(|kind| fold(kind) != "kafka") {
            entry.add("kind", format!("is {kind:?}; allowed: kafka"));
        }
        keys.allow_only("[[publish]]", &["timeout brokers topic sasl username", KEYS_OF_SERVERS], entry);
        let (id, timeout) = (keys.id.as_str().into(), wait("timeout", &keys.timeout, 30, entry));
        checked.1.extend(keys.topic(folder, entry).map(|topic| Publisher { id, topic, timeout }));
    }
    checked
}

fn wait(key: &str, written: &Option<Written>, usual_seconds: u64, entry: &mut Entry) -> Duration {
    let within = |wait: TimeDelta| {
        if wait <= LONGEST_WAIT { Ok(wait) } else { Err("is too long; allowed: up to 10m".into()) }
    };
    let wait = written.as_ref().and_then(|written| entry.read(key, written.duration().and_then(within)));
    wait.and_then(|wait| wait.to_std().ok()).unwrap_or(Duration::from_secs(usual_seconds))
}

impl FeedEntry {
    fn check_id(&self, taken: &mut HashSet<String>, entry: &mut Entry) {
        match gatecast_wire::topics::validate_id(&self.id) {
            Ok(_) => entry.id(&self.id, taken),
            Err(_) => entry
                .add("id", format!("is {:?}; allowed: 1 to 64 letters, digits, '-', '_' or '.'", self.id)),
        }
    }

    fn allow_only(&self, what: &str, allowed: &[&str], entry: &mut Entry) {
        macro_rules! given {
            ($($key:ident)+) => { [$((stringify!($key), self.$key.is_some())),+] };
        }
        let given = given!(profile poll_every timeout max_records dir settle brokers topic sasl username url query
            time_column look_back start_at tls ca_file certificate_file key_file password_file password_env);
        let allowed = Vec::from_iter(allowed.iter().flat_map(|keys| keys.split(' ')));
        for (key, _) in given.into_iter().filter(|(key, is_given)| *is_given && !allowed.contains(key)) {
            entry.add(key, format!("is not for {what}; allowed: {}", allowed.join(", ")));
        }
    }

    fn feed(&self, profiles: &[Profile], folder: &Path, entry: &mut Entry) -> Option<Feed> {
        let profile =
            self.profile.as_ref().and_then(|id| entry.read("profile", profiles::find(profiles, id)));
        let (poll_every, timeout) =
            (wait("poll_every", &self.poll_every, 30, entry), wait("timeout", &self.timeout, 30, entry));
        let max_records = entry.within("max_records", self.max_records.unwrap_or(100_000), 1..=1_000_000);
        let start_at = self.start_at.as_ref().and_then(|time| entry.read("start_at", time.time()));
        let kind = entry.required("kind", self.kind.as_ref())?;
        let source = match fold(kind).as_str() {
            "folder" => {
                self.allow_only("a folder", &["dir settle", KEYS_OF_EVERY_FEED], entry);
                let settle =
                    self.settle.as_ref().and_then(|settle| entry.read("settle", settle.duration_or_zero()));
                let settle =
                    settle.and_then(|settle| settle.to_std().ok()).unwrap_or(Duration::from_secs(120));
                Source::Folder(Folder { dir: folder.join(entry.required("dir", self.dir.as_ref())?), settle })
            }
            "kafka" => {
                self.allow_only(
                    "Kafka",
                    &["brokers topic sasl username start_at", KEYS_OF_SERVERS, KEYS_OF_EVERY_FEED],
                    entry,
                );
                Source::Kafka { topic: self.topic(folder, entry)?, start_at }
            }
            "postgres" | "postgresql" => {
                self.allow_only(
                    "PostgreSQL",
                    &["url query time_column look_back start_at", KEYS_OF_SERVERS, KEYS_OF_EVERY_FEED],
                    entry,
                );
                Source::Postgres(self.historian(start_at.unwrap_or_default(), folder, entry)?)
            }
            _ => return entry.read("kind", Err(format!("is {kind:?}; allowed: folder, kafka or postgres"))),
        };
        let profile = profile.cloned().unwrap_or_default();
        Some(Feed { id: self.id.as_str().into(), source, profile, poll_every, timeout, max_records })
    }

    fn login(&self, folder: &Path, entry: &mut Entry) -> Login {
        let tls = self.tls.unwrap_or(true);
        match (&self.certificate_file, &self.key_file) {
            (Some(_), None) => entry.add("certificate_file", "needs a key_file too"),
            (None, Some(_)) => entry.add("key_file", "needs a certificate_file too"),
            (identity, _) if !tls && (identity.is_some() || self.ca_file.is_some()) => {
                entry.add("tls", "is false, so its certificates would not be used")
            }
            _ => {}
        }
        if self.password_file.is_some() && self.password_env.is_some() {
            entry.add("password_env", "cannot stand beside password_file; keep one");
        }
        Login {
            folder: folder.into(),
            tls,
            ca_file: self.ca_file.clone(),
            identity: self.certificate_file.clone().zip(self.key_file.clone()),
            password_file: self.password_file.clone(),
            password_env: self.password_env.clone(),
        }
    }

    fn topic(&self, folder: &Path, entry: &mut Entry) -> Option<KafkaTopic> {
        let login = self.login(folder, entry);
        let mechanism = |name: &String| match fold(name).as_str() {
            "plain" => Ok(SaslConfig::Plain as Mechanism),
            "scramsha256" => Ok(SaslConfig::ScramSha256 as Mechanism),
            "scramsha512" => Ok(SaslConfig::ScramSha512 as Mechanism),
            _ => Err(format!("is {name:?}; allowed: plain, scram-sha-256 or scram-sha-512")),
        };
        let sasl = self
            .sasl
            .as_ref()
            .and_then(|name| entry.read("sasl", mechanism(name)))
            .zip(self.username.clone());
        let given = [
            self.sasl.is_some(),
            self.username.is_some(),
            self.password_file.is_some() || self.password_env.is_some(),
        ];
        if let Some(index) = given.iter().position(|is_given| *is_given).filter(|_| given.contains(&false)) {
            let key = [
                "sasl",
                "username",
                if self.password_file.is_some() { "password_file" } else { "password_env" },
            ][index];
            entry.add(
                key,
                "is part of a login, which needs all of sasl, username, and password_file or password_env",
            );
        }
        let is_address = |text: &String| {
            text.rsplit_once(':').is_some_and(|(host, port)| {
                !host.is_empty() && !host.contains(['/', '@', ',', ' ']) && port.parse::<u16>().is_ok()
            })
        };
        let brokers = entry.required("brokers", self.brokers.clone());
        if brokers.as_ref().is_some_and(|brokers| brokers.is_empty() || !brokers.iter().all(is_address)) {
            entry
                .add("brokers", "allowed: a list of HOST:PORT, such as [\"kafka-1:9093\", \"kafka-2:9093\"]");
        }
        let name = entry.required("topic", self.topic.clone());
        Some(KafkaTopic { brokers: brokers?, name: name?, sasl, login })
    }

    fn historian(&self, start_at: Time, folder: &Path, entry: &mut Entry) -> Option<Historian> {
        let (login, url) = (self.login(folder, entry), entry.required("url", self.url.clone()));
        url.iter().filter_map(|url| parse_url(url).err()).for_each(|problem| entry.add("url", problem));
        let (sql, time_column) = (
            entry.required("query", self.query.clone()),
            entry.required("time_column", self.time_column.clone()),
        );
        if sql.as_ref().is_some_and(|sql| !sql.contains("$1")) {
            entry.add(
                "query",
                "must take the time from which rows are wanted as $1, as in WHERE measured_at >= $1",
            );
        }
        let look_back =
            self.look_back.as_ref().and_then(|written| entry.read("look_back", written.duration_or_zero()));
        let look_back = look_back.unwrap_or(TimeDelta::hours(2));
        Some(Historian { url: url?, sql: sql?, time_column: time_column?, look_back, start_at, login })
    }
}
