"""A lake with a live forecast, and `gatecast serve` on it."""

import json
import math
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from harness.processes import Process, Spawn, free_port, run
from harness.programs import binary, wind_site

HOUR = timedelta(hours=1)
CODES = {"sender": "99XEXAMPLE-BRP-Z", "receiver": "99XEXAMPLE-TSO-I", "area": "99YEXAMPLE-AREA0"}


class Desk:
    """The sites `hill`, which is acme's, and `other`. The portfolio `germany` holds both."""

    def __init__(
        self, folder: Path, spawn: Spawn, more: str = "", other: str = "dale", tls: str = ""
    ) -> None:
        self.folder, self.lake, self.other, self.port = folder, folder / "lake", other, free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._spawn = spawn
        self.config = folder / "gatecast.toml"
        market = (Path(__file__).parents[3] / "config/markets/germany.toml").read_text()
        sites = wind_site("hill", 'attributes = { owner = "acme" }') + wind_site(json.dumps(other)[1:-1])
        portfolio = f'[[portfolio]]\nid = "germany"\nsites = {json.dumps(["hill", other])}\n[portfolio.ess]\n'
        codes = "".join(f'{key} = "{code}"\n' for key, code in CODES.items())
        serve = f'[serve]\npublic_url = "{self.url}"\n{tls}'
        self.config.write_text(f'[lake]\nuri = "lake"\n{serve}{market}{sites}{portfolio}{codes}{more}')

    def command(
        self, *arguments: object, expect: int = 0, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        return run(binary("GATECAST_BIN"), "--config", self.config, *arguments, expect=expect, **options)

    def load(self, kind: str, rows: list[dict[str, Any]]) -> None:
        pd.DataFrame(rows).to_csv(self.folder / "import.csv", index=False)
        self.command("import", kind, self.folder / "import.csv")

    def fill(self, now: datetime | None = None, measured: list[str] | None = None) -> "Desk":
        """Six hours of output and three days of weather, and a run: at `now`, or a live one."""
        hour = (now or datetime.now(UTC)).replace(minute=0, second=0, microsecond=0)
        starts = [hour - back * HOUR for back in range(1, 7)]
        self.load(
            "telemetry",
            [
                {
                    "asset_id": site,
                    "interval_start": start,
                    "interval_end": start + HOUR,
                    "power_kw": 1500 + 9 * start.hour,
                }
                for site in measured or ["hill", self.other]
                for start in starts
            ],
        )
        self.load_weather(hour - 8 * HOUR, 8)
        self.command("run", *(["--now", now.isoformat()] if now else []))
        return self

    def load_weather(self, at: datetime, wind_ms: float) -> None:
        steps = [
            {"valid_at": at + step * HOUR, "wind_speed_ms": wind_ms + math.sin(step / 5)}
            for step in range(80)
        ]
        run_of = {"model": "test", "init_at": at, "available_at": at}
        self.load(
            "nwp", [{"site_id": site} | run_of | step for site in ["hill", self.other] for step in steps]
        )

    def serve(self, now: datetime | None = None) -> Process:
        arguments = ["serve", "--listen", self.port, *(["--now", now.isoformat()] if now else [])]
        process = self._spawn(binary("GATECAST_BIN"), "--config", self.config, *arguments)
        process.wait_for_port(self.port)
        return process

    def token(self, role: str, *arguments: object) -> str:
        return self.command("token", "create", "--role", role, *arguments).stdout.strip()
