"""Reaching the replica that holds a session."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import aiohttp
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from yarl import URL

from gateway.browser.errors import OwnedByPeer
from gateway.model.replica import Replica


@asynccontextmanager
async def reach_owner(
    owned: OwnedByPeer, replica: Replica, path: str, seconds: float | None = None
) -> AsyncIterator[tuple[aiohttp.ClientSession, URL]]:
    """A client, and the address of `path` on the owner. If that fails, `owned` is the answer."""
    tls = _pin(replica.tls_cert) if replica.tls_cert else True
    try:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=aiohttp.ClientTimeout(seconds, connect=5),
            auto_decompress=False,
        ) as client:
            yield client, URL(owned.peer_url.rstrip("/") + path, encoded=True)
    except (aiohttp.ClientError, TimeoutError):
        raise owned from None


@cache
def _pin(certificate: Path) -> aiohttp.Fingerprint:
    """Replicas serve one certificate, whose names need not be their addresses."""
    leaf = x509.load_pem_x509_certificates(certificate.read_bytes())[0]
    return aiohttp.Fingerprint(hashlib.sha256(leaf.public_bytes(Encoding.DER)).digest())
