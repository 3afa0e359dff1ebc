//! The files that have been offered, and the signed links to them.
//!
//! The protocol hands out whole files. A reader with a filter or a mask is therefore never offered a file of the
//! lake, but a copy that was written from what [`Reader::release`] lets through.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use bytes::Bytes;
use chrono::TimeDelta;
use gatecast_jobs::clock::wall_time;
use gatecast_jobs::config::Role;
use gatecast_jobs::lake::{Filter, Lake, Region, Snapshot, StoredFile, TableDef, Time, if_exists};
use gatecast_jobs::tables::Token;
use gatecast_jobs::vintages::members;
use hmac::{Hmac, Mac};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempPath;

use super::hints::Hints;
use crate::access::{Access, Reader};
use crate::refusal::Refusal;

/// Spark's client ignores an expiry that is 15 minutes away or less, and then assumes an hour.
const LINK_LASTS: TimeDelta = TimeDelta::hours(1);
/// The most rows that are filtered and copied for one query.
const MAX_FILTERED_ROWS: usize = 20_000_000;

enum Content {
    Stored(Arc<Snapshot>, StoredFile),
    Copy(TempPath),
    /// The reader may see none of its rows.
    Nothing,
}

/// A file for which links have been given out.
pub(crate) struct Offered {
    pub(crate) table: &'static str,
    content: Content,
    pub(crate) bytes: u64,
    rows: usize,
}

/// The parts of a signed link, as a request gives them.
pub(crate) struct Link<'a> {
    pub(crate) id: &'a str,
    pub(crate) expires: &'a str,
    /// The id of the token that it was given to.
    pub(crate) holder: &'a str,
    pub(crate) signature: &'a str,
}

pub(crate) struct SharedFiles {
    folder: PathBuf,
    /// Signs the links. It is random, so a restart invalidates them all.
    key: [u8; 32],
    /// By id, with when the last link to each expires.
    files: Mutex<HashMap<String, (Arc<Offered>, Time)>>,
}

impl SharedFiles {
    pub(crate) fn new(state_dir: &Path) -> Self {
        let key = Sha256::new_with_prefix(uuid::Uuid::new_v4())
            .chain_update(uuid::Uuid::new_v4())
            .finalize()
            .into();
        Self { folder: state_dir.join("shared"), key, files: Mutex::default() }
    }

    fn files(&self) -> MutexGuard<'_, HashMap<String, (Arc<Offered>, Time)>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self, id: &str) -> Option<Arc<Offered>> {
        self.files().get(id).map(|(offered, _)| offered.clone())
    }

    fn signer(
        &self,
        id: &str,
        expires: &str,
        holder: &str,
        reader: &Reader,
    ) -> Result<Hmac<Sha256>, Refusal> {
        let signer = Hmac::new_from_slice(&self.key).map_err(Refusal::failed)?;
        Ok(Mac::chain_update(signer, json!([id, expires, holder, reader.fingerprint]).to_string()))
    }

    /// The protocol's line for each file that the reader gets of the table.
    pub(crate) fn offer(
        &self,
        reader: &Reader,
        lake: &Lake,
        def: &'static TableDef,
        table: &Arc<Snapshot>,
        hints: &Hints,
        base_url: &str,
    ) -> Result<Vec<Value>, Refusal> {
        let span = hints.deliveries(def);
        let sites = reader.role.sites.as_ref().filter(|_| Role::owner_column(def) == Some("site_id"));
        let region: Option<Region> = sites.map(|sites| sites.iter().map(|id| (id, span)).collect());
        let filter =
            region.as_ref().map_or(Filter::during(span), |region| Filter::within(region).keyed_by("site_id"));
        let files = table.stored_files(&filter);
        let limit_rows = hints.limit_rows.filter(|_| !hints.has_predicate());
        let too_many = || {
            let advice = "ask for less with jsonPredicateHints on delivery_start or market_day";
            Refusal::bad_request(format!(
                "the limit is {MAX_FILTERED_ROWS} rows to filter for one query: {advice}"
            ))
        };
        let is_whole = reader.gets_whole(def);
        if !is_whole
            && limit_rows.is_none()
            && files.iter().map(StoredFile::rows).sum::<usize>() > MAX_FILTERED_ROWS
        {
            return Err(too_many());
        }
        let totals_table = match members::marked_in(def) {
            own if own == def => Some(table.clone()),
            other => if_exists(lake.snapshot(other))?,
        };
        let portfolios = reader.config.portfolios().iter();
        let totals_since: Vec<_> =
            portfolios.map(|portfolio| members::since(totals_table.as_ref()?, portfolio)).collect();
        // A link is checked against `ops/tokens` when it is used, and the provider's tokens are not there.
        if reader.token.as_ref().is_some_and(|token| token.sha256.is_empty()) {
            return Err(Refusal::forbidden("Delta Sharing needs a token from `gatecast token create`"));
        }
        let holder = reader.token.as_ref().map_or("", |token| &token.token_id);

        let (mut offers, mut rows_read, mut rows_offered) = (Vec::new(), 0, 0);
        for file in files {
            if limit_rows.is_some_and(|limit| rows_offered as u64 >= limit) {
                break;
            }
            rows_read += file.rows();
            if !is_whole && rows_read > MAX_FILTERED_ROWS {
                return Err(too_many());
            }
            let name = json!([reader.fingerprint, totals_since, table.table_id(), file.path()]);
            let id = format!("{:.32}", format!("{:x}", Sha256::digest(name.to_string())));
            let offered = match self.get(&id) {
                Some(offered) => offered,
                None if is_whole => {
                    let (bytes, rows) = (file.bytes(), file.rows());
                    Arc::new(Offered {
                        table: def.name,
                        content: Content::Stored(table.clone(), file),
                        bytes,
                        rows,
                    })
                }
                None => Arc::new(self.copy(reader, def, table, &file, totals_table.as_deref())?),
            };
            rows_offered += offered.rows;
            offers.push((id, offered));
        }
        let expires_at = wall_time() + LINK_LASTS;
        let expires = expires_at.timestamp().to_string();
        let mut lines = Vec::new();
        for (id, offered) in offers {
            if !matches!(offered.content, Content::Nothing) {
                let signature = self.signer(&id, &expires, holder, reader)?.finalize().into_bytes();
                lines.push(json!({"file": {
                    "url": format!("{base_url}/delta-sharing/files/{id}?expires={expires}&holder={holder}&signature={signature:x}"),
                    "id": id,
                    "partitionValues": {},
                    "size": offered.bytes,
                    "expirationTimestamp": expires_at.timestamp() * 1000,
                }}));
            }
            self.files().insert(id, (offered, expires_at));
        }
        Ok(lines)
    }

    fn copy(
        &self,
        reader: &Reader,
        def: &'static TableDef,
        table: &Snapshot,
        file: &StoredFile,
        totals_table: Option<&Snapshot>,
    ) -> Result<Offered, Refusal> {
        let empty = arrow_array::RecordBatch::new_empty(def.arrow_schema());
        std::fs::create_dir_all(&self.folder)?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(1 << 16));
        let (copy, path) = tempfile::NamedTempFile::new_in(&self.folder)?.into_parts();
        let mut writer = ArrowWriter::try_new(
            copy,
            reader.release(def, &empty, totals_table)?.schema(),
            Some(properties.build()),
        )?;
        let mut written = Ok(0);
        table.scan_stored(file, |batch| {
            written = std::mem::replace(&mut written, Ok(0)).and_then(|rows: usize| {
                let released = reader.release(def, &batch, totals_table)?;
                writer.write(&released)?;
                Ok::<_, Refusal>(rows + released.num_rows())
            });
            Ok(())
        })?;
        let (rows, bytes) = (written?, writer.into_inner()?.metadata()?.len());
        Ok(Offered {
            table: def.name,
            content: if rows == 0 { Content::Nothing } else { Content::Copy(path) },
            bytes,
            rows,
        })
    }

    /// The reader to whom a link was given, if its token and its role are still what they were.
    pub(crate) fn admit(
        &self,
        access: &Access,
        link: Option<Link>,
        token: &mut Option<Arc<Token>>,
    ) -> Result<Reader, Refusal> {
        let refused = || Refusal::forbidden("the link is not valid, or no longer: query the table again");
        let Link { id, expires, holder, signature } = link.ok_or_else(refused)?;
        let reader = access.admit(access.token_by_id(holder)).map_err(|_| refused())?;
        let signature = hex::decode(signature).map_err(|_| refused())?;
        self.signer(id, expires, holder, &reader)?.verify_slice(&signature).map_err(|_| refused())?;
        token.clone_from(&reader.token);
        expires
            .parse()
            .is_ok_and(|expires: i64| wall_time().timestamp() <= expires)
            .then_some(reader)
            .ok_or_else(refused)
    }

    /// Also deletes the copies that a killed server left. Copies in use get a new modification time, so that another
    /// server with the same folder leaves them alone.
    pub(crate) fn forget_expired(&self) {
        let now = wall_time();
        let expired: Vec<_> = self.files().extract_if(|_, (_, expires_at)| *expires_at < now).collect();
        drop(expired);
        let in_use: Vec<_> = self.files().values().map(|(offered, _)| offered.clone()).collect();
        for offered in in_use {
            if let Content::Copy(path) = &offered.content {
                File::open(path).and_then(|file| file.set_modified(SystemTime::now())).ok();
            }
        }
        for entry in std::fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let touched_at = entry.metadata().and_then(|metadata| metadata.modified());
            if touched_at.is_ok_and(|at| Time::from(at) < now - LINK_LASTS * 4) {
                std::fs::remove_file(entry.path()).ok();
            }
        }
    }
}

impl Offered {
    pub(crate) fn read(&self, range: Range<u64>) -> std::io::Result<Bytes> {
        match &self.content {
            Content::Stored(table, file) => table.read_bytes(file, range).map_err(std::io::Error::other),
            Content::Copy(path) => {
                let (mut file, mut bytes) = (File::open(path)?, vec![0; (range.end - range.start) as usize]);
                file.seek(SeekFrom::Start(range.start))?;
                file.read_exact(&mut bytes).map(|()| bytes.into())
            }
            Content::Nothing => Ok(Bytes::new()),
        }
    }
}
