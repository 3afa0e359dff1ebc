"""Faults between gateways, Mosquitto with its default limits, and `gatecast run`. Each window lands once."""

import random
import shutil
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
# A week at any other output would be taken for a stuck meter.
RATED_KW = 4000


@pytest.fixture
def meter(modbus_server):
    """Call it with an asset, for the sections that read rated output for it."""
    server = modbus_server({1: Unit({0: RATED_KW})})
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
    """Runs the job until every batch that is spooled now has its receipt."""
    waiting = [path for gateway in gateways for path in gateway.spooled()]
    until(lambda: jobs.command("run") and not any(path.exists() for path in waiting), "receipts", seconds=240)


def assert_landed_once(jobs, gateways, starts):
    rows = [row for row in jobs.rows("bronze/telemetry") if row["interval_start"] <= max(starts)]
    assert Counter((row["asset_id"], row["interval_start"], row["mean"]) for row in rows) == Counter(
        (gateway.id, start, RATED_KW) for gateway in gateways for start in starts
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
    whole = [row for row in jobs.rows("gold/actuals") if starts[0] <= row["delivery_start"] <= starts[-3]]
    assert len(whole) >= WEEK_OF_WINDOWS // 3 - 1
    assert {(row["energy_mwh"], row["coverage"]) for row in whole} == {(RATED_KW / 4000, 1)}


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


def test_a_full_spool_drops_the_oldest_and_the_lake_is_told(gateway, idle_mosquitto, meter, jobs):
    start = datetime.fromtimestamp(time.time() // 300 * 300, UTC) - 20 * WINDOW
    # Room for eight blocks.
    gateway.configure(idle_mosquitto.url, f"{meter('hill')}[spool]\nmax_mib = 0.03125", 300)
    assert gateway.fast_forward(start, 20).child.wait() == 0
    idle_mosquitto.start()
    gateway.start()
    drain(jobs, [gateway])
    landed = {row["interval_start"] for row in jobs.rows("bronze/telemetry")}
    gaps = [gap for gap in jobs.rows("bronze/gaps") if "spool was full" in gap["reason"]]
    for index in range(20):
        window = start + index * WINDOW
        assert (window in landed) != any(gap["gap_start"] <= window < gap["gap_end"] for gap in gaps)
    # A live window may have displaced one more.
    assert start + 11 * WINDOW < min(landed) <= start + 13 * WINDOW


def test_a_reflashed_card_s_batches_are_not_taken_for_duplicates(gateway, idle_mosquitto, meter, jobs):
    start = datetime.fromtimestamp(time.time() // 300 * 300, UTC) - 6 * WINDOW
    gateway.configure(idle_mosquitto.start().url, meter("hill"), 300)
    for card in range(2):
        assert gateway.fast_forward(start + 3 * card * WINDOW, 3).child.wait() == 0
        gateway.start()
        drain(jobs, [gateway])
        gateway.process.stop()
        shutil.rmtree(gateway.state)
    rows = assert_landed_once(jobs, [gateway], [start + n * WINDOW for n in range(6)])
    assert sorted(row["sequence"] for row in rows) == [0, 0, 1, 1, 2, 2]


def test_a_boot_in_the_past_is_flagged_and_costs_no_spooled_batch(gateway, idle_mosquitto, meter, jobs):
    starts = spool_offline([gateway], idle_mosquitto, meter, 3)
    assert gateway.fast_forward(datetime(1970, 1, 1, tzinfo=UTC), 2).child.wait() == 0
    gateway.configure(idle_mosquitto.start().url, meter("hill")).start()
    until(lambda: jobs.command("run") and len(jobs.rows("bronze/telemetry")) > 5, "live data")
    drain(jobs, [gateway])
    rows = sorted(jobs.rows("bronze/telemetry"), key=lambda row: row["sequence"])
    assert [row["interval_start"] for row in rows[:3]] == starts
    assert [row["clock_doubtful"] for row in rows[:6]] == [False] * 3 + [True] * 2 + [False]
    assert min(row["delivery_end"] for row in jobs.rows("gold/actuals")) > starts[0]
