"""Times the 5-minute job beside the same job in Python and in Spark. docs/performance.md has the method."""

import os
import statistics
import subprocess
import time
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import agreement
import bucket
import lakes
import large
import polars as pl
from beside_training import beside_training
from contenders import ColdSpark, Contender, Gatecast, Python, WarmSpark
from fleet import ASSETS, SIGNALS, WINDOW, Fleet
from parts import Figures, run

NOON = datetime(2026, 6, 17, 12, tzinfo=UTC)
# One whole cycle of checkpoints.
TIMED_RUNS = 10
COLD_SPARK_RUNS = 3


def race(contenders: Mapping[str, Contender], runs: int = TIMED_RUNS) -> Figures:
    """The median seconds of each. They take turns, window by window, after one run that is not counted."""
    for end in lakes.windows(NOON, NOON + WINDOW * (1 + runs)):
        for contender in contenders.values():
            fleet = contender.fleet
            # The first run also gets a batch that has already landed.
            resent = fleet.batches(NOON)[:1] if end == NOON + WINDOW else []
            contender.deliver(resent + fleet.batches(end) + fleet.heartbeats(end))
            # So that nobody's sync pays for what another left unwritten.
            os.sync()
            contender.run(end)
    medians = {}
    for name, contender in contenders.items():
        timed = contender.seconds[1:]
        medians[name] = statistics.median(timed)
        peak = "" if isinstance(contender, ColdSpark) else f", peak {contender.peak_mib:.0f} MiB"
        print(
            f"{name:>20}: median {medians[name]:.3f} s, from {min(timed):.3f} to {max(timed):.3f} s{peak}",
            flush=True,
        )
    return medians


def against(
    work: Path, cleanup: ExitStack, name: str, peer: Contender, runs: int = TIMED_RUNS
) -> tuple[float, Gatecast]:
    """How many times as long the peer takes."""
    gatecast, sites = Gatecast(peer.fleet, work / "gatecast", cleanup), peer.fleet.sites
    for contender in (gatecast, peer):
        contender.start_from(lakes.built(work, peer.fleet, lakes.new, NOON))
    ours, theirs = race({f"gatecast, {sites}": gatecast, f"{name}, {sites}": peer}, runs).values()
    print(f"{'':>20}  they agree on {agreement.check(gatecast, peer, NOON):,} rows")
    return theirs / ours, gatecast


def ratio(work: Path, cleanup: ExitStack, *cases: tuple[Fleet, lakes.Builder]) -> float:
    """Gatecast's time in the first case over that in the second."""
    contenders = {}
    for index, (fleet, builder) in enumerate(cases):
        gatecast = Gatecast(fleet, work / f"gatecast-{index}", cleanup)
        gatecast.start_from(lakes.built(work, fleet, builder, NOON))
        contenders[f"{builder.__name__} lake, {fleet.sites}"] = gatecast
    first, second = race(contenders).values()
    return first / second


def python(work: Path, cleanup: ExitStack) -> Figures:
    return {
        "speedup_vs_python": against(work, cleanup, "python", Python(Fleet(10), work / "python", cleanup))[0]
    }


def python_1000(work: Path, cleanup: ExitStack) -> Figures:
    peer = Python(Fleet(1000), work / "python", cleanup)
    return {"speedup_vs_python_1000_sites": against(work, cleanup, "python", peer)[0]}


def spark_cold(work: Path, cleanup: ExitStack) -> Figures:
    peer = ColdSpark(Fleet(10), work / "spark")
    return {"speedup_vs_spark_cold": against(work, cleanup, "cold spark", peer, COLD_SPARK_RUNS)[0]}


def spark_warm(work: Path, cleanup: ExitStack) -> Figures:
    peer = WarmSpark(Fleet(10), work / "spark", cleanup)
    return {"speedup_vs_spark_warm": against(work, cleanup, "warm spark", peer)[0]}


def scale(work: Path, cleanup: ExitStack) -> Figures:
    return {"time_10x_sites": ratio(work, cleanup, (Fleet(1000), lakes.new), (Fleet(100), lakes.new))}


def age(work: Path, cleanup: ExitStack) -> Figures:
    return {"aged_over_fresh": ratio(work, cleanup, (Fleet(10), lakes.aged), (Fleet(10), lakes.new))}


def trained(work: Path, cleanup: ExitStack) -> Figures:
    return {
        "trained_over_untrained": ratio(work, cleanup, (Fleet(10), lakes.trained), (Fleet(10), lakes.new))
    }


def continuous(work: Path, cleanup: ExitStack) -> Figures:
    """From just before a batch is published to the commit of the first forecast that used it."""
    gatecast = Gatecast(Fleet(10), work / "gatecast", cleanup)
    end = datetime.fromtimestamp(time.time() // WINDOW.seconds * WINDOW.seconds, UTC)
    lakes.new(gatecast, end - WINDOW)
    job = subprocess.Popen([*gatecast.command, "run", "--trigger", "continuous"], stdout=subprocess.DEVNULL)
    cleanup.enter_context(job)
    cleanup.callback(job.terminate)
    published_at = []
    for message in gatecast.fleet.batches(end):
        time.sleep(1.5)
        published_at.append(datetime.now(UTC))
        gatecast.deliver([message])
    time.sleep(3)
    job.terminate()
    job.wait()
    runs = pl.read_parquet(gatecast.table("ops/runs"), columns=["run_id", "gold_committed_at"])
    used = (
        pl.read_parquet(gatecast.table("gold/forecast")).filter(telemetry_through=end).join(runs, on="run_id")
    )
    committed_at = (
        used.group_by("site_id").agg(pl.col("gold_committed_at").min()).sort("site_id")["gold_committed_at"]
    )
    seconds = [(done - sent).total_seconds() for sent, done in zip(published_at, committed_at, strict=True)]
    print(f"{'continuous, 10':>20}: median {statistics.median(seconds):.3f} s, at most {max(seconds):.3f} s")
    return {"continuous_latency_seconds": max(seconds)}


def backlog(work: Path, cleanup: ExitStack) -> Figures:
    """One run that finds 30 days of batches waiting: the live window first, as gateways send them."""
    gatecast = Gatecast(Fleet(10), work / "gatecast", cleanup)
    gatecast.load("nwp", gatecast.fleet.weather(NOON - lakes.DAY, NOON))
    *older, live = lakes.windows(NOON - timedelta(days=30), NOON)
    for end in [live, *older]:
        gatecast.deliver(gatecast.fleet.batches(end))
    gatecast.run(NOON)
    intervals = (len(older) + 1) * gatecast.fleet.sites * ASSETS
    for name, expected in [("bronze/telemetry", intervals * len(SIGNALS)), ("silver/telemetry", intervals)]:
        rows = pl.scan_parquet(gatecast.table(name)).select(pl.len()).collect().item()
        assert rows == expected, f"{name} has {rows} rows of {expected}"
    first_forecast = (
        pl.read_parquet(gatecast.table("ops/runs"))["gold_committed_at"].item() - NOON
    ).total_seconds()
    seconds, peak = gatecast.seconds[0], gatecast.peak_mib
    print(f"{'a month, 10':>20}: {seconds:.1f} s, forecast after {first_forecast:.1f} s, peak {peak:.0f} MiB")
    return {
        "backlog_peak_mib": peak,
        "backlog_seconds": seconds,
        "backlog_first_forecast_seconds": first_forecast,
    }


if __name__ == "__main__":
    every = [python, python_1000, spark_cold, spark_warm, scale, age, trained, continuous, backlog]
    run("five-minute", __doc__, [*every, *large.PARTS, beside_training, *bucket.PARTS])
