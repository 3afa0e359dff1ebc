"""Lands a backlog of Kafka records with `gatecast run` and a Python script, and times runs on a full folder.

The last line is JSON. The exit status is 1 if the two land different rows, if Gatecast needs 500 MiB, or if
it is not twice as fast.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from confluent_kafka import Producer
from deltalake import DeltaTable

SITES, ASSETS_A_SITE = 100, 10
ASSETS = [f"site-{site:03}-t{number}" for site in range(SITES) for number in range(ASSETS_A_SITE)]
INTERVAL = timedelta(minutes=5)
NOW = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
PARTITIONS = 4


def config(feed: str) -> str:
    text = '[lake]\nuri = "lake"\n[[market]]\nid = "de"\ntimezone = "Europe/Berlin"\nperiod_minutes = 15\n'
    for site in range(SITES):
        assets = ", ".join(f'{{ id = "{name}" }}' for name in ASSETS[site * ASSETS_A_SITE :][:ASSETS_A_SITE])
        plant = 'kind = "wind"\nmarket = "de"\nlatitude = 52\nlongitude = 13\ncapacity_mw = 30'
        text += f'[[site]]\nid = "site-{site:03}"\n{plant}\nasset = [{assets}]\n'
    return text + feed


def fill(cluster: Producer, records: int) -> None:
    random, steps = np.random.default_rng(1), records // len(ASSETS)
    for step in range(steps):
        start, end = (f"{NOW - (steps - step - n) * INTERVAL:%Y-%m-%dT%H:%M:%SZ}" for n in (0, 1))
        values = random.uniform((0, 3), (3000, 15), (len(ASSETS), 2)).round(1).tolist()
        for number, (asset, (kw, wind)) in enumerate(zip(ASSETS, values, strict=True)):
            record = {"asset_id": asset, "interval_start": start, "interval_end": end}
            value = json.dumps({**record, "power_kw": kw, "wind_speed_ms": wind})
            cluster.produce("scada", value, partition=number % PARTITIONS)
        if step % 20 == 19:
            cluster.flush()
    cluster.flush()


def measure(folder: Path, table: str | None, *command: str | Path) -> dict[str, float]:
    """The peak memory, and the seconds from the start to the end, and to the last commit to `table`."""
    started = time.time()
    ran = subprocess.run(["time", "-f", "%M", *command], cwd=folder, capture_output=True, text=True)
    if ran.returncode != 0:
        sys.exit(f"{command} ended with {ran.returncode}: {ran.stderr}")
    figures = {"process_seconds": time.time() - started, "peak_mib": int(ran.stderr.split()[-1]) / 1024}
    if table:
        commits = (folder / table / "_delta_log").glob("*.json")
        figures["landed_seconds"] = max(path.stat().st_mtime for path in commits) - started
    return figures


def summary(tries: list[dict[str, float]]) -> dict[str, float]:
    def over_tries(name: str) -> float:
        values = [one[name] for one in tries]
        return round(max(values) if name == "peak_mib" else statistics.median(values), 3)

    return {name: over_tries(name) for name in tries[0]}


def readings(table: Path) -> pl.DataFrame:
    columns = ["origin", "sequence", "signal", "asset_id", "interval_start", "interval_end", "mean"]
    return pl.read_parquet(DeltaTable(table).file_uris(), columns=columns).sort(columns[:3])


def kafka(folder: Path, gatecast: str, records: int, tries: int) -> dict[str, Any]:
    # The mock keeps 5 MB of each partition, which holds a million records only if they are packed well.
    packing = {"compression.type": "zstd", "compression.level": 12, "linger.ms": 5000}
    cluster = Producer({"test.mock.num.brokers": 3, "log_level": 3, **packing})
    brokers = [f"{one.host}:{one.port}" for one in cluster.list_topics("scada").brokers.values()]
    fill(cluster, records)
    feed = f'[[feed]]\nid = "scada"\nkind = "kafka"\nbrokers = {brokers}\ntopic = "scada"\ntls = false\n'
    (folder / "gatecast.toml").write_text(config(feed))
    own, peer, script = [], [], Path(__file__).with_name("peer.py")
    for _ in range(tries):
        for name in ("lake", "peer"):
            shutil.rmtree(folder / name, ignore_errors=True)
        own.append(measure(folder, "lake/bronze/telemetry", gatecast, "run"))
        peer.append(measure(folder, "peer", sys.executable, script, brokers[0], "scada", "peer"))
    landed = readings(folder / "lake/bronze/telemetry")
    assert len(landed) == 2 * records and landed.equals(readings(folder / "peer"))
    figures = {"gatecast": summary(own), "python": summary(peer)}
    speedup = figures["python"]["landed_seconds"] / figures["gatecast"]["landed_seconds"]
    return {"records": records, **figures, "speedup": round(speedup, 2)}


def full_folder(folder: Path, gatecast: str, files: int, tries: int) -> dict[str, Any]:
    """Each run finds one new file: with few others, and with `files` that have landed."""
    result: dict[str, Any] = {"files": files}
    for name, count in [("empty", 1), ("full", files)]:
        shutil.rmtree(folder)
        (folder / "drop").mkdir(parents=True)
        (folder / "gatecast.toml").write_text(
            config('[[feed]]\nid = "drop"\nkind = "folder"\ndir = "drop"\n')
        )
        runs = []
        for number in range(count + tries):
            start, end = (f"{NOW - (count + tries - number - n) * INTERVAL:%Y-%m-%dT%H:%MZ}" for n in (0, 1))
            text = f"asset_id,start,end,power_kw\n{ASSETS[0]},{start},{end},{500 + number % 997}\n"
            (folder / f"drop/{number}.csv").write_text(text)
            if number >= count - 1:
                runs.append(measure(folder, None, gatecast, "run"))
        result[name] = {"first_run_seconds": round(runs[0]["process_seconds"], 2), **summary(runs[1:])}
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--files", type=int, default=365 * 288)
    parser.add_argument("--tries", type=int, default=5)
    parser.add_argument("--only", choices=["kafka", "folder"])
    options, gatecast = parser.parse_args(), str(Path(os.environ["GATECAST"]).resolve())
    result = {}
    with tempfile.TemporaryDirectory() as temporary:
        if options.only != "folder":
            result["kafka"] = kafka(Path(temporary), gatecast, options.records, options.tries)
        if options.only != "kafka":
            result["folder"] = full_folder(Path(temporary), gatecast, options.files, options.tries)
    print(json.dumps(result))
    figures = result.get("kafka")
    return int(figures is not None and (figures["speedup"] < 2 or figures["gatecast"]["peak_mib"] >= 500))


if __name__ == "__main__":
    sys.exit(main())
