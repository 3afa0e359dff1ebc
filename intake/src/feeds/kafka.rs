//! A Kafka topic: reading JSON records from it, and writing to it.
//!
//! There is no consumer group. The position is the next offset of each partition, and lives with the rows.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;
pub use rskafka::client::{Credentials, SaslConfig};
use rskafka::{
    BackoffConfig,
    client::{
        ClientBuilder,
        error::{Error, ProtocolError},
        partition::{Compression, OffsetAt, PartitionClient, UnknownTopicHandling},
    },
    record::{Record, RecordAndOffset},
};
use tokio::runtime::Runtime;

use super::{Batch, FeedError, Outlet, Request, digest, runtime, within};

const PARTITIONS_AT_ONCE: usize = 8;
/// Of one reply, before it is unpacked.
const FETCH_BYTES: i32 = 256 << 10;
const FETCH_WAIT_MS: i32 = 500;
const MAX_BATCH_BYTES: usize = 32 << 20;
/// Pieces of this many records are parsed side by side, and stay in the processor's cache.
const PARSED_AT_ONCE: usize = 4096;
/// Brokers take a megabyte at once, unless they are told otherwise.
const PRODUCE_BYTES: usize = 900_000;
/// The library retries for ever, and gives the cause only once it stops.
const RETRY_FOR: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Topic {
    pub brokers: Vec<String>,
    pub name: String,
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub sasl: Option<SaslConfig>,
}

pub struct Connection {
    /// In the order of their numbers.
    partitions: Vec<PartitionClient>,
    timeout: Duration,
    runtime: Runtime,
}

/// What is left to read of one partition.
struct Unread<'a> {
    client: &'a PartitionClient,
    key: String,
    next: i64,
    end: i64,
    /// Fetched, and beyond the last batch's limit.
    ahead: Vec<RecordAndOffset>,
    /// Its producers use transactions, so it is fetched one batch at a time.
    has_markers: bool,
}

impl Unread<'_> {
    async fn fetch(&mut self) -> Result<(), Error> {
        if !self.ahead.is_empty() {
            return Ok(());
        }
        // A broker sends the first batch whole, however few bytes are asked for.
        let bytes = if self.has_markers { 1..2 } else { 1..FETCH_BYTES };
        match self.client.fetch_records(self.next, bytes, FETCH_WAIT_MS).await {
            // rskafka fails on any reply with a transaction's marker in it. Alone in a reply, a marker is one offset.
            Err(error) if error.to_string().contains("Unknown control batch record") => {
                self.next += i64::from(std::mem::replace(&mut self.has_markers, true));
            }
            fetched => {
                let (records, high_watermark) = fetched?;
                // The broker is past this offset and has no record for it, as after compaction.
                self.next += i64::from(records.is_empty() && high_watermark > self.next);
                self.end = records.last().map_or(self.end, |last| self.end.max(last.offset + 1));
                self.ahead = records;
            }
        }
        Ok(())
    }
}

impl Topic {
    pub fn connect(&self, timeout: Duration) -> Result<Connection, FeedError> {
        let backoff =
            BackoffConfig { max_backoff: RETRY_FOR, deadline: Some(RETRY_FOR), ..BackoffConfig::default() };
        let mut builder =
            ClientBuilder::new(self.brokers.clone()).client_id("gatecast").backoff_config(backoff);
        if let Some(tls) = &self.tls {
            builder = builder.tls_config(tls.clone());
        }
        if let Some(sasl) = &self.sasl {
            builder = builder.sasl_config(sasl.clone());
        }
        let runtime = runtime()?;
        let client = within(&runtime, timeout, builder.build()).map_err(|error| {
            let security = if self.tls.is_some() { "with TLS" } else { "without TLS" };
            FeedError::Source(format!("cannot connect to {} {security}: {error}", self.brokers.join(", ")))
        })?;
        let topics = within(&runtime, timeout, client.list_topics())?;
        let topic = topics.into_iter().find(|topic| topic.name == self.name && !topic.partitions.is_empty());
        let topic = topic.ok_or_else(|| {
            FeedError::Source(format!("there is no topic {:?} that this user may see", self.name))
        })?;
        let opened = stream::iter(topic.partitions)
            .map(|number| client.partition_client(&self.name, number, UnknownTopicHandling::Error));
        let partitions = within(&runtime, timeout, opened.buffered(PARTITIONS_AT_ONCE).try_collect())?;
        Ok(Connection { partitions, timeout, runtime })
    }
}

impl Connection {
    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    fn wait<T>(&self, exchange: impl Future<Output = Result<T, Error>>) -> Result<T, FeedError> {
        within(&self.runtime, self.timeout, exchange)
    }

    fn offsets(&self, at: OffsetAt) -> Result<Vec<i64>, FeedError> {
        self.wait(
            stream::iter(&self.partitions)
                .map(|client| client.get_offset(at))
                .buffered(PARTITIONS_AT_ONCE)
                .try_collect(),
        )
    }

    /// Some brokers list an end that is inside their last batch. A fetch has the true one.
    fn is_beyond_end(&self, client: &PartitionClient, offset: i64) -> Result<bool, FeedError> {
        self.wait(async {
            match client.fetch_records(offset, 1..2, 1).await {
                Err(Error::ServerError { protocol_error: ProtocolError::OffsetOutOfRange, .. }) => Ok(true),
                fetched => fetched.map(|(_, high_watermark)| high_watermark < offset),
            }
        })
    }

    /// Each partition from its offset in the position, or from `first` if it has none. Also says what is gone.
    fn unread(
        &self,
        request: &Request,
        first: impl Fn(usize, i64) -> i64,
    ) -> Result<(Vec<Unread<'_>>, Vec<String>), FeedError> {
        let (earliest, ends) = (self.offsets(OffsetAt::Earliest)?, self.offsets(OffsetAt::Latest)?);
        let (mut unread, mut gaps) = (Vec::new(), Vec::new());
        for (index, client) in self.partitions.iter().enumerate() {
            let (earliest, end, number) = (earliest[index], ends[index], client.partition());
            let key = format!("{:x}.{number}", digest(client.topic()));
            let next = match request.position.get(&key).copied() {
                None => first(index, end).clamp(earliest.min(end), end),
                Some(next) if next < earliest => {
                    let last = earliest - 1;
                    gaps.push(format!(
                        "offsets {next} to {last} of partition {number} expired before they were read"
                    ));
                    earliest
                }
                Some(next) if next > end && self.is_beyond_end(client, next)? => {
                    gaps.push(format!(
                        "partition {number} ends at offset {end}, and had been read up to {next}: it has lost records, or \
                         the topic is new, so it is read from its start"
                    ));
                    earliest
                }
                Some(next) => next,
            };
            unread.push(Unread { client, key, next, end, ahead: Vec::new(), has_markers: false });
        }
        Ok((unread, gaps))
    }

    /// Reads up to where the partitions end now. A feed with no position begins at `start_at`, or with the oldest record.
    pub fn drain(
        &self,
        start_at: Option<DateTime<Utc>>,
        request: &Request,
        outlet: &mut dyn Outlet,
    ) -> Result<(), FeedError> {
        let starts = start_at
            .filter(|_| request.position.is_empty())
            .map(|time| self.offsets(OffsetAt::Timestamp(time)))
            .transpose()?;
        // A partition with nothing so new has no such offset.
        let first = |index: usize, end| {
            starts.as_ref().map_or(0, |starts| if starts[index] < 0 { end } else { starts[index] })
        };
        let (mut unread, mut gaps) = self.unread(request, first)?;
        let mut position = request.position.clone();
        loop {
            let batch = self.next_batch(&mut unread, request)?;
            position.extend(unread.iter().map(|partition| (partition.key.clone(), partition.next)));
            let is_last = batch.is_last;
            outlet.deliver(Batch {
                gaps: std::mem::take(&mut gaps),
                position: Some(position.clone()),
                ..batch
            })?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// The last few records of each partition.
    pub fn try_newest(&self, request: &Request) -> Result<Batch, FeedError> {
        const RECORDS_TRIED: i64 = 20;
        self.next_batch(&mut self.unread(request, |_, end| end - RECORDS_TRIED)?.0, request)
    }

    /// Partitions take turns, and those with the most left go first, so that they reach the present together.
    fn next_batch(&self, unread: &mut [Unread<'_>], request: &Request) -> Result<Batch, FeedError> {
        let (mut taken, mut records, mut bytes) = (BTreeMap::<i32, Vec<_>>::new(), 0, 0);
        let mut failure = None;
        while records < request.max_records && bytes < MAX_BATCH_BYTES && failure.is_none() {
            unread.sort_by_key(|partition| partition.next - partition.end);
            let behind = unread
                .iter()
                .take(PARTITIONS_AT_ONCE)
                .filter(|partition| partition.next < partition.end)
                .count();
            if behind == 0 {
                break;
            }
            let fetched = futures::future::try_join_all(unread[..behind].iter_mut().map(Unread::fetch));
            failure = self.wait(fetched).err();
            for partition in &mut unread[..behind] {
                let count = partition.ahead.len().min(request.max_records.saturating_sub(records));
                for RecordAndOffset { record, offset } in partition.ahead.drain(..count) {
                    (partition.next, records) = (offset + 1, records + 1);
                    // A record with no value deletes its key in a compacted topic, and says nothing of the plant.
                    let Some(value) = record.value else { continue };
                    bytes += value.len();
                    taken
                        .entry(partition.client.partition())
                        .or_default()
                        .push((offset.unsigned_abs(), value));
                }
            }
        }
        // What did come is not held back by a partition that fails. The next batch meets the failure again.
        if let Some(error) = failure.filter(|_| records == 0) {
            return Err(error);
        }
        let pieces = taken
            .iter()
            .flat_map(|(number, messages)| messages.chunks(PARSED_AT_ONCE).map(move |piece| (number, piece)));
        let read = |(number, messages): (&i32, &[(u64, Vec<u8>)])| {
            (
                number.to_string(),
                request.reader.read_messages(messages.iter().map(|(offset, value)| (*offset, &value[..]))),
            )
        };
        let waiting = unread.iter().map(|partition| (partition.end - partition.next).max(0)).sum();
        Ok(Batch {
            parts: Vec::from_iter(pieces).into_par_iter().map(read).collect(),
            waiting: Some(waiting),
            is_last: waiting == 0,
            ..Batch::default()
        })
    }

    /// Returns once every replica that is in step has the messages. Those of one subject go to one partition, in order.
    pub fn send(&self, messages: Vec<Message>, now: DateTime<Utc>) -> Result<(), FeedError> {
        let mut requests = BTreeMap::<usize, Vec<(usize, Vec<Record>)>>::new();
        for Message { subject, key, value } in messages {
            let of_partition =
                requests.entry(digest(&*subject) as usize % self.partitions.len()).or_default();
            let record = Record {
                key: Some(key.into()),
                value: Some(value),
                headers: BTreeMap::new(),
                timestamp: now,
            };
            let size = record.approximate_size();
            match of_partition.last_mut().filter(|(bytes, _)| bytes + size <= PRODUCE_BYTES) {
                Some((bytes, records)) => {
                    *bytes += size;
                    records.push(record);
                }
                None => of_partition.push((size, vec![record])),
            }
        }
        for (index, of_partition) in requests {
            for (_, records) in of_partition {
                self.wait(self.partitions[index].produce(records, Compression::Lz4))?;
            }
        }
        Ok(())
    }
}

pub struct Message {
    /// Chooses the partition.
    pub subject: Arc<str>,
    pub key: String,
    pub value: Vec<u8>,
}
