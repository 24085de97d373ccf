"""One declaration gives a route, a tool and an entry in the OpenAPI document."""

from types import SimpleNamespace

import pytest

from gateway.doors import mcp
from gateway.doors.rest import openapi, routes
from gateway.doors.rest.api import AgentGuard
from gateway.model.caller import Caller
from gateway.model.replica import Replica
from gateway.model.shares import Shares
from gateway.model.validation import Strict
from gateway.operations.declaration import Invocation, Operations, Tool
from gateway.policy.source import PolicySource
from gateway.util.tasks import Tasks


class Greeting(Strict):
    text: str


async def test_a_new_operation_reaches_every_door(aiohttp_client, _blank_home):
    operations = Operations()

    @operations.declare("POST /v1/greet", Tool("greet", "Greet", "Greet the caller."))
    async def greet(who: Invocation, asked: Greeting) -> Greeting:
        """Say it back."""
        return Greeting(text=f"{asked.text}, {who.caller.agent} at {who.door.value}")

    async def anyone(_token):
        return Caller("ada")

    openapi.declare(operations)
    callers = SimpleNamespace(authenticate=anyone, watch=lambda *_: lambda: None)
    room, tasks = Shares(lambda: 2**20, 1, "bytes", ""), Tasks()
    app = AgentGuard(callers, PolicySource(_blank_home), Replica(), room, room, print).application()
    routes.mount(app, operations)
    mcp.mount(app, operations, tasks)
    client = await aiohttp_client(app)

    async def post(path, body):
        accepted = {"Accept": "application/json, text/event-stream"}
        return await (await client.post(path, json=body, headers=accepted)).json()

    assert await post("/v1/greet", {"text": "Hi"}) == {"text": "Hi, ada at fetch"}
    assert (await post("/v1/greet", {"text": "", "a\n": 1}))["detail"].startswith("'a\\n': Extra")
    call = {"name": "greet", "arguments": {"text": "Hi"}}
    answer = await post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    await tasks.cancel_all()
    assert answer["result"]["structuredContent"] == {"text": "Hi, ada at mcp"}
    described = await client.get("/v1/openapi.json")
    assert described.headers["Cache-Control"] == "no-store"
    entry = (await described.json())["paths"]["/v1/greet"]["post"]
    assert (entry["operationId"], entry["summary"]) == ("greet", "Say it back.")


def test_a_tool_that_cannot_be_derived_is_refused_when_declared():
    with pytest.raises(TypeError, match="needs an `adapter`"):

        @Operations().declare("POST /v1/things/{id}", Tool("thing", "Thing", "A thing."))
        async def thing(who: Invocation, which: str, asked: Greeting) -> None: ...


def test_an_empty_body_makes_no_grant(gateway):
    assert gateway.api().post("/v1/grants", content=b"").status_code == 400
