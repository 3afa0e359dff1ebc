//! Tools for the interop tests and the gateway's benchmark.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use clap::Parser;
use gatecast_edge::{Config, Gateway, ManualClock};
use gatecast_plant_sim::{Plant, WINDOW};
use tokio::time::{MissedTickBehavior, sleep, timeout};

const LOOK_EVERY: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(120);
const SECOND: Duration = Duration::from_secs(1);

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Run a gateway with 5-minute windows on a fast clock, and exit once they are spooled
    FastForward {
        /// The gateway's config. Every point must have a value
        #[arg(long)]
        config: PathBuf,
        #[arg(long)]
        start: DateTime<Utc>,
        #[arg(long)]
        windows: u32,
    },
    /// Serve values that all change each second, over Modbus and as many again over OPC UA
    Noise {
        #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
        assets: u8,
        #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
        signals: u8,
        /// Where to write the sections of gateway.toml that read them
        #[arg(long)]
        sections: PathBuf,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::FastForward { config, start, windows } => fast_forward(&config, start, windows).await,
        Command::Noise { assets, signals, sections } => serve_noise(assets, signals, &sections).await,
    }
}

async fn fast_forward(config: &Path, start: DateTime<Utc>, windows: u32) -> Result<()> {
    let clock = ManualClock::new(start);
    let gateway = Gateway::start(Config::load(config)?, clock.clone())?;
    for _ in 0..windows {
        // Reading the points has the side effect of closing the window that has just ended.
        let read = async {
            while gateway.latest().iter().any(|point| point.reading.is_err()) {
                sleep(LOOK_EVERY).await;
            }
        };
        timeout(PATIENCE, read).await.context("a point has no value")?;
        clock.advance(WINDOW);
    }
    gateway.stop().await;
    Ok(())
}

/// Prints a line for each round of changes.
async fn serve_noise(assets: u8, signals: u8, sections: &Path) -> Result<()> {
    let names = |stem: &str, count: u8| (1..=count).map(|n| format!("{stem}{n:03}")).collect::<Vec<_>>();
    let (inverters, turbines) = (names("inverter-", assets), names("turbine-", assets));
    let signals = names("signal_", signals);
    let plants = [
        (Plant::modbus(&inverters, &signals).await?, inverters),
        (Plant::opcua(&turbines, &signals).await?, turbines),
    ];
    std::fs::write(sections, plants.each_ref().map(|(plant, _)| plant.gateway_section(SECOND)).join("\n"))?;

    let mut ticks = tokio::time::interval(SECOND);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        let started = Instant::now();
        for (plant, assets) in &plants {
            for (asset, signal) in assets.iter().flat_map(|asset| signals.iter().map(move |s| (asset, s))) {
                plant.set(asset, signal, Some(rand::random_range(0.0..2000.0)))?;
            }
        }
        println!("changed every value in {:?}", started.elapsed());
    }
}
