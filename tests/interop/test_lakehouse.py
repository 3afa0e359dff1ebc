"""The lake as other engines use it: its change data feed, its catalog statements and the manual's Python."""

import json
import os
import re
import shutil
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from harness.processes import REPOSITORY, run
from harness.programs import Jobs, wind_site

START = datetime(2026, 6, 1, tzinfo=UTC)
WINDOW = timedelta(minutes=5)
SQL_WITH_SAIL = Path(__file__).parent / "harness/sql_with_sail.py"
FOLLOWED = [
    "silver/telemetry",
    "silver/site_output",
    "gold/actuals",
    "gold/portfolio_actuals",
    "gold/vintages",
]
PORTFOLIO = '[[portfolio]]\nid = "all"\nsites = ["hill"]\n'


def farm(folder):
    folder.mkdir(exist_ok=True)
    return Jobs(folder, None, wind_site("hill") + PORTFOLIO)


@pytest.fixture
def jobs(tmp_path):
    return farm(tmp_path)


def set_feed(jobs, value, more=""):
    rest = jobs.config.read_text().split("[[market]]", 1)[1]
    jobs.config.write_text(f'[lake]\nuri = "lake"\nchange_data_feed = {value}\n{more}\n[[market]]{rest}')


def deliver(jobs, windows, now, kw=1000):
    """Imports these 5-minute windows, and runs at the start of the window `now`."""
    times = [(START + window * WINDOW).isoformat() for window in range(max(*windows, now) + 2)]
    rows = "".join(f"hill,{times[window]},{times[window + 1]},{kw + 7 * window}\n" for window in windows)
    file = jobs.config.with_name("power.csv")
    file.write_text(f"asset_id,interval_start,interval_end,power_kw\n{rows}")
    jobs.command("import", "telemetry", file)
    jobs.command("run", "--now", times[now])


def sail(statements, *time_zone):
    return json.loads(
        run(sys.executable, "-P", SQL_WITH_SAIL, *time_zone, input=json.dumps(statements)).stdout
    )


def protocol(path):
    found = DeltaTable(path).protocol()
    return found.min_reader_version, found.min_writer_version


class Copy:
    """A downstream job's copy of a table: loaded once, and then kept up from the feed alone."""

    def __init__(self, path):
        self.path = path
        table = DeltaTable(path)
        self.key = table.metadata().configuration["gatecast.primaryKey"].split(",")
        self.rows, self.version = self.stored(table), table.version()

    def keyed(self, row):
        values = {name: value for name, value in row.items() if name != "change_id" and name[0] != "_"}
        return tuple(row[name] for name in self.key), values

    def stored(self, table):
        rows = table.to_pyarrow_table(engine="datafusion").to_pylist()
        by_key = dict(map(self.keyed, rows))
        assert len(by_key) == len(rows), f"{self.key} is no key of {self.path}"
        return by_key

    def follow(self):
        """Applies the new changes, checks that they are real and give the table, and returns their types."""
        table = DeltaTable(self.path)
        feed = table.load_cdf(starting_version=self.version + 1, allow_out_of_range=True)
        order = ["delete", "update_preimage", "update_postimage", "insert"]
        changes = pa.table(feed).to_pylist()
        changes.sort(key=lambda row: (row["_commit_version"], order.index(row["_change_type"])))
        taken = {}
        for change in changes:
            key, row = self.keyed(change)
            place = change["_commit_version"], key
            if change["_change_type"] in order[:2]:
                taken[place] = self.rows.pop(key)
                assert taken[place] == row
            else:
                assert key not in self.rows and taken.get(place) != row
                assert (place in taken) == (change["_change_type"] == "update_postimage")
                self.rows[key] = row
        assert self.rows == self.stored(table), self.path
        self.version = table.version()
        return [change["_change_type"] for change in changes]


def follow(copies):
    """The types of the changes to gold/actuals."""
    return {name: copy.follow() for name, copy in copies.items()}["gold/actuals"]


def test_replaying_the_feed_gives_the_table_through_corrections_rebuilds_and_maintenance(jobs):
    deliver(jobs, range(6), now=6)
    assert protocol(jobs.lake / "gold/actuals") == (1, 2) and not list(jobs.lake.rglob("_change_data"))
    set_feed(jobs, "true")
    jobs.command("maintain")
    assert [protocol(jobs.lake / name) for name in ("gold/actuals", "gold/forecast")] == [(1, 4), (1, 2)]
    copies = {name: Copy(jobs.lake / name) for name in FOLLOWED}

    deliver(jobs, range(6, 9), now=9)
    assert follow(copies) == ["insert"]
    deliver(jobs, [1], now=9, kw=2000)
    assert follow(copies) == ["update_preimage", "update_postimage"]
    jobs.command("rebuild", "silver/telemetry", "--from", "2026-06-01")
    jobs.command("maintain")
    assert follow(copies) == []

    # Past a checkpoint.
    for window in range(9, 18):
        deliver(jobs, [window], now=window + 1)
    assert follow(copies).count("insert") == 3
    two_days_ago = time.time() - 2 * 86_400
    for file in jobs.lake.rglob("*"):
        os.utime(file, (two_days_ago, two_days_ago))
    assert list(jobs.lake.glob("gold/actuals/_change_data/*"))
    jobs.command("maintain")
    assert not list(jobs.lake.glob("gold/actuals/_change_data/*"))
    deliver(jobs, [4], now=18, kw=3000)
    assert follow(copies) == ["update_preimage", "update_postimage"]

    queries = [f"SELECT count(*) FROM delta.`{jobs.lake / name}`" for name in FOLLOWED]
    assert sail(queries) == [[[len(copies[name].rows)]] for name in FOLLOWED]
    counted = jobs.command("sql", "SELECT count(*) AS n FROM gold_actuals", "--format", "json").stdout
    assert json.loads(counted) == [{"n": 6}]

    # One retention ends in the second period, and cuts a file. The other takes whole files.
    minutes = (datetime.now(UTC) - START) // timedelta(minutes=1) - 22
    set_feed(jobs, "true", f'retention = {{ portfolio_actuals = "{minutes}m", vintages = "7d" }}')
    jobs.command("maintain")
    sums, vintages = copies["gold/portfolio_actuals"], copies["gold/vintages"]
    assert set(sums.follow()) == set(vintages.follow()) == {"delete"}
    assert min(start for _, start in sums.rows) == START + 6 * WINDOW and not vintages.rows


def test_a_listed_table_has_a_feed_from_its_start_and_a_reader_fails_where_it_was_turned_off(jobs):
    set_feed(jobs, '["forecast_latest"]')
    deliver(jobs, range(3), now=3)
    latest = jobs.lake / "gold/forecast_latest"
    assert (protocol(latest), protocol(jobs.lake / "gold/actuals")) == ((1, 4), (1, 2))
    copy = Copy(latest)
    copy.rows, copy.version = {}, -1
    assert set(copy.follow()) == {"insert"}
    deliver(jobs, range(3, 6), now=6)
    assert set(copy.follow()) == {"insert", "update_preimage", "update_postimage", "delete"}

    set_feed(jobs, "false")
    deliver(jobs, range(6, 9), now=9)
    assert protocol(latest) == (1, 2)
    assert sail([f"SELECT count(*) FROM delta.`{latest}`"]) == [[[len(jobs.rows("gold/forecast_latest"))]]]
    with pytest.raises(Exception, match=r"(?i)change.data"):
        copy.follow()


@pytest.mark.parametrize("lost", ["commit", "data file"])
def test_a_reader_fails_at_a_repair_that_lost_something_and_can_start_again(jobs, lost):
    set_feed(jobs, "true")
    deliver(jobs, range(3), now=3)
    deliver(jobs, range(3, 6), now=6)
    actuals = jobs.lake / "gold/actuals"
    copy = Copy(actuals)
    shutil.rmtree(actuals / "_copies")
    files = {
        "commit": max(actuals.glob("_delta_log/*.json")),
        "data file": DeltaTable(actuals).file_uris()[0],
    }
    os.truncate(files[lost], 10)
    assert "change data feed of gold/actuals has a gap" in jobs.command("repair").stderr
    with pytest.raises(Exception, match=r"(?i)change.data|not found"):
        copy.follow()
    copy = Copy(actuals)
    deliver(jobs, [1], now=6, kw=2000)
    assert copy.follow() == ["update_preimage", "update_postimage"]


@pytest.mark.parametrize(
    ("options", "schema"),
    [
        (["--catalog", "sail"], "sail.gatecast"),
        (["--dialect", "hive", "--schema", "power", "--columns"], "power"),
    ],
)
def test_sail_registers_the_tables_with_their_comments_and_writes_nothing(tmp_path, options, schema):
    jobs = farm(tmp_path / "trader's")
    set_feed(jobs, '["actuals"]')
    deliver(jobs, range(3), now=3)
    jobs.command("maintain")
    # As COMMENT ON does, these add commits, which runs must go on from.
    comment = "it's \\ `${x}`;\n'); DROP TABLE t; -- Größe"
    actuals = jobs.lake / "gold/actuals"
    DeltaTable(actuals).alter.set_table_description(comment)
    DeltaTable(actuals).alter.set_column_metadata("power_mw", {"comment": comment})
    DeltaTable(jobs.lake / "silver/telemetry").alter.set_column_metadata("power_kw", {"unit": "kW"})
    deliver(jobs, range(3, 6), now=6)

    before = set(jobs.lake.rglob("*"))
    statements = jobs.command("catalog", *options).stdout.split(";\n")[:-1]
    names = sorted(str(log.parent.relative_to(jobs.lake)) for log in jobs.lake.glob("*/*/_delta_log"))
    names.remove("ops/tokens")
    assert len(statements) == 1 + len(names)
    counts = [f"SELECT count(*) FROM {schema}.{name.replace('/', '_')}" for name in names]
    questions = [
        f"SELECT power_mw FROM {schema}.gold_actuals WHERE site_id = 'hill' ORDER BY delivery_start",
        f"DESCRIBE TABLE EXTENDED {schema}.gold_actuals",
    ]
    # Sail takes a listed TIMESTAMP for another type than the table's, unless its time zone is named UTC.
    lists_columns = "--columns" in options
    answers = sail(statements * 2 + counts + questions, *["UTC"] * lists_columns)
    *counted, power, described = answers[2 * len(statements) :]
    assert counted == [[[len(jobs.rows(name))]] for name in names]
    assert power == [[pytest.approx(1.007)], [pytest.approx(1.028)]]
    assert ["Comment", comment, None] in described
    stored = [(field.name, field.metadata["comment"]) for field in DeltaTable(actuals).schema().fields]
    assert ("power_mw", comment) in stored
    if lists_columns:
        assert [(row[0], row[2]) for row in described[: len(stored)]] == stored
    assert set(jobs.lake.rglob("*")) == before


@pytest.mark.parametrize(("page", "folder"), [("README.md", "."), ("docs/lakehouse.md", "gatecast-demo")])
def test_the_manuals_python_runs_with_no_warning(tmp_path, page, folder):
    jobs = farm(tmp_path / "gatecast-demo")
    set_feed(jobs, '["actuals"]')
    deliver(jobs, range(3), now=3)
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        run(sys.executable, "-W", "error", "-c", block, cwd=tmp_path / folder)
