"""HTTP Message Signatures (RFC 9421) as Web Bot Auth profiles them. Nothing here does I/O.

The base is written directly, since a general library costs ten times the signature itself.
"""

import os
from binascii import b2a_base64
from collections.abc import Iterable, Mapping

from gateway.model.message import Headers
from gateway.model.rules import SignatureForm
from gateway.policy.schema.identity import DIRECTORY_PATH
from gateway.signing.keyring import SigningKey

LABEL = "sig1"
REQUEST_TAG = "web-bot-auth"
BACKDATE = 5  # seconds: verifiers refuse a signature from their future


class Unsignable(ValueError):
    """A component's value is not ASCII text (RFC 9421 §2.5)."""


def base64(data: bytes) -> str:
    return b2a_base64(data, newline=False).decode()


def new_nonce() -> str:
    return base64(os.urandom(64))


def signature(
    key: SigningKey, components: Mapping[str, str], created: int, expires: int, nonce: str, tag: str
) -> tuple[str, str]:
    """The members of Signature-Input and Signature, over serialised component identifiers."""
    once = f';nonce="{nonce}"' if nonce else ""
    parameters = (
        f'({" ".join(components)});created={created};keyid="{key.id}";alg="ed25519"'
        f';expires={expires}{once};tag="{tag}"'
    )
    lines = "".join([f"{name}: {value}\n" for name, value in components.items()])
    base = f'{lines}"@signature-params": {parameters}'
    return parameters, f":{base64(key.private.sign(base.encode('ascii')))}:"


def sign_request(
    method: str,
    raw: str,
    headers: Headers,
    *,
    key: SigningKey,
    url: str,
    form: SignatureForm,
    cover: Iterable[str],
    created: int,
    expires: int,
    nonce: str,
) -> None:
    """Sign an HTTPS request for the path and query `raw`. Absent headers are not covered."""
    authority = headers["Host"].lower().removesuffix(":443").removesuffix(":")  # §2.2.3
    agent = f'"{url}{DIRECTORY_PATH}"' if form == "directory" else f'"{url}"'
    member = '"signature-agent"' if form == "string" else f'"signature-agent";key="{LABEL}"'
    components = {'"@authority"': _text("host", authority), member: agent}
    for name in cover:
        if name.startswith("@"):
            components[f'"{name}"'] = _text(name, _derive(name, method, authority, raw))
        elif name != "signature-agent" and name in headers:
            lines = (line.strip(" \t") for line in headers.getall(name))  # §2.1
            components[f'"{name}"'] = _text(name, ", ".join(lines))
    parameters, value = signature(key, components, created, expires, nonce, REQUEST_TAG)
    # Assignment replaces every line of that name, so none of the client's stays beside ours.
    headers["Signature-Agent"] = agent if form == "string" else f"{LABEL}={agent}"
    headers["Signature-Input"] = f"{LABEL}={parameters}"
    headers["Signature"] = f"{LABEL}={value}"


def _derive(name: str, method: str, authority: str, raw: str) -> str:
    path, _, query = raw.partition("?")
    return {
        "@authority": authority,
        "@method": method,
        "@path": path,
        "@query": f"?{query}",
        "@request-target": raw,
        "@scheme": "https",
        "@target-uri": f"https://{authority}{raw}",
    }[name]


def _text(name: str, value: str) -> str:
    if not (value.isascii() and value.replace("\t", " ").isprintable()):
        raise Unsignable(name)
    return value
