//! The whole path on the sample data.

use std::path::Path;

use gatecast_jobs::Config;

pub const WEATHER_CAVEAT: &str = "The sample weather is not a real forecast: it is reanalysis and satellite data, so real errors will be larger.";

pub fn uses_sample_sites(config: &Config) -> bool {
    config.site("la-haute-borne").is_some() && config.site("golden-solar").is_some()
}

pub fn demo(_dir: &Path) -> anyhow::Result<()> {
    anyhow::bail!("the demo needs the plant simulator")
}
