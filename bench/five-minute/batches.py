"""The gateway's batch format, version 1, as wire/src/codec describes it."""

import struct
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

MAGIC = b"GCB\x01"
HEADER = struct.Struct("<4qB3IB")
DECIMALS = 3
STATISTICS = ("mean", "min", "max", "last")
QUALITIES = (
    "good",
    "no_data",
    "comm_lost",
    "bad",
    "uncertain",
    "not_available",
    "bad_address",
    "not_a_number",
)


@dataclass
class Batch:
    gateway_id: str
    epoch: int
    sequence: int
    start_us: int
    end_us: int
    clock_doubtful: bool
    names: list[str]
    # One entry a point. Assets and signals are indexes into `names`.
    assets: NDArray[Any]
    signals: NDArray[Any]
    coverage: NDArray[Any]
    quality: NDArray[Any]
    # One row for each of STATISTICS, with NaN where there is no value.
    values: NDArray[Any]


def encode(batch: Batch) -> bytes:
    points, names = len(batch.assets), "\n".join(batch.names).encode()
    present = np.packbits(~np.isnan(batch.values), axis=0, bitorder="little")
    integers = np.rint(np.nan_to_num(batch.values) * 10**DECIMALS).astype("<i8").ravel()
    planes = ((integers << 1) ^ (integers >> 63)).view(np.uint8).reshape(-1, 8).T
    words = np.stack([batch.assets, batch.signals, np.rint(batch.coverage * 10_000)]).astype("<u2")
    octets = np.stack([batch.quality, present[0], np.full(points, DECIMALS)]).astype(np.uint8)
    gateway_id = batch.gateway_id.encode()
    numbers = (batch.epoch, batch.sequence, batch.start_us, batch.end_us)
    header = HEADER.pack(*numbers, batch.clock_doubtful, points, len(names), 0, len(gateway_id))
    rest = (
        header
        + gateway_id
        + zstandard.compress(names + words.tobytes() + octets.tobytes() + planes.tobytes())
    )
    return b"".join([MAGIC, struct.pack("<I", zlib.crc32(rest)), rest])


def decode(payload: bytes) -> Batch:
    if payload[:8] != MAGIC + struct.pack("<I", zlib.crc32(payload[8:])):
        raise ValueError("not a whole batch")
    epoch, sequence, start, end, flags, points, names_bytes, gaps_bytes, id_bytes = HEADER.unpack_from(
        payload, 8
    )
    body_at = 8 + HEADER.size + id_bytes
    body = zstandard.decompress(payload[body_at:])
    at = names_bytes + gaps_bytes
    assets, signals, coverage = np.frombuffer(body, "<u2", 3 * points, at).reshape(3, -1)
    quality, present, decimals = np.frombuffer(body, np.uint8, 3 * points, at + 6 * points).reshape(3, -1)
    planes = np.frombuffer(body, np.uint8, offset=at + 9 * points).reshape(8, -1)
    zigzag = np.ascontiguousarray(planes.T).view("<i8").reshape(4, -1)
    values = ((zigzag >> 1) ^ -(zigzag & 1)) / 10.0**decimals
    values[np.unpackbits(present[None], axis=0, count=4, bitorder="little") == 0] = np.nan
    gateway_id, names = (
        payload[body_at - id_bytes : body_at].decode(),
        body[:names_bytes].decode().split("\n"),
    )
    columns = (assets, signals, coverage / 10_000, quality, values)
    return Batch(gateway_id, epoch, sequence, start, end, bool(flags & 1), names, *columns)
