//! `bronze/nwp` to `gold/base_forecast`.
//!
//! Each weather run gives a vintage that is complete in itself, with older runs filling its holes and the
//! day before it included. So the forecast reads one vintage a site, and no weather. The commands that bring
//! weather or models make the vintages, so a run seldom has to.

mod past;
mod rows;

use chrono::TimeDelta;
use gatecast_forecast::detailed::{BaseRow, base_forecast};
use gatecast_forecast::{RUN_LOOKBACK, WEATHER_REACH};
use gatecast_lake::{Filter, Follower, PassOver, Region, Row, Span, Table, Time};

pub(crate) use self::past::past;
use super::derive::{Computed, Derivation, for_sites};
use super::rebuild::Rebuild;
use super::{Pace, Scope, Step};
use crate::Result;
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::inputs::{self, BySite};
use crate::pipeline::models::InUse;
use crate::pipeline::weather::{NeighbourWeather, SiteWeather};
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
            (
                "base_mw spread_mw potential_mw q05_mw q10_mw q25_mw q50_mw q75_mw q90_mw q95_mw lost_gain",
                &["bronze/nwp: valid_at {weather}", "ops/models: base_model neighbours", "config"],
            ),
            ("cut_out_chance", &["bronze/nwp: valid_at wind_speed_ms wind_height_m", "config"]),
            (
                "snow_or_ice_chance snow_or_ice_loss",
                &[
                    "bronze/nwp: valid_at ghi_wm2 temperature_c humidity_percent precipitation_mm snowfall_cm snow_depth_m",
                    "config",
                ],
            ),
            ("temperature_c", &["bronze/nwp: valid_at temperature_c"]),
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
    is_used: |_| true,
    rules: &[],
    run: |job, scope| DERIVATION.run(job, scope),
    needed: DERIVATION.needed,
    has_deadline: false,
    rebuild: Some(Rebuild::by(|job, sites, span| DERIVATION.rebuild(job, sites, span))),
};

/// Bounds the weather and the models that are in memory.
const SITES_AT_ONCE: usize = 30;
/// Vintages for more sites than this take over a second, which a live forecast does not wait for.
const MOST_SITES_BEFORE_GATE: usize = 100;
/// Three models' hourly steps for three days.
const WEATHER_ROWS_PER_SITE: usize = 3 * 72;

const DERIVATION: Derivation<BaseForecast> = Derivation {
    source: Weather::TABLE,
    affected,
    reach: RUN_LOOKBACK,
    needed: newest_arrivals,
    most_sites_per_commit: 150,
    rows_per_hour: |_| 400,
    compute,
};

/// Older runs only fill holes, so a damaged file of them need not hold up the new ones. A rebuild has deleted
/// what it makes again, and so may pass over nothing.
fn weather(job: &Job) -> Result<Table<Weather>> {
    let files = if job.lake.is_pinned() { PassOver::Nothing } else { PassOver::Damaged };
    Ok(job.lake.table::<Weather>()?.passing_over(files))
}

/// A run that lands late also fills holes in the vintages after it: its site's, and those of the sites that read it.
fn affected(job: &Job, changed: Region) -> Result<Region> {
    let own = changed.map(|_, span| Some(span.widen(TimeDelta::zero(), RUN_LOOKBACK)));
    let mut reach = own.clone();
    if !own.is_empty() {
        let site_ids = || job.config.sites.iter().map(|site| &*site.id);
        let models = InUse::readable_neighbours(job, site_ids(), job.clock.cut_off());
        for site_id in site_ids() {
            models
                .neighbours(site_id)
                .iter()
                .flat_map(|id| own.spans(id))
                .for_each(|span| reach.add(site_id, *span));
        }
    }
    Ok(weather(job)?.region(&Filter::within(&reach))?)
}

fn with_older_runs(span: Span) -> Span {
    span.widen(RUN_LOOKBACK, TimeDelta::zero())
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
    let neighbours = neighbour_weather(job, &wanted)?;
    let mut all = Computed::from(Vec::new());
    for site_ids in site_ids.chunks(SITES_AT_ONCE) {
        let mut part =
            site_ids.iter().flat_map(|id| wanted.spans(id).iter().map(move |span| (id, *span))).collect();
        let Computed { rows, crashed } = compute_some(job, &mut part, &neighbours)?;
        all.rows.extend(rows);
        all.crashed.extend(crashed);
        region.extend(&part);
    }
    Ok(all)
}

/// Read once for all the region's sites, since each is the neighbour of several.
fn neighbour_weather(job: &Job, region: &Region) -> Result<NeighbourWeather> {
    let models = InUse::readable_neighbours(job, region.keys().map(|id| &**id), job.clock.cut_off());
    let mut around = Region::default();
    for site_id in region.keys() {
        for neighbour in models.neighbours(site_id) {
            region.spans(site_id).iter().for_each(|span| around.add(&neighbour, with_older_runs(*span)));
        }
    }
    NeighbourWeather::read(job.config, &weather(job)?, &around, SITES_AT_ONCE)
}

fn compute_some(
    job: &Job,
    region: &mut Region,
    neighbours: &NeighbourWeather,
) -> Result<Computed<BaseForecast>> {
    let by_site = SiteWeather::read(&weather(job)?, &region.map(|_, span| Some(with_older_runs(span))))?;
    // A vintage whose weather is gone stays as it is.
    let arrivals = by_site
        .iter()
        .flat_map(|(id, own)| own.runs.iter().map(move |run| (id, Span::instant(run.available_at))));
    *region = arrivals.filter(|(site_id, arrival)| region.overlaps(site_id, *arrival)).collect();
    // A vintage that is made without its model is made again once the model can be read.
    let models = InUse::readable(job, region.keys().map(|id| &**id), job.clock.cut_off());
    Ok(for_sites(job, region, |site, _| {
        let model_id = models.id(&site.id);
        let model = models.base(&site.id).unwrap_or_else(|error| {
            job.problem(format!("site {}: the physical model stands in for {model_id}: {error}", site.id));
            None
        });
        let Some(own) = by_site.get(&site.id).filter(|_| site.kind().is_some()) else { return Vec::new() };
        let (further, model_id) = (own.further(neighbours, models.neighbours(&site.id)), &model_id);
        let mut arrivals: Vec<_> = own.runs.iter().map(|run| run.available_at).collect();
        arrivals.dedup();
        arrivals.retain(|at| region.overlaps(&site.id, Span::instant(*at)));
        let vintage = |at| {
            let vintage =
                base_forecast(&site.detailed, &site.market, &own.runs, &further, at, model.as_ref());
            vintage.into_iter().map(move |row| rows::to_table(site, at, model_id, row))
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
    pub(super) periods: BySite<BaseRow>,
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

fn read_standing(job: &Job, models: &InUse, now: Time) -> Result<(BySite<BaseRow>, Outdated)> {
    let table = job.lake.table::<BaseForecast>()?.passing_over(PassOver::DamagedAndUnreadable);
    let newest = table.newest(job.config.sites.iter().map(|site| &*site.id), within_reach(now))?;
    let region: Region = newest.iter().map(|(site_id, at)| (site_id, Span::instant(*at))).collect();
    // The rows of a vintage share their model and config, so the first row of each site in a file stands for all.
    let add = |(periods, firsts): &mut (BySite<BaseRow>, Vec<BaseForecast>), row: BaseForecast| {
        let period = rows::from_table(&row);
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
    standing.values_mut().for_each(|periods| periods.sort_by_key(|row| row.period.start));
    Ok((standing, Outdated { by_config, by_model }))
}
