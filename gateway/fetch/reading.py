"""Turning a body into a document, and judging the whole of it."""

import asyncio
import base64
import hashlib
from collections.abc import Callable

from gateway.fetch.bodies import unusable
from gateway.fetch.extract.document import SNIFF, Document, Focus, Job, Media, Unreadable, media_of
from gateway.fetch.extract.pool import ExtractorPool
from gateway.fetch.pages import View
from gateway.model.call import Call
from gateway.model.message import Reply
from gateway.model.outcome import Verdict
from gateway.model.stored_response import StoredResponse
from gateway.net.codings import decode_html
from gateway.policy.source import PolicySource
from gateway.walls.stage import ClassifyStage, note_evidence


class DocumentReader:
    """Extracts text in worker processes, and asks the classifier about it."""

    def __init__(self, policy: PolicySource, classify: ClassifyStage) -> None:
        self._policy, self._classify = policy, classify
        self.pool = ExtractorPool()

    async def extract(
        self,
        call: Call,
        copy: StoredResponse,
        view: View,
        hold: Callable[[int], None],
        focus: Focus,
    ) -> Document:
        limits = self._policy.settings.fetch
        media = media_of(copy.content_type, copy.body[:SNIFF])
        if "query" in focus:
            media = media or Media.TEXT
        elif media is None or (media is Media.PICTURE and copy.kept_until):  # a buyer gets the file
            raise unusable("unsupported_type", "The reply is not text.", copy.status)
        job = Job(media, copy.content_type, call.target.url, *view, limits.max_links, focus)
        try:
            return await self.pool.read(call.caller.agent, job, copy.body, limits, hold)
        except Unreadable as error:
            raise unusable(error.reason, error.detail, copy.status, error.mend) from None

    async def judge(self, call: Call, reply: Reply, document: Document) -> Verdict:
        if not document.html and document.format not in ("text", "json", "markdown"):
            return reply.verdict
        shown = document.html or document.text
        verdict = await self._classify.judge(call.rules, call.target, reply, shown)
        note_evidence(call, verdict)
        return verdict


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
