"""Runs the `gatecast` binary on a lake of its own, and reads its tables and forecasts."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import tomli_w
from dataset import DAY, STEP_KEY, Dataset, Stretch, Unusable, seconds, spell
from scoring import QUANTILE_COLUMNS

TIME_ENDINGS = ("_at", "_start", "_end")
FORECAST_COLUMNS = ["site_id", "issued_at", "delivery_start", "available_mw", *QUANTILE_COLUMNS]
TELEMETRY_COLUMNS = (
    "asset_id,interval_start,interval_end,power_kw,wind_speed_ms,wind_direction_deg,irradiance_wm2,"
    "temperature_c,available,power_limit_kw"
)


def with_seconds(rows: pd.DataFrame) -> pd.DataFrame:
    is_time = [name for name in rows.columns if name.endswith(TIME_ENDINGS) and not name.startswith("extra")]
    return rows.assign(**{name: seconds(rows[name]) for name in is_time})


class Lake:
    def __init__(self, folder: Path, dataset: Dataset) -> None:
        """It is empty, unless `folder` is a copy of another's."""
        folder.mkdir(exist_ok=True)
        self.folder, self.dataset = folder, dataset
        config = tomli_w.dumps({"lake": {"uri": "lake"}} | dataset.config)
        (folder / "gatecast.toml").write_text(config, encoding="utf-8")

    def call(self, *words: str | Path) -> str:
        program = os.environ["GATECAST"]
        command = [program, "--config", self.folder / "gatecast.toml", *words]
        try:
            done = subprocess.run(command, capture_output=True, encoding="utf-8")
        except OSError as error:
            raise Unusable(f"cannot run GATECAST={program}: {error}") from error
        if done.returncode != 0:
            raise Unusable(f"gatecast {words[0]} exited with {done.returncode}:\n{done.stderr.strip()}")
        return done.stdout

    def land(self, kind: str, files: list[Path]) -> None:
        # Its summary says how many rows were bad.
        print(self.call("import", kind, *files), end="", file=sys.stderr)

    def land_rows(self, kind: str, rows: pd.DataFrame) -> None:
        if len(rows):
            rows.to_csv(self.folder / "rows.csv", index=False)
            self.land(kind, [self.folder / "rows.csv"])

    def show(self, table: str, *options: str) -> pd.DataFrame:
        text = self.call("show", table, "--format", "csv", *options)
        if not text.strip():
            raise Unusable(f"the data leaves {table} empty")
        ids = dict.fromkeys(["site_id", "asset_id", "model"], str)
        return pd.read_csv(
            io.StringIO(text), dtype=ids, keep_default_na=False, na_values=[""], low_memory=False
        )

    def table(self, table: str, *options: str) -> pd.DataFrame:
        return with_seconds(self.show(table, *options))

    def weather(self) -> pd.DataFrame:
        """The rows that Gatecast accepted, with a column for each `extra_*` field of the files."""
        rows, extras = self.table("bronze/nwp"), self.dataset.extra_weather()
        rows = rows[[name for name in rows.columns if not name.startswith("extra")]]
        return rows if extras is None else rows.merge(extras, how="left", on=STEP_KEY)

    def backtest(self, start: int, end: int, horizon_hours: int) -> pd.DataFrame:
        out = self.folder / "forecasts.parquet"
        window = ["--from", spell(start), "--to", spell(end), "--horizon", f"{horizon_hours}h"]
        self.call("backtest", *window, "--out", out)
        return with_seconds(pd.read_parquet(out, columns=FORECAST_COLUMNS))

    def telemetry(self) -> pd.DataFrame:
        """The rows that Gatecast accepted, as another lake can import them."""
        return self.show("silver/telemetry", "--columns", TELEMETRY_COLUMNS)

    def at_midnights(self, start: int, end: int) -> pd.DataFrame:
        """Each day as forecast at its midnight, by the models in use."""
        days = []
        for day in range(start, end, DAY):
            self.call("run", "--now", spell(day))
            rows = self.table("gold/forecast_latest", "--columns", ",".join(FORECAST_COLUMNS))
            days.append(rows[rows["delivery_start"].between(day, day + DAY, inclusive="left")])
        return pd.concat(days, ignore_index=True)

    def day_ahead(self, telemetry: pd.DataFrame, months: list[Stretch]) -> pd.DataFrame:
        """Trains before each month. The lake gets `telemetry` only up to then."""
        ends, landed_to, forecasts = seconds(telemetry["interval_end"]), 0, []
        for start, end in months:
            self.land_rows("telemetry", telemetry[(ends > landed_to) & (ends <= start)])
            landed_to = start
            self.call("train", "--now", spell(start))
            forecasts.append(self.at_midnights(start, end))
        return pd.concat(forecasts, ignore_index=True)
