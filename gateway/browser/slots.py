"""Places in the pool, and the queue for them."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from gateway.browser.errors import unavailable
from gateway.model.outcome import Refusal
from gateway.policy.schema.browser import Browser


class Slots:
    """First come, first served, except that an agent at its own cap holds nobody else up."""

    def __init__(
        self, settings: Callable[[], Browser], evict: Callable[[str | None], Awaitable[None]]
    ) -> None:
        self.held: Counter[str] = Counter()
        self.waiting: list[tuple[str, asyncio.Future[None]]] = []
        self._settings = settings
        self._evict = evict  # frees an idle browser's place: this agent's, or with None anyone's

    async def take(self, agent: str) -> None:
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.waiting.append((agent, waiter))
        deadline = time.monotonic() + self._settings().max_wait
        try:
            self._serve()
            rivals = sum(each == agent or not self._capped(each) for each, _ in self.waiting)
            queued = rivals <= self._settings().queue
            while not waiter.done():
                await self._evict(agent if self._capped(agent) else None)
                self._serve()
                left = deadline - time.monotonic()
                if not waiter.done() and (left <= 0 or not queued):
                    raise self._full(agent, queued)
                await asyncio.wait([waiter], timeout=min(left, 1))
        except BaseException:
            if waiter.done():
                self.give_back(agent)
            else:
                self.waiting.remove((agent, waiter))
            raise

    def give_back(self, agent: str) -> None:
        self.held -= Counter([agent])
        self._serve()

    def _capped(self, agent: str) -> bool:
        return self.held[agent] >= self._settings().max_running_per_agent

    def _serve(self) -> None:
        for agent, waiter in list(self.waiting):
            if self.held.total() < self._settings().max_running and not self._capped(agent):
                self.waiting.remove((agent, waiter))
                self.held[agent] += 1
                waiter.set_result(None)

    def _full(self, agent: str, queued: bool) -> Refusal:
        cap = "max_running_per_agent" if self._capped(agent) else "max_running"
        count = getattr(self._settings(), cap)
        why = "none came free within browser.max_wait" if queued else "browser.queue is full"
        return unavailable(
            "pool_full",
            f"All {count} browsers that browser.{cap} allows are in use, and {why}.",
            f"Disconnect from a session or delete one, or raise browser.{cap}.",
            retry_after=5,
        )
