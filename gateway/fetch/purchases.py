"""What fetch has bought. It is in the store, so a restart or another replica does not pay again."""

import asyncio
import json
import logging
from contextlib import suppress
from dataclasses import asdict, replace

import sqlalchemy as sa

from gateway.fetch.pages import StoredResponse
from gateway.payments import reservations
from gateway.policy.source import PolicySource
from gateway.store import changes
from gateway.store.aging import delete_aged
from gateway.store.database import Store, StoreUnavailable, upsert
from gateway.store.tables.purchases import purchases
from gateway.util.clock import Clock
from gateway.util.tasks import KeyedLocks

log = logging.getLogger(__name__)
TOPIC = "purchases"


def key_of(principal: str, *addresses: str) -> str:
    return reservations.key_of(principal, *addresses)  # the till looks here before it pays


def part_key(key: str) -> str:
    """A part is kept apart from whole pages, so that only one who asks for a part gets it."""
    return key_of(key, "part")


class Purchases:
    def __init__(self, policy: PolicySource, store: Store, clock: Clock) -> None:
        self._policy, self._store, self._clock = policy, store, clock
        self._unsaved: dict[str, StoredResponse] = {}
        self._locks = KeyedLocks()
        self.size = 0

    @property
    def possible(self) -> bool:
        """Whether anything is or could be bought. If not, fetch leaves the store alone."""
        return bool(self.size or self._unsaved or self._policy.settings.payments.budget)

    @property
    def full(self) -> bool:
        return self.size >= self._policy.settings.fetch.keep_paid_size

    def turn(self, key: str) -> asyncio.Lock:
        """Held from looking for a purchase until it is kept, so that twin requests buy once."""
        return self._locks(key) if self.possible else asyncio.Lock()

    async def find(self, key: str) -> StoredResponse | None:
        if not self.possible:
            return None
        return self._unsaved.get(key) or await self._store.read(_find, key, self._clock.now())

    async def keep(self, key: str, copy: StoredResponse) -> None:
        self._unsaved[key] = copy
        await self.save()

    async def keep_part(self, key: str, part: StoredResponse) -> None:
        with suppress(StoreUnavailable):
            if (earlier := await self.find(part_key(key))) and len(earlier.body) > len(part.body):
                return
        await self.keep(part_key(key), part)

    async def save(self) -> None:
        try:
            for key, copy in list(self._unsaved.items()):
                await self._store.write(_insert, key, copy)
                self.size += 1  # until the next measure, so that `possible` holds
                self._unsaved.pop(key, None)
        except StoreUnavailable as error:
            log.warning("A paid page waits in memory for the store: %s", error.cause)

    async def measure(self) -> None:
        self.size = await self._store.read(_size)

    async def tidy(self) -> None:
        await self.save()
        if self.size:
            await self._store.write(_expire, self._clock.now())


def _find(conn: sa.Connection, key: str, now: float) -> StoredResponse | None:
    query = sa.select(purchases).where(purchases.c.key == key, purchases.c.expires_at > now)
    row = conn.execute(query).first()
    return StoredResponse(**json.loads(row.head), body=row.body) if row else None


def _insert(conn: sa.Connection, key: str, copy: StoredResponse) -> None:
    fields = asdict(replace(copy, body=b""))
    del fields["body"]
    head = json.dumps(fields)
    row = {"key": key, "expires_at": copy.kept_until, "head": head, "body": copy.body}
    upsert(conn, purchases, {**row, "size": len(head) + len(copy.body)})
    changes.bump(conn, TOPIC)


def _size(conn: sa.Connection) -> int:
    return int(conn.scalar(sa.select(sa.func.sum(purchases.c.size))) or 0)


def _expire(conn: sa.Connection, now: float) -> None:
    if delete_aged(conn, purchases, purchases.c.expires_at <= now):
        changes.bump(conn, TOPIC)
