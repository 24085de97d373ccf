"""What is wrong with a policy, and where. A fault never repeats a value: it may be a secret."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from gateway.model.outcome import OperatorError

Key = tuple[str | int, ...]
_SHOWN = 50
_WORDS = r"[A-Za-z]?[a-z_.-]{1,30}|[a-z]{1,8}[0-9]{1,3}|[A-Z_]{1,16}|[a-z]{1,12}[A-Z][a-z]{1,12}"


class FilePlace(NamedTuple):
    """A line of a policy file."""

    file: str
    line: int = 0
    shipped: bool = False  # not written by the operator, so it yields to whatever they write

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with a policy."""

    place: FilePlace
    key: Key
    message: str

    @property
    def dotted(self) -> str:
        """A list's items are counted across files, so the line stands in for their number."""
        steps = zip(("", *self.key), self.key, strict=False)
        return ".".join(_name(part, parent) for parent, part in steps if isinstance(part, str))

    def __str__(self) -> str:
        return printable(": ".join(filter(None, (str(self.place), self.dotted, self.message))))


class PolicyError(OperatorError):
    """A policy that cannot be used, with all of its faults."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = sorted(dict.fromkeys(faults), key=lambda fault: fault.place)
        count = len(self.faults)
        lines = [f"The policy has {count} fault{'s' if count > 1 else ''}:"]
        lines += [f"  {fault}" for fault in self.faults[:_SHOWN]]
        if count > _SHOWN:
            lines.append(f"  and {count - _SHOWN} more; `doorstep check` lists them all")
        super().__init__("\n".join(lines))


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _name(key: str, parent: str | int) -> str:
    """A slip such as `{token:abc}` makes a key of a value, so only what looks like a name shows."""
    chosen_by_operator = parent in ("agents", "hosts")
    if re.fullmatch(r"[\w.*-]{1,253}" if chosen_by_operator else _WORDS, key):
        return key
    word = re.match(r"\s*([a-z_]{1,16})(?:[\s:=]|$)", key)
    return f"{word[1] if word else ''}…"


def place_of(places: dict[Key, FilePlace], key: Key) -> FilePlace | None:
    """Where `key` is written or, failing that, the nearest key that holds it."""
    return next((places[key[:n]] for n in range(len(key), 0, -1) if key[:n] in places), None)
