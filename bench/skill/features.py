"""What the reference knows of a site at the time of issue. Power is a share of capacity."""

import numpy as np
import pandas as pd
from dataset import DAY, HOUR, Site, Times, Values
from weather import Source

OFFSETS_HOURS = [-6, -3, -2, -1, 1, 2, 3, 6]
RECENT_HOURS = [1, 3, 8, 24]


class Weather:
    def __init__(self, site: Site, own: list[Source], neighbours: list[Source]) -> None:
        self.site, self.own, self.neighbours = site, own, neighbours
        self.driver = "ghi_wm2" if site.is_solar else "wind_speed_ms"

    def features(self, starts: Times, issues: Times) -> Values:
        """Every field, the main one over the hours around and at other sites, and the time of day."""
        middles = starts + self.site.period // 2
        columns = [middles % DAY / HOUR, self.site.sun_height(middles)]
        for source in self.own:
            columns.extend(source.at(starts, issues, source.names).T)
            if self.driver in source.names:
                now, *around = (self._main(source, starts + h * HOUR, issues) for h in [0, *OFFSETS_HOURS])
                filled = np.where(np.isnan(around), now, around)
                columns += [
                    *around,
                    filled[1:-1].mean(axis=0),
                    filled[1:-1].std(axis=0),
                    filled[3:5].mean(axis=0),
                ]
                if self.site.is_solar:
                    columns.append(now / np.maximum(self.site.sun_height(middles), 0.1))
        columns += [self._main(one, starts, issues) for one in self.neighbours if self.driver in one.names]
        return np.column_stack(columns)

    def _main(self, source: Source, times: Times, issues: Times) -> Values:
        return source.at(times, issues, [self.driver])[:, 0]


class Output:
    """The site's measured intervals, from its rows of silver/site_output."""

    def __init__(self, site: Site, rows: pd.DataFrame) -> None:
        rows = rows.dropna(subset="power_mw").sort_values("interval_end")
        self.ends: Times = rows["interval_end"].to_numpy()
        self.known_at: Times = np.maximum.accumulate(rows["known_at"].to_numpy())
        self.shares: Values = rows["power_mw"].to_numpy() / site.capacity_at(self.ends - 1)

    def newest(self, issues: Times) -> Times:
        """The index of the last interval that was known. One before them all gets -1."""
        return np.searchsorted(self.known_at, issues, side="right") - 1

    def features(self, issues: Times) -> Values:
        """The last two readings, then means over RECENT_HOURS, how much it moved in those, and its age."""
        last = self.newest(issues)
        firsts = [np.searchsorted(self.ends, self.ends[last] - h * HOUR, side="right") for h in RECENT_HOURS]
        columns = [self.shares[last], self.shares[np.maximum(last - 1, 0)]]
        for series in (self.shares, np.abs(np.diff(self.shares, prepend=self.shares[0]))):
            sums = np.r_[0, np.cumsum(series)]
            columns += [(sums[last + 1] - sums[first]) / np.maximum(last + 1 - first, 1) for first in firsts]
        columns.append((issues - self.ends[last]) / HOUR)
        return np.where(last[:, None] >= 0, np.column_stack(columns), np.nan)
