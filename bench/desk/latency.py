"""Times `gatecast serve` with 1,000 sites while runs commit. docs/performance.md has the method."""

import argparse
import itertools
import json
import multiprocessing
import os
import random
import selectors
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import lakes
import polars as pl
from contenders import Gatecast
from fleet import WINDOW, Fleet

NOON = datetime(2026, 6, 17, 12, tzinfo=UTC)
SITES, CLIENTS = 1000, 50
RUNS, RUN_EVERY_SECONDS = 10, 5.0
POLICY = '[[role]]\nid = "desk"\ntables = ["gold/*"]\nsites = {sites}\nmask = ["q05_mw"]\n'
# As in deploy/systemd/gatecast-serve.service. Clients get it too, since they stand in for other machines.
DESK_NICE = -10
DESK_ENVIRONMENT = {"MIMALLOC_PURGE_DELAY": "-1"}


@dataclass
class Client:
    connection: socket.socket
    due_at: float
    sent_at: float | None = None
    bytes_left: int | None = None


def load(port: int, token: str, per_second: float, seconds: float) -> list[float]:
    """Each request's seconds, from when it was sent to its last byte."""
    choose, buffer, waiting = random.Random(1), bytearray(1 << 20), selectors.DefaultSelector()
    started, latencies = time.perf_counter(), list[float]()
    clients = [
        Client(socket.create_connection(("127.0.0.1", port)), started + choose.random() / per_second)
        for _ in range(CLIENTS)
    ]
    for client in clients:
        waiting.register(client.connection, selectors.EVENT_READ, client)
    while (now := time.perf_counter()) < started + seconds:
        for client in clients:
            if client.sent_at is None and client.due_at <= now:
                head = f"GET /v1/forecast?site=site-{choose.randrange(SITES):04} HTTP/1.1\r\nHost: desk\r\n"
                client.sent_at = time.perf_counter()
                client.connection.sendall(f"{head}Authorization: Bearer {token}\r\n\r\n".encode())
        next_due = min((client.due_at for client in clients if client.sent_at is None), default=now + 1)
        for key, _ in waiting.select(max(0.0, next_due - time.perf_counter())):
            client = key.data
            count = client.connection.recv_into(buffer)
            assert count and client.sent_at is not None, "the server hung up"
            if client.bytes_left is None:
                head = buffer[: buffer.index(b"\r\n\r\n") + 4].decode()
                assert head.startswith("HTTP/1.1 200"), head
                client.bytes_left = len(head) + int(head.split("content-length: ")[1].split()[0])
            client.bytes_left -= count
            if not client.bytes_left:
                latencies.append(time.perf_counter() - client.sent_at)
                client.due_at += choose.uniform(0.5, 1.5) / per_second
                client.sent_at = client.bytes_left = None
    return latencies


def listen(port: int, token: str) -> list[float]:
    """When each run's event came."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(
            f"GET /v1/events HTTP/1.1\r\nHost: desk\r\nAuthorization: Bearer {token}\r\n\r\n".encode()
        )
        events = (time.time() for line in connection.makefile() if line.startswith("event: vintage"))
        return list(itertools.islice(events, RUNS))


def favour() -> None:
    os.setpriority(os.PRIO_PROCESS, 0, DESK_NICE)


def measure(
    work: Path, per_second: float, is_favoured: bool, environment: dict[str, str], cleanup: ExitStack
) -> dict[str, float]:
    gatecast = Gatecast(Fleet(SITES), work / "gatecast", cleanup)
    gatecast.start_from(lakes.built(work, gatecast.fleet, lakes.new, NOON))
    with (gatecast.folder / "gatecast.toml").open("a") as config:
        config.write(
            POLICY.format(sites=json.dumps(gatecast.fleet.site_ids))
            + "[serve]\nmax_requests_per_second = 1000000\n"
        )
    token = subprocess.check_output(
        [*gatecast.command, "token", "create", "--role", "desk"], text=True
    ).strip()
    ends = list(lakes.windows(NOON, NOON + RUNS * WINDOW))
    deliveries = [gatecast.fleet.batches(end) + gatecast.fleet.heartbeats(end) for end in ends]

    nice = ["nice", "-n", str(DESK_NICE)] if is_favoured else []
    serve = [*nice, *gatecast.command, "serve", "--listen", "0", "--now", NOON.isoformat()]
    server = cleanup.enter_context(
        subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, env=os.environ | environment)
    )
    cleanup.callback(server.terminate)
    assert server.stdout
    port = int(server.stdout.readline().rsplit(":", 1)[1])
    pool = cleanup.enter_context(
        multiprocessing.get_context("spawn").Pool(2, favour if is_favoured else None)
    )
    heard = pool.apply_async(listen, (port, token))
    pool.apply(time.sleep, (1,))
    loaded = pool.apply_async(load, (port, token, per_second, RUNS * RUN_EVERY_SECONDS))
    for end, messages in zip(ends, deliveries, strict=True):
        started = time.perf_counter()
        gatecast.deliver(messages)
        gatecast.run(end)
        time.sleep(max(0.0, started + RUN_EVERY_SECONDS - time.perf_counter()))
    latencies, heard_at = loaded.get(60), heard.get(60)
    peak_kib = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    server.terminate()
    server.wait()

    commits = sorted((gatecast.lake / "gold/forecast_latest/_delta_log").glob("*.json"))[-RUNS:]
    audited = pl.read_parquet(gatecast.table("ops/audit")).filter(
        pl.col("object").str.contains("/v1/forecast")
    )
    assert len(latencies) <= len(audited) <= len(latencies) + CLIENTS, "the audit lacks answers"
    percentiles = statistics.quantiles(latencies, n=1000)
    return {
        "p50_ms": 1000 * percentiles[499],
        "p99_ms": 1000 * percentiles[989],
        "p999_ms": 1000 * percentiles[998],
        "requests_per_second": len(latencies) / (RUNS * RUN_EVERY_SECONDS),
        "follow_seconds": max(
            at - commit.stat().st_mtime for at, commit in zip(heard_at, commits, strict=True)
        ),
        "run_seconds": statistics.median(gatecast.seconds),
        "peak_mib": peak_kib / 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser("bench/run desk", description=__doc__)
    parser.add_argument(
        "--per-second", type=float, default=10, help="requests of each client; inf for no pause"
    )
    parser.add_argument(
        "--same-priority", action="store_true", help="do not favour the server and the clients over the runs"
    )
    parser.add_argument("--return-memory", action="store_true", help="leave the allocator at its default")
    parser.add_argument("--work", type=Path, help="keep the lake in this folder, and use one already there")
    options = parser.parse_args()
    is_favoured = os.geteuid() == 0 and not options.same_priority
    print(f"the server and the clients are at nice {DESK_NICE if is_favoured else 0}", flush=True)
    with (
        tempfile.TemporaryDirectory(dir=Path(__file__).parents[2] / "target") as scratch,
        ExitStack() as cleanup,
    ):
        work, environment = (
            (options.work or Path(scratch)).resolve(),
            {} if options.return_memory else DESK_ENVIRONMENT,
        )
        figures = measure(work, options.per_second, is_favoured, environment, cleanup)
    print(json.dumps({key: round(value, 3) for key, value in figures.items()}))


if __name__ == "__main__":
    main()
