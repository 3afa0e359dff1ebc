use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use gatecast_files::printable;
use gatecast_jobs::check::{Finding, Verdict};

use crate::{BAD_INPUT, FAILED};

pub fn check(path: &Path) -> Result<ExitCode> {
    let findings = gatecast_jobs::check::check(path);
    let mut out = std::io::stdout();
    for Finding { subject, verdict, detail, .. } in &findings {
        let verdict = match verdict {
            Verdict::Good => "ok",
            Verdict::Note => "note",
            Verdict::Problem => "PROBLEM",
        };
        writeln!(out, "{subject:<9}{verdict:<9}{}", printable(detail))?;
    }
    let problems: Vec<_> = findings.iter().filter(|finding| finding.verdict == Verdict::Problem).collect();
    let Some(first) = problems.first() else { return Ok(ExitCode::SUCCESS) };
    eprintln!("error: problems found: {}", problems.len());
    Ok(if first.subject == "config" { BAD_INPUT } else { FAILED }.into())
}
