//! How the errors of a portfolio's sites correlate: on average by kind of plant, and pair by pair for those that are
//! most alike. So a sum's variance takes time linear in the sites.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::mean_correlation::{Correlation, SumsByKind};
use crate::detailed_site::DetailedSite;
use crate::error_record::{ErrorRecord, RECORD_HOURS, Signal};
use crate::math::share;
use crate::nearest::nearest;

/// Each site is paired with the most alike of the nearest.
const PAIRS_EACH: usize = 12;
const CANDIDATES: usize = 40;
/// What is assumed counts for as much as this many independent errors.
const PRIOR_OBSERVATIONS: f64 = 10.0;
/// With no weather the error is the weather itself, and a day's error has lost the local noise. So before either is
/// measured, it is taken to be this much of the way from a far period's correlation to 1.
const NO_WEATHER_PRIOR: f64 = 0.4;
const DAY_PRIOR: f64 = 0.1;

/// The errors whose correlation is kept.
#[derive(Clone, Copy)]
pub(super) enum Scale {
    /// Of the next period, with fresh telemetry.
    Near,
    /// Of a period that only the weather tells about.
    Far,
    NoWeather,
    /// Of a day's energy.
    Day,
}

const SCALES: [Scale; 4] = [Scale::Near, Scale::Far, Scale::NoWeather, Scale::Day];

/// One value for each [`Scale`].
pub(super) type ByScale<T = f64> = [T; SCALES.len()];

impl Scale {
    fn signal(self, record: &ErrorRecord, day_offset_h: i64) -> Signal {
        match self {
            Self::Near => record.new_errors(),
            Self::Far => record.errors(),
            Self::NoWeather => record.anomalies(),
            Self::Day => record.daily_errors(day_offset_h),
        }
    }

    /// How many independent errors `steps` of its signal stand for.
    fn observations(self, steps: f64) -> f64 {
        match self {
            Self::Near | Self::Day => steps,
            Self::Far => steps / 4.0,
            Self::NoWeather => steps / 16.0,
        }
    }

    /// A season that their models have not seen puts sites of one region off in the same way, for weeks. No record
    /// shows that, so their correlation is raised by this share of `ρ(1 − ρ)`. Measured on ten wind farms' first year.
    fn seasonal_drift(self) -> f64 {
        match self {
            Self::Near => 0.0,
            Self::Far => 0.4,
            Self::NoWeather | Self::Day => 1.0,
        }
    }

    /// Between `assumed` and what was `measured` over `steps`.
    fn shrunk(self, assumed: f64, (measured, steps): (f64, f64)) -> f64 {
        let observations = self.observations(steps);
        assumed + (measured.clamp(-1.0, 1.0) - assumed) * observations / (observations + PRIOR_OBSERVATIONS)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependence {
    /// In the order of [`SumsByKind::pairs`].
    means: ByScale<[f64; 3]>,
    site_ids: Vec<String>,
    /// Two places in `site_ids`, and how far their correlation is above the mean.
    pairs: Vec<(usize, usize, ByScale<f32>)>,
}

impl From<Correlation> for Dependence {
    fn from(Correlation { wind, solar, across }: Correlation) -> Self {
        let raised = |by: f64| [wind[1] + by * (1.0 - wind[1]), solar[1] + by * (1.0 - solar[1]), across[1]];
        let means =
            [[wind[0], solar[0], across[0]], raised(0.0), raised(NO_WEATHER_PRIOR), raised(DAY_PRIOR)];
        Self { means, site_ids: Vec::new(), pairs: Vec::new() }
    }
}

impl Default for Dependence {
    fn default() -> Self {
        Correlation::default().into()
    }
}

impl Dependence {
    /// The fewer errors the sites share, the nearer it is to `assumed`.
    pub fn fit(sites: &[&DetailedSite], records: &[&ErrorRecord], assumed: Correlation) -> Self {
        let mut fitted = Self::from(assumed);
        fitted.site_ids = sites.iter().map(|site| site.id.clone()).collect();
        fitted.pairs = alike(sites, records).into_iter().map(|(a, b)| (a, b, ByScale::default())).collect();
        // Days run from midnight by the sun, so that none splits a solar day.
        let day_offset_h = sites.first().map_or(0, |site| (-site.longitude / 15.0).round() as i64);
        let unseen = share(records.iter().map(|record| record.unseen_seasons()).sum(), records.len() as f64);
        for scale in SCALES {
            let signals: Vec<_> = records.iter().map(|record| scale.signal(record, day_offset_h)).collect();
            fitted.fit_scale(scale, sites, &signals, unseen * scale.seasonal_drift());
        }
        fitted
    }

    fn fit_scale(&mut self, scale: Scale, sites: &[&DetailedSite], signals: &[Signal], drift: f64) {
        let raised = |(measured, steps): (f64, f64)| {
            (measured + drift * (measured * (1.0 - measured)).max(0.0), steps)
        };
        let means = &mut self.means[scale as usize];
        for (mean, measured) in means.iter_mut().zip(mean_correlations(sites, signals)) {
            *mean = scale.shrunk(*mean, raised(measured)).max(0.0);
        }
        let mut excess_by_kind = [0.0; 3];
        for (a, b, excess) in &mut self.pairs {
            let kind = sites[*a].kind() as usize;
            let above =
                scale.shrunk(means[kind], raised(signals[*a].correlation(&signals[*b], 0))) - means[kind];
            excess[scale as usize] = ((above * 1e3).round() / 1e3) as f32;
            excess_by_kind[kind] += 2.0 * above * sites[*a].capacity_mw * sites[*b].capacity_mw;
        }
        // The mean already holds what the pairs add.
        let mut capacities = SumsByKind::default();
        sites.iter().for_each(|site| capacities.add(site.kind(), site.capacity_mw));
        for ((mean, excess), weight) in means.iter_mut().zip(excess_by_kind).zip(capacities.pairs()) {
            *mean -= share(excess, weight);
        }
    }

    /// For sums over `sites`, which need not be those that it was fitted on.
    pub(super) fn among<'a>(&'a self, sites: &'a [&'a DetailedSite]) -> Among<'a> {
        let places: HashMap<_, _> =
            sites.iter().enumerate().map(|(place, site)| (&*site.id, place)).collect();
        let places: Vec<_> = self.site_ids.iter().map(|id| places.get(&**id).copied()).collect();
        let pair =
            |(a, b, excess): &'a (usize, usize, _)| Some(((*places.get(*a)?)?, (*places.get(*b)?)?, excess));
        Among { sites, means: &self.means, pairs: self.pairs.iter().filter_map(pair).collect() }
    }
}

/// A [`Dependence`] for one list of sites.
pub(super) struct Among<'a> {
    sites: &'a [&'a DetailedSite],
    means: &'a ByScale<[f64; 3]>,
    pairs: Vec<(usize, usize, &'a ByScale<f32>)>,
}

impl Among<'_> {
    /// Of the sum of errors with these standard `deviations`. `scales` says how much of them is of each scale.
    pub fn variance(&self, deviations: &[f64], scales: ByScale) -> f64 {
        let (mut plant, mut squares) = (SumsByKind::default(), 0.0);
        for (site, deviation) in self.sites.iter().zip(deviations) {
            squares += deviation * deviation;
            // A battery's errors are its own.
            if let Some(kind) = site.plant_kind() {
                plant.add(kind, *deviation);
            }
        }
        let mixed =
            |value: &dyn Fn(usize) -> f64| (0..scales.len()).map(|at| scales[at] * value(at)).sum::<f64>();
        let of_means: f64 =
            plant.pairs().iter().enumerate().map(|(kind, sum)| sum * mixed(&|at| self.means[at][kind])).sum();
        let mut of_pairs = ByScale::<f64>::default();
        for (a, b, excess) in &self.pairs {
            let product = 2.0 * deviations[*a] * deviations[*b];
            of_pairs.iter_mut().zip(*excess).for_each(|(sum, excess)| *sum += product * f64::from(*excess));
        }
        // A negative correlation is often chance, so it does not narrow a band.
        squares + (of_means + mixed(&|at| of_pairs[at])).max(0.0)
    }
}

/// The pairs of sites whose errors move most together, each with its lower index first.
fn alike(sites: &[&DetailedSite], records: &[&ErrorRecord]) -> BTreeSet<(usize, usize)> {
    let errors: Vec<_> = records.iter().map(|record| record.errors()).collect();
    let of_site = |a: usize| {
        let near = nearest(sites, a, CANDIDATES).into_iter();
        let mut rated: Vec<_> = near.map(|(_, b)| (errors[a].correlation(&errors[b], 0), b)).collect();
        rated.retain(|((_, hours), _)| *hours > 0.0);
        rated.sort_by(|one, other| other.0.0.total_cmp(&one.0.0));
        rated.into_iter().take(PAIRS_EACH).map(move |(_, b)| (a.min(b), a.max(b)))
    };
    (0..sites.len()).flat_map(of_site).collect()
}

/// In the order of [`SumsByKind::pairs`]: the mean over pairs by capacity, and the number of steps behind it.
fn mean_correlations(sites: &[&DetailedSite], signals: &[Signal]) -> [(f64, f64); 3] {
    // Sites are not all trained at once, so their records are compared over twice a record's length.
    let first = signals.iter().map(Signal::end).max().unwrap_or(0) - 2 * RECORD_HOURS;
    let mut errors = vec![SumsByKind::default(); 2 * RECORD_HOURS as usize];
    let mut capacities = errors.clone();
    for (site, signal) in sites.iter().zip(signals) {
        let scale = signal.root_mean_square();
        for (step, error) in signal.known().filter(|(step, _)| *step >= first) {
            errors[(step - first) as usize].add(site.kind(), site.capacity_mw * share(error, scale));
            capacities[(step - first) as usize].add(site.kind(), site.capacity_mw);
        }
    }
    std::array::from_fn(|kind| {
        let total = |steps: &[SumsByKind]| steps.iter().map(|step| step.pairs()[kind]).sum::<f64>();
        let shared_steps = capacities.iter().filter(|step| step.pairs()[kind] > 1e-9).count();
        (share(total(&errors), total(&capacities)), shared_steps as f64)
    })
}
