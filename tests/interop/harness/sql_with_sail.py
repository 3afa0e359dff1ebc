"""Runs a JSON list of statements on Sail, and prints each one's rows. An argument sets the time zone."""

import json
import sys

from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession

server = SparkConnectServer(ip="127.0.0.1")
server.start()
spark = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate()
if sys.argv[1:]:
    spark.conf.set("spark.sql.session.timeZone", sys.argv[1])
print(json.dumps([spark.sql(statement).collect() for statement in json.load(sys.stdin)]))
