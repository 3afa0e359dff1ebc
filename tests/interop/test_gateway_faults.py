"""Faults between gateways, Mosquitto with its default limits, and `gatecast run`. Each window lands once."""

import random
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from harness.modbus import Unit
from harness.processes import until
from harness.programs import Gateway, Jobs, wind_site
from harness.wire import Consumer, decode

WINDOW = timedelta(minutes=5)
WEEK_OF_WINDOWS = 7 * 288
# Mosquitto's default queue for one client.
QUEUE_LENGTH = 1000


@pytest.fixture
def meter(modbus_server):
    """Call it with an asset, for the sections that read 1,500 kW for it."""
    server = modbus_server({1: Unit({0: 1500})})
    point = '{ signal = "power_kw", address = 40001, type = "u16" }'
    link = f"{server.section}timeout_seconds = 30\n"
    return lambda asset: (
        f'{link}[[modbus.device]]\nunit = 1\nasset = "{asset}"\naddressing = "modicon"\npoints = [{point}]\n'
    )


@pytest.fixture
def jobs(tmp_path, idle_mosquitto):
    return Jobs(tmp_path, idle_mosquitto.url, wind_site("hill"))


def spool_offline(gateways, broker, meter, windows):
    """Fills each spool with the windows up to now, while the broker is down, and gives their starts."""
    end = datetime.fromtimestamp(time.time() // 300 * 300, UTC)
    start = end - windows * WINDOW
    filling = [
        gateway.configure(broker.url, meter(gateway.id), 300).fast_forward(start, windows)
        for gateway in gateways
    ]
    assert {process.child.wait() for process in filling} == {0}
    assert {len(gateway.spooled()) for gateway in gateways} == {windows}
    return [start + n * WINDOW for n in range(windows)]


def drain(jobs, gateways):
    until(lambda: jobs.command("run") and not any(g.spooled() for g in gateways), "empty spools", seconds=240)


def assert_landed_once(jobs, gateways, starts):
    rows = [row for row in jobs.rows("bronze/telemetry") if row["interval_start"] <= max(starts)]
    assert Counter((row["asset_id"], row["interval_start"], row["mean"]) for row in rows) == Counter(
        (gateway.id, start, 1500) for gateway in gateways for start in starts
    )
    return rows


def assert_newest_landed_first(rows):
    first_commit, newest = {}, max(row["interval_start"] for row in rows)
    for row in sorted(rows, key=lambda row: row["landed_at"]):
        first_commit.setdefault(row["asset_id"], row["landed_at"])
    assert all(
        row["landed_at"] == first_commit[row["asset_id"]] for row in rows if row["interval_start"] == newest
    )


def test_a_week_offline_lands_once_and_newest_first(gateway, idle_mosquitto, meter, jobs):
    starts = spool_offline([gateway], idle_mosquitto, meter, WEEK_OF_WINDOWS)
    idle_mosquitto.start()
    jobs.command("run")
    gateway.start()
    drain(jobs, [gateway])
    assert_newest_landed_first(assert_landed_once(jobs, [gateway], starts))
    actuals = [row for row in jobs.rows("gold/actuals") if row["delivery_start"] <= starts[-1]]
    assert sum(row["energy_mwh"] * row["coverage"] for row in actuals) == pytest.approx(1.5 * 7 * 24, abs=0.3)


def test_forty_gateways_that_return_at_once_land_once_and_newest_first(
    idle_mosquitto, meter, tmp_path, spawn
):
    gateways = [Gateway(tmp_path, spawn, f"site-{n}") for n in range(40)]
    jobs = Jobs(tmp_path, idle_mosquitto.url, "".join(wind_site(gateway.id) for gateway in gateways))
    starts = spool_offline(gateways, idle_mosquitto, meter, 3 * QUEUE_LENGTH // len(gateways))
    idle_mosquitto.start()
    jobs.command("run")
    for gateway in gateways:
        gateway.start()
    until(lambda: all(g.process.log().count("publishing batch") >= 20 for g in gateways), "every gateway")
    drain(jobs, gateways)
    assert_newest_landed_first(assert_landed_once(jobs, gateways, starts))


def test_batches_that_die_in_the_broker_s_queue_land_once(gateway, idle_mosquitto, meter, jobs):
    starts = spool_offline([gateway], idle_mosquitto, meter, 15)
    idle_mosquitto.start()
    jobs.command("run")
    watcher = Consumer(idle_mosquitto.port, receipts=False)
    gateway.start()
    until(lambda: len(watcher.batches) >= len(starts), "the broker to have every batch")
    watcher.close()
    idle_mosquitto.kill()
    idle_mosquitto.start()
    drain(jobs, [gateway])
    assert_landed_once(jobs, [gateway], starts)


def test_a_gateway_killed_while_it_writes_loses_no_spooled_window(gateway, idle_mosquitto, meter, jobs):
    gateway.configure(idle_mosquitto.url, meter("hill"), 300)
    start, rng = datetime.fromtimestamp(time.time() // 300 * 300, UTC) - timedelta(days=300), random.Random(5)
    # On a fast clock the gateway does nothing but write, so each kill falls in some step of a write.
    for life in range(12):
        before = len(gateway.spooled())
        writing = gateway.fast_forward(start + timedelta(days=20 * life), 20 * 288)
        deadline = time.monotonic() + 60
        while len(gateway.spooled()) == before:
            assert time.monotonic() < deadline
        time.sleep(rng.uniform(0, 0.02))
        writing.kill()
    starts = [
        datetime.fromtimestamp(decode(path.read_bytes()).start_seconds, UTC) for path in gateway.spooled()
    ]

    idle_mosquitto.start()
    jobs.command("run")
    gateway.start()
    until(lambda: "publishing batch" in gateway.process.log(), "a batch")
    jobs.command("run", "--trigger", "once")
    gateway.process.kill()
    gateway.start()
    drain(jobs, [gateway])
    assert_landed_once(jobs, [gateway], starts)
    assert not list((gateway.state / "spool").glob("*.partial"))
    assert {gap["reason"].split(":")[0] for gap in jobs.rows("bronze/gaps")} == {
        "the gateway was not running"
    }


def test_files_damaged_by_a_power_cut_become_a_gap_in_the_lake(gateway, idle_mosquitto, meter, jobs):
    starts = spool_offline([gateway], idle_mosquitto, meter, 5)
    zeroed, cut = gateway.spooled()[-2:]
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    cut.write_bytes(cut.read_bytes()[:40])
    gateway.configure(idle_mosquitto.start().url, meter("hill")).start()
    until(lambda: jobs.command("run") and jobs.rows("bronze/gaps"), "a gap")
    drain(jobs, [gateway])
    assert_landed_once(jobs, [gateway], starts[:3])
    gaps = [
        (gap["gap_start"], gap["gap_end"]) for gap in jobs.rows("bronze/gaps") if "damaged" in gap["reason"]
    ]
    assert gaps == [(starts[3], starts[4] + WINDOW)]
    assert len(list((gateway.state / "spool/damaged").iterdir())) == 2
