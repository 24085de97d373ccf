"""Fetch's text beside what Chromium shows, offline and with scripts off.

    python benchmarks/faithful.py FOLDER... [--every N] [--list]

Each FOLDER has a `cases.jsonl` of saved pages, of which those labelled `ok` are read. The main
content is a page's `<main>`, or else its longest `<article>`; other pages are compared whole.
Each sentence and number on one side only is put down to a cause, and `--list` prints them.
"""

import argparse
import gzip
import json
import logging
import re
import shutil
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from playwright.sync_api import Error, Page, Playwright, sync_playwright

from gateway.fetch.extract.document import Job, Media, Unreadable, media_of
from gateway.fetch.extract.formats import extract
from gateway.net.codings import decode_html

URL = "https://saved.invalid/"
OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
]
# Each line that Chromium lays out, with where it lies. This shares no code with the gateway.
SHOWN = """() => {
  const longest = (all) => [...document.querySelectorAll(all)].filter((e) => e.checkVisibility())
    .sort((a, b) => b.innerText.length - a.innerText.length).find((e) => e.innerText.length > 500);
  const main = longest("main, [role=main]") ?? longest("article");
  const lines = (all) => [...document.querySelectorAll(all)]
    .map((e) => e.innerText ?? "").join("\\n");
  const unseen = [...document.querySelectorAll("body *")].filter((e) => {
    const css = getComputedStyle(e), box = e.getBoundingClientRect();
    return e.checkVisibility() && (css.opacity < 0.06 || box.right < 0 || box.bottom < 0
      || (css.overflow !== "visible" && Math.min(box.width, box.height) <= 1)
      || (!e.children.length && parseFloat(css.fontSize) < 4)
      || css.clip.startsWith("rect(") || parseFloat(css.textIndent) < -900);
  });
  return {
    main: Boolean(main), text: (main ?? document.body)?.innerText ?? "",
    blank: !document.body?.checkVisibility(),
    page: document.body?.innerText ?? "",
    "laid out, but clipped, clear or off the page": unseen.map((e) => e.innerText).join("\\n"),
    "long label for screen readers": lines(".sr-only, .visually-hidden, .screen-reader-text"),
    "notice for browsers without scripts": lines("noscript"),
    "formula, given as TeX": lines("math, .katex, mjx-container"),
    "menu, form, dialog, header or footer": lines(
      "nav, form, dialog, header, footer, aside, button, select, [role=navigation], [role=dialog]"),
    link: lines("a"),
    fields: [...document.querySelectorAll("input, option")]
      .map((e) => e.label ?? e.value).join("\\n"),
    markup: document.documentElement.textContent,
    labels: [...document.querySelectorAll("[alt], [aria-label], [title]")].flatMap((e) =>
      ["alt", "aria-label", "title"].map((name) => e.getAttribute(name) ?? "")).join("\\n"),
  };
}"""
NEVER_GIVEN = (
    "laid out, but clipped, clear or off the page",
    "long label for screen readers",
    "notice for browsers without scripts",
    "formula, given as TeX",
)
Saved = tuple[str, str, bytes]  # a page's file, content type and body
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def sentences(text: str) -> set[str]:
    parts = re.split(r"[\n\t]|(?<=[.!?。])\s|(?<=。)", text)
    return {part.strip() for part in parts if len(letters(part).encode()) >= 20}


def in_pieces(key: str, text: str, most: int = 4) -> bool:
    """Whether `text` has all of `key`, in at most so many runs."""
    size = bisect_left(range(1, len(key) + 1), True, key=lambda n: key[:n] not in text)
    return size == len(key) or (most > 1 and in_pieces(key[size:], text, most - 1))


def is_joined(number: str, numbers: set[str]) -> bool:
    ends = {0}
    for end in range(1, len(number) + 1):
        if any(number[start:end] in numbers for start in ends):
            ends.add(end)
    return len(number) in ends


def differences(shown: dict[str, Any], text: str, whole: str) -> Iterator[tuple[str, str, str]]:
    """Each sentence or number: its kind, what became of it, and itself."""
    known = {name: letters(said) for name, said in shown.items() if isinstance(said, str)}
    ours, all_ours = letters(text), letters(whole)

    def cause(piece: str, in_whole: bool) -> str:
        names = ("menu, form, dialog, header or footer", "link") if in_whole else NEVER_GIVEN
        other = "block beside the article" if in_whole else "UNEXPLAINED"
        where = "only in whole_page" if in_whole else "left out"
        return f"{where}: {next((name for name in names if piece in known[name]), other)}"

    for sentence in sentences(shown["text"]):
        key = letters(sentence)
        if key in ours:
            yield "sentence", "same", sentence
        elif key not in all_ours and "UNEX" in cause(key, False) and in_pieces(key, all_ours):
            yield "sentence", "same, but parted by a label", sentence
        else:
            yield "sentence", cause(key, key in all_ours), sentence
    numbers, all_numbers = set(NUMBER.findall(text)), set(NUMBER.findall(whole))
    for number in set(NUMBER.findall(shown["text"])):
        key = letters(number)
        if number in numbers:
            yield "number", "same", number
        elif number not in all_numbers and is_joined(number, all_numbers):
            yield "number", "parted where Chromium's text runs several together", number
        else:
            yield "number", cause(key, number in all_numbers), number
    marks = r"(?m)\[[^\n]* not included: [^\n]*\]|\[Only in whole_page: .*|^\s*\d+\. "
    plain = re.sub(marks, "", text)  # and list numbers
    theirs = set(NUMBER.findall(shown["page"]))
    added = [("number", each) for each in set(NUMBER.findall(plain)) - theirs]
    added += [("sentence", each) for each in sentences(plain) if letters(each) not in known["page"]]
    for kind, piece in added:
        if letters(piece) in known["page"]:
            why = "part of a number that Chromium's text runs together"
        elif letters(piece) in known["labels"]:
            why = "label of a picture or icon"
        elif letters(re.sub(r"\((?:selected|disabled)\)", "", piece)) in known["fields"]:
            why = "a field's value, or a menu's options"
        elif letters(piece) in known["markup"]:
            why = "folded, or waiting for a script"
        elif in_pieces(letters(piece), known["markup"] + known["labels"]) or all(
            letters(w) in known["markup"] or letters(w) in known["labels"] for w in piece.split()
        ):
            why = "line that joins text and labels"
        else:
            why = "UNEXPLAINED"
        yield kind, f"added: {why}", piece


def saved_pages(folders: list[Path]) -> Iterator[Saved]:
    for folder in folders:
        for case in map(json.loads, (folder / "cases.jsonl").read_text().splitlines()):
            kind = case["headers"].get("content-type", "")
            if case["label"] == "ok" and media_of(kind) is Media.HTML:
                file = folder / case["file"]
                yield str(file), kind, gzip.decompress(file.read_bytes())


def offline_page(playwright: Playwright, *, scripts: bool = False) -> Page:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
    page = browser.new_page(java_script_enabled=scripts, offline=True, service_workers="block")
    page.route("**/*", lambda route: route.abort())
    return page


def in_chromium(pages: list[Saved]) -> Iterator[tuple[Saved, dict[str, Any]]]:
    """Each page with what Chromium shows of it. One that Chromium fails on is only reported."""
    with sync_playwright() as playwright:
        page = offline_page(playwright)
        for saved in pages:
            name, kind, body = saved
            html = re.sub(r"(?i)http-equiv\s*=\s*.?refresh", "", decode_html(body, kind))
            try:
                page.set_content(html, wait_until="domcontentloaded", timeout=60_000)
                yield saved, page.evaluate(SHOWN)
            except Error as error:
                print(f"{name} failed in Chromium: {error.message.splitlines()[0]}")
                if browser := page.context.browser:
                    browser.close()
                page = offline_page(playwright)


def main(folders: list[Path], every: int, listed: bool) -> None:
    logging.disable()
    counts: Counter[tuple[str, str]] = Counter()
    seconds = []
    for (name, kind, body), shown in in_chromium(list(saved_pages(folders))[::every]):
        if shown["blank"]:  # until its scripts run, so there is nothing to compare with
            continue
        job = Job(Media.HTML, kind, URL, "text")
        try:
            began = time.process_time()
            text = extract(job, body).text
            seconds.append(time.process_time() - began)
            whole = extract(replace(job, whole_page=True), body).text
        except Unreadable as error:
            print(f"{name} was refused: {error.reason}")
            continue
        for unit, fate, piece in differences(shown, text if shown["main"] else whole, whole):
            counts[fate, unit] += 1
            if listed and fate != "same":
                print(f"{name}\t{unit}\t{fate}\t{piece[:200]}")
    middle = median(seconds) * 1000
    print("| What became of it | Sentences | Numbers |\n| --- | --- | --- |")
    for fate in sorted({fate for fate, _ in counts}, reverse=True):
        print(f"| {fate} | {counts[fate, 'sentence']} | {counts[fate, 'number']} |")
    print(f"{len(seconds)} pages. CPU: median {middle:.0f} ms, all {sum(seconds):.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--list", action="store_true")
    asked = parser.parse_args()
    main(asked.folders, asked.every, asked.list)
