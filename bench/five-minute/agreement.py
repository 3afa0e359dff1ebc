"""Checks that a peer wrote what Gatecast did."""

from datetime import datetime

import polars as pl
from contenders import Contender
from polars.testing import assert_frame_equal

# Each table's key, and the time by which its new rows are told from the history.
TABLES = {
    "bronze/telemetry": (["asset_id", "signal", "interval_end"], "interval_end"),
    "silver/telemetry": (["asset_id", "interval_end"], "interval_end"),
    "silver/site_output": (["site_id", "interval_end"], "interval_end"),
    "gold/actuals": (["site_id", "delivery_end"], "delivery_end"),
    "gold/forecast": (["site_id", "issued_at", "delivery_end"], "issued_at"),
    "gold/forecast_latest": (["site_id", "delivery_end"], "issued_at"),
}
OWN_TO_EACH_RUN = ["landed_at", "produced_at", "stale_after", "run_id", "change_id"]
# The made-up fleet has no stuck meter, restriction, late site, final meter or blend. The peers leave
# these columns out.
RESTRICTIONS = ["potential_mw", "restriction", "cut_out_chance", "live_share", "degraded_share"]
TRADING = ["blend_mw", "price_loss_mw", "model_mw"]
MARKS = ["is_final", "availability_measured"]
NOT_IN_PEERS = {
    "bronze/telemetry": ["is_final"],
    "silver/telemetry": ["steady_minutes", "is_final"],
    "silver/site_output": ["stuck_power_mw", *MARKS],
    "gold/actuals": ["stuck", "potential_mw", "lost_mwh", "lost_cause", *MARKS],
    "gold/forecast": RESTRICTIONS + TRADING,
    "gold/forecast_latest": RESTRICTIONS + TRADING,
}


def new_rows(contender: Contender, name: str, after: datetime) -> pl.DataFrame:
    key, time = TABLES[name]
    ignored = OWN_TO_EACH_RUN + NOT_IN_PEERS.get(name, [])
    files = [pl.scan_parquet(file).drop(ignored, strict=False) for file in contender.table(name)]
    return pl.concat(files, how="diagonal").filter(pl.col(time) > after).sort(key).collect()


def check(gatecast: Contender, peer: Contender, after: datetime) -> int:
    """Raises unless every other column of every row since `after` agrees. Returns how many rows that was."""
    rows = 0
    for name in TABLES:
        expected, found = new_rows(gatecast, name, after), new_rows(peer, name, after)
        try:
            assert len(expected), "no rows were written"
            # Gatecast keeps its weights in single precision.
            assert_frame_equal(expected, found, check_column_order=False, rel_tol=0, abs_tol=1e-5)
        except AssertionError as error:
            raise SystemExit(f"{type(peer).__name__} disagrees on {name}: {error}") from error
        rows += len(expected)
    return rows
