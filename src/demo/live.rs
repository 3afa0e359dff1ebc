//! `demo --serve`: the page, with the replay going on behind it.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use gatecast_desk::Server;
use gatecast_jobs::clock::Clock;
use gatecast_jobs::lake::Time;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::replay::Replay;
use super::samples::{PORTFOLIO, RECORDED_UNTIL, Samples};
use super::{fleet, gatecast, show_and_run};
use crate::Usage;
use crate::signals::stop_on_signal;
use crate::terminal::to_second;

const WINDOW_EVERY: Duration = Duration::from_secs(10);

/// Checks the port early, so that the user does not wait for the replay only to find it taken.
pub fn check_address(address: SocketAddr) -> Result<()> {
    if !address.ip().is_loopback() {
        return Err(Usage("the demo has no access policy, and listens on loopback only".into()).into());
    }
    TcpListener::bind(address)
        .map(drop)
        .map_err(|error| anyhow!("cannot listen on {address}: {error}; try another --listen"))
}

pub fn serve(folder: &Path, samples: &Samples, replay: &mut Replay, address: SocketAddr) -> Result<()> {
    let now = to_second(replay.now());
    let export = format!(
        "export --portfolio {PORTFOLIO} --day tomorrow --quantile cheapest --format ess --out schedule.xml --now {now}"
    );
    show_and_run(folder, &export, Stdio::inherit())?;

    writeln!(
        std::io::stdout(),
        "\nAdding a made-up fleet for the page, in {}: copies of the wind farm, with faults.",
        fleet::CONFIG_FILE
    )?;
    let on_fleet = |command: &String| {
        gatecast(folder, fleet::CONFIG_FILE, &Vec::from_iter(command.split(' ')), Stdio::null())
    };
    let mut unsent = fleet::write(folder, samples)?;
    on_fleet(&format!("import nwp {}", fleet::WEATHER_FILE))?;
    replay.switch_to(&fleet::config())?;
    replay.play_window(|now| unsent.send(folder, now))?;
    fleet::entries(replay.now()).iter().try_for_each(on_fleet)?;
    replay.play_window(|now| unsent.send(folder, now))?;

    let (clock, shown) = watch::channel(Clock::replaying(replay.now()));
    let server = Server::bind(
        &folder.join(fleet::CONFIG_FILE),
        address,
        Some(Arc::new(move || shown.borrow().now())),
    )?;
    let stop = stop_on_signal()?;
    let seconds = WINDOW_EVERY.as_secs();
    writeln!(
        std::io::stdout(),
        "\nserving {}\nFive minutes pass every {seconds} seconds. Ctrl-C ends it.",
        server.url()
    )?;
    std::thread::scope(|scope| {
        let serving = scope.spawn(|| server.run(&stop));
        let played = play(replay, &stop, |now| {
            clock.send_replace(Clock::replaying(now));
            unsent.send(folder, now)
        });
        // Ctrl-C also ends the run in hand.
        let played = if stop.is_cancelled() { Ok(()) } else { played.inspect_err(|_| stop.cancel()) };
        serving.join().map_err(|_| anyhow!("the server crashed"))??;
        played
    })
}

fn play(
    replay: &mut Replay,
    stop: &CancellationToken,
    mut closed: impl FnMut(Time) -> Result<()>,
) -> Result<()> {
    let mut last_window = Instant::now();
    while !stop.is_cancelled() && replay.now() < RECORDED_UNTIL {
        std::thread::sleep(Duration::from_millis(100));
        if last_window.elapsed() >= WINDOW_EVERY {
            last_window = Instant::now();
            replay.play_window(&mut closed)?;
        }
    }
    if !stop.is_cancelled() {
        writeln!(std::io::stdout(), "The sample data has ended, so the forecast will now go stale.")?;
    }
    Ok(())
}
