"""Scores Gatecast's forecasts beside a LightGBM reference and persistence, on a folder of data."""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import scoring
from dataset import DAY, HOUR, Dataset, Site, Stretch, Unusable, Values, parse_time, spell
from features import Output, Weather
from product import Lake
from reference import Reference
from studies import STUDIES, Trials
from weather import Source, sources

SAMPLE_DATA = Path(__file__).resolve().parents[2] / "sample-data"
# These four are as in `gatecast backtest`.
REFIT = 10 * DAY
LEAST_COVERAGE = 0.5
LEADS_HOURS = [0, 1, 4, 8, 12, 24, np.inf]
LEADS = ["0-1h", "1-4h", "4-8h", "8-12h", "12-24h", "24h+"]
LONGEST_DEFAULT_WINDOW = 30 * DAY
MOST_NEIGHBOURS = 8
REFERENCE_COLUMNS = [f"reference_{name}" for name in scoring.NAMES]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run skill", description=__doc__)
    add = parser.add_argument
    add(
        "folder",
        nargs="?",
        type=Path,
        default=SAMPLE_DATA,
        help="holds gatecast.toml, telemetry.csv and nwp.csv",
    )
    add("--from", dest="start", metavar="TIME", help="the first issue time")
    add("--to", dest="end", metavar="TIME", help="issues stop before this")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--horizon-hours", type=int, default=12, metavar="N", help="how far to forecast (12)")
    mode.add_argument("--day-ahead", action="store_true", help="train monthly, and forecast days at midnight")
    mode.add_argument("--study", choices=STUDIES, help="measure what one feature gives, with no reference")
    options = parser.parse_args()
    if not 1 <= options.horizon_hours <= 384:
        parser.error("--horizon-hours must be from 1 to 384")
    return options


def month_start(time: int, later: int = 0) -> int:
    month = np.datetime64(time, "s").astype("datetime64[M]") + later
    return int(month.astype("datetime64[s]").astype(np.int64))


def choose_window(options: argparse.Namespace, dataset: Dataset, actuals: pd.DataFrame) -> Stretch:
    first, last = int(actuals["delivery_start"].min()), int(actuals["delivery_end"].max())
    given = dataset.window()
    end = parse_time(options.end) if options.end else given[1] if given else last
    if options.start:
        start = parse_time(options.start)
    elif given:
        start = given[0]
    elif options.day_ahead:
        start = month_start(end - DAY, 0 if end - month_start(end - DAY) >= 15 * DAY else -1)
    else:
        start = (end - min((end - first) // 4, LONGEST_DEFAULT_WINDOW)) // DAY * DAY
    if not first < start < min(end, last):
        raise Unusable(
            f"cannot score from {spell(start)} to {spell(end)}: --from must be before --to, and within "
            f"the measurements, which run from {spell(first)} to {spell(last)}"
        )
    return start, min(end, last)


def months_of(start: int, end: int) -> list[Stretch]:
    """Cut at the first of each month. The first starts at a midnight."""
    starts = [start // DAY * DAY]
    while month_start(starts[-1], 1) < end:
        starts.append(month_start(starts[-1], 1))
    return list(zip(starts, [*starts[1:], end], strict=True))


@dataclass(frozen=True)
class Tables:
    """What Gatecast made of the files, so that both sides learn from the same checked data."""

    actuals: pd.DataFrame
    outputs: pd.DataFrame
    weather: dict[str, list[Source]]

    @staticmethod
    def read(lake: Lake, sites: list[Site]) -> "Tables":
        lake.call("run")
        actuals, weather = lake.table("gold/actuals"), lake.weather()
        actuals = actuals[actuals["coverage"] >= LEAST_COVERAGE]
        if "stuck" in actuals.columns:
            actuals = actuals[actuals["stuck"].ne(True)]
        by_site = {}
        for site in sites:
            starts, runs = of_site(actuals, site)["delivery_start"], of_site(weather, site)
            if starts.empty or runs.empty:
                lacking = "measured power" if starts.empty else "weather"
                raise Unusable(f"site {site.id} has no {lacking}: add some, or take it out of gatecast.toml")
            by_site[site.id] = sources(runs, int(starts.min()), site.period)
        return Tables(actuals.sort_values("delivery_start"), lake.table("silver/site_output"), by_site)


def of_site(rows: pd.DataFrame, site: Site) -> pd.DataFrame:
    return rows[rows["site_id"] == site.id]


def neighbours(site: Site, sites: list[Site]) -> list[Site]:
    def distance(other: Site) -> float:
        east = (other.longitude - site.longitude) * np.cos(np.radians(site.latitude))
        return float(np.hypot(other.latitude - site.latitude, east))

    return sorted((other for other in sites if other is not site), key=distance)[:MOST_NEIGHBOURS]


def beside_reference(
    site: Site,
    sites: list[Site],
    tables: Tables,
    forecasts: pd.DataFrame,
    fits: list[Stretch],
    horizon: int | None,
) -> pd.DataFrame:
    """The site's forecasts that can be scored, each with its outcome. No `horizon` means day-ahead."""
    actuals = of_site(tables.actuals, site)
    shares = actuals["power_mw"] / site.capacity_at(actuals["delivery_start"].to_numpy())
    outcomes = pd.DataFrame({"delivery_start": actuals["delivery_start"], "share": shares})
    rows = of_site(forecasts, site).merge(outcomes, on="delivery_start")
    if horizon:
        rows = rows[~site.is_dark(rows["delivery_start"].to_numpy())].copy()
    else:
        missing = outcomes["delivery_start"].between(fits[0][0], fits[-1][1] - 1).sum() - len(rows)
        if missing > 0:
            print(
                f"warning: {missing} periods of {site.id} are past its weather, and not scored",
                file=sys.stderr,
            )
    starts, issues = rows["delivery_start"].to_numpy(), rows["issued_at"].to_numpy()
    in_mw = [*scoring.QUANTILE_COLUMNS, "available_mw"]
    rows[[*scoring.NAMES, "available"]] = rows[in_mw].to_numpy() / site.capacity_at(starts)[:, None]

    around = [source for other in neighbours(site, sites) for source in tables.weather[other.id]]
    output = Output(site, of_site(tables.outputs, site)) if horizon else None
    reference = Reference(
        site, Weather(site, tables.weather[site.id], around), output, outcomes, horizon or DAY
    )
    quantiles = np.full((len(rows), len(scoring.NAMES)), np.nan)
    for start, end in fits:
        if (within := (start <= issues) & (issues < end)).any():
            print(f"fitting the reference for {site.id} at {spell(start)}", file=sys.stderr)
            quantiles[within] = reference.forecast(start, starts[within], issues[within])
    rows[REFERENCE_COLUMNS] = quantiles
    if output:
        rows["persistence"] = output.shares[output.newest(issues)]
    return rows


def score(rows: pd.DataFrame, levels: Values) -> dict[str, dict[str, float]]:
    outcomes, available = rows["share"].to_numpy(), rows["available"].to_numpy()
    ours = scoring.of_quantiles(outcomes, rows[scoring.NAMES].to_numpy(), available, levels)
    theirs = scoring.of_quantiles(outcomes, rows[REFERENCE_COLUMNS].to_numpy(), np.ones(len(rows)), levels)
    scores = {"gatecast": ours, "lightgbm": theirs}
    if "persistence" in rows.columns:
        scores["persistence"] = scoring.of_point(outcomes, rows["persistence"].to_numpy())
    for own in scores.values():
        if theirs["pinball"] > 0:
            own["ratio"] = own["pinball"] / theirs["pinball"]
        own["forecasts"] = len(rows)
    return {model: {name: round(value, 3) for name, value in own.items()} for model, own in scores.items()}


def report(rows: pd.DataFrame, window: Stretch, is_day_ahead: bool) -> None:
    if is_day_ahead:
        groups, levels = pd.to_datetime(rows["issued_at"], unit="s").dt.strftime("%Y-%m"), scoring.PERCENTILES
    else:
        leads = (rows["delivery_start"] - rows["issued_at"]) / HOUR
        groups, levels = pd.cut(leads, LEADS_HOURS, right=False, labels=LEADS), scoring.QUANTILES
    scores = {str(name): score(part, levels) for name, part in rows.groupby(groups, observed=True)}
    scores["all"] = score(rows, levels)
    by_site = {str(name): score(part, levels) for name, part in rows.groupby("site_id")}

    print(f"Issued from {spell(window[0])} to {spell(window[1])}. Errors are in % of capacity.")
    for table in (scores, by_site):
        lines = {(name, model): own for name, models in table.items() for model, own in models.items()}
        frame = pd.DataFrame(lines.values(), pd.MultiIndex.from_tuples(lines))
        print(f"\n{frame.to_string(na_rep='')}")
    print(json.dumps({"from": spell(window[0]), "to": spell(window[1]), "scores": scores, "sites": by_site}))


def main(options: argparse.Namespace, work: Path) -> None:
    dataset = Dataset(options.folder.resolve())
    lake = Lake(work / "all", dataset)
    lake.land("nwp", dataset.weather_files)
    lake.land("telemetry", dataset.telemetry_files)
    sites = dataset.sites()
    tables = Tables.read(lake, sites)
    start, end = choose_window(options, dataset, tables.actuals)
    print(f"forecasting from {spell(start)} to {spell(end)}", file=sys.stderr)
    if options.study:
        figures = STUDIES[options.study](Trials(lake, tables.actuals, months_of(start, end)))
        print(f"{figures.round(2).to_string()}\n{figures.round(3).to_json(orient='index')}")
        return
    if options.day_ahead:
        fits, horizon, blind = months_of(start, end), None, Lake(work / "day-ahead", dataset)
        blind.land("nwp", dataset.weather_files)
        forecasts = blind.day_ahead(lake.telemetry(), fits)
    else:
        fits = [(time, min(time + REFIT, end)) for time in range(start, end, REFIT)]
        horizon = options.horizon_hours * HOUR
        forecasts = lake.backtest(start, end, options.horizon_hours)
    rows = pd.concat([beside_reference(site, sites, tables, forecasts, fits, horizon) for site in sites])
    if rows.empty:
        raise Unusable(f"nothing that was forecast from {spell(start)} to {spell(end)} was measured")
    if dataset.folder == SAMPLE_DATA:
        print("The sample's weather is not a real forecast, so these scores say nothing of a live feed.")
    report(rows.reset_index(drop=True), (fits[0][0], end), options.day_ahead)


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory(prefix="gatecast-skill-") as scratch:
            main(parse_options(), Path(scratch))
    except Unusable as problem:
        print(f"error: {problem}", file=sys.stderr)
        sys.exit(2)
