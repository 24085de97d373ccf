import gzip
import json

import pytest

from tests.walls.pages import WALL


def test_a_file_shows_its_evidence(gateway, tmp_path):
    file = tmp_path / "page.html.gz"
    file.write_bytes(gzip.compress(WALL.encode("utf-16")))
    assert gateway.cli("classify", file).stdout.splitlines() == [
        "outcome  wall",
        "reason   challenge",
        "vendor   cloudflare",
        "status   200",
        "evidence signature cloudflare-challenge",
        '         markup has "_cf_chl_opt"',
    ]


def test_curl_output_is_judged_by_the_operators_signatures(gateway):
    mine = {"name": "busy", "status": 503, "headers": {"X-Queue": ""}, "match": "shop.test"}
    gateway.write_policy({"walls": {"signatures": [mine]}})
    saved = "HTTP/1.1 200 Connection established\r\n\r\nHTTP/2 503\r\nx-queue: 4\r\n\r\n<p>Hi</p>"
    done = gateway.cli("classify", "-", "--json", "--host", "Shop.test", input=saved)
    found = json.loads(done.stdout)
    assert (found["outcome"], found["reason"], found["status"]) == ("wall", "busy", 503)


def test_an_address_is_fetched_under_the_policy(gateway, origin):
    found = json.loads(gateway.cli("classify", origin.page("/", WALL), "--json").stdout)
    assert (found["outcome"], found["vendor"], found["status"]) == ("wall", "cloudflare", 200)
    assert "signature cloudflare-challenge" in found["evidence"]

    gateway.write_policy({"sites": [{"match": origin.host, "access": "deny"}]})
    done = gateway.cli("classify", origin.page("/closed"), check=False)
    assert done.returncode != 0
    assert "Not fetched (denied)" in done.stderr
    assert not origin.requests("/closed")


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (gzip.compress(bytes(22_000_000)), "fetch.max_size")],
    ids=["missing", "bomb"],
)
def test_a_bad_file_is_named(gateway, tmp_path, content, message):
    if content:
        (tmp_path / "page").write_bytes(content)
    done = gateway.cli("classify", tmp_path / "page", check=False)
    assert done.returncode != 0
    assert message in done.stderr
