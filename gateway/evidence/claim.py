"""What a request says that it is, which counts for nothing until the site bears it out."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from gateway.model.message import Headers, Reply, Request
from gateway.model.outcome import Refusal
from gateway.net.codings import CodingError, Decoder

SAFE = ("GET", "HEAD")
_LOOK = 64 * 1024
_LOOK_SECONDS = 5


@dataclass(slots=True, eq=False)
class Sample:
    """A reply, and the start of its body, which is read on demand and put back."""

    request: Request
    reply: Reply
    _start: bytes | None = None

    @property
    def type(self) -> str:
        return ",".join(self.reply.headers.getall("Content-Type", ())).lower()

    async def start(self) -> bytes:
        """Empty for part of a body, since a client can choose a part that looks like anything."""
        if self._start is None:
            unread = self.reply.status == 206 or "event-stream" in self.type
            self._start = b"" if unread or self.reply.channel else await _peek(self.reply)
        return self._start


class Probe(Protocol):
    """Sends a request of the gateway's own, with no body, to a path of the request's origin."""

    async def __call__(self, raw: str, headers: Headers, method: str = "GET") -> Sample: ...


class Claim(ABC):
    """One reason why a request may be a program's."""

    evidence: str  # for the log, once the site has shown it
    scope: tuple[str, ...]  # what that is remembered for
    wider: tuple[str, ...] | None = None  # and this, once it is shown for several scopes
    by_reply = True  # a reply alone can show it, with no probe

    @abstractmethod
    async def probe(self, probe: Probe) -> bool:
        """Whether the request may be sent, whatever robots.txt says."""

    @abstractmethod
    async def shown_by(self, sample: Sample) -> bool:
        """Whether a successful reply to the request itself bears the claim out."""

    @abstractmethod
    def excuses(self, reply: Reply) -> bool:
        """Whether the client needs this other reply, though it shows nothing."""


async def _peek(reply: Reply) -> bytes:
    held, decoded, room = [], b"", _LOOK
    try:
        with suppress(TimeoutError, CodingError):
            decoder = Decoder(", ".join(reply.headers.getall("Content-Encoding", ())), _LOOK)
            async with asyncio.timeout(_LOOK_SECONDS):
                while room > 0 and not decoder.overflowed and (data := await reply.read()):
                    held.append(data)
                    room -= len(data)
                    decoder.push(data)
                    while piece := await decoder.pull():
                        decoded += piece
    except Refusal as cut_short:
        reply.break_off(cut_short)
    finally:
        reply.unread(b"".join(held))
    return decoded
