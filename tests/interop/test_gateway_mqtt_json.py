"""The gateway against JSON that paho publishes through Mosquitto."""

import json
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from harness import certificates
from harness.processes import run, until

POWER = ("T1", "power_kw")
TOPIC = "plant/T1"


def device(keys="", **paths):
    points = ", ".join(f"{{ signal = '{signal}', path = '{path}' }}" for signal, path in paths.items())
    return f'[[mqtt.device]]\nasset = "T1"\ntopic = "{TOPIC}"\n{keys}\npoints = [{points}]\n'


@pytest.fixture
def configure(plant, gateway, mosquitto):
    return lambda sections: gateway.configure(mosquitto.url, f'[[mqtt]]\nurl = "{plant.url}"\n{sections}')


@pytest.fixture
def start(configure, plant, consumer):
    def start(sections):
        configure(sections).start()
        plant.wait_for_gateways()

    return start


def values_seen(consumer):
    return {value for point in consumer.series(*POWER) for value in (point.min, point.max)} - {None}


def test_each_path_gives_its_number_or_says_why_not_and_nothing_is_sent(start, plant, consumer):
    cases = {
        "grid.p": -1200.5,
        "$.phases[1]": 22,
        '["a.b"].c': 3,
        "tags[name=V].value": 9.5,
        "on": 1,
        "text": 123.456,
        "comma": 12.5,
        "ambiguous": "not_a_number",
        "word": "not_a_number",
        "nan": "not_a_number",
        "grid": "not_a_number",
        "nothing": "not_available",
        "phases[3]": "bad_address",
    }
    start(device(**{f"s{n}": path for n, path in enumerate(cases)}))
    message = {"grid": {"p": -1200.5}, "phases": [11, 22], "a.b": {"c": 3}, "on": True, "nothing": None}
    message |= {"tags": [{"name": "P", "value": 1}, {"name": "V", "value": "9.5"}], "nan": float("nan")}
    message |= {"text": " 123.456", "comma": "12,5", "ambiguous": "1,234", "word": 'a "NaN" inside'}
    plant.publish(TOPIC, json.dumps(message))
    consumer.expect({("T1", f"s{n}"): value for n, value in enumerate(cases.values())})
    assert plant.packets_from_gateways() <= {"SUBSCRIBE", "PUBACK", "PINGREQ"}


def test_assets_may_share_a_topic_or_have_one_for_each_value(start, plant, consumer, tmp_path):
    rows = "signal,topic,path,scale\npower_kw,all,[id={n}].w,0.001\nwind_speed_ms,plant/{asset}/wind,$,\n"
    (tmp_path / "points.csv").write_text(rows)
    start('[[mqtt.device]]\nasset = "T{n}"\nnumbers = "1-12"\npoints_file = "points.csv"\n')
    until(lambda: plant.process.log().count("SUBACK to gatecast") == 2, "both subscriptions")
    for n in range(1, 13):
        plant.publish("all", json.dumps({"id": n, "w": 1000 * n}))
        plant.publish(f"plant/T{n}/wind", f"{n}.5")
    signals = {"power_kw": 0, "wind_speed_ms": 0.5}
    consumer.expect({(f"T{n}", signal): n + more for n in range(1, 13) for signal, more in signals.items()})


def test_a_value_that_is_not_sent_again_goes_stale(start, plant, gateway, consumer):
    start(device("stale_seconds = 8", power_kw="p", wind_speed_ms="v"))
    plant.publish(TOPIC, '{"p": 5, "v": 9}')
    plant.publish(TOPIC, '{"p": 6}')
    consumer.expect({POWER: 6, ("T1", "wind_speed_ms"): 9})
    consumer.expect({POWER: "comm_lost", ("T1", "wind_speed_ms"): "comm_lost"})
    gateway.wait_for_problem(f"nothing fresh has come for p on {TOPIC} within stale_seconds (8)")


def test_a_retained_message_with_no_time_is_never_a_value(start, plant, gateway, consumer):
    plant.publish(TOPIC, '{"p": 7}', retain=True)
    start(device(power_kw="p"))
    gateway.wait_for_problem("only a retained message has come")
    plant.publish(TOPIC, '{"p": 800}', retain=True)
    consumer.expect({POWER: 800})
    plant.kill()
    consumer.expect({POWER: "comm_lost"})
    assert values_seen(consumer) == {800}


def test_a_retained_message_counts_if_its_time_is_fresh_in_any_notation(configure, plant):
    now, berlin = datetime.now(UTC), ZoneInfo("Europe/Berlin")
    seconds, local = now.timestamp(), now.astimezone(berlin)
    times = [seconds, int(seconds * 1e3), int(seconds * 1e6), int(seconds * 1e9), str(int(seconds))]
    times += [now.strftime("%FT%TZ"), local.isoformat(), local.strftime("%FT%T%z"), local.strftime("%F %T")]
    times += [seconds - 7200]
    plant.publish(TOPIC, json.dumps([{"p": 5, "t": each} for each in times]), retain=True)
    points = [f'{{ signal = "s{n}", path = "[{n}].p", time_path = "[{n}].t" }}' for n in range(len(times))]
    keys = 'timezone = "Europe/Berlin"\nstale_seconds = 900'
    gateway = configure(device(keys).replace("points = []", f"points = [{', '.join(points)}]"))
    shown = gateway.command("probe", "--wait-seconds", 8, expect=1).stdout
    assert [line.split()[2] for line in shown.splitlines()[1:-1]] == ["5"] * 9 + ["no_data"]


@pytest.mark.parametrize(
    ("stamp", "problem"),
    [
        ({"t": 1_750_000_000}, "older than stale_seconds"),
        ({"t": "2999-01-01T00:00:00Z"}, "ahead of the gateway's"),
        ({"t": "2026-01-01 00:00:00"}, "set timezone"),
        ({"t": "noon"}, "neither ISO 8601 nor a count"),
        ({}, "nothing at time_path"),
    ],
)
def test_a_message_with_a_wrong_time_is_not_used(stamp, problem, start, plant, gateway, consumer):
    start(device('time_path = "t"', power_kw="p"))
    plant.publish(TOPIC, json.dumps({"p": 800, "t": time.time()}))
    plant.publish(TOPIC, json.dumps({"p": 6, "t": time.time() - 60}))
    plant.publish(TOPIC, json.dumps({"p": 7} | stamp))
    gateway.wait_for_problem(problem)
    consumer.expect({POWER: 800})
    assert values_seen(consumer) == {800}


@pytest.mark.parametrize(
    ("payload", "problem"),
    [
        ("offline", "is not JSON"),
        ("[" * 200 + "]" * 200, "recursion limit"),
        (" " * 300_000, "limit of 256 KiB"),
    ],
    ids=["text", "deep", "large"],
)
def test_an_unreadable_message_ends_the_value_and_is_named(payload, problem, start, plant, gateway, consumer):
    start(device(power_kw="p"))
    plant.publish(TOPIC, '{"p": 5}')
    plant.publish(TOPIC, payload)
    consumer.expect({POWER: "not_a_number"})
    gateway.wait_for_problem(problem)
    plant.publish(TOPIC, '{"p": 800}')
    consumer.expect({POWER: 800})


def test_what_browse_prints_can_be_pasted(configure, start, plant, consumer):
    plant.publish(TOPIC, json.dumps({"name": "north", "P.avg": "12.5", "grid": {"i": [11, 22]}}), retain=True)
    plant.publish("plant/air", "21.5", retain=True)
    plant.publish("office/air", "19", retain=True)
    pasted = configure("").command("browse", "--topic", "plant/#", "--wait-seconds", 3).stdout
    assert "north" not in pasted and "office" not in pasted
    start(pasted)
    plant.wait_for_gateways(2)
    for message in list(plant.messages):
        plant.publish(message.topic, message.payload)
    consumer.expect({("T1", "p_avg"): 12.5, ("T1", "grid_i_1"): 22, ("air", "air"): 21.5})


def test_tls_a_client_certificate_and_a_password_reach_the_plant_s_broker(idle_mosquitto, gateway, tmp_path):
    authority = certificates.make(tmp_path, "authority")
    broker, client = (certificates.make(tmp_path, name, authority) for name in ("broker", "hill"))
    run("mosquitto_passwd", "-b", "-c", tmp_path / "passwords", "hill", "correct horse")
    tls = f"cafile {authority.certificate}\ncertfile {broker.certificate}\nkeyfile {broker.key}\n"
    idle_mosquitto.start(f"{tls}require_certificate true\npassword_file {tmp_path / 'passwords'}")
    keys = f'url = "{idle_mosquitto.url.replace("mqtt:", "mqtts:")}"\n{client.keys()}client_id = "observer"\n'
    keys += 'username = "hill"\npassword_file = "password"\n'

    def browse(section, trusted, password, expect):
        (tmp_path / "password").write_text(password)
        gateway.configure("mqtt://127.0.0.1:1", f'[[{section}]]\n{keys}ca_file = "{trusted.certificate}"\n')
        shown = gateway.command("--verbose", "browse", "--wait-seconds", 0, expect=expect).stderr
        assert "horse" not in shown
        return shown

    for section in ("mqtt", "sparkplug"):
        assert "refused the login" in browse(section, authority, "wrong horse", 1)
        assert "UnknownIssuer" in browse(section, client, "correct horse", 1)
        browse(section, authority, "correct horse", 0)
    assert idle_mosquitto.process.log().count("as observer (p2, c1, k10, u'hill')") == 2
