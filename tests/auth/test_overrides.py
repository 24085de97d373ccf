import gzip

import pytest
from aiohttp import web

from tests.auth.making import delegate, proxy, reason
from tests.harness.origin import read_head

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.mark.parametrize("access", ["deny", "ask"])
def test_an_override_is_no_way_round_a_rule(gateway, origin, access):
    rules = [{"methods": "DELETE"}, {"paths": "/admin"}]
    gateway.write_policy({"sites": [{"match": origin.host, "access": access, **r} for r in rules]})
    client, url = gateway.client(), origin.page("/")
    refused = [
        client.post(url, headers={"X-HTTP-Method-Override": "delete"}),
        client.post(url, headers={"X_Method_Override": "PUT, DELETE"}),
        client.post(url + "?_method=DELETE"),
        client.post(url, headers={"X-HTTP-Method": "A,B,C,D,E,F,G,H"}),
        client.get(url, headers={"X-Original-URL": "/x/../admin?a"}),
        client.get(url, headers={"X-Rewrite-URL": origin.url("/admin")}),
    ]
    assert [each.headers.get("Doorstep-Reason") for each in refused] == ["override"] * 6
    assert not origin.seen
    harmless = {"X-HTTP-Method-Override": "PATCH", "X-Original-URL": "/other"}
    assert client.post(url, headers=harmless).text == "Hello"


def test_an_override_in_a_body_is_judged_too(gateway, origin):
    gateway.write_policy({"sites": [{"match": origin.host, "methods": "DELETE", "access": "deny"}]})
    client, url = gateway.client(), origin.page("/")
    packed = FORM | {"Content-Encoding": "gzip"}
    refused = [
        client.post(url, data={"a": "1", "_method": "DELETE"}),
        client.post(url, content=b"_method=delete"),
        client.post(url, data={"_method": "delete"}, files={"file": b"x"}),
        client.post(url, json={"_method": "DELETE"}),
        client.post(url, content=iter([b"a=1&_met", b"hod=DELETE"]), headers=FORM),
        client.post(url, content=gzip.compress(b"_method=DELETE"), headers=packed),
    ]
    assert list(map(reason, refused)) == ["override"] * 6
    assert not origin.requests()
    passed = [
        client.post(url, data={"_method": "patch", "payment_method": "delete"}),
        client.post(url, data={"comment": "Send &_method=DELETE to remove it"}),
        client.post(url, data={"_method": "put"}, files={"file": b"x" * 12_000_000}),
        client.post(url, content=gzip.compress(b"a=1"), headers=packed),
        client.post(url, content=b"3\r\nabc\r\n0\r\n", headers={"Content-Encoding": "aws-chunked"}),
        client.put(url, content=b"a file about &_method=DELETE"),
    ]
    assert [each.text for each in passed] == ["Hello"] * 6
    huge = client.post(url, content=gzip.compress(b"a" * 11_000_000), headers=packed)
    assert huge.status_code == 413 and "limits.kept_body" in huge.json()["mend"]


def test_a_stream_is_not_held_back_for_a_look_at_it(gateway, origin):
    gateway.write_policy({"sites": [{"match": origin.host, "methods": "DELETE", "access": "deny"}]})
    origin.route("/", lambda _: web.Response(text="Go on"), read_body=False)
    with gateway.connect(origin.host, origin.port) as sock:
        sock.sendall(
            f"POST / HTTP/1.1\r\nHost: {origin.host}:{origin.port}\r\n"
            "Transfer-Encoding: chunked\r\nContent-Type: application/json\r\n\r\n"
            "2\r\n{}\r\n".encode()
        )
        assert read_head(sock).startswith(b"HTTP/1.1 200")


def test_a_long_body_is_cut_off_before_its_override(gateway, origin):
    gateway.write_policy({"sites": [{"match": origin.host, "methods": "DELETE", "access": "deny"}]})
    body = b"a=" + b"x" * 300_000 + b"&_method=DELETE"
    reply = gateway.client().post(origin.page("/"), content=body, headers=FORM)
    assert reason(reply) == "override"
    assert [seen.body for seen in origin.requests()] in ([], [b""])


def test_a_grant_sees_an_override_in_a_body(gateway, origin):
    client, url = proxy(gateway, delegate(gateway, methods=["POST"])), origin.page("/")
    assert reason(client.post(url, data={"_method": "DELETE"})) == "grant_method"
    assert reason(client.post(url, data={"_method": "POST"})) == "ok"
