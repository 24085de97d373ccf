"""The ledger's own rules, on both engines."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from gateway.approvals import tickets
from gateway.home import Home
from gateway.model.call import Call, Door, new_id
from gateway.model.caller import Caller
from gateway.model.grant import Grant
from gateway.model.message import Headers, Request
from gateway.model.money import Money
from gateway.model.outcome import OperatorError, Refusal
from gateway.model.target import Target
from gateway.payments import budgets, export, ledger, offers, reservations
from gateway.payments.wallet import WalletKey
from gateway.policy.load import parse_policy
from gateway.policy.source import PolicySource
from gateway.store.opening import open_store
from gateway.store.tables.core import audit
from tests.payments.shop import asking, policy

NOW = 1_800_000_000.0


@pytest.fixture
def order(tmp_path):
    home = Home(tmp_path / "rules").prepare()
    (home.policies / "money.yaml").write_text(json.dumps(policy(budget="USD 0.05/minute")))
    current = PolicySource(home).current

    def make(*grants, path=None):
        target = Target.parse(f"https://a.test/{path or new_id()}?key=secret")
        call = Call(Caller("default", grants=grants), Door.PROXY, Request.of("GET", target))
        [offer] = offers.parse(402, target, Headers(asking()), b"")
        terms = (offer, offer.price, "", WalletKey("0xpayer", b""), f"0x{new_id()}")
        return reservations.PurchaseOrder(call, current, *terms, target.safe_url, None, {"size": 0})

    return make


def reserve(store, order, now=NOW):
    with store.transaction() as conn:
        return reservations.reserve(conn, order, now, may_resend=True)


def send(store, order):
    """Leaves the payment unknown."""
    payment = reserve(store, order).payment
    with store.transaction() as conn:
        reservations.commit(conn, order, payment.id, NOW)
        ledger.release(conn, payment.id, order.call.id, False, "test")
        return ledger.get(conn, payment.id)


def grant(name, cents=None):
    return Grant(
        name, "default", NOW + 600, budget=None if cents is None else Money(cents * 10_000)
    )


def test_reservations_from_many_threads_never_overspend(store, order):
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(reserve, store, order()) for _ in range(18)]
    assert [call.exception().reason for call in calls if call.exception()] == ["over_budget"] * 13


def test_queued_payments_stop_once_a_site_keeps_refusing_and_void_ones_are_forgiven(store, order):
    *first, (queued, waiting) = [(o, reserve(store, o).payment) for o in (order() for _ in "1234")]
    with store.transaction() as conn:
        for each, payment in first:
            reservations.commit(conn, each, payment.id, NOW)
            ledger.answered(conn, payment.id, False, None, "refused", None)
        with pytest.raises(Refusal, match="unasked"):
            reservations.commit(conn, queued, waiting.id, NOW)
        ledger.conclude(conn, payment.id, False, "expired unused", NOW)
        assert reservations.commit(conn, queued, waiting.id, NOW)[0].state == "sent"


def test_a_ticket_counts_what_is_approved_once_until_it_is_spent_or_expires(store, order):
    careful = parse_policy(json.dumps(policy(budget="USD 0.05/day", ask_above=None)))

    def left(now=NOW):
        return reserve(store, replace(order(), policy=careful), now).ticket.details["budget_left"]

    bought, forgotten = (replace(order(), policy=careful) for _ in range(2))
    for each in (bought, forgotten):
        ticket = reserve(store, each).ticket
        with store.transaction() as conn:
            tickets.decide(conn, ticket.id, True, "ada", None, careful.settings.approvals, NOW)
    assert left() == "USD 0.03"
    payment = reserve(store, bought).payment
    assert left() == "USD 0.03"
    with store.transaction() as conn:
        reservations.commit(conn, bought, payment.id, NOW)
    assert (left(), left(NOW + 3600)) == ("USD 0.03", "USD 0.04")


def test_a_patterns_budget_is_shown_for_each_agent_that_has_paid(store, order):
    send(store, order())
    family = parse_policy("agents: {'def*': {budget: USD 1/day}}")
    with store.transaction() as conn:
        [shown] = budgets.standings(conn, family, NOW)
    assert (shown.limit.name, shown.spent) == ("default", Money(10_000))


def test_spending_counts_against_every_ancestor_grant(store, order):
    root = grant("root", 2)
    first = send(store, order(root, grant("a", 1)))
    with pytest.raises(Refusal, match="the budget of a "):
        reserve(store, order(root, grant("a", 1)))
    send(store, order(root, grant("b"), grant("c", 2)))
    with pytest.raises(Refusal, match="the budget of root "):
        reserve(store, order(root, grant("d", 2)), NOW + 120)  # for life, with no window
    with pytest.raises(Refusal, match="the budget of nil "):
        reserve(store, order(grant("nil", 0)))
    with store.transaction() as conn:
        assert ledger.listing(conn, grant="a") == [first] and first.grants == ("root", "a")
        shown = budgets.standings(conn, order().policy, NOW)
        left = {each.limit.name: each.left.micros for each in shown}
        assert left == {"": 30_000, "root": 0, "a": 0, "c": 10_000}
        trail = conn.execute(sa.select(audit).where(audit.c.grants == "root a").order_by("seq"))
        assert [row.event for row in trail] == [
            "payment.reserved",
            "payment.sent",
            "payment.unknown",
        ]
    assert "secret" not in first.url


def test_a_new_grant_does_not_buy_an_undelivered_request_again(store, order):
    send(store, order(grant("a"), path="same"))
    assert reserve(store, order(grant("b"), path="same")).ticket.summary.endswith("again")


def test_a_dead_replicas_reservation_is_freed_and_cannot_be_sent_late(store, order):
    stalled = order(path="same")
    payment = reserve(store, stalled).payment
    with store.transaction() as conn:
        ledger.renew(conn, [stalled.call.id], NOW + 20)
    assert reserve(store, order(path="same"), NOW + 40).busy
    assert reserve(store, order(path="same"), NOW + 51).payment.id != payment.id
    with pytest.raises(Refusal, match="lapsed"), store.transaction() as conn:
        reservations.commit(conn, stalled, payment.id, NOW + 52)


def test_the_operators_word_waits_until_the_seller_cannot_cash_it(store, order):
    payment = send(store, order())
    with store.transaction() as conn:
        with pytest.raises(OperatorError, match="can still cash"):
            ledger.resolve(conn, payment.id, False, "ada", None, NOW + 299)
        void = ledger.resolve(conn, payment.id, False, "ada", "Not\non the\0 bill", NOW + 300)
        assert (void.state, void.cause) == ("void", r"Marked unpaid by ada: Not on the\x00 bill")
        assert budgets.standings(conn, order().policy, NOW)[0].spent == Money(0)
        with pytest.raises(OperatorError, match="is void"):
            ledger.resolve(conn, payment.id, True, "ada", None, NOW + 300)


def test_text_stays_text_in_csv(store, order):
    payment = replace(send(store, order()), receipt="-2-3", cause='=cmd|"a",b', method=" @x")
    [row] = csv.DictReader(io.StringIO(export.as_csv([payment])))
    assert (row["receipt"], row["cause"], row["method"]) == ("'-2-3", '\'=cmd|"a",b', "' @x")
    assert (row["usd"], row["time"], row["delivered"]) == (
        "0.01",
        "2027-01-15T08:00:00+00:00",
        "no",
    )


def test_a_purchase_reads_no_table_whole(tmp_path, order):
    """The ledger is never pruned, and a reservation holds the store's one write lock."""
    steps = []

    def plan(_conn, cursor, statement, values, *_):
        steps.extend(row[3] for row in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", values))

    with closing(open_store(Home(tmp_path / "home").prepare())) as store:
        sa.event.listen(store.engine, "before_cursor_execute", plan)
        send(store, order(grant("g", 5)))
    # The audit record's last row is found by walking back from its end.
    assert {step for step in steps if step.startswith("SCAN")} == {"SCAN audit"}
