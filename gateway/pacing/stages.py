"""The stages that make a request wait for its turn."""

import math
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass
from functools import partial

from gateway.model.call import Call
from gateway.model.message import Reply
from gateway.model.rules import Kind, Pace
from gateway.pacing.constraints import constraints_of
from gateway.pacing.pacer import Pacer, Turn
from gateway.pipeline.explanation import Explanation
from gateway.pipeline.stage import Rest, Stage
from gateway.policy.source import PolicySource
from gateway.util.clock import Clock

_KINDS = {
    Kind.PAGE: "page",
    Kind.API: "api: no robots.txt, and bodies are not inspected",
    Kind.TUNNEL: "tunnel: TLS stays closed, so nothing is inspected, added or signed",
}


@dataclass(frozen=True)
class KindStage(Stage):
    """Holds a document that was sent for as an asset, a program or data until a page's turn."""

    policy: PolicySource
    pacer: Pacer

    async def handle(self, call: Call, rest: Rest) -> Reply:
        reply = await rest(call)
        if call.decision.prepaid is not None:
            with reply:
                await call.trace.queued(self.pacer.wait_as_page(call))
        return reply

    async def explain(self, call: Call, explanation: Explanation) -> None:
        detail = _KINDS[call.kind]
        if opener := self.policy.current.opened_by(call.caller.agent, call.target.host):
            detail += f". It would be a tunnel, but {opener} needs to see inside"
        explanation.say("kind", "pass", detail, call.rules.sources.get("kind"))


@dataclass(frozen=True)
class PaceStage(Stage):
    """Waits for an attempt's turn, and keeps its place until the reply is closed."""

    policy: PolicySource
    clock: Clock
    pacer: Pacer

    async def handle(self, call: Call, rest: Rest) -> Reply:
        turn = await call.trace.queued(self._admit(call))
        try:
            reply = await rest(call)
        except BaseException:
            self.pacer.leave(turn)
            raise
        with reply:
            reply.closers.append(partial(self.pacer.leave, turn))
            await self.pacer.observe(call, turn, reply)
        return reply

    def _admit(self, call: Call) -> Awaitable[Turn]:
        return self.pacer.admit(call)

    async def explain(self, call: Call, explanation: Explanation) -> None:
        rules, source = call.rules, call.rules.sources.get
        wait, hold, refusal = self.pacer.forecast(call)
        if not hold:
            each = " for calls without a credential" if call.kind is Kind.API else ""
            explanation.say("holds", "pass", f"No hold{each}.")
        elif refusal:
            explanation.refuse("holds", refusal, source("max_wait"))
        else:
            left = math.ceil(hold.until - self.clock.steady())
            explanation.say("holds", "pass", f"It waits {left} s, because {hold.why}.")
        if hold or not refusal:
            said = "; ".join(self._limits(call, 0 if hold else wait))
            explanation.say("pace", "pass", said, source("rate") or source("kind"))
        elif rules.report_only:
            explanation.say("pace", "report", f"Only logged: {refusal}", source("rate"))
        else:
            explanation.refuse("pace", refusal, source("rate"))

    def _limits(self, call: Call, wait: float) -> Iterator[str]:
        rules, agent, policy = call.rules, call.caller.agent, self.policy.current
        if call.kind is Kind.PROGRAM and rules.program_pace:
            yield f"{_pace_text(rules.program_pace)} for programs at {call.target.site}"
        else:
            yield f"{_pace_text(rules.pace)} at {call.target.site}"
        if rules.agent_pace:
            yield f"{_pace_text(rules.agent_pace)} for {agent} ({rules.sources.get('agent_rate')})"
        if overall := policy.agent(agent).rate:
            where = policy.where("agents", agent, "rate")
            yield f"{_rate_text(overall)} for {agent} over all sites ({where})"
        if most := constraints_of(call, policy.settings)[1].concurrency:
            yield f"{most} at once"
        if call.kind is Kind.PAGE and rules.program_pace:
            yield f"{_pace_text(rules.program_pace)} if the reply is data"
        if wait > 0:
            yield f"the next turn is in {wait:.1f} s"


class RobotsPaceStage(PaceStage):
    """The same for robots.txt, which has a queue of its own and is no part of an agent's rate."""

    def _admit(self, call: Call) -> Awaitable[Turn]:
        return self.pacer.admit_robots_txt(call)


def _rate_text(rate: float) -> str:
    if rate == math.inf:
        return "unlimited"
    units = {"s": 1, "min": 60, "hour": 3600, "day": 86400}
    unit = next((unit for unit, seconds in units.items() if rate * seconds > 0.999), "day")
    return f"{rate * units[unit]:.6g}/{unit}"


def _pace_text(pace: Pace | None) -> str:
    if pace is None or pace.per_second == math.inf:
        return "unlimited"
    return f"{_rate_text(pace.per_second)} with a burst of {pace.burst}"
