"""Train, backtest and rebuild on PySpark and on Sail, against the local commands."""

import math
import os
import shutil
import signal
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import gatecast_spark
import pandas as pd
import pytest
from deltalake import DeltaTable
from harness.processes import run, until
from harness.programs import binary, wind_site
from harness.seaweed import Seaweed
from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession

START, HOUR, HOURS = datetime(2026, 6, 1, tzinfo=UTC), timedelta(hours=1), 72
SITES = ["hill", "dale", "moor", "fell"]
BACKTEST = [
    "backtest",
    "--from",
    "2026-06-01T12:00Z",
    "--to",
    "2026-06-01T18:00Z",
    "--out",
    "forecasts.parquet",
]
TRAIN = ["train", "--now", "2026-06-04"]
REBUILD = ["rebuild", "silver/telemetry", "--from", "2026-06-02T03:30Z"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """A debug build is several times the size of what users ship, unless it is stripped."""
    path = tmp_path_factory.mktemp("program") / "gatecast"
    run("strip", "-o", path, binary("GATECAST_BIN"))
    return path


def fleet(folder, uri="lake"):
    """Three days of each site, in which only two have measured anything worth a model."""
    folder.mkdir()
    market = '[[market]]\nid = "de"\ntimezone = "Europe/Berlin"\nperiod_minutes = 60\n'
    portfolio = '[[portfolio]]\nid = "both"\nsites = ["hill", "fell"]\n'
    (folder / "gatecast.toml").write_text(
        f'[lake]\nuri = "{uri}"\n{market}{"".join(map(wind_site, SITES))}{portfolio}'
    )
    telemetry, weather = [], []
    for index, site in enumerate(SITES):
        for hour in range(HOURS):
            at, wind_ms = START + hour * HOUR, 8 + 2 * math.sin(hour / 5 + index)
            weather.append(
                {
                    "site_id": site,
                    "model": "m",
                    "init_at": START,
                    "available_at": START,
                    "valid_at": at,
                    "wind_speed_ms": wind_ms,
                }
            )
            if site in ("hill", "fell") or 12 <= hour < 32:
                telemetry.append(
                    {
                        "asset_id": site,
                        "interval_start": at,
                        "interval_end": at + HOUR,
                        "power_kw": 2.5 * wind_ms**3,
                    }
                )
    for kind, rows in [("telemetry", telemetry), ("nwp", weather)]:
        pd.DataFrame(rows).to_csv(folder / "import.csv", index=False)
        locally(folder, "import", kind, "import.csv")
    locally(folder, "run", "--now", "2026-06-04")
    return folder


def locally(folder, *arguments):
    return run(binary("GATECAST_BIN"), *arguments, cwd=folder).stdout


def forecasts(folder):
    return pd.read_parquet(folder / "forecasts.parquet").drop(columns="run_id")


def table(folder, name, columns=""):
    rows = locally(folder, "show", name, "--format", "csv", *(["--columns", columns] if columns else []))
    return sorted(rows.splitlines())


def shrink_sites(folder):
    """So that a rebuild finds some of their output impossible."""
    config = folder / "gatecast.toml"
    config.write_text(config.read_text().replace("capacity_mw = 4.0", "capacity_mw = 1.2"))


@pytest.fixture
def sail(monkeypatch):
    # PySpark takes a main module with no file, as in a parallel test worker, for its own doctests.
    monkeypatch.setattr(sys.modules["__main__"], "__file__", __file__, raising=False)
    # The client sets this and leaves it, which would turn a later test's spark-submit to Spark Connect.
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    server = SparkConnectServer(ip="127.0.0.1")
    server.start()
    spark = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").create()
    yield spark
    spark.stop()
    server.stop()


def test_an_executor_that_is_killed_mid_job_changes_nothing(tmp_path, spawn, program):
    local, cluster = fleet(tmp_path / "local"), fleet(tmp_path / "cluster")
    expected = locally(local, *BACKTEST)
    # The first attempt at unit 1 does its work, says who it is, and waits to be killed with its executor.
    wrapper, victim = tmp_path / "wrapper", tmp_path / "victim"
    first_time = f"mkdir {victim} 2>/dev/null"
    wait = f'case "$*" in *"--unit 1") {first_time} && echo $$ >{victim}/pid && exec sleep 600;; esac'
    wrapper.write_text(f'#!/bin/sh\n{program} "$@" || exit\n{wait}\nexit 0\n')
    wrapper.chmod(0o755)

    venv = Path(os.environ["GATECAST_SPARK_VENV"])
    settings = [
        "driver.host=127.0.0.1",
        "driver.bindAddress=127.0.0.1",
        "ui.enabled=false",
        f"local.dir={tmp_path}",
    ]
    submit = [
        venv / "bin/spark-submit",
        "--master",
        "local-cluster[2,1,1024]",
        *(f"--conf=spark.{one}" for one in settings),
    ]
    environment = {
        **os.environ,
        "PATH": f"{venv}/bin:{os.environ['PATH']}",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
    }
    script = shutil.copy(venv / "bin/gatecast-spark", tmp_path / "job.py")
    job = spawn(*submit, script, "--program", wrapper, *BACKTEST, cwd=cluster, env=environment)

    def victims_id():
        assert job.child.poll() is None, job.log()
        return (victim / "pid").exists() and (victim / "pid").read_text().strip()

    process_id = worker_id = int(until(victims_id, "unit 1", 400))
    while "CoarseGrainedExecutorBackend" not in Path(f"/proc/{process_id}/cmdline").read_text():
        process_id = int(Path(f"/proc/{process_id}/status").read_text().split("PPid:")[1].split()[0])
        assert process_id not in (job.child.pid, 1)
    for doomed in (process_id, worker_id):
        os.kill(doomed, signal.SIGKILL)
    assert job.child.wait(400) == 0
    assert "Lost executor" in job.log() and expected in job.log()
    pd.testing.assert_frame_equal(forecasts(cluster), forecasts(local), check_exact=True)


def test_sail_trains_backtests_and_rebuilds_on_s3_as_one_machine_does(
    tmp_path, spawn, program, sail, monkeypatch
):
    bucket = Seaweed(tmp_path, spawn)
    for name, value in bucket.environment.items():
        monkeypatch.setenv(name, value)
    local, cluster = fleet(tmp_path / "local"), fleet(tmp_path / "cluster", f"{bucket.url}/lake")
    monkeypatch.chdir(cluster)

    def on_sail(arguments):
        return gatecast_spark.run(
            sail, arguments, program=program, executor_environment=bucket.environment, sites_per_unit=2
        )

    def models_version():
        return DeltaTable(f"{bucket.url}/lake/ops/models", storage_options=bucket.environment).version()

    before, trained = models_version(), on_sail(TRAIN)
    assert trained == locally(local, *TRAIN) and trained.count("now uses") == 3
    assert models_version() == before + 1
    assert on_sail(BACKTEST) == locally(local, *BACKTEST)
    pd.testing.assert_frame_equal(forecasts(cluster), forecasts(local), check_exact=True)

    actuals = table(local, "actuals", "site_id,delivery_start,power_mw")
    shrink_sites(local)
    shrink_sites(cluster)
    assert on_sail(REBUILD) == locally(local, *REBUILD)
    assert table(cluster, "actuals") == table(local, "actuals")
    assert set(table(cluster, "actuals", "site_id,delivery_start,power_mw")) < set(actuals)


def test_a_failed_job_names_its_site_and_commits_nothing_and_another_version_is_refused(
    tmp_path, program, sail, monkeypatch
):
    folder = fleet(tmp_path / "fleet")
    monkeypatch.chdir(folder)
    pd.DataFrame(
        [{"asset_id": "moor", "interval_start": START - HOUR, "interval_end": START, "power_kw": 1}]
    ).to_csv("moor.csv", index=False)
    files = set(folder.glob("lake/bronze/telemetry/*.parquet"))
    locally(folder, "import", "telemetry", "moor.csv")
    [moors_file] = set(folder.glob("lake/bronze/telemetry/*.parquet")) - files
    moors_file.write_text("damaged")

    def commits():
        """All but the first of each table: planning makes a missing table, empty."""
        return sorted(log for log in folder.glob("lake/[sg]*/*/_delta_log/*") if log.stem.strip("0"))

    before = commits()

    with pytest.raises(
        gatecast_spark.GatecastError,
        match=r"^site moor: bronze/telemetry/.* is damaged.*nothing was committed",
    ):
        gatecast_spark.run(
            sail,
            ["rebuild", "silver/telemetry", "--from", "2026-05-01"],
            program=program,
            executor_program=str(program),
        )
    assert commits() == before
    assert "rebuild,failed" in table(folder, "audit", "action,outcome")

    # To this worker, the plan is another release's.
    other = tmp_path / "other"
    relabel = f'sed -i \'s/"release":"[^"]*"/"release":"9.9.9"/\' {folder}/lake/_work/*/plan.json'
    other.write_text(f'#!/bin/sh\n{relabel}\nexec {program} "$@"\n')
    other.chmod(0o755)
    with pytest.raises(gatecast_spark.GatecastError, match="planned by gatecast 9.9.9"):
        gatecast_spark.run(sail, REBUILD, program=program, executor_program=str(other), sites_per_unit=4)
    assert not list(folder.glob("lake/_work/*/*"))
