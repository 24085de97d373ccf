"""An agent's overall rate, across all sites."""

import asyncio

from aiolimiter import AsyncLimiter

from gateway.pacing.buckets import RateLimit
from gateway.pacing.queues import WaitTooLong


class AgentRate:
    """aiolimiter, with a bounded wait, and with a lock so that no newcomer overtakes."""

    def __init__(self, agent: str, per_second: float) -> None:
        self.per_second = per_second
        size = max(1.0, per_second)  # a second's worth may go at once
        self._limit = RateLimit(f"overall {agent}", 1 / per_second, int(size))
        self._limiter = AsyncLimiter(size, size / per_second)
        self._lock = asyncio.Lock()
        self._waiting = 0
        self._last = 0.0

    async def acquire(self, max_wait: float) -> None:
        loop, limiter = asyncio.get_running_loop(), self._limiter
        if self._waiting or not limiter.has_capacity():
            wait = self._last + (self._waiting + 1) * self._limit.interval - loop.time()
            if wait > max_wait:
                raise WaitTooLong(wait, self._limit)
        self._waiting += 1
        try:
            async with self._lock:
                await limiter.acquire()
                self._last = loop.time()
        finally:
            self._waiting -= 1
