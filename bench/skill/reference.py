"""The LightGBM reference, for one site.

1. Boosted trees turn weather into power.
2. A linear model for each range of leads blends that with recent output.
3. Boosted trees for each quantile predict the error that is left.

Steps 2 and 3 learn from what step 1 predicts for stretches of time that it did not see.
"""

from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
from dataset import DAY, HOUR, Site, Times, Unusable, Values, spell
from features import RECENT_HOURS, Output, Weather
from scoring import QUANTILES

TRAINING_ROWS = 30_000
LEAST_PERIODS = 100
FOLDS = 4
# The linear models' ranges of lead start at these.
LEADS_HOURS = np.array([0, 0.2, 0.4, 0.9, 1.9, 2.9, 4.9, 7.9, 11.9, 23.9])
RIDGE = 0.01
# Keeps the ratio of output to its forecast tame where both are near zero.
RATIO_FLOOR = 0.05
TREES = 150
SETTINGS = {
    "learning_rate": 0.05,
    "num_leaves": 15,
    "max_bin": 127,
    "feature_fraction": 0.6,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    # Random thresholds overfit less, which keeps the bands from being too narrow.
    "extra_trees": True,
    "num_threads": 1,
    "seed": 0,
    "verbose": -1,
}


def boost(features: Values, target: Values, leaf_rows: int, **objective: str | float) -> lightgbm.Booster:
    settings = SETTINGS | {"min_data_in_leaf": leaf_rows} | objective
    return lightgbm.train(settings, lightgbm.Dataset(features, target), TREES)


def predict(model: lightgbm.Booster, features: Values) -> Values:
    return np.asarray(model.predict(features, num_threads=1), np.float64)


@dataclass(frozen=True)
class Reference:
    site: Site
    weather: Weather
    # None forecasts each day at its midnight, from the weather alone.
    output: Output | None
    # The periods that may be learned from: `delivery_start` and `share`.
    outcomes: pd.DataFrame
    horizon: int

    def forecast(self, trained_at: int, starts: Times, issues: Times) -> Values:
        """The quantiles of each period and issue time, from a model of what was known at `trained_at`."""
        past_starts, past_issues, target, leaf_rows = self._samples(trained_at)
        starts, issues = np.r_[past_starts, starts], np.r_[past_issues, issues]
        past = np.arange(len(starts)) < len(target)

        weather = self.weather.features(starts, issues)
        views = [weather]
        if self.output:
            views.append(self.weather.features(self._last_starts(self.output, starts, issues), issues))
        base, *base_of_last = self._from_weather(views, target, leaf_rows)

        point, columns = base, [weather, base, (starts - issues) / HOUR]
        if self.output:
            recent = self.output.features(issues)
            point = self._blend(base, base_of_last[0], recent, starts - issues, target)
            columns += [point, recent, recent[:, 0] - base_of_last[0], recent[:, 0] - base]
        features, error = np.column_stack(columns), target - point[past]
        models = (
            boost(features[past], error, 3 * leaf_rows, objective="quantile", alpha=q) for q in QUANTILES
        )
        quantiles = np.column_stack([point[~past] + predict(model, features[~past]) for model in models])
        quantiles[self.site.is_dark(starts[~past])] = 0
        return np.clip(np.sort(quantiles, axis=1), 0, 1)

    def _samples(self, trained_at: int) -> tuple[Times, Times, Values, int]:
        """Period starts in order, issue times, outcomes, and how many rows a leaf must hold."""
        starts, shares = self.outcomes["delivery_start"].to_numpy(), self.outcomes["share"].to_numpy()
        usable = np.flatnonzero((starts + self.site.period <= trained_at) & ~self.site.is_dark(starts))
        if len(usable) < LEAST_PERIODS:
            raise Unusable(
                f"site {self.site.id} has {len(usable)} measured periods before {spell(trained_at)}, "
                f"and the reference needs {LEAST_PERIODS}: give a later --from"
            )
        if not self.output:
            return starts[usable], starts[usable] // DAY * DAY, shares[usable], 20
        random, leads = np.random.default_rng(0), max(self.horizon // self.site.period, 1)
        drawn = np.sort(random.choice(usable, min(TRAINING_ROWS, len(usable) * leads)))
        # Short leads differ most from each other, so more are drawn.
        lead = (leads * random.random(len(drawn)) ** 2).astype(np.int64) * self.site.period
        # A period that is drawn many times is still one outcome.
        leaf_rows = 20 * max(1, round(len(drawn) / len(usable)))
        return starts[drawn], starts[drawn] - lead, shares[drawn], leaf_rows

    def _last_starts(self, output: Output, starts: Times, issues: Times) -> Times:
        """The start of the period that holds the newest reading."""
        behind = starts - output.ends[np.maximum(output.newest(issues), 0)]
        return np.asarray(starts - (np.maximum(behind, 0) // self.site.period + 1) * self.site.period)

    def _from_weather(self, views: list[Values], target: Values, leaf_rows: int) -> list[Values]:
        """Power for each view's rows. The first rows are for training, and get it from the other folds."""
        count = len(target)
        # Several stretches a fold, so that every model sees every season.
        folds = np.r_[np.arange(count) * 3 * FOLDS // count % FOLDS, np.full(len(views[0]) - count, -1)]
        powers = [np.zeros(len(view)) for view in views]
        for fold in range(FOLDS):
            seen = folds[:count] != fold
            model = boost(views[0][:count][seen], target[seen], leaf_rows, objective="l2")
            for view, power in zip(views, powers, strict=True):
                power[folds == fold] = predict(model, view[folds == fold])
                power[count:] += predict(model, view[count:]) / FOLDS
        return [np.clip(power, 0, 1) for power in powers]

    def _blend(
        self, base: Values, base_of_last: Values, recent: Values, leads: Times, target: Values
    ) -> Values:
        # Readings from before a gap say little.
        is_fresh = recent[:, -1] <= 2
        scaled = base * (np.maximum(recent[:, 0], 0) + RATIO_FLOOR) / (base_of_last + RATIO_FLOOR)
        terms = np.column_stack(
            [base, base_of_last, np.minimum(scaled, 1), recent[:, : 2 + len(RECENT_HOURS)]]
        )
        terms = np.where(is_fresh[:, None], terms, 0)
        ranges, point = np.searchsorted(LEADS_HOURS * HOUR, leads, side="right"), base.copy()
        for rows in (np.flatnonzero(ranges == one) for one in np.unique(ranges)):
            past = rows[rows < len(target)]
            gram = terms[past].T @ terms[past] + RIDGE * np.eye(terms.shape[1])
            point[rows] += terms[rows] @ np.linalg.solve(gram, terms[past].T @ (target[past] - base[past]))
        return np.clip(point, 0, 1)
