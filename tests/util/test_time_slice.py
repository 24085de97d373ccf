"""A long job sleeps between its slices unless the gateway has nothing else in hand."""

import asyncio
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from gateway.home import Home
from gateway.store.database import Store
from gateway.util.time_slice import TimeSlice, in_progress


@pytest.fixture
def sleeps(monkeypatch):
    """Whether a pause, taken now, sleeps. Either way it gives the loop a turn."""
    asked = []

    async def sleep(seconds):
        asked.append(seconds)
        await asyncio.sleep(0)

    async def pause():
        await TimeSlice().pause()
        return asked.pop() > 0

    stand_in = SimpleNamespace(**vars(asyncio) | {"sleep": sleep})
    monkeypatch.setattr("gateway.util.time_slice.asyncio", stand_in)
    return pause


@pytest.mark.parametrize(("requests", "expected"), [(0, True), (1, False), (2, True)])
async def test_only_the_job_of_the_one_request_goes_straight_on(sleeps, requests, expected):
    with ExitStack() as stack:
        for _ in range(requests):
            stack.enter_context(in_progress)
        assert await sleeps() is expected


async def test_a_request_that_arrives_during_a_pause_makes_it_a_sleep(sleeps):
    with in_progress, ExitStack() as stack:
        asyncio.get_running_loop().call_soon(stack.enter_context, in_progress)
        assert await sleeps()


@pytest.mark.parametrize("kind", ["read", "write"])
async def test_a_transaction_counts_until_it_ends_even_by_failing(sleeps, tmp_path, kind):
    let_go = threading.Event()
    with closing(Store(Home(tmp_path).prepare())) as store, in_progress:
        work = asyncio.create_task(getattr(store, kind)(lambda _: let_go.wait(30) / 0))
        await asyncio.sleep(0)
        meanwhile = await sleeps()
        let_go.set()
        with pytest.raises(ZeroDivisionError):
            await work
        assert meanwhile and not await sleeps()
