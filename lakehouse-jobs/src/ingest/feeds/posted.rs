//! Telemetry that is posted to the server.

use std::collections::BTreeSet;
use std::path::Path;

use gatecast_intake::feeds::{LiveReader, Part};
use gatecast_intake::{BadRow, Profile};
use gatecast_lake::{Text, digest_mark};

pub use super::stage::Receipt;
use super::stage::{Delivery, Stage};
use crate::ingest::import::live_reader;
use crate::ingest::rejected;
use crate::job::Job;
use crate::{Config, Result};

pub const MAX_ROWS: usize = 50_000;

pub enum Body<'a> {
    Json(&'a [u8]),
    Csv(&'a [u8]),
}

/// Who posts, and how it is to be read.
pub struct Poster<'a> {
    /// The token's name.
    pub name: &'a str,
    /// `None` is every site.
    pub sites: Option<&'a BTreeSet<Text>>,
    pub profile: Option<&'a str>,
    /// The same for a request and its retries.
    pub idempotency_key: Option<&'a str>,
}

/// Why nothing of a request lands.
#[derive(Debug)]
pub enum Refused {
    BadInput(String),
    NotItsSite(String),
    TooManyRows,
}

/// A request that has been read, and has at least one good row.
pub struct Posted {
    sender: String,
    reader: LiveReader,
    part: [(String, Part); 1],
}

impl Posted {
    pub fn read(config: &Config, poster: &Poster, body: Body) -> Result<Self, Refused> {
        let profile = poster.profile.map(|id| config.profile(id)).transpose();
        let profile: Profile = profile
            .map_err(|problem| Refused::BadInput(format!("profile {problem}")))?
            .cloned()
            .unwrap_or_default();
        if profile.is_final {
            return Err(Refused::BadInput(
                "final values cannot be posted; import them, or use a [[feed]]".into(),
            ));
        }
        let mut reader = live_reader(config, profile);
        if let Some(sites) = poster.sites {
            // To this reader, another's asset is like one that does not exist.
            reader
                .assets
                .retain(|id, _| config.asset(id).is_some_and(|asset| sites.contains(&asset.site.id)));
            reader.plants.retain(|plant| sites.contains(&*plant.site_id));
        }
        let part = match body {
            Body::Json(bytes) => reader.read_json(Path::new("the body"), bytes),
            Body::Csv(bytes) => reader.read_csv(Path::new("the body"), bytes),
        };
        let part = part.map_err(|error| Refused::BadInput(error.to_string()))?;
        let lines = part
            .measurements
            .iter()
            .map(|record| record.line)
            .chain(part.samples.iter().map(|sample| sample.line));
        if BTreeSet::from_iter(lines).len() + part.bad_rows.len() > MAX_ROWS {
            return Err(Refused::TooManyRows);
        }
        if poster.sites.is_some() && part.names_unknown_asset {
            return Err(Refused::NotItsSite(
                "a row names an asset that is not of this token's sites, so nothing landed".into(),
            ));
        }
        if part.good_records() == 0 {
            let first = part.bad_rows.first().map(|row| format!("row {}: {}", row.line, row.reason));
            let why = first.or(part.warnings.first().cloned()).unwrap_or("it has none".into());
            return Err(Refused::BadInput(format!("no row could be read, so nothing landed; {why}")));
        }
        let name = poster.idempotency_key.map(|key| format!("{:x}", digest_mark(key))).unwrap_or_default();
        Ok(Self { sender: format!("http:{}", poster.name), reader, part: [(name, part)] })
    }

    pub fn bad_rows(&self) -> &[BadRow] {
        &self.part[0].1.bad_rows
    }

    pub fn warnings(&self) -> &[String] {
        &self.part[0].1.warnings
    }

    fn delivery(&self) -> Delivery<'_> {
        let has_keys = !self.part[0].0.is_empty();
        Delivery { sender: &self.sender, reader: &self.reader, parts: &self.part, may_repeat: true, has_keys }
    }
}

/// Lands the requests in one commit, in their order.
pub fn land(job: &Job, requests: &[&Posted]) -> Result<Vec<Receipt>> {
    let bad =
        Vec::from_iter(requests.iter().flat_map(|posted| posted.delivery().rejected(true, job.clock.now())));
    job.retrying(|| rejected::keep_new(job, &bad))?;
    let receipts = job.retrying(|| {
        let mut stage = Stage::new(job)?;
        let receipts = requests.iter().map(|posted| stage.add(posted.delivery()));
        let receipts = receipts.collect::<Result<Vec<_>>>()?;
        stage.commit(false, |_| {}).map(|_| receipts)
    })?;
    job.lake.checkpoint_where_due();
    Ok(receipts)
}
