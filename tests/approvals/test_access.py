"""An agent asks for an exception, and a person allows it for a time."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from aiohttp import web

from tests.doors.mcp.test_mcp import over_http
from tests.harness import wait_for

DENY = "sites: [{match: '*.test', access: deny}]"


def ask(gateway, url, agent="shopper", token=None, **more):
    asked = {"url": url, "reason": "The task needs it.", **more}
    return gateway.api(agent, token).post("/v1/access", json=asked)


def decide(gateway, asked, verb="approve", **said):
    path = f"/api/approvals/{asked.json()['approval_id']}/{verb}"
    decided = gateway.operator.post(path, json=said).raise_for_status().json()
    gateway.sync()
    return decided


def reason(response):
    return "sent" if response.status_code == 200 else response.json()["reason"]


@pytest.fixture
def site(origin):
    origin.page("*")
    return origin


@pytest.mark.parametrize(("policy", "refused"), [("", "disallowed"), (DENY, "policy")])
def test_it_opens_one_path_for_one_agent_until_revoked(gateway, site, policy, refused):
    gateway.write_policy(policy)
    site.robots("" if policy else "User-agent: *\nDisallow: /")
    client, api, url = gateway.client("shopper"), gateway.api("shopper"), site.url("/cart?a=1")
    assert "/v1/access" in client.get(url).json()["note"]
    asked = ask(gateway, url)
    ticket = asked.json()["approval_id"]
    assert ask(gateway, site.url("/cart"), reason="Please!").json()["approval_id"] == ticket
    assert reason(client.get(url)) == refused and not site.requests()

    decided = decide(gateway, asked)
    assert decided["expires_at"] - decided["decided_at"] == pytest.approx(900)
    assert [reason(client.get(url)) for _ in range(2)] == ["sent", "sent"]
    assert reason(api.post("/v1/fetch", json={"url": url})) == "sent"
    assert ask(gateway, url).json()["approved"]
    assert ticket in str(gateway.decision(client.get(url)))
    beside = [
        gateway.client("other").get(url),
        client.post(url),
        client.get(site.url("/cart", f"www.{site.host}")),
        client.get(site.url("/cart", scheme="http")),
        *(client.get(site.url(path)) for path in ("/", "/cart/pay", "/CART", "/cart;%2F..%2Fx")),
    ]
    assert set(map(reason, beside)) == {refused}

    decide(gateway, asked, "revoke")
    assert reason(client.get(url)) == reason(api.post("/v1/fetch", json={"url": url})) == refused
    assert api.get(f"/v1/approvals/{ticket}").json()["state"] == "withdrawn"


def test_a_pasted_mend_gets_one_agent_past_robots_txt_on_one_path(gateway, site):
    site.robots("User-agent: *\nDisallow: /")
    client, url = gateway.client("shopper"), site.url("/cart")
    gateway.write_policy(client.get(url).json()["mend"].partition("policy file: ")[2])
    assert reason(client.get(url)) == "sent"
    assert reason(client.get(f"{url}/pay")) == reason(gateway.client().get(url)) == "disallowed"


def test_only_the_rules_that_the_person_saw_are_lifted(gateway, site):
    gateway.write_policy(
        """
        defaults: {access: deny}
        sites:
          - {match: '*.test', paths: /docs/secret, access: deny}
          - {match: '*.test', paths: /docs/risky, access: ask}
        agents: {'shop*': {access: deny}}
        """
    )
    site.robots("User-agent: *\nDisallow: /docs/private")
    client = gateway.client("shopper")
    decided = decide(gateway, ask(gateway, site.url("/docs"), beneath=True))
    assert decided["details"]["rule"] == "50-test.yaml:2, 50-test.yaml:6"
    paths = ("/docs", "/docs/a/b", "/docs/secret", "/docs/risky", "/docs/private", "/docsx")
    assert [reason(client.get(site.url(path))) for path in paths] == [
        *("sent", "sent", "policy", "request_approval", "disallowed", "policy")
    ]
    for override in ({"X-HTTP-Method-Override": "DELETE"}, {"X-Original-URL": "/admin"}):
        assert reason(client.get(site.url("/docs"), headers=override)) == "override"
    decide(gateway, ask(gateway, site.url("/docs/private")))
    assert reason(client.get(site.url("/docs/private"))) == "sent"


def test_a_standing_denial_outranks_it(gateway, site):
    gateway.write_policy("sites: [{match: '*.test', methods: [POST, DELETE], access: ask}]")
    client, url = gateway.client("shopper"), site.url("/shop/order")
    decide(gateway, client.post(url, content="all"), "deny")
    decide(gateway, ask(gateway, site.url("/shop/pay"), method="POST"), "deny", reason="No.")
    decide(gateway, ask(gateway, site.url("/shop"), method="post", beneath=True))
    assert reason(client.post(url, content="one")) == "sent"
    assert reason(client.post(url, content="all")) == "approval_denied"
    assert reason(client.post(url, data={"_method": "DELETE"})) == "override"
    assert reason(client.post(site.url("/shop/PAY"))) == "request_approval"
    token = gateway.api("shopper").post("/v1/grants", json={}).json()["token"]
    again = ask(gateway, site.url("/shop/pay?again=1"), token=token, method="POST").json()
    assert (again["reason"], again["denial_reason"]) == ("approval_denied", "No.")


def test_a_grants_limits_hold_and_its_exception_is_its_own(gateway, site):
    gateway.write_policy(DENY)
    terms = {"hosts": [site.host], "methods": ["GET"], "requests": 1}
    token = gateway.api("shopper").post("/v1/grants", json=terms).json()["token"]
    url, client = site.url("/a"), gateway.client("shopper", token)
    assert reason(ask(gateway, url, token=token, method="POST")) == "grant_method"
    assert reason(ask(gateway, site.url("/a", "b.test"), token=token)) == "grant_host"
    decide(gateway, ask(gateway, url, token=token))
    assert reason(gateway.client("shopper").get(url)) == "policy"
    assert [reason(client.get(url)) for _ in range(2)] == ["sent", "grant_quota"]
    decide(gateway, ask(gateway, url, method="POST"))
    assert reason(client.post(url)) == "grant_method"


def test_the_address_guard_and_the_budget_hold(make_gateway, site):
    gateway = make_gateway(start=False)
    network = {"hosts": {"*.test": "127.0.0.1"}, "allow_private": [f"127.0.0.1:{site.plain_port}"]}
    gateway.write_policy({"network": network, "defaults": {"access": "deny"}}, "00-harness.yaml")
    gateway.start()
    assert reason(ask(gateway, site.url("/a"))) == "private_address"
    assert gateway.operator.get("/api/approvals").json()["pending"] == []
    site.page("/paid", status=402, headers={"crawler-price": "USD 0.01"})
    decide(gateway, ask(gateway, url := site.url("/paid", scheme="http")))
    assert gateway.client("shopper").get(url).status_code == 402
    assert len(site.requests()) == 1


def test_it_covers_a_path_inside_a_tunnel_and_no_other(gateway, site):
    gateway.write_policy("sites: [{match: '*.test', kind: tunnel, access: deny}]")
    decide(gateway, ask(gateway, site.url("/a")))
    client = gateway.client("shopper")
    assert [reason(client.get(site.url(path))) for path in ("/a", "/b")] == ["sent", "policy"]


def test_its_end_cuts_off_a_stream(gateway, origin):
    @origin.route("/feed")
    async def feed(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(300):
            await response.write(b"data: 1\n\n")
            await asyncio.sleep(0.1)
        return response

    gateway.write_policy(DENY)
    decide(gateway, asked := ask(gateway, origin.url("/feed")))
    with gateway.client("shopper").stream("GET", origin.url("/feed")) as stream:
        decide(gateway, asked, "revoke")
        with pytest.raises(httpx.TransportError):
            stream.read()


def test_it_ends_with_its_time_or_its_policy(gateway, site):
    gateway.write_policy(DENY)
    client, url = gateway.client("shopper"), site.url("/a")
    decide(gateway, ask(gateway, url), allow_for=0.2)
    wait_for(lambda: reason(client.get(url)) == "policy", "the exception to end")
    decide(gateway, ask(gateway, url))
    waiting = ask(gateway, site.url("/b")).json()["approval_id"]
    for policy in (f"{DENY}\n# edited", DENY):
        gateway.write_policy(policy)
        assert reason(client.get(url)) == "policy"
    assert gateway.api("shopper").get(f"/v1/approvals/{waiting}").json()["state"] == "withdrawn"


@pytest.mark.parametrize(
    ("policy", "more", "expected"),
    [
        ("", {}, "nothing_in_the_way"),
        (f"{DENY}\napprovals: {{max_allow: 0}}", {}, "no_exceptions"),
        (DENY, {"reason": " "}, "bad_request"),
        (DENY, {"method": "CONNECT"}, "bad_request"),
        (DENY, {"path": "/" + "a" * 3000}, "bad_url"),
    ],
)
def test_what_is_never_put_to_a_person(gateway, site, policy, more, expected):
    gateway.write_policy(policy)
    asked = {key: value for key, value in more.items() if key != "path"}
    assert reason(ask(gateway, site.url(more.get("path", "/")), **asked)) == expected


async def test_by_mcp_and_the_command_line(gateway, site):
    site.robots("User-agent: *\nDisallow: /cart")
    url = site.url("/cart")
    async with over_http(gateway, "shopper") as client:
        asked = await client.call_tool("request_access", {"url": url, "reason": "To\n\x1b[2Jbuy"})
        ticket = asked.structured_content["approval_id"]
        shown = gateway.cli("approvals", "show", ticket).stdout
        for fact in ("shopper wants", "on /cart alone", "`Disallow: /cart`", r"To \x1b[2Jbuy"):
            assert fact in shown
        assert "with any query or body" in shown
        assert (
            "may send GET"
            in gateway.cli("approvals", "approve", ticket, "--allow-for", "1h").stdout
        )
        assert not (await client.call_tool("wait_for_approval", {"approval_id": ticket})).is_error
        assert not (await client.call_tool("fetch", {"url": url})).is_error


def test_replicas_share_it_and_it_outlasts_a_restart(make_gateway, postgres, site):
    store = postgres.new_database()
    one = make_gateway(DENY, store=store)
    two = make_gateway(home=one.home.root, store=store)
    url, token = site.url("/a"), one.token("shopper")
    ticket = ask(one, url).json()["approval_id"]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(two.api(token=token).get, f"/v1/approvals/{ticket}?wait=60")
        one.operator.post(f"/api/approvals/{ticket}/approve").raise_for_status()
        assert waiting.result().json()["state"] == "approved"
    assert reason(two.client("shopper", token).get(url)) == "sent"
    two.stop()
    client = two.start().client("shopper", token)
    assert reason(client.get(url)) == "sent"
    one.operator.post(f"/api/approvals/{ticket}/revoke").raise_for_status()
    assert reason(client.get(url)) in ("policy", "allowance_ended")
