//! Entered overrides.

use gatecast_forecast::WEATHER_REACH;
use gatecast_lake::{PassOver, Text, Time};

use super::fields::{Column, Fields};
use super::{Entered, Request};
use crate::Result;
use crate::config::Subject;
use crate::pipeline::overrides::known;
use crate::tables::Override;

const COLUMNS: &[Column] = &[
    &["site_id"],
    &["portfolio_id"],
    &["override_id"],
    &["start", "start_at", "delivery_start"],
    &["end", "end_at", "delivery_end"],
    &["mean_mw", "power_mw"],
    &["change_mw"],
    &["reason"],
    &["author"],
    &["cancelled"],
];

pub(super) fn read(request: &Request) -> Result<Entered<Override>> {
    let mut stored = known(request.job.config, request.job.lake, Time::MAX_UTC, PassOver::Nothing)?;
    let mut entered = Entered::default();
    for fields in request.fields(COLUMNS) {
        let fields = fields?;
        let subject = subject(request, &fields)?;
        let override_id = match fields.text("override_id")? {
            Some(id) => id,
            None => format!("{}/{:?}", subject.id(), time(&fields, "start", subject)?).into(),
        };
        let last =
            stored.iter().rfind(|old| old.subject_id == *subject.id() && old.override_id == override_id);
        let mut row = version(request, &fields, subject, override_id, last)?;
        entered.ids.push(row.override_id.clone());
        let is_repeat = |old: &Override| {
            (old.cancelled && row.cancelled) || *old == Override { known_at: old.known_at, ..row.clone() }
        };
        if last.is_some_and(is_repeat) {
            entered.repeated += 1;
            continue;
        }
        if !row.cancelled && row.end_at <= request.now {
            return fields.refuse("end", "has passed, and a past forecast cannot be changed");
        }
        // Later than every other, since the last entered prevails where two overlap.
        let newest = stored.iter().rfind(|old| old.subject_id == row.subject_id).map(|old| old.known_at);
        row.known_at = fields.version_time("known_at", None, newest, request.now)?;
        stored.push(row.clone());
        entered.rows.push(row);
    }
    Ok(entered)
}

fn subject<'a>(request: &Request<'a>, fields: &Fields) -> Result<Subject<'a>> {
    let config = request.job.config;
    match (fields.text("site_id")?, fields.text("portfolio_id")?) {
        (Some(id), None) => request.permitted(fields, "site_id", config.site(&id).map(Subject::Site)),
        (None, Some(id)) => {
            request.permitted(fields, "portfolio_id", config.portfolio(&id).map(Subject::Portfolio))
        }
        _ => fields.refuse("site_id", "or portfolio_id is needed, and not both"),
    }
}

fn time(fields: &Fields, field: &str, subject: Subject) -> Result<Time> {
    fields.required(field, |fields, name| fields.time(name, subject.market()))
}

fn version(
    request: &Request,
    fields: &Fields,
    subject: Subject,
    override_id: Text,
    last: Option<&Override>,
) -> Result<Override> {
    let named = fields.text("author")?.filter(|_| request.author.is_unverified);
    let (author, known_at) = (named.unwrap_or_else(|| request.author.name.into()), request.now);
    if fields.is_set("cancelled")? {
        let Some(last) = last else { return fields.refuse("override_id", "names no override there") };
        let reason = fields.text("reason")?.unwrap_or_else(|| last.reason.clone());
        return Ok(Override { author, reason, cancelled: true, known_at, ..last.clone() });
    }
    let (start_at, end_at) = (time(fields, "start", subject)?, time(fields, "end", subject)?);
    if end_at <= start_at {
        return fields.refuse("end", "is not after the start");
    }
    if end_at > known_at + WEATHER_REACH {
        return fields.refuse("end", format!("is more than {} days ahead", WEATHER_REACH.num_days()));
    }
    let peak_mw = request.job.config.peak_mw(subject);
    let least_mw = 0.0 - request.job.config.battery_mw(subject);
    let (mean_mw, change_mw) = (fields.number("mean_mw")?, fields.number("change_mw")?);
    let (field, mw, allowed) = match (mean_mw, change_mw) {
        (Some(mw), None) => ("mean_mw", mw, least_mw..=peak_mw),
        (None, Some(mw)) => ("change_mw", mw, least_mw - peak_mw..=peak_mw - least_mw),
        _ => return fields.refuse("mean_mw", "or change_mw is needed, and not both"),
    };
    if !allowed.contains(&mw) {
        return fields
            .refuse(field, format!("is {mw}; allowed: {:.3} to {:.3}", allowed.start(), allowed.end()));
    }
    Ok(Override {
        subject_id: subject.id().clone(),
        is_portfolio: subject.is_portfolio(),
        override_id,
        start_at,
        end_at,
        mean_mw,
        change_mw,
        author,
        reason: fields.required("reason", Fields::text)?,
        cancelled: false,
        known_at,
    })
}
