"""A loaded policy. It never changes; a reload makes a new one.

A request's values come from four layers, each over the one before: the shipped defaults, shipped
rules, the operator's defaults, the operator's rules. The agent's own rules then narrow them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from gateway.model.rules import Kind, Rules
from gateway.model.target import Target
from gateway.policy.decide import combine, rules_from
from gateway.policy.faults import FilePlace, Key, place_of
from gateway.policy.files import INDEXES_FILE, PolicyFile, shipped_default
from gateway.policy.paths import decoded
from gateway.policy.precedence import Choices, RuleChoice, stricter, strictest
from gateway.policy.schema import Settings
from gateway.policy.schema.identity import Identity
from gateway.policy.schema.rules import Agent
from gateway.policy.table import HostRules, RuleEntry, RuleTable, choices_of, matching, winners

_CACHED = 16384
_ANY_AGENT = Agent()
# These are not in the shipped file: an operator who copied them from it would override the
# shipped rules' kinds, and could never shorten a list that appends.
_BUILT_IN = {"kind": "page", "replace": ("wall",)}
Matches = tuple[RuleEntry, ...]
Reading = tuple[bool, Matches, Matches]  # folded?, shared and own


@dataclass(slots=True, eq=False)
class _HostView:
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


class Policy:
    """Settings and rules, indexed to say what holds for any request."""

    def __init__(self, settings: Settings, places: dict[Key, FilePlace], digest: str) -> None:
        self.settings = settings
        self.places = places
        self.digest = digest  # of the files that it was read from
        self.files: Sequence[PolicyFile] = ()
        self.outdated = False  # a command's view of a policy that rejected files were to replace
        origin = FilePlace(shipped_default().name, shipped=True)
        built_in = {k: RuleChoice(v, ("defaults", k), origin) for k, v in _BUILT_IN.items()}
        self._defaults = built_in | choices_of(settings.defaults, ("defaults",), places)
        self._shipped, self._operator = RuleTable(shipped=True), RuleTable()
        for n, rule in enumerate(settings.sites):
            place = places["sites", n]
            if settings.learn_indexes or place.file != INDEXES_FILE:
                (self._shipped if place.shipped else self._operator).add(rule, ("sites", n), places)
        self._own = {name: RuleTable() for name in settings.agents}
        for name, agent in settings.agents.items():
            for n, narrowing in enumerate(agent.sites):
                self._own[name].add(narrowing, ("agents", name, "sites", n), places)
        narrowings = (rule for agent in settings.agents.values() for rule in agent.sites)
        self.methods = {each for rule in (*settings.sites, *narrowings) for each in rule.methods}
        self._secrets: dict[str, list[int]] = defaultdict(list)
        for n, secret in enumerate(settings.secrets):
            for host in secret.hosts:
                self._secrets[host].append(n)
        self._identities = {
            name: settings.identity.model_copy(update={k: getattr(own, k) for k in given})
            for name, agent in settings.agents.items()
            if (own := agent.identity) and (given := own.model_fields_set)
        }
        self._view = lru_cache(_CACHED)(self._find_view)
        self._view_of = lru_cache(_CACHED)(self._make_view)
        self._rules = lru_cache(_CACHED)(self._decide)
        self._closed = lru_cache(_CACHED)(_closed)

    def rules(self, agent: str, method: str, target: Target) -> Rules:
        """The rules for one request; where the path has several readings, the strictest."""
        view = self._view(agent, target.host)
        if not view.partial and not view.own_partial:
            return self._rules(view)
        method = method.upper()
        readings = [
            (
                fold,  # some servers ignore case, so /ADMIN must not slip past a rule on /admin
                matching(view.partial, method, path, fold),
                matching(view.own_partial, method, path, fold) if view.own_partial else (),
            )
            for path in map(decoded, target.paths)
            for fold in (False, True)
        ]
        return self._rules(view, *readings)

    def tunnels(self, agent: str, host: str) -> bool:
        """Whether a CONNECT to `host` keeps TLS closed. If so, `rules` holds for any path."""
        return self._rules(self._view(agent, host)).kind is Kind.TUNNEL

    def closes(self, agent: str, host: str) -> bool:
        """Whether every method and path on `host` is denied."""
        return self._closed(self._view(agent, host))

    def agent(self, name: str) -> Agent:
        return self.settings.agents.get(name, _ANY_AGENT)

    def identity(self, agent: str) -> Identity:
        """The agent's own identity laid over the gateway's."""
        return self._identities.get(agent, self.settings.identity)

    def where(self, *key: str | int) -> str | None:
        """`file.yaml:12` for a key of `settings`, such as `("secrets", 0, "env")`."""
        place = place_of(self.places, key)
        return str(place) if place else None

    def secrets_for(self, agent: str, host: str) -> list[int]:
        """The positions in `settings.secrets` of those that this agent has for `host`."""
        secrets = self.settings.secrets
        return [n for n in self._secrets.get(host, ()) if agent in (secrets[n].agents or [agent])]

    def opened_by(self, agent: str, host: str) -> str | None:
        """Where the rule or secret is that turns a tunnel to `host` into `api`, if one does."""
        view = self._view(agent, host)
        return str(view.sight.place) if view.sight and _is_tunnel(view) else None

    def blind_tunnels(self) -> Iterator[tuple[Key, str]]:
        """The operator's own tunnels that would hide what a rule or a secret has to see."""
        sites = enumerate(self.settings.sites)
        written = (rule for n, rule in sites if not self.places["sites", n].shipped)
        tunnels = [host for rule in written if rule.kind == "tunnel" for host in rule.match]
        if not tunnels and self.settings.defaults.kind != "tunnel":
            return
        cases = [("", [*self._operator.hosts, "*"])]
        cases += [(name, [*table.hosts, *tunnels, "*"]) for name, table in self._own.items()]
        cases += [(a, list(s.hosts)) for s in self.settings.secrets for a in s.agents or [""]]
        told = set()
        for agent, patterns in cases:
            # No real name has a `*` label, so it stands for "any other subdomain".
            for host in (h for p in patterns for h in (p.replace("*", "**"), f"**.{p}")):
                view = self._find_view(agent, host)
                if not view.sight or not _is_tunnel(view):
                    continue
                kind = view.shared()["kind"]
                if not kind.place.shipped and (kind.key, view.sight.key) not in told:
                    told.add((kind.key, view.sight.key))
                    yield (
                        kind.key,
                        f"a tunnel leaves TLS closed, but {view.sight.value} at {view.sight.place} "
                        f"needs to see inside; use `kind: api` for {host.replace('**', '*')}",
                    )

    def _find_view(self, agent: str, host: str) -> _HostView:
        own = self._own.get(agent)
        return self._view_of(
            agent if own else "",
            tuple(self._shipped.of_host(host)),
            tuple(self._operator.of_host(host)),
            tuple(own.of_host(host)) if own else (),
            next(iter(self.secrets_for(agent, host)), None),
        )

    def _make_view(
        self,
        agent: str,
        shipped: tuple[HostRules, ...],
        operator: tuple[HostRules, ...],
        own: tuple[HostRules, ...],
        secret: int | None,
    ) -> _HostView:
        own_base = {}
        if access := self.agent(agent).access:
            key: Key = ("agents", agent, "access")
            own_base["access"] = RuleChoice(access, key, self.places[key])
        view = _HostView(
            self._defaults,
            _whole(shipped),
            _whole(operator),
            _partial(shipped + operator),
            own_base,
            _whole(own),
            _partial(own),
        )
        if secret is not None:
            key = ("secrets", secret)
            view.sight = RuleChoice("the secret", key, self.places[key])
        elif limited := _partial(operator + own):
            choice = min(next(limited[0].partial()).choices.values(), key=lambda c: c.place)
            rule = choice.key[:-1]
            view.sight = RuleChoice("the limit on paths or methods", rule, self.places[rule])
        elif (asked := view.access()).value == "ask":
            view.sight = asked.with_value("`access: ask`")
        return view

    def _decide(self, view: _HostView, *readings: Reading) -> Rules:
        each = (
            combine(view.shared(shared, fold), view.own(own, fold), view.sight is not None)
            for fold, shared, own in readings or [(False, (), ())]
        )
        return rules_from(strictest(each), self.settings.mode == "report")


def _whole(hosts: tuple[HostRules, ...]) -> list[RuleEntry]:
    return [rules.whole for rules in hosts if rules.whole]


def _partial(hosts: tuple[HostRules, ...]) -> list[HostRules]:
    return [rules for rules in hosts if rules.by_folder]


def _is_tunnel(view: _HostView) -> bool:
    return bool(combine(view.shared(), view.own(), must_see=False)["kind"].value == "tunnel")


def _closed(view: _HostView) -> bool:
    for choose, partial in ((view.shared, view.partial), (view.own, view.own_partial)):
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
