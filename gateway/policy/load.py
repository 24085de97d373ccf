"""From files to a Policy, or to a list of everything that is wrong with them."""

import difflib
import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gateway.home import Home
from gateway.policy.document import read_document
from gateway.policy.faults import Fault, FilePlace, Key, PolicyError, place_of
from gateway.policy.files import (
    SIZE_SETTING,
    PolicyFile,
    policy_paths,
    read_files,
    shipped_default,
    size_limit,
)
from gateway.policy.layers import Layers
from gateway.policy.policy import Policy
from gateway.policy.schema import Settings

Check = Callable[[Policy, Home], Iterable[tuple[Key, str]]]
"""Finds faults that the schema cannot see. Yields each one's key and message."""

_NOWHERE = FilePlace("policy")
_PLAIN_WORDS = {
    "model_type": "write `key: value` pairs here",
    "dict_type": "write `name: value` pairs here",
    "string_type": "write text here, in quotes if it holds a colon or brackets",
    "too_short": "is empty; list at least one, or remove the key",
    "bool_type": "write true or false",
    "bool_parsing": "write true or false",
    "int_type": "write a whole number",
    "int_parsing": "write a whole number",
    "int_from_float": "write a whole number",
}


def load_policy(home: Home, checks: Sequence[Check] = ()) -> Policy:
    """The policy of a home. One that has not been made yet has the shipped default."""
    paths = policy_paths(home.policies) if home.policies.exists() else []
    return checked(build_policy(read_files(paths)), home, checks)


def parse_policy(*texts: str) -> Policy:
    """The policy that these texts would make as the files 1.yaml, 2.yaml and so on."""
    return build_policy([PolicyFile(f"{n}.yaml", t.encode()) for n, t in enumerate(texts, 1)])


def checked(policy: Policy, home: Home, checks: Sequence[Check]) -> Policy:
    if faults := faults_of(policy, home, checks):
        raise PolicyError(faults)
    return policy


def faults_of(policy: Policy, home: Home, checks: Sequence[Check]) -> list[Fault]:
    return [_fault(policy.places, *found) for check in checks for found in check(policy, home)]


def digest_of(files: Sequence[PolicyFile]) -> str:
    parts = [(file.name, hashlib.sha256(file.data).digest()) for file in files]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def build_policy(files: Sequence[PolicyFile]) -> Policy:
    layers, limit = Layers(), size_limit()
    for file in sorted([shipped_default(), *files], key=lambda file: not file.shipped):
        if root := read_document(file, limit, layers.faults):
            layers.add(file, root)
    settings, errors = _validate(layers.data)
    # A key that is misspelt is also missing, and one fault should be told once.
    told = {fault.key[:-1] for fault in layers.faults}
    faults = layers.faults + [
        _fault(layers.places, _key(error, layers.places), _message(error))
        for error in errors
        if not _follows_from(error, told, errors)
    ]
    for key, value, place in layers.replaced:
        for part in reversed(key):
            value = {part: value}
        own = (error for error in _validate(value)[1] if error["loc"] == key)
        faults += [Fault(place, key, _message(error)) for error in own]
    if faults or settings is None:
        raise PolicyError(faults)
    _bound_rules(settings, layers.places, limit // 32)
    policy = Policy(settings, layers.places, digest_of(files))
    policy.files = files
    if blind := [_fault(layers.places, *found) for found in policy.blind_tunnels()]:
        raise PolicyError(blind)
    return policy


def _bound_rules(settings: Settings, places: dict[Key, FilePlace], most: int) -> None:
    """A rule is indexed once for each host, path and agent, so a small file can be costly."""
    rules = [*settings.sites, *(r for agent in settings.agents.values() for r in agent.sites)]
    copies = ((len(rule.paths) or 1) * (len(getattr(rule, "agents", ())) or 1) for rule in rules)
    if sum(len(rule.match) * n for rule, n in zip(rules, copies, strict=True)) > most:
        message = f"the rules name over {most} pairs of host and path; raise {SIZE_SETTING}"
        raise PolicyError([_fault(places, ("sites",), message)])


def _validate(data: Any) -> tuple[Settings | None, list[ErrorDetails]]:
    try:
        return Settings.model_validate(data), []
    except ValidationError as error:
        return None, error.errors(include_url=False)


def _follows_from(error: ErrorDetails, told: set[Key], errors: list[ErrorDetails]) -> bool:
    if error["type"] == "too_short":  # pydantic also says so when every item was bad
        return bool(error["input"])
    if error["type"] == "missing":
        return error["loc"][:-1] in told
    return error["loc"] in told and isinstance(error["input"], dict)


def _key(error: ErrorDetails, places: dict[Key, FilePlace]) -> Key:
    """The error's key, without the labels that pydantic adds for unions and mappings."""
    key: Key = ()
    for part in error["loc"]:
        if (*key, part) in places or (error["type"] == "missing" and part == error["loc"][-1]):
            key = (*key, part)
    return key


def _fault(places: dict[Key, FilePlace], key: Key, message: str) -> Fault:
    return Fault(place_of(places, key) or _NOWHERE, key, message)


def _message(error: ErrorDetails) -> str:
    kind, typed = error["type"], error["input"]
    if kind in ("literal_error", "enum"):
        expected = error["ctx"]["expected"].replace("'", "")
        words = re.split(", | or ", expected)
        near = difflib.get_close_matches(str(typed)[:40].lower(), words, 1)
        return f"write {expected}" + (f"; did you mean `{near[0]}`?" if near else "")
    if kind == "missing":
        every = ' (write "*" for every host)' if error["loc"][-1] == "match" else ""
        return f"is missing; add it{every}"
    if kind == "dict_type" and isinstance(typed, list):
        return "write `name: value` pairs here, with no `-` or `[]`: this is not a list"
    if kind == "model_type" and isinstance(typed, str) and re.match(r"[a-z_]+[:=]", typed):
        return "write `key: value`, with a space after the colon"
    message = _PLAIN_WORDS.get(kind) or error["msg"].removeprefix("Value error, ")
    if isinstance(typed, str) and ("@" in typed or "://" in typed):
        # Libraries quote the part that they could not read, which may be a password.
        message = re.sub(r"'([^']+)'", lambda m: "it" if m[1] in typed else m[0], message)
    return message.replace("Input should", "must")
