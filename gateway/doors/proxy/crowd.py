"""The connections on the agents' port: who gets one when they run short, and how they end."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice

from gateway.doors.proxy.connection import Connection
from gateway.gate import check_share, overloaded
from gateway.model.exhaustion import MORE_FILES, descriptors
from gateway.model.outcome import Refusal
from gateway.net.pipe import Pipe, cut_off, is_backlogged

_GRACE_SECONDS = 1  # for a newcomer to say who it is
_SEARCH = 32


@dataclass(slots=True, eq=False)
class Seat:
    transport: asyncio.Transport
    connection: Connection | None = None  # once it speaks HTTP
    tunnel: bool = False
    agent: str | None = None  # known from its CONNECT, or else from its latest request
    since: float = field(default_factory=time.monotonic)

    @property
    def busy(self) -> bool:
        if self.connection is None:
            return self.tunnel
        return self.connection.busy or is_backlogged(self.transport)


class Crowd:
    def __init__(self) -> None:
        self._seats: set[Seat] = set()
        self._yielding: dict[Seat, None] = {}  # those that made no CONNECT, oldest first
        self._held: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._seats)

    def enter(self, pipe: Pipe, limit: int) -> Seat:
        most = _affordable(limit)
        if len(self._seats) >= most and not self._make_room():
            raise _mended(overloaded("connections", most), most, limit)
        seat = Seat(pipe.transport)
        self._seats.add(seat)
        self._yielding[seat] = None
        return seat

    def name(self, seat: Seat, agent: str, limit: int) -> None:
        """The connection is `agent`'s for life."""
        if seat not in self._yielding:
            raise ConnectionAbortedError("its seat was taken")
        self.charge(seat, agent, limit)
        del self._yielding[seat]

    def charge(self, seat: Seat, agent: str, limit: int) -> None:
        """Count the connection as `agent`'s, or refuse if that is more than its share."""
        if seat.agent == agent or seat not in self._seats:
            return
        most = _affordable(limit)
        while True:
            try:
                check_share("connections", most, len(self._seats), agent, self._held[agent] + 1)
                break
            except Refusal as refusal:
                if not self._make_room(agent):
                    raise _mended(refusal, most, limit) from None
        self._discharge(seat)
        seat.agent = agent
        self._held[agent] += 1

    def leave(self, seat: Seat) -> None:
        self._seats.discard(seat)
        self._yielding.pop(seat, None)
        self._discharge(seat)

    def close_idle(self) -> int:
        """Close connections with nothing in progress. Returns how many others are left."""
        left = 0
        for seat in self._seats:
            if seat.busy:
                left += 1
            elif seat.connection:
                seat.connection.force_close()
        return left

    def abort_rest(self) -> None:
        for seat in list(self._seats):
            if seat.busy or not seat.connection:
                cut_off(seat.transport)

    def _discharge(self, seat: Seat) -> None:
        if seat.agent is not None:
            self._held[seat.agent] -= 1
            seat.agent = None

    def _make_room(self, of: str | None = None) -> bool:
        """Close an unused connection that made no CONNECT: anyone's, or one `of` an agent."""
        before = time.monotonic() - _GRACE_SECONDS
        for seat in list(islice(self._yielding, _SEARCH)):
            if seat.since <= before and not seat.busy and of in (None, seat.agent):
                self.leave(seat)
                seat.transport.abort()
                return True
            if seat.since <= before:  # to the back, so that the next search gets further
                self._yielding[seat] = self._yielding.pop(seat)
        return False


def _affordable(limit: int) -> int:
    return min(limit, descriptors().clients)


def _mended(refusal: Refusal, most: int, limit: int) -> Refusal:
    return replace(refusal, mend=MORE_FILES) if most < limit else refusal
