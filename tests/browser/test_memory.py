"""A browser is held to `browser.max_memory`. Every page here stops growing by itself."""

import json

import pytest

from gateway.policy.schema.browser import Browser
from tests.browser.agents import Agent
from tests.browser.sessions import ARTICLE, Cdp, members_site, open_session
from tests.harness import wait_for

# Each makes about 16 MB more, a step.
STEPS = {
    "heap": "kept.push(new Array(2e6).fill(0.5))",
    "buffers": "kept.push(new Uint8Array(2 ** 24).fill(1))",
    "blobs": "kept.push(new Blob([kept[0] ??= new Uint8Array(2 ** 24).fill(1)]))",
    "canvases": """const canvas = document.body.appendChild(document.createElement("canvas"));
        canvas.width = canvas.height = 2048;
        canvas.getContext("2d").fillRect(0, 0, 2048, 2048)""",
    # They wait in shared memory that no process has mapped.
    "messages": """kept[0] ??= new Worker(URL.createObjectURL(new Blob([
          `onmessage = () => {}; new BroadcastChannel("c").onmessage = () => { for (;;); }`])));
        (kept[1] ??= new BroadcastChannel("c")).postMessage(kept[2] ??= "x".repeat(2 ** 24))""",
}
RESTLESS = "; setInterval(() => document.body.append('.'), 50)"  # so that it is waited for


def growing(step, steps=40):
    return f"""(async () => {{
      globalThis.kept = [];
      for (let n = 0; n < {steps}; n++) {{
        {step};
        await new Promise((next) => setTimeout(next, 10));
      }}
    }})()"""


def start(cdp, page, script):
    """Without a wait for the answer, which may never come."""
    command = {"id": 0, "method": "Runtime.evaluate", "params": {"expression": script}}
    cdp.socket.send(json.dumps(command | {"sessionId": page}))


@pytest.fixture(scope="module")
def tight(pooled):
    pooled.write_policy({"browser": {"max_memory": "400MiB", "settle": 100}}, "60-memory.yaml")
    return pooled


def test_the_default_is_one_gibibyte_and_a_useless_limit_is_refused():
    assert Browser().max_memory == 2**30
    with pytest.raises(ValueError, match="at least 256MiB"):
        Browser(max_memory="100MiB")


def test_a_fetch_of_a_page_that_grows_says_why_it_ended(tight, origin):
    url = origin.page("/", "<title>App</title><div id=root></div><script src=/app.js></script>")
    origin.page("/app.js", growing(STEPS["heap"]) + RESTLESS, type="text/javascript")
    problem = tight.api(timeout=150).post("/v1/fetch", json={"url": url}).json()
    assert problem["reason"] == "browser_memory", problem
    assert "400 MiB (browser.max_memory)" in problem["detail"]


@pytest.mark.parametrize("kind", ["buffers", "blobs", "canvases", "messages", "tabs"])
def test_every_kind_of_memory_counts(tight, origin, kind):
    session, url = open_session(tight.api(), "growing"), origin.page("/", ARTICLE)
    with Cdp(session["cdp_url"]) as cdp:
        pages = [cdp.page(url) for _ in range(4 if kind == "tabs" else 1)]
        script = growing(STEPS["buffers"], 7) if kind == "tabs" else growing(STEPS[kind])
        for page in pages:
            start(cdp, page, script)
        assert "browser.max_memory" in cdp.closed()


def test_a_stopped_session_keeps_even_its_last_moments_sign_in(tight, origin):
    members_site(origin)
    stops = lambda: tight.metric("doorstep_browser_stops_total", cause="memory")  # noqa: E731
    agent = Agent(tight, "member")
    agent.do("navigate", url=origin.url("/login"))
    grow = growing(STEPS["buffers"]) + RESTLESS
    script = f"document.cookie = 'late=1'; localStorage.token = 'kept'; {grow}"
    greedy = origin.page("/greedy", f"{ARTICLE}<script>{script}</script>")
    assert agent.refused("navigate", url=greedy)["reason"] == "browser_memory"
    assert agent.do("snapshot")["url"] == "about:blank"
    assert agent.do("navigate", url=origin.url("/me"))["title"] == "late long short"
    stored = origin.page(
        "/stored", f"{ARTICLE}<script>document.title = localStorage.token</script>"
    )
    assert agent.do("navigate", url=stored)["title"] == "kept"

    before = stops()
    with Cdp(agent.session["cdp_url"]) as cdp:  # between two actions, so the next one tells of it
        start(cdp, cdp.page(), grow)
        wait_for(lambda: stops() > before, "the browser to be stopped", 60)
    assert agent.refused("snapshot")["reason"] == "browser_memory"
    assert agent.do("navigate", url=origin.url("/me"))["title"] == "late long short"


def test_a_hand_over_that_passes_the_limit_gives_the_session_back(tight, origin):
    members_site(origin)
    agent = Agent(tight, "handed")
    agent.do("navigate", url=origin.url("/login"))
    greedy = origin.page("/greedy", f"{ARTICLE}<script>{growing(STEPS['buffers'])}</script>")
    ticket = agent.do("handover", url=greedy)
    tight.operator.post(f"/api/sessions/{agent.id}/view", json={"after": 0}, timeout=150)
    assert agent.wait(ticket)["state"] not in ("pending", "approved")
    assert agent.do("navigate", url=origin.url("/me"))["title"] == "long short"


def test_ordinary_tabs_and_garbage_are_left_alone(tight, origin):
    url = origin.page("/", ARTICLE * 20)
    with Cdp(open_session(tight.api(), "ordinary")["cdp_url"]) as cdp:
        pages = [cdp.page(url) for _ in range(3)]
        cdp.run(pages[-1], growing("kept[n % 10] = new Array(1e6).fill(0.5)", 120))
        assert [cdp.run(page, "1 + 1") for page in pages] == [2] * 3
