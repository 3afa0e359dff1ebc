//! Works losses out again where the output has not changed: once an hour for the last day, and wherever a new notice
//! or price falls.

use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;
use gatecast_forecast::HISTORY;
use gatecast_lake::{Filter, Lane, Region, Span, Time, if_exists};

use super::{IN_FULL, losses, whole_periods};
use crate::Result;
use crate::config::Site;
use crate::job::Job;
use crate::pipeline::inputs;
use crate::pipeline::settlement::prices_landed_after;
use crate::tables::{Actual, Outage};

const REVISED_AT: &str = "gatecast.at.losses-revised";
/// The newest `landed_at` that has been applied.
const NOTICES_THROUGH: &str = "gatecast.at.losses-notices";
const PRICES_THROUGH: &str = "gatecast.at.losses-prices";
/// Scores are made on the hour, so this is done on the half hour.
const OFFSET: TimeDelta = TimeDelta::minutes(30);

/// `older` is the span of the rows that were there before this run's, which have every notice and price already.
pub(super) fn revise(job: &Job, older: Option<Span>) -> Result<()> {
    let (table, now) = (job.lake.table::<Actual>()?, job.clock.cut_off());
    if table.file_count() == 0 {
        return Ok(());
    }
    let marked = |name| table.mark(name).and_then(Time::from_timestamp_micros);
    let (mut news, mut marks) = (Region::default(), Vec::new());
    marks.extend(new_notices(job, marked(NOTICES_THROUGH), &mut news)?.map(|at| (NOTICES_THROUGH, at)));
    marks.extend(new_prices(job, marked(PRICES_THROUGH), &mut news)?.map(|at| (PRICES_THROUGH, at)));
    let mut region = news.map(|_, span| span.intersect(older?));

    let hour = |time: Time| (time + OFFSET).timestamp().div_euclid(3600);
    let last = marked(REVISED_AT);
    if last.is_none_or(|last| hour(last) != hour(now)) {
        // After a stop, or a jump in a replay, the rows that were then the newest are still waiting.
        let day_before =
            |time| inputs::region(&job.config.sites, Span::instant(time).widen(HISTORY, TimeDelta::hours(1)));
        let mut recent = day_before(now);
        last.filter(|last| (now - *last).abs() > HISTORY / 2)
            .into_iter()
            .for_each(|last| recent.extend(&day_before(last)));
        region.extend(&unsettled(job, &recent)?);
        marks.push((REVISED_AT, now));
    }
    IN_FULL.replace(job, &whole_periods(job, &region), None)?;
    if marks.is_empty() {
        return Ok(());
    }
    let mut write = job.lake.table::<Actual>()?.write(job.lake, Lane::Jobs)?;
    marks.into_iter().for_each(|(name, time)| write.mark(name, time.timestamp_micros()));
    job.commit(write, 0)
}

/// Of each site, the time from its first to its last row whose loss is yet to be sized, or has another cause now.
fn unsettled(job: &Job, recent: &Region) -> Result<Region> {
    let mut stored = job.lake.table::<Actual>()?.read(&Filter::within(recent))?;
    stored.sort_unstable_by(|a, b| (&a.site_id, a.delivery_start).cmp(&(&b.site_id, b.delivery_start)));
    let span = |row: &Actual| Span::new(row.delivery_start, row.delivery_end);
    let mut judged = stored.clone();
    losses::fill_causes(job, &mut judged, &stored.iter().map(|row| (&row.site_id, span(row))).collect())?;
    let mut spans = HashMap::<_, Span>::new();
    for (old, new) in stored.iter().zip(&judged) {
        if old.lost_cause != new.lost_cause || (old.lost_mwh.is_none() && new.lost_mwh.is_some()) {
            spans.entry(&old.site_id).and_modify(|all| *all = all.hull(span(old))).or_insert(span(old));
        }
    }
    // A loss that began earlier is sized as a whole, now that more of it is known.
    Ok(spans
        .into_iter()
        .map(|(site_id, span)| (site_id, span.widen(HISTORY / 2, TimeDelta::zero())))
        .collect())
}

/// Adds the times of every version of the notices that landed after `through`, and returns when the last did.
fn new_notices(job: &Job, through: Option<Time>, news: &mut Region) -> Result<Option<Time>> {
    let Some(table) = if_exists(job.lake.table::<Outage>())? else { return Ok(None) };
    let notices = table.read(&Filter::ALL)?;
    let new = || notices.iter().filter(|notice| Some(notice.landed_at) > through);
    let changed: HashSet<_> = new().map(|notice| (&notice.site_id, &notice.outage_id)).collect();
    for notice in notices.iter().filter(|notice| changed.contains(&(&notice.site_id, &notice.outage_id))) {
        news.add(&notice.site_id, Span::new(notice.start_at, notice.end_at));
    }
    Ok(new().map(|notice| notice.landed_at).max())
}

/// The same for prices, at the sites whose rules read them.
fn new_prices(job: &Job, through: Option<Time>, news: &mut Region) -> Result<Option<Time>> {
    let sites: Vec<_> = job.config.sites.iter().filter(|site| Site::has_price_rule(site)).collect();
    if sites.is_empty() {
        return Ok(None);
    }
    let prices = prices_landed_after(job.lake, through)?;
    let day_ahead = prices.iter().filter(|price| price.day_ahead_price.is_some());
    let by_market: Region = day_ahead
        .map(|price| (&price.market_id, Span::new(price.delivery_start, price.delivery_end)))
        .collect();
    for site in sites {
        by_market.spans(&site.market_id).iter().for_each(|span| news.add(&site.id, *span));
    }
    Ok(prices.iter().map(|price| price.landed_at).max())
}
