"""The listener that serves the key directory and nothing else."""

import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache

from aiohttp import web

from gateway.model.outcome import OperatorError
from gateway.net.ports import serve_capped, server_log
from gateway.policy.schema.identity import DIRECTORY_PATH
from gateway.policy.source import PolicySource
from gateway.signing.directory import Directory
from gateway.signing.keys import Keys

# However many ask, each directory is signed at most once a second.
_directory = lru_cache(maxsize=64)(Directory.of)


def directory_app(keys: Keys) -> web.Application:
    keys.listening = True

    async def serve(request: web.Request) -> web.Response:
        # Host only picks among the operator's identities. Signing for any name that a visitor
        # sent would let a stranger show our keys as bound to a domain of theirs.
        file = keys.published_at(request.headers.get("Host", ""))
        if file is None:
            raise web.HTTPNotFound(text="No identity is published at this host.\n")
        try:
            directory = _directory(file, keys.ring(file), int(keys.clock()))
        except OperatorError:
            raise web.HTTPServiceUnavailable from None
        return web.Response(body=directory.body.encode(), headers=directory.headers)

    async def name_server(_request: web.Request, response: web.StreamResponse) -> None:
        response.headers["Server"] = "doorstep"

    app = web.Application()
    app.router.add_get(DIRECTORY_PATH, serve)
    app.on_response_prepare.append(name_server)
    return app


@asynccontextmanager
async def serving_directory(
    policy: PolicySource, keys: Keys, sock: socket.socket, tls: ssl.SSLContext | None
) -> AsyncIterator[None]:
    """Serve strangers, with bounds that keep them from using up the agents' descriptors."""
    seconds = policy.settings.limits.head_timeout
    runner = web.AppRunner(
        directory_app(keys),
        access_log=None,
        logger=server_log,
        keepalive_timeout=seconds,
        auto_decompress=False,
        lingering_time=0,
        shutdown_timeout=0.5,
    )
    await runner.setup()
    server = await serve_capped(
        runner,
        sock,
        tls,
        most=lambda: policy.settings.identity.directory_connections,
        setting="identity.directory_connections",
        handshake=seconds,
    )
    try:
        yield
    finally:
        server.close()
        await runner.cleanup()
