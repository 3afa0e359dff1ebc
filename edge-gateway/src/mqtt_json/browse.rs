//! Listing the numbers in each topic's messages, for `gatecast-edge browse`.

use std::collections::BTreeMap;
use std::time::Instant;

use rumqttc::Publish;
use serde_json::Value;

use super::document;
use super::path::{Path, Step};
use crate::config::Index;
use crate::listing::{ListedDevice, ListedPoint, Listing, MAX_ELEMENTS};
use crate::mqtt::{Listener, Survey};

pub(crate) struct Documents {
    filter: String,
    /// The shown value at each path of each topic.
    topics: BTreeMap<String, BTreeMap<Path, String>>,
    /// The first message that could not be read.
    problem: Option<String>,
    /// How many more points may be listed.
    room: usize,
}

impl Documents {
    pub fn new(filter: String, max_points: usize) -> Self {
        Self { filter, topics: BTreeMap::new(), problem: None, room: max_points }
    }

    fn collect(&mut self, topic: &str, steps: &[Step], value: &Value) {
        let mut descend = |step, value| self.collect(topic, &[steps, &[step]].concat(), value);
        match value {
            Value::Object(members) => {
                members.iter().for_each(|(key, value)| descend(Step::Key(key.as_str().into()), value))
            }
            Value::Array(items) => {
                (0..MAX_ELEMENTS)
                    .zip(items)
                    .for_each(|(position, value)| descend(Step::Position(position), value));
            }
            _ if self.room > 0 && (value.is_null() || document::reading(value).is_ok()) => {
                let path = Path(steps.into());
                // A path that a config could not hold is of no use.
                if Path::parse(&path.to_string()).as_ref() == Ok(&path) {
                    let paths = self.topics.entry(topic.to_owned()).or_default();
                    self.room -= usize::from(paths.insert(path, document::describe(value)).is_none());
                }
            }
            _ => {}
        }
    }
}

impl Listener for Documents {
    fn filters(&self) -> Vec<String> {
        vec![self.filter.clone()]
    }

    fn take(&mut self, message: &Publish, _: Instant) {
        match document::parse(&message.payload) {
            Ok(document) => self.collect(&message.topic, &[], &document),
            Err(_) if message.payload.is_empty() || self.problem.is_some() => {}
            Err(problem) => self.problem = Some(format!("a message on {} {problem}", message.topic)),
        }
    }
}

impl Survey for Documents {
    fn into_listing(self) -> Listing {
        let device = |(topic, paths): (String, BTreeMap<Path, String>)| {
            let levels: Vec<_> = topic.split('/').map(str::to_owned).collect();
            let point = |(path, value): (Path, String)| {
                let word = |step: &Step| match step {
                    Step::Key(key) => key.to_string(),
                    Step::Position(position) => position.to_string(),
                    Step::Having(condition) => condition.1.clone(),
                };
                let name = path.0.iter().map(word).collect::<Vec<_>>().join(" ");
                let name = levels.last().filter(|_| name.is_empty()).unwrap_or(&name);
                ListedPoint::new(name, ("path", path.to_string()), &Index::default(), value)
            };
            let points = paths.into_iter().map(point).collect();
            ListedDevice { path: levels, keys: vec![("topic", topic)], points }
        };
        Listing {
            devices: self.topics.into_iter().map(device).collect(),
            warnings: self.problem.into_iter().collect(),
            is_cut_short: self.room == 0,
        }
    }
}
