"""Telling our scripts the numbers that a page's CSS counters draw, which only Chromium knows."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from gateway.browser.scripts import page_script

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Frame

_DETACH_TIME = 1  # seconds
_LARGEST = 10_000_000  # characters; Chromium answers with all of every frame, hidden data too
_SIZE = {
    "expression": """(function size(tree) {
      const own = (tree.documentElement ?? tree).innerHTML?.length ?? 0;
      const inner = [...tree.querySelectorAll("*")].flatMap((each) => each.shadowRoot ?? []);
      return inner.reduce((sum, each) => sum + size(each), own);
    })(document)"""
}
_FOUND = {
    "expression": 'window[Symbol.for("doorstep.counting")]?.map(doorstepForms.real)',
    # Unlike a value, this gives each element's id.
    "serializationOptions": {"serialization": "deep", "maxDepth": 1},
}
_TELL = """function (texts) {
  this.forEach((element, n) => {
    const parts = element[Symbol.for("doorstep.counted")];
    for (const part in parts) parts[part] = texts[n][part] ?? "";
  });
}"""


class Counters:
    """For one reading of a page. Chromium copies all of a process's frames for the numbers of any,
    so frames that ask together share a copy."""

    def __init__(self) -> None:
        self._turns: dict[Frame, asyncio.Lock] = defaultdict(asyncio.Lock)  # by a process's top
        self._copies: Counter[Frame] = Counter()  # begun

    async def tell(self, frame: "Frame") -> None:
        """Leaves each one's text on its element, where `generated.js` looks for it.

        It covers the frames of the same origin within.
        """
        if not await frame.evaluate(page_script("counted")):
            return
        earlier = self._copies.copy()
        top, cdp = await _session_for(frame)
        try:
            async with self._turns[top]:
                if self._copies[top] == earlier[top]:  # any later copy has covered this frame
                    self._copies[top] += 1
                    with suppress(LookupError, TypeError):  # it has gone to another document
                        await _tell(cdp)
        finally:
            # A page that is stuck never answers, and its error would replace a cancellation.
            with suppress(Exception):
                await asyncio.wait_for(cdp.detach(), _DETACH_TIME)


async def _session_for(frame: "Frame") -> tuple["Frame", "CDPSession"]:
    """Playwright has none for a frame that shares its parent's process."""
    from playwright.async_api import Error

    while frame.parent_frame:
        with suppress(Error):
            return frame, await frame.page.context.new_cdp_session(frame)
        frame = frame.parent_frame
    return frame, await frame.page.context.new_cdp_session(frame)


async def _tell(cdp: "CDPSession") -> None:
    async def in_each(script: dict[str, Any]) -> list[dict[str, Any]]:
        asked = (cdp.send("Runtime.evaluate", script | world) for world in worlds)
        answers = await asyncio.gather(*asked, return_exceptions=True)  # a frame may have gone
        return [each["result"] for each in answers if isinstance(each, dict)]

    worlds = await _our_worlds(cdp)
    if sum(each.get("value", 0) for each in await in_each(_SIZE)) >= _LARGEST:
        return
    lists = await in_each(_FOUND)
    drawn = _drawn(await cdp.send("DOMSnapshot.captureSnapshot", {"computedStyles": []}))
    for found in lists:
        if elements := found.get("subtype") == "array" and found["deepSerializedValue"]["value"]:
            texts = [{"value": [drawn[each["value"]["backendNodeId"]] for each in elements]}]
            call = {"objectId": found["objectId"], "functionDeclaration": _TELL}
            await cdp.send("Runtime.callFunctionOn", call | {"arguments": texts})


async def _our_worlds(cdp: "CDPSession") -> list[dict[str, str]]:
    """The relay announces each as its frame's default, but Chromium's own default is the page's."""
    worlds: list[dict[str, Any]] = []
    cdp.on("Runtime.executionContextCreated", lambda event: worlds.append(event["context"]))
    await cdp.send("Runtime.enable")
    return [{"uniqueContextId": w["uniqueId"]} for w in worlds if w["auxData"]["isDefault"]]


def _drawn(snapshot: dict[str, Any]) -> dict[int, dict[str, str]]:
    """By an element's id, the text that is laid out for each of its pseudo-elements."""
    strings = snapshot["strings"]
    drawn: dict[int, dict[str, str]] = defaultdict(lambda: defaultdict(str))
    for document in snapshot["documents"]:
        nodes, layout = document["nodes"], document["layout"]
        parts = dict(zip(nodes["pseudoType"]["index"], nodes["pseudoType"]["value"], strict=True))
        for node, text in zip(layout["nodeIndex"], layout["text"], strict=True):
            if node in parts and text >= 0:
                owner = nodes["backendNodeId"][nodes["parentIndex"][node]]
                drawn[owner][f"::{strings[parts[node]]}"] += strings[text]
    return drawn
