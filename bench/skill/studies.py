"""What one feature gives: the same data, forecast with and without it. docs/skill.md has the methods."""

import shutil
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scoring
from dataset import DAY, HOUR, STEP_KEY, Site, Stretch, Unusable, seconds, spell
from product import Lake

HISTORY_DAYS = [0, 7, 30]
# Sites are made new or late in this many turns, since every turn trains the whole fleet.
TURNS = 3
EVERY_NTH_MONTH = 3
LATE_BY = "36h"
BASIC_WEATHER = [
    *STEP_KEY,
    "available_at",
    "wind_speed_ms",
    "wind_direction_deg",
    "wind_height_m",
    "ghi_wm2",
    "temperature_c",
]
# A share of capacity, and whether it holds all day.
CAPS = {"off": (0.0, False), "25%": (0.25, False), "50%": (0.5, False), "60% always": (0.6, True)}
CAPPED_HOURS_BY_IS_SOLAR = {False: (22, 6), True: (11, 14)}


class Trials:
    """The data as Gatecast accepted it, from which each trial makes a lake of its own."""

    def __init__(self, source: Lake, actuals: pd.DataFrame, months: list[Stretch]) -> None:
        self.work, self.dataset = source.folder.parent, source.dataset
        self.months, self.sites = months[::EVERY_NTH_MONTH], source.dataset.sites()
        self.tables: dict[str, dict[str, Any]] = {
            str(site["id"]): site for site in self.dataset.config["site"]
        }
        self.telemetry, self.weather = source.telemetry(), source.weather()
        if not self.telemetry["asset_id"].isin(self.tables).all():
            raise Unusable("a study needs telemetry of whole sites, and not of their assets")
        self.ends = seconds(self.telemetry["interval_end"])
        self.actuals = actuals[["site_id", "delivery_start", "power_mw"]].assign(capacity=np.nan)
        for site in self.sites:
            own = actuals["site_id"] == site.id
            self.actuals.loc[own, "capacity"] = site.capacity_at(actuals["delivery_start"][own].to_numpy())

    def turns(self) -> list[list[str]]:
        if len(self.tables) < 2:
            raise Unusable("this study needs at least two sites")
        return [list(self.tables)[turn::TURNS] for turn in range(min(TURNS, len(self.tables)))]

    def lake(self, sites: list[dict[str, Any]], telemetry: pd.DataFrame, weather: pd.DataFrame) -> Lake:
        """It takes the place of the last one."""
        shutil.rmtree(self.work / "trial", ignore_errors=True)
        lake, ids = Lake(self.work / "trial", self.dataset.with_sites(sites)), [site["id"] for site in sites]
        land_weather(lake, weather[weather["site_id"].isin(ids)])
        lake.land_rows("telemetry", telemetry[telemetry["asset_id"].isin(ids)])
        return lake

    def trained(self, ids: list[str], telemetry: pd.DataFrame, weather: pd.DataFrame, now: int) -> Lake:
        known = telemetry[seconds(telemetry["interval_end"]) <= now]
        lake = self.lake([self.tables[id] for id in ids], known, weather)
        lake.call("train", "--now", spell(now))
        return lake

    def errors(self, forecasts: pd.DataFrame, ids: list[str]) -> pd.DataFrame:
        """Of each forecast of these sites that was measured, in % of capacity."""
        rows = forecasts[forecasts["site_id"].isin(ids)].merge(self.actuals)
        capacity = rows["capacity"]
        quantiles, most = rows[scoring.QUANTILE_COLUMNS].to_numpy(), rows["available_mw"].to_numpy()
        losses = scoring.pinball(rows["power_mw"].to_numpy(), quantiles, most, scoring.PERCENTILES)
        return rows.assign(
            pinball=100 * losses / capacity, mae=100 * (rows["power_mw"] - rows["q50_mw"]).abs() / capacity
        )


def land_weather(lake: Lake, rows: pd.DataFrame) -> None:
    given = rows.drop(columns=["origin", "landed_at", "change_id"], errors="ignore")
    times = {
        str(name): pd.to_datetime(given[name], unit="s", utc=True) for name in given.filter(regex="_at$")
    }
    lake.land_rows("nwp", given.assign(**times).dropna(axis="columns", how="all"))


def new_site(trials: Trials) -> pd.DataFrame:
    everyone, telemetry, parts = list(trials.tables), trials.telemetry, []
    for start, end in trials.months:
        for days in HISTORY_DAYS:
            # Where every site is new, none has a peer.
            for case, new in [("alone", everyone), *(("with the fleet", turn) for turn in trials.turns())]:
                kept = telemetry[~telemetry["asset_id"].isin(new) | (trials.ends > start - days * DAY)]
                forecasts = trials.trained(everyone, kept, trials.weather, start).at_midnights(start, end)
                parts.append(trials.errors(forecasts, new).assign(history_days=days, case=case))
    return pd.concat(parts).pivot_table("pinball", "history_days", "case")


def further_weather(trials: Trials) -> pd.DataFrame:
    everyone, basic, parts = list(trials.tables), trials.weather.filter(BASIC_WEATHER), []
    for start, end in trials.months:
        is_past = trials.weather["valid_at"] <= start
        trained = trials.trained(everyone, trials.telemetry, trials.weather[is_past], start)
        is_coming = ~is_past & (trials.weather["valid_at"] <= end + 2 * DAY)
        cases = [("with all", everyone, trials.weather)]
        cases += [("lost after training", [id], basic) for id in everyone]
        for case, ids, weather in cases:
            lake = Lake(shutil.copytree(trained.folder, trials.work / "copy"), trials.dataset)
            land_weather(lake, weather[is_coming & weather["site_id"].isin(ids)])
            parts.append(trials.errors(lake.at_midnights(start, end), ids).assign(case=case))
            shutil.rmtree(lake.folder)
        for id in everyone:
            forecasts = trials.trained([id], trials.telemetry, basic, start).at_midnights(start, end)
            parts.append(trials.errors(forecasts, [id]).assign(case="never had"))
    return pd.concat(parts).pivot_table("pinball", "case")


def reference_sites(trials: Trials) -> pd.DataFrame:
    parts = []
    # Where every site is late, none has a live reference.
    for case, late in [("alone", list(trials.tables)), *(("references", turn) for turn in trials.turns())]:
        sites = [
            site | {"telemetry_delay": LATE_BY} if id in late else site for id, site in trials.tables.items()
        ]
        lake = trials.lake(sites, trials.telemetry, trials.weather)
        parts += [trials.errors(lake.backtest(*month, 4), late).assign(case=case) for month in trials.months]
    rows = pd.concat(parts, ignore_index=True)
    hours = (rows["delivery_start"] - rows["issued_at"]) // HOUR
    by_lead = rows.assign(lead=[f"{hour}-{hour + 1}h" for hour in hours]).pivot_table("mae", "lead", "case")
    return pd.concat([by_lead, rows[hours == 0].pivot_table("mae", "site_id", "case")])


def lost_energy(trials: Trials) -> pd.DataFrame:
    if any(market["timezone"] != "UTC" for market in trials.dataset.config["market"]):
        raise Unusable("this study needs markets whose timezone is UTC")
    last_year = trials.telemetry[trials.ends > trials.ends.max() - 365 * DAY]
    ratios = {
        site.id: {name: estimate_over_truth(trials, last_year, site, *cap) for name, cap in CAPS.items()}
        for site in trials.sites
    }
    return pd.DataFrame.from_dict(ratios, orient="index")


def estimate_over_truth(
    trials: Trials, telemetry: pd.DataFrame, site: Site, share: float, always: bool
) -> float:
    rows = telemetry[telemetry["asset_id"] == site.id]
    starts, ends = seconds(rows["interval_start"]), seconds(rows["interval_end"])
    rule: dict[str, Any] = {"limit_mw": share * site.capacity_mw}
    holds = np.full(len(rows), True)
    if not always:
        first, last = (
            (hour - round(site.longitude / 15)) % 24 for hour in CAPPED_HOURS_BY_IS_SOLAR[site.is_solar]
        )
        rule |= {"local_from": f"{first:02}:00", "local_to": f"{last:02}:00"}
        holds = (starts // HOUR - first) % 24 < (last - first) % 24
    capped = rows["power_kw"].mask(holds, rows["power_kw"].clip(upper=1000 * rule["limit_mw"]))
    truth_mwh = float(((rows["power_kw"] - capped) * (ends - starts)).sum()) / HOUR / 1000
    lake = trials.lake(
        [trials.tables[site.id] | {"restriction": [rule]}], rows.assign(power_kw=capped), trials.weather
    )
    lake.call("run")
    lake.call("rebuild", "gold/actuals", "--from", spell(starts.min())[:10])
    estimate_mwh = float(lake.show("gold/actuals", "--columns", "site_id,lost_mwh")["lost_mwh"].sum())
    return estimate_mwh / truth_mwh if truth_mwh else np.nan


STUDIES: dict[str, Callable[[Trials], pd.DataFrame]] = {
    "new-site": new_site,
    "further-weather": further_weather,
    "reference-sites": reference_sites,
    "lost-energy": lost_energy,
}
