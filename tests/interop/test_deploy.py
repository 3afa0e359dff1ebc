"""The files in deploy/ and the commands in the manual, against the programs that read them."""

import getpass
import json
import queue
import re
import shlex
import shutil
import sys
import tomllib
import urllib.request
from functools import partial
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest
import yaml
from harness.modbus import POWER_METER, Unit
from harness.processes import PATIENCE_SECONDS, REPOSITORY, run, until
from harness.programs import Jobs, wind_site

DEPLOY = REPOSITORY / "deploy"
MANUAL = (REPOSITORY / "docs/operations.md").read_text()
GUIDE = (REPOSITORY / "docs/guides/operate.md").read_text()
UNITS = [unit for unit in sorted(DEPLOY.glob("systemd/*")) if unit.stem != "gatecast-edge"]
KUBERNETES = DEPLOY / "kubernetes"


def manual_block(starting):
    [block] = [text for text in re.findall(r"```\w+\n(.*?)```", GUIDE, re.S) if text.startswith(starting)]
    return block


def test_systemd_has_no_complaint_about_the_units(tmp_path, gatecast_bin):
    for unit in UNITS:
        (tmp_path / unit.name).write_text(unit.read_text().replace("/usr/bin/gatecast", str(gatecast_bin)))
    verified = run("systemd-analyze", "verify", *(tmp_path / unit.name for unit in UNITS))
    assert len(UNITS) >= 13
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
    services = list(DEPLOY.glob("systemd/*.service"))
    assert services
    for unit in services:
        assert "\nStateDirectoryMode=0700\n" in unit.read_text(), unit.name


def alert_names():
    source = "".join(
        path.read_text() for path in (REPOSITORY / "lakehouse-jobs/src/operations/status").glob("*.rs")
    )
    return set(re.findall(r'\b(?:alert|age)\(\s*"(\w+)"', source))


def test_the_manual_says_what_to_do_for_each_alert():
    alerts = MANUAL.split("## Alerts")[1].split("\n## ")[0]
    assert alert_names() == set(re.findall(r"^\| `(\w+)`", alerts, re.M))


def test_promtool_accepts_the_alert_rules_and_they_fire_when_they_should():
    rules, cases = DEPLOY / "prometheus/rules.yml", DEPLOY / "prometheus/rules-test.yml"
    run("promtool", "check", "rules", "--lint-fatal", rules)
    run("promtool", "test", "rules", cases)
    tested = set(re.findall(r"alertname: (\w+)", cases.read_text()))
    assert tested == set(re.findall(r"- alert: (\w+)", rules.read_text()))


def test_the_manifests_fit_the_schemas_of_kubernetes_and_name_this_release():
    kustomization = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())
    manifests = [KUBERNETES / name for name in kustomization["resources"]]
    assert {*manifests, KUBERNETES / "kustomization.yaml"} == set(KUBERNETES.glob("*.yaml"))
    run(Path(sys.executable).with_name("kubernetes-validate"), "--strict", *manifests)
    version = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert kustomization["images"][0]["newTag"] == version


def get(port, path, token=""):
    headers = {"Host": "192.0.2.1:8080"} | ({"Authorization": f"Bearer {token}"} if token else {})
    try:
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=headers)
        return urllib.request.urlopen(request, timeout=PATIENCE_SECONDS).read().decode()
    except OSError:
        return None


def test_both_pods_pass_their_probes_and_give_the_metrics_that_the_rules_use(
    tmp_path, gatecast_bin, spawn, free_port
):
    stateful_set = yaml.safe_load((KUBERNETES / "statefulset.yaml").read_text())["spec"]
    [container] = stateful_set["template"]["spec"]["containers"]
    example = (KUBERNETES / "gatecast.toml").read_text().replace("s3://example-bucket", str(tmp_path))
    ports = [free_port() for _ in range(stateful_set["replicas"])]
    for port in ports:
        config = tmp_path / f"{port}.toml"
        config.write_text(example.replace("/var/lib/gatecast", f"{tmp_path}/{port}"))
        arguments = [word.replace("0.0.0.0:8080", f"127.0.0.1:{port}") for word in container["args"]]
        spawn(gatecast_bin, "--config", config, *arguments, "--without", "weather").wait_for_port(port)
    made = run(gatecast_bin, "--config", config, "token", "create", "--role", "metrics", "--name", "scraper")
    rules = (DEPLOY / "prometheus/rules.yml").read_text()

    assert len(ports) == 2
    for port in ports:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            until(partial(get, port, container[probe]["httpGet"]["path"]), probe)
        metrics = until(partial(get, port, "/metrics", made.stdout.strip()), "the metrics")
        assert set(re.findall(r"gatecast_\w+", rules)) <= set(re.findall(r"^# TYPE (\w+)", metrics, re.M))
    named = {name for names in re.findall(r'name[=!]~?"([\w|]+)"', rules) for name in names.split("|")}
    assert named and named <= alert_names()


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
