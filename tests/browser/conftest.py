from contextlib import closing, contextmanager

import pytest

from tests.browser.agents import PATIENT
from tests.browser.sessions import open_session
from tests.harness.gateway import Gateway
from tests.harness.origin import Origin


@pytest.fixture(scope="package")
def _browsing(tmp_path_factory, site_ca):
    """One gateway, and so one Playwright, for all the tests that need not stop it."""
    made = Gateway(tmp_path_factory.mktemp("home"), site_ca)
    made.write_policy(PATIENT, "10-patient.yaml")
    yield made.start()
    made.stop()


@contextmanager
def _undone(gateway):
    """The policy files that are written meanwhile are removed, and nothing may raise."""
    policies, before = set(gateway.home.policies.iterdir()), len(gateway.output)
    yield gateway
    for path in set(gateway.home.policies.iterdir()) - policies:
        path.unlink()
    gateway.sync()
    assert "Traceback" not in gateway.output[before:], gateway.output[before:]


@pytest.fixture(scope="module")
def pooled(_browsing):
    """A module's tests share their sessions, since each browser takes a second to start."""
    with _undone(_browsing):
        yield _browsing
        for each in _browsing.operator.get("/api/sessions").json()["sessions"]:
            _browsing.operator.post(f"/api/sessions/{each['id']}/delete").raise_for_status()


@pytest.fixture
def driven(pooled):
    """The same, with a policy that lasts for one test."""
    with _undone(pooled):
        yield pooled


@pytest.fixture(scope="module")
def session(pooled):
    return open_session(pooled.api(), "shared")


@pytest.fixture
def other_origin(site_ca):
    """A second site, whose frames get a process of their own."""
    with closing(Origin(site_ca)) as site:
        yield site
