//! The mean correlation between sites' errors, by kind. A portfolio's [`super::dependence`] starts from it, and
//! [`portfolio`] sums plain vintages with nothing more.

use crate::correction::Correction;
use crate::correction::error_trace::{TRACE_LEADS_H, TRACE_STEPS};
use crate::math::share;
use crate::plant::kind::PlantKind;
use crate::quantiles::{MEDIAN, QUANTILES};
use crate::site::Site;
use crate::vintage::{ForecastRow, Vintage};

/// The default correlation counts for as much as this many shared errors.
const PRIOR_STEPS: f64 = 10.0;
/// Sites are not all trained at once, so their traces are compared over twice a trace's length.
const COMPARED_STEPS: i64 = 2 * TRACE_STEPS;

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
        let end_step = sites.iter().map(|(_, correction)| correction.trace.end_step()).max();
        let first_step = end_step.unwrap_or(0) - COMPARED_STEPS;
        for lead in 0..TRACE_LEADS_H.len() {
            // By step: the sites' standardised errors times capacity, and the capacity of those that have one.
            let mut errors = vec![SumsByKind::default(); COMPARED_STEPS as usize];
            let mut capacities = errors.clone();
            for (site, Correction { trace, .. }) in sites {
                let known = || trace.known(lead).map(|(_, error)| error);
                let count = known().count() as f64;
                let mean = share(known().sum(), count);
                let deviation = share(known().map(|error| (error - mean).powi(2)).sum(), count).sqrt();
                for (step, error) in trace.known(lead).filter(|(step, _)| *step >= first_step) {
                    let index = (step - first_step) as usize;
                    errors[index].add(site.kind(), site.capacity_mw * share(error - mean, deviation));
                    capacities[index].add(site.kind(), site.capacity_mw);
                }
            }
            let update = |correlation: &mut f64, pairs: fn(&SumsByKind) -> f64| {
                let shared_steps = capacities.iter().filter(|step| pairs(step) > 1e-9).count() as f64;
                let observed = share(errors.iter().map(pairs).sum(), capacities.iter().map(pairs).sum());
                *correlation +=
                    (observed.clamp(-1.0, 1.0) - *correlation) * shared_steps / (shared_steps + PRIOR_STEPS);
            };
            update(&mut measured.wind[lead], SumsByKind::wind_pairs);
            update(&mut measured.solar[lead], SumsByKind::solar_pairs);
            update(&mut measured.across[lead], SumsByKind::mixed_pairs);
        }
        measured
    }

    /// Adds the sites' spreads as standard deviations add.
    fn spread(&self, spreads: &SumsByKind, lead_h: f64) -> f64 {
        let along = (lead_h / TRACE_LEADS_H[1] as f64).clamp(0.0, 1.0).sqrt();
        // A negative mean correlation is often chance, so it does not narrow a band.
        let at_lead = |[near, far]: [f64; 2]| (near + along * (far - near)).max(0.0);
        let variance = spreads.wind.squares
            + spreads.solar.squares
            + at_lead(self.wind) * spreads.wind_pairs()
            + at_lead(self.solar) * spreads.solar_pairs()
            + at_lead(self.across) * spreads.mixed_pairs();
        variance.sqrt()
    }
}

#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    squares: f64,
}

/// Sums of one value for each site. They give the sum of products over all ordered pairs of different sites,
/// in time linear in the sites.
#[derive(Clone, Copy, Default)]
pub(super) struct SumsByKind {
    wind: Sum,
    solar: Sum,
}

impl SumsByKind {
    pub fn add(&mut self, kind: PlantKind, value: f64) {
        let sum = match kind {
            PlantKind::Wind => &mut self.wind,
            PlantKind::Solar => &mut self.solar,
        };
        sum.total += value;
        sum.squares += value * value;
    }

    /// Of two wind sites, of two solar ones, and of one of each. So a kind's place is that of its own pairs.
    pub fn pairs(&self) -> [f64; 3] {
        [self.wind_pairs(), self.solar_pairs(), self.mixed_pairs()]
    }

    fn wind_pairs(&self) -> f64 {
        self.wind.total.powi(2) - self.wind.squares
    }

    fn solar_pairs(&self) -> f64 {
        self.solar.total.powi(2) - self.solar.squares
    }

    fn mixed_pairs(&self) -> f64 {
        2.0 * self.wind.total * self.solar.total
    }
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
        let (mut median_mw, mut distances) = (0.0, [SumsByKind::default(); QUANTILES.len()]);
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
            median_mw += row.quantiles_mw[MEDIAN];
            for (distance, quantile_mw) in distances.iter_mut().zip(row.quantiles_mw) {
                distance.add(site.kind(), (quantile_mw - row.quantiles_mw[MEDIAN]).abs());
            }
        }
        let lead_h = (first.period.start - issued_at).as_seconds_f64() / 3600.0;
        let spreads = distances.map(|parts| correlation.spread(&parts, lead_h));
        // As errors cancel, the sum loses its skew: its median moves to its mean.
        let undiversified: f64 = distances.iter().flat_map(|d| [d.wind.total, d.solar.total]).sum();
        let kept = if undiversified > 0.0 { spreads.iter().sum::<f64>() / undiversified } else { 1.0 };
        let centre_mw = sum.mean_mw + kept * (median_mw - sum.mean_mw);
        sum.quantiles_mw =
            std::array::from_fn(|i| centre_mw + if i < MEDIAN { -spreads[i] } else { spreads[i] });
        sum.quantiles_mw.sort_unstable_by(f64::total_cmp);
        sum.quantiles_mw = sum.quantiles_mw.map(|mw| mw.min(sum.available_mw).max(0.0));
        Some(sum)
    });
    let telemetry_through = members.iter().map(|(_, vintage)| vintage.telemetry_through).min().flatten();
    Vintage { issued_at, telemetry_through, rows: rows.collect() }
}
