"""Writes the fixtures in others/ with ecCodes: converted, packed and projected files. Run make.py first."""

import bz2
import math

import eccodes
from make import HERE, Keys, Model, encode, instant, period, sloping


def write_converted() -> None:
    """ECMWF's GRIB 1, converted as `grib_set -s edition=2` does: 300 W/m² and 2 mm an hour."""
    content = b""
    for step in (0, 3, 6):
        for parameter, value in [
            (228246, 6),
            (228247, 8),
            (169, 300 * 3600 * step),
            (228, 0.002 * step),
            (49, 12),
        ]:
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib1")
            keys: Keys = {"dataDate": 20250601, "dataTime": 600, "paramId": parameter}
            for key, setting in (keys | {"timeRangeIndicator": 0, "P1": step}).items():
                eccodes.codes_set(message, key, setting)
            eccodes.codes_set_values(message, [float(value)] * eccodes.codes_get_size(message, "values"))
            eccodes.codes_set(message, "edition", 2)
            content += eccodes.codes_get_message(message)
    (HERE / "others/converted.grib2").write_bytes(content)


def write_ifs_and_aifs() -> None:
    """One run of each, with a wind of 5 and of 10 m/s."""
    model = Model("ecmwf", 98, "grid_simple", 16, (51, 49, -1, 1, 1), (), ())
    for name, process, u, v in [("ifs", 158, 3, 4), ("aifs", 4, 6, 8)]:
        keys: Keys = {"generatingProcessIdentifier": process}
        wind = [
            encode(model, keys | instant(2, number, 100, 0), sloping(ms)) for number, ms in [(2, u), (3, v)]
        ]
        (HERE / f"others/{name}.grib2").write_bytes(b"".join(wind))


def write_bzip2() -> None:
    """ICON-D2's run in two streams, as parallel packers write it, and a stream of 1 MiB of zeros."""
    run = (HERE / "icon-d2/run.grib2").read_bytes()
    (HERE / "others/icon-d2.grib2.bz2").write_bytes(bz2.compress(run[:1000]) + bz2.compress(run[1000:]))
    (HERE / "others/zeros.bz2").write_bytes(bz2.compress(bytes(1 << 20)))


def lambert(header: Keys, keys: Keys, part: str, level: float) -> bytes:
    """Values rise by 10% for each degree north and 5% for each degree east of the first point. The parts
    "u" and "v" are of a wind from the west, turned by the direction in which ecCodes lays out the points."""
    size = 12
    message = eccodes.codes_grib_new_from_samples("GRIB2")
    grid: Keys = {"gridDefinitionTemplateNumber": 30, "Nx": size, "Ny": size, "jScansPositively": 1}
    grid |= {"numberOfDataPoints": size * size, "dataDate": 20250601, "dataTime": 600, "bitsPerValue": 16}
    for key, value in (grid | header | keys).items():
        eccodes.codes_set(message, key, value)
    eccodes.codes_set_values(message, [0.0] * size * size)
    # Read afresh, since the earth's axes follow from its shape only then.
    message = eccodes.codes_new_from_message(eccodes.codes_get_message(message))
    lats, lons = (eccodes.codes_get_array(message, key) for key in ("latitudes", "longitudes"))
    values = []
    for at in range(size * size):
        below, above = max(at - size, at % size), at + size if at + size < size * size else at
        east = (lons[above] - lons[below]) * math.cos(math.radians(lats[at]))
        bearing = math.atan2(east, lats[above] - lats[below]) if header["resolutionAndComponentFlags"] else 0
        share = {"u": math.cos(bearing), "v": math.sin(bearing)}.get(part, 1)
        values.append(share * level * (1 + 0.1 * (lats[at] - lats[0]) + 0.05 * (lons[at] - lons[0])))
    eccodes.codes_set(message, "bitsPerValue", 16)
    eccodes.codes_set_values(message, values)
    return bytes(eccodes.codes_get_message(message))


def projection(
    parallels: tuple[float, float], central: float, first: tuple[float, float], step_m: int
) -> Keys:
    return {
        "shapeOfTheEarth": 6,
        "resolutionAndComponentFlags": 8,  # Winds are along the grid.
        "Latin1InDegrees": parallels[0],
        "Latin2InDegrees": parallels[1],
        "LaDInDegrees": parallels[0],
        "LoVInDegrees": central,
        "latitudeOfFirstGridPointInDegrees": first[0],
        "longitudeOfFirstGridPointInDegrees": first[1],
        "Dx": step_m * 1000,
        "Dy": step_m * 1000,
    }


def write_lambert() -> None:
    """At the first point, a wind of 10 m/s, and 300 W/m² over the first hour."""
    hrrr = projection((38.5, 38.5), 262.5, (45.0, 240.0), 3000) | {
        "centre": 7,
        "generatingProcessIdentifier": 83,
    }
    meps = projection((63.3, 63.3), 15.0, (69.0, 28.0), 2500) | {"centre": 251}
    south = projection((-30.0, -60.0), 135.0, (-38.0, 146.0), 3000) | {"centre": 1, "shapeOfTheEarth": 5}
    control: Keys = {"productDefinitionTemplateNumber": 1, "perturbationNumber": 0}
    for name, header, member in [
        ("hrrr", hrrr, {}),
        ("hrrr-true-north", hrrr | {"resolutionAndComponentFlags": 0}, {}),
        ("meps", meps, control),
        ("meps-member", meps, control | {"perturbationNumber": 3}),
        ("south", south | {"projectionCentreFlag": 128}, {}),
    ]:
        content = b""
        for step in (0, 1):
            for height in (10, 80):
                content += lambert(header, member | instant(2, 2, height, step), "u", 10)
                content += lambert(header, member | instant(2, 3, height, step), "v", 10)
            if header["centre"] == 7:
                content += lambert(header, instant(4, 7, 0, step), "", 200 + 200 * step)
            else:
                sun = period(3, "accum", 0, step)
                if member:
                    sun |= member | {
                        "productDefinitionTemplateNumber": 11,
                        "typeOfFirstFixedSurface": 103,
                        "level": 0,
                    }
                content += lambert(header, sun, "", 300 * 3600 * step)
        (HERE / f"others/{name}.grib2").write_bytes(content)


if __name__ == "__main__":
    (HERE / "others").mkdir(exist_ok=True)
    write_converted()
    write_ifs_and_aifs()
    write_bzip2()
    write_lambert()
