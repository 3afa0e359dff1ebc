"""A site's weather as it was known at any time, on its market's periods."""

import numpy as np
import pandas as pd
from dataset import HOUR, Times, Values

NOT_FIELDS = ["init_at", "available_at", "valid_at", "landed_at", "wind_height_m", "change_id"]
# These cover the step that ends at `valid_at`. Other fields are instants.
STEP_ENDINGS = ("_wm2", "_mm", "_cm")


class Source:
    """The runs of one weather model at one height. Each period has the newest run that covers it."""

    def __init__(self, rows: pd.DataFrame, origin: int, period: int) -> None:
        self.origin, self.period = origin, period
        rows = rows.sort_values(["available_at", "init_at", "valid_at", "landed_at"])
        rows = rows.drop_duplicates(["available_at", "init_at", "valid_at"], keep="last")
        fields = rows.select_dtypes("number").drop(columns=NOT_FIELDS, errors="ignore")
        fields = fields.dropna(axis="columns", how="all")
        for name in [name for name in fields.columns if "direction" in name]:
            angle = np.radians(fields.pop(name))
            fields[f"{name}_sin"], fields[f"{name}_cos"] = np.sin(angle), np.cos(angle)
        self.names = [*fields.columns, "run_age_hours"]

        valid, values = rows["valid_at"].to_numpy(), fields.to_numpy(np.float64)
        runs = rows[["available_at", "init_at"]].to_numpy()
        firsts = np.flatnonzero(np.r_[True, (runs[1:] != runs[:-1]).any(axis=1)])
        self.arrivals = runs[firsts, 0]
        parts = [
            self._on_periods(valid[first:past], values[first:past], runs[first, 1])
            for first, past in zip(firsts, [*firsts[1:], len(rows)], strict=True)
        ]
        # Sorted by period and then by run, one search finds the newest run of a period.
        keys = np.concatenate([slots * len(firsts) + run for run, (slots, _) in enumerate(parts)])
        order = np.argsort(keys)
        self.keys, self.values = keys[order], np.concatenate([part for _, part in parts])[order]

    def _on_periods(self, valid: Times, values: Values, init: int) -> tuple[Times, Values]:
        steps = np.diff(valid, prepend=valid[0] - (valid[1] - valid[0] if len(valid) > 1 else HOUR))
        first, last = (np.array([valid[0] - steps[0], valid[-1] - 1]) - self.origin) // self.period
        slots = np.arange(first, last + 1)
        middles = self.origin + (slots + 0.5) * self.period
        columns = np.full((len(slots), len(self.names)), np.nan)
        for index, column in enumerate(values.T):
            times = valid - steps / 2 if self.names[index].endswith(STEP_ENDINGS) else valid
            if (known := ~np.isnan(column)).any():
                columns[:, index] = np.interp(middles, times[known], column[known])
        columns[:, -1] = (middles - init) / HOUR
        return slots, columns

    def at(self, times: Times, known_at: Times, names: list[str]) -> Values:
        """A row for the period around each time, NaN where no run that was available covers it."""
        slots, runs = (times - self.origin) // self.period, len(self.arrivals)
        newest = np.searchsorted(self.arrivals, known_at, side="right") - 1
        found = np.searchsorted(self.keys, slots * runs + newest, side="right") - 1
        is_covered = (found >= 0) & (self.keys[found] // runs == slots)
        values = self.values[found[:, None], [self.names.index(name) for name in names]]
        return np.where(is_covered[:, None], values, np.nan)


def sources(rows: pd.DataFrame, origin: int, period: int) -> list[Source]:
    """`rows` are one site's of bronze/nwp, and a period starts at `origin`."""
    return [
        Source(part, origin, period) for _, part in rows.groupby(["model", "wind_height_m"], dropna=False)
    ]
