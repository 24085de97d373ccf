"""Long texts that are cut off at a demand, and long whole ones that only carry one."""

import asyncio

import pytest

from gateway.walls.sample import Sample
from tests.walls.pages import CLASSIFIER, MENU, PARAGRAPH, each_page, head, judge, page

HEADING = "<h1>The spring flood</h1>"
CUT, OPEN = PARAGRAPH.replace("knoll.", "kno…"), PARAGRAPH.replace(" knoll.", "")
DEMAND = "<p>Subscribe to continue reading.</p>"
GATE = f'<div class="paywall">{DEMAND}</div>'
BYLINE = "<p>By Ann Lee</p><p><a>Share</a></p>"
COUNT = '<script type="application/ld+json">{"wordCount": 9000}</script>'
LOCKED = '<script type="application/ld+json">{"isAccessibleForFree": false}</script>'
SUMMARY = "Gulls came inland in their thousands this week, and the farmers along the river say…"
LINKS = f"<a>{PARAGRAPH}</a>" * 40
SIGN_IN = '<p>Sign in to continue</p><form><input name="who"><input type="password"></form>'


def article(ending, paragraphs=60):
    return page("The spring flood", MENU + HEADING + PARAGRAPH * paragraphs + ending)


def sampled(body, headers=None):
    sample = Sample(CLASSIFIER, head(headers=headers), 2**21)
    for piece in (body, b""):
        asyncio.run(sample.add(piece))
    return sample


NOT_CONTENT = {
    "paywall": {
        "it trails off": article(CUT + GATE),
        "a little past a plain start": article(CUT + DEMAND, 27),
        "past all that is searched for notices": article(CUT + GATE, 500),
        "at a meter": article(CUT + "<p>You have reached your limit of free articles.</p>"),
        "it trails off beneath a link": article("<p><a>Share</a></p>" + CUT + GATE),
        "dots on a line of their own": article("<p>[…]</p>" + GATE),
        "it stops in a sentence": article(OPEN + GATE),
        "it counts what is left": article("<p>1,200 words remaining</p>" + GATE),
        "or its share": article("<p>Il vous reste 61.5% de cet article à lire.</p>" + LOCKED),
        "it declares more words": article(GATE + COUNT),
        "a demand for its next paragraph": article(DEMAND),
        "a demand with a link in it": article("<p><a>Subscribe</a> to read the rest.</p>"),
        "before many comments": article(CUT + GATE + BYLINE * 4 + PARAGRAPH * 30),
        "all in a named element": article(f'<div id="paywall">{PARAGRAPH * 9}{CUT}{DEMAND}</div>'),
    },
    "login": {
        "an account for the rest": article("<p><a>Sign in to continue reading</a></p>"),
        "a form after many links": page("Kettle", LINKS + SIGN_IN),
    },
}
CONTENT = {
    "a ready paywall": article(GATE),
    "a ready paywall, not free": article(DEMAND + LOCKED),
    "a demand beneath its byline": article(BYLINE + DEMAND),
    "a button of dots": article("<button>…</button>" + GATE),
    "a hidden demand": article(f"{CUT}<div hidden>{DEMAND}</div>"),
    "a ready meter": article("<p>You have reached your limit of free articles.</p>"),
    "a newsletter": article(CUT + "<p>Subscribe to our newsletter</p>"),
    "an appeal": article(CUT + "<p>Become a member, and keep our journalism free for all.</p>"),
    "comments for subscribers": article("<p>Comments are limited to subscribers only.</p>"),
    "another story's summary": article(f"<h3><a>Gulls</a></h3><p>{SUMMARY}</p>{GATE}"),
    "a list of summaries": article(f"<h3>Gulls</h3><p>{SUMMARY}</p>" * 3 + GATE),
    "a credit with no full stop": article(PARAGRAPH.replace("knoll.", "knoll. Ann Lee") + GATE),
    "it goes on after its gate": article(CUT + GATE + PARAGRAPH * 30),
    "the paid part, sent along": article(f'{CUT}{DEMAND}<div id="paywall">{PARAGRAPH * 9}</div>'),
}


@each_page(NOT_CONTENT, CONTENT)
def test_a_long_text_is_withheld_only_if_it_is_cut(html, outcome):
    assert judge(html).outcome == outcome


def test_a_demand_in_the_character_set_that_the_page_names():
    html = '<meta charset="koi8-r">' + article("<p>Оформите подписку, чтобы читать дальше</p>")
    sample = sampled(html.encode("koi8-r"), {"content-type": "text/html"})
    assert sample.verdict().outcome == "paywall"


@pytest.mark.parametrize(
    ("ending", "quick"),
    [
        ("", True),
        (PARAGRAPH * 300, False),
        ("<!---->" * 5000, False),
        (f"<p>{'river ' * 80}</p>" * 150, True),
        (f"<p>{'&#1088; ' * 80}</p>" * 150, False),
    ],
    ids=["little", "much text", "many tags", "paragraphs too long to search", "escaped ones"],
)
def test_a_heavy_rest_is_left_to_a_thread(ending, quick):
    sample = sampled(article(ending).encode())
    assert bool(sample.quick_verdict()) == quick
    assert sample.is_clear()


def test_a_book_is_not_read_to_its_end():
    assert sampled(article(CUT + GATE, 3000).encode()).is_clear()
