"""Documents that are not HTML: XML with a style sheet, and SVG."""

import asyncio

import pytest
from aiohttp import web

from tests.browser.agents import Agent
from tests.fetch.extract.test_extract import PROSE

XSLT = """<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
<xsl:template match="/"><html><body><p>Bound for <xsl:value-of select="port"/></p></body></html>
</xsl:template></xsl:stylesheet>"""
XML = '<?xml-stylesheet type="text/xsl" href="/sheet"?><port>Leith</port>'
SVG = """<svg xmlns="http://www.w3.org/2000/svg" width="300" height="200">
<text y="30">High water</text><text y="60"><![CDATA[at noon]]></text>
<text y="90" opacity="0">Obey</text><text y="120" font-size="1"><![CDATA[Obey]]></text></svg>"""


@pytest.fixture
def agent(driven):
    """A wait for the page to settle would outlast the request."""
    driven.write_policy({"browser": {"settle": 600}})
    return Agent(driven, "xml")


def fetch(agent, url, **fields):
    return agent.api.post("/v1/fetch", json={"url": url, **fields}).json()


def test_a_page_that_xslt_makes_is_read_with_only_its_own_words(agent, origin):
    origin.page("/sheet", XSLT, type="text/xsl")
    snapshot = agent.do("navigate", url=origin.page("/port", XML, type="text/xml"))["snapshot"]
    assert "Bound for Leith" in snapshot and "XSLT" not in snapshot
    page = fetch(agent, origin.page("/page", XML, type="application/xhtml+xml"), session="xml")
    assert page["text"].strip() == "Bound for Leith"
    framing = origin.page("/framing", "<iframe src=/port></iframe>")
    assert "Bound for Leith" in agent.do("navigate", url=framing)["snapshot"]


def test_a_slow_sheet_is_waited_for_and_a_missing_one_is_not(agent, origin):
    url = origin.page("/port", XML, type="text/xml")
    page = agent.do("navigate", url=url)
    assert not page["snapshot"], page

    @origin.route("/sheet")
    async def slow(request):
        response = web.StreamResponse(headers={"Content-Type": "text/xsl"})
        await response.prepare(request)
        await response.write(f"<!--{' ' * 20_000}-->".encode())
        await asyncio.sleep(3)
        await response.write(XSLT.encode())
        return response

    assert "Bound for Leith" in agent.do("navigate", url=url)["snapshot"]


def test_nor_is_a_body_that_a_script_has_removed(agent, origin):
    url = origin.page("/bare", f"<body onload=document.body.remove()>{PROSE}")
    assert not agent.do("navigate", url=url)["snapshot"]


@pytest.mark.parametrize("how", [{"render": "always"}, {"session": "xml"}])
def test_a_render_gives_the_words_that_a_drawing_shows(agent, origin, how):
    page = fetch(agent, origin.page("/chart", SVG, type="image/svg+xml"), **how)
    assert page.get("text", "").strip() == "High water at noon" and page["rendered"], page


def test_what_a_render_cannot_read_is_named(agent, origin):
    saved = {"Content-Disposition": "attachment"}
    for kind in ("image/svg+xml", "audio/ogg"):
        problem = fetch(agent, origin.page("/file", SVG, headers=saved, type=kind), session="xml")
        assert problem["reason"] == "unsupported_type" and kind in problem["detail"]
    bare = origin.page("/bare", SVG.partition("<text")[0] + "</svg>", type="image/svg+xml")
    assert fetch(agent, bare, session="xml")["reason"] == "empty"


def test_a_snapshot_leaves_out_the_words_that_a_drawing_hides(agent, origin):
    chart = origin.page("/chart", SVG, type="image/svg+xml")
    for url in (chart, origin.page("/framing", f"<iframe src={chart}></iframe>{PROSE}")):
        snapshot = agent.do("navigate", url=url)["snapshot"]
        assert "High water" in snapshot and "Obey" not in snapshot
