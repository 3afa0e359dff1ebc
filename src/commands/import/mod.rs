mod args;
mod pipes;
mod print;

use anyhow::Result;
use gatecast_intake::{Mapping, Profile, Progress};
use gatecast_jobs::Job;
use gatecast_jobs::import::{
    Files, Mode, import_forecasts, import_nwp, import_outages, import_plans, import_prices,
    import_telemetry_with, import_trades,
};

pub use self::args::Import;
use self::pipes::Inputs;
use crate::Usage;
use crate::terminal::progress_bar;

type Lander = Box<dyn Fn(&Job, &Files, &Profile) -> gatecast_jobs::Result<gatecast_jobs::import::Import>>;

pub fn import(job: &Job, what: Import) -> Result<()> {
    let (none, is_weather) = (Mapping::default(), matches!(what, Import::Nwp { .. }));
    let plain = |mapping| Profile::new(mapping, None, false);
    let (land, source, flags): (Lander, _, _) = match what {
        Import::Telemetry { asset, stamp, interval_minutes, logger, is_final, source } => {
            let mut flags = Profile::new(Mapping { asset, stamp, interval_minutes, ..none }, None, is_final);
            logger.set_in(&mut flags.logger);
            (Box::new(import_telemetry_with), source, flags)
        }
        Import::Nwp {
            site,
            model,
            init_at,
            available_after,
            wind_height_m,
            stamp,
            interval_minutes,
            source,
        } => {
            let run = Mapping { site, model, init_at, available_after, ..none };
            let mapping = Mapping { wind_height_m, stamp, interval_minutes, ..run };
            (Box::new(|job, files, _| import_nwp(job, files)), source, plain(mapping))
        }
        Import::Outages { site, asset, known_at, source } => (
            Box::new(|job, files, _| import_outages(job, files)),
            source,
            plain(Mapping { site, asset, known_at, ..none }),
        ),
        Import::Prices { market, deliveries, source } => {
            let flags = Profile::new(deliveries.mapping(), market, false);
            (
                Box::new(|job, files, profile| import_prices(job, files, profile.market.as_deref())),
                source,
                flags,
            )
        }
        Import::Plans { site, deliveries, source } => (
            Box::new(|job, files, _| import_plans(job, files)),
            source,
            plain(Mapping { site, ..deliveries.mapping() }),
        ),
        Import::Forecasts {
            name,
            site,
            portfolio,
            issued_at,
            issued_day_before,
            available_after,
            deliveries,
            source,
        } => {
            let mut flags =
                plain(Mapping { site, init_at: issued_at, available_after, ..deliveries.mapping() });
            (flags.portfolio, flags.issued_day_before) = (portfolio, issued_day_before);
            (Box::new(move |job, files, profile| import_forecasts(job, files, &name, profile)), source, flags)
        }
        Import::Trades { portfolio, source } => {
            let mut flags = Profile::default();
            flags.portfolio = portfolio;
            (
                Box::new(|job, files, profile| import_trades(job, files, profile.portfolio.as_deref())),
                source,
                flags,
            )
        }
    };
    let profile = source.profile(flags, job.config())?;
    let mode = match (source.dry_run, source.again) {
        (true, _) => Mode::DryRun,
        (false, true) => Mode::Again,
        (false, false) => Mode::Once,
    };
    let inputs = Inputs::new(&source.files)?;
    let bar = progress_bar("importing", 1);
    let progress = |Progress { done, total }| {
        bar.set_length(total);
        bar.set_position(done);
    };
    let import = || {
        let files = Files { paths: &inputs.paths, mapping: &profile.mapping, mode, progress: &progress };
        let import = land(job, &files, &profile);
        bar.finish_and_clear();
        anyhow::ensure!(
            !matches!(import, Err(gatecast_jobs::Error::Stopped)),
            "stopped by a signal; nothing landed"
        );
        import.map_err(
            |error| if error.is_bad_input() { Usage(inputs.named(&error)).into() } else { error.into() },
        )
    };
    let files = Vec::from_iter(source.files.iter().map(|path| path.to_string_lossy())).join(", ");
    let import = if mode == Mode::DryRun { import() } else { super::audited(job, "import", &files, import) }?;
    print::import(&import, mode, &inputs)?;
    if is_weather && mode != Mode::DryRun {
        super::prepare_base(job);
    }
    Ok(())
}
