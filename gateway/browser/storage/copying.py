"""Copying what sites stored in a private context into the session's own."""

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from gateway.browser.cdp.worlds import in_pages_world
from gateway.browser.chromium import Chromium
from gateway.browser.storage.places import BlankTab, Place, addresses, blank_tab, places_of, script
from gateway.browser.tabs import browser_error

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Frame, Page

_MOST_PLACES = 1000
_COPY, _PASTE = "return packed().copy(given)", "await packed().paste(given)"


class PrivateStorage:
    """Follows a private context from its start, to know where it can have stored anything."""

    def __init__(self, chromium: Chromium, context: "BrowserContext") -> None:
        self._chromium, self._context = chromium, context
        self._places: set[Place] = set()

    async def follow(self) -> None:
        self._chromium.worker_script = watch = f"({script('keys().watch()')})()"
        await self._context.add_init_script(in_pages_world(watch))
        self._context.on("page", self._opened)

    async def copy_to(self, own: "BrowserContext") -> bool:
        """Whether all of it was copied. What `own` has under other names stays."""
        places = sorted(self._places, key=lambda place: (len(place.origins), place.origins))
        whole = len(places) < _MOST_PLACES
        most = self._chromium.settings.max_message * 2 // 3  # the rest is for local storage
        async with AsyncExitStack() as tabs:
            source = await tabs.enter_async_context(blank_tab(self._context))
            target: BlankTab | None = None
            for place in places:
                try:
                    text, all_read = await (await source.at(place)).evaluate(script(_COPY), most)
                    whole &= all_read
                    if text:
                        target = target or await tabs.enter_async_context(blank_tab(own))
                        await (await target.at(place)).evaluate(script(_PASTE), text)
                except browser_error():
                    whole = False
        return whole

    def _opened(self, page: "Page") -> None:
        page.on("framenavigated", self._note)
        for frame in page.frames:  # a pop-up is announced after its first document
            self._note(frame)

    def _note(self, frame: "Frame") -> None:
        if len(self._places) < _MOST_PLACES:
            self._places |= places_of(addresses(frame))
