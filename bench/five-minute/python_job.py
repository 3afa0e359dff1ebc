"""The 5-minute job in Python, with deltalake and polars: python_job.py FOLDER PORT NOW."""

import json
import socket
import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import batches
import method
import numpy as np
import polars as pl
from deltalake import DeltaTable, write_deltalake
from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from polars import col

MARKER = "gatecast/v1/batch/_marker"
TIME = pl.Datetime("us", "UTC")
INTERVAL = ["interval_start", "interval_end"]
BATCH_ID = ["origin", "spool_epoch", "sequence"]
PERIOD = timedelta(seconds=method.PERIOD_S)


class Table:
    """A Delta table that is opened once a run."""

    def __init__(self, folder: Path, name: str) -> None:
        self.path = folder / "lake" / name
        self.delta = DeltaTable(self.path)

    def since(self, column: str, time: datetime) -> pl.LazyFrame:
        """Rows with `column` at `time` or later. Pruning by the log here is quicker than `pl.scan_delta`."""
        files = pl.DataFrame(self.delta.get_add_actions(flatten=True)).sort(f"max.{column}")
        paths = files.filter(col(f"max.{column}") >= time)["path"].to_list() or files["path"][-1:].to_list()
        return pl.scan_parquet([self.path / path for path in paths]).filter(col(column) >= time)

    def write(self, rows: pl.DataFrame, replacing: str | None = None, whole: bool = False) -> None:
        schema = pl.Schema(self.delta.schema().to_arrow())
        rows = rows.with_columns(change_id=pl.lit(self.delta.version() + 1, pl.Int64))
        rows = rows.select(
            col(name) if name in rows.columns else pl.lit(None, kind).alias(name)
            for name, kind in schema.items()
        )
        if replacing or whole:
            write_deltalake(self.delta, rows, mode="overwrite", predicate=replacing)
        else:
            write_deltalake(self.delta, rows, mode="append")


def drain(client: Client, port: int) -> list[MQTTMessage]:
    """Everything that the broker has queued, up to a marker sent to the back of the queue."""
    messages: list[MQTTMessage] = []
    client.on_message = lambda _client, _data, message: messages.append(message)
    properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call, unused-ignore]
    properties.SessionExpiryInterval = 7 * 24 * 3600
    properties.ReceiveMaximum = 256
    client.connect("127.0.0.1", port, clean_start=False, properties=properties)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr, unused-ignore]
    client.subscribe([("gatecast/v1/heartbeat/+", 0), ("gatecast/v1/batch/+", 1)])
    nonce = uuid.uuid4().bytes
    client.publish(MARKER, nonce, qos=1)
    while not (messages and messages[-1].payload == nonce):
        if client.loop():
            raise ConnectionError("the broker went away")
    return messages


def readings_of(decoded: list[batches.Batch], now: datetime) -> pl.DataFrame:
    sizes = [len(batch.assets) for batch in decoded]
    names = pl.Series([name for batch in decoded for name in batch.names])
    first_name = np.repeat(np.cumsum([0] + [len(batch.names) for batch in decoded[:-1]]), sizes)
    headers = pl.DataFrame(
        [(b.gateway_id, b.epoch, b.sequence, b.start_us, b.end_us, b.clock_doubtful) for b in decoded],
        [*BATCH_ID, *INTERVAL, "clock_doubtful"],
        orient="row",
    ).with_columns(col(INTERVAL).cast(TIME))
    values = np.concatenate([batch.values for batch in decoded], axis=1)
    return headers[np.repeat(np.arange(len(decoded)), sizes)].with_columns(
        *(
            pl.Series(name, row, nan_to_null=True)
            for name, row in zip(batches.STATISTICS, values, strict=True)
        ),
        asset_id=names.gather(first_name + np.concatenate([batch.assets for batch in decoded])),
        signal=names.gather(first_name + np.concatenate([batch.signals for batch in decoded])),
        coverage=np.concatenate([batch.coverage for batch in decoded]),
        quality=pl.Series(batches.QUALITIES).gather(np.concatenate([batch.quality for batch in decoded])),
        landed_at=now,
    )


def land(bronze: Table, decoded: list[batches.Batch], now: datetime) -> pl.DataFrame:
    earliest = datetime.fromtimestamp(min(batch.start_us for batch in decoded) / 1e6, UTC)
    seen = set(bronze.since("interval_start", earliest).select(BATCH_ID).unique().collect().iter_rows())
    by_id = {(batch.gateway_id, batch.epoch, batch.sequence): batch for batch in decoded}
    readings = readings_of([batch for batch_id, batch in by_id.items() if batch_id not in seen], now)
    bronze.write(readings)
    return readings


def gateways_of(payloads: list[bytes]) -> pl.DataFrame:
    beats = [(json.loads(payload), payload.decode()) for payload in payloads]
    rows = [
        (
            b["gateway_id"],
            datetime.fromisoformat(b["sent_at"]),
            b["spool"]["batches"],
            b["spool"]["days_of_room"],
            b["clock"],
            text,
        )
        for b, text in beats
    ]
    return pl.DataFrame(
        rows, ["gateway_id", "sent_at", "backlog_batches", "days_of_room", "clock", "heartbeat"], orient="row"
    )


def check(readings: pl.DataFrame, assets: pl.DataFrame, silver: Table, earliest: datetime) -> pl.DataFrame:
    """One row an asset and interval, with its quality flags."""
    ranges = {name: (pl.lit(low), pl.lit(high)) for name, (low, high) in method.RANGES.items()}
    low, high = (share * col("capacity_kw") for share in method.POWER_RANGE)
    possible = {
        name: col(name).is_between(*bounds) for name, bounds in ({"power_kw": (low, high)} | ranges).items()
    }
    previous = silver.since("interval_end", earliest).select(
        "asset_id", interval_start="interval_end", power_before="power_kw", held_before="held_minutes"
    )
    share, limit = (col(name) / col("capacity_kw") for name in ("power_kw", "power_limit_kw"))
    minutes = (col("interval_end") - col("interval_start")).dt.total_seconds() / 60
    held = pl.when(col("power_kw") == col("power_before")).then("held_before").otherwise(0) + minutes
    return (
        readings.lazy()
        .group_by("asset_id", "interval_start")
        .agg(
            *(col("mean").filter(col("signal") == name).first().alias(name) for name in method.SIGNALS),
            col("coverage").filter(col("signal") == "power_kw").first(),
            col("interval_end", "clock_doubtful", "landed_at").first(),
        )
        .join(assets.lazy(), on="asset_id")
        .join(previous, on=["asset_id", "interval_start"], how="left")
        .with_columns(
            *(pl.when(is_possible).then(name).alias(name) for name, is_possible in possible.items()),
            impossible_signals=pl.concat_str(
                [pl.when(~is_possible).then(pl.lit(name)) for name, is_possible in possible.items()],
                separator=",",
                ignore_nulls=True,
            ).replace("", None),
        )
        .with_columns(
            coverage=pl.when(col("power_kw").is_not_null()).then("coverage").otherwise(0.0),
            held_minutes=pl.when(col("power_kw").is_not_null()).then(held.clip(0, 180)).otherwise(0.0),
            curtailed=((limit < 0.95) & (share >= 0.9 * limit - 0.01)).fill_null(False),
            unavailable=(col("available") < 1).fill_null(False),
            impossible=col("impossible_signals").is_not_null(),
            follows_gap=col("held_before").is_null(),
        )
        .with_columns(
            gap=col("coverage") < 1,
            stuck=(col("held_minutes") > 60) & share.is_between(0.01, 0.95, "none") & ~col("curtailed"),
        )
        .collect()
    )


def sum_sites(telemetry: pl.DataFrame) -> pl.DataFrame:
    """An asset that is silent or stuck is taken to do as well as the measured ones."""
    measured = col("power_kw").is_not_null() & ~col("stuck")
    running_kw = col("capacity_kw") * col("available").fill_null(1)
    available_mw = col("capacity_mw").first() - (col("capacity_kw") - running_kw).sum() / 1000
    return (
        telemetry.filter(~col("clock_doubtful"))
        .group_by("site_id", *INTERVAL)
        .agg(
            known_at=col("interval_end").max(),
            power_mw=col("power_kw").filter(measured).sum()
            / running_kw.filter(measured).sum()
            * available_mw,
            available_mw=available_mw,
            limit_mw=pl.lit(None, pl.Float64),
            has_both_levels=pl.lit(False),
            curtailed=col("curtailed").any(),
            coverage=(col("capacity_kw") * col("coverage")).filter(measured).sum()
            / 1000
            / col("capacity_mw").first(),
        )
    )


def with_calendar(periods: pl.LazyFrame) -> pl.LazyFrame:
    local = col("delivery_start").dt.convert_time_zone(method.TIMEZONE)
    calendar = periods.select(col("delivery_start").unique()).with_columns(
        market_id=pl.lit("de"),
        delivery_end=col("delivery_start") + PERIOD,
        market_day=local.dt.date(),
        period_number=((local - local.dt.truncate("1d")).dt.total_seconds() // method.PERIOD_S + 1).cast(
            pl.Int32
        ),
    )
    return periods.join(calendar, on="delivery_start")


def actuals_of(outputs: pl.DataFrame) -> pl.DataFrame:
    seconds = (col("interval_end") - col("interval_start")).dt.total_seconds()
    periods = outputs.lazy().group_by("site_id", delivery_start=col("interval_start").dt.truncate(PERIOD))
    sums = periods.agg(
        (col("power_mw", "available_mw") * seconds).sum() / seconds.sum(),
        (col("coverage") * seconds).sum() / method.PERIOD_S,
        col("curtailed").any(),
    )
    return with_calendar(sums).with_columns(energy_mwh=col("power_mw") * method.PERIOD_S / 3600).collect()


def standing(base: Table, sites: pl.DataFrame, now: datetime) -> pl.DataFrame:
    """Each site's newest base vintage, in shares of capacity, with each level's slope a second."""
    vintages = base.since("available_at", now - timedelta(hours=6)).filter(col("available_at") <= now)
    levels = {"base": "base_mw", "clear": "clear_sky_mw", "spread": "spread_mw"}
    has_before, has_after = ((col("site_id").shift(by) == col("site_id")).fill_null(False) for by in (1, -1))

    def slope(level: pl.Expr) -> pl.Expr:
        before = pl.when(has_before).then(level.shift(1)).otherwise(level)
        after = pl.when(has_after).then(level.shift(-1)).otherwise(level)
        seconds = (has_before.cast(pl.Int32) + has_after.cast(pl.Int32)) * method.PERIOD_S
        return pl.when(col("clear") > 0).then((after - before) / seconds).otherwise(0.0)

    # A vintage is stored in order of delivery.
    return (
        vintages.filter(col("available_at") == col("available_at").max().over("site_id"))
        .join(sites.lazy(), on="site_id", maintain_order="left")
        .select(
            "site_id",
            "delivery_start",
            "capacity_mw",
            "nwp_init_at",
            "model_id",
            **{name: (col(mw) / col("capacity_mw")).clip(0, 1) for name, mw in levels.items()},
        )
        .with_columns(**{f"{name}_slope": slope(col(name)) for name in levels})
        .collect()
    )


def level(name: str, seconds_from_middle: pl.Expr) -> pl.Expr:
    return col(name) + col(f"{name}_slope") * seconds_from_middle


def recent_errors(outputs: pl.DataFrame, base: pl.DataFrame, now: datetime) -> pl.LazyFrame:
    from_middle = (
        (col("interval_start") - col("delivery_start")).dt.total_seconds() + 150 - method.PERIOD_S / 2
    )
    is_last = col("interval_end") == col("interval_end").max()
    return (
        outputs.lazy()
        .filter(~col("curtailed"), col("interval_end") <= now)
        .with_columns(delivery_start=col("interval_start").dt.truncate(PERIOD))
        .join(base.lazy(), on=["site_id", "delivery_start"])
        .with_columns(
            value=(col("power_mw") / col("available_mw")).clip(0, 1.1), clear=level("clear", from_middle)
        )
        .filter(col("clear") >= 0.01)
        .with_columns(
            error=col("value") - level("base", from_middle).clip(0, 1), scale=0.95 * col("clear") + 0.05
        )
        .group_by("site_id")
        .agg(
            telemetry_through=col("interval_end").max(),
            last_error=(col("error") / col("scale")).filter(is_last).first(),
            day_error=col("error").sum() / col("scale").sum(),
            seen=col("value").clip(0, 1).filter(col("delivery_start") == col("delivery_start").max()).mean(),
        )
    )


def correct(base: pl.DataFrame, recent: pl.LazyFrame, now: datetime, run_id: str) -> pl.DataFrame:
    ahead_s = (col("delivery_start") - col("telemetry_through")).dt.total_seconds()
    # Part of the first period is already measured, so only the rest is uncertain.
    measured_s = (-ahead_s).clip(0)
    periods = (
        base.lazy()
        .filter(col("delivery_start") > now - PERIOD)
        .join(recent, on="site_id")
        .with_columns(
            left=1 - measured_s / method.PERIOD_S,
            lead_h=((ahead_s + (method.PERIOD_S + measured_s) / 2) / 3600).clip(0.01, method.LONGEST_LEAD_H),
            rest=level("base", measured_s / 2).clip(0, 1),
            size=0.95 * level("clear", measured_s / 2) + 0.05,
            spread=level("spread", measured_s / 2),
            lit=(col("clear") > 0).cast(pl.Float64),
        )
        .collect()
    )
    persistence, bias = (
        pl.Series(np.interp(periods["lead_h"].to_numpy(), method.LEADS_H, weights, right=0))
        for weights in (method.PERSISTENCE_WEIGHTS, method.BIAS_WEIGHTS)
    )
    size = col("size") * col("lit") * (col("lead_h") < method.LONGEST_LEAD_H)
    point = col("rest") + col("persistence") + col("bias")
    width = (col("spread") + 0.02 * col("size")) * (1 - (-col("lead_h") / 2.5).exp()).sqrt().clip(0.15)

    def in_mw(share: pl.Expr) -> pl.Expr:
        return (col("left") * col("lit") * share.clip(0, 1) + (1 - col("left")) * col("seen")) * col(
            "capacity_mw"
        )

    produced_at = datetime.now(UTC)
    return (
        with_calendar(
            periods.lazy()
            .with_columns(
                persistence=persistence * size * col("last_error"),
                bias=bias * size * col("day_error"),
                width=width,
            )
            .with_columns(
                mean_mw=in_mw(point),
                base_mw=col("base") * col("capacity_mw"),
                bias_mw=col("left") * col("bias") * col("capacity_mw"),
                **{name: in_mw(point + widths * col("width")) for name, widths in method.QUANTILES.items()},
            )
        )
        .with_columns(
            persistence_mw=pl.when(col("left") < 1)
            .then(col("mean_mw") - col("base_mw") - col("bias_mw"))
            .otherwise(col("persistence") * col("capacity_mw")),
            energy_mwh=col("mean_mw") * method.PERIOD_S / 3600,
            available_mw="capacity_mw",
            issued_at=now,
            produced_at=produced_at,
            stale_after=produced_at + timedelta(minutes=15),
            gate_closes_at=col("delivery_start") - timedelta(minutes=15),
            basis=pl.lit("corrected"),
            run_id=pl.lit(run_id),
            replayed=True,
            unreadable_inputs=pl.lit(None, pl.String),
        )
        .collect()
    )


def run(folder: Path, port: int, now: datetime) -> None:
    run_id, started_at = str(uuid.uuid4()), datetime.now(UTC)
    client = Client(CallbackAPIVersion.VERSION2, "gatecast-jobs", protocol=MQTTv5)
    client.max_inflight_messages = 0
    messages = [(message.topic, bytes(message.payload)) for message in drain(client, port)]
    decoded = [
        batches.decode(payload) for topic, payload in messages if "/batch/" in topic and topic != MARKER
    ]
    readings = land(Table(folder, "bronze/telemetry"), decoded, now)
    for batch in decoded:
        receipt = {"version": 1, "gateway_id": batch.gateway_id, "batches": [[batch.epoch, batch.sequence]]}
        last_receipt = client.publish(f"gatecast/v1/receipt/{batch.gateway_id}", json.dumps(receipt), qos=1)
    heartbeats = [payload for topic, payload in messages if "/heartbeat/" in topic]
    Table(folder, "ops/gateways").write(gateways_of(heartbeats), whole=True)

    assets = pl.read_parquet(folder / "assets.parquet")
    earliest, first_period = readings.select(
        col("interval_start").min(), period=col("interval_start").min().dt.truncate(PERIOD)
    ).row(0)
    silver, site_output = Table(folder, "silver/telemetry"), Table(folder, "silver/site_output")
    telemetry = check(readings, assets, silver, earliest)
    silver.write(telemetry)
    new_outputs = sum_sites(telemetry)
    stored = (
        site_output.since("interval_start", now - timedelta(hours=24)).select(new_outputs.columns).collect()
    )
    outputs = pl.concat([stored, new_outputs]).drop_nulls("power_mw")
    site_output.write(new_outputs)

    base = standing(
        Table(folder, "gold/base_forecast"), assets.select("site_id", "capacity_mw").unique(), now
    )
    forecast = correct(base, recent_errors(outputs, base, now), now, run_id)
    Table(folder, "gold/forecast_latest").write(forecast, whole=True)
    Table(folder, "gold/forecast").write(forecast.filter(col("delivery_start") < now + timedelta(hours=12)))
    actuals = actuals_of(outputs.filter(col("interval_start") >= first_period))
    Table(folder, "gold/actuals").write(actuals, replacing=f"delivery_start >= '{first_period.isoformat()}'")

    ended_at = datetime.now(UTC)
    record = {"run_id": run_id, "trigger": "available-now", "outcome": "ok", "error": "", "replayed": True}
    record |= {
        "started_at": started_at,
        "issued_at": now,
        "gold_committed_at": ended_at,
        "gate_closes_at": first_period + PERIOD,
    }
    record |= {"margin_seconds": 0.0, "duration_seconds": (ended_at - started_at).total_seconds()}
    record |= {"batches_landed": len(decoded), "batches_duplicate": 0, "batches_rejected": 0}
    record["gates_missed"] = 0
    record |= dict.fromkeys(["rows_written", "rule_failures", "step_seconds"], "{}")
    Table(folder, "ops/runs").write(pl.DataFrame([record]))
    while not last_receipt.is_published():
        client.loop()
    client.disconnect()


if __name__ == "__main__":
    run(Path(sys.argv[1]), int(sys.argv[2]), datetime.fromisoformat(sys.argv[3]))
