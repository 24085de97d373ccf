"""What has been bought. It is in the store, so a restart or another replica does not pay again.

A page is served to its buyer for `fetch.keep_paid`. An unclaimed reply, whose client left before
it came, is served once, to the same request, within `payments.keep_unclaimed`.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import astuple, fields
from typing import Any, NamedTuple

import sqlalchemy as sa

from gateway.model.body import nothing
from gateway.model.call import Call
from gateway.model.message import Headers, Reply
from gateway.model.outcome import Outcome, Refusal, Verdict
from gateway.model.stored_response import StoredResponse
from gateway.payments import ledger
from gateway.payments.ledger import key_of
from gateway.payments.model import Payment
from gateway.policy.source import PolicySource
from gateway.store import changes
from gateway.store.aging import delete_aged, earliest
from gateway.store.database import Store, StoreUnavailable, upsert
from gateway.store.tables.purchases import purchases
from gateway.util.clock import Clock
from gateway.util.tasks import KeyedLocks

log = logging.getLogger(__name__)
TOPIC = "purchases"
_UNCLAIMED = "unclaimed:"  # starts the key of such a row
_c = purchases.c


class PageAddress(NamedTuple):
    """Whose page it is, and where it came from."""

    principal: str
    url: str
    via: str | None = None  # the address whose paid redirect led here

    def key(self, partial: bool = False) -> str:
        """Where a paid redirect leads may be a public page, so it is not kept for itself.

        A part is kept apart from whole pages, so that only one who asks for a part gets it.
        """
        key = key_of(*filter(None, (self.principal, self.via, self.url)))
        return key_of(key, "part") if partial else key


class _Row(NamedTuple):
    head: str
    body: bytes
    expires_at: float


class _AlreadyBought(Refusal):
    """Ends a `PaidReplies.lookup` whose page another replica has just kept."""


class PaidReplies:
    """The one store of paid replies. While the database is away, new ones wait in memory."""

    def __init__(self, policy: PolicySource, store: Store, clock: Clock) -> None:
        self._policy, self._store, self._clock = policy, store, clock
        self._unsaved: dict[str, _Row] = {}
        self._buying, self._saving = KeyedLocks(), KeyedLocks()
        self.size = 0  # bytes of pages
        self._unclaimed = self._arriving = 0  # bytes of unclaimed replies

    @property
    def full(self) -> bool:
        return self.size >= self._policy.settings.fetch.keep_paid_size

    @property
    def _in_use(self) -> bool:
        """Whether anything is or could be bought. If not, a lookup leaves the store alone."""
        return bool(self.size or self._unsaved or self._policy.settings.payments.budget)

    def page_expiry(self) -> float:
        return self._clock.now() + self._policy.settings.fetch.keep_paid

    @asynccontextmanager
    async def lookup(self, at: PageAddress, partial: bool) -> AsyncIterator[StoredResponse | None]:
        """The page, or None for the block to request and keep it. Twins wait, and so buy once.

        If another replica buys it first, the block ends early with no error: look again.
        """
        async with self._buying(at) if self._in_use else asyncio.Lock():
            page = await self.find(at) or (
                await self.find(at._replace(via=None)) if at.via else None
            )
            with suppress(_AlreadyBought):
                yield page or (await self.find(at, partial) if partial else None)

    async def find(self, at: PageAddress, partial: bool = False) -> StoredResponse | None:
        if not self._in_use:
            return None
        key = at.key(partial)
        row = self._unsaved.get(key) or await self._store.read(_find, key, self._clock.now())
        return StoredResponse(**json.loads(row.head), body=row.body) if row else None

    async def keep(self, at: PageAddress, page: StoredResponse) -> None:
        """Keep a page, or the longest part of one that has come."""
        if page.partial:
            with suppress(StoreUnavailable):
                if (earlier := await self.find(at, True)) and len(earlier.body) > len(page.body):
                    return
        head = {each.name: getattr(page, each.name) for each in fields(page) if each.name != "body"}
        await self._put(at.key(bool(page.partial)), head, page.body, page.kept_until or 0)

    async def keep_unclaimed(self, key: str, payment: Payment, reply: Reply) -> None:
        """Read the reply to its end and keep it, if there is room."""
        settings, body = self._policy.settings.payments, bytearray()
        try:
            while piece := await reply.read():
                body += piece
                self._arriving += len(piece)
                waiting = (r.body for k, r in self._unsaved.items() if k.startswith(_UNCLAIMED))
                held = self._unclaimed + self._arriving + sum(map(len, waiting))
                if held > settings.unclaimed_size:
                    return
        finally:
            self._arriving -= len(body)
        verdict = astuple(reply.verdict)
        head = (payment.id, reply.status, reply.phrase, list(reply.headers.items()), verdict)
        expires_at = self._clock.now() + settings.keep_unclaimed
        await self._put(_UNCLAIMED + key, head, bytes(body), expires_at)

    async def claim(self, key: str) -> tuple[Payment, Reply] | None:
        """Take an unclaimed reply out, with the payment that bought it."""
        await self._save(_UNCLAIMED + key)
        if claimed := await self._store.write(_claim, _UNCLAIMED + key, self._clock.now()):
            with suppress(StoreUnavailable):
                await self.measure()
        return claimed

    async def _put(self, key: str, head: Any, body: bytes, expires_at: float) -> None:
        self._unsaved[key] = _Row(json.dumps(head), body, expires_at)
        await self.save()

    async def save(self) -> None:
        try:
            for key in list(self._unsaved):
                await self._save(key)
        except StoreUnavailable as error:
            log.warning("A paid page waits in memory for the store: %s", error.cause)

    async def _save(self, key: str) -> None:
        async with self._saving(key):  # written twice, a claimed reply would come back
            if row := self._unsaved.get(key):
                self.size, self._unclaimed = await self._store.write(_insert, key, row)
                if self._unsaved[key] is row:
                    del self._unsaved[key]

    async def measure(self) -> None:
        self.size, self._unclaimed = await self._store.read(_sizes)

    async def tidy(self) -> None:
        await self.save()
        if self.size or self._unclaimed:
            await self._store.write(_expire, self._clock.now())


def check_not_bought(conn: sa.Connection, call: Call, now: float) -> None:
    """A page is kept before its payment is let go, so under the ledger's lock this misses none."""
    if _find(conn, PageAddress(call.caller.principal, call.target.url).key(), now):
        detail = "Another fetch bought this page meanwhile, so its copy is used."
        raise _AlreadyBought(Outcome.PAYMENT, "already_bought", detail)


def _find(conn: sa.Connection, key: str, now: float) -> _Row | None:
    row = conn.execute(sa.select(_c.head, _c.body, _c.expires_at).where(_c.key == key)).first()
    return _Row(*row) if row and row.expires_at > earliest(conn, now) else None


def _claim(conn: sa.Connection, key: str, now: float) -> tuple[Payment, Reply] | None:
    row = _find(conn, key, now)
    if not row or not conn.execute(purchases.delete().where(_c.key == key)).rowcount:
        return None  # of two replicas, only one deletes it
    changes.bump(conn, TOPIC)
    payment_id, status, phrase, headers, said = json.loads(row.head)
    outcome, reason, vendor, evidence = said
    verdict = Verdict(Outcome(outcome), reason, vendor, tuple(evidence))
    reply = Reply(status, phrase, Headers(map(tuple, headers)), nothing, verdict)
    reply.unread(row.body)
    return ledger.get(conn, payment_id), reply


def _insert(conn: sa.Connection, key: str, row: _Row) -> tuple[int, int]:
    upsert(conn, purchases, {"key": key, **row._asdict(), "size": len(row.head) + len(row.body)})
    changes.bump(conn, TOPIC)
    return _sizes(conn)


def _sizes(conn: sa.Connection) -> tuple[int, int]:
    """The bytes of pages, and of unclaimed replies."""
    total, unclaimed = sa.func.sum(_c.size), _c.key.startswith(_UNCLAIMED)
    sums = conn.execute(sa.select(total.filter(~unclaimed), total.filter(unclaimed))).one()
    return int(sums[0] or 0), int(sums[1] or 0)


def _expire(conn: sa.Connection, now: float) -> None:
    if delete_aged(conn, purchases, _c.expires_at <= now):
        changes.bump(conn, TOPIC)
