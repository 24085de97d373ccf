"""What arrives at a site through a real gateway, and at the directory's listener."""

import json
import re
import time

import pytest

from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Headers, Request
from gateway.model.outcome import Refusal
from gateway.model.target import Target
from gateway.policy.schema.identity import DIRECTORY_PATH
from tests.signing.verifying import LISTENER, ask_listener, key_id, signing_parts

POLICY = """
identity: {url: "https://bot.test", name: ExampleAgent, contact: "https://example.com/agent"}
sites:
  - {match: dictionary.test, signature: dictionary}
  - {match: directory.test, signature: directory, cover: ["@method", "@target-uri", X-Intent]}
agents:
  research: {identity: {url: "https://research.test", name: Research}}
  renamed: {identity: {name: Renamed}}
"""
PRODUCT = "ExampleAgent (+https://example.com/agent)"


@pytest.fixture(scope="module")
def signing(make_module_gateway):
    return make_module_gateway(POLICY, args=LISTENER)


@pytest.fixture(scope="module")
def keys(signing):
    return json.loads(signing.cli("keys", "directory").stdout)["keys"]


@pytest.fixture
def send(signing, origin):
    origin.page("*")

    def send(path="/", host=None, scheme="https", agent="default", headers=None):
        url = origin.url(path, host, scheme)
        assert signing.client(agent).get(url, headers=headers).status_code == 200
        return origin.requests()[-1]

    return send


def test_cloudflares_library_verifies_every_request(signing, send, origin, keys, verifier):
    before = signing.metric("doorstep_signatures_total", identity="bot.test")
    for path in ("/", "/", "/a%20b?c=d"):
        send(path)
    assert [seen.path for seen in origin.seen] == ["/robots.txt", "/", "/", "/a%20b"]
    for seen in origin.seen:
        assert verifier.request("cloudflare", seen, keys) == "verified"
        assert seen.headers["Signature-Agent"] == '"https://bot.test"'
        assert seen.headers["Signature-Input"].startswith('sig1=("@authority" "signature-agent");')
        assert seen.headers["User-Agent"].endswith(PRODUCT)
    assert len({seen.headers["Signature"] for seen in origin.seen}) == 4
    assert signing.metric("doorstep_signatures_total", identity="bot.test") == before + 4
    assert "unsigned" not in signing.output

    seen.headers["Host"] = "elsewhere.test"
    assert verifier.request("cloudflare", seen, keys) == "invalid signature"


@pytest.mark.parametrize(
    ("host", "agent", "more"),
    [
        ("dictionary.test", 'sig1="https://bot.test"', ""),
        (
            "directory.test",
            f'sig1="https://bot.test{DIRECTORY_PATH}"',
            ' "@method" "@target-uri" "x-intent"',
        ),
    ],
)
def test_an_independent_library_verifies_the_dictionary_forms(
    send, keys, verifier, host, agent, more
):
    seen = send("/a?b=c", host, headers=[("X-Intent", "read"), ("x-intent", "cite")])
    assert seen.headers["Signature-Agent"] == agent
    covered = f'sig1=("@authority" "signature-agent";key="sig1"{more});'
    assert seen.headers["Signature-Input"].startswith(covered)
    assert verifier.request("generic", seen, keys) == "verified"
    seen.target = "/other"
    assert verifier.request("generic", seen, keys) == ("bad signature" if more else "verified")


def test_an_agent_has_its_own_identity_and_key(signing, send, keys, verifier):
    seen = send(agent="research")
    assert seen.headers["Signature-Agent"] == '"https://research.test"'
    assert seen.headers["User-Agent"].endswith(" Research (+https://example.com/agent)")
    own = ask_listener(signing, "research.test")
    assert verifier.directory(f"https://research.test{DIRECTORY_PATH}", own) == "verified"
    assert verifier.request("cloudflare", seen, own.json()["keys"]) == "verified"
    assert verifier.request("cloudflare", seen, keys) == "unknown key"
    assert key_id(send(agent="renamed")) == keys[0]["kid"]


@pytest.mark.parametrize(
    "headers",
    [
        [
            ("Signature-Agent", '"https://other.test"'),
            ("signature-agent", 'x="https://other.test"'),
        ],
        [("Signature-Input", 'sig1=("x-admin");keyid="other"'), ("X-Admin", "1")],
        [("Signature", "other=:AAAA:")],
        [("Signature", ""), ("Signature-Input", 'other=("x-admin")')],
    ],
)
def test_parts_of_a_signature_from_the_agent_are_replaced(send, keys, verifier, headers):
    seen = send(headers=headers)
    assert verifier.request("cloudflare", seen, keys) == "verified"
    for name in ("Signature", "Signature-Input", "Signature-Agent"):
        (value,) = seen.headers.getall(name)
        assert not re.search('other[.="]|x-admin', value)


@pytest.mark.parametrize(
    "headers",
    [
        {
            "Signature": "a=:AAAA:",
            "Signature-Input": 'a=("@path")',
            "Signature-Agent": '"https://a"',
        },
        {"Signature": 'keyId="mine",headers="date",signature="AAAA"'},
    ],
)
def test_an_agents_whole_signature_is_left_alone(send, headers):
    seen = send(headers=headers)
    assert {n: v for n, v in seen.headers.items() if n.startswith("Signature")} == headers
    assert seen.headers["User-Agent"].endswith(PRODUCT)


def test_plain_http_is_named_but_never_signed(send):
    seen = send(scheme="http", headers={"User-Agent": "curl/8"})
    assert seen.headers.getall("User-Agent") == [f"curl/8 {PRODUCT}"]
    assert "Signature" not in seen.headers


def test_a_covered_value_that_is_not_ascii_is_refused(signing, origin):
    url = origin.page("/", host="directory.test")
    response = signing.client().get(url, headers={"X-Intent": "é".encode()})
    assert (response.status_code, response.json()["reason"]) == (400, "cannot_sign")
    assert not origin.requests()


def test_with_no_identity_start_up_says_so_in_one_line(gateway, origin):
    (line,) = [line for line in gateway.output.splitlines() if "unsigned" in line]
    assert "identity.url" in line
    gateway.client().get(origin.page("/"), headers={"User-Agent": "curl/8"})
    (seen,) = origin.requests()
    assert seen.headers["User-Agent"] == "curl/8 Doorstep"
    assert "Signature" not in seen.headers


def test_the_listener_serves_a_signed_directory_of_public_keys(signing, keys, verifier):
    response = ask_listener(signing, "bot.test")
    assert response.headers["Content-Type"] == "application/http-message-signatures-directory+json"
    assert response.json() == {"keys": keys}
    assert set(keys[0]) == {"kty", "crv", "kid", "x", "use"}
    assert verifier.directory(f"https://bot.test{DIRECTORY_PATH}", response) == "verified"
    for name, days in [("directory", 90), ("signing_key", 365)]:
        expiry = signing.metric(f"doorstep_{name}_expiry_timestamp_seconds", identity="bot.test")
        assert expiry == pytest.approx(time.time() + days * 86400, abs=3600)


def test_the_listener_binds_the_keys_to_no_other_host(signing, verifier):
    response = ask_listener(signing, "mirror.test")
    assert verifier.directory(f"https://mirror.test{DIRECTORY_PATH}", response) == "bad signature"
    assert verifier.directory(f"https://bot.test{DIRECTORY_PATH}", response) == "verified"


def test_the_listener_serves_nothing_else(signing):
    for path in ("/", "/metrics", "/healthz", "/v1/fetch", "/api/sync", f"{DIRECTORY_PATH}/x"):
        assert ask_listener(signing, path=path).status_code == 404
    assert ask_listener(signing, method="POST").status_code == 405
    assert ask_listener(signing, method="HEAD").status_code == 200


async def sign_for_payment(tmp_path, policy, url, **extra):
    *_, stage = signing_parts(tmp_path, policy)
    headers = Headers({"crawler-exact-price": "USD 0.01", **extra})
    call = Call(Caller("default"), Door.PROXY, Request.of("GET", Target.parse(url), headers))
    call.decision.cover = ["crawler-exact-price"]

    async def sent(signed):
        return signed.headers

    return await stage.handle(call, sent)


async def test_a_demanded_header_is_covered(tmp_path):
    headers = await sign_for_payment(tmp_path, POLICY, "https://shop.test/")
    assert '"signature-agent" "crawler-exact-price");' in headers["Signature-Input"]
    assert headers["User-Agent"] == PRODUCT


@pytest.mark.parametrize(
    ("policy", "url", "extra", "says"),
    [
        ("", "https://shop.test/", {}, "no identity"),
        (POLICY, "http://shop.test/", {}, "plain HTTP"),
        (POLICY, "https://shop.test/", {"Signature": "a", "Signature-Input": "a"}, "own signature"),
        (POLICY, "https://shop.test/", {"Host": "bank.test"}, "another site"),
    ],
    ids=["unsigned", "plain", "already signed", "another host"],
)
async def test_a_demanded_cover_that_cannot_be_given_refuses(tmp_path, policy, url, extra, says):
    with pytest.raises(Refusal, match=says):
        await sign_for_payment(tmp_path, policy, url, **extra)
