//! The quantiles of a mixture of distributions, each of which is known by its own quantiles.

use crate::quantiles::{QUANTILES, Quantiles};

/// Values at the levels 0, [`QUANTILES`] and 1, with straight lines between them.
pub(crate) type Knots = [f64; QUANTILES.len() + 2];

/// The level of each of [`Knots`].
pub(crate) fn level(knot: usize) -> f64 {
    knot.checked_sub(1).map_or(0.0, |index| QUANTILES.get(index).copied().unwrap_or(1.0))
}

/// Quantiles from 0 to 1, with the outermost steps carried on to the ends.
pub(super) fn knots(quantiles: &Quantiles) -> Knots {
    let [q05, q10, q25, q50, q75, q90, q95] = *quantiles;
    [(2.0 * q05 - q10).max(0.0), q05, q10, q25, q50, q75, q90, q95, (2.0 * q95 - q90).min(1.0)]
}

/// `parts` are each distribution's chance, and its knots in order. The chances add up to 1.
pub(super) fn quantiles(parts: &[(f64, Knots)]) -> Quantiles {
    // The chance of less than `value`, or also of `value` itself.
    let chance_below = |value: f64, is_included: bool| {
        let of_part = |(chance, knots): &(f64, Knots)| {
            let next = knots.partition_point(|knot| *knot < value || (is_included && *knot == value));
            let Some((from, to)) = next.checked_sub(1).map(|last| knots[last]).zip(knots.get(next)) else {
                return if next == 0 { 0.0 } else { *chance };
            };
            chance * (level(next - 1) + (level(next) - level(next - 1)) * (value - from) / (to - from))
        };
        parts.iter().map(of_part).sum::<f64>()
    };
    let mut values: Vec<_> = parts.iter().flat_map(|(_, knots)| *knots).collect();
    values.sort_unstable_by(f64::total_cmp);
    values.dedup();
    let at_most: Vec<_> = values.iter().map(|value| chance_below(*value, true)).collect();
    QUANTILES.map(|level| {
        let next = at_most.partition_point(|chance| *chance < level).min(values.len() - 1);
        let less = chance_below(values[next], false);
        if next == 0 || less <= level {
            return values[next];
        }
        let along = (level - at_most[next - 1]) / (less - at_most[next - 1]);
        (values[next - 1] + along * (values[next] - values[next - 1])).min(values[next])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chance_of_nothing_takes_the_low_quantiles_and_moves_the_rest_down() {
        let uniform = knots(&QUANTILES);
        let mixed = quantiles(&[(0.3, [0.0; 9]), (0.7, uniform)]);
        for (quantile, level) in mixed.into_iter().zip(QUANTILES) {
            assert!((quantile - ((level - 0.3) / 0.7).max(0.0)).abs() < 1e-12, "{mixed:?}");
        }
        let halved = quantiles(&[(0.5, uniform.map(|value| value / 2.0)), (0.5, uniform)]);
        assert!((halved[3] - 1.0 / 3.0).abs() < 1e-12 && (halved[5] - 0.8).abs() < 1e-12, "{halved:?}");
    }
}
