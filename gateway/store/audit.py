"""The hash-chained record of approvals, payments, grants and policy changes."""

import hashlib
import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from gateway.model.actor import ACTOR
from gateway.store.database import lock
from gateway.store.tables.core import audit

_LAST = sa.select(audit.c.seq, audit.c.hash).order_by(audit.c.seq.desc()).limit(1)


def append(
    conn: sa.Connection, event: str, data: Mapping[str, Any], grants: Sequence[str] = ()
) -> None:
    """Record `event` (such as `payment.sent`) in the transaction that makes it true."""
    if actor := ACTOR.get():
        data = {**data, "actor": actor}
    lock(conn, "audit")
    last = conn.execute(_LAST).first()
    row = {
        "seq": last.seq + 1 if last else 1,
        "at": round(time.time(), 3),
        "event": event,
        "grants": " ".join(grants),
        "data": json.dumps(data, sort_keys=True, default=str),
    }
    conn.execute(audit.insert(), row | {"hash": link(last.hash if last else "", row)})


def link(previous: str, row: Mapping[Any, Any]) -> str:
    fields = [previous, *(row[name] for name in ("seq", "at", "event", "grants", "data"))]
    return hashlib.sha256(json.dumps(fields, default=repr).encode()).hexdigest()


@dataclass(frozen=True)
class ChainReport:
    """How far the audit log's chain holds."""

    records: int  # that are sound, from the first
    head: str  # the hash of the last of those
    fault: str | None = None
    kept_at: int | None = None  # the record that has the hash which was kept elsewhere


def verify(conn: sa.Connection, kept: str | None = None) -> ChainReport:
    """Follow the chain to its first fault. `kept` is an earlier head, which it must contain."""
    count, head, kept_at = 0, "", None
    query = sa.select(audit).order_by(audit.c.seq).execution_options(yield_per=1000)
    with conn.execute(query) as rows:
        for row in rows.mappings():
            if row["seq"] != count + 1:
                fault = f"Record {count + 1} is missing: the next one is number {row['seq']}."
                return ChainReport(count, head, fault)
            if row["hash"] != link(head, row):
                fault = f"Record {row['seq']} does not match its hash: it was edited or moved."
                return ChainReport(count, head, fault)
            count, head = row["seq"], row["hash"]
            if head == kept:
                kept_at = count
    if kept and not kept_at:
        fault = (
            "No record has the hash that you kept: the newest records were removed, "
            "the chain was rewritten, or this is another store."
        )
        return ChainReport(count, head, fault)
    return ChainReport(count, head, kept_at=kept_at)


def newest(conn: sa.Connection) -> int:
    return conn.scalar(sa.select(sa.func.max(audit.c.seq))) or 0


def search(
    conn: sa.Connection,
    limit: int | None,
    *,
    event: str | None = None,
    grant: str | None = None,
    since: float | None = None,
    until: float | None = None,
    after: int = 0,
) -> list[dict[str, Any]]:
    """The newest `limit` records, oldest first. `event` is one event, or a kind such as `grant`."""
    column = audit.c
    query = sa.select(audit).where(column.seq > after)
    if event:
        kind = column.event.startswith(f"{event}.", autoescape=True)
        query = query.where(column.event == event if "." in event else kind)
    if grant:
        query = query.where((" " + column.grants + " ").contains(f" {grant} ", autoescape=True))
    if since is not None:
        query = query.where(column.at >= since)
    if until is not None:
        query = query.where(column.at < until)
    rows = conn.execute(query.order_by(column.seq.desc()).limit(limit)).all()
    return [
        row._asdict() | {"grants": row.grants.split(), "data": _data(row.data)}
        for row in reversed(rows)
    ]


def by_grants(
    conn: sa.Connection, event: str, chains: Sequence[tuple[str, ...]]
) -> dict[tuple[str, ...], dict[str, Any]]:
    """The data of `event` for each of these chains of grants."""
    wanted = set(chains)
    rows = conn.execute(sa.select(audit.c.grants, audit.c.data).where(audit.c.event == event))
    return {chain: _data(data) for ids, data in rows if (chain := tuple(ids.split())) in wanted}


def _data(text: str) -> dict[str, Any]:
    """A damaged record is for `verify` to report. It must not hide the rest, or stop a start."""
    with suppress(ValueError):
        if isinstance(data := json.loads(text), dict):
            return data
    return {"damaged": text}
