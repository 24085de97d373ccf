"""Making pages, and judging them both ways."""

import asyncio

import pytest

from gateway.policy.schema.walls import Walls
from gateway.walls.classifier import Classifier
from gateway.walls.sample import Sample, verdict_on_whole
from gateway.walls.signatures import Head

CLASSIFIER = Classifier()
PARAGRAPH = (
    "<p>The river rose through the night, and by morning the lower meadows had become a lake on "
    "which the gulls rode in rows, while the cattle stood together on the only dry knoll.</p>"
)
ARTICLE = "<title>The flood</title><h1>The spring flood</h1>" + PARAGRAPH * 600
MENU = "<nav>" + "".join(f'<a href="/{n}">Department number {n}</a>' for n in range(150)) + "</nav>"
WALL = (
    "<title>Just a moment...</title><h1>shop.test</h1><p>Enable JavaScript and cookies to "
    "continue</p><script>window._cf_chl_opt = {cType: 'managed'}</script>"
)


def page(title, body):
    return f"<!doctype html><html><head><title>{title}</title></head><body>{body}</body></html>"


def each_page(not_content, content):
    """Runs a test on each named page. `not_content` has them by their outcome."""
    cases = [
        pytest.param(html, outcome, id=f"{outcome}-{name}")
        for outcome, pages in (*not_content.items(), ("ok", content))
        for name, html in pages.items()
    ]
    return pytest.mark.parametrize(("html", "outcome"), cases)


def head(status=200, headers=None, host="shop.test"):
    return Head(status, {"content-type": "text/html; charset=utf-8", **(headers or {})}, host)


def judge(html, status=200, headers=None, classifier=CLASSIFIER, host="shop.test"):
    """The verdict on the whole page, which the two quicker ways must reach too."""
    reply = head(status, headers, host)
    verdict = classifier.of_page(reply, html)
    sample = Sample(classifier, reply, Walls().hold_size)
    for piece in (html.encode(), b""):
        if sample.wants_more:
            asyncio.run(sample.add(piece))
    assert sample.verdict().outcome == verdict.outcome
    assert verdict_on_whole(classifier, reply, html).outcome == verdict.outcome
    return verdict
