//! `ops/archive_requests`, by which a weather backfill goes on from where the last one stopped.

use gatecast_intake::ArchiveRequest;
use gatecast_lake::{Text, Time, table};

table! {
    /// One attempt of `weather --from` to fetch a past run from Open-Meteo. Rows matter for 30 days.
    PastRunRequest in "ops/archive_requests", key model, time asked_at..asked_at, followed false {
        /// The weather model.
        model: Text,
        /// When the run began.
        init_at: Time,
        /// The archive's address.
        server: Text,
        /// When it was asked.
        asked_at: Time,
        /// What it cost, as the service counts calls.
        calls: f64,
        /// The archive said that it has no such run.
        is_missing: bool,
        /// The sites for which the run had no values, one a line.
        empty_site_ids: Option<Text>,
    }
}

impl PastRunRequest {
    pub(crate) fn new(request: ArchiveRequest, server: Text, asked_at: Time) -> Self {
        let ArchiveRequest { model, init_at, calls, is_missing, empty_site_ids: ids, .. } = request;
        let empty_site_ids = (!ids.is_empty()).then(|| ids.join("\n").into());
        Self { model: model.into(), init_at, server, asked_at, calls, is_missing, empty_site_ids }
    }

    pub(crate) fn request(&self) -> ArchiveRequest {
        let &Self { init_at, asked_at, calls, is_missing, .. } = self;
        let empty_site_ids =
            self.empty_site_ids.iter().flat_map(|ids| ids.lines()).map(str::to_owned).collect();
        ArchiveRequest { model: self.model.to_string(), init_at, asked_at, calls, is_missing, empty_site_ids }
    }
}
