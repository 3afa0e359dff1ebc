"""Scores of quantile forecasts. Power is a share of capacity, and scores are percentages."""

import numpy as np
from dataset import Values

QUANTILES = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
NAMES = [f"q{round(100 * level):02}" for level in QUANTILES]
QUANTILE_COLUMNS = [f"{name}_mw" for name in NAMES]
PERCENTILES = np.arange(1, 100) / 100
# As in `gatecast backtest`: idle plant draws a little power, and a band stops at zero.
BAND_SLACK = 0.005


def at_levels(quantiles: Values, most: Values, levels: Values) -> Values:
    """As `gatecast export` gives them: linear in the logit of the level, from zero to `most`."""
    known, wanted = (np.log(level / (1 - level)) for level in (QUANTILES, levels))
    upper = np.clip(np.searchsorted(known, wanted), 1, len(known) - 1)
    along = (wanted - known[upper - 1]) / (known[upper] - known[upper - 1])
    values = quantiles[:, upper - 1] * (1 - along) + quantiles[:, upper] * along
    return np.asarray(np.clip(values, 0, np.maximum(most, quantiles[:, -1])[:, None]))


def of_point(outcomes: Values, point: Values) -> dict[str, float]:
    """With every quantile at the point, the pinball loss is half the absolute error."""
    mae = 100 * float(np.abs(outcomes - point).mean())
    return {"pinball": mae / 2, "mae": mae}


def pinball(outcomes: Values, quantiles: Values, most: Values, levels: Values) -> Values:
    """Of each forecast, as the mean over the levels."""
    errors = outcomes[:, None] - at_levels(quantiles, most, levels)
    return np.asarray(np.maximum(levels * errors, (levels - 1) * errors).mean(axis=1))


def of_quantiles(outcomes: Values, quantiles: Values, most: Values, levels: Values) -> dict[str, float]:
    q10, q50, q90 = (quantiles[:, NAMES.index(name)] for name in ("q10", "q50", "q90"))
    shares = {
        "pinball": pinball(outcomes, quantiles, most, levels).mean(),
        "mae": np.abs(outcomes - q50).mean(),
        "q10_q90": ((q10 - BAND_SLACK <= outcomes) & (outcomes <= q90 + BAND_SLACK)).mean(),
    }
    for name, values in zip(NAMES, quantiles.T, strict=True):
        shares[f"below_{name}"] = (np.maximum(outcomes, 0) < values).mean()
    return {name: 100 * float(share) for name, share in shares.items()}
