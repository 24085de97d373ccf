"""Path patterns. One covers the path that it names and all beneath; `*` is any run of text."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

LONGEST = 2048
_ANY = "\U0010ffff"  # stands for a `*` when one pattern is tried against another


def decoded(path: str) -> str:
    """`%3A` and `:` are one path to a server. `%2F` is kept: Target gives both readings of it."""
    if "%" not in path:
        return path
    return unquote(re.sub("%2[fF]", "%252F", path), errors="surrogateescape")


def literal(path: str) -> str:
    """The text of a pattern for `path`, in which none of its characters is special."""
    return quote(decoded(path), safe="/:@;=,+", errors="surrogateescape").replace("%252F", "%2F")


@dataclass(frozen=True, slots=True)
class PathPattern:
    """One entry of a rule's `paths`."""

    parts: tuple[str, ...]  # the text between the stars
    exact: bool = False  # it leaves out what lies beneath
    slashed: bool = field(default=False, compare=False)  # its last star stands for a closing `/`

    @classmethod
    def parse(cls, value: Any) -> "PathPattern":
        text = value.strip() if isinstance(value, str) else ""
        if not text.startswith(("/", "*")) or len(text) > LONGEST:
            raise ValueError("write a path that starts with /, such as /docs or /users/*/posts")
        if "?" in text or "#" in text:
            raise ValueError("a path cannot hold ? or #: rules do not look at the query")
        if text.endswith("$") or "/.*" in text[-3:] or "\\" in text:
            raise ValueError("a path is not a regular expression: `*` is its only wildcard")
        if "//" in text or {".", ".."} & set(decoded(text).split("/")):
            raise ValueError("write the path without //, /./ or /../")
        text = re.sub(r"\*+", "*", text if text[0] == "/" else f"/{text}")
        slashed = text.endswith("/")
        parts = (text + "*" * slashed).split("*")
        return cls(tuple(map(decoded, parts)), slashed=slashed)

    def as_written(self) -> "PathPattern":
        """The pattern under `exact: true`."""
        parts = self.parts[:-1] if self.slashed else self.parts
        return PathPattern(parts, exact=bool(parts[-1]))

    def __str__(self) -> str:
        return "*".join(self.parts)

    @property
    def example(self) -> str:
        """A path that this matches, and that no narrower pattern does."""
        return _ANY.join(self.parts)

    @property
    def folder(self) -> str:
        """The whole segments that every match begins with."""
        return self.parts[0] if len(self.parts) == 1 else self.parts[0].rpartition("/")[0]

    def lower(self) -> "PathPattern":
        return PathPattern(tuple(part.casefold() for part in self.parts), self.exact)

    def matches(self, path: str) -> bool:
        """The earliest place for each part is always the best, so nothing is tried twice."""
        first = self.parts[0]
        if not path.startswith(first):
            return False
        at = len(first)
        if len(self.parts) == 1:
            return at == len(path) or (path[at] == "/" and not self.exact)
        for part in self.parts[1:-1]:
            if (at := path.find(part, at)) < 0:
                return False
            at += len(part)
        last = self.parts[-1]
        return path.endswith(last, at) or (not self.exact and path.find(last + "/", at) >= 0)

    def covers(self, other: "PathPattern") -> bool:
        return (other.exact or not self.exact) and self.matches(other.example)


EVERY_PATH = PathPattern(("/", ""))
