//! Forms of SQL that polars accepts, and answers wrongly or with a message that does not help. Each is refused, with
//! another way to write it.

use std::ops::ControlFlow;

use sqlparser::ast::{
    BinaryOperator, DuplicateTreatment, Expr, Function, FunctionArguments, GroupByExpr, Join, JoinConstraint,
    JoinOperator, Select, Visit, WindowType, visit_expressions,
};

/// Those that follow a window's `ORDER BY`. The others give one value for the whole window.
const ORDERED: [&str; 10] =
    ["sum", "min", "max", "count", "row_number", "rank", "dense_rank", "lag", "lead", "first_value"];
const AGGREGATES: [&str; 5] = ["sum", "min", "max", "count", "avg"];

fn has(part: &impl Visit, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    let stop_at =
        |expr: &Expr| if is_wanted(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    visit_expressions(part, stop_at).is_break()
}

fn name(function: &Function) -> String {
    function.name.to_string().to_lowercase()
}

fn is_column(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(function) if function.over.is_none() && AGGREGATES.contains(&&*name(function)))
}

/// polars makes an inner join of any whose `ON` has more than equalities.
pub(super) fn check_join(join: &Join) -> Result<(), String> {
    use JoinOperator::{
        Anti, FullOuter, Left, LeftAnti, LeftOuter, LeftSemi, Right, RightAnti, RightOuter, RightSemi, Semi,
    };
    fn is_equalities(on: &Expr) -> bool {
        match on {
            Expr::Nested(inner) => is_equalities(inner),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                is_equalities(left) && is_equalities(right)
            }
            _ => matches!(on, Expr::BinaryOp { op: BinaryOperator::Eq, .. }),
        }
    }
    let (Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) | Semi(on) | LeftSemi(on)
    | RightSemi(on) | Anti(on) | LeftAnti(on) | RightAnti(on)) = &join.join_operator
    else {
        return Ok(());
    };
    match on {
        JoinConstraint::On(on) if !is_equalities(on) => {
            Err("only an inner join takes more than = and AND in its ON. \
            Filter the table, or make that inner join, in a subquery, and join to its result by ="
                .into())
        }
        _ => Ok(()),
    }
}

pub(super) fn check_select(select: &Select) -> Result<(), String> {
    let is_grouped = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let is_window = |expr: &Expr| matches!(expr, Expr::Function(function) if function.over.is_some());
    if is_grouped && (has(&select.projection, is_window) || has(&select.qualify, is_window)) {
        return Err("OVER and GROUP BY cannot be in one SELECT; do the grouping in a subquery".into());
    }
    let is_subquery = |expr: &Expr| matches!(expr, Expr::InSubquery { .. } | Expr::Exists { .. });
    let (totals, others): (Vec<_>, Vec<_>) =
        select.projection.iter().partition(|item| has(*item, is_aggregate) && !has(*item, is_subquery));
    if let Some(item) =
        others.into_iter().find(|item| has(*item, is_column) && !is_grouped && !totals.is_empty())
    {
        return Err(format!("{item} stands beside a total, so it needs a GROUP BY"));
    }
    if select.having.is_some() && !is_grouped {
        return Err("HAVING needs a GROUP BY".into());
    }
    Ok(())
}

pub(super) fn check_expr(expr: &Expr) -> Result<(), String> {
    match expr {
        Expr::Function(function) => check_function(function),
        Expr::Subquery(_) => {
            Err("a subquery cannot stand for one value; use IN (SELECT ...), or join to it".into())
        }
        _ => Ok(()),
    }
}

fn check_function(function: &Function) -> Result<(), String> {
    let called = name(function);
    if called == "sum" && !has(&function.args, is_column) {
        return Err("sum needs a column; to count rows, use count(*)".into());
    }
    if called == "last_value" {
        return Err("there is no last_value; use first_value with ORDER BY ... DESC".into());
    }
    let window = match &function.over {
        None => return Ok(()),
        Some(WindowType::WindowSpec(window)) if window.window_name.is_none() => window,
        Some(_) => return Err("a window cannot have a name; write it out after OVER".into()),
    };
    if has(&function.args, is_aggregate) {
        return Err("OVER cannot take another aggregate; work that out in a subquery".into());
    }
    let is_distinct = matches!(&function.args, FunctionArguments::List(list)
        if list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
    if function.filter.is_some() || (is_distinct && !window.order_by.is_empty()) {
        return Err(
            "OVER cannot follow FILTER, or DISTINCT if it has an ORDER BY; use CASE or a subquery".into()
        );
    }
    if (!window.order_by.is_empty() || window.window_frame.is_some()) && !ORDERED.contains(&&*called) {
        return Err(format!(
            "{called} cannot run OVER (ORDER BY ...); allowed: {}. A running mean is sum divided by count",
            ORDERED.join(", ")
        ));
    }
    if window.order_by.is_empty() && window.window_frame.is_some() {
        return Err("a window with ROWS needs an ORDER BY".into());
    }
    Ok(())
}
