use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use gatecast_intake::{Mapping, Progress};
use gatecast_jobs::Job;
use gatecast_jobs::import::{Files, import_nwp, import_outages, import_telemetry};

use crate::terminal::progress_bar;

#[derive(clap::Subcommand)]
pub enum Import {
    /// Measured power and other signals
    Telemetry(Source),
    /// Weather runs
    Nwp(Source),
    /// Planned outages and export limits
    Outages(Source),
}

#[derive(clap::Args)]
pub struct Source {
    /// CSV or Parquet files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn import(job: &Job, what: Import) -> Result<()> {
    let bar = progress_bar("importing", 1);
    let progress = |Progress { done, total }| {
        bar.set_length(total);
        bar.set_position(done);
    };
    let (Import::Telemetry(source) | Import::Nwp(source) | Import::Outages(source)) = &what;
    let files = Files { paths: &source.files, mapping: &Mapping::default(), progress: &progress };
    let imported = match what {
        Import::Telemetry(_) => import_telemetry(job, &files),
        Import::Nwp(_) => import_nwp(job, &files),
        Import::Outages(_) => import_outages(job, &files),
    }?;
    bar.finish_and_clear();
    let mut out = std::io::stdout();
    for file in imported {
        let Some(summary) = file.summary else {
            writeln!(out, "{}: already imported", file.path.display())?;
            continue;
        };
        writeln!(
            out,
            "{}: {} rows landed, {} rejected",
            file.path.display(),
            summary.records,
            summary.bad_rows
        )?;
        summary.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    }
    Ok(())
}
