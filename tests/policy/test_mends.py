"""A pasted mend lets its request through, and nothing beside it."""

import ssl

import httpx
import pytest

from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Request
from gateway.model.target import Target
from gateway.policy.load import parse_policy
from gateway.policy.mends import narrowest
from tests.harness import wait_for
from tests.harness.world import on_fake_clock
from tests.policy.test_policy import MODEL, rules

CLOSED = [
    "defaults: {KEY}",
    "sites: [{match: '*', KEY}]",
    "sites: [{match: a.test, methods: [GET, POST], KEY}, {match: '*', paths: '*', KEY}]",
    "sites: [{match: a.test, agents: ['shop-*', other], KEY}]",
    "sites: [{match: '*', KEY}, {match: a.test, exact: true, agents: shop-1, KEY}]",
    "defaults: {KEY}\nagents: {'shop-*': {sites: {match: a.test, KEY}}}",
    "defaults: {LOOSE}\nagents: {'*': {sites: {match: '*', KEY}}}",
]
PATHS = [
    *("/", "/cart", "/cart/", "/Cart?token=secret", "/a*b", "/a$", "/a%2Fb", "/a%252Fb", "/%FF"),
    *("/x/../cart", "/a;id=secret/b", '/a"]},{b', "/a\\b", "/bücher", "/a%20b%3F%23", "//cart"),
]


def mended(text, address, key="access", value="allow", method="GET"):
    policy = parse_policy(text)
    call = Call(
        Caller("shop-1"), Door.PROXY, Request.of(method, Target.parse(f"https://{address}"))
    )
    call.decision.rules = policy.rules("shop-1", method, call.target)
    assert getattr(call.rules, key) != value
    mend = narrowest(policy, call, key, value, "To allow it")
    assert "secret" not in mend
    return parse_policy(text, mend.partition("policy file: ")[2])


def check(closed, path, key, strict, loose):
    text = closed.replace("KEY", f"{key}: {strict}").replace("LOOSE", f"{key}: {loose}")
    policy = mended(text, f"a.test{path}", key, loose)

    def value(address=f"a.test{path}", method="GET", agent="shop-1"):
        return getattr(rules(policy, address, method, agent), key)

    assert value() == loose
    stem = f"a.test{path.partition('?')[0]}"
    others = [f"www.{stem}", f"{stem}x", f"{stem}/x", "a.test/aXb", "a.test/a;id=1/c/b"]
    beside = {
        value(method="POST"),
        value(agent="shop-2"),
        value(agent="other"),
        *map(value, others),
    }
    assert beside == {strict}


@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize("change", [("access", "deny", "allow"), ("robots", "enforce", "report")])
def test_whatever_closed_it(closed, change):
    check(closed, "/cart", *change)


@pytest.mark.parametrize("path", PATHS)
def test_whatever_its_path_holds(path):
    check(CLOSED[0], path, "access", "deny", "allow")


@pytest.mark.parametrize(
    ("host", "more", "method"),
    [(MODEL, "", "CONNECT"), ("a.test", "sites: [{match: a.test, kind: tunnel}]", "GET")],
)
def test_a_tunnel_stays_a_tunnel(host, more, method):
    policy = mended(f"defaults: {{access: deny}}\n{more}", host, method=method)
    assert policy.tunnels("shop-1", host) and not policy.closes("shop-1", host)
    assert policy.closes("shop-2", host) and policy.closes("shop-1", f"www.{host}")


def test_there_is_no_mend_for_what_is_open():
    call = Call(Caller("a"), Door.PROXY, Request.of("GET", Target.parse("https://a.test")))
    assert narrowest(parse_policy(""), call, "access", "allow", "To allow it") is None


@on_fake_clock
async def test_a_full_queue_is_mended_for_one_agent_at_one_host(world):
    slow = "defaults: {rate: 1/min, burst: 1}\n"
    gateway = await world.gateway(slow)
    await gateway.get("/1")
    gateway.set_policy(slow + (await gateway.get("/2")).refusal.mend.partition("policy file: ")[2])
    assert (await gateway.get("/2", "other")).said == ("rate_limited", "site_rate")
    assert (await gateway.get("/2")).said == 200


def test_a_client_that_distrusts_the_ca_gets_a_tunnel_of_its_own(gateway, origin, site_ca):
    url, own = origin.page("/"), ssl.create_default_context(cafile=site_ca.path)
    with pytest.raises(httpx.ConnectError):
        gateway.client("pinned", verify=own).get(url)
    [record] = wait_for(lambda: gateway.decisions(agent="pinned"), "its record")
    gateway.write_policy(record["mend"].partition("policy file: ")[2])
    assert gateway.client("pinned", verify=own).get(url).status_code == 200
    with pytest.raises(httpx.ConnectError):
        gateway.client(verify=own).get(url)
