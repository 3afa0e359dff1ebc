//! One edge node's session: its births, deaths and sequence, and what they mean for its devices.

use std::collections::BTreeMap;
use std::time::Instant;

use prost::bytes::Bytes;

use super::device::Device;
use super::payload::{Payload, Unreadable};
use super::rebirth::Rebirth;
use super::sequence::{Order, REORDER_TIME, Sequence};
use super::topic::{Kind, Topic};
use crate::mqtt::{self, Tick};

const GAP: &str = "the node's sequence shows that messages were lost";

pub(super) struct Node {
    devices: BTreeMap<String, Device>,
    rebirth: Option<Rebirth>,
    session: Session,
}

/// What is known of the node from one connection to the broker.
#[derive(Default)]
struct Session {
    sequence: Sequence,
    heard_at: Option<Instant>,
    bd_seq: Option<u64>,
    /// The `bdSeq` of the birth before, if its death has not come yet.
    superseded_bd_seq: Option<u64>,
    died_at: Option<Instant>,
    /// Nothing has been missed since the last birth, so another would tell nothing new.
    is_complete: bool,
}

impl Node {
    pub fn new(devices: BTreeMap<String, Device>, rebirth: Option<Rebirth>) -> Self {
        Self { devices, rebirth, session: Session::default() }
    }

    pub fn take(&mut self, topic: &Topic<'_>, bytes: &Bytes, now: Instant) {
        let payload = Payload::read(bytes);
        let bd_seq = || payload.as_ref().ok().and_then(Payload::bd_seq);
        match (topic.kind, topic.device) {
            (Kind::Death, "") => return self.take_death(bd_seq(), now),
            (Kind::Birth, "") => self.take_birth(bd_seq(), now),
            _ => {}
        }
        let seq = payload.as_ref().ok().and_then(|payload| payload.seq);
        let order = self.session.sequence.place(seq, (topic.device, bytes), now);
        match order {
            Order::Repeat => return,
            Order::Late if topic.kind == Kind::Data => return,
            Order::Gap { may_hide_birth } => self.take_gap(may_hide_birth, now),
            Order::Next | Order::Late => {}
        }
        // A death can overtake the node's last messages. Data that still comes later shows that it was the death
        // of an older session with the same bdSeq.
        if self.session.died_at.is_some_and(|at| now - at <= REORDER_TIME) {
            return;
        }
        if self.session.died_at.take().is_some() {
            self.lose_all("the node sends data after its death, with no birth", now, now);
        }
        self.session.heard_at = Some(now);
        self.pass_to_device(topic, payload, order == Order::Late, now);
    }

    fn pass_to_device(
        &mut self,
        topic: &Topic<'_>,
        payload: Result<Payload, Unreadable>,
        is_late: bool,
        now: Instant,
    ) {
        let Some(device) = self.devices.get_mut(topic.device) else { return };
        let is_understood = match topic.kind {
            Kind::Death => return device.die(),
            Kind::Birth => device.take_birth(payload, now),
            Kind::Data => device.take_data(payload, now),
        };
        self.session.is_complete &= is_understood;
        if is_late {
            device.lose_values(GAP, now, now);
        }
        // A report looks at every metric, so steady data leaves it to the tick.
        if topic.kind == Kind::Birth || device.has_reported_unknown() {
            device.report(true, now);
        }
    }

    fn take_birth(&mut self, bd_seq: Option<u64>, now: Instant) {
        let old = std::mem::take(&mut self.session);
        let superseded_bd_seq = match old.bd_seq == bd_seq {
            true => old.superseded_bd_seq,
            false => old.bd_seq.filter(|_| old.died_at.is_none()),
        };
        self.session = Session { bd_seq, superseded_bd_seq, is_complete: true, ..Session::default() };
        self.devices.values_mut().for_each(|device| device.await_birth(now));
    }

    /// The broker may publish an old session's will after the new session's birth, so a death must match the birth.
    /// The next number counts too: pysparkplug has already moved on to it when it says goodbye.
    fn take_death(&mut self, bd_seq: Option<u64>, now: Instant) {
        if let Some((dead, current)) =
            bd_seq.zip(self.session.bd_seq).filter(|(dead, current)| dead != current)
        {
            let is_superseded = self.session.superseded_bd_seq.take_if(|old| *old == dead).is_some();
            if is_superseded || dead.wrapping_sub(current) as u8 != 1 {
                return;
            }
        }
        (self.session.died_at, self.session.is_complete) = (Some(now), false);
        self.devices.values_mut().for_each(|device| device.go_offline("the node is offline (NDEATH)"));
    }

    fn take_gap(&mut self, may_hide_birth: bool, now: Instant) {
        self.session.is_complete = false;
        if may_hide_birth || self.session.died_at.is_some() {
            self.session.bd_seq = None;
            self.devices.values_mut().for_each(Device::forget_birth);
        }
        if self.session.died_at.is_none() {
            // The lost messages were sent at some time after the last one that arrived.
            self.lose_all(GAP, self.session.heard_at.unwrap_or(now), now);
        }
    }

    fn lose_all(&mut self, cause: &str, since: Instant, now: Instant) {
        self.devices.values_mut().for_each(|device| device.lose_values(cause, since, now));
    }

    pub fn tick(&mut self, tick: &Tick<'_>) {
        for device in self.devices.values_mut() {
            self.session.is_complete &= !device.expire(tick.now);
            device.report(tick.is_proven, tick.now);
        }
        // A dead node is born again by itself.
        if let Some(rebirth) = &mut self.rebirth
            && !self.session.is_complete
            && self.session.died_at.is_none()
        {
            rebirth.request(tick.client, tick.now);
        }
    }

    pub fn disconnected(&mut self, error: &mqtt::Error) {
        self.session = Session::default();
        self.devices.values_mut().for_each(|device| device.disconnected(error));
    }
}
