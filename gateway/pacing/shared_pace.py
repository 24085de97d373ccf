"""Buckets in the store: one rate for all replicas, and one that outlasts a restart.

Times in the table are the database's, so that replicas' clocks need not agree.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from gateway.pacing import shared_places
from gateway.pacing.buckets import EMPTY, GRAIN, Bucket, RateLimit
from gateway.pacing.holds import Hold, HoldKey, find_holds
from gateway.store.database import lock, upsert
from gateway.store.tables.pacing import pace

Change = Callable[[Bucket, RateLimit, float], Bucket]
Now = Callable[[], float]
_BY_KEY = pace.select().where(pace.c.key.in_(sa.bindparam("keys")))
_TIME = sa.text("SELECT extract(epoch FROM clock_timestamp())")


class Allotment(NamedTuple):
    """What the store allows a replica to send now."""

    granted: int
    levels: list[float]  # of each limit, afterwards
    holds: list[Hold]
    elsewhere: Counter[str]  # if there was no place: those of other replicas, by agent


def take(
    conn: sa.Connection,
    site: str,
    limits: Sequence[RateLimit],
    keys: Sequence[HoldKey],
    wanted: int,
    clock: Now,
    wish: shared_places.Wish | None = None,
) -> Allotment:
    """Grant up to `wanted` requests that may go now. With `wish`, each needs a place too."""
    holds = [hold for hold in find_holds(conn, keys) if not hold.cleared and hold.until > clock()]
    now, buckets = _locked(conn, site, limits, clock)
    room = (
        math.floor(limit.burst - bucket.level_at(limit, now + GRAIN))
        for limit, bucket in buckets.items()
    )
    granted, elsewhere = 0 if holds else max(0, min([wanted, *room])), Counter[str]()
    if wish:
        granted, elsewhere = shared_places.take(conn, wish, granted, now)
    after = {limit.key: bucket.add(limit, now, granted) for limit, bucket in buckets.items()}
    # A bucket drains from its `at`, which lies ahead once the clock has been set back.
    if granted or any(bucket.at > now for bucket in buckets.values()):
        save(conn, after)
    return Allotment(granted, [after[limit.key].level for limit in limits], holds, elsewhere)


def report(conn: sa.Connection, ours: shared_places.Holding, waiting: bool, clock: Now) -> None:
    """Give back the places that are no longer used, and renew the rest."""
    if ours.held or waiting:
        shared_places.renew(conn, ours, waiting, store_time(conn, clock))
    else:
        shared_places.leave(conn, ours)


def adjust(
    conn: sa.Connection, site: str, limits: Sequence[RateLimit], change: Change, clock: Now
) -> None:
    now, buckets = _locked(conn, site, limits, clock)
    save(conn, {limit.key: change(bucket, limit, now) for limit, bucket in buckets.items()})


def save(conn: sa.Connection, buckets: Mapping[str, Bucket]) -> None:
    for key, bucket in buckets.items():
        upsert(conn, pace, {"key": key, **bucket._asdict()})


def replace_all(conn: sa.Connection, buckets: Mapping[str, Bucket]) -> None:
    conn.execute(pace.delete())
    if buckets:
        conn.execute(pace.insert(), [{"key": key, **b._asdict()} for key, b in buckets.items()])


def load(conn: sa.Connection) -> dict[str, Bucket]:
    return {row.key: Bucket(*row[1:]) for row in conn.execute(pace.select())}


def purge(conn: sa.Connection, clock: Now) -> None:
    shared_places.purge(conn, store_time(conn, clock))
    # Skipping rows in use means never waiting on a `take`, which could deadlock.
    drained = sa.select(pace.c.key).where(pace.c.expires < store_time(conn, clock))
    conn.execute(pace.delete().where(pace.c.key.in_(drained.with_for_update(skip_locked=True))))


def _locked(
    conn: sa.Connection, site: str, limits: Sequence[RateLimit], clock: Now
) -> tuple[float, dict[RateLimit, Bucket]]:
    lock(conn, f"pace {site}")
    rows = conn.execute(_BY_KEY, {"keys": [limit.key for limit in limits]})
    stored = {row.key: Bucket(*row[1:]) for row in rows}
    return store_time(conn, clock), {limit: stored.get(limit.key, EMPTY) for limit in limits}


def store_time(conn: sa.Connection, clock: Now) -> float:
    if conn.dialect.name != "postgresql":
        return clock()
    return float(conn.execute(_TIME).scalar_one())
