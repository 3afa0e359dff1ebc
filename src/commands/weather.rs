use std::io::Write;

use anyhow::Result;
use gatecast_files::printable;
use gatecast_intake::Progress;
use gatecast_jobs::Job;
use gatecast_jobs::clock::wall_time;
use gatecast_jobs::config::parse_time;
use gatecast_jobs::lake::Time;

use crate::Usage;
use crate::terminal::progress_bar;

#[derive(Default, clap::Args)]
pub struct Weather {
    /// Also fetch past runs that began from this date on, for training
    #[arg(long, value_parser = parse_time, value_name = "DATE")]
    from: Option<Time>,
    /// Only past runs that began before this [default: now]
    #[arg(long, value_parser = parse_time, value_name = "DATE", requires = "from")]
    to: Option<Time>,
}

pub fn weather(job: &Job, args: &Weather) -> Result<()> {
    let past = args.from.map(|from| from..args.to.unwrap_or(Time::MAX_UTC).min(wall_time()));
    if past.as_ref().is_some_and(|past| past.is_empty()) {
        return Err(Usage("--from must be in the past, and before --to".into()).into());
    }
    let bar = progress_bar("fetching", 1);
    let show = |Progress { done, total }| {
        bar.set_length(total);
        bar.set_position(done);
    };
    let announce = |estimate: &str| bar.suspend(|| eprintln!("{estimate}"));
    let fetched = gatecast_jobs::weather::fetch_announcing(job, past, &show, &announce)?;
    bar.finish_and_clear();
    fetched.notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
    fetched.warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    let outcome = match fetched.runs {
        0 => "no new weather".to_owned(),
        1 => format!("1 run landed in bronze/nwp ({} rows)", fetched.rows),
        runs => format!("{runs} runs landed in bronze/nwp ({} rows)", fetched.rows),
    };
    writeln!(std::io::stdout(), "{outcome}")?;
    if fetched.runs > 0 {
        super::prepare_base(job);
    }
    Ok(())
}
