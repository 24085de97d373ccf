"""Writing one record for each request, in batches and off the request's path."""

import asyncio
import json
import re
import time
from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from typing import Any

import sqlalchemy as sa

from gateway.model.exchange import Exchange
from gateway.runtime import Runtime
from gateway.store.aging import may_age
from gateway.store.database import StoreUnavailable, lock
from gateway.store.tables.decisions import decisions

Row = dict[str, Any]
_MAX_WAITING = 20_000
_MAX_TEXT = 1000
_PRUNE_BATCH = 5000
_ROWS_AT_ONCE = 32  # an old SQLite takes 999 values
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_TOKEN = re.compile(r"ds[to]_[\w-]{32,}|eyJ[\w.-]{24,}")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class DecisionLog:
    def __init__(self, rt: Runtime, redact: Callable[[str], str]) -> None:
        self._rt = rt
        self._redact = redact
        self._waiting: list[Row] = []
        self._notes = lru_cache(maxsize=64)(self._encode)  # most requests have the same ones
        self._flushing = asyncio.Lock()
        self._dropped = rt.metrics.counter(
            "log_dropped_total",
            "Decision records lost because the store could not take them in time.",
        )
        rt.every(0.25, self.flush)
        rt.every(5, self.prune)
        rt.on_sync.append(self.flush)
        rt.on_stop.append(self.flush)

    def record(self, ex: Exchange) -> None:
        if len(self._waiting) >= _MAX_WAITING:
            self._dropped.inc()
            return
        refusal, verdict, sources = ex.refusal, ex.verdict, ex.rules.sources
        trace = ex.headers.get("traceparent")
        self._waiting.append(
            {
                "at": self._rt.clock.now(),
                "request_id": ex.id,
                "agent": ex.caller.agent,
                "token_id": ex.caller.token_id,
                "grants": " ".join(ex.caller.grant_ids) if ex.caller.grants else None,
                "session": ex.caller.session,
                "door": ex.door.value,
                "method": ex.method,
                "url": self._clean(ex.target.safe_url),
                "site": ex.target.site,
                "kind": ex.kind.value,
                "rule": (refusal and refusal.rule) or sources.get("access"),
                "outcome": verdict.outcome.value,
                "reason": verdict.reason or None,
                "vendor": verdict.vendor,
                "status": refusal.status if refusal else ex.upstream_status,
                "upstream_status": ex.upstream_status,
                "detail": refusal and self._clean(refusal.detail),
                "mend": refusal and refusal.mend and self._clean(refusal.mend),
                "queued_ms": _ms(ex.queued),
                "upstream_ms": _ms(ex.waited),
                "total_ms": _ms(time.perf_counter() - ex.started),
                "bytes_out": ex.bytes_out,
                "bytes_in": ex.bytes_in,
                "traceparent": trace if trace and _TRACEPARENT.fullmatch(trace) else None,
                "notes": self._notes(tuple(ex.notes.items())) if ex.notes else None,
            }
        )

    async def flush(self) -> None:
        async with self._flushing:
            self._notes.cache_clear()
            batch = self._waiting[:]
            if not batch:
                return
            try:
                await self._rt.store.write(_insert, batch)
            except StoreUnavailable:
                raise  # the batch waits for the store to come back
            except Exception:
                self._dropped.inc(len(batch))
                del self._waiting[: len(batch)]
                raise
            del self._waiting[: len(batch)]

    async def prune(self) -> None:
        limits = self._rt.settings.log
        before = self._rt.clock.now() - limits.retention
        while await self._rt.store.write(_prune, before, limits.max_rows):
            await asyncio.sleep(0.05)  # payments and approvals share the writer

    def _encode(self, notes: tuple[tuple[str, str], ...]) -> str:
        return json.dumps({name: self._clean(text) for name, text in notes})

    def _clean(self, text: str) -> str:
        text = _TOKEN.sub("[token]", self._redact(text)[: 2 * _MAX_TEXT])[:_MAX_TEXT]
        return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text)


def _ms(seconds: float) -> float:
    return round(seconds * 100_000) / 100


def _insert(conn: sa.Connection, rows: list[Row]) -> None:
    lock(conn, "decisions")  # ids then commit in order, so a follower misses none
    # No column needs converting, and SQLAlchemy's pass over each value costs more than the insert.
    # Many rows share a statement, since each statement takes the GIL from the event loop.
    names = ", ".join(map(conn.dialect.identifier_preparer.quote, rows[0]))
    marks = ", ".join(["?" if conn.dialect.paramstyle == "qmark" else "%s"] * len(rows[0]))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        values = ", ".join([f"({marks})"] * len(some))
        conn.exec_driver_sql(
            f"INSERT INTO {decisions.name} ({names}) VALUES {values}",
            tuple(chain.from_iterable(row.values() for row in some)),
        )


def _prune(conn: sa.Connection, before: float, max_rows: int) -> bool:
    """Delete one batch of the oldest records. True if more may be due."""
    lock(conn, "decisions")
    newest = conn.scalar(sa.select(sa.func.max(decisions.c.id))) or 0
    most = 0
    surplus, aged = decisions.c.id <= newest - max_rows, decisions.c.at < before
    for due in (surplus, aged) if may_age(conn) else (surplus,):
        batch = sa.select(decisions.c.id).where(due).limit(_PRUNE_BATCH)
        most = max(most, conn.execute(decisions.delete().where(decisions.c.id.in_(batch))).rowcount)
    return most == _PRUNE_BATCH
