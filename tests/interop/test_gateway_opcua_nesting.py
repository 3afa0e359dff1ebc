"""The gateway against an asyncua server whose replies are nested deeply enough to overflow a stack."""

import pytest
from asyncua import ua
from asyncua.server import uaprocessor
from asyncua.ua.ua_binary import struct_to_binary, variant_to_binary
from harness import certificates
from harness.opcua import device

POWER, METER = ("T1", "power_kw"), ("hill", "power_kw")
TOO_DEEP = "the server sent a reply that is nested too deeply"
LEVELS = 300_000
VALUE = variant_to_binary(ua.Variant(1200.0))
# A reply's type, time, handle and status come before its diagnostics.
DIAGNOSTICS_AT = 20
POLICIES = {
    "none": ua.SecurityPolicyType.NoSecurity,
    "sign": ua.SecurityPolicyType.Basic256Sha256_Sign,
    "sign_and_encrypt": ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
}


def diagnostics(levels):
    """Each DiagnosticInfo holds only an inner one."""
    return lambda reply: reply[:DIAGNOSTICS_AT] + b"\x40" * levels + reply[DIAGNOSTICS_AT:]


def data_values(reply):
    """The power is in a DataValue, in a Variant, in a DataValue and so on."""
    return reply.replace(VALUE, b"\x17\x01" * LEVELS + VALUE)


@pytest.fixture
def changes(monkeypatch):
    """By service, how the server changes a reply before it signs and encrypts it."""
    changes = {}

    def encode(reply):
        return changes.get(type(reply).__name__.removesuffix("Response"), bytes)(struct_to_binary(reply))

    monkeypatch.setattr(uaprocessor, "struct_to_binary", encode)
    return changes


@pytest.fixture
def scada(opcua_server, tmp_path):
    """Call it with a security mode, for the config sections that read a new server."""

    def start(security, mode="poll", power=1200.0):
        identity = certificates.make(tmp_path, "scada", alt_names="URI:urn:freeopcua:python:server")

        async def setup(server):
            await server.load_certificate(identity.certificate)
            await server.load_private_key(identity.key)
            server.set_security_policy([POLICIES[security]])

        section = opcua_server({"T1.P": power}, setup).section
        pin = "" if security == "none" else f'server_certificate_sha256 = "{identity.fingerprint()}"\n'
        return f'{section}security = "{security}"\nmode = "{mode}"\n{pin}{device(["T1"], power_kw="P")}'

    return start


@pytest.mark.parametrize(
    ("security", "mode", "service", "change"),
    [
        ("none", "poll", "Read", diagnostics(LEVELS)),
        ("sign", "poll", "Read", data_values),
        ("sign_and_encrypt", "subscribe", "Publish", diagnostics(LEVELS)),
    ],
    ids=POLICIES,
)
def test_a_reply_nested_too_deeply_costs_only_its_own_device(
    security, mode, service, change, changes, scada, meter, gateway, mosquitto, consumer
):
    changes[service] = change
    gateway.configure(mosquitto.url, scada(security, mode) + meter).start()
    gateway.wait_for_problem(TOO_DEEP)
    consumer.expect({POWER: "comm_lost", METER: 1500})
    changes.clear()
    consumer.expect({POWER: 1200, METER: 1500})
    assert gateway.process.stop() == 0


@pytest.mark.parametrize("security", POLICIES)
def test_probe_and_browse_report_it_at_each_step_of_connecting(security, changes, scada, gateway):
    gateway.configure("mqtt://127.0.0.1:1", scada(security))
    for service in ("OpenSecureChannel", "GetEndpoints", "CreateSession", "ActivateSession", "Read"):
        changes.clear()
        changes[service] = diagnostics(LEVELS)
        assert TOO_DEEP in gateway.command("probe", expect=1).stdout, service
        assert TOO_DEEP in gateway.command("browse", expect=1).stderr, service


@pytest.mark.parametrize("security", POLICIES)
def test_a_long_reply_with_some_nesting_is_read(security, changes, scada, gateway):
    changes["Read"] = diagnostics(20)
    sections = scada(security, power=[7.5] * 49_999 + [1200.0]).replace('.P"', '.P", index = 49999')
    assert "1200" in gateway.configure("mqtt://127.0.0.1:1", sections).command("probe").stdout
