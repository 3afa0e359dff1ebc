//! The routes that give rows: forecasts, daily energy and actuals.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use gatecast_jobs::Whose;
use gatecast_jobs::clock::to_second;
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Filter, Lake, Region, Row, Span, Time, if_exists};
use gatecast_jobs::show::Total;
use gatecast_jobs::status::spell;
use gatecast_jobs::tables::{
    Actual, FarForecast, Forecast, LatestEnergy, PortfolioActual, PortfolioForecast,
};
use gatecast_jobs::vintages::{Moment, Publications, ahead_of_clock};

use super::query::range;
use super::{Answer, Call, Detail, with_type};
use crate::access::Reader;
use crate::cache::{self, Contents, RECENT, forecast_table};
use crate::formats::Format;
use crate::refusal::Refusal;

impl Call {
    /// The id that is asked for, and whether as a portfolio.
    fn named(&self) -> Result<(&str, bool), Refusal> {
        match (self.query.text("site"), self.query.text("portfolio")) {
            (Some(id), None) => Ok((id, false)),
            (None, Some(id)) => Ok((id, true)),
            _ => Err(Refusal::bad_request("give either site=ID or portfolio=ID")),
        }
    }

    fn subject(&self) -> Result<Subject<'_>, Refusal> {
        let (id, as_portfolio) = self.named()?;
        let subject = self.reader.subject(id)?;
        check_kind(id, Whose::Listed(subject), as_portfolio).map(|()| subject)
    }

    /// What `from` and `to` ask of actuals.
    fn past_span(&self, cached: &Contents) -> Result<Span, Refusal> {
        let present = cached.present(self.desk.clock.now());
        let (from, to) = (self.query.time("from")?, self.query.time("to")?);
        let from = from.unwrap_or(to.unwrap_or(present) - RECENT);
        // Actuals end at the present, so one that starts later is only empty.
        range(from, to.unwrap_or(present.max(from + chrono::TimeDelta::microseconds(1))))
    }

    /// Refuses a current forecast that is stale, or dated later than the clock.
    fn refuse_outdated(&self, produced_at: Time, stale_after: Time, replayed: bool) -> Result<(), Refusal> {
        let clock = &self.desk.clock;
        if clock.is_behind(produced_at, replayed) {
            let cause = ahead_of_clock(produced_at, clock.now());
            let message = format!("the forecast is stale: {cause}; allow_stale=true gives it all the same");
            return Err(Refusal::new(StatusCode::CONFLICT, "stale", message));
        }
        refuse_stale(produced_at, stale_after, clock.now())
    }

    fn format(&self) -> Result<Format, Refusal> {
        let accepted =
            self.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let mut all = Format::ALL.into_iter();
        let Some(wanted) = self.query.text("format") else {
            let found =
                all.find(|(.., media)| media.split(';').next().is_some_and(|media| accepted.contains(media)));
            return Ok(found.map_or(Format::Json, |(format, ..)| format));
        };
        let found = all.find(|(_, name, _)| name.eq_ignore_ascii_case(wanted)).map(|(format, ..)| format);
        found
            .ok_or_else(|| Refusal::bad_request(format!("format is {wanted:?}; allowed: json, csv or arrow")))
    }
}

fn check_kind(id: &str, whose: Whose, as_portfolio: bool) -> Result<(), Refusal> {
    if whose.is_portfolio() == as_portfolio {
        return Ok(());
    }
    let kind = if whose.is_portfolio() { "portfolio" } else { "site" };
    Err(Refusal::not_found(format!("{id:?} is a {kind}: ask with {kind}=")))
}

pub(super) async fn forecast(call: Call) -> Answer {
    let format = call.format()?;
    let span = match (call.query.time("from")?, call.query.time("to")?) {
        (Some(from), Some(to)) => range(from, to)?,
        (None, None) => Span::ALWAYS,
        (from, to) => Span::new(from.unwrap_or(Time::MIN_UTC), to.unwrap_or(Time::MAX_UTC)),
    };
    let allow_stale = call.query.flag("allow_stale")?;
    if let Some(as_of) = call.query.time("as_of")? {
        return forecast_as_of(&call, span, as_of, allow_stale).await;
    }
    let subject = call.subject()?;
    let (def, cached) = (forecast_table(subject), call.desk.cache.contents());
    call.reader.check(def)?;
    let curve = cached.curve(subject);
    match curve.first() {
        None if matches!(subject, Subject::Portfolio(_)) && cached.problems.contains_key(cache::TOTALS) => {
            return Err(no_forecast("gold/portfolio_forecast cannot be read: see `gatecast status`"));
        }
        _ if allow_stale => {}
        Some(row) => call.refuse_outdated(row.produced_at, row.stale_after, row.replayed)?,
        None => return Err(no_forecast("no run has yet forecast it as the config has it now")),
    }
    if (format, span) == (Format::Json, Span::ALWAYS) {
        return Ok(respond(
            format,
            cached.curve_as_json(subject, &call.reader)?,
            curve.first().map(|row| row.produced_at),
        ));
    }
    let wanted = &curve[..curve.partition_point(|row| row.delivery_start < span.end())];
    let wanted = &wanted[wanted.partition_point(|row| row.delivery_end <= span.start())..];
    let batch = call.reader.release(def, &def.batch(wanted)?, cached.totals_table.as_deref())?;
    Ok(respond(format, format.render(&batch)?.into(), curve.first().map(|row| row.produced_at)))
}

async fn forecast_as_of(call: &Call, span: Span, as_of: Time, allow_stale: bool) -> Answer {
    let (id, as_portfolio) = call.named()?;
    let (reader, id, format) = (call.reader.clone(), id.to_owned(), call.format()?);
    let read = move |lake: &_| {
        let whose = reader.past_subject(lake, &id)?;
        check_kind(&id, whose, as_portfolio)?;
        let def = match as_portfolio {
            false => reader.check(FarForecast::TABLE).map(|()| Forecast::TABLE)?,
            true => PortfolioForecast::TABLE,
        };
        reader.check(def)?;
        let (publications, mut rows) = (Publications::read(lake)?, Vec::new());
        publications.known_of(lake, &[whose], Moment::At(as_of), span, |found| {
            rows = found;
            Ok::<_, Refusal>(())
        })?;
        if !allow_stale {
            let standing = publications.at(as_of).filter(|_| !rows.is_empty() || span != Span::ALWAYS);
            let standing =
                standing.ok_or_else(|| no_forecast("no forecast of it had been committed by then"))?;
            refuse_stale(standing.produced_at, standing.stale_after, as_of)?;
        }
        let totals_table = if_exists(lake.snapshot(PortfolioForecast::TABLE))?;
        let batch = reader.release(def, &def.batch(&rows)?, totals_table.as_deref())?;
        Ok(respond(format, format.render(&batch)?.into(), rows.first().map(|row| row.produced_at)))
    };
    call.desk.read_lake(read).await
}

fn no_forecast(why: &str) -> Refusal {
    Refusal::new(StatusCode::CONFLICT, "no_forecast", why)
}

fn refuse_stale(produced_at: Time, stale_after: Time, now: Time) -> Result<(), Refusal> {
    if now <= stale_after {
        return Ok(());
    }
    let age = spell(now - produced_at);
    let [produced_at, stale_after] = [produced_at, stale_after].map(to_second);
    let message = format!(
        "the forecast is stale: it was produced at {produced_at}, is {age} old, and was good until {stale_after}; \
         allow_stale=true gives it all the same"
    );
    Err(Refusal::new(StatusCode::CONFLICT, "stale", message))
}

fn respond(format: Format, body: Bytes, produced_at: Option<Time>) -> Response {
    let mut response = with_type(format.media_type(), body);
    if format == Format::Csv {
        let name = HeaderValue::from_static("attachment; filename=\"gatecast.csv\"");
        response.headers_mut().insert(header::CONTENT_DISPOSITION, name);
    }
    if let Some(produced_at) = produced_at {
        response.extensions_mut().insert(Detail(format!("produced_at {produced_at:?}")));
    }
    response
}

pub(super) async fn energy(call: Call) -> Answer {
    let (subject, format, cached) = (call.subject()?, call.format()?, call.desk.cache.contents());
    let (days, allow_stale) = (cached.days(subject), call.query.flag("allow_stale")?);
    match days.first() {
        None if cached.problems.contains_key(cache::ENERGY) => {
            return Err(no_forecast("gold/energy_latest cannot be read: see `gatecast status`"));
        }
        _ if allow_stale => {}
        Some(row) => call.refuse_outdated(row.produced_at, row.stale_after, row.replayed)?,
        None => {
            return Err(no_forecast("no run has yet forecast a whole day of it as the config has it now"));
        }
    }
    let def = LatestEnergy::TABLE;
    let batch = call.reader.release(def, &def.batch(days)?, cached.energy.table())?;
    Ok(respond(format, format.render(&batch)?.into(), days.first().map(|row| row.produced_at)))
}

pub(super) async fn portfolio_actuals(call: Call) -> Answer {
    if call.query.text("portfolio").is_none() {
        return Err(Refusal::bad_request("give portfolio=ID"));
    }
    let (subject, format, cached) = (call.subject()?, call.format()?, call.desk.cache.contents());
    let (def, span) = (PortfolioActual::TABLE, call.past_span(&cached)?);
    // If the table has stopped loading, reading it says why.
    let held =
        cached.portfolio_actuals_span.filter(|_| !cached.problems.contains_key(cache::PORTFOLIO_ACTUALS));
    if held.and_then(|held| held.intersect(span)) == Some(span) {
        let rows = during(cached.portfolio_actuals.of(subject), span);
        let batch = call.reader.release(def, &def.batch(rows)?, cached.portfolio_actuals.table())?;
        return Ok(respond(format, format.render(&batch)?.into(), None));
    }
    let (reader, region) = (call.reader.clone(), Region::from_iter([(subject.id(), span)]));
    let read = move |lake: &Lake| {
        let table = if_exists(lake.table::<PortfolioActual>())?;
        let mut rows = table.as_ref().map_or(Ok(Vec::new()), |table| table.read(&Filter::within(&region)))?;
        rows.sort_by_key(|row| row.delivery_start);
        let batch = reader.release(def, &def.batch(&rows)?, table.as_deref().map(Arc::as_ref))?;
        Ok(respond(format, format.render(&batch)?.into(), None))
    };
    call.desk.read_lake(read).await
}

/// Those of the sorted `rows` that overlap `span`.
pub(super) fn during(rows: &[PortfolioActual], span: Span) -> &[PortfolioActual] {
    let begun = &rows[..rows.partition_point(|row| row.delivery_start < span.end())];
    &begun[begun.partition_point(|row| row.delivery_end <= span.start())..]
}

pub(super) async fn actuals(call: Call) -> Answer {
    let (subject, format, cached) = (call.subject()?, call.format()?, call.desk.cache.contents());
    let span = call.past_span(&cached)?;
    if cached.actuals_span.and_then(|held| held.intersect(span)) == Some(span) {
        let rows = subject.site_ids().iter().flat_map(|id| cache::of(&cached.actuals, id));
        let batch = actuals_of(&call.reader, subject, span, rows)?;
        return Ok(respond(format, format.render(&batch)?.into(), None));
    }
    let (reader, id) = (call.reader.clone(), subject.id().clone());
    let read = move |lake: &Lake| {
        let subject = reader.subject(&id)?;
        let total = Total::read(lake, subject, span)?;
        Ok(respond(format, format.render(&release(total, &reader, subject)?)?.into(), None))
    };
    call.desk.read_lake(read).await
}

/// The subject's actuals in `span`, from its sites' `rows`.
pub(super) fn actuals_of<'a>(
    reader: &Reader,
    subject: Subject,
    span: Span,
    rows: impl Iterator<Item = &'a Actual>,
) -> Result<RecordBatch, Refusal> {
    let mut total = Total::default();
    rows.filter(|row| span.overlaps(Span::new(row.delivery_start, row.delivery_end)))
        .for_each(|row| total.add(row));
    release(total, reader, subject)
}

fn release(total: Total, reader: &Reader, subject: Subject) -> Result<RecordBatch, Refusal> {
    let (schema, columns, _) = Actual::TABLE.batch(&total.rows(subject))?.into_parts();
    let mut fields: Vec<_> = schema.fields().iter().map(|field| (**field).clone()).collect();
    if matches!(subject, Subject::Portfolio(_)) {
        fields[0].set_name("portfolio_id");
    }
    reader.release(Actual::TABLE, &RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?, None)
}
