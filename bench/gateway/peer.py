"""The gateway's job as a plain script: poll Modbus, subscribe to OPC UA, aggregate, spool and publish."""

import asyncio
import json
import os
import struct
import sys
import time
import tomllib
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import paho.mqtt.client as mqtt
from asyncua import Client
from paho.mqtt.enums import CallbackAPIVersion
from pymodbus.client import AsyncModbusTcpClient

DOUBLES_PER_REQUEST = 31
NODES_PER_SUBSCRIPTION = 1000


class Point:
    __slots__ = ("covered", "greatest", "least", "since", "value", "weighted")

    def __init__(self, value: float, now: float) -> None:
        self.value = self.least = self.greatest = value
        self.since, self.weighted, self.covered = now, 0.0, 0.0

    def set(self, value: float, now: float) -> None:
        self.weighted += self.value * (now - self.since)
        self.covered += now - self.since
        self.value, self.since = value, now
        self.least, self.greatest = min(self.least, value), max(self.greatest, value)

    def close(self, now: float, window_seconds: int) -> list[float]:
        self.set(self.value, now)
        row = [
            self.weighted / self.covered,
            self.least,
            self.greatest,
            self.value,
            self.covered / window_seconds,
        ]
        self.least = self.greatest = self.value
        self.weighted = self.covered = 0.0
        return [round(number, 3) for number in row]


points: dict[tuple[str, str], Point] = {}


def record(key: tuple[str, str], value: float) -> None:
    if point := points.get(key):
        point.set(value, time.monotonic())
    else:
        points[key] = Point(value, time.monotonic())


async def poll_modbus(link: dict[str, Any]) -> None:
    url, device = urlparse(link["url"]), link["device"][0]
    client = AsyncModbusTcpClient(url.hostname, port=url.port, timeout=30)
    await client.connect()
    while True:
        due = time.monotonic() + 1
        for unit, asset in enumerate(device["assets"], 1):
            for first in range(0, len(device["points"]), DOUBLES_PER_REQUEST):
                block = device["points"][first : first + DOUBLES_PER_REQUEST]
                reply = await client.read_holding_registers(
                    block[0]["address"], count=4 * len(block), device_id=unit
                )
                values = struct.unpack(
                    f">{len(block)}d", struct.pack(f">{4 * len(block)}H", *reply.registers)
                )
                for point, value in zip(block, values, strict=True):
                    record((asset, point["signal"]), value)
        await asyncio.sleep(due - time.monotonic())


class Changes:
    def datachange_notification(self, node: Any, value: float | None, _data: object) -> None:
        if value is not None:
            asset, signal = node.nodeid.Identifier.split(".")
            record((asset, signal), value)


async def subscribe_opcua(link: dict[str, Any]) -> None:
    device = link["device"][0]
    async with Client(link["url"], timeout=60, watchdog_intervall=60) as client:
        index = await client.get_namespace_index(device["namespace"])
        names = [f"{asset}.{point['signal']}" for asset in device["assets"] for point in device["points"]]
        nodes = [client.get_node(f"ns={index};s={name}") for name in names]
        for first in range(0, len(nodes), NODES_PER_SUBSCRIPTION):
            subscription = await client.create_subscription(1000, Changes())
            chunk = nodes[first : first + NODES_PER_SUBSCRIPTION]
            await subscription.subscribe_data_change(chunk, queuesize=1, sampling_interval=1000)
        await asyncio.Future()


async def publish_windows(config: dict[str, Any], spool: Path) -> None:
    url, window_seconds = urlparse(config["broker"]["url"]), config["gateway"]["window_seconds"]
    client = mqtt.Client(CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    client.connect(url.hostname, url.port)
    client.loop_start()
    while True:
        await asyncio.sleep(window_seconds - time.time() % window_seconds)
        now = time.monotonic()
        rows = [[*key, *point.close(now, window_seconds)] for key, point in points.items()]
        payload = zlib.compress(json.dumps({"end": round(time.time()), "points": rows}).encode())
        with spool.open("wb") as file:
            file.write(payload)
            file.flush()
            os.fsync(file.fileno())
        client.publish("gatecast/v1/batch/peer", payload, qos=1)


async def main(path: Path) -> None:
    config = tomllib.loads(path.read_text())
    publishing = publish_windows(config, path.with_name("peer.batch"))
    await asyncio.gather(poll_modbus(config["modbus"][0]), subscribe_opcua(config["opcua"][0]), publishing)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
