"""Where hosts with a secret have sent clients. A download often comes from a storage service."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable
from contextlib import suppress
from itertools import islice
from typing import TypeVar
from urllib.parse import unquote

import sqlalchemy as sa

from gateway.model.call import Call
from gateway.model.message import Reply
from gateway.model.outcome import Refusal
from gateway.model.target import Target
from gateway.secrets import git
from gateway.store.aging import delete_aged
from gateway.store.database import Store, StoreUnavailable, lock, upsert
from gateway.store.tables.secrets import secret_redirects
from gateway.util.clock import Clock
from gateway.util.ttl_cache import TTLCache

T = TypeVar("T")
_IN_MEMORY, _IN_STORE, _SECONDS = 20_000, 200_000, 24 * 3600
_STORE_WAIT, _HUNG_SECONDS = 2.0, 30
_BATCH = 200
_USER = re.compile(r"^([^/?#]*//)[^/?#]*@")  # clients move it to a header
_c = secret_redirects.c


class Redirects:
    """The addresses whose files may hold a secret. A client may change their query, or their port.

    They are stored, since the client may come back through another replica or after a restart.
    """

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._known = TTLCache[str, bool](_IN_MEMORY)
        self._knows_all = False  # so the store need not be asked
        self._unsaved: dict[str, None] = {}
        self._hung_until = 0.0

    async def restore(self) -> None:
        """With no replicas, nobody else adds any."""
        if not self._store.shared:
            rows, now = await self._store.read(_newest), self._clock.now()
            self._knows_all = True
            for key, at in reversed(rows):
                self._remember(key, _SECONDS - max(0, now - at))

    def lead_to(self, call: Call) -> bool:
        """As far as this process knows."""
        return bool(self._known and self._known.get(_key(call.target), self._clock.steady()))

    async def recall(self, call: Call) -> bool:
        """Without the store's word, any address may be one."""
        if (known := self.lead_to(call)) or self._knows_all:
            return known
        if not self._is_hung():
            with suppress(StoreUnavailable, TimeoutError):
                return await self._briefly(self._store.read(_is_stored, _key(call.target)))
        return True

    async def add(self, there: Target, *, first: bool = True) -> None:
        """Await this before the redirect leaves. Only a chain's `first` waits for a hung store."""
        self._remember(key := _key(there), _SECONDS)
        if first or not self._is_hung():
            with suppress(StoreUnavailable, TimeoutError):
                return await self._briefly(self._store.write(_save, [key], self._clock.now()))
        self._unsaved[key] = None
        if len(self._unsaved) > _IN_MEMORY:
            del self._unsaved[next(iter(self._unsaved))]
        return None

    async def flush(self) -> None:
        """Store what an outage left only here."""
        while keys := list(islice(self._unsaved, _BATCH)):
            await self._store.write(_save, keys, self._clock.now())
            for key in keys:
                self._unsaved.pop(key, None)

    async def prune(self) -> None:
        await self._store.write(_prune, self._clock.now())

    def _remember(self, key: str, seconds: float) -> None:
        now = self._clock.steady()
        self._known.put(key, True, now, now + seconds)
        self._knows_all &= len(self._known) < _IN_MEMORY

    def _is_hung(self) -> bool:
        return self._clock.steady() < self._hung_until

    async def _briefly(self, work: Awaitable[T]) -> T:
        """Every image and download would otherwise wait for a store that does not answer."""
        try:
            async with asyncio.timeout(_STORE_WAIT):
                return await work
        except TimeoutError:
            self._hung_until = self._clock.steady() + _HUNG_SECONDS
            raise


def destination(call: Call, reply: Reply) -> Target | None:
    if reply.redirects:
        with suppress(Refusal):
            return call.target.follow(_USER.sub(r"\1", reply.headers["Location"]))
    return None


def _key(target: Target) -> str:
    """A site chooses the path's length, and clients differ on what they escape in it."""
    # git follows one redirect for the list of branches, and then asks the new host for objects.
    path = git.ASKS_FOR_OBJECTS.sub("/info/refs", unquote(target.path))
    return hashlib.sha256(ascii((target.host, path)).encode()).hexdigest()


def _is_stored(conn: sa.Connection, key: str) -> bool:
    return conn.scalar(sa.select(_c.key).where(_c.key == key)) is not None


def _newest(conn: sa.Connection) -> list[tuple[str, float]]:
    rows = conn.execute(sa.select(_c.key, _c.at).order_by(_c.at.desc()).limit(_IN_MEMORY))
    return [(key, at) for key, at in rows]


def _save(conn: sa.Connection, keys: list[str], now: float) -> None:
    for key in sorted(keys):  # or two replicas could deadlock
        upsert(conn, secret_redirects, {"key": key, "at": now})


def _prune(conn: sa.Connection, now: float) -> None:
    lock(conn, "secret redirects")
    delete_aged(conn, secret_redirects, _c.at < now - _SECONDS)
    surplus = sa.select(_c.at).order_by(_c.at.desc()).offset(_IN_STORE).limit(1)
    conn.execute(secret_redirects.delete().where(_c.at <= surplus.scalar_subquery()))
