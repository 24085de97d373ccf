"""Moving holds between a gateway, where times are steady, and the store, where they are dates.

The store's clock is the database's, or with SQLite the machine's. When it is stepped, the stored
holds are moved by as much, so that each still lasts as long as the site asked.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

import sqlalchemy as sa

from gateway.pacing import holds
from gateway.pacing.holds import Hold
from gateway.pacing.shared_pace import store_time
from gateway.store.database import Store
from gateway.store.tables.pacing import holds as table
from gateway.util.clock import Clock

_STEP = 1.0  # seconds; a smaller difference is delay or drift
_GRAIN = 64  # parts of a second. Adding and taking away a multiple of one rounds nothing.


class StoredHolds:
    """One gateway's access to the holds in the store."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._offset: float | None = None  # of the store's clock from the steady one
        self._read = 0  # the last version that was read
        self._written = 0
        self._lock = asyncio.Lock()

    def now(self) -> float:
        """The time by which stored holds are judged."""
        return self._clock.steady() + (self._offset or 0.0)

    def steadied(self, stored: Iterable[Hold]) -> list[Hold]:
        """None begins later than now, whatever clock it was written by."""
        now, offset = self._clock.steady(), self._offset or 0.0
        return [moved(hold, min(-offset, now + _STEP - hold.since)) for hold in stored]

    async def save(self, placed: Iterable[Hold]) -> None:
        async with self._lock:
            offset = await self._align()
            dated = [moved(hold, offset) for hold in placed]
            self._written = await self._store.write(holds.save_holds, dated)

    async def changed(self) -> list[Hold]:
        """Those that have changed since the last call."""
        async with self._lock:
            await self._align()
            self._read, found = await self._store.read(holds.changed_holds, self._read)
            return self.steadied(found)

    async def follow_clock(self) -> None:
        async with self._lock:
            await self._align()

    async def _align(self) -> float:
        version, latest = await self._store.read(_latest) if self._offset is None else (0, 0.0)
        clock = self._clock.now
        now = await self._store.read(store_time, clock) if self._store.shared else clock()
        offset = round((now - self._clock.steady()) * _GRAIN) / _GRAIN
        if self._offset is None:
            if latest > now + _STEP:  # it was set back while no gateway ran
                await self._store.write(_move, now - latest, version)
        elif abs(offset - self._offset) > _STEP:
            await self._store.write(_move, offset - self._offset, max(self._read, self._written))
        else:
            return self._offset
        self._offset = offset
        return offset


def moved(hold: Hold, seconds: float) -> Hold:
    return replace(hold, since=hold.since + seconds, until=hold.until + seconds)


def _latest(conn: sa.Connection) -> tuple[int, float]:
    """The newest version, and when a hold was last placed or cleared."""
    when = sa.case((table.c.cleared, table.c.until), else_=table.c.since)
    version, at = conn.execute(sa.select(sa.func.max(table.c.version), sa.func.max(when))).one()
    return version or 0, at or 0.0


def _move(conn: sa.Connection, seconds: float, up_to: int) -> None:
    """Each replica sees the same step. The first gives the rows a version past the others'."""
    times = {"since": table.c.since + seconds, "until": table.c.until + seconds}
    version = holds.next_version(conn)
    conn.execute(table.update().where(table.c.version <= up_to).values(**times, version=version))
