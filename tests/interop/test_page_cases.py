"""The page as traders and owners use it: a large fleet, days, notices, masks and changes of user."""

import csv
import re
from datetime import UTC, datetime

import pytest
import requests
from axe_playwright_python.sync_playwright import Axe
from harness.desk import HOUR, Desk
from harness.programs import wind_site
from playwright.sync_api import expect

NOW = datetime(2026, 6, 1, 9, 1, tzinfo=UTC)
BROWSERS = pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)


def opened(tmp_path, spawn, page, now=NOW, **options):
    desk = Desk(tmp_path, spawn, **options).fill(now)
    desk.server = desk.serve(now)
    page.goto(desk.url)
    return desk


def sign_in(page, token):
    page.get_by_label("Access token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def run(desk, seconds):
    desk.command("run", "--now", (NOW + seconds * HOUR / 3600).isoformat())


def violations(page):
    found = Axe().run(page).response["violations"]
    return [(one["id"], [node["target"] for node in one["nodes"][:3]]) for one in found]


@pytest.mark.parametrize("count", [200, 1000])
def test_a_large_fleet_opens_on_the_most_mw_at_stake_and_sorts_and_filters(tmp_path, spawn, page, count):
    names = [f"site-{number}" for number in range(count - 4)] + ["Süderlügum", "Windpark_Nord-2"]
    sites = "".join(wind_site(name).replace("4.0", "48.0" if name == "site-150" else "4.0") for name in names)
    desk, start = Desk(tmp_path, spawn, sites), NOW - HOUR / 60
    names += ["hill", "dale"]
    half_hour = {"interval_start": start - HOUR / 2, "interval_end": start}
    measured = [name for name in names if name != "site-170"]
    desk.load(
        "telemetry",
        [{"asset_id": name, "power_kw": 1800 * (name != "site-150")} | half_hour for name in measured],
    )
    at = {"model": "test", "init_at": start - HOUR, "available_at": start - HOUR, "wind_speed_ms": 8.5}
    desk.load(
        "nwp",
        [{"site_id": name, "valid_at": start + step * HOUR} | at for name in names for step in range(-1, 5)],
    )
    desk.load(
        "outages",
        [{"site_id": "site-160", "start": start, "end": None, "available_mw": 0, "known_at": start}],
    )
    run(desk, 0)
    desk.serve(NOW)
    page.goto(desk.url)

    rows = page.locator("#fleet tbody tr")
    expect(rows).to_have_count(count + 1)
    expect(rows.nth(1)).to_contain_text(re.compile(r"site-150wind · 48.0 MWStopped\d"))
    page.get_by_role("button", name="Needs attention").click()
    expect(rows).to_have_count(3)
    expect(rows.filter(has_text="site-160")).to_contain_text("Stopped: outage")
    expect(rows.filter(has_text="site-170")).to_contain_text("Silent")
    page.locator("#filters").get_by_role("button", name="Wind").click()
    for first in ["dale", "Windpark_Nord-2"]:
        page.get_by_role("button", name="Site or portfolio").click()
        expect(rows.first).to_contain_text(first)
    for typed, found in [
        ("suderlugum", "Süderlügum"),
        ("Suederluegum", "Süderlügum"),
        ("windpark nord", "Windpark_Nord-2"),
    ]:
        page.get_by_label("Find a site").fill(typed)
        expect(page.locator("#fleet a")).to_have_text([found])


def test_the_csv_is_the_chosen_day_whole_and_the_choices_outlive_a_reload(tmp_path, spawn, page):
    now = datetime(2026, 10, 25, 9, 1, tzinfo=UTC)
    desk = Desk(tmp_path, spawn).fill(now - HOUR)
    desk.command("run", "--now", now.isoformat())
    server = desk.serve(now)
    page.goto(desk.url)
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().open()))
    assert (download.value.suggested_filename, len(rows)) == ("germany-2026-10-25.csv", 100)
    assert [rows[at]["delivery_start"] for at in (8, 12)] == [
        "2026-10-25T02:00+02:00",
        "2026-10-25T02:00+01:00",
    ]
    [served] = requests.get(
        f"{desk.url}/v1/forecast?portfolio=germany&from=2026-10-25T22:50Z&to=2026-10-25T23:00Z"
    ).json()["rows"]
    assert float(rows[-1]["mean_mw"]) == pytest.approx(served["mean_mw"], abs=1e-3)
    assert rows[42]["mean_mw"] and rows[30]["actual_mw"], "periods that have ended"

    for name in ["Mon 26 Oct", "6 h"]:
        page.get_by_role("button", name=name).click()
    page.reload()
    for name in ["Mon 26 Oct", "6 h"]:
        expect(page.get_by_role("button", name=name)).to_have_attribute("aria-pressed", "true")
    server.stop()
    desk.serve(now + HOUR)
    expect(page.locator("#banners")).to_contain_text("STALE")
    page.get_by_role("button", name="CSV").click()
    expect(page.locator("#outcome")).to_contain_text("There is no file while the forecast cannot be trusted")


def test_notices_mark_their_rows_and_are_summed_and_a_cancelled_one_is_pending(tmp_path, spawn, page):
    desk = opened(tmp_path, spawn, page)
    start = NOW - HOUR / 60
    notice = {"site_id": "hill", "available_mw": 0.5, "known_at": start}
    hours = range(31, 0, -1)
    desk.load(
        "outages",
        [
            notice | {"outage_id": n, "start": start + n * HOUR, "end": start + (n + 0.5) * HOUR}
            for n in hours
        ],
    )
    run(desk, 1)
    expect(page.locator("#outages summary")).to_have_text(
        "31 outages and limits; up to 3.50 MW is unavailable in the forecast"
    )
    expect(page.locator("#periods .has-outage").first).to_contain_text(re.compile(r"12:00–12:15.*4\.50"))
    expect(page.locator("#chart .withheld").first).to_be_attached()
    first = page.locator("#outages .notice").first
    expect(first).to_be_hidden()
    page.locator("#outages summary").click()
    expect(first).to_contain_text("Mon 1 Jun 12:00 to Mon 1 Jun 12:30")

    first.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.locator("#banners")).to_contain_text("PENDING")
    expect(page.locator("#fleet tr", has_text="hill")).to_contain_text("Pending")
    later = (NOW + HOUR / 15).isoformat()
    assert (
        "was cancelled after"
        in desk.command("export", "--portfolio", "germany", "--day", "today", "--now", later).stderr
    )
    run(desk, 240)
    expect(page.locator("#banners")).to_be_empty()


def test_the_open_position_is_of_the_chosen_day(tmp_path, spawn, page):
    desk = opened(tmp_path, spawn, page)
    for day, quantile in [("today", "q25"), ("tomorrow", "q75")]:
        desk.command(
            "export", "--portfolio", "germany", "--day", day, "--quantile", quantile, "--now", NOW.isoformat()
        )
    desk.load_weather(NOW - HOUR, 12)
    run(desk, 1)
    for day, quantile in [("Mon 1 Jun", "q25"), ("Tue 2 Jun", "q75")]:
        page.get_by_role("button", name=day).click()
        tile = page.locator("#figures .tile").first
        expect(tile).to_contain_text(re.compile(rf"{day}\+.*the {quantile} exported"))
        total = page.locator("#periods tfoot td").last.inner_text().split()[0]
        expect(tile.locator("strong")).to_have_text(f"{total} MWh")
    expect(page.locator("#movers")).to_contain_text(re.compile(r"since the export at 11:01.*hill \+\d"))
    expect(page.locator("#fleet tr", has_text="dale")).to_contain_text(re.compile("Risen|Short"))


@pytest.mark.parametrize(
    ("hour", "minute", "texts"),
    [
        (10, 40, ["12:45 CEST, for delivery from 13:15", "12:55 CEST, the last for 13:00"]),
        (6, 42, ["10:00 CEST", "12:00 CEST, for delivery from Tue"]),
    ],
)
def test_every_kind_of_gate_has_its_countdown(tmp_path, spawn, page, hour, minute, texts):
    opened(tmp_path, spawn, page, NOW.replace(hour=hour, minute=minute))
    for text in texts:
        expect(page.locator("#gates")).to_contain_text(text)


ROLES = """
[[role]]
id = "desk"
tables = ["*"]
[[role]]
id = "acme"
tables = ["gold/forecast_latest", "gold/actuals"]
attributes = { owner = "acme" }
mask = ["q05_mw", "q95_mw"]
[[role]]
id = "audit"
tables = ["ops/audit"]
"""


@BROWSERS
def test_nothing_of_one_user_is_left_for_the_next_and_a_refused_one_is_told_why(tmp_path, spawn, page):
    desk = opened(tmp_path, spawn, page, more=ROLES + '[[portfolio]]\nid = "own"\nsites = ["hill"]\n')
    tokens = {role: desk.token(role) for role in ["desk", "acme", "audit"]}
    page.wait_for_timeout(1000)
    sign_in(page, tokens["desk"])
    page.get_by_label("Find a site").fill("dale")
    page.locator("#fleet a").click()
    expect(page.locator("#subject-name")).to_have_text("dale")
    page.get_by_role("button", name="Sign out").click()
    sign_in(page, tokens["audit"])
    expect(page.locator("#sign-in")).to_contain_text("the role audit may read no forecast")
    sign_in(page, tokens["acme"])
    expect(page.locator("#fleet a")).to_have_text(["hill"])
    expect(page.locator("#periods .next")).to_contain_text(re.compile(r"11:15–11:30\d"))
    assert "dale" not in page.content() + page.url and "Error at the gate" not in page.content()

    for name in ["dale", "nowhere"]:
        page.evaluate(f"location.hash = 'id={name}'")
        expect(page.locator("#no-subject")).to_contain_text(f"There is no site or portfolio “{name}”")
        expect(page.locator("#subject")).to_be_hidden()
    desk.config.write_text(desk.config.read_text().replace('id = "acme"', 'id = "other"'))
    expect(page.locator("#sign-in")).to_contain_text("the token's role, acme, is gone")


def test_no_mask_is_given_away_or_makes_the_page_say_what_is_false(tmp_path, spawn, page):
    masks = [
        "gates_missed",
        "gate_closes_at",
        "energy_mwh",
        "power_mw",
        "available_mw",
        "curtailed",
        "kind",
        "q95_mw",
        "mean_mw",
    ]
    roles = "".join(f'[[role]]\nid = "{mask}"\ntables = ["*"]\nmask = ["{mask}"]\n' for mask in masks)
    desk = Desk(tmp_path, spawn, roles).fill(NOW - HOUR)
    limit = {
        "site_id": "hill",
        "kind": "limit",
        "start": NOW,
        "end": None,
        "available_mw": 1,
        "known_at": NOW - HOUR,
    }
    desk.load("outages", [limit])
    hour = {"interval_start": NOW - 61 * HOUR / 60, "interval_end": NOW - HOUR / 60, "power_kw": 1234}
    desk.load("telemetry", [hour | {"asset_id": name} for name in ["hill", "dale"]])
    warned = desk.command("run", "--now", NOW.isoformat()).stderr
    assert all(
        f"masks {mask}, which can be worked out" in warned
        for mask in ["energy_mwh", "power_mw", "gate_closes_at"]
    )
    desk.command(
        "export", "--portfolio", "germany", "--day", "today", "--quantile", "q97", "--now", NOW.isoformat()
    )
    tokens = {mask: desk.token(mask, "--name", f"user-{n}") for n, mask in enumerate(masks)}
    desk.serve(NOW)
    page.goto(desk.url)
    # What each role must not be shown, though a role with another mask is.
    absent = {
        "gates_missed": "missed in 24 h",
        "gate_closes_at": "continuous gate",
        "energy_mwh": "Whole day",
        "power_mw": "2.47",
        "available_mw": "Weather alone:",
        "kind": "Limit Mon",
        "q95_mw": "Open position",
        "mean_mw": "Error at the gate",
    }
    for mask, token in tokens.items():
        sign_in(page, token)
        expect(page.locator("#periods .next")).to_be_visible()
        text = page.locator("main").text_content()
        assert absent.get(mask, "NaN") not in text and not re.search(
            "null|undefined|NaN|No period has|– MW", text
        ), mask
        assert mask != "curtailed" or all(part in text for part in absent.values())
        headers = {"Authorization": f"Bearer {token}"}
        sent = "".join(
            requests.get(f"{desk.url}/page/{path}", headers=headers).text
            for path in ["fleet", "subject?id=germany"]
        )
        assert not re.search(f'"{mask}":[^n]', sent) or mask == "kind", mask
        assert '"energy_mwh"' not in sent and (mask != "gate_closes_at" or '"closes_at"' not in sent)
        page.get_by_role("button", name="Sign out").click()


@BROWSERS
def test_focus_outlives_updates_and_a_phone_has_the_band_and_whole_words(tmp_path, spawn, page):
    name = "Windpark_Hohenwarsleben_Nordost"
    desk = opened(tmp_path, spawn, page, other=name)
    page.locator("#fleet").get_by_role("link", name="hill").focus()
    now = ["--now", NOW.isoformat()]
    desk.command("outage", "--site", name, "--from", "2026-06-01", "--available-mw", 0, *now)
    run(desk, 1)
    expect(page.locator("#fleet tbody tr").nth(1)).to_contain_text("Stopped: outage")
    page.wait_for_timeout(6000)
    assert page.evaluate("document.activeElement.textContent") == "hill"

    page.set_viewport_size({"width": 375, "height": 740})
    expect(page.locator("#fleet .narrow").first).to_be_visible()
    expect(page.locator("#periods").get_by_text("P90")).to_be_visible()
    lines = """link => [...link.childNodes].filter(node => node.nodeType == 3).map(node => {
        const range = new Range(); range.selectNode(node); return range.getClientRects().length })"""
    assert page.locator("#fleet a", has_text="Windpark").evaluate(lines) == [1, 1, 1]
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing_in_the_page_its_alerts_or_its_forms(tmp_path, spawn, page, scheme):
    page.emulate_media(color_scheme=scheme)
    opened(tmp_path, spawn, page, more='[[alert]]\nid = "open"\nkind = "position"\nopen_mw = 0.1\n')
    expect(page.locator("#alerts")).to_contain_text(re.compile(r"open germany: [\d.]+ MW long"))
    expect(page).to_have_title("ALERT · Gatecast")
    assert violations(page) == []
    page.get_by_role("button", name="Override…").click()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("[aria-invalid]")).to_be_focused()
    assert violations(page) == []


def test_a_backtests_report_breaks_at_gaps_names_unscored_sites_and_puts_the_worst_first(
    tmp_path, spawn, page
):
    desk, day = Desk(tmp_path, spawn, wind_site("mute")), NOW.replace(hour=0, minute=0)
    starts = [day + hour * HOUR for hour in range(20) if not 8 <= hour < 12]
    spans = [{"interval_start": start, "interval_end": start + HOUR} for start in starts]
    kw = {"dale": lambda n: 1500 + n, "hill": lambda n: 100 + 3700 * (n % 2)}
    desk.load(
        "telemetry",
        [{"asset_id": name, "power_kw": kw[name](n)} | span for name in kw for n, span in enumerate(spans)],
    )
    desk.load_weather(day - HOUR, 8)
    times = ["--from", day.isoformat(), "--to", (day + 20 * HOUR).isoformat()]
    desk.command("backtest", *times, "--every", "1h", "--horizon", "3h", "--report", tmp_path / "report.html")
    page.set_content((tmp_path / "report.html").read_text())
    expect(page.locator("body")).to_contain_text(
        "every 1 h 0 min (--every), and each reaches 3 h 0 min ahead"
    )
    expect(page.locator("body")).to_contain_text("measured output: mute.")
    expect(page.locator("table:has(th:text-is('site')) tr > th:only-of-type")).to_have_text(["hill", "dale"])
    assert page.locator("figure", has_text="hill, 2026").locator("polyline[stroke='#181A1E']").count() == 2


def test_the_chart_describes_the_period_under_the_pointer(tmp_path, spawn, page):
    opened(tmp_path, spawn, page)
    chart, readout, cursor = (page.locator(name) for name in ("#chart", "#readout", "#chart .cursor"))
    expect(readout).to_contain_text("Mon 1 Jun 11:15")
    next_tradable = readout.text_content()
    chart.hover(position={"x": chart.bounding_box()["width"] * 0.8, "y": 100})
    expect(readout).not_to_have_text(next_tradable)
    expect(cursor).not_to_have_attribute("width", "0")
    page.mouse.move(0, 0)
    expect(readout).to_have_text(next_tradable)
    expect(cursor).to_have_attribute("width", "0")
