import time
import timeit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.walls.page import read_page
from gateway.walls.phrases import expand, needle, normal
from gateway.walls.prescan import Prescan
from tests.walls.pages import CLASSIFIER, head, judge

HOSTILE = [
    *("<", "<a", "<a ", '<a b="', "<a b= ", "<div>", "<b><p>", "</x>", "<!--", "<!", ">", "> "),
    *("<script>", "<script></script>", "<svg><title>", "<h1>", "<h1>404</h1>", "<img ", "a."),
    *(
        "<main></main>",
        "<h1>a</h1><p class=paywall>subscribe",
        "<h2>page not found",
        "<body class=",
        '<meta a="b"',
        "<path>",
        "<p>sorry, page was removed",
        "<p>subscribe read on",
        'class="skeleton ',
        '404 canonical" href="',
    ),
    *("&#1", "&", "“", "' ", "<p>access denied ", "<p>loading", '<i class="', "\ufdfa", " "),
]


def cost(html):
    """With the collector off, since one pass over the test run's objects takes half a second."""
    return timeit.timeit(lambda: judge(html), timer=time.process_time, number=1)


@pytest.mark.parametrize("unit", HOSTILE)
def test_hostile_markup_takes_linear_time(unit):
    small, large = (cost(unit * (size // len(unit))) for size in (5000, 100_000))
    # Twenty times the input: four hundred times the work, were it quadratic.
    assert large < 80 * small + 0.1


PARTS = [*HOSTILE, "</a>", "<nav>", "<input type=password>", "é", "&#" + "9" * 5000, "\ud800", "\0"]


@settings(max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PARTS) | st.text(max_size=5), max_size=30).map("".join))
def test_any_text_gets_a_verdict_that_fits_a_header(html):
    assert CLASSIFIER.of_page(head(), html).reason.isascii()


def test_a_lone_surrogate_in_a_tag():
    assert CLASSIFIER.of_page(head(), "<a\ud800").outcome == "ok"


@pytest.mark.parametrize("unit", [b"<", b">", b"<a>", b"<script></"])
def test_the_quick_look_gives_up_on_a_flood_of_tags(unit, monkeypatch):
    glance, scanned = Prescan(None), []
    scan = glance._skim.scan
    monkeypatch.setattr(glance._skim, "scan", lambda: (scanned.append(len(glance.body)), scan()))
    for _ in range(128):
        assert not glance.add(unit * (8192 // len(unit)))
    assert max(scanned) < 300_000


def test_the_rest_of_a_tag_is_not_taken_for_prose():
    tag = b'<div class="[&>svg]:block ' + b"wide tall " * 20 + b'">'
    assert not Prescan(None).add(tag * 100 + b"<p>")


def test_a_huge_page_is_not_read_on_or_taken_for_an_empty_one():
    html = "<script></script>" + "<div>" * 60_000 + "<p>Text at last</p>"
    assert not read_page(html).whole
    assert CLASSIFIER.of_page(head(), html).outcome == "ok"


def test_text_is_read_as_a_browser_shows_it():
    page = read_page(
        "<TITLE>A &amp; B</TITLE><svg><title>icon</title></svg><p data-x='a>b'>Ac<b>cess</b><br>"
        "de&shy;nied<p>1 < 2<script>'<p>no</p>'</SCRIPT><p>a <span hidden>no</span><a>link</a>"
    )
    assert page.title == "A & B"
    assert [(block.text, block.size) for block in page.blocks] == [
        ("Access de\xadnied", 14),
        ("1 < 2", 5),
        ("a link", 1),
    ]


def test_phrases_match_whole_words_in_any_spelling():
    assert list(expand("a (b|) c; d")) == ["a b c", "a c", "d"]
    assert normal("You’re  BLOQUÉ, can't enter!") == " you are bloque cannot enter "
    assert needle("robot") not in normal("robotics")
    assert needle("robot*") in normal("robotics")
    assert needle("验证") in normal("请验证一下")
