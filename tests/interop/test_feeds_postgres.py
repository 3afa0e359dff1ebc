"""Feeds from a historian in PostgreSQL."""

import json

import pytest
from harness import certificates
from harness.postgres import Postgres
from harness.programs import Jobs, wind_site

QUERY = "SELECT unit AS asset_id, at AS interval_end, kw AS power_kw FROM scada WHERE at >= $1; "


@pytest.fixture
def postgres(spawn, tmp_path):
    server = Postgres(spawn)
    server.sql("CREATE TABLE scada (unit varchar(9), at timestamptz, kw numeric(9, 2))")
    (tmp_path / "password").write_text("right")
    yield server
    server.stop()


def historian(folder, postgres, query=QUERY, keys="", profile="", time_column="interval_end"):
    feed = f'[[feed]]\nid = "pi"\nkind = "postgres"\n{postgres.keys}password_file = "password"\n{keys}\n'
    feed += f'query = """{query}"""\ntime_column = "{time_column}"\nprofile = "pi"\n'
    mapping = f'[[import_profile]]\nid = "pi"\ninterval_minutes = 10\n{profile}\n'
    return Jobs(folder, None, wind_site("hill") + feed + mapping)


def insert(postgres, *rows):
    """Each row is a unit, how many minutes ago it ended, and kW."""
    hour = postgres.sql("SELECT date_trunc('hour', pg_postmaster_start_time())")
    values = [f"('{unit}', '{hour}'::timestamptz - interval '{ago} min', {kw})" for unit, ago, kw in rows]
    postgres.sql(f"INSERT INTO scada VALUES {', '.join(values)}")


def power(jobs, table="bronze/telemetry", column="mean"):
    return sorted(row[column] for row in jobs.rows(table) if row[column] is not None)


def test_new_late_and_corrected_rows_land_once(tmp_path, postgres):
    jobs = historian(tmp_path, postgres, keys='max_records = 2\nlook_back = "1h"')
    insert(postgres, *[("hill", ago, ago + 0.25) for ago in (20, 30, 50, 60, 70)], ("far", 20, 1))
    assert "5 recent records were read" in jobs.command("check").stdout
    assert "5 readings landed, 1 rejected" in jobs.command("run").stdout
    assert "feed pi" not in jobs.command("run").stdout

    # A row from the future must not hide those that come after it.
    insert(postgres, ("hill", -(10**6), "NULL"), ("hill", 40, 40), ("hill", 300, 300))
    postgres.sql("UPDATE scada SET kw = 31 WHERE kw = 30.25")
    jobs.command("run")
    insert(postgres, ("hill", 10, 10))
    jobs.command("run", "--trigger", "once")
    assert power(jobs) == [10, 20.25, 30.25, 31, 40, 50.25, 60.25, 70.25]
    assert power(jobs, "silver/telemetry", "power_kw") == [10, 20.25, 31, 40, 50.25, 60.25, 70.25]
    assert len(jobs.rows("bronze/rejected")) == 1


def test_tags_on_a_local_clock(tmp_path, postgres):
    postgres.sql(
        "CREATE TABLE tags (tag text, ts timestamp, value real, quality smallint);"
        "INSERT INTO tags VALUES ('hill.P', '2025-06-10 11:00', 1000, 192),"
        "('hill.P', '2025-06-10 11:07:30', 2000, 192), ('hill.P', '2025-06-10 11:15', 0, 24)"
    )
    columns = 'columns = { time = "ts", power_kw = "{asset}.P" }'
    profile = f'{columns}\ntimezone = "Europe/Berlin"\nhold = "30m"\ngood_quality = [192]'
    query = "SELECT * FROM tags WHERE ts >= $1 -- all of them"
    jobs = historian(tmp_path, postgres, query, profile=profile, time_column="ts")
    jobs.command("run")
    postgres.sql("INSERT INTO tags VALUES ('hill.P', '2025-06-10 11:21', 5, 192)")
    jobs.command("run")
    rows = jobs.rows("silver/telemetry")
    found = sorted((f"{row['interval_start']:%H:%M}", row["power_kw"], row["coverage"]) for row in rows)
    assert found == [("09:00", 1250, 1), ("09:10", 2000, 0.5)]


def test_a_query_cannot_write_or_run_for_ever(tmp_path, postgres):
    insert(postgres, ("hill", 10, 10))
    postgres.sql("CREATE FUNCTION wipe() RETURNS bool AS 'DELETE FROM scada; SELECT true' LANGUAGE sql")
    for condition, cause in [("wipe()", "read-only transaction"), ("pg_sleep(600) IS NOT NULL", "feed pi")]:
        jobs = historian(tmp_path, postgres, QUERY.replace(";", f" AND {condition}"), 'timeout = "3s"')
        ran = jobs.command("run", expect=1)
        assert cause in ran.stderr and "forecast issued" in ran.stdout
    assert postgres.sql("SELECT count(*) FROM scada") == "1"
    [feed] = json.loads(jobs.command("status", "--json", expect=3).stdout)["feeds"]
    assert feed["is_failing"] and feed["last_error"]

    historian(tmp_path, postgres).command("run")
    assert power(jobs) == [10]
    assert "pi: last error" in jobs.command("status", expect=None).stdout


def test_check_names_what_is_wrong(tmp_path, postgres):
    def problem(**options):
        return historian(tmp_path, postgres, **options).command("check", expect=1).stdout

    assert 'relation "scadas" does not exist' in problem(query=QUERY.replace("scada", "scadas"))
    assert "measured_at does not exist" in problem(time_column="measured_at")
    assert "must be timestamptz" in problem(time_column="power_kw")
    (tmp_path / "password").write_text("hunter2")
    assert "password authentication failed" in problem() and "hunter2" not in problem()
    url = postgres.keys.splitlines()[0]
    postgres.keys = f'{url}\nca_file = "{certificates.make(tmp_path, "other").certificate}"\n'
    assert "certificate" in problem()
    postgres.keys = f"{url}\ntls = false\n"
    assert "no encryption" in problem()
