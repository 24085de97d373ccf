"""The one path that every request takes, whichever door it came through.

    policy → robots → approval → [ pace → secrets → sign → guarded dial → classify ] → record

A stage that raises refuses the request, and every request is recorded exactly once.
"""

import asyncio
import logging
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from gateway.approvals import tickets
from gateway.approvals.stage import ApprovalStage
from gateway.auth.admission import AdmissionStage
from gateway.model.exchange import Door, Exchange, Headers, Prepare, Reply
from gateway.model.exhaustion import exhausted
from gateway.model.outcome import Outcome, Refusal, Verdict
from gateway.model.rules import Kind
from gateway.net.upstream import StaleConnection, is_repeatable
from gateway.pacing.loops import LoopStage
from gateway.pacing.pacer import Pacer
from gateway.payments.stage import PaymentStage
from gateway.robots.stage import RobotsStage
from gateway.runtime import Runtime
from gateway.secrets import Secrets
from gateway.signing.signer import SigningStage
from gateway.util.tasks import uninterrupted
from gateway.walls.inspector import Inspector

log = logging.getLogger(__name__)
_UNTIMED = nullcontext()
CLIENT_LEFT = Verdict(Outcome.ERROR, "client_left")


@dataclass(eq=False)
class Pipeline:
    rt: Runtime
    gate: AdmissionStage
    robots: RobotsStage
    loops: LoopStage
    risky: ApprovalStage
    broker: PaymentStage
    pacer: Pacer
    secrets: Secrets
    signer: SigningStage
    inspector: Inspector
    recorders: list[Callable[[Exchange], None]] = field(default_factory=list)
    active: int = 0
    _by_agent: Counter[str] = field(default_factory=Counter)
    _open: dict[Exchange, asyncio.Task[Any]] = field(default_factory=dict)
    _interrupted: dict[Exchange, Refusal | None] = field(default_factory=dict)  # None: start again

    def __post_init__(self) -> None:
        self.rt.policy.listeners.append(self._review)
        self.rt.changes.subscribe(tickets.TOPIC, self._review_allowances)
        self.rt.every(1, self._review_allowances)

    @asynccontextmanager
    async def open(
        self, ex: Exchange, within: AbstractAsyncContextManager[object] = _UNTIMED
    ) -> AsyncIterator[Reply]:
        """Run `ex`. The block may revise `reply.verdict` or raise a Refusal; either is recorded.

        `within` is a door's limit on the wait for a reply, and ends in a Refusal of its own.
        """
        reply = None
        self.active += 1
        self._by_agent[agent := ex.caller.agent] += 1
        task = asyncio.current_task()
        assert task
        self._open[ex] = task
        try:
            async with within:
                while reply is None:
                    try:
                        reply = await self._run(ex)
                    except asyncio.CancelledError:
                        if self._interrupted.get(ex, True):
                            raise
                        del self._interrupted[ex]
                        if task.uncancel():
                            raise
                        ex.allowance = None
            ex.answered = time.perf_counter()
            yield reply
            ex.verdict = reply.verdict
        except Refusal as refusal:
            ex.refusal, ex.verdict = refusal, refusal.verdict
            raise
        except (asyncio.CancelledError, ConnectionError):
            if (cut := self._interrupted.get(ex)) and not task.uncancel():
                ex.verdict = cut.verdict
                raise cut from None
            ex.verdict = reply.verdict if reply else CLIENT_LEFT
            ex.notes["ended"] = "before the reply was delivered in full"
            raise
        except Exception as error:
            ex.refusal = internal_error(ex.id)
            ex.verdict = ex.refusal.verdict
            raise ex.refusal from error
        finally:
            del self._open[ex]
            self._interrupted.pop(ex, None)
            self.active -= 1
            self._by_agent[agent] -= 1
            if reply:
                reply.close()
            self.record(ex)

    def record(self, ex: Exchange) -> None:
        for recorder in self.recorders:
            try:
                recorder(ex)
            except Exception:
                log.exception("Request %s could not be recorded", ex.id)

    def _review(self) -> None:
        """Judge every open request by a new policy. One that has not left starts again."""
        for ex in () if self.rt.policy.error else self._open:
            if ex.kind is Kind.TUNNEL:  # its door ends it
                continue
            if not ex.sent:
                self._interrupt(ex, None)
            elif refusal := self.gate.review(ex):
                self._interrupt(ex, refusal)

    async def _review_allowances(self) -> None:
        resting = [ex for ex in self._open if ex.allowance and (ex.upgrade or not ex.sent)]
        in_force = await self.risky.allowed() if resting else ()
        for ex in resting:
            if ex in self._open and ex.allowance and ex.allowance not in in_force:
                if not ex.sent:
                    self._interrupt(ex, None)
                elif ex.upgrade and ex.rules.access == "ask":
                    self._interrupt(ex, _allowance_ended())

    def _interrupt(self, ex: Exchange, refusal: Refusal | None) -> None:
        if ex not in self._interrupted:
            if refusal:
                told = f"{refusal.detail} It had reached the site before that, and was cut off."
                ex.refusal = refusal = replace(refusal, detail=told)
            self._interrupted[ex] = refusal
            self._open[ex].cancel()

    async def _run(self, ex: Exchange) -> Reply:
        await self.gate.admit(ex, self.active, self._by_agent[ex.caller.agent])
        if ex.kind is Kind.TUNNEL:
            return await self._tunnel(ex)
        if ex.door is Door.ROBOTS:
            return await self._attempt(ex, None)
        if not ex.counted:
            self.gate.grants.check_quota(ex.caller)
        await self._robots(ex)
        await self.loops.check(ex)
        if ex.rules.access == "ask":
            await self.risky.check(ex)
        if ex.caller.grants and not ex.counted:
            await uninterrupted(self._count(ex))
        reply = await self.broker.send(ex, self._attempt)
        try:
            if ex.kind is Kind.ASSET and await self.pacer.promote(ex, reply):
                await self._robots(ex)
                await self.pacer.settle(ex)
                if reply.verdict.outcome is Outcome.OK:  # as an asset, only its head was judged
                    reply.verdict = await self.inspector.inspect(ex, reply)
            self.robots.review(ex, reply)
        except BaseException:
            reply.close()
            raise
        return reply

    async def _count(self, ex: Exchange) -> None:
        await self.gate.grants.count(ex.caller)
        ex.counted = True

    async def _robots(self, ex: Exchange) -> None:
        if ex.caller.person:  # robots.txt speaks to crawlers, and most disallow their sign-in page
            return
        began = time.perf_counter()
        try:
            await self.robots.check(ex, self.open)
        finally:
            ex.queued += time.perf_counter() - began

    async def _attempt(self, ex: Exchange, prepare: Prepare | None) -> Reply:
        release = await self._turn(ex)
        reply = None
        try:
            try:
                reply = await self._send(ex, prepare, fresh=prepare is not None)
            except StaleConnection:
                # RFC 9112 §9.3.1, but signed afresh, and never with a body or a payment.
                if not is_repeatable(ex):
                    raise
                reply = await self._send(ex, None, fresh=True)
            reply.closers.append(release)
            ex.upstream_status = reply.status
            await self.pacer.observe(ex, reply)
            await self.secrets.mask(ex, reply, paid=prepare is not None)
            reply.verdict = await self.inspector.inspect(ex, reply)
        except BaseException:
            (reply.close if reply else release)()
            raise
        return reply

    async def _send(self, ex: Exchange, prepare: Prepare | None, *, fresh: bool) -> Reply:
        headers = ex.headers.copy()
        if "Host" not in headers:
            headers = Headers([("Host", ex.target.authority), *headers.items()])
        await self.secrets.attach(ex, headers)
        cover = await prepare(headers) if prepare else ()
        self.signer.sign(ex, headers, cover)
        return await self.rt.upstream.send(ex, headers, fresh=fresh)

    async def _tunnel(self, ex: Exchange) -> Reply:
        release = await self._turn(ex)
        try:
            ex.notes["inspected"] = "no"
            return await self.rt.upstream.tunnel(ex)
        finally:
            release()

    async def _turn(self, ex: Exchange) -> Callable[[], None]:
        began = time.perf_counter()
        try:
            release = await self.pacer.admit(ex)
        finally:
            ex.queued += time.perf_counter() - began
        try:
            self.gate.confirm(ex)  # the caller may have been paused or revoked while it queued
            if ex.sent and ex.allowance and ex.allowance not in await self.risky.allowed():
                raise _allowance_ended()  # between the site's price and the paid attempt
        except BaseException:
            release()
            raise
        return release


def _allowance_ended() -> Refusal:
    detail = "The allowed rule that this request passed on has ended."
    return Refusal(Outcome.DENIED, "allowance_ended", detail)


def internal_error(request_id: str) -> Refusal:
    """Log the exception in hand. Its text may hold anything, so the agent is told none of it."""
    if refusal := exhausted(sys.exception()):
        log.error("Request %s: %s", request_id, refusal)
        return refusal
    log.exception("Request %s failed inside the gateway", request_id)
    return Refusal(
        Outcome.ERROR,
        "internal_error",
        "The gateway failed while handling the request.",
        f"Look for {request_id} in the gateway's output.",
        status=503,
    )
