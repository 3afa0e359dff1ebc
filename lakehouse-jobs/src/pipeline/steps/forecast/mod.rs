//! Corrects each site's standing forecast with its latest output, and writes it to gold.

mod commit;
mod fleet;
mod known;
mod rows;

use gatecast_lake::Row;

use self::commit::commit;
pub(crate) use self::fleet::{BySubject, Sources, issue};
pub(crate) use self::known::{Known, ModelsAndBase};
pub(crate) use self::rows::{Issued, Stamp};
use super::{Pace, Step};
use crate::Result;
use crate::config::Subject;
use crate::flow::Flow;
use crate::job::Job;
use crate::tables::{
    BaseForecast, BatteryPlan, FarForecast, Forecast, LatestEnergy, LatestForecast, Model, Outage, Override,
    PortfolioForecast, Price, Publication, ReferenceSites, SiteOutput, SourceForecast, SourceWeight,
};

pub(crate) static STEP: Step = Step {
    flow: Flow {
        name: "forecast",
        inputs: &[
            BaseForecast::TABLE,
            SiteOutput::TABLE,
            Outage::TABLE,
            Price::TABLE,
            BatteryPlan::TABLE,
            Model::TABLE,
            ReferenceSites::TABLE,
            SourceForecast::TABLE,
            SourceWeight::TABLE,
            Override::TABLE,
        ],
        outputs: &[
            Forecast::TABLE,
            FarForecast::TABLE,
            LatestForecast::TABLE,
            PortfolioForecast::TABLE,
            LatestEnergy::TABLE,
            Publication::TABLE,
        ],
        columns: &[
            ("site_id portfolio_id subject_id market_id", &["config"]),
            (
                "delivery_start delivery_end market_day period_number gate_closes_at day_start day_end",
                &["gold/base_forecast: delivery_end", "config", "run"],
            ),
            (
                "mean_mw energy_mwh q05_mw q10_mw q25_mw q50_mw q75_mw q90_mw q95_mw bias_mw persistence_mw potential_mw restriction cut_out_chance blend_mw price_loss_mw model_mw mean_mwh q05_mwh q10_mwh q25_mwh q50_mwh q75_mwh q90_mwh q95_mwh",
                &[
                    "gold/base_forecast: base_mw physical_mw clear_sky_mw spread_mw potential_mw q05_mw q10_mw q25_mw q50_mw q75_mw q90_mw q95_mw lost_gain cut_out_chance snow_or_ice_chance snow_or_ice_loss temperature_c",
                    "silver/site_output: power_mw available_mw limit_mw curtailed interval_start interval_end known_at",
                    "bronze/outages: asset_id kind start_at end_at available_mw cancelled known_at",
                    "bronze/prices: delivery_start delivery_end day_ahead_price known_at",
                    "bronze/plans: delivery_start delivery_end power_mw known_at",
                    "ops/models: correction",
                    "ops/reference_sites: correlations",
                    "config",
                ],
            ),
            (
                "mean_mw energy_mwh q05_mw q10_mw q25_mw q50_mw q75_mw q90_mw q95_mw potential_mw blend_mw model_mw mean_mwh q05_mwh q10_mwh q25_mwh q50_mwh q75_mwh q90_mwh q95_mwh",
                &[
                    "bronze/forecasts: source issued_at known_at delivery_start delivery_end mean_mw",
                    "ops/source_weights: weight own_rmse_mw source_rmse_mw correlation",
                ],
            ),
            (
                "mean_mw energy_mwh q05_mw q10_mw q25_mw q50_mw q75_mw q90_mw q95_mw mean_mwh q05_mwh q10_mwh q25_mwh q50_mwh q75_mwh q90_mwh q95_mwh",
                &["bronze/overrides: start_at end_at mean_mw change_mw cancelled known_at"],
            ),
            ("base_mw", &["gold/base_forecast: base_mw", "bronze/plans: power_mw", "ops/models: correction"]),
            (
                "available_mw",
                &[
                    "silver/site_output: power_mw available_mw limit_mw curtailed interval_start interval_end known_at",
                    "bronze/outages: asset_id kind start_at end_at available_mw cancelled known_at",
                    "config",
                ],
            ),
            ("basis", &["gold/base_forecast: delivery_end", "silver/site_output: interval_end"]),
            (
                "degraded_share",
                &["gold/base_forecast: delivery_end", "silver/site_output: interval_end", "config"],
            ),
            ("live_share measured_share", &["silver/site_output: interval_start interval_end", "config"]),
            ("telemetry_through", &["silver/site_output: interval_end"]),
            ("nwp_init_at", &["gold/base_forecast: nwp_init_at"]),
            ("model_id", &["ops/models: model_id"]),
            ("stale_after", &["config", "run"]),
            (
                "started_at issued_at produced_at committed_at recorded_at clock_doubtful run_id replayed table_versions unreadable_inputs",
                &["run"],
            ),
        ],
    },
    is_used: |_| true,
    rules: &[],
    run: |job, _| publish(job, Known::read(job, job.clock.cut_off(), Pace::Thorough, None)),
    needed: |job| Ok(super::recent(job)),
    has_deadline: false,
    rebuild: None,
};

pub(crate) fn publish(job: &Job, known: Known) -> Result<()> {
    let (config, issued_at, unreadable) = (job.config, known.issued_at, known.unreadable(job));
    let forecasts = issue(job, &Vec::from_iter(&config.sites), &known, issued_at, None);
    drop(known);
    let issued = |subject| {
        let sites = config.sites_of(Subject::site_ids(subject));
        Issued::among(&forecasts, subject, unreadable.of(sites))
    };
    let sites: Vec<_> = config.sites.iter().map(Subject::Site).filter_map(issued).collect();
    let portfolios: Vec<_> = config.portfolios.iter().map(Subject::Portfolio).filter_map(issued).collect();
    commit(job, issued_at, &sites, &portfolios)
}
