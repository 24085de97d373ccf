"""Searching a body that streams. Each piece is searched before it can be sent."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from gateway.known_keys.search import Key
from gateway.leaks.scanner import MOST_HELD, Scanner
from gateway.model.body import Body, Source, nothing
from gateway.model.call import Call
from gateway.model.message import is_grpc
from gateway.model.outcome import Outcome, Refusal

ReadOn = Callable[[], Awaitable[list[Key]]]
"""Gives up an upload, and gives the keys in all of it."""

_PATIENCE = 1  # seconds, for the rest of what may be a key; the client may be waiting for the site
_GRPC_PATIENCE = 0.05  # it usually is, and a message ends with its last field, such as "task-1"
_READING_ON = 10  # seconds, since a stream may never end


class GuardedUpload:
    """Stands between a body and its source. `judge` stops the upload by raising."""

    def __init__(
        self, call: Call, scanner: Scanner, judge: Callable[[list[Key], ReadOn], Awaitable[None]]
    ) -> None:
        self._trace, self._scanner, self._judge = call.trace, scanner, judge
        self._patience = _GRPC_PATIENCE if is_grpc(call.headers) else _PATIENCE
        self._source: Source = nothing
        self._held = b""
        self._left: int | None = None  # bytes to come, if that is known
        self._given_up = False

    async def install(self, body: Body) -> None:
        self._source, start = body.intercept(self._read)
        self._left = None if body.length is None else body.length - len(start)
        self._scanner.push(start)
        await self._search(to_the_end=True)

    async def _read(self) -> bytes:
        """Cancelling it loses nothing: what has been read stays held."""
        if not self._held:
            self._take(await self._source())
        await self._search(to_the_end=False)
        while self._scanner.undecided:
            if not await self._more():
                await self._search(to_the_end=True)
                break
            await self._search(to_the_end=False)
        piece, self._held = self._held, b""
        return piece

    async def _more(self) -> bool:
        return 0 < len(self._held) < MOST_HELD and await self._next()

    async def _read_on(self) -> list[Key]:
        """The rest is searched and dropped, so that one question can name every key."""
        self._given_up = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_READING_ON):
                while not self._scanner.done and await self._next():
                    self._held = b""
                    await self._scanner.run(to_the_end=False)
        await self._scanner.run(to_the_end=True)
        return list(self._scanner.keys.values())

    async def _next(self) -> bool:
        if self._left == 0:
            return False
        try:
            async with asyncio.timeout(self._patience):
                self._take(piece := await self._source())
        except TimeoutError:
            return False
        return bool(piece)

    def _take(self, piece: bytes) -> None:
        self._left = self._left and self._left - len(piece) if piece else 0
        self._held += piece
        self._scanner.push(piece)
        if self._left == 0:
            self._scanner.end()

    async def _search(self, to_the_end: bool) -> None:
        await self._scanner.check(
            lambda keys: self._judge(keys, self._read_on), self._trace, to_the_end=to_the_end
        )
        if self._given_up:  # a read was cancelled, and its keys have been allowed since
            raise Refusal(Outcome.ERROR, "body_cut_short", "The upload must be sent again.")
