//! Feeds, and the topics that forecasts are published to.

mod entry;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use gatecast_intake::Profile;
use gatecast_intake::feeds::folder::Folder;
use gatecast_intake::feeds::kafka::{Credentials, SaslConfig, Topic};
use gatecast_intake::feeds::postgres::Query;
use gatecast_lake::{Text, Time};
use gatecast_wire::{Secret, client_tls};

pub(super) use self::entry::{FeedEntry, check};

type Mechanism = fn(Credentials) -> SaslConfig;

#[derive(Clone, Debug)]
pub(crate) struct Feed {
    pub(crate) id: Text,
    pub(crate) source: Source,
    pub(crate) profile: Profile,
    /// Under the continuous trigger.
    pub(crate) poll_every: Duration,
    pub(crate) timeout: Duration,
    pub(crate) max_records: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Folder(Folder),
    Kafka { topic: KafkaTopic, start_at: Option<Time> },
    Postgres(Historian),
}

/// A topic that each vintage goes to.
#[derive(Debug)]
pub(crate) struct Publisher {
    pub(crate) id: Text,
    pub(crate) topic: KafkaTopic,
    pub(crate) timeout: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct KafkaTopic {
    brokers: Vec<String>,
    pub(crate) name: String,
    /// With the user's name.
    sasl: Option<(Mechanism, String)>,
    login: Login,
}

#[derive(Clone, Debug)]
pub(crate) struct Historian {
    url: String,
    sql: String,
    time_column: String,
    look_back: TimeDelta,
    start_at: Time,
    login: Login,
}

/// Its files and variables are read at each connection, so a command that needs no feed needs none of them.
#[derive(Clone, Debug)]
struct Login {
    folder: PathBuf,
    tls: bool,
    ca_file: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
    password_file: Option<PathBuf>,
    password_env: Option<String>,
}

impl Source {
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Folder(_) => "folder",
            Self::Kafka { .. } => "kafka",
            Self::Postgres(_) => "postgres",
        }
    }
}

impl Login {
    fn password(&self) -> Result<Option<String>, String> {
        let secret = Secret::read(&self.folder, self.password_file.as_deref(), self.password_env.as_deref());
        Ok(secret.map_err(|error| error.to_string())?.map(|secret| secret.expose().into()))
    }

    fn tls(&self) -> Result<Option<Arc<gatecast_intake::feeds::Tls>>, String> {
        let identity = self.identity.as_ref().map(|(certificate, key)| (&**certificate, &**key));
        let config =
            self.tls.then(|| client_tls(&self.folder, self.ca_file.as_deref(), identity)).transpose();
        // Its errors name the keys of `[broker]`, which are the same.
        Ok(config
            .map_err(|error| error.to_string().replacen("broker.", "", 1).replacen("broker: ", "", 1))?
            .map(Arc::new))
    }
}

impl KafkaTopic {
    pub(crate) fn with_secrets(&self) -> Result<Topic, String> {
        let login = self.sasl.clone().zip(self.login.password()?);
        let sasl = login.map(|((mechanism, user), password)| mechanism(Credentials::new(user, password)));
        Ok(Topic { brokers: self.brokers.clone(), name: self.name.clone(), tls: self.login.tls()?, sasl })
    }
}

impl Historian {
    pub(crate) fn with_secrets(&self) -> Result<Query, String> {
        let Self { url, sql, time_column, look_back, start_at, login } = self.clone();
        Ok(Query {
            url,
            password: login.password()?,
            tls: login.tls()?,
            sql,
            time_column,
            look_back,
            start_at,
        })
    }
}
