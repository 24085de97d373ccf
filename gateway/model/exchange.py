"""One request on its way through the pipeline, and the site's reply to it."""

import os
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from multidict import CIMultiDict

from gateway.model.body import Body, Source
from gateway.model.caller import Caller
from gateway.model.outcome import OK, Refusal, Verdict
from gateway.model.overrides import overrides
from gateway.model.rules import Kind, Rules
from gateway.model.target import Target

Headers = CIMultiDict[str]
_UNJUDGED = Rules()


class Door(StrEnum):
    PROXY = "proxy"
    FETCH = "fetch"
    MCP = "mcp"
    ROBOTS = "robots"  # the gateway's own request for a robots.txt


def new_id() -> str:
    return os.urandom(10).hex()


@dataclass(slots=True, eq=False)
class Exchange:
    caller: Caller
    door: Door
    method: str
    target: Target
    headers: Headers  # the client's end-to-end headers; each attempt sends a copy
    body: Body | None = None
    upgrade: str | None = None  # the protocol that the client asks to switch to
    id: str = field(default_factory=new_id)
    started: float = field(default_factory=time.perf_counter)

    # Filled in along the way.
    rules: Rules = _UNJUDGED
    kind: Kind = Kind.PAGE
    navigation: bool = False  # a browser is loading a document that a person could see
    body_methods: frozenset[str] = frozenset()  # overrides found in the body so far
    ask_each: bool = False  # an override falls under another `ask` rule, so no allowance covers it
    allowance: str | None = None  # the allowed rule that it passed on
    counted: bool = False  # against its grants' quotas
    crawl_delay: float = 0.0
    signals: dict[str, str] = field(default_factory=dict)  # the site's usage signals
    notes: dict[str, str] = field(default_factory=dict)  # for the decision record
    sent: int = 0  # attempts of which any byte left for the site
    queued: float = 0.0  # seconds
    waited: float = 0.0  # seconds from dialling to the site's head
    answered: float = 0.0  # when the reply was ready, on the clock of `started`
    bytes_out: int = 0
    bytes_in: int = 0
    upstream_status: int | None = None
    verdict: Verdict = OK
    refusal: Refusal | None = None

    def overrides(self) -> tuple[set[str], set[str]]:
        """The other methods, and the other paths, that the site may read it as."""
        methods, paths = overrides(self.headers, self.target.query)
        return (methods | self.body_methods) - {self.method}, paths

    def refuse(self, refusal: Refusal) -> None:
        """Refuse on the policy's behalf. Under `mode: report`, note it and carry on."""
        if not self.rules.report_only:
            raise refusal
        self.notes.setdefault("would_refuse", f"{refusal.outcome}: {refusal.detail}")


class Channel(Protocol):
    """A connection that no longer speaks HTTP: a WebSocket or a tunnel."""

    async def read(self) -> bytes: ...
    async def write(self, data: bytes) -> None: ...


@dataclass(slots=True, eq=False)
class Reply:
    """A site's reply with its body still to come. Whoever drops one must close it."""

    status: int
    phrase: str
    headers: Headers  # end-to-end only
    source: Source  # the body as the site encoded it; raises a Refusal if it is cut short
    verdict: Verdict = OK
    channel: Channel | None = None  # after 101, and for a tunnel
    paid: bool = False  # it was bought, so it is delivered whatever the verdict
    labels: dict[str, str] = field(default_factory=dict)  # more Doorstep-* headers for the agent
    closers: list[Callable[[], object]] = field(default_factory=list)
    framed: bool = True  # if not, the body ends with its connection, and a cut looks the same
    _held: bytes = b""

    async def read(self) -> bytes:
        if self._held:
            piece, self._held = self._held, b""
            return piece
        return await self.source()

    def unread(self, data: bytes) -> None:
        """Put back what was read for a look, so that the client still gets it."""
        self._held = data + self._held

    def close(self) -> None:
        while self.closers:
            self.closers.pop()()


Prepare = Callable[[Headers], Awaitable[Sequence[str]]]
"""Adds headers to one attempt once it has its turn. Returns those the signature must cover."""

Attempt = Callable[[Exchange, Prepare | None], Awaitable[Reply]]
"""Runs the bracket once: pace, secrets, sign, guarded dial, classify."""
