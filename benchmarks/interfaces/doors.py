"""One way to call an operation, by its tool's name, through REST, MCP, A2A and the command."""

import json
import re
import subprocess
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any, NamedTuple
from urllib.parse import urlencode

from benchmarks.interfaces.timing import Row, Rows
from benchmarks.soak.features import A2A_HEADERS, MCP_HEADERS, result_of, rpc
from benchmarks.soak.world import Answer
from tests.harness.gateway import DOORSTEP, Gateway

Send = Callable[[str, str, object, dict[str, str]], Answer]
_ROUTES = {
    "fetch": "/v1/fetch",
    "fetch_batch": "/v1/fetch/batch",
    "check_url": "/v1/check",
    "site": "/v1/site",
    "ask_person": "/v1/ask",
    "request_access": "/v1/access",
}
_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}


class Said(NamedTuple):
    """An answer. MCP and A2A refuse inside a 200, so each door says whether it is one."""

    ok: bool
    text: str

    def has(self, words: str, times: int = 1) -> None:
        assert self.ok and self.text.count(words) >= times, self.text[:2000]

    def check(self) -> None:
        self.has("")

    @property
    def ticket(self) -> str:
        found = re.search(r"ap_[0-9a-f]{12}", self.text)
        assert found, self.text[:2000]
        return found[0]


class Door:
    name: str

    def __init__(self, send: Send) -> None:
        self.send = send

    def call(self, tool: str, **arguments: Any) -> Said:
        raise NotImplementedError

    def decision(self, held: Said) -> Said:
        """Wait for a person's word."""
        return self.call("wait_for_approval", approval_id=held.ticket)

    def go_on(self, held: Said, url: str) -> Said:
        """Wait for a person, and get the page that was held."""
        self.decision(held).has("approved")
        return self.call("fetch", url=url)


class Rest(Door):
    name = "REST"

    def call(self, tool: str, **arguments: Any) -> Said:
        if tool == "find_peers":
            return self.ask("GET", f"/v1/peers?{urlencode(arguments)}")
        if tool.startswith("browser_"):
            return self._browse(tool.removeprefix("browser_"), **arguments)
        return self.ask("POST", _ROUTES[tool], arguments)

    def _browse(self, verb: str, session: str, **arguments: Any) -> Said:
        if verb == "open":
            return self.ask("POST", "/v1/sessions", {"name": session})
        if verb == "close":
            return self.ask("DELETE", f"/v1/sessions/{session}")
        verb = {"ask_person": "handover"}.get(verb, verb)
        return self.ask("POST", f"/v1/sessions/{session}/{verb}", arguments)

    def decision(self, held: Said) -> Said:
        return self.ask("GET", f"/v1/approvals/{held.ticket}?wait=45")

    def ask(self, method: str, path: str, body: object = None) -> Said:
        answer = self.send(method, path, body, {"Content-Type": "application/json"})
        return Said(answer.status < 300, answer.body.decode())


class Proxy(Rest):
    """It only fetches, and waits as REST does."""

    name = "proxy"

    def __init__(self, send: Send, get: Callable[[str], Answer]) -> None:
        super().__init__(send)
        self._get = get

    def call(self, tool: str, **arguments: Any) -> Said:
        answer = self._get(arguments["url"])
        return Said(answer.status == 200, answer.body.decode())


class Mcp(Door):
    name = "MCP"

    def call(self, tool: str, **arguments: Any) -> Said:
        result = self.ask("tools/call", name=tool, arguments=arguments)
        return Said(not result["isError"], json.dumps(result))

    def ask(self, method: str, **params: Any) -> dict:
        return result_of(self.send("POST", "/mcp", rpc(method, params), MCP_HEADERS))


class Stdio(Mcp):
    """`doorstep mcp`, as a desktop host runs it. It starts with its first call."""

    name = "MCP on stdio"

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._running = gateway, ExitStack()

    def ask(self, method: str, **params: Any) -> dict:
        return _exchange(self._relay, method, params)

    def close(self) -> None:
        self._running.close()
        vars(self).pop("_relay", None)

    @cached_property
    def _relay(self) -> subprocess.Popen[str]:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        relay = subprocess.Popen([*DOORSTEP, "mcp"], env=self._gateway.env, **pipes)
        _exchange(self._running.enter_context(relay), "initialize", _HELLO)
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=relay.stdin)
        return relay


def _exchange(relay: subprocess.Popen[str], method: str, params: dict) -> dict:
    print(json.dumps(rpc(method, params)), file=relay.stdin, flush=True)
    return json.loads(relay.stdout.readline())["result"]


class A2a(Door):
    name = "A2A"

    def call(self, tool: str, **arguments: Any) -> Said:
        return self.said(self.start({"browser_navigate": "browse"}.get(tool, tool), arguments))

    def decision(self, held: Said) -> Said:
        return self._follow("SubscribeToTask", id=json.loads(held.text)["id"])

    def stream(self, skill: str, arguments: dict) -> Said:
        return self._follow("SendStreamingMessage", message=_asking_for(skill, arguments))

    def _follow(self, method: str, **params: Any) -> Said:
        events = self.send("POST", "/a2a", rpc(method, params), A2A_HEADERS).ok().decode()
        return Said("TASK_STATE_COMPLETED" in events, events)

    def go_on(self, held: Said, url: str) -> Said:
        return self.decision(held)  # the task goes on by itself

    def start(self, skill: str, arguments: dict, **configuration: Any) -> dict:
        message = _asking_for(skill, arguments)
        return self.ask("SendMessage", message=message, configuration=configuration)["task"]

    def post(self, skill: str, arguments: dict) -> dict:
        """By the HTTP+JSON binding."""
        body = {"message": _asking_for(skill, arguments)}
        return json.loads(self.send("POST", "/a2a/message:send", body, A2A_HEADERS).ok())["task"]

    def ask(self, method: str, **params: Any) -> dict:
        return result_of(self.send("POST", "/a2a", rpc(method, params), A2A_HEADERS))

    @staticmethod
    def said(task: dict) -> Said:
        answer = json.dumps(task | {"history": []})  # which only repeats what was asked
        return Said(task["status"]["state"] == "TASK_STATE_COMPLETED", answer)


def _asking_for(skill: str, arguments: dict) -> dict:
    parts = [{"data": {"skill": skill, **arguments}}]
    return {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": parts}


class Command(Door):
    name = "CLI"

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def call(self, tool: str, **arguments: Any) -> Said:
        if tool == "find_peers":
            return self.run("peers", "list", arguments["query"], "--json")
        if tool == "browser_close":
            return self.run("sessions", "delete", arguments["session"])
        name = {"fetch_batch": "fetch", "check_url": "explain"}.get(tool, tool)
        words = arguments.pop("urls", None) or [arguments.pop("url")]
        for field, value in arguments.items():
            option = field.replace("_", "-")
            words = [*words, f"--{option}" if value is True else f"--{option}={value}"]
        return self.run(name, *words, "--json")

    def run(self, *words: str, **options: Any) -> Said:
        done = self._gateway.cli(*words, check=False, **options)
        return Said(done.returncode == 0, done.stdout + done.stderr)


def tool_rows(
    work: str, doors: list[Door], tool: str, asked: Callable[[], dict], words: str, times: int = 1
) -> Rows:
    """The same call through each door, whose answer must have `words`."""

    def act(door: Door, _: None) -> None:
        door.call(tool, **asked()).has(words, times)

    return (Row(work, door.name, partial(act, door)) for door in doors)
