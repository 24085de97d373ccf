"""Classifying a reply on its way through."""

import asyncio
import contextlib
from collections.abc import Sequence

from gateway.model.body import Source
from gateway.model.exchange import Door, Exchange, Reply
from gateway.model.outcome import Outcome, Refusal, Verdict, verdict_of_status
from gateway.model.rules import Kind
from gateway.policy.schema.walls import Signature
from gateway.runtime import Runtime
from gateway.walls.classifier import Classifier, has_page, is_html, media_type
from gateway.walls.phrases import phrasebook
from gateway.walls.sample import Sample
from gateway.walls.signatures import Head

_ON_THE_LOOP = 8192  # a page of up to this size is judged in less time than a thread takes to start
_UNTYPED = 65536


class Inspector:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._own: Sequence[Signature] | None = None
        self._current: Classifier
        self._loading: asyncio.Task[object] | None = None
        # Judging holds the GIL, so more threads would only take turns away from the loop.
        self._turn = asyncio.Semaphore(2)
        self._walls = rt.metrics.counter(
            "walls", "Replies that were walls, by who served them.", "vendor", "site"
        )
        rt.on_start.append(self._warm_up)

    async def inspect(self, ex: Exchange, reply: Reply) -> Verdict:
        """Judge from the head and a bounded start of the body, which is put back unchanged."""
        if ex.rules.walls == "ignore":
            return verdict_of_status(reply.status)
        classifier = self._classifier()
        head = Head(reply.status, reply.headers, ex.target.host)
        if not _is_held(ex, head):
            return self._noted(ex, classifier.of_head(head))
        if self._loading and not self._loading.done():
            await asyncio.shield(self._loading)
        settings = self._rt.settings.walls
        sample = Sample(classifier, head, settings.hold_size)
        await _hold(reply, sample, settings.hold_time)
        if sample.plainly_content or len(sample) <= _ON_THE_LOOP:
            return self._noted(ex, sample.verdict())
        async with self._turn:
            return self._noted(ex, await asyncio.to_thread(sample.verdict))

    async def judge(self, ex: Exchange, reply: Reply, html: str) -> Verdict:
        """Judge a whole decoded or rendered page, without stalling the loop."""
        if ex.rules.walls == "ignore":
            return verdict_of_status(reply.status)
        classifier = self._classifier()
        head = Head(reply.status, reply.headers, ex.target.host)
        if ex.kind is Kind.API:
            return classifier.of_head(head)
        async with self._turn:
            verdict = await asyncio.to_thread(classifier.of_page, head, html)
        return self._noted(ex, verdict, counted=reply.verdict.outcome is Outcome.WALL)

    def _classifier(self) -> Classifier:
        own = self._rt.settings.walls.signatures
        if own is not self._own:
            self._own, self._current = own, Classifier(own)
        return self._current

    async def _warm_up(self) -> None:
        self._loading = self._rt.tasks.spawn(asyncio.to_thread(phrasebook))

    def _noted(self, ex: Exchange, verdict: Verdict, counted: bool = False) -> Verdict:
        if verdict.outcome is Outcome.OK:
            ex.notes.pop("evidence", None)
        elif verdict.evidence:
            ex.notes["evidence"] = "; ".join(verdict.evidence)
        if verdict.outcome is Outcome.WALL and not counted and ex.door is not Door.ROBOTS:
            site = self._rt.metrics.site(ex.target.site)
            self._walls.labels(verdict.vendor or "unknown", site).inc()
        return verdict


def _is_held(ex: Exchange, head: Head) -> bool:
    if ex.kind is not Kind.PAGE or ex.door is Door.ROBOTS or ex.method == "HEAD":
        return False
    if not has_page(head.status):
        return False
    if media_type(head):
        return is_html(head)
    # A browser would take this for a page.
    length = head.headers.get("content-length", "0")
    return length.isdecimal() and len(length) < 9 and int(length) <= _UNTYPED


async def _hold(reply: Reply, sample: Sample, seconds: float) -> None:
    held = []
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while sample.wants_more:
                    held.append(await reply.read())
                    await sample.add(held[-1])
    except Refusal as cut_short:
        # The client is owed what did arrive, and then the same break.
        reply.source = _raising(cut_short)
    finally:
        reply.unread(b"".join(held))


def _raising(refusal: Refusal) -> Source:
    async def source() -> bytes:
        raise refusal

    return source
