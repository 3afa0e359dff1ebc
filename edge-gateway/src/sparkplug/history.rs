//! The account of historical values, which a node stored while it was cut off, and which the gateway cannot land.

use std::time::{Duration, Instant};

use chrono::DateTime;

const SHOWN_FOR: Duration = Duration::from_secs(3600);
/// A flush can take thousands of messages, and each new text is a line in the journal.
const REWORD_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct DroppedHistory {
    values: u64,
    span_ms: Option<(u64, u64)>,
    last_at: Option<Instant>,
    notice: Option<(String, Instant)>,
}

impl DroppedHistory {
    pub fn add(&mut self, timestamp_ms: Option<u64>, now: Instant) {
        self.values += 1;
        self.last_at = Some(now);
        if let Some(time) = timestamp_ms {
            let (first, last) = self.span_ms.unwrap_or((time, time));
            self.span_ms = Some((first.min(time), last.max(time)));
        }
    }

    pub fn notice(&mut self, now: Instant) -> Option<&str> {
        if now - self.last_at? > SHOWN_FOR {
            *self = Self::default();
        } else if self.notice.as_ref().is_none_or(|(_, at)| now - *at >= REWORD_AFTER) {
            let show = |ms: u64| Some(DateTime::from_timestamp_millis(ms.try_into().ok()?)?.format("%F %T"));
            let span = self.span_ms.and_then(|(first, last)| show(first).zip(show(last)));
            let span = span.map(|(first, last)| format!(", from {first} to {last} UTC")).unwrap_or_default();
            let text = format!(
                "historical values were dropped ({}{span}): import that time from a file",
                self.values
            );
            self.notice = Some((text, now));
        }
        self.notice.as_ref().map(|(text, _)| text.as_str())
    }
}
