//! Corrects a site that has no fresh telemetry from its reference sites: live ones whose errors move with its own.
//!
//! Training keeps the correlations, and not a regression's weights. The regression is solved at each forecast, for
//! whichever references are live then.

use linfa_linalg::cholesky::SolveCInplace;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::baseline::{Baseline, floored};
use crate::correction::corrector::Estimate;
use crate::detailed_site::DetailedSite;
use crate::error_record::{ErrorRecord, HourError, Signal};
use crate::math::share;
use crate::nearest::nearest;
use crate::time::{HOUR_S, TELEMETRY_GRACE};

/// The best of the nearest are kept.
const MOST_REFERENCES: usize = 10;
const CANDIDATES: usize = 40;
/// Errors are related for lags of 0 hours up to this, at which the correction has faded out.
const LAGS: usize = 9;
const LEAST_SHARED_HOURS: f64 = 72.0;
/// This many hours of errors count as one independent observation.
const INDEPENDENT_H: f64 = 4.0;
/// A reference's correlation is at least this many standard errors from none.
const LEAST_SIGNIFICANCE: f64 = 2.0;
/// Added to each reference's variance, which keeps the weights of two near-copies small.
const RIDGE: f64 = 0.03;
const MOST_EXPLAINED: f64 = 0.9;
/// An error of the site's own lasts with this time constant, and until it has faded it tells more than others'.
const OWN_ERROR_H: f64 = 2.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Reference {
    site_id: String,
    /// The root mean square of its errors.
    scale: f32,
    /// With the site's error so many hours later.
    with_site: [f32; LAGS],
    /// With each reference before it in the list.
    with_earlier: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct References {
    /// The root mean square of the site's errors.
    scale: f32,
    /// Independent ones, of the reference that has fewest.
    observations: f32,
    /// The best first.
    sites: Vec<Reference>,
}

impl References {
    /// For `sites[index]`, from `sites` of its market and the `records` of each. `None` if no site that is
    /// normally live has errors that move with its own.
    pub fn fit(sites: &[&DetailedSite], records: &[&ErrorRecord], index: usize) -> Option<Self> {
        let own = records[index].errors();
        let is_live = |at: &usize| *at == index || sites[*at].telemetry_delay <= TELEMETRY_GRACE;
        let live: Vec<_> = (0..sites.len()).filter(is_live).collect();
        let live_sites: Vec<_> = live.iter().map(|at| sites[*at]).collect();
        let candidates = nearest(&live_sites, live.binary_search(&index).ok()?, CANDIDATES);
        let rate = |(_, at): (f64, usize)| {
            let errors = records[live[at]].errors();
            let (now, hours) = own.correlation(&errors, 0);
            // A site upwind has its errors first.
            let best = (1..=2).map(|lag| own.correlation(&errors, lag).0).fold(now, f64::max);
            let is_sure = best * (hours / INDEPENDENT_H).sqrt() >= LEAST_SIGNIFICANCE;
            (hours >= LEAST_SHARED_HOURS && is_sure).then_some((best, hours, live_sites[at], errors))
        };
        let mut chosen: Vec<(f64, f64, &DetailedSite, Signal)> =
            candidates.into_iter().filter_map(rate).collect();
        chosen.sort_by(|a, b| b.0.total_cmp(&a.0));
        chosen.truncate(MOST_REFERENCES);
        let hours = chosen.iter().map(|(_, hours, ..)| *hours).reduce(f64::min)?;
        let references = chosen.iter().enumerate().map(|(place, (_, _, site, errors))| Reference {
            site_id: site.id.clone(),
            scale: errors.root_mean_square() as f32,
            with_site: std::array::from_fn(|lag| own.correlation(errors, lag as i64).0 as f32),
            with_earlier: chosen[..place]
                .iter()
                .map(|other| errors.correlation(&other.3, 0).0 as f32)
                .collect(),
        });
        Some(Self {
            scale: own.root_mean_square() as f32,
            observations: (hours / INDEPENDENT_H) as f32,
            sites: references.collect(),
        })
    }

    /// Each reference's id and the correlation of its errors with the site's, the best first.
    pub fn sites(&self) -> impl Iterator<Item = (&str, f64)> {
        self.sites.iter().map(|site| (&*site.site_id, site.with_site[0].into()))
    }

    /// From the `latest` error of each site that has one. `None` if no reference has.
    pub fn guidance(&self, latest: impl Fn(&str) -> Option<HourError>) -> Option<Guidance> {
        let mut live: Vec<_> = self
            .sites
            .iter()
            .enumerate()
            .filter_map(|(at, site)| Some((at, latest(&site.site_id)?)))
            .collect();
        let newest = live.iter().map(|(_, hour)| hour.through).max()?;
        live.retain(|(_, hour)| newest - hour.through <= HOUR_S);
        let count = live.len();
        let mut between = Array2::from_shape_fn((count, count), |(row, column)| {
            let (earlier, later) = (live[row.min(column)].0, live[row.max(column)].0);
            self.sites[later].with_earlier.get(earlier).map_or(1.0 + RIDGE, |one| f64::from(*one))
        });
        let with_site = Array2::from_shape_fn((count, LAGS), |(row, lag)| {
            f64::from(self.sites[live[row].0].with_site[lag])
        });
        // Correlations over different hours can contradict one another, and then there is no solution.
        let weights = between.solvec_into(with_site.clone()).ok()?;

        let through = live.iter().map(|(_, hour)| hour.through).sum::<i64>() / count as i64;
        let mut guidance = Guidance { through, errors: [0.0; LAGS + 1], explained: [0.0; LAGS + 1] };
        for lag in 0..LAGS {
            let explained = weights.column(lag).dot(&with_site.column(lag));
            // So much would be explained by chance alone. Shrinking by it keeps weak references from doing harm.
            let by_chance = (count as f64 + 1.0) / f64::from(self.observations);
            let trust = share(explained - by_chance, explained).max(0.0);
            let errors = live.iter().map(|(at, hour)| share(hour.error, self.sites[*at].scale.into()));
            let error: f64 =
                weights.column(lag).iter().zip(errors).map(|(weight, error)| weight * error).sum();
            guidance.errors[lag] = trust * error * f64::from(self.scale);
            guidance.explained[lag] = (trust * trust * explained).min(MOST_EXPLAINED);
        }
        guidance.errors.iter().chain(&guidance.explained).all(|value| value.is_finite()).then_some(guidance)
    }
}

/// What a site's references say of its error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guidance {
    /// The end of their last hour, in Unix seconds.
    through: i64,
    /// By hours after that hour: the error in units of the expected one, and the share of its variance that it takes.
    errors: [f64; LAGS + 1],
    explained: [f64; LAGS + 1],
}

impl Guidance {
    /// For the interval whose `middle` is in Unix seconds. `own_lead_h` is how old the site's own telemetry is by then.
    pub(crate) fn apply(
        &self,
        estimate: Estimate,
        baseline: &Baseline,
        middle: i64,
        own_lead_h: f64,
    ) -> Estimate {
        let lag_h = ((middle - self.through) as f64 / HOUR_S as f64 + 0.5).max(0.0);
        if lag_h >= LAGS as f64 || baseline.clear <= 0.0 {
            return estimate;
        }
        let at_lag = |by_lag: &[f64; LAGS + 1]| {
            by_lag[lag_h as usize] + lag_h.fract() * (by_lag[lag_h as usize + 1] - by_lag[lag_h as usize])
        };
        let unknown = 1.0 - (-own_lead_h / OWN_ERROR_H).exp();
        let shift = unknown * at_lag(&self.errors) * floored(baseline.spread);
        let narrowing = (1.0 - unknown * unknown * at_lag(&self.explained)).sqrt();
        let mean = estimate.mean + shift;
        let quantiles = estimate.quantiles.map(|quantile| mean + narrowing * (quantile - estimate.mean));
        Estimate { mean, quantiles, persistence: estimate.persistence + shift, ..estimate }.clipped()
    }
}
