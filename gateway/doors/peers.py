"""Passing a request on to the replica that holds its browser session."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Middleware
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from yarl import URL

from gateway.browser.errors import OwnedByPeer
from gateway.runtime import Runtime

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse
_PASSED_ON = "Doorstep-Forwarded"
_ASKED = ("Authorization", "Content-Type", "Accept", "Host")
_NOT_RELAYED = ("connection", "content-length", "transfer-encoding", "keep-alive", "date")


def is_secure(request: web.Request) -> bool:
    """Whether the agent used TLS. One that lies about it only gets an address it cannot use."""
    return request.headers.get("X-Forwarded-Proto", request.scheme).startswith("https")


def is_local(request: web.Request) -> bool:
    relayed = any(name in request.headers for name in ("X-Forwarded-For", "Forwarded", _PASSED_ON))
    return not relayed and request.remote in ("127.0.0.1", "::1")


def forwarding(rt: Runtime) -> Middleware:
    """For every route whose handler lets `Elsewhere` through, having read with `request.read`."""

    @web.middleware
    async def forward(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except OwnedByPeer as owned:
            if _PASSED_ON in request.headers:
                raise
            try:
                return await _pass_on(rt, request, owned.peer_url)
            except (aiohttp.ClientError, TimeoutError):
                raise owned from None

    return forward


async def _pass_on(rt: Runtime, request: web.Request, peer: str) -> web.StreamResponse:
    headers = {
        name: value
        for name, value in request.headers.items()
        if name.title() in _ASKED or name.lower().startswith("mcp-")
    }
    headers |= {_PASSED_ON: "1", "X-Forwarded-Proto": "https" if is_secure(request) else "http"}
    url = URL(peer.rstrip("/") + request.rel_url.raw_path_qs, encoded=True)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            ssl=pin(rt.replica.tls_cert) if rt.replica.tls_cert else True
        ),
        timeout=aiohttp.ClientTimeout(total=None, connect=5),
        headers=headers,
        auto_decompress=False,
    ) as client:
        limit = rt.settings.browser.max_message
        near = web.WebSocketResponse(max_msg_size=limit, compress=False, timeout=2)
        if near.can_prepare(request).ok:
            # If the peer refuses, a plain request gets its reason.
            with suppress(aiohttp.WSServerHandshakeError):
                async with client.ws_connect(url, max_msg_size=0, heartbeat=30) as far:
                    await near.prepare(request)
                    await _join(near, far)
                    return near
        body = await request.read() or None
        async with client.request(request.method, url, data=body, allow_redirects=False) as reply:
            kept = [item for item in reply.headers.items() if item[0].lower() not in _NOT_RELAYED]
            return web.Response(status=reply.status, headers=kept, body=await reply.read())


async def _join(near: Socket, far: Socket) -> None:
    async def pump(source: Socket, sink: Socket) -> None:
        with suppress(ConnectionError):
            while (frame := await source.receive()).type is aiohttp.WSMsgType.TEXT:
                await sink.send_str(frame.data)
            why = frame.extra if frame.type is aiohttp.WSMsgType.CLOSE else None
            await sink.close(code=aiohttp.WSCloseCode.GOING_AWAY, message=(why or "").encode())

    await asyncio.gather(pump(near, far), pump(far, near))


@cache
def pin(certificate: Path) -> aiohttp.Fingerprint:
    """Replicas serve one certificate, whose names need not be their addresses."""
    leaf = x509.load_pem_x509_certificates(certificate.read_bytes())[0]
    return aiohttp.Fingerprint(hashlib.sha256(leaf.public_bytes(Encoding.DER)).digest())
