//! `/v1/events`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::{StreamExt, stream};
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::LatestForecast;
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::{Answer, Call, Desk, guard};
use crate::cache::{Contents, Vintage};
use crate::refusal::Refusal;

const TOKEN_CHECKED_EVERY: Duration = Duration::from_secs(1);

pub(super) async fn events(call: Call) -> Answer {
    let Call { desk, headers, .. } = call;
    let permit = desk.streams.clone().try_acquire_owned();
    let permit =
        permit.map_err(|_| Refusal::too_many("event streams hold half of serve.max_connections already"))?;
    let mut updates = desk.cache.subscribe();
    // A client that reconnects is sent the vintage that it missed.
    let current = updates.borrow_and_update().vintage;
    if headers.get("last-event-id").zip(current).is_some_and(|(seen, current)| *seen != id(current)) {
        updates.mark_changed();
    }
    let listener =
        Listener { desk, secret: guard::bearer(&headers).map(str::to_owned), updates, _permit: permit };
    let vintages = stream::unfold(listener, async |mut listener| Some((listener.next().await?, listener)));
    let events = stream::iter([Event::default().comment("connected")]).chain(vintages);
    Ok(Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response())
}

struct Listener {
    desk: Arc<Desk>,
    secret: Option<String>,
    updates: watch::Receiver<Arc<Contents>>,
    _permit: OwnedSemaphorePermit,
}

impl Listener {
    /// `None` once the token may no longer listen.
    async fn next(&mut self) -> Option<Event> {
        loop {
            let has_changed = tokio::time::timeout(TOKEN_CHECKED_EVERY, self.updates.changed()).await.is_ok();
            let access = self.desk.access();
            let token = self.desk.identify(&access, self.secret.as_deref()).await.ok()?;
            access.admit(token).ok()?.check(LatestForecast::TABLE).ok()?;
            if let Some(vintage) = has_changed.then(|| self.updates.borrow_and_update().vintage).flatten() {
                return Event::default().event("vintage").id(id(vintage)).json_data(vintage).ok();
            }
        }
    }
}

fn id(vintage: Vintage) -> String {
    vintage.produced_at.timestamp_micros().to_string()
}
