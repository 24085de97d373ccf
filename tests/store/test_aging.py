"""A jump of the clock deletes nothing."""

import time
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from gateway.approvals import notify, tickets
from gateway.approvals.model import ApprovalRequest, TicketKind
from gateway.auth import agents, expiry
from gateway.doors.console.signin import SignIns
from gateway.home import Home
from gateway.model.caller import Caller
from gateway.observe import decisions
from gateway.pacing import holds
from gateway.payments import paid_replies
from gateway.policy.schema.approvals import Approvals
from gateway.policy.schema.identity import Identity
from gateway.signing.keyfiles import KeyFile
from gateway.signing.keyring import SigningKey
from gateway.store import aging
from gateway.store.tables import every_table
from gateway.util import clock

YEAR = 365 * 86400


@pytest.fixture
def machine(monkeypatch):
    """Clocks to play with: `step` moves the wall clock alone, and `passed` moves both."""
    fake, wall, uptime = SimpleNamespace(step=0, passed=0), time.time, time.clock_gettime
    monkeypatch.setattr(time, "time", lambda: wall() + fake.step + fake.passed)
    monkeypatch.setattr(time, "clock_gettime", lambda which: uptime(which) + fake.passed)
    return fake


def test_a_setting_of_the_clock_is_believed_after_an_hour(tmp_path, machine):
    home, began = Home(tmp_path).prepare(), clock.steady()
    story = [
        (0, 0, True),
        (0, YEAR, True),  # asleep, or nobody asked
        (YEAR, 0, False),
        (YEAR, 3500, False),
        (0, 200, False),
        (YEAR, 0, False),  # the same jump again starts from nothing
        (YEAR, 3601, True),
    ]
    for machine.step, seconds, believed in story:
        machine.passed += seconds
        assert aging.settled(home) == believed
    assert clock.steady() - began == pytest.approx(machine.passed, abs=60)


def test_a_reboot_is_doubted_and_machines_that_share_a_home_are_judged_apart(tmp_path, monkeypatch):
    home = Home(tmp_path).prepare()
    for boot, believed in [("a", True), ("b", False), ("a", True), ("b", False)]:
        monkeypatch.setattr(aging, "_boot", lambda boot=boot: boot)
        assert aging.settled(home) == believed


def ask(binding):
    return ApprovalRequest(TicketKind.REQUEST, Caller("a"), [binding], "ask", view={})


def test_rows_outlast_a_jump_and_go_once_the_date_has_held(store, machine):
    tables, now, links = every_table().tables, time.time(), SignIns("secret")
    with store.transaction() as conn:
        columns = [column for column in tables["decisions"].c if not column.nullable]
        blank = {c.name: c.type.python_type() for c in columns if not c.primary_key}
        conn.execute(tables["decisions"].insert().values(blank | {"at": now}))
        bought = {"key": "k", "expires_at": now + 60, "head": "", "body": b"", "size": 0}
        conn.execute(tables["purchases"].insert().values(bought))
        holds.save_holds(conn, [holds.Hold("site", "a", "", "a", "quota", "a", 0, now, now + 9)])
        token = agents.mint(conn, "a", "first", ttl=60)
        ticket = tickets.obtain(conn, ask("b"), Approvals(), now)
        links.new_link(conn, "first", now)

    def survivors():
        with store.transaction() as conn:
            now = time.time()
            decisions._prune(conn, now - 86400, 1000)
            paid_replies._expire(conn, now)
            holds.purge_holds(conn, now)
            tickets.sweep(conn, Approvals(), now)
            agents.mint(conn, "a", "later")
            expiry._prune(conn, now)
            links.new_link(conn, "later", now)
            queries = [
                *(sa.select(tables[name]) for name in ("decisions", "purchases", "holds")),
                sa.select(tables["approval_views"]),
                sa.select(tables["approvals"]).filter_by(id=ticket.id, state="pending"),
                sa.select(tables["tokens"]).filter_by(id=token.id),
                sa.select(tables["sign_ins"]).filter_by(name="first"),
            ]
            return {conn.execute(query).first() is not None for query in queries}

    machine.step = YEAR
    assert survivors() == {True}
    machine.passed = 3601
    assert survivors() == {False}


def test_a_jump_erases_no_signing_key(tmp_path, machine):
    home, now = Home(tmp_path).prepare(), time.time()
    file = KeyFile(home.keys / "signing.json", Identity())
    signing = file.open(now).active(now)
    file.change(now, lambda ring: ring.add(SigningKey.generate(now), now).vouch(86400, now))
    machine.step = YEAR
    file.change(time.time(), lambda ring: ring)
    assert file.read().active(now).id == signing.id
    machine.passed = 3601
    file.change(time.time(), lambda ring: ring)
    assert len(file.read().keys) == 1


def test_a_step_back_holds_up_no_notification(store):
    with store.transaction() as conn:
        for now in (time.time(), time.time() - 7200):
            ticket = tickets.obtain(conn, ask(str(now)), Approvals(), now)
            assert [each.id for each in notify.claim(conn, 30, now)] == [ticket.id]
