"""Lands a Kafka topic in a Delta table with confluent-kafka, pyarrow and deltalake.

It writes the columns of bronze/telemetry, a row for each signal, and commits its offsets with each
micro-batch. It sets no bad record aside: one would stop it.
"""

import io
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from confluent_kafka import Consumer, TopicPartition
from deltalake import CommitProperties, Transaction, write_deltalake

MAX_RECORDS = 100_000
SIGNALS = ["power_kw", "wind_speed_ms"]
TIME = pa.timestamp("us", "UTC")
SCHEMA = pa.schema(
    [("asset_id", pa.string()), ("interval_start", TIME), ("interval_end", TIME)]
    + [(signal, pa.float64()) for signal in SIGNALS]
)


def readings(records: pa.Table, partitions: list[int], offsets: list[int], signal: str) -> pa.Table:
    def constant(value: object, kind: pa.DataType) -> pa.Array:
        return pa.repeat(pa.scalar(value, kind), len(records))

    is_there = pc.is_valid(records[signal])
    return pa.table(
        {
            "asset_id": records["asset_id"],
            "signal": constant(signal, pa.string()),
            "interval_start": records["interval_start"],
            "interval_end": records["interval_end"],
            "mean": records[signal],
            **{name: constant(None, pa.float64()) for name in ("min", "max", "last")},
            "coverage": pc.cast(is_there, pa.float64()),
            "quality": pc.if_else(is_there, "good", "no_data"),
            "clock_doubtful": constant(False, pa.bool_()),
            "origin": pc.binary_join_element_wise("feed:scada", pc.cast(partitions, pa.string()), "/"),
            "spool_epoch": constant(None, pa.int64()),
            "sequence": offsets,
            "landed_at": constant(datetime.now(UTC), TIME),
            "is_final": constant(None, pa.bool_()),
        }
    )


def main(brokers: str, topic: str, table: str) -> None:
    settings = {"group.id": "peer", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": brokers, "fetch.wait.max.ms": 10, **settings})
    starts = [TopicPartition(topic, number, 0) for number in consumer.list_topics().topics[topic].partitions]
    left = sum(consumer.get_watermark_offsets(start)[1] for start in starts)
    consumer.assign(starts)
    options = pyarrow.json.ParseOptions(explicit_schema=SCHEMA)
    while left > 0:
        messages = consumer.consume(min(left, MAX_RECORDS), timeout=60)
        lines = io.BytesIO(b"\n".join([message.value() or b"" for message in messages]))
        records = pyarrow.json.read_json(lines, parse_options=options)
        partitions = [message.partition() or 0 for message in messages]
        offsets = [message.offset() or 0 for message in messages]
        last = dict(zip(partitions, offsets, strict=True))
        marks = [Transaction(f"scada/{number}", offset + 1) for number, offset in last.items()]
        rows = pa.concat_tables([readings(records, partitions, offsets, signal) for signal in SIGNALS])
        write_deltalake(
            table, rows, mode="append", commit_properties=CommitProperties(app_transactions=marks)
        )
        left -= len(messages)


if __name__ == "__main__":
    main(*sys.argv[1:])
