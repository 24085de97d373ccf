"""What each site has shown to each agent, and how often a search for evidence found nothing."""

import asyncio
from dataclasses import dataclass, field

from gateway.evidence.claim import Claim
from gateway.model.call import Call
from gateway.util.clock import Clock
from gateway.util.ttl_cache import TTLCache

_MOST = 50_000
_SHOWN_FOR = 3600
_REFUTED_FOR = 300
_MISSES, _MISS_FOR = 2, 60  # searches that may find nothing, and the seconds until one more may
_SCOPES_TO_WIDEN = 3


@dataclass(slots=True, eq=False)
class Searches:
    """One agent's searches for evidence at one origin. They go one at a time."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    clear_at: float = 0.0  # when its misses will all be forgotten
    excused: bool = False  # its last search missed, as an honest client's can


class EvidenceMemory:
    """Kept for each agent, so that one's false claims cost no other its evidence."""

    def __init__(self, clock: Clock) -> None:
        self._now = clock.steady
        self._shown: TTLCache[int, int] = TTLCache(_MOST)  # how often
        self._refuted: TTLCache[int, bool] = TTLCache(_MOST)
        self._searches: TTLCache[int, Searches] = TTLCache(_MOST)

    def shown(self, call: Call, claim: Claim) -> bool:
        if self._shown.get(_key(call, claim.scope), self._now()):
            return True
        scopes = claim.wider and self._shown.get(_key(call, claim.wider), self._now())
        return (scopes or 0) >= _SCOPES_TO_WIDEN

    def keep(self, call: Call, claim: Claim) -> None:
        now = self._now()
        if not self.shown(call, claim):
            for scope in filter(None, (claim.scope, claim.wider)):
                count = self._shown.get(key := _key(call, scope), now) or 0
                self._shown.put(key, count + 1, now, now + _SHOWN_FOR)

    def forget(self, call: Call, claim: Claim) -> None:
        for scope in filter(None, (claim.scope, claim.wider)):
            self._shown.drop(_key(call, scope))

    def refute(self, call: Call, claim: Claim) -> None:
        self._refuted.put(_key(call, claim.scope), True, self._now(), self._now() + _REFUTED_FOR)

    def refuted(self, call: Call, claim: Claim) -> bool:
        return not claim.by_reply and bool(self._refuted.get(_key(call, claim.scope), self._now()))

    def searches(self, call: Call) -> Searches:
        now, key = self._now(), _key(call, ())
        searches = self._searches.get(key, now) or Searches()
        self._searches.put(key, searches, now, max(now, searches.clear_at) + _REFUTED_FOR)
        return searches

    def may_search(self, call: Call) -> bool:
        return self.searches(call).clear_at - self._now() <= (_MISSES - 1) * _MISS_FOR

    def missed(self, call: Call, *, excused: bool = False) -> None:
        searches, now = self.searches(call), self._now()
        searches.clear_at = min(max(searches.clear_at, now) + _MISS_FOR, now + _REFUTED_FOR)
        searches.excused = excused

    def found(self, call: Call) -> None:
        """A find makes up for an excused miss, such as git's first request, with no password."""
        searches = self.searches(call)
        searches.clear_at -= _MISS_FOR * searches.excused
        searches.excused = False


def _key(call: Call, scope: tuple[str, ...]) -> int:
    return hash((call.caller.agent, call.target.origin, scope))  # paths can be long
