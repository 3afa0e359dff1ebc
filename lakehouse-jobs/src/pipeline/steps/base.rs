//! `bronze/nwp` to `gold/base_forecast`.
//!
//! Each weather run gives a vintage that is complete in itself, with older runs filling its holes and the
//! day before it included. So the forecast reads one vintage a site, and no weather. The commands that bring
//! weather or models make the vintages, so a run seldom has to.

use chrono::TimeDelta;
use gatecast_forecast::{BasePeriod, RUN_LOOKBACK, WEATHER_REACH, base_forecast};
use gatecast_lake::{Filter, Follower, PassOver, Region, Row, Span, Table, Time};

use super::derive::{Computed, Derivation, for_sites};
use super::rebuild::Rebuild;
use super::{Pace, Scope, Step};
use crate::Result;
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::inputs::{self, BySite};
use crate::pipeline::models::InUse;
use crate::tables::{BaseForecast, Model, Weather};

pub(crate) static STEP: Step = Step {
    flow: Flow {
        name: "base",
        inputs: &[Weather::TABLE, Model::TABLE],
        outputs: &[BaseForecast::TABLE],
        columns: &[
            ("site_id", &["bronze/nwp: site_id"]),
            ("available_at", &["bronze/nwp: available_at"]),
            ("delivery_start delivery_end", &["bronze/nwp: valid_at", "config"]),
            ("base_mw spread_mw", &["bronze/nwp: valid_at {weather}", "ops/models: base_model", "config"]),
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
    run: |job, scope| DERIVATION.run(job, scope),
    needed: DERIVATION.needed,
    has_deadline: false,
    rebuild: Some(Rebuild::by(|job, sites, span| DERIVATION.rebuild(job, sites, span))),
};

/// Bounds the weather and the models that are in memory.
const SITES_AT_ONCE: usize = 50;
/// Vintages for more sites than this take over a second, which a live forecast does not wait for.
const MOST_SITES_BEFORE_GATE: usize = 100;
/// Three models' hourly steps for three days.
const WEATHER_ROWS_PER_SITE: usize = 3 * 72;

const DERIVATION: Derivation<BaseForecast> = Derivation {
    source: Weather::TABLE,
    // A run that lands late also fills holes in the vintages after it.
    affected: |job, changed| {
        let reach = changed.map(|_, span| Some(span.widen(TimeDelta::zero(), RUN_LOOKBACK)));
        Ok(weather(job)?.region(&Filter::within(&reach))?)
    },
    reach: RUN_LOOKBACK,
    needed: newest_arrivals,
    rows_per_hour: |_| 400,
    compute,
};

/// Older runs only fill holes, so a damaged file of them need not hold up the new ones. A rebuild has deleted
/// what it makes again, and so may pass over nothing.
fn weather(job: &Job) -> Result<Table<Weather>> {
    let files = if job.lake.is_pinned() { PassOver::Nothing } else { PassOver::Damaged };
    Ok(job.lake.table::<Weather>()?.passing_over(files))
}

fn within_reach(now: Time) -> Span {
    Span::instant(now).widen(WEATHER_REACH, TimeDelta::zero())
}

/// A span that holds the newest arrival of every site's weather.
fn newest_arrivals(job: &Job) -> Result<Span> {
    let (now, site_ids) = (job.clock.cut_off(), job.config.sites.iter().map(|site| &*site.id));
    let newest = weather(job)?.newest(site_ids, within_reach(now))?;
    Ok(newest.into_values().map(Span::instant).fold(Span::instant(now), Span::hull))
}

fn compute(job: &Job, region: &mut Region) -> Result<Computed<BaseForecast>> {
    let wanted = std::mem::take(region);
    let mut site_ids = Vec::from_iter(wanted.keys());
    site_ids.sort_unstable();
    let mut all = Computed::from(Vec::new());
    for site_ids in site_ids.chunks(SITES_AT_ONCE) {
        let mut part =
            site_ids.iter().flat_map(|id| wanted.spans(id).iter().map(move |span| (id, *span))).collect();
        let Computed { rows, crashed } = compute_some(job, &mut part)?;
        all.rows.extend(rows);
        all.crashed.extend(crashed);
        region.extend(&part);
    }
    Ok(all)
}

fn compute_some(job: &Job, region: &mut Region) -> Result<Computed<BaseForecast>> {
    let with_older_runs = region.map(|_, span| Some(span.widen(RUN_LOOKBACK, TimeDelta::zero())));
    let runs = inputs::weather(&weather(job)?, &with_older_runs)?;
    // A vintage whose weather is gone stays as it is.
    let arrivals =
        runs.iter().flat_map(|(id, runs)| runs.iter().map(move |run| (id, Span::instant(run.available_at))));
    *region = arrivals.filter(|(site_id, arrival)| region.overlaps(site_id, *arrival)).collect();
    // A vintage that is made without its model is made again once the model can be read.
    let models = InUse::readable(job, region.keys().map(|id| &**id), job.clock.cut_off());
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

/// Makes the vintages that new weather, models or config call for, so that no run has to.
pub fn prepare_base(job: &Job) -> Result<()> {
    STEP.run(job, Scope::All)?;
    let now = job.clock.cut_off();
    let models = InUse::readable_corrections(job, job.config.sites.iter().map(|site| &*site.id), now);
    STEP.timed(job, || {
        let Outdated { by_config: mut wanted, by_model } = read_standing(job, &models, now)?.1;
        wanted.extend(&by_model);
        DERIVATION.replace(job, &wanted, None)
    })
}

/// Whether more weather is unread than a live forecast can wait for.
pub(crate) fn has_much_to_do(job: &Job) -> Result<bool> {
    let (source, sink) = (job.lake.snapshot(Weather::TABLE)?, job.lake.snapshot(BaseForecast::TABLE)?);
    Ok(Follower::new(&source, &sink)?.unread_rows() > MOST_SITES_BEFORE_GATE * WEATHER_ROWS_PER_SITE)
}

/// Each site's newest vintage.
#[derive(Default)]
pub(super) struct Standing {
    pub(super) periods: BySite<BasePeriod>,
    /// Some were made with another model, and there was no time to make them again.
    pub(super) is_outdated: bool,
}

/// A vintage that was made with another model or config is made again first, and stands as it is if that fails.
pub(super) fn standing(job: &Job, models: &InUse, now: Time, pace: Pace) -> Result<Standing> {
    let (periods, Outdated { by_config: mut wanted, by_model }) = read_standing(job, models, now)?;
    // An older model's vintage is a fair forecast. One for another capacity or place is wrong, and never stands.
    let is_outdated = pace == Pace::Hurried && by_model.keys().count() > MOST_SITES_BEFORE_GATE;
    if !is_outdated {
        wanted.extend(&by_model);
    }
    if wanted.is_empty() {
        return Ok(Standing { periods, is_outdated });
    }
    drop(periods);
    job.retrying(|| DERIVATION.replace(job, &wanted, None)).unwrap_or_else(|error| job.problem(error));
    Ok(Standing { periods: read_standing(job, models, now)?.0, is_outdated })
}

/// The standing vintages that were made with another config, and those with only another model.
struct Outdated {
    by_config: Region,
    by_model: Region,
}

fn read_standing(job: &Job, models: &InUse, now: Time) -> Result<(BySite<BasePeriod>, Outdated)> {
    let table = job.lake.table::<BaseForecast>()?.passing_over(PassOver::DamagedAndUnreadable);
    let newest = table.newest(job.config.sites.iter().map(|site| &*site.id), within_reach(now))?;
    let region: Region = newest.iter().map(|(site_id, at)| (site_id, Span::instant(*at))).collect();
    // The rows of a vintage share their model and config, so the first row of each site in a file stands for all.
    let add = |(periods, firsts): &mut (BySite<BasePeriod>, Vec<BaseForecast>), row: BaseForecast| {
        let period = BasePeriod {
            start: row.delivery_start,
            end: row.delivery_end,
            nwp_init_at: row.nwp_init_at,
            // The forecast has no use for it, and it would be an allocation a row.
            nwp_model: String::new(),
            base_mw: row.base_mw,
            physical_mw: row.physical_mw,
            clear_sky_mw: row.clear_sky_mw,
            spread_mw: row.spread_mw,
        };
        match periods.get_mut(&row.site_id) {
            Some(periods) => periods.push(period),
            None => {
                periods.insert(row.site_id.clone(), vec![period]);
                firsts.push(row);
            }
        }
    };
    let (parts, firsts): (Vec<_>, Vec<_>) =
        table.fold(&Filter::within(&region), &[], Default::default, add)?.into_iter().unzip();
    let mut standing = inputs::joined_by_site(parts);
    let (mut by_config, mut by_model) = (Region::default(), Region::default());
    for row in firsts.iter().flatten() {
        if job.config.site(&row.site_id).is_some_and(|site| site.config_hash != row.config_hash) {
            by_config.add(&row.site_id, Span::instant(row.available_at));
        } else if row.model_id != models.id(&row.site_id) && !models.may_lack(&row.site_id) {
            by_model.add(&row.site_id, Span::instant(row.available_at));
        }
    }
    // Where every model of a site has been lost, its vintage is better than one that physics would make.
    if !by_model.is_empty() {
        let stored = job.lake.table::<Model>()?.passing_over(PassOver::DamagedAndUnreadable);
        let stored = stored.newest(by_model.keys().map(|id| &**id), Span::ALWAYS)?;
        by_model = by_model.map(|site_id, span| stored.contains_key(site_id).then_some(span));
    }
    standing.values_mut().for_each(|periods| periods.sort_by_key(|period| period.start));
    Ok((standing, Outdated { by_config, by_model }))
}
