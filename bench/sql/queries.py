"""Times three queries on a year of 100 sites, with `gatecast sql` and with Python's deltalake and polars.

The last line is JSON. The exit status is 1 if the answers differ, or if Gatecast is the slower.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

SITES = [f"site-{number:03}" for number in range(100)]
START, END = datetime(2025, 1, 1, tzinfo=UTC), datetime(2026, 1, 1, tzinfo=UTC)
PERIOD = timedelta(minutes=15)
TRIES = 11
# Each with the tables that it reads.
QUERIES = {
    "one_day": (
        """SELECT site_id, sum(energy_mwh) AS mwh FROM gold_actuals
        WHERE delivery_start >= '2025-06-15' AND delivery_start < '2025-06-16'
        GROUP BY site_id ORDER BY site_id""",
        ["gold/actuals"],
    ),
    "year_by_month": (
        """SELECT site_id, date_part('month', market_day) AS month, sum(energy_mwh) AS mwh,
        max(power_mw) AS mw FROM gold_actuals GROUP BY site_id, month ORDER BY site_id, month""",
        ["gold/actuals"],
    ),
    "year_joined": (
        """SELECT a.site_id, sum(a.energy_mwh * p.day_ahead_price) AS revenue
        FROM gold_actuals a JOIN bronze_prices p ON a.delivery_start = p.delivery_start
        GROUP BY a.site_id ORDER BY a.site_id""",
        ["gold/actuals", "bronze/prices"],
    ),
}


def timed(folder: Path, *command: str | Path) -> tuple[float, subprocess.CompletedProcess[str]]:
    started = time.perf_counter()
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if ran.returncode != 0:
        sys.exit(f"{command} ended with {ran.returncode}: {ran.stderr}")
    return time.perf_counter() - started, ran


def build_lake(folder: Path, gatecast: str) -> None:
    """Imports a month at a time, and leaves the tables as `maintain` does."""
    market = '[[market]]\nid = "de"\ntimezone = "Europe/Berlin"\nperiod_minutes = 15\ncurrency = "EUR"\n'
    plant = 'kind = "wind"\nmarket = "de"\nlatitude = 52\nlongitude = 13\ncapacity_mw = 10\n'
    sites = "".join(f'[[site]]\nid = "{site}"\n{plant}' for site in SITES)
    (folder / "gatecast.toml").write_text(f'[lake]\nuri = "lake"\n{market}{sites}')
    random = np.random.default_rng(1)
    starts = pl.datetime_range(START, END, PERIOD, closed="left", eager=True).alias("start")
    periods = starts.to_frame().with_columns(end=pl.col("start") + PERIOD)

    def load(kind: str, rows: pl.DataFrame) -> None:
        rows.write_parquet(folder / "import.parquet")
        timed(folder, gatecast, "import", kind, "import.parquet")

    load("prices", periods.with_columns(day_ahead_price=random.normal(80, 50, len(periods)).round(2)))
    for _, month in periods.group_by(pl.col("start").dt.month(), maintain_order=True):
        rows = month.join(pl.DataFrame({"asset_id": SITES}), how="cross")
        rows = rows.rename({"start": "interval_start", "end": "interval_end"})
        load("telemetry", rows.with_columns(power_kw=random.uniform(500, 9500, len(rows)).round(1)))
    timed(folder, gatecast, "run", "--now", END.isoformat())
    timed(folder, gatecast, "maintain")


def measure(folder: Path, gatecast: str, query: str, tables: list[str]) -> dict[str, float | str]:
    """The two take turns, and their first try is not counted."""
    seconds: dict[str, list[float]] = {"seconds": [], "python_seconds": [], "python_loaded_seconds": []}
    for _ in range(TRIES):
        own_seconds, own = timed(folder, gatecast, "sql", "--verbose", "--format", "csv", query)
        peer_seconds, peer = timed(
            folder, sys.executable, Path(__file__).with_name("peer.py"), "lake", query, *tables
        )
        for all_tries, one in zip(
            seconds.values(), [own_seconds, peer_seconds, float(peer.stderr)], strict=True
        ):
            all_tries.append(one)
    answer, expected = (pl.read_csv(io.StringIO(ran.stdout)) for ran in [own, peer])
    assert len(answer) >= len(SITES)
    assert_frame_equal(answer, expected, rel_tol=1e-9)
    medians = {name: round(statistics.median(all_tries[1:]), 3) for name, all_tries in seconds.items()}
    return {**medians, "read": own.stderr.splitlines()[0]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, help="keep the lake in this folder, for the next time")
    gatecast = str(Path(os.environ["GATECAST"]).resolve())
    with tempfile.TemporaryDirectory() as temporary:
        folder = parser.parse_args().work or Path(temporary)
        if not (folder / "built").exists():
            folder.mkdir(parents=True, exist_ok=True)
            build_lake(folder, gatecast)
            (folder / "built").touch()
        result = {name: measure(folder, gatecast, *query) for name, query in QUERIES.items()}
    print(json.dumps(result))
    return int(any(float(one["seconds"]) > float(one["python_seconds"]) for one in result.values()))


if __name__ == "__main__":
    sys.exit(main())
