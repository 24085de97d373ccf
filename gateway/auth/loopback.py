"""A `run` command's requests to its own machine."""

from collections.abc import Sequence

from gateway.auth.callers import Callers
from gateway.auth.runs import Runs
from gateway.model.call import Call
from gateway.model.message import Reply
from gateway.model.outcome import verdict_of_status
from gateway.model.rules import Kind, Rules
from gateway.pipeline.stage import Rest, Stage, chain

_OWN = Rules(access="allow", kind=Kind.API)


class LoopbackStage(Stage):
    """Turns a call to a loopback port that its run may reach onto a short list of stages.

    Neither list signs, pays or adds a secret: the agent itself may be what listens there.
    """

    def __init__(
        self, runs: Runs, callers: Callers, own: Sequence[Stage], judged: Sequence[Stage]
    ) -> None:
        self._runs, self._callers = runs, callers
        self._own, self._judged = chain(own), chain(judged)

    async def handle(self, call: Call, rest: Rest) -> Reply:
        decision = call.decision
        decision.loopback = found = await self._runs.loopback(call.caller, call.target)
        if not found:
            return await rest(call)
        if found.judged:
            call.trace.note("loopback", "opened by doorstep run")
            reply = await self._judged(call)
        else:
            call.trace.note("loopback", "the command's own port")
            decision.rules = _OWN
            decision.kind = Kind.TUNNEL if call.method == "CONNECT" else Kind.API
            self._callers.check(call.caller)
            reply = await self._own(call)
        if not call.stored:
            reply.verdict = verdict_of_status(reply.status)
        return reply
