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
from gateway.doors.mcp.tools import McpTool, refused
from gateway.doors.rest.api import hold_reply, invocation_of
from gateway.model.call import new_id
from gateway.model.mcp import INSTRUCTIONS
from gateway.model.outcome import Refusal
from gateway.operations.declaration import Operations
from gateway.pipeline.runner import internal_error

_REQUEST = "doorstep.request"
_ELSEWHERE = web.RequestKey("elsewhere", OwnedByPeer)
Context = ServerRequestContext[Any, Any]


class McpEndpoint:
    """Offers each operation that declares a tool."""

    def __init__(self, operations: Operations) -> None:
        tools = [McpTool(each, each.tool) for each in operations if each.tool]
        tools.sort(key=lambda tool: tool.declared.effect == "deletes")  # those come last
        self._tools = {tool.declared.name: tool for tool in tools}
        logging.getLogger("mcp").setLevel(logging.WARNING)  # it logs every message at INFO
        server = Server(
            "doorstep",
            version=__version__,
            instructions=INSTRUCTIONS,
            on_list_tools=self._list,
            on_call_tool=self._call,
        )
        self._manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self._running = asyncio.Event()

    async def run(self) -> None:
        async with self._manager.run():
            self._running.set()
            await asyncio.Future()

    async def handle(self, request: web.Request) -> web.Response:
        response, body = web.Response(), bytearray()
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
            _REQUEST: request,
        }
        await self._running.wait()
        await self._manager.handle_request(scope, inbound.get, send)
        if _ELSEWHERE in request:  # the whole call is passed on to the replica with the session
            raise request[_ELSEWHERE]
        response.body = bytes(body)
        return response

    async def _list(self, _context: Context, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.listing() for tool in self._tools.values()])

    async def _call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if not (tool := self._tools.get(params.name)):
            known = ", ".join(self._tools)
            raise MCPError(types.INVALID_PARAMS, f"No such tool. There are: {known}.")
        assert context.request
        request: web.Request = context.request.scope[_REQUEST]
        try:
            result = await tool.call(invocation_of(request), params.arguments or {})
            hold_reply(request, len(result.model_dump_json().encode()))
            return result
        except Refusal as refusal:
            if isinstance(refusal, OwnedByPeer):
                request[_ELSEWHERE] = refusal
            return refused(refusal)
        except Exception:
            return refused(internal_error(new_id()))
