//! Which of a model's runs there are to fetch, how far each reaches, and when it became available.

use std::ops::Range;

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};

use super::{
    Client, FetchError,
    http::Size,
    models::{Model, UpperAirJob},
    reply::Meta,
};
use crate::{Landed, SiteLocation};

/// The service's servers take this long to agree on a new run.
const SETTLING: TimeDelta = TimeDelta::minutes(10);
/// The service refuses a request for 16 days or more: from midnight for the newest run, from its start for a past one.
const LAST_HOUR_FROM_MIDNIGHT: TimeDelta = TimeDelta::hours(382);
const LAST_HOUR_IN_ARCHIVE: TimeDelta = TimeDelta::hours(383);

#[derive(Debug, Clone, Copy)]
pub(super) struct Run<'a> {
    pub model: Model<'a>,
    pub init_at: DateTime<Utc>,
    pub available_at: DateTime<Utc>,
    /// The last hour to keep.
    pub ends_at: DateTime<Utc>,
    pub is_newest: bool,
    pub source: Source,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// Gives the run that is named, and nothing of any other.
    Archive,
    /// Gives each variable as its download job last wrote it, over what earlier runs left.
    Forecast(UpperAir),
}

/// How the variables above 10 m are known to be of the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum UpperAir {
    ByMeta,
    /// By a value after `earlier_runs_end`, which only this run can have written.
    ByLastHours {
        earlier_runs_end: DateTime<Utc>,
        run_end: DateTime<Utc>,
    },
    NotKnown,
}

impl Run<'_> {
    pub fn sites_lacking<'s>(&self, sites: &'s [SiteLocation], landed: &Landed) -> Vec<&'s SiteLocation> {
        sites
            .iter()
            .filter(|site| landed.last_step(&site.id, self.model.name, self.init_at).is_none())
            .collect()
    }

    /// How many hours to ask for, from its start.
    pub fn request_hours(&self) -> u32 {
        let last = match self.source {
            Source::Forecast(UpperAir::ByLastHours { run_end, .. }) => run_end,
            _ => self.ends_at,
        };
        (last - self.init_at).num_hours() as u32 + 1
    }
}

/// What a model's `meta.json` files say.
pub(super) struct Published {
    /// Of the job that is furthest behind.
    pub meta: Meta,
    /// One job has brought a newer run than the other.
    pub arriving_run: Option<DateTime<Utc>>,
    describes_upper_air: bool,
}

impl Client<'_> {
    pub(super) fn published(&self, model: Model<'_>) -> Result<Published, FetchError> {
        let meta = self.meta(model.folder)?;
        let alone = |describes_upper_air| Ok(Published { meta, arriving_run: None, describes_upper_air });
        let other = match model.upper_air_job {
            UpperAirJob::Same => return alone(true),
            UpperAirJob::Undescribed => return alone(false),
            UpperAirJob::Described(folder) => match self.meta(folder) {
                // A self-hosted server may hold only one of the two.
                Err(FetchError::NoRunTimes { .. }) => return alone(false),
                other => other?,
            },
        };
        let (behind, ahead) = if other.init_at < meta.init_at { (other, meta) } else { (meta, other) };
        let arriving_run = (ahead.init_at > behind.init_at).then_some(ahead.init_at);
        let available_at = if arriving_run.is_some() {
            behind.available_at
        } else {
            ahead.available_at.max(behind.available_at)
        };
        Ok(Published { meta: Meta { available_at, ..behind }, arriving_run, describes_upper_air: true })
    }

    fn meta(&self, folder: &str) -> Result<Meta, FetchError> {
        let path = format!("/data/{folder}/static/meta.json");
        let meta: Meta = match self.http.get(&format!("{}{path}", self.url), &[], Size::default()) {
            Err(FetchError::Refused { status: 404, .. }) if self.config.url.is_some() => {
                return Err(FetchError::NoRunTimes { path });
            }
            meta => meta?,
        };
        let Meta { init_at, available_at, .. } = meta;
        let is_plausible = |time: DateTime<Utc>| crate::time::PLAUSIBLE.contains(&time.timestamp());
        if available_at < init_at || !is_plausible(init_at) || !is_plausible(available_at) {
            return Err(FetchError::Unexpected(format!(
                "a run of {init_at:?} that was available at {available_at:?}"
            )));
        }
        Ok(meta)
    }

    /// `None`, with a note, while the run cannot be fetched yet.
    pub(super) fn plan_newest<'m>(
        &self,
        model: Model<'m>,
        published: &Published,
        now: DateTime<Utc>,
        notes: &mut Vec<String>,
    ) -> Option<Run<'m>> {
        let (name, Meta { init_at, available_at, .. }) = (model.name, published.meta);
        let interval = published.meta.update_interval().unwrap_or_default();
        if now - available_at > (interval * 3).max(TimeDelta::days(1)) {
            notes.push(format!("{name} has had no new run since {available_at:?}"));
        }
        if let Some(arriving) = published.arriving_run {
            notes.push(format!("{name} run {arriving:?} has arrived only in part; a later fetch takes it"));
            return None;
        }
        if now < available_at + SETTLING {
            notes.push(format!("{name} run {init_at:?} can be fetched from {:?}", available_at + SETTLING));
            return None;
        }
        let run_end = model.run_end(init_at).into_iter().chain(published.meta.run_end()).min();
        let upper_air = match model.earlier_runs_end(init_at).zip(run_end) {
            _ if published.describes_upper_air => UpperAir::ByMeta,
            Some((earlier_runs_end, run_end)) if earlier_runs_end < run_end => {
                UpperAir::ByLastHours { earlier_runs_end, run_end }
            }
            _ => UpperAir::NotKnown,
        };
        let midnight = now.max(init_at).date_naive().and_time(NaiveTime::MIN).and_utc();
        let ends_at = self.ends_at(init_at, run_end).min(midnight + LAST_HOUR_FROM_MIDNIGHT);
        Some(Run {
            model,
            init_at,
            available_at,
            ends_at,
            is_newest: true,
            source: Source::Forecast(upper_air),
        })
    }

    /// The runs before the newest that began in `past`.
    pub(super) fn plan_past<'m>(
        &self,
        model: Model<'m>,
        newest: Meta,
        past: &Range<DateTime<Utc>>,
        notes: &mut Vec<String>,
    ) -> Vec<Run<'m>> {
        let (from, archived_from) = (past.start.date_naive(), self.archived_from(model));
        if from < archived_from {
            let remedy = if self.config.url.is_some() || self.config.archive_url.is_some() {
                "; if this server has earlier ones, set weather.archive_from"
            } else {
                ""
            };
            notes.push(format!("{}: no run from before {archived_from} is archived{remedy}", model.name));
        }
        // The archive does not say when a run became available. A generous delay is assumed, so that backtests never
        // use a run too early.
        let delay = TimeDelta::hours(model.delay_hours).max(newest.available_at - newest.init_at + SETTLING);
        let days = from.max(archived_from).iter_days().take_while(|day| *day <= newest.init_at.date_naive());
        let hours = || (0..24).filter(|hour| self.config.backfill_hours.contains(hour));
        let inits = days.flat_map(|day| {
            hours().filter_map(move |hour| Some(day.and_hms_opt(hour.into(), 0, 0)?.and_utc()))
        });
        let run = |init_at: DateTime<Utc>| Run {
            model,
            init_at,
            available_at: (init_at + delay).min(newest.available_at),
            ends_at: self.ends_at(init_at, model.run_end(init_at)),
            is_newest: false,
            source: Source::Archive,
        };
        inits.filter(|init_at| *init_at < newest.init_at && past.contains(init_at)).map(run).collect()
    }

    pub(super) fn archived_from(&self, model: Model<'_>) -> NaiveDate {
        self.further.archive_from.unwrap_or(model.archived_from)
    }

    fn ends_at(&self, init_at: DateTime<Utc>, run_end: Option<DateTime<Utc>>) -> DateTime<Utc> {
        let wanted = init_at + TimeDelta::hours(self.config.horizon_hours.into()).min(LAST_HOUR_IN_ARCHIVE);
        run_end.map_or(wanted, |run_end| run_end.min(wanted))
    }
}
