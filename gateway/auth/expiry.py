"""When a token or a grant has ended for good, so that what is its own may be deleted.

A request is refused as soon as the clock says so, since that is undone when the clock is put right.
"""

import asyncio
import time

import sqlalchemy as sa

from gateway.auth import agents, leases
from gateway.auth.grants import records
from gateway.home import Home
from gateway.model.caller import Caller
from gateway.store.aging import delete_aged
from gateway.store.database import Store
from gateway.store.tables.agents import tokens
from gateway.store.tables.grants import grants
from gateway.util.clock import Clock

_PRUNE_SECONDS = 3600


class Expiry:
    """Renews the tokens of running commands, and forgets the tokens and grants long expired."""

    def __init__(self, home: Home, store: Store, clock: Clock) -> None:
        self._home, self._store, self._clock = home, store, clock
        self._prune_at = 0.0

    def is_leased(self, token_id: str) -> bool:
        """Whether its command still runs. After a sleep, or with the store locked, renewal lags."""
        try:
            return leases.is_held(self._home, token_id)
        except OSError:  # enough to refuse a request, though never to delete anything
            return False

    async def is_final(self, caller: Caller) -> bool:
        """Whether the caller's grant has ended, and cannot come back."""
        grant = caller.grants[-1]
        return await self._store.read(_is_final, self._home, grant.id, self._clock.now())

    async def tend(self) -> None:
        if leased := await asyncio.to_thread(leases.token_ids, self._home):
            for token_id in await self._store.write(_renew, self._home, leased):
                await asyncio.to_thread(leases.remove, self._home, token_id)
        if time.monotonic() >= self._prune_at:
            await self._store.write(_prune, self._clock.now())
            self._prune_at = time.monotonic() + _PRUNE_SECONDS


def _is_final(conn: sa.Connection, home: Home, grant_id: str, now: float) -> bool:
    now = records.certain(conn, now)
    # A grant never outlasts its parent, and is revoked with it or with its token.
    query = sa.select(grants.c.token_id, records.live(now).label("live"))
    row = conn.execute(query.where(grants.c.id == grant_id, records.unended(now))).first()
    return not (row and (row.live or leases.is_held(home, row.token_id)))


def _renew(conn: sa.Connection, home: Home, leased: list[str]) -> list[str]:
    """Returns the tokens whose commands have gone, which are revoked here."""
    gone = []
    for token_id in leased:
        if leases.is_held(home, token_id):
            agents.renew(conn, token_id, leases.SECONDS)
        else:
            agents.revoke(conn, token_id, "the end of its command")
            gone.append(token_id)
    return gone


def _prune(conn: sa.Connection, now: float) -> None:
    records.prune(conn, now)
    delete_aged(conn, tokens, tokens.c.expires_at < now - agents.KEEP_ENDED_SECONDS)
