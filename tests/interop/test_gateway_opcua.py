"""The gateway against asyncua."""

import shlex
import stat

import pytest
from asyncua import ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.internal_subscription import InternalSubscription
from asyncua.server.uaprocessor import UaProcessor
from asyncua.server.user_managers import CertificateUserManager
from harness import certificates
from harness.opcua import NAMESPACE, device
from harness.processes import run

NO_BROKER = "mqtt://127.0.0.1:1"
OPEN = 'security = "none"\n'
TURBINE = device(["T1"], power_kw="P")
POWER = ("T1", "power_kw")
PASSWORD = "correct horse"
POLICIES = [ua.SecurityPolicyType.Basic256Sha256_Sign, ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt]
READING_SERVICES = {
    *("GetEndpoints", "CreateSession", "ActivateSession", "CloseSession", "CloseSecureChannel"),
    *("Read", "Browse", "BrowseNext"),
    *("CreateSubscription", "CreateMonitoredItems", "Publish", "DeleteSubscriptions"),
}


class OneUser:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if (username, password) == ("observer", PASSWORD) else None


def secured(identity, users=None):
    async def setup(server):
        await server.load_certificate(identity.certificate)
        await server.load_private_key(identity.key)
        server.set_security_policy(POLICIES)
        server.iserver.user_manager = users or server.iserver.user_manager

    return setup


@pytest.fixture
def identity(tmp_path):
    return certificates.make(tmp_path, "scada", alt_names="URI:urn:freeopcua:python:server")


def pinned(identity):
    return f'server_certificate_sha256 = "{identity.fingerprint()}"\n'


@pytest.mark.parametrize("mode", ["subscribe", "poll"])
def test_one_bad_node_is_flagged_the_rest_flow_and_nothing_is_written(
    mode, opcua_server, gateway, mosquitto, consumer, monkeypatch
):
    services, process = set(), UaProcessor._process_message

    async def record(self, type_id, *rest):
        services.add(ua.ObjectIdNames[type_id.Identifier].split("Request")[0])
        return await process(self, type_id, *rest)

    monkeypatch.setattr(UaProcessor, "_process_message", record)
    server = opcua_server({"T1.P": 1200.5, "T1.V": 9.0, "T1.Run": True, "T1.Starts": 17, "T1.Name": "north"})
    nodes = {
        "power_kw": "P",
        "wind_speed_ms": "V",
        "available": "Run",
        "starts": "Starts",
        "text": "Name",
        "no": "X",
    }
    gateway.configure(
        mosquitto.url, f'{server.section}{OPEN}mode = "{mode}"\n{device(["T1"], **nodes)}'
    ).start()
    values = dict(
        zip((("T1", s) for s in nodes), [1200.5, 9, 1, 17, "not_a_number", "bad_address"], strict=True)
    )
    consumer.expect(values)
    server.set("T1.P", 800.0)
    server.set("T1.V", 0.0, ua.StatusCodes.BadSensorFailure)
    consumer.expect(values | {POWER: 800, ("T1", "wind_speed_ms"): "bad"})

    gateway.command("browse")
    gateway.command("probe", expect=1)
    assert gateway.process.stop() == 0
    assert {"Read", "Browse", "CloseSession"} <= services <= READING_SERVICES
    assert ("Publish" in services) == (mode == "subscribe")


def test_a_restart_that_moves_the_namespace_index_reads_the_same_nodes(
    opcua_server, gateway, mosquitto, consumer
):
    server = opcua_server({"T1.P": 1200.0})
    gateway.configure(mosquitto.url, server.section + OPEN + TURBINE).start()
    consumer.expect({POWER: 1200})
    server.stop()
    consumer.expect({POWER: "comm_lost"})
    server.start(namespaces_before=1)
    consumer.expect({POWER: 1200})
    assert {point.min for point in consumer.series(*POWER)} == {1200, None}


@pytest.mark.parametrize(
    "lost", ["publish_results", "enqueue_datachange_event"], ids=["mute", "keep-alives only"]
)
def test_a_session_that_is_up_and_silent_is_rebuilt_within_30_s(
    lost, opcua_server, gateway, mosquitto, consumer
):
    server = opcua_server({"T1.P": 1200.0})
    gateway.configure(mosquitto.url, server.section + OPEN + TURBINE).start()
    last_sound = consumer.expect({POWER: 1200})

    async def do_nothing(*_):
        return False

    [subscription] = server.server.iserver.subscription_service.subscriptions.values()
    assert hasattr(InternalSubscription, lost)
    setattr(subscription, lost, do_nothing)
    server.set("T1.P", 300.0)
    consumer.expect({POWER: 300})
    flagged = next(batch for batch in consumer.batches if batch.points[POWER].quality == "comm_lost")
    assert flagged.start_seconds - last_sound.end_seconds < 30
    assert "went silent" in gateway.process.log()


def test_a_steady_value_holds_with_no_new_session(opcua_server, gateway, mosquitto, consumer):
    server = opcua_server({"T1.P": 1200.0})
    gateway.configure(mosquitto.url, server.section + OPEN + TURBINE, window_seconds=4).start()
    for _ in range(5):
        consumer.expect({POWER: 1200})
    assert "WARN" not in gateway.process.log()


@pytest.mark.parametrize("security", ["sign", "sign_and_encrypt"])
def test_a_server_is_refused_until_the_printed_command_trusts_it(
    security, identity, opcua_server, gateway, gatecast_edge_bin, tmp_path
):
    server = opcua_server({"T1.P": 1200.0}, secured(identity))
    gateway.configure(NO_BROKER, f'{server.section}security = "{security}"\n{TURBINE}')
    refusal = gateway.command("probe", expect=1).stdout.splitlines()[0]
    command = shlex.split(refusal.split("run: ")[1])
    assert "not trusted yet" in refusal and command[-1] == identity.fingerprint().replace(":", "").lower()
    client_certificate = (gateway.state / "pki/client-certificate.der").read_bytes()

    run(gatecast_edge_bin, *command[1:])
    assert "1200" in gateway.command("probe").stdout
    assert (gateway.state / "pki/client-certificate.der").read_bytes() == client_certificate
    assert stat.S_IMODE((gateway.state / "pki/client-key.pem").stat().st_mode) == 0o600

    server.stop()
    server.setup = secured(certificates.make(tmp_path, "replacement"))
    server.start()
    assert "not the trusted one" in gateway.command("probe", expect=1).stdout


def test_a_user_name_logs_in_and_its_password_reaches_no_log(
    identity, opcua_server, gateway, mosquitto, consumer, tmp_path
):
    server = opcua_server({"T1.P": 1200.0}, secured(identity, OneUser()))
    login = 'username = "observer"\npassword_file = "password"\n'
    gateway.configure(mosquitto.url, server.section + pinned(identity) + login + TURBINE)
    (tmp_path / "password").write_text("wrong horse\n")
    refused = gateway.command("--verbose", "probe", expect=1)
    assert "refused the login" in refused.stdout

    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    gateway.start()
    consumer.expect({POWER: 1200})
    assert "horse" not in refused.stdout + refused.stderr + gateway.process.log() + str(gateway.status())


def test_a_user_certificate_logs_in(identity, opcua_server, gateway, tmp_path):
    known, unknown = certificates.make(tmp_path, "observer"), certificates.make(tmp_path, "stranger")
    users = CertificateUserManager()

    async def setup(server):
        await users.add_user(known.certificate, "observer")
        await secured(identity, users)(server)

    server = opcua_server({"T1.P": 1200.0}, setup)
    for user, status, shown in ((known, 0, "1200"), (unknown, 1, "refused the login")):
        gateway.configure(NO_BROKER, server.section + pinned(identity) + user.keys() + TURBINE)
        assert shown in gateway.command("probe", expect=status).stdout


def test_security_is_never_lowered_to_suit_the_server(opcua_server, gateway):
    gateway.configure(NO_BROKER, opcua_server({"T1.P": 1200.0}).section + TURBINE)
    assert "it offers: none" in gateway.command("probe", expect=1).stdout


def test_what_browse_prints_can_be_pasted(opcua_server, gateway):
    server = opcua_server({"T1.Power": 1200.0, 'Mast "2".Wind speed': 7.5, "T1.Name": "north"})
    pasted = gateway.configure(NO_BROKER, server.section + OPEN).command("browse").stdout
    assert NAMESPACE in pasted and "T1.Name" not in pasted
    shown = gateway.configure(NO_BROKER, server.section + OPEN + pasted).command("probe").stdout
    assert "1200" in shown and "7.5" in shown and "2 of 2 points" in shown


ARRAYS = {
    "T1.Phases": [11.0, 22.0, 33.0],
    "T1.Grid": [[1, 2, 3], [4, 5, 6]],
    "T1.Texts": ["1", "2,5"],
    "T1.Text": " 123.5",
    "T1.Name": "north",
}


def array_points(points):
    listed = (
        f'{{ signal = "{signal}", node = "s=T1.{node}", index = {index} }}' for signal, node, index in points
    )
    return f'[[opcua.device]]\nasset = "T1"\nnamespace = "{NAMESPACE}"\npoints = [{", ".join(listed)}]\n'


@pytest.mark.parametrize("mode", ["subscribe", "poll"])
def test_an_element_of_an_array_and_a_number_in_text_are_read(
    mode, opcua_server, gateway, mosquitto, consumer
):
    server = opcua_server(dict(ARRAYS))
    points = [("a", "Phases", 0), ("b", "Phases", 1), ("past", "Phases", 3), ("cell", "Grid", [1, 0])]
    points += [("row", "Grid", 1), ("listed", "Texts", 1), ("text", "Text", '""')]
    gateway.configure(mosquitto.url, f'{server.section}{OPEN}mode = "{mode}"\n{array_points(points)}').start()
    values = {
        "a": 11,
        "b": 22,
        "past": "bad_address",
        "cell": 4,
        "row": "bad_address",
        "listed": 2.5,
        "text": 123.5,
    }
    consumer.expect({("T1", signal): value for signal, value in values.items()})
    server.set("T1.Phases", [1.0, 2.0, 3.0, 4.0])
    consumer.expect({("T1", "b"): 2, ("T1", "past"): 4})


def test_probe_and_browse_show_arrays_and_text_in_plain_words(opcua_server, gateway):
    server = opcua_server(ARRAYS)
    mistakes = device(["T1"], whole="Phases", bracket="Phases[1]", word="Name")
    shown = gateway.configure(NO_BROKER, server.section + OPEN + mistakes).command("probe", expect=1).stdout
    assert "an array of 3 [11, 22, 33]: set index" in shown and 's=T1.Name = "north"' in shown
    assert "name the array and set index" in shown and "Double" not in shown
    pasted = gateway.command("browse").stdout
    shown = gateway.configure(NO_BROKER, server.section + OPEN + pasted).command("probe").stdout
    assert "s=T1.Grid index 1 2 = 6" in shown and "12 of 12 points" in shown
