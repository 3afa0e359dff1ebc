"""For `spark-submit` and `python -m gatecast_spark`. SPARK_REMOTE selects a Spark Connect server."""

import argparse
import os
import sys

from pyspark.sql import SparkSession

from gatecast_spark import GatecastError, run


def main() -> None:
    parser = argparse.ArgumentParser("gatecast-spark", description=__doc__)
    parser.add_argument("--config", default=os.environ.get("GATECAST_CONFIG", "gatecast.toml"))
    parser.add_argument("--program", default="gatecast", help="the binary, which is sent to the executors")
    parser.add_argument("--executor-program", help="a binary that the executors have already")
    parser.add_argument("--sites-per-unit", type=int)
    parser.add_argument("command", choices=["train", "backtest", "rebuild"])
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="as for the gatecast command")
    options = vars(parser.parse_args())
    arguments = [options.pop("command"), *options.pop("arguments")]
    try:
        print(run(SparkSession.builder.appName("gatecast").getOrCreate(), arguments, **options), end="")
    except GatecastError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
