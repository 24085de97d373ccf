"""What has been spent against each budget, summed from the ledger."""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from gateway.model.money import WINDOWS, Budget, Money
from gateway.model.rules import Rules
from gateway.model.target import Target
from gateway.payments import ledger
from gateway.payments.model import PaymentState
from gateway.policy.policy import Policy
from gateway.store.aging import earliest
from gateway.store.tables.payments import payment_grants, payments

Scope = Literal["overall", "agent", "site", "grant"]
_c = payments.c
_MOST_LISTED = 200


@dataclass(frozen=True, slots=True)
class BudgetLimit:
    """One budget, and whose it is."""

    scope: Scope
    name: str
    amount: Money
    per: str | None = None  # None for a grant, whose budget is for its whole life

    def __str__(self) -> str:
        whose = "the overall budget" if self.scope == "overall" else f"the budget of {self.name}"
        return f"{whose} ({self.amount}{f'/{self.per}' if self.per else ''})"


@dataclass(frozen=True, slots=True)
class BudgetUsage:
    """What has been spent of a budget."""

    limit: BudgetLimit
    spent: Money
    approved: Money | None = None  # and not yet spent; counted only for a person who decides

    @property
    def left(self) -> Money:
        taken = self.spent.micros + (self.approved.micros if self.approved else 0)
        return Money(max(0, self.limit.amount.micros - taken))

    def for_operator(self) -> dict[str, Any]:
        limit = self.limit
        amounts = {"limit": limit.amount, "spent": self.spent, "left": self.left}
        if self.approved is not None:
            amounts["approved"] = self.approved
        return {
            "scope": limit.scope,
            "name": limit.name,
            "per": limit.per,
            **{name: str(amount) for name, amount in amounts.items()},
            **{f"{name}_micros": amount.micros for name, amount in amounts.items()},
        }


def _rolling(scope: Scope, name: str, budget: Budget | None) -> list[BudgetLimit]:
    return [BudgetLimit(scope, name, budget.amount, budget.per)] if budget else []


def rolling_limits(policy: Policy, agent: str, site: str, rules: Rules) -> list[BudgetLimit]:
    """The budgets that a payment counts against, apart from those of its grants."""
    return [
        *_rolling("overall", "", policy.settings.payments.budget),
        *_rolling("agent", agent, policy.agent(agent).budget),
        *_rolling("site", site, rules.budget),
    ]


def standing(conn: sa.Connection, limit: BudgetLimit, now: float) -> BudgetUsage:
    where = [ledger.COUNTED]
    if limit.per:
        opened = earliest(conn, now) - WINDOWS[limit.per]
        # A reservation has yet to be sent, so it cannot age out.
        where.append((_c.spent_at > opened) | (_c.state == PaymentState.RESERVED.value))
    if limit.scope == "grant":
        links = payment_grants.c
        where.append(_c.id.in_(sa.select(links.payment_id).where(links.grant_id == limit.name)))
    elif limit.scope != "overall":
        where.append(_c[limit.scope] == limit.name)
    total = conn.scalar(sa.select(sa.func.sum(_c.micros)).where(*where))
    return BudgetUsage(limit, Money(int(total or 0)))


def standings(conn: sa.Connection, policy: Policy, now: float) -> list[BudgetUsage]:
    """The overall and agents' budgets, and those of the sites and live grants that have spent."""
    limits = _rolling("overall", "", policy.settings.payments.budget)
    recent = _c.spent_at > now - max(WINDOWS.values())
    # A pattern's agents are known only once they have paid.
    payers = conn.scalars(sa.select(_c.agent).where(recent).distinct().order_by(_c.agent))
    for name in dict.fromkeys([*(n for n in policy.settings.agents if "*" not in n), *payers]):
        limits += _rolling("agent", name, policy.agent(name).budget)
    # Rules match patterns, so a site's budget is found by the last request that paid it.
    last = sa.select(sa.func.max(_c.seq)).where(recent).group_by(_c.site)
    for payment in ledger.select(conn, _c.seq.in_(last), limit=_MOST_LISTED):
        rules = policy.rules(payment.agent, payment.method, Target.parse(payment.url))
        limits += _rolling("site", payment.site, rules.budget)
    links = payment_grants.c
    live = (
        sa.select(links.grant_id, links.budget)
        .where(links.expires_at > now, links.budget.is_not(None))
        .distinct()
        .order_by(links.grant_id)
        .limit(_MOST_LISTED)
    )
    limits += [BudgetLimit("grant", row.grant_id, Money(row.budget)) for row in conn.execute(live)]
    return [standing(conn, limit, now) for limit in limits]
