"""A request, the site's reply to it, and what has crossed the wire for it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from multidict import CIMultiDict, CIMultiDictProxy, MultiMapping

from gateway.model.body import Body, Source, Trailers, no_trailers, nothing
from gateway.model.outcome import OK, Refusal, Verdict
from gateway.model.target import Target

Headers = CIMultiDict[str]
ReadHeaders = MultiMapping[str]
TIME_LEFT = "Doorstep-Retry-After"  # the label for what is left of a hold


def is_grpc(headers: ReadHeaders) -> bool:
    """gRPC proper, which needs HTTP/2. gRPC-Web does not."""
    return headers.get("Content-Type", "")[:17].rstrip("+;") == "application/grpc"


class Request(NamedTuple):
    """What a client asks of a site. It never changes: a stage that adds a header makes another."""

    method: str
    target: Target
    headers: ReadHeaders  # end-to-end only
    body: Body | None = None
    upgrade: str | None = None  # the protocol that the client asks to switch to

    @classmethod
    def of(
        cls,
        method: str,
        target: Target,
        headers: Headers | None = None,
        body: Body | None = None,
        upgrade: str | None = None,
    ) -> "Request":
        return cls(method, target, CIMultiDictProxy(headers or Headers()), body, upgrade)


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
    trailers: Trailers = no_trailers
    judged_whole: bool = False  # `verdict` comes from a full reading of all of the body
    _held: bytes = b""

    async def read(self) -> bytes:
        if self._held:
            piece, self._held = self._held, b""
            return piece
        return await self.source()

    @property
    def redirects(self) -> bool:
        return 300 <= self.status < 400 and "Location" in self.headers

    @property
    def held(self) -> bytes:
        """What the next `read` gives before it asks the source."""
        return self._held

    def unread(self, data: bytes) -> None:
        """Put back what was read for a look, so that the client still gets it."""
        self._held = data + self._held

    def break_off(self, refusal: Refusal) -> None:
        """For a look that met a break: the client is owed what is put back, then the same break."""

        async def source() -> bytes:
            raise refusal

        self.source = source

    def detach(self) -> "Reply":
        """Move the body, and the duty to close it, to a new reply."""
        body = replace(self)
        self.source, self.closers, self._held = nothing, [], b""
        return body

    def close(self) -> None:
        while self.closers:
            self.closers.pop()()

    def __enter__(self) -> "Reply":
        """For a stage that works on the reply before passing it on: a fault closes it."""
        return self

    def __exit__(self, fault: object, *_: object) -> None:
        if fault:
            self.close()


@dataclass(slots=True, eq=False)
class Transfer:
    """What has crossed the wire for one request, over all its attempts. `net` counts it."""

    attempts_sent: int = 0  # of which any byte left for the site
    status: int | None = None  # the site's last
    met_stale: bool = False  # an attempt failed for its connection's sake
    bytes_out: int = 0
    bytes_in: int = 0
    upstream_seconds: float = 0.0  # from dialling to the site's head
    on_interim: Callable[[int, Headers], None] | None = None  # the door's, for a 1xx reply
