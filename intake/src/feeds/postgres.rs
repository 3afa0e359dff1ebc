//! A historian in PostgreSQL, read with the user's query.
//!
//! The position is the latest time that has been read in one column. Each drain asks again from somewhat before it, for
//! rows that were written late. Leaving out what has landed is for whoever takes the batches.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use tokio_postgres::{
    NoTls, Row,
    config::SslMode,
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Batch, FeedError, Outlet, Position, Request, digest, runtime, within};
use crate::{Zone, time::offset_at};

/// Few enough that rows with long texts cannot fill the memory.
const ROWS_AT_ONCE: usize = 10_000;
const MAX_BATCH_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct Query {
    /// As [`parse_url`] takes it.
    pub url: String,
    pub password: Option<String>,
    pub tls: Option<Arc<rustls::ClientConfig>>,
    /// Its one parameter is the time from which rows are wanted.
    pub sql: String,
    pub time_column: String,
    pub look_back: TimeDelta,
    /// Where a feed with no position begins.
    pub start_at: DateTime<Utc>,
}

/// The error says what is allowed, and never quotes the text, which may hold a password.
pub fn parse_url(text: &str) -> Result<tokio_postgres::Config, &'static str> {
    const FORM: &str = "allowed: a URL such as \"postgres://USER@HOST:5432/DATABASE\"";
    let url = url::Url::parse(text.trim())
        .ok()
        .filter(|url| ["postgres", "postgresql"].contains(&url.scheme()))
        .ok_or(FORM)?;
    if url.password().is_some() {
        return Err("holds a password, which would be printed; use password_file or password_env");
    }
    if url.query().is_some() {
        return Err("has options after its ?; use the keys tls and ca_file instead");
    }
    let config: tokio_postgres::Config = url.as_str().parse().map_err(|_| FORM)?;
    if config.get_user().is_none() || config.get_hosts().is_empty() { Err(FORM) } else { Ok(config) }
}

impl Query {
    pub fn drain(&self, request: &Request, outlet: &mut dyn Outlet) -> Result<(), FeedError> {
        let (runtime, timeout) = (runtime()?, request.timeout);
        let mut config = parse_url(&self.url).map_err(|problem| FeedError::Source(problem.into()))?;
        config.application_name("gatecast").keepalives_idle(Duration::from_secs(60));
        if let Some(password) = &self.password {
            config.password(password);
        }
        let mut client = match &self.tls {
            Some(tls) => {
                let connector = MakeRustlsConnect::new((**tls).clone());
                let (client, connection) =
                    within(&runtime, timeout, config.ssl_mode(SslMode::Require).connect(connector))?;
                runtime.spawn(connection);
                client
            }
            None => {
                let (client, connection) =
                    within(&runtime, timeout, config.ssl_mode(SslMode::Disable).connect(NoTls))?;
                runtime.spawn(connection);
                client
            }
        };
        let transaction = within(&runtime, timeout, client.build_transaction().read_only(true).start())?;
        // The server gives up too, so that an abandoned query does not go on loading it.
        let limit = format!("SET LOCAL statement_timeout = {}", timeout.as_millis());
        within(&runtime, timeout, transaction.batch_execute(&limit))?;
        let statement = within(&runtime, timeout, transaction.prepare(&self.ordered_sql()))?;
        let has_zone = match (statement.params(), statement.columns().first().map(|column| column.type_())) {
            ([Type::TIMESTAMPTZ], Some(&Type::TIMESTAMPTZ)) => true,
            ([Type::TIMESTAMP], Some(&Type::TIMESTAMP)) => false,
            _ => {
                return Err(FeedError::Source(format!(
                    "the query needs one parameter, $1, and both it and the column {:?} must be timestamptz, or both timestamp",
                    self.time_column
                )));
            }
        };
        // A column without a zone is followed on its own clock.
        let zone = request
            .reader
            .profile
            .mapping
            .timezone
            .filter(|_| !has_zone)
            .unwrap_or(Zone::Named(chrono_tz::UTC));
        let on_its_clock = |time: DateTime<Utc>| {
            time.naive_utc() + TimeDelta::seconds(offset_at(zone, time.timestamp()).into())
        };
        let key = format!("{:x}", digest(&self.time_column));
        let known = request
            .position
            .get(&key)
            .and_then(|micros| DateTime::from_timestamp_micros(*micros))
            .map(|time| time.naive_utc());
        let from =
            known.map(|known| known - self.look_back).into_iter().fold(on_its_clock(self.start_at), Ord::max);
        let parameter: &(dyn ToSql + Sync) = if has_zone { &from.and_utc() } else { &from };
        let portal = within(&runtime, timeout, transaction.bind(&statement, &[parameter]))?;

        let (now, mut through, mut rows_before) = (on_its_clock(request.now), known, 0);
        loop {
            let (mut records, mut bytes, mut is_last) = (Vec::new(), 0, false);
            while !is_last && records.len() < request.max_records && bytes < MAX_BATCH_BYTES {
                let wanted = ROWS_AT_ONCE.min(request.max_records - records.len());
                let rows = within(&runtime, timeout, transaction.query_portal(&portal, wanted as i32))?;
                is_last = rows.len() < wanted;
                for row in rows {
                    // A row from the future would move the position past the rows that are yet to come.
                    through = through.max(time_of(&row, has_zone).filter(|time| *time <= now));
                    let json: String =
                        row.try_get(1).map_err(|error| FeedError::Source(error.to_string()))?;
                    bytes += json.len();
                    records.push(json);
                }
            }
            let part =
                request.reader.read_messages((rows_before + 1..).zip(records.iter().map(String::as_bytes)));
            rows_before += records.len() as u64;
            let position =
                through.map(|time| Position::from([(key.clone(), time.and_utc().timestamp_micros())]));
            let (parts, is_look_back) = (vec![(String::new(), part)], through == known);
            outlet.deliver(Batch { parts, position, is_last, is_look_back, ..Batch::default() })?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Rows come as JSON, so that any type of column is read as it is from Kafka.
    fn ordered_sql(&self) -> String {
        let (column, sql) = (self.time_column.replace('"', "\"\""), self.sql.trim().trim_end_matches(';'));
        format!(
            "SELECT feed_rows.\"{column}\", row_to_json(feed_rows)::text FROM (\n{sql}\n) AS feed_rows ORDER BY 1, 2"
        )
    }
}

/// `None` for null and infinity.
fn time_of(row: &Row, has_zone: bool) -> Option<NaiveDateTime> {
    if has_zone {
        row.try_get::<_, DateTime<Utc>>(0).ok().map(|time| time.naive_utc())
    } else {
        row.try_get(0).ok()
    }
}
