"""Rows for what the console shows of a browser: its recording, and the live view."""

import base64
import io
import itertools
import zipfile
from functools import cache

from PIL import Image

from benchmarks.interfaces.bench import Bench
from benchmarks.interfaces.browser import HOST, Tab, pages
from benchmarks.interfaces.timing import Row, Rows
from tests.browser.agents import DRAWN, Person
from tests.browser.sessions import ARTICLE

# A click anywhere turns the green mark off, or on again.
_LAMP = f"{ARTICLE}{DRAWN}<script>const mark = document.querySelector('i:last-of-type');"
_LAMP += "onclick = () => (mark.hidden = !mark.hidden)</script>"


def watching(b: Bench) -> Rows:
    operator, tab = b.gateway.operator, Tab(b, b.rest, dict(pages(b))["a small page"])
    lit = itertools.cycle([False, True])

    def post(what: str, **body: object) -> None:
        operator.post(f"/api/sessions/{tab.id}/{what}", json=body).raise_for_status()

    def record() -> None:
        post("trace", on=True)
        tab.navigate()

    def download(_: None) -> None:
        archive = io.BytesIO(operator.get(f"/api/sessions/{tab.id}/trace").content)
        assert any(name.endswith(".trace") for name in zipfile.ZipFile(archive).namelist())

    @cache
    def take_over() -> Person:
        post("trace", on=False)
        post("handover", url=b.origin.page("/lamp", _LAMP, host=HOST))
        (person := Person(b.gateway, tab.id)).sees_drawn("/lamp")
        return person

    def click(person: Person) -> None:
        person.click(100, 100)
        wanted = next(lit)
        person.sees(lambda view: view["frame"] and _is_lit(view["frame"]) == wanted)

    yield Row("Navigate, while it is recorded", "REST", tab.navigate, record)
    yield Row("Download a recording", "console", download, record)
    yield Row("From a click in the live view to its picture", "console", click, take_over)
    post("delete")


def _is_lit(frame: str) -> bool:
    red, green, blue = Image.open(io.BytesIO(base64.b64decode(frame))).getpixel((4, 4))
    return green - max(red, blue) > 128
