//! `[[mqtt]]` and `[[mqtt.device]]`.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use gatecast_wire::signals::POWER_KW;
use serde::Deserialize;

use super::device::{DevicePlan, Source};
use super::path::Path;
use super::{Link, Plan};
use crate::config::{
    self, Findings, InlinePoint, Instance, Loader, Mapping, Place, PointSource, Repeat, Row,
};
use crate::mqtt;

/// A wildcard would mix several publishers into one point.
const WILDCARDS: &[char] = &['+', '#'];

mqtt::link_table! {
    device: Vec<DeviceTable>,
}

#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct DeviceTable {
    topic: Option<String>,
    time_path: Option<String>,
    timezone: Option<String>,
    stale_seconds: Option<f64>,
    asset: Option<String>,
    assets: Vec<String>,
    numbers: Option<toml::Value>,
    profile: Option<PathBuf>,
    points: Vec<InlinePoint>,
    points_file: Option<PathBuf>,
    encoding: Option<String>,
}

/// Topics and time paths, each kept once however many points use it.
#[derive(Default)]
struct Shared {
    topics: HashSet<Arc<str>>,
    time_paths: BTreeSet<Arc<Path>>,
}

impl LinkTable {
    pub fn check(&self, place: &Place, loader: &mut Loader) -> Option<Link> {
        let broker = self.broker_keys().check("mqtt", place, loader);
        let entries = self.device.iter().enumerate();
        let plans =
            entries.flat_map(|(index, table)| table.plans(&place.entry("device", index), loader)).collect();
        Some(Link { broker: broker?, plan: Plan(plans) })
    }
}

impl DeviceTable {
    fn plans(&self, place: &Place, loader: &mut Loader) -> Vec<DevicePlan> {
        let Loader { catalog, findings, .. } = loader;
        let own = PointSource::new(place, &self.points, &self.points_file, &self.encoding);
        let rows = config::rows_with_profile(
            own,
            self.profile.as_deref(),
            &["path", "topic", "time_path"],
            findings,
        );
        let mappings: Vec<_> = rows.iter().map(|row| Mapping::read(row, findings)).collect();
        let stale_after =
            findings.seconds(place.key("stale_seconds"), self.stale_seconds, 180.0, 1.0..=86_400.0);
        let zone = findings.timezone(place.key("timezone"), self.timezone.as_deref());
        if zone.is_some()
            && self.time_path.is_none()
            && rows.iter().all(|row| row.text("time_path").is_none())
        {
            findings.add(place.key("timezone"), "has no effect without time_path");
        }

        let (mut plans, mut shared, mut powers) = (Vec::new(), Shared::default(), BTreeSet::new());
        let repeat =
            Repeat { asset: self.asset.as_deref(), assets: &self.assets, numbers: self.numbers.as_ref() };
        for instance in repeat.instances(&[], place, findings) {
            let sources: Vec<_> =
                rows.iter().map(|row| self.source(row, &instance, place, &mut shared, findings)).collect();
            let topic = sources.iter().flatten().next().map_or("", |(topic, ..)| topic);
            let name = instance
                .asset
                .as_ref()
                .map_or_else(|| topic.to_owned(), |asset| format!("{asset} ({topic})"));
            let number = catalog.add_device(name, stale_after + mqtt::LEASE);
            let mut points = Vec::with_capacity(rows.len());
            for (mapping, source) in mappings.iter().zip(sources) {
                let Some((mapping, (topic, path, time_path))) = mapping.as_ref().zip(source) else {
                    continue;
                };
                if mapping.signal == POWER_KW
                    && !powers.insert((topic.clone(), path.clone()))
                    && instance.index > 0
                {
                    let message = "is the same for every asset; put {asset} or {n} in it, or in topic";
                    findings.add(mapping.place.key("path"), message);
                }
                if catalog.add_point(mapping, &instance, findings).is_some() {
                    points.push(Source { topic, path, time_path, conversion: mapping.conversion.clone() });
                }
            }
            plans.push(DevicePlan { number, stale_after, zone, points });
        }
        plans
    }

    /// A point's topic, path and time path. `None` means that a problem was reported.
    fn source(
        &self,
        row: &Row,
        instance: &Instance,
        place: &Place,
        shared: &mut Shared,
        findings: &mut Findings,
    ) -> Option<(Arc<str>, Path, Option<Arc<Path>>)> {
        let inherited = |key: &str, of_device: &Option<String>| match row.text(key) {
            Some(text) => (row.place.key(key), Some(instance.fill(text))),
            None => (place.key(key), of_device.as_deref().map(|text| instance.fill(text))),
        };
        let parse = |text: Result<String, String>| text.and_then(|text| Path::parse(&text));
        let path = row.required("path", findings);
        let path = path.and_then(|text| findings.ok(row.place.key("path"), parse(instance.fill(text))));

        let (topic_place, topic) = inherited("topic", &self.topic);
        let topic =
            topic.unwrap_or_else(|| Err("is missing; set it on the device, or on each point".to_owned()));
        let topic = findings.ok(topic_place, topic.and_then(|topic| mqtt::topic_text(topic, WILDCARDS)));
        let (time_place, time_path) = inherited("time_path", &self.time_path);
        let time_path = findings.ok(time_place, time_path.map(parse).transpose())?;

        let topic = topic?;
        let topic = shared.topics.get(topic.as_str()).cloned().unwrap_or_else(|| topic.into());
        let time_path =
            time_path.map(|path| shared.time_paths.get(&path).cloned().unwrap_or_else(|| path.into()));
        shared.topics.insert(topic.clone());
        shared.time_paths.extend(time_path.clone());
        Some((topic, path?, time_path))
    }
}
