"""Write the values from pvlib and windpowerlib that the physics is tested against.

usage: python generate.py      (needs pvlib and windpowerlib; the tables beside it are from 0.16.1 and 0.2.2)
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pvlib
from windpowerlib import density, power_curves, power_output, temperature, wind_speed

HERE = Path(__file__).parent
PLACES = [(39.74, -105.18), (-33.9, 151.2), (64.1, -21.9)]
DAYS = ["2005-03-20", "2014-06-21", "2031-12-05"]
# Speed in m/s and power in kW of an invented 2 MW turbine.
CURVE = pd.Series({3: 0, 4: 70, 6: 320, 8: 800, 10: 1500, 12: 1950, 14: 2000, 25: 2000}, dtype=float)


def solar(latitude: float, longitude: float) -> pd.DataFrame:
    """A fixed plant and two trackers, each with 1.5 MW of modules to 1 MW of inverters."""
    times = pd.to_datetime([f"{day} {hour}:10" for day, hour in product(DAYS, range(0, 24, 2))], utc=True)
    sun = pvlib.solarposition.get_solarposition(times, latitude, longitude, temperature=15)
    sun = sun[sun.apparent_zenith < 84]
    zenith, azimuth = sun.apparent_zenith, sun.azimuth
    clear = pvlib.clearsky.haurwitz(zenith).ghi
    ghi = clear * np.resize([1.0, 0.6, 0.2, 1.1], len(sun))
    air = np.resize([-5.0, 12.0, 35.0], len(sun))
    split = pvlib.irradiance.erbs(ghi, zenith, sun.index)
    table = pd.DataFrame({"latitude": latitude, "longitude": longitude, "zenith": zenith, "azimuth": azimuth})
    table = table.assign(unix_s=sun.index.as_unit("s").asi8, clear=clear, ghi=ghi, air=air, dhi=split.dhi)
    surfaces = {"fixed": (35.0, 158.0)}
    for name, backtrack in (("backtracking", True), ("following", False)):
        angles = pvlib.tracking.singleaxis(
            zenith, azimuth, axis_azimuth=170, max_angle=55, backtrack=backtrack, gcr=0.4
        )
        table[f"{name}_angle"] = angles.tracker_theta
        surfaces[name] = (angles.surface_tilt, angles.surface_azimuth)
    extra = pvlib.irradiance.get_extra_radiation(sun.index)
    for name, surface in surfaces.items():
        plane = pvlib.irradiance.get_total_irradiance(
            *surface, zenith, azimuth, split.dni, ghi, split.dhi, extra, albedo=0.2, model="haydavies"
        )
        passed = pvlib.iam.ashrae(pvlib.irradiance.aoi(*surface, zenith, azimuth))
        cell = pvlib.temperature.faiman(plane.poa_global, air, wind_speed=2.0)
        dc = pvlib.pvsystem.pvwatts_dc(plane.poa_direct * passed + plane.poa_diffuse, cell, 1.5, -0.0037)
        table[f"{name}_plane"] = plane.poa_global
        table[f"{name}_cell"] = cell
        table[f"{name}_power"] = (dc * 0.86).clip(upper=1.0)
    return table


def wind() -> pd.DataFrame:
    """Wind at 10 m brought to a 90 m hub, and what the turbine of CURVE makes of it."""
    cases = product([1.0, 2.5, 4.0, 5.5, 7.0, 8.5, 11.0], [(-10.0, 1030.0), (15.0, 1013.0), (30.0, 850.0)])
    table = pd.DataFrame([(speed, *air) for speed, air in cases], columns=["speed", "air", "pressure"])
    hub = wind_speed.hellman(table.speed, 10, 90)
    kelvin = temperature.linear_gradient(table.air + 273.15, 2, 90)
    speeds = pd.Series(np.arange(0, 25.01, 0.1))
    smooth = power_curves.smooth_power_curve(
        speeds,
        power_output.power_curve(speeds, CURVE.index, CURVE.to_numpy()),
        block_width=0.1,
        standard_deviation_method="turbulence_intensity",
        turbulence_intensity=0.12,
    )
    return table.assign(
        hub=hub,
        density=density.ideal_gas(table.pressure * 100, 0, 90, kelvin),
        power=power_output.power_curve(hub, CURVE.index, CURVE.to_numpy()),
        smoothed=power_output.power_curve(hub, smooth.wind_speed, smooth.value),
    )


def snow() -> pd.DataFrame:
    """Three days of hours on modules tilted by 30 degrees, with and without the depth on the ground."""
    hours = np.arange(72)
    table = pd.DataFrame(index=pd.date_range("2025-01-10", periods=len(hours), freq="h"))
    table["snowfall"] = np.select([np.isin(hours, [3, 4, 37, 55]), hours % 7 == 0], [1.5, 0.6])
    table["depth"] = np.where(hours < 44, 8.0, 0.5)
    table["air"] = -7.0 + hours / 8
    table["plane"] = (700 * np.sin((hours - 6) * np.pi / 12)).clip(0)
    weather = (table.snowfall, table.plane, table.air, 30)
    return table.assign(
        covered=pvlib.snow.coverage_nrel(*weather),
        covered_given_depth=pvlib.snow.coverage_nrel(*weather, snow_depth=table.depth),
    )


if __name__ == "__main__":
    pd.concat(solar(*place) for place in PLACES).round(4).to_csv(HERE / "pvlib.csv", index=False)
    snow().round(4).to_csv(HERE / "pvlib_snow.csv", index=False)
    wind().round(4).to_csv(HERE / "windpowerlib.csv", index=False)
