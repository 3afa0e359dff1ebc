"""The page, in headless Chromium."""

import re
from datetime import UTC, datetime, timedelta

import requests
from harness.desk import HOUR, Desk
from playwright.sync_api import expect

NOW = datetime(2026, 6, 1, 9, 1, tzinfo=UTC)


def test_it_shows_golds_numbers_in_market_time_and_follows_runs_and_exports(tmp_path, spawn, page):
    desk = Desk(tmp_path, spawn).fill(NOW)
    desk.serve(NOW)
    page.goto(desk.url)

    def next_mw():
        rows = requests.get(f"{desk.url}/v1/forecast?portfolio=germany&from=2026-06-01T09:15Z").json()["rows"]
        return rows[0]["mean_mw"]

    before = next_mw()
    expect(page.locator("#gates")).to_contain_text(
        re.compile(r"continuous-local gatein \d min \d\d sat 11:10 CEST")
    )
    expect(page.locator("#periods .next")).to_contain_text(f"11:15–11:30{before:.2f}")
    expect(page.locator("#banners")).to_be_empty()

    desk.command("export", "--portfolio", "germany", "--day", "2026-06-02", "--now", NOW.isoformat())
    page.get_by_role("button", name="Tue 2 Jun").click()
    expect(page.locator("#figures")).to_contain_text("Open position, Tue 2 Jun0.0 MWh")
    desk.load_weather(NOW - HOUR, 12)
    outage = {
        "site_id": "hill",
        "start": NOW + 3 * HOUR,
        "end": NOW + 5 * HOUR,
        "available_mw": 1,
        "known_at": NOW - HOUR,
    }
    desk.load("outages", [outage])
    desk.command("run", "--now", (NOW + timedelta(seconds=1)).isoformat())
    expect(page.locator("#figures")).to_contain_text(re.compile(r"Tue 2 Jun\+\d"))
    change = f"{next_mw() - before:+.2f}".replace("-", "−")
    expect(page.locator("#fleet tbody tr").first).to_contain_text(change)
    expect(page.locator("#notices")).to_contain_text("14:01 to Mon 1 Jun 16:01: hill at 1.00 MW")
    for layer in ["actual", "mean", "base", "outer", "exported", "outage", "withheld"]:
        expect(page.locator(f"#chart .{layer}").first).to_be_attached()
    expect(page.locator("#gates")).to_contain_text("day-ahead gate")

    desk.command("export", "--portfolio", "germany", "--day", "today", "--now", NOW.isoformat())
    page.get_by_role("button", name="Mon 1 Jun").click()
    expect(page.locator("#periods thead")).to_contain_text("ActualExported q50Open")
    for width in [1366, 375]:
        page.set_viewport_size({"width": width, "height": 768})
        assert page.locator("#periods-scroll").evaluate("box => box.scrollWidth <= box.clientWidth"), width


def test_the_open_position_is_against_the_trades_and_follows_their_amendments(tmp_path, spawn, page):
    desk = Desk(tmp_path, spawn).fill(NOW)
    desk.serve(NOW)
    page.goto(desk.url)
    expect(page.locator("#figures")).to_contain_text("No trade or export covers")
    start = NOW.replace(hour=9, minute=15)
    mean_mw = requests.get(f"{desk.url}/v1/forecast?portfolio=germany&from=2026-06-01T09:15Z").json()["rows"][
        0
    ]["mean_mw"]
    trade = {
        "trade_id": "a",
        "traded_at": NOW - HOUR,
        "delivery_start": start,
        "delivery_end": start + HOUR / 4,
    }
    for power_mw in [1, 2]:
        desk.load("trades", [trade | {"power_mw": power_mw}])
        expect(page.locator("#periods .next")).to_contain_text(f"{power_mw:.1f}+{mean_mw - power_mw:.1f}")
    expect(page.locator("#figures")).to_contain_text(f"Open position, Mon 1 Jun+{(mean_mw - 2) / 4:.1f} MWh")

    desk.command("export", "--portfolio", "germany", "--day", "today", "--now", NOW.isoformat())
    expect(page.locator("#figures")).to_contain_text(
        "against the trades of 1 period, and elsewhere the q50 exported"
    )
    page.set_viewport_size({"width": 375, "height": 768})
    assert page.locator("#periods-scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    desk.load("trades", [trade | {"power_mw": 2, "cancelled": True}])
    expect(page.locator("#figures")).to_contain_text("Open position, Mon 1 Jun0.0 MWh")


def test_the_hour_that_comes_twice_has_its_zone(tmp_path, spawn, page):
    now = datetime(2026, 10, 24, 23, 1, tzinfo=UTC)
    desk = Desk(tmp_path, spawn).fill(now)
    desk.serve(now)
    page.goto(desk.url)
    labels = ["01:45–02:00", "02:45–03:00 CEST", "02:45–03:00 CET", "03:45–04:00"]
    for label in labels:
        expect(page.locator("#periods").get_by_text(label, exact=True)).to_have_count(1)


def test_degraded_stale_and_unreachable_are_said_aloud_on_a_phone_and_names_stay_text(tmp_path, spawn, page):
    name = "<img src=x onerror=alert(1)>&'#"
    desk = Desk(tmp_path, spawn, other=name).fill(NOW, measured=["hill"])
    server = desk.serve(NOW)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(desk.url)
    expect(page.locator("#banners")).to_have_text(f"DEGRADED Weather only, with no fresh telemetry: {name}.")
    page.locator("#fleet").get_by_role("link", name=name).click()
    expect(page.locator("#subject-name")).to_have_text(name)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    server.stop()
    expect(page.locator("#banners")).to_contain_text("NO CONTACT")
    desk.serve(NOW + HOUR)
    expect(page).to_have_title("STALE · Gatecast")
    page.locator("#periods").scroll_into_view_if_needed()
    expect(page.get_by_text("Do not trade on it")).to_be_in_viewport()


def test_it_asks_for_a_token_shows_only_what_that_may_see_and_lets_go_when_it_is_revoked(
    tmp_path, spawn, page
):
    role = '[[role]]\nid = "acme"\ntables = ["gold/*"]\nattributes = { owner = "acme" }\nmask = ["q10_mw"]\n'
    desk = Desk(tmp_path, spawn, role).fill(NOW)
    token = desk.token("acme", "--name", "ann")
    desk.serve(NOW)
    page.goto(desk.url)
    for typed, shown in [("wrong", "the token is not valid"), (f" {token} ", "Sign out")]:
        page.get_by_label("Access token").fill(typed)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text(shown)).to_be_visible()
    expect(page.locator("#fleet a")).to_have_text(["hill"])
    expect(page.locator("#notices")).to_contain_text("Not available to this role: the band")
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    assert download.value.path().read_text().startswith("period_number,")

    desk.command("token", "revoke", "ann")
    expect(page.get_by_text("the token is revoked")).to_be_visible()
    expect(page.locator("#desk")).to_be_hidden()
