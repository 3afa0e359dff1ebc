"""The API, the schedules and the manual's recipes, read by other people's libraries."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import duckdb_extension_delta
import jsonschema
import pandas as pd
import pyarrow as pa
import pytest
import requests
from deltalake import DeltaTable
from entsoe.xml_models.iec62325_451_2_schedule_v5_2 import ScheduleMarketDocument
from harness import certificates
from harness.desk import CODES, Desk
from harness.processes import REPOSITORY
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families
from xsdata_pydantic.bindings import XmlParser, XmlSerializer

NOW = datetime(2026, 6, 1, 9, tzinfo=UTC)


def recipes(language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs/trading.md").read_text(), re.DOTALL)


@pytest.fixture
def sql():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    extension = next(Path(duckdb_extension_delta.__file__).parent.rglob("delta.duckdb_extension"))
    return connection.execute(f"LOAD '{extension}'")


def test_the_formats_hold_the_tables_rows_and_fit_the_openapi_document(tmp_path, spawn):
    name = '=SUM(1,"é")'
    desk = Desk(tmp_path, spawn, other=name).fill(NOW)
    desk.serve(NOW)

    def get(path, **query):
        response = requests.get(desk.url + path, query)
        response.raise_for_status()
        return response

    gold = DeltaTable(desk.lake / "gold/forecast_latest").to_pandas(engine="datafusion")
    gold = gold[gold.site_id == name].sort_values("delivery_start", ignore_index=True)
    arrow = pa.ipc.open_stream(get("/v1/forecast", site=name, format="arrow").content).read_pandas()
    pd.testing.assert_frame_equal(arrow, gold)
    csv = get("/v1/forecast", site=name, format="csv").content.decode()
    assert csv.startswith("\ufeffsite_id,") and csv.splitlines()[1].startswith("\"'=SUM(")

    document = get("/openapi.json").json()
    validate(document)
    for path, schema in [("/v1/forecast", "Forecast"), ("/v1/actuals", "Actuals")]:
        answer, schema = get(path, portfolio="germany").json(), document["components"]["schemas"][schema]
        jsonschema.validate(answer, schema)
        assert set(answer["rows"][0]) <= set(schema["properties"]["rows"]["items"]["properties"])
    metrics = {family.name: family for family in text_string_to_metric_families(get("/metrics").text)}
    assert {sample.labels["site"] for sample in metrics["gatecast_forecast_age_seconds"].samples} == {
        "hill",
        name,
    }


def test_it_serves_tls(tmp_path, spawn):
    authority = certificates.make(tmp_path, "authority")
    desk = Desk(tmp_path, spawn, tls=certificates.make(tmp_path, "desk", authority).keys()).fill(NOW)
    desk.serve(NOW)
    assert requests.get(f"{desk.url}/v1/forecast?site=hill", verify=authority.certificate).json()["rows"]


@pytest.mark.parametrize(
    ("day", "periods", "start", "end"),
    [
        ("2026-03-29", 92, "2026-03-28T23:00Z", "2026-03-29T22:00Z"),
        ("2026-10-25", 100, "2026-10-24T22:00Z", "2026-10-25T23:00Z"),
    ],
)
def test_a_schedule_fits_the_classes_generated_from_its_xsd(tmp_path, spawn, day, periods, start, end):
    now = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(hours=15)
    desk = Desk(tmp_path, spawn).fill(now)
    export = ["export", "--portfolio", "germany", "--day", day, "--now", now.isoformat()]
    desk.command(*export, "--out", tmp_path / "first.csv")
    text = desk.command(*export, "--format", "ess").stdout
    document = XmlParser().from_string(text, ScheduleMarketDocument)

    def order(xml):
        return [element.tag for element in ElementTree.fromstring(xml).iter()]

    # The parser takes elements in any order, and the serializer writes them in the schema's.
    assert order(text) == order(XmlSerializer().render(document))
    assert (document.revision_number, document.sender_market_participant_m_rid.value) == (
        "2",
        CODES["sender"],
    )
    [period] = document.time_series[0].period
    assert (period.time_interval.start, period.time_interval.end) == (start, end)
    assert [point.position for point in period.point] == list(range(1, periods + 1))
    first = pd.read_csv(tmp_path / "first.csv", dtype=str)
    assert [point.quantity for point in period.point] == [Decimal(text) for text in first.power_mw]
    assert first.power_mw.str.fullmatch(r"\d+\.\d").all()


def test_the_manuals_recipes_give_the_forecast_and_refuse_a_stale_one(tmp_path, spawn, sql, monkeypatch):
    desk = Desk(tmp_path, spawn).fill()
    server = desk.serve()
    monkeypatch.chdir(tmp_path)
    scripts = [recipe.replace("http://127.0.0.1:8080", desk.url) for recipe in recipes("python")]
    current, as_of = recipes("sql")
    expected = [row["mean_mw"] for row in requests.get(f"{desk.url}/v1/forecast?site=hill").json()["rows"]]
    assert len(scripts) == 2
    for script in scripts:
        exec(script, names := {})
        assert list(names["forecast"].mean_mw) == expected
    assert list(sql.execute(current).df().mean_mw) == expected

    seen_at = datetime.now(UTC).isoformat()
    desk.config.write_text(desk.config.read_text() + '[run]\nstale_after = "1ms"\n')
    desk.command("run")
    for table in ["forecast_latest", "forecast", "forecast_far", "vintages"]:
        DeltaTable(desk.lake / "gold" / table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert list(sql.execute(re.sub(r"2026-[^']*", seen_at, as_of)).df().mean_mw) == expected
    shown = desk.command("show", "forecast", "--site", "hill", "--as-of", seen_at, "--format", "csv").stdout
    assert len(shown.splitlines()) == 1 + len(expected)

    server.stop()
    desk.serve()
    for script in scripts:
        with pytest.raises(RuntimeError, match="stale"):
            exec(script, {})
    with pytest.raises(duckdb.Error, match="stale"):
        sql.execute(current).df()
