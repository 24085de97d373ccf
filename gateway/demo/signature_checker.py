"""How a site checks Web Bot Auth. It shares no code with the gateway's signer."""

import base64
import json
from collections.abc import Awaitable, Callable
from datetime import timedelta
from types import SimpleNamespace

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from http_message_signatures import (
    HTTPMessageSignaturesException,
    HTTPMessageVerifier,
    HTTPSignatureKeyResolver,
    algorithms,
)
from joserfc.jwk import OKPKey


class Unverified(Exception):
    """Why a request is not let in."""


class SignatureChecker(HTTPSignatureKeyResolver):
    """Lets in one agent, whose keys it reads from that agent's directory."""

    def __init__(self, agent_url: str, read_directory: Callable[[], Awaitable[bytes]]) -> None:
        self._agent_url = agent_url
        self._read_directory = read_directory
        self._keys: dict[str, Ed25519PublicKey] = {}

    def resolve_public_key(self, key_id: str) -> Ed25519PublicKey:
        if key_id not in self._keys:
            raise Unverified("the key is not in the directory")
        return self._keys[key_id]

    async def check(self, request: web.BaseRequest, *also_covered: str) -> str:
        """The id of the key that signed `request`."""
        if request.headers.get("Signature-Agent") != f'"{self._agent_url}"':
            raise Unverified("no signature of a known agent")
        self._keys = {
            OKPKey.import_key(jwk).thumbprint(): Ed25519PublicKey.from_public_bytes(
                base64.urlsafe_b64decode(jwk["x"] + "==")
            )
            for jwk in json.loads(await self._read_directory())["keys"]
        }
        verifier = HTTPMessageVerifier(signature_algorithm=algorithms.ED25519, key_resolver=self)
        try:
            first, *_ = verifier.verify(
                SimpleNamespace(
                    method=request.method, url=str(request.url), headers=request.headers
                ),
                max_age=timedelta(minutes=2),
                expect_tag="web-bot-auth",
                require_components=("@authority", "signature-agent", *also_covered),
            )
        except HTTPMessageSignaturesException:
            raise Unverified("the signature does not verify") from None
        return str(first.parameters["keyid"])
