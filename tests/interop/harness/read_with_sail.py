"""Prints each site's energy up to a time, and the latest forecast, as Sail reads them from a lake."""

import json
import sys

from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession

lake, until = sys.argv[1:]
server = SparkConnectServer(ip="127.0.0.1")
server.start()
spark = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate()
actuals, latest = (
    spark.read.format("delta").load(f"{lake}/gold/{t}") for t in ("actuals", "forecast_latest")
)
energy = actuals.where(f"delivery_end <= timestamp '{until}'").groupBy("site_id").sum("energy_mwh")
forecast = latest.selectExpr("site_id", "unix_micros(delivery_start)", "mean_mw", "basis")
print(json.dumps({"energy": dict(energy.collect()), "forecast": sorted(forecast.collect())}))
