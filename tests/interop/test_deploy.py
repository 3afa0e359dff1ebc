"""The files in deploy/ and the commands in docs/operations.md, against systemd and Mosquitto."""

import getpass
import json
import queue
import re
import shlex
import shutil

import paho.mqtt.client as mqtt
import pytest
from harness.modbus import POWER_METER, Unit
from harness.processes import PATIENCE_SECONDS, REPOSITORY, run, until
from harness.programs import Jobs, wind_site

DEPLOY = REPOSITORY / "deploy"
MANUAL = (REPOSITORY / "docs/operations.md").read_text()
UNITS = [unit for unit in sorted(DEPLOY.glob("gatecast-*.*")) if not unit.name.startswith("gatecast-edge")]


def manual_block(starting):
    [block] = [text for text in re.findall(r"```\w+\n(.*?)```", MANUAL, re.S) if text.startswith(starting)]
    return block


def test_systemd_has_no_complaint_about_the_units(tmp_path, gatecast_bin):
    for unit in UNITS:
        (tmp_path / unit.name).write_text(
            unit.read_text().replace("/usr/local/bin/gatecast", str(gatecast_bin))
        )
    verified = run("systemd-analyze", "verify", *(tmp_path / unit.name for unit in UNITS))
    assert len(UNITS) >= 11
    assert "gatecast" not in verified.stdout + verified.stderr


@pytest.mark.parametrize(
    "unit", [unit for unit in UNITS if unit.suffix == ".service"], ids=lambda unit: unit.stem
)
def test_each_service_runs_a_command_that_exists(unit, tmp_path, gatecast_bin):
    [command] = re.findall(r"^ExecStart=\S+ (.*)", unit.read_text(), re.M)
    # Its arguments are accepted if it gets as far as the config.
    refused = run(
        gatecast_bin, *shlex.split(command), env={"GATECAST_CONFIG": tmp_path / "absent.toml"}, expect=2
    )
    assert "absent.toml" in refused.stderr


def test_no_service_opens_its_state_to_other_users():
    # systemd sets this mode at each start, and its default is 0755.
    for unit in DEPLOY.glob("*.service"):
        assert "\nStateDirectoryMode=0700\n" in unit.read_text(), unit.name


def test_the_manual_says_what_to_do_for_each_alert():
    source = "".join(
        path.read_text() for path in (REPOSITORY / "lakehouse-jobs/src/operations/status").glob("*.rs")
    )
    raised = set(re.findall(r'\b(?:alert|age)\(\s*"(\w+)"', source))
    alerts = MANUAL.split("## Alerts")[1].split("\n## ")[0]
    assert raised == set(re.findall(r"^\| `(\w+)`", alerts, re.M))


class Deployed:
    """Mosquitto as the manual sets it up, with its files in `folder`."""

    def __init__(self, folder, port, spawn):
        self.folder, self.port, self.url = folder, port, f"mqtts://localhost:{port}"
        run("sh", "-ec", f"BROKER=localhost\n{manual_block('openssl')}", cwd=folder)
        for user in ("hill", "meadow"):
            run("mosquitto_passwd", "-b", folder / "gatecast.passwords", user, f"{user}-secret")
        shutil.copy(DEPLOY / "mosquitto/gatecast.acl", folder)
        config = re.sub(
            r"/etc/mosquitto(/certs)?/", f"{folder}/", (DEPLOY / "mosquitto/gatecast.conf").read_text()
        )
        config = config.replace("listener 8883", f"user {getpass.getuser()}\nlistener {port} 127.0.0.1")
        (folder / "mosquitto.conf").write_text(config)
        spawn("mosquitto", "-c", folder / "mosquitto.conf").wait_for_port(port)
        self.clients = []

    def log_in(self, user, password=None, client_id=""):
        """A client, and a queue of the broker's answers to it."""
        answers = queue.Queue()
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, client_id, protocol=mqtt.MQTTv5)
        client.on_connect = client.on_publish = lambda _client, _data, _id, reason, _: answers.put(
            str(reason)
        )
        client.on_disconnect = lambda *_: answers.put("disconnected")
        client.on_subscribe = lambda *_: answers.put("subscribed")
        client.on_message = lambda _client, _data, message: answers.put(message.topic)
        client.tls_set(self.folder / "ca.pem")
        client.username_pw_set(user, user and (password or f"{user}-secret"))
        client.connect("localhost", self.port)
        client.loop_start()
        self.clients.append(client)
        return client, lambda: answers.get(timeout=PATIENCE_SECONDS)

    def jobs(self):
        login = manual_block("[lake]").split(':8883"\n')[1]
        jobs = Jobs(self.folder, self.url, wind_site("hill"))
        jobs.config.write_text(jobs.config.read_text().replace("[broker]\n", f"[broker]\n{login}"))
        return jobs


@pytest.fixture
def broker(tmp_path, free_port, spawn):
    broker = Deployed(tmp_path, free_port(), spawn)
    yield broker
    for client in broker.clients:
        client.disconnect()
        client.loop_stop()


def test_a_gateway_and_the_jobs_work_through_the_deployed_broker(broker, gateway, modbus_server, tmp_path):
    jobs, meter = broker.jobs(), modbus_server({1: Unit({0: 1500})})
    jobs.command("run")
    (tmp_path / "hill-password").write_text("hill-secret\n")
    login = 'ca_file = "ca.pem"\nusername = "hill"\npassword_file = "hill-password"\n'
    gateway.configure(broker.url, login + meter.section + POWER_METER).start()
    until(lambda: len(gateway.spooled()) > 1, "batches")
    # This empties the jobs' queue.
    jobs.command("check")
    held = set(gateway.spooled())

    until(lambda: jobs.command("run") and held.isdisjoint(gateway.spooled()), "receipts")
    until(
        lambda: jobs.command("run") and 1500 in [row["mean"] for row in jobs.rows("bronze/telemetry")],
        "the power",
    )
    [heard] = json.loads(jobs.command("status", "--json", expect=None).stdout)["gateways"]
    assert heard["gateway_id"] == "hill"


def test_a_gateway_reaches_only_its_own_topics(broker):
    jobs, jobs_answer = broker.log_in(
        "gatecast-jobs", (broker.folder / "broker-password").read_text().strip(), "gatecast-jobs"
    )
    assert jobs_answer() == "Success"
    # A gateway with the wrong client id leaves the jobs' session alone.
    hill, answer = broker.log_in("hill", client_id="gatecast-jobs")
    assert answer() == "Success"

    for topic in ("batch/meadow", "heartbeat/meadow", "batch/_marker", "receipt/hill", "receipt/meadow"):
        hill.publish(f"gatecast/v1/{topic}", "x", qos=1)
        assert answer() == "Not authorized", topic
    hill.subscribe("gatecast/v1/#", qos=1)
    assert answer() == "subscribed"
    for topic in ("batch/_marker", "receipt/meadow", "receipt/hill"):
        jobs.publish(f"gatecast/v1/{topic}", "x", qos=1)
        assert jobs_answer() in ("Success", "No matching subscribers"), topic
    assert answer() == "gatecast/v1/receipt/hill"


def test_the_broker_needs_a_password(broker):
    for user in (None, "hill"):
        assert broker.log_in(user, "mistyped")[1]() == "Not authorized"


def test_a_run_that_may_not_send_its_marker_names_the_acl_and_still_publishes(broker):
    jobs = broker.jobs()
    jobs.config.write_text(jobs.config.read_text().replace('"gatecast-jobs"', '"meadow"'))
    (broker.folder / "broker-password").write_text("meadow-secret")
    assert "check its ACL" in jobs.command("run", expect=1).stderr
    assert {row["basis"] for row in jobs.rows("gold/forecast_latest")} == {"climatology"}
