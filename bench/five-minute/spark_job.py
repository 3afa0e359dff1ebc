"""The 5-minute job as one Structured Streaming query with AvailableNow: spark_job.py FOLDER.

It runs once for each time on standard input, in one session, and prints a line when the run is done.
Spark has no MQTT source, so the batches are files in FOLDER/inbox. The sinks are Parquet.
"""

import itertools
import sys
import uuid
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import batches
import method
import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

READING = """asset_id string, signal string, interval_start timestamp, interval_end timestamp, mean double,
    min double, max double, last double, coverage double, quality string, clock_doubtful boolean,
        origin string,
    spool_epoch long, sequence long"""
# What is read of each table. Naming it saves a job to infer it.
STORED = {
    "bronze/telemetry": "origin string, spool_epoch long, sequence long, interval_start timestamp",
    "silver/telemetry": "asset_id string, interval_end timestamp, power_kw double, held_minutes double",
    "silver/site_output": """site_id string, interval_start timestamp, interval_end timestamp,
        power_mw double,
        available_mw double, curtailed boolean, coverage double""",
    "gold/base_forecast": """site_id string, available_at timestamp, delivery_start timestamp, base_mw double,
        clear_sky_mw double, spread_mw double, nwp_init_at timestamp, model_id string""",
}
PERIOD_OF_INTERVAL = f"timestamp_seconds(bigint(interval_start) div {method.PERIOD_S} * {method.PERIOD_S})"
LOCAL_START = f"from_utc_timestamp(delivery_start, '{method.TIMEZONE}')"
CALENDAR = f"""'de' market_id, delivery_start, delivery_start + interval 15 minutes delivery_end,
    date({LOCAL_START}) market_day,
    int((bigint(delivery_start) - bigint(to_utc_timestamp(date({LOCAL_START}), '{method.TIMEZONE}')))
        div 900 + 1) period_number"""


def decode(files: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for content in itertools.chain.from_iterable(part["content"] for part in files):
        batch = batches.decode(content.as_py())
        names, points = pa.array(batch.names), len(batch.assets)
        window = [
            pa.array(np.full(points, us), pa.timestamp("us", "UTC")) for us in (batch.start_us, batch.end_us)
        ]
        values = [pa.array(row, from_pandas=True) for row in batch.values]
        quality = pa.array(batches.QUALITIES).take(batch.quality)
        header = [
            pa.repeat(field, points)
            for field in (batch.clock_doubtful, batch.gateway_id, batch.epoch, batch.sequence)
        ]
        columns = [
            names.take(batch.assets),
            names.take(batch.signals),
            *window,
            *values,
            batch.coverage,
            quality,
            *header,
        ]
        yield pa.record_batch(columns, [field.split()[0] for field in READING.split(",")])


def clip(value: str, low: float = 0, high: float = 1) -> str:
    return f"least(greatest({value}, {low}d), {high}d)"


def weight(weights: list[float]) -> str:
    """Interpolates over the lead."""
    knots = itertools.pairwise(zip(method.LEADS_H, weights, strict=True))
    arms = (
        f"when lead_h < {x1}d then {y0}d + {(y1 - y0) / (x1 - x0)}d * greatest(lead_h - {x0}d, 0)"
        for (x0, y0), (x1, y1) in knots
    )
    return f"case {' '.join(arms)} else 0d end"


def check(earliest: str) -> str:
    low, high = method.POWER_RANGE
    ranges = {"power_kw": f"{low}d * capacity_kw and {high}d * capacity_kw"}
    ranges |= {name: f"{low}d and {high}d" for name, (low, high) in method.RANGES.items()}
    possible = (f"if(raw_{name} between {span}, raw_{name}, null) {name}" for name, span in ranges.items())
    impossible = (f"if(raw_{name} not between {span}, '{name}', null)" for name, span in ranges.items())
    return f"""
    with wide as (
        select asset_id, interval_start, interval_end, clock_doubtful, landed_at,
            {", ".join(f"max(mean) filter (where signal = '{name}') raw_{name}" for name in ranges)},
            max(coverage) filter (where signal = 'power_kw') raw_coverage
        from readings group by all),
    previous as (
        select asset_id, interval_end interval_start, power_kw power_before, held_minutes held_before
        from silver_telemetry where interval_end >= {earliest})
    select /*+ broadcast(assets, previous) */
        asset_id, site_id, interval_start, interval_end, clock_doubtful, landed_at, capacity_kw, capacity_mw,
        {", ".join(possible)},
        nullif(concat_ws(',', {", ".join(impossible)}), '') impossible_signals,
        impossible_signals is not null impossible,
        if(power_kw is null, 0d, raw_coverage) coverage, coverage < 1 gap, held_before is null follows_gap,
        if(power_kw is null, 0d, least(180d,
            if(power_kw = power_before, held_before,
                0d) + (bigint(interval_end) - bigint(interval_start)) / 60)) held_minutes,
        coalesce(power_limit_kw < 0.95 * capacity_kw
            and power_kw >= 0.9 * power_limit_kw - 0.01 * capacity_kw, false) curtailed,
        held_minutes > 60 and power_kw > 0.01 * capacity_kw and power_kw < 0.95 * capacity_kw
            and not curtailed stuck,
        coalesce(available < 1, false) unavailable
    from wide join assets using (asset_id) left join previous using (asset_id, interval_start)"""


SUM_SITES = """
    select site_id, interval_start, interval_end, interval_end known_at, power_share * available_mw power_mw,
        available_mw, double(null) limit_mw, curtailed, coverage, false has_both_levels
    from (select site_id, interval_start, interval_end, any(curtailed) curtailed,
            sum(power_kw) filter (where measured) / sum(running_kw) filter (where measured) power_share,
            first(capacity_mw) - sum(capacity_kw - running_kw) / 1000 available_mw,
            sum(capacity_kw * coverage) filter (where measured) / 1000 / first(capacity_mw) coverage
        from (select *, power_kw is not null and not stuck measured, capacity_kw * coalesce(available,
            1) running_kw
            from telemetry where not clock_doubtful)
        group by all)"""


def actuals(first_period: str) -> str:
    return f"""
    select site_id, {CALENDAR}, power_mw, power_mw / 4 energy_mwh, available_mw, curtailed, coverage,
        bigint(delivery_start) period
    from (select site_id, {PERIOD_OF_INTERVAL} delivery_start,
        sum(power_mw * seconds) / sum(seconds) power_mw,
            sum(available_mw * seconds) / sum(seconds) available_mw, any(curtailed) curtailed,
            sum(coverage * seconds) / 900 coverage
        from (select *, bigint(interval_end) - bigint(interval_start) seconds
            from silver_site_output where interval_start >= {first_period} and power_mw is not null)
        group by all)"""


def forecast(now: str) -> str:
    def slope(level: str) -> str:
        rise = f"coalesce(lead({level}) over periods, {level}) - coalesce(lag({level}) over periods, {level})"
        steps = f"int(lead({level}) over periods is not null) + int(lag({level}) over periods is not null)"
        return f"if(clear > 0, ({rise}) / (900 * ({steps})), 0d) {level}_slope"

    def in_mw(share: str) -> str:
        return f"(remaining * lit * {clip(share)} + (1 - remaining) * seen) * capacity_mw"

    quantiles = (
        in_mw(f"point + {widths}d * width") + f" {name}" for name, widths in method.QUANTILES.items()
    )
    return f"""
    with levels as (
        select /*+ broadcast(sites) */ site_id, delivery_start, capacity_mw, nwp_init_at, model_id,
            {clip("base_mw / capacity_mw")} base, {clip("clear_sky_mw / capacity_mw")} clear,
                {clip("spread_mw / capacity_mw")} spread
        from (select *, max(available_at) over (partition by site_id) newest from gold_base_forecast
            where available_at between {now} - interval 6 hours and {now}) join sites using (site_id)
        where available_at = newest),
    standing as (
        select *, {slope("base")}, {slope("clear")}, {slope("spread")}
        from levels window periods as (partition by site_id order by delivery_start)),
    errors as (
        select site_id, interval_end, delivery_start,
            bigint(interval_start) - bigint(delivery_start) - 300 from_middle,
            {clip("power_mw / available_mw", high=1.1)} value, clear + clear_slope * from_middle light,
            value - {clip("base + base_slope * from_middle")} error, 0.95d * light + 0.05d scale
        from (select *, {PERIOD_OF_INTERVAL} delivery_start from silver_site_output
            where interval_start >= {now} - interval 24 hours and interval_end <= {now}
                and not curtailed and power_mw is not null)
        join standing using (site_id, delivery_start)),
    recent as (
        select site_id, max(interval_end) telemetry_through, max_by(error / scale, interval_end) last_error,
            sum(error) / sum(scale) day_error,
            coalesce(avg(least(value, 1d)) filter (where delivery_start > {now} - interval 15 minutes),
                0d) seen
        from errors where light >= 0.01 group by site_id),
    periods as (
        select *, bigint(delivery_start) - bigint(telemetry_through) ahead_s,
            greatest(-ahead_s, 0) measured_s,
            1 - measured_s / 900 remaining, double(clear > 0) lit,
            {clip("(ahead_s + (900 + measured_s) / 2) / 3600", 0.01, method.LONGEST_LEAD_H)} lead_h,
            0.95d * (clear + clear_slope * measured_s / 2) + 0.05d size
        from standing join recent using (site_id) where delivery_start > {now} - interval 15 minutes),
    corrected as (
        select *, lit * size * last_error * {weight(method.PERSISTENCE_WEIGHTS)} persistence,
            lit * size * day_error * {weight(method.BIAS_WEIGHTS)} bias,
            {clip("base + base_slope * measured_s / 2")} + persistence + bias point,
            (spread + spread_slope * measured_s / 2 + 0.02d * size)
                * greatest(sqrt(1 - exp(-lead_h / 2.5d)), 0.15d) width
        from periods)
    select site_id, {CALENDAR}, {now} issued_at, now() produced_at,
        delivery_start - interval 15 minutes gate_closes_at,
        now() + interval 15 minutes stale_after, {in_mw("point")} mean_mw, mean_mw / 4 energy_mwh,
        {", ".join(quantiles)},
        base * capacity_mw base_mw, remaining * bias * capacity_mw bias_mw,
        if(remaining < 1, mean_mw - base_mw - bias_mw, persistence * capacity_mw) persistence_mw,
        capacity_mw available_mw, 'corrected' basis, telemetry_through, nwp_init_at, model_id,
        '{uuid.uuid4()}' run_id, true replayed, cast(null as string) unreadable_inputs
    from corrected"""


def micro_batch(arrived: DataFrame, folder: Path, at: datetime) -> None:
    spark, lake, now = arrived.sparkSession, folder / "lake", f"timestamp'{at.isoformat()}'"

    def open_table(name: str) -> None:
        spark.read.schema(STORED[name]).parquet(str(lake / name)).createOrReplaceTempView(
            name.replace("/", "_")
        )

    def keep(view: str, query: str) -> DataFrame:
        rows = spark.sql(query).localCheckpoint(eager=False)
        rows.createOrReplaceTempView(view)
        return rows

    assets = spark.read.schema("asset_id string, site_id string, capacity_kw double, capacity_mw double")
    assets.parquet(str(folder / "assets.parquet")).createOrReplaceTempView("assets")
    spark.sql("select distinct site_id, capacity_mw from assets").createOrReplaceTempView("sites")
    for name in ("bronze/telemetry", "silver/telemetry", "gold/base_forecast"):
        open_table(name)
    arrived.localCheckpoint(eager=False).createOrReplaceTempView("arrived")
    earliest_s = spark.sql("select bigint(min(interval_start)) from arrived").collect()[0][0]
    earliest, first_period = (f"timestamp_seconds({s})" for s in (earliest_s, earliest_s // 900 * 900))

    unseen = f"""select /*+ broadcast(seen) */ *, {now} landed_at from arrived anti join
        (select * from bronze_telemetry where interval_start >= {earliest}) seen using (origin,
            spool_epoch, sequence)"""
    keep("readings", unseen).coalesce(1).write.parquet(str(lake / "bronze/telemetry"), "append")
    telemetry = keep("telemetry", check(earliest))
    telemetry.drop("capacity_kw", "capacity_mw").write.parquet(str(lake / "silver/telemetry"), "append")
    spark.sql(SUM_SITES).write.parquet(str(lake / "silver/site_output"), "append")
    open_table("silver/site_output")
    latest = keep("latest", forecast(now))
    latest.write.parquet(str(lake / "gold/forecast_latest"), "overwrite")
    latest.where(f"delivery_start < {now} + interval 12 hours").write.parquet(
        str(lake / "gold/forecast"), "append"
    )
    by_period = spark.sql(actuals(first_period)).write.option("partitionOverwriteMode", "dynamic")
    by_period.parquet(str(lake / "gold/actuals"), "overwrite", partitionBy="period")


def run(spark: SparkSession, folder: Path, now: datetime) -> None:
    files = spark.readStream.format("binaryFile").schema(
        "path string, modificationTime timestamp, length long, content binary"
    )
    arrived = files.load(str(folder / "inbox")).select("content").coalesce(1).mapInArrow(decode, READING)
    query = arrived.writeStream.foreachBatch(lambda rows, _: micro_batch(rows, folder, now))
    query.option("checkpointLocation", str(folder / "checkpoint")).trigger(
        availableNow=True
    ).start().awaitTermination()


def main(folder: Path) -> None:
    settings: dict[str, bool | float | int | str | None] = {
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        # At this size more partitions, and planning again between stages, only add overhead.
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.adaptive.enabled": False,
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    for line in sys.stdin:
        run(spark, folder, datetime.fromisoformat(line.strip()))
        print("done", flush=True)
    spark.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
