"""Turning a body into a document, and judging the whole of it."""

import asyncio
import base64
import hashlib
import sys
from collections.abc import Awaitable, Callable
from functools import partial

from gateway.fetch.bodies import unusable
from gateway.fetch.extract.document import (
    JUDGED,
    SNIFF,
    Document,
    Focus,
    Job,
    Media,
    Sheets,
    Unreadable,
    media_of,
)
from gateway.fetch.extract.pool import ExtractorPool, Hold
from gateway.fetch.masking import read_masked
from gateway.fetch.pages import View
from gateway.fetch.sheets import FailedSheets
from gateway.model.call import Call
from gateway.model.message import Reply
from gateway.model.outcome import Verdict
from gateway.model.stored_response import StoredResponse
from gateway.net.codings import decode_html
from gateway.policy.source import PolicySource
from gateway.secrets.vault import Vault
from gateway.walls.stage import ClassifyStage, note_evidence


class DocumentReader:
    """Extracts text in worker processes, and asks the classifier about it."""

    def __init__(self, policy: PolicySource, classify: ClassifyStage, vault: Vault) -> None:
        self._policy, self._classify, self._vault = policy, classify, vault
        self.pool = ExtractorPool()
        self.failed_sheets = FailedSheets()

    async def extract(
        self,
        call: Call,
        copy: StoredResponse,
        view: View,
        hold: Hold,
        focus: Focus,
        sheets: Sheets | None,
    ) -> Document:
        limits = self._policy.settings.fetch
        media = media_of(copy.content_type, copy.body[:SNIFF])
        if "query" in focus:
            media = media or Media.TEXT
        elif media is None or (media is Media.PICTURE and copy.kept_until):  # a buyer gets the file
            raise unusable("unsupported_type", "The reply is not text.", copy.status)
        job = Job(media, copy.content_type, call.target.url, *view, limits.max_links, focus, sheets)
        read = partial(self.pool.read, call.caller.agent, limits=limits, hold=hold)
        try:
            return await read_masked(read, job, copy.body, self._vault.mask_for(call))
        except Unreadable as error:
            raise unusable(error.reason, error.detail, copy.status, error.mend) from None

    async def read(
        self,
        call: Call,
        reply: Reply,
        copy: StoredResponse,
        view: View,
        hold: Hold,
        focus: Focus,
        sheets: Sheets | None,
    ) -> tuple[Document, Verdict]:
        """The text, and the verdict on all of it. A page is judged while a worker reads it."""
        judge = partial(self._classify.judge, call.caller.agent, call.rules, call.target, reply)
        extract = partial(self.extract, call, copy, view, hold, focus, sheets)
        if media_of(copy.content_type, copy.body[:SNIFF]) is Media.HTML:
            extracting = asyncio.create_task(extract())
            try:
                verdict = await _judge_markup(judge, copy, call.target.url, hold)
                document = await extracting
            finally:
                extracting.cancel()
                await asyncio.gather(extracting, return_exceptions=True)  # its worker has ended
        else:
            document = await extract()
            if document.format not in ("text", "json", "markdown"):
                return document, reply.verdict
            verdict = await judge(document.text)
        note_evidence(call, verdict)
        return document, verdict


async def _judge_markup(
    judge: Callable[[str], Awaitable[Verdict]], copy: StoredResponse, url: str, hold: Hold
) -> Verdict:
    # As much as the classifier reads, at up to four bytes a character.
    html = await asyncio.to_thread(decode_html, copy.body[: 4 * JUDGED], copy.content_type, url)
    hold(size := sys.getsizeof(html := html[:JUDGED]))
    try:
        return await judge(html)
    finally:
        hold(-size)


async def raw_document(copy: StoredResponse, why: str) -> Document:
    """A paid reply that could not be extracted: its text if it is text, or else its bytes."""
    media = media_of(copy.content_type, copy.body[:SNIFF])
    if media in (None, Media.PDF, Media.OFFICE, Media.PICTURE):
        encoded = await asyncio.to_thread(base64.b64encode, copy.body)
        return Document(encoded.decode(), "base64", unread=why)
    text = await asyncio.to_thread(decode_html, copy.body, copy.content_type)
    return Document(text, "html" if media is Media.HTML else "text", unread=why)


async def version_of(text: str) -> str:
    def digest() -> str:
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]

    return digest() if len(text) < 200_000 else await asyncio.to_thread(digest)
