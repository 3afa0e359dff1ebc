"""Restored lakes, restored spools and retired gateways, with a real gateway and Mosquitto."""

import json
import shutil
from collections import Counter
from datetime import UTC, datetime

import pytest
from harness.processes import until
from harness.programs import Jobs, wind_site
from harness.wire import decode
from paho.mqtt.publish import single as publish

START = datetime(2026, 6, 1, tzinfo=UTC)


@pytest.fixture
def jobs(tmp_path, mosquitto):
    jobs = Jobs(tmp_path, mosquitto.url, wind_site("hill"))
    jobs.command("run")
    return jobs


def batches(jobs):
    """How often each batch is in bronze. A batch of this meter is one row."""
    return Counter((row["spool_epoch"], row["sequence"]) for row in jobs.rows("bronze/telemetry"))


def run_until(jobs, condition, what):
    return until(lambda: jobs.command("run") and condition(), what)


def status(jobs):
    return json.loads(jobs.command("status", "--json", expect=None).stdout)


def alerts(jobs):
    return {alert["name"]: alert["message"] for alert in status(jobs)["alerts"]}


def lose_some_batches(jobs, backup):
    """Backs the lake up, runs on, and restores it. Gives what bronze held before, and its first time."""
    run_until(jobs, lambda: batches(jobs), "a first batch")
    shutil.copytree(jobs.lake, backup)
    backed_up = batches(jobs)
    run_until(jobs, lambda: len(batches(jobs)) >= len(backed_up) + 3, "more batches")
    landed = batches(jobs)
    shutil.rmtree(jobs.lake)
    shutil.copytree(backup, jobs.lake)
    assert batches(jobs) == backed_up
    return landed, min(row["interval_start"] for row in jobs.rows("bronze/telemetry"))


def test_a_restored_backup_loses_no_telemetry(gateway, meter, mosquitto, jobs, tmp_path):
    gateway.configure(mosquitto.url, meter, window_seconds=2).start()
    landed, start = lose_some_batches(jobs, tmp_path / "backup")
    gateway.process.stop()

    jobs.command("resend", "--from", start.isoformat())
    jobs.command("run")
    assert "pending" in jobs.command("status", expect=None).stdout
    gateway.start()
    run_until(jobs, lambda: landed.keys() <= batches(jobs).keys(), "the lost batches")
    run_until(jobs, lambda: jobs.rows("ops/resends")[0]["state"] == "accepted", "the answer")
    assert set(batches(jobs).values()) == {1}
    bronze, silver = (
        {row["interval_start"] for row in jobs.rows(table)}
        for table in ("bronze/telemetry", "silver/telemetry")
    )
    assert silver == bronze
    assert gateway.process.log().count("the jobs asked for") == 1
    assert "the gateway holds all of it" in jobs.command("status", expect=None).stdout


def test_a_gateway_that_keeps_nothing_says_so(gateway, meter, mosquitto, jobs, tmp_path):
    gateway.configure(mosquitto.url, f"{meter}[spool]\nkeep_receipted_days = 0", window_seconds=2).start()
    _, start = lose_some_batches(jobs, tmp_path / "backup")
    jobs.command("resend", "--from", start.isoformat(), "--site", "hill")
    message = run_until(jobs, lambda: alerts(jobs).get("resend_incomplete"), "the answer")
    assert f"no longer holds all of {start:%Y-%m-%dT%H:%M:%SZ}" in message


def test_spool_files_that_cannot_be_read_show_on_both_sides_and_land_later(
    gateway, meter, mosquitto, jobs, free_port
):
    gateway.configure(f"mqtt://127.0.0.1:{free_port()}", meter, window_seconds=300)
    assert gateway.fast_forward(START, 5).child.wait() == 0
    denied = {path: path.read_bytes() for path in gateway.spooled()[1:]}
    for path in denied:
        # Unlike a mode, a link to itself stops root too.
        path.unlink()
        path.symlink_to(path)
    gateway.configure(mosquitto.url, meter, window_seconds=300).start()

    message = run_until(jobs, lambda: batches(jobs) and alerts(jobs).get("gateway_files"), "the alert")
    assert message.startswith("4 spool files cannot be used, and are kept")
    assert "4 spool files cannot be used" in gateway.command("status", expect=3).stdout

    for path, contents in denied.items():
        path.with_suffix(".restored").write_bytes(contents)
        path.with_suffix(".restored").replace(path)
    wanted = {(batch.epoch, batch.sequence) for batch in map(decode, denied.values())}
    run_until(
        jobs, lambda: wanted <= batches(jobs).keys() and "gateway_files" not in alerts(jobs), "the batches"
    )
    assert "damaged" not in gateway.process.log()


def test_a_gateway_leaves_when_its_heartbeat_is_cleared_and_not_when_the_broker_forgets_it(
    gateway, meter, mosquitto, jobs
):
    def come_and_go():
        gateway.configure(mosquitto.url, meter, window_seconds=3600).start()
        sent_after = datetime.now(UTC)
        run_until(
            jobs, lambda: any(row["sent_at"] > sent_after for row in jobs.rows("ops/gateways")), "a heartbeat"
        )
        gateway.process.stop()
        jobs.command("run")

    come_and_go()
    mosquitto.kill()
    mosquitto.start()
    for _ in range(2):
        jobs.command("run")
        assert len(status(jobs)["gateways"]) == 1

    come_and_go()
    publish("gatecast/v1/heartbeat/hill", None, retain=True, hostname="127.0.0.1", port=mosquitto.port)
    run_until(jobs, lambda: not status(jobs)["gateways"], "the gateway to leave")
