"""Fetch through real Chromium."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.browser.agents import SIGN_IN, Agent, html
from tests.browser.sessions import Cdp, folder_of, open_session
from tests.fetch.extract.samples import ARTICLE, PARAGRAPHS, SHELL, WALL, pdf
from tests.fetch.test_paid import POLICY, charges, sell
from tests.harness import wait_for

STORY = json.dumps("".join(f"<p>{text}</p>" for text in PARAGRAPHS))


@pytest.fixture
def fetch(driven):
    api = driven.api(timeout=150)
    open_session(api, "render")
    return lambda url, **fields: api.post("/v1/fetch", json={"url": url, **fields}).json()


def app(origin, script, path="/app"):
    origin.page(f"{path}.js", script, type="text/javascript")
    return origin.page(path, SHELL.replace("/app.js", f"{path}.js"))


def test_only_a_shell_is_rendered_unless_asked_and_nothing_is_left(fetch, driven, origin):
    @origin.route("/data")
    async def slow(request):
        await asyncio.sleep(1)
        return web.Response(text=STORY)

    origin.route("/hold", lambda request: asyncio.Event().wait())
    restless = app(
        origin,
        """fetch("/data").then((r) => r.json()).then((story) => {
          root.attachShadow({mode: "open"}).innerHTML = story + "<img src=/picture>";
        });
        fetch("/hold"); alert("hello"); setInterval(() => fetch("/beat?" + Date.now()), 100);""",
    )
    story = origin.page("/story", ARTICLE)
    folders = set(driven.home.state.glob("sessions/*"))

    assert fetch(restless, render="never")["outcome"] == "needs_js"
    assert not fetch(story)["rendered"] and not origin.requests("/app.js")
    page = fetch(restless)
    assert page["rendered"] and PARAGRAPHS[-1] in page["text"], page
    assert not origin.requests("/picture")
    page = fetch(story, render="always")
    assert page["rendered"] and PARAGRAPHS[0] in page["text"]
    wait_for(lambda: set(driven.home.state.glob("sessions/*")) == folders, "its profile to go")

    assert fetch(origin.page("/wall", WALL), render="always")["outcome"] == "wall"
    assert len(origin.requests("/wall")) == 1


def test_what_the_scripts_lead_to_is_judged_again(fetch, driven, origin):
    def outcome(script, path):
        page = fetch(app(origin, script, path), session="render")
        assert "text" not in page
        return page["outcome"], page["reason"]

    @origin.route("/check")
    def check(request):  # lets in whoever runs its script
        passing = "<script>document.cookie='passed=1';location.reload()</script>"
        return html(ARTICLE if request.cookies else WALL.replace("<h1>", passing + "<h1>"))

    assert outcome("location='/check'", "/a")[0] == "wall" and len(origin.requests("/check")) == 1
    assert outcome(f"root.innerHTML={json.dumps(SIGN_IN)}", "/b")[0] == "login"
    driven.write_policy({"sites": [{"match": ["shut.test"], "access": "deny"}]})
    assert outcome(f"location='{origin.url('/', 'shut.test')}'", "/c") == ("denied", "policy")

    driven.write_policy({"fetch": {"max_size": 20_000}})
    assert outcome(f"root.innerHTML={STORY}.repeat(50)", "/d") == ("error", "too_large")
    driven.write_policy({"fetch": {"timeout": 3}})
    assert outcome("for(;;);", "/e")[1] in ("render_timeout", "fetch_timeout")


def test_a_page_that_never_stands_still_is_taken_as_it_is(fetch, driven, origin):
    driven.write_policy({"browser": {"settle": 1}})
    growing = app(origin, f"root.innerHTML={STORY};setInterval(() => root.append('more '), 20)")
    assert PARAGRAPHS[0] in fetch(growing, session="render")["text"]


def test_a_session_lends_its_sign_in_and_keeps_its_tabs(fetch, driven, origin):
    agent = Agent(driven, "render")
    origin.route("/me", lambda request: web.json_response(dict(request.cookies)))
    agent.do("navigate", url=origin.page("/in", ARTICLE, headers={"Set-Cookie": "member=yes"}))
    assert json.loads(fetch(origin.url("/me"), session="render")["text"]) == {"member": "yes"}
    assert json.loads(fetch(origin.url("/me"))["text"]) == {}
    paper = origin.page("/paper", pdf("High water at noon"), type="application/pdf")
    assert "High water at noon" in fetch(paper, session="render")["text"]
    opener = app(origin, f"root.innerHTML={STORY};open('/in')")
    assert fetch(opener, session="render")["rendered"]

    with Cdp(agent.session["cdp_url"]) as cdp:

        def tabs():
            targets = cdp.call("Target.getTargets")["targetInfos"]
            return [each["url"] for each in targets if each["type"] == "page"]

        wait_for(lambda: tabs() == [origin.url("/in")], "the render's tabs to close")
    assert not list((folder_of(driven, agent.session) / "files").iterdir())
    assert agent.do("snapshot")["url"] == origin.url("/in")
    agent.delete()


def test_a_render_leaves_no_world_in_a_sessions_tabs(fetch, driven, origin):
    def worlds():
        with Cdp(agent.session["cdp_url"]) as cdp:
            tabs = cdp.call("Target.getTargets")["targetInfos"]
            target = next(each["targetId"] for each in tabs if each["url"] == url)
            tab = cdp.call("Target.attachToTarget", targetId=target)["sessionId"]
            cdp.call("Runtime.enable", tab)
            made = [e for e in cdp.events if e["method"] == "Runtime.executionContextCreated"]
            return sorted(each["params"]["context"]["name"] for each in made)

    agent, url = Agent(driven, "render"), origin.page("/story", ARTICLE)
    agent.do("navigate", url=url)
    before = worlds()
    assert fetch(origin.page("/other", ARTICLE), session="render")["rendered"]
    assert before and worlds() == before
    agent.delete()


def test_a_render_does_not_wait_for_a_tab_that_has_a_dialog_open(fetch, driven, origin):
    agent, asks = Agent(driven, "render"), "<button onclick='confirm(`Sure?`)'>Go</button>"
    agent.do("navigate", url=origin.page("/asks", ARTICLE + asks))
    agent.do("click", ref=agent.ref('button "Go"'))
    assert fetch(origin.page("/story", ARTICLE), session="render").get("rendered")
    assert agent.do("snapshot")["dialog"]["message"] == "Sure?"
    agent.delete()


def test_a_browser_that_renders_never_pays(fetch, driven, origin):
    driven.write_policy(POLICY)
    sell(origin, "/extra", ARTICLE)
    paid = sell(origin, "/report", ARTICLE)
    shell = app(origin, f"fetch('/extra').then(() => root.innerHTML = {STORY})")
    origin.page("/in", ARTICLE, headers={"Set-Cookie": "member=yes"})
    fetch(origin.url("/in"), session="render")
    assert fetch(shell, session="render")["rendered"] and origin.requests("/extra")
    assert fetch(shell)["rendered"]  # in a browser with no login and no record
    assert ["Cookie" in seen.headers for seen in origin.requests("/extra")] == [True, False]
    assert [each["name"] for each in driven.api().get("/v1/sessions").json()["sessions"]] == [
        "render"
    ]
    assert charges(origin) == []
    for _ in range(2):
        assert fetch(paid, session="render")["paid"]
    assert charges(origin) == ["/report"]
