//! Keeps the JSON of whole curves, since rendering one takes several times as long as sending it.
//!
//! It is kept compressed. That takes a tenth of the memory, and unpacking it a tenth of the time of rendering.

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
    json: Option<Compressed>,
    asked_at: Instant,
}

#[derive(Clone)]
struct Compressed {
    zstd: Bytes,
    length: usize,
}

impl Compressed {
    const FASTEST_LEVEL: i32 = -1;

    fn new(json: &[u8]) -> Result<Self, Refusal> {
        let zstd = zstd::bulk::compress(json, Self::FASTEST_LEVEL).map_err(Refusal::failed)?;
        // The compressor's buffer is as large as its input, so only the used part is kept.
        Ok(Self { zstd: Bytes::copy_from_slice(&zstd), length: json.len() })
    }

    fn unpack(&self) -> Result<Bytes, Refusal> {
        zstd::bulk::decompress(&self.zstd, self.length).map(Bytes::from).map_err(Refusal::failed)
    }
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
            (key.clone(), Entry { reader: entry.reader.clone(), json: None, asked_at: entry.asked_at })
        });
        Self(Mutex::new(expected.collect()))
    }
}

impl Contents {
    pub(crate) fn curve_as_json(&self, subject: Subject, reader: &Reader) -> Result<Bytes, Refusal> {
        let key = (subject.id().clone(), reader.fingerprint.clone());
        let kept = self.json.entries().get_mut(&key).and_then(|entry| {
            entry.asked_at = Instant::now();
            entry.json.clone()
        });
        kept.map_or_else(|| self.render(subject, reader), |json| json.unpack())
    }

    /// Fills the empty entries, so that requests find them ready.
    pub(crate) fn render_ahead(&self) {
        let missing = |((id, _), entry): (&(Text, Text), &Entry)| {
            entry.json.is_none().then(|| (id.clone(), entry.reader.clone()))
        };
        let missing: Vec<_> = self.json.entries().iter().filter_map(missing).collect();
        for (id, reader) in missing {
            let key = (id, reader.fingerprint.clone());
            // A request may have filled it meanwhile.
            let is_empty = self.json.entries().get(&key).is_some_and(|entry| entry.json.is_none());
            if is_empty && reader.subject(&key.0).and_then(|subject| self.render(subject, &reader)).is_err() {
                self.json.entries().remove(&key);
            }
        }
    }

    /// Also keeps the answer.
    fn render(&self, subject: Subject, reader: &Reader) -> Result<Bytes, Refusal> {
        let def = forecast_table(subject);
        let batch = reader.release(def, &def.batch(self.curve(subject))?, self.totals_table.as_deref())?;
        let json = formats::json(&batch)?;
        let (key, kept) = ((subject.id().clone(), reader.fingerprint.clone()), Compressed::new(&json)?);
        let new = || Entry { reader: reader.clone(), json: None, asked_at: Instant::now() };
        self.json.entries().entry(key).or_insert_with(new).json = Some(kept);
        Ok(json.into())
    }
}
