"""A grant's token: a JWT that names the grant.

The terms stay in the store, so that the token is short enough for any client's proxy URL and
tells nobody who sees it what the task is.
"""

import json
import math
from functools import lru_cache

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import OctKey

from gateway.home import Home
from gateway.model.grant import Grant
from gateway.model.outcome import OperatorError

KEY_FILE = "grants.jwk"
_ALGORITHM = "HS256"  # only gateways verify, and they share the key


class GrantKey:
    """Signs and verifies grants' tokens."""

    def __init__(self, home: Home) -> None:
        stored = home.key_file(KEY_FILE, _new_key)
        try:
            self._key = OctKey.import_key(json.loads(stored) | {"kty": "oct"})
            if len(self._key.raw_value) < 32:
                raise ValueError
        except (JoseError, ValueError, TypeError):
            raise OperatorError(
                f"{home.keys / KEY_FILE} is not a JSON Web Key of at least 256 bits. "
                "Restore it, or delete it to have a new one made, which ends every grant."
            ) from None
        self.read = lru_cache(4096)(self._read)

    def sign(self, grant: Grant) -> str:
        claims = {"jti": grant.id, "sub": grant.agent, "exp": math.ceil(grant.expires_at)}
        return jwt.encode({"alg": _ALGORITHM}, claims, self._key, [_ALGORITHM])

    def _read(self, token: str) -> tuple[str, int]:
        """The grant's id and its expiry, past or not. A ValueError if it is not of this key."""
        try:
            claims = jwt.decode(token, self._key, [_ALGORITHM]).claims
            return claims["jti"], claims["exp"]
        except (JoseError, KeyError, TypeError) as error:
            raise ValueError from error


def _new_key() -> bytes:
    return json.dumps(OctKey.generate_key(256, {"alg": _ALGORITHM}).as_dict(private=True)).encode()
