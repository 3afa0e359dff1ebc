"""Measures the gateway and a plain Python script from outside, by /proc and the kernel's socket counters."""

import argparse
import json
import os
import re
import struct
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import paho.mqtt.client as mqtt
from harness import wire
from harness.mosquitto import Mosquitto
from harness.processes import Process, run, until
from paho.mqtt.enums import CallbackAPIVersion

ASSETS, SIGNALS = 50, 100
POINTS = 2 * ASSETS * SIGNALS
WEEK_OF_WINDOWS = 7 * 288
MIB = 1 << 20
# A window's heartbeat and receipt follow its batch.
SETTLE_SECONDS = 1


class Listener:
    """Keeps the last batch, and answers the gateway's with receipts."""

    def __init__(self, port: int) -> None:
        self.count, self.last = 0, b""
        self.client = mqtt.Client(CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        self.client.on_message = lambda _client, _data, message: self.take(bytes(message.payload))
        self.client.connect("127.0.0.1", port)
        self.client.subscribe("gatecast/v1/batch/+", qos=0)
        self.client.loop_start()

    def take(self, payload: bytes) -> None:
        self.count, self.last = self.count + 1, payload
        if payload.startswith(b"GCB"):
            receipt = {
                "version": 1,
                "gateway_id": "bench",
                "batches": [struct.unpack_from("<qq", payload, 8)],
            }
            self.client.publish("gatecast/v1/receipt/bench", json.dumps(receipt), qos=1)

    def wait_for(self, batches: int) -> None:
        goal = self.count + batches
        until(lambda: self.count >= goal, "batches", seconds=400 * batches)
        time.sleep(SETTLE_SECONDS)


@dataclass
class Counters:
    seconds: float
    cpu_seconds: float
    sent_to_broker_bytes: int
    from_plant_bytes: int

    @classmethod
    def read(cls, pid: int, broker_port: int) -> "Counters":
        user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
        cpu_seconds = (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")
        sockets = [line for line in run("ss", "-tinpOH").stdout.splitlines() if f"pid={pid}," in line]

        def total(counter: str, to_broker: bool) -> int:
            chosen = (line for line in sockets if (f":{broker_port} " in line) == to_broker)
            return sum(map(int, re.findall(rf"{counter}:(\d+)", " ".join(chosen))))

        return cls(time.monotonic(), cpu_seconds, total("bytes_acked", True), total("bytes_received", False))


def peak_rss_mib(process: Process) -> float:
    status = Path(f"/proc/{process.child.pid}/status").read_text()
    return round(int(status.split("VmHWM:")[1].split()[0]) / 1024, 1)


def measure(process: Process, listener: Listener, broker_port: int, windows: int) -> dict[str, float]:
    listener.wait_for(2)
    before = Counters.read(process.child.pid, broker_port)
    listener.wait_for(windows)
    after = Counters.read(process.child.pid, broker_port)
    seconds = after.seconds - before.seconds
    return {
        "rss_mib": peak_rss_mib(process),
        "cpu_percent": round(100 * (after.cpu_seconds - before.cpu_seconds) / seconds, 2),
        "bytes_per_point": round(
            (after.sent_to_broker_bytes - before.sent_to_broker_bytes) / windows / POINTS, 1
        ),
        "from_plant_kib_per_second": round(
            (after.from_plant_bytes - before.from_plant_bytes) / seconds / 1024, 1
        ),
    }


def spool_a_week(spool: Path, batch: bytes) -> None:
    """Copies of one real batch, each under the id and window of another five minutes."""
    first_start = int(time.time()) // 300 * 300 - WEEK_OF_WINDOWS * 300
    for index in range(WEEK_OF_WINDOWS):
        sequence, start = 10_000 + index, first_start + 300 * index
        rest = struct.pack("<4q", 1, sequence, start * 10**6, (start + 300) * 10**6) + batch[40:]
        name = f"{sequence:010}_1_{start}_{start + 300}.batch"
        (spool / name).write_bytes(batch[:4] + struct.pack("<I", zlib.crc32(rest)) + rest)


def benchmark(options: argparse.Namespace, folder: Path, spawn: Callable[..., Process]) -> dict[str, Any]:
    broker = Mosquitto(folder, spawn).start("allow_anonymous true\nset_tcp_nodelay true")
    listener, config = Listener(broker.port), folder / "gateway.toml"
    simulator = spawn(
        options.simulator, "noise", "--assets", ASSETS, "--signals", SIGNALS, "--sections", config
    )
    until(lambda: "changed every value" in simulator.log(), "the simulator")
    head = f'[gateway]\nid = "bench"\nwindow_seconds = {options.window_seconds}\n'
    config.write_text(f'{head}[broker]\nurl = "{broker.url}"\n{config.read_text()}')

    print("Measuring the gateway", file=sys.stderr)
    gateway = spawn(options.gateway, "--config", config, "run")
    result: dict[str, Any] = measure(gateway, listener, broker.port, options.windows)
    gateway.stop()
    batch = wire.decode(listener.last)
    assert sum(point.coverage == 1 and point.min < point.max for point in batch.points.values()) == POINTS
    result["binary_mib"] = round(options.gateway.stat().st_size / MIB, 1)

    print("Measuring it while it sends a week's spool", file=sys.stderr)
    spool = folder / "state/bench/spool"
    spool_a_week(spool, batch.payload)
    gateway = spawn(options.gateway, "--config", config, "run")
    until(lambda: not any(spool.glob("*_1_*.batch")), "an empty spool", seconds=600)
    listener.wait_for(2)
    result["rss_mib_with_week_spooled"] = peak_rss_mib(gateway)
    gateway.stop()
    assert "damaged" not in gateway.log() and listener.count > WEEK_OF_WINDOWS

    print("Measuring the Python script", file=sys.stderr)
    peer = spawn(sys.executable, Path(__file__).with_name("peer.py"), config)
    result["python"] = measure(peer, listener, broker.port, options.windows)
    assert len(json.loads(zlib.decompress(listener.last))["points"]) == POINTS
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateway", type=Path, required=True)
    parser.add_argument("--simulator", type=Path, required=True)
    parser.add_argument("--window-seconds", type=int, default=10, help="a batch is as large at any length")
    parser.add_argument("--windows", type=int, default=3, help="how many to measure, after two to warm up")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:

        def spawn(*command: object) -> Process:
            process = Process(command, Path(name) / f"{time.monotonic_ns()}.log")
            cleanup.callback(process.kill)
            return process

        result = benchmark(options, Path(name), spawn)
    print(f"{'':28}{'gatecast-edge':>14}{'Python':>10}")
    for figure, value in result.items():
        if figure != "python":
            print(f"{figure:28}{value:>14}{result['python'].get(figure, ''):>10}")
    print(json.dumps(result))


if __name__ == "__main__":
    main()
