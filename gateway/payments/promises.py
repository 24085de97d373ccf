"""Payments that a person has approved and that the ledger does not hold yet."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from gateway.approvals import tickets
from gateway.approvals.model import Ticket, TicketKind, TicketState
from gateway.model.money import Money
from gateway.payments.budgets import BudgetUsage
from gateway.payments.model import PaymentState
from gateway.store.tables.approvals import approvals
from gateway.store.tables.payments import payments


def outstanding(conn: sa.Connection, now: float) -> list[Ticket]:
    # An approval is used up when its payment leaves, but the budget counts it once it is reserved.
    reserved = sa.exists().where(
        payments.c.state == PaymentState.RESERVED.value, payments.c.approval_id == approvals.c.id
    )
    return tickets.select(
        conn,
        now,
        approvals.c.kind == TicketKind.PAYMENT.value,
        approvals.c.state == TicketState.APPROVED.value,
        approvals.c.expires_at > now,
        ~reserved,
    )


def counted(usage: BudgetUsage, promised: Sequence[Ticket]) -> BudgetUsage:
    """The budget as someone who is about to approve one more payment must see it."""

    def draws_on(ticket: Ticket) -> bool:
        names = {"agent": [ticket.agent], "site": [ticket.site], "grant": ticket.grants}
        return usage.limit.scope == "overall" or usage.limit.name in names[usage.limit.scope]

    micros = sum(ticket.details["micros"] for ticket in promised if draws_on(ticket))
    return replace(usage, approved=Money(micros))
