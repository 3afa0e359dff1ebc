"""The lakes that runs start from, built by Gatecast itself."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
from contenders import Gatecast
from fleet import WINDOW, Fleet

DAY = timedelta(days=1)
IMPORT_ROWS = 2_000_000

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
