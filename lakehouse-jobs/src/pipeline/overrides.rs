//! The overrides that stand, after amendments and cancellations.

use std::collections::HashMap;

use gatecast_forecast::detailed::{self, Adjustment};
use gatecast_lake::{Filter, Lake, LakeError, PassOver, Text, Time, if_exists};

use super::inputs::BySite;
use crate::tables::{Forecast, Override};
use crate::{Config, Result};

/// The last version of each override that was known at `now`, cancellations too, in the order of entry.
pub fn last_overrides(config: &Config, lake: &Lake, now: Time) -> Result<Vec<Override>> {
    Ok(last_versions(known(config, lake, now, PassOver::Nothing)?))
}

/// Every version that was known at `now`, in the order of entry.
pub(crate) fn known(
    config: &Config,
    lake: &Lake,
    now: Time,
    files: PassOver,
) -> Result<Vec<Override>, LakeError> {
    let Some(table) = if_exists(lake.table::<Override>())? else { return Ok(Vec::new()) };
    let mut rows = table.passing_over(files).read(&Filter::ALL)?;
    // A site can be given a former portfolio's id.
    let is_current = |row: &Override| {
        config.subject(&row.subject_id).is_some_and(|one| one.is_portfolio() == row.is_portfolio)
    };
    rows.retain(|row| row.known_at <= now && is_current(row));
    rows.sort_by_key(|row| row.known_at);
    Ok(rows)
}

pub(crate) fn last_versions(rows: Vec<Override>) -> Vec<Override> {
    let key = |row: &Override| -> (Text, Text) { (row.subject_id.clone(), row.override_id.clone()) };
    let last: HashMap<_, _> = rows.iter().enumerate().map(|(index, row)| (key(row), index)).collect();
    rows.into_iter()
        .enumerate()
        .filter(|(index, row)| last[&key(row)] == *index)
        .map(|(_, row)| row)
        .collect()
}

/// What a forecast at `now` applies, by subject.
pub(crate) fn standing(config: &Config, lake: &Lake, now: Time) -> Result<BySite<detailed::Override>> {
    let mut by_subject = BySite::default();
    for row in last_versions(known(config, lake, now, PassOver::DamagedAndUnreadable)?) {
        let is_over = |period_start| row.end_at <= period_start;
        let is_over =
            config.subject(&row.subject_id).is_none_or(|one| is_over(one.market().period_at(now).start));
        let adjustment = row.mean_mw.map(Adjustment::To).or(row.change_mw.map(Adjustment::By));
        if let Some(adjustment) = adjustment.filter(|_| !row.cancelled && !is_over) {
            let own: &mut Vec<_> = by_subject.entry(row.subject_id).or_default();
            own.push(detailed::Override::new(row.start_at, row.end_at, adjustment));
        }
    }
    Ok(by_subject)
}

impl Override {
    /// Whether it came too late for the row's vintage.
    pub fn is_news_to(&self, row: &Forecast) -> bool {
        self.known_at > row.issued_at
    }
}
