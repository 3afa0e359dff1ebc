use std::io::Write;

use anyhow::Result;
use chrono::TimeDelta;
use gatecast_forecast::{BacktestOptions, report_html};
use gatecast_jobs::Job;

use crate::terminal::{progress_bar, to_second, write_whole};
use crate::{Usage, args, demo};

const LONGEST: TimeDelta = TimeDelta::days(20 * 366);

pub fn backtest(job: &Job, args: &args::Backtest) -> Result<()> {
    if args.to <= args.from || args.to - args.from > LONGEST {
        return Err(Usage("--to must be later than --from, by 20 years at most".into()).into());
    }
    let options = BacktestOptions {
        horizon: args.horizon,
        every: args.every,
        ..BacktestOptions::new(args.from, args.to)
    };
    let bar = progress_bar("replaying", gatecast_jobs::issue_count(job, &options) as u64);
    let scorecard = gatecast_jobs::backtest(job, &options, args.out.as_deref(), || bar.inc(1))?;
    bar.finish_and_clear();

    let dates = format!("Forecasts issued from {} to {}.", to_second(args.from), to_second(args.to));
    let caveat = demo::uses_sample_sites(job.config()).then_some(demo::WEATHER_CAVEAT);
    let notes: Vec<&str> = std::iter::once(dates.as_str()).chain(caveat).collect();
    writeln!(std::io::stdout(), "{}\n\n{scorecard}", notes.join("\n"))?;
    args.report
        .as_deref()
        .map_or(Ok(()), |path| write_whole(path, &report_html(&scorecard, "Gatecast backtest", &notes)))
}
