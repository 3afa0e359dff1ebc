//! Tries each feed on its newest data, and each topic that forecasts go to. Nothing lands, and nothing is sent.

use std::collections::BTreeSet;
use std::sync::mpsc;

use gatecast_intake::feeds::{Batch, Closed, FeedError, Outlet, Position, Request};

use super::{Lines, Verdict};
use crate::Config;
use crate::config::{Feed, Source};

/// How far back a query is tried.
const TRIED_FOR: chrono::TimeDelta = chrono::TimeDelta::days(1);
const ROWS_TRIED: usize = 1000;

pub(super) fn try_all(config: &Config) -> Lines {
    // Side by side, and with a deadline, since a dead network share never answers.
    let start = |attempt: Box<dyn FnOnce() -> Result<Lines, FeedError> + Send>| {
        let (sender, outcome) = mpsc::channel();
        std::thread::spawn(move || sender.send(attempt()));
        outcome
    };
    let mut started = Vec::new();
    for feed in &config.feeds {
        let (own, request) =
            (feed.clone(), Request { max_records: ROWS_TRIED, ..feed.request(config, Position::new()) });
        started.push((&feed.id, feed.timeout, start(Box::new(move || try_feed(&own, request)))));
    }
    for publisher in &config.publishers {
        let (topic, timeout) = (publisher.topic.clone(), publisher.timeout);
        let attempt = move || {
            let partitions =
                topic.with_secrets().map_err(FeedError::Source)?.connect(timeout)?.partition_count();
            Ok(vec![(
                Verdict::Good,
                format!("topic {:?} has {partitions} partitions; nothing was written to it", topic.name),
            )])
        };
        started.push((&publisher.id, timeout, start(Box::new(attempt))));
    }
    let mut all = Lines::new();
    for (id, timeout, outcome) in started {
        let silent = |_| FeedError::Source(format!("no answer within {timeout:?}"));
        let lines = outcome.recv_timeout(timeout.mul_f64(1.1)).map_err(silent).and_then(|lines| lines);
        let lines = lines.unwrap_or_else(|error| super::problem(&error));
        all.extend(lines.into_iter().map(|(verdict, detail)| (verdict, format!("{id}: {detail}"))));
    }
    all
}

struct FirstBatch(Batch);

impl Outlet for FirstBatch {
    fn deliver(&mut self, batch: Batch) -> Result<(), Closed> {
        self.0 = batch;
        Err(Closed)
    }
}

fn try_feed(feed: &Feed, request: Request) -> Result<Lines, FeedError> {
    let (reached, batch) = match &feed.source {
        Source::Folder(folder) => {
            let (files, batch) = folder.try_newest(&Request { max_records: feed.max_records, ..request })?;
            (format!("{} holds {files} files", folder.dir.display()), batch)
        }
        Source::Kafka { topic, .. } => {
            let connection = topic.with_secrets().map_err(FeedError::Source)?.connect(feed.timeout)?;
            (
                format!("topic {:?} has {} partitions", topic.name, connection.partition_count()),
                connection.try_newest(&request)?,
            )
        }
        Source::Postgres(historian) => {
            let (mut query, mut first) =
                (historian.with_secrets().map_err(FeedError::Source)?, FirstBatch(Batch::default()));
            query.start_at = request.now - TRIED_FOR;
            match query.drain(&request, &mut first) {
                Ok(()) | Err(FeedError::Closed) => ("the query runs".into(), first.0),
                Err(error) => return Err(error),
            }
        }
    };
    Ok(describe(reached, &batch))
}

fn describe(reached: String, batch: &Batch) -> Lines {
    let parts = || batch.parts.iter().map(|(_, part)| part);
    let (good, bad) = (
        parts().map(|part| part.good_records()).sum::<usize>(),
        parts().map(|part| part.bad_rows.len()).sum::<usize>(),
    );
    let newest = parts().flat_map(|part| &part.measurements).max_by_key(|record| record.interval_end);
    let read = match (good, newest) {
        (0, _) => "nothing recent could be tried".into(),
        (_, None) => format!("{good} recent samples were read"),
        (_, Some(record)) => format!("{good} recent records were read, such as {record}"),
    };
    let mut lines = vec![(Verdict::Good, format!("{reached}; {read}"))];
    let verdict = if good == 0 { Verdict::Problem } else { Verdict::Note };
    let first_bad = parts().flat_map(|part| &part.bad_rows).next();
    lines.extend(
        first_bad.map(|row| {
            (verdict, format!("{bad} recent records would be rejected. The first: {}", row.reason))
        }),
    );
    lines.extend(
        batch
            .bad_files
            .iter()
            .map(|file| (verdict, format!("its newest file would be rejected: {}", file.reason))),
    );
    lines.extend(batch.failures.iter().map(|failure| (Verdict::Problem, failure.clone())));
    let warnings: BTreeSet<_> = parts().flat_map(|part| &part.warnings).collect();
    lines.extend(warnings.into_iter().take(5).map(|warning| (verdict, warning.clone())));
    lines
}
