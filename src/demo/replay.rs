//! Plays the recorded hours through simulated plant, real gateways and a broker, with a run after each window.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use gatecast_intake::{Measurement, Signal};
use gatecast_jobs::lake::Time;
use gatecast_plant_sim::{Broker, Plant, Site, WINDOW};
use tokio::runtime::Runtime;

use super::gatecast;
use super::samples::{CONFIG, REPLAY_START, SIGNALS, SOLAR_SITE, Samples, WIND_SITE};
use crate::terminal::{progress_bar, to_second};

/// The broker ends with the demo, so the config that is left behind does not name it.
const CONFIG_WITH_BROKER: &str = "replay.toml";

struct Replayed<'a> {
    site: Site,
    assets: Vec<&'a str>,
    signals: &'static [Signal],
}

/// The plant, its gateways and the broker, running.
pub struct Replay<'a> {
    folder: &'a Path,
    samples: &'a Samples,
    wind: Replayed<'a>,
    solar: Replayed<'a>,
    broker: Broker,
    runtime: Runtime,
}

impl<'a> Replay<'a> {
    pub fn start(folder: &'a Path, samples: &'a Samples) -> Result<Self> {
        let runtime = Runtime::new()?;
        let broker = runtime.block_on(Broker::start())?;
        write_config(folder, CONFIG, &broker)?;
        // The first run opens the session for which the broker queues batches.
        run(folder, REPLAY_START)?;
        let start = |site_id| runtime.block_on(Replayed::start(site_id, samples, &broker, folder));
        let (wind, solar) = (start(WIND_SITE)?, start(SOLAR_SITE)?);
        Ok(Self { folder, samples, wind, solar, broker, runtime })
    }

    /// Later runs use this config.
    pub fn switch_to(&self, config: &str) -> Result<()> {
        Ok(write_config(self.folder, config, &self.broker)?)
    }

    pub fn now(&self) -> Time {
        self.wind.site.now()
    }

    pub fn play_until(&mut self, end: Time) -> Result<()> {
        let bar =
            progress_bar("replaying", (end - self.now()).num_seconds().unsigned_abs() / WINDOW.as_secs());
        while self.now() < end {
            self.play_window(|now| {
                bar.set_message(now.format("%H:%M UTC").to_string());
                Ok(())
            })?;
            bar.inc(1);
        }
        Ok(())
    }

    /// `closed` is told the window's end, before the run.
    pub fn play_window(&mut self, closed: impl FnOnce(Time) -> Result<()>) -> Result<()> {
        let recorded = &self.samples.to_replay;
        let both = async { tokio::try_join!(self.wind.play(recorded), self.solar.play(recorded)) };
        let (now, _) = self.runtime.block_on(both)?;
        closed(now)?;
        run(self.folder, now)
    }

    pub fn stop(self) -> Result<()> {
        self.runtime.block_on(async { tokio::join!(self.wind.site.stop(), self.solar.site.stop()) });
        Ok(std::fs::remove_file(self.folder.join(CONFIG_WITH_BROKER))?)
    }
}

fn write_config(folder: &Path, config: &str, broker: &Broker) -> std::io::Result<()> {
    std::fs::write(folder.join(CONFIG_WITH_BROKER), format!("{config}\n[broker]\nurl = {:?}\n", broker.url()))
}

fn run(folder: &Path, now: Time) -> Result<()> {
    gatecast(folder, CONFIG_WITH_BROKER, &["run", "--now", &to_second(now)], Stdio::null())
}

impl<'a> Replayed<'a> {
    async fn start(site_id: &str, samples: &'a Samples, broker: &Broker, folder: &Path) -> Result<Self> {
        let assets: Vec<_> =
            samples.config.site(site_id).context("a sample site is missing")?.asset_ids().collect();
        let signals: &[Signal] = if site_id == WIND_SITE { &SIGNALS } else { &SIGNALS[..1] };
        let names: Vec<_> = signals.iter().map(|signal| signal.name()).collect();
        let plant = match site_id {
            WIND_SITE => Plant::opcua(&assets, &names).await?,
            _ => Plant::modbus(&assets, &names).await?,
        };
        Ok(Self { site: Site::start(site_id, plant, &broker.url(), folder, REPLAY_START)?, assets, signals })
    }

    /// Serves what was recorded for the next window, and gives that window's end.
    async fn play(&mut self, recorded: &[Measurement]) -> Result<Time> {
        let now = self.site.now();
        for asset in &self.assets {
            let row = recorded.iter().find(|row| {
                *row.asset_id == **asset && (row.interval_start..row.interval_end).contains(&now)
            });
            for &signal in self.signals {
                self.site.plant().set(asset, signal.name(), row.and_then(|row| row.values[signal]))?;
            }
        }
        Ok(self.site.play_window().await?)
    }
}
