"""Masking extracted text. A reader joins letters and undoes fonts, which shows values anew.

Workers are given no secrets, so this happens to what they return.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from gateway.fetch.extract.document import Document, Job, Media
from gateway.secrets.mask import Mask

_ON_THE_LOOP = 200_000  # characters
_SAID = ("text", "title", "links", "refresh", "meta", "passages", "outline", "wanted_sheets")


async def read_masked(
    read: Callable[[Job, bytes], Awaitable[Document]], job: Job, body: bytes, mask: Mask
) -> Document:
    """What `read` makes of `body`, without the values of `mask`."""
    document = await read(job, body)
    if not mask:
        return document
    shown = await _masked(document, mask)
    if "find" not in job.focus:
        return shown
    echoes = shown.text != document.text
    places = [*(document.passages or ()), *(document.outline or ())]
    if not echoes and any(place["whole_page"] for place in places):
        whole = await read(replace(job, whole_page=True, max_links=0, focus={}), body)
        echoes = (await _masked(whole, mask)).text != whole.text
    if echoes:
        # A passage may cut a value in two, and what `find` finds would confirm a guess.
        focus = job.focus.copy()
        focus.pop("fragment", None)
        again = Job(Media.MARKDOWN, "text/markdown", job.url, max_links=0, focus=focus)
        found = await read(again, shown.text.encode())
        shown.passages, shown.outline = found.passages, found.outline
        shown.outline_next = found.outline_next
    return shown


async def _masked(document: Document, mask: Mask) -> Document:
    if len(document.text) < _ON_THE_LOOP:
        return _masked_document(document, mask)
    return await asyncio.to_thread(_masked_document, document, mask)


def _masked_document(document: Document, mask: Mask) -> Document:
    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: masked(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(masked, value))
        return mask.text(value) if isinstance(value, str) else value

    return replace(document, **{name: masked(getattr(document, name)) for name in _SAID})
