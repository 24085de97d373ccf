"""Exceptions that a person allowed for a time, as they bear on a request.

One lifts only the rules that its person was shown, under the policy that they were shown in.
It can name an `access` key or a refusal by robots.txt, so nothing else is ever opened.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from gateway.model.call import Call, Excepted
from gateway.model.caller import Caller
from gateway.model.target import Target
from gateway.policy.faults import Key
from gateway.policy.paths import PathPattern, decoded
from gateway.policy.policy import Policy
from gateway.util.clock import Clock


@dataclass(frozen=True, slots=True)
class ExceptionScope:
    """The requests that an exception is for."""

    origin: str
    method: str
    paths: tuple[PathPattern, ...]

    @classmethod
    def of(cls, origin: str, method: str, paths: Iterable[str]) -> "ExceptionScope":
        return cls(origin, method, tuple(PathPattern.parse(path).as_written() for path in paths))

    def covers(self, method: str, target: Target) -> bool:
        """However a server reads the path."""
        return (method, target.origin) == (self.method, self.origin) and all(
            any(pattern.matches(decoded(path)) for pattern in self.paths) for path in target.paths
        )

    def outranks(self, other: "ExceptionScope", target: Target) -> bool:
        """As a denial. A no to a whole folder leaves a yes to one of its pages standing."""
        readings = [decoded(path).casefold() for path in target.paths]
        denied = [pattern.lower() for pattern in self.paths]
        return (
            (self.method, self.origin) == (other.method, other.origin)
            and any(pattern.matches(path) for pattern in denied for path in readings)
            and all(any(p.lower().covers(each) for p in other.paths) for each in denied)
        )


@dataclass(frozen=True, slots=True)
class ExceptionAnswer:
    """A person's yes or no to an exception, for as long as it stands."""

    id: str
    allowed: bool
    agent: str
    principal: str
    scope: ExceptionScope
    host: str
    lifts: frozenset[Key | str]  # stored `access` keys, and the reasons of robots.txt's refusals
    policy: str  # its digest
    until: float


class Exceptions:
    """The answers that stand, in memory."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.by_agent: dict[str, list[ExceptionAnswer]] = {}

    def load(self, answers: Sequence[ExceptionAnswer]) -> None:
        self.by_agent = {}
        for answer in answers:
            self.by_agent.setdefault(answer.agent, []).append(answer)

    def at(self, caller: Caller, host: str, policy: Policy) -> list[ExceptionAnswer]:
        """Those that the caller holds at `host`. One given to a grant never helps its parent."""
        return [
            each
            for each in self._standing(caller.agent, host)
            if each.allowed and each.policy == policy.digest and each.principal in caller.holders
        ]

    def covering(self, call: Call, policy: Policy) -> Excepted | None:
        caller, target = call.caller, call.target
        denials = [e.scope for e in self._standing(caller.agent, target.host) if not e.allowed]
        found = [
            each
            for each in self.at(caller, target.host, policy)
            if each.scope.covers(call.method, target)
            and not any(denial.outranks(each.scope, target) for denial in denials)
        ]
        stored = (lift for each in found for lift in each.lifts)
        lifts = frozenset(it if isinstance(it, str) else policy.key_of(it) for it in stored)
        return Excepted(tuple(each.id for each in found), lifts) if found else None

    def apply(self, call: Call, policy: Policy) -> None:
        """Loosen the rules that the call has just been given."""
        decision = call.decision
        decision.excepted = excepted = self.covering(call, policy)
        if not excepted or call.rules.access == "allow":
            return
        view = policy.view(call.caller.agent, call.target.host)
        left = view.access_without(view.readings(call.method, call.target), excepted.lifts)
        if left and left.value != "allow":
            access, key, source = left.value, left.key, str(left.place)
        else:
            access, key, source = "allow", excepted.ids, ", ".join(excepted.ids)
        sources = {**call.rules.sources, "access": source}
        decision.rules = replace(call.rules, access=access, access_key=key, sources=sources)

    def _standing(self, agent: str, host: str) -> list[ExceptionAnswer]:
        now = self._clock.now()
        return [e for e in self.by_agent.get(agent, ()) if e.host == host and e.until > now]
