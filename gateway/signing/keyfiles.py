"""Where rings are kept: one JSON Web Key Set in the home's `keys/` for each identity."""

import base64
import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from gateway.home import Home, write_private
from gateway.model.outcome import OperatorError
from gateway.policy.policy import Policy
from gateway.policy.schema.identity import Identity
from gateway.signing.keyring import KeyRing, SigningKey, base64url
from gateway.store.aging import settled

_FORMAT = 1


@dataclass(frozen=True, slots=True)
class KeyFile:
    """One identity's file of keys."""

    path: Path
    identity: Identity
    agent: str | None = None  # an agent that names this identity; None for the gateway's own

    @classmethod
    def of(cls, home: Home, policy: Policy, agent: str | None = None) -> "KeyFile":
        """A directory has one set of keys, so agents that share a URL share them."""
        own = policy.settings.identity
        url = policy.identity(agent).url if agent else None
        if url is None or url == own.url:
            return cls(home.keys / "signing.json", own)
        first = min(name for name in policy.settings.agents if policy.identity(name).url == url)
        name = url.removeprefix("https://").replace(":", "+")
        return cls(home.keys / f"signing-{name}.json", policy.identity(first), first)

    @classmethod
    def every(cls, home: Home, policy: Policy) -> list["KeyFile"]:
        files = (cls.of(home, policy, agent) for agent in (None, *policy.settings.agents))
        return list({file.path: file for file in files}.values())

    @property
    def authority(self) -> str:
        return (self.identity.url or "").removeprefix("https://")

    def command(self, words: str) -> str:
        return f"`doorstep keys {words}{f' --agent {self.agent}' if self.agent else ''}`"

    def read(self) -> KeyRing:
        with self._errors():
            try:
                return _decode(json.loads(self.path.read_bytes()))
            except (ValueError, KeyError, TypeError) as error:
                raise OperatorError(
                    f"{self.path} does not hold signing keys that this release can read ({error}). "
                    "Restore it from a backup, or move it away to start again with a new key."
                ) from None

    def open(self, now: float) -> KeyRing:
        """The ring, made with a first key if there is none."""
        with self._errors():
            return self.read() if self.path.exists() else self.change(now, lambda ring: ring)

    def change(
        self, now: float, how: Callable[[KeyRing], KeyRing], first: SigningKey | None = None
    ) -> KeyRing:
        """Change the ring under a lock that commands and replicas share. Retired keys go."""
        path = self.path.with_name(".signing.lock")
        with self._errors(), open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            before = self.read() if self.path.exists() else None
            ring = before or KeyRing.only(first or SigningKey.generate(now), now)
            # A jump of the clock must not erase the key that is in use.
            trusted = settled(Home(self.path.parent.parent))
            after = how(ring.current(self.identity, now) if trusted else ring)
            if after != before:
                write_private(self.path, _encode(after))
            return after if trusted else after.current(self.identity, now)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OperatorError(f"Cannot use {self.path}: {error.strerror}.") from None


def unsigned_notice(home: Home, policy: Policy) -> str | None:
    """What to tell whoever starts a gateway that has no identity."""
    if policy.settings.identity.url:
        return None
    own = any(file.agent for file in KeyFile.every(home, policy))
    return (
        f"Requests are unsigned{', but for agents with their own identity' if own else ''}: to "
        f"sign them, set identity.url in a policy file in {home.policies}, then run "
        "`doorstep doctor`."
    )


def _encode(ring: KeyRing) -> bytes:
    keys = [
        {
            **key.jwk,
            "d": base64url(key.private.private_bytes_raw()),
            "created": key.created,
            "signs_from": key.signs_from,
        }
        for key in ring.keys
    ]
    times = {"directory_expires": ring.directory_expires, "cached_until": ring.cached_until}
    return json.dumps({"format": _FORMAT, "keys": keys, **times}, indent=2).encode() + b"\n"


def _decode(document: Any) -> KeyRing:
    if document["format"] != _FORMAT:
        raise ValueError(f"its format is not {_FORMAT}")
    keys = tuple(
        SigningKey.of(_from_jwk(jwk), jwk["created"], _time(jwk["signs_from"]))
        for jwk in document["keys"]
    )
    if not keys:
        raise ValueError("it lists no key")
    return KeyRing(keys, _time(document["directory_expires"]), int(document["cached_until"]))


def _time(value: Any) -> int | None:
    return None if value is None else int(value)


def _from_jwk(jwk: Any) -> Ed25519PrivateKey:
    if not isinstance(jwk, dict) or (jwk.get("kty"), jwk.get("crv")) != ("OKP", "Ed25519"):
        raise ValueError("the JWK is not an Ed25519 key")
    if not isinstance(jwk.get("d"), str):
        raise ValueError("the JWK is a public key: it has no `d`")
    private = Ed25519PrivateKey.from_private_bytes(base64.urlsafe_b64decode(jwk["d"] + "=="))
    if "x" in jwk and str(jwk["x"]).rstrip("=") != SigningKey.of(private, 0).x:
        raise ValueError("the JWK's `x` does not belong to its `d`")
    return private


def parse_private_key(data: bytes) -> Ed25519PrivateKey:
    """An Ed25519 key from PEM, a JWK or a set of one. A ValueError says what else it is."""
    if b"-----BEGIN" not in data:
        try:
            jwk = json.loads(data)
        except (ValueError, RecursionError):
            raise ValueError("it is neither PEM nor a JWK") from None
        if isinstance(jwk, dict) and isinstance(keys := jwk.get("keys"), list):
            if len(keys) != 1:
                raise ValueError(f"it holds {len(keys)} keys; save the one that you want by itself")
            jwk = keys[0]
        return _from_jwk(jwk)
    if (count := data.count(b"PRIVATE KEY-----") // 2) != 1:
        raise ValueError(f"it holds {count or 'no'} private keys, and must hold one")
    try:
        private = load_pem_private_key(data, None)
    except TypeError:
        raise ValueError(
            "it is encrypted; use `openssl pkey -in FILE | doorstep keys import -`"
        ) from None
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError("it is not a PKCS #8 key, such as `openssl genpkey` writes") from None
    if not isinstance(private, Ed25519PrivateKey):
        raise ValueError("it is not an Ed25519 key")
    return private
