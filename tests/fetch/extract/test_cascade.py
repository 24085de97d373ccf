"""CSS as sites and frameworks write it, against what Chromium draws at 1280 by 800 pixels.

A line of `cascade_seen.txt` or `cascade_hidden.txt` is a sheet, then the markup if that is not
`BODY`, then the sheet that it imports as `b.css`, with ` ## ` between them.
"""

from pathlib import Path

import pytest

from tests.fetch.extract.test_extract import PROSE, read
from tests.fetch.extract.test_sheets import LINK_A, sheets

BODY = "<p class='a b'>Kept</p>"


def cases(name):
    lines = Path(__file__).with_name(f"cascade_{name}.txt").read_text().splitlines()
    return pytest.mark.parametrize("case", lines, ids=range(1, len(lines) + 1))


def kept(case):
    """With the sheet in the page, and with it linked."""
    css, body, imported, *_ = *case.split(" ## "), "", ""
    main = f"<main id=m>{PROSE}{body.strip() or BODY}</main>"
    loaded = sheets(css, imported)
    heads = (f"<style>{css.replace('b.css', '/b.css')}</style>", LINK_A)
    return ["Kept" in read(head + main, whole_page=True, sheets=loaded).text for head in heads]


@cases("seen")
def test_what_chromium_draws_is_kept(case):
    assert kept(case) == [True, True]


@cases("hidden")
def test_what_chromium_does_not_draw_is_dropped(case):
    assert kept(case) == [False, False]
