"""How long runs take under `gatecast start` while it trains, and once it has finished."""

import statistics
import subprocess
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from contenders import Gatecast
from fleet import WINDOW, Fleet
from parts import Figures

SITES = 100
HISTORY = timedelta(days=30)
SECONDS_AFTER = 20


def beside_training(work: Path, cleanup: ExitStack) -> Figures:
    gatecast = Gatecast(Fleet(SITES), work / "gatecast", cleanup)
    now = datetime.fromtimestamp(time.time() // WINDOW.seconds * WINDOW.seconds, UTC)
    gatecast.load("telemetry", gatecast.fleet.metered_history(now - HISTORY, now))
    gatecast.load("nwp", gatecast.fleet.weather(now - HISTORY, now))
    gatecast.call("run")
    log = gatecast.folder / "start.log"
    command = [*gatecast.command, "start", "--trigger", "every=2s", "--listen", "0", "--without", "maintain"]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output) as process:
        while " now uses " not in log.read_text():
            assert process.poll() is None, "start has ended"
            time.sleep(1)
        time.sleep(SECONDS_AFTER)
        process.terminate()

    training = pl.read_parquet(gatecast.table("ops/jobs")).filter(job="train").row(0, named=True)
    runs = pl.read_parquet(gatecast.table("ops/runs")).filter(trigger="every", outcome="ok")
    # From when each was due, so that a late start counts too.
    due_at = pl.col("started_at").dt.truncate("2s")
    runs = runs.sort("started_at")[1:].with_columns(
        seconds=(pl.col("gold_committed_at") - due_at).dt.total_seconds(fractional=True)
    )
    during = runs.filter(pl.col("gold_committed_at") < training["finished_at"])["seconds"].to_list()
    # Training's end starts a run of its own, which was not due.
    after = runs.filter(due_at > training["finished_at"])["seconds"].to_list()
    print(f"{'beside training, 100':>20}: {len(during)} runs during it, and {len(after)} after")
    return {
        "seconds_to_gold_beside_training": statistics.median(during),
        "slowest_seconds_to_gold_beside_training": max(during),
        "seconds_to_gold_after_training": statistics.median(after),
    }
