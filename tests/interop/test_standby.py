"""A leader and a standby, on a folder and on S3. The leader is killed and frozen at random moments."""

import json
import os
import random
import signal
import sys
import time
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from itertools import pairwise

import pytest
from harness.modbus import POWER_METER, Unit
from harness.processes import REPOSITORY, free_port, run, until
from harness.programs import Jobs, wind_site

ROUNDS = int(os.environ.get("GATECAST_STANDBY_ROUNDS", 4))
TAKEOVER = os.environ.get("GATECAST_STANDBY_TAKEOVER", "3s")
RUN = "run", "--trigger", "continuous"


@pytest.fixture
def jobs(tmp_path, mosquitto):
    return Jobs(tmp_path, mosquitto.url, wind_site("hill", f'[run]\ntakeover_after = "{TAKEOVER}"'))


def forecasts(process):
    return process.log().count("forecast issued")


def await_forecast(process):
    before = forecasts(process)
    until(lambda: forecasts(process) > before, "a forecast")


def await_standing_by(process, times=1):
    until(lambda: process.log().count("standing by") >= times, "it to stand by")


@pytest.mark.parametrize("store", ["folder", "bucket"])
@pytest.mark.parametrize(
    "command",
    [(*RUN, "--standby"), ("start", "--listen", "0", "--trigger", "continuous")],
    ids=["run", "start"],
)
def test_kills_and_freezes_lose_nothing_double_nothing_and_publish_nothing_older(
    store, command, request, jobs, gateway, mosquitto, modbus_server, spawn, gatecast_bin
):
    if store == "bucket":
        request.getfixturevalue("bucket")
    luck = random.Random(f"{store} {command[0]}")

    def start():
        return spawn(gatecast_bin, "--config", jobs.config, *command)

    leader = start()
    until(lambda: forecasts(leader), "the first forecast")
    meter = modbus_server({1: Unit({0: 1500})})
    gateway.configure(mosquitto.url, meter.section + POWER_METER).start()
    standby = start()
    await_standing_by(standby)

    for is_frozen in [True, False] * (ROUNDS // 2):
        # A batch comes each second, so this falls anywhere in a run.
        await_forecast(leader)
        time.sleep(luck.random() * 1.5)
        before, struck_at = forecasts(standby), time.monotonic()
        leader.child.send_signal(signal.SIGSTOP if is_frozen else signal.SIGKILL)
        until(lambda: forecasts(standby) > before, "the standby's forecast")  # noqa: B023
        seconds = time.monotonic() - struck_at
        print(f"{store}, {'frozen' if is_frozen else 'killed'}: a forecast after {seconds:.1f} s")
        if is_frozen:
            time.sleep(luck.random())
            waits = leader.log().count("standing by")
            leader.child.send_signal(signal.SIGCONT)
            await_standing_by(leader, waits + 1)
        else:
            leader = start()
            await_standing_by(leader)
        leader, standby = standby, leader

    sent = gateway.spooled()
    until(lambda: set(sent).isdisjoint(gateway.spooled()), "every receipt")
    assert standby.stop() == 0 and leader.stop() == 0

    landed = Counter((row["spool_epoch"], row["sequence"]) for row in jobs.rows("bronze/telemetry"))
    assert set(landed.values()) == {1}
    spooled = {int(path.name.split("_")[0]) for path in gateway.spooled()}
    sequences = {sequence for _, sequence in landed} | spooled
    assert sequences == set(range(min(sequences), max(sequences) + 1)) and len(landed) > ROUNDS
    starts = [row["interval_start"] for row in jobs.rows("silver/telemetry")]
    assert len(starts) == len(set(starts))

    for table in ("gold/forecast_latest", "gold/forecast"):
        newest = list(issues_by_commit(jobs, table))
        assert len(newest) > ROUNDS
        assert all(earlier < later for earlier, later in pairwise(newest)), table


def issues_by_commit(jobs, name):
    """The issue time of the forecast that each commit added, in the order of the commits."""
    table, known = jobs.table(name), set()
    changes = sorted(one["version"] for one in table.history() if one["operation"] == "WRITE")
    for version in changes:
        table.load_as_version(version)
        issues = set(table.to_pyarrow_dataset().to_table(columns=["issued_at"])["issued_at"].to_pylist())
        yield from issues - known
        known = issues


def test_without_standby_a_second_is_turned_away_from_a_bucket_and_a_replaced_one_ends(
    bucket, jobs, spawn, gatecast_bin
):
    first = spawn(gatecast_bin, "--config", jobs.config, *RUN)
    until(lambda: forecasts(first), "the first forecast")
    assert "another run" in jobs.command(*RUN, expect=1).stderr

    # As when it is started again after a crash.
    first.child.send_signal(signal.SIGSTOP)
    second = spawn(gatecast_bin, "--config", jobs.config, *RUN)
    until(lambda: forecasts(second), "the second's forecast")
    first.child.send_signal(signal.SIGCONT)
    assert first.child.wait(60) == 1 and "taken over" in first.log()
    assert second.stop() == 0


def test_without_its_bucket_a_server_is_not_ready_and_status_names_the_storage(
    bucket, jobs, spawn, gatecast_bin
):
    jobs.config.write_text(jobs.config.read_text() + '\n[[role]]\nid = "desk"\ntables = ["gold/*"]\n')
    port = free_port()
    leader = spawn(gatecast_bin, "--config", jobs.config, "start", "--listen", port)
    until(lambda: forecasts(leader) and "serving" in leader.log(), "a forecast and the page")

    def readiness():
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/ready")
            return connection.getresponse().status

    until(lambda: readiness() == 200, "it to be ready")
    bucket.process.kill()
    said = jobs.command("status", expect=1).stderr
    assert "cannot use the lake at s3://" in said and "repair" not in said
    until(lambda: readiness() == 503, "it to leave the balancer")
    assert leader.child.poll() is None
    leader.kill()


def test_some_hours_of_the_month_with_faults_miss_no_gate(gatecast_bin):
    bench = REPOSITORY / "bench"
    environment = os.environ | {"GATECAST": str(gatecast_bin), "PYTHONPATH": str(bench / "five-minute")}
    replayed = run(sys.executable, bench / "month/replay.py", "--days", 0.17, env=environment)
    figures = json.loads(replayed.stdout.splitlines()[-1])
    assert (figures["gates"], figures["gates_missed"], figures["readings_lost"]) == (16, 0, 0)


def test_a_frozen_leaders_lock_does_not_delay_the_handover_after_it(jobs, spawn, gatecast_bin):
    def start():
        return spawn(gatecast_bin, "--config", jobs.config, *RUN, "--standby")

    frozen = start()
    until(lambda: forecasts(frozen), "the first forecast")
    frozen.child.send_signal(signal.SIGSTOP)
    second = start()
    until(lambda: forecasts(second), "the second's forecast")
    assert second.stop() == 0
    third = start()
    until(lambda: forecasts(third), "the third's forecast")
    assert "standing by" not in third.log()
