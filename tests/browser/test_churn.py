import tempfile

from benchmarks.sessions import measure
from tests.browser.sessions import ARTICLE


def test_sessions_made_and_deleted_leave_nothing(make_gateway, origin):
    with tempfile.TemporaryDirectory() as scratch:  # short, for Chromium's socket
        gateway = make_gateway(env={"TMPDIR": scratch})
        _, warm = measure(gateway, origin.page("/", ARTICLE), count=3, warm_up=1)
    assert warm.grown == [], (warm.before, warm.after)
    assert warm.after["disk"] == warm.after["processes"] == 0
    assert gateway.metric("doorstep_browser_spares_used_total") == 3
