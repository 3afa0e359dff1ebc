use std::io::{BufWriter, Write};

use anyhow::Result;
use gatecast_jobs::Config;
use gatecast_jobs::lake::{Span, Time};
use serde_json::Value;

use crate::Usage;
use crate::args::{Format, Show};
use crate::terminal::write_columns;

/// Longer text is cut in the table format. The other formats give it whole.
const WIDEST_CELL: usize = 120;

pub fn show(config: &Config, args: &Show) -> Result<()> {
    if args.site.is_some() && !gatecast_jobs::show::has_sites(args.table) {
        return Err(Usage(format!(
            "the rows of {} belong to no one site: leave out --site",
            args.table.name
        ))
        .into());
    }
    let keys_of = |id| {
        let unknown =
            || Usage(format!("the config has no site or portfolio {id:?} with rows in {}", args.table.name));
        gatecast_jobs::show::keys_of(config, args.table, id).ok_or_else(unknown)
    };
    let keys = args.site.as_deref().map(keys_of).transpose()?;
    let (indexes, header): (Vec<_>, Vec<_>) = columns(args)?.into_iter().unzip();
    let span = Span::new(args.from.unwrap_or(Time::MIN_UTC), args.to.unwrap_or(Time::MAX_UTC));
    let lake = config.open_lake()?.read_only();
    lake.snapshot(args.table)?;

    let mut out = BufWriter::new(std::io::stdout().lock());
    match args.format {
        Format::Csv => out.write_all(&csv_line(&header)?)?,
        Format::Json => write!(out, "[")?,
        Format::Table => {}
    }
    let mut separator = "";
    gatecast_jobs::show::show(&lake, args.table, keys.as_deref(), span, |rows| -> Result<()> {
        let cells = |row: Vec<Value>, text: fn(&Value) -> String| {
            indexes.iter().map(|index| text(&row[*index])).collect::<Vec<_>>()
        };
        match args.format {
            Format::Table => {
                write_columns(&mut out, &header, &rows.map(|row| cells(row, readable)).collect::<Vec<_>>())?
            }
            Format::Csv => {
                for row in rows {
                    out.write_all(&csv_line(&cells(row, spreadsheet_safe))?)?;
                }
            }
            Format::Json => {
                for row in rows {
                    let fields: Vec<_> = header
                        .iter()
                        .zip(cells(row, Value::to_string))
                        .map(|(name, json)| format!("\"{name}\":{json}"))
                        .collect();
                    write!(out, "{}\n{{{}}}", std::mem::replace(&mut separator, ","), fields.join(","))?;
                }
            }
        }
        Ok(())
    })?;
    if args.format == Format::Json {
        writeln!(out, "\n]")?;
    }
    Ok(out.flush()?)
}

/// Each wanted column's place in the table, and its name.
fn columns(args: &Show) -> Result<Vec<(usize, &'static str)>, Usage> {
    let all: Vec<_> = args.table.columns().map(|column| column.name).collect();
    if args.columns.is_empty() {
        return Ok(all.into_iter().enumerate().collect());
    }
    let find = |wanted: &String| {
        let found =
            all.iter().copied().enumerate().find(|(_, name)| name.eq_ignore_ascii_case(wanted.trim()));
        found.ok_or_else(|| {
            Usage(format!("{} has no column {wanted:?}; allowed: {}", args.table.name, all.join(", ")))
        })
    };
    args.columns.iter().map(find).collect()
}

fn csv_line(cells: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
    let mut line = csv::WriterBuilder::new().buffer_capacity(512).from_writer(Vec::new());
    line.write_record(cells)?;
    Ok(line.into_inner()?)
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn readable(value: &Value) -> String {
    match value.as_f64().filter(|_| value.is_f64()) {
        Some(number) => format!("{number:.3}"),
        None => plain(value).chars().take(WIDEST_CELL).collect(),
    }
}

/// A spreadsheet would run text that starts like a formula.
fn spreadsheet_safe(value: &Value) -> String {
    match value.as_str() {
        Some(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => format!("'{text}"),
        _ => plain(value),
    }
}
