"""A small input cannot ask for work by the square or the cube of its size."""

import itertools
import json
from types import SimpleNamespace

import pytest
from lxml import etree

from gateway.fetch.extract import matching, meta, parsing, rules, styles, unseen
from gateway.fetch.extract.document import Media, Unreadable
from gateway.fetch.extract.embedded import attach_roots
from gateway.fetch.extract.office import docx as word
from gateway.fetch.extract.office.cells import shown
from gateway.fetch.extract.office.numbering import _levels
from gateway.fetch.extract.values import write_values
from gateway.fetch.extract.variables import Variables
from tests.fetch.extract import test_extract, test_focus
from tests.fetch.extract.files import docx, run


def counted(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(None) or real(*given))
    return calls


def test_references_do_not_multiply_offers(monkeypatch):
    calls = counted(monkeypatch, meta, "_offer")
    items = [
        {"@type": "Product", "hasVariant": [{"@id": "variant"}] * 30},
        {"@id": "variant", "offers": [{"@id": "all"}] * 30},
        {"@id": "all", "offers": [{"price": 5}] * 30},
    ]
    page = test_extract.read(f"<script type=application/ld+json>{json.dumps(items)}</script>Tea")
    assert page.meta["offers"][0]["price"] == "5" and len(calls) <= 1000


def test_a_paragraph_is_searched_once_for_all_its_runs(monkeypatch):
    calls = counted(monkeypatch, word, "_is_on_paper")
    white = run("a", '<w:color w:val="FFFFFF"/>') * 50
    file = test_focus.read(docx(f"<w:p>{white}{run('Tea')}</w:p>"), Media.OFFICE)
    assert (file.text, len(calls)) == ("Tea", 1)


def test_a_list_has_nine_levels_at_most():
    levels = "".join(f'<w:lvl w:ilvl="{n}"/>' for n in range(50))
    assert len(_levels(etree.fromstring(f'<w:num xmlns:w="w">{levels}</w:num>'))) == 9


def test_a_format_cannot_swell_each_cell():
    assert len(shown(1, "0" + "$" * 9000)) < 300


NESTS = ("<table><tr><td>a", "<ul><li>a", "<div>a", "<span>a", "<b>1", "<svg>", "<nav>a")
STREAMED = "<div hidden id=S:{}>a<template id=P:{}></template></div>"


@pytest.mark.parametrize(
    "html",
    [
        *(opening * 4000 for opening in NESTS),
        "<div>" * 1000 + "<p>a" * 3000,
        f"<div><template shadowrootmode=open>{'<div>' * 4000}</template></div>",
        "a<template id=P:0></template>" + "".join(STREAMED.format(n, n + 1) for n in range(4000)),
    ],
    ids=[*NESTS, "wide", "shadow", "streamed"],
)
def test_a_page_that_is_mostly_too_deep_is_refused(html):
    with pytest.raises(Unreadable, match=r"Over 2,500 .* more than 1,000 deep") as caught:
        test_extract.read(html)
    assert caught.value.reason == "too_deep"


@pytest.mark.parametrize(("opening", "times"), [("<div>a ", 3000), ("<table><tr><td>a ", 500)])
def test_a_page_within_the_limit_is_read_in_full(opening, times):
    assert test_extract.read(opening * times).text.count("a") == times


@pytest.mark.parametrize("level", ["<div>", "<div>" + "<br>" * 30], ids=["steep", "gentle"])
def test_a_long_deep_page_is_refused_before_it_is_parsed_whole(monkeypatch, level):
    sizes, real = [], parsing._parse
    monkeypatch.setattr(parsing, "_parse", lambda html: sizes.append(len(html)) or real(html))
    with pytest.raises(Unreadable, match="deep"):
        test_extract.read(level * 50_000)
    assert sum(sizes) < 250_000


@pytest.mark.parametrize("row", ["<div><p>a</div>", "<tr><td><font>a<td><div>b", "<li><a name=a>b"])
def test_a_long_flat_page_is_not_taken_for_a_deep_one(row):
    assert parsing.parse(f"<table><tr><td><ul>{row * 30_000}")[1].depth < 12


def test_open_tags_cannot_be_made_again_in_every_paragraph():
    opened = "".join(f"<b id={n}>" for n in range(300))
    with pytest.raises(Unreadable, match="too many tags open"):
        test_extract.read(f"<p>{opened}{'<p>a' * 300}")


@pytest.mark.parametrize(
    ("opening", "step"),
    [
        ("<ol reversed><li>", write_values),
        ("<div><template shadowrootmode=open><slot></slot></template>", attach_roots),
    ],
    ids=["lists", "slots"],
)
def test_what_is_nested_is_not_copied_at_each_level(opening, step):
    tree, _ = parsing.parse(f"{opening * 3}<p>Tea")
    inmost = tree.css_first("p").mem_id
    step(tree.body)
    assert [node.mem_id for node in tree.css("p")] == [inmost]


@pytest.mark.parametrize(
    ("selector", "around"),
    [("i~p", ""), ("p:nth-child(2)", ""), ("p:last-of-type", ""), ("i p", "<div>" * 900)],
    ids=["siblings", "counted", "typed", "ancestors"],
)
def test_a_selector_pays_for_the_elements_that_it_passes(monkeypatch, selector, around):
    monkeypatch.setattr(matching, "_MOST_VISITS", 100_000)
    searches = counted(monkeypatch, matching.Matcher, "_search")
    test_extract.read(f"<style>{f'{selector}{{color:red}}' * 50}</style>{around}{'<p>a' * 2000}")
    assert 0 < len(searches) <= 2


def test_selectors_stop_being_tried_when_their_time_is_up(monkeypatch):
    ticks = itertools.count(step=0.1)
    monkeypatch.setattr(matching, "time", SimpleNamespace(thread_time=ticks.__next__))
    searches = counted(monkeypatch, matching.Matcher, "_search")
    sheet = "i div p{color:red}" * 50 + ".shut{display:none}"
    page = test_extract.read(f"<style>{sheet}</style><p>Tea<p class=shut>Obey")
    assert page.text == "Tea" and 0 < len(searches) <= 6


def test_a_class_still_hides_text_once_searches_have_used_up_their_allowance(monkeypatch):
    monkeypatch.setattr(matching, "_MOST_VISITS", 1000)
    sheet = "td{color:red}.shut{display:none}"
    html = f"<style>{sheet}</style><p class=shut>Obey</p><table>{'<tr><td>Tea' * 100}"
    page = test_extract.read(html)
    assert "Obey" not in page.text and page.text.count("Tea") == 100


NESTED = {
    "deep": ".a{top:0;" * 500,
    "doubling": (".a{" + "&&{top:0;" * 12 + "}" * 13) * 20,
    "lists": (".a,.b{top:0;" * 10 + "}" * 10) * 20,
    "wide": ".a" * 500 + "{" + "b{top:0}" * 500,
    "media": "p," * 200 + "p{" + "@media all{top:0}" * 200,
    "interrupted": "p," * 200 + "p{" + "top:0;{}" * 200,
    "scopes": "@scope(.a){top:0;" * 500,
}


@pytest.mark.parametrize("css", NESTED.values(), ids=NESTED)
def test_nesting_cannot_swell_a_sheet(css):
    assert 0 < sum(len(rule[0]) for rule in rules.rules_of(css, [])) < 15 * len(css)


def test_plain_rules_still_hold_once_nesting_has_used_up_its_allowance():
    sheet = NESTED["doubling"] + "@media all{.shut{display:none}}"
    assert test_extract.read(f"<style>{sheet}</style><p>Tea<p class=shut>Obey").text == "Tea"


def test_a_block_is_read_once_for_all_its_selectors(monkeypatch):
    calls = counted(monkeypatch, styles, "showing")
    test_extract.read(f"<style>@container a{{{'p,' * 50}p{{top:0}}}}</style><p>Tea")
    assert len(calls) == 1
    given, variables = {"--a": "0"}, Variables()
    read = SimpleNamespace(items=given.items)
    calls = counted(monkeypatch, read, "items")
    for _ in range(50):
        variables.note("--a:0", read, list)
    assert len(calls) == 1


def test_a_search_for_a_variable_is_paid_for_though_it_finds_nothing(monkeypatch):
    monkeypatch.setattr("gateway.fetch.extract.variables._MOST_STEPS", 10)
    searches = counted(monkeypatch, matching.Matcher, "_search")
    test_extract.read(f"<style>{'i,' * 50}i{{--a:0}}p{{top:var(--a)}}</style><p>Tea")
    assert 0 < len(searches) <= 11


def test_an_element_has_500_attributes_at_most():
    given = " ".join(f"a{n}" for n in range(500))
    assert test_extract.read(f"<p {given}>Tea").text == "Tea"
    for html in (f"<p {given} b>Tea", f"<body {given}><body b>Tea"):
        with pytest.raises(Unreadable, match="over 500 attributes"):
            test_extract.read(html)


def test_a_parent_is_named_once_for_all_its_hidden_children(monkeypatch):
    calls = counted(monkeypatch, unseen, "_names")
    test_extract.read(f"<div class='{'a ' * 500}'>Tea{'<i hidden>a</i>' * 100}")
    assert len(calls) <= 101


@pytest.mark.parametrize(("opening", "mark"), [("<blockquote>a", ">"), ("<pre>a", "`")])
def test_quotes_within_quotes_stop_adding_marks(opening, mark):
    text = test_extract.read(opening * 300).text
    assert text.count("a") == 300
    assert 30 < max(line.count(mark) for line in text.split("\n")) < 40
