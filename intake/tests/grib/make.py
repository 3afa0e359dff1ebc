"""Writes the GRIB2 fixtures with ecCodes, and what ecCodes reads back from them at the test sites.

pip install eccodes, then run this file. Each model gets its own grid, packing, file layout and radiation
convention. All share one weather, whose radiation per step is known before it is accumulated.
"""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import eccodes

HERE = Path(__file__).parent
SITES = {"east": (50.31, 0.17), "west": (50.12, -0.09)}
MISSING = 9999.0

Keys = dict[str, int | float | str]
Surface = Callable[[float, float], float]


@dataclass(frozen=True)
class Model:
    name: str
    centre: int
    packing: str
    bits: int
    grid: tuple[float, float, float, float, float]  # first and last latitude, first and last longitude, step
    steps: tuple[int, ...]
    wind_heights: tuple[int, ...]


MODELS = [
    Model(
        "gfs", 7, "grid_complex_spatial_differencing", 14, (60, 40, 0, 355, 5), (0, 3, 6, 9, 12), (10, 100)
    ),
    Model("ecmwf", 98, "grid_ccsds", 12, (51, 49, 359, 1, 0.25), (0, 3, 6, 12), (10, 100)),
    Model("icon-eu", 78, "grid_ccsds", 16, (50, 50.5, -0.25, 0.25, 0.0625), (0, 1, 2), (10,)),
    Model("icon-d2", 78, "grid_simple", 16, (50.1, 50.34, -0.12, 0.2, 0.02), (0, 1, 2), (10,)),
]


def wave(level: float, size: float, phase: float) -> Surface:
    return lambda lat, lon: level + size * math.sin(3 * lat + phase) * math.cos(2 * ((lon + 180) % 360))


def hourly_radiation(hour: int) -> float:
    """The mean in W/m² over the hour that ends at `hour`, before it varies from place to place."""
    return 100.0 + 40.0 * hour


def mean_radiation(start: int, end: int) -> float:
    return sum(hourly_radiation(hour) for hour in range(start + 1, end + 1)) / max(end - start, 1)


def encode(model: Model, keys: Keys, surface: Surface) -> bytes:
    first_lat, last_lat, first_lon, last_lon, step = model.grid
    rows, columns = (
        round(abs(last_lat - first_lat) / step) + 1,
        round((last_lon - first_lon) % 360 / step) + 1,
    )
    north = 1 if last_lat > first_lat else -1
    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    header: Keys = {
        "centre": model.centre,
        "dataDate": 20250601,
        "dataTime": 600,
        "Ni": columns,
        "Nj": rows,
        "jScansPositively": int(north > 0),
        "latitudeOfFirstGridPointInDegrees": float(first_lat),
        "latitudeOfLastGridPointInDegrees": float(last_lat),
        "longitudeOfFirstGridPointInDegrees": float(first_lon),
        "longitudeOfLastGridPointInDegrees": float(last_lon),
        "iDirectionIncrementInDegrees": float(step),
        "jDirectionIncrementInDegrees": float(step),
        "bitsPerValue": model.bits,
    }
    for key, value in (header | keys).items():
        eccodes.codes_set(message, key, value)
    values = [
        surface(first_lat + north * j * step, first_lon + i * step)
        for j in range(rows)
        for i in range(columns)
    ]
    if model.name == "icon-d2":  # Its rim is masked.
        eccodes.codes_set(message, "bitmapPresent", 1)
        values[:columns] = [MISSING] * columns
    eccodes.codes_set_values(message, values)
    eccodes.codes_set(message, "packingType", model.packing)
    return bytes(eccodes.codes_get_message(message))


def instant(category: int, number: int, height: int, step: int) -> Keys:
    keys: Keys = {"parameterCategory": category, "parameterNumber": number, "forecastTime": step}
    return keys | (
        {"typeOfFirstFixedSurface": 103, "level": height} if height else {"typeOfFirstFixedSurface": 1}
    )


def period(number: int, kind: str, start: int, end: int) -> Keys:
    keys: Keys = {"productDefinitionTemplateNumber": 8, "stepType": kind, "stepRange": f"{start}-{end}"}
    return keys | {"parameterCategory": 4, "parameterNumber": number, "typeOfFirstFixedSurface": 1}


def fields(model: Model, step: int) -> Iterator[tuple[str, Keys, Surface]]:
    for height in model.wind_heights:
        yield f"u{height}", instant(2, 2, height, step), wave(height / 20, 4, step)
        yield f"v{height}", instant(2, 3, height, step), wave(-3, 5, step + height)
    yield "t", instant(0, 0, 2, step), wave(288, 5, step)
    yield "p", instant(3, 0, 0, step), wave(99_000, 900, step)
    if model.name == "gfs" and step > 0:
        start = (step - 1) // 6 * 6
        mean = mean_radiation(start, step)
        yield "dswrf", period(192, "avg", start, step), wave(mean, mean / 5, 0)
    elif model.name == "ecmwf":
        total = mean_radiation(0, step) * step * 3600
        yield "ssrd", period(7, "accum", 0, step), wave(total, total / 5, 0)
    elif model.name != "gfs":
        for name, number, share in [("aswdir", 198, 0.7), ("aswdifd", 199, 0.3)]:
            mean = share * mean_radiation(0, step)
            yield name, period(number, "avg", 0, step), wave(mean, mean / 5, 0)


def read_back(encoded: bytes, step: float, site: tuple[float, float]) -> float:
    """Weights ecCodes' own four nearest points bilinearly."""
    total = 0.0
    for point in eccodes.codes_grib_find_nearest(eccodes.codes_new_from_message(encoded), *site, npoints=4):
        across = abs((point.lon - site[1] + 180) % 360 - 180)
        total += point.value * (1 - across / step) * (1 - abs(point.lat - site[0]) / step)
    return total


def write_model(model: Model) -> Iterator[dict[str, Any]]:
    files: dict[str, bytes] = {}
    pattern = encode(model, instant(0, 0, 2, 0), wave(1, 0.2, 0))
    for previous, step in zip((0, *model.steps), model.steps, strict=False):
        encoded = {name: encode(model, keys, surface) for name, keys, surface in fields(model, step)}
        for name, message in encoded.items():
            file = {"gfs": f"f{step:03}", "icon-eu": f"{step:03}-{name}"}.get(model.name, "run")
            files[file] = files.get(file, b"") + message
        height = max(model.wind_heights)
        for site_id, site in SITES.items():
            at = {name: read_back(message, model.grid[4], site) for name, message in encoded.items()}
            u, v = at[f"u{height}"], at[f"v{height}"]
            ghi = mean_radiation(previous, step) * read_back(pattern, model.grid[4], site)
            values = [math.hypot(u, v), (270 - math.degrees(math.atan2(v, u))) % 360, height]
            values += [ghi if step else math.nan, at["t"] - 273.15, at["p"] / 100]
            rounded = [None if math.isnan(value) else round(value, 3) for value in values]
            yield {"model": model.name, "site": site_id, "step": step, "values": rounded}
    (HERE / model.name).mkdir(exist_ok=True)
    for file, content in files.items():
        (HERE / model.name / f"{file}.grib2").write_bytes(content)


def write_unsupported() -> None:
    (HERE / "unsupported").mkdir(exist_ok=True)
    ieee = Model("ieee", 98, "grid_ieee", 16, (51, 49, 359, 1, 1), (0,), (10,))
    wind = encode(ieee, instant(2, 2, 10, 0), wave(5, 1, 0)) + encode(
        ieee, instant(2, 3, 10, 0), wave(5, 1, 0)
    )
    (HERE / "unsupported/ieee.grib2").write_bytes(wind)
    for name, sample in [("rotated", "rotated_ll_sfc_grib2"), ("edition-1", "regular_ll_sfc_grib1")]:
        message = eccodes.codes_grib_new_from_samples(sample)
        eccodes.codes_set(message, "shortName", "10u")
        (HERE / f"unsupported/{name}.grib2").write_bytes(eccodes.codes_get_message(message))


def named(name: int | str, start: int, end: int, template: int = 0) -> Keys:
    """Leaves the parameter's codes to ecCodes, which knows it by its id or short name."""
    keys: Keys = {
        "productDefinitionTemplateNumber": template,
        "paramId" if isinstance(name, int) else "shortName": name,
    }
    return keys | ({"stepRange": f"{start}-{end}"} if template in (8, 12) else {"forecastTime": end})


def further_fields(model: str, step: int) -> Iterator[tuple[Keys, float]]:
    """One weather in each model's own terms: gusts of 12 m/s, 75% cloud, 0.25 m of snow, and each hour 2 mm
    of precipitation, of which 1 mm is snow."""
    if model == "gfs":
        window = max(step - 1, 0) // 6 * 6
        cloud = instant(6, 1, 0, step)
        yield from [(named("gust", 0, step), 12), (named("2r", 0, step), 80), (named("sde", 0, step), 0.25)]
        yield from [
            (cloud | {"typeOfFirstFixedSurface": 100}, 5),
            (cloud | {"typeOfFirstFixedSurface": 10}, 75),
        ]
        spread: Keys = {"productDefinitionTemplateNumber": 2, "derivedForecast": 2}
        yield spread | instant(2, 2, 100, step) | {"derivedForecast": 0}, 50  # The members' mean.
        yield from [(spread | instant(2, 2, 100, step), 1), (spread | instant(2, 3, 100, step), 2)]
        if step:
            for start in (window, 0) if step % 2 else (0, window):
                yield period(8, "accum", start, step) | {"parameterCategory": 1}, 2 * (step - start)
            yield period(192, "avg", window, step) | spread | {"productDefinitionTemplateNumber": 12}, 40
    elif model == "ecmwf":
        for name, value in [(164, 0.75), (168, 273.15), (141, 0.05), (33, 200)]:
            yield named(name, 0, step), value
        yield named(49, max(step - 1, 0), step, 8), 12 if step else 0
        yield from [(named(228, 0, step, 8), 0.002 * step), (named(144, 0, step, 8), 0.001 * step)]
    else:
        for short_name, value in [("CLCT", 75), ("RELHUM_2M", 80), ("H_SNOW", 0.25)]:
            yield named(short_name, 0, step), value
        yield named("VMAX_10M", max(step - 1, 0), step, 8), 12 if step else 0
        for short_name, hourly in [("TOT_PREC", 2), ("SNOW_GSP", 0.75), ("SNOW_CON", 0.25)]:
            yield named(short_name, 0, step, 8), hourly * step


def sloping(level: float) -> Surface:
    """`level` at 50° N 0° E, with 10% more for each degree to the north and 5% more for each to the east."""
    return lambda lat, lon: level * (1 + 0.1 * (lat - 50) + 0.05 * lon)


def write_further() -> None:
    """For each model, a file of main fields and one of further fields."""

    def write(name: str, model: Model, messages: list[tuple[Keys, float]]) -> None:
        content = b"".join(encode(model, keys, sloping(level)) for keys, level in messages)
        (HERE / f"further/{name}.grib2").write_bytes(content)

    (HERE / "further").mkdir(exist_ok=True)
    for name, centre in [("gfs", 7), ("ecmwf", 98), ("icon", 78)]:
        model = Model(name, centre, "grid_simple", 24, (51, 49, -1, 1, 1), (0, 3, 6, 9, 12), (10, 100))
        main: list[tuple[Keys, float]] = []
        for step in model.steps:
            for height, u, v in [(10, 3, 4), (100, 6, 8)]:
                main += [(instant(2, 2, height, step), u), (instant(2, 3, height, step), v)]
            main += [(instant(0, 0, 2, step), 278.15), (period(7, "accum", 0, step), 300 * 3600 * step)]
        write(f"{name}-main", model, main)
        write(name, model, [message for step in model.steps for message in further_fields(name, step)])
    # What cannot be used: for its value, its time, its run, its packing and its grid.
    model = Model("gfs", 7, "grid_simple", 24, (51, 49, -1, 1, 1), (), ())
    gust = named("gust", 0, 3)
    odd: list[tuple[Keys, float]] = [
        (named("2r", 0, 3), 400),
        (named("gust", 0, 4), 9),
        (gust | {"dataTime": 0}, 9),
    ]
    write("odd", model, odd)
    ieee = encode(replace(model, packing="grid_ieee"), named("sde", 0, 3), sloping(1))
    rotated = eccodes.codes_grib_new_from_samples("rotated_ll_sfc_grib2")
    eccodes.codes_set(rotated, "paramId", 228164)
    unsupported = ieee + eccodes.codes_get_message(rotated) + encode(model, gust, sloping(12))
    (HERE / "further/unsupported.grib2").write_bytes(unsupported)


if __name__ == "__main__":
    lines = [json.dumps(row) + "\n" for model in MODELS for row in write_model(model)]
    (HERE / "expected.jsonl").write_text("".join(lines))
    write_unsupported()
    write_further()
