"""A grant's token at each door, and how it ends."""

import base64
import hashlib
import hmac
import json
import time
from contextlib import suppress

import httpx
import pytest
from aiohttp import web

from gateway.auth import agents
from gateway.auth.grants import records
from tests.auth.making import api, by_operator, delegate, proxy, reason, revoke
from tests.harness.origin import read_head, read_to_end


def encode(value):
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def decode(text):
    return base64.urlsafe_b64decode(text + "==")


def signed(key, head, body, digest=hashlib.sha256):
    return f"{head}.{body}.{encode(hmac.digest(key, f'{head}.{body}'.encode(), digest))}"


def refused_everywhere(gateway, origin, grant):
    """The problem document, which the API, MCP and the proxy must agree on."""
    client = api(gateway, grant)
    replies = [client.get("/v1/grants"), client.post("/mcp", json={})]
    replies.append(proxy(gateway, grant).get(origin.url("/refused", scheme="http")))
    assert [each.status_code for each in replies] == [401, 401, 407]
    assert len(set(map(reason, replies))) == 1
    with pytest.raises(httpx.ProxyError, match="407"):
        proxy(gateway, grant).get(origin.url("/refused"))
    assert not origin.requests("/refused")
    return replies[0].json()


def test_a_tampered_token_is_refused(gateway, origin):
    narrow, wide = by_operator(gateway, hosts="a.test"), by_operator(gateway)
    head, body, signature = narrow["token"].split(".")
    claims = json.loads(decode(body))
    key = decode(json.loads((gateway.home.keys / "grants.jwk").read_text())["k"])
    assert signed(key, head, body) == narrow["token"]
    assert len(narrow["token"]) < 200
    forged = [
        f"{head}.{encode(claims | {'jti': wide['id']})}.{signature}",
        f"{head}.{encode(claims | {'exp': 2**40})}.{signature}",
        f"{encode({'alg': 'none'})}.{body}.",
        signed(key, encode({"alg": "HS512"}), body, hashlib.sha512),
        signed(b"another gateway's key, just as long", head, body),
        narrow["token"][:-1],
        f"{head}.{body}",
        *(f"{encode(odd)}.{body}.{signature}" for odd in ([], ["alg"], 7, {"alg": []}, b"\xff")),
        f"{encode({'alg': 'HS256', 'crit': 1})}.{body}.{signature}",
    ]
    for token in forged:
        assert reason(api(gateway, {"token": token}).get("/v1/grants")) == "grant_tampered", token
    problem = refused_everywhere(gateway, origin, {"token": forged[0]})
    assert "signature does not verify" in problem["detail"]
    assert reason(api(gateway, narrow).get("/v1/grants")) == "ok"


@pytest.mark.parametrize("ago", [61, 30 * 86400])
def test_an_expired_token_is_refused(gateway, origin, ago):
    grant = by_operator(gateway, ttl="1m", ago=ago)
    with gateway.transaction() as conn:
        records.prune(conn, time.time())  # which drops the long expired from the store
    problem = refused_everywhere(gateway, origin, grant)
    assert problem["reason"] == "grant_expired"
    assert f"{grant['id']} expired at 20" in problem["detail"]


def endless(origin):
    @origin.route("/stream")
    async def stream(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b"data: 1\n\n")
        await origin.loop.create_future()


def streaming(gateway, origin, grant):
    endless(origin)
    sock = gateway.connect(origin.host, origin.port, token=grant["token"])
    sock.sendall(f"GET /stream HTTP/1.1\r\nHost: {origin.host}:{origin.port}\r\n\r\n".encode())
    assert read_head(sock).startswith(b"HTTP/1.1 200")
    return sock


def test_revoking_ends_descendants_and_their_connections_but_no_others(gateway, origin):
    root = delegate(gateway)
    child, sibling = delegate(gateway, root), delegate(gateway, root)
    grandchild = delegate(gateway, child)
    with streaming(gateway, origin, grandchild) as sock:
        assert api(gateway, root).delete(f"/v1/grants/{child['id']}").status_code == 204
        read_to_end(sock)  # times out unless the gateway cuts it
    problem = refused_everywhere(gateway, origin, grandchild)
    assert problem["reason"] == "grant_revoked"
    assert f"{child['id']} has been revoked" in problem["detail"]
    logged = [each["reason"] for each in gateway.decisions(grant=grandchild["id"])]
    assert logged.count("grant_revoked") == 4  # the API, MCP and two tries at the proxy
    assert proxy(gateway, sibling).get(origin.page("/")).text == "Hello"
    assert revoke(gateway, root) == [root["id"], sibling["id"]]


def test_expiry_cuts_an_open_connection(gateway, origin):
    for ttl in (1, 4, 20):  # on a busy machine, a short one may be over before the stream opens
        grant, sock = delegate(gateway, ttl=ttl), None
        with suppress(AssertionError, OSError):
            sock = streaming(gateway, origin, grant)
            break
    with sock:
        read_to_end(sock)
    assert reason(api(gateway, grant).get("/v1/grants")) == "grant_expired"


@pytest.mark.parametrize("ending", ["grant_revoked", "token_expired"])
def test_a_grant_ends_with_the_token_that_made_it(gateway, origin, ending):
    with gateway.transaction() as conn:
        minted = agents.mint(conn, "default", "test")
    grandchild = delegate(gateway, delegate(gateway, vars(minted)))
    with streaming(gateway, origin, grandchild) as sock:
        with gateway.transaction() as conn:
            if ending == "grant_revoked":
                agents.revoke(conn, minted.id)
            else:
                agents.renew(conn, minted.id, -1)
        read_to_end(sock)
    assert refused_everywhere(gateway, origin, grandchild)["reason"] == ending


def test_an_agents_pause_and_revocation_reach_the_operators_grants_for_it(gateway, origin):
    grant = by_operator(gateway, agent="held")
    with gateway.transaction() as conn:
        agents.set_paused(conn, "held", True)
    assert reason(proxy(gateway, grant).get(origin.page("/"))) == "paused"
    assert reason(api(gateway, grant).post("/v1/grants", json={})) == "paused"
    with gateway.transaction() as conn:
        agents.set_paused(conn, "held", False)
        assert agents.revoke(conn, "held") == 1
    assert reason(api(gateway, grant).get("/v1/grants")) == "grant_revoked"


def test_a_caller_sees_and_revokes_only_its_descendants(gateway):
    root, operators = delegate(gateway, intent="Plan"), by_operator(gateway)
    child, sibling = delegate(gateway, root), delegate(gateway, root)
    grandchild = delegate(gateway, child)
    listed = api(gateway, child).get("/v1/grants").json()
    assert (listed["own"]["id"], listed["own"]["intent"]) == (child["id"], "Plan")
    assert [each["id"] for each in listed["grants"]] == [grandchild["id"]]
    for other in (root["id"], sibling["id"], child["id"], operators["id"], "%00", "grt_%25"):
        assert reason(api(gateway, child).delete(f"/v1/grants/{other}")) == "no_such_grant"
    assert reason(gateway.api().delete(f"/v1/grants/{operators['id']}")) == "no_such_grant"
    assert reason(gateway.api("other").delete(f"/v1/grants/{root['id']}")) == "no_such_grant"
    assert gateway.api("other").get("/v1/grants").json() == {"own": None, "grants": []}
    for _ in range(2):
        assert gateway.api().delete(f"/v1/grants/{root['id']}").status_code == 204


@pytest.mark.parametrize(
    ("terms", "status", "words"),
    [
        ({"hosts": ["a.test"]}, 403, "hosts: a.test is not within *.a.test"),
        ({"methods": ["GET", "put"]}, 403, "methods: PUT is not among GET"),
        ({"budget": "USD 1.01"}, 403, "budget: USD 1.01 is over USD 1.00"),
        ({"requests": 6}, 403, "requests: 6 is over 5"),
        ({"ttl": "11m"}, 403, "ttl: 660 s is over 600 s"),
        ({"hosts": []}, 400, "list at least one"),
        ({"host": ["x.a.test"]}, 400, "The fields are"),
        ({"person": "The director"}, 400, "'person'"),
        ({"budget": "USD 1/day"}, 400, "whole life"),
        ({"budget": "USD -1"}, 400, "write an amount"),
        ({"ttl": 0}, 400, "more than zero"),
        ({"requests": 0}, 400, "greater than 0"),
        ({"intent": "a\0b"}, 400, "no control character"),
    ],
)
def test_asking_for_more_or_for_nonsense_is_a_clear_error(gateway, terms, status, words):
    root = delegate(gateway, hosts="*.a.test", methods="GET", budget="USD 1", requests=5, ttl=600)
    response = api(gateway, root).post("/v1/grants", json=terms)
    assert (response.status_code, words in response.json()["detail"]) == (status, True), (
        response.text
    )


@pytest.mark.parametrize("ttl", ["10m", 600, "600"])
def test_a_child_may_ask_for_its_parents_own_terms_and_ends_with_it(gateway, origin, ttl):
    terms = {"hosts": [origin.host], "methods": ["GET"], "budget": "USD 1", "ttl": ttl}
    root = delegate(gateway, **terms)
    grandchild = delegate(gateway, delegate(gateway, root, **terms), **terms)
    assert grandchild["expires_at"] == root["expires_at"]
    assert proxy(gateway, grandchild).get(origin.page("/")).text == "Hello"


def test_a_token_that_the_api_refuses_is_logged_without_it(gateway):
    token = agents.new_token()
    record = gateway.decision(gateway.api(token=token).get(f"/v1/{token}?key={token}"))
    assert (record["agent"], record["reason"]) == ("-", "bad_token")
    assert record["url"] == f"{gateway.url}/v1/[token]"
