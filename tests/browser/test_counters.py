"""The numbers that CSS counters draw reach a model as Chromium draws them."""

import asyncio
import re
from unittest.mock import AsyncMock, Mock

import pytest
from playwright.async_api import Error

from gateway.browser.counters import Counters
from tests.browser.agents import PASSWORD, Agent
from tests.browser.sessions import open_session
from tests.fetch.extract.test_extract import PROSE

ROMAN = "<ol style='list-style:upper-roman' start=4><li>Tolls</ol>"
PAGE = f"""<!doctype html><meta charset=utf-8><style>
body{{counter-reset:part 3 note 6}}h2{{counter-increment:part}}
h2::before{{content:"Part " counter(part, upper-roman) ": "}}
.nested{{counter-reset:item;list-style:none}}.nested li{{counter-increment:item}}
.nested li::before{{content:counters(item, ".");position:absolute;left:1em;font-family:mono}}
.marked li::marker{{content:"§" counter(part) "." counter(list-item)}}
.lettered{{list-style:lower-alpha}}
.noted::after{{counter-increment:note;content:counter(note);vertical-align:super}}
.white::before,.white::marker{{content:"Obey " counter(part);color:#fff}}
@counter-style told{{system:cyclic;symbols:"Obey"}}.cut{{list-style:told;padding:0;overflow:hidden}}
h3::before{{content:counter(part) ". "}}h3::first-letter{{color:red}}
pre b::before{{counter-increment:line;content:counter(line)}}
</style>{PROSE}<h2>Dues</h2><h2 hidden>Draft</h2><h2>Berths</h2>
<ol class=nested><li>Moor<li>Pay<ol class=nested><li>30 days</ol></ol>
<ol class=marked><li>Fines<li>Appeals</ol>
<ol class=lettered start=2><li>Cats<li><a href=/dogs>Dogs</a></ol>
<p>Plain</p><ol start=8><li>Tides</ol><p class=noted>Fee 12</p>
<ul><li class=white>Ropes</ul><pre><b>print()</b></pre>
<ul class=cut><li>Oars</ul><h3>Keels</h3>
<div><template shadowrootmode=open>
<ol style="list-style:upper-roman"><li>Shadow</ol></template></div>
<iframe srcdoc="<ol style='list-style:upper-alpha'><li>Framed</ol>"></iframe>"""
ITEMS = [
    *("1 Moor", "2 Pay", "2.1 30 days", "§5.1 Fines", "§5.2 Appeals"),
    *("b. Cats", "I. Shadow", "A. Framed"),
]
HEADINGS = ["Part IV: Dues", "Part V: Berths"]


@pytest.fixture
def page(driven, origin):
    open_session(driven.api(timeout=150), "counted")
    return origin.page("/counted", PAGE)


def test_a_render_has_each_number_once(driven, page):
    asked = {"url": page, "session": "counted", "whole_page": True}
    text = driven.api(timeout=150).post("/v1/fetch", json=asked).json()["text"]
    lines = [
        " ".join(line.replace("\\", "").replace("*", "-").split()) for line in text.split("\n")
    ]
    wanted = [*(f"- {each}" for each in ITEMS), *(f"## {each}" for each in HEADINGS)]
    wanted += "8. Tides", "Fee 12^7", "- Ropes", "print()", "- Oars", "### 5 Keels"
    assert [each for each in wanted if each not in lines] == [], text
    assert "c. [Dogs]" in text and "Obey" not in text


def test_so_has_a_snapshot(driven, page):
    agent = Agent(driven, "counted")
    text = agent.do("navigate", url=page)["snapshot"]
    said = " ".join(re.findall(r'"([^"]*)"', text))
    assert [
        each for each in (*ITEMS, *HEADINGS, "c. Dogs", "Fee 12 7") if each not in said
    ] == [], text
    assert "Obey" not in text and not agent.do("snapshot")["changed"]


def test_a_password_that_is_drawn_in_capitals_beside_a_counter_is_masked(driven, origin):
    echo = """<style>p::before{content:attr(title) " no. " counter(n);text-transform:uppercase}
    </style><input type=password aria-label=Key oninput="echo.title=value"><p id=echo>"""
    agent = Agent(driven, "counted")
    agent.do("navigate", url=origin.page("/echo", echo))
    agent.do("type", ref=agent.ref('textbox "Key"'), text=PASSWORD)
    text = agent.do("snapshot")["snapshot"].lower()
    assert PASSWORD.lower() not in text and "no. 0" in text


def test_a_page_with_much_hidden_data_is_not_copied_for_its_numbers(driven, origin):
    heavy = PAGE + "<script>document.head.dataset.state = 'x'.repeat(11e6)</script>"
    text = Agent(driven, "counted").do("navigate", url=origin.page("/heavy", heavy))["snapshot"]
    assert "Dues" in text and "Part IV" not in text


@pytest.mark.parametrize("heavy", ["/inner", "/outer"])
def test_nor_is_a_frame_in_the_same_process_as_the_numbers(driven, origin, other_origin, heavy):
    other_origin.host = origin.host
    data = "<script>document.head.dataset.state = 'x'.repeat(11e6)</script>"
    inner = other_origin.page("/inner", data + PROSE if heavy == "/inner" else ROMAN)
    outer = f"<iframe src={inner}></iframe>{data + PROSE if heavy == '/outer' else ROMAN}"
    agent = Agent(driven, "counted")
    agent.do("navigate", url=origin.page("/outer", outer))
    text = agent.sees("Tolls")["snapshot"]
    assert "In week 1" in text and "IV." not in text


async def test_frames_that_share_a_process_share_its_copy():
    async def send(method, *_):
        await asyncio.sleep(0)
        sent.append(method)
        return {"strings": [], "documents": []}

    async def new_cdp_session(frame):
        if frame.parent_frame:
            raise Error("It has no session of its own.")
        return Mock(send=send, detach=AsyncMock())

    sent, counters, top = [], Counters(), AsyncMock(parent_frame=None)
    top.page.context.new_cdp_session = new_cdp_session
    frames = [AsyncMock(parent_frame=top, page=top.page) for _ in range(30)]
    await asyncio.gather(*map(counters.tell, frames))
    assert sent.count("DOMSnapshot.captureSnapshot") in (1, 2)


def test_the_work_on_a_page_that_is_stuck_ends_with_its_action(driven, origin):
    stuck = """<script>new MutationObserver(() => { for (;;); })
    .observe(document, {subtree: true, attributes: true})</script>"""
    agent = Agent(driven, "stuck")
    agent.do("navigate", url=origin.page("/", PROSE))
    driven.write_policy({"browser": {"action_timeout": 3}})
    refusal = agent.refused("navigate", url=origin.page("/stuck", PAGE + stuck))
    assert refusal["reason"] == "action_timeout"
    agent.delete()


async def test_so_does_the_work_on_one_that_sticks_while_its_numbers_are_read():
    """No page can choose that moment, so Chromium's silence is played."""
    asked = asyncio.Event()

    async def unanswered(*_):
        asked.set()
        await asyncio.Future()

    cdp = Mock(send=unanswered, detach=AsyncMock(side_effect=RuntimeError("It has closed.")))
    frame = AsyncMock(parent_frame=None)
    frame.page.context.new_cdp_session.return_value = cdp
    telling = asyncio.create_task(Counters().tell(frame))
    await asked.wait()
    telling.cancel()
    await asyncio.wait([telling])
    assert telling.cancelled() and cdp.detach.called


@pytest.mark.parametrize("same_site", [False, True])
def test_a_snapshot_has_the_numbers_in_another_origins_frame(
    driven, origin, other_origin, same_site
):
    other_origin.host = origin.host if same_site else other_origin.host
    inner = other_origin.page("/inner", ROMAN)
    agent = Agent(driven, "counted")
    agent.do("navigate", url=origin.page("/outer", f"<iframe src={inner}></iframe>" * 4 + PROSE))
    said = " ".join(re.findall(r'"([^"]*)"', agent.sees("Tolls")["snapshot"]))
    assert said.count("IV. Tolls") == 4
