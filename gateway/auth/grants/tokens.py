"""A grant's token: a JWT that names the grant.

The terms stay in the store, so that the token is short enough for any client's proxy URL and
tells nobody who sees it what the task is.
"""

import json
import math
from dataclasses import dataclass

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import OctKey

from gateway.home import Home
from gateway.model.grant import Grant
from gateway.model.outcome import OperatorError

KEY_FILE = "grants.jwk"
_ALGORITHM = "HS256"  # only gateways verify, and they share the key


@dataclass(frozen=True, slots=True)
class Claims:
    """What a grant's token says."""

    grant_id: str
    expires_at: int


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

    def sign(self, grant: Grant) -> str:
        claims = {"jti": grant.id, "sub": grant.agent, "exp": math.ceil(grant.expires_at)}
        return jwt.encode({"alg": _ALGORITHM}, claims, self._key, [_ALGORITHM])

    def read(self, token: str) -> Claims:
        """What a token of this key says, expired or not. Raises ValueError for anything else."""
        try:
            claims = jwt.decode(token, self._key, [_ALGORITHM]).claims
            return Claims(claims["jti"], claims["exp"])
        except (JoseError, KeyError, TypeError) as error:
            raise ValueError from error


def _new_key() -> bytes:
    return json.dumps(OctKey.generate_key(256, {"alg": _ALGORITHM}).as_dict(private=True)).encode()
