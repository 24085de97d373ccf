"""Requests in progress, in the store: one `concurrency` for all replicas.

Each replica keeps a row for each lane in which it has requests. The row is a lease, so the places
of a replica that dies come free. A place goes first to the replica that has waited longest.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from gateway.store.database import upsert
from gateway.store.tables.pacing import places

LEASE = 8.0
RENEW_AFTER = 2.0
_LANE = (places.c.site == sa.bindparam("site")) & (places.c.lane == sa.bindparam("lane"))
_LIVE = places.select().where(_LANE, places.c.expires > sa.bindparam("now"))
_LEAVE = places.delete().where(_LANE, places.c.replica == sa.bindparam("replica"))


class Holding(NamedTuple):
    """A replica's places in one lane."""

    site: str
    lane: str
    replica: str
    held: Mapping[str, int]  # by agent


class Wish(NamedTuple):
    """A replica asks for more places, for one agent."""

    holding: Holding
    agent: str
    cap: int


def room(cap: int, taken: int, has_one: bool) -> int:
    """The last quarter of the places is kept for agents that have none."""
    free = cap - cap // 4 - taken
    return max(1, free) if not has_one and taken < cap else free


def take(conn: sa.Connection, wish: Wish, wanted: int, now: float) -> tuple[int, Counter[str]]:
    """Up to `wanted` places and, if there is none, who has them elsewhere. Lock the site first."""
    ours, agent, cap = wish
    live = conn.execute(_LIVE, {"site": ours.site, "lane": ours.lane, "now": now}).all()
    own = next((row for row in live if row.replica == ours.replica), None)
    since = own.since if own and own.waiter else now
    others = [row for row in live if row is not own]
    taken = sum((Counter(row.held) for row in others), Counter(ours.held))
    for row in sorted((r for r in others if r.waiter and r.since < since), key=lambda r: r.since):
        if room(cap, taken.total(), row.waiter in taken) > 0:
            taken[row.waiter] += 1
    granted = max(0, min(wanted, room(cap, taken.total(), agent in taken)))
    held, waiter = Counter(ours.held) + Counter({agent: granted}), None
    if wanted and not granted:
        waiter = agent
    same = own and (own.held, own.waiter) == (held, waiter)
    if not (own and same and own.expires > now + LEASE - RENEW_AFTER):  # asking again is a read
        _save(conn, ours._replace(held=held), now, waiter=waiter, since=since)
    return granted, taken - Counter(ours.held) if waiter else Counter()


def renew(conn: sa.Connection, ours: Holding, waiting: bool, now: float) -> None:
    _save(conn, ours, now, **({} if waiting else {"waiter": None}))


def leave(conn: sa.Connection, ours: Holding) -> None:
    conn.execute(_LEAVE, {"site": ours.site, "lane": ours.lane, "replica": ours.replica})


def give_up(conn: sa.Connection, replica: str) -> None:
    conn.execute(places.delete().where(places.c.replica == replica))


def purge(conn: sa.Connection, now: float) -> None:
    conn.execute(places.delete().where(places.c.expires < now))


def _save(conn: sa.Connection, ours: Holding, now: float, **waiting: str | float | None) -> None:
    row = ours._asdict() | {"held": dict(ours.held), "expires": now + LEASE}
    upsert(conn, places, row | waiting)
