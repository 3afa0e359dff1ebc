//! Sites behind one grid connection share its limit.
//!
//! What a site loses depends on what the others give, so each period is played through a fixed set of joint outcomes.

use crate::cause::Cause;
use crate::detailed_site::DetailedSite;
use crate::market::Market;
use crate::plant::kind::PlantKind;
use crate::quantiles::{QUANTILES, Quantiles};
use crate::restrictions::LEAST_NAMED_LOSS;
use crate::restrictions::mixture::level;
use crate::vintage::distribution::Distribution;
use crate::vintage::energy::Earlier;
use crate::vintage::{Forecast, ForecastRow, RowDetail};

const OUTCOMES: usize = 128;
/// Between the errors of two sites of one kind. They stand side by side.
const CORRELATION: f64 = 0.8;

type Outcomes = [f64; OUTCOMES];

/// What a connection's sites export together.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedConnection {
    pub(super) site_ids: Vec<String>,
    pub(super) limit_mw: f64,
    /// By row. `None` where the limit is out of reach.
    pub(super) totals: Vec<Option<Distribution>>,
}

/// Cuts forecasts of one market and issue time to what the connection leaves each. The last gives way first.
pub fn share_connection(
    market: &Market,
    members: &mut [(&DetailedSite, &mut Forecast)],
    limit_mw: f64,
) -> SharedConnection {
    let levels: Vec<_> = members.iter().enumerate().map(|(place, (site, _))| levels(site, place)).collect();
    let row_count = members.iter().map(|(_, forecast)| forecast.details.len()).max().unwrap_or(0);
    let totals = (0..row_count).map(|index| {
        let rows = members.iter_mut().zip(&levels).filter_map(|((_, forecast), levels)| {
            Some((forecast.vintage.rows.get_mut(index)?, forecast.details.get_mut(index)?, levels))
        });
        share_period(rows.collect(), limit_mw)
    });
    let totals = totals.collect();
    // What was measured earlier in the day stands, and the estimates share what it left.
    for index in 0..members.iter().map(|(_, forecast)| forecast.earlier.len()).max().unwrap_or(0) {
        let (mut left_mw, mut estimates) = (limit_mw, Vec::new());
        for ((_, forecast), levels) in members.iter_mut().zip(&levels) {
            match forecast.earlier.get_mut(index) {
                Some(Earlier::Measured { power_mw, .. }) => left_mw -= *power_mw,
                Some(Earlier::Estimated(row, detail)) => estimates.push((row, detail, levels)),
                None => {}
            }
        }
        share_period(estimates, left_mw.max(0.0));
    }
    members.iter_mut().for_each(|(_, forecast)| forecast.sum_days(market));
    SharedConnection { site_ids: members.iter().map(|(site, _)| site.id.clone()).collect(), limit_mw, totals }
}

fn share_period(
    mut rows: Vec<(&mut ForecastRow, &mut RowDetail, &Outcomes)>,
    limit_mw: f64,
) -> Option<Distribution> {
    let free: Vec<_> = rows.iter().map(|(row, detail, _)| Distribution::of(row, detail)).collect();
    let least_mw: f64 = free.iter().map(|one| one.least).sum();
    for (row, detail, _) in &mut rows {
        row.available_mw = row.available_mw.min(limit_mw - (least_mw - detail.least_mw));
    }
    if free.iter().map(|one| one.knots()[QUANTILES.len() + 1].max(one.mean).max(0.0)).sum::<f64>() <= limit_mw
    {
        return None;
    }
    let wanted: Vec<_> = free.iter().zip(&rows).map(|(one, (.., levels))| outcomes(one, levels)).collect();
    // A battery that charges makes room, wherever it is in the list.
    let mut total: Outcomes = std::array::from_fn(|i| wanted.iter().map(|one| one[i].min(0.0)).sum());
    for ((row, detail, _), wanted) in rows.iter_mut().zip(&wanted) {
        let given: Outcomes = std::array::from_fn(|i| wanted[i].min((limit_mw - total[i]).max(0.0)));
        total.iter_mut().zip(given).for_each(|(total, given)| *total += given.max(0.0));
        if given != *wanted {
            cut(row, detail, wanted, &given);
        }
    }
    let most_mw = free.iter().map(|one| one.most).sum::<f64>().min(limit_mw);
    let mean_mw = rows.iter().map(|(row, ..)| row.mean_mw).sum();
    Some(Distribution::new(
        mean_mw,
        quantiles(total).map(|mw| mw.min(most_mw).max(least_mw)),
        least_mw,
        most_mw,
    ))
}

/// Takes off what the outcomes lose, so that their coarseness shows only in the loss.
fn cut(row: &mut ForecastRow, detail: &mut RowDetail, wanted: &Outcomes, given: &Outcomes) {
    let lost_mw =
        wanted.iter().zip(given).map(|(wanted, given)| wanted - given).sum::<f64>() / OUTCOMES as f64;
    let other_loss_mw = detail.restriction.map_or(0.0, |_| detail.potential_mw - row.mean_mw);
    if lost_mw > other_loss_mw.max(LEAST_NAMED_LOSS * detail.potential_mw.abs()) {
        detail.restriction = Some(Cause::Connection);
    }
    let most_mw = given.iter().copied().fold(f64::MIN, f64::max).min(row.available_mw);
    let bounded = |mw: f64| mw.min(most_mw).max(detail.least_mw);
    let (before, after) = (quantiles(*wanted), quantiles(*given));
    row.quantiles_mw = std::array::from_fn(|i| bounded(row.quantiles_mw[i] - (before[i] - after[i])));
    row.quantiles_mw.sort_unstable_by(f64::total_cmp);
    row.mean_mw = bounded(row.mean_mw - lost_mw);
}

/// The value at each of `levels`. Their mean is made the distribution's, so that the cut means add up to no more
/// than the limit.
fn outcomes(distribution: &Distribution, levels: &Outcomes) -> Outcomes {
    let knots = distribution.knots();
    let values = levels.map(|wanted| {
        let below = QUANTILES.partition_point(|level| *level < wanted);
        let along = (wanted - level(below)) / (level(below + 1) - level(below));
        knots[below] + along * (knots[below + 1] - knots[below])
    });
    let mean = values.iter().sum::<f64>() / OUTCOMES as f64;
    // Moving each towards one bound in proportion keeps all within both.
    let bound = if distribution.mean < mean { distribution.least } else { distribution.most };
    let moved = if bound == mean { 0.0 } else { (distribution.mean - mean) / (bound - mean) };
    values.map(|value| value + moved * (bound - value))
}

fn quantiles(mut outcomes: Outcomes) -> Quantiles {
    outcomes.sort_unstable_by(f64::total_cmp);
    QUANTILES.map(|level| outcomes[(level * OUTCOMES as f64) as usize])
}

/// The level that the site at `place` has in each outcome. The levels are evenly spread, and ordered by a score that
/// sites of one kind partly share.
fn levels(site: &DetailedSite, place: usize) -> Outcomes {
    // Multiples of irrational numbers fill the unit interval evenly, and those of different numbers independently.
    let score = |outcome: usize, step: f64| {
        let uniform = ((outcome as f64 + 0.5) * step).fract().clamp(0.004, 0.996);
        (uniform / (1.0 - uniform)).ln()
    };
    let (shared, step) = match site.plant_kind() {
        Some(PlantKind::Wind) => (CORRELATION, 1.0 / OUTCOMES as f64),
        Some(PlantKind::Solar) => (CORRELATION, (5.0_f64.sqrt() - 1.0) / 2.0),
        None => (0.0, 1.0 / OUTCOMES as f64),
    };
    // No square leaves 2 when divided by 4.
    let own_step = (4.0 * place as f64 + 2.0).sqrt();
    let scores: Outcomes =
        std::array::from_fn(|i| shared.sqrt() * score(i, step) + (1.0 - shared).sqrt() * score(i, own_step));
    let mut order: [usize; OUTCOMES] = std::array::from_fn(|i| i);
    order.sort_by(|a, b| scores[*a].total_cmp(&scores[*b]));
    let mut levels = [0.0; OUTCOMES];
    order.iter().enumerate().for_each(|(rank, i)| levels[*i] = (rank as f64 + 0.5) / OUTCOMES as f64);
    levels
}
