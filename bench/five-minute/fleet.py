"""A made-up fleet, half wind and half solar: its config, history, weather and gateway messages."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import batches
import method
import numpy as np
import polars as pl
from numpy.typing import NDArray

ASSETS = 20
ASSET_KW = 2000.0
SIGNALS = [*method.SIGNALS, "reactive_kvar"]
WINDOW = timedelta(minutes=5)
WEATHER_EVERY = timedelta(hours=6)

Message = tuple[str, bytes]


def sunshine(seconds: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.maximum(0.0, np.cos((seconds / 3600 - 11) * np.pi / 12) + 0.2) / 1.2)


def breeze(site: NDArray[Any], seconds: NDArray[Any]) -> NDArray[Any]:
    """From 0.15 to 0.85. It stands for the wind, and for how clear the sky is."""
    return np.asarray(0.5 + 0.25 * np.sin(seconds / 25_000 + site) + 0.1 * np.sin(seconds / 3_100 + 2 * site))


def power_kw(site: NDArray[Any], seconds: NDArray[Any], noise: NDArray[Any]) -> NDArray[Any]:
    share = np.where(site % 2, sunshine(seconds) * (0.4 + 0.6 * breeze(site, seconds)), breeze(site, seconds))
    return np.asarray(np.round(ASSET_KW * share * (0.9 + 0.2 * noise), 3))


def times(seconds: NDArray[Any]) -> pl.Series:
    return pl.Series(seconds.astype(np.int64) * 1_000_000).cast(pl.Datetime("us", "UTC"))


@dataclass(frozen=True)
class Fleet:
    sites: int
    weather_models: int = 1
    weather_hours: int = 48
    # Raises the limits of a micro-batch, which are made for about 2,000 sites.
    is_unlimited: bool = False

    @property
    def site_ids(self) -> list[str]:
        return [f"site-{site:04}" for site in range(self.sites)]

    @staticmethod
    def asset_ids(site_id: str) -> list[str]:
        return [f"{site_id}-{asset:02}" for asset in range(ASSETS)]

    def write_config(self, folder: Path, port: int) -> None:
        text = f'[lake]\nuri = "lake"\n[broker]\nurl = "mqtt://127.0.0.1:{port}"\n'
        if self.is_unlimited:
            text += "[run]\nmax_batches = 50000\nmax_rows = 4000000\n"
        text += f'[[market]]\nid = "de"\ntimezone = "{method.TIMEZONE}"\nperiod_minutes = 15\n'
        for site, site_id in enumerate(self.site_ids):
            kind = '"solar"\ntilt_deg = 25.0\nazimuth_deg = 180.0' if site % 2 else '"wind"'
            assets = ", ".join(f'{{ id = "{asset_id}" }}' for asset_id in self.asset_ids(site_id))
            text += f'[[site]]\nid = "{site_id}"\nkind = {kind}\nmarket = "de"\n'
            text += f"latitude = {48 + site % 60 / 10}\n"
            text += f"longitude = 13.0\ncapacity_mw = {ASSETS * ASSET_KW / 1000}\nasset = [{assets}]\n"
        (folder / "gatecast.toml").write_text(text)

    def assets(self) -> pl.DataFrame:
        """The config as a table, which is how the peers get it."""
        rows = [
            (asset, site, ASSET_KW, ASSETS * ASSET_KW / 1000)
            for site in self.site_ids
            for asset in self.asset_ids(site)
        ]
        return pl.DataFrame(rows, ["asset_id", "site_id", "capacity_kw", "capacity_mw"], orient="row")

    def history(self, start: datetime, end: datetime) -> pl.DataFrame:
        """Each asset's 5-minute power, as an import file."""
        starts = np.arange(int(start.timestamp()), int(end.timestamp()), WINDOW.seconds)
        seconds, asset = (
            grid.ravel() for grid in np.meshgrid(starts, np.arange(self.sites * ASSETS), indexing="ij")
        )
        noise = np.random.default_rng(starts[0]).random(len(asset))
        return pl.DataFrame(
            {
                "asset_id": self.assets()["asset_id"].gather(asset),
                "interval_start": times(seconds),
                "interval_end": times(seconds + WINDOW.seconds),
                "power_kw": power_kw(asset // ASSETS, seconds, noise),
            }
        )

    def metered_history(self, start: datetime, end: datetime) -> pl.DataFrame:
        """Each site's 5-minute total, which gives a run the same to read as its assets' history would."""
        starts = np.arange(int(start.timestamp()), int(end.timestamp()), WINDOW.seconds)
        seconds, site = (grid.ravel() for grid in np.meshgrid(starts, np.arange(self.sites), indexing="ij"))
        noise = np.random.default_rng(starts[0]).random(len(site))
        return pl.DataFrame(
            {
                "asset_id": pl.Series(self.site_ids).gather(site),
                "interval_start": times(seconds),
                "interval_end": times(seconds + WINDOW.seconds),
                "power_kw": ASSETS * power_kw(site, seconds, noise),
            }
        )

    def weather(self, start: datetime, end: datetime) -> pl.DataFrame:
        """The weather runs that become available from `start` to `end` inclusive, as an import file."""
        every = WEATHER_EVERY.seconds
        arrivals = np.arange(-(-int(start.timestamp()) // every) * every, int(end.timestamp()) + 1, every)
        return self.weather_at(list(arrivals))

    def weather_at(self, arrivals: list[int]) -> pl.DataFrame:
        """A run of every model for each of these times, in seconds since 1970."""
        # A run in the hour after the weather arrives still has all its hours ahead of it.
        steps = np.arange(-1, self.weather_hours + 2)
        axes = np.array(arrivals, np.int64), np.arange(self.weather_models), np.arange(self.sites), steps
        available, model, site, hours = (grid.ravel() for grid in np.meshgrid(*axes, indexing="ij"))
        valid = available + 3600 * hours
        # Several models each have errors of their own, which differ from one run to the next.
        error = 0.1 * np.sin(valid / 9000 + available / 7000 + model + site) * (self.weather_models > 1)
        return pl.DataFrame(
            {
                "site_id": pl.Series(self.site_ids).gather(site),
                "model": pl.Series([f"made-up-{one}" for one in range(self.weather_models)]).gather(model),
                "init_at": times(available - 4 * 3600),
                "available_at": times(available),
                "valid_at": times(valid),
                "wind_speed_ms": 4 + 8 * (breeze(site, valid) + error),
                "wind_height_m": 100.0,
                "ghi_wm2": 700 * sunshine(valid - 1800) * (0.4 + 0.6 * (breeze(site, valid) + error)),
                "temperature_c": 15.0,
            }
        )

    def batches(self, end: datetime) -> list[Message]:
        """One window of each site. Of the power readings 1% are missing, 1% partial and 0.5% impossible."""
        seconds = int((end - WINDOW).timestamp())
        random = np.random.default_rng(seconds)
        shape = (self.sites, ASSETS, len(SIGNALS))
        means = random.random(shape) * [1, 4, 40, 200, 2, 0, 0, 100] + [0, 6, 200, 400, 15, 1, ASSET_KW, -50]
        means[..., 0] = power_kw(np.arange(self.sites)[:, None], np.array(seconds), means[..., 0])
        luck, coverage = random.random(shape[:2]), np.ones(shape)
        means[..., 0] = np.select([luck < 0.01, luck > 0.995], [np.nan, 99_999], means[..., 0])
        coverage[..., 0] = np.select([luck < 0.01, luck < 0.02], [0, 0.6], 1)
        swing = 0.1 * np.abs(means) * random.random((3, *shape)) * [1, 1, 1, 1, 1, 0, 0, 1]
        values = np.stack(
            [means, means - swing[0], means + swing[1], means + swing[1] * 0.5 - swing[0] * 0.5]
        )
        assets, signals = np.divmod(np.arange(ASSETS * len(SIGNALS)), len(SIGNALS))
        window = (seconds // WINDOW.seconds, seconds * 1_000_000, int(end.timestamp()) * 1_000_000)
        messages = []
        for site, site_id in enumerate(self.site_ids):
            covered = coverage[site].ravel()
            quality = np.where(covered < 1, batches.QUALITIES.index("comm_lost"), 0)
            columns = (assets, signals + ASSETS, covered, quality, values[:, site].reshape(4, -1))
            batch = batches.Batch(site_id, 1, *window, False, self.asset_ids(site_id) + SIGNALS, *columns)
            messages.append((f"gatecast/v1/batch/{site_id}", batches.encode(batch)))
        return messages

    def heartbeats(self, end: datetime) -> list[Message]:
        at = end.isoformat()
        device = {"name": "scada", "last_good_read_at": at, "error": None, "points": 160, "good_points": 160}
        spool = {"batches": 1, "bytes": 2000, "max_bytes": 1 << 30, "days_of_room": 900.0}
        beat = {"version": 1, "sent_at": at, "started_at": at, "release": "0.1.0", "clock": "synchronized"}
        beat |= {"spool": spool, "last_receipt_at": at, "devices": [device]}
        return [
            (f"gatecast/v1/heartbeat/{site_id}", json.dumps(beat | {"gateway_id": site_id}).encode())
            for site_id in self.site_ids
        ]
