"""Real Chromium on the console, able to reach nothing but loopback."""

import shutil
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from gateway.browser.launch import FEATURES_OFF
from gateway.doors.console.signin import SignIns

# By default, each window starts renderers that no page uses, and animates its tabs.
LIGHT = [
    f"--disable-features={','.join(FEATURES_OFF)},SpareRendererForSitePerProcess",
    "--animation-duration-scale=0",
]
_ARGS = [
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    *LIGHT,
]


@contextmanager
def chromium(*mappings):
    rules = ", ".join([*mappings, "MAP * ~NOTFOUND", "EXCLUDE 127.0.0.1"])
    args = [f"--host-resolver-rules={rules}", *_ARGS]
    program = shutil.which("chromium")
    assert program, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=args)
        yield browser
        browser.close()


def sign_in_link(gateway, name="operator"):
    links = SignIns(gateway.home.operator_secret())
    with gateway.transaction() as conn:
        return gateway.operator_url + links.new_link(conn, name, time.time())
