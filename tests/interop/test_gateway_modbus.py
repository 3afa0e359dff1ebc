"""The gateway against pymodbus."""

import time
from collections import Counter

import pytest
from harness.modbus import Unit, at, words
from harness.processes import until

ORDERS = ["ABCD", "CDAB", "BADC", "DCBA"]
# Each type's `struct` code, and a value whose bytes all differ.
TYPES = {
    "u16": ("H", 51_234),
    "i16": ("h", -12_345),
    "u32": ("I", 3_123_456_789),
    "i32": ("i", -123_456_789),
    "f32": ("f", -1234.625),
    "u64": ("Q", 123_456_789_012_345),
    "i64": ("q", -98_765_432_109_876),
    "f64": ("d", 1_234_567.891),
}
POWER = '{ signal = "power_kw", address = 0, type = "u16" }'


def device(*points, unit="1", asset="inverter", addressing="zero_based", timing="poll_seconds = 0.2"):
    keys = (
        f'unit = "{unit}"\nasset = "{asset}"\naddressing = "{addressing}"\ntable = "holding"\norder = "ABCD"'
    )
    return f"{timing}\n[[modbus.device]]\n{keys}\npoints = [{', '.join(points)}]\n"


@pytest.fixture(params=["tcp", "rtu+tcp", "serial"])
def transport(request, tmp_path, spawn):
    if request.param != "serial":
        return request.param
    ends = tmp_path / "device", tmp_path / "port"
    spawn("socat", *(f"pty,raw,echo=0,link={end}" for end in ends))
    until(lambda: all(end.exists() for end in ends), "the serial line")
    return tuple(map(str, ends))


def test_every_table_type_and_order_is_read_and_nothing_is_written(
    transport, modbus_server, gateway, mosquitto, consumer
):
    holding, points, expected = {}, [], {}
    for order in ORDERS:
        for kind, (code, value) in TYPES.items():
            name = f"{kind}_{order}"
            points.append(
                f'{{ signal = "{name}", address = {len(holding)}, type = "{kind}", order = "{order}" }}'
            )
            holding |= at(len(holding), words(code, value, order))
            expected[name] = value
    points += [
        '{ signal = "temperature_c", table = "input", address = 7, type = "i16", scale = 0.1, offset = -40 }',
        '{ signal = "alarm", table = "input", address = 8, type = "u16", bit = 3 }',
        '{ signal = "breaker", table = "coil", address = 9 }',
        '{ signal = "door", table = "discrete", address = 1 }',
    ]
    expected |= {"temperature_c": 21.5, "alarm": 1, "breaker": 1, "door": 0}
    unit = Unit(holding, {7: 615, 8: 0b1000}, coils=[False] * 9 + [True], discrete=[True, False, True])
    server = modbus_server({1: unit, 2: unit}, transport)
    gateway.configure(mosquitto.url, server.section + device(*points, unit="1-2", asset="unit-{n}")).start()

    consumer.expect({(f"unit-{n}", signal): value for n in (1, 2) for signal, value in expected.items()})
    assert {request.function_code for request in server.requests} == {1, 2, 3, 4}
    merged = [request.count for request in server.requests if request.function_code == 3]
    assert max(merged) == len(holding)


def test_probe_shows_a_swapped_value_in_all_four_orders(modbus_server, gateway):
    server = modbus_server({1: Unit(at(0, words("f", 1250.5, "CDAB")))})
    gateway.configure("mqtt://127.0.0.1:1", server.section + device(POWER.replace("u16", "f32")))
    shown = gateway.command("probe").stdout
    assert "holding 0 = 5000 449C" in shown and "CDAB 1250.5" in shown
    assert all(order in shown for order in ("*ABCD", "BADC", "DCBA"))


@pytest.mark.parametrize(
    ("addressing", "value"), [("modicon", "11"), ("one_based", "22"), ("zero_based", "33")]
)
def test_40001_means_what_the_config_says(addressing, value, modbus_server, gateway):
    server = modbus_server({1: Unit({0: 11, 40_000: 22, 40_001: 33})})
    point = POWER.replace("= 0", "= 40001")
    gateway.configure("mqtt://127.0.0.1:1", server.section + device(point, addressing=addressing))
    assert ["inverter", "power_kw", value] == gateway.command("probe").stdout.splitlines()[1].split()[:3]


def test_a_merged_read_over_a_hole_is_split_once_and_flags_one_point(
    modbus_server, gateway, mosquitto, consumer
):
    server = modbus_server({1: Unit({0: 10, 1: 11, 3: 13, 8: 18})})
    points = [f'{{ signal = "r{n}", address = {n}, type = "u16" }}' for n in (0, 1, 2, 3, 8)]
    gateway.configure(mosquitto.url, server.section + device(*points)).start()
    expected = {"r0": 10, "r1": 11, "r2": "bad_address", "r3": 13, "r8": 18}
    consumer.expect({("inverter", signal): value for signal, value in expected.items()})
    asked = Counter((request.address, request.count) for request in server.requests)
    assert asked[0, 9] == 1 and asked[8, 1] > 3
    assert "inverter r2" in gateway.command("status", expect=3).stdout


def test_a_scale_factor_that_keeps_changing_never_bends_the_value(
    modbus_server, gateway, mosquitto, consumer
):
    unit = Unit({0: 1500, 1: 0, 2: 0})
    server = modbus_server({1: unit})
    point = '{ signal = "power_kw", address = 0, type = "i16", scale_factor_address = 2, scale = 0.001 }'
    gateway.configure(mosquitto.url, server.section + device(point, timing="poll_seconds = 0.02")).start()
    while len(server.requests) < 150:
        for value, factor in ((15_000, -1), (15, 2)):
            unit.holding = at(0, [value, 0, *words("h", factor)])
            time.sleep(0.013)
        assert gateway.process.child.poll() is None
    consumer.expect({("inverter", "power_kw"): 1.5})
    assert {v for p in consumer.series("inverter", "power_kw") for v in (p.min, p.max)} <= {1.5, None}


def test_a_sleeping_inverter_has_no_value_and_is_never_zero(modbus_server, gateway, mosquitto, consumer):
    unit = Unit(at(0, [0x8000, 0x8000, 0]))
    points = [
        '{ signal = "short", address = 0, type = "i16", scale = 0.1, offset = 5 }',
        '{ signal = "long", address = 1, type = "i32", scale = 0.1 }',
    ]
    gateway.configure(mosquitto.url, modbus_server({1: unit}).section + device(*points)).start()
    asleep = consumer.expect({("inverter", "short"): "not_available", ("inverter", "long"): "not_available"})
    assert {point.mean for point in asleep.points.values()} == {None}
    unit.holding = at(0, [10, 0, 20])
    consumer.expect({("inverter", "short"): 6, ("inverter", "long"): 2})


def test_nine_units_keep_their_rate_while_the_tenth_is_off(
    transport, modbus_server, gateway, mosquitto, consumer
):
    live = [n for n in range(1, 11) if n != 4]
    server = modbus_server({n: Unit({0: n}) for n in live}, transport)
    timing = "poll_seconds = 1\ntimeout_seconds = 0.5"
    gateway.configure(
        mosquitto.url, server.section + device(POWER, unit="1-10", asset="u{n}", timing=timing)
    ).start()
    consumer.expect({(f"u{n}", "power_kw"): n for n in live} | {("u4", "power_kw"): "comm_lost"})
    until(lambda: sum(request.dev_id == 10 for request in server.requests) >= 14, "14 rounds")
    asked = Counter(request.dev_id for request in server.requests)
    assert 1 <= asked[4] <= 6, asked
    assert [device["name"][:2] for device in gateway.status()["devices"] if device["error"]] == ["u4"]


def test_a_late_reply_is_never_taken_for_the_next_request(
    transport, modbus_server, gateway, mosquitto, consumer
):
    # Both requests have replies of one length, which is all that RTU has to tell them apart.
    unit = Unit(at(0, words("I", 111)) | at(100, words("I", 222)))
    points = [f'{{ signal = "at_{n}", address = {n}, type = "u32" }}' for n in (0, 100)]
    timing = "poll_seconds = 0.1\ntimeout_seconds = 0.3"
    gateway.configure(
        mosquitto.url, modbus_server({1: unit}, transport).section + device(*points, timing=timing)
    )
    gateway.start()
    expected = {("inverter", "at_0"): 111, ("inverter", "at_100"): 222}
    consumer.expect(expected)
    for late_seconds in (0.35, 0.5, 0.65):
        unit.delays += [0, late_seconds, 0, 0, 0, 0, late_seconds]
    until(lambda: not unit.delays, "the late replies")
    consumer.expect(expected)
    assert "no reply within" in gateway.process.log()
    for key, value in expected.items():
        assert {v for point in consumer.series(*key) for v in (point.min, point.max)} <= {value, None}


def test_a_restarted_server_is_read_again_and_the_gap_is_flagged(modbus_server, gateway, mosquitto, consumer):
    server = modbus_server({1: Unit({0: 5})})
    gateway.configure(mosquitto.url, server.section + device(POWER)).start()
    consumer.expect({("inverter", "power_kw"): 5})
    server.stop()
    consumer.expect({("inverter", "power_kw"): "comm_lost"})
    assert "cannot open" in gateway.command("probe", expect=1).stdout
    server.start()
    consumer.expect({("inverter", "power_kw"): 5})
