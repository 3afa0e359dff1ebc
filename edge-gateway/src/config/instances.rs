//! Expands one device entry into many identical devices: `unit = "1-40"`, `asset = "inverter-{n:02}"`.

use super::{Findings, Place};

const MAX_INSTANCES: usize = 1000;

/// One of the assets that a device entry describes.
#[derive(Debug, Clone)]
pub(crate) struct Instance {
    /// Counts from 0.
    pub index: usize,
    /// What `{n}` stands for.
    pub number: u32,
    /// What `{asset}` stands for, and the asset of every point that names none.
    pub asset: Option<String>,
}

impl Instance {
    /// The offset to add to this instance's addresses. The config gives those of the instance numbered `first`.
    pub fn address_shift(&self, first: u32, step: u32, place: &Place, findings: &mut Findings) -> u32 {
        if step > 0 && self.number < first {
            findings.add(
                place.key("address_step"),
                format_args!(
                    "counts from the first number, {first}, but {} is lower; list the lowest first",
                    self.number
                ),
            );
        }
        step.saturating_mul(self.number.saturating_sub(first))
    }

    /// Replaces `{asset}`, `{n}` and its zero-padded forms.
    pub fn fill(&self, template: &str) -> Result<String, String> {
        if !template.contains(['{', '}']) {
            return Ok(template.to_owned());
        }
        let mut text = template.replace("{n}", &self.number.to_string());
        for width in 2..=4 {
            text = text.replace(&format!("{{n:0{width}}}"), &format!("{:0width$}", self.number));
        }
        match &self.asset {
            Some(asset) => Ok(text.replace("{asset}", asset)),
            None if text.contains("{asset}") => {
                Err("uses {asset}, but the device sets neither asset nor assets".to_owned())
            }
            None => Ok(text),
        }
    }
}

/// The config keys that expand a device entry into several instances.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Repeat<'a> {
    pub asset: Option<&'a str>,
    pub assets: &'a [String],
    pub numbers: Option<&'a toml::Value>,
}

impl Repeat<'_> {
    /// `implied` are the numbers to use if the entry gives none, such as its Modbus units.
    pub fn instances(self, implied: &[u32], place: &Place, findings: &mut Findings) -> Vec<Instance> {
        let own = self.numbers.map(|value| numbers(value, 0..=u32::MAX, place.key("numbers"), findings));
        let numbers = own.as_deref().unwrap_or(implied);
        let count = numbers.len().max(self.assets.len()).max(1);
        if self.asset.is_some() && !self.assets.is_empty() {
            findings.add(place.key("assets"), "is set as well as asset; keep one");
        }
        if !self.assets.is_empty() && numbers.len() > 1 && numbers.len() != self.assets.len() {
            let message = format_args!("lists {} assets for {} devices", self.assets.len(), numbers.len());
            findings.add(place.key("assets"), message);
            return Vec::new();
        }
        let instance = |index: usize| {
            let number = if numbers.len() == count { numbers[index] } else { index as u32 + 1 };
            let unnamed = Instance { index, number, asset: None };
            let template = self.assets.get(index).map(String::as_str).or(self.asset);
            let asset = template.and_then(|template| findings.ok(place.key("asset"), unnamed.fill(template)));
            Instance { asset, ..unnamed }
        };
        (0..count).map(instance).collect()
    }
}

/// Reads `3`, `[1, 2, 5]` or `"1-10, 12"`. Empty if that fails.
pub(crate) fn numbers(
    value: &toml::Value,
    allowed: std::ops::RangeInclusive<u32>,
    place: Place,
    findings: &mut Findings,
) -> Vec<u32> {
    let text = value.to_string();
    let range = |part: &str| {
        let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
        let end = |text: &str| {
            text.trim_matches([' ', '"', '\'', '[', ']']).parse().ok().filter(|n| allowed.contains(n))
        };
        Some(end(first)?..=end(last)?).filter(|range| !range.is_empty())
    };
    let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
    let list =
        ranges.map(|ranges| ranges.into_iter().flatten().take(MAX_INSTANCES + 1).collect::<Vec<u32>>());
    let (first, last) = (allowed.start(), allowed.end());
    let checked = match list {
        Some(list) if list.len() > MAX_INSTANCES => {
            Err(format!("holds more than the limit of {MAX_INSTANCES} numbers"))
        }
        Some(list) => Ok(list),
        None => Err(format!(
            "is {text}; allowed: a number from {first} to {last}, or several such as \"1-10, 12\""
        )),
    };
    findings.ok(place, checked).unwrap_or_default()
}
