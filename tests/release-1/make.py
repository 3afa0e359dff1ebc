"""Makes the fixtures with a release's programs: `python make.py FOLDER_OF_PROGRAMS`. See README.md."""

import getpass
import json
import os
import queue
import re
import shutil
import socket
import socketserver
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import history
import paho.mqtt.publish
import zstandard
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

HERE = Path(__file__).parent.resolve()
PROGRAMS = Path(sys.argv[1]).resolve()
LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 60
GATEWAY = """
gateway = {{ id = "hill" }}
broker = {{ url = "mqtt://127.0.0.1:{broker}" }}
[[modbus]]
url = "tcp://127.0.0.1:{plant}"
timeout_seconds = 10
[[modbus.device]]
unit = "1-2"
asset = "hill-{{n}}"
addressing = "modicon"
points = [
  {{ signal = "power_kw", address = 40001, type = "u16" }},
  {{ signal = "wind_speed_ms", address = 40002, type = "u16", scale = 0.1 }},
]
"""


def at(clock: str) -> datetime:
    return datetime.fromisoformat(f"2026-06-15T{clock}").replace(tzinfo=UTC)


def call(program: str, arguments: str) -> str:
    """Relative paths and a made-up user keep this machine out of the tables."""
    command = [str(PROGRAMS / program), *arguments.split()]
    return subprocess.check_output(command, env={"USER": "operator"}, text=True)


def gatecast(arguments: str) -> str:
    return call("gatecast", arguments)


def run(clock: str) -> None:
    gatecast(f"--config with-broker.toml run --now {history.stamp(at(clock))}")


class Turbine(socketserver.StreamRequestHandler):
    """Answers every Modbus read with its power and wind speed."""

    speed_ms = 0.0

    def handle(self) -> None:
        while request := self.rfile.read(12):
            # Gives the gateway time to send its heartbeat, before its fast clock ends it.
            time.sleep(0.5)
            values = round(history.turbine_kw(self.speed_ms)), round(10 * self.speed_ms)
            self.wfile.write(request[:4] + struct.pack(">H2sBHH", 7, request[6:8], 4, *values))


@contextmanager
def mosquitto() -> Iterator[int]:
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    settings = f"user {getpass.getuser()}\nlistener {port} {LOOPBACK}\nallow_anonymous true\nlog_dest none\n"
    Path("mosquitto.conf").write_text(settings)
    with subprocess.Popen(["mosquitto", "-c", "mosquitto.conf"]) as broker:
        time.sleep(1)
        try:
            yield port
        finally:
            broker.terminate()


def listen(port: int, topic: str) -> queue.Queue[bytes]:
    heard: queue.Queue[bytes] = queue.Queue()
    subscribed = threading.Event()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _client, _data, message: heard.put(bytes(message.payload))
    client.on_subscribe = lambda *_: subscribed.set()
    client.connect(LOOPBACK, port)
    client.subscribe(f"gatecast/v1/{topic}", qos=1)
    client.loop_start()
    subscribed.wait(PATIENCE_SECONDS)
    return heard


def publish(port: int, topic: str, payload: bytes, retain: bool = False) -> None:
    paho.mqtt.publish.single(f"gatecast/v1/{topic}", payload, 1, retain, LOOPBACK, port)


def record_windows(clock: str, windows: int) -> list[Path]:
    Turbine.speed_ms = history.wind_ms(at(clock))
    start = history.stamp(at(clock))
    call("gatecast-plant-sim", f"fast-forward --config gateway.toml --start {start} --windows {windows}")
    return sorted(Path("state/hill/spool").glob("*.batch"))


def send(port: int, batches: list[Path]) -> None:
    for batch in batches:
        publish(port, "batch/hill", batch.read_bytes())


def fill_lake(port: int) -> None:
    Path("telemetry.csv").write_text(history.telemetry(at("09:00"), at("10:15")))
    Path("weather.csv").write_text(history.weather(at("09:00")))
    shutil.copytree(HERE / "imported", "imported")
    gatecast("import telemetry telemetry.csv")
    gatecast("import nwp weather.csv")
    gatecast("import telemetry imported/telemetry-in-part.csv")
    gatecast("import outages imported/outages.csv --profile planner")
    # Ten more commits put the record of that import in a checkpoint.
    for day in range(10, 20):
        Path("limit.csv").write_text(f"kind,start,end,Left\nlimit,2026-07-{day},2026-07-{day} 12:00,5\n")
        gatecast("import outages limit.csv --site meadow --profile planner")
    print(gatecast("train --now 2026-06-15T09:00:00Z"))
    run("09:00")

    # The gateway is off from 09:30 to 09:45, which leaves a gap.
    for start, windows, end in [("09:00", 3, "09:15"), ("09:15", 3, "09:30"), ("09:45", 4, "10:05")]:
        batches = record_windows(start, windows)
        send(port, batches)
        for batch in batches:
            batch.unlink()
        run(end)

    heartbeat = listen(port, "heartbeat/hill").get(timeout=PATIENCE_SECONDS)
    (HERE / "heartbeat.json").write_bytes(heartbeat)
    # The same from a second gateway, edited so that it raises every alert about a gateway.
    unwell = json.loads(heartbeat)
    unwell.update(gateway_id="meadow", clock="doubtful", last_receipt_at=unwell["started_at"])
    unwell["spool"].update(batches=40, days_of_room=0.0, write_error="Read-only file system")
    unwell["devices"][0].update(error="no reply within 1s", last_good_read_at=unwell["started_at"])
    publish(port, "heartbeat/meadow", json.dumps(unwell).encode(), retain=True)
    publish(port, "batch/meadow", b"not a batch")
    run("10:06")

    gatecast("export --portfolio germany --day 2026-06-16 --now 2026-06-15T10:07:00Z")
    created = gatecast("token create --role desk --name ann")
    (HERE / "token.txt").write_text(re.findall(r"gatecast_\w+", created)[0] + "\n")
    shutil.copytree("lake", HERE / "lake")
    # A table's first commit notes where it was made. Nothing reads that.
    for commit in (HERE / "lake").rglob(f"{0:020}.json"):
        commit.write_text(commit.read_text().replace(str(Path.cwd()), ""))


def record_tables() -> None:
    for log in sorted(Path("lake").glob("*/*/_delta_log")):
        layer, table = log.parts[1:3]
        shown = gatecast(f"show {layer}/{table} --format json")
        if not json.loads(shown):
            sys.exit(f"{layer}/{table} has no rows")
        (HERE / "expected" / layer).mkdir(parents=True, exist_ok=True)
        (HERE / "expected" / layer / f"{table}.json.zst").write_bytes(zstandard.compress(shown.encode(), 19))


def record_next_forecast() -> None:
    gatecast("run --now 2026-06-15T10:10:00Z")
    for subject in ["hill", "meadow", "germany"]:
        columns = "delivery_start,basis,model_id,available_mw,mean_mw,q10_mw,q50_mw,q90_mw"
        shown = gatecast(
            f"show forecast --site {subject} --as-of 2026-06-15T10:14:00Z --columns {columns} --format json"
        )
        (HERE / "expected" / f"next-forecast-{subject}.json").write_text(shown)


def fill_spool(port: int) -> None:
    record_windows("10:05", 3)
    *sound, newest = record_windows("10:30", 3)
    # A start that finds a cut file, and closes no window, leaves the gap in state.json.
    newest.write_bytes(newest.read_bytes()[:-10])
    record_windows("10:45", 0)
    shutil.copytree("state/hill/spool", HERE / "spool")

    receipts = listen(port, "receipt/hill")
    send(port, sound)
    run("10:45")
    while len(json.loads(receipt := receipts.get(timeout=PATIENCE_SECONDS))["batches"]) < len(sound):
        pass
    (HERE / "receipt.json").write_bytes(receipt)


def main() -> None:
    for made in ["lake", "spool", "expected"]:
        if (HERE / made).exists():
            shutil.rmtree(HERE / made)
    with (
        tempfile.TemporaryDirectory() as scratch,
        socketserver.ThreadingTCPServer((LOOPBACK, 0), Turbine) as plant,
    ):
        os.chdir(scratch)
        threading.Thread(target=plant.serve_forever, daemon=True).start()
        config = Path(shutil.copy(HERE / "gatecast.toml", ".")).read_text()
        with mosquitto() as port:
            Path("with-broker.toml").write_text(f'{config}[broker]\nurl = "mqtt://{LOOPBACK}:{port}"\n')
            Path("gateway.toml").write_text(GATEWAY.format(broker=port, plant=plant.server_address[1]))
            fill_lake(port)
            record_tables()
            record_next_forecast()
            fill_spool(port)
        plant.shutdown()


if __name__ == "__main__":
    main()
