"""The secret in a `cdp_url`: the caller that asked for it, sealed to one session.

Any replica can open one. It needs no revoking, since the caller inside is checked at each use.
"""

import base64
import json
import os
from functools import cached_property

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from gateway.browser.errors import no_session
from gateway.browser.records import dump_grants, load_grants
from gateway.home import Home
from gateway.model.caller import Caller


class CdpTokens:
    """Seals and opens the secrets in `cdp_url`s."""

    def __init__(self, home: Home) -> None:
        self._home = home

    @cached_property
    def _cipher(self) -> AESSIV:
        # SIV needs no nonce, so one token always gets the same address.
        key = self._home.key_file("cdp.key", lambda: os.urandom(32).hex().encode())
        return AESSIV(bytes.fromhex(key.decode()))

    def issue(self, caller: Caller, session_id: str) -> str:
        plain = json.dumps([caller.agent, caller.token_id, dump_grants(caller)]).encode()
        sealed = self._cipher.encrypt(plain, [session_id.encode()])
        return base64.urlsafe_b64encode(sealed).decode().rstrip("=")

    def redeem(self, token: str, session_id: str) -> Caller:
        try:
            sealed = base64.urlsafe_b64decode(token + "==")
            plain = self._cipher.decrypt(sealed, [session_id.encode()])
        except (ValueError, InvalidTag):
            raise no_session() from None
        agent, token_id, grants = json.loads(plain)
        return Caller(agent, token_id, load_grants(grants))
