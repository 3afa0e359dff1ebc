"""Plans a job with the `gatecast` program, has Spark do its units, and commits the results."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import uuid
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import SparkSession

from gatecast_spark import _worker

__version__ = "0.2.0"


class GatecastError(RuntimeError):
    """The job failed. The message has the cause, and the site if it was one site's."""


def run(
    spark: SparkSession,
    arguments: Sequence[str | os.PathLike[str]],
    *,
    config: str | os.PathLike[str] = "gatecast.toml",
    program: str | os.PathLike[str] = "gatecast",
    executor_program: str | os.PathLike[str] | None = None,
    executor_environment: Mapping[str, str] | None = None,
    sites_per_unit: int | None = None,
) -> str:
    """Runs `train`, `backtest` or `rebuild` with the command's own arguments, and returns what it printed.

    Args:
        spark: A classic or a Spark Connect session.
        arguments: Such as `["backtest", "--from", "2026-01-01", "--to", "2026-04-01"]`.
        config: On this machine, as are any files that the arguments name.
        program: The `gatecast` binary on this machine. It is sent to the executors.
        executor_program: The path of a binary that the executors have already, to send none.
        executor_environment: Variables for the workers, beyond those that the executors have.
        sites_per_unit: How many sites one task takes.
    """
    if isinstance(arguments, str):
        raise TypeError('arguments is a list, such as ["train"]')
    if {"-h", "--help"} & set(arguments):
        raise GatecastError("`gatecast COMMAND --help` lists the arguments")
    path = shutil.which(program)
    if path is None:
        raise GatecastError(f"there is no program {os.fspath(program)!r}: install gatecast, or give its path")
    release = _call([path, "--version"]).split()[-1]
    if release != __version__:
        raise GatecastError(
            f"{path} is version {release}, and this package is {__version__}: use one version"
        )
    cluster, job = [path, "--config", os.fspath(config), "cluster"], [os.fspath(word) for word in arguments]
    size = [] if sites_per_unit is None else [f"--sites-per-unit={sites_per_unit}"]
    threads = int(spark.conf.get("spark.task.cpus", "1") or 1)
    shipped = os.fspath(executor_program) if executor_program else _ship(spark, Path(path))

    plan = json.loads(_call([*cluster, "plan", *size, *job]))
    commit = [*cluster, "commit", "--plan", plan["plan"]]
    try:
        worker = _worker.Worker(
            plan["lake"], plan["plan"], threads, dict(executor_environment or {}), shipped
        )
        results: list[str] = []
        for units in plan["stages"]:
            results += _work(spark, worker, len(results), units)
    except BaseException as error:
        causes = re.findall(f"{_worker.BEGIN}(.*?){_worker.END}", str(error), re.DOTALL)
        reason = (
            causes[0] if causes else f"Spark did not finish the job: {type(error).__name__}: {error!s:.2000}"
        )
        subprocess.run([*commit, f"--failed={reason[:4000]}", *job], capture_output=True, check=False)
        if not isinstance(error, Exception):
            raise
        raise GatecastError(f"{reason} (nothing was committed)") from (None if causes else error)
    return _call([*commit, *job], "\n".join(results))


def _ship(spark: SparkSession, program: Path) -> _worker.SparkFile | bytes:
    contents = program.read_bytes()
    if ".connect." in type(spark).__module__:
        # Not every Spark Connect server takes files, so the program travels inside each task.
        return zlib.compress(contents, 1)
    from pyspark import SparkFiles

    # Spark keeps the first file of a name, and serves it to new executors for as long as the session lasts.
    name = f"gatecast-{hashlib.sha256(contents).hexdigest()[:16]}"
    if not any(added.endswith(name) for added in spark.sparkContext.listFiles):
        folder = Path(SparkFiles.getRootDirectory(), "gatecast-programs")
        folder.mkdir(exist_ok=True)
        # An interrupted notebook cell must not leave half a program under that name.
        whole = Path(shutil.copy(program, folder / uuid.uuid4().hex)).replace(folder / name)
        spark.sparkContext.addFile(str(whole))
    return _worker.SparkFile(name)


def _work(spark: SparkSession, worker: _worker.Worker, first: int, units: int) -> list[str]:
    pickler: Any = cloudpickle
    pickler.register_pickle_by_value(_worker)
    numbers = spark.range(first, first + units, 1, units)
    tasks = numbers.mapInArrow(lambda batches: worker.work(batches), "result string")
    return [row.result for row in tasks.collect()]


def _call(command: list[str], stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode:
        raise GatecastError(_worker.cause(done).split("\n\nUsage:")[0])
    return done.stdout
