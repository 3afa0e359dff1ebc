//! A schedule as a file to submit.

use std::io;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use gatecast_jobs::Config;
use gatecast_jobs::config::{Ess, Portfolio};
use gatecast_jobs::lake::{Row, Time};
use gatecast_jobs::schedule::ScheduleError;
use gatecast_jobs::tables::{Scheduled, SwitchOff};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use sha2::{Digest, Sha256};

const CSV_COLUMNS: [&str; 12] = [
    "portfolio_id",
    "market_day",
    "revision",
    "period_number",
    "delivery_start",
    "delivery_end",
    "power_mw",
    "source",
    "quantile",
    "change_mw",
    "traded_mw",
    "open_mw",
];
/// These follow where volume switches off below a price, and then two for each such price.
const BID_COLUMNS: [&str; 2] = ["firm_mw", "currency"];

const NAMESPACE: &str = "urn:iec62325.351:tc57wg16:451-2:scheduledocument:5:2";
// Codes from ENTSO-E's lists.
const BALANCE_RESPONSIBLE_SCHEDULE: &str = "A01";
const SCHEDULE_DAY: &str = "A17";
const DETAIL: &str = "A01";
const BALANCE_RESPONSIBLE_PARTY: &str = "A08";
const SYSTEM_OPERATOR: &str = "A04";
const PRODUCTION: &str = "A01";
const CONSUMPTION: &str = "A04";
const ACTIVE_POWER: &str = "8716867000016";
const BY_PARTY: &str = "A03";
const MEGAWATT: &str = "MAW";
const EIC: &str = "A01";

/// An ESS document if there are `codes`, and otherwise CSV.
#[doc(hidden)]
pub fn document_of(
    config: &Config,
    portfolio: &Portfolio,
    codes: Option<&Ess>,
    rows: &[Scheduled],
) -> Result<io::Result<Vec<u8>>, ScheduleError> {
    let has_battery = config.sites_of(&portfolio.sites).any(|site| site.kind().is_none());
    let negative = rows.iter().find(|row| row.power_mw < 0.0);
    match (codes, negative) {
        (None, _) => Ok(csv(rows)),
        // A later revision may not drop a series, so a portfolio with a battery always has both.
        (Some(codes), _) if codes.out_party.is_none() && (has_battery || negative.is_some()) => {
            Ok(ess_with_consumption(portfolio, codes, rows))
        }
        (Some(_), Some(row)) => {
            Err(ScheduleError::Negative { number: row.period_number, power_mw: row.power_mw })
        }
        (Some(codes), None) => Ok(ess(portfolio, codes, rows)),
    }
}

pub fn csv(rows: &[Scheduled]) -> io::Result<Vec<u8>> {
    let batch = Scheduled::TABLE.batch(rows).map_err(io::Error::other)?;
    let steps =
        |row: &Scheduled| serde_json::from_str::<Vec<SwitchOff>>(row.switch_offs.as_deref().unwrap_or("[]"));
    let steps = rows.iter().map(steps).collect::<Result<Vec<_>, _>>()?;
    let has_bids = rows.iter().any(|row| row.switch_offs.is_some());
    let names = CSV_COLUMNS.into_iter().chain(BID_COLUMNS.into_iter().filter(|_| has_bids));
    let mut columns: Vec<_> = names.map(|name| (name.to_owned(), batch[name].clone())).collect();
    for index in 0..steps.iter().map(Vec::len).max().unwrap_or(0) {
        let column = |name: &str, value: fn(&SwitchOff) -> f64| {
            let values = Float64Array::from_iter(steps.iter().map(|steps| steps.get(index).map(value)));
            let suffix = if index == 0 { String::new() } else { format!("_{}", index + 1) };
            (format!("{name}{suffix}"), Arc::new(values) as ArrayRef)
        };
        columns.push(column("switch_off_mw", |step| step.power_mw));
        columns.push(column("switch_off_price", |step| step.below_price));
    }
    crate::formats::csv(&RecordBatch::try_from_iter(columns).map_err(io::Error::other)?)
}

/// An IEC 62325-451-2 `Schedule_MarketDocument` 5.2 with one production series. `rows` are a whole day's.
/// A quantity cannot be negative, so such a row is refused: see [`ess_with_consumption`].
pub fn ess(portfolio: &Portfolio, codes: &Ess, rows: &[Scheduled]) -> io::Result<Vec<u8>> {
    if let Some(row) = rows.iter().find(|row| row.power_mw < 0.0) {
        let problem =
            format!("period {} is negative, which a production series cannot be", row.period_number);
        return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
    }
    document(portfolio, codes, rows, &[Direction::Production])
}

/// Like [`ess`], with a second series for what the portfolio draws from the grid. In each period one of the two is zero.
pub fn ess_with_consumption(portfolio: &Portfolio, codes: &Ess, rows: &[Scheduled]) -> io::Result<Vec<u8>> {
    document(portfolio, codes, rows, &[Direction::Production, Direction::Consumption])
}

#[derive(Clone, Copy)]
enum Direction {
    Production,
    Consumption,
}

fn document(
    portfolio: &Portfolio,
    codes: &Ess,
    rows: &[Scheduled],
    directions: &[Direction],
) -> io::Result<Vec<u8>> {
    let (first, last) = rows.first().zip(rows.last()).ok_or(io::ErrorKind::InvalidInput)?;
    // The same in each revision, and short and plain enough for receivers, whatever the portfolio is called.
    let series_id = format!("GC-{:.16}", format!("{:X}", Sha256::digest(&*portfolio.id)));
    let (revision, day) = (first.revision.to_string(), (first.delivery_start, last.delivery_end));

    let period = |xml: &mut Xml, sign: f64| {
        interval(xml, "timeInterval", day)?;
        text(xml, "resolution", &format!("PT{}M", portfolio.market.period_minutes))?;
        rows.iter().try_for_each(|row| {
            parent(xml, "Point", |xml| {
                text(xml, "position", &row.period_number.to_string())?;
                // Adding zero turns -0 into 0.
                text(xml, "quantity", &format!("{:.1}", (sign * row.power_mw).max(0.0) + 0.0))
            })
        })
    };
    let series = |xml: &mut Xml, direction: Direction| {
        let own = Some(codes.in_party.as_ref().unwrap_or(&codes.sender));
        let (suffix, business_type, sign, in_party, out_party) = match direction {
            Direction::Production => ("", PRODUCTION, 1.0, own, codes.out_party.as_ref()),
            Direction::Consumption => ("-C", CONSUMPTION, -1.0, None, own),
        };
        text(xml, "mRID", &format!("{series_id}{suffix}"))?;
        text(xml, "version", &revision)?;
        text(xml, "businessType", business_type)?;
        text(xml, "product", ACTIVE_POWER)?;
        text(xml, "objectAggregation", BY_PARTY)?;
        in_party.iter().try_for_each(|_| code(xml, "in_Domain.mRID", &codes.area))?;
        out_party.iter().try_for_each(|_| code(xml, "out_Domain.mRID", &codes.area))?;
        in_party.iter().try_for_each(|party| code(xml, "in_MarketParticipant.mRID", party))?;
        out_party.iter().try_for_each(|party| code(xml, "out_MarketParticipant.mRID", party))?;
        text(xml, "measurement_Unit.name", MEGAWATT)?;
        parent(xml, "Period", |xml| period(xml, sign))
    };
    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("Schedule_MarketDocument").with_attribute(("xmlns", NAMESPACE)).write_inner_content(
        |xml| {
            text(xml, "mRID", &format!("{series_id}-{}", first.market_day.format("%Y%m%d")))?;
            text(xml, "revisionNumber", &revision)?;
            text(xml, "type", BALANCE_RESPONSIBLE_SCHEDULE)?;
            text(xml, "process.processType", codes.process_type.as_deref().unwrap_or(SCHEDULE_DAY))?;
            text(xml, "process.classificationType", DETAIL)?;
            code(xml, "sender_MarketParticipant.mRID", &codes.sender)?;
            text(xml, "sender_MarketParticipant.marketRole.type", BALANCE_RESPONSIBLE_PARTY)?;
            code(xml, "receiver_MarketParticipant.mRID", &codes.receiver)?;
            text(xml, "receiver_MarketParticipant.marketRole.type", SYSTEM_OPERATOR)?;
            text(xml, "createdDateTime", &first.exported_at.format("%Y-%m-%dT%H:%M:%SZ").to_string())?;
            interval(xml, "schedule_Time_Period.timeInterval", day)?;
            code(xml, "domain.mRID", &codes.area)?;
            directions
                .iter()
                .try_for_each(|direction| parent(xml, "TimeSeries", |xml| series(xml, *direction)))
        },
    )?;
    Ok([xml.into_inner(), b"\n".into()].concat())
}

type Xml = Writer<Vec<u8>>;

fn parent(xml: &mut Xml, name: &str, children: impl FnOnce(&mut Xml) -> io::Result<()>) -> io::Result<()> {
    xml.create_element(name).write_inner_content(children).map(drop)
}

fn text(xml: &mut Xml, name: &str, value: &str) -> io::Result<()> {
    xml.create_element(name).write_text_content(BytesText::new(value)).map(drop)
}

fn code(xml: &mut Xml, name: &str, eic: &str) -> io::Result<()> {
    xml.create_element(name)
        .with_attribute(("codingScheme", EIC))
        .write_text_content(BytesText::new(eic))
        .map(drop)
}

fn interval(xml: &mut Xml, name: &str, (start, end): (Time, Time)) -> io::Result<()> {
    let minute = |time: Time| time.format("%Y-%m-%dT%H:%MZ").to_string();
    parent(xml, name, |xml| text(xml, "start", &minute(start)).and_then(|()| text(xml, "end", &minute(end))))
}
