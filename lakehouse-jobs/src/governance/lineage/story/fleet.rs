//! The lines on rules, connections, batteries, late meters and portfolios.

use super::{InFleet, Line, Lines};
use crate::Config;
use crate::clock::spell;
use crate::config::{Portfolio, Site};

pub(super) fn of_site(site: &Site, story: &InFleet) -> Lines {
    let mut lines = Lines::new();
    for rule in &story.rules {
        let conditions = [
            rule.below_wind_ms.map(|ms| format!("the wind is below {ms} m/s")),
            rule.above_temperature_c.map(|celsius| format!("it is above {celsius} °C")),
            rule.below_price.map(|price| format!("the price is below {price}")),
        ];
        let conditions: Vec<_> = conditions.into_iter().flatten().collect();
        let when =
            if conditions.is_empty() { String::new() } else { format!(" if {}", conditions.join(" and ")) };
        lines.push(("rule", format!("{}: at most {:.3} MW{when}", rule.name, rule.limit_mw)));
    }
    if site.detailed().rules.iter().any(|rule| rule.below_price.is_some()) {
        let unknown = || "not yet known, so judged by this time of day on the last days".into();
        lines.push((
            "price",
            story.day_ahead_price.map_or_else(unknown, |price| format!("{price:.2} per MWh, day-ahead")),
        ));
    }
    lines.extend(story.connection.as_ref().map(|shared| {
        let (id, sites) = (&shared.id, shared.sites.join(", "));
        (
            "connection",
            format!("{id}: at most {:.3} MW for {sites}; the last gives way first", shared.limit_mw),
        )
    }));
    if site.kind().is_none() {
        let pattern = || "no plan covers the period, so it follows its pattern of the last days".into();
        lines.push((
            "battery",
            story.planned_mw.map_or_else(pattern, |mw| format!("its plan says {mw:.3} MW")),
        ));
    }
    if !site.telemetry_delay().is_zero() {
        lines.push(("delay", format!("its telemetry normally comes {} late", spell(site.telemetry_delay()))));
    }
    if story.row.degraded_share.is_some_and(|share| share > 0.0) {
        lines.push(("degraded", "it lacks weather, or its telemetry is overdue".into()));
    }
    lines.extend(story.references.iter().map(|one| {
        let part = if one.was_live { "corrected it" } else { "was not live, and so did not correct it" };
        ("reference", format!("{} {part}; their errors correlate by {:.2}", one.site_id, one.correlation))
    }));
    lines.extend(energy(story));
    lines
}

pub(super) fn of_portfolio(config: &Config, portfolio: &Portfolio, story: &InFleet) -> Lines {
    let mut lines = Lines::new();
    if let Some((live, degraded)) = story.row.live_share.zip(story.row.degraded_share) {
        let (live, degraded) = (percent(live), percent(degraded));
        lines.push((
            "live",
            format!("{live} of its capacity has fresh telemetry, and {degraded} is degraded"),
        ));
    }
    if story.had_other_members {
        lines.push(("members", "they have changed since, so those below do not add up to the mean".into()));
    }
    for site in portfolio.sites.iter().filter_map(|id| config.site(id)) {
        let Some(row) = story.members.iter().find(|row| row.site_id == site.id) else {
            lines.push(("member", format!("{}: no forecast in this vintage", site.id)));
            continue;
        };
        let delay = site.telemetry_delay();
        let state = match row.degraded_share.zip(row.live_share) {
            None => format!("basis {}", row.basis),
            Some((degraded, _)) if degraded > 0.0 => format!("degraded ({})", row.basis),
            Some((_, live)) if live > 0.0 => "live".into(),
            Some(_) if site.kind().is_none() => "not live".into(),
            Some(_) => format!("late, within its delay of {}", spell(delay)),
        };
        let cause = row.restriction.as_ref().map(|cause| format!("; held back by {cause}"));
        lines.push((
            "member",
            format!("{}: {:.3} MW, {state}{}", site.id, row.mean_mw, cause.unwrap_or_default()),
        ));
    }
    lines.extend(energy(story));
    lines
}

fn energy(story: &InFleet) -> Option<Line> {
    let day = story.energy.as_ref()?;
    Some((
        "energy",
        format!(
            "{:.3} MWh on {}; q10 {:.3}, q90 {:.3}",
            day.mean_mwh, day.market_day, day.q10_mwh, day.q90_mwh
        ),
    ))
}

/// To a tenth.
pub fn percent(share: f64) -> String {
    format!("{}%", format!("{:.1}", 100.0 * share).trim_end_matches(".0"))
}
