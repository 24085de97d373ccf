"""Keeping out of a snapshot the text that no visitor sees.

The accessibility tree does not say which text node each word came from, so those nodes are emptied
for as long as it takes to read the tree.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from gateway.browser.scripts import page_script
from gateway.browser.tabs import browser_error

if TYPE_CHECKING:
    from playwright.async_api import Frame, JSHandle, Page

_FRAME_TIME = 5  # seconds; a frame that is still loading may never answer
_RESTORE_TIME = 2  # after which the page's own timer does it


@asynccontextmanager
async def unseen_text_blanked(page: "Page") -> AsyncIterator[int]:
    """Gives the number of characters."""
    handles: list[JSHandle] = []
    try:
        yield await _blank(page.main_frame, False, handles)
    finally:
        with suppress(TimeoutError):
            async with asyncio.timeout(_RESTORE_TIME):
                await asyncio.gather(*map(_restore, handles))


async def _blank(frame: "Frame", whole: bool, handles: "list[JSHandle]") -> int:
    handles.append(blanked := await frame.evaluate_handle(page_script("blank"), whole))

    async def inside(child: "Frame") -> int:
        with suppress(browser_error(), TimeoutError):  # it has gone, and so is not in the tree
            async with asyncio.timeout(_FRAME_TIME):
                element = await child.frame_element()
                hidden = await blanked.evaluate("(all, one) => all.frames.includes(one)", element)
                await element.dispose()
                return await _blank(child, bool(hidden), handles)
        return 0

    counts = await asyncio.gather(*(inside(child) for child in frame.child_frames if child.url))
    return sum(counts) + int(await blanked.evaluate("(blanked) => Number(blanked.count) || 0"))


async def _restore(blanked: "JSHandle") -> None:
    with suppress(browser_error()):
        await blanked.evaluate("(blanked) => blanked.restore()")
        await blanked.dispose()
