//! Other people's power forecasts as an input. Training measures each source's [`record`], and a forecast is then
//! moved towards the source by the weight that makes their joint error least.

pub(crate) mod record;

use chrono::{DateTime, TimeDelta, Utc};

use self::record::SourceRecord;
use crate::announced::{Announced, Revisions};
use crate::math::share;
use crate::vintage::distribution::Distribution;
use crate::vintage::{Forecast, ForecastRow, RowDetail};

/// An issue that is older than this is not blended.
pub const SOURCE_AGE: TimeDelta = TimeDelta::hours(48);
/// A source's difference from the forecast counts up to this many times its usual size, which bounds the harm of a
/// faulty file.
const WIDEST_GAP: f64 = 3.0;

/// What one issue of a source says of one stretch of time.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SourceValue {
    pub issued_at: DateTime<Utc>,
    pub mean_mw: f64,
}

impl SourceValue {
    pub fn new(issued_at: DateTime<Utc>, mean_mw: f64) -> Self {
        Self { issued_at, mean_mw }
    }
}

/// The mean over `times` of the values that `count`, with the time of the oldest issue in it.
fn value_over(
    values: &Revisions<SourceValue>,
    times: (DateTime<Utc>, DateTime<Utc>),
    count: impl Fn(&Announced<SourceValue>) -> bool,
) -> Option<SourceValue> {
    let shares = values.shares(times, count)?;
    let issued_at = shares.iter().map(|(_, one)| one.value.issued_at).min()?;
    Some(SourceValue {
        issued_at,
        mean_mw: shares.iter().map(|(share, one)| share * one.value.mean_mw).sum(),
    })
}

/// A source's forecasts of one site or portfolio, and its records there in order of lead.
pub type Source<'a> = (&'a Revisions<SourceValue>, &'a [SourceRecord]);

/// Moves each row towards the sources that cover it, and narrows its band by what they add.
pub fn blend(forecast: &mut Forecast, sources: &[Source]) {
    let (issued_at, persistence_h) = (forecast.vintage.issued_at, forecast.persistence.with_weather_h);
    let mut days = forecast.days.iter_mut().peekable();
    let mut details = forecast.details.iter_mut();
    for rows in forecast.vintage.rows.chunk_by_mut(|a, b| a.period.market_day == b.period.market_day) {
        let (mut added_mwh, mut before_mwh, mut after_mwh) = (0.0, 0.0, 0.0);
        for (row, detail) in rows.iter_mut().zip(&mut details) {
            let (own, hours) = (Distribution::of(row, detail), row.period.hours());
            let (added_mw, kept) = pull(row, detail, &own, sources, (issued_at, persistence_h));
            if added_mw != 0.0 || kept != 1.0 {
                let moved = own.moved(added_mw, kept);
                (row.mean_mw, row.quantiles_mw) = (moved.mean, moved.quantiles);
                detail.blend_mw += moved.mean - own.mean;
                detail.potential_mw += moved.mean - own.mean;
            }
            added_mwh += hours * (row.mean_mw - own.mean);
            before_mwh += hours * own.deviation;
            after_mwh += hours * own.deviation * kept;
        }
        let day = days.next_if(|day| day.market_day == rows[0].period.market_day);
        if let Some(day) = day.filter(|_| after_mwh < before_mwh) {
            day.distribution = day.distribution.moved(added_mwh, after_mwh / before_mwh);
            (day.mean_mwh, day.quantiles_mwh) = (day.distribution.mean, day.distribution.quantiles);
        }
    }
}

/// What the sources add to a row's mean, and the share of its band's width that is left.
fn pull(
    row: &ForecastRow,
    detail: &RowDetail,
    own: &Distribution,
    sources: &[Source],
    (issued_at, persistence_h): (DateTime<Utc>, f64),
) -> (f64, f64) {
    // In the dark, or at a limit that is sure to bind, there is nothing to learn.
    if own.deviation <= 0.0 {
        return (0.0, 1.0);
    }
    // Telemetry foretells part of the weather's error for some hours, and the records are of the weather alone.
    let lead_h =
        ((row.period.start - issued_at).as_seconds_f64() / 3600.0 + row.period.hours() / 2.0).max(0.0);
    let unforeseen = 1.0 - detail.live_share * (-2.0 * share(lead_h, persistence_h)).exp();
    // A source may not know of an outage or a rule, so it counts for less the more those take.
    let lost_mw = detail.restriction.map_or(0.0, |_| detail.potential_mw - row.mean_mw);
    let trust = 1.0 / (1.0 + (lost_mw / own.deviation).powi(4));

    // Each source's odds against the forecast add up, as they do for independent errors.
    let (mut odds_sum, mut gap_sum, mut precision) = (1.0, 0.0, 1.0);
    for (values, records) in sources {
        let is_usable = |one: &Announced<SourceValue>| {
            one.known_at <= issued_at && one.value.issued_at >= issued_at - SOURCE_AGE
        };
        let Some(value) = value_over(values, (row.period.start, row.period.end), is_usable) else { continue };
        let lead = row.period.start - value.issued_at;
        let Some(record) = records.iter().find(|record| lead < record.leads.end) else { continue };
        let errors =
            if row.basis.has_weather() { record.errors(unforeseen) } else { record.errors_beside(own) };
        let weight = (trust * record.weight_with(&errors)).min(1.0 - 1e-6);
        let (odds, widest_mw) = (weight / (1.0 - weight), WIDEST_GAP * errors.gap_variance().sqrt());
        odds_sum += odds;
        gap_sum += odds * (value.mean_mw - row.mean_mw).clamp(-widest_mw, widest_mw);
        precision += if weight > 0.0 { (1.0 / errors.variance_left(weight) - 1.0).max(0.0) } else { 0.0 };
    }
    (gap_sum / odds_sum, precision.sqrt().recip())
}
