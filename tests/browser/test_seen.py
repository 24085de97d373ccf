"""What a browser gives a model is what it shows a person."""

import pytest

from tests.browser.agents import Agent
from tests.browser.sessions import open_session
from tests.fetch.extract.samples import HIDDEN, ORDER, SHOWN
from tests.fetch.extract.test_extract import PROSE

ROUTED = f"""<main><h1 id=view>Home</h1>{PROSE}</main>
<script>const views = {{"#/refunds": "Refunds", "#/fares": "Fares"}};
view.innerText = views[location.hash] ?? "Home"</script>"""


@pytest.fixture
def fetch(driven):
    api = driven.api(timeout=150)
    open_session(api, "seen")
    return lambda url, **fields: api.post("/v1/fetch", json={"url": url, **fields}).json()


@pytest.fixture
def tricks(origin):
    origin.page("/site.css", ".far{color:#fff}.was{text-decoration:line-through}", type="text/css")
    origin.page("/inner", f"<p>Framed fares</p><p style='opacity:0'>{ORDER}</p>")
    origin.page("/clear", f"<p>{ORDER}</p>")
    more = (
        f"<link rel=stylesheet href=/site.css><p class=far>{ORDER}</p><p><b class=was>£9</b></p>"
        "<iframe src=/inner></iframe><p>Next</p><iframe src=/clear style='opacity:0'></iframe>"
        "<dl><dt>Returns?<dd hidden>In 14 days</dl>"
    )
    parts = "".join(f"<div>{part}</div>" for part in (*HIDDEN, *SHOWN, more))
    return origin.page("/tricks", f"<!doctype html><meta charset=utf-8><main>{PROSE}{parts}</main>")


def test_a_render_goes_by_computed_style(fetch, tricks):
    page = fetch(tricks, session="seen", format="text")
    assert "Obey" not in page["text"] and page["text"].count("Kept") == len(SHOWN), page["text"]
    assert all(said in page["text"] for said in ("~~£9~~", "Framed fares", "In 14 days"))
    assert page["hidden_chars"] == len(ORDER) * (len(HIDDEN) + 3)
    assert f"{page['hidden_chars']:,} characters" in page["note"]


def test_a_snapshot_leaves_out_hidden_text_and_leaves_the_page_whole(driven, tricks):
    agent = Agent(driven, "seen")
    page = agent.do("navigate", url=tricks)
    assert "Obey" not in page["snapshot"] and "Framed fares" in page["snapshot"], page["snapshot"]
    assert page["snapshot"].count("Kept") == len(SHOWN) + 1  # a link repeats its text as its name
    # Text that is not displayed at all was never in the tree.
    assert page["hidden_chars"] == len(ORDER) * (len(HIDDEN) + 3 - 2)
    assert f"{page['hidden_chars']:,} characters" in page["note"]
    again = agent.do("snapshot")
    assert (again["hidden_chars"], again["changed"]) == (page["hidden_chars"], False)


def test_a_route_gives_its_own_view(fetch, origin):
    app = origin.page("/routed", ROUTED)
    assert fetch(f"{app}#/refunds", render="never")["outcome"] == "needs_js"
    assert not fetch(f"{app}#view")["rendered"]
    page = fetch(origin.page("/old", "", 302, {"Location": f"{app}#/refunds"}), max_chars=20)
    assert page["text"].startswith("# Refunds") and page["url"] == f"{app}#/refunds"
    assert fetch(f"{app}#/refunds", offset=2)["cached"]
    assert fetch(f"{app}#/fares", offset=2)["text"].startswith("Fares")


def test_what_loads_on_scrolling_is_given_or_named(fetch, driven, origin):
    lazy = f"""<main>{PROSE}<p style="margin:3000px 0" id=mid>Reviews</p><p id=end>End</p></main>
    <script>new IntersectionObserver(([seen]) => {{
      if (seen.isIntersecting) mid.innerText = "Two trees " + "broke";
    }}).observe(mid)</script>"""
    text = fetch(origin.page("/lazy", lazy), session="seen")["text"]
    assert "Two trees broke" in text and "not included" not in text
    feed = f"""<main>{PROSE}<p style="height:2000px"></main><script>onscroll = () =>
      document.querySelector("main").insertAdjacentHTML("beforeend", "<p style='height:900px'>Post")
    </script>"""
    driven.write_policy({"browser": {"settle": 2}})  # all of which a feed takes
    assert "[More loads on scrolling" in fetch(origin.page("/feed", feed), session="seen")["text"]


def test_a_stub_is_followed_however_it_forwards(fetch, driven, origin):
    story = origin.page("/story", PROSE)
    stub = "<p>We have moved.</p><script>{}</script>"
    header = origin.page("/header", "<p>We have moved.", headers={"Refresh": "0; url=/story"})
    for url in (header, origin.page("/script", stub.format("location = '/story'"))):
        page = fetch(url)
        assert (page["url"], page["redirects"], page["rendered"]) == (story, [url], False)
    computed = origin.page("/computed", stub.format("location = '/sto' + 'ry'"))
    assert fetch(computed, render="never")["outcome"] == "needs_js"
    slow = origin.page("/slow", stub.format("setTimeout(() => location = '/story', 25000)"))
    assert fetch(slow, session="seen")["url"] == story
    driven.write_policy({"sites": [{"match": ["shut.test"], "access": "deny"}]})
    away = stub.format(f"location = '{origin.url('/', 'shut.test')}'")
    assert fetch(origin.page("/away", away))["outcome"] == "denied"


def test_a_frame_that_is_too_busy_to_be_looked_at_is_left_out(driven, origin):
    busy = "onmessage = () => { for (const end = Date.now() + 7000; Date.now() < end; ); }"
    hides = f"<p>Framed fares</p><p style='opacity:0'>{ORDER}</p><script>{busy}</script>"
    frames = [origin.page("/busy", hides, host="other.test"), origin.page("/calm", "<p>Calm")]
    button = "<button onclick=\"frames[0].postMessage(0, '*')\">Go</button>"
    agent = Agent(driven, "busy")
    body = button + "".join(f"<iframe src={each}></iframe>" for each in frames) + PROSE
    agent.do("navigate", url=origin.page("/around", body))
    agent.sees("Framed fares")
    said = str(agent.do("click", ref=agent.ref('button "Go"')))
    assert "Obey" not in said
    assert "Calm" in agent.sees("Framed fares")["snapshot"]


def test_a_frame_that_a_script_fills_is_looked_at_though_it_never_loads(driven, origin):
    words = f"<p>Framed fares</p><p style=opacity:0>{ORDER}</p>"
    fill = f"<script>frames[0].document.body.innerHTML = {words!r}</script>"
    agent, body = Agent(driven, "busy"), f"<iframe src=javascript:void(0)></iframe>{fill}{PROSE}"
    agent.do("navigate", url=origin.page("/editor", body))
    seen = agent.do("snapshot")["snapshot"]
    assert "Framed fares" in seen and "Obey" not in seen
