"""How long Chromium takes over a 71-request page under the default policy, and with limits off.

python -m benchmarks.page_load [ROUNDS]
"""

import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.harness.gateway import Gateway
from tests.harness.origin import Origin, SiteCA
from tests.pacing.browsing import big_page, chromium

POLICY = """
defaults: {access: deny}  # so that Chromium's own calls go nowhere
sites:
  - {match: test, access: allow}
  - {match: "*.off.test", rate: unlimited, robots: ignore}
"""


def main(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        site_ca = SiteCA(Path(folder))
        gateway = Gateway(Path(folder) / "home", site_ca, POLICY, paced=True)
        try:
            times = measure(gateway.start(), site_ca, rounds)
        finally:
            gateway.stop()
    default, off = (statistics.median(each[1:]) for each in times)
    print(f"default {default * 1000:.0f} ms, limits off {off * 1000:.0f} ms: {default / off:.2f}x")


def measure(gateway: Gateway, site_ca: SiteCA, rounds: int) -> tuple[list[float], list[float]]:
    """Each load is a first visit to a new site. The first round warms up."""
    times: tuple[list[float], list[float]] = [], []
    with (
        closing(Origin(site_ca)) as origin,
        sync_playwright() as playwright,
        chromium(playwright, gateway) as browser,
    ):
        big_page(origin)
        page = browser.new_page()
        for number in range(rounds + 1):
            hosts = f"on{number}.test", f"n{number}.off.test"
            for side in (0, 1) if number % 2 else (1, 0):
                site_ca.context(hosts[side])
                began = time.perf_counter()
                page.goto(origin.url("/", hosts[side]))
                page.wait_for_function("loaded == 70")
                times[side].append(time.perf_counter() - began)
    return times


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 15)
