"""What the sound site offers beside pages: cacheable replies, git, archives, MCP tools and A2A."""

import json
import lzma
import uuid

from aiohttp import web

from tests.harness.origin import Origin

REFS = b"001e# service=git-upload-pack\n00000000"
FORM = "<title>Form</title><button onclick=\"this.after('Pressed')\">Press</button>"
KEY = "soak_4vQx9Lm2Zr7Tb5Wn8Kd3"
_LOG = "".join(f"step {n % 977} passed\n" for n in range(100_000)).encode()
ARCHIVE = lzma.compress(_LOG, preset=2)
_TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("echo", "delete_all")]


def offer(origin: Origin) -> None:
    origin.page("/form", FORM)
    origin.page("/r.git/info/refs", REFS, type="application/x-git-upload-pack-advertisement")
    origin.page("/log.xz", ARCHIVE, type="application/x-xz")
    origin.page("/echo.xz", lzma.compress(_LOG + KEY.encode(), preset=2), type="application/x-xz")
    origin.route("/key", lambda request: web.Response(text=request.headers["X-Key"]))
    origin.page("/away", "", 302, {"Location": origin.url("/stored", "sound4.test")})
    origin.page("/stored", f"The key is {KEY}", type="text/plain")
    origin.route("/styled", _styled)
    origin.route("/site.css", _sheet)
    origin.route("/cached", _cached)
    origin.route("/mcp", _mcp)
    origin.route("/a2a", _a2a)


def cached_body(query: str) -> bytes:
    return query.encode() * 2000


def _cached(request: web.Request) -> web.Response:
    headers = {"Cache-Control": "max-age=2", "ETag": f'"{request.query_string}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return web.Response(status=304, headers=headers)
    return web.Response(body=cached_body(request.query_string), headers=headers)


def _styled(request: web.Request) -> web.Response:
    prose = "<p>A paragraph of ordinary text, which goes on for long enough to be prose.</p>" * 40
    html = f"<link rel=stylesheet href=/site.css?{request.query_string}>{prose}<p class=x>Unseen"
    return web.Response(text=html, content_type="text/html")


def _sheet(request: web.Request) -> web.Response:
    """Each address has another, so that the worker's store of sheets fills."""
    rules = "".join(f".{request.query_string}-{n}{{color:red}}" for n in range(2000))
    return web.Response(text=f"{rules}.x{{display:none}}", content_type="text/css")


async def _mcp(request: web.Request) -> web.Response:
    asked = await request.json()
    if asked["method"] == "tools/list":
        result = {"tools": _TOOLS}
    else:
        result = {"content": [{"type": "text", "text": json.dumps(asked["params"])}]}
    event = json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result})
    return web.Response(text=f"data: {event}\n\n", content_type="text/event-stream")


async def _a2a(request: web.Request) -> web.Response:
    asked, status = await request.json(), {"state": "TASK_STATE_COMPLETED"}
    task = {"id": uuid.uuid4().hex, "contextId": uuid.uuid4().hex, "status": status}
    return web.json_response({"jsonrpc": "2.0", "id": asked["id"], "result": {"task": task}})
