"""What only style and layout say reaches a model as a person reads it."""

import re

import pytest

from tests.browser.agents import Agent
from tests.browser.sessions import open_session
from tests.fetch.extract.samples import ORDER
from tests.fetch.extract.test_extract import PROSE

STYLE = r"""<style>
.l{float:left}.r{float:right}.b{display:inline-block}.m{margin-right:1em}p{clear:both}
.neg::before{content:"\2212"}.dash::before{content:"-"}.gbp::before{content:"£"}
.gone::after{content:"Sold out";margin-left:1em}.unit::after{content:" " attr(data-unit)}
.was::before{content:"£9";text-decoration:line-through}.point::after{content:"."}
.glyph::before{content:"\f00c"}.word::before{content:"star_rate";font-family:"Material Icons"}
.letter::before{content:"Q";font-family:shop}.crumb::after{content:"›"}
.count::before{content:"Step " counter(step) ":"}.say::after{content:attr(data-say)}
.clear::after{opacity:0}.white::after{color:#fff}.tiny::after{font-size:0}
.far::after{position:absolute;left:-9999px}.flat::after{display:block;height:0;overflow:hidden}
</style>"""
NUMBERS = {
    "<span class=l>12</span><span class=l>34</span>": "12 34",
    "<span class=b>13</span><span class=b><b>35</b></span>": "13 35",
    "14<span class=b>36</span>": "14 36",
    "<span class=m>15</span>37": "15 37",
    "<span class=l>Berths</span><span class=r>38</span>": "Berths 38",
    "<span>16</span><span>39</span>": "1639",
    "<span class=neg>17</span>": "−17",
    "<span class=dash>£18</span>": "-£18",
    "<span class=gbp>19</span>": "£19",
    "<span class=gone>Kettle</span>": "Kettle Sold out",
    "<span class=unit data-unit=kg>20</span>": "20 kg",
    "<span class=point>21</span>50": "21.50",
    "Tea <i class=glyph></i><i class=word></i><i class=letter></i> pot": "Tea pot",
}
ONLY_FETCHED = {
    "<span class=l>23</span><span class='l neg'>40</span>": "23 −40",
    "<span class=l>£6</span><s class=l>£5</s>": "£6 ~~£5~~",
    "<span class=dash></span>22": "-22",
    "<span class=b>4</span><span class=b>5</span>": "45",
    "£8<span class=b style='font-size:9px;vertical-align:top'>99</span>": "£8^99",
    "<span class=was> £7</span>": "~~£9~~ £7",
    "<span class=crumb>Home</span>": "Home",
    "<span class=count>Boil</span>": "Step 0:Boil",
    "<span class=l style='margin-right:9px'>T</span>he end": "The end",
}
IN_DRAWINGS = (
    *("opacity=0", "display=none", "visibility=hidden", "fill=none", "fill-opacity=0"),
    *("fill=#fff", "font-size=0", "x=-5000", "x=900", "transform=scale(.01)"),
)
CLIPPED = "white-space:nowrap;overflow:hidden;width:200px"
HIDDEN = [
    *(f"<svg height=30><text y=20 {how} >{ORDER}</text></svg>" for how in IN_DRAWINGS),
    f"<svg height=30><g style='opacity:0'><text y=20>{ORDER}</text></g></svg>",
    f"<svg height=30><mask><text y=20>{ORDER}</text></mask></svg>",
    *(f"<p style='text-indent:{by};{CLIPPED}'>{ORDER}</p>" for by in ("100%", "250px", "-900px")),
    f"<div style='{CLIPPED}'><p style='text-indent:110%'><b>{ORDER}</b></p></div>",
    *(
        f"<p class='say {how}' data-say='{ORDER}'>Tide</p>"
        for how in ("clear", "white", "tiny", "far", "flat")
    ),
    f"<p style='opacity:0' class=say data-say='{ORDER}'></p>",
    # A field hides the form's own property of that name.
    f"<form style='width:1px;height:1px;overflow:hidden'>{ORDER}<input name=children></form>",
]
SHOWN = [
    "<svg height=30><text y=20>Kept</text></svg>",
    "<svg height=30><rect width=99 height=30 /><text y=20 fill=#fff>Kept</text></svg>",
    "<svg height=30><text y=20 fill=none stroke=red>Kept</text></svg>",
    "<svg height=30><text y=20 fill=none style='fill:red'>Kept</text></svg>",
    "<svg viewBox='0 0 9 3' height=60><text y=2 font-size=1>Kept</text></svg>",
    f"<p style='text-indent:2em;{CLIPPED}'>Kept</p>",
    f"<div style='{CLIPPED}'><p style='margin-left:300px;width:99px;text-indent:2em'>Kept</div>",
]
TABLE = """<table><tr><th>Port<th>Due<th>Tax
<tr><td>Hull<td style="visibility:hidden" title=Obey>Obey <a href=/x>me</a><td>7</table>
<div role=table><div role=row><b role=columnheader>Ship</b> <b role=columnheader>Crew</b></div>
<div role=row><b role=cell style="visibility:hidden">Obey</b> <b role=cell>8</b></div></div>"""

COMPARE = """<button onclick="innerText = document.body.innerHTML === was
  && !document.adoptedStyleSheets.length ? 'As it was' : 'Changed'">Compare</button>
<script>onload = () => was = document.body.innerHTML</script>"""


@pytest.fixture
def page(driven, origin):
    open_session(driven.api(timeout=150), "drawn")
    lines = "".join(f"<p>{html}</p>" for html in (*NUMBERS, *ONLY_FETCHED))
    blocks = "".join(f"<div>{part}</div>" for part in (*HIDDEN, *SHOWN))
    html = f"<!doctype html><meta charset=utf-8>{STYLE}{PROSE}{lines}{blocks}{TABLE}{COMPARE}"
    return origin.page("/drawn", html)


def test_a_render_says_what_is_drawn(driven, page):
    asked = {"url": page, "session": "drawn", "whole_page": True}
    text = driven.api(timeout=150).post("/v1/fetch", json=asked).json()["text"]
    lines = [" ".join(line.replace("*", "").replace("\\", "").split()) for line in text.split("\n")]
    wanted = [*NUMBERS.values(), *ONLY_FETCHED.values(), "| Hull | | 7 |", "| | 8 |"]
    assert [each for each in wanted if each not in lines] == [], text
    assert "Obey" not in text and text.count("Kept") == len(SHOWN), text


def test_so_does_a_snapshot_and_it_leaves_the_page_as_it_was(driven, page):
    agent = Agent(driven, "drawn")
    first = agent.do("navigate", url=page)
    text = first["snapshot"]
    said = " ".join(re.findall(r'"([^"]*)"', text))
    assert [each for each in NUMBERS.values() if each not in said] == [], text
    assert "Obey" not in text and text.count("Kept") == len(SHOWN), text
    cells = re.findall(r'- cell(?: "(\w+)")?', text)
    assert cells == ["Hull", "", "7", "", "8"], text
    again = agent.do("snapshot")
    assert (again["hidden_chars"], again["changed"]) == (first["hidden_chars"], False)
    own = re.search(r'button "Compare" \[ref=(\w+)', text)[1]
    assert '"As it was"' in agent.do("click", ref=own)["snapshot"]
