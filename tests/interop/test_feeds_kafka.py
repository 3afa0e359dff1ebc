"""Kafka feeds, and publishing to Kafka, against librdkafka's mock cluster."""

import json
import random
import time
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Producer
from harness import certificates
from harness.kafka import Cluster, SecureFront
from harness.processes import free_port, until
from harness.programs import Jobs, wind_site

START = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(days=30)
FEED = '[[feed]]\nid = "scada"\nkind = "kafka"\n'


def record(number, **more):
    start = START + timedelta(minutes=number)
    times = {"interval_start": start.isoformat(), "interval_end": (start + timedelta(minutes=1)).isoformat()}
    return json.dumps({"asset_id": "hill", **times, "power_kw": number, **more})


def landed(jobs):
    rows = jobs.rows("bronze/telemetry")
    return sorted(int(row["mean"]) for row in rows if row["signal"] == "power_kw")


def status(jobs):
    return json.loads(jobs.command("status", "--json", expect=None).stdout)


@pytest.mark.parametrize("compression", ["gzip", "snappy", "lz4", "zstd"])
def test_records_land_once_in_bounded_batches_and_bad_ones_are_kept(tmp_path, compression):
    cluster = Cluster(**{"compression.type": compression})
    jobs = Jobs(tmp_path, None, f"{wind_site('hill')}{FEED}{cluster.keys('scada')}max_records = 40\n")
    cluster.send("scada", [record(number) for number in range(90)], partition=0)
    assert "20 recent records were read" in jobs.command("check").stdout
    jobs.command("run", "--trigger", "once")
    assert landed(jobs) == list(range(40))
    assert status(jobs)["feeds"][0]["waiting"] == 50

    bad = [b"\xff\x00", "[1]", '{"asset_id": "hill"}', record(1, asset_id="far"), record(2, power_kw="much")]
    cluster.send("scada", [*bad, None, record(90, wind_speed_ms=7), f"[{record(91)}, {record(92)}]"])
    assert "feed scada: 54 readings landed, 5 rejected" in jobs.command("run").stdout
    jobs.command("run")
    assert landed(jobs) == list(range(93))
    rejected = jobs.rows("bronze/rejected")
    assert {row["payload"].decode() for row in rejected} >= set(bad[2:])
    assert len({(row["origin"], row["line"]) for row in rejected}) == len(rejected) == 5
    assert len(jobs.rows("silver/telemetry")) == 93


def test_kills_lose_and_double_nothing(tmp_path, spawn, gatecast_bin):
    cluster, chance = Cluster(), random.Random(1)
    jobs = Jobs(tmp_path, None, f"{wind_site('hill')}{FEED}{cluster.keys('scada')}max_records = 25\n")
    jobs.command("run")
    log = jobs.lake / "bronze/telemetry/_delta_log"
    for first in range(0, 1600, 200):
        cluster.send("scada", [record(n) if n % 50 else f"bad {n}" for n in range(first, first + 200)])
        enough = len(list(log.glob("*.json"))) + chance.randint(1, 4)
        process = spawn(gatecast_bin, "--config", jobs.config, "run")
        while len(list(log.glob("*.json"))) < enough and process.child.poll() is None:
            time.sleep(chance.uniform(0, 0.02))
        process.kill()
    jobs.command("run")
    assert landed(jobs) == [number for number in range(1600) if number % 50]
    assert len(jobs.rows("bronze/rejected")) == 32


def test_a_transactions_markers_do_not_stall_the_feed(tmp_path):
    cluster = Cluster(brokers=1)
    jobs = Jobs(
        tmp_path, None, wind_site("hill") + FEED + secure_front(tmp_path, cluster, "plain", "right")[1]
    )
    producer = Producer(
        {"bootstrap.servers": cluster.addresses[0], "transactional.id": "plant", "log_level": 0}
    )
    producer.init_transactions()
    for number in range(3):
        producer.begin_transaction()
        producer.produce("scada", record(number), partition=0)
        producer.commit_transaction()
    jobs.command("run")
    assert (landed(jobs), status(jobs)["feeds"][0]["waiting"]) == ([0, 1, 2], 0)


def test_offsets_that_have_expired_or_gone_are_a_loud_gap(tmp_path):
    cluster = Cluster()
    jobs = Jobs(tmp_path, None, f"{wind_site('hill')}{FEED}{cluster.keys('scada')}")
    cluster.send("scada", [record(0)], partition=0)
    jobs.command("run")
    for number in range(1, 16):
        cluster.send("scada", [record(number, note="x" * 500_000)], partition=0)
    assert "offsets 1 to" in jobs.command("run", expect=1).stderr
    jobs.command("run")
    first_kept = landed(jobs)[1]
    assert first_kept > 1 and landed(jobs)[1:] == list(range(first_kept, 16))
    [gap] = jobs.rows("bronze/gaps")
    assert f"offsets 1 to {first_kept - 1} of partition 0 expired" in gap["reason"]
    assert "feed_gap" in [alert["name"] for alert in status(jobs)["alerts"]]

    other = Cluster()
    jobs = Jobs(tmp_path, None, f"{wind_site('hill')}{FEED}{other.keys('scada')}")
    other.send("scada", [record(99)], partition=0)
    assert "the topic is new" in jobs.command("run", expect=1).stderr
    assert landed(jobs)[-1] == 99


def test_a_partition_that_appears_later_is_read_from_its_start(tmp_path):
    cluster = Cluster(brokers=1)
    cluster.send("scada", [record(number) for number in range(8)])
    front, keys = secure_front(tmp_path, cluster, "plain", "right")
    jobs = Jobs(tmp_path, None, f"{wind_site('hill')}{FEED}{keys}")
    front.hides_last_partition = True
    jobs.command("run")
    assert landed(jobs) == [0, 1, 2, 4, 5, 6]
    front.hides_last_partition = False
    jobs.command("run")
    assert landed(jobs) == list(range(8))


def secure_front(folder, cluster, mechanism, password):
    authority = certificates.make(folder, "authority")
    front = SecureFront(cluster, certificates.make(folder, "kafka", authority), "gatecast", "right")
    (folder / "password").write_text(password)
    login = f'sasl = "{mechanism}"\nusername = "gatecast"\npassword_file = "password"\n'
    return front, f'brokers = ["127.0.0.1:{front.port}"]\ntopic = "scada"\nca_file = "authority.pem"\n{login}'


@pytest.mark.parametrize("mechanism", ["plain", "SCRAM-SHA-256", "scram-sha-512"])
def test_tls_and_sasl(tmp_path, mechanism):
    cluster = Cluster(brokers=1)
    cluster.send("scada", [record(number) for number in range(8)])
    _, keys = secure_front(tmp_path, cluster, mechanism, "hunter2")
    jobs = Jobs(tmp_path, None, f"{wind_site('hill')}{FEED}{keys}")
    refused = jobs.command("run", expect=1).stderr
    assert "SaslAuthenticationFailed" in refused and "hunter2" not in refused
    (tmp_path / "password").write_text("right\n")
    jobs.command("run")
    assert landed(jobs) == list(range(8))
    certificates.make(tmp_path, "authority")
    assert "certificate" in jobs.command("check", expect=1).stdout


def test_a_continuous_run_follows_the_topic(tmp_path, spawn, gatecast_bin):
    cluster = Cluster()
    jobs = Jobs(tmp_path, None, f'{wind_site("hill")}{FEED}{cluster.keys("scada")}poll_every = "1s"\n')
    jobs.command("run")
    process = spawn(gatecast_bin, "--config", jobs.config, "run", "--trigger", "continuous")
    for count in (1, 2):
        cluster.send("scada", [record(count)])
        until(lambda: len(jobs.rows("silver/telemetry")) == count, "the record in silver")  # noqa: B023
    assert process.stop() == 0


def test_vintages_are_published_also_those_of_an_outage(tmp_path):
    cluster = Cluster()
    fleet = wind_site("hill") + wind_site("dale") + '[[portfolio]]\nid = "both"\nsites = ["hill", "dale"]\n'
    publish = f'{fleet}[[publish]]\nid = "desk"\n'
    jobs = Jobs(tmp_path, None, publish + cluster.keys("forecasts"))
    assert "vintages published to desk: 1" in jobs.command("run").stdout

    Jobs(tmp_path, None, f'{publish}brokers = ["127.0.0.1:{free_port()}"]\ntopic = "forecasts"\n')
    assert "forecast issued" in jobs.command("run", expect=1).stdout
    assert [(feed["is_failing"], feed["waiting"]) for feed in status(jobs)["feeds"]] == [(True, 1)]
    Jobs(tmp_path, None, publish + cluster.keys("forecasts"))
    assert "vintages published to desk: 2" in jobs.command("run").stdout

    messages = {key: json.loads(value) for key, value in cluster.read("forecasts")}
    assert len(messages) == 9
    gold = jobs.rows("gold/forecast") + jobs.rows("gold/forecast_far") + jobs.rows("gold/portfolio_forecast")
    sent = [
        (key, datetime.fromisoformat(period["delivery_start"]), period["q90_mw"])
        for key, message in messages.items()
        for period in message["periods"]
    ]
    key = "{}/{:%Y-%m-%dT%H:%M:%S.%f}Z".format
    kept = [
        (key(row.get("site_id", "both"), row["produced_at"]), row["delivery_start"], row["q90_mw"])
        for row in gold
    ]
    assert sorted(sent) == sorted(kept)
