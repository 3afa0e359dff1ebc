//! From feeds to bronze, each record once.
//!
//! A feed's position is a set of marks in the commit that holds its rows. A micro-batch lands only if those marks are
//! still the ones that it was read from, so neither a kill nor a second run can land it twice. Sources that are read
//! again, as a changed file or a query's look-back is, also have what bronze already holds left out.

mod drain;
pub mod posted;
mod stage;
pub(crate) mod state;

use gatecast_intake::feeds::{FeedError, Outlet, Position, Request};
use gatecast_lake::Snapshot;

pub(crate) use self::drain::Drain;
use crate::Config;
use crate::clock::wall_time;
use crate::config::{Feed, Source};
use crate::ingest::import::live_reader;

impl Feed {
    /// What its rows' `origin` starts with.
    fn origin(&self) -> String {
        format!("feed:{}", self.id)
    }

    fn mark_prefix(&self) -> String {
        format!("gatecast.at.feed/{}/{}/", self.id, self.source.kind())
    }

    fn position_in(&self, bronze: &Snapshot) -> Position {
        let prefix = self.mark_prefix();
        let marks = bronze
            .marks_named(&prefix)
            .filter_map(|name| Some((name[prefix.len()..].into(), bronze.mark(name)?)));
        marks.collect()
    }

    pub(crate) fn request(&self, config: &Config, position: Position) -> Request {
        let Self { max_records, timeout, .. } = *self;
        Request {
            reader: live_reader(config, self.profile.clone()),
            position,
            max_records,
            timeout,
            now: wall_time(),
        }
    }

    /// Blocks for as long as its source does.
    pub(crate) fn read(&self, request: &Request, outlet: &mut dyn Outlet) -> Result<(), FeedError> {
        match &self.source {
            Source::Folder(folder) => folder.drain(request, outlet),
            Source::Kafka { topic, start_at } => topic
                .with_secrets()
                .map_err(FeedError::Source)?
                .connect(self.timeout)?
                .drain(*start_at, request, outlet),
            Source::Postgres(historian) => {
                historian.with_secrets().map_err(FeedError::Source)?.drain(request, outlet)
            }
        }
    }
}
