"""The stages that belong to no feature: answering from a stored reply, and sending."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from gateway.model.call import Call
from gateway.model.message import Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.model.trace import Phase
from gateway.net import guard
from gateway.net.dial import UnknownIssuer, fixed_address
from gateway.net.upstream import StaleConnection, Upstream, is_repeatable
from gateway.pipeline.explanation import Explanation
from gateway.pipeline.stage import Rest, Stage
from gateway.policy.source import PolicySource


class StoredReplyStage(Stage):
    """Answers with the reply that the door holds, now that the stages before it have agreed."""

    def handle(self, call: Call, rest: Rest) -> Awaitable[Reply]:
        return _given(call.stored.reply) if call.stored else rest(call)


async def _given(reply: Reply) -> Reply:
    return reply


class RecheckStage(Stage):
    """Asks again for the caller's authority, which may have ended while the request was queued."""

    def __init__(self, *checks: Callable[[Call], Awaitable[None]]) -> None:
        self._checks = checks

    async def handle(self, call: Call, rest: Rest) -> Reply:
        for check in self._checks:
            await check(call)
        return await rest(call)


@dataclass(frozen=True)
class ResendStage(Stage):
    """Repeats a request that met a closed connection (RFC 9112 §9.3.1), signed afresh.

    With `complete_chain`, also one that never left for want of an intermediate certificate.
    """

    complete_chain: Callable[[Call, UnknownIssuer], Awaitable[None]] | None = None

    async def handle(self, call: Call, rest: Rest) -> Reply:
        try:
            return await rest(call)
        except StaleConnection:
            if not is_repeatable(call.request):
                raise
        except UnknownIssuer as unknown:
            if not self.complete_chain or call.decision.add_payment:  # it would be committed twice
                raise
            await self.complete_chain(call, unknown)
        return await rest(call)


@dataclass(frozen=True)
class DialStage(Stage):
    """Sends the request, or opens the tunnel, through the address guard."""

    policy: PolicySource
    upstream: Upstream
    on_leaving: Callable[[Call], None]

    async def handle(self, call: Call, rest: Rest) -> Reply:
        paying = call.decision.add_payment is not None  # it must not meet a closed connection
        if call.method == "CONNECT":
            call.trace.note("inspected", "no")
        self.on_leaving(call)
        sending = call.request, call.transfer, call.caller
        with call.trace.step(Phase.SITE) as step:
            if loopback := call.decision.loopback:
                reply = await self.upstream.send(*sending, at=loopback.addresses)
            else:
                reply = await self.upstream.send(*sending, fresh=paying)
            step.status = call.transfer.status
        return reply

    async def explain(self, call: Call, explanation: Explanation) -> None:
        if call.decision.loopback:
            return explanation.say("guard", "pass", "`doorstep run` opens this port.")
        policy, target = self.policy.current, call.target
        network = policy.settings.network
        if explanation.offline and not fixed_address(target.host, network):
            return explanation.unasked("guard", "The name is not looked up.")
        try:
            addresses = await self.upstream.dialer.permitted(
                target, next(iter(network.proxy), None)
            )
        except Refusal as refusal:
            if refusal.outcome is not Outcome.DENIED:  # it may resolve when it matters
                return explanation.say("guard", "unknown", refusal.detail)
            return explanation.refuse("guard", refusal, policy.where("network", "allow_private"))
        if not addresses:
            rule = policy.where("network", "proxy_resolves")
            return explanation.say("guard", "skip", "The upstream proxy resolves the name.", rule)
        address = guard.unmapped(addresses[0])
        for n, opening in enumerate(network.allow_private):
            if (sort := guard.reserved_as(address)) and not guard.judge(
                target.host, address, target.port, [opening], None
            ):
                rule = policy.where("network", "allow_private", n)
                return explanation.say("guard", "pass", f"{address} is {sort}, and allowed.", rule)
        return explanation.say("guard", "pass", f"{address} is a public address.")
