"""Answers a query with Python's deltalake and polars. Usage: peer.py LAKE QUERY TABLE...

It prints the answer as CSV, and on stderr the seconds that it took once its libraries were loaded.
"""

import sys
import time

import polars as pl
from deltalake import DeltaTable

started = time.perf_counter()
lake, query, *tables = sys.argv[1:]
frames = {table.replace("/", "_"): pl.scan_delta(DeltaTable(f"{lake}/{table}")) for table in tables}
pl.SQLContext(frames).execute(query).collect().write_csv(sys.stdout)
print(time.perf_counter() - started, file=sys.stderr)
