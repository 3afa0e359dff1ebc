"""A folder of data, and the sites that its config describes."""

import copy
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Times are seconds since 1970.
Times = NDArray[np.int64]
Values = NDArray[np.float64]
Stretch = tuple[int, int]
HOUR, DAY = 3600, 86400
STEP_KEY = ["site_id", "model", "init_at", "valid_at"]


class Unusable(Exception):
    """The data or the options cannot be scored. The message says why."""


def seconds(times: Any, errors: Literal["raise", "coerce"] = "raise") -> Times:
    parsed = pd.DatetimeIndex(pd.to_datetime(times, utc=True, format="ISO8601", errors=errors))
    return np.asarray(parsed.tz_localize(None).to_numpy("datetime64[s]"), np.int64)


def parse_time(text: object) -> int:
    try:
        return int(pd.to_datetime(str(text), utc=True, format="ISO8601").timestamp())
    except ValueError as error:
        raise Unusable(f"{text!r} is not a time such as 2026-03-01 or 2026-03-01T12:00:00Z") from error


def spell(time: int) -> str:
    return f"{np.datetime64(int(time), 's')}Z"


@dataclass(frozen=True)
class Site:
    id: str
    is_solar: bool
    latitude: float
    longitude: float
    period: int
    capacity_mw: float
    capacity_changes: list[tuple[int, float]]

    def capacity_at(self, times: Times) -> Values:
        capacity = np.full(len(times), self.capacity_mw, np.float64)
        for start, capacity_mw in sorted(self.capacity_changes):
            capacity[times >= start] = capacity_mw
        return capacity

    def sun_height(self, times: Times) -> Values:
        """The sine of the sun's elevation, to about a degree."""
        year = 2 * np.pi * (times / DAY % 365.2422) / 365.2422
        declination = np.radians(-23.44) * np.cos(year + 0.172)
        equation_of_time = 592 * np.sin(2 * (year - 1.377)) - 460 * np.sin(year - 0.052)
        hour_angle = 2 * np.pi * ((times + equation_of_time) % DAY / DAY - 0.5) + np.radians(self.longitude)
        latitude = np.radians(self.latitude)
        by_hour = np.cos(latitude) * np.cos(declination) * np.cos(hour_angle)
        return np.asarray(np.sin(latitude) * np.sin(declination) + by_hour)

    def is_dark(self, starts: Times) -> NDArray[np.bool_]:
        """Whether it is a solar site with the sun down at both ends of these periods."""
        highest = np.maximum(self.sun_height(starts), self.sun_height(starts + self.period))
        return np.logical_and(self.is_solar, highest <= 0)


class Dataset:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / "gatecast.toml"
        try:
            config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise Unusable(f"cannot read {path}: {error}") from error
        # Nothing else is kept, so that the user's own lake, broker and services are never touched.
        self.config = {key: config[key] for key in ("market", "site") if key in config}
        self.telemetry_files, self.weather_files = self._files("telemetry"), self._files("nwp")

    def _files(self, kind: str) -> list[Path]:
        files = sorted(
            path for ending in ("csv", "parquet") for path in self.folder.glob(f"*{kind}.{ending}")
        )
        if not files:
            raise Unusable(f"{self.folder} has no {kind}.csv or {kind}.parquet")
        return files

    def with_sites(self, sites: list[dict[str, Any]]) -> "Dataset":
        """With these tables as its config's `[[site]]`."""
        changed = copy.copy(self)
        changed.config = self.config | {"site": sites}
        return changed

    def sites(self) -> list[Site]:
        """Call this once Gatecast has accepted the config."""
        periods = {market["id"]: 60 * int(market["period_minutes"]) for market in self.config["market"]}
        return [
            Site(
                id=str(site["id"]),
                is_solar=site["kind"].strip().lower() == "solar",
                latitude=float(site["latitude"]),
                longitude=float(site["longitude"]),
                period=periods[site["market"]],
                capacity_mw=float(site["capacity_mw"]),
                capacity_changes=[
                    (parse_time(change["from"]), float(change["capacity_mw"]))
                    for change in site.get("capacity_change", [])
                ],
            )
            for site in self.config["site"]
        ]

    def extra_weather(self) -> pd.DataFrame | None:
        """The `extra_*` columns of the weather files, by STEP_KEY."""
        parts = []
        for path in self.weather_files:
            if path.suffix == ".csv":
                rows = pd.read_csv(
                    path, dtype=str, na_filter=False, on_bad_lines="skip", encoding_errors="replace"
                )
            else:
                rows = pd.read_parquet(path)
            extras = rows.filter(regex="^extra_").apply(pd.to_numeric, errors="coerce")
            if extras.empty:
                continue
            if not set(STEP_KEY) <= set(rows.columns):
                raise Unusable(f"{path} must be comma-separated, with the columns {', '.join(STEP_KEY)}")
            for name in STEP_KEY:
                # A row with a bad time was rejected at import, and matches nothing.
                extras[name] = (
                    seconds(rows[name], "coerce") if name.endswith("_at") else rows[name].astype(str)
                )
            parts.append(extras)
        return pd.concat(parts).groupby(STEP_KEY, as_index=False).last() if parts else None

    def window(self) -> tuple[int, int] | None:
        path = self.folder / "window.json"
        if not path.exists():
            return None
        try:
            window = json.loads(path.read_text(encoding="utf-8-sig"))
            return parse_time(window["from"]), parse_time(window["to"])
        except (OSError, ValueError, KeyError, TypeError, Unusable) as error:
            raise Unusable(f'{path} must hold {{"from": TIME, "to": TIME}}: {error}') from error
