//! The base forecast of times that have passed, pieced together from one vintage for each day.

use chrono::{DurationRound, TimeDelta};
use gatecast_forecast::RUN_LOOKBACK;
use gatecast_forecast::detailed::BaseRow;
use gatecast_lake::{Filter, PassOver, Region, Span};

use super::rows;
use crate::Result;
use crate::job::Job;
use crate::pipeline::inputs::{self, BySite, by_site};
use crate::pipeline::observed::hull;
use crate::tables::BaseForecast;

const DAY: TimeDelta = TimeDelta::days(1);

/// In order. What cannot be read is left out, and is among the job's problems or the lake's bad files.
pub(crate) fn past(job: &Job, region: &Region) -> BySite<BaseRow> {
    read(job, region).map_err(|error| job.problem(error)).unwrap_or_default()
}

fn read(job: &Job, region: &Region) -> Result<BySite<BaseRow>> {
    let Some(all) = hull(job.config, region, |site| site.kind().is_some()) else {
        return Ok(BySite::default());
    };
    let table = job.lake.table::<BaseForecast>()?.passing_over(PassOver::DamagedAndUnreadable);
    let Some(all) = table.span().and_then(|stored| stored.widen(DAY, RUN_LOOKBACK).intersect(all)) else {
        return Ok(BySite::default());
    };
    let plant: Vec<_> =
        region.keys().filter_map(|id| job.config.site(id)).filter(|site| site.kind().is_some()).collect();
    let first = all.start().duration_trunc(DAY).unwrap_or(all.start());
    let mut days = Vec::new();
    for start in std::iter::successors(Some(first), |day| Some(*day + DAY)).take_while(|day| *day < all.end())
    {
        let day = Span::new(start, start + DAY);
        let ids = plant.iter().filter(|site| region.overlaps(&site.id, day)).map(|site| &*site.id);
        // A vintage reaches a day back, so the day's last covers all of it.
        let newest = table.newest(ids, Span::new(start - RUN_LOOKBACK, day.end().min(all.end())))?;
        let vintages: Region = newest.iter().map(|(site_id, at)| (site_id, Span::instant(*at))).collect();
        days.push(by_site(&table, &Filter::within(&vintages), |row| {
            let is_wanted = day.overlaps(Span::instant(row.delivery_start))
                && region.overlaps(&row.site_id, Span::new(row.delivery_start, row.delivery_end));
            is_wanted.then(|| (row.site_id.clone(), rows::from_table(&row)))
        })?);
    }
    let mut past = inputs::joined_by_site(days);
    past.values_mut().for_each(|rows| rows.sort_by_key(|row| row.period.start));
    Ok(past)
}
