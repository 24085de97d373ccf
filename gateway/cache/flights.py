"""The requests that are on their way to a site, so that others can wait for their replies."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from gateway.cache.keys import Key
from gateway.model.call import Call
from gateway.pipeline.open_calls import OpenCalls
from gateway.policy.policy import Policy
from gateway.util.clock import Clock
from gateway.util.ttl_cache import TTLCache

_MOST = 10_000
_ALONE_SECONDS = 3600  # or until a reply is held


@dataclass(slots=True, eq=False)
class Flight:
    """One request, from its miss until its reply is held or given up."""

    address: str
    call: Call
    policy: Policy
    key: Key | None = None  # worked out only when it is needed, since most replies are not held
    outdated: bool = False  # the page was changed meanwhile
    passed_over: bool = False  # it has queued so long that another may be quicker
    landed: asyncio.Event | None = None  # made by the first who waits


class Flights:
    """The flights to each address, and the addresses where waiting for one has been in vain."""

    def __init__(self, clock: Clock, open_calls: OpenCalls) -> None:
        self._clock, self._open_calls = clock, open_calls
        self.to: dict[str, dict[Flight, None]] = {}
        self._alone: TTLCache[str, bool] = TTLCache(_MOST)

    def begin(self, flight: Flight) -> None:
        self.to.setdefault(flight.address, {})[flight] = None

    def end(self, flight: Flight, *, in_vain: bool = False) -> None:
        """Wake those who wait. One of them goes next, or all of them if it was `in_vain`."""
        flights = self.to[flight.address]
        del flights[flight]
        if not flights:
            del self.to[flight.address]
        if flight.landed:
            flight.landed.set()
            if in_vain:
                self.stop_sharing(flight.address)

    def outdate(self, address: str, before: Flight | None = None) -> None:
        for flight in self.to.get(address, ()):
            if flight is before:
                break
            flight.outdated = True

    async def follow(self, leader: Flight, seconds: float) -> None:
        """Wait for `leader`. If it is still queued by then, one other goes. If it has left, all."""
        leader.landed = leader.landed or asyncio.Event()
        try:
            async with asyncio.timeout(seconds):
                await leader.landed.wait()
        except TimeoutError:
            leader.passed_over = True
            if leader.call.transfer.attempts_sent:
                self.stop_sharing(leader.address)

    def recall(self, address: str, answered: Callable[[Flight], bool]) -> None:
        """Take out of the site's queue the requests that a new entry answers."""
        queued = (f for f in self.to.get(address, ()) if not f.call.transfer.attempts_sent)
        ids = {flight.call.id for flight in queued if answered(flight)}
        for entry in self._open_calls if ids else ():
            if entry.call.id in ids and entry.unsent:
                entry.restart()

    def worth_waiting(self, address: str) -> bool:
        return address in self.to and not self._alone.get(address, self._clock.steady())

    def stop_sharing(self, address: str) -> None:
        now = self._clock.steady()
        self._alone.put(address, True, now, now + _ALONE_SECONDS)

    def resume_sharing(self, address: str) -> None:
        self._alone.drop(address)
