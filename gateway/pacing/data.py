"""Telling in advance that a reply will be data, which need not wait for a page's turn.

Only the reply shows what a request was. So a request takes a page's turn, and gets it back if
data comes. When no such turn is free, one whose like have all brought data goes as data. If that
guess brings a document, the agent gets no more guesses on the site for a while.
"""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass

from gateway.model.call import Call
from gateway.util.ttl_cache import TTLCache

_REMEMBERED = 600
_MOST = 50_000
_GUESSES_PER_REPLY = 4
_SUFFIX = re.compile(r"\.[A-Za-z][A-Za-z0-9]*$")


@dataclass(slots=True, eq=False)
class DataRun:
    """How many like requests in a row have brought data."""

    queue: str
    length: int = 0

    def window(self) -> int:
        """How many guesses may await their replies at once."""
        return max(1, _GUESSES_PER_REPLY * self.length)


class DataGuesses:
    """The runs of data on each site, and the agents whose guesses there were wrong."""

    def __init__(self) -> None:
        self._sites: TTLCache[str, bool] = TTLCache(_MOST)  # spares other sites the rest
        self._runs: TTLCache[tuple[str, str], DataRun] = TTLCache(_MOST)
        self._doubted: TTLCache[tuple[str, str], bool] = TTLCache(_MOST)
        self._news: dict[str, dict[asyncio.Future[bool], None]] = {}  # in order

    def run(self, call: Call, now: float) -> DataRun | None:
        site = call.target.site
        if not self._sites.get(site, now) or self._doubted.get((site, call.caller.agent), now):
            return None
        return self._runs.get(_like(call), now)

    def settle(self, call: Call, data: bool, now: float) -> None:
        site = call.target.site
        if data:
            key = _like(call)
            run = self._runs.get(key, now) or DataRun(f"claims {' '.join(key)}")
            run.length += 1
            self._runs.put(key, run, now, now + _REMEMBERED)
            self._sites.put(site, True, now, now + _REMEMBERED)
        elif self._sites.get(site, now):
            self._runs.drop(_like(call))
        for waiter in self._news.pop(site, ()):
            if not waiter.done():
                waiter.set_result(data)

    def doubt(self, call: Call, now: float) -> None:
        self._doubted.put((call.target.site, call.caller.agent), True, now, now + _REMEMBERED)

    async def data_comes(self, site: str, seconds: float) -> bool:
        """Wait for the site's next reply, and say whether it is data."""
        waiter: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        waiters = self._news.setdefault(site, {})
        waiters[waiter] = None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await waiter
            return False
        finally:
            del waiters[waiter]
            if not waiters and self._news.get(site) is waiters:
                del self._news[site]


def _like(call: Call) -> tuple[str, str]:
    """Requests are alike if their paths have the same suffix or, with none, first folder."""
    path = call.target.path
    suffix = _SUFFIX.search(path[-12:])
    return call.target.origin, suffix[0] if suffix else path[: path.find("/", 1, 64) + 1]
