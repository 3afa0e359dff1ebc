"""The gateway against pysparkplug, through Mosquitto."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.plant_broker import GATEWAY_CLIENT
from harness.processes import until
from harness.sparkplug import Node, bd_seq, device, metric

POWER, WIND = ("T1", "power_kw"), ("T1", "wind_speed_ms")
POINTS = 'signal = "power_kw", metric = "P"', 'signal = "wind_speed_ms", metric = "V"'
TURBINE = device(*POINTS)
BIRTH = metric("P", 1200, "INT16", alias=1), metric("V", 9.5, alias=2)
BORN = {POWER: 1200, WIND: 9.5}
LOST = {POWER: "comm_lost", WIND: "comm_lost"}
REBIRTH = "request_rebirth = true\nrebirth_interval_seconds = 3600\n"


def power(value, **more):
    return metric(None, value, "INT16", alias=1, **more)


@pytest.fixture
def node(plant):
    node = Node(plant)
    yield node
    node.kill()


@pytest.fixture
def configure(plant, gateway, mosquitto):
    return lambda sections: gateway.configure(
        mosquitto.url, f'[[sparkplug]]\nurl = "{plant.url}"\n{sections}'
    )


@pytest.fixture
def start(configure, plant, consumer):
    def start(sections=TURBINE):
        configure(sections).start()
        plant.wait_for_gateways()

    return start


@pytest.fixture
def born(start, node, consumer):
    start()
    node.be_born(*BIRTH, session=7)
    consumer.expect(BORN)


def commands(plant):
    return [message for message in plant.messages if "CMD" in message.topic]


def extremes(consumer, key):
    return {value for point in consumer.series(*key) for value in (point.min, point.max)} - {None}


@pytest.mark.parametrize("ending", ["goodbye", "will"])
def test_an_edge_node_s_values_hold_from_birth_to_death(ending, start, node, plant, gateway, consumer):
    mast = device(
        'signal = "temperature_c", metric = "Air", scale = 0.1, offset = -40', asset="hill", keys=""
    )
    start(device(*POINTS, asset="T{n}", keys='numbers = "1-2"\ndevice_id = "WTG{n}"') + mast)
    node.call("connect", plant.port, [metric("Air", 615, "UINT16")], {"WTG1": BIRTH, "WTG2": BIRTH[:1]})
    values = BORN | {("T2", "power_kw"): 1200, ("T2", "wind_speed_ms"): "bad_address"}
    values["hill", "temperature_c"] = 21.5
    consumer.expect(values)
    node.call("update", "WTG1", [metric("P", -15, "INT16")])
    node.call("deregister", "WTG2")
    consumer.expect(
        values | {POWER: -15, ("T2", "power_kw"): "comm_lost", ("T2", "wind_speed_ms"): "comm_lost"}
    )
    gateway.wait_for_problem("the device is offline")
    node.call("disconnect") if ending == "goodbye" else node.kill()
    consumer.expect(dict.fromkeys(values, "comm_lost"))
    assert "the node is offline" in gateway.command("status", expect=3).stdout


def test_every_numeric_type_is_read_by_its_alias(start, node, consumer):
    scalars = {"INT8": -128, "INT16": -12_345, "INT32": -123_456_789, "INT64": -98_765_432_109}
    scalars |= {"UINT8": 255, "UINT16": 65_535, "UINT32": 4_000_000_000, "UINT64": 123_456_789_012}
    scalars |= {"FLOAT": -1234.625, "DOUBLE": 1_234_567.891, "BOOLEAN": True, "STRING": "-12.5"}
    arrays = {f"{kind}_ARRAY": [type(value)(0)] * 9 + [value] for kind, value in scalars.items()}
    sent = [metric(kind, value, kind) for kind, value in (scalars | arrays).items()]
    # Eclipse Tahu fills the upper bits of a short negative number, and puts UInt32 in the long field.
    sent.append(metric("extended", 0, "INT8", wire={"int_value": 2**32 - 5}))
    sent.append(metric("long", 0, "UINT32", wire={"long_value": 3_000_000_000}))
    points = [
        f'signal = "{m["name"]}", metric = "{m["name"]}"' + ", index = 9" * ("_" in m["name"]) for m in sent
    ]
    points += [
        'signal = "past", metric = "INT8_ARRAY", index = 10',
        'signal = "whole", metric = "INT8_ARRAY"',
    ]
    start(device(*points))
    node.be_born(*(metric(m["name"], None, m["type"], alias=alias) for alias, m in enumerate(sent)))
    consumer.expect({("T1", m["name"]): "not_available" for m in sent})
    node.send("DDATA", *(m | {"name": None, "alias": alias} for alias, m in enumerate(sent)))
    expected = {kind + suffix: float(value) for kind, value in scalars.items() for suffix in ("", "_ARRAY")}
    expected |= {"extended": -5, "long": 3e9, "past": "bad_address", "whole": "not_a_number"}
    consumer.expect({("T1", name): value for name, value in expected.items()})


def test_a_flagged_or_null_metric_has_no_value(born, node, consumer):
    for sent, expected in [
        (power(7, quality=0), "bad"),
        (power(7, quality=500), "uncertain"),
        (power(None), "not_available"),
        (power(800, quality=192), 800),
    ]:
        node.send("DDATA", sent)
        consumer.expect(BORN | {POWER: expected})
    assert extremes(consumer, POWER) == {1200, 800}


def test_a_template_s_members_are_metrics_and_share_its_quality(start, node, consumer):
    start(TURBINE.replace('metric = "', 'metric = "WTG/'))
    members = [metric("P", 1200, "INT16"), metric("V", 9.5)]
    node.be_born(metric("WTG", None, "TEMPLATE", alias=5, members=members))
    node.send("DDATA", metric(None, None, "TEMPLATE", alias=5, members=[metric("P", -3, "INT16")]))
    consumer.expect(BORN | {POWER: -3})
    node.send("DDATA", metric(None, None, "TEMPLATE", alias=5, members=[], quality=0))
    consumer.expect({POWER: "bad", WIND: "bad"})


def test_a_historical_value_is_reported_as_dropped_and_never_current(born, node, gateway, consumer):
    old = [power(7, historical=True, timestamp=1_750_000_000_000 + 60_000 * n) for n in range(3)]
    node.send("DDATA", power(900), *old)
    consumer.expect(BORN | {POWER: 900})
    notice = "historical values were dropped (3, from 2025-06-15 15:06:40 to 2025-06-15 15:08:40 UTC)"
    gateway.wait_for_problem(notice)
    node.be_born(BIRTH[0] | {"value": 7, "historical": True}, BIRTH[1], session=7)
    consumer.expect(BORN | {POWER: "no_data"})
    assert extremes(consumer, POWER) == {1200, 900} and notice in gateway.process.log()


def test_the_late_will_of_an_older_session_ends_nothing(born, node, consumer):
    node.be_born(*BIRTH, session=6)
    for older in (7, 5):
        node.send("NDEATH", bd_seq(older))
    node.send("DDATA", power(800))
    consumer.expect(BORN | {POWER: 800})
    node.send("NDEATH", bd_seq(6))
    consumer.expect(LOST)


def test_a_node_that_keeps_sending_after_its_death_is_read_again(born, node, gateway, consumer):
    node.send("NDEATH", bd_seq(7))
    gateway.wait_for_problem("the node is offline")
    until(lambda: node.send("DDATA", power(800)) or gateway.status()["devices"][0]["good_points"], "a value")
    consumer.expect({POWER: 800, WIND: "comm_lost"})
    gateway.wait_for_problem("sends data after its death")


def test_a_message_that_was_overtaken_does_not_replace_a_newer_value(born, node, consumer):
    for seq, sent in [(3, power(800)), (2, power(7)), (4, metric(None, 4.5, alias=2))]:
        node.seq = seq
        node.send("DDATA", sent)
    consumer.expect({POWER: 800, WIND: 4.5})


def test_an_alias_of_two_metrics_is_not_guessed(born, node, gateway, consumer):
    node.be_born(BIRTH[0], BIRTH[1] | {"alias": 1})
    node.send("DDATA", power(7))
    gateway.wait_for_problem("uses alias 1, which stands for two metrics")
    consumer.expect(LOST)


def test_a_broker_that_hangs_ends_the_values(born, plant, gateway, consumer):
    plant.process.child.send_signal(signal.SIGSTOP)
    consumer.expect(LOST)
    assert "the broker stopped answering" in gateway.process.log()


def test_a_dead_device_returns_only_with_a_birth_and_its_new_aliases(born, node, consumer):
    node.send("DDEATH")
    node.send("DDATA", metric("P", 7.0))
    consumer.expect(LOST)
    node.send("DBIRTH", BIRTH[0] | {"alias": 2}, BIRTH[1] | {"alias": 1})
    node.send("DDATA", metric(None, 4.5, alias=1))
    consumer.expect(BORN | {WIND: 4.5})
    assert extremes(consumer, POWER) == {1200}


def test_a_device_that_a_new_birth_leaves_out_loses_its_values(born, node, gateway, consumer):
    node.send("NBIRTH", bd_seq(7))
    consumer.expect(LOST)
    gateway.wait_for_problem("the node was born without this device")


def test_the_sequence_runs_across_devices_repeats_and_255(born, node, plant, consumer):
    for _ in range(300):
        node.send("DDATA", metric("X", 1.0), device="unread")
    node.send("DDATA", power(800))
    sent = until(lambda: [m for m in plant.messages if m.topic.endswith("DDATA/scada/WTG1")], "the message")
    plant.publish(sent[0].topic, sent[0].payload)
    consumer.expect(BORN | {POWER: 800})


def test_after_a_gap_a_value_is_unknown_until_it_is_sent_again(born, node, gateway, consumer):
    node.seq += 1
    node.send("DDATA", power(800))
    consumer.expect({POWER: 800, WIND: "comm_lost"})
    gateway.wait_for_problem("messages were lost")
    node.send("DDATA", metric(None, 4.5, alias=2))
    consumer.expect({POWER: 800, WIND: 4.5})
    assert gateway.status()["devices"][0]["error"] is None

    # The count has started again, so a birth with other aliases may have been lost.
    node.seq = 1
    node.send("DDATA", power(7))
    consumer.expect(LOST)
    assert 7 not in extremes(consumer, POWER)


def test_without_a_birth_only_what_explains_itself_is_read(start, node, gateway, consumer):
    node.send("DBIRTH", *BIRTH, retain=True)
    start()
    node.send("DDATA", power(-1), metric("P", -1, "INT16"), metric("V", 4.5))
    consumer.expect({POWER: "no_data", WIND: 4.5})
    gateway.wait_for_problem("no birth has come since the gateway connected")


def test_a_lost_broker_ends_the_values_and_the_aliases(born, node, plant, consumer):
    plant.kill()
    consumer.expect(LOST)
    plant.open()
    plant.wait_for_gateways()
    node.send("DDATA", power(7), metric("V", 4.5))
    consumer.expect({POWER: "comm_lost", WIND: 4.5})


def test_a_silent_device_goes_stale_if_the_config_says_so(start, node, gateway, consumer):
    start(device(*POINTS, keys='device_id = "WTG1"\nstale_seconds = 3'))
    node.be_born(*BIRTH)
    consumer.expect(LOST)
    gateway.wait_for_problem("silent for longer than stale_seconds")


def test_an_unreadable_message_is_named_and_its_values_are_unknown(born, node, plant, gateway, consumer):
    nested = metric("P", 1.0)
    for _ in range(9):
        nested = metric("T", None, "TEMPLATE", members=[nested])
    for payload, problem in [
        (b'{"P": 1}', "a message is not Sparkplug B"),
        (bytes(3 << 20), "over the limit of 2 MiB"),
        (b"\x22\x12SPBV1.0_COMPRESSED", "is compressed"),
        (bytes.fromhex(node.call("encode", None, [nested], True)), "nested deeper than the limit of 8"),
    ]:
        plant.publish("spBv1.0/hill/DDATA/scada/WTG1", payload)
        gateway.wait_for_problem(problem)
    consumer.expect(LOST)
    plant.publish("spBv1.0/hill/DDATA/scada/WTG1", bytes(5 << 20))
    plant.wait_for_gateways(2)
    assert "over the limit of 4 MiB" in gateway.process.log()
    node.be_born(*BIRTH)
    consumer.expect(BORN)


def test_by_default_the_gateway_only_subscribes(born, node, plant, gateway, consumer):
    node.seq += 5
    node.send("DDATA", metric(None, 1.0, alias=99))
    consumer.expect(LOST)
    assert "no birth has come" in gateway.command("probe", "--wait-seconds", 5, expect=1).stdout
    gateway.command("browse", "--node", "hill/scada", "--wait-seconds", 3)
    gateway.process.kill()
    log = plant.process.log()
    assert plant.packets_from_gateways() <= {"SUBSCRIBE", "PUBACK", "PINGREQ"}
    # Mosquitto calls MQTT 3.1.1 p2, and a clean session c1.
    assert len(re.findall(rf"as {GATEWAY_CLIENT} \(p2, c1, k10\)\.\n\d+: No will message", log)) == 3
    assert all(re.match("spBv1.0/hill/.(BIRTH|DATA)/", message.topic) for message in plant.messages)


def test_an_allowed_rebirth_is_the_only_message_and_is_not_repeated(start, node, plant, gateway, consumer):
    start(REBIRTH + TURBINE)
    [request] = until(lambda: commands(plant), "a request")
    assert request.topic == "spBv1.0/hill/NCMD/scada"
    assert node.call("decode_command", request.payload.hex()) == [["Node Control/Rebirth", "BOOLEAN", True]]
    node.be_born(*BIRTH)
    consumer.expect(BORN)
    node.seq += 1
    node.send("DDATA", power(800))
    consumer.expect({POWER: 800, WIND: "comm_lost"})
    first_log = plant.process.log()
    plant.kill()
    plant.open()
    gateway.wait_for_problem("no birth has come")
    consumer.expect(LOST)
    published = re.findall(rf"PUBLISH from {GATEWAY_CLIENT} \(d0, (q., r.)", first_log + plant.process.log())
    assert published == ["q0, r0"] and "Will message specified" not in first_log


def test_a_gap_brings_another_request(start, node, plant, consumer):
    start(REBIRTH.replace("3600", "5") + TURBINE)
    node.be_born(*BIRTH)
    consumer.expect(BORN)
    before = len(commands(plant))
    node.seq += 1
    node.send("DDATA", power(800))
    until(lambda: len(commands(plant)) > before, "a request")
    node.be_born(*BIRTH)
    consumer.expect(BORN)


def test_what_browse_prints_can_be_pasted_and_probed(configure, node, plant):
    def answered(gateway, *arguments):
        before = len(commands(plant))
        with ThreadPoolExecutor() as pool:
            running = pool.submit(gateway.command, *arguments)
            until(lambda: len(commands(plant)) > before, "a request")
            node.be_born(*BIRTH, metric("Name", "north", "STRING"), metric("I", [11, 22], "INT32_ARRAY"))
            return running.result().stdout

    pasted = answered(configure(REBIRTH), "browse", "--node", "hill/scada", "--wait-seconds", 8)
    assert 'device_id = "WTG1"' in pasted and "bdSeq" not in pasted and "north" not in pasted
    shown = answered(configure(REBIRTH + pasted), "probe")
    assert all(text in shown for text in ("hill/scada/WTG1\n", "P = 1200", "I = 22", "4 of 4 points"))
