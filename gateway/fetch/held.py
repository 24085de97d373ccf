"""Fetch's readers, for a body that is already here: a session's page, or one of its files."""

import asyncio
import mimetypes
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from gateway.fetch.excerpt import excerpt, focus_of, room
from gateway.fetch.extract.document import SNIFF, Given, Job, Media, Unreadable, media_of
from gateway.fetch.extract.pool import ExtractorPool
from gateway.fetch.masking import read_masked
from gateway.fetch.reading import version_of
from gateway.fetch.shapes import UNTRUSTED, FetchRequest, Lenient, Passage, Picture, Section
from gateway.model.outcome import Outcome, Refusal, bad_request
from gateway.model.shares import Lease, Shares
from gateway.model.validation import Strict
from gateway.policy.source import PolicySource
from gateway.secrets.vault import Vault
from gateway.util.invisible import hidden_note


class ReadRequest(Lenient):
    """What to read, with fetch's fields for which part of it."""

    file: str | None = Field(default=None, max_length=255)
    find: str | None = Field(default=None, max_length=500)
    outline: bool = False
    whole_page: bool = False
    format: Literal["markdown", "text"] = "markdown"
    offset: int = Field(default=0, ge=0)
    max_chars: int | None = Field(default=None, ge=1)
    version: str | None = Field(default=None, max_length=64)


class Reading(Strict):
    """The text of a page or file. The fields are as fetch's."""

    outcome: Outcome = Outcome.OK
    """What the page now is. Only `ok` is content."""
    reason: str | None = None
    note: str
    url: str | None
    """The page's address; null for a file."""
    title: str
    format: Given
    scope: Literal["article", "main", "whole"]
    truncated: bool
    offset: int
    next_offset: int | None
    total_chars: int
    hidden_chars: int
    version: str
    text: str
    passages: list[Passage] | None
    outline: list[Section] | None
    image: Picture | None


class HeldReader:
    """Reads in fetch's workers, and within fetch's limits."""

    def __init__(
        self, policy: PolicySource, pool: ExtractorPool, memory: Shares, vault: Vault
    ) -> None:
        self._policy, self._pool, self._memory, self._vault = policy, pool, memory, vault

    @property
    def limit(self) -> int:
        return self._policy.settings.fetch.max_size

    async def page(self, agent: str, url: str, html: str, asked: ReadRequest) -> Reading:
        body = html.encode(errors="replace")
        lease = self._lease(agent, len(body))
        try:
            return await self._read(agent, url, "text/html; charset=utf-8", body, asked, lease)
        finally:
            lease.release()

    async def file(self, agent: str, path: Path, asked: ReadRequest) -> Reading:
        def load() -> tuple[str, bytes]:
            with path.open("rb") as file:
                body = file.read(size)
            named = mimetypes.guess_type(f"file{path.suffix}")[0] or ""
            # What the bytes say counts for more than a name, unless they say only that it is text.
            return named if media_of("", body[:SNIFF]) is Media.TEXT and _is_text(
                named
            ) else "", body

        size = (await asyncio.to_thread(path.stat)).st_size
        lease = self._lease(agent, size)
        try:
            kind, body = await asyncio.to_thread(load)
            return await self._read(agent, None, kind, body, asked, lease)
        finally:
            lease.release()

    def _lease(self, agent: str, size: int) -> Lease:
        if size > self.limit:
            detail = f"It is over the {self.limit:,} bytes of fetch.max_size."
            raise bad_request("too_large", detail, 413)
        return self._memory.lease(agent, size)

    async def _read(
        self, agent: str, url: str | None, kind: str, body: bytes, asked: ReadRequest, lease: Lease
    ) -> Reading:
        limits = self._policy.settings.fetch
        if not (media := media_of(kind, body[:SNIFF])):
            raise bad_request("unsupported_type", "The file is of no type that fetch reads.", 415)
        wanted = FetchRequest(url="", **asked.model_dump(exclude={"file"}))
        focus = focus_of(wanted, "", limits)
        job = Job(media, kind, url or "", asked.format, asked.whole_page, 0, focus)
        read = partial(self._pool.read, agent, limits=limits, hold=lease.take)
        try:
            document = await read_masked(read, job, body, self._vault.in_files)
        except Unreadable as error:
            raise Refusal(
                Outcome.ERROR, error.reason, error.detail, error.mend, status=422
            ) from None
        if document.empty or not document.text:
            raise bad_request("empty", "It has no text.", 422)
        version = await version_of(document.text)
        if asked.version not in (None, version):
            detail = "The text is no longer that `version`. Start again from offset 0, without it."
            raise bad_request("page_changed", detail, 409)
        part = excerpt(document, version, asked.offset, room(wanted, limits), focus)
        hidden = [hidden_note(document.hidden_chars)] if document.hidden_chars else []
        return Reading(
            note=" ".join([UNTRUSTED, *part.notes, *hidden]),
            url=url,
            title=document.title,
            format=document.format,
            scope=document.scope,
            truncated=part.next_offset is not None,
            offset=part.offset,
            next_offset=part.next_offset,
            total_chars=len(document.text),
            hidden_chars=document.hidden_chars,
            version=version,
            text=part.text,
            passages=part.passages,
            outline=part.outline,
            image=Picture(**document.image) if document.image else None,
        )


def _is_text(kind: str) -> bool:
    return media_of(kind) in (Media.HTML, Media.MARKDOWN, Media.JSON)
