"""A jump of the wall clock frees no budget and ends no purchase. Sleep and a reboot do."""

import json
import time
from dataclasses import replace

import pytest

from gateway.model.outcome import OperatorError, Refusal
from gateway.payments import ledger
from gateway.store import aging
from tests.payments.test_ledger import NOW, order, reserve, send  # noqa: F401
from tests.payments.test_paid_replies import AT, PAGE, replica  # noqa: F401
from tests.store.test_aging import YEAR, machine  # noqa: F401

# ruff: noqa: F811 (fixtures)


@pytest.fixture
def fits(store, order, machine):
    """Whether one more payment fits a budget of five a minute, which has just been spent."""
    machine.passed = NOW - time.time()
    for _ in range(5):
        send(store, order())

    def ask():
        try:
            return bool(reserve(store, order(), time.time()).payment)
        except Refusal as refusal:
            assert refusal.reason == "over_budget"
            return False

    return ask


@pytest.mark.parametrize("steps", [[YEAR], [120, YEAR], [YEAR, 0, YEAR], [-YEAR, YEAR]])
def test_a_window_rolls_by_the_time_that_has_really_passed(fits, machine, steps):
    for machine.step in steps:
        assert not fits()
    machine.passed += 61
    assert fits()


def test_time_asleep_counts(fits, machine):
    machine.passed += 61
    assert fits()


def test_time_switched_off_counts_and_a_jump_after_it_does_not(fits, machine, monkeypatch):
    monkeypatch.setattr(aging, "_boot", lambda: "another")
    assert not fits()
    machine.step = YEAR
    assert not fits()
    monkeypatch.setattr(aging, "_boot", lambda: "a third")
    assert fits()


def test_a_date_that_has_held_for_an_hour_is_believed(store, machine):
    machine.step = YEAR
    with store.transaction() as conn:
        assert aging.earliest(conn, time.time()) == pytest.approx(time.time() - YEAR, abs=60)
        machine.passed = 3601
        assert aging.earliest(conn, now := time.time()) == now


def test_a_reading_from_the_first_release_is_used(store, machine):
    with store.transaction() as conn:
        path = conn.get_execution_options()["home"].state / "clock.json"
        path.write_text(json.dumps({k: v[:2] for k, v in json.loads(path.read_text()).items()}))
        machine.step = YEAR
        assert aging.earliest(conn, time.time()) == pytest.approx(time.time() - YEAR, abs=60)


def test_a_jump_does_not_let_a_payment_that_can_be_cashed_be_voided(fits, store, machine):
    machine.step = YEAR
    with store.transaction() as conn, pytest.raises(OperatorError, match="can still cash"):
        ledger.resolve(conn, ledger.listing(conn)[0].id, False, "ada", None, time.time())


async def test_a_bought_page_lives_its_time(replica, machine):
    page = replace(PAGE, kept_until=time.time() + 100)
    await replica(time.time()).keep(AT, page)
    machine.step = YEAR
    assert await replica(time.time()).find(AT) == page
    machine.passed += 101
    assert not await replica(time.time()).find(AT)
