//! One query over the lake's tables, and nothing else. polars alone would also read any path, and accept `DELETE`.

use std::ops::ControlFlow;

use gatecast_jobs::lake::{TableDef, Time};
use gatecast_jobs::tables;
use sqlparser::ast::{
    self, Expr, Ident, ObjectName, Query, Select, SetExpr, TableFactor, VisitMut, VisitorMut,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserOptions};

use super::prune::Condition;
use super::{name_of, times, unsound};

const LONGEST_BYTES: usize = 64 * 1024;
/// Of expressions, and of the queries in a chain of unions. polars goes down both by recursion.
const DEEPEST: usize = 200;
const ONLY_SELECT: &str = "only one SELECT is allowed: `gatecast sql` changes nothing";

pub(super) struct Statement {
    query: Box<Query>,
    pub(super) has_union: bool,
    /// Each time that a table is named, with what the query there asks of its rows.
    uses: Vec<(&'static TableDef, Condition)>,
}

impl Statement {
    pub(super) fn parse(text: &str, now: Time) -> Result<Self, String> {
        if text.len() > LONGEST_BYTES {
            return Err("the query is longer than 64 KiB".into());
        }
        let parser =
            Parser::new(&GenericDialect).with_options(ParserOptions::new().with_trailing_commas(true));
        let parsed = parser.try_with_sql(text).and_then(|mut parser| parser.parse_statements());
        let statements = parsed.map_err(|error| {
            format!(
                "the query cannot be read: {}",
                error.to_string().trim_start_matches("sql parser error: ")
            )
        })?;
        let Ok([ast::Statement::Query(mut query)]) = <[_; 1]>::try_from(statements) else {
            return Err(ONLY_SELECT.into());
        };
        let mut checker =
            Checker { now, depth: 0, selects: 0, has_union: false, own_names: Vec::new(), uses: Vec::new() };
        match query.visit(&mut checker) {
            ControlFlow::Break(problem) => Err(problem),
            ControlFlow::Continue(()) => Ok(Self { query, has_union: checker.has_union, uses: checker.uses }),
        }
    }

    /// With tables and times as polars needs them.
    pub(super) fn text(&self) -> String {
        self.query.to_string()
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = (&'static TableDef, Vec<&Condition>)> {
        let uses = |def| {
            Vec::from_iter(self.uses.iter().filter(|(used, _)| *used == def).map(|(_, condition)| condition))
        };
        tables::ALL.into_iter().map(move |def| (def, uses(def))).filter(|(_, uses)| !uses.is_empty())
    }
}

/// Takes `gold_actuals`, `gold.actuals` and `"gold/actuals"`, in any case.
fn table_called(name: &ObjectName) -> Option<&'static TableDef> {
    let parts = name.0.iter().map(|part| Some(part.as_ident()?.value.to_lowercase().replace('/', "_")));
    let wanted = parts.collect::<Option<Vec<_>>>()?.join("_");
    tables::ALL.into_iter().find(|def| name_of(def) == wanted)
}

type Checked = ControlFlow<String>;

fn checked(outcome: Result<(), String>) -> Checked {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

struct Checker {
    now: Time,
    depth: usize,
    selects: usize,
    has_union: bool,
    /// Those that `WITH` gives.
    own_names: Vec<String>,
    uses: Vec<(&'static TableDef, Condition)>,
}

impl Checker {
    /// polars would take the lake's table in place of the query's own.
    fn refuse_taken(name: &Ident) -> Checked {
        match table_called(&name.clone().into()) {
            Some(_) => {
                ControlFlow::Break(format!("{name} is the name of a table; give the subquery another"))
            }
            None => ControlFlow::Continue(()),
        }
    }

    fn check_body(body: &SetExpr, depth: usize) -> Checked {
        match body {
            _ if depth > DEEPEST => ControlFlow::Break(format!("the query joins over {DEEPEST} others")),
            SetExpr::SetOperation { left, right, .. } => {
                Self::check_body(left, depth + 1)?;
                Self::check_body(right, depth + 1)
            }
            SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => ControlFlow::Continue(()),
            _ => ControlFlow::Break(ONLY_SELECT.into()),
        }
    }

    /// Notes the tables of one `FROM`. `select` is `None` within brackets, where its conditions are not applied.
    fn note_uses(&mut self, from: &ast::TableWithJoins, select: Option<&Select>) -> Checked {
        checked(from.joins.iter().try_for_each(unsound::check_join))?;
        for factor in std::iter::once(&from.relation).chain(from.joins.iter().map(|join| &join.relation)) {
            match factor {
                TableFactor::NestedJoin { table_with_joins, .. } => self.note_uses(table_with_joins, None)?,
                TableFactor::Table { name, alias, .. } => {
                    let Some(def) = table_called(name) else { continue };
                    let condition = select.map(|select| Condition::of(select, def, alias.as_ref()));
                    self.uses.push((def, condition.unwrap_or(Condition::Any)));
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Checker {
    type Break = String;

    fn pre_visit_query(&mut self, query: &mut Query) -> Checked {
        for own in query.with.iter().flat_map(|with| &with.cte_tables) {
            Self::refuse_taken(&own.alias.name)?;
            self.own_names.push(own.alias.name.value.clone());
        }
        self.has_union |= matches!(*query.body, SetExpr::SetOperation { .. });
        Self::check_body(&query.body, 0)
    }

    fn post_visit_select(&mut self, select: &mut Select) -> Checked {
        self.selects += 1;
        if select.into.is_some() {
            return ControlFlow::Break(ONLY_SELECT.into());
        }
        if self.selects + select.from.iter().map(|from| 1 + from.joins.len()).sum::<usize>() > DEEPEST {
            return ControlFlow::Break(format!("the query joins over {DEEPEST} others"));
        }
        checked(unsound::check_select(select))?;
        select.from.iter().try_for_each(|from| self.note_uses(from, Some(select)))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Checked {
        match factor {
            TableFactor::Table { name, args: None, .. } => match table_called(name) {
                Some(def) => *name = Ident::new(name_of(def)).into(),
                None if self.own_names.iter().any(|own| {
                    name.0.len() == 1 && name.0[0].as_ident().is_some_and(|part| part.value == *own)
                }) => {}
                None => {
                    let names = Vec::from_iter(tables::ALL.map(name_of)).join(", ");
                    return ControlFlow::Break(format!("there is no table {name}; allowed: {names}"));
                }
            },
            TableFactor::Derived { alias, .. }
            | TableFactor::NestedJoin { alias, .. }
            | TableFactor::UNNEST { alias, .. } => {
                alias.as_ref().map_or(ControlFlow::Continue(()), |alias| Self::refuse_taken(&alias.name))?;
            }
            _ => {
                return ControlFlow::Break(
                    "a query reads only the lake's tables, such as gold_actuals, and no files".into(),
                );
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, _: &mut Expr) -> Checked {
        self.depth += 1;
        if self.depth > DEEPEST {
            return ControlFlow::Break(format!(
                "an expression has over {DEEPEST} levels; use IN for a long list"
            ));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Checked {
        self.depth -= 1;
        checked(unsound::check_expr(expr).and_then(|()| times::rewrite(expr, self.now)))
    }
}
