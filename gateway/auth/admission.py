"""May this caller make this request at all?"""

from collections.abc import Awaitable
from dataclasses import dataclass, replace

from gateway.auth import overrides
from gateway.auth.callers import Callers
from gateway.auth.grants import limits
from gateway.auth.grants.authority import Grants
from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.model.problem import MAY_ASK, NOTES
from gateway.model.rules import Kind
from gateway.pipeline.explanation import Explanation
from gateway.pipeline.open_calls import OpenCalls
from gateway.pipeline.stage import Rest, Stage
from gateway.policy.exceptions import Exceptions
from gateway.policy.kinds import claimed_kind
from gateway.policy.mends import narrowest
from gateway.policy.policy import Policy
from gateway.policy.source import PolicySource
from gateway.util.tasks import uninterrupted

_SHEET_WAIT = 2.0  # seconds; its page can do without it


@dataclass(frozen=True)
class AdmissionStage(Stage):
    """Sets a call's rules and kind, or refuses it. No name is looked up before this."""

    policy: PolicySource
    callers: Callers
    grants: Grants
    open_calls: OpenCalls
    exceptions: Exceptions

    async def handle(self, call: Call, rest: Rest) -> Reply:
        await self._admit(call)
        return await rest(call)

    async def explain(self, call: Call, explanation: Explanation) -> None:
        if await explanation.passes("policy", call, self._admit(call), "access"):
            rule = call.rules.sources.get("access")
            explanation.say("policy", "pass", f"access: {call.rules.access}", rule)
        explanation.offline |= explanation.refusal is not None
        by_connect = call.door is Door.PROXY and call.target.scheme == "https"
        if by_connect and call.rules.kind is Kind.TUNNEL:
            call.decision.kind = Kind.TUNNEL

    def tunnels(self, caller: Caller, host: str) -> bool:
        """Whether the caller's CONNECT to `host` is passed on with TLS closed."""
        policy = self.policy.current
        return policy.tunnels(caller.agent, host) and not (
            limits.needs_sight(caller.grants) or self.exceptions.at(caller, host, policy)
        )

    async def confirm(self, call: Call) -> None:
        self.callers.check(call.caller)

    def review(self) -> None:
        """Judge every open call by a new policy. One that has not left starts again."""
        policy = self.policy.current
        for entry in () if self.policy.error else self.open_calls:
            if entry.unsent:
                entry.restart()
                continue
            call = entry.call
            if call.decision.loopback and not call.decision.loopback.judged:
                continue
            call.decision.rules = policy.rules(call.caller.agent, call.method, call.target)
            try:
                if call.door is Door.ROBOTS:
                    _judge_robots_txt(call, policy, self.exceptions)
                else:
                    self.exceptions.apply(call, policy)
                    self._judge(call, policy, may_ask=call.decision.approval is not None)
            except Refusal as refusal:
                entry.cut(refusal)

    async def _admit(self, call: Call) -> None:
        policy, caller = self.policy.current, call.caller
        _match(call, policy)
        if self.exceptions.by_agent or call.decision.excepted:
            self.exceptions.apply(call, policy)
        self.callers.check(caller)
        most, active = policy.settings.limits.requests, len(self.open_calls)
        if active > most:
            raise overloaded("requests", most)
        check_share("requests", most, active, caller.agent, self.open_calls.by_agent[caller.agent])
        if call.decision.style_sheet:
            _as_part_of_its_page(call)
        self._judge(call, policy, may_ask=not call.decision.style_sheet)
        if caller.grants:  # raised, not given to `call.refuse`: `mode: report` never loosens one
            limits.check(call)
        if call.request.body:
            await overrides.judge_body(call, call.request.body, policy)
        if not (call.stored or call.decision.counted):
            self.grants.check_quota(caller)

    def _judge(self, call: Call, policy: Policy, *, may_ask: bool) -> None:
        if call.method == "CONNECT":
            may_ask = False
            if not self.tunnels(call.caller, call.target.host):  # a new policy must see inside
                raise _denied(call, policy)
        if call.rules.access == "deny" or (call.rules.access == "ask" and not may_ask):
            call.refuse(_denied(call, policy))
        overrides.judge(call, policy)


@dataclass(frozen=True)
class RobotsAdmissionStage(Stage):
    """Admits a request for robots.txt. Many can wait on one, so it outlives the caller's token."""

    policy: PolicySource
    exceptions: Exceptions

    async def handle(self, call: Call, rest: Rest) -> Reply:
        _match(call, self.policy.current)
        _judge_robots_txt(call, self.policy.current, self.exceptions)
        limits.check_host(call.caller.grants, call.target.host)  # a site can redirect it
        return await rest(call)


@dataclass(frozen=True)
class QuotaStage(Stage):
    """Counts a request that is about to be sent against its grants' quotas, once."""

    grants: Grants

    def handle(self, call: Call, rest: Rest) -> Awaitable[Reply]:
        return self._counted(call, rest) if call.caller.grants else rest(call)

    async def _counted(self, call: Call, rest: Rest) -> Reply:
        if not call.decision.counted:
            await uninterrupted(self._count(call))
        return await rest(call)

    async def _count(self, call: Call) -> None:
        await self.grants.count(call.caller)
        call.decision.counted = True


def _match(call: Call, policy: Policy) -> None:
    decision = call.decision
    decision.rules = policy.rules(call.caller.agent, call.method, call.target)
    decision.kind, decision.navigation = claimed_kind(call, policy)


def _as_part_of_its_page(call: Call) -> None:
    """A style sheet is an asset that waits little, and its page was counted for both."""
    decision = call.decision
    decision.kind = Kind.ASSET if decision.kind is Kind.PAGE else decision.kind
    decision.rules = replace(call.rules, max_wait=min(call.rules.max_wait, _SHEET_WAIT))
    decision.counted = True


def _judge_robots_txt(call: Call, policy: Policy, exceptions: Exceptions) -> None:
    """A rule or exception that opens one folder of a site does not shut out its robots.txt."""
    caller, host = call.caller, call.target.host
    if policy.closes(caller.agent, host) and not exceptions.at(caller, host, policy):
        call.refuse(_denied(call, policy))


def _denied(call: Call, policy: Policy) -> Refusal:
    rule, agent = call.rules.sources.get("access"), call.caller.agent
    mend = narrowest(policy, call, "access", "allow", "To allow just this")
    return Refusal(
        Outcome.DENIED,
        "policy",
        f"The policy does not let {agent} send this {call.method} to {call.target.host}.",
        mend,
        rule=rule,
        note=f"{NOTES[Outcome.DENIED]} {MAY_ASK}",
    )


def overloaded(limit: str, value: int) -> Refusal:
    return Refusal(
        Outcome.ERROR,
        "overloaded",
        f"The gateway is at its limit of {value} {limit}.",
        f"Raise limits.{limit}, or add a replica.",
        status=503,
        retry_after=1,
    )


def check_share(limit: str, value: int, total: int, agent: str, own: int) -> None:
    """The last eighth of a limit is kept from an agent that holds over half of it."""
    kept = value // 8
    if kept and total > value - kept and own > value // 2:
        detail = f"{agent} holds most of the gateway's {value} {limit}. The rest are for others."
        raise replace(overloaded(limit, value), detail=detail)
