"""What the desk enters on the page, and signing in with the company's provider."""

import re
import time
from datetime import UTC, datetime

import pytest
import requests
from authlib import jose
from deltalake import DeltaTable
from harness.desk import HOUR, Desk
from harness.identity import Provider, behind_nginx
from harness.processes import until
from harness.programs import binary
from playwright.sync_api import expect

NOW = datetime(2026, 6, 1, 9, 1, tzinfo=UTC)
TRADERS = '[[role]]\nid = "desk"\ntables = ["*"]\nwrite = ["outages", "overrides"]\ngroups = ["traders"]\n'


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("OIDC_SECRET", "made-up")
    provider = Provider()
    yield provider
    provider.stop()


def rows(desk, table):
    return DeltaTable(desk.lake / table).to_pyarrow_table(engine="datafusion").to_pylist()


def fill_in(page, form, values):
    page.get_by_role("button", name=form).click()
    for label, value in values.items():
        page.locator("#dialog").get_by_label(label).fill(value)


@pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)
def test_a_form_keeps_what_was_typed_lands_once_and_is_pending_until_a_run(tmp_path, spawn, page):
    desk = Desk(tmp_path, spawn).fill(NOW)
    desk.serve(NOW)
    page.goto(f"{desk.url}/#id=hill")
    fill_in(page, "Override…", {"Set the forecast": "40", "Reason": "<b>crane</b>", "Your name": "ann"})
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#about-mean_mw")).to_contain_text("is 40; allowed: 0.000 to 4.000")
    expect(page.get_by_label("Reason")).to_have_value("<b>crane</b>")
    page.get_by_label("Set the forecast").fill("0,75")
    page.get_by_role("button", name="Save").dblclick()
    expect(page.locator("#overrides")).to_contain_text("hill to 0.75 MW. ann: <b>crane</b> Pending")
    assert len(rows(desk, "bronze/overrides")) == 1

    desk.command("run", "--now", (NOW + HOUR / 15).isoformat())
    expect(page.locator("#periods .next")).to_contain_text(re.compile(r"✎ 0\.75\d"))
    expect(page.locator("#banners")).to_be_empty()
    page.locator("#periods .next button").click()
    expect(page.locator("#dialog")).to_contain_text("by ann: <b>crane</b>")
    page.get_by_role("button", name="Close").click()
    fill_in(page, "Amend", {"Set the forecast": "1"})
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#overrides")).to_contain_text("hill to 1.00 MW")


def test_a_portfolio_shows_prices_and_sources_takes_a_trade_and_gives_a_schedule(tmp_path, spawn, page):
    desk = Desk(tmp_path, spawn).fill(NOW)
    start = NOW - HOUR / 60
    delivery = {"delivery_start": start, "delivery_end": start + 3 * HOUR}
    desk.load("prices", [delivery | {"day_ahead_price": -12.5, "known_at": start}])
    (tmp_path / "v.csv").write_text(
        "portfolio_id,issued_at,delivery_start,delivery_end,mean_mw\n"
        f"germany,{start},{start},{start + HOUR},7.77\n"
    )
    desk.command("import", "forecasts", tmp_path / "v.csv", "--source", "vendor")
    desk.serve(NOW)
    page.goto(desk.url)
    expect(page.locator("#periods .next")).to_contain_text("7.77-12.50")
    expect(page.locator("#legend")).to_contain_text("vendor")

    fill_in(page, "Trade…", {"MW sold": "2", "Price": "55.5"})
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#trades")).to_contain_text(
        "Sold Mon 1 Jun 11:15 to Mon 1 Jun 11:30: 2.0 MW at 55.50"
    )
    page.get_by_role("button", name="Tue 2 Jun").click()
    fill_in(page, "Schedule…", {"Quantile": "q25"})
    page.get_by_label("Format").select_option("ess")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").dblclick()
    assert download.value.suggested_filename == "germany-2026-06-02-revision-1.xml"
    assert download.value.path().read_text().count("<Point>") == 96
    expect(page.locator("#outcome")).to_contain_text("Revision 1 is recorded")
    assert {(row["revision"], row["quantile"], row["format"]) for row in rows(desk, "gold/schedules")} == {
        (1, "q25", "ess")
    }


def test_each_gate_has_its_error_its_cost_and_whether_overrides_helped(tmp_path, spawn, page):
    desk, start, later = Desk(tmp_path, spawn).fill(NOW), NOW + 59 * HOUR / 60, NOW + 15 * HOUR
    times = ["--from", start.isoformat(), "--to", (start + HOUR).isoformat(), "--now", NOW.isoformat()]
    desk.command("override", "--site", "hill", "--mean-mw", 0.5, "--reason", "crane", *times)
    desk.command("run", "--now", (NOW + HOUR / 60).isoformat())
    hour = {"interval_start": start, "interval_end": start + HOUR}
    desk.load("telemetry", [hour | {"asset_id": "hill", "power_kw": 400}])
    prices = {"day_ahead_price": 50, "imbalance_price": 250, "currency": "EUR", "known_at": start}
    desk.load("prices", [{"delivery_start": start, "delivery_end": start + HOUR} | prices])
    desk.command("run", "--now", later.isoformat())
    desk.serve(later)
    page.goto(f"{desk.url}/#id=hill")
    # 0.1 MWh too little, bought back at 200 EUR above the day-ahead price.
    expect(page.locator("#record tr", has_text="continuous-local")).to_contain_text("20 EURon 1 day")
    expect(page.locator("#record")).to_contain_text(
        "Overrides helped At the continuous-local gate, 4 periods had one. They were off by 0.10 MW"
    )


def test_under_continuous_an_outage_reaches_the_forecast_with_no_telemetry_to_wake_it(tmp_path, spawn, page):
    desk = Desk(tmp_path, spawn).fill()
    spawn(binary("GATECAST_BIN"), "--config", desk.config, "run", "--trigger", "continuous")
    desk.serve()
    until(lambda: len(rows(desk, "ops/runs")) > 1, "the first run")
    page.goto(f"{desk.url}/#id=hill")
    fill_in(page, "Outage or limit…", {"MW still available": "0"})
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#periods .next button")).to_have_text("0.00")


@pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)
def test_a_trader_signs_in_with_the_provider_behind_nginx_and_writes_by_name(tmp_path, spawn, page, provider):
    desk = Desk(tmp_path, spawn, provider.section + TRADERS).fill(NOW)
    server = desk.serve(NOW)
    page.goto(behind_nginx(tmp_path, spawn, desk.port) + "#id=dale")
    for name, shown in [("eve", "no role has any of the groups of eve@example.com"), ("ann", "Sign out")]:
        page.get_by_role("button", name="Use your company account").click()
        page.locator("input[name=sub]").fill(name)
        page.locator("input[name=sub]").press("Enter")
        expect(page.get_by_text(shown)).to_be_visible()
    expect(page.locator("#subject-name")).to_have_text("dale")
    assert provider.verified_challenges == 2 and "code=" not in page.url

    fill_in(page, "Override…", {"Or change it": "-1", "Reason": "ice"})
    page.evaluate("expired => sessionStorage.setItem('token', expired)", provider.token(exp=1))
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#overrides")).to_contain_text("ann@example.com: ice")
    page.goto(page.url.split("#")[0] + "?code=planted&state=other")
    expect(page.locator("#reader")).to_have_text("ann@example.com")
    server.stop()
    written = [row for row in rows(desk, "ops/audit") if row["action"] == "write" and row["role"]]
    assert {(row["actor"], row["token_id"], row["outcome"]) for row in written} == {
        ("ann@example.com", "oidc:ann", outcome) for outcome in ["started", "ok"]
    }


def test_the_api_takes_only_the_providers_current_tokens_for_itself_and_pasted_ones(
    tmp_path, spawn, provider
):
    desk = Desk(tmp_path, spawn, provider.section + TRADERS).fill(NOW)
    pasted = desk.token("desk")
    desk.serve(NOW)

    def answer(token):
        reply = requests.get(
            f"{desk.url}/v1/forecast?site=hill", headers={"Authorization": f"Bearer {token}"}
        )
        return reply.status_code, reply.json().get("message", "")

    good = provider.token()
    assert answer(good) == answer(pasted) == (200, "")
    unsigned = "eyJhbGciOiJub25lIn0." + good.split(".")[1] + "."
    shared_secret = jose.jwt.encode({"alg": "HS256"}, {"iss": provider.url, "aud": "api"}, "x" * 32).decode()
    for token, status, reason in [
        (provider.token(exp=int(time.time()) - 5), 401, "expired"),
        (provider.token(exp=int(time.time()) - 500), 401, "expired"),
        (provider.token(nbf=int(time.time()) + 500), 401, "not valid"),
        (provider.token(aud="payroll"), 401, "addressed to another"),
        (provider.token(iss="http://127.0.0.1:1"), 401, "another issuer"),
        (provider.token(jose.RSAKey.generate_key(is_private=True)), 401, "not signed by"),
        (unsigned, 401, "not valid"),
        (shared_secret, 401, "not valid"),
        (provider.token(groups=["desk"]), 403, "no role"),
    ]:
        found, message = answer(token)
        assert found == status and reason in message, (reason, message)

    provider.rotate_key()
    rotated = provider.token()
    until(lambda: answer(rotated)[0] == 200, "the new key")
    assert answer(good)[0] == 401
    provider.stop()
    assert answer(rotated)[0] == answer(pasted)[0] == 200
