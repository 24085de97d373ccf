"""Every reader of a reply gives up on compression that is all work and no content."""

import httpx
import pytest

from tests.fetch.calls import fetch, refused
from tests.net.filler import FRAMES, STACKED

CODING, BODY = {"Content-Encoding": STACKED[0]}, STACKED[1]


@pytest.mark.parametrize("status", [200, 402])
def test_the_proxy_relays_it_as_it_came(gateway, origin, status):
    with gateway.client().stream("GET", origin.page("/", BODY, status, CODING)) as response:
        assert (response.status_code, b"".join(response.iter_raw())) == (status, BODY)


def test_fetch_refuses_it(gateway, origin):
    problem = refused(fetch(gateway, origin.page("/", BODY, headers=CODING)), "error")
    assert problem["reason"] == "bad_encoding" and "filler" in problem["detail"]


def test_it_is_no_robots_file(gateway, origin):
    origin.page("/robots.txt", FRAMES, headers={"Content-Encoding": "zstd"}, type="text/plain")
    assert gateway.client().get(origin.page("/")).json()["reason"] == "robots_unreadable"


def test_a_host_with_a_secret_is_cut_off(make_gateway, origin):
    secret = {"hosts": origin.host, "header": "X-Key", "env": "API_KEY"}
    gateway = make_gateway({"secrets": [secret]}, env={"API_KEY": "k3y-0123456789-abcdefghij"})
    with pytest.raises(httpx.TransportError):
        gateway.client().get(origin.page("/", BODY, headers=CODING, type="application/json"))
