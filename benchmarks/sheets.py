"""What reading linked style sheets changes in fetch's text, judged by Chromium with scripts on.

    python -m benchmarks.sheets CLONES [--half tune|test] [--keep FILE] [--list]

`sheets_pages.csv` names real pages that were saved with their sheets and scripts. CLONES has each
repository's git directory as `OWNER+NAME/repo`. A real gateway fetches each page from loopback,
with `fetch.style_sheets` off and on. Chromium scrolls it offline, and then points at and clicks
everything. `--keep` saves what Chromium showed for the next run, and `--list` prints each change.
"""

import argparse
import csv
import json
import mimetypes
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from aiohttp import web
from playwright.sync_api import Error, Route, sync_playwright

from benchmarks.faithful import letters, offline_page, sentences
from tests.harness.gateway import Gateway
from tests.harness.origin import Origin, SiteCA

SEEN, UNFOLDED, HIDDEN = FATES = ("seen", "unfolded", "hidden")
Shown = dict[str, list[str]]  # a page's texts, by their fate
# This shares no code with the gateway. Colours are not judged, so text of any colour is seen.
VISIT = """async () => {
  const pause = (ms) => new Promise((done) => setTimeout(done, ms)), fates = new Map();
  const waiting = new Map();
  const collect = () => {
    const walk = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (let node; node = walk.nextNode();) {
      const said = node.data.replace(/\\s+/g, " ").trim();
      if (said.length > 3 && !node.parentElement.closest("script, style, noscript, option")) {
        if (!fates.has(said)) fates.set(said, "hidden");
        if (fates.get(said) !== "seen") waiting.set(node, said);
      }
    }
  };
  const judge = (node) => {
    let at = node.parentElement, fate = "seen";
    if (!at?.checkVisibility({opacityProperty: true, visibilityProperty: true})) return "hidden";
    const range = new Range();
    range.selectNode(node);
    const box = range.getBoundingClientRect();
    const right = box.right + scrollX;
    if (box.height < 4 || right < -3000 || box.bottom + scrollY < -900) return "hidden";
    if (right <= 0 || box.left >= innerWidth) fate = "unfolded";  // a slide or drawer
    for (; at && at !== document.body; at = at.parentElement) {
      const css = getComputedStyle(at), size = Math.min(at.offsetWidth, at.offsetHeight);
      if (css.overflow !== "visible" && css.display !== "inline" && size <= 1) return "hidden";
      if (/^rect\\([01]px, [01]px/.test(css.clip) && css.position === "absolute") return "hidden";
    }
    return fate;
  };
  const look = (best) => {
    for (const [node, said] of waiting) {
      const fate = fates.get(said) === "seen" ? "seen" : judge(node);
      if (fate !== "hidden" && fates.get(said) !== "seen") fates.set(said, best ?? fate);
      if (fate === "seen") waiting.delete(node);
    }
  };
  const add = (css) => document.head.append(Object.assign(
    document.createElement("style"), {textContent: css}));
  add("*{transition-duration:1ms!important;transition-delay:0s!important;scroll-behavior:auto"
    + "!important;animation-duration:1ms!important;animation-delay:0s!important}");
  if (window.jQuery?.fx) jQuery.fx.off = true;
  await pause(1500);
  collect();
  for (let top = 0; top < Math.min(document.documentElement.scrollHeight, 25000); top += 500) {
    scrollTo(0, top);
    await pause(120);
    look();
  }
  await pause(500);
  collect();
  look();
  window.navigation?.addEventListener("navigate", (event) => {
    if (!event.hashChange) event.preventDefault();
  });
  window.open = window.print = history.back = history.go = () => null;
  const ends = Date.now() + 8000;
  const controls = [...document.querySelectorAll("body *")].filter((each) => {
    const link = each.closest("a[href]")?.getAttribute("href");
    if (link && !/#|^javascript:/.test(link)) return false;
    const points = (element) => getComputedStyle(element).cursor === "pointer";
    return each.matches("a, button, summary, label, [onclick], [role=tab], [role=button]")
      || (points(each) && !points(each.parentElement));
  });
  for (const control of [...controls, ...controls.filter((each) => !each.checkVisibility())]) {
    if (Date.now() > ends || !control.checkVisibility()) continue;
    control.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true}));
    await pause(30);
    look("unfolded");
  }
  const pointed = (rules) => [...rules].forEach((rule) => {
    if (/:(hover|focus)/.test(rule.selectorText ?? "")) {
      rule.selectorText = rule.selectorText.replace(/:(hover|focus(-\\w+)?)/g, ":not(._)");
    }
    pointed(rule.cssRules ?? rule.styleSheet?.cssRules ?? []);
  });
  for (const sheet of document.styleSheets) try { pointed(sheet.cssRules); } catch {}
  for (const each of document.querySelectorAll("li")) {
    each.dispatchEvent(new MouseEvent("mouseover", {bubbles: true}));
  }
  await pause(400);
  look("unfolded");
  const shown = {seen: [], unfolded: [], hidden: []};
  fates.forEach((fate, said) => shown[fate].push(said.toWellFormed()));
  return shown;
}"""


class Saved(NamedTuple):
    """A page in a repository, which is served as a whole site."""

    git: Path
    commit: str
    path: str

    @property
    def name(self) -> str:
        return f"{self.git.parent.name}/{self.path}"

    @property
    def host(self) -> str:
        return f"site-{self.commit}.test"

    def file(self, url: str) -> tuple[int, str, bytes]:
        """The status, type and body at an address."""
        path = unquote(urlsplit(url).path).lstrip("/")
        command = ["git", "--git-dir", str(self.git), "cat-file", "blob", f"{self.commit}:{path}"]
        found = subprocess.run(command, capture_output=True, check=False)
        kind = mimetypes.guess_type(path.removesuffix(".download"))[0] or "text/plain"
        return 404 if found.returncode else 200, kind, found.stdout


def saved_pages(clones: Path, half: str) -> list[Saved]:
    with Path(__file__).with_name("sheets_pages.csv").open() as file:
        return [
            Saved(clones / row["repository"].replace("/", "+") / "repo", row["commit"], row["path"])
            for row in csv.DictReader(file)
            if row["half"] == half
        ]


def in_chromium(saved: Saved) -> Shown | None:
    def answer(route: Route) -> None:
        request = route.request
        leaves = request.is_navigation_request() and request.url != url
        if leaves or urlsplit(request.url).hostname != saved.host:
            route.abort("aborted")
        else:
            status, kind, body = saved.file(request.url)
            route.fulfill(status=status, content_type=kind, body=body)

    url = f"http://{saved.host}/{quote(saved.path)}"
    with sync_playwright() as playwright:
        page = offline_page(playwright, scripts=True)
        page.route("**/*", answer)
        try:
            page.goto(url, timeout=30_000)
            # Unlike `evaluate`, this has a time limit.
            shown: Shown = page.wait_for_function(VISIT, timeout=45_000).json_value()
        except Error as error:
            print(f"{saved.name} failed in Chromium: {error.message.splitlines()[0]}")
            return None
        finally:
            page.unroute_all(behavior="ignoreErrors")
    return shown


def fetched(pages: list[Saved]) -> Iterator[tuple[Saved, list[dict[str, str]]]]:
    """Each page's main and whole text, without its sheets and with them."""
    by_host = {saved.host: saved for saved in pages}

    def answer(request: web.BaseRequest) -> web.Response:
        status, kind, body = by_host[request.url.host or ""].file(request.raw_path)
        return web.Response(status=status, content_type=kind, body=body)

    closed = {"defaults": {"access": "deny"}, "sites": [{"match": [*by_host], "access": "allow"}]}
    with tempfile.TemporaryDirectory() as folder:
        site_ca = SiteCA(Path(folder))
        gateway = Gateway(Path(folder) / "home", site_ca, closed).start()
        with closing(Origin(site_ca)) as origin:
            origin.route("*", answer)
            try:
                texts = []
                for reads in (False, True):
                    gateway.write_policy({"fetch": {"style_sheets": reads}}, "60-sheets.yaml")
                    urls = (origin.url(f"/{quote(s.path)}", s.host, "http") for s in pages)
                    texts.append([_texts(gateway, url) for url in urls])
            finally:
                gateway.stop()
    for saved, *both in zip(pages, *texts, strict=True):
        yield saved, both


def _texts(gateway: Gateway, url: str) -> dict[str, str]:
    asked = {"url": url, "format": "text", "render": "never", "max_chars": 1_000_000}
    with gateway.api() as api:
        return {
            view: api.post("/v1/fetch", json={**asked, "whole_page": view == "whole"})
            .json()
            .get("text", "")
            for view in ("main", "whole")
        }


def pieces(shown: Shown) -> dict[str, tuple[str, str, str]]:
    """Each sentence or shorter phrase by its letters: its unit, its best fate, and itself."""
    found = {}
    for fate in reversed(FATES):
        for text in shown[fate]:
            unit, parts = ("sentences", long) if (long := sentences(text)) else ("phrases", {text})
            found |= {letters(part): (unit, fate, part) for part in parts if len(letters(part)) > 3}
    return found


def main(pages: list[Saved], keep: Path | None, listed: bool) -> None:
    known: dict[str, Shown | None] = json.loads(keep.read_text()) if keep and keep.exists() else {}
    for saved in pages:
        if saved.name not in known:
            known[saved.name] = in_chromium(saved)
            if keep:
                keep.write_text(json.dumps(known))
    counts: Counter[tuple[str, ...]] = Counter()
    sites: Counter[str] = Counter()
    for saved, (before, after) in fetched(pages):
        shown = known[saved.name]
        if not (shown and shown[SEEN] and before["whole"]):  # there is nothing to compare
            continue
        sites[saved.host] += 1
        for view in ("main", "whole"):
            was, now = letters(before[view]), letters(after[view])
            for key, (unit, fate, piece) in pieces(shown).items():
                counts[view, fate, unit, "before"] += key in was
                if (key in was) != (key in now):
                    counts[view, fate, unit, change := "dropped" if key in was else "added"] += 1
                    if listed:
                        print(f"{saved.name}\t{view}\t{fate}\t{unit}\t{change}\t{piece[:200]}")
    columns = [(u, c) for u in ("sentences", "phrases") for c in ("before", "dropped", "added")]
    print(f"| Text | In Chromium | {' | '.join(map(' '.join, columns))} |\n|{' --- |' * 8}")
    for view in ("main", "whole"):
        for fate in FATES:
            figures = (str(counts[view, fate, *column]) for column in columns)
            print(f"| {view} | {fate} | {' | '.join(figures)} |")
    print(f"{sites.total()} pages of {len(sites)} sites")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--half", choices=("tune", "test"), default="test")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--list", action="store_true")
    asked = parser.parse_args()
    main(saved_pages(asked.clones, asked.half), asked.keep, asked.list)
