//! What an import says of its files.

use std::io::{self, Write};

use gatecast_files::printable;
use gatecast_jobs::import::{Import, Imported, Mode};

use super::pipes::Inputs;

/// More files than this are summed up in one line.
const FILES_NAMED: usize = 12;
const WARNINGS_SHOWN: usize = 60;

pub(super) fn import(import: &Import, mode: Mode, inputs: &Inputs) -> io::Result<()> {
    let (mut out, mut warnings) = (io::stdout(), Vec::new());
    let name = |file: &Imported| match file.paths.as_slice() {
        [path] => printable(&inputs.named(path.display())),
        paths => format!("{} GRIB2 files", paths.len()),
    };
    let (new, old): (Vec<_>, Vec<_>) = import.files.iter().partition(|file| file.summary.is_some());
    let landed = |name: &str, (records, bad_rows): (u64, u64)| {
        let kept = if bad_rows > 0 { " (kept in bronze/rejected)" } else { "" };
        writeln!(io::stdout(), "{name}: {records} rows landed, {bad_rows} rejected{kept}")
    };
    if old.len() > FILES_NAMED {
        writeln!(out, "{} files: already imported", old.len())?;
    }
    let mut total = (0, 0);
    for file in &import.files {
        let name = name(file);
        let Some(summary) = &file.summary else {
            if old.len() <= FILES_NAMED {
                writeln!(out, "{name}: already imported")?;
            }
            continue;
        };
        total = (total.0 + summary.records, total.1 + summary.bad_rows);
        if mode == Mode::DryRun {
            writeln!(out, "{name}")?;
            summary.to_string().lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
            for (record, label) in file.first_records.iter().zip(["first rows", "", ""]) {
                writeln!(out, "  {label:<20}{}", printable(record))?;
            }
        } else {
            if new.len() <= FILES_NAMED {
                landed(&name, (summary.records, summary.bad_rows))?;
            }
            warnings.extend(
                summary.first_bad_rows.iter().map(|row| format!("{name}, line {}: {}", row.line, row.reason)),
            );
        }
        warnings.extend(summary.warnings.iter().map(|warning| format!("{name}: {warning}")));
    }
    if mode != Mode::DryRun && new.len() > FILES_NAMED {
        landed(&format!("{} files", new.len()), total)?;
    }
    if let Some(others) = warnings.len().checked_sub(WARNINGS_SHOWN).filter(|others| *others > 0) {
        warnings.truncate(WARNINGS_SHOWN);
        warnings.push(format!(
            "{others} more warnings about these files are not shown; --dry-run on a file shows its own"
        ));
    }
    warnings
        .iter()
        .chain(&import.warnings)
        .for_each(|warning| eprintln!("warning: {}", printable(&inputs.named(warning))));
    if mode == Mode::DryRun {
        writeln!(out, "dry run: nothing landed")?;
    }
    Ok(())
}
