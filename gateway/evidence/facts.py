"""Counts that expire, kept in memory and, among replicas, in the store too."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cache
from typing import TypeVar

import sqlalchemy as sa

from gateway.store.database import Store, StoreUnavailable, insert_into
from gateway.store.tables.findings import evidence
from gateway.util.clock import Clock
from gateway.util.ttl_cache import TTLCache

T = TypeVar("T")
Key = tuple[str, ...]
Entry = tuple[int, float]  # the count, and when it expires
_MOST = 50_000
_TRUSTED_FOR = 1.0  # a fact in hand, before asking whether another replica has withdrawn it
_STORE_WAIT, _QUIET_FOR = 1.0, 2.0
_LIVE = sa.select(evidence).where(
    evidence.c.key.in_(sa.bindparam("names")), evidence.c.expires > sa.bindparam("now")
)


class Facts:
    """Without the store's word a replica goes by what it has seen itself."""

    def __init__(self, store: Store, clock: Clock, secret: Callable[[], str]) -> None:
        self.shared = store.shared
        self._store, self._clock, self._secret = store, clock, cache(secret)
        self._known: TTLCache[int, Entry] = TTLCache(_MOST)  # by hash, since paths can be long
        self._recalled: TTLCache[int, bool] = TTLCache(_MOST)
        self._news: dict[str, Entry] = {}
        self._quiet_until = 0.0

    def count(self, key: Key) -> int:
        entry = self._known.get(hash(key), self._clock.steady())
        return entry[0] if entry else 0

    def left(self, key: Key) -> float:
        """Seconds until it expires."""
        entry = self._known.get(hash(key), now := self._clock.steady())
        return entry[1] - now if entry and entry[0] else 0.0

    def put(self, key: Key, count: int, seconds: float) -> None:
        """A count of 0 withdraws a fact, on the other replicas too."""
        self._keep(key, count, seconds)
        if self.shared and len(self._news) < _MOST:
            self._news[self._name(key)] = count, self._clock.now() + seconds

    async def recall(self, keys: Sequence[Key], *, in_hand: bool = False) -> None:
        """Learn what other replicas have found. `in_hand` says that ours would do."""
        now, asked = self._clock.steady(), hash(tuple(keys))
        if not self.shared or (in_hand and self._recalled.get(asked, now)):
            return
        self._recalled.put(asked, True, now, now + _TRUSTED_FOR)
        named = {self._name(key): key for key in keys}
        found = await self._try(lambda: self._store.read(_load, list(named), self._clock.now()))
        for name, (count, expires) in (found or {}).items():
            if name not in self._news:
                self._keep(named[name], count, expires - self._clock.now())

    async def publish(self) -> None:
        """Await this before the reply leaves, since the next request may reach another replica."""
        if news := dict(self._news):
            await self._try(lambda: self._store.write(_save, news))
            for name, entry in news.items():
                if self._news.get(name) is entry:
                    del self._news[name]

    async def prune(self) -> None:
        if self.shared:
            await self._store.write(_prune, self._clock.now())

    async def _try(self, work: Callable[[], Awaitable[T]]) -> T | None:
        if self._clock.steady() >= self._quiet_until:
            try:
                async with asyncio.timeout(_STORE_WAIT):
                    return await work()
            except (StoreUnavailable, TimeoutError):
                self._quiet_until = self._clock.steady() + _QUIET_FOR
        return None

    def _keep(self, key: Key, count: int, seconds: float) -> None:
        now = self._clock.steady()
        self._known.put(hash(key), (count, now + seconds), now, now + seconds)

    def _name(self, key: Key) -> str:
        return hmac.digest(self._secret().encode(), ascii(key).encode(), "sha256").hex()


def _load(conn: sa.Connection, names: Sequence[str], now: float) -> dict[str, Entry]:
    live = conn.execute(_LIVE, {"names": names, "now": now})
    return {name: (count, expires) for name, count, expires in live}


def _save(conn: sa.Connection, news: Mapping[str, Entry]) -> None:
    insert = insert_into(conn, evidence)
    newer = {name: insert.excluded[name] for name in ("count", "expires")}
    # In one order, so that two writers cannot deadlock.
    rows = [{"key": key, "count": n, "expires": at} for key, (n, at) in sorted(news.items())]
    conn.execute(insert.on_conflict_do_update(index_elements=["key"], set_=newer), rows)


def _prune(conn: sa.Connection, now: float) -> None:
    key, expires = evidence.c.key, evidence.c.expires
    newest = sa.select(expires).order_by(expires.desc()).offset(4 * _MOST).limit(1)
    due = sa.select(key).where(expires <= max(now, conn.scalar(newest) or now))
    conn.execute(evidence.delete().where(key.in_(due.with_for_update(skip_locked=True))))
