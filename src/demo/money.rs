//! The demo's last part: tomorrow's schedule, and what the forecast is worth beside a vendor's.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use chrono::TimeDelta;
use gatecast_jobs::Config;

use super::samples::{PORTFOLIO, REPLAY_END};
use super::{made_up, show_and_run};
use crate::terminal::{to_second, write_whole};

const PRICES_FILE: &str = "made-up-prices.csv";
const VENDOR_FILE: &str = "made-up-vendor.csv";
/// Three weeks of market days, and the first day-ahead gate before them.
const COMPARED: &str = "--from 2014-09-30T00:00+02:00 --to 2014-10-21T00:00+02:00";
const ISSUED: &str = "--from 2014-09-29 --to 2014-10-20";
/// Enough for the first of those days to have its cheapest quantile.
const PRICED: TimeDelta = TimeDelta::days(52);
const LINES_SHOWN: usize = 4;

pub fn show(out: &mut impl Write, folder: &Path, config: &Config) -> Result<()> {
    let now = to_second(REPLAY_END);
    write_whole(&folder.join(PRICES_FILE), &made_up::prices(REPLAY_END - PRICED, REPLAY_END)?)?;
    write_whole(&folder.join(VENDOR_FILE), &made_up::vendor_forecasts(config, REPLAY_END - PRICED)?)?;
    writeln!(
        out,
        "\nNow in money. The prices are made up, and so is the vendor: a textbook power curve on the same weather."
    )?;
    let run = |command: &str| show_and_run(folder, command, Stdio::inherit());
    run(&format!("import prices {PRICES_FILE}"))?;
    run(&format!("import forecasts {VENDOR_FILE} --source made-up-vendor"))?;
    run(&format!(
        "export --portfolio {PORTFOLIO} --day tomorrow --quantile cheapest --out schedule.csv --now {now}"
    ))?;
    let schedule = std::fs::read_to_string(folder.join("schedule.csv"))?;
    schedule.lines().take(LINES_SHOWN).chain(["..."]).try_for_each(|line| writeln!(out, "{line}"))?;
    show_and_run(
        folder,
        &format!("backtest --at-gate day-ahead {ISSUED} --portfolio-out backtest.parquet"),
        Stdio::null(),
    )?;
    run(&format!(
        "compare --portfolio {PORTFOLIO} --at-gate day-ahead {COMPARED} --backtest backtest.parquet --report comparison.html --now {now}"
    ))?;
    Ok(writeln!(
        out,
        "\nThe same with plots, on made-up prices: {}",
        folder.join("comparison.html").display()
    )?)
}
