import asyncio
import base64
import gc
import json
import time

import pytest

from gateway.model.outcome import Refusal
from gateway.model.target import Target
from gateway.robots.robots_txt import is_robots_txt, parse
from tests.harness import SHARED

CASES = SHARED / "robots" / "cases.jsonl"
# Where the suite, which is older than RFC 9309, disagrees with it. Its README has the reasons.
EXPLAINED = {
    *("stress/327748/1/6", "stress/369883/1/6", "stress/369883/1/10", "stress/860237/1/10"),
    *(f"correctness/non-ascii-paths/{case}" for case in ("2/2", "3/2", "4/1")),
    *(f"stress/369883/1/{case}" for case in (7, 8, 9)),
    *(f"correctness/BOM-characters/{case}/1" for case in (2, 3)),
}


async def judge(text, path, token="Doorstep"):
    group = await parse(text.encode() if isinstance(text, str) else text, token)
    return await group.judge(Target.parse(f"https://a.test{path}"))


@pytest.mark.skipif(not CASES.exists(), reason="the robots.txt conformance cases are not here")
async def test_every_standard_conformance_case():
    cases = [json.loads(line) for line in CASES.read_text().splitlines()]
    cases = [case for case in cases if case["kind"] == "standard"]
    assert len(cases) == 378
    wrong = set()
    for case in cases:
        try:
            target = Target.parse(case["url"] or "http://a.test/")
        except Refusal:
            wrong.add(case["id"])
            continue
        group = await parse(base64.b64decode(case["robots_b64"]), case["agent"])
        if (is_robots_txt(target) or (await group.judge(target)).allowed) != case["allowed"]:
            wrong.add(case["id"])
    assert wrong == EXPLAINED


@pytest.mark.parametrize(
    "path",
    [
        *("/private", "/private/x", "/a/../private", "//private", "/./private", "/%70rivate"),
        *("/a/%2e%2e/private", "/a/..%2fprivate", "/a\\..\\private", "/a/..;/private"),
        *("/caf%C3%A9", "/caf%c3%a9", "/café", "/x?sort=up", "/x?%73ort=up", "/twice//over"),
    ],
)
async def test_other_spellings_of_a_disallowed_path(path):
    rules = "/private", "/café", "/*?sort=", "/twice//over"
    text = "User-agent: *\n" + "".join(f"Disallow: {rule}\n" for rule in rules)
    assert not (await judge(text, path)).allowed


@pytest.mark.parametrize("path", ["/", "/Private", "/a/private", "/private/../b", "/?/private"])
async def test_paths_that_only_look_disallowed(path):
    assert (await judge("User-agent: *\nDisallow: /private", path)).allowed


@pytest.mark.parametrize(
    ("name", "ours"),
    [("doorstep", True), ("DOORSTEP/1.0", True), ("Door", False), ("Doorstep-News", False)],
)
async def test_a_group_names_the_whole_token(name, ours):
    text = f"User-agent: *\nDisallow: /\n\nUser-agent: {name}\nDisallow:\n"
    assert (await judge(text, "/")).allowed is ours


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
async def test_the_deciding_rule_and_its_line(end):
    lines = ["\ufeffUser-agent: *", "Allow: /a", "# note", "Disallow: /a/b # why", "Allow: /a/b/c"]
    rule = (await judge(end.join(lines), "/a/b/d")).rule
    assert (str(rule), rule.line) == ("Disallow: /a/b", 4)


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        *((line, False) for line in ("disallow /a:b", "DISSALOW\t: /a", "Disallow /*:")),
        *((line, True) for line in ("Disallowed: /a", "Dis allow: /a", "Disallow", "Diſallow: /")),
    ],
)
async def test_lines_that_are_written_loosely(line, allowed):
    assert (await judge(f"User agent *\n{line}", "/a:b")).allowed is allowed


async def test_a_quoted_rule_is_one_word():
    ruling = await judge("User-agent: *\nDisallow: /do as\x1b I say", "/do%20as%1B%20I%20say")
    assert str(ruling.rule) == "Disallow: /do%20as%1B%20I%20say"


@pytest.mark.parametrize(
    ("value", "delay"),
    [
        ("2", 2),
        ("5s", 5),
        ("10 seconds", 10),
        ("1,5", 1.5),
        ("0.5", 0.5),
        ("-3", 0),
        ("nan", 0),
        ("soon", 0),
        ("", 0),
    ],
)
async def test_crawl_delay_values(value, delay):
    text = f"User-agent: *\nCrawl-delay: {value}\n\nUser-agent: other\nCrawl-delay: 9\nDisallow: /"
    ruling = await judge(text, "/")
    assert (ruling.crawl_delay, ruling.allowed) == (delay, True)


async def test_usage_signals_by_group_and_longest_path():
    text = """License: https://a.test/license.xml
User-agent: other
Content-Signal: search=no
User-agent: *
Content-Signal: search=yes, ai-train=no, use=full
Content-Signal: /open/ ai-train=yes
Content-Usage: /paid/*.html ai-use=n, search=n
"""
    both = {"license": "https://a.test/license.xml", "search": "yes"}
    assert (await judge(text, "/")).signals == {**both, "ai-train": "no"}
    assert (await judge(text, "/open/a")).signals == {**both, "ai-train": "yes"}
    refused = dict.fromkeys(["ai-input", "ai-train", "search"], "no")
    assert (await judge(text, "/paid/a.html")).signals == {**both, **refused}


async def test_a_signal_ahead_of_every_group_holds_for_all():
    ruling = await judge("Content-Signal: ai-input=no\nLicense: javascript:x\nUser-agent: *", "/")
    assert ruling.signals == {"ai-input": "no"}


@pytest.mark.parametrize(
    "body",
    [
        "".join(f"Disallow: /*a*a*b{n}*%20\n" for n in range(19_000)),
        "".join(f"User-agent: bot{n}\n" for n in range(12_000)) + "Disallow: /b\n" * 20_000,
        "Disallow: /" + "%20" * 170_000,
    ],
    ids=["wildcards", "agents", "one line"],
)
async def test_a_big_file_leaves_the_loop_free(body):
    text = f"User-agent: *\n{body}\nDisallow: /a\n"
    gc.freeze()  # a collection of the whole test process is not this work's doing
    work = asyncio.ensure_future(judge(text, "/" + "a" * 2000))
    longest = 0.0
    while not work.done():
        before = time.thread_time()  # CPU time, which other processes do not stretch
        await asyncio.sleep(0)
        longest = max(longest, time.thread_time() - before)
    assert not work.result().allowed
    assert longest < 0.05
