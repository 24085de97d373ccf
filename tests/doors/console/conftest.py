import pytest
from playwright.sync_api import expect

from tests.doors.console.chromium import chromium, sign_in_link

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, gateway):
    """A signed-in page. A script error, a CSP breach or an outside request fails the test."""
    with browser.new_context(base_url=gateway.operator_url, has_touch=True) as context:
        page, faults, asked = context.new_page(), [], []
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda said: "status of 401" in said.text or faults.append(said.text))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(sign_in_link(gateway))
        yield page
    assert faults == []
    assert all(url.startswith(gateway.operator_url) and "/pwned" not in url for url in asked)
