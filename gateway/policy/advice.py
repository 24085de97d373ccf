"""Things in a valid policy that are probably not what the operator meant."""

import os
from collections.abc import Iterator
from pathlib import Path

from gateway.model.target import Target
from gateway.policy.decide import rules_from
from gateway.policy.faults import Fault, FilePlace, Key
from gateway.policy.files import is_policy
from gateway.policy.policy import Policy
from gateway.policy.schema.rules import AgentRule

_LOOKS_LIKE_POLICY = (".yaml.txt", ".yml.txt", ".json", ".toml", ".yam", ".ymal")


def advice(policy: Policy, folders: list[Path]) -> list[Fault]:
    found = [*_contradicted(policy), *_no_wider(policy)]
    found += [fault for folder in folders for fault in _unread(folder)]
    if policy.settings.mode == "report":
        message = "refusals are only logged; remove this line to enforce the policy"
        found.append(Fault(policy.places["mode",], ("mode",), message))
    return sorted(dict.fromkeys(found), key=lambda fault: fault.place)


def _unread(folder: Path) -> Iterator[Fault]:
    for name in sorted(os.listdir(folder)):
        if name.startswith(".") or is_policy(name):
            continue
        if (folder / name).is_dir():
            yield Fault(FilePlace(name), (), "is not read: policy files go in the folder itself")
        elif "." not in name or name.lower().endswith(_LOOKS_LIKE_POLICY):
            message = "is not read: a policy file's name ends in .yaml or .yml"
            yield Fault(FilePlace(name), (), message)


def _contradicted(policy: Policy) -> Iterator[Fault]:
    """Across files, a later value is meant to win. Within one it is more often a slip."""
    said: dict[object, tuple[str, Key]] = {}
    for n, rule in enumerate(policy.settings.sites):
        if rule.access is None:
            continue
        key = ("sites", n, "access")
        place = policy.places[key]
        for host in rule.match:
            selector = (
                place.file,
                host,
                rule.exact,
                *map(frozenset, (rule.paths, rule.methods, rule.agents)),
            )
            access, earlier = said.get(selector, (rule.access, key))
            if access != rule.access:
                message = f"has no effect on {host}: the later rule at {place} wins"
                yield Fault(policy.places[earlier], earlier, message)
            said[selector] = rule.access, key


def _no_wider(policy: Policy) -> Iterator[Fault]:
    for name, agent in policy.settings.agents.items():
        for n, rule in enumerate(agent.sites):
            for key in _widening(policy, name, rule):
                at = ("agents", name, "sites", n, key)
                message = (
                    "an agent's rule can only narrow; to allow more, add a rule under `sites` "
                    f'with `agents: ["{name}"]`'
                )
                yield Fault(policy.places[at], at, message)


def _widening(policy: Policy, agent: str, rule: AgentRule) -> Iterator[str]:
    path = rule.paths[0].example if rule.paths else "/"
    for host in (host for host in rule.match if "*" not in host):
        target = Target.of("https", host, 443, path)
        view = policy.view(agent, host, own=False)
        readings = view.readings(rule.methods[0] if rule.methods else "GET", target)
        shared = rules_from(view.choices(readings), report_only=False)
        if rule.access == "allow" and shared.access == "deny" and view.closed():
            yield "access"
        if rule.rate and shared.pace and rule.rate > shared.pace.per_second:
            yield "rate"
        if rule.robots in ("report", "ignore") and shared.robots == "enforce":
            yield "robots"
        if rule.kind in ("api", "tunnel") and shared.kind == "page":
            yield "kind"
