"""Where a stream's messages end. No value runs past there, and the site may wait for an answer."""

import re
from collections.abc import Callable

_LINES = re.compile(r"text/event-stream|application/(x-)?(ndjson|jsonl|json-seq)", re.IGNORECASE)
_FRAMED = re.compile(r"application/(grpc(-web)?|connect)([+;]|$)", re.IGNORECASE)
_PREFIX = 5  # a flag and a length


def message_ends(media: str) -> Callable[[bytes], bool]:
    """Is given each piece of a body in turn, and tells whether it ends with a message."""
    if _FRAMED.match(media):
        return _Frames().feed
    return _ends_a_line if _LINES.match(media) else lambda _piece: False


def _ends_a_line(piece: bytes) -> bool:
    """A compressed file may be served with the type of its content, but it has zeros."""
    return piece.endswith(b"\n") and b"\0" not in piece


class _Frames:
    """gRPC's length-prefixed messages."""

    def __init__(self) -> None:
        self._prefix, self._left = b"", 0

    def feed(self, piece: bytes) -> bool:
        data, at = self._prefix + piece, self._left
        while at + _PREFIX <= len(data):
            at += _PREFIX + int.from_bytes(data[at + 1 : at + _PREFIX])
        self._prefix, self._left = data[at:], max(0, at - len(data))
        return at == len(data)
