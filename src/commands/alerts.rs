use std::io::Write;

use anyhow::Result;
use gatecast_jobs::Job;
use gatecast_jobs::alerts::{Rules, check_and_send, unsettled};

use crate::terminal::{to_second, write_columns};

pub fn alerts(job: &Job) -> Result<()> {
    check_and_send(job, Rules::All)?;
    let row = |event: gatecast_jobs::tables::AlertEvent| {
        let state = if event.cleared_at.is_some() { "cleared" } else { "holds" };
        let unsent = event.send_error.map(|error| format!(", not sent: {error}")).unwrap_or_default();
        vec![
            event.rule_id.to_string(),
            to_second(event.raised_at),
            format!("{state}{unsent}"),
            event.message.to_string(),
        ]
    };
    let rows: Vec<_> = unsettled(job.lake())?.into_iter().map(row).collect();
    match (rows.is_empty(), job.config().has_alerts()) {
        (false, _) => write_columns(&mut std::io::stdout(), &["rule", "raised", "state", "message"], &rows)?,
        (true, true) => writeln!(std::io::stdout(), "no alert holds")?,
        (true, false) => writeln!(std::io::stdout(), "the config has no [[alert]]")?,
    }
    Ok(())
}
