//! Whether a table has a Delta change data feed, and turning it on and off.
//!
//! A table with a feed is at writer version 4, and a property names the columns that identify a row. So each
//! writer learns from the table what it must record, whatever it was configured with.

use std::collections::HashMap;
use std::sync::Arc;

use deltalake::kernel::{Metadata, MetadataExt, Protocol};

use crate::error::InTable;
use crate::{Lake, Result, Snapshot, TableDef, Write, metadata};

pub(crate) const ENABLED: &str = "delta.enableChangeDataFeed";
/// Column names, with commas between. It also tells a feed of ours from one that someone else turned on.
const PRIMARY_KEY: &str = "gatecast.primaryKey";
pub(crate) const WRITER_VERSION: i32 = 4;

/// The value of [`PRIMARY_KEY`], by table.
pub(crate) type ChangeFeeds = Arc<HashMap<&'static str, String>>;

/// The columns that identify a row, if the table has a feed.
pub(crate) fn primary_key(metadata: &Metadata) -> Option<&str> {
    let properties = metadata.configuration();
    let is_enabled = properties.get(ENABLED).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    properties.get(PRIMARY_KEY).filter(|_| is_enabled).map(String::as_str)
}

/// Readers of a feed fail at a commit with this metadata. Some would read on if the property were only unset.
pub(crate) fn disabled(def: &TableDef, metadata: &Metadata) -> Result<Metadata> {
    metadata.clone().add_config_key(ENABLED.into(), "false".into()).in_table(def.name)
}

impl Lake {
    /// Gives these tables a feed from their next commit, each with its primary key, and ends that of any other.
    /// Without this call, each table stays as it is.
    #[doc(hidden)]
    #[must_use]
    pub fn with_change_feeds(self, tables: &[(&'static TableDef, &[&str])]) -> Self {
        let keys = tables.iter().map(|(def, key)| (def.name, key.join(",")));
        Self { change_feeds: Some(Arc::new(keys.collect())), ..self }
    }

    /// Turns the table's feed on or off now, where that is still to be done.
    #[doc(hidden)]
    pub fn apply_change_feed(&self, def: &'static TableDef) -> Result<()> {
        let table = self.snapshot(def)?;
        match self.switched_change_feed(def, &table.state.metadata)? {
            Some(_) => Write::new(self, table, None)?.commit(),
            None => Ok(()),
        }
    }

    /// What the table must change to, if its feed is not as configured.
    pub(crate) fn switched_change_feed(
        &self,
        def: &TableDef,
        metadata: &Metadata,
    ) -> Result<Option<(Protocol, Metadata)>> {
        let Some(feeds) = &self.change_feeds else { return Ok(None) };
        let (writer_version, switched) = match feeds.get(def.name) {
            Some(key) if primary_key(metadata) != Some(key.as_str()) => {
                let enabled = metadata.clone().add_config_key(ENABLED.into(), "true".into());
                (
                    WRITER_VERSION,
                    enabled.and_then(|enabled| enabled.add_config_key(PRIMARY_KEY.into(), key.clone())),
                )
            }
            // A feed leaves nothing that a later writer must understand, so the protocol can go back.
            None if metadata.configuration().contains_key(PRIMARY_KEY) => {
                (metadata::WRITER_VERSION, disabled(def, metadata)?.remove_config_key(PRIMARY_KEY))
            }
            _ => return Ok(None),
        };
        Ok(Some((metadata::protocol(def, writer_version)?, switched.in_table(def.name)?)))
    }

    /// Whether the table has a feed of ours, or is to get one.
    pub(crate) fn keeps_change_feed(&self, table: &Snapshot) -> bool {
        table.state.metadata.configuration().contains_key(PRIMARY_KEY)
            || self.change_feeds.as_ref().is_some_and(|feeds| feeds.contains_key(table.def.name))
    }
}
