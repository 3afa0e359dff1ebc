//! Putting receipted batches back in the backlog, when the jobs ask for them.

use chrono::{DateTime, Utc};
use gatecast_wire::{ResendAnswer, ResendRequest};

use super::Spool;
use super::files::Entry;

/// How many request ids are remembered. This is far more than are ever pending, and repeating a forgotten request
/// only sends duplicates.
const ANSWERS_REMEMBERED: usize = 64;

impl Spool {
    /// Acts on the requests that are new. One that fails gets no answer, so the jobs send it again.
    pub fn resend(&mut self, requests: &[ResendRequest]) {
        let requests = &requests[..requests.len().min(ResendRequest::MAX_PER_MESSAGE)];
        self.last_request_ids = requests.iter().map(|request| request.id).collect();
        for request in requests {
            if self.state.resends.iter().all(|answer| answer.id != request.id)
                && let Some(answer) = self.requeue(request)
            {
                let ResendRequest { from, to, .. } = request;
                tracing::info!("the jobs asked for {from} to {to} again: sending {} batches", answer.batches);
                self.state.resends.push(answer);
                self.state.resends.drain(..self.state.resends.len().saturating_sub(ANSWERS_REMEMBERED));
                self.save_state();
            }
        }
    }

    /// The answers to the last requests that came.
    pub(super) fn answers(&self) -> Vec<ResendAnswer> {
        self.state
            .resends
            .iter()
            .filter(|answer| self.last_request_ids.contains(&answer.id))
            .cloned()
            .collect()
    }

    fn requeue(&mut self, request: &ResendRequest) -> Option<ResendAnswer> {
        if !self.receipted.list() {
            return None;
        }
        let is_wanted = |entry: &Entry| entry.start < request.to && request.from < entry.end;
        let wanted: Vec<_> = self.receipted.iter().filter(|(_, entry)| is_wanted(entry)).collect();
        let mut any_moved = false;
        for (key, entry) in wanted {
            if self.receipted.give_back(key, &entry, &self.folder)? {
                self.admit(key.sequence, entry);
                any_moved = true;
            }
        }
        if any_moved {
            self.receipted.sync(&self.folder)?;
        }
        let mut all: Vec<_> = self.entries.iter().map(|(sequence, entry)| (*sequence, *entry)).collect();
        all.extend(self.deferred.iter().map(|batch| (batch.sequence, batch.entry)));
        all.extend(self.receipted.iter().map(|(key, entry)| (key.sequence, entry)));
        let batches = all.iter().filter(|(_, entry)| is_wanted(entry)).count() as u64;
        Some(ResendAnswer::new(request.id, batches, missing(request, all, self.state.closed_through)))
    }
}

/// The part of the requested span that no kept batch covers, from its first moment to its last. Time between two
/// consecutive sequences does not count: the gateway was off, so the lake never had data there.
fn missing(
    request: &ResendRequest,
    mut batches: Vec<(i64, Entry)>,
    closed_through: Option<DateTime<Utc>>,
) -> Option<(DateTime<Utc>, DateTime<Utc>)> {
    batches.sort_by_key(|(sequence, entry)| (entry.start, *sequence));
    let (mut holes, mut covered_to, mut next_sequence) = (Vec::new(), request.from, None);
    for (sequence, entry) in &batches {
        if next_sequence != Some(*sequence) {
            holes.push((covered_to, entry.start.min(request.to)));
        }
        (covered_to, next_sequence) = (covered_to.max(entry.end), sequence.checked_add(1));
    }
    // What has not been recorded yet is not missing either.
    let recorded_to = closed_through.unwrap_or(if batches.is_empty() { request.to } else { covered_to });
    holes.push((covered_to, recorded_to.min(request.to)));
    holes.into_iter().filter(|(start, end)| start < end).reduce(|(start, _), (_, end)| (start, end))
}
