"""Backtests 200 sites here, and on one and two Spark executors. docs/scaling.md has the method."""

import multiprocessing
import os
import resource
import statistics
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import gatecast_spark
import lakes
import polars as pl
from contenders import Gatecast
from fleet import Fleet
from parts import run
from pyspark.sql import SparkSession

END = datetime(2026, 6, 17, tzinfo=UTC)
SITES, HISTORY_DAYS = 200, 4
BACKTEST = ["backtest", "--from", (END - lakes.DAY).isoformat(), "--to", END.isoformat(), "--out"]
TURNS = 3
COSTED_SITES, COSTED_BACKTEST_DAYS = 2, 30


def four_days(gatecast: Gatecast, now: datetime) -> None:
    lakes.import_history(gatecast, now - HISTORY_DAYS * lakes.DAY, now)
    gatecast.run(now)


def one_year(gatecast: Gatecast, now: datetime) -> None:
    lakes.import_history(gatecast, now - 365 * lakes.DAY, now)
    gatecast.run(now)


def on_executors(count: int, folder: Path, out: Path) -> float:
    """The job's seconds, from planning to commit, once the executors and their Python workers are up."""
    os.environ |= {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    builder = SparkSession.builder.master(f"local-cluster[{count},1,1024]")
    settings = {
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
    }
    settings |= {"scheduler.minRegisteredResourcesRatio": "1.0", "log.level": "ERROR"}
    spark = builder.config(map={f"spark.{key}": value for key, value in settings.items()}).getOrCreate()
    spark.range(0, 8 * count, 1, 8 * count).mapInArrow(lambda batches: batches, "id long").collect()
    started = time.perf_counter()
    gatecast_spark.run(
        spark, [*BACKTEST, out], config=folder / "gatecast.toml", program=os.environ["GATECAST"]
    )
    seconds = time.perf_counter() - started
    spark.stop()
    return seconds


def rows_differing(expected: Path, found: Path) -> int:
    """Rows that are in one file more often than in the other, by every column but `run_id`."""
    signed = [
        pl.scan_parquet(path).drop("run_id").with_columns(sign=sign)
        for path, sign in [(expected, 1), (found, -1)]
    ]
    balance = pl.concat(signed).group_by(pl.exclude("sign")).agg(pl.col("sign").sum())
    return int(balance.select(pl.col("sign").abs().sum()).collect().item())


def executors(work: Path, cleanup: ExitStack) -> dict[str, float]:
    gatecast = Gatecast(Fleet(SITES), work / "gatecast", cleanup)
    gatecast.start_from(lakes.built(work, gatecast.fleet, four_days, END))
    local = gatecast.folder / "local.parquet"
    gatecast.time_process(*gatecast.command, *BACKTEST, local)
    figures = {
        "local_seconds": gatecast.seconds[0],
        "rows": pl.scan_parquet(local).select(pl.len()).collect().item(),
        "rows_differing": 0,
    }
    seconds: dict[int, list[float]] = {1: [], 2: []}
    # They take turns, since a shared machine's speed drifts.
    for count in [1, 2] * TURNS:
        out = gatecast.folder / f"{count}.parquet"
        # A JVM keeps its first master.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds[count].append(pool.apply(on_executors, (count, gatecast.folder, out)))
        figures["rows_differing"] += rows_differing(local, out)
        print(f"{count} executors: {seconds[count][-1]:.1f} s", flush=True)
    one, two = (statistics.median(seconds[count]) for count in (1, 2))
    return figures | {
        "one_executor_seconds": one,
        "two_executors_seconds": two,
        "speedup_two_executors": one / two,
    }


def costs(work: Path, cleanup: ExitStack) -> dict[str, float]:
    """CPU seconds for each site, with a year of history."""
    gatecast = Gatecast(Fleet(COSTED_SITES), work / "gatecast", cleanup)
    gatecast.start_from(lakes.built(work, gatecast.fleet, one_year, END))
    first_issue = END - COSTED_BACKTEST_DAYS * lakes.DAY
    jobs = {
        "train": ["train", "--now", END.isoformat()],
        "backtest_month": ["backtest", "--from", first_issue.isoformat(), "--to", END.isoformat()],
        "rebuild_year": ["rebuild", "silver/telemetry", "--from", "2000-01-01"],
    }
    figures = {}
    for name, arguments in jobs.items():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        gatecast.call(*arguments)
        figures[f"{name}_cpu_seconds_per_site"] = (
            sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        ) / COSTED_SITES
    return figures


if __name__ == "__main__":
    run("cluster", __doc__, [executors, costs])
