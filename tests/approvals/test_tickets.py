"""The inbox in the store, on both engines."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import sqlalchemy as sa

from gateway.approvals import allowances, notify, tickets
from gateway.approvals.model import ApprovalRequest, TicketKind, TicketState
from gateway.model.caller import Caller
from gateway.model.grant import Grant
from gateway.model.outcome import OperatorError, Refusal
from gateway.policy.schema.approvals import Approvals
from gateway.store.tables.core import audit

LIMITS = Approvals(expires=100, use_within=50)
ROOT = Grant("g1", "bot", 9e9, person="Finance", intent="Close the books")
CHILD = Grant("g2", "bot", 9e9, intent="Fetch one invoice")
BOT = Caller("bot")


def ask(key=1, caller=BOT, rule="v1.sites.0"):
    details = {"rule": "p.yaml:3", "rule_id": rule, "covers": "requests to a.test"}
    return ApprovalRequest(
        TicketKind.REQUEST, caller, (key,), "send a POST to a.test", details=details
    )


@pytest.fixture
def do(store):
    def run(work, *args):
        with store.transaction() as conn:
            return work(conn, *args)

    return run


def together(work, count=8):
    def attempt(index):
        try:
            return work(index)
        except (OperatorError, Refusal) as error:
            return error

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(attempt, range(count)))


def test_a_ticket_is_opened_decided_and_used_once_however_many_try(do):
    [ticket] = {each.id for each in together(lambda _: do(tickets.obtain, ask(), LIMITS, 0))}
    assert not do(tickets.consume, ticket, 1)

    words = together(lambda n: do(tickets.decide, ticket, True, f"p{n}", None, LIMITS, 1))
    [winner] = [each for each in words if not isinstance(each, tickets.AlreadyDecided)]
    assert all(winner.decided_by in str(each) for each in words)

    assert together(lambda _: do(tickets.consume, ticket, 2)).count(True) == 1
    assert do(tickets.obtain, ask(), LIMITS, 3).id != ticket
    events = do(lambda conn: conn.scalars(sa.select(audit.c.event).order_by(audit.c.seq)).all())
    assert events == [f"approval.{e}" for e in ("opened", "approved", "used", "opened")]


def test_an_approval_is_not_used_by_a_transaction_that_fails(do, store):
    ticket = do(tickets.obtain, ask(), LIMITS, 0)
    do(tickets.decide, ticket.id, True, "p", None, LIMITS, 1)
    with pytest.raises(ZeroDivisionError), store.transaction() as conn:
        assert tickets.consume(conn, ticket.id, 2)
        raise ZeroDivisionError
    assert do(tickets.consume, ticket.id, 3)


def test_a_finished_hand_over_never_reads_as_expired(do):
    asked = replace(ask(), kind=TicketKind.HANDOVER)
    done, ignored = (do(tickets.obtain, replace(asked, key=(n,)), LIMITS, 0).id for n in range(2))
    do(tickets.decide, done, True, "p", None, LIMITS, 10)
    for _ in ("before the sweep", "after it"):
        states = [do(tickets.get, each, 101).state for each in (done, ignored)]
        assert states == [TicketState.USED, TicketState.EXPIRED]
        do(tickets.sweep, LIMITS, 101)


def test_tickets_approvals_and_denials_expire(do):
    ignored, approved, denied = (do(tickets.obtain, ask(n), LIMITS, 0).id for n in range(3))
    do(tickets.decide, approved, True, "p", None, LIMITS, 10)
    do(tickets.decide, denied, False, "p", " too\n dear ", LIMITS, 10)

    assert do(tickets.obtain, ask(2), LIMITS, 59).reason == "too dear"
    assert do(tickets.obtain, ask(2), LIMITS, 60).state is TicketState.PENDING
    assert not do(tickets.consume, approved, 60)
    with pytest.raises(tickets.AlreadyDecided, match="expired"):
        do(tickets.decide, ignored, True, "p", None, LIMITS, 100)


def test_the_sweep_audits_expiry_then_forgets_bodies_and_old_tickets(do):
    ticket = do(tickets.obtain, replace(ask(), view={"text": "private"}), LIMITS, 0).id
    do(tickets.sweep, LIMITS, 99)
    assert do(tickets.view, ticket) == {"text": "private"}
    do(tickets.sweep, LIMITS, 100)
    assert do(tickets.view, ticket) is None
    assert do(tickets.get, ticket, 0).state is TicketState.EXPIRED
    do(tickets.sweep, LIMITS, 100 + LIMITS.retention)
    assert do(tickets.get, ticket, 0) is None
    assert "approval.expired" in do(lambda conn: conn.scalars(sa.select(audit.c.event)).all())


def test_an_agent_cannot_flood_the_inbox_even_through_grants(do):
    limits = Approvals(max_pending=3, max_pending_total=4, max_per_hour=4)
    grants = [Caller("bot", grants=(replace(ROOT, id=f"g{n}"),)) for n in range(8)]
    results = together(lambda n: do(tickets.obtain, ask(caller=grants[n]), limits, 0))
    opened = [each for each in results if not isinstance(each, Refusal)]
    assert len(opened) == 3
    assert all("approvals.max_pending." in str(e) for e in results if isinstance(e, Refusal))

    do(tickets.obtain, ask(1, Caller("other")), limits, 1)
    with pytest.raises(Refusal, match="max_pending_total"):
        do(tickets.obtain, ask(2, Caller("other")), limits, 1)
    assert do(tickets.obtain, ask(1, Caller("other")), limits, 2).state is TicketState.PENDING

    for ticket in opened:
        do(tickets.withdraw, ticket.id, "gone", 2)
    do(tickets.obtain, ask(5), limits, 3)
    with pytest.raises(Refusal, match="max_per_hour"):
        do(tickets.obtain, ask(6), limits, 3)


def test_a_ticket_names_its_grant_chain_and_stores_any_text(do):
    odd = replace(CHILD, intent="nul\0 lone\ud800 turn\u202e")
    ticket = do(tickets.obtain, ask(caller=Caller("bot", grants=(ROOT, odd))), LIMITS, 0)
    assert (ticket.principal, ticket.grants, ticket.person) == ("bot/g2", ("g1", "g2"), "Finance")
    assert ticket.intent == r"Close the books → nul\x00 lone\ud800 turn\u202e"
    record = do(lambda conn: conn.execute(sa.select(audit)).one())
    assert (record.grants, json.loads(record.data)["id"]) == ("g1 g2", ticket.id)
    assert do(tickets.obtain, ask(), LIMITS, 0).id != ticket.id
    assert do(tickets.get, "\0\ud800", 0) is None


def test_an_allowance_covers_one_rule_for_its_holder_and_descendants(do):
    task, sub = Caller("bot", grants=(ROOT,)), Caller("bot", grants=(ROOT, CHILD))
    asks = (ask(1, task), ask(2, task), ask(3, task, "v1.sites.1"), ask(4))
    first, same, other_rule, parents = (do(tickets.obtain, a, LIMITS, 0).id for a in asks)
    with pytest.raises(OperatorError, match="policy has changed"):
        do(allowances.allow, first, 30, "p", None, LIMITS, "v2", 1)
    with pytest.raises(OperatorError, match="max_allow"):
        do(allowances.allow, first, 1e6, "p", None, LIMITS, "v1", 1)
    do(allowances.allow, first, 30, "p", None, LIMITS, "v1", 1)

    assert {each.id for each in do(tickets.pending, 2)} == {other_rule, parents}
    passing = [do(allowances.covering, who, "v1.sites.0", 30) for who in (task, sub, BOT)]
    assert passing == [first, first, None]
    assert not do(allowances.covering, task, "v1.sites.1", 2)
    assert not do(allowances.covering, task, "v1.sites.0", 31)
    assert not do(tickets.consume, same, 31)

    do(allowances.revoke, first, "p", 2)
    assert not do(allowances.covering, task, "v1.sites.0", 3)
    assert {do(tickets.get, each, 3).state for each in (first, same)} == {TicketState.WITHDRAWN}


def test_one_replica_announces_each_ticket_and_a_burst_shares_one_message(do):
    first = do(tickets.obtain, ask(0), LIMITS, 0)
    claims = together(lambda _: do(notify.claim, 10, 0))
    assert [each for each in claims if each] == [[first]]
    burst = [do(tickets.obtain, ask(n), LIMITS, n) for n in (1, 2, 3)]
    assert do(notify.claim, 10, 4) == 6
    assert do(notify.claim, 10, 10) == burst
