import json
import string
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from http_message_signatures import HTTPMessageSigner, MappingKeyResolver, algorithms
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.model.message import Headers
from gateway.signing import signatures
from gateway.signing.directory import Directory
from gateway.signing.keyfiles import parse_private_key
from gateway.signing.keyring import TEST_KEY, SigningKey, thumbprint
from tests.harness import SHARED

VECTORS = SHARED / "web-bot-auth"


def vectors(name):
    if not VECTORS.is_dir():
        pytest.skip("the Web Bot Auth vectors are not in ../shared/web-bot-auth")
    return json.loads((VECTORS / f"{name}.json").read_text())


def ed25519_cases(version):
    cases = vectors(f"web_bot_auth_architecture_{version}")
    return [case for case in cases if case["key"]["kty"] == "OKP"]


def key_of(case):
    return SigningKey.of(parse_private_key(json.dumps(case["key"]).encode()), 0)


def member(header):
    return header.partition("=")[2]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_published_request_vectors_are_reproduced_byte_for_byte(version, monkeypatch):
    bare, with_agent = ed25519_cases(version)
    times = {"created": bare["created_ms"] // 1000, "expires": bare["expires_ms"] // 1000}

    made = signatures.signature(
        key_of(bare),
        {'"@authority"': "example.com"},
        **times,
        nonce=bare["nonce"],
        tag="web-bot-auth",
    )
    assert made == (member(bare["signature_input"]), member(bare["signature"]))

    monkeypatch.setattr(signatures, "LABEL", with_agent.get("signature_agent_key", "sig2"))
    target = urlsplit(with_agent["target_url"])
    headers = Headers(Host=target.netloc)
    signatures.sign_request(
        "GET",
        target.path,
        headers,
        key=key_of(with_agent),
        url="https://signature-agent.test",
        form="string" if version == "v1" else "dictionary",
        cover=(),
        nonce=with_agent["nonce"],
        **times,
    )
    assert headers["Signature-Agent"] == with_agent["signature_agent"]
    assert member(headers["Signature-Input"]) == member(with_agent["signature_input"])
    assert member(headers["Signature"]) == member(with_agent["signature"])


def test_published_directory_vector_is_reproduced_byte_for_byte():
    (case,) = vectors("web_bot_auth_directory_response_v1")
    key = key_of(ed25519_cases("v1")[0])
    made = Directory.signed([key], "signature-agent.test", 1735689600, 4889289600, 86400)
    assert made.body == case["response"]["body"]
    for name, value in case["response"]["headers"].items():
        assert Headers(made.headers)[name] == value
    assert key.id == TEST_KEY


def test_published_thumbprint_vector():
    (case,) = [each for each in vectors("jwk_thumbprint_vectors") if each["name"] == "ed25519"]
    assert thumbprint(json.loads(case["jwk"])["x"]) == case["thumbprint"]


DERIVED = ["@method", "@path", "@query", "@request-target", "@scheme", "@target-uri"]
FIELDS = ["accept", "crawler-exact-price", "x-intent"]
URL_TEXT = st.lists(
    st.sampled_from([*"aZ09-._~!$&'()*+,;=:@/", "%20", "%2f", "%C3%A9"]), max_size=12
)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    seed=st.binary(min_size=32, max_size=32),
    method=st.sampled_from(["GET", "POST", "PROPFIND"]),
    host=st.sampled_from(["example.com", "Shop.Example", "xn--bcher-kva.example", "[::1]", "a.b."]),
    port=st.sampled_from(["", ":443", ":8443", ":80", ":4430"]),
    path=URL_TEXT.map("".join),
    query=st.just("") | URL_TEXT.map(lambda parts: "?" + "".join(parts)),
    fields=st.lists(
        st.tuples(st.sampled_from(FIELDS), st.text(string.printable[:95] + "\t", max_size=20))
    ),
    cover=st.lists(st.sampled_from(DERIVED + FIELDS), unique=True),
    form=st.sampled_from(["string", "dictionary", "directory"]),
    created=st.integers(1, 4_000_000_000),
)
def test_signatures_equal_those_of_an_independent_library(
    seed, method, host, port, path, query, fields, cover, form, created
):
    key, raw = SigningKey.of(Ed25519PrivateKey.from_private_bytes(seed), 0), f"/{path}{query}"
    ours, nonce = Headers([("Host", host + port), *fields]), signatures.new_nonce()
    theirs = ours.copy()
    signatures.sign_request(
        method,
        raw,
        ours,
        key=key,
        url="https://bot.example",
        form=form,
        cover=cover,
        created=created,
        expires=created + 60,
        nonce=nonce,
    )

    theirs["Signature-Agent"] = {
        "string": '"https://bot.example"',
        "dictionary": 'sig1="https://bot.example"',
        "directory": 'sig1="https://bot.example/.well-known/http-message-signatures-directory"',
    }[form]
    agent = "signature-agent" if form == "string" else '"signature-agent";key="sig1"'
    present = [name for name in cover if name in DERIVED or name in theirs]
    resolver = MappingKeyResolver(public_keys={}, private_keys={key.id: key.private})
    # The library writes the host as it was given, where RFC 9110 §4.2.3 normalises it.
    url = f"https://{host.lower()}{'' if port == ':443' else port}{raw}"
    HTTPMessageSigner(signature_algorithm=algorithms.ED25519, key_resolver=resolver).sign(
        SimpleNamespace(method=method, url=url, headers=theirs),
        key_id=key.id,
        created=datetime.fromtimestamp(created, UTC),
        expires=datetime.fromtimestamp(created + 60, UTC),
        nonce=nonce,
        label="sig1",
        tag="web-bot-auth",
        covered_component_ids=["@authority", agent, *present],
    )
    assert ours == theirs
