"""One session's clients and pages cannot take the gateway's time, memory or disk."""

import json
import socket
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.browser.agents import Agent
from tests.browser.sessions import ARTICLE, Cdp, open_session
from tests.harness import wait_for
from tests.harness.origin import read_head, read_to_end

LIMITS = {"max_message": "16MiB", "max_values": 1000, "max_storage": "8MiB"}


@pytest.fixture(scope="module")
def session(pooled):
    pooled.write_policy({"browser": LIMITS}, "60-limits.yaml")
    return open_session(pooled.api(), "greedy")


def raw_client(pooled, session, stack):
    """Its window is so small that what it does not read stays with us."""
    sock = stack.enter_context(socket.socket())
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    sock.connect(("127.0.0.1", pooled.port))
    path = session["cdp_url"].partition(str(pooled.port))[2]
    sock.sendall(
        f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{pooled.port}\r\nUpgrade: websocket\r\n"
        f"Connection: Upgrade\r\nSec-WebSocket-Key: {'A' * 22}==\r\n"
        "Sec-WebSocket-Version: 13\r\n\r\n".encode()
    )
    assert read_head(sock).startswith(b"HTTP/1.1 101")
    return sock


def deaf_client(pooled, session, stack):
    sock = raw_client(pooled, session, stack)

    def send(**command):
        data = json.dumps(command).encode()
        assert len(data) < 126
        sock.sendall(bytes([0x81, 0x80 | len(data), 0, 0, 0, 0]) + data)

    return sock.getsockname(), send


def test_clients_that_do_not_read_share_one_limit_and_are_then_let_go(pooled, session):
    with Cdp(session["cdp_url"]) as cdp, ExitStack() as stack:
        deaf = dict(deaf_client(pooled, session, stack) for _ in range(2))
        gateway = psutil.Process(pooled.process.pid)

        def held():
            return sum(each.raddr in deaf for each in gateway.net_connections())

        assert held() == 2
        page = cdp.page("data:,")
        cdp.run(page, "history.replaceState(0, '', '#' + 'x'.repeat(1e6))")
        for send in deaf.values():  # 15 MB each: within the limit alone, but not together
            for number in range(15):
                send(id=number, method="Target.getTargets")
        wait_for(lambda: held() < 2, "a connection to be given up")
        assert cdp.run(page, "1 + 1") == 2


def test_a_client_that_stays_deaf_within_that_limit_is_cut_off(driven, session):
    with Cdp(session["cdp_url"]) as cdp, ExitStack() as stack:
        cdp.run(cdp.page("data:,"), "history.replaceState(0, '', '#' + 'x'.repeat(1e6))")
        driven.write_policy({"limits": {"idle_timeout": 0.5}})
        address, send = deaf_client(driven, session, stack)
        for number in range(6):
            send(id=number, method="Target.getTargets")
        gateway = psutil.Process(driven.process.pid)
        wait_for(lambda: all(each.raddr != address for each in gateway.net_connections()), "a cut")


def frame(first, size, sent):
    """The head of a frame of `size` bytes, and `sent` of them."""
    return bytes([first, 0x80 | 127]) + size.to_bytes(8, "big") + bytes(4) + b" " * sent


@pytest.mark.parametrize("shape", ["one frame", "fragments"])
def test_half_sent_commands_share_one_limit(pooled, session, shape):
    most = 15 * 2**20
    half = frame(0x81, most + 1, most)
    if shape == "fragments":  # a ping is a whole message, and must not reset the count
        ping = bytes([0x89, 0x80, 0, 0, 0, 0])
        half = frame(0x01, 2**20, 2**20) + (ping + frame(0x00, 2**20, 2**20)) * 14
    gateway = psutil.Process(pooled.process.pid)
    with Cdp(session["cdp_url"]) as cdp:
        page, before = cdp.page(), gateway.memory_info().rss
        with ExitStack() as stack:
            hogs = [raw_client(pooled, session, stack) for _ in range(12)]
            for hog in hogs:
                with suppress(ConnectionError):
                    hog.sendall(half)
            assert gateway.memory_info().rss - before < 4 * most
            assert cdp.run(page, "1 + 1") == 2
            hogs[-1].settimeout(60)
            assert b"browser.max_message half sent" in read_to_end(hogs[-1])
        wait_for(lambda: pooled.metric("doorstep_browser_clients") == 1, "them to have gone")
        for _ in range(3):  # what has arrived whole no longer counts
            assert cdp.run(page, f"'{'x' * 2**23}'.length") == 2**23
        assert cdp.socket.ping().wait(60)


def test_idle_clients_do_not_keep_their_last_messages(pooled, session):
    gateway, size = psutil.Process(pooled.process.pid), 8 * 2**20
    with ExitStack() as stack:
        used = []
        for _ in range(12):
            cdp = stack.enter_context(Cdp(session["cdp_url"]))
            cdp.socket.send(json.dumps({"id": 0, "method": "Browser.getVersion"}) + " " * size)
            cdp.call("Browser.getVersion")
            used.append(gateway.memory_info().rss)
        assert used[-1] - used[0] < 5 * size


def test_a_command_has_a_limit_on_its_values_but_not_on_the_commas_in_its_text(session):
    with Cdp(session["cdp_url"]) as cdp:
        assert cdp.run(cdp.page(), f"{[0] * 5000}") == [0] * 5000
        command = {"id": 1, "method": "Browser.getVersion", "params": {"a": [[]] * 1001}}
        cdp.socket.send(json.dumps(command))
        assert "browser.max_values" in cdp.closed()


def test_a_client_with_a_long_chain_of_cdp_sessions_can_leave(pooled, session):
    before = len(pooled.output)
    with Cdp(session["cdp_url"]) as cdp:
        context = cdp.call("Target.createBrowserContext", disposeOnDetach=True)
        last = None
        for _ in range(1100):
            last = cdp.call("Target.attachToBrowserTarget", last)["sessionId"]
    with Cdp(session["cdp_url"]) as cdp:
        contexts = lambda: cdp.call("Target.getBrowserContexts")["browserContextIds"]  # noqa: E731
        wait_for(lambda: context["browserContextId"] not in contexts(), "its context to go")
    assert "Traceback" not in pooled.output[before:]


def test_a_site_cannot_fill_the_disk(session, origin):
    keep = """caches.open("c").then(cache => cache.put("/%d", new Response(new Uint8Array(%d))))
        .then(() => "kept", error => error.name)"""
    with Cdp(session["cdp_url"]) as cdp:
        page = cdp.page(origin.page("/", ARTICLE))
        assert cdp.run(page, keep % (1, 2**20)) == "kept"
        assert cdp.run(page, keep % (2, 9 * 2**20)) == "QuotaExceededError"


def test_a_page_under_actions_cannot_fill_the_gateways_memory(pooled, session, origin):
    flood = """<script>(async () => {
      const [body, query] = ["x".repeat(2e6), "x".repeat(1e6)];
      for (let n = 0; n < 40; n++) {
        const stop = new AbortController();
        fetch("/", {method: "POST", body, signal: stop.signal}).catch(() => {});
        fetch("/?" + query, {signal: stop.signal}).catch(() => {});
        stop.abort();
        await fetch("/step").catch(() => {});  // a head that long can end its connection
      }
      fetch("/done").catch(() => fetch("/done"));
    })()</script>"""
    agent, gateway = Agent(pooled, "greedy"), psutil.Process(pooled.process.pid)
    agent.do("navigate", url=origin.page("/", "<h1>Calm</h1>"), max_chars=0)
    before = gateway.memory_info().rss
    agent.do("navigate", url=origin.page("/flood", "<h1>Flood</h1>" + flood))
    wait_for(lambda: origin.requests("/done"), "the page to finish", 100)
    assert agent.do("snapshot")["url"] == origin.url("/flood")
    assert gateway.memory_info().rss - before < 60e6  # half of what the page sent

    lying = "<h1>Lie</h1><script>''.__proto__.toWellFormed = () => Array(5000).fill(0)</script>"
    assert "Lie" in agent.do("navigate", url=origin.page("/lie", lying))["snapshot"]
    large = origin.page("/large", "<h1>Large</h1>" + "<button>Go</button>" * 1000)
    assert "browser.max_values" in agent.refused("navigate", url=large)["detail"]
