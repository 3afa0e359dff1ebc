"""The system's Chromium and Firefox, kept to loopback."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, Playwright, ViewportSize, expect, sync_playwright

from harness.processes import free_port

expect.set_options(timeout=60_000)


def launch(playwright: Playwright, name: str) -> Browser:
    if name == "firefox":
        # Whatever it would fetch by itself goes to a port on which nothing listens.
        proxy = {"http": "127.0.0.1", "ssl": "127.0.0.1", "http_port": free_port(), "ssl_port": free_port()}
        settings = {f"network.proxy.{key}": value for key, value in (proxy | {"type": 1}).items()}
        settings |= {"network.dns.disabled": True, "network.proxy.failover_direct": False}
        return playwright.firefox.launch(
            channel="moz-firefox", executable_path=shutil.which("firefox-esr"), firefox_user_prefs=settings
        )
    arguments = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@contextmanager
def open_page(name: str) -> Iterator[Page]:
    """It fails on any script error, and on any request to another host."""
    with sync_playwright() as playwright:
        browser = launch(playwright, name)
        size: ViewportSize = {"width": 1366, "height": 768}
        page = browser.new_page(timezone_id="Asia/Tokyo", viewport=size, ignore_https_errors=True)
        faults: list[object] = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
        browser.close()
        assert faults == []
