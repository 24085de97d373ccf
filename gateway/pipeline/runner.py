"""Running a call along a list of stages. One that raises refuses it, and it is recorded once."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from gateway.model.call import Call, Result
from gateway.model.exhaustion import exhausted
from gateway.model.message import Reply
from gateway.model.outcome import Outcome, Refusal, Verdict
from gateway.pipeline.explanation import Explanation
from gateway.pipeline.open_calls import OpenCall, OpenCalls
from gateway.pipeline.stage import Stage, chain

Recorder = Callable[[Call, Result], None]
log = logging.getLogger(__name__)
_CLIENT_LEFT = Result(Verdict(Outcome.ERROR, "client_left"))


class Pipeline:
    """A list of stages, and the recorders that hear how each call ended."""

    def __init__(
        self, stages: Sequence[Stage], recorders: Sequence[Recorder], open_calls: OpenCalls
    ) -> None:
        self._stages, self._recorders, self._open_calls = stages, recorders, open_calls
        self._chain = chain(stages)
        finishers = [s.finish for s in stages if type(s).finish is not Stage.finish]
        self._hearers = [*finishers, *recorders]

    @asynccontextmanager
    async def open(
        self, call: Call, within: AbstractAsyncContextManager[object] | None = None
    ) -> AsyncIterator[Reply]:
        """Run `call`. The block may revise `reply.verdict` or raise a Refusal; either is recorded.

        `within` is a door's limit on the wait for a reply, and ends in a Refusal of its own.
        """
        entry, reply, result = self._open_calls.add(call), None, _CLIENT_LEFT
        try:
            if within is None:
                reply = await self._answer(entry)
            else:
                async with within:
                    reply = await self._answer(entry)
            entry.answered = True
            call.trace.head_ready()
            yield reply
            result = Result(reply.verdict, complete=True)
        except Refusal as refusal:
            result = Result(refusal.verdict, refusal)
            raise
        except (asyncio.CancelledError, ConnectionError):
            if (cut := call.decision.refusal) and entry.resume():
                result = Result(cut.verdict, cut)
                raise cut from None
            result = Result(reply.verdict) if reply else result
            call.trace.note("ended", "before the reply was delivered in full")
            raise
        except Exception as error:
            fault = internal_error(call.id)
            result = Result(fault.verdict, fault)
            raise fault from error
        finally:
            self._open_calls.remove(entry)
            call.decision.result = result
            if reply:
                reply.close()
            self._record(call, result, self._hearers)

    def refused(self, call: Call, refusal: Refusal) -> None:
        """Record a call that its door turned away before the first stage."""
        self._record(call, Result(refusal.verdict, refusal), self._recorders)

    async def explain(
        self, call: Call, *, offline: bool = False, whole: bool = True
    ) -> Explanation:
        """Ask each stage in turn. Unless `whole`, stop at the first that objects."""
        explanation = Explanation(offline)
        for stage in self._stages:
            await stage.explain(call, explanation)
            if explanation.settled or (not whole and (explanation.refusal or explanation.doubt)):
                break
        return explanation

    async def _answer(self, entry: OpenCall) -> Reply:
        while True:
            try:
                return await self._chain(entry.call)
            except asyncio.CancelledError:
                if entry.call.decision.refusal or not entry.resume():
                    raise

    def _record(self, call: Call, result: Result, recorders: Sequence[Recorder]) -> None:
        for recorder in recorders:
            try:
                recorder(call, result)
            except Exception:
                log.exception("Request %s could not be recorded", call.id)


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
