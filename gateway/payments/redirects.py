"""Where paid redirects lead, so that a client that follows them is not charged at each turn."""

import math
from contextlib import suppress

from gateway.model.call import Call
from gateway.model.message import Reply
from gateway.model.outcome import Refusal
from gateway.payments import ledger
from gateway.payments.ledger import key_of
from gateway.store.database import Store, StoreUnavailable
from gateway.util.ttl_cache import TTLCache

_MOST = 1000


def destination(call: Call, reply: Reply) -> str | None:
    """The ledger's key for the address to which `reply` sends this agent."""
    if reply.redirects:
        with suppress(Refusal):
            return key_of(call.caller.agent, call.target.follow(reply.headers["Location"]).url)
    return None


class PaidRedirects:
    """The ends of recent paid redirects, in memory so that other redirects cost no store work."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ends = TTLCache[str, bool](_MOST)

    async def extend(self, call: Call, reply: Reply) -> None:
        if not (reply.paid or self._ends) or not (there := destination(call, reply)):
            return
        if not reply.paid:
            if not self._ends.drop(here := key_of(call.caller.agent, call.target.url)):
                return
            with suppress(StoreUnavailable):  # nothing can be paid meanwhile
                await self._store.write(ledger.redirected, here, there)
        self._ends.put(there, True, 0, math.inf)  # the ledger knows how old the payment is
