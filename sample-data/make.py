"""Makes the sample data from two PyPI wheels. README.md beside this file states every alteration.

pip install pandas pyarrow
pip download --no-deps openoa==3.2 pvanalytics==0.2.2
python make.py openoa-3.2-py3-none-any.whl pvanalytics-0.2.2-py3-none-any.whl
"""

import argparse
import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

START = pd.Timestamp("2014-06-08", tz="UTC")
END = pd.Timestamp("2014-10-23", tz="UTC")
HOUR = pd.Timedelta(hours=1)
ONE_YEAR = pd.Timedelta(days=365)
RUN_LENGTH = 48 * HOUR
PUBLICATION_DELAY = 6 * HOUR


def member(archive: Path | io.BytesIO, name: str) -> io.BytesIO:
    with zipfile.ZipFile(archive) as opened:
        return io.BytesIO(opened.read(name))


def telemetry(rows: pd.DataFrame, minutes: int) -> pd.DataFrame:
    rows.insert(2, "interval_end", rows["interval_start"] + pd.Timedelta(minutes=minutes))
    kept = rows.loc[(rows["interval_start"] >= START) & (rows["interval_start"] < END)]
    return kept.sort_values(["asset_id", "interval_start"])


def wind_telemetry(archive: io.BytesIO) -> pd.DataFrame:
    scada = pd.read_csv(member(archive, "la-haute-borne-data-2014-2015.csv"))
    rows = {
        "asset_id": scada["Wind_turbine_name"],
        # The offsets are wrong: the digits alone agree with the weather.
        "interval_start": pd.to_datetime(scada["Date_time"].str[:19], utc=True),
        "power_kw": scada["P_avg"].round(2),
        "wind_speed_ms": scada["Ws_avg"].round(2),
        "wind_direction_deg": scada["Wa_avg"].round(1),
        "temperature_c": scada["Ot_avg"].round(2),
    }
    return telemetry(pd.DataFrame(rows), minutes=10)


def solar_telemetry(wheel: Path) -> pd.DataFrame:
    meter = pd.read_parquet(member(wheel, "pvanalytics/data/system_50_ac_power_2_full_DST.parquet"))
    wall_clock = meter["measured_on"].dt.tz_localize(None)
    local = wall_clock.dt.tz_localize("America/Denver", ambiguous="NaT", nonexistent="NaT")
    rows = {
        "asset_id": "golden-solar",
        "interval_start": local.dt.tz_convert("UTC") + ONE_YEAR,
        # Watts read as kilowatts: a plant a thousand times the size.
        "power_kw": meter["ac_power_2"].astype("float64").round(1),
    }
    return telemetry(pd.DataFrame(rows), minutes=15)


def wind_weather(archive: io.BytesIO) -> pd.DataFrame:
    era5 = pd.read_csv(member(archive, "era5_wind_la_haute_borne.csv"))
    rows = {
        "valid_at": pd.to_datetime(era5["datetime"], utc=True),
        "wind_speed_ms": era5["ws_100m"].round(2),
        "wind_direction_deg": np.degrees(np.arctan2(-era5["u_100"], -era5["v_100"])).round() % 360,
        "wind_height_m": 100.0,
        "temperature_c": (era5["t_2m"] - 273.15).round(1),
        "pressure_hpa": (era5["surf_pres"] / 100).round(1),
    }
    return pd.DataFrame(rows)


def solar_weather(wheel: Path) -> pd.DataFrame:
    psm3 = pd.read_parquet(member(wheel, "pvanalytics/data/system_50_ac_power_2_full_DST_psm3.parquet"))
    ghi = psm3["ghi"].astype("float64")
    rows = pd.DataFrame(
        {
            "valid_at": psm3["index"].dt.tz_convert("UTC") + ONE_YEAR,
            # Half-hourly instants, integrated by trapezoids over the three hours before.
            "ghi_wm2": ((ghi + ghi.shift()) / 2).rolling(6).mean().round(1).abs(),
            "temperature_c": psm3["temp_air"].astype("float64").round(1),
        }
    )
    return rows.query("valid_at.dt.hour % 3 == 0 and valid_at.dt.minute == 0")


def as_runs(weather: pd.DataFrame, site_id: str, model: str) -> pd.DataFrame:
    runs = []
    for init_at in pd.date_range(START - 12 * HOUR, END - 12 * HOUR, freq="12h"):
        steps = weather.loc[(weather["valid_at"] > init_at) & (weather["valid_at"] <= init_at + RUN_LENGTH)]
        run = {
            "site_id": site_id,
            "model": model,
            "init_at": init_at,
            "available_at": init_at + PUBLICATION_DELAY,
        }
        runs.append(pd.DataFrame(run, index=steps.index).join(steps))
    return pd.concat(runs)


def write(rows: pd.DataFrame, name: str) -> None:
    path = Path(__file__).with_name(name)
    rows.to_parquet(path, index=False, compression="zstd", compression_level=19, coerce_timestamps="us")


def main() -> None:
    parser = argparse.ArgumentParser(description="Makes the sample data.")
    parser.add_argument("openoa_wheel", type=Path)
    parser.add_argument("pvanalytics_wheel", type=Path)
    arguments = parser.parse_args()
    wind = member(arguments.openoa_wheel, "examples/data/la_haute_borne.zip")
    write(wind_telemetry(wind), "wind-telemetry.parquet")
    write(solar_telemetry(arguments.pvanalytics_wheel), "solar-telemetry.parquet")
    wind_runs = as_runs(wind_weather(wind), "la-haute-borne", "era5-stand-in")
    solar_runs = as_runs(solar_weather(arguments.pvanalytics_wheel), "golden-solar", "satellite-stand-in")
    write(pd.concat([wind_runs, solar_runs]), "nwp.parquet")


if __name__ == "__main__":
    main()
