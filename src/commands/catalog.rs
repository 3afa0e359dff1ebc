//! The statements that register the lake's tables in a catalog.
//!
//! With no column list, an engine takes the columns and their comments from the table's log. It refuses a list that
//! differs from the log, even in a comment, so one is made from the log and not from this release's declarations.
//! There is no `COMMENT ON` or `ALTER TABLE`, which would commit to the table.

use std::io::Write;

use anyhow::Result;
use clap::ValueEnum;
use gatecast_jobs::Config;
use gatecast_jobs::lake::{Row, Snapshot, TableDef, if_exists};
use gatecast_jobs::tables::{self, Token};
use serde_json::Value;

use crate::Usage;

const MAX_NAME_CHARS: usize = 128;
const UNITY_SCHEMES: [&str; 4] = ["s3://", "abfss://", "gs://", "r2://"];

#[derive(clap::Args)]
#[command(after_help = "The statements are Spark SQL, and name a table as in gold_actuals. Example:
  gatecast catalog --catalog energy --schema gatecast > register.sql")]
pub struct Catalog {
    /// Such as gold/actuals [default: every table that exists, except ops/tokens]
    #[arg(value_parser = tables::named, value_name = "TABLE")]
    tables: Vec<&'static TableDef>,
    #[arg(long, value_enum, default_value = "unity", ignore_case = true)]
    dialect: Dialect,
    /// A catalog that exists [default: main for unity; the session's for hive]
    #[arg(long, value_name = "NAME")]
    catalog: Option<String>,
    /// The schema (database) to create, and to put the tables in
    #[arg(long, default_value = "gatecast", value_name = "NAME")]
    schema: String,
    /// The lake's root as the engine reaches it, such as s3a://bucket/lake [default: lake.uri]
    #[arg(long, value_parser = parse_location, value_name = "URI")]
    location: Option<String>,
    /// Also list each column with its comment, for a catalog that does not take them from the Delta log
    #[arg(long)]
    columns: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Dialect {
    /// Unity Catalog
    Unity,
    /// A Hive metastore
    Hive,
}

impl Dialect {
    /// The name in quotes, if the catalog can store it.
    fn name(self, flag: &str, name: &str) -> Result<String, Usage> {
        let (marks, allowed) = match self {
            Self::Unity => ("_-", "ASCII letters, digits, '_' or '-'"),
            Self::Hive => ("_", "ASCII letters, digits or '_'"),
        };
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || marks.contains(letter);
        if !(1..=MAX_NAME_CHARS).contains(&name.len()) || !name.chars().all(is_allowed) {
            return Err(Usage(format!("{flag} is {name:?}; allowed: 1 to {MAX_NAME_CHARS} {allowed}")));
        }
        Ok(identifier(name))
    }
}

pub fn catalog(config: &Config, args: &Catalog) -> Result<()> {
    let is_unity = args.dialect == Dialect::Unity;
    let mut schema = args.dialect.name("--schema", &args.schema)?;
    if let Some(catalog) = args.catalog.as_deref().or(is_unity.then_some("main")) {
        schema = format!("{}.{schema}", args.dialect.name("--catalog", catalog)?);
    }
    let lake = config.open_lake()?.read_only();
    let root = args.location.clone().map_or_else(|| lake.unescaped_url(), Ok)?;
    let root = root.trim_end_matches('/');

    let (mut statements, mut absent) = (Vec::new(), Vec::new());
    let is_wanted = |def: &&TableDef| {
        if args.tables.is_empty() { *def != Token::TABLE } else { args.tables.contains(def) }
    };
    for def in tables::ALL.into_iter().filter(is_wanted) {
        match if_exists(lake.snapshot(def))? {
            Some(table) => statements.push(create_table(&schema, root, def, &table, args.columns)?),
            None => absent.push(def.name),
        }
    }
    if !absent.is_empty() {
        let advice = "`gatecast maintain` creates every table";
        if statements.is_empty() && args.tables.is_empty() {
            return Err(Usage(format!("{} has no tables yet: {advice}", config.lake_location())).into());
        }
        let absent = format!("these tables do not exist yet: {}; {advice}", absent.join(", "));
        if !args.tables.is_empty() {
            return Err(Usage(absent).into());
        }
        eprintln!("warning: {absent}");
    }
    if is_unity && !UNITY_SCHEMES.iter().any(|scheme| root.starts_with(scheme)) {
        let schemes = UNITY_SCHEMES.join(", ");
        eprintln!(
            "warning: on Databricks a location must start with one of {schemes}: give it with --location"
        );
    }
    let mut out = std::io::stdout().lock();
    writeln!(
        out,
        "CREATE SCHEMA IF NOT EXISTS {schema}\nCOMMENT 'Telemetry and forecasts that Gatecast writes. Read only.';"
    )?;
    Ok(statements.iter().try_for_each(|statement| writeln!(out, "\n{statement};"))?)
}

fn create_table(
    schema: &str,
    root: &str,
    def: &TableDef,
    table: &Snapshot,
    lists_columns: bool,
) -> Result<String> {
    let (stored, description) = table.stored_schema_and_description();
    let columns = match lists_columns {
        true => column_list(&serde_json::from_str(stored)?).unwrap_or_else(|| {
            eprintln!(
                "warning: {} is given no column list, since another program has changed its schema",
                def.name
            );
            String::new()
        }),
        false => String::new(),
    };
    Ok(format!(
        "CREATE TABLE IF NOT EXISTS {schema}.{}{columns}\nUSING DELTA\nCOMMENT {}\nLOCATION {}",
        identifier(&def.name.replace('/', "_")),
        literal(description.unwrap_or(def.comment())),
        literal(&format!("{root}/{}", def.name)),
    ))
}

fn column_list(schema: &Value) -> Option<String> {
    let columns = schema["fields"].as_array()?.iter().map(column).collect::<Option<Vec<_>>>()?;
    Some(format!(" (\n  {}\n)", columns.join(",\n  ")))
}

/// `None` for a field that someone has given a type or metadata which this cannot restate exactly.
fn column(field: &Value) -> Option<String> {
    let sql_type = match field["type"].as_str()? {
        "long" => "BIGINT".into(),
        "integer" => "INT".into(),
        same @ ("string" | "double" | "boolean" | "date" | "timestamp" | "binary") => same.to_uppercase(),
        _ => return None,
    };
    let metadata = field["metadata"].as_object()?;
    if metadata.keys().any(|key| key != "comment") {
        return None;
    }
    let not_null = if field["nullable"].as_bool()? { "" } else { " NOT NULL" };
    let comment = match metadata.get("comment") {
        Some(comment) => format!(" COMMENT {}", literal(comment.as_str()?)),
        None => String::new(),
    };
    let name = field["name"].as_str().filter(|name| !name.contains('$'))?;
    Some(format!("{} {sql_type}{not_null}{comment}", identifier(name)))
}

fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn literal(text: &str) -> String {
    let escape = |letter: char| match letter {
        '\'' | '\\' => format!("\\{letter}"),
        // Spark substitutes `${name}` even inside quotes.
        _ if letter == '$' || letter.is_control() => format!("\\u{:04X}", u32::from(letter)),
        _ => letter.into(),
    };
    format!("'{}'", text.chars().map(escape).collect::<String>())
}

/// An engine would take a relative path to be below its own warehouse folder.
fn parse_location(text: &str) -> Result<String, &'static str> {
    let is_scheme =
        |scheme: &str| !scheme.is_empty() && scheme.chars().all(|letter| letter.is_ascii_alphanumeric());
    let is_url = text
        .split_once(":/")
        .is_some_and(|(scheme, rest)| is_scheme(scheme) && !rest.trim_matches('/').is_empty());
    if is_url || text.starts_with('/') {
        return Ok(text.into());
    }
    Err("allowed: a URL such as s3a://bucket/lake, or an absolute path")
}
