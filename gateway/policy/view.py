"""The policy as it bears on one agent at one host."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain

from gateway.model.target import Target
from gateway.policy.decide import combine
from gateway.policy.faults import Key
from gateway.policy.paths import decoded
from gateway.policy.precedence import Choices, RuleChoice, stricter, strictest
from gateway.policy.table import HostRules, RuleEntry, matching, winners

Matches = tuple[RuleEntry, ...]
Reading = tuple[bool, Matches, Matches]  # folded?, shared and own


@dataclass(slots=True, eq=False)
class HostView:
    """The policy as it bears on one agent, for all hosts that match the same patterns."""

    defaults: Choices
    shipped: list[RuleEntry]
    whole: list[RuleEntry]
    partial: list[HostRules]  # shipped ones too
    own_base: Choices
    own_whole: list[RuleEntry]
    own_partial: list[HostRules]
    sight: RuleChoice | None = None  # what needs to see inside TLS, if anything does

    def shared(self, found: Matches = (), fold: bool = False) -> Choices:
        shipped = winners([*self.shipped, *(e for e in found if e.shipped)], fold)
        written = {name: c for name, c in self.defaults.items() if not c.place.shipped}
        rules = winners([*self.whole, *(e for e in found if not e.shipped)], fold)
        return self.defaults | shipped | written | rules

    def own(self, found: Matches = (), fold: bool = False) -> Choices:
        return self.own_base | winners([*self.own_whole, *found], fold)

    def access(self) -> RuleChoice:
        shared = self.shared()["access"]
        return stricter("access", shared, self.own().get("access", shared))

    def readings(self, method: str, target: Target) -> list[Reading]:
        return [
            (
                fold,  # some servers ignore case, so /ADMIN must not slip past a rule on /admin
                matching(self.partial, method, path, fold),
                matching(self.own_partial, method, path, fold) if self.own_partial else (),
            )
            for path in map(decoded, target.paths)
            for fold in (False, True)
        ]

    def choices(self, readings: Iterable[Reading]) -> Choices:
        return strictest(
            combine(self.shared(shared, fold), self.own(own, fold), self.sight is not None)
            for fold, shared, own in readings
        )

    def access_without(
        self, readings: list[Reading], lifted: Collection[Key | str]
    ) -> RuleChoice | None:
        """What would decide `access` if the `lifted` keys were not written."""

        def stays(choices: Choices) -> bool:
            return "access" in choices and choices["access"].key not in lifted

        found = []
        for fold, shared, own in readings:
            layers = (
                (self.defaults, (*self.whole, *shared)),
                (self.own_base, (*self.own_whole, *own)),
            )
            for base, entries in layers:
                choices = winners([e for e in entries if stays(e.choices)], fold) or base
                found += [{"access": choices["access"]}] if stays(choices) else []
        return strictest(found).get("access")

    def is_tunnel(self) -> bool:
        return bool(combine(self.shared(), self.own(), must_see=False)["kind"].value == "tunnel")

    def closed(self) -> bool:
        for choose, partial in ((self.shared, self.partial), (self.own, self.own_partial)):
            samples = (
                matching(partial, method, entry.path.example, False)
                for rules in partial
                for entry in rules.partial()
                if "access" in entry.choices and entry.choices["access"].value != "deny"
                for method in entry.methods or [""]
            )
            verdicts = (choose(found).get("access") for found in chain([()], samples))
            if all(access and access.value == "deny" for access in verdicts):
                return True
        return False
