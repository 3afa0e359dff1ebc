"""Replays a month of 5-minute runs with faults, and counts the missed gates.

docs/performance.md has the method. The last line is JSON. The exit status is 1 if a gate was missed, or a
reading was lost or doubled.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from deltalake import DeltaTable
from fleet import ASSETS, WEATHER_EVERY, WINDOW, Fleet
from plants import Gateways, Share

START = datetime(2026, 6, 1, tzinfo=UTC)
FLEET = Fleet(6)
BY_GATEWAY = 4
PERIOD = timedelta(minutes=15)
GATE_BEFORE = timedelta(minutes=30)
GATES = """gate = [
    { name = "day-ahead", local_time = "12:00", days_before = 1 },
    { name = "continuous", minutes_before = 30 },
]
"""
# Gateways have this long to deliver a window, as under the systemd timer.
RUN_AFTER = timedelta(seconds=15)
FAULTS_A_DAY = {"kill": 3.0, "freeze": 0.5, "dead_broker": 0.5, "dead_feed": 0.5, "damaged_file": 0.5}
LONGEST_OUTAGE_WINDOWS = 72
REPAIRED_AFTER = timedelta(hours=2)
DAMAGED_TABLES = [
    "bronze/nwp",
    "silver/telemetry",
    "silver/site_output",
    "gold/base_forecast",
    "gold/forecast",
    "gold/forecast_latest",
    "ops/models",
]


def await_that(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.002)


class Replay:
    def __init__(self, folder: Path, cleanup: ExitStack, seed: int) -> None:
        self.folder, self.lake, self.cleanup, self.luck = (
            folder,
            folder / "lake",
            cleanup,
            random.Random(seed),
        )
        self.gateways = Gateways(folder, FLEET, FLEET.site_ids[:BY_GATEWAY])
        self.share = Share(folder, FLEET, FLEET.site_ids[BY_GATEWAY:])
        FLEET.write_config(folder, self.gateways.mosquitto.port)
        config = folder / "gatecast.toml"
        text = config.read_text().replace("period_minutes = 15\n", f"period_minutes = 15\n{GATES}")
        config.write_text(f'{text}[[feed]]\nid = "share"\nkind = "folder"\ndir = "share"\n')
        self.command = [os.environ["GATECAST"], "--config", str(config)]
        self.counts: Counter[str] = Counter()
        self.takeover_seconds: dict[str, list[float]] = {"kill": [], "freeze": []}
        # What puts each fault right, and when.
        self.remedies: dict[str, tuple[datetime, Callable[[], object]]] = {}
        self.gateways.start_broker()
        cleanup.callback(self.gateways.kill_broker)
        self.share.mount()

    def gatecast(self, *arguments: object) -> None:
        """A command may fail only while a fault lasts."""
        done = subprocess.run([*self.command, *map(str, arguments)], capture_output=True, text=True)
        if done.returncode and not self.remedies:
            self.counts["failures_without_a_fault"] += 1
            print(f"gatecast {arguments}: {done.stdout}{done.stderr}", file=sys.stderr)

    def spawn(self, name: str, now: datetime, *arguments: str) -> tuple[subprocess.Popen[bytes], Path]:
        log = self.folder / f"{name}.log"
        with log.open("wb") as output:
            command = [*self.command, "run", "--trigger", "continuous", "--now", now.isoformat(), *arguments]
            process = subprocess.Popen(command, stdout=output, stderr=output)
        self.cleanup.callback(process.kill)
        return process, log

    def strike_leader(self, fault: str, now: datetime) -> None:
        """The window's run is left to a leader and a standby, whose clocks go on at the usual pace."""
        terms = set(self.lake.glob("_lease/*.json"))
        leader, _ = self.spawn("leader", now)
        await_that(lambda: set(self.lake.glob("_lease/*.json")) - terms, "the leader's lease")
        standby, log = self.spawn("standby", now, "--standby")
        time.sleep(self.luck.random() * 0.08)
        leader.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
        struck_at = time.monotonic()
        await_that(lambda: "forecast issued" in log.read_text(), "the standby's forecast")
        self.takeover_seconds[fault].append(time.monotonic() - struck_at)
        leader.send_signal(signal.SIGCONT)
        leader.wait(60)
        standby.terminate()
        standby.wait(60)

    def damage_a_file(self) -> None:
        table = self.lake / self.luck.choice(DAMAGED_TABLES)
        files = sorted(DeltaTable(table).file_uris())
        is_data = files and self.luck.random() < 0.5
        file = Path(self.luck.choice(files)) if is_data else max(table.glob("_delta_log/*.json"))
        os.truncate(file, file.stat().st_size // 2)

    def begin(self, fault: str, end: datetime) -> None:
        back_at = end + WINDOW * self.luck.randint(1, LONGEST_OUTAGE_WINDOWS)
        if fault == "dead_broker":
            self.gateways.kill_broker()
            self.remedies[fault] = back_at, self.gateways.start_broker
        elif fault == "dead_feed":
            self.share.unmount()
            self.remedies[fault] = back_at, self.share.mount
        elif fault == "damaged_file":
            self.damage_a_file()
            self.remedies[fault] = end + REPAIRED_AFTER, lambda: self.gatecast("repair")

    def mend(self, by: datetime) -> None:
        for fault in [fault for fault, (due_at, _) in self.remedies.items() if due_at <= by]:
            self.remedies.pop(fault)[1]()

    def window(self, end: datetime, faults: list[str]) -> None:
        self.mend(end)
        for fault in faults:
            if fault not in self.remedies:
                self.counts[fault] += 1
                self.begin(fault, end)
        if (end - START) % WEATHER_EVERY == timedelta():
            FLEET.weather(end, end).write_parquet(self.folder / "weather.parquet")
            self.gatecast("import", "nwp", self.folder / "weather.parquet")
        self.gateways.close_window(end)
        self.share.close_window(end)
        strikes = [fault for fault in faults if fault in self.takeover_seconds]
        for fault in strikes:
            self.strike_leader(fault, end + RUN_AFTER)
        if not strikes:
            self.gatecast("run", "--now", (end + RUN_AFTER).isoformat())
        if (end.hour, end.minute) == (0, 30):
            self.gatecast("maintain")
        if (end.hour, end.minute, end.weekday()) == (1, 30, 0):
            self.gatecast("train", "--now", end.isoformat())

    def judge_gate(self, gate: datetime) -> None:
        """Reads as a trader would. What closes needs a forecast of the last five minutes, for every site."""
        periods = [gate + GATE_BEFORE]
        # Noon in Berlin closes tomorrow, of which this is the last period.
        periods += [gate + timedelta(hours=36) - PERIOD] * ((gate.hour, gate.minute) == (10, 0))
        latest = pl.read_delta(str(self.lake / "gold/forecast_latest"))
        fresh = latest.filter(pl.col("produced_at").is_between(gate - WINDOW, gate))
        for period in periods:
            self.counts["gates"] += 1
            if fresh.filter(delivery_start=period)["site_id"].n_unique() < FLEET.sites:
                self.counts["gates_missed"] += 1
                print(f"missed the gate at {gate} for {period}, with {list(self.remedies)}", file=sys.stderr)

    def count_readings(self, end: datetime) -> None:
        self.mend(datetime.max.replace(tzinfo=UTC))
        for _ in range(3):
            self.gateways.send()
            self.gatecast("run", "--now", (end + 2 * RUN_AFTER).isoformat())
        expected = ((end - START) // WINDOW + 1) * FLEET.sites * ASSETS
        power = pl.scan_delta(str(self.lake / "bronze/telemetry")).filter(signal="power_kw")
        for table in (power, pl.scan_delta(str(self.lake / "silver/telemetry"))):
            keys = table.select("asset_id", "interval_start").collect()
            self.counts["readings_lost"] += expected - keys.n_unique()
            self.counts["readings_doubled"] += len(keys) - keys.n_unique()
        self.counts["readings"] = expected
        runs = pl.read_delta(str(self.lake / "ops/runs"))
        self.counts["gates_missed_by_its_own_count"] = int(runs["gates_missed"].sum())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=30)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    ends = [START + WINDOW * index for index in range(int(options.days * 288))]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        replay = Replay(Path(folder), cleanup, options.seed)
        # A fault hurts most in the last run before a gate. The first two hours make every table.
        before_gates = [end for end in ends[24:] if (end + WINDOW - START) % PERIOD == timedelta()]
        faults: dict[datetime, list[str]] = {}
        for fault, rate in FAULTS_A_DAY.items():
            for end in replay.luck.sample(before_gates, max(1, round(rate * options.days))):
                faults.setdefault(end, []).append(fault)
        for end in ends:
            replay.window(end, faults.get(end, []))
            if (end + WINDOW - START) % PERIOD == timedelta():
                replay.judge_gate(end + WINDOW)
            if (end.hour, end.minute) == (23, 55):
                print(f"{end:%d %B}: {dict(replay.counts)}", flush=True)
        replay.count_readings(ends[-1])
    slowest = {
        f"slowest_seconds_after_{fault}": round(max(all), 1) for fault, all in replay.takeover_seconds.items()
    }
    wrong = [
        "gates_missed",
        "gates_missed_by_its_own_count",
        "readings_lost",
        "readings_doubled",
        "failures_without_a_fault",
    ]
    print(json.dumps(dict.fromkeys(wrong, 0) | replay.counts | slowest))
    return int(any(replay.counts[key] for key in wrong))


if __name__ == "__main__":
    sys.exit(main())
