//! IEC 60870-5-104. A general interrogation gives every value, and the station then sends changes by itself.
//!
//! A time tag moves a change back to when it happened, within the open window. A much older change is a buffered
//! event, or a sign of the wrong zone. It must not overwrite a fresher value, so the station is interrogated instead.

mod config;
mod link;
mod objects;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::TimeDelta;
use chrono_tz::Tz;
use gatecast_wire::Quality;
use iec104::asdu::Asdu;
use iec104::cot::Cot;
use iec104::types_id::TypeId;

pub(crate) use self::config::LinkTable;
use self::link::{Connection, LinkError};
use crate::config::Conversion;
use crate::recorder::{Feed, Recorder, Update};
use crate::retry::{Backoff, STEADY_CONNECTION};

/// The furthest that a time tag can be from the gateway's clock and still be believed.
const MAX_TAG_DISTANCE: TimeDelta = TimeDelta::seconds(60);
/// The least time between interrogations of a station.
const INTERROGATION_SPACING: Duration = Duration::from_secs(3);
/// Causes of transmission that answer an interrogation, with the current value whatever its tag.
const INTERROGATED: std::ops::RangeInclusive<u8> = 20..=36;
/// Causes that say that the station does not know a request's type, cause, station or object.
const NOT_UNDERSTOOD: std::ops::RangeInclusive<u8> = 44..=47;

#[derive(Debug)]
pub(crate) struct Link {
    address: String,
    /// Its number in the recorder.
    device: usize,
    timeout: Duration,
    interrogate_every: Duration,
    /// By common address.
    stations: BTreeMap<u16, Station>,
}

#[derive(Debug, Default)]
struct Station {
    /// The zone of the station's time tags. Without it, they are ignored.
    zone: Option<Tz>,
    /// The points that each object address feeds.
    points: BTreeMap<u32, Vec<(usize, Conversion)>>,
}

/// The interrogation state of one station, which lasts for one connection.
struct Progress<'a> {
    station: &'a Station,
    interrogated_at: Option<Instant>,
    /// Set when the values may be out of date, so that the station is interrogated again soon.
    wants_interrogation: bool,
    /// When the first unanswered interrogation was sent. Any message from the station clears it.
    unanswered_since: Option<Instant>,
    /// Objects that have never been received, or that the current interrogation has not delivered yet.
    unheard: BTreeSet<u32>,
    /// Objects that an earlier interrogation delivered, and so are expected from the next. Others may only ever be
    /// sent spontaneously.
    interrogated: BTreeSet<u32>,
    /// Why the last interrogation failed.
    failure: Option<&'static str>,
    tag_warning: Option<String>,
}

pub(crate) async fn run(link: Link, recorder: Arc<Recorder>) {
    let feed = recorder.feed(link.device);
    let mut backoff = Backoff::for_reconnecting();
    loop {
        let started = Instant::now();
        let Err(error) = listen(&link, &feed).await;
        feed.lost(error);
        if started.elapsed() > STEADY_CONNECTION {
            backoff.reset();
        }
        tokio::time::sleep(backoff.next_wait()).await;
    }
}

async fn listen(link: &Link, feed: &Feed) -> Result<Infallible, LinkError> {
    let mut connection = Connection::open(&link.address, link.timeout).await?;
    let mut stations: BTreeMap<u16, Progress> =
        link.stations.iter().map(|(&address, station)| (address, Progress::new(station))).collect();
    loop {
        for (&address, progress) in &mut stations {
            let wait =
                if progress.wants_interrogation { INTERROGATION_SPACING } else { link.interrogate_every };
            if progress.interrogated_at.is_none_or(|at| at.elapsed() >= wait) {
                // Test frames show only that the link is up. A station behind it can still be dead.
                if progress.unanswered_since.get_or_insert_with(Instant::now).elapsed() > link.timeout {
                    progress.fail("does not answer interrogations", &mut feed.update());
                }
                (progress.interrogated_at, progress.wants_interrogation) = (Some(Instant::now()), false);
                connection.interrogate(address);
            }
        }
        let asdu = connection.next().await?;
        let mut update = feed.update();
        match asdu.as_deref().map(Asdu::parse) {
            Some(Ok(asdu)) => {
                if let Some(progress) = stations.get_mut(&asdu.address_field).filter(|_| !asdu.test) {
                    progress.take(&asdu, &mut update);
                }
            }
            // The unreadable frame may have carried a new value, so every station is interrogated again.
            Some(Err(error)) => {
                tracing::debug!("{}: unreadable ASDU: {error}", link.address);
                stations.values_mut().for_each(|progress| progress.wants_interrogation = true);
            }
            None => {}
        }
        match stations.iter().find_map(|(address, progress)| Some((address, progress.warning()?))) {
            Some((address, warning)) => update.warn(format_args!("station {address} {warning}")),
            None => update.clear_warning(),
        }
        if connection.is_started() {
            update.prove();
        }
    }
}

impl<'a> Progress<'a> {
    fn new(station: &'a Station) -> Self {
        Self {
            station,
            interrogated_at: None,
            wants_interrogation: false,
            unanswered_since: None,
            unheard: station.points.keys().copied().collect(),
            interrogated: BTreeSet::new(),
            failure: None,
            tag_warning: None,
        }
    }

    fn warning(&self) -> Option<&str> {
        self.failure.or(self.tag_warning.as_deref())
    }

    fn take(&mut self, asdu: &Asdu, update: &mut Update<'_>) {
        self.unanswered_since = None;
        match asdu.type_id {
            // The station restarted.
            TypeId::M_EI_NA_1 => self.wants_interrogation = true,
            TypeId::C_IC_NA_1 if asdu.negative || NOT_UNDERSTOOD.contains(&(asdu.cot as u8)) => {
                if self.interrogated.is_empty() {
                    self.fail("refused the interrogation: check common_address", update);
                } else {
                    self.fail("has started to refuse interrogations", update);
                    // The station may just be busy, so try again.
                    self.wants_interrogation = true;
                }
            }
            TypeId::C_IC_NA_1 if asdu.cot == Cot::ActivationConfirmation => {
                self.failure = None;
                self.unheard.extend(&self.interrogated);
            }
            TypeId::C_IC_NA_1 if asdu.cot == Cot::ActivationTermination => self.flag_unheard(update),
            _ => self.take_values(asdu, update),
        }
    }

    /// Marks all of the station's points as unusable, since their values can no longer be confirmed.
    fn fail(&mut self, failure: &'static str, update: &mut Update<'_>) {
        self.failure = Some(failure);
        for (address, points) in &self.station.points {
            let quality =
                if self.unheard.contains(address) { Quality::BadAddress } else { Quality::CommLost };
            for (point, _) in points {
                update.set(*point, Err(quality), || format!("object {address}: the interrogation failed"));
            }
        }
    }

    fn flag_unheard(&self, update: &mut Update<'_>) {
        for address in &self.unheard {
            for (point, _) in self.station.points.get(address).into_iter().flatten() {
                update.set(*point, Err(Quality::BadAddress), || {
                    format!("object {address}: not in the interrogation")
                });
            }
        }
    }

    fn take_values(&mut self, asdu: &Asdu, update: &mut Update<'_>) {
        let is_current = INTERROGATED.contains(&(asdu.cot as u8));
        for object in objects::read(&asdu.information_objects) {
            let Some(points) = self.station.points.get(&object.address) else { continue };
            if is_current {
                self.failure = None;
                self.interrogated.insert(object.address);
            }
            let tag = object.time.as_ref().zip(self.station.zone).filter(|_| !is_current);
            let age = tag.and_then(|(tag, zone)| objects::age(tag, zone, update.now()));
            if let Some(age) = age {
                let side = if age > TimeDelta::zero() { "behind" } else { "ahead of" };
                let minutes = (age.abs().as_seconds_f64() / 60.0).round();
                self.tag_warning = (age.abs() > MAX_TAG_DISTANCE).then(|| {
                    format!(
                        "sends time tags {minutes} min {side} the gateway: check its timezone and both clocks"
                    )
                });
            }
            if age > Some(MAX_TAG_DISTANCE) {
                self.wants_interrogation = true;
                continue;
            }
            let age = age.and_then(|age| age.num_microseconds()).map_or(0, |micros| micros.max(0));
            for (point, conversion) in points {
                let describe =
                    || format!("object {} = {} ({:?})", object.address, object.value, asdu.type_id);
                update.set_earlier(*point, object.reading().map(|raw| conversion.apply(raw)), age, describe);
            }
            self.unheard.remove(&object.address);
        }
    }
}
