//! The slow clock: `bronze/nwp` to `gold/base_forecast`.
//!
//! Each weather run gives a vintage that is complete in itself, with older runs filling its holes and the
//! day before it included. So the fast clock reads one vintage a site, and no weather.

use chrono::TimeDelta;
use gatecast_forecast::{BasePeriod, RUN_LOOKBACK, WEATHER_REACH, base_forecast};

use super::derive::{Derivation, for_sites};
use super::{Scope, Step};
use crate::Result;
use crate::inputs::{self, BySite, by_site};
use crate::job::Job;
use crate::lake::{Filter, Region, Row, Span, Time};
use crate::lineage::Flow;
use crate::models::InUse;
use crate::tables::{BaseForecast, Model, Weather};

pub(super) const STEP: Step = Step {
    flow: Flow {
        name: "base",
        inputs: &[Weather::TABLE, Model::TABLE],
        outputs: &[BaseForecast::TABLE],
        columns: &[
            ("site_id", &["bronze/nwp: site_id"]),
            ("available_at", &["bronze/nwp: available_at"]),
            ("delivery_start delivery_end", &["bronze/nwp: valid_at", "config"]),
            (
                "base_mw spread_mw",
                &[
                    "bronze/nwp: valid_at wind_speed_ms wind_direction_deg wind_height_m ghi_wm2 temperature_c pressure_hpa",
                    "ops/models: base_model",
                    "config",
                ],
            ),
            (
                "physical_mw",
                &[
                    "bronze/nwp: valid_at wind_speed_ms wind_height_m ghi_wm2 temperature_c pressure_hpa",
                    "config",
                ],
            ),
            ("clear_sky_mw config_hash", &["config"]),
            ("nwp_model", &["bronze/nwp: model"]),
            ("nwp_init_at", &["bronze/nwp: init_at"]),
            ("model_id", &["ops/models: model_id"]),
        ],
    },
    rules: &[],
    run: |job, scope| match scope {
        Scope::Urgent(recent) => {
            DERIVATION.run(job, Scope::Urgent(recent.widen(WEATHER_REACH, TimeDelta::zero())))
        }
        _ => DERIVATION.run(job, scope),
    },
    rebuild: Some(|job, sites, span| DERIVATION.rebuild(job, sites, span)),
};

const DERIVATION: Derivation<BaseForecast> = Derivation {
    source: Weather::TABLE,
    // A run that lands late also fills holes in the vintages after it.
    affected: |job, changed| {
        let reach = changed.map(|_, span| Some(span.widen(TimeDelta::zero(), RUN_LOOKBACK)));
        Ok(job.lake.table::<Weather>()?.region(&Filter::within(&reach))?)
    },
    rows_per_hour: |_| 400,
    compute,
};

fn compute(job: &Job, region: &mut Region) -> Result<Vec<BaseForecast>> {
    if region.is_empty() {
        return Ok(Vec::new());
    }
    let runs =
        inputs::weather(job, &region.map(|_, span| Some(span.widen(RUN_LOOKBACK, TimeDelta::zero()))))?;
    let models = InUse::read(job, region.keys().map(|id| &**id), job.clock.cut_off())?;
    Ok(for_sites(job, region, |site, _| {
        let model_id = models.id(&site.id);
        let model = models.base(&site.id).unwrap_or_else(|error| {
            job.problem(format!("site {}: the physical model stands in for {model_id}: {error}", site.id));
            None
        });
        let runs = inputs::of(&runs, site);
        let mut arrivals: Vec<_> = runs.iter().map(|run| run.available_at).collect();
        arrivals.dedup();
        arrivals.retain(|at| region.overlaps(&site.id, Span::instant(*at)));
        let row = |available_at, period: BasePeriod| BaseForecast {
            site_id: site.id.clone(),
            available_at,
            delivery_start: period.start,
            delivery_end: period.end,
            base_mw: period.base_mw,
            physical_mw: period.physical_mw,
            clear_sky_mw: period.clear_sky_mw,
            spread_mw: period.spread_mw,
            nwp_model: period.nwp_model.into(),
            nwp_init_at: period.nwp_init_at,
            model_id: model_id.clone(),
            config_hash: site.config_hash.clone(),
        };
        let vintage = |at| {
            base_forecast(&site.spec, &site.market, runs, at, model.as_ref())
                .into_iter()
                .map(move |p| row(at, p))
        };
        arrivals.into_iter().flat_map(vintage).collect()
    }))
}

/// Each site's newest vintage at `now`. One that was made with another model or config is made again first.
pub(crate) fn standing(job: &Job, models: &InUse, now: Time) -> Result<BySite<BasePeriod>> {
    let (mut standing, outdated) = read_standing(job, models, now)?;
    if !outdated.is_empty() {
        DERIVATION.replace(job, &outdated, None)?;
        standing = read_standing(job, models, now)?.0;
    }
    Ok(standing)
}

fn read_standing(job: &Job, models: &InUse, now: Time) -> Result<(BySite<BasePeriod>, Region)> {
    let table = job.lake.table::<BaseForecast>()?;
    let site_ids = job.config.sites.iter().map(|site| &*site.id);
    let newest = table.newest(site_ids, Span::instant(now).widen(WEATHER_REACH, TimeDelta::zero()))?;
    let region: Region = newest.iter().map(|(site_id, at)| (site_id, Span::instant(*at))).collect();
    let mut outdated = Region::default();
    let mut checked = None;
    let mut standing = by_site(&table, &Filter::within(&region), |row| {
        if checked.replace(row.site_id.clone()).is_none_or(|last| last != row.site_id)
            && (row.model_id != models.id(&row.site_id)
                || row.config_hash != job.config.site(&row.site_id)?.config_hash)
        {
            outdated.add(&row.site_id, Span::instant(row.available_at));
        }
        let period = BasePeriod {
            start: row.delivery_start,
            end: row.delivery_end,
            nwp_init_at: row.nwp_init_at,
            nwp_model: row.nwp_model.to_string(),
            base_mw: row.base_mw,
            physical_mw: row.physical_mw,
            clear_sky_mw: row.clear_sky_mw,
            spread_mw: row.spread_mw,
        };
        Some((row.site_id, period))
    })?;
    standing.values_mut().for_each(|periods| periods.sort_by_key(|period| period.start));
    Ok((standing, outdated))
}
