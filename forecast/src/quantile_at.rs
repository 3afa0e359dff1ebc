//! Any level of a forecast's distribution, from the seven that are published.

use crate::quantiles::QUANTILES;

/// The logit is infinite at 0 and 1, so levels stay this far from both.
const LEAST_TAIL: f64 = 1e-9;

/// The power that export falls below with probability `level`, from 0 to 1.
///
/// `quantiles_mw` rise, and are at the levels of [`QUANTILES`]. Between and beyond them, power is linear in the
/// logit of the level. That gives exponential tails, which suit forecast errors better than a normal
/// distribution's. The result never falls as `level` rises, and lies from 0 to `available_mw`;
/// or from the lowest quantile, where a battery makes that negative.
pub fn quantile_at(quantiles_mw: &[f64; 7], available_mw: f64, level: f64) -> f64 {
    let logit = |level: f64| (level / (1.0 - level)).ln();
    let level = level.clamp(LEAST_TAIL, 1.0 - LEAST_TAIL);
    let upper = QUANTILES.partition_point(|published| *published < level).clamp(1, QUANTILES.len() - 1);
    let (low_mw, high_mw) = (quantiles_mw[upper - 1], quantiles_mw[upper]);
    let (low, high) = (logit(QUANTILES[upper - 1]), logit(QUANTILES[upper]));
    let along = (logit(level) - low) / (high - low);
    // Starting from the published value that was last passed keeps it exact, whatever the rounding.
    let power_mw = if along < 1.0 {
        (low_mw + along * (high_mw - low_mw)).min(high_mw)
    } else {
        high_mw + (along - 1.0) * (high_mw - low_mw)
    };
    power_mw.min(available_mw).max(quantiles_mw[0].min(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_exact_at_the_published_levels_never_falls_and_stays_within_what_is_available() {
        for quantiles_mw in
            [[0.1, 0.7, 2.3, 4.1, 7.7, 9.1, 9.9], [0.0, 0.0, 0.0, 0.3, 10.0, 10.0, 10.0], [3.3; 7]]
        {
            let at = |level| quantile_at(&quantiles_mw, 10.0, level);
            assert_eq!(QUANTILES.map(at), quantiles_mw);
            let all = Vec::from_iter((0..=1000).map(|step| at(f64::from(step) / 1000.0)));
            assert!(all.is_sorted() && all.iter().all(|mw| (0.0..=10.0).contains(mw)), "{all:?}");
        }
    }

    #[test]
    fn it_recovers_a_logistic_distribution_in_its_tails_too() {
        let logistic = |level: f64| 50.0 + 4.0 * (level / (1.0 - level)).ln();
        for level in [0.01, 0.07, 0.37, 0.8, 0.99] {
            assert!((quantile_at(&QUANTILES.map(logistic), 100.0, level) - logistic(level)).abs() < 1e-9);
        }
    }
}
