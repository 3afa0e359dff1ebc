"""Runs Gatecast's training, backtests and rebuilds on Apache Spark."""

from gatecast_spark._driver import GatecastError, run

__all__ = ["GatecastError", "run"]
