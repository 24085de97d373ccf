import asyncio

import pytest

from gateway.browser.slots import Slots
from gateway.model.outcome import Refusal
from gateway.policy.schema.browser import Browser


def slots_with(**settings):
    async def nothing_is_idle(agent):
        pass

    return Slots(lambda: Browser(**settings), nothing_is_idle)


async def test_waiters_are_served_in_order_and_a_capped_agent_blocks_nobody():
    slots = slots_with(max_running=2, max_running_per_agent=1)
    await slots.take("a")
    await slots.take("b")
    again, left, first, second = (asyncio.create_task(slots.take(agent)) for agent in "axcd")
    await asyncio.sleep(0)
    left.cancel()
    await asyncio.wait([left])
    slots.give_back("b")
    await first
    assert not again.done() and not second.done()
    slots.give_back("a")
    await again
    slots.give_back("c")
    await second
    assert slots.held == {"a": 1, "d": 1} and slots.waiting == []


async def test_a_refusal_names_the_cap_and_takes_no_place():
    slots = slots_with(max_running_per_agent=1, max_wait="10ms")
    await slots.take("a")
    with pytest.raises(Refusal, match=r"browser\.max_running_per_agent .* browser\.max_wait"):
        await slots.take("a")
    assert slots.held == {"a": 1} and slots.waiting == []


async def test_a_capped_agent_cannot_fill_the_queue_for_others():
    slots = slots_with(max_running=2, max_running_per_agent=1, queue=1)
    await slots.take("a")
    await slots.take("b")
    capped, other = (asyncio.create_task(slots.take(agent)) for agent in "ac")
    await asyncio.sleep(0)
    with pytest.raises(Refusal, match=r"browser\.queue is full"):
        await slots.take("a")
    for agent in "ba":
        slots.give_back(agent)
    await asyncio.gather(capped, other)
