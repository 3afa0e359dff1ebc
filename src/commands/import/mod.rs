mod args;

use std::io::Write;

use anyhow::Result;
use gatecast_files::printable;
use gatecast_intake::{Mapping, Profile, Progress};
use gatecast_jobs::Job;
use gatecast_jobs::import::{
    Files, Imported, Mode, import_final_telemetry, import_forecasts, import_nwp, import_outages,
    import_plans, import_prices, import_telemetry, import_trades,
};

pub use self::args::Import;
use crate::terminal::progress_bar;

type Lander = Box<dyn Fn(&Job, &Files, &Profile) -> gatecast_jobs::Result<gatecast_jobs::import::Import>>;

pub fn import(job: &Job, what: Import) -> Result<()> {
    let (none, is_weather) = (Mapping::default(), matches!(what, Import::Nwp { .. }));
    let plain = |mapping| Profile::new(mapping, None, false);
    let (land, source, flags): (Lander, _, _) = match what {
        Import::Telemetry { asset, stamp, interval_minutes, trust_units, is_final, source } => {
            let mapping = Mapping { asset, stamp, interval_minutes, trust_units, ..none };
            let land: Lander = Box::new(|job, files, profile| {
                if profile.is_final {
                    import_final_telemetry(job, files)
                } else {
                    import_telemetry(job, files)
                }
            });
            (land, source, Profile::new(mapping, None, is_final))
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
    let bar = progress_bar("importing", 1);
    let progress = |Progress { done, total }| {
        bar.set_length(total);
        bar.set_position(done);
    };
    let import = || {
        let files = Files { paths: &source.files, mapping: &profile.mapping, mode, progress: &progress };
        let import = land(job, &files, &profile);
        bar.finish_and_clear();
        anyhow::ensure!(
            !matches!(import, Err(gatecast_jobs::Error::Stopped)),
            "stopped by a signal; nothing landed"
        );
        Ok(import?)
    };
    let files = Vec::from_iter(source.files.iter().map(|path| path.to_string_lossy())).join(", ");
    let import = if mode == Mode::DryRun { import() } else { super::audited(job, "import", &files, import) }?;
    import.files.iter().try_for_each(|file| print(file, mode))?;
    import.warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    if mode == Mode::DryRun {
        writeln!(std::io::stdout(), "dry run: nothing landed")?;
    } else if is_weather {
        super::prepare_base(job);
    }
    Ok(())
}

fn print(file: &Imported, mode: Mode) -> std::io::Result<()> {
    let mut out = std::io::stdout();
    let name = printable(&match file.paths.as_slice() {
        [path] => path.display().to_string(),
        paths => format!("{} GRIB2 files", paths.len()),
    });
    let Some(summary) = &file.summary else {
        return writeln!(out, "{name}: already imported");
    };
    if mode == Mode::DryRun {
        writeln!(out, "{name}")?;
        summary.to_string().lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
        for (record, label) in file.first_records.iter().zip(["first rows", "", ""]) {
            writeln!(out, "  {label:<20}{}", printable(record))?;
        }
    } else {
        let kept = if summary.bad_rows > 0 { " (kept in bronze/rejected)" } else { "" };
        writeln!(out, "{name}: {} rows landed, {} rejected{kept}", summary.records, summary.bad_rows)?;
        for row in &summary.first_bad_rows {
            eprintln!("warning: {name}, line {}: {}", row.line, printable(&row.reason));
        }
    }
    summary.warnings.iter().for_each(|warning| eprintln!("warning: {name}: {}", printable(warning)));
    Ok(())
}
