"""Keeping out of a snapshot the text that no visitor sees.

The accessibility tree does not say which text node each word came from, so those nodes are emptied
for as long as it takes to read the tree.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gateway.browser.counters import Counters
from gateway.browser.scripts import page_script
from gateway.browser.tabs import browser_error

if TYPE_CHECKING:
    from playwright.async_api import Frame, Page

_FRAME_TIME = 5  # seconds; a frame that is still loading may never answer
_RESTORE_TIME = 2  # after which the page's own timer does it
_BLANKED = 'window[Symbol.for("doorstep.blanked")]'
_FRAME = f"""(one) => [
  {_BLANKED}.frames.includes(one), !one.contentDocument, !!one.contentDocument?.body?.firstChild
]"""


@dataclass(frozen=True)
class Survey:
    """What the walk through a document and its frames found."""

    hidden_chars: int = 0
    ticks: str = ""  # the state of each label's control, and each icon's glyph
    has_file_input: bool = False
    has_canvas: bool = False
    began: str = ""  # tells one document from the next
    title: str = ""
    bare: bool = False  # it has loaded with no body, for which Playwright would wait for ever
    frames: frozenset["Frame"] = frozenset()  # those that answered in time


@asynccontextmanager
async def unseen_text_blanked(page: "Page") -> AsyncIterator[Survey]:
    counters = Counters()
    with suppress(browser_error()):
        await counters.tell(page.main_frame)
    blanked: dict[Frame, bool | None] = {}  # whether each was changed, once it has answered
    try:
        survey = await _blank(page.main_frame, False, blanked, counters)
        yield replace(survey, frames=frozenset(f for f in blanked if blanked[f] is not None))
    finally:
        with suppress(TimeoutError):
            async with asyncio.timeout(_RESTORE_TIME):
                await asyncio.gather(*(_restore(f) for f in blanked if blanked[f] is not False))


async def _blank(
    frame: "Frame", whole: bool, blanked: "dict[Frame, bool | None]", counters: Counters
) -> Survey:
    blanked[frame] = None  # first, in case this is cancelled
    facts = await frame.evaluate(page_script("blank"), whole)
    changed, count, ticks, has_file_input, has_canvas, began, title, bare = facts
    blanked[frame] = bool(changed)

    async def inside(child: "Frame") -> Survey:
        with suppress(browser_error(), TimeoutError):  # it has gone, or is busy
            async with asyncio.timeout(_FRAME_TIME):
                element = await child.frame_element()
                hidden, foreign, filled = await element.evaluate(_FRAME)
                await element.dispose()
                if not (child.url or filled):  # it has yet to load, and would not answer
                    return Survey()
                if foreign and not hidden:
                    with suppress(browser_error()):
                        await counters.tell(child)
                return await _blank(child, bool(hidden), blanked, counters)
        return Survey()

    inner = await asyncio.gather(*map(inside, frame.child_frames))
    return Survey(
        sum(each.hidden_chars for each in inner) + (count if isinstance(count, int) else 0),
        str(ticks) + "".join(each.ticks for each in inner),
        bool(has_file_input) or any(each.has_file_input for each in inner),
        bool(has_canvas) or any(each.has_canvas for each in inner),
        str(began),
        str(title),
        bool(bare),
    )


async def _restore(frame: "Frame") -> None:
    with suppress(browser_error()):
        await frame.evaluate(f"{_BLANKED}?.restore()")
