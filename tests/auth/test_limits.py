"""What a grant's holder can do through a real gateway, by every route."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from gateway.auth import agents
from tests.auth.making import api, by_operator, delegate, proxy, reason, revoke
from tests.browser.sessions import NO_SPARE, Cdp, chromiums, folder_of, open_session
from tests.fetch.extract.samples import ARTICLE
from tests.harness import wait_for

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


@pytest.mark.parametrize("mode", ["enforce", "report"])
def test_hosts_methods_and_quota_hold_in_every_mode(gateway, origin, mode):
    gateway.write_policy({"mode": mode})
    root = delegate(gateway, hosts=[origin.host], methods=["GET"], requests=2)
    client, url = proxy(gateway, child := delegate(gateway, root)), origin.page("/")
    assert reason(client.get(origin.url(host=f"x{origin.host}"))) == "grant_host"
    assert reason(client.get(origin.url(host=f"x{origin.host}", scheme="http"))) == "grant_host"
    assert reason(client.post(url)) == "grant_method"
    assert reason(client.get(url, headers={"X-HTTP-Method-Override": "PUT"})) == "grant_method"
    assert reason(client.get(url + "?a=1&%5Fmethod=delete")) == "grant_method"
    assert not origin.seen  # not even for robots.txt
    assert client.get(origin.url(host=f"www.{origin.host}")).text == "Hello"
    assert proxy(gateway, root).get(url).text == "Hello"
    assert [reason(last := client.get(url)) for _ in range(2)] == ["grant_quota"] * 2
    assert len(origin.requests()) == 2
    assert gateway.decision(last)["grants"] == [root["id"], child["id"]]


def test_a_grant_never_opens_what_the_policy_closes(gateway, origin):
    gateway.write_policy({"sites": [{"match": origin.host, "access": "deny"}]})
    grant = by_operator(gateway, hosts=origin.host)
    assert reason(proxy(gateway, grant).get(origin.page("/"))) == "policy"


def test_a_secret_is_used_only_where_the_grant_reaches(gateway, origin, tmp_path):
    (file := tmp_path / "key").write_text("a-planted-secret-value")
    gateway.write_policy(
        {"secrets": [{"hosts": origin.host, "header": "X-Key", "file": str(file)}]}
    )
    url = origin.page("/")
    assert reason(proxy(gateway, delegate(gateway, hosts="a.test")).get(url)) == "grant_host"
    assert reason(proxy(gateway, delegate(gateway, hosts=origin.host)).get(url)) == "ok"
    assert [seen.headers["X-Key"] for seen in origin.requests()] == ["a-planted-secret-value"]


def test_a_tunnel_hides_nothing_that_a_grant_limits(gateway, origin):
    gateway.write_policy({"sites": [{"match": "*.test", "kind": "tunnel"}]})
    url = origin.page("/")
    closed = proxy(gateway, delegate(gateway, hosts=origin.host))
    assert "Doorstep-Outcome" not in closed.get(url).headers
    assert reason(closed.get(origin.url(host="outside.test"))) == "grant_host"
    assert reason(proxy(gateway, delegate(gateway, methods="GET")).post(url)) == "grant_method"
    counted = proxy(gateway, delegate(gateway, delegate(gateway, requests=1)))
    assert [reason(counted.get(url)) for _ in range(2)] == ["ok", "grant_quota"]
    assert len(origin.requests()) == 2


def test_a_websocket_needs_post_and_no_quota(gateway, origin):
    def attempt(**terms):
        return reason(proxy(gateway, delegate(gateway, **terms)).get(url, headers=UPGRADE))

    url = origin.page("/")
    assert attempt(methods=["GET"]) == attempt(requests=9) == "grant_websocket"
    assert not origin.seen
    attempt(methods=["GET", "POST"])
    assert origin.requests()[0].headers["Upgrade"] == "websocket"


def test_no_redirect_leads_out_of_a_grant(gateway, origin):
    outside = f"outside-{origin.host}"
    away = origin.page("/away", "", 302, {"Location": origin.page("/story", ARTICLE, host=outside)})
    moved = f"moved.{origin.host}"
    origin.page(
        "/robots.txt", "", 302, {"Location": origin.url("/robots.txt", outside)}, host=moved
    )
    client = api(gateway, delegate(gateway, hosts=origin.host))
    for door, url in [
        ("fetch", away),
        ("fetch", origin.page("/story", ARTICLE, host=moved)),
        ("check", origin.url("/story", outside)),
    ]:
        assert reason(client.post(f"/v1/{door}", json={"url": url})) == "grant_host"
    assert outside not in {seen.host for seen in origin.seen}
    assert reason(gateway.client().get(origin.url("/story", moved))) == "ok"  # others are not held


def test_fetchs_kept_copies_are_no_way_round_a_grant(gateway, origin):
    ask = {"url": origin.page("/story", ARTICLE), "max_chars": 100}
    root = delegate(gateway, requests=1)
    parent, child = api(gateway, root), api(gateway, delegate(gateway, root, hosts="a.test"))
    assert reason(parent.post("/v1/fetch", json=ask)) == "ok"
    assert reason(child.post("/v1/fetch", json=ask | {"offset": 100})) == "grant_host"
    assert parent.post("/v1/fetch", json=ask | {"offset": 100}).json()["cached"]
    assert reason(parent.post("/v1/fetch", json=ask)) == "grant_quota"


def test_checks_refusals_and_waits_for_approval_cost_no_quota(gateway, origin):
    gateway.write_policy({"sites": [{"match": origin.host, "methods": "POST", "access": "ask"}]})
    origin.robots("User-agent: *\nDisallow: /closed")
    grant, url = delegate(gateway, requests=1), origin.page("/")
    client = proxy(gateway, grant)
    assert reason(api(gateway, grant).post("/v1/check", json={"url": url})) == "ok"
    assert reason(client.get(origin.url("/closed"))) == "disallowed"
    ticket = client.post(url).json()["approval_id"]
    gateway.operator.post(f"/api/approvals/{ticket}/approve", json={}).raise_for_status()
    assert client.post(url).text == "Hello"
    assert reason(client.post(url)) == "grant_quota"  # and nobody is asked in vain


async def test_a_grant_is_an_mcp_token(gateway, origin):
    bearer = {"Authorization": f"Bearer {by_operator(gateway, hosts=origin.host)['token']}"}
    async with (
        httpx2.AsyncClient(headers=bearer, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(f"{gateway.url}/mcp", http_client=http)) as client,
    ):
        inside = await client.call_tool("fetch", {"url": origin.page("/story", ARTICLE)})
        outside = await client.call_tool("fetch", {"url": origin.url("/story", "outside.test")})
    assert (inside.is_error, outside.is_error) == (False, True)
    assert "not outside.test" in outside.content[0].text


def test_sessions_are_lent_by_name_and_closed_by_revocation(make_gateway):
    gateway = make_gateway(NO_SPARE)
    root = delegate(gateway)
    session = open_session(api(gateway, root), "shop")
    stranger, borrower = delegate(gateway, root), delegate(gateway, root, sessions=["shop"])
    path = f"/v1/sessions/{session['id']}"
    assert api(gateway, stranger).get(path).status_code == 404
    assert api(gateway, delegate(gateway, borrower)).get(path).status_code == 404
    assert api(gateway, delegate(gateway, stranger, sessions="shop")).get(path).status_code == 404
    assert open_session(api(gateway, borrower), "shop")["id"] == session["id"]
    assert chromiums(gateway.home.root) and folder_of(gateway, session).exists()
    revoke(gateway, root)
    wait_for(lambda: not chromiums(gateway.home.root), "the browser to close")
    wait_for(lambda: not folder_of(gateway, session).exists(), "its profile to go")


def test_revoking_an_agent_stops_the_pages_that_it_left_running(make_gateway):
    gateway = make_gateway(NO_SPARE)
    session = open_session(gateway.api("leaver"), "shop")
    with Cdp(session["cdp_url"]) as cdp:
        cdp.page()
    with gateway.transaction() as conn:
        agents.revoke(conn, "leaver")
    wait_for(lambda: not chromiums(gateway.home.root), "the browser to close")
    assert folder_of(gateway, session).exists()


def test_replicas_share_a_quota_that_survives_a_crash(make_gateway, postgres, origin):
    first = make_gateway(NO_SPARE, store=postgres.new_database())
    second = make_gateway(home=first.home.root, store=first.store_url)
    root, url = delegate(first, requests=10), origin.page("/")
    clients = [proxy(each, delegate(each, root)) for each in (first, second)]
    with ThreadPoolExecutor(6) as pool:
        reasons = list(pool.map(lambda client: reason(client.get(url)), clients * 10))
    assert (reasons.count("ok"), reasons.count("grant_quota")) == (10, 10)
    first.stop(signal.SIGKILL)
    assert reason(proxy(first.start(), root).get(url)) == "grant_quota"
    assert first.api().delete(f"/v1/grants/{root['id']}").status_code == 204

    def refused():
        with suppress(httpx.TransportError):  # the revocation cuts a call that is in progress
            return reason(api(second, root).get("/v1/grants")) == "grant_revoked"

    wait_for(refused, "the other replica to refuse it")
    assert len(origin.requests()) == 10
