"""For each input line of `[table, column, condition]`, prints the count and sum that Sail reads."""

import json
import sys

from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession

server = SparkConnectServer(ip="127.0.0.1")
server.start()
spark = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate()
for path, column, condition in map(json.loads, sys.stdin):
    rows = spark.read.format("delta").load(path).where(condition)
    print(json.dumps(rows.selectExpr("count(*)", f"sum({column})").first()))
