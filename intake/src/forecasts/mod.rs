//! Power forecasts that others made, for sites or portfolios.

mod quantiles;

use std::{
    collections::BTreeMap,
    fmt,
    path::Path,
    sync::{Arc, LazyLock},
};

use chrono::{DateTime, Days, NaiveTime, TimeDelta, TimeZone, Utc};

use self::quantiles::QuantileColumns;
use crate::{
    Error, Mapping, Profile, Sink, Summary,
    deliveries::{Delivery, DeliveryFile, TIMES},
    error::{Cause, Fault},
    ids::{IdSource, Ids},
    table::{Cells, Column, ColumnSpec, Columns, Row, Table, Unit},
    time::utc,
};

const OWN: [ColumnSpec; 7] = [
    ColumnSpec::new("site_id", Unit::None, &["site", "plant", "park"]),
    ColumnSpec::new("portfolio_id", Unit::None, &["portfolio"]),
    ColumnSpec::new(
        "issued_at",
        Unit::None,
        &["issue_time", "issued", "created_at", "created", "run_time", "init_at"],
    ),
    ColumnSpec::new("mean_mw", Unit::Electric("mw", 1e3), &["forecast_mw", "power_mw"]),
    ColumnSpec::new("mean_kw", Unit::Electric("kw", 1.0), &["forecast_kw", "power_kw"]),
    ColumnSpec::new("energy_mwh", Unit::Electric("mwh", 1e3), &["forecast_mwh"]),
    ColumnSpec::new("energy_kwh", Unit::Electric("kwh", 1.0), &["forecast_kwh"]),
];
static COLUMNS: LazyLock<Vec<ColumnSpec>> =
    LazyLock::new(|| OWN.into_iter().chain(TIMES).chain(quantiles::signals()).collect());

/// A forecast may be this share of the capacity beyond what the plant can give or take. One that is further out is a
/// code for "no value", or in another unit.
const SLACK_SHARE: f64 = 0.25;
/// If more than this share of the forecasts above zero are far too high, the others are wrong as well.
const MOST_TOO_HIGH: f64 = 0.1;
/// A day or more of forecasts that never reach this share of the capacity draw a warning.
const LEAST_PEAK_SHARE: f64 = 0.02;

/// A site or portfolio that a file may forecast.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ForecastSubject {
    pub capacity_mw: f64,
    /// The part of that which is batteries.
    pub battery_mw: f64,
    /// Its market's.
    pub timezone: chrono_tz::Tz,
}

impl ForecastSubject {
    pub fn new(capacity_mw: f64, battery_mw: f64, timezone: chrono_tz::Tz) -> Self {
        Self { capacity_mw, battery_mw, timezone }
    }
}

/// One issue's mean power over `[delivery_start, delivery_end)`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PowerForecast {
    /// A site or a portfolio.
    pub subject_id: Arc<str>,
    pub issued_at: DateTime<Utc>,
    /// When it could be had. Never before `issued_at`.
    pub known_at: DateTime<Utc>,
    pub delivery_start: DateTime<Utc>,
    pub delivery_end: DateTime<Utc>,
    pub mean_mw: f64,
    /// Each percentage that the row has, in order, with the power that output falls below so often.
    pub quantiles_mw: Vec<(u8, f64)>,
    /// The line of a CSV file or the row of a Parquet file, from 1.
    pub line: u64,
}

impl fmt::Display for PowerForecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject_id, issued_at, delivery_start, delivery_end, mean_mw, .. } = self;
        write!(
            f,
            "{subject_id} {delivery_start:?} to {delivery_end:?} issued_at={issued_at:?} mean_mw={mean_mw}"
        )?;
        self.quantiles_mw.iter().try_for_each(|(percent, mw)| write!(f, " q{percent:02}_mw={mw}"))
    }
}

/// Streams a CSV or Parquet file of forecasts into `sink`.
pub fn read_forecasts(
    path: &Path,
    profile: &Profile,
    subjects: &BTreeMap<String, ForecastSubject>,
    sink: &mut dyn Sink<PowerForecast>,
) -> Result<Summary, Error> {
    let mapping = &profile.mapping;
    let ids = Ids::new("a site or portfolio", subjects.keys().map(String::as_str), mapping);
    let subjects = Vec::from_iter(subjects.values());
    let table = Table::open(path, mapping, ColumnSpec::headers(&COLUMNS, mapping))?;
    let refuse = |cause| table.refuse(cause);
    let mut columns = Columns::new(&table, &COLUMNS, mapping).map_err(|cause| refuse(briefly(cause)))?;
    let owner = owner(&mut columns, profile, &ids, subjects.len()).map_err(refuse)?;
    let issue = Issue::find(&mut columns, profile).map_err(refuse)?;
    let mean = (columns.find_any(&["mean_mw", "mean_kw", "energy_mwh", "energy_kwh"]).map_err(refuse)?)
        .ok_or_else(|| {
            refuse(
                columns
                    .missing("the forecast", "--column mean_mw=HEADER (or mean_kw, energy_mwh, energy_kwh)"),
            )
        })?;
    let levels = QuantileColumns::find(&mut columns).map_err(refuse)?;
    let (header, unused) = (columns.name(mean), quantiles::warning_of_unused(&columns));
    let numbers = levels.numbers().chain([mean]).collect();
    let file =
        DeliveryFile { table: &table, columns, mapping, owner, ids: &ids, numbers, issue: issue.column() };

    let mut sizes = Sizes::default();
    let read = file.read(sink, |row, cells, Delivery { owner, start, end, known_at }| {
        let subject = subjects[owner];
        let value = cells.number(row, Some(mean))?.ok_or_else(|| cells.fault(mean, "is empty"))?;
        let hours = if mean.signal.name.starts_with("energy") {
            (end - start).as_seconds_f64() / 3600.0
        } else {
            1.0
        };
        sizes.add(value / hours / 1e3 / subject.capacity_mw);
        let in_mw = |column, kw| plausible_mw(kw, subject).map_err(|problem| cells.fault(column, problem));
        let mean_mw = in_mw(mean, value / hours)?;
        let quantiles = levels
            .read(row, cells)?
            .into_iter()
            .map(|(percent, column, kw)| Ok((percent, in_mw(column, kw)?)));
        let issued_at = issue.of(row, cells, subject, start)?;
        Ok(PowerForecast {
            subject_id: ids.id(owner).clone(),
            issued_at,
            known_at: known_at.unwrap_or(issued_at + delay(mapping)).max(issued_at),
            delivery_start: start,
            delivery_end: end,
            mean_mw,
            quantiles_mw: quantiles.collect::<Result<_, Fault>>()?,
            line: row.line(),
        })
    });
    if sizes.too_high as f64 > MOST_TOO_HIGH * sizes.above_zero as f64 && !matches!(read, Err(Error::Sink(_)))
    {
        return Err(refuse(Cause::ForecastScale { header, count: sizes.too_high }));
    }
    let mut summary = read?;
    summary.warnings.extend(unused);
    if sizes.peak_share < LEAST_PEAK_SHARE
        && summary.span.is_some_and(|(from, to)| to - from >= TimeDelta::days(1))
    {
        summary.warnings.push(format!("{header:?} never reaches 2% of the capacity; check its unit"));
    }
    Ok(summary)
}

fn delay(mapping: &Mapping) -> TimeDelta {
    mapping.available_after.and_then(|delay| TimeDelta::from_std(delay).ok()).unwrap_or_default()
}

/// Two hundred signals of quantiles would drown the others.
fn briefly(cause: Cause) -> Cause {
    let Cause::UnknownSignal { signal, .. } = cause else { return cause };
    let names = Vec::from_iter(OWN.iter().chain(&TIMES).map(|signal| signal.name));
    Cause::UnknownSignal { signal, allowed: format!("{}, and q01_mw to q99_mw (or _kw)", names.join(", ")) }
}

fn owner(
    columns: &mut Columns<'_>,
    profile: &Profile,
    ids: &Ids,
    subject_count: usize,
) -> Result<IdSource, Cause> {
    let flags = [("--site", &profile.mapping.site), ("--portfolio", &profile.portfolio)];
    let (flag, given) = flags.into_iter().find_map(|(flag, id)| Some((flag, id.as_deref()?))).unzip();
    // In a file of sites, a column of portfolios only says where each belongs.
    let named = match columns.find_any(&["site_id", "portfolio_id"])? {
        Some(column) => match flag {
            Some(flag) => return Err(Cause::FlagAndColumn { flag, header: columns.name(column) }),
            None => Some(IdSource::Column(column.index)),
        },
        None => given.map(|id| ids.find(id).map(IdSource::Fixed)).transpose()?,
    };
    let only_site = (subject_count == 1).then_some(IdSource::Fixed(0));
    named.or(only_site).ok_or_else(|| {
        columns.missing("the site or portfolio", "--site ID, --portfolio ID or --column site_id=HEADER")
    })
}

fn plausible_mw(kw: f64, subject: &ForecastSubject) -> Result<f64, String> {
    let (power_mw, slack_mw) = ((kw * 1e3).round() / 1e6, SLACK_SHARE * subject.capacity_mw);
    if (-subject.battery_mw - slack_mw..=subject.capacity_mw + slack_mw).contains(&power_mw) {
        return Ok(power_mw + 0.0);
    }
    Err(format!("{power_mw} MW is far beyond what {} MW of plant can do", subject.capacity_mw))
}

/// How a file's means compare with the capacity.
#[derive(Default)]
struct Sizes {
    above_zero: u64,
    too_high: u64,
    peak_share: f64,
}

impl Sizes {
    fn add(&mut self, share: f64) {
        self.above_zero += u64::from(share > 0.0);
        self.too_high += u64::from(share > 1.0 + SLACK_SHARE);
        self.peak_share = self.peak_share.max(share.abs());
    }
}

/// What says when a row was issued.
enum Issue {
    Column(Column),
    At(DateTime<Utc>),
    /// At this time on the market's clock, on the day before delivery.
    DayBefore(NaiveTime),
}

impl Issue {
    fn find(columns: &mut Columns<'_>, profile: &Profile) -> Result<Self, Cause> {
        let given = (profile.mapping.init_at.map(|at| ("--issued-at", Self::At(at))))
            .or(profile.issued_day_before.map(|time| ("--issued-day-before", Self::DayBefore(time))));
        match (columns.find("issued_at")?, given) {
            (Some(column), Some((flag, _))) => {
                Err(Cause::FlagAndColumn { flag, header: columns.name(column) })
            }
            (Some(column), None) => Ok(Self::Column(column)),
            (None, Some((_, issue))) => Ok(issue),
            (None, None) => Err(columns.missing(
                "when the forecast was issued",
                "--column issued_at=HEADER, --issued-at TIME or --issued-day-before HH:MM",
            )),
        }
    }

    fn column(&self) -> Option<Column> {
        if let Self::Column(column) = self { Some(*column) } else { None }
    }

    fn of(
        &self,
        row: &Row<'_>,
        cells: &Cells<'_>,
        subject: &ForecastSubject,
        delivery_start: DateTime<Utc>,
    ) -> Result<DateTime<Utc>, Fault> {
        // In the hour that repeats, the later pass is the cautious reading.
        match *self {
            Self::Column(column) => Ok(utc(cells.instants(cells.written(row, column)?).latest()?)),
            Self::At(time) => Ok(time),
            Self::DayBefore(time) => {
                let day = delivery_start.with_timezone(&subject.timezone).date_naive() - Days::new(1);
                let at = |local| subject.timezone.from_local_datetime(&local).latest();
                let local = day.and_time(time);
                let issued_at = at(local).or_else(|| at(local + TimeDelta::hours(1)));
                Ok(issued_at.ok_or_else(|| Fault::Row(format!("the market's clock skips {local}")))?.to_utc())
            }
        }
    }
}
