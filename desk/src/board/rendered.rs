//! Whole curves as JSON, which takes several times as long to write as to send.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::Text;

use super::Board;
use crate::access::Reader;
use crate::formats::Format;
use crate::http::{Refusal, forecast_table};

/// One vintage's answers, by subject and reader's fingerprint.
#[derive(Default)]
pub(super) struct Rendered(Mutex<HashMap<(Text, Text), Entry>>);

struct Entry {
    reader: Reader,
    json: Option<Bytes>,
    was_asked_for: bool,
}

impl Rendered {
    fn entries(&self) -> MutexGuard<'_, HashMap<(Text, Text), Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For the next vintage, of which the same will be asked.
    pub(super) fn successor(&self) -> Self {
        let entries = self.entries();
        let asked = entries.iter().filter(|(_, entry)| entry.was_asked_for);
        let expected = asked.map(|(key, entry)| {
            (key.clone(), Entry { reader: entry.reader.clone(), json: None, was_asked_for: false })
        });
        Self(Mutex::new(expected.collect()))
    }
}

impl Board {
    pub(crate) fn curve_as_json(&self, subject: Subject, reader: &Reader) -> Result<Bytes, Refusal> {
        self.json(subject, reader, true)
    }

    /// Writes the answers that are expected, before they are asked for.
    pub(crate) fn render_ahead(&self) {
        let missing = |((id, _), entry): (&(Text, Text), &Entry)| {
            entry.json.is_none().then(|| (id.clone(), entry.reader.clone()))
        };
        let missing: Vec<_> = self.rendered.entries().iter().filter_map(missing).collect();
        for (id, reader) in missing {
            if reader.subject(&id).and_then(|subject| self.json(subject, &reader, false)).is_err() {
                self.rendered.entries().remove(&(id, reader.fingerprint));
            }
        }
    }

    fn json(&self, subject: Subject, reader: &Reader, is_asked_for: bool) -> Result<Bytes, Refusal> {
        let key = (subject.id().clone(), reader.fingerprint.clone());
        if let Some(entry) = self.rendered.entries().get_mut(&key) {
            entry.was_asked_for |= is_asked_for;
            if let Some(json) = &entry.json {
                return Ok(json.clone());
            }
        }
        let def = forecast_table(subject);
        let batch = reader.release(def, &def.batch(self.curve(subject))?, self.sums.as_deref())?;
        let json = Bytes::from(Format::Json.render(&batch)?);
        let new = || Entry { reader: reader.clone(), json: None, was_asked_for: is_asked_for };
        self.rendered.entries().entry(key).or_insert_with(new).json = Some(json.clone());
        Ok(json)
    }
}
