"""The three jobs, each with a folder of its own, behind one interface."""

import os
import shutil
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import polars as pl
from broker import Broker
from deltalake import DeltaTable
from fleet import Fleet, Message

HERE = Path(__file__).parent


class Contender(ABC):
    def __init__(self, fleet: Fleet, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        fleet.assets().write_parquet(folder / "assets.parquet")
        self.fleet, self.folder, self.lake = fleet, folder, folder / "lake"
        self.seconds: list[float] = []
        self.peak_mib = 0.0

    @abstractmethod
    def deliver(self, messages: list[Message]) -> None:
        """Makes the messages pending. This is not timed."""

    @abstractmethod
    def run(self, now: datetime) -> None:
        """Does one run, and adds its time to `seconds`."""

    def start_from(self, lake: Path) -> None:
        # Files are never changed in place, so links are as good as copies.
        shutil.copytree(lake, self.lake, copy_function=os.link)

    def table(self, name: str) -> list[str]:
        return list(DeltaTable(self.lake / name).file_uris())

    def time_process(self, *command: str | Path, stdin: str = "") -> None:
        """From before the process starts until it has exited."""
        # A child of this process would report this process's peak if it were higher.
        measured = ["time", "-f", "%M", "-o", self.folder / "peak-kib", *command]
        started = time.perf_counter()
        done = subprocess.run(measured, input=stdin, capture_output=True, text=True, check=False)
        self.seconds.append(time.perf_counter() - started)
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr}")
        self.peak_mib = max(self.peak_mib, int((self.folder / "peak-kib").read_text()) / 1024)


class BrokerFed(Contender):
    def __init__(self, fleet: Fleet, folder: Path, cleanup: ExitStack) -> None:
        super().__init__(fleet, folder)
        self.broker = Broker(folder, cleanup)

    def deliver(self, messages: list[Message]) -> None:
        self.broker.publish(messages)


class Gatecast(BrokerFed):
    def __init__(self, fleet: Fleet, folder: Path, cleanup: ExitStack) -> None:
        super().__init__(fleet, folder, cleanup)
        fleet.write_config(folder, self.broker.port)
        self.command = [os.environ["GATECAST"], "--config", str(folder / "gatecast.toml")]

    def run(self, now: datetime) -> None:
        self.time_process(*self.command, "run", "--now", now.isoformat())

    def call(self, *arguments: str | Path) -> None:
        subprocess.run([*self.command, *arguments], stdout=subprocess.DEVNULL, check=True)

    def load(self, kind: str, rows: pl.DataFrame) -> None:
        if len(rows):
            rows.write_parquet(self.folder / "import.parquet")
            self.call("import", kind, self.folder / "import.parquet")


class Python(BrokerFed):
    def run(self, now: datetime) -> None:
        self.time_process(
            sys.executable, HERE / "python_job.py", self.folder, str(self.broker.port), now.isoformat()
        )


class ColdSpark(Contender):
    def __init__(self, fleet: Fleet, folder: Path) -> None:
        super().__init__(fleet, folder)
        self.command = [sys.executable, str(HERE / "spark_job.py"), str(folder)]
        self.delivered = 0
        os.environ.update(PYSPARK_PYTHON=sys.executable, PYTHONPATH=str(HERE), SPARK_LOCAL_IP="127.0.0.1")

    def start_from(self, lake: Path) -> None:
        (self.folder / "inbox").mkdir()
        for name in ("bronze/telemetry", "silver/telemetry", "silver/site_output", "gold/base_forecast"):
            (self.lake / name).mkdir(parents=True)
            for file in DeltaTable(lake / name).file_uris():
                os.link(file, self.lake / name / Path(file).name)

    def table(self, name: str) -> list[str]:
        return [str(file) for file in (self.lake / name).rglob("*.parquet")]

    def deliver(self, messages: list[Message]) -> None:
        for topic, payload in messages:
            if "/batch/" in topic:
                self.delivered += 1
                (self.folder / "inbox" / f"{self.delivered}.batch").write_bytes(payload)

    def run(self, now: datetime) -> None:
        self.time_process(*self.command, stdin=now.isoformat())


class WarmSpark(ColdSpark):
    def __init__(self, fleet: Fleet, folder: Path, cleanup: ExitStack) -> None:
        super().__init__(fleet, folder)
        log = cleanup.enter_context((folder / "spark.log").open("w"))
        session = subprocess.Popen(
            self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
        )
        self.session = cleanup.enter_context(session)

    def run(self, now: datetime) -> None:
        assert self.session.stdin and self.session.stdout
        started = time.perf_counter()
        print(now.isoformat(), file=self.session.stdin, flush=True)
        if self.session.stdout.readline() != "done\n":
            sys.exit((self.folder / "spark.log").read_text())
        self.seconds.append(time.perf_counter() - started)
