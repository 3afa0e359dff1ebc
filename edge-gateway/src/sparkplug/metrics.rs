//! A payload's metrics as a flat list, with aliases resolved and templates opened.

use std::collections::HashMap;

use gatecast_wire::Quality;
use prost::Message;
use prost::bytes::Bytes;

use super::payload::{MAX_NAME_BYTES, MAX_TEMPLATE_DEPTH, Metric, Payload, PropertyValue, Unreadable, Value};

const MAX_ALIASES: usize = 100_000;

/// One metric. A template's member is named `INSTANCE/MEMBER`, and inherits its instance's flags.
#[derive(Clone, Copy, Default)]
pub(super) struct Sample<'a> {
    pub name: &'a str,
    /// 0 if the message leaves it out.
    pub datatype: u32,
    pub timestamp_ms: Option<u64>,
    pub is_historical: bool,
    /// From the Quality property or the null flag.
    pub fault: Option<Quality>,
    pub value: Option<&'a Value>,
}

/// The aliases of one device. `None` marks one that was given to two metrics.
#[derive(Debug, Default)]
pub(super) struct Aliases(HashMap<u64, Option<Box<str>>>);

impl Aliases {
    /// Visits each metric in order, and learns the aliases of those that also have a name. Gives the number of
    /// metrics that could not be named.
    pub fn walk(
        &mut self,
        payload: &Payload,
        visit: &mut dyn FnMut(Sample<'_>),
    ) -> Result<usize, Unreadable> {
        let root = Sample { timestamp_ms: payload.timestamp_ms, ..Sample::default() };
        self.walk_members(&payload.metrics, root, 0, visit)
    }

    fn walk_members(
        &mut self,
        members: &[Bytes],
        parent: Sample<'_>,
        depth: usize,
        visit: &mut dyn FnMut(Sample<'_>),
    ) -> Result<usize, Unreadable> {
        if depth > MAX_TEMPLATE_DEPTH {
            return Err(Unreadable::TooDeep);
        }
        let mut unnamed = 0;
        for bytes in members {
            let mut metric = Metric::decode(bytes.clone())?;
            let Some(name) = self.full_name(parent.name, std::mem::take(&mut metric.name), metric.alias)?
            else {
                unnamed += 1;
                continue;
            };
            let sample = Sample {
                name: &name,
                datatype: metric.datatype,
                timestamp_ms: metric.timestamp_ms.or(parent.timestamp_ms),
                is_historical: metric.is_historical || parent.is_historical,
                fault: parent.fault.or(fault(&metric)?),
                value: metric.value.as_ref(),
            };
            match sample.value {
                // A definition's values are defaults, not measurements.
                Some(Value::Template(template)) if template.is_definition => {}
                Some(Value::Template(template)) => {
                    visit(sample);
                    unnamed += self.walk_members(&template.metrics, sample, depth + 1, visit)?;
                }
                _ => visit(sample),
            }
        }
        Ok(unnamed)
    }

    fn full_name(
        &mut self,
        parent: &str,
        own: String,
        alias: Option<u64>,
    ) -> Result<Option<String>, Unreadable> {
        if own.is_empty() {
            return match alias.and_then(|alias| self.0.get_key_value(&alias)) {
                Some((&alias, None)) => Err(Unreadable::AmbiguousAlias(alias)),
                Some((_, Some(name))) => Ok(Some(name.to_string())),
                None => Ok(None),
            };
        }
        let name = if parent.is_empty() { own } else { format!("{parent}/{own}") };
        if name.len() > MAX_NAME_BYTES {
            return Err(Unreadable::LongName);
        }
        if let Some(alias) = alias {
            if self.0.len() >= MAX_ALIASES && !self.0.contains_key(&alias) {
                return Err(Unreadable::TooManyAliases(MAX_ALIASES));
            }
            self.0
                .entry(alias)
                .or_insert_with(|| Some(name.as_str().into()))
                .take_if(|known| **known != *name);
        }
        Ok(Some(name))
    }
}

/// Sparkplug defines 192 (good), 500 (stale) and 0 (bad). Nodes that front OPC DA pass on its ranges too.
fn fault(metric: &Metric) -> Result<Option<Quality>, Unreadable> {
    let mut properties = metric.properties.iter().flat_map(|set| set.keys.iter().zip(&set.values));
    if let Some((_, bytes)) = properties.find(|(key, _)| key.eq_ignore_ascii_case(b"Quality")) {
        let property = PropertyValue::decode(bytes.clone())?;
        match property.int_value.map(u64::from).or(property.long_value) {
            _ if property.is_null => {}
            Some(192..=255) => {}
            Some(500 | 64..=127) => return Ok(Some(Quality::Uncertain)),
            _ => return Ok(Some(Quality::Bad)),
        }
    }
    Ok(metric.is_null.then_some(Quality::NotAvailable))
}
