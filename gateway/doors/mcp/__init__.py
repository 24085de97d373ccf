"""`/mcp`: MCP over streamable HTTP. The SDK is slow to import, so it is loaded on first use."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from aiohttp import web

from gateway.doors.rest.api import caller_of
from gateway.model.outcome import bad_request
from gateway.services import Services

if TYPE_CHECKING:
    from gateway.doors.mcp.server import Endpoint


def mount(app: web.Application, services: Services) -> None:
    endpoint: Endpoint | None = None

    async def handle(request: web.Request) -> web.Response:
        nonlocal endpoint
        scheme, _, authority = request.headers.get("Origin", "").partition("://")
        if scheme in ("http", "https") and authority != request.host:
            raise bad_request("bad_origin", "Pages of other origins may not call /mcp.", 403)
        if endpoint is None:
            await asyncio.to_thread(importlib.import_module, f"{__name__}.server")
        from gateway.doors.mcp import server, tool

        if endpoint is None:
            endpoint = server.Endpoint()
            services.rt.tasks.spawn(endpoint.run())
        return await endpoint.handle(tool.Call(services, caller_of(request), request))

    app.router.add_route("*", "/mcp", handle)
