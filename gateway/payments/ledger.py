"""The ledger in the store. Each function runs in its caller's transaction.

Every change holds the `payments` lock, which is taken before the inbox's, and is audited.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from gateway.approvals import tickets
from gateway.approvals.model import OPEN, TicketKind, TicketState
from gateway.approvals.text import visible
from gateway.model.money import Money
from gateway.model.outcome import OperatorError
from gateway.payments.model import NEXT, Payment, PaymentState
from gateway.store import audit, changes
from gateway.store.aging import earliest
from gateway.store.database import lock
from gateway.store.tables.approvals import approvals
from gateway.store.tables.payments import payments

TOPIC = "payments"
LEASE = 30  # seconds for which a payment stays held after its gateway was last heard from
MAX_NOTE = 1000
MOST_REFUSALS = 3  # in a row, before a site is no longer paid unasked
_c = payments.c
_COLUMNS = [_c[field.name] for field in fields(Payment) if field.name != "amount"]
_FREE = {"holder": None, "held_until": None}
COUNTED = _c.state != PaymentState.VOID.value
# Built once: a purchase reads its row at each step, and a query costs more to build than to run.
_ROWS = sa.select(_c.micros, *_COLUMNS)
_BY_ID = _ROWS.where(_c.id == sa.bindparam("id"))


def key_of(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def select(conn: sa.Connection, *where: Any, limit: int | None = None) -> list[Payment]:
    """Matching payments, newest first."""
    query = _ROWS.where(*where).order_by(_c.seq.desc()).limit(limit)
    return [_payment(row) for row in conn.execute(query).mappings()]


def _payment(row: sa.RowMapping) -> Payment:
    values: dict[str, Any] = {column.name: row[column.name] for column in _COLUMNS} | {
        "amount": Money(row["micros"]),
        "state": PaymentState(row["state"]),
        "grants": tuple(row["grants"].split()),
    }
    return Payment(**values)


def latest(conn: sa.Connection, *where: Any) -> Payment | None:
    return next(iter(select(conn, *where, limit=1)), None)


def get(conn: sa.Connection, payment_id: str) -> Payment:
    if row := conn.execute(_BY_ID, {"id": visible(payment_id.strip().lower())}).mappings().first():
        return _payment(row)
    raise OperatorError(
        f"There is no payment {visible(payment_id[:60])}. `doorstep payments list` shows them."
    )


def listing(
    conn: sa.Connection,
    *,
    state: PaymentState | None = None,
    agent: str | None = None,
    site: str | None = None,
    grant: str | None = None,
    since: float | None = None,
    until: float | None = None,
    limit: int | None = None,
) -> list[Payment]:
    exact = {"state": state and state.value, "agent": agent, "site": site}
    where = [_c[name] == visible(value) for name, value in exact.items() if value]
    if grant:
        where.append((" " + _c.grants + " ").contains(f" {visible(grant)} ", autoescape=True))
    if since is not None:
        where.append(_c.created_at >= since)
    if until is not None:
        where.append(_c.created_at < until)
    return select(conn, *where, limit=limit)


def change(
    conn: sa.Connection, payment: Payment, event: PaymentState | str, **values: Any
) -> Payment:
    """Update a payment that was read under the lock. An `event` that is a state moves it there."""
    if isinstance(event, PaymentState):
        if event not in NEXT[payment.state]:
            raise RuntimeError(f"{payment.id} cannot go from {payment.state} to {event}")
        values["state"] = event.value
    conn.execute(payments.update().where(_c.id == payment.id).values(values))
    return record(conn, event, payment.id)


def record(conn: sa.Connection, event: str, payment_id: str) -> Payment:
    payment = get(conn, payment_id)
    data = {name: value for name, value in payment.for_operator().items() if value is not None}
    changes.bump(conn, TOPIC)
    audit.append(conn, f"payment.{event}", data, payment.grants)
    return payment


def answered(
    conn: sa.Connection,
    payment_id: str,
    served: bool,
    receipt: str | None,
    cause: str,
    redirect_key: str | None,
) -> Payment:
    """What the seller's reply showed. Without a receipt it shows nothing."""
    lock(conn, TOPIC)
    payment = get(conn, payment_id)
    row = payments.update().where(_c.id == payment.id)
    # A site is right to refuse a resent authorization that it has already cashed.
    if served or payment.state is PaymentState.SENT:
        conn.execute(row.values(refused=not served))
    if redirect_key:
        conn.execute(row.values(redirect_key=redirect_key))
    if receipt is not None and PaymentState.PAID in NEXT[payment.state]:
        return change(
            conn, payment, PaymentState.PAID, receipt=receipt, cause="The site gave a receipt."
        )
    if payment.state is PaymentState.SENT:
        return change(conn, payment, PaymentState.UNKNOWN, cause=cause)
    return payment


def keeps_refusing(conn: sa.Connection, site: str) -> Payment | None:
    """The site's last payment, if too many in a row bought nothing and still count as spent."""
    query = sa.select(_c.id, _c.refused).where(_c.site == site, _c.refused.is_not(None), COUNTED)
    last = conn.execute(query.order_by(_c.spent_at.desc()).limit(MOST_REFUSALS)).all()
    return get(conn, last[0].id) if sum(row.refused for row in last) == MOST_REFUSALS else None


def redirected(conn: sa.Connection, here: str, there: str) -> None:
    """The address to which a payment was redirected has redirected in turn."""
    lock(conn, TOPIC)
    conn.execute(payments.update().where(_c.redirect_key == here).values(redirect_key=there))


def release(
    conn: sa.Connection,
    payment_id: str,
    holder: str,
    unsent: bool,
    cause: str,
    delivered_at: float | None = None,
    broke_off: bool = False,
) -> None:
    """A request is done with a payment.

    `unsent` means that no byte of it left the gateway, and `broke_off` that the seller was sent it
    and gave no answer, or only part of one.
    """
    lock(conn, TOPIC)
    payment = get(conn, payment_id)
    if delivered_at is not None:
        _withdraw_repeats(conn, payment, "Its content has been delivered.", delivered_at, OPEN)
    if broke_off:
        conn.execute(payments.update().where(_c.id == payment.id).values(refused=True))
    if payment.holder == holder:
        if payment.state is PaymentState.RESERVED or (
            payment.state is PaymentState.SENT and unsent
        ):
            if payment.state is PaymentState.SENT and payment.approval_id:
                tickets.give_back(conn, payment.approval_id, payment.spent_at)
            payment = change(conn, payment, PaymentState.VOID, cause=f"Never sent: {cause}.")
        elif payment.state is PaymentState.SENT:
            payment = change(conn, payment, PaymentState.UNKNOWN, cause=f"No answer: {cause}.")
        conn.execute(payments.update().where(_c.id == payment.id).values(_FREE))
    if delivered_at is not None:
        change(conn, payment, "delivered", delivered_at=delivered_at)


def renew(conn: sa.Connection, holders: Sequence[str], now: float) -> None:
    lock(conn, TOPIC)
    conn.execute(payments.update().where(_c.holder.in_(holders)).values(held_until=now + LEASE))


def abandoned(conn: sa.Connection, now: float) -> list[Payment]:
    # For IS NOT NULL, or a test beside the ordering, SQLite would read the whole ledger.
    held = sa.select(_c.seq).where(_c.holder >= "")
    return select(conn, _c.seq.in_(held), _c.held_until <= now)


def recover(conn: sa.Connection, now: float) -> None:
    """Close the books on payments whose gateway died."""
    lock(conn, TOPIC)
    for payment in abandoned(conn, now):
        release(conn, payment.id, payment.holder or "", unsent=False, cause="the gateway stopped")


def conclude(
    conn: sa.Connection, payment_id: str, paid: bool, cause: str, now: float
) -> Payment | None:
    """Settle an unknown payment. None if it is no longer unknown."""
    lock(conn, TOPIC)
    payment = get(conn, payment_id)
    if payment.state is not PaymentState.UNKNOWN:
        return None
    # Someone who has agreed to pay twice has already allowed for its having been paid.
    stale = (TicketState.PENDING,) if paid else OPEN
    outcome = f"It was {'paid' if paid else 'not paid'}. Repeat the request if you still need it."
    _withdraw_repeats(conn, payment, outcome, now, stale)
    return change(conn, payment, PaymentState.PAID if paid else PaymentState.VOID, cause=cause)


def settle_fee(conn: sa.Connection, payment_id: str, micros: int, *, alone: bool) -> Payment:
    """Count the fee that the chain shows, instead of its ceiling. `alone`, nothing else moved."""
    lock(conn, TOPIC)
    payment = get(conn, payment_id)
    if payment.fee_micros is None or payment.fee_known:
        return payment
    fee = min(micros, payment.fee_micros)  # no node can raise what was signed
    total = fee if alone else payment.amount.micros - payment.fee_micros + fee
    return change(conn, payment, "fee_settled", micros=total, fee_micros=fee, fee_known=True)


def unsettled(conn: sa.Connection) -> list[Payment]:
    """Payments of which a chain has something to tell: whether they were cashed, or their fee."""
    fee_due = (_c.state == PaymentState.PAID.value) & _c.fee_known.is_(False)
    return select(conn, (_c.state == PaymentState.UNKNOWN.value) | fee_due)


def _withdraw_repeats(
    conn: sa.Connection, payment: Payment, news: str, now: float, states: Sequence[TicketState]
) -> None:
    """Take back the tickets that ask to pay again because this payment was in doubt."""
    asks = approvals.c
    like = (asks.kind == TicketKind.PAYMENT.value, asks.agent == payment.agent)
    standing = (asks.state.in_([state.value for state in states]), asks.expires_at > now)
    for ticket in tickets.select(conn, now, *like, *standing):
        if ticket.details.get("earlier_payment") == payment.id:
            tickets.withdraw(conn, ticket.id, f"{payment.id} is no longer in doubt. {news}", now)


def resolve(
    conn: sa.Connection, payment_id: str, paid: bool, by: str, note: str | None, now: float
) -> Payment:
    """The operator's word on an unknown payment. Raises OperatorError if it cannot be taken."""
    note = " ".join((note or "").split())
    if len(note) > MAX_NOTE:
        raise OperatorError(f"A note can have at most {MAX_NOTE} characters.")
    lock(conn, TOPIC)
    payment = get(conn, payment_id)
    left = (payment.valid_before or 0) - earliest(conn, now)
    if payment.state is PaymentState.UNKNOWN and not paid and left > 0:
        raise OperatorError(
            f"The seller can still cash {payment.id} for {left:.0f} s. Try again after that."
        )
    cause = visible(f"Marked {'paid' if paid else 'unpaid'} by {by}{': ' + note if note else '.'}")
    if resolved := conclude(conn, payment.id, paid, cause, now):
        return resolved
    raise OperatorError(
        f"{payment.id} is {payment.state}. Only an unknown payment needs your word."
    )
