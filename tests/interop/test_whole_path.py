"""From servers that we did not write, through Mosquitto, to readers that we did not write."""

import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from harness import opcua
from harness.modbus import Unit, at, words
from harness.processes import run, until
from harness.programs import Jobs, wind_site

SOLAR_SITE = """
[[site]]
id = "meadow"
kind = "solar"
market = "de"
latitude = 51.6
longitude = 12.4
capacity_mw = 2.0
tilt_deg = 25.0
azimuth_deg = 180.0
gateways = ["hill"]
"""
METER = """
[[modbus.device]]
unit = 1
asset = "meadow"
addressing = "modicon"
order = "CDAB"
points = [{ signal = "power_kw", address = 40001, type = "i32", scale = 0.001 }]
"""
READ_WITH_SAIL = Path(__file__).parent / "harness/read_with_sail.py"


@pytest.fixture
def plant(modbus_server, opcua_server):
    """A wind farm of 2.1 MW on OPC UA, and a solar plant of 0.75 MW on Modbus."""
    scada = opcua_server({"T1.P": 1200.0, "T1.V": 9.0, "T2.P": 900.0, "T2.V": 8.0})
    meter = modbus_server({1: Unit(at(0, words("i", 750_000, "CDAB")))})
    turbines = opcua.device(["T1", "T2"], power_kw="P", wind_speed_ms="V")
    return f'{scada.section}security = "none"\n{turbines}{meter.section}{METER}'


@pytest.fixture
def jobs(tmp_path, mosquitto):
    jobs = Jobs(
        tmp_path, mosquitto.url, wind_site("hill", 'asset = [{ id = "T1" }, { id = "T2" }]') + SOLAR_SITE
    )
    jobs.command("run")
    return jobs


def test_what_plant_serves_is_what_traders_read(plant, gateway, mosquitto, jobs, tmp_path):
    start = datetime(2026, 6, 1, 10, tzinfo=UTC)
    now = start + timedelta(minutes=30)
    gateway.configure(mosquitto.url, plant, window_seconds=300)
    assert gateway.fast_forward(start, windows=6).child.wait() == 0
    weather = [
        "site_id,model,init_at,available_at,valid_at,wind_speed_ms,wind_height_m,ghi_wm2,temperature_c"
    ]
    for site, hour in ((site, hour) for site in ("hill", "meadow") for hour in range(1, 24)):
        weather.append(
            f"{site},test,2026-06-01T00:00Z,2026-06-01T04:00Z,2026-06-01T{hour:02}:00Z,8,100,500,15"
        )
    (tmp_path / "nwp.csv").write_text("\n".join(weather))
    jobs.command("import", "nwp", tmp_path / "nwp.csv")

    gateway.start()
    until(lambda: jobs.command("run", "--now", now.isoformat()) and not gateway.spooled(), "every receipt")
    gateway.process.stop()
    jobs.command("run", "--now", now.isoformat())

    actuals = [row for row in jobs.rows("gold/actuals") if row["delivery_end"] <= now]
    assert sorted((row["site_id"], row["power_mw"], row["coverage"]) for row in actuals) == (
        [("hill", pytest.approx(2.1), 1)] * 2 + [("meadow", pytest.approx(0.75), 1)] * 2
    )
    forecast = jobs.rows("gold/forecast_latest")
    for site in ("hill", "meadow"):
        first = min(
            (row for row in forecast if row["site_id"] == site), key=lambda row: row["delivery_start"]
        )
        assert (first["basis"], first["telemetry_through"]) == ("corrected", now)
        assert now <= first["produced_at"] < now + timedelta(minutes=5)
        assert 0 <= first["q10_mw"] <= first["q50_mw"] <= first["q90_mw"] <= first["available_mw"]

    sail = json.loads(run(sys.executable, "-P", READ_WITH_SAIL, jobs.lake, now.isoformat()).stdout)
    assert sail["energy"] == pytest.approx({"hill": 1.05, "meadow": 0.375})
    assert sail["forecast"] == sorted(
        [row["site_id"], row["delivery_start"].timestamp() * 1e6, row["mean_mw"], row["basis"]]
        for row in forecast
    )


def test_a_gateway_on_the_real_clock_gets_receipts_and_shows_in_status(plant, gateway, mosquitto, jobs):
    gateway.configure(mosquitto.url, plant, window_seconds=2).start()

    def landed_power():
        jobs.command("run")
        rows = [row for row in jobs.rows("bronze/telemetry") if row["signal"] == "power_kw"]
        return {row["asset_id"]: row["mean"] for row in rows if row["coverage"] == 1}

    until(lambda: landed_power() == {"T1": 1200, "T2": 900, "meadow": 750}, "a whole window of each asset")
    until(lambda: gateway.status()["last_receipt_at"], "a receipt")
    assert "first receipt" in gateway.process.log()
    [heard] = json.loads(jobs.command("status", "--json", expect=None).stdout)["gateways"]
    assert heard["gateway_id"] == "hill"
    assert [device["error"] for device in heard["devices"]] == [None, None]
    assert all(device["last_good_read_at"] for device in heard["devices"])


def test_a_gateway_whose_batches_are_rejected_shows_on_both_sides(plant, gateway, mosquitto, jobs):
    gateway.id = "stray"
    gateway.configure(mosquitto.url, plant, window_seconds=2).start()
    until(lambda: jobs.command("run") and gateway.status()["rejection"], "a rejection")
    assert "BATCHES ARE REJECTED: site" in gateway.command("status", expect=3).stdout
    assert "data is landing" not in gateway.process.log()
    assert "ALERT batches_rejected stray" in jobs.command("status", expect=3).stdout

    listed = jobs.config.read_text().replace('gateways = ["hill"]\n', "")
    jobs.config.write_text(listed.replace("[[site]]\n", '[[site]]\ngateways = ["stray"]\n'))
    until(lambda: jobs.command("run") and not gateway.status()["rejection"], "an accepted batch")
    assert "data is landing" in gateway.process.log()
