"""Counts the storage requests of runs and of `serve`, with a 10-site lake on SeaweedFS behind a proxy."""

import os
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from unittest.mock import patch
from urllib.parse import unquote

import lakes
from contenders import Gatecast
from counting_proxy import CountingProxy, Request, longest_chain
from fleet import WINDOW, Fleet
from parts import Figures

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests/interop"))
from harness.processes import Process  # noqa: E402
from harness.seaweed import Seaweed  # noqa: E402

NOON = datetime(2026, 6, 17, 12, tzinfo=UTC)
# Two whole cycles of checkpoints, and one hourly scoring.
COUNTED_RUNS = 20
DELAYED_RUNS = 3
# Far longer than it takes to start a request, so that those which do not wait for each other overlap.
DELAY_SECONDS = 0.1
# The time to S3 from its own region, for the two figures that are times.
REGION_DELAY_SECONDS = 0.02
# Long enough that the server reopens each table once.
IDLE_SECONDS = 135
GOLD_COMMIT = re.compile(r"/gold/forecast_latest/_delta_log/\d+\.json")


def start_store(gatecast: Gatecast, cleanup: ExitStack) -> CountingProxy:
    """Starts SeaweedFS and the proxy, and points the config and the environment at them."""

    def spawn(*command: object, cwd: Path) -> Process:
        process = Process(command, gatecast.folder / "seaweed.log", cwd=cwd)
        cleanup.callback(process.kill)
        return process

    cleanup.enter_context(patch.dict(os.environ))
    # Where tests/interop/run installs it.
    os.environ["PATH"] += f":{ROOT / 'target/seaweedfs/bin'}"
    store = Seaweed(gatecast.folder, spawn)
    proxy = CountingProxy(int(store.environment["AWS_ENDPOINT_URL"].rsplit(":", 1)[1]), cleanup)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(store.environment, AWS_ENDPOINT_URL=proxy.url)
    config = gatecast.folder / "gatecast.toml"
    text = config.read_text().replace('uri = "lake"', f'uri = "{store.url}/lake"')
    config.write_text(text + '[[role]]\nid = "desk"\ntables = ["gold/*"]\n')
    return proxy


def requests_of_run(gatecast: Gatecast, proxy: CountingProxy, end: datetime) -> list[Request]:
    gatecast.deliver(gatecast.fleet.batches(end) + gatecast.fleet.heartbeats(end))
    start = time.monotonic()
    gatecast.run(end)
    requests = proxy.since(start)
    write_trace(gatecast.folder / f"requests-{end:%H%M}.txt", requests)
    return requests


def write_trace(path: Path, requests: list[Request]) -> None:
    """Lists the requests, with a star on those of the longest chain. `--work` keeps the lists."""
    chain, zero = set(longest_chain(requests)), min(request.start for request in requests)
    lines = (
        f"{'*' if one in chain else ' '} {one.start - zero:7.3f} {one.end - zero:7.3f} "
        f"{one.status} {one.method:6} {unquote(one.path)}\n"
        for one in sorted(requests, key=lambda request: request.start)
    )
    path.write_text("".join(lines))


def gold_commit(requests: list[Request]) -> Request:
    return next(one for one in requests if one.method == "PUT" and GOLD_COMMIT.search(one.path))


def round_trips_to_gold(requests: list[Request]) -> int:
    commit = gold_commit(requests)
    return len(longest_chain(one for one in requests if one.end <= commit.start)) + 1


def get(port: int, path: str, token: str) -> HTTPResponse:
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request("GET", path, headers={"Authorization": f"Bearer {token}", "Connection": "close"})
    return connection.getresponse()


def next_vintage_at(events: HTTPResponse) -> float:
    return next(time.monotonic() for line in events if line.startswith(b"event: vintage"))


def serving(gatecast: Gatecast, proxy: CountingProxy, now: datetime, cleanup: ExitStack) -> Figures:
    """The requests of an idle server, and then how soon it notices a forecast and a revocation."""
    create = [*gatecast.command, "token", "create", "--role", "desk", "--name", "trader"]
    token = subprocess.check_output(create, text=True).strip()
    serve = [*gatecast.command, "serve", "--listen", "0", "--now", now.isoformat()]
    server = cleanup.enter_context(subprocess.Popen(serve, stdout=subprocess.PIPE, text=True))
    cleanup.callback(server.terminate)
    assert server.stdout
    port = int(server.stdout.readline().rsplit(":", 1)[1])
    start = time.monotonic()
    time.sleep(IDLE_SECONDS)
    idle = proxy.since(start)
    write_trace(gatecast.folder / "requests-idle.txt", idle)

    proxy.delay_seconds = REGION_DELAY_SECONDS
    follow_seconds = []
    with get(port, "/v1/events", token) as events, ThreadPoolExecutor(1) as listener:
        for end in lakes.windows(now, now + WINDOW * DELAYED_RUNS):
            heard_at = listener.submit(next_vintage_at, events)
            committed_at = gold_commit(requests_of_run(gatecast, proxy, end)).end
            follow_seconds.append(heard_at.result() - committed_at)
        gatecast.call("token", "revoke", "trader")
        revoked_at = time.monotonic()
        # The stream is the last of the token's uses to end.
        events.read()
        revocation_seconds = time.monotonic() - revoked_at
    with get(port, "/v1/events", token) as refusal:
        assert refusal.status == 401
    return {
        "bucket_requests_per_idle_second": len(idle) / IDLE_SECONDS,
        "bucket_follow_seconds": max(follow_seconds),
        "bucket_revocation_seconds": revocation_seconds,
    }


def bucket_runs(work: Path, cleanup: ExitStack) -> Figures:
    gatecast = Gatecast(Fleet(10), work / "bucket-runs", cleanup)
    proxy = start_store(gatecast, cleanup)
    lakes.new(gatecast, NOON)
    ends = list(lakes.windows(NOON, NOON + WINDOW * (COUNTED_RUNS + DELAYED_RUNS)))
    counts = [len(requests_of_run(gatecast, proxy, end)) for end in ends[:COUNTED_RUNS]]
    proxy.delay_seconds = DELAY_SECONDS
    trips = [round_trips_to_gold(requests_of_run(gatecast, proxy, end)) for end in ends[COUNTED_RUNS:]]
    print(f"{'bucket, 10':>20}: requests {counts}, round trips to gold {trips}", flush=True)
    return {
        "bucket_requests_per_run": statistics.mean(counts),
        "bucket_round_trips_to_gold": statistics.median(trips),
    }


def bucket_serve(work: Path, cleanup: ExitStack) -> Figures:
    gatecast = Gatecast(Fleet(10), work / "bucket-serve", cleanup)
    proxy = start_store(gatecast, cleanup)
    lakes.new(gatecast, NOON)
    return serving(gatecast, proxy, NOON, cleanup)


PARTS = [bucket_runs, bucket_serve]
