//! Keeps the JSON of whole curves, since rendering one takes several times as long as sending it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::Text;

use super::{Contents, forecast_table};
use crate::access::Reader;
use crate::formats;
use crate::refusal::Refusal;

/// An answer is rendered in advance for each new vintage, until nobody has asked for it for this long.
const EXPECTED_FOR: Duration = Duration::from_secs(15 * 60);

/// One vintage's answers, by subject and reader's fingerprint.
#[derive(Default)]
pub(super) struct JsonCache(Mutex<HashMap<(Text, Text), Entry>>);

struct Entry {
    reader: Reader,
    json: Option<Bytes>,
    /// The last vintage's answer, whose buffer is reused: page faults on a new one cost more than the rendering.
    spare: Bytes,
    asked_at: Instant,
}

impl JsonCache {
    fn entries(&self) -> MutexGuard<'_, HashMap<(Text, Text), Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next vintage's cache, with an empty entry for each answer that was asked for lately.
    pub(super) fn successor(&self) -> Self {
        let entries = self.entries();
        let asked = entries.iter().filter(|(_, entry)| entry.asked_at.elapsed() < EXPECTED_FOR);
        let expected = asked.map(|(key, entry)| {
            let spare = entry.json.as_ref().unwrap_or(&entry.spare).clone();
            (key.clone(), Entry { reader: entry.reader.clone(), json: None, spare, asked_at: entry.asked_at })
        });
        Self(Mutex::new(expected.collect()))
    }
}

impl Contents {
    pub(crate) fn curve_as_json(&self, subject: Subject, reader: &Reader) -> Result<Bytes, Refusal> {
        self.render(subject, reader, true)
    }

    /// Fills the empty entries, so that requests find them ready.
    pub(crate) fn render_ahead(&self) {
        let missing = |((id, _), entry): (&(Text, Text), &Entry)| {
            entry.json.is_none().then(|| (id.clone(), entry.reader.clone()))
        };
        let missing: Vec<_> = self.json.entries().iter().filter_map(missing).collect();
        for (id, reader) in missing {
            if reader.subject(&id).and_then(|subject| self.render(subject, &reader, false)).is_err() {
                self.json.entries().remove(&(id, reader.fingerprint));
            }
        }
    }

    fn render(&self, subject: Subject, reader: &Reader, is_asked_for: bool) -> Result<Bytes, Refusal> {
        let (key, asked_at) = ((subject.id().clone(), reader.fingerprint.clone()), Instant::now());
        let mut spare = Bytes::new();
        if let Some(entry) = self.json.entries().get_mut(&key) {
            if is_asked_for {
                entry.asked_at = asked_at;
            }
            if let Some(json) = &entry.json {
                return Ok(json.clone());
            }
            spare = std::mem::take(&mut entry.spare);
        }
        let def = forecast_table(subject);
        let batch = reader.release(def, &def.batch(self.curve(subject))?, self.totals_table.as_deref())?;
        let buffer = spare.try_into_mut().map(Vec::from).unwrap_or_default();
        let json = Bytes::from(formats::json(&batch, buffer)?);
        let new = || Entry { reader: reader.clone(), json: None, spare: Bytes::new(), asked_at };
        self.json.entries().entry(key).or_insert_with(new).json = Some(json.clone());
        Ok(json)
    }
}
