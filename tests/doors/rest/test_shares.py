"""What an agent holds through `/mcp` and `/cdp/` counts against its share."""

import json
import socket
from contextlib import ExitStack

from yarl import URL

from tests.doors.mcp.test_mcp import over_http
from tests.harness import wait_for
from tests.harness.origin import read_head, read_to_end

MB = 1_000_000


async def test_an_mcp_reply_counts_until_its_client_has_read_it(gateway, origin):
    gateway.write_policy({"fetch": {"memory": "64MB", "max_slice": 2 * MB}})
    # Over 7 MB as JSON: no socket takes it all.
    asked = {"url": origin.page("/", "a\x01" * 1_000_000, type="text/plain"), "max_chars": 2 * MB}
    call = {"name": "fetch", "arguments": asked}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    request = (
        f"POST /mcp HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {gateway.token('deaf')}\r\n"
        "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    )
    with ExitStack() as stack:
        for _ in range(2):
            sock = stack.enter_context(socket.socket())
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            sock.settimeout(30)
            sock.connect(("127.0.0.1", gateway.port))
            sock.sendall(request.encode())
            assert read_head(sock).startswith(b"HTTP/1.1 200")
        async with over_http(gateway, "deaf") as deaf, over_http(gateway) as other:
            refused = await deaf.call_tool("fetch", asked)
            assert refused.is_error and "deaf has its share" in refused.structured_content["detail"]
            assert not (await other.call_tool("fetch", asked)).is_error
    wait_for(lambda: gateway.metric("doorstep_fetch_bytes", use="in_progress") == 0)


def test_cdp_connections_count_against_their_agent(make_gateway):
    gateway = make_gateway({"limits": {"connections": 16}, "browser": {"max_clients": 16}})
    path = URL(gateway.api("hog").post("/v1/sessions", timeout=60).json()["cdp_url"]).path
    upgrade = (
        f"GET {path} HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"
    )
    with ExitStack() as stack:
        for _ in range(16):
            sock = stack.enter_context(gateway.socket())
            sock.sendall(upgrade.encode())
            if not read_head(sock).startswith(b"HTTP/1.1 101"):
                break
        assert "hog holds most" in json.loads(read_to_end(sock))["detail"]
        assert gateway.api().get("/v1/sessions").status_code == 200
