//! Output: progress bars, aligned columns, and files that appear whole.

use std::io::Write;
use std::path::Path;

use gatecast_files::printable;
pub use gatecast_jobs::clock::to_second;
pub use gatecast_jobs::lineage::percent;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Usage;

/// Drawn on stderr, and only if that is a terminal.
pub fn progress_bar(label: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {percent:>3}% {elapsed} {msg}");
    let style = style.map_or_else(|_| ProgressStyle::default_bar(), |style| style.progress_chars("=> "));
    ProgressBar::new(length).with_style(style).with_prefix(label).with_finish(ProgressFinish::AndClear)
}

/// Columns whose cells start with a number, or are all `-`, are aligned to the right.
pub fn write_columns(out: &mut impl Write, header: &[&str], rows: &[Vec<String>]) -> std::io::Result<()> {
    let layout = |(index, name): (usize, &&str)| {
        let mut cells = rows.iter().filter_map(|row| row.get(index));
        let width = cells.clone().map(|cell| cell.chars().count()).fold(name.chars().count(), usize::max);
        let is_number = |cell: &String| {
            cell.split(' ').next().is_some_and(|word| word.replace(',', "").parse::<f64>().is_ok())
        };
        (width, cells.all(|cell| is_number(cell) || cell.is_empty() || cell == "-"))
    };
    let layout: Vec<_> = header.iter().enumerate().map(layout).collect();
    let header: Vec<String> = header.iter().map(|name| (*name).into()).collect();
    for row in std::iter::once(&header).chain(rows) {
        let pad = |(cell, &(width, to_right)): (&String, &(usize, bool))| {
            let cell = printable(cell);
            let padding = " ".repeat(width - cell.chars().count());
            if to_right { padding + &cell } else { cell + &padding }
        };
        writeln!(out, "{}", row.iter().zip(&layout).map(pad).collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

/// Like [`write_columns`], for rows of which the first is the header.
pub fn write_table(out: &mut impl Write, rows: &[Vec<String>]) -> std::io::Result<()> {
    let Some((header, rows)) = rows.split_first() else { return Ok(()) };
    write_columns(out, &Vec::from_iter(header.iter().map(String::as_str)), rows)
}

/// So that a file which cannot be written is not found out only after the work.
pub fn check_writable(flag: &str, path: &Path) -> Result<(), Usage> {
    let refuse = |error| Usage(format!("{flag} {} cannot be written: {error}", path.display()));
    gatecast_jobs::stage(path).map(drop).map_err(refuse)
}

/// A reader sees the old file or the new one, never half of it.
pub fn write_whole(path: &Path, contents: &str) -> anyhow::Result<()> {
    let written = gatecast_jobs::stage(path).and_then(|mut file| {
        file.write_all(contents.as_bytes())?;
        Ok(file.persist(path)?)
    });
    written.map(drop).map_err(|error| anyhow::anyhow!("cannot write {}: {error}", path.display()))
}
