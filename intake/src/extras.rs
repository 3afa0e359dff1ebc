//! Numbers that come with the weather and have no column of their own.

use std::{borrow::Cow, fmt, sync::Arc};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};

/// Finite numbers by name, in the order of their names. A name is in lower case, and starts with `extra_`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Extras(Vec<(Arc<str>, f64)>);

impl Extras {
    pub const PREFIX: &str = "extra_";
    /// The most that one file or feed may give.
    pub const MAX_COUNT: usize = 32;
    /// With the prefix.
    pub const MAX_NAME_CHARS: usize = 64;

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, value)| (&**name, *value))
    }

    /// A JSON object with sorted keys, or `None` if there are no extras.
    pub fn to_json(&self) -> Option<String> {
        let entries = self.iter().map(|(name, value)| (name.to_owned(), serde_json::Value::from(value)));
        (!self.0.is_empty()).then(|| serde_json::Value::Object(entries.collect()).to_string())
    }

    /// Calls `each` with the entries of what [`Self::to_json`] wrote. It allocates only for a name with escapes.
    pub fn each_in_json(json: &str, each: impl FnMut(&str, f64)) -> Result<(), serde_json::Error> {
        serde_json::Deserializer::from_str(json).deserialize_map(Entries(each))
    }

    /// JSON cannot hold a value that is not finite, so it counts as a gap.
    pub(crate) fn insert(&mut self, name: &Arc<str>, value: f64) {
        match self.0.binary_search_by(|(own, _)| own.cmp(name)) {
            _ if !value.is_finite() => {}
            Ok(at) => self.0[at].1 = value,
            Err(at) => self.0.insert(at, (name.clone(), value)),
        }
    }
}

struct Entries<F>(F);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de, F: FnMut(&str, f64)> Visitor<'de> for Entries<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of numbers")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        while let Some((Name(name), value)) = entries.next_entry::<Name<'de>, Option<f64>>()? {
            if let Some(value) = value {
                (self.0)(&name, value);
            }
        }
        Ok(())
    }
}
