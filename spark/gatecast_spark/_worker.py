"""What runs on an executor. It travels with each job, so executors need nothing installed."""

import os
import subprocess
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

# Spark wraps an exception in pages of its own text. The driver finds the cause again between these.
BEGIN, END = "gatecast<<", ">>gatecast"


@dataclass(frozen=True)
class SparkFile:
    """A file that Spark fetches once for each executor."""

    name: str


@dataclass(frozen=True)
class Worker:
    lake: str
    plan: str
    threads: int
    environment: Mapping[str, str]
    # The program's path on the executors, Spark's copy of it, or its compressed bytes.
    program: str | SparkFile | bytes

    def work(self, units: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with tempfile.TemporaryDirectory() as folder:
            path = self._install(Path(folder))
            for batch in units:
                results = [self._run(path, unit) for unit in batch["id"].to_pylist()]
                yield pa.record_batch([pa.array(results, pa.string())], ["result"])

    def _install(self, folder: Path) -> Path:
        if isinstance(self.program, str):
            return Path(self.program)
        if isinstance(self.program, SparkFile):
            # Spark Connect's client has no such class, and does not come here.
            from pyspark import SparkFiles

            return Path(SparkFiles.get(self.program.name)).absolute()
        path = folder / "gatecast"
        # Written by a child: a file that this process had open for writing could be inherited by another
        # thread's child, and could then not be run.
        subprocess.run(
            ["sh", "-c", 'cat >"$0" && chmod 700 "$0"', path], input=zlib.decompress(self.program), check=True
        )
        return path

    def _run(self, path: Path, unit: int) -> str:
        command = [
            str(path),
            "cluster",
            "work",
            "--lake",
            self.lake,
            "--plan",
            self.plan,
            "--unit",
            str(unit),
        ]
        environment = {**os.environ, **self.environment, "RAYON_NUM_THREADS": str(self.threads)}
        try:
            done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        except OSError as error:
            raise RuntimeError(BEGIN + f"an executor cannot start {path}: {error}" + END) from error
        if done.returncode:
            raise RuntimeError(BEGIN + cause(done) + END)
        return done.stdout.strip()


def cause(done: subprocess.CompletedProcess[str]) -> str:
    """The error that the program ended with, without the log before it."""
    _, _, error = ("\n" + done.stderr).partition("\nerror: ")
    return (
        error.strip()
        or f"`{' '.join(done.args)}` ended with {done.returncode}: {done.stderr.strip()[-2000:]}"
    )
