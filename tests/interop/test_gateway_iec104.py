"""The gateway against c104."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness.processes import until

# By object address: the type, the value sent, and what the gateway should report.
POINTS = {
    1: ("M_ME_NC_1", 1250.5, 1250.5),
    2: ("M_ME_NB_1", -1234, -1234),
    3: ("M_ME_NA_1", 0.5, 0.5),
    4: ("M_SP_NA_1", True, 1),
    5: ("M_DP_NA_1", "OFF", 0),
    6: ("M_ME_TF_1", 7.5, 7.5),
    7: ("M_SP_TB_1", False, 0),
    8: ("M_DP_TB_1", "ON", 1),
    70_000: ("M_ME_TE_1", 42, 42),
}
GENERAL_INTERROGATION = 100


class Station:
    def __init__(self, spawn, port):
        self.spawn, self.port = spawn, port
        self.start()

    def start(self):
        program = Path(__file__).parent / "harness/iec104_station.py"
        options = {"stdin": subprocess.PIPE, "env": os.environ | {"TZ": "UTC"}}
        self.process = self.spawn(sys.executable, "-P", program, self.port, **options)
        for address, (_, value, _) in POINTS.items():
            self.set(address, value)
        self.tell("start")
        self.process.wait_for_port(self.port)

    def tell(self, message):
        self.process.child.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.child.stdin.flush()

    def set(self, address, value, **more):
        self.tell({"station": 47, "address": address, "type": POINTS[address][0], "value": value, **more})

    def asdu_types(self):
        lines = self.process.log().splitlines()
        frames = [bytes.fromhex(line.split()[1]) for line in lines if line.startswith("frame")]
        return [frame[6] for frame in frames if len(frame) > 6]

    def section(self, keys="common_address = 47", addresses=POINTS):
        points = ", ".join(f'{{ signal = "o{address}", address = {address} }}' for address in addresses)
        link = f'[[iec104]]\nurl = "tcp://127.0.0.1:{self.port}"\n'
        return f'{link}[[iec104.device]]\nasset = "rtu"\n{keys}\npoints = [{points}]\n'


@pytest.fixture
def station(spawn, free_port):
    return Station(spawn, free_port())


def objects(values):
    return {("rtu", f"o{address}"): value for address, value in values.items()}


def test_interrogation_changes_and_quality_arrive_and_no_command_is_sent(
    station, gateway, mosquitto, consumer
):
    gateway.configure(mosquitto.url, station.section(addresses=[*POINTS, 99])).start()
    consumer.expect(objects({address: point[2] for address, point in POINTS.items()} | {99: "bad_address"}))
    station.set(1, 900.25)
    station.set(2, 5, quality="Invalid")
    station.set(3, 0.25, quality="NonTopical")
    station.set(4, False)
    station.set(5, "INTERMEDIATE")
    station.set(8, "OFF", tag_seconds=0)
    consumer.expect(objects({1: 900.25, 2: "bad", 3: "uncertain", 4: 0, 5: "uncertain", 8: 0}))
    assert station.asdu_types() == [GENERAL_INTERROGATION]


def test_time_tags_are_read_in_the_station_s_zone(station, gateway, mosquitto, consumer):
    gateway.configure(mosquitto.url, station.section('common_address = 47\ntimezone = "Asia/Tokyo"')).start()
    consumer.expect(objects({6: 7.5}))
    station.set(6, 8.5, tag_seconds=9 * 3600)
    consumer.expect(objects({6: 8.5}))
    assert gateway.status()["devices"][0]["error"] is None

    # A station that is really on UTC still gives its values, by interrogation, and the engineer is told.
    station.set(6, 9.5, tag_seconds=0)
    consumer.expect(objects({6: 9.5}))
    assert "540 min behind" in gateway.command("status", expect=3).stdout


def test_a_restarted_station_is_interrogated_again(station, gateway, mosquitto, consumer):
    gateway.configure(mosquitto.url, station.section()).start()
    consumer.expect(objects({1: 1250.5}))
    station.process.kill()
    consumer.expect(objects({1: "comm_lost"}))
    station.start()
    until(lambda: station.asdu_types(), "an interrogation")
    consumer.expect(objects({1: 1250.5}))


def test_probe_names_a_wrong_common_address(station, gateway):
    gateway.configure("mqtt://127.0.0.1:1", station.section("common_address = 48"))
    assert "check common_address" in gateway.command("probe", expect=1).stdout
