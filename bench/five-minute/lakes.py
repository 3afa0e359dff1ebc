"""The lakes that runs start from, built by Gatecast itself."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
from contenders import Gatecast
from deltalake import DeltaTable, write_deltalake
from fleet import WEATHER_EVERY, WINDOW, Fleet

DAY = timedelta(days=1)
IMPORT_ROWS = 2_000_000
# As `train` writes them.
MODELS_PER_FILE = 16

Builder = Callable[[Gatecast, datetime], None]


def windows(after: datetime, through: datetime) -> Iterator[datetime]:
    """The end of each window."""
    return (after + WINDOW * count for count in range(1, (through - after) // WINDOW + 1))


def import_history(gatecast: Gatecast, start: datetime, end: datetime) -> None:
    gatecast.load("nwp", gatecast.fleet.weather(start, end))
    step = WINDOW * (IMPORT_ROWS // len(gatecast.fleet.assets()))
    while start < end:
        gatecast.load("telemetry", gatecast.fleet.history(start, min(start + step, end)))
        start += step


def live_through(gatecast: Gatecast, after: datetime, through: datetime) -> None:
    """A real run for each window, with the weather arriving when it is due."""
    for end in windows(after, through):
        gatecast.load("nwp", gatecast.fleet.weather(end, end))
        gatecast.deliver(gatecast.fleet.batches(end) + gatecast.fleet.heartbeats(end))
        gatecast.run(end)


def new(gatecast: Gatecast, now: datetime) -> None:
    """The day of history that the correction reads, and enough runs that their forecasts have been scored."""
    import_history(gatecast, now - DAY, now - 5 * WINDOW)
    live_through(gatecast, now - 5 * WINDOW, now)


def trained(gatecast: Gatecast, now: datetime) -> None:
    """A new lake in which every site has a fitted model."""
    import_history(gatecast, now - 30 * DAY, now - DAY)
    gatecast.call("train", "--now", (now - DAY).isoformat())
    new(gatecast, now)
    assert "physical" not in pl.read_parquet(gatecast.table("gold/forecast_latest"))["model_id"]


def share_models(gatecast: Gatecast, now: datetime) -> None:
    """Trains one site of each kind, and gives its model to every site of that kind."""
    with ExitStack() as cleanup:
        pair = Gatecast(replace(gatecast.fleet, sites=2), gatecast.folder / "pair", cleanup)
        import_history(pair, now - 30 * DAY, now)
        pair.call("train", "--now", now.isoformat())
        models = pl.read_parquet(pair.table("ops/models")).sort("subject_id")
    assert len(models) == 2
    site_ids = gatecast.fleet.site_ids
    for first in range(0, len(site_ids), MODELS_PER_FILE):
        ids = site_ids[first : first + MODELS_PER_FILE]
        rows = models[[index % 2 for index in range(len(ids))]].with_columns(subject_id=pl.Series(ids))
        write_deltalake(gatecast.lake / "ops/models", rows, mode="append")
    DeltaTable(gatecast.lake / "ops/models").create_checkpoint()


def large(gatecast: Gatecast, now: datetime) -> None:
    """Trained sites with the four days of weather that a base reads, a day of output, and a first run."""
    fleet = gatecast.fleet
    # Only for 1,000 sites or fewer, since the older runs cost a 5-minute run nothing and take long to build.
    weather_from = now - 4 * DAY if fleet.sites <= 1000 else now - WEATHER_EVERY + WINDOW
    gatecast.load("nwp", fleet.weather(weather_from, now))
    share_models(gatecast, now - DAY)
    gatecast.load("telemetry", fleet.metered_history(now - DAY, now))
    gatecast.run(now)


def busy(gatecast: Gatecast, now: datetime) -> None:
    """A large fleet's lake after a day of runs."""
    large(gatecast, now - DAY)
    live_through(gatecast, now - DAY, now)


def aged(gatecast: Gatecast, now: datetime) -> None:
    """A year of history, a day of runs, `maintain`, and the runs of another day but for its last hour."""
    maintained_at = now - DAY + timedelta(hours=1)
    import_history(gatecast, now - 365 * DAY, maintained_at - DAY)
    live_through(gatecast, maintained_at - DAY, maintained_at)
    gatecast.call("maintain")
    live_through(gatecast, maintained_at, now)


def built(work: Path, fleet: Fleet, builder: Builder, now: datetime) -> Path:
    """Builds the lake, unless `work` already has it."""
    lake = work / f"{builder.__name__}-lake-{fleet.sites}-{now:%Y%m%dT%H%M}"
    if not lake.exists():
        print(f"building {lake.name}", file=sys.stderr)
        with ExitStack() as cleanup:
            gatecast = Gatecast(fleet, work / "building", cleanup)
            builder(gatecast, now)
            gatecast.lake.rename(lake)
    return lake
