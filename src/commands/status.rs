use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use chrono::TimeDelta;
use gatecast_files::printable;
use gatecast_jobs::status::{FeedStatus, GatewayStatus, PortfolioStatus, SiteStatus, Status, spell};
use gatecast_jobs::{Config, Job};

use crate::terminal::{percent, to_second, write_columns, write_whole};
use crate::{LIMIT_BROKEN, args};

pub fn status(config: &Config, args: &args::Status) -> Result<ExitCode> {
    let lake = config.open_lake()?.read_only();
    let status = gatecast_jobs::status::status_after_survey(&Job::new(config, &lake, args.now.clock()))?;
    if let Some(path) = &args.prometheus {
        write_whole(path, &status.to_prometheus())?;
    }
    let mut text = Vec::new();
    if args.json {
        writeln!(text, "{}", serde_json::to_string_pretty(&status)?)?;
    } else {
        describe(&mut text, &status)?;
    }
    // The exit code must reflect the status even if printing fails, as on a closed pipe.
    std::io::stdout().write_all(&text).ok();
    Ok(if status.alerts.is_empty() { ExitCode::SUCCESS } else { LIMIT_BROKEN.into() })
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

fn age(seconds: Option<i64>) -> String {
    or_dash(seconds.map(|seconds| spell(TimeDelta::seconds(seconds))))
}

fn share(share: Option<f64>) -> String {
    or_dash(share.map(percent))
}

fn describe(out: &mut impl Write, status: &Status) -> std::io::Result<()> {
    let header = ["site", "telemetry age", "weather age", "forecast age", "basis", "backlog", "next gate"];
    write_columns(out, &header, &status.sites.iter().map(site_row).collect::<Vec<_>>())?;
    if !status.portfolios.is_empty() {
        writeln!(out)?;
        let row = |one: &PortfolioStatus| {
            vec![one.portfolio_id.to_string(), share(one.live_share), share(one.degraded_share)]
        };
        write_columns(
            out,
            &["portfolio", "live", "degraded"],
            &Vec::from_iter(status.portfolios.iter().map(row)),
        )?;
    }
    if !status.gateways.is_empty() {
        writeln!(out)?;
        let header = [
            "gateway",
            "heartbeat age",
            "backlog",
            "days of room",
            "can resend from",
            "clock",
            "devices read",
        ];
        write_columns(out, &header, &status.gateways.iter().map(gateway_row).collect::<Vec<_>>())?;
    }
    for gateway in &status.gateways {
        for (device, error) in
            gateway.devices.iter().filter_map(|device| Some((device, device.error.as_ref()?)))
        {
            let last_read = or_dash(device.last_good_read_at.map(to_second));
            writeln!(
                out,
                "  {}",
                printable(&format!(
                    "{}/{}: {error} (last good read: {last_read})",
                    gateway.gateway_id, device.name
                ))
            )?;
        }
    }
    describe_feeds(out, &status.feeds)?;
    if !status.resends.is_empty() {
        writeln!(out)?;
    }
    for resend in &status.resends {
        let (from, to) = (to_second(resend.from), to_second(resend.to));
        writeln!(out, "Resend from {}, {from} to {to}: {}.", printable(&resend.gateway_id), resend.detail)?;
    }
    match &status.last_run {
        None => writeln!(out, "\nNo run yet.")?,
        Some(run) => {
            let margin = or_dash(run.margin_seconds.map(|seconds| format!("{seconds:.0} s")));
            let (started, seconds) = (to_second(run.started_at), run.duration_seconds);
            writeln!(
                out,
                "\nLast run: {started}, {}, took {seconds:.2} s, margin to the gate {margin}.",
                run.outcome
            )?;
        }
    }
    write!(out, "Gates missed in the last 24 hours: {}", status.gates_missed)?;
    if let Some(last) = &status.last_missed_gate {
        let (gate, closed_at) = (format!("{} {}", last.market_id, last.gate), to_second(last.closed_at));
        write!(out, "; the last was {gate} at {closed_at}, with a {} forecast", last.reason)?;
    }
    writeln!(out, ".")?;
    for one in status.portfolios.iter().filter(|one| one.is_degraded) {
        let (id, share) = (printable(&one.portfolio_id), share(one.degraded_share));
        writeln!(out, "WARNING {id}: {share} of its capacity lacks weather or has overdue telemetry")?;
    }
    if status.alerts.is_empty() {
        writeln!(out, "No limit is broken.")?;
    }
    status.alerts.iter().try_for_each(|alert| {
        writeln!(out, "ALERT {} {}: {}", alert.name, alert.subject, printable(&alert.message))
    })
}

fn describe_feeds(out: &mut impl Write, feeds: &[FeedStatus]) -> std::io::Result<()> {
    if feeds.is_empty() {
        return Ok(());
    }
    let row = |feed: &FeedStatus| {
        let state =
            if feed.is_failing { "failing" } else { feed.checked_at.map_or("not tried yet", |_| "ok") };
        let tried = or_dash(feed.checked_at.map(to_second));
        vec![
            feed.feed_id.to_string(),
            feed.kind.into(),
            state.into(),
            age(feed.lag_seconds),
            or_dash(feed.waiting),
            tried,
        ]
    };
    writeln!(out)?;
    write_columns(
        out,
        &["feed", "kind", "state", "lag", "waiting", "last tried"],
        &Vec::from_iter(feeds.iter().map(row)),
    )?;
    for feed in feeds {
        let events = [
            ("error", &feed.last_error, feed.last_error_at),
            ("rejection", &feed.last_rejection, feed.last_rejection_at),
        ];
        for (what, text, at) in
            events.into_iter().filter_map(|(what, text, at)| Some((what, text.as_ref()?, at?)))
        {
            writeln!(out, "  {}: last {what}, at {}: {}", feed.feed_id, to_second(at), printable(text))?;
        }
    }
    Ok(())
}

fn telemetry_age(site: &SiteStatus) -> String {
    let (age, delay) = (age(site.telemetry_age_seconds), age(Some(site.telemetry_delay_seconds)));
    match site.telemetry_delay_seconds > 0 && site.telemetry_on_time {
        true => format!("{age} (on time for its delay of {delay})"),
        false => age,
    }
}

fn site_row(site: &SiteStatus) -> Vec<String> {
    vec![
        site.site_id.to_string(),
        telemetry_age(site),
        age(site.weather_age_seconds),
        age(site.forecast_age_seconds),
        or_dash(site.basis.as_ref()),
        or_dash(site.backlog_batches),
        or_dash(site.next_gate_closes_at.map(to_second)),
    ]
}

fn gateway_row(gateway: &GatewayStatus) -> Vec<String> {
    let healthy = gateway.devices.iter().filter(|device| device.error.is_none()).count();
    vec![
        gateway.gateway_id.to_string(),
        age(Some(gateway.heartbeat_age_seconds)),
        gateway.backlog_batches.to_string(),
        or_dash(gateway.days_of_room.map(|days| format!("{days:.0}"))),
        or_dash(gateway.receipted.as_ref().and_then(|receipted| receipted.from).map(to_second)),
        gateway.clock.to_string(),
        format!("{healthy} of {}", gateway.devices.len()),
    ]
}
