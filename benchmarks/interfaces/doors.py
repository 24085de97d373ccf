"""One way to call an operation, by its tool's name, through REST, MCP, A2A and the command."""

import json
import re
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlencode

from benchmarks.soak.features import A2A_HEADERS, MCP_HEADERS, result_of, rpc
from benchmarks.soak.world import Answer
from tests.harness.gateway import Gateway

Send = Callable[[str, str, object, dict[str, str]], Answer]
_ROUTES = {
    "fetch": "/v1/fetch",
    "fetch_batch": "/v1/fetch/batch",
    "check_url": "/v1/check",
    "site": "/v1/site",
    "ask_person": "/v1/ask",
    "request_access": "/v1/access",
}


class Said(NamedTuple):
    """An answer. MCP and A2A refuse inside a 200, so each door says whether it is one."""

    ok: bool
    text: str

    def has(self, words: str, times: int = 1) -> None:
        assert self.ok and self.text.count(words) >= times, self.text[:2000]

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
        return self.ask("POST", _ROUTES[tool], arguments)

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


class A2a(Door):
    name = "A2A"

    def call(self, tool: str, **arguments: Any) -> Said:
        return self.said(self.start(tool, arguments))

    def decision(self, held: Said) -> Said:
        asked = rpc("SubscribeToTask", {"id": json.loads(held.text)["id"]})
        events = self.send("POST", "/a2a", asked, A2A_HEADERS).ok().decode()
        return Said("TASK_STATE_COMPLETED" in events, events)

    def go_on(self, held: Said, url: str) -> Said:
        return self.decision(held)  # the task goes on by itself

    def start(self, skill: str, arguments: dict, **configuration: Any) -> dict:
        parts = [{"data": {"skill": skill, **arguments}}]
        message = {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": parts}
        return self.ask("SendMessage", message=message, configuration=configuration)["task"]

    def ask(self, method: str, **params: Any) -> dict:
        return result_of(self.send("POST", "/a2a", rpc(method, params), A2A_HEADERS))

    @staticmethod
    def said(task: dict) -> Said:
        return Said(task["status"]["state"] == "TASK_STATE_COMPLETED", json.dumps(task))


class Command(Door):
    name = "CLI"

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def call(self, tool: str, **arguments: Any) -> Said:
        if tool == "find_peers":
            return self.run("peers", "list", arguments["query"], "--json")
        name = {"fetch_batch": "fetch", "check_url": "explain"}.get(tool, tool)
        words = arguments.pop("urls", None) or [arguments.pop("url")]
        for option, value in arguments.items():
            words = [*words, f"--{option}" if value is True else f"--{option}={value}"]
        return self.run(name, *words, "--json")

    def run(self, *words: str) -> Said:
        done = self._gateway.cli(*words, check=False)
        return Said(done.returncode == 0, done.stdout + done.stderr)
