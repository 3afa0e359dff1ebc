"""The cases that large fleets run: trained sites, three weather models and 72 hours, at their worst."""

import os
import statistics
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import lakes
import polars as pl
from contenders import Gatecast
from fleet import WINDOW, Fleet
from parts import Figures

NOON = datetime(2026, 6, 17, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)
PAIRS = 4
# A day of real runs is built for this many sites.
BUSY_SITES = 100


def large(sites: int) -> Fleet:
    return Fleet(sites, weather_models=3, weather_hours=72)


def started(work: Path, cleanup: ExitStack, fleet: Fleet, builder: lakes.Builder, now: datetime) -> Gatecast:
    gatecast = Gatecast(fleet, work / f"gatecast-{fleet.sites}", cleanup)
    gatecast.start_from(lakes.built(work, fleet, builder, now))
    return gatecast


def timed_run(gatecast: Gatecast, end: datetime) -> tuple[float, float]:
    """The seconds of the whole process, and those from the run's start to its gold commit."""
    gatecast.deliver(gatecast.fleet.batches(end) + gatecast.fleet.heartbeats(end))
    os.sync()
    gatecast.run(end)
    run = pl.read_parquet(gatecast.table("ops/runs")).sort("started_at").row(-1, named=True)
    return gatecast.seconds[-1], (run["gold_committed_at"] - run["started_at"]).total_seconds()


def headline(work: Path, cleanup: ExitStack) -> Figures:
    """Ordinary runs take turns with runs that follow a new run of all three models."""
    gatecast = started(work, cleanup, large(1000), lakes.large, NOON)
    ordinary, after_weather, import_seconds = [], [], []
    ends = lakes.windows(NOON, NOON + HOUR)
    timed_run(gatecast, next(ends))
    for _ in range(PAIRS):
        ordinary.append(timed_run(gatecast, next(ends)))
        end, start = next(ends), time.perf_counter()
        gatecast.load("nwp", gatecast.fleet.weather_at([int(end.timestamp())]))
        import_seconds.append(time.perf_counter() - start)
        after_weather.append(timed_run(gatecast, end))
        used = pl.read_parquet(gatecast.table("gold/forecast_latest"), columns=["nwp_init_at", "model_id"])
        assert used["nwp_init_at"].max() == end - 4 * HOUR and "physical" not in used["model_id"]
    peaks = {"ordinary": gatecast.peak_mib}

    # The other kinds of run: the one that scores, and one that must make every site's base itself.
    gatecast.peak_mib = 0
    timed_run(gatecast, NOON + HOUR)
    peaks["scoring"], gatecast.peak_mib = gatecast.peak_mib, 0
    config = gatecast.folder / "gatecast.toml"
    config.write_text(config.read_text().replace("longitude = 13.0", "longitude = 13.1"))
    remaking_seconds, _ = timed_run(gatecast, NOON + HOUR + WINDOW)
    peaks["remaking the base"] = gatecast.peak_mib
    print(f"{'headline, 1000':>20}: {ordinary=}, {after_weather=}, {peaks=}", flush=True)

    def to_gold(runs: list[tuple[float, float]]) -> float:
        return statistics.median(seconds for _, seconds in runs)

    return {
        "seconds_1000_sites": statistics.median(seconds for seconds, _ in ordinary),
        "seconds_to_gold_1000_sites": to_gold(ordinary),
        "new_weather_over_ordinary": to_gold(after_weather) / to_gold(ordinary),
        "weather_import_seconds": statistics.median(import_seconds),
        "remaking_base_seconds": remaking_seconds,
        "peak_mib_1000_sites": max(peaks.values()),
    }


def mix(gatecast: Gatecast) -> set[str]:
    """Gives the fleet late meters, rules, connections, batteries and portfolios. Returns the late sites."""
    path, ids = gatecast.folder / "gatecast.toml", gatecast.fleet.site_ids
    head, *sites = path.read_text().split("[[site]]\n")
    late = set(ids[2::8] + ids[3::8])
    rule = 'restriction = [{ limit_mw = 20, local_from = "12:00", local_to = "20:00" }]\n'
    for index, site_id in enumerate(ids):
        sites[index] += f'attributes = {{ group = "{index // 50}", fleet = "all" }}\n'
        sites[index] += 'telemetry_delay = "36h"\n' if site_id in late else rule if index % 4 == 0 else ""
    battery = 'kind = "battery"\nmarket = "de"\ncapacity_mw = 10\nattributes = { fleet = "all" }\n'
    sites += [f'id = "battery-{index}"\nlatitude = 50\nlongitude = 13\n{battery}' for index in range(10)]
    text = "[[site]]\n".join([head, *sites]) + '[[portfolio]]\nid = "all"\nattributes = { fleet = "all" }\n'
    for group in range(len(ids) // 50):
        text += f'[[portfolio]]\nid = "group-{group}"\nattributes = {{ group = "{group}" }}\n'
    for solar, wind in zip(ids[7::16], ids[6::16], strict=True):
        text += f'[[connection]]\nid = "{wind}"\nsites = ["{solar}", "{wind}"]\nlimit_mw = 40\n'
    path.write_text(text)
    return late


def mixed(work: Path, cleanup: ExitStack) -> Figures:
    """The large fleet with all that real ones have. The run on the half hour also revises losses."""
    gatecast = started(work, cleanup, large(1000), lakes.large, NOON)
    late, seconds = mix(gatecast), {}
    for end in lakes.windows(NOON, NOON + 9 * WINDOW):
        messages = gatecast.fleet.batches(end) + gatecast.fleet.heartbeats(end)
        gatecast.deliver([message for message in messages if message[0].rsplit("/")[-1] not in late])
        os.sync()
        gatecast.run(end)
        seconds[end.minute] = gatecast.seconds[-1]
    print(f"{'mixed, 1000':>20}: {seconds}", flush=True)
    # The first run makes each portfolio's history.
    del seconds[5]
    return {
        "seconds_revising_losses": seconds.pop(30),
        "seconds_mixed_fleet": statistics.median(seconds.values()),
        "peak_mib_mixed_fleet": gatecast.peak_mib,
    }


def ten_thousand(work: Path, cleanup: ExitStack) -> Figures:
    """Beside 1,000 sites of the same kind. Both have limits that let a window land in one micro-batch."""
    figures = {}
    for sites in (1000, 10_000):
        gatecast = started(work, cleanup, replace(large(sites), is_unlimited=True), lakes.large, NOON)
        runs = [timed_run(gatecast, end)[0] for end in lakes.windows(NOON, NOON + 4 * WINDOW)]
        print(f"{f'large, {sites}':>20}: {runs}, peak {gatecast.peak_mib:.0f} MiB", flush=True)
        figures[sites] = statistics.median(runs[1:])
    return {
        "seconds_10000_sites": figures[10_000],
        "time_10000_over_1000": figures[10_000] / figures[1000],
        "peak_mib_10000_sites": gatecast.peak_mib,
    }


def scoring(work: Path, cleanup: ExitStack) -> Figures:
    """The last hours of a market day, after a day of vintages."""
    evening = NOON + 7 * HOUR
    gatecast = started(work, cleanup, large(BUSY_SITES), lakes.busy, evening)
    runs = {end: timed_run(gatecast, end)[0] for end in lakes.windows(evening, evening + 3 * HOUR)}
    hourly = [seconds for end, seconds in runs.items() if end.minute == 0]
    ordinary = statistics.median(seconds for end, seconds in runs.items() if end.minute != 0)
    print(f"{f'scoring, {BUSY_SITES}':>20}: {hourly} against {ordinary:.3f} s", flush=True)
    return {"scoring_over_ordinary": statistics.median(hourly) / ordinary}


def storage(work: Path, cleanup: ExitStack) -> Figures:
    """What a day of runs adds to the live files of every table, with `maintain` before and after."""
    now = NOON + 7 * HOUR

    def megabytes(builder: lakes.Builder, at: datetime) -> dict[str, float]:
        gatecast = started(work, cleanup, large(BUSY_SITES), builder, at)
        gatecast.call("maintain")
        tables = [f"{log.parts[-3]}/{log.parts[-2]}" for log in gatecast.lake.glob("*/*/_delta_log")]
        return {name: sum(map(os.path.getsize, gatecast.table(name))) / 1e6 for name in tables}

    before, after = megabytes(lakes.large, now - lakes.DAY), megabytes(lakes.busy, now)
    added = {name: round((after[name] - before.get(name, 0)) / BUSY_SITES, 3) for name in sorted(after)}
    print(f"{f'storage, {BUSY_SITES}':>20}: { {name: size for name, size in added.items() if size > 0} }")
    return {"stored_mb_per_site_day": sum(added.values())}


PARTS = [headline, mixed, ten_thousand, scoring, storage]
