"""Real `gatecast` processes: killed, stopped, on S3, and read by other engines."""

import json
import math
import os
import random
import shutil
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from deltalake import DeltaTable
from harness.modbus import POWER_METER, Unit
from harness.processes import run, until
from harness.programs import Jobs, wind_site
from pyarrow.dataset import field

START = datetime(2026, 6, 1, tzinfo=UTC)
WINDOW = timedelta(minutes=5)
SUM_WITH_SAIL = Path(__file__).parent / "harness/sum_with_sail.py"


def power_kw(window):
    return 1000 + 7 * window


def import_window(jobs, window):
    start = START + window * WINDOW
    file = jobs.config.with_name(f"window-{window}.csv")
    row = f"hill,{start.isoformat()},{(start + WINDOW).isoformat()},{power_kw(window)}"
    file.write_text(f"asset_id,interval_start,interval_end,power_kw\n{row}\n")
    jobs.command("import", "telemetry", file)


def run_windows(jobs, windows):
    for window in windows:
        import_window(jobs, window)
        jobs.command("run", "--now", (START + (window + 1) * WINDOW).isoformat())


def spool_backlog(jobs, gateway, mosquitto, modbus_server, windows):
    """Starts a gateway that holds this many windows. Returns the arguments of a run at their end."""
    jobs.command("run", "--now", START.isoformat())
    # At rated output, where a constant value is not a stuck meter.
    meter = modbus_server({1: Unit({0: 4000})})
    gateway.configure(mosquitto.url, meter.section + POWER_METER, window_seconds=300)
    assert gateway.fast_forward(START, windows).child.wait() == 0
    gateway.start()
    return "run", "--now", (START + windows * WINDOW).isoformat()


def assert_landed_once(rows_of, windows):
    end = START + windows * WINDOW
    for table in ("bronze/telemetry", "silver/telemetry", "silver/site_output"):
        starts = sorted(row["interval_start"] for row in rows_of(table) if row["interval_end"] <= end)
        assert starts == [START + window * WINDOW for window in range(windows)], table
    actuals = [row for row in rows_of("gold/actuals") if row["delivery_end"] <= end]
    assert [row["power_mw"] for row in actuals] == [pytest.approx(4.0)] * (windows // 3)


def commits(lake):
    return len(list(lake.glob("*/*/_delta_log/*.json")))


@pytest.fixture
def jobs(tmp_path, mosquitto):
    return Jobs(tmp_path, mosquitto.url, wind_site("hill", "[run]\nmax_batches = 2\nmax_files = 2"))


def test_runs_that_are_killed_between_any_commits_lose_and_repeat_nothing(
    jobs, gateway, mosquitto, modbus_server, spawn, gatecast_bin
):
    arguments, luck = spool_backlog(jobs, gateway, mosquitto, modbus_server, 48), random.Random(4)
    killed = 0
    for _ in range(25):
        enough = commits(jobs.lake) + luck.randint(1, 7)
        child = spawn(gatecast_bin, "--config", jobs.config, *arguments).child
        while child.poll() is None and commits(jobs.lake) < enough:
            time.sleep(0.001)
        time.sleep(luck.random() * 0.01)
        child.kill()
        killed += child.wait() == -9
    assert killed >= 10

    # A gateway that reconnects sends again what has no receipt, without waiting for its time-out.
    gateway.process.kill()
    gateway.start()
    until(lambda: jobs.command(*arguments) and not gateway.spooled(), "every receipt")
    assert_landed_once(jobs.rows, 48)
    vintages = [
        (row["run_id"], row["produced_at"], row["delivery_start"]) for row in jobs.rows("gold/forecast")
    ]
    assert len(vintages) == len(set(vintages)) and len(vintages) % 48 == 0


def test_sigterm_in_a_backlog_is_recorded_and_the_next_run_goes_on(
    jobs, gateway, mosquitto, modbus_server, spawn, gatecast_bin
):
    arguments = spool_backlog(jobs, gateway, mosquitto, modbus_server, 48)
    until(lambda: gateway.status()["broker_connected"], "the gateway")
    process = spawn(gatecast_bin, "--config", jobs.config, *arguments)
    until(lambda: len(gateway.spooled()) < 48, "a receipt")
    assert process.stop() == 0
    assert max(jobs.rows("ops/runs"), key=lambda row: row["started_at"])["outcome"] == "stopped"

    until(lambda: jobs.command(*arguments) and not gateway.spooled(), "every receipt")
    assert_landed_once(jobs.rows, 48)


@pytest.mark.parametrize("trigger", ["continuous", "every=2s"])
def test_a_standing_trigger_outlives_the_broker_turns_away_a_second_run_and_stops_cleanly(
    trigger, jobs, gateway, mosquitto, modbus_server, spawn, gatecast_bin
):
    meter = modbus_server({1: Unit({0: 1500})})
    process = spawn(gatecast_bin, "--config", jobs.config, "run", "--trigger", trigger)
    until(lambda: "forecast issued" in process.log(), "the first run")
    gateway.configure(mosquitto.url, meter.section + POWER_METER, window_seconds=2).start()

    def has_landed(power):
        return power in [row["power_kw"] for row in jobs.rows("silver/telemetry")]

    until(lambda: has_landed(1500), "the first power")
    assert "another run" in jobs.command("run", expect=1).stderr
    mosquitto.kill()
    meter.units[1].holding[0] = 1600
    until(lambda: "no connection to the broker" in process.log(), "the job to notice")
    mosquitto.start()
    until(lambda: has_landed(1600), "the second power")
    assert process.stop() == 0
    batches = [(row["spool_epoch"], row["sequence"]) for row in jobs.rows("bronze/telemetry")]
    assert len(batches) == len(set(batches))


def assert_readers_agree(jobs, windows):
    """Both readers get what was imported, and the same from the forecasts, with a filter that skips files."""
    since = START + 3 * WINDOW
    questions = [
        ("bronze/telemetry", "mean", "interval_start"),
        ("silver/telemetry", "power_kw", "interval_start"),
        ("gold/actuals", "energy_mwh", "delivery_start"),
        ("gold/forecast", "mean_mw", "issued_at"),
        ("gold/forecast_latest", "mean_mw", "issued_at"),
        ("ops/runs", "duration_seconds", "issued_at"),
    ]
    python = []
    for table, column, time_column in questions:
        values = (
            DeltaTable(jobs.lake / table)
            .to_pyarrow_dataset()
            .to_table(filter=field(time_column) >= since)[column]
        )
        python.append([len(values), pytest.approx(math.fsum(values.to_pylist()))])
    lines = [
        json.dumps([str(jobs.lake / t), c, f"{at} >= timestamp '{since.isoformat()}'"])
        for t, c, at in questions
    ]
    sail = run(sys.executable, "-P", SUM_WITH_SAIL, input="\n".join(lines)).stdout
    assert [json.loads(line) for line in sail.splitlines()] == python

    total_kw = sum(map(power_kw, range(3, windows)))
    assert python[:3] == [[windows - 3, total_kw]] * 2 + [[windows // 3 - 1, total_kw / 12_000]]
    assert [rows for rows, _ in python[4:]] == [48, windows - 2]


def test_other_readers_open_a_repaired_lake(jobs):
    run_windows(jobs, range(12))
    for copies in jobs.lake.glob("*/*/_copies"):
        shutil.rmtree(copies)
    damaged = [
        max(jobs.lake.glob("bronze/telemetry/_delta_log/*.json")),
        jobs.lake / f"ops/runs/_delta_log/{11:020}.json",
        jobs.lake / f"gold/forecast_latest/_delta_log/{3:020}.json",
        max(jobs.lake.glob("gold/forecast/_delta_log/*.checkpoint.parquet")),
        Path(DeltaTable(jobs.lake / "silver/telemetry").file_uris()[0]),
        max(jobs.lake.glob("gold/actuals/_delta_log/*.json")),
    ]
    for file in damaged:
        os.truncate(file, file.stat().st_size // 2)
    assert "gatecast repair" in jobs.command("status", expect=3).stdout
    repaired = jobs.command("repair").stdout
    assert all(file.name in repaired for file in damaged) and "Rows lost: 0" in repaired
    assert_readers_agree(jobs, 12)
    jobs.command("maintain")
    run_windows(jobs, range(12, 15))
    assert_readers_agree(jobs, 15)


def test_other_readers_follow_across_a_checkpoint_a_compaction_and_a_log_cleanup(jobs):
    forecast = jobs.lake / "gold/forecast"
    run_windows(jobs, range(6))
    assert not list(forecast.glob("_delta_log/*.checkpoint.parquet"))
    assert_readers_agree(jobs, 6)

    run_windows(jobs, range(6, 12))
    assert list(forecast.glob("_delta_log/*.checkpoint.parquet"))
    assert_readers_agree(jobs, 12)

    held = DeltaTable(forecast)
    rows_held = held.to_pyarrow_dataset().to_table().num_rows
    jobs.command("maintain")
    assert len(DeltaTable(forecast).file_uris()) == 1
    assert held.to_pyarrow_dataset().to_table().num_rows == rows_held
    assert_readers_agree(jobs, 12)

    two_days_ago = time.time() - 2 * 86_400
    for file in jobs.lake.rglob("*"):
        os.utime(file, (two_days_ago, two_days_ago))
    jobs.command("maintain")
    assert not (forecast / f"_delta_log/{0:020}.json").exists()
    run_windows(jobs, range(12, 15))
    assert_readers_agree(jobs, 15)


def test_runs_go_on_from_another_writers_compaction_and_checkpoint(jobs):
    run_windows(jobs, range(4))
    for name in ("bronze/telemetry", "gold/forecast"):
        table = DeltaTable(jobs.lake / name)
        assert table.optimize.compact()["numFilesRemoved"] == 4
        table.create_checkpoint()
    run_windows(jobs, range(4, 6))
    assert_readers_agree(jobs, 6)
    assert len(jobs.command("show", "gold/forecast", "--format", "csv").stdout.splitlines()) == 1 + len(
        jobs.rows("gold/forecast")
    )


def test_a_lake_on_s3_takes_racing_runs_and_maintenance(
    bucket, jobs, gateway, mosquitto, modbus_server, spawn, gatecast_bin, monkeypatch
):
    table = jobs.table
    arguments = spool_backlog(jobs, gateway, mosquitto, modbus_server, 24)
    # With a session each, both get every batch, and only the store's conditional put keeps them apart.
    rival = jobs.config.with_name("rival.toml")
    rival.write_text(jobs.config.read_text().replace("[run]\n", '[run]\nclient_id = "rival"\n'))
    for _ in range(3):
        commands = [(jobs.config, *arguments), (rival, *arguments), (jobs.config, "maintain")]
        for process in [spawn(gatecast_bin, "--config", *command) for command in commands]:
            assert process.child.wait() == 0 or "another process wrote" in process.log()
    until(lambda: jobs.command(*arguments) and not gateway.spooled(), "every receipt")
    jobs.command("maintain")

    assert_landed_once(lambda name: table(name).to_pyarrow_dataset().to_table().to_pylist(), 24)
    assert len(table("bronze/telemetry").file_uris()) == 1
    assert not jobs.lake.exists()
    counted = jobs.command("sql", "--format", "json", "SELECT count(*) AS n FROM bronze_telemetry").stdout
    assert json.loads(counted) == [{"n": table("bronze/telemetry").to_pyarrow_dataset().count_rows()}]
    [site] = json.loads(jobs.command("status", "--json", *arguments[1:], expect=3).stdout)["sites"]
    assert (site["telemetry_age_seconds"], site["basis"]) == (0, "persistence_only")

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped-secret")
    refused = jobs.command(*arguments, expect=1).stderr
    assert "403" in refused and "mistyped-secret" not in refused
