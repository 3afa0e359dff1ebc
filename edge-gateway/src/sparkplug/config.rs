//! `[[sparkplug]]` and `[[sparkplug.device]]`.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use gatecast_wire::signals::POWER_KW;
use serde::Deserialize;

use super::device::{DevicePlan, Tracked};
use super::topic::{NodeId, RESERVED};
use super::{Link, Plan};
use crate::config::{
    self, Findings, Index, InlinePoint, Instance, Loader, Mapping, Place, PointSource, Repeat,
};
use crate::mqtt;

mqtt::link_table! {
    request_rebirth: bool,
    rebirth_interval_seconds: Option<f64>,
    device: Vec<DeviceTable>,
}

#[derive(Debug, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct DeviceTable {
    asset: Option<String>,
    assets: Vec<String>,
    numbers: Option<toml::Value>,
    group_id: Option<String>,
    node_id: Option<String>,
    device_id: Option<String>,
    stale_seconds: Option<f64>,
    profile: Option<PathBuf>,
    points: Vec<InlinePoint>,
    points_file: Option<PathBuf>,
    encoding: Option<String>,
}

/// All that the config reads from one Sparkplug device, which several entries and assets may share.
struct Source {
    node: NodeId,
    device_id: String,
    stale_after: Option<Duration>,
    points: Vec<(Mapping, Instance, String, Index)>,
}

impl LinkTable {
    pub fn check(&self, place: &Place, loader: &mut Loader) -> Option<Link> {
        let broker = self.broker_keys().check("sparkplug", place, loader);
        let interval_place = place.key("rebirth_interval_seconds");
        if self.rebirth_interval_seconds.is_some() && !self.request_rebirth {
            loader.findings.add(interval_place.clone(), "has no effect without request_rebirth = true");
        }
        let interval =
            loader.findings.seconds(interval_place, self.rebirth_interval_seconds, 60.0, 5.0..=86_400.0);
        let mut sources = Vec::new();
        for (index, table) in self.device.iter().enumerate() {
            table.add_sources(&place.entry("device", index), &mut sources, &mut loader.findings);
        }
        let mut nodes = BTreeMap::<_, BTreeMap<_, _>>::new();
        for source in sources {
            let plan = source.plan(loader);
            nodes.entry(source.node).or_default().insert(source.device_id, plan);
        }
        Some(Link {
            broker: broker?,
            plan: Plan { rebirth_interval: self.request_rebirth.then_some(interval), nodes },
        })
    }
}

impl DeviceTable {
    fn add_sources(&self, place: &Place, sources: &mut Vec<Source>, findings: &mut Findings) {
        let own = PointSource::new(place, &self.points, &self.points_file, &self.encoding);
        let rows = config::rows_with_profile(own, self.profile.as_deref(), &["metric", "index"], findings);
        let points: Vec<_> = rows
            .iter()
            .map(|row| (row, Mapping::read(row, findings), row.required("metric", findings)))
            .collect();
        let stale_after = self
            .stale_seconds
            .map(|seconds| findings.seconds(place.key("stale_seconds"), Some(seconds), 1.0, 1.0..=86_400.0));
        let repeat =
            Repeat { asset: self.asset.as_deref(), assets: &self.assets, numbers: self.numbers.as_ref() };
        for instance in repeat.instances(&[], place, findings) {
            let Some((node, device_id)) = self.ids(&instance, place, findings) else { continue };
            let known =
                sources.iter().position(|source| source.node == node && source.device_id == device_id);
            let position = known.unwrap_or_else(|| {
                sources.push(Source { node, device_id, stale_after, points: Vec::new() });
                sources.len() - 1
            });
            let source = &mut sources[position];
            if source.stale_after != stale_after {
                findings
                    .add(place.key("stale_seconds"), "differs from an earlier section for the same device");
            }
            for (row, mapping, metric) in &points {
                let metric =
                    metric.and_then(|metric| findings.ok(row.place.key("metric"), instance.fill(metric)));
                let index = Index::read(row, &instance, findings);
                if let (Some(mapping), Some(metric), Some(index)) = (mapping, metric, index) {
                    source.points.push((mapping.clone(), instance.clone(), metric, index));
                }
            }
        }
    }

    fn ids(&self, instance: &Instance, place: &Place, findings: &mut Findings) -> Option<(NodeId, String)> {
        let mut id = |key: &str, template: &Option<String>| {
            let hint = "topics have the form spBv1.0/GROUP_ID/DDATA/NODE_ID/DEVICE_ID";
            let template = findings.required(place.key(key), template.as_deref(), hint)?;
            findings.ok(place.key(key), instance.fill(template).and_then(|id| mqtt::topic_text(id, RESERVED)))
        };
        let (group, node) = (id("group_id", &self.group_id), id("node_id", &self.node_id));
        let device = if self.device_id.is_some() { id("device_id", &self.device_id)? } else { String::new() };
        Some((NodeId { group: group?, node: node? }, device))
    }
}

impl Source {
    fn plan(&self, loader: &mut Loader) -> DevicePlan {
        let Loader { catalog, findings, .. } = loader;
        let name = format!("{}/{}", self.node, self.device_id);
        let number = catalog.add_device(name.trim_end_matches('/').to_owned(), mqtt::LEASE);
        let (mut metrics, mut powers) = (HashMap::<_, Tracked>::new(), Vec::new());
        for (mapping, instance, metric, index) in &self.points {
            if mapping.signal == POWER_KW {
                if instance.index > 0 && powers.contains(&(metric, index)) {
                    let message = "is the same for every asset; put {asset} or {n} in it, or in device_id";
                    findings.add(mapping.place.key("metric"), message);
                }
                powers.push((metric, index));
            }
            let point = catalog.devices[number].points.len();
            if catalog.add_point(mapping, instance, findings).is_some() {
                let points = &mut metrics.entry(metric.clone()).or_default().points;
                points.reserve_exact(1);
                points.push((point, index.clone(), mapping.conversion.clone()));
            }
        }
        DevicePlan { number, stale_after: self.stale_after, metrics }
    }
}
