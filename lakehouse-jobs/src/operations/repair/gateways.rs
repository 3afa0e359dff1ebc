//! Asks gateways again for what bronze has lost, whether to damage or to a restored backup.

use chrono::TimeDelta;
use gatecast_lake::{Contents, Filter, PassOver, Region, Span, Table, Time, if_exists};

use super::words::bounds;
use crate::Result;
use crate::ingest::broker::resend;
use crate::job::Job;
use crate::tables::{Gateway, Reading};

/// How long a gateway keeps receipted batches, unless it is told otherwise.
const KEPT_BY_GATEWAYS: TimeDelta = TimeDelta::days(14);
/// A gateway with more holes than this is asked for everything from its first to its last.
const MOST_REQUESTS: usize = 8;

/// Returns a note for each request.
pub(super) fn ask_again(job: &Job, lost: &[&Contents], dry_run: bool) -> Result<Vec<String>> {
    let lost: Vec<_> = lost.iter().filter(|rows| rows.may_hold_live_rows()).map(|rows| rows.span).collect();
    // A dry run sees the tables as they are, damage and all.
    let (lake, now) = (job.lake.apart(PassOver::Nothing).salvaging(), job.clock.now());
    let Some(bronze) = if_exists(lake.table::<Reading>())? else { return Ok(Vec::new()) };
    let recent = Filter::during(Span::since(now - KEPT_BY_GATEWAYS)).not_imported();
    let landed = bronze.region(&recent.keyed_by("origin"))?;
    let mut gateways: Vec<_> =
        lake.rows::<Gateway>(&Filter::ALL)?.into_iter().map(|row| (row.gateway_id, row.sent_at)).collect();
    // The table may have been lost too. Otherwise it is the better list, since it lacks retired gateways.
    if gateways.is_empty() {
        gateways.extend(landed.keys().map(|id| (id.clone(), now)));
        gateways.sort();
    }
    let (mut notes, mut advice) = (Vec::new(), None);
    for (gateway_id, sent_at) in gateways {
        let spans = landed.spans(&gateway_id);
        let lacks = |lost: &&Span| spans.iter().all(|held| held.intersect(**lost) != Some(**lost));
        let mut wanted: Region = lost.iter().filter(lacks).map(|span| (&gateway_id, *span)).collect();
        spans.windows(2).for_each(|pair| wanted.add(&gateway_id, Span::new(pair[0].end(), pair[1].start())));
        let since = spans.last().map_or(sent_at, |last| last.end());
        if now - since < KEPT_BY_GATEWAYS && is_overdue(&bronze, &gateway_id, since, now)? {
            wanted.add(&gateway_id, Span::new(since, now));
        }
        let mut wanted = wanted.spans(&gateway_id).to_vec();
        if wanted.len() > MOST_REQUESTS {
            wanted = Vec::from_iter(wanted.into_iter().reduce(Span::hull));
        }
        for span in wanted {
            if !dry_run {
                resend::request(job, &gateway_id, span)?;
            }
            advice = advice.or_else(|| resend::lateness_advice(job, span.start()));
            let [from, to] = bounds(span);
            notes.push(format!(
                "bronze/telemetry lacks batches of gateway {gateway_id} from {from} to {to}: the next run asks it for them"
            ));
        }
    }
    Ok(notes.into_iter().chain(advice).collect())
}

/// Whether more than the window under way, and the one that the next run takes, has passed since `last_end`.
fn is_overdue(bronze: &Table<Reading>, gateway_id: &str, last_end: Time, now: Time) -> Result<bool> {
    let last: Region =
        [(gateway_id, Span::instant(last_end - TimeDelta::microseconds(1)))].into_iter().collect();
    let mut window = TimeDelta::zero();
    bronze.for_each(&Filter::within(&last).keyed_by("origin"), |row| {
        window = row.interval_end - row.interval_start
    })?;
    Ok(now - last_end > window * 2)
}
