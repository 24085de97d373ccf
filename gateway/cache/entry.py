"""A reply as the cache holds it."""

import json
import zlib
from dataclasses import dataclass, field
from functools import cached_property

from gateway.model.body import Source
from gateway.model.message import Headers
from gateway.model.shares import Lease

PIECE = 64 * 1024


@dataclass(eq=False)
class Entry:
    """One whole reply, with its body as the site encoded it."""

    status: int
    phrase: str
    headers: Headers
    born: float  # when its age was 0, on the steady clock
    lifetime: float
    body: bytes = b""
    users: int = field(default=0, init=False)  # who need it in memory, and share one lease
    lease: Lease | None = field(default=None, init=False)

    @cached_property
    def size(self) -> int:
        """The most that it costs, in memory or on disk."""
        return 1000 + 200 * len(self.headers) + len(self._head()) + len(self.body)

    def source(self) -> Source:
        body, starts = self.body, iter(range(0, len(self.body), PIECE))

        async def read() -> bytes:
            start = next(starts, len(body))
            return body[start : start + PIECE]

        return read

    def encode(self, name: str) -> list[bytes]:
        """A line with a checksum, a line of JSON, and the body."""
        head = self._head()
        return [_checksum(name, head, self.body), head, self.body]

    def _head(self) -> bytes:
        fields = [self.status, self.phrase, list(self.headers.items()), self.born, self.lifetime]
        return json.dumps(fields).encode() + b"\n"

    @classmethod
    def decode(cls, name: str, checksum: bytes, head: bytes, body: bytes) -> "Entry":
        if checksum != _checksum(name, head, body):
            raise ValueError("a file is damaged")
        status, phrase, headers, born, lifetime = json.loads(head)
        return cls(status, phrase, Headers(map(tuple, headers)), born, lifetime, body)


def _checksum(name: str, head: bytes, body: bytes) -> bytes:
    """It covers the name, so a file that was moved answers no other address."""
    return b"1 %08x\n" % zlib.crc32(body, zlib.crc32(name.encode() + head))
