//! The whole path on the sample data. The jobs run as the commands that a user would type.

mod fleet;
mod live;
mod made_up;
mod money;
mod replay;
mod results;
mod samples;

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use gatecast_jobs::Config;

use self::replay::Replay;
use self::samples::Samples;
use crate::terminal::to_second;

const WEATHER_CAVEAT: &str = "The sample weather is not a real forecast: it is reanalysis and satellite \
                              data, so real errors will be larger.";

/// What a page about the sample sites must say.
pub fn caveats(config: &Config) -> impl Iterator<Item = &'static str> + use<> {
    let is_sample = config.site(samples::WIND_SITE).is_some() && config.site(samples::SOLAR_SITE).is_some();
    is_sample.then_some(WEATHER_CAVEAT).into_iter()
}

/// With an `address`, the page is served there afterwards.
pub fn demo(folder: &Path, address: Option<SocketAddr>) -> Result<()> {
    address.map_or(Ok(()), live::check_address)?;
    let samples = Samples::unpack(folder)?;
    let (start, end) = (to_second(samples::REPLAY_START), to_second(samples::REPLAY_END));
    let mut out = std::io::stdout();
    writeln!(out, "Four months of a wind farm and a solar plant, in {}", folder.display())?;
    for command in [
        format!("import telemetry {}", samples::HISTORY_FILE),
        format!("import nwp {}", samples::WEATHER_FILE),
        format!("train --now {start}"),
    ] {
        show_and_run(folder, &command, Stdio::inherit())?;
    }
    writeln!(out, "\nReplaying {start} to {end} on a fast clock:")?;
    writeln!(
        out,
        "  OPC UA and Modbus servers -> gateways -> MQTT broker -> `gatecast run` every 5 minutes"
    )?;
    let mut replay = Replay::start(folder, &samples)?;
    replay.play_until(samples::REPLAY_END)?;
    results::print(&mut out, folder, &samples.config)?;
    money::show(&mut out, folder, &samples.config)?;
    if let Some(address) = address {
        live::serve(folder, &samples, &mut replay, address)?;
    }
    replay.stop()
}

/// `command` is split at spaces.
fn show_and_run(folder: &Path, command: &str, stdout: Stdio) -> Result<()> {
    writeln!(std::io::stdout(), "\n$ gatecast {command}")?;
    gatecast(folder, samples::CONFIG_FILE, &Vec::from_iter(command.split(' ')), stdout)
}

/// Runs this program in `folder`.
fn gatecast(folder: &Path, config_file: &str, arguments: &[&str], stdout: Stdio) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.current_dir(folder).args(["--config", config_file]).args(arguments).stdout(stdout);
    let status = command.status()?;
    ensure!(status.success(), "`gatecast {}` ended with {status}", arguments.join(" "));
    Ok(())
}
