//! Times and dates in a query. Each constant becomes a count of microseconds or days, which both polars and the pruning
//! understand.

use chrono::{NaiveDate, NaiveTime, TimeDelta};
use gatecast_jobs::config::parse_time;
use gatecast_jobs::lake::{Column, Time};
use gatecast_jobs::tables;
use sqlparser::ast::{BinaryOperator, CastKind, DataType, Expr, TimezoneInfo, TypedString, Value};

const NO_DATE_TRUNC: &str = "there is no date_trunc. For days, use market_day or CAST(delivery_start AS DATE); for \
                             hours, strftime(delivery_start, '%Y-%m-%d %H:00'); for months, strftime(market_day, '%Y-%m')";
const NO_TIME_ZONE: &str = "times are UTC, and AT TIME ZONE is not supported; market_day and period_number follow the \
                            market's clock";

const TIMESTAMP: DataType = DataType::Timestamp(None, TimezoneInfo::None);

fn cast(count: i64, data_type: DataType) -> Expr {
    let expr = Box::new(Expr::value(Value::Number(count.to_string(), false)));
    Expr::Cast { kind: CastKind::Cast, expr, data_type, array: false, format: None }
}

fn time_literal(time: Time) -> Expr {
    cast(time.timestamp_micros(), TIMESTAMP)
}

fn date_literal(text: &str) -> Result<Expr, String> {
    let day: NaiveDate =
        text.trim().parse().map_err(|_| format!("{text:?} is not a date; allowed: such as 2026-03-29"))?;
    Ok(cast(day.to_epoch_days().into(), DataType::Date))
}

/// What [`cast`] made `expr` of.
fn count(expr: &Expr, wanted: &DataType) -> Option<i64> {
    match expr {
        Expr::Nested(inner) => count(inner, wanted),
        Expr::Cast { expr, data_type, .. } if data_type == wanted => expr.to_string().parse().ok(),
        _ => None,
    }
}

/// Of an expression that [`rewrite`] has been through, as is [`date`].
pub(super) fn micros(expr: &Expr) -> Option<i64> {
    count(expr, &TIMESTAMP)
}

pub(super) fn date(expr: &Expr) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(count(expr, &DataType::Date)?.try_into().ok()?)
}

pub(super) fn text(expr: &Expr) -> Option<&str> {
    let Expr::Value(value) = expr else { return None };
    if let Value::SingleQuotedString(text) = &value.value { Some(text) } else { None }
}

/// With no offset, it is UTC.
fn time(text: &str) -> Result<Time, String> {
    parse_time(text).or_else(|error| parse_time(&format!("{}Z", text.trim())).map_err(|_| error.to_string()))
}

/// `timestamp` or `date`, for a column that has that type in the lake's tables, or a cast to a date.
fn time_type(expr: &Expr) -> Option<&'static str> {
    let name = match expr {
        Expr::Identifier(name) => name,
        Expr::CompoundIdentifier(parts) => parts.last()?,
        Expr::Cast { data_type: DataType::Date, .. } => return Some("date"),
        _ => return None,
    };
    let columns =
        tables::ALL.into_iter().flat_map(|def| def.columns()).filter(|column| column.name == name.value);
    columns.map(Column::type_name).find(|type_name| ["timestamp", "date"].contains(type_name))
}

/// The parts of `expr` have been rewritten already.
pub(super) fn rewrite(expr: &mut Expr, now: Time) -> Result<(), String> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, Minus, NotEq, Plus};
    let typed = |text: &str, data_type: &DataType| match data_type {
        DataType::Timestamp(..) | DataType::Datetime(_) => Some(time(text).map(time_literal)),
        DataType::Date => Some(date_literal(text)),
        _ => None,
    };
    let rewritten = match expr {
        Expr::AtTimeZone { .. } => return Err(NO_TIME_ZONE.into()),
        Expr::Function(function) => match function.name.to_string().to_lowercase().as_str() {
            "date_trunc" => return Err(NO_DATE_TRUNC.into()),
            "now" | "current_timestamp" => Some(time_literal(now)),
            "current_date" => Some(cast(now.date_naive().to_epoch_days().into(), DataType::Date)),
            _ => None,
        },
        Expr::TypedString(TypedString { data_type, value, .. }) => {
            value.value.clone().into_string().and_then(|text| typed(&text, data_type)).transpose()?
        }
        Expr::Cast { expr, data_type, .. } => {
            text(expr).and_then(|text| typed(text, data_type)).transpose()?
        }
        Expr::BinaryOp { left, op: op @ (Plus | Minus), right } => {
            let moved = |(from, by): (i64, TimeDelta)| {
                Time::from_timestamp_micros(from)?.checked_add_signed(if *op == Plus { by } else { -by })
            };
            micros(left).zip(fixed_interval(right)).and_then(moved).map(time_literal)
        }
        Expr::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right } => {
            type_like(left, [&mut **right])?;
            return type_like(right, [&mut **left]);
        }
        Expr::Between { expr, low, high, .. } => return type_like(expr, [&mut **low, high]),
        // polars takes only plain values in a list.
        Expr::InList { expr: column, list, negated } if time_type(column).is_some() => {
            type_like(column, &mut *list)?;
            let (op, joined_by) =
                if *negated { (NotEq, BinaryOperator::And) } else { (Eq, BinaryOperator::Or) };
            let tests = list.iter().map(|item| Expr::BinaryOp {
                left: column.clone(),
                op: op.clone(),
                right: item.clone().into(),
            });
            balanced(tests.collect(), &joined_by)
        }
        _ => None,
    };
    if let Some(rewritten) = rewritten {
        *expr = rewritten;
    }
    Ok(())
}

/// Joined by halves, so that a long list does not nest deeply.
fn balanced(mut tests: Vec<Expr>, op: &BinaryOperator) -> Option<Expr> {
    if tests.len() < 2 {
        return tests.pop().map(|test| Expr::Nested(test.into()));
    }
    let right = balanced(tests.split_off(tests.len() / 2), op)?.into();
    Some(Expr::Nested(Expr::BinaryOp { left: balanced(tests, op)?.into(), op: op.clone(), right }.into()))
}

/// Text that is compared with a time or a date is one too. Beside a time, a date is its midnight.
fn type_like<'a>(column: &Expr, values: impl IntoIterator<Item = &'a mut Expr>) -> Result<(), String> {
    let Some(type_name) = time_type(column) else { return Ok(()) };
    for value in values {
        *value = match (type_name, text(value), date(value)) {
            ("date", Some(text), _) => date_literal(text)?,
            ("timestamp", Some(text), _) => time_literal(time(text)?),
            ("timestamp", _, Some(day)) => time_literal(day.and_time(NaiveTime::MIN).and_utc()),
            _ => continue,
        };
    }
    Ok(())
}

/// Such as `INTERVAL '2 days'`. Months and years differ in length, and are left to polars.
fn fixed_interval(expr: &Expr) -> Option<TimeDelta> {
    let Expr::Interval(interval) = expr else { return None };
    let count = text(&interval.value).map_or_else(|| interval.value.to_string(), str::to_owned);
    let unit = interval.leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
    let spelt = format!("{count}{unit}").to_lowercase().replace(' ', "");
    let is_of_calendar = spelt.contains("mo") || spelt.replace("day", "").contains('y');
    TimeDelta::from_std(humantime::parse_duration(&spelt).ok().filter(|_| !is_of_calendar)?).ok()
}
