"""The gateway's connection to Mosquitto: TLS, logins, ACLs and size limits."""

import os
import socket

import pytest
from harness import certificates
from harness.modbus import Unit, at, words
from harness.processes import REPOSITORY, run, until
from harness.programs import Gateway, Jobs, wind_site
from harness.wire import Consumer


@pytest.fixture
def authority(tmp_path):
    return certificates.make(tmp_path, "authority")


@pytest.fixture
def tls(tmp_path, authority):
    """Mosquitto's settings for a TLS listener."""
    broker = certificates.make(tmp_path, "broker", authority)
    return f"cafile {authority.certificate}\ncertfile {broker.certificate}\nkeyfile {broker.key}\n"


def broker_error(gateway):
    return until(lambda: gateway.status()["broker_error"], "an error")


def lands(jobs, gateway):
    until(lambda: jobs.command("run") and gateway.status()["last_receipt_at"], "a receipt")
    return {row["origin"] for row in jobs.rows("bronze/telemetry")}


def test_client_certificates_and_the_shipped_acl_carry_a_batch_to_the_lake(
    tls, authority, meter, idle_mosquitto, gateway, tmp_path, spawn
):
    acl = REPOSITORY / "deploy/mosquitto/gatecast.acl"
    idle_mosquitto.start(f"{tls}require_certificate true\nuse_identity_as_username true\nacl_file {acl}")
    url, trust = idle_mosquitto.url.replace("mqtt:", "mqtts:"), f'ca_file = "{authority.certificate}"\n'
    hill, consumer = (certificates.make(tmp_path, name, authority) for name in ("hill", "gatecast-jobs"))
    jobs = Jobs(tmp_path, url, wind_site("hill") + wind_site("vale"), broker=trust + consumer.keys())
    gateway.configure(url, trust + hill.keys() + meter).start()
    # A card cloned for another site, still with the first site's certificate.
    clone = Gateway(tmp_path, spawn, "vale").configure(url, trust + hill.keys() + meter).start()
    assert "ACL forbids gatecast/v1/batch/vale" in broker_error(clone)
    assert lands(jobs, gateway) == {"hill"}


def test_a_password_logs_in_over_tls_and_reaches_no_log(
    tls, authority, meter, idle_mosquitto, gateway, tmp_path
):
    run("mosquitto_passwd", "-b", "-c", tmp_path / "passwords", "hill", "correct horse")
    idle_mosquitto.start(f"{tls}password_file {tmp_path / 'passwords'}")
    login = f'ca_file = "{authority.certificate}"\nusername = "hill"\npassword_env = "BROKER_PASSWORD"\n'
    gateway.configure(idle_mosquitto.url.replace("mqtt:", "mqtts:"), login + meter)
    assert "password_env" in gateway.command("check", expect=2).stderr

    gateway.start(env=os.environ | {"BROKER_PASSWORD": "wrong horse"})
    assert "check the user name" in broker_error(gateway)
    gateway.process.stop()
    shown = gateway.process.log()
    gateway.start(env=os.environ | {"BROKER_PASSWORD": "correct horse"})
    until(lambda: gateway.status()["broker_connected"], "a connection")
    assert "horse" not in shown + gateway.process.log() + str(gateway.status())


def test_a_broker_signed_by_another_authority_is_refused(tls, meter, idle_mosquitto, gateway, tmp_path):
    idle_mosquitto.start(f"{tls}allow_anonymous true")
    trust = f'ca_file = "{certificates.make(tmp_path, "other").certificate}"\n'
    gateway.configure(idle_mosquitto.url.replace("mqtt:", "mqtts:"), trust + meter).start()
    assert "UnknownIssuer" in broker_error(gateway)


def test_a_gateway_cannot_land_another_site_s_data(meter, mosquitto, tmp_path, spawn):
    jobs = Jobs(tmp_path, mosquitto.url, wind_site("hill") + wind_site("vale"))
    vale = Gateway(tmp_path, spawn, "vale").configure(mosquitto.url, meter).start()
    assert lands(jobs, vale) == set()
    assert "site hill does not list this gateway" in jobs.rows("bronze/rejected")[0]["reason"]


@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
def test_a_window_larger_than_the_broker_allows_arrives_in_parts(
    limit, modbus_server, idle_mosquitto, gateway
):
    broker = idle_mosquitto.start(f"allow_anonymous true\n{limit} 1500")
    consumer = Consumer(broker.port)
    values = {n: n * 7919 % 10_007 * 104_729 for n in range(600)}
    server = modbus_server(
        {1: Unit(at(0, [word for value in values.values() for word in words("I", value)]))}
    )
    points = ", ".join(f'{{ signal = "s{n}", address = {2 * n}, type = "u32" }}' for n in values)
    keys = 'unit = 1\nasset = "hill"\naddressing = "zero_based"\ntable = "holding"\norder = "ABCD"'
    gateway.configure(
        broker.url, f"{server.section}[[modbus.device]]\n{keys}\npoints = [{points}]", 2
    ).start()

    def first_two_windows_are_whole():
        starts = sorted({batch.start_seconds for batch in consumer.batches})[:2]
        points = {
            (b.start_seconds, key) for b in consumer.batches if b.start_seconds in starts for key in b.points
        }
        return len(points) == 2 * len(values)

    until(first_two_windows_are_whole, "every part")
    until(lambda: not gateway.spooled(), "an empty spool")
    assert {
        batch.points["hill", "s599"].mean for batch in consumer.batches if ("hill", "s599") in batch.points
    } - {None} == {values[599]}
    consumer.close()


def test_systemd_hears_ready_and_the_watchdog_even_with_no_broker(meter, idle_mosquitto, gateway, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(60)
        # WATCHDOG_PID must be the gateway's own, as `exec` makes it.
        variables = {"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "1000000"}
        gateway.configure(idle_mosquitto.url, meter)
        gateway.start("sh", "-c", 'WATCHDOG_PID=$$ exec "$@"', "-", env=os.environ | variables)
        assert [systemd.recv(999).split()[0] for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        assert gateway.process.stop() == 0
