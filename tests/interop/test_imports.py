"""Workbooks, meter files and JSON that other people's libraries wrote."""

import zipfile
from datetime import UTC, date, datetime, time, timedelta

import nemwriter
import openpyxl
import pandas as pd
import pytest
import xlwt
from harness.programs import Jobs, wind_site

TIMES = [datetime(2025, 6, 10, 11, minute) for minute in (0, 10, 20)]
KW = [1.234, 1500, 1600.5]
FLAGS = "--asset", "hill", "--timezone", "Europe/Berlin", "--stamp", "start"
EXPECTED = [(datetime(2025, 6, 10, 9, 10 * n, tzinfo=UTC), kw) for n, kw in enumerate(KW)]


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path, None, wind_site("hill") + '[[portfolio]]\nid = "all"\nsites = ["hill"]\n')


def landed(jobs):
    return sorted((row["interval_start"], row["mean"]) for row in jobs.rows("bronze/telemetry"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "name", ["a.xlsx", "a.ods", "a.xls", "a.json", "a.jsonl.gz", "a.parquet", "a.csv.zip"]
)
def test_what_pandas_and_spreadsheet_libraries_write(tmp_path, jobs, name):
    path, frame = tmp_path / name, pd.DataFrame({"Power (kW)": KW}, index=TIMES)
    if name.endswith(".xls"):
        book = xlwt.Workbook()
        sheet = book.add_sheet("Data")
        for number, (moment, kw) in enumerate([("Time", "Power (kW)"), *zip(TIMES, KW, strict=True)]):
            sheet.write(number, 0, moment, xlwt.easyxf(num_format_str="DD.MM.YY hh:mm"))
            sheet.write(number, 1, kw)
        book.save(path)
    elif ".json" in name:
        frame.reset_index().to_json(path, orient="records", lines="jsonl" in name, date_format="iso")
    else:
        getattr(frame, {".parquet": "to_parquet", ".zip": "to_csv"}.get(path.suffix, "to_excel"))(path)
    jobs.command("import", "telemetry", path, *FLAGS)
    assert landed(jobs) == EXPECTED


def test_a_workbook_as_people_lay_it_out(tmp_path, jobs):
    rows = [[None, moment.date(), moment.time(), kw] for moment, kw in zip(TIMES, KW, strict=True)]
    rows[2][3] = "1.600,5"
    header = [[], [None, "Windpark Hill"], [None, "Date", "Time", "Active\npower"], [None, None, None, "kW"]]
    data = [*header, rows[0], [], *rows[1:], [None, "Sum", None, 3101.7]]
    path = workbook(tmp_path / "a.xlsx", Cover=[["Monthly report"], ["for the owner", 2025]], June=data)
    ran = jobs.command("import", "telemetry", path, *FLAGS)
    assert landed(jobs) == EXPECTED
    assert "3 rows landed, 1 rejected" in ran.stdout and "line 9" in ran.stderr

    july = [["Date", "Time", "Active power (kW)", "wind_speed_ms"], [date(2025, 7, 1), time(0), 5, 3]]
    path = workbook(tmp_path / "b.xlsx", June=data, July=july)
    assert "b.xlsx/June'" in jobs.command("import", "telemetry", path, *FLAGS, expect=2).stderr
    jobs.command("import", "telemetry", path / "july", *FLAGS, "--interval-minutes", 10)
    assert landed(jobs)[-1] == (datetime(2025, 6, 30, 22, tzinfo=UTC), 5)


def test_every_kind_of_import_reads_a_workbook(tmp_path, jobs):
    start, end = TIMES[0], TIMES[0] + timedelta(hours=1)
    delivery = {"delivery_start": start, "delivery_end": end}
    jobs.config.write_text(
        jobs.config.read_text() + wind_site("store").replace('"wind"', '"battery"'),
    )
    run = {"site_id": "hill", "model": "m", "init_at": start, "available_at": start, "valid_at": end}
    for kind, row in {
        "outages": {"site_id": "hill", "start": start, "end": None, "available_mw": 1.5, "known_at": start},
        "prices": {**delivery, "day_ahead_price": 1.5},
        "plans": {"site_id": "store", **delivery, "power_mw": 1.5},
        "trades": {"trade_id": 17, "traded_at": start, **delivery, "power_mw": 1.5},
        "forecasts": {"site_id": "hill", "issued_at": start, **delivery, "mean_mw": 1.5},
        "nwp": {**run, "wind_speed_ms": 1.5},
    }.items():
        path = workbook(tmp_path / f"{kind}.xlsx", Data=[list(row), list(row.values())])
        source = ["--source", "vendor"] if kind == "forecasts" else []
        jobs.command("import", kind, path, "--timezone", "UTC", *source)
        [found] = jobs.rows(f"bronze/{kind}")
        assert 1.5 in found.values() and start.replace(tzinfo=UTC) in found.values(), kind


def test_a_workbook_that_unpacks_to_too_much_is_refused(tmp_path, jobs):
    path = workbook(tmp_path / "a.xlsx", Data=[["time", "power_kw"], [TIMES[0], 5]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive, archive.open("xl/pad", "w") as member:
        for _ in range(513):
            member.write(bytes(1 << 20))
    assert "unpacks to over 512 MiB" in jobs.command("import", "telemetry", path, *FLAGS, expect=2).stderr

    book = openpyxl.Workbook()
    for stray in ["CQ1048576", "XFD1048576"]:
        book.active["A1"], book.active[stray] = "time", 5
        book.save(path)
        assert "spans over" in jobs.command("import", "telemetry", path, *FLAGS, expect=2).stderr


def test_nem12_from_nemwriter(tmp_path, jobs):
    meter, midnight = nemwriter.NEM12(to_participant="RET1"), datetime(2025, 6, 10)
    readings = [[midnight + timedelta(minutes=5 * (n + 1)), n, "A" if n else "S14"] for n in range(288)]
    meter.add_readings(nmi="Q123", nmi_configuration="B1", nmi_suffix="B1", uom="kWh", readings=readings)
    jobs.command(
        "import", "telemetry", meter.output_zip(tmp_path / "meter.zip"), "--asset", "hill", "--final"
    )
    first = datetime(2025, 6, 9, 14, tzinfo=UTC)
    assert landed(jobs) == [(first + timedelta(minutes=5 * n), 12 * n) for n in range(288)]
