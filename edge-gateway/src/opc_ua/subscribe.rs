//! Subscriptions, and proof that they still work.
//!
//! A quiet subscription may mean steady values, or a server that has lost track of it while the session stays up.
//! So a keep-alive alone proves nothing: some of its nodes are then read, and must agree with what was last notified.
//! A subscription with no proof for `SILENCE_LIMIT` ends the session.

use std::convert::Infallible;
use std::ops::Range;
use std::time::{Duration, Instant};

use gatecast_wire::Quality;
use opcua::client::services::{CreateMonitoredItems, CreateSubscription, Publish};
use opcua::client::{Session, UARequest};
use opcua::types::{
    DataChangeNotification, DataValue, MonitoredItemCreateRequest, MonitoringMode, MonitoringParameters,
    NodeId, NotificationMessage, StatusChangeNotification, StatusCode, TimestampsToReturn,
};

use super::{Error, Link, RETRY_MISSING_AFTER, nodes, value};
use crate::recorder::Feed;
use crate::window::Reading;

/// PLCs commonly refuse more monitored items than this in one subscription.
const NODES_PER_SUBSCRIPTION: usize = 1000;
const KEEP_ALIVE: Duration = Duration::from_secs(4);
pub(super) const SILENCE_LIMIT: Duration = Duration::from_secs(15);
/// The server drops a subscription that nobody has asked about for this many keep-alive periods.
const LIFETIME_KEEP_ALIVES: u32 = 15;
const NODES_PER_CHECK: usize = 50;
/// How far a read may differ from the last notified value, since a server with a deadband does not notify small
/// changes.
const CHECK_TOLERANCE: f64 = 0.02;

struct Subscription {
    id: u32,
    points: Range<usize>,
    proven_at: Instant,
    /// Where the next check starts. It stays put while a check fails.
    check_from: usize,
}

struct Subscriber<'a> {
    link: &'a Link,
    session: &'a Session,
    feed: &'a Feed,
    namespaces: Vec<String>,
    subscriptions: Vec<Subscription>,
    /// The last notified value of each node, before conversion. `None` until the node is monitored.
    notified: Vec<Option<Reading>>,
    silence_limit: Duration,
}

pub(super) async fn run(link: &Link, session: &Session, feed: &Feed) -> Result<Infallible, Error> {
    let mut subscriber = Subscriber {
        link,
        session,
        feed,
        namespaces: Vec::new(),
        subscriptions: Vec::new(),
        notified: vec![None; link.nodes.len()],
        silence_limit: SILENCE_LIMIT + link.interval,
    };
    subscriber.create_subscriptions().await?;
    subscriber.monitor_missing().await?;

    let (mut monitored_at, mut link_proven_at) = (Instant::now(), Instant::now());
    subscriber.subscriptions.iter_mut().for_each(|subscription| subscription.proven_at = link_proven_at);
    let mut acknowledge = None;
    loop {
        let patience = subscriber.silence_limit.saturating_sub(link_proven_at.elapsed());
        let mut publish = Publish::new(session).timeout(2 * subscriber.silence_limit);
        if let Some((subscription_id, sequence_number)) = acknowledge.take() {
            publish = publish.ack(subscription_id, sequence_number);
        }
        let response = tokio::time::timeout(patience, publish.send(session.channel()))
            .await
            .map_err(|_| Error::Silent)??;
        let message = response.notification_message;
        if message.notification_data.as_ref().is_some_and(|data| !data.is_empty()) {
            acknowledge = Some((response.subscription_id, message.sequence_number));
        }
        subscriber.take(response.subscription_id, message).await?;

        // The link counts as confirmed once every subscription has been heard from.
        if subscriber.subscriptions.iter().all(|subscription| subscription.proven_at > link_proven_at) {
            link_proven_at = Instant::now();
            feed.update().prove();
        } else if link_proven_at.elapsed() > subscriber.silence_limit {
            return Err(Error::Silent);
        }
        if monitored_at.elapsed() > RETRY_MISSING_AFTER && subscriber.notified.contains(&None) {
            subscriber.monitor_missing().await?;
            monitored_at = Instant::now();
        }
    }
}

impl Subscriber<'_> {
    async fn create_subscriptions(&mut self) -> Result<(), Error> {
        let publishing_interval = self.link.interval.min(KEEP_ALIVE);
        let keep_alive_count = KEEP_ALIVE.div_duration_f64(publishing_interval) as u32;
        for first in (0..self.link.nodes.len()).step_by(NODES_PER_SUBSCRIPTION) {
            let request = CreateSubscription::new(self.session)
                .publishing_interval(publishing_interval)
                .max_keep_alive_count(keep_alive_count)
                .max_lifetime_count(keep_alive_count * LIFETIME_KEEP_ALIVES);
            let created = request.send(self.session.channel()).await?;
            // A server may slow the publishing interval and keep the keep-alive count, so its keep-alives come later
            // than was asked for.
            let revised = created.revised_publishing_interval / 1000.0
                * f64::from(created.revised_max_keep_alive_count);
            self.silence_limit = self
                .silence_limit
                .max(Duration::try_from_secs_f64(revised.min(300.0) * 2.0).unwrap_or_default());
            let points = first..self.link.nodes.len().min(first + NODES_PER_SUBSCRIPTION);
            self.subscriptions.push(Subscription {
                id: created.subscription_id,
                points,
                proven_at: Instant::now(),
                check_from: 0,
            });
        }
        Ok(())
    }

    async fn monitor_missing(&mut self) -> Result<(), Error> {
        self.namespaces = nodes::namespaces(self.session).await?;
        let missing = (0..self.notified.len()).filter(|&point| self.notified[point].is_none());
        let found = nodes::resolve(&self.link.nodes, missing, &self.namespaces, self.feed);
        for group in found.chunk_by(|a, b| a.0 / NODES_PER_SUBSCRIPTION == b.0 / NODES_PER_SUBSCRIPTION) {
            for chunk in group.chunks(self.link.max_nodes_per_request) {
                self.monitor(self.subscriptions[chunk[0].0 / NODES_PER_SUBSCRIPTION].id, chunk).await?;
            }
        }
        Ok(())
    }

    async fn monitor(&mut self, subscription_id: u32, chunk: &[(usize, NodeId)]) -> Result<(), Error> {
        let item = |(point, id): &(usize, NodeId)| {
            let parameters = MonitoringParameters {
                // The library takes a handle of 0 as a request to choose one.
                client_handle: *point as u32 + 1,
                sampling_interval: self.link.interval.as_secs_f64() * 1000.0,
                queue_size: 1,
                discard_oldest: true,
                ..Default::default()
            };
            MonitoredItemCreateRequest::new(id.clone().into(), MonitoringMode::Reporting, parameters)
        };
        let request = CreateMonitoredItems::new(subscription_id, self.session)
            .timestamps_to_return(TimestampsToReturn::Neither)
            .items_to_create(chunk.iter().map(item).collect());
        let created = request.send(self.session.channel()).await?.results;
        let mut update = self.feed.update();
        for (&(point, _), item) in chunk.iter().zip(created) {
            match item.result.status_code {
                status if status.is_good() => self.notified[point] = Some(Err(Quality::NoData)),
                status => {
                    let _ = self.link.nodes[point].record(
                        point,
                        &DataValue { status: Some(status), ..DataValue::null() },
                        &mut update,
                    );
                    if status == StatusCode::BadTooManyMonitoredItems {
                        update.warn("the server cannot monitor this many nodes: set mode = \"poll\"");
                    }
                }
            }
        }
        Ok(())
    }

    async fn take(&mut self, subscription_id: u32, message: NotificationMessage) -> Result<(), Error> {
        let Some(index) = self.subscriptions.iter().position(|known| known.id == subscription_id) else {
            return Ok(());
        };
        let mut changed = false;
        for notification in message.notification_data.iter().flatten() {
            if let Some(change) = notification.inner_as::<StatusChangeNotification>() {
                return Err(Error::SubscriptionEnded(change.status));
            }
            let items = notification
                .inner_as::<DataChangeNotification>()
                .and_then(|data| data.monitored_items.as_ref());
            let mut update = self.feed.update();
            for item in items.into_iter().flatten() {
                let point = (item.client_handle as usize).wrapping_sub(1);
                if let Some(node) = self.link.nodes.get(point) {
                    self.notified[point] = Some(node.record(point, &item.value, &mut update));
                    changed = true;
                }
            }
        }
        if changed || self.agrees_with_a_read(index).await? {
            self.subscriptions[index].proven_at = Instant::now();
        }
        Ok(())
    }

    async fn agrees_with_a_read(&mut self, index: usize) -> Result<bool, Error> {
        let Subscription { points, check_from, .. } = &mut self.subscriptions[index];
        let count = NODES_PER_CHECK.min(points.len()).min(self.link.max_nodes_per_request);
        let sample: Vec<_> = (points.clone().cycle().skip(*check_from).take(count))
            .filter_map(|point| {
                let node = &self.link.nodes[point];
                Some((self.notified[point]?, &node.index, node.name.resolve(&self.namespaces)?))
            })
            .collect();
        let max_age_ms = self.link.interval.as_secs_f64() * 1000.0;
        let values = match sample.is_empty() {
            true => Vec::new(),
            false => nodes::read(self.session, sample.iter().map(|(.., id)| id.clone()), max_age_ms).await?,
        };
        let agrees = sample.iter().zip(&values).all(|((notified, index, _), value)| {
            match (*notified, value::reading(value, index)) {
                (Ok(old), Ok(new)) => {
                    old == new || (old - new).abs() <= CHECK_TOLERANCE * old.abs().max(new.abs())
                }
                (old, new) => old.is_err() && new.is_err(),
            }
        });
        if agrees {
            *check_from = (*check_from + count) % points.len();
        }
        Ok(agrees)
    }
}
