"""Writing one record for each request, in batches and off the request's path."""

import asyncio
import json
import logging
import re
from collections.abc import Callable
from contextlib import closing
from functools import lru_cache
from itertools import chain

import sqlalchemy as sa

from gateway.known_keys.paths import without_path_tokens, without_quoted_tokens
from gateway.model.call import Call, Result
from gateway.model.exhaustion import exhausted
from gateway.model.outcome import Outcome
from gateway.model.rules import Kind
from gateway.observe import totals
from gateway.observe.journal import Journal, Row
from gateway.observe.search import newest_id
from gateway.observe.traces import TraceExport
from gateway.policy.mends import split_mend
from gateway.policy.source import PolicySource
from gateway.store.aging import may_age
from gateway.store.database import Store, StoreUnavailable, lock
from gateway.store.tables.decisions import decisions
from gateway.util.clock import Clock
from gateway.util.metrics import Metrics
from gateway.util.tasks import uninterrupted

log = logging.getLogger(__name__)
_MAX_WAITING = 20_000
_MAX_TEXT = 1000
_PRUNE_BATCH = 5000
_ROWS_AT_ONCE = 32  # an old SQLite takes 999 values
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_MASK = re.compile(r"\*{2,}")
_FILL_IN = "Replace <ID> with what the log hides, or with * for any."
_TOKEN = re.compile(r"ds[to]_[\w-]{32,}|eyJ[\w.-]{24,}")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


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
        self._redact, self._traces, self._journal = redact, traces, journal
        self._waiting: list[Row] = []
        self._notes = lru_cache(maxsize=64)(self._encode)  # most requests have the same ones
        self._names = lru_cache(maxsize=1024)(self._clean)  # of sites and methods
        self._flushing = asyncio.Lock()
        self._in_doubt = False  # a write failed, perhaps after its commit
        self._dropped = metrics.counter(
            "log_dropped_total",
            "Decision records lost because the store could not take them in time.",
        )

    def record(self, call: Call, result: Result) -> None:
        if len(self._waiting) >= _MAX_WAITING:
            self._dropped.inc()
            return
        refusal, verdict = result.refusal, result.verdict
        settings, person = self._policy.settings.log, call.caller.person
        url = self._clean(call.target.url_keeping(() if person else settings.keep_query))
        whole = settings.keep_path and not person and settings.keeps_path(call.target.host)
        quoting = self._clean if whole else self._clean_quoting
        if waived := call.decision.waived:
            call.trace.note("would_refuse", quoting(f"{waived.outcome}: {waived.detail}"))
        if person:
            call.trace.note("sent_by", "a person, during a hand-over")
        notes, timings = call.trace.read_notes(), call.trace.read_timings()
        trace = call.caller.traceparent or call.headers.get("traceparent")
        status = call.decision.cache.status if call.decision.cache else call.transfer.status
        signals = call.decision.signals
        self._waiting.append(
            {
                "at": self._clock.now(),
                "request_id": call.id,
                "agent": call.caller.agent,
                "token_id": call.caller.token_id,
                "grants": " ".join(call.caller.grant_ids) if call.caller.grants else None,
                "session": call.caller.session,
                "door": str(call.door),
                "method": self._names(call.method),
                "url": url if whole else without_path_tokens(url),
                "site": self._names(call.target.site),
                "kind": str(call.kind),
                "rule": refusal.rule if refusal else _let_by(call, result),
                "outcome": str(verdict.outcome),
                "reason": verdict.reason or None,
                "vendor": verdict.vendor,
                "status": refusal.status if refusal else status,
                "upstream_status": call.transfer.status,
                "detail": refusal and quoting(refusal.detail),
                "mend": refusal and refusal.mend and self._mend(refusal.mend, bool(whole)),
                "queued_ms": _ms(timings.queued),
                "upstream_ms": _ms(call.transfer.upstream_seconds),
                "total_ms": _ms(timings.total),
                "bytes_out": call.transfer.bytes_out,
                "bytes_in": call.transfer.bytes_in,
                "traceparent": trace if trace and _TRACEPARENT.fullmatch(trace) else None,
                "notes": self._notes(notes) if notes else None,
                "delivered": _delivered(call, result, status),
                "signals": self._notes(tuple(sorted(signals.items()))) if signals else None,
            }
        )
        self._journal.append(self._waiting[-1])
        if self._traces.on:
            self._traces.record(call, self._waiting[-1])

    async def flush(self) -> None:
        async with self._flushing:
            self._notes.cache_clear()
            self._names.cache_clear()
            with self._journal.storing():
                if batch := self._waiting[:]:
                    await uninterrupted(self._store_batch(batch))

    async def _store_batch(self, batch: list[Row]) -> None:
        insert, self._in_doubt = _insert_missing if self._in_doubt else _insert, True
        await self._write(insert, batch)
        self._in_doubt = False
        del self._waiting[: len(batch)]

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
        self._journal.open()
        with closing(self._journal.left_behind()) as files:
            for rows in filter(None, files):
                await self._write(_insert_missing, rows)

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

    def _encode(self, notes: tuple[tuple[str, str], ...]) -> str:
        return json.dumps({name: self._clean(text) for name, text in notes})

    def _mend(self, mend: str, whole: bool) -> str:
        """Pasted into a rule, a mask's asterisks would be a wildcard."""
        if not split_mend(mend)[1]:
            return self._clean(mend) if whole else self._clean_quoting(mend)
        shown = self._clean(mend)
        shown = _MASK.sub("<ID>", shown if whole else without_quoted_tokens(shown, lambda _: "**"))
        return f"{_FILL_IN} {shown}" if "<ID>" in shown else shown

    def _clean_quoting(self, text: str) -> str:
        return without_quoted_tokens(self._clean(text))

    def _clean(self, text: str) -> str:
        text = self._redact(text)[: 2 * _MAX_TEXT]
        if "_" in text or "eyJ" in text:
            text = _TOKEN.sub("[token]", text)
        text = text[:_MAX_TEXT]
        return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text)


def _let_by(call: Call, result: Result) -> str | None:
    """The rule that allowed a request is not what made its site turn it away."""
    return call.rules.sources.get("access") if result.verdict.outcome is Outcome.OK else None


def _delivered(call: Call, result: Result, status: int | None) -> bool:
    """A page reached the agent whole. A further look at one that the door holds is no new page."""
    outcome = result.verdict.outcome
    return (
        result.complete
        and call.kind is Kind.PAGE
        and (outcome is Outcome.OK or (outcome is Outcome.NEEDS_JS and call.decision.navigation))
        and 200 <= (status or 0) < 300
        and not call.stored
        and (call.method == "GET" or call.decision.navigation)  # a tool call or a write is no page
    )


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


def _insert_missing(conn: sa.Connection, rows: list[Row]) -> None:
    lock(conn, "decisions")
    times = [row["at"] for row in rows]
    known = sa.select(decisions.c.at, decisions.c.request_id)
    stored = set(conn.execute(known.where(decisions.c.at.between(min(times), max(times)))))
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
