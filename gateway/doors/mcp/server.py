"""The MCP server, and the bridge from aiohttp to the SDK's streamable HTTP transport.

It keeps no sessions: each message carries its token, so any replica can answer it and a revoked
token stops at once.
"""

import asyncio
import logging
from typing import Any

from aiohttp import web
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.types import Message

from gateway import __version__
from gateway.browser.errors import OwnedByPeer
from gateway.doors.mcp import approval_tools, browser_tools, fetch_tools
from gateway.doors.mcp.results import refused
from gateway.doors.mcp.tool import Call, Tool
from gateway.fetch.shapes import parse
from gateway.model.call import new_id
from gateway.model.mcp import INSTRUCTIONS
from gateway.model.outcome import Refusal
from gateway.pipeline.runner import internal_error

_LISTED: tuple[Tool[Any], ...] = (*fetch_tools.TOOLS, *approval_tools.TOOLS, *browser_tools.TOOLS)
_TOOLS = {tool.name: tool for tool in _LISTED}
_CALL = "doorstep.call"
_ELSEWHERE = web.RequestKey("elsewhere", OwnedByPeer)
Context = ServerRequestContext[Any, Any]


async def _list_tools(_context: Context, _params: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[tool.listing() for tool in _LISTED])


async def _call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
    if not (tool := _TOOLS.get(params.name)):
        raise MCPError(types.INVALID_PARAMS, f"No such tool. There are: {', '.join(_TOOLS)}.")
    assert context.request
    try:
        arguments = parse(tool.arguments, params.arguments or {})
        return await tool.run(context.request.scope[_CALL], arguments)
    except Refusal as refusal:
        if isinstance(refusal, OwnedByPeer):
            context.request.scope[_CALL].request[_ELSEWHERE] = refusal
        return refused(refusal)
    except Exception:
        return refused(internal_error(new_id()))


class Endpoint:
    def __init__(self) -> None:
        logging.getLogger("mcp").setLevel(logging.WARNING)  # it logs every message at INFO
        server = Server(
            "doorstep",
            version=__version__,
            instructions=INSTRUCTIONS,
            on_list_tools=_list_tools,
            on_call_tool=_call_tool,
        )
        self._manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self._running = asyncio.Event()

    async def run(self) -> None:
        async with self._manager.run():
            self._running.set()
            await asyncio.Future()

    async def handle(self, call: Call) -> web.Response:
        request, response, body = call.request, web.Response(), bytearray()
        inbound: asyncio.Queue[Message] = asyncio.Queue()
        inbound.put_nowait({"type": "http.request", "body": await request.read()})

        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                response.set_status(message["status"])
                response.headers.extend((k.decode(), v.decode()) for k, v in message["headers"])
            body.extend(message.get("body", b""))

        scope = {
            "type": "http",
            "method": request.method,
            "scheme": request.scheme,
            "path": request.path,
            "query_string": b"",
            "headers": [(name.lower(), value) for name, value in request.raw_headers],
            _CALL: call,
        }
        await self._running.wait()
        await self._manager.handle_request(scope, inbound.get, send)
        if _ELSEWHERE in request:  # the whole call is passed on to the replica with the session
            raise request[_ELSEWHERE]
        response.body = bytes(body)
        return response
