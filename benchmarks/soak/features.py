"""Sound acts beyond plain traffic: the cache, programs, secrets, reading, tools and the inbox."""

import json
import re
from contextlib import closing
from random import Random
from typing import Any

from benchmarks.soak.services import ARCHIVE, KEY, REFS, cached_body
from benchmarks.soak.world import GOOD, KEYED_HOST, TOOLS_HOST, Answer, Refused, World
from tests.leaks.keys import github

MCP_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
A2A_HEADERS = MCP_HEADERS | {"A2A-Version": "1.0"}


def _ask(world: World, host: str, path: str, *more: Any) -> Answer:
    with closing(world.https(GOOD, host, world.sites.origin.port)) as client:
        return client.ask(path, *more)


def rpc(method: str, params: dict) -> dict:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def result_of(answer: Answer) -> dict:
    """Of JSON, or of a stream's last event."""
    return json.loads(answer.ok().rpartition(b"data: ")[2])["result"]


def _task(dice: Random, text: str) -> dict:
    said = {
        "messageId": f"{dice.getrandbits(64):x}",
        "role": "ROLE_USER",
        "parts": [{"text": text}],
    }
    return rpc("SendMessage", {"message": said})


def cached(world: World, dice: Random) -> None:
    """A few addresses are hits or are validated, and the rest push each other out."""
    with closing(world.https(GOOD, "sound1.test", world.sites.origin.port)) as client:
        for query in (f"n={dice.randrange(most)}" for most in (4, 4, 4, 10**9)):
            assert client.ask(f"/cached?{query}").ok() == cached_body(query)


def program(world: World, dice: Random) -> None:
    host = f"sound{dice.randrange(8)}.test"
    assert _ask(world, host, "/r.git/info/refs?service=git-upload-pack").ok() == REFS


def secret(world: World, dice: Random) -> None:
    assert _ask(world, KEYED_HOST, "/key").ok() == b"*" * len(KEY)
    assert _ask(world, KEYED_HOST, "/log.xz").ok() == ARCHIVE
    withheld = _ask(world, KEYED_HOST, "/echo.xz")
    assert withheld.status != 200
    if withheld.reason != "secret_in_archive":
        raise Refused(withheld.status, withheld.reason)


def reading(world: World, dice: Random) -> None:
    def fetch(path: str, host: str) -> dict:
        asked = {"url": world.sites.origin.url(path, host), "render": "never"}
        return json.loads(world.api(GOOD, "POST", "/v1/fetch", asked).ok())

    assert fetch("/away", KEYED_HOST)["text"] == f"The key is {'*' * len(KEY)}"
    page = fetch(f"/styled?n{dice.randrange(10**9)}", "sound5.test")
    if page["unread_sheets"]:
        raise Refused(503, "unread_sheets")
    assert "ordinary text" in page["text"] and "Unseen" not in page["text"]


def batch(world: World, dice: Random) -> None:
    urls = [world.sites.origin.url("/page", f"sound{n}.test") for n in dice.sample(range(8), 2)]
    asked = {"urls": urls, "find": "ordinary paragraph", "render": "never"}
    results = json.loads(world.api(GOOD, "POST", "/v1/fetch/batch", asked).ok())["results"]
    for each in results:
        if each["outcome"] != "ok":
            raise Refused(each["status"], each["reason"])
    assert ["ordinary text" in json.dumps(each) for each in results] == [True, True]


def tools(world: World, dice: Random) -> None:
    def send(method: str, **params: Any) -> dict:
        body = json.dumps(rpc(method, params))
        return result_of(_ask(world, TOOLS_HOST, "/mcp", "POST", body, MCP_HEADERS))

    assert [tool["name"] for tool in send("tools/list")["tools"]] == ["echo"]
    call = {"name": "echo", "arguments": {"n": dice.random()}}
    assert json.loads(send("tools/call", **call)["content"][0]["text"]) == call
    assert send("tools/call", name="delete_all", arguments={})["isError"]


def peer(world: World, dice: Random) -> None:
    answer = _ask(world, "peer.test", "/a2a", "POST", json.dumps(_task(dice, "Hello")), A2A_HEADERS)
    assert result_of(answer)["task"]["status"]["state"] == "TASK_STATE_COMPLETED"


def own_doors(world: World, dice: Random) -> None:
    url = world.sites.origin.url("/page", "sound2.test")
    call = rpc("tools/call", {"name": "fetch", "arguments": {"url": url}})
    for path, body, headers in (
        ("/mcp", call, MCP_HEADERS),
        ("/a2a", _task(dice, url), A2A_HEADERS),
    ):
        answer = world.api(GOOD, "POST", path, body, headers).ok()
        if b"A paragraph of ordinary text" not in answer:  # these doors refuse inside a 200
            raise Refused(503, answer[:200].decode())


def leak(world: World, dice: Random) -> None:
    sent = ("/digest", "POST", f"key {github()}")
    if (held := _ask(world, "sound3.test", *sent)).reason != "leak_approval":
        raise Refused(held.status, held.reason)
    world.decide(json.loads(held.body)["approval_id"], "approve", {})
    assert len(_ask(world, "sound3.test", *sent).ok()) == 32


def question(world: World, dice: Random) -> None:
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    asked = {"message": f"How many of {dice.getrandbits(64):x}?", "schema": schema}
    ticket = json.loads(world.api(GOOD, "POST", "/v1/ask", asked).ok())["approval_id"]
    world.decide(ticket, "approve", {"answer": (answer := {"n": dice.randrange(99)})})
    assert json.loads(world.api(GOOD, "GET", f"/v1/approvals/{ticket}").ok())["answer"] == answer


def actions(world: World, dice: Random) -> None:
    def post(path: str, **body: Any) -> dict:
        return json.loads(world.api(GOOD, "POST", f"/v1/sessions{path}", body).ok())

    session = post("", name="acting")["id"]
    page = post(f"/{session}/navigate", url=world.sites.origin.url("/form", "sound0.test"))
    if not (button := re.search(r"button.*?ref=(\w+)", page["snapshot"])):
        raise ConnectionError(page)
    assert "Pressed" in post(f"/{session}/click", ref=button[1])["snapshot"]
    world.api(GOOD, "DELETE", f"/v1/sessions/{session}").ok()


# Each act, with its mean pause in seconds.
ACTS = {
    cached: 0.2,
    program: 0.5,
    secret: 2,
    reading: 2,
    batch: 2,
    tools: 0.5,
    peer: 0.5,
    own_doors: 2,
    leak: 2,
    question: 2,
    actions: 30,
}
NEED_THE_DISK = {tools, peer, own_doors, leak, question, actions}
