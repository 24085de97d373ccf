"""Fetches that are made for an agent in a series, and so wait their turn until a deadline."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from gateway.model.call import new_id
from gateway.model.outcome import Outcome, Refusal
from gateway.model.problem import problem

T = TypeVar("T")
_OUR_PACE = ("site_rate", "crawl_delay", "agent_rate", "concurrency")
_AGAIN = "You have not seen this. Do not guess what it says. Ask for it again."


class Deadline:
    """When a series must answer with what it has."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._now = seconds, asyncio.get_running_loop().time
        self._at = self._now() + seconds

    async def attempt(self, url: str, fetch: Callable[[], Awaitable[T]]) -> T:
        """Fetch `url`, waiting out the gateway's own pace. What a site refused is not repeated."""
        if self._now() >= self._at:
            raise self._passed()
        try:
            async with asyncio.timeout_at(self._at):
                while True:
                    try:
                        return await fetch()
                    except Refusal as refusal:
                        if not (wait := self._wait(url, refusal)):
                            raise
                    await asyncio.sleep(wait)
        except TimeoutError:
            raise self._passed() from None

    def _wait(self, url: str, refusal: Refusal) -> float | None:
        # After a redirect, starting again would use up the very turn that was waited for.
        if refusal.reason not in _OUR_PACE or refusal.fields.get("url") != url:
            return None
        wait = max(refusal.retry_after or 0, 1)
        return wait if self._now() + wait < self._at else None

    def _passed(self) -> Refusal:
        detail = f"This was not read within the request's {self._seconds:g} `seconds`."
        return Refusal(Outcome.ERROR, "out_of_time", detail, status=504, note=_AGAIN)


def failure(refusal: Refusal, url: str) -> dict[str, Any]:
    """The problem document that a fetch of `url` alone would have given."""
    return problem(refusal, url, new_id())
