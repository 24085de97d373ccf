"""Classifying a reply on its way through."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from gateway.model.call import Call
from gateway.model.message import Reply
from gateway.model.outcome import Outcome, Refusal, Verdict, verdict_of_status
from gateway.model.rules import READ_KINDS, Kind, Rules
from gateway.model.shares import Shares
from gateway.model.target import Target
from gateway.pipeline.stage import Rest, Stage
from gateway.policy.schema.walls import Signature
from gateway.policy.source import PolicySource
from gateway.util.metrics import Metrics
from gateway.util.tasks import KeyedLocks, Tasks
from gateway.walls.classifier import HTML, LONGEST_NOTICE, Classifier, has_page, media_type
from gateway.walls.model import scorers
from gateway.walls.phrases import phrasebook
from gateway.walls.sample import Sample, verdict_on_whole
from gateway.walls.signatures import Head

_UNTYPED = 65536
_MAY_BE_A_NOTICE = ("application/json", "text/plain")
# With no stated length those may be streams, whose messages must not wait. A notice ends at once.
_TO_END = 0.01  # seconds
_PAUSE = 0.3  # seconds; content with no stated length that stops for so long is taken to be live


class ClassifyStage(Stage):
    """Gives each reply its verdict: content, a wall, a sign-in and so on."""

    def __init__(
        self, policy: PolicySource, tasks: Tasks, metrics: Metrics, memory: Shares
    ) -> None:
        self._policy, self._tasks, self._metrics = policy, tasks, metrics
        self._memory = memory
        self._own: Sequence[Signature] | None = None
        self._current: Classifier
        self._loading: asyncio.Task[object] | None = None
        # Judging holds the GIL, so more threads would only take turns away from the loop.
        self._threads = asyncio.Semaphore(2)
        self._turns = KeyedLocks()  # by agent, so that none has both threads
        self._walls = metrics.counter(
            "walls", "Replies that were walls, by who served them.", "vendor", "site"
        )

    async def handle(self, call: Call, rest: Rest) -> Reply:
        with await rest(call) as reply:
            reply.verdict = await self.inspect(call, reply)
            note_evidence(call, reply.verdict)
        return reply

    async def inspect(self, call: Call, reply: Reply) -> Verdict:
        """Judge from the head and a bounded amount of the body, which is put back unchanged."""
        head, target = Head(reply.status, reply.headers, call.target.host), call.target
        if not _is_held(call, head):
            verdict = self.of_head(call.rules, head)
            return verdict if call.rules.walls == "ignore" else self._counted(target, verdict)
        classifier = self._classifier()
        if self._loading and not self._loading.done():
            await asyncio.shield(self._loading)
        settings = self._policy.settings.walls
        may_stream = "content-length" not in head.headers and media_type(head) in _MAY_BE_A_NOTICE
        limit = LONGEST_NOTICE if may_stream else settings.hold_size
        # A browser draws a page as it comes, and the end of a longer one is out of reach.
        fits = _is_within(head.headers.get("content-length", "0"), limit)
        memory = self._memory.lease(agent := call.caller.agent)
        sample = Sample(classifier, head, limit, fits and not call.decision.navigation, memory)
        try:
            await _hold(reply, sample, settings.hold_time, may_stream)
            if may_stream and not sample.whole:
                return self._counted(target, classifier.of_head(head))
            verdict = sample.quick_verdict() or await self._in_thread(agent, sample.verdict)
        finally:
            memory.release()
        reply.judged_whole = sample.is_final()
        return self._counted(target, verdict)

    def of_head(self, rules: Rules, head: Head) -> Verdict:
        if rules.walls == "ignore":
            return verdict_of_status(head.status)
        return self._classifier().of_head(head)

    async def judge(
        self, agent: str, rules: Rules, target: Target, reply: Reply, html: str
    ) -> Verdict:
        """Judge a whole decoded or rendered page, without stalling the loop."""
        head = Head(reply.status, reply.headers, target.host)
        if rules.walls == "ignore" or rules.kind is not Kind.PAGE:
            return self.of_head(rules, head)
        if reply.judged_whole:
            return reply.verdict
        judging = partial(verdict_on_whole, self._classifier(), head, html)
        verdict = await self._in_thread(agent, judging)
        return verdict if reply.verdict.outcome is Outcome.WALL else self._counted(target, verdict)

    async def _in_thread(self, agent: str, judging: Callable[[], Verdict]) -> Verdict:
        async with self._turns(agent), self._threads:
            return await asyncio.to_thread(judging)

    def _classifier(self) -> Classifier:
        own = self._policy.settings.walls.signatures
        if own is not self._own:
            self._own, self._current = own, Classifier(own)
        return self._current

    async def warm_up(self) -> None:
        self._loading = self._tasks.spawn(asyncio.to_thread(_load))

    def _counted(self, target: Target, verdict: Verdict) -> Verdict:
        if verdict.outcome is Outcome.WALL:
            self._walls.labels(verdict.vendor or "unknown", self._metrics.site(target.site)).inc()
        return verdict


@dataclass(frozen=True)
class ClassifyHeadStage(Stage):
    """Judges robots.txt by its head alone, and counts no wall."""

    classify: ClassifyStage

    async def handle(self, call: Call, rest: Rest) -> Reply:
        with await rest(call) as reply:
            reply.verdict = self.classify.of_head(
                call.rules, Head(reply.status, reply.headers, call.target.host)
            )
            note_evidence(call, reply.verdict)
        return reply


def note_evidence(call: Call, verdict: Verdict) -> None:
    if verdict.outcome is Outcome.OK or verdict.evidence:
        call.trace.note(
            "evidence", None if verdict.outcome is Outcome.OK else "; ".join(verdict.evidence)
        )


def _load() -> None:
    phrasebook()
    scorers()


def _is_held(call: Call, head: Head) -> bool:
    if call.kind not in READ_KINDS or call.rules.walls == "ignore" or call.method == "HEAD":
        return False
    if not has_page(head.status):
        return False
    if not (kind := media_type(head)):  # a browser would take this for a page
        return _is_within(head.headers.get("content-length", "0"), _UNTYPED)
    if kind in _MAY_BE_A_NOTICE and call.kind is Kind.PAGE and head.status == 200:
        return _is_within(head.headers.get("content-length", "0"), LONGEST_NOTICE)
    return kind.startswith(HTML)


def _is_within(length: str, most: int) -> bool:
    return length.isdecimal() and len(length) < 9 and int(length) <= most


async def _hold(reply: Reply, sample: Sample, seconds: float, may_stream: bool) -> None:
    held, may_be_live = [], "content-length" not in reply.headers
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds) as limit:
                while sample.wants_more:
                    if may_be_live and sample.plainly_content:
                        async with asyncio.timeout(_PAUSE):
                            held.append(await reply.read())
                    else:
                        held.append(await reply.read())
                    await sample.add(held[-1])
                    if may_stream and sample.wants_more and sample.has_a_message():
                        may_stream = False
                        limit.reschedule(asyncio.get_running_loop().time() + _TO_END)
    except Refusal as cut_short:
        reply.break_off(cut_short)
    finally:
        reply.unread(b"".join(held))
