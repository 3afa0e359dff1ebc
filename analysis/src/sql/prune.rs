//! Which of a table's files and row groups a `WHERE` rules out, by their statistics.
//!
//! Only comparisons of one of the table's columns with a constant count. None of those holds for a null, so a file can
//! be left out on either side of an outer join too.

use std::ops::RangeInclusive;

use chrono::{NaiveTime, TimeDelta};
use gatecast_jobs::lake::{Bounds, Column, TableDef};
use sqlparser::ast::{BinaryOperator, Expr, Select, TableAlias};

use super::{name_of, times};

/// How far from midnight UTC of its date a market day can begin and end, in any time zone.
const DAY_BEGINS_BEFORE: TimeDelta = TimeDelta::hours(14);
const DAY_ENDS_AFTER: TimeDelta = TimeDelta::hours(36);

/// What a row must meet. It may let through more than the query does, and never less.
#[derive(Debug)]
pub(super) enum Condition {
    Any,
    /// In microseconds.
    Time(&'static str, RangeInclusive<i64>),
    Text(&'static str, String),
    And(Vec<Condition>),
    Or(Vec<Condition>),
}

impl Condition {
    pub(super) fn of(select: &Select, def: &'static TableDef, alias: Option<&TableAlias>) -> Self {
        let is_alone = matches!(&select.from[..], [only] if only.joins.is_empty());
        let qualifier = alias.map_or_else(|| name_of(def), |alias| alias.name.value.clone());
        let has_own_names = alias.is_none_or(|alias| alias.columns.is_empty());
        let selection = select.selection.as_ref().filter(|_| has_own_names);
        selection.map_or(Self::Any, |selection| Scope { def, qualifier, is_alone }.condition(selection))
    }

    pub(super) fn admits(&self, rows: &dyn Bounds) -> bool {
        match self {
            Self::Any => true,
            Self::Time(column, micros) => rows.may_hold_times(column, micros),
            Self::Text(column, text) => rows.may_hold_text(column, text),
            Self::And(all) => all.iter().all(|one| one.admits(rows)),
            Self::Or(all) => all.iter().any(|one| one.admits(rows)),
        }
    }
}

/// One table, as one `SELECT` names it.
struct Scope {
    def: &'static TableDef,
    qualifier: String,
    /// Beside other tables, a bare column may be theirs.
    is_alone: bool,
}

impl Scope {
    fn condition(&self, expr: &Expr) -> Condition {
        use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, Or};
        let either_way = |forwards: Option<Condition>, backwards| forwards.or(backwards);
        let found = match expr {
            Expr::Nested(inner) => Some(self.condition(inner)),
            Expr::BinaryOp { left, op, right } => match op {
                And => Some(Condition::And(vec![self.condition(left), self.condition(right)])),
                Or => Some(Condition::Or(vec![self.condition(left), self.condition(right)])),
                Eq => either_way(self.equal(left, right), self.equal(right, left)),
                Gt | GtEq => {
                    either_way(self.between(left, Some(right), None), self.between(right, None, Some(left)))
                }
                Lt | LtEq => {
                    either_way(self.between(left, None, Some(right)), self.between(right, Some(left), None))
                }
                _ => None,
            },
            Expr::Between { expr, negated: false, low, high } => self.between(expr, Some(low), Some(high)),
            Expr::InList { expr, list, negated: false } => {
                list.iter().map(|item| self.equal(expr, item)).collect::<Option<_>>().map(Condition::Or)
            }
            _ => None,
        };
        found.unwrap_or(Condition::Any)
    }

    fn column(&self, expr: &Expr) -> Option<&'static Column> {
        let name = match expr {
            Expr::Identifier(name) if self.is_alone => name,
            Expr::CompoundIdentifier(parts) if parts.len() == 2 && parts[0].value == self.qualifier => {
                &parts[1]
            }
            _ => return None,
        };
        self.def.columns().find(|column| column.name == name.value)
    }

    fn equal(&self, column: &Expr, value: &Expr) -> Option<Condition> {
        match self.column(column).filter(|column| column.type_name() == "string") {
            Some(column) => Some(Condition::Text(column.name, times::text(value)?.to_owned())),
            None => self.between(column, Some(value), Some(value)),
        }
    }

    /// Both ends count as within.
    fn between(&self, column: &Expr, low: Option<&Expr>, high: Option<&Expr>) -> Option<Condition> {
        let (column, is_cast) = match column {
            Expr::Cast { expr, data_type: sqlparser::ast::DataType::Date, .. } => (self.column(expr)?, true),
            _ => (self.column(column)?, false),
        };
        let zero = TimeDelta::zero();
        let (name, around_midnight) = match (column.type_name(), column.name) {
            ("timestamp", name) => (name, is_cast.then_some([zero, TimeDelta::days(1)])),
            // The log has no statistics of dates, and a row's market day is that of its start.
            ("date", "market_day") => (self.def.time.0, Some([-DAY_BEGINS_BEFORE, DAY_ENDS_AFTER])),
            _ => return None,
        };
        let bound = |value: Option<&Expr>, side: usize, unbounded: i64| match (value, around_midnight) {
            (None, _) => Some(unbounded),
            (Some(value), None) => times::micros(value),
            (Some(value), Some(offsets)) => {
                let midnight = times::date(value)?.and_time(NaiveTime::MIN).and_utc();
                Some(midnight.checked_add_signed(offsets[side])?.timestamp_micros())
            }
        };
        Some(Condition::Time(name, bound(low, 0, i64::MIN)?..=bound(high, 1, i64::MAX)?))
    }
}
