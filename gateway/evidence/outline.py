"""The top level of a JSON object of which only the start may be at hand."""

import re

_OPENING = re.compile(rb"\s*+(?:\[\s*+)?\{")
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{},]|[^\s"\[\]{},:]++', re.DOTALL)


def outline(start: bytes) -> dict[bytes, bytes]:
    """Each member's name and the first token of its value. Of an array, its first object's."""
    if not (opening := _OPENING.match(start)):
        return {}
    members: dict[bytes, bytes] = {}
    depth, name = 0, None
    for token in _TOKEN.findall(start, opening.end()):
        if depth == 0:
            if token == b"}":
                break
            if token == b",":
                name = None
            elif name is None:
                name = token[1:-1]
            else:
                members.setdefault(name, token)
        depth += (token in (b"{", b"[")) - (token in (b"}", b"]"))
    return members
