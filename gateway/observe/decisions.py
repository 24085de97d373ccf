"""Writing one record for each request, in batches and off the request's path."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import closing
from itertools import chain, islice

import sqlalchemy as sa

from gateway.model.call import Call, Result
from gateway.model.exhaustion import exhausted
from gateway.observe import totals
from gateway.observe.journal import Journal, Row
from gateway.observe.records import Records, completed
from gateway.observe.search import newest_id
from gateway.observe.traces import TraceExport
from gateway.policy.source import PolicySource
from gateway.store.aging import may_age
from gateway.store.database import Store, StoreUnavailable, lock
from gateway.store.tables.decisions import decisions
from gateway.util.clock import Clock
from gateway.util.metrics import Metrics
from gateway.util.tasks import uninterrupted

log = logging.getLogger(__name__)
_MAX_WAITING = 20_000  # in memory
_RECOVERED_AT_ONCE = 2000
_PRUNE_BATCH = 5000
_ROWS_AT_ONCE, _TIMES_AT_ONCE = 32, 999  # an old SQLite takes 999 values


class DecisionLog:
    """The recorder that writes to the store."""

    def __init__(
        self,
        policy: PolicySource,
        store: Store,
        clock: Clock,
        metrics: Metrics,
        redact: Callable[[str], str],
        traces: TraceExport,
        journal: Journal,
    ) -> None:
        self._policy, self._store, self._clock = policy, store, clock
        self._records = Records(policy, clock, redact)
        self._traces, self._journal = traces, journal
        self._waiting: list[Row] = []
        self._set_aside = 0  # older records, which only the journal has
        self._begun: dict[str, Row] = {}
        self._flushing = asyncio.Lock()
        self._in_doubt = False  # a write failed, perhaps after its commit
        self._dropped = metrics.counter(
            "log_dropped_total",
            "Decision records lost because the store could not take them in time.",
        )

    def begin(self, call: Call) -> None:
        """Note a request that is about to leave, so that it is logged even if the process ends."""
        if call.id not in self._begun and not call.decision.result and self._has_room():
            self._begun[call.id] = row = self._records.opening(call)
            self._journal.begin(row)

    def record(self, call: Call, result: Result) -> None:
        # A `begun` line that got no record would be taken for a request that was cut off.
        if not (self._has_room() or call.id in self._begun):
            self._dropped.inc()
            return
        row = self._begun.pop(call.id, None) or self._records.opening(call)
        self._journal.forget(call.id)
        row |= self._records.ending(call, result)
        self._waiting.append(row)
        self._journal.append(row)
        if self._traces.on:
            self._traces.record(call, row)

    async def flush(self) -> None:
        async with self._flushing:
            self._records.clear_caches()
            while older := self._set_aside:
                await self._recover()
                self._set_aside -= older
            with self._journal.storing():
                if self._waiting:
                    await uninterrupted(self._store_waiting(self._waiting, len(self._waiting)))

    async def _store_waiting(self, waiting: list[Row], count: int) -> None:
        insert, self._in_doubt = _insert_missing if self._in_doubt else _insert, True
        await self._write(insert, waiting[:count])
        self._in_doubt = False
        del waiting[:count]

    async def _write(
        self, insert: Callable[[sa.Connection, list[Row]], None], rows: list[Row]
    ) -> None:
        """Raises only what will pass. Rows that the store refuses would keep all others out."""
        try:
            await self._store.write(insert, rows)
        except Exception as error:
            if isinstance(error, StoreUnavailable) or exhausted(error):
                raise
            self._dropped.inc(len(rows))
            log.exception("The database refused %d log record(s)", len(rows))

    async def recover(self) -> None:
        """Store what a gateway on this home had recorded and not stored when it ended."""
        async with self._flushing:
            self._journal.open()
            await self._recover()

    async def _recover(self) -> None:
        with closing(self._journal.left_behind()) as files:
            for rows in files:
                while batch := [completed(row) for row in islice(rows, _RECOVERED_AT_ONCE)]:
                    await self._write(_insert_missing, batch)

    async def stop(self) -> None:
        try:
            await self.flush()
        finally:
            self._journal.close(all_stored=not self._waiting)

    async def prune(self) -> None:
        limits = self._policy.settings.log
        before = self._clock.now() - limits.retention
        while await self._store.write(_prune, before, limits.max_rows):
            await asyncio.sleep(0.05)  # payments and approvals share the writer

    def _has_room(self) -> bool:
        """Leaves the waiting records to the disk if need be, up to as many as the store keeps."""
        if len(self._waiting) < _MAX_WAITING:
            return True
        wanted = self._set_aside < self._policy.settings.log.max_rows
        if not (wanted and self._journal.set_aside(len(self._waiting))):
            return False
        self._set_aside += len(self._waiting)
        self._waiting = []
        return True


def _insert(conn: sa.Connection, rows: list[Row]) -> None:
    lock(conn, "decisions")  # ids then commit in order, so a follower misses none
    # No column needs converting, and SQLAlchemy's pass over each value costs more than the insert.
    # Many rows share a statement, since each statement takes the GIL from the event loop.
    names = ", ".join(map(conn.dialect.identifier_preparer.quote, rows[0]))
    marks = ", ".join(["?" if conn.dialect.paramstyle == "qmark" else "%s"] * len(rows[0]))
    start = 0
    while left := len(rows) - start:
        # Each connection keeps a compiled statement for every size, so there are few sizes.
        size = min(_ROWS_AT_ONCE, 1 << (left.bit_length() - 1))
        some, start = rows[start : start + size], start + size
        values = ", ".join([f"({marks})"] * len(some))
        conn.exec_driver_sql(
            f"INSERT INTO {decisions.name} ({names}) VALUES {values}",
            tuple(chain.from_iterable(row.values() for row in some)),
        )


def _insert_missing(conn: sa.Connection, rows: list[Row]) -> None:
    lock(conn, "decisions")
    times, stored = [row["at"] for row in rows], set[object]()
    known = sa.select(decisions.c.at, decisions.c.request_id)
    for start in range(0, len(times), _TIMES_AT_ONCE):
        some = times[start : start + _TIMES_AT_ONCE]
        stored.update(conn.execute(known.where(decisions.c.at.in_(some))))
    if missing := [row for row in rows if (row["at"], row["request_id"]) not in stored]:
        _insert(conn, missing)


def _prune(conn: sa.Connection, before: float, max_rows: int) -> bool:
    """Delete one batch of the oldest records, and keep their sums. True if more may be due."""
    lock(conn, "decisions")
    most = 0
    number, at = decisions.c.id, decisions.c.at
    # Each has a full order, so that the sums and the deletion take the same records.
    surplus = sa.select(number).where(number <= newest_id(conn) - max_rows).order_by(number)
    aged = sa.select(number).where(at < before).order_by(at, number)
    for due in (surplus, aged) if may_age(conn) else (surplus,):
        if conn.scalar(due.limit(1)) is not None:
            batch = number.in_(due.limit(_PRUNE_BATCH).correlate(None))
            totals.keep(conn, batch)
            most = max(most, conn.execute(decisions.delete().where(batch)).rowcount)
    return most == _PRUNE_BATCH
