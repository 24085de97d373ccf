import pytest


@pytest.fixture
def api(origin):
    origin.host = "api.test"
    return origin
