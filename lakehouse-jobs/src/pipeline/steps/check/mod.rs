//! `bronze/telemetry` to `silver/telemetry`.
//!
//! The result does not depend on the order in which batches land or on how they are grouped, and applying
//! a reading twice changes nothing. That is what lets a run take recent data ahead of a backlog.

mod arrivals;
mod flags;
mod revise;
mod stuck;
mod timeline;

use chrono::TimeDelta;
use gatecast_lake::{Filter, Follower, Lane, Region, Row, Span, Write};

use self::arrivals::Arrivals;
pub(super) use self::flags::productive_weather;
pub(super) use self::stuck::is_constant;
use super::rebuild::{Rebuild, between_rows};
use super::{Rule, Scope, Step};
use crate::Result;
use crate::config::Site;
use crate::flow::Flow;
use crate::job::{Job, free_in_background};
use crate::tables::{Reading, Telemetry};

pub(crate) static STEP: Step = Step {
    flow: Flow {
        name: "check",
        inputs: &[Reading::TABLE],
        outputs: &[Telemetry::TABLE],
        columns: &[
            ("asset_id", &["bronze/telemetry: asset_id"]),
            ("site_id", &["bronze/telemetry: asset_id", "config"]),
            ("interval_start interval_end follows_gap", &["bronze/telemetry: interval_start interval_end"]),
            (
                "{signals}",
                &["bronze/telemetry: signal mean coverage clock_doubtful landed_at is_final", "config"],
            ),
            (
                "impossible impossible_signals unavailable curtailed",
                &["bronze/telemetry: signal mean is_final", "config"],
            ),
            ("coverage gap", &["bronze/telemetry: signal mean coverage"]),
            (
                "stuck held_minutes steady_minutes",
                &["bronze/telemetry: signal mean interval_start interval_end is_final", "config"],
            ),
            ("clock_doubtful", &["bronze/telemetry: clock_doubtful interval_end landed_at"]),
            ("landed_at", &["bronze/telemetry: landed_at"]),
            ("is_final", &["bronze/telemetry: is_final"]),
            ("change_id", &["run"]),
        ],
    },
    is_used: |_| true,
    rules: &[UNKNOWN_ASSET, WRONG_GATEWAY, TOO_LATE, GAP, IMPOSSIBLE, STUCK, CLOCK_DOUBTFUL],
    run,
    needed: |job| Ok(super::recent(job)),
    has_deadline: true,
    rebuild: Some(Rebuild {
        start: |_, lake, time| between_rows(lake, &[Reading::TABLE, Telemetry::TABLE], &[], time),
        with_source: true,
        ..Rebuild::by(rebuild)
    }),
};

const UNKNOWN_ASSET: Rule =
    Rule { name: "unknown_asset", meaning: "No site lists the asset. It stays in bronze." };
const WRONG_GATEWAY: Rule = Rule {
    name: "wrong_gateway",
    meaning: "The asset's site does not list the gateway. It stays in bronze.",
};
const TOO_LATE: Rule = Rule {
    name: "too_late",
    meaning: "A gateway's interval landed more than `run.max_lateness` after it ended. It stays in bronze.",
};
const GAP: Rule = Rule { name: "gap", meaning: "Power is missing for part or all of the interval." };
const IMPOSSIBLE: Rule =
    Rule { name: "impossible", meaning: "A value is outside its physical range, and is null in silver." };
const STUCK: Rule = Rule {
    name: "stuck",
    meaning: "Power has not changed for too long, beyond jitter. Forecasts, training and scores leave it out.",
};
const CLOCK_DOUBTFUL: Rule = Rule {
    name: "clock_doubtful",
    meaning: "The interval's time cannot be trusted, and it is left out of site totals.",
};

pub(super) const LONGEST_INTERVAL: TimeDelta = TimeDelta::hours(1);

fn run(job: &Job, scope: Scope) -> Result<()> {
    loop {
        let (bronze, silver) = (job.lake.table::<Reading>()?, job.lake.table::<Telemetry>()?);
        let follower = Follower::new(&bronze, &silver)?;
        if follower.is_caught_up() {
            return Ok(());
        }
        job.check_history(&follower)?;
        let limits = &job.config.run;
        let next = follower.next(limits.max_rows, limits.max_files, limits.max_bytes);
        if matches!(scope, Scope::Urgent) && next != follower.head() {
            return take_ahead(job, &follower, super::recent(job));
        }
        let mut arrivals = Arrivals::read(
            job.config,
            Some(limits.max_lateness),
            &bronze,
            follower.unread(next, Span::ALWAYS),
        )?;
        let held_back = std::mem::take(&mut arrivals.held_back);
        let mut write = silver.write(job.lake, Lane::Jobs)?;
        let rows = stage(job, arrivals, &mut write)?;
        follower.advance(&mut write, next);
        job.commit(write, rows)?;
        held_back.into_iter().for_each(|(rule, readings)| rule.count(job, readings));
        if !scope.has_time_left() {
            return Ok(());
        }
        job.check_stop()?;
    }
}

/// Applies the recent part of a backlog early. No progress is recorded, so it is read again with the rest.
fn take_ahead(job: &Job, follower: &Follower, recent: Span) -> Result<()> {
    let bronze = job.lake.table::<Reading>()?;
    let assets = job.config.telemetry_ids().map(|id| (id, recent));
    let everything: Region = assets.collect();
    for window in windows(job, &everything).into_iter().rev() {
        job.check_stop()?;
        let unread = follower.unread(follower.head(), window);
        let arrivals = Arrivals::read(job.config, Some(job.config.run.max_lateness), &bronze, unread)?;
        if !arrivals.by_asset.is_empty() {
            let mut write = job.lake.table::<Telemetry>()?.write(job.lake, Lane::Jobs)?;
            let rows = stage(job, arrivals, &mut write)?;
            if rows > 0 {
                job.commit(write, rows)?;
            }
        }
    }
    Ok(())
}

/// Stages the rows that the arrivals add or change, and returns how many there are.
fn stage(job: &Job, arrivals: Arrivals, write: &mut Write) -> Result<usize> {
    let rows = revise::changed_rows(job, arrivals)?;
    write.replace(&rows.iter().map(|row| (&row.asset_id, row.span())).collect(), &rows)?;
    count_flags(job, &rows);
    let count = rows.len();
    free_in_background(rows);
    Ok(count)
}

fn count_flags(job: &Job, rows: &[Telemetry]) {
    let count = |flag: fn(&Telemetry) -> bool| rows.iter().filter(|row| flag(row)).count();
    GAP.count(job, count(|row| row.gap));
    IMPOSSIBLE.count(job, count(|row| row.impossible));
    STUCK.count(job, count(|row| row.stuck));
    CLOCK_DOUBTFUL.count(job, count(|row| row.clock_doubtful));
}

/// Makes silver again from bronze alone, with today's config and however late the data came.
fn rebuild(job: &Job, sites: &[Site], span: Span) -> Result<()> {
    let bronze = job.lake.table::<Reading>()?;
    let assets = |span| sites.iter().flat_map(Site::telemetry_ids).map(|id| (id, span)).collect::<Region>();
    let measured = bronze.region(&Filter::within(&assets(span)))?;
    for window in windows(job, &measured).into_iter().filter_map(|window| window.intersect(span)) {
        job.check_stop()?;
        let rows = revise::rebuilt_rows(job, &bronze, &assets(window), window)?;
        if !rows.is_empty() {
            let mut write = job.lake.table::<Telemetry>()?.write(job.lake, Lane::Jobs)?;
            write.replace(&rows.iter().map(|row| (&row.asset_id, row.span())).collect(), &rows)?;
            job.commit(write, rows.len())?;
        }
    }
    Ok(())
}

fn windows(job: &Job, region: &Region) -> Vec<Span> {
    const FIVE_MINUTE_ROWS_PER_HOUR: usize = 12;
    region.windows(job.config.run.max_rows, |_| FIVE_MINUTE_ROWS_PER_HOUR)
}
