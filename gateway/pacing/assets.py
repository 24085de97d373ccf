"""Following up the claim that a request is an asset, since any client can make it.

Only the reply shows a false claim, and by then the site has done the work. So an agent starts
with few claims open on a site and earns more by true ones, and once several have been false its
claims are paced as pages in advance. A browser meets this too, when scripts fetch HTML. That is
why addresses that look like static files have a record of their own.
"""

import re
from dataclasses import dataclass

from gateway.model.call import Call
from gateway.util.ttl_cache import TTLCache

_FIRST_WINDOW = 6  # a browser's connections to one host
_TOLERATED = 2
_REMEMBERED = 600
_MOST = 50_000
_STATIC = re.compile(
    r"\.(?:css|m?js|json|map|wasm|png|jpe?g|gif|webp|avif|svg|ico|woff2?|[ot]tf|mp[34]|webm)$",
    re.IGNORECASE,
)


@dataclass(slots=True, eq=False)
class TrustScore:
    """How one agent's claims on one site have turned out."""

    queue: str
    true: int = 0
    false: int = 0

    @property
    def doubted(self) -> bool:
        return self.false > _TOLERATED

    def window(self) -> int:
        """How many claims may await their replies at once. Doubted ones queue as pages: few fit."""
        return _FIRST_WINDOW + (0 if self.doubted else self.true)


class AssetTrust:
    """Each agent's score on each site."""

    def __init__(self) -> None:
        self._records: TTLCache[tuple[str, str], TrustScore] = TTLCache(_MOST)

    def record(self, call: Call, now: float) -> TrustScore:
        queue = f"claims {call.caller.agent} {bool(_STATIC.search(call.target.path[-8:]))}"
        record = self._records.get((call.target.site, queue), now)
        if record is None:
            record = TrustScore(queue)
            self._records.put((call.target.site, queue), record, now, now + _REMEMBERED)
        return record

    def settle(self, call: Call, document: bool, now: float) -> None:
        record = self.record(call, now)
        if document:
            record.true, record.false = 0, record.false + 1
            self._records.put((call.target.site, record.queue), record, now, now + _REMEMBERED)
        else:
            record.true += 1
