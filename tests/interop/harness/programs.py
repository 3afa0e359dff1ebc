"""The programs under test, each with a config of its own."""

import json
import os
import subprocess
from datetime import datetime
from pathlib import Path
from typing import Any

from deltalake import DeltaTable

from harness.processes import Process, Spawn, run, until


def binary(variable: str) -> Path:
    assert variable in os.environ, f"{variable} is not set: start the tests with tests/interop/run"
    return Path(os.environ[variable])


class Gateway:
    """`gatecast-edge`. `sections` is the rest of its config, and continues the `[broker]` table."""

    def __init__(self, folder: Path, spawn: Spawn, gateway_id: str = "hill") -> None:
        self.id = gateway_id
        self.config = folder / f"gateway-{gateway_id}.toml"
        self.state = folder / "state" / gateway_id
        self._spawn = spawn
        self.process: Process

    def configure(self, broker_url: str, sections: str, window_seconds: int = 1) -> "Gateway":
        head = f'[gateway]\nid = "{self.id}"\nwindow_seconds = {window_seconds}\ntrust_clock = true\n'
        self.config.write_text(f'{head}[broker]\nurl = "{broker_url}"\n{sections}')
        return self

    def command(self, *arguments: object, expect: int | None = 0) -> subprocess.CompletedProcess[str]:
        return run(binary("GATECAST_EDGE_BIN"), "--config", self.config, *arguments, expect=expect)

    def start(self, *wrapper: str, **options: Any) -> "Gateway":
        command = binary("GATECAST_EDGE_BIN"), "--config", self.config, "--verbose", "run"
        self.process = self._spawn(*wrapper, *command, **options)
        return self

    def fast_forward(self, start: datetime, windows: int) -> Process:
        """Runs the gateway on a fast clock from `start`. The process ends once the windows are spooled."""
        arguments = "--config", self.config, "--start", start.isoformat(), "--windows", windows
        return self._spawn(binary("GATECAST_SIM_BIN"), "fast-forward", *arguments)

    def status(self) -> dict[str, Any]:
        return dict(
            json.loads(until(lambda: self.command("status", "--json", expect=None).stdout, "a status"))
        )

    def wait_for_problem(self, text: str) -> None:
        """Waits until `status` gives this as a device's problem."""
        until(
            lambda: any(text in (d["error"] or "") for d in self.status()["devices"]), f"the problem {text!r}"
        )

    def spooled(self) -> list[Path]:
        return sorted((self.state / "spool").glob("*.batch"))


class Jobs:
    """`gatecast`, with a lake in `folder` and one market, `de`, for `sites`. The broker may be None."""

    def __init__(self, folder: Path, broker_url: str | None, sites: str, broker: str = "") -> None:
        self.config = folder / "gatecast.toml"
        self.lake = folder / "lake"
        self._uri, self._storage_options = str(self.lake), dict[str, str]()
        market = '[[market]]\nid = "de"\ntimezone = "Europe/Berlin"\nperiod_minutes = 15\n'
        section = f'[broker]\nurl = "{broker_url}"\n{broker}' if broker_url else ""
        self.config.write_text(f'[lake]\nuri = "lake"\n{section}{market}{sites}')

    def command(self, *arguments: object, expect: int | None = 0) -> subprocess.CompletedProcess[str]:
        return run(binary("GATECAST_BIN"), "--config", self.config, *arguments, expect=expect)

    def move_to(self, uri: str, storage_options: dict[str, str]) -> None:
        self._uri, self._storage_options = uri, storage_options
        self.config.write_text(self.config.read_text().replace('uri = "lake"', f'uri = "{uri}"'))

    def table(self, name: str) -> DeltaTable:
        return DeltaTable(f"{self._uri}/{name}", storage_options=self._storage_options)

    def rows(self, table: str) -> list[dict[str, Any]]:
        return list(self.table(table).to_pyarrow_table(engine="datafusion").to_pylist())


def wind_site(site_id: str, more: str = "") -> str:
    place = "latitude = 52.1\nlongitude = 13.2\ncapacity_mw = 4.0"
    return f'[[site]]\nid = "{site_id}"\nkind = "wind"\nmarket = "de"\n{place}\n{more}\n'
