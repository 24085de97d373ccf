"""One identity's signing keys, and the stages of a rotation. Nothing here does I/O.

    new ──seen in the directory──▶ published ──caches expire──▶ active ──▶ retiring ──▶ gone

Keys are in order of age. Which one signs follows from the ring and the clock alone, so replicas
agree without talking. A key that nobody has seen published never takes over.
"""

import base64
import hashlib
import json
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gateway.model.outcome import OperatorError
from gateway.policy.schema.identity import Identity

KeyStage = Literal["new", "published", "active", "retiring"]
TEST_KEY = "poqkLGiymh_W0uP6PZFw-dvez3QJT5SolqXBCW38r0U"  # RFC 9421 prints its private half
_SETTLE = 3  # seconds for every replica's listener to read a changed ring


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def thumbprint(x: str) -> str:
    """The RFC 7638 thumbprint of an Ed25519 public key (RFC 8037 §A.3)."""
    members = json.dumps({"crv": "Ed25519", "kty": "OKP", "x": x}, separators=(",", ":"))
    return base64url(hashlib.sha256(members.encode()).digest())


@dataclass(frozen=True, slots=True)
class SigningKey:
    """One Ed25519 key, and when it begins to sign."""

    private: Ed25519PrivateKey = field(repr=False, compare=False)
    x: str
    id: str
    created: int
    signs_from: int | None = None

    @classmethod
    def of(cls, private: Ed25519PrivateKey, created: float, signs_from: int | None = None) -> Self:
        x = base64url(private.public_key().public_bytes_raw())
        return cls(private, x, thumbprint(x), int(created), signs_from)

    @classmethod
    def generate(cls, now: float) -> Self:
        return cls.of(Ed25519PrivateKey.generate(), now)

    @property
    def jwk(self) -> dict[str, str]:
        # No `alg`: verifiers disagree on whether it takes JOSE's names or RFC 9421's.
        return {"kty": "OKP", "crv": "Ed25519", "kid": self.id, "x": self.x, "use": "sig"}


@dataclass(frozen=True, slots=True)
class KeyRing:
    """One identity's keys, oldest first."""

    keys: tuple[SigningKey, ...]
    directory_expires: int | None = None  # of the published directory, as far as is known
    cached_until: int = 0  # until then a verifier may hold a directory without the coming key

    @classmethod
    def only(cls, key: SigningKey, now: float) -> Self:
        return cls((replace(key, signs_from=int(now)),))

    def active(self, now: float) -> SigningKey:
        for key in reversed(self.keys):
            if key.signs_from is not None and key.signs_from <= now:
                return key
        return self.keys[0]  # this clock is behind the one that made the key

    def coming(self, now: float) -> SigningKey | None:
        return None if self.keys[-1] is self.active(now) else self.keys[-1]

    def stage(self, key: SigningKey, now: float) -> KeyStage:
        active = self.active(now)
        if key.id == active.id:
            return "active"
        if self.keys.index(key) < self.keys.index(active):
            return "retiring"
        return "new" if key.signs_from is None else "published"

    def retires(self, key: SigningKey, identity: Identity) -> float:
        """When `key` leaves the directory: not while a request that it signed can be verified."""
        later = self.keys[self.keys.index(key) + 1 :]
        if not later or later[0].signs_from is None:
            return math.inf
        return later[0].signs_from + max(identity.directory_cache, identity.signature_lifetime)

    def expires(self, key: SigningKey, identity: Identity) -> float:
        """When `key` is retired or, if it has no successor yet, due for rotation."""
        retires = self.retires(key, identity)
        return key.created + identity.key_lifetime if math.isinf(retires) else retires

    def current(self, identity: Identity, now: float) -> Self:
        """The ring without its retired keys."""
        return replace(self, keys=tuple(k for k in self.keys if now < self.retires(k, identity)))

    def add(self, key: SigningKey, now: float) -> Self:
        if coming := self.coming(now):
            raise OperatorError(
                f"A rotation to key {coming.id} is under way. See it with `doorstep keys list`, "
                "or give it up with `doorstep keys rotate --cancel`."
            )
        if any(held.id == key.id for held in self.keys):
            raise OperatorError(f"Key {key.id} is being retired. To go back to it, add --now.")
        return replace(self, keys=(*self.keys, key))

    def only_with(self, key: SigningKey, now: float) -> Self:
        return replace(self, keys=KeyRing.only(key, now).keys)

    def cancel(self, now: float) -> Self:
        self._awaited(now)
        return replace(self, keys=self.keys[:-1])

    def _awaited(self, now: float) -> SigningKey:
        if not (coming := self.coming(now)):
            raise OperatorError("No rotation is under way. Start one with `doorstep keys rotate`.")
        return coming

    def vouch(self, cache: float, now: float) -> Self:
        """The coming key is published: start its wait, unless that has started."""
        if self._awaited(now).signs_from is not None:
            return self
        return self.schedule(max(math.ceil(now + cache) + _SETTLE, self.cached_until))

    def observe(self, listed: Collection[str], cache: float, now: float) -> Self:
        """Move the rotation on, or back, by the key ids that the public directory lists."""
        coming = self.coming(now)
        if not coming:
            return self
        if coming.id not in listed:
            cached_until = max(self.cached_until, math.ceil(now + cache))
            return replace(self.schedule(None), cached_until=cached_until)
        if self.active(now).id not in listed:  # waiting would only prolong the failures
            return self.schedule(int(now))
        return self.vouch(cache, now)

    def schedule(self, signs_from: int | None) -> Self:
        return replace(self, keys=(*self.keys[:-1], replace(self.keys[-1], signs_from=signs_from)))
