"""The accuracy targets, on real saved replies served through a real gateway."""

import pytest

from benchmarks.walls import as_fetch, load, rates
from tests.harness import ROOT
from tests.harness.origin import unique_host
from tests.walls.pages import CLASSIFIER

FOLDER = ROOT.parent / "shared" / "walls"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="../shared/walls is not here")
HOP_BY_HOP = ("connection", "content-length", "transfer-encoding", "keep-alive")


def check(pairs):
    walls, flagged, false, false_walls = (count / total for count, total in rates(pairs).values())
    assert walls >= 0.95
    assert flagged >= 0.92
    assert false <= 0.005
    assert false_walls == 0


def test_through_the_proxy(gateway, origin):
    client, pairs = gateway.client(), []
    for case in load(FOLDER):
        headers = {n.title(): v for n, v in case.head.headers.items() if n not in HOP_BY_HOP}
        host = unique_host()  # a wall puts its site on hold
        origin.page("/", case.packed, case.head.status, headers, host=host)
        with client.stream("GET", origin.url("/", host, "http")) as response:
            response.read()
        pairs.append((case.label, response.headers["Doorstep-Outcome"]))
    check(pairs)


def test_whole_pages():
    cases = [case for folder in (FOLDER, FOLDER.with_name("walls-2")) for case in load(folder)]
    check([(case.label, as_fetch(CLASSIFIER, case).outcome.value) for case in cases])
