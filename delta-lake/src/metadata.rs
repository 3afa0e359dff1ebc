//! A table's Delta metadata: what a new table gets, and what an existing one must have.

use std::time::Duration;

use deltalake::kernel::{Metadata, MetadataExt, Protocol, StructType, new_metadata};
use serde_json::{Value, json};

use crate::error::InTable;
use crate::state::State;
use crate::{Column, Lake, LakeError, Result, Snapshot, TableDef, change_feed};

/// Raised when a change is more than an added nullable column.
const FORMAT_VERSION: u32 = 1;
const FORMAT_KEY: &str = "gatecast.formatVersion";
/// Of a table with no change data feed.
pub(crate) const WRITER_VERSION: i32 = 2;
const TXN_RETENTION_KEY: &str = "delta.setTransactionRetentionDuration";
const CONSTRAINTS: &str = "delta.constraints.";
const V2_CHECKPOINTS: &str = "V2 checkpoints";
pub(crate) const CHECKPOINT_INTERVAL: u64 = 10;

pub(crate) fn field(column: &Column, nullable: bool) -> Value {
    json!({
        "name": column.name,
        "type": column.type_name(),
        "nullable": nullable,
        "metadata": {"comment": column.comment()},
    })
}

fn schema(fields: Vec<Value>) -> serde_json::Result<StructType> {
    serde_json::from_value(json!({"type": "struct", "fields": fields}))
}

fn history_properties(keep_history: Duration) -> [(String, String); 2] {
    let interval = format!("interval {} hours", keep_history.as_secs().div_ceil(3600));
    ["delta.deletedFileRetentionDuration", "delta.logRetentionDuration"]
        .map(|key| (key.into(), interval.clone()))
}

pub(crate) fn protocol(def: &TableDef, writer_version: i32) -> Result<Protocol> {
    serde_json::from_value(json!({"minReaderVersion": 1, "minWriterVersion": writer_version}))
        .in_table(def.name)
}

/// The first commit of a table.
pub(crate) fn creation(lake: &Lake, def: &TableDef) -> Result<(Protocol, Metadata)> {
    let schema = schema(def.columns().map(|column| field(column, column.nullable)).collect());
    let properties = [
        (FORMAT_KEY.into(), FORMAT_VERSION.to_string()),
        ("delta.checkpointInterval".into(), CHECKPOINT_INTERVAL.to_string()),
        // Only `maintain` knows which commits a lagging step still has to read.
        ("delta.enableExpiredLogCleanup".into(), "false".into()),
    ];
    let properties = properties.into_iter().chain(history_properties(lake.keep_history));
    let metadata = new_metadata(&schema.in_table(def.name)?, [""; 0], properties)
        .and_then(|metadata| metadata.with_description(def.comment().into()))
        .in_table(def.name)?;
    match lake.switched_change_feed(def, &metadata)? {
        Some(with_feed) => Ok(with_feed),
        None => Ok((protocol(def, WRITER_VERSION)?, metadata)),
    }
}

pub(crate) fn check_readable(def: &TableDef, protocol: &Protocol, metadata: &Metadata) -> Result<()> {
    let table = def.name;
    let found = metadata.configuration().get(FORMAT_KEY).ok_or(LakeError::NotOurs { table })?;
    if !found.parse().is_ok_and(|version: u32| version <= FORMAT_VERSION) {
        return Err(LakeError::NewerFormat { table, found: found.clone(), known: FORMAT_VERSION });
    }
    // Column mapping and deletion vectors change what a data file means.
    if protocol.min_reader_version() > 1 {
        return Err(unsupported(def, protocol, metadata, change_feed::primary_key(metadata).is_some()));
    }
    Ok(())
}

pub(crate) fn check_writable(lake: &Lake, table: &Snapshot) -> Result<()> {
    let (def, State { protocol, metadata, .. }) = (table.def, &table.state);
    let append_only = metadata.configuration().get("delta.appendOnly").is_some_and(|value| value == "true");
    let keeps_feed = lake.keeps_change_feed(table);
    let highest = if keeps_feed { change_feed::WRITER_VERSION } else { WRITER_VERSION };
    // A feed's writer version lets others add these without raising it.
    let has_rules = keeps_feed && (is_on(metadata, CONSTRAINTS) || has_generated_column(metadata));
    if protocol.min_writer_version() > highest || append_only || has_rules {
        return Err(unsupported(def, protocol, metadata, keeps_feed));
    }
    if metadata.configuration().keys().any(|key| key.eq_ignore_ascii_case(TXN_RETENTION_KEY)) {
        return Err(LakeError::TransactionRetention { table: def.name });
    }
    Ok(())
}

pub(crate) fn v2_checkpoints(table: &'static str) -> LakeError {
    LakeError::UnsupportedFeature { table, feature: V2_CHECKPOINTS.into() }
}

fn is_on(metadata: &Metadata, prefix: &str) -> bool {
    metadata.configuration().iter().any(|(key, value)| key.starts_with(prefix) && value != "false")
}

fn has_generated_column(metadata: &Metadata) -> bool {
    metadata.schema_string().contains("\"delta.generationExpression\"")
}

fn unsupported(def: &TableDef, protocol: &Protocol, metadata: &Metadata, keeps_feed: bool) -> LakeError {
    const FEATURES: [(&str, &str); 5] = [
        (change_feed::ENABLED, "change data feed"),
        (CONSTRAINTS, "a constraint"),
        ("delta.columnMapping.mode", "column mapping"),
        ("delta.enableDeletionVectors", "deletion vectors"),
        ("delta.appendOnly", "append-only mode"),
    ];
    // The protocol keeps this feature after its property has been unset.
    let features = &json!(protocol)["readerFeatures"];
    if features.as_array().is_some_and(|features| features.contains(&json!("v2Checkpoint"))) {
        return v2_checkpoints(def.name);
    }
    let is_at_fault = |key: &str| is_on(metadata, key) && !(keeps_feed && key == change_feed::ENABLED);
    let other = if has_generated_column(metadata) { "a generated column" } else { "a newer Delta protocol" };
    let feature = FEATURES.iter().find(|(key, _)| is_at_fault(key)).map_or(other, |(_, name)| name);
    LakeError::UnsupportedFeature { table: def.name, feature: feature.into() }
}

/// The metadata that gives an older table the columns added since, and the configured history.
pub(crate) fn upgrade(
    def: &TableDef,
    metadata: &Metadata,
    keep_history: Duration,
) -> Result<Option<Metadata>> {
    let stored: Value = serde_json::from_str(metadata.schema_string()).in_table(def.name)?;
    let mut fields = stored["fields"].as_array().cloned().unwrap_or_default();
    let added: Vec<_> =
        def.columns().filter(|column| fields.iter().all(|f| f["name"] != column.name)).collect();
    let properties = history_properties(keep_history);
    if added.is_empty()
        && properties.iter().all(|(key, value)| metadata.configuration().get(key) == Some(value))
    {
        return Ok(None);
    }
    fields.extend(added.into_iter().map(|column| field(column, true)));
    let mut upgraded = metadata.clone().with_schema(&schema(fields).in_table(def.name)?);
    for (key, value) in properties {
        upgraded = upgraded.and_then(|metadata| metadata.add_config_key(key, value));
    }
    upgraded.map(Some).in_table(def.name)
}
