"""What all fetches share, and the judging of requests that never reach a site."""

import asyncio
import base64
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gateway.fetch.bodies import unusable
from gateway.fetch.extract.document import SNIFF, Document, Job, Media, Unreadable, media_of
from gateway.fetch.extract.pool import Readers
from gateway.fetch.pages import Hop, KeptPages, StoredResponse, View
from gateway.fetch.purchases import Purchases
from gateway.model.exchange import Exchange
from gateway.model.outcome import Refusal
from gateway.model.shares import Shares
from gateway.net.codings import decode_html
from gateway.services import Services


class Desk:
    def __init__(self, services: Services) -> None:
        rt = services.rt
        self.services = services
        self.kept = KeptPages(rt)
        self.purchases = Purchases(rt)
        self.memory = Shares(
            lambda: rt.settings.fetch.memory,
            1,
            "bytes for fetches in progress (fetch.memory)",
            "Fetch fewer large pages at once, raise fetch.memory, or add a replica.",
        )
        self._readers = Readers()
        self.fetches = rt.metrics.counter(
            "fetches",
            "Fetches, each with all its hops, by outcome and by where the text came from.",
            "outcome",
            "via",
        )
        held = rt.metrics.gauge("fetch_bytes", "Pages held by fetch.", "use")
        held.labels("in_progress").set_function(lambda: self.memory.total)
        held.labels("slices").set_function(lambda: self.kept.size)
        held.labels("paid").set_function(lambda: self.purchases.size)
        rt.every(30, self._tidy)
        rt.on_stop.append(self._readers.close)

    async def extract(
        self, ex: Exchange, copy: StoredResponse, view: View, hold: Callable[[int], None]
    ) -> Document:
        limits = self.services.rt.settings.fetch
        media = media_of(copy.content_type, copy.body[:SNIFF])
        if media is None:
            raise unusable("unsupported_type", "The reply is not text.", copy.status)
        job = Job(media, copy.content_type, ex.target.url, *view, limits.max_links)
        try:
            return await self._readers.read(ex.caller.agent, job, copy.body, limits, hold)
        except Unreadable as error:
            raise unusable(error.reason, error.detail, copy.status, error.mend) from None

    async def readmit(self, ex: Exchange, hop: Hop) -> None:
        """A kept copy is served only while policy, the token and its grants allow it."""
        await self.services.gate.admit(ex, self.services.pipeline.active)
        if ex.rules.access == "ask" and not hop.approved:
            await self.services.risky.check(ex)
            hop.approved = True

    @contextmanager
    def recording(self, ex: Exchange, served: str) -> Iterator[None]:
        """Record a decision that the pipeline did not make."""
        ex.notes["served"] = served
        try:
            yield
        except Refusal as refusal:
            ex.refusal, ex.verdict = refusal, refusal.verdict
            self.services.pipeline.record(ex)
            raise
        self.services.pipeline.record(ex)

    async def _tidy(self) -> None:
        self.kept.sweep()
        await self._readers.retire()


async def raw_document(copy: StoredResponse, why: str) -> Document:
    """A paid reply that could not be extracted: its text if it is text, or else its bytes."""
    media = media_of(copy.content_type, copy.body[:SNIFF])
    if media in (None, Media.PDF):
        encoded = await asyncio.to_thread(base64.b64encode, copy.body)
        return Document(encoded.decode(), "base64", unread=why)
    text = await asyncio.to_thread(decode_html, copy.body, copy.content_type)
    return Document(text, "html" if media is Media.HTML else "text", unread=why)


async def version_of(text: str) -> str:
    def digest() -> str:
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]

    return digest() if len(text) < 200_000 else await asyncio.to_thread(digest)
