//! Listing the metrics that nodes publish, for `gatecast-edge browse`.

use std::collections::BTreeMap;
use std::time::Instant;

use gatecast_wire::Quality;
use rumqttc::Publish;

use super::Plan;
use super::metrics::{Aliases, Sample};
use super::payload::Payload;
use super::rebirth::Rebirth;
use super::topic::{Kind, NAMESPACE, NodeId, Topic};
use super::value::{self, UNSTATED};
use crate::config::Index;
use crate::listing::{ListedDevice, ListedPoint, Listing, MAX_ELEMENTS};
use crate::mqtt::{Listener, Survey, Tick};

/// Metrics that steer the session, and measure nothing.
const CONTROLS: [&str; 3] = ["bdSeq", "Node Control/", "Device Control/"];

#[derive(Default)]
struct Heard {
    has_birth: bool,
    problem: Option<String>,
    /// The shown value of each metric, or of each element of one.
    values: BTreeMap<(String, Option<usize>), String>,
}

pub(crate) struct Births {
    node: Option<NodeId>,
    rebirth: Option<Rebirth>,
    devices: BTreeMap<(NodeId, String), Heard>,
    /// How many more devices and points may be listed.
    room: usize,
}

impl Births {
    /// A birth is requested once, only from a node that is named, and only if the config allows it.
    pub fn new(plan: &Plan, node: Option<NodeId>, max_points: usize) -> Self {
        let rebirth =
            node.as_ref().zip(plan.rebirth_interval).map(|(node, interval)| Rebirth::new(node, interval));
        Self { node, rebirth, devices: BTreeMap::new(), room: max_points }
    }
}

impl Listener for Births {
    fn filters(&self) -> Vec<String> {
        vec![self.node.as_ref().map_or_else(|| format!("{NAMESPACE}/#"), NodeId::filter)]
    }

    fn take(&mut self, message: &Publish, _: Instant) {
        let topic = Topic::parse(&message.topic).filter(|topic| topic.kind != Kind::Death && self.room > 0);
        let Some(Topic { node, device, kind }) = topic else { return };
        let room = &mut self.room;
        let heard = self.devices.entry((node, device.to_owned())).or_insert_with(|| {
            *room -= 1;
            Heard::default()
        });
        if heard.has_birth && kind == Kind::Data {
            return;
        }
        heard.has_birth = kind == Kind::Birth;
        let mut visit = |sample: Sample<'_>| {
            for (position, shown) in shown_values(sample) {
                if *room > 0 && heard.values.insert((sample.name.to_owned(), position), shown).is_none() {
                    *room -= 1;
                }
            }
        };
        let walked =
            Payload::read(&message.payload).and_then(|payload| Aliases::default().walk(&payload, &mut visit));
        heard.problem = walked.err().map(|problem| format!("a message {problem}"));
    }

    fn tick(&mut self, tick: &Tick<'_>) {
        if let Some(mut rebirth) = self.rebirth.take() {
            rebirth.request(tick.client, tick.now);
        }
    }
}

/// The parts of a metric that could be points.
fn shown_values(sample: Sample<'_>) -> Vec<(Option<usize>, String)> {
    let Sample { name, datatype, .. } = sample;
    let shown = |position: Option<usize>| {
        let (value, index) = (sample.value?, Index(position.into_iter().collect()));
        match value::reading(datatype, value, &index) {
            Ok(_) => Some((position, value::describe(datatype, value, &index))),
            Err(Quality::NotANumber) if datatype == UNSTATED && value::needs_datatype(value) => {
                Some((position, "its type is in the birth".to_owned()))
            }
            Err(_) => None,
        }
    };
    match sample.value {
        _ if sample.is_historical || CONTROLS.iter().any(|control| name.starts_with(control)) => Vec::new(),
        None if value::is_number(datatype) => vec![(None, "null".to_owned())],
        _ if value::is_array(datatype) => (0..MAX_ELEMENTS).map(Some).filter_map(shown).collect(),
        _ => shown(None).into_iter().collect(),
    }
}

impl Survey for Births {
    fn into_listing(self) -> Listing {
        let mut listing = Listing { is_cut_short: self.room == 0, ..Listing::default() };
        for ((node, device), heard) in self.devices {
            let ids = [("group_id", &node.group), ("node_id", &node.node), ("device_id", &device)];
            let keys: Vec<_> =
                ids.into_iter().filter(|(_, id)| !id.is_empty()).map(|(key, id)| (key, id.clone())).collect();
            let path: Vec<_> = keys.iter().map(|(_, id)| id.clone()).collect();
            let unborn = (!heard.has_birth).then(|| {
                format!(
                    "no birth was heard, so metrics may be missing; restart the node, or set request_rebirth and \
                     pass --node {node}"
                )
            });
            listing
                .warnings
                .extend(heard.problem.or(unborn).map(|problem| format!("{}: {problem}", path.join("/"))));
            let point = |((name, position), value): ((String, Option<usize>), String)| {
                let index = Index(position.into_iter().collect());
                ListedPoint::new(&name, ("metric", name.clone()), &index, value)
            };
            listing.devices.push(ListedDevice {
                path,
                keys,
                points: heard.values.into_iter().map(point).collect(),
            });
        }
        listing
    }
}
