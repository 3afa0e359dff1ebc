//! `probe`: the real drivers, run until every point has answered. Nothing is spooled or published.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use gatecast_files::printable;
use gatecast_wire::Quality;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::table::{count, table};
use super::{Failure, print};
use crate::recorder::Recorder;
use crate::window::show_reading;
use crate::{Clock, Config};

const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Show only these assets
    assets: Vec<String>,
    /// The longest to wait for answers
    #[arg(long, default_value_t = 30, value_name = "SECONDS")]
    wait_seconds: u32,
}

pub(super) async fn probe(mut config: Config, arguments: &Arguments) -> Result<ExitCode, Failure> {
    if let Some(unknown) =
        arguments.assets.iter().find(|asset| !config.points.iter().any(|point| *point.asset_id == ***asset))
    {
        return Err(Failure::Usage(format!(
            "the config has no asset {unknown:?}; `gatecast-edge check` lists them"
        )));
    }
    let points = config.points.clone();
    let is_wanted = |&point: &usize| {
        arguments.assets.is_empty() || arguments.assets.iter().any(|asset| **asset == *points[point].asset_id)
    };
    let wanted: Vec<Vec<usize>> =
        config.devices.iter().map(|device| device.points.clone().filter(is_wanted).collect()).collect();

    let recorder = Recorder::new(&config, Clock::system(), None);
    recorder.keep_raw();
    let (stop, mut tasks) = (CancellationToken::new(), JoinSet::new());
    config.links.drain(..).for_each(|link| link.spawn(&recorder, &stop, &mut tasks));
    let deadline = Instant::now() + Duration::from_secs(arguments.wait_seconds.into());
    while Instant::now() < deadline
        && recorder
            .latest()
            .iter()
            .enumerate()
            .any(|(point, latest)| is_wanted(&point) && latest.reading == Err(Quality::NoData))
    {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    let (latest, raw, devices) = (recorder.latest(), recorder.raw(), recorder.device_statuses());
    stop.cancel();
    tasks.join_all().await;

    for (device, points) in devices.iter().zip(&wanted).filter(|(_, points)| !points.is_empty()) {
        let error = device.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        print(&format!("{}{error}\n", printable(&device.name)));
        let row = |&point: &usize| {
            let latest = &latest[point];
            [
                format!("  {}", latest.asset_id),
                latest.signal.to_string(),
                show_reading(latest.reading),
                raw[point].clone(),
            ]
        };
        let answered = points.iter().filter(|&&point| latest[point].reading != Err(Quality::CommLost));
        print(&table(&answered.map(row).collect::<Vec<_>>()));
    }
    let readings = || wanted.iter().flatten().map(|&point| latest[point].reading);
    let with_value = readings().filter(Result::is_ok).count();
    print(&format!("{with_value} of {} gave a value.\n", count(readings().count(), "point")));
    // A value that the device flags as bad reflects the plant's state. Any other failure is a fault in the setup.
    let needs_fixing = |reading| {
        matches!(
            reading,
            Err(Quality::NoData | Quality::CommLost | Quality::BadAddress | Quality::NotANumber)
        )
    };
    Ok(if readings().any(needs_fixing) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
