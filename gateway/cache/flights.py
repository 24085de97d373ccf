"""The requests that are on their way to a site, so that others can wait for their replies."""

import asyncio
from dataclasses import dataclass

from gateway.cache.keys import Key
from gateway.model.call import Call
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
    landed: asyncio.Event | None = None  # made by the first who waits


class Flights:
    """The flights to each address, and the addresses where waiting for one has been in vain."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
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

    def worth_waiting(self, address: str) -> bool:
        return address in self.to and not self._alone.get(address, self._clock.steady())

    def stop_sharing(self, address: str) -> None:
        now = self._clock.steady()
        self._alone.put(address, True, now, now + _ALONE_SECONDS)

    def resume_sharing(self, address: str) -> None:
        self._alone.drop(address)
