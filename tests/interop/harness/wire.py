"""A second reader of the wire format, written from docs/wire.md, and a consumer that uses it."""

import json
import struct
import threading
import zlib
from dataclasses import dataclass
from typing import Any

import paho.mqtt.client as mqtt
import zstandard

from harness.processes import PATIENCE_SECONDS, until

HEADER = struct.Struct("<3sBIqqqqBIIIB")
QUALITIES = [
    "good",
    "no_data",
    "comm_lost",
    "bad",
    "uncertain",
    "not_available",
    "bad_address",
    "not_a_number",
]


@dataclass(frozen=True)
class Point:
    mean: float | None
    min: float | None
    max: float | None
    last: float | None
    coverage: float
    quality: str


@dataclass(frozen=True)
class Batch:
    gateway_id: str
    epoch: int
    sequence: int
    start_seconds: float
    end_seconds: float
    clock_doubtful: bool
    gaps: list[dict[str, Any]]
    points: dict[tuple[str, str], Point]
    payload: bytes


def decode(payload: bytes) -> Batch:
    magic, version, checksum, epoch, sequence, start, end, flags, count, names_bytes, gaps_bytes, id_bytes = (
        HEADER.unpack_from(payload)
    )
    assert (magic, version, checksum) == (b"GCB", 1, zlib.crc32(payload[8:]))
    gateway_id = payload[HEADER.size :][:id_bytes].decode()
    body = zstandard.decompress(payload[HEADER.size + id_bytes :])
    names = body[:names_bytes].decode().split("\n")
    gaps = json.loads(body[names_bytes:][:gaps_bytes] or "[]")
    columns = body[names_bytes + gaps_bytes :]
    words, octets, planes = (
        struct.unpack_from(f"<{3 * count}H", columns),
        columns[6 * count :],
        columns[9 * count :],
    )

    def value(row: int, statistic: int) -> float | None:
        zigzag = int.from_bytes(planes[statistic * count + row :: 4 * count], "little")
        present, decimals = octets[count + row], octets[2 * count + row]
        return float((zigzag >> 1 ^ -(zigzag & 1)) / 10**decimals) if present >> statistic & 1 else None

    points = {}
    for row in range(count):
        mean, least, greatest, last = (value(row, statistic) for statistic in range(4))
        coverage, quality = words[2 * count + row] / 10_000, QUALITIES[octets[row]]
        points[names[words[row]], names[words[count + row]]] = Point(
            mean, least, greatest, last, coverage, quality
        )
    return Batch(gateway_id, epoch, sequence, start / 1e6, end / 1e6, bool(flags & 1), gaps, points, payload)


class Consumer:
    """Takes every gateway's batches, and answers each with a receipt while `receipts` is true."""

    def __init__(self, port: int, receipts: bool = True) -> None:
        self.receipts = receipts
        self.batches: list[Batch] = []
        subscribed = threading.Event()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        self.client.on_connect = lambda client, *_: client.subscribe("gatecast/v1/batch/+", qos=1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _client, _data, message: self._take(message)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert subscribed.wait(PATIENCE_SECONDS)

    def _take(self, message: mqtt.MQTTMessage) -> None:
        if message.topic.endswith("/_marker"):
            return
        batch = decode(message.payload)
        self.batches.append(batch)
        if self.receipts:
            receipt = {
                "version": 1,
                "gateway_id": batch.gateway_id,
                "batches": [[batch.epoch, batch.sequence]],
            }
            self.client.publish(f"gatecast/v1/receipt/{batch.gateway_id}", json.dumps(receipt), qos=1)

    def series(self, asset: str, signal: str) -> list[Point]:
        return [batch.points[asset, signal] for batch in self.batches if (asset, signal) in batch.points]

    def expect(self, expected: dict[tuple[str, str], float | str]) -> Batch:
        """Waits for a new batch where each point has this mean throughout, or no value and this quality."""
        first = len(self.batches)

        def summary(batch: Batch) -> dict[tuple[str, str], object]:
            points = {key: batch.points[key] for key in expected if key in batch.points}
            return {
                key: p.mean if p.coverage == 1 else p if p.coverage else p.quality
                for key, p in points.items()
            }

        try:
            return until(
                lambda: next((b for b in self.batches[first:] if summary(b) == expected), None), "a batch"
            )
        except AssertionError as error:
            raise AssertionError(
                f"wanted {expected}, last {[summary(b) for b in self.batches[-1:]]}"
            ) from error

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()
