//! Traces one forecast value back to its inputs.

use std::collections::{BTreeMap, BTreeSet};

use gatecast_forecast::{HISTORY, Period, WEATHER_REACH};
use gatecast_lake::{Filter, Lake, Region, Row, Span, Text, Time, if_exists};

use crate::config::{Site, Subject};
use crate::pipeline::inputs::outages_in_force;
use crate::pipeline::vintages::{Moment, Publications};
use crate::tables::{BaseForecast, Forecast, Model, Outage, Publication, Reading};
use crate::{Error, Result};

#[non_exhaustive]
pub struct Explanation {
    pub row: Forecast,
    pub vintage: Publication,
    /// `None` without weather, or once the base has been made again with another model.
    pub base: Option<BaseForecast>,
    pub model: Option<Model>,
    /// Those in force over the period.
    pub outages: Vec<Outage>,
    pub telemetry: Vec<Batches>,
}

/// What one spool of a gateway, or one imported file, gave to the day of telemetry behind a forecast.
#[non_exhaustive]
pub struct Batches {
    pub origin: Text,
    /// `None` for a file.
    pub spool_epoch: Option<i64>,
    /// Runs of sequence numbers, first and last. Empty for a file.
    pub sequences: Vec<[i64; 2]>,
    pub from: Time,
    pub through: Time,
}

/// The site's forecast of the period that holds `delivery`. Without `as_of`, it is the last one made of it.
pub fn explain(lake: &Lake, site: &Site, delivery: Time, as_of: Option<Time>) -> Result<Explanation> {
    let period = site.market.period_at(delivery);
    let (_, vintage, row) = published(lake, Subject::Site(site), &period, as_of)?;

    let of_site = |span| [(&site.id, span)].into_iter().collect::<Region>();
    let weather = of_site(Span::instant(row.issued_at).widen(WEATHER_REACH, chrono::TimeDelta::zero()));
    let is_its = |base: &BaseForecast| {
        (base.delivery_start, Some(base.nwp_init_at), &base.model_id)
            == (row.delivery_start, row.nwp_init_at, &row.model_id)
            && (base.base_mw - row.base_mw).abs() < 1e-6
    };
    let base = lake
        .rows::<BaseForecast>(&Filter::within(&weather))?
        .into_iter()
        .filter(is_its)
        .max_by_key(|base| base.available_at);
    let models = rows_without::<Model>(lake, &of_site(Span::ALWAYS), &["base_model", "correction"])?;
    let mut outages = outages_in_force(lake, row.issued_at)?;
    outages.retain(|outage| {
        outage.site_id == site.id && outage.start_at < period.end && period.start < outage.end_at
    });
    outages.retain(|outage| had_landed(outage.landed_at, false, &vintage));
    Ok(Explanation {
        model: models.into_iter().find(|model| model.model_id == row.model_id),
        telemetry: telemetry(lake, site, &row, &vintage)?,
        base,
        outages,
        row,
        vintage,
    })
}

/// The subject's row of the period, and its vintage.
pub(super) fn published(
    lake: &Lake,
    subject: Subject,
    period: &Period,
    as_of: Option<Time>,
) -> Result<(Publications, Publication, Forecast)> {
    let nothing = || Error::NothingToExplain { site_id: subject.id().clone(), delivery: period.start };
    let publications = Publications::read(lake)?;
    let last_made = || publications.issued_by(period.end - chrono::TimeDelta::microseconds(1), true);
    let vintage = as_of.map_or_else(last_made, |time| publications.at(time)).ok_or_else(nothing)?.clone();
    let row = rows_at(lake, &publications, &[subject], period, as_of.unwrap_or(vintage.committed_at))?.pop();
    Ok((publications, vintage, row.ok_or_else(nothing)?))
}

/// The subjects' rows of the period, as they stood at `time`.
pub(super) fn rows_at(
    lake: &Lake,
    publications: &Publications,
    subjects: &[Subject],
    period: &Period,
    time: Time,
) -> Result<Vec<Forecast>> {
    let mut found = Vec::new();
    publications.known(lake, subjects, Moment::At(time), Span::new(period.start, period.end), |rows| {
        found.extend(rows);
        Ok::<_, Error>(())
    })?;
    Ok(found)
}

fn rows_without<R: Row>(lake: &Lake, region: &Region, skipped: &[&str]) -> Result<Vec<R>> {
    let table = if_exists(lake.table::<R>())?;
    Ok(table.map_or(Ok(Vec::new()), |table| table.read_without(&Filter::within(region), skipped))?)
}

/// In a replay, batches land by the replay's clock, and files by the true one.
fn had_landed(landed_at: Time, is_batch: bool, vintage: &Publication) -> bool {
    landed_at <= if is_batch { vintage.produced_at } else { files_landed_by(vintage) }
}

pub(super) fn files_landed_by(vintage: &Publication) -> Time {
    if vintage.replayed { vintage.recorded_at } else { vintage.produced_at }
}

fn telemetry(lake: &Lake, site: &Site, row: &Forecast, vintage: &Publication) -> Result<Vec<Batches>> {
    let Some(through) = row.telemetry_through else { return Ok(Vec::new()) };
    let day: Region =
        site.telemetry_ids().map(|id| (id, Span::new(row.issued_at - HISTORY, through))).collect();
    let mut by_origin = BTreeMap::<_, (BTreeSet<i64>, Time, Time)>::new();
    for reading in rows_without::<Reading>(lake, &day, &["mean", "min", "max", "last"])? {
        let is_batch = reading.spool_epoch.is_some();
        if reading.interval_end > row.issued_at
            || reading.clock_doubtful
            || is_batch && !site.is_fed_by(&reading.origin)
            || !had_landed(reading.landed_at, is_batch, vintage)
        {
            continue;
        }
        let (sequences, from, through) = (by_origin.entry((reading.origin, reading.spool_epoch)))
            .or_insert((BTreeSet::new(), reading.interval_start, reading.interval_end));
        sequences.extend(is_batch.then_some(reading.sequence));
        (*from, *through) = (reading.interval_start.min(*from), reading.interval_end.max(*through));
    }
    let batches = by_origin.into_iter().map(|((origin, spool_epoch), (sequences, from, through))| {
        let sequences = Vec::from_iter(sequences);
        let runs = sequences.chunk_by(|a, b| a + 1 == *b).map(|run| [run[0], run[run.len() - 1]]);
        Batches { origin, spool_epoch, sequences: runs.collect(), from, through }
    });
    Ok(batches.collect())
}
