//! The sum of several sites' forecasts. Means add; quantiles add only as far as errors move together.

use serde::{Deserialize, Serialize};

use crate::correction::Correction;
use crate::math::share;
use crate::site::Site;
use crate::time::HOUR_S;
use crate::vintage::{ForecastRow, Vintage};

pub(crate) const TRACE_STEP_S: i64 = 3 * HOUR_S;
pub(crate) const TRACE_STEPS: i64 = 480;
/// The two leads at which errors are kept. Between them the correlation is interpolated.
pub(crate) const TRACE_LEADS_H: [i64; 2] = [0, 6];
/// A trace's errors are in this fraction of their expected size.
pub(crate) const TRACE_UNIT: f64 = 1.0 / 24.0;
/// The default counts for as much as this many shared errors.
const PRIOR_STEPS: f64 = 10.0;

/// A site's recent out-of-fold errors at fixed times, so that they line up with any other site's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ErrorTrace {
    /// In [`TRACE_STEP_S`] from the Unix epoch.
    pub first_step: i64,
    /// Per step and lead; zero is unknown.
    pub errors: Vec<[i8; 2]>,
}

/// The mean correlation between two sites' errors, for the next period and for six hours ahead or more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Correlation {
    pub wind: [f64; 2],
    pub solar: [f64; 2],
    /// Between a wind site and a solar one.
    pub across: [f64; 2],
}

impl Default for Correlation {
    /// Sites in one region.
    fn default() -> Self {
        Self { wind: [0.3, 0.5], solar: [0.3, 0.5], across: [0.0, 0.0] }
    }
}

impl Correlation {
    /// From the errors that training kept, weighting pairs of sites by capacity. The fewer errors the
    /// sites share, the nearer it is to the default.
    pub fn measure(sites: &[(&Site, &Correction)]) -> Self {
        let mut measured = Self::default();
        let end =
            sites.iter().map(|(_, c)| c.trace.first_step.saturating_add(c.trace.errors.len() as i64)).max();
        let first = end.unwrap_or(0) - 2 * TRACE_STEPS;
        for lead in 0..TRACE_LEADS_H.len() {
            // Per step and kind of plant: the sites' errors, and their presence, both times capacity.
            let mut steps = vec![[[Sum::default(); 2]; 2]; 2 * TRACE_STEPS as usize];
            for (site, Correction { trace, .. }) in sites {
                let known = || {
                    let errors =
                        (trace.first_step..).zip(&trace.errors).filter(|(_, errors)| errors[lead] != 0);
                    errors.map(|(step, errors)| (step, f64::from(errors[lead])))
                };
                let count = known().count() as f64;
                let mean = share(known().map(|(_, error)| error).sum(), count);
                let deviation = share(known().map(|(_, error)| (error - mean).powi(2)).sum(), count).sqrt();
                for (step, error) in known().filter(|(step, _)| *step >= first) {
                    let [errors, presence] = &mut steps[(step - first) as usize];
                    errors[usize::from(site.is_solar())]
                        .add(site.capacity_mw * share(error - mean, deviation));
                    presence[usize::from(site.is_solar())].add(site.capacity_mw);
                }
            }
            let results = [&mut measured.wind[lead], &mut measured.solar[lead], &mut measured.across[lead]];
            for (kind, result) in results.into_iter().enumerate() {
                let total = |part: usize| steps.iter().map(|step| pairs(&step[part])[kind]).sum::<f64>();
                let shared = steps.iter().filter(|step| pairs(&step[1])[kind] > 1e-9).count() as f64;
                let correlation = share(total(0), total(1)).clamp(-1.0, 1.0);
                *result += (correlation - *result) * shared / (shared + PRIOR_STEPS);
            }
        }
        measured
    }

    /// The spread of a sum, from those of its wind and solar parts.
    fn spread(&self, parts: &[Sum; 2], lead_h: f64) -> f64 {
        let far = (lead_h / TRACE_LEADS_H[1] as f64).clamp(0.0, 1.0).sqrt();
        let [wind, solar, across] = [self.wind, self.solar, self.across].map(|c| c[0] + far * (c[1] - c[0]));
        let [wind_pairs, solar_pairs, mixed_pairs] = pairs(parts);
        let own = parts[0].squares + parts[1].squares;
        // A negative mean correlation is too often chance to narrow a band by.
        (own + wind.max(0.0) * wind_pairs + solar.max(0.0) * solar_pairs + across.max(0.0) * mixed_pairs)
            .sqrt()
    }
}

#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    squares: f64,
}

impl Sum {
    fn add(&mut self, value: f64) {
        self.total += value;
        self.squares += value * value;
    }
}

/// The sums of products over all ordered pairs of different sites: both wind, both solar, and mixed.
fn pairs([wind, solar]: &[Sum; 2]) -> [f64; 3] {
    [wind.total.powi(2) - wind.squares, solar.total.powi(2) - solar.squares, 2.0 * wind.total * solar.total]
}

/// Sums vintages of one market and issue time, over the periods that all of them have.
///
/// The worst `basis`, the oldest weather and the oldest telemetry stand for the whole.
pub fn portfolio(members: &[(&Site, &Vintage)], correlation: &Correlation) -> Vintage {
    let issued_at = members.iter().map(|(_, vintage)| vintage.issued_at).max().unwrap_or_default();
    let first_rows = members.first().map_or(&[][..], |(_, vintage)| &vintage.rows);
    let rows = first_rows.iter().enumerate().filter_map(|(index, first)| {
        let mut sum = ForecastRow {
            mean_mw: 0.0,
            base_mw: 0.0,
            bias_mw: 0.0,
            persistence_mw: 0.0,
            available_mw: 0.0,
            ..*first
        };
        let (mut median_mw, mut distances) = (0.0, [[Sum::default(); 2]; 7]);
        for (site, vintage) in members {
            let is_same = |row: &&ForecastRow| row.period == first.period;
            let row =
                vintage.rows.get(index).filter(is_same).or_else(|| vintage.rows.iter().find(is_same))?;
            sum.mean_mw += row.mean_mw;
            sum.base_mw += row.base_mw;
            sum.bias_mw += row.bias_mw;
            sum.persistence_mw += row.persistence_mw;
            sum.available_mw += row.available_mw;
            sum.basis = sum.basis.max(row.basis);
            sum.nwp_init_at = sum.nwp_init_at.min(row.nwp_init_at);
            median_mw += row.quantiles_mw[3];
            for (distance, quantile_mw) in distances.iter_mut().zip(row.quantiles_mw) {
                distance[usize::from(site.is_solar())].add((quantile_mw - row.quantiles_mw[3]).abs());
            }
        }
        let lead_h = (first.period.start - issued_at).as_seconds_f64() / 3600.0;
        let spreads = distances.map(|parts| correlation.spread(&parts, lead_h));
        // As errors cancel, the sum loses its skew: its median moves to its mean.
        let undiversified: f64 = distances.as_flattened().iter().map(|part| part.total).sum();
        let kept = if undiversified > 0.0 { spreads.iter().sum::<f64>() / undiversified } else { 1.0 };
        let centre_mw = sum.mean_mw + kept * (median_mw - sum.mean_mw);
        sum.quantiles_mw = std::array::from_fn(|i| centre_mw + if i < 3 { -spreads[i] } else { spreads[i] });
        sum.quantiles_mw.sort_unstable_by(f64::total_cmp);
        sum.quantiles_mw = sum.quantiles_mw.map(|mw| mw.min(sum.available_mw).max(0.0));
        Some(sum)
    });
    let telemetry_through = members.iter().map(|(_, vintage)| vintage.telemetry_through).min().flatten();
    Vintage { issued_at, telemetry_through, rows: rows.collect() }
}
