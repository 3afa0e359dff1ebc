"""The command line of a benchmark that is made of parts."""

import argparse
import json
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

Figures = dict[str, float]
Part = Callable[[Path, ExitStack], Figures]


def run(benchmark: str, description: str | None, every: Sequence[Part]) -> None:
    """Runs the parts that are asked for, and prints their figures as JSON."""
    parts = {part.__name__.replace("_", "-"): part for part in every}
    parser = argparse.ArgumentParser(f"bench/run {benchmark}", description=description)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="the parts to run")
    parser.add_argument(
        "--work", type=Path, help="keep the lakes in this folder, and use those already there"
    )
    options = parser.parse_args()
    figures: Figures = {}
    # Beside the build, since the system's temporary folder may be in memory, where a sync is free.
    with tempfile.TemporaryDirectory(dir=Path(__file__).parents[2] / "target") as scratch:
        for name in options.only:
            with ExitStack() as cleanup:
                figures |= parts[name]((options.work or Path(scratch)).resolve(), cleanup)
    print(json.dumps({key: round(value, 3) for key, value in figures.items()}))
