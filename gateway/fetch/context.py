"""What all fetches share, and turning a body into a document."""

import asyncio
import base64
import hashlib
from collections.abc import Callable

from gateway.browser.render import Renderer
from gateway.fetch.bodies import unusable
from gateway.fetch.extract.document import SNIFF, Document, Job, Media, Unreadable, media_of
from gateway.fetch.extract.pool import Readers
from gateway.fetch.pages import KeptPages, StoredResponse, View
from gateway.fetch.purchases import Purchases
from gateway.model.call import Call
from gateway.model.shares import Shares
from gateway.net.codings import decode_html
from gateway.pipeline.runner import Pipeline
from gateway.policy.source import PolicySource
from gateway.util.clock import Clock
from gateway.util.metrics import Metrics
from gateway.walls.stage import ClassifyStage


class FetchContext:
    """What all fetches share: the chain, the browsers, the extractors, and what they keep."""

    def __init__(
        self,
        policy: PolicySource,
        clock: Clock,
        metrics: Metrics,
        pipeline: Pipeline,
        classify: ClassifyStage,
        renderer: Renderer,
        purchases: Purchases,
    ) -> None:
        self.policy, self.clock, self.pipeline = policy, clock, pipeline
        self.classify, self.renderer, self.purchases = classify, renderer, purchases
        self.kept = KeptPages(policy, clock)
        self.memory = Shares(
            lambda: policy.settings.fetch.memory,
            1,
            "bytes for fetches in progress (fetch.memory)",
            "Fetch fewer large pages at once, raise fetch.memory, or add a replica.",
        )
        self.readers = Readers()
        self.fetches = metrics.counter(
            "fetches",
            "Fetches, each with all its hops, by outcome and by where the text came from.",
            "outcome",
            "via",
        )
        held = metrics.gauge("fetch_bytes", "Pages held by fetch.", "use")
        held.labels("in_progress").set_function(lambda: self.memory.total)
        held.labels("slices").set_function(lambda: self.kept.size)
        held.labels("paid").set_function(lambda: self.purchases.size)

    async def extract(
        self, call: Call, copy: StoredResponse, view: View, hold: Callable[[int], None]
    ) -> Document:
        limits = self.policy.settings.fetch
        media = media_of(copy.content_type, copy.body[:SNIFF])
        if media is None:
            raise unusable("unsupported_type", "The reply is not text.", copy.status)
        job = Job(media, copy.content_type, call.target.url, *view, limits.max_links)
        try:
            return await self.readers.read(call.caller.agent, job, copy.body, limits, hold)
        except Unreadable as error:
            raise unusable(error.reason, error.detail, copy.status, error.mend) from None

    async def tidy(self) -> None:
        self.kept.sweep()
        await self.readers.retire()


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
