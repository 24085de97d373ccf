"""The queues in which requests wait for their turn.

Invariants:
- A turn is taken as the request is sent, never reserved, so leaving the queue costs nothing.
- Within a lane agents take turns, and each agent's like requests keep their order.
- A request that cannot go holds up only those with the same terms.
- A lane exists only while it has requests waiting or in flight.
- With a shared store, the buckets here are a lower bound and the store has the last word.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.manners import shared_pace
from gateway.manners.backoff import Backoff
from gateway.manners.buckets import EMPTY, Buckets, Limit
from gateway.manners.holds import Hold, HoldKey
from gateway.runtime import Runtime
from gateway.store.database import StoreUnavailable

_GRAIN = 1e-6  # seconds; less than this is rounding
_STORE_WAIT = 5.0
_COURTESY = 0.03


class Terms(NamedTuple):
    """What a request waits for."""

    limits: tuple[Limit, ...] = ()
    concurrency: int | None = None
    holds: tuple[HoldKey, ...] = ()
    slowed_by: HoldKey | None = None
    max_wait: float = 0.0
    window: Callable[[], int] | None = None  # a cap like `concurrency`, but one that moves


@dataclass(eq=False)
class Late(Exception):
    """The turn is `wait` seconds away, which is too long. With no cause, the lane is full."""

    wait: float
    cause: Limit | Hold | None


class _Waiter(NamedTuple):
    turn: asyncio.Future[Exception | None]
    deadline: float


@dataclass(slots=True, eq=False)
class Lane:
    site: str
    name: str
    flying: int = 0
    flying_by: dict[str, int] = field(default_factory=dict)  # agent
    queues: dict[str, dict[Terms, deque[_Waiter]]] = field(default_factory=dict)  # next agent first
    timer: asyncio.TimerHandle | None = None
    asking: bool = False  # the store, for a turn
    losses: int = 0  # turns in a row that another replica took

    @property
    def queued(self) -> int:
        return sum(len(queue) for queues in self.queues.values() for queue in queues.values())

    def room(self, agent: str, terms: Terms) -> float:
        """The last quarter of the places is kept for agents that have none."""
        most = terms.window() if terms.window else math.inf
        if cap := terms.concurrency:
            most = min(most, cap - cap // 4)
            if agent not in self.flying_by and self.flying < cap:
                return max(1, most - self.flying)
        return most - self.flying

    def fly(self, agent: str, count: int) -> None:
        self.flying += count
        if total := self.flying_by.pop(agent, 0) + count:
            self.flying_by[agent] = total

    def remove(self, agent: str, terms: Terms, waiter: _Waiter, *, served: bool) -> None:
        queues = self.queues[agent]
        queues[terms].remove(waiter)
        if not queues[terms]:
            del queues[terms]
        elif served:
            queues[terms] = queues.pop(terms)
        if not queues:
            del self.queues[agent]
        elif served:
            self.queues[agent] = self.queues.pop(agent)


class Lanes:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self.buckets = Buckets()
        self.backoff = Backoff(rt, self.review)
        self.open: dict[tuple[str, str], Lane] = {}
        self._waiting: set[Lane] = set()

    async def enter(self, site: str, name: str, agent: str, terms: Terms, began: float) -> Lane:
        """Wait for a turn, or raise Late. The caller must `leave` the lane that it is given."""
        now = self._rt.steady()
        lane = self.open.get((site, name)) or Lane(site, name)
        limits = self._limits(terms, now)
        wait, cause = self._wait(terms, limits, now, lane, agent)
        deadline = max(now, began + terms.max_wait)
        if wait > deadline - now + _GRAIN:
            raise Late(wait, cause)
        self.open[site, name] = lane
        alone = not (lane.queues or lane.asking or (limits and self._rt.store.shared))
        if alone and not wait and lane.room(agent, terms) > 0:
            for limit in limits:
                self.buckets.take(limit, now)
            lane.fly(agent, 1)
            return lane
        waiter = _Waiter(asyncio.get_running_loop().create_future(), deadline)
        lane.queues.setdefault(agent, {}).setdefault(terms, deque()).append(waiter)
        self._serve(lane)
        try:
            refusal = await asyncio.shield(waiter.turn)
        except asyncio.CancelledError:
            if not waiter.turn.done():
                lane.remove(agent, terms, waiter, served=False)
                self._serve(lane)
            elif waiter.turn.result() is None:
                self.leave(lane, agent)
            raise
        if refusal:
            raise refusal
        return lane

    def leave(self, lane: Lane, agent: str) -> None:
        lane.fly(agent, -1)
        self._serve(lane)

    def outlook(self, site: str, name: str, agent: str, terms: Terms) -> Late:
        """How long a request that came now would wait, and for what."""
        now = self._rt.steady()
        lane = self.open.get((site, name))
        return Late(*self._wait(terms, self._limits(terms, now), now, lane, agent))

    def adjust(self, site: str, limits: tuple[Limit, ...], change: shared_pace.Change) -> None:
        now = self._rt.steady()
        for limit in limits:
            self.buckets.put(limit.key, change(self.buckets.get(limit, now), limit, now), now)
        if limits and self._rt.store.shared:
            self._rt.spawn(self._adjust_shared(site, limits, change))
        else:
            self.review(site)

    def began_slowing(self, limit: Limit, sent: float) -> None:
        """Count the first wider gap from the request whose reply asked for it."""
        now = self._rt.steady()
        if self.buckets.get(limit, now) is EMPTY:
            self.buckets.put(limit.key, EMPTY.add(limit, sent, 1), now)

    def review(self, site: str | None = None) -> None:
        """Look again at those who wait, since a hold or a bucket has changed."""
        for lane in [lane for lane in self._waiting if site in (None, lane.site)]:
            self._serve(lane)

    @property
    def queued(self) -> int:
        return sum(lane.queued for lane in self._waiting)

    def _limits(self, terms: Terms, now: float) -> tuple[Limit, ...]:
        usual = terms.limits[0].interval if terms.limits else 0.0
        slowed = self.backoff.slowed(terms.slowed_by, usual, now) if terms.slowed_by else None
        return (*terms.limits, slowed) if slowed else terms.limits

    def _wait(
        self,
        terms: Terms,
        limits: tuple[Limit, ...],
        now: float,
        lane: Lane | None = None,
        agent: str = "",
    ) -> tuple[float, Limit | Hold | None]:
        """The time to a turn: at the head of the queue, or for a newcomer to `lane`."""
        hold = self.backoff.hold(terms.holds, now)
        held = hold.until - now if hold else 0.0
        longest: tuple[float, Limit | Hold | None] = held, hold
        for limit in limits:
            ahead = _ahead(lane, agent, limit, terms) if lane and lane.queues else 0
            wait = held + self.buckets.get(limit, now).wait(limit, now + held, ahead)
            if wait > longest[0] + _GRAIN:
                longest = wait, hold or limit
        return longest

    def _serve(self, lane: Lane) -> None:
        """Let go all who may, turn away all who cannot make it, and wake for whatever is next."""
        if lane.timer:
            lane.timer.cancel()
            lane.timer = None
        while lane.queues and not lane.asking:
            pause = self._step(lane, self._rt.steady())
            if pause is not None:
                lane.timer = asyncio.get_running_loop().call_later(pause, self._serve, lane)
                break
        if lane.queues:
            self._waiting.add(lane)
        else:
            self._waiting.discard(lane)
            if not (lane.flying or lane.asking):
                del self.open[lane.site, lane.name]

    def _step(self, lane: Lane, now: float) -> float | None:
        """Deal with one request, or else say how long there is nothing to do."""
        pause = math.inf
        for agent, queues in lane.queues.items():
            for terms, queue in queues.items():
                limits = self._limits(terms, now)
                wait, cause = self._wait(terms, limits, now)
                patience = queue[0].deadline - now
                if not wait and lane.room(agent, terms) > 0:
                    if limits and self._rt.store.shared:
                        lane.asking = True
                        self._rt.spawn(self._ask(lane, agent, terms, limits))
                    else:
                        for limit in limits:
                            self.buckets.take(limit, now)
                        self._answer(lane, agent, terms, None)
                    return None
                if wait > patience + _GRAIN or (not wait and patience <= 0):
                    self._answer(lane, agent, terms, Late(wait, cause))
                    return None
                if wait and self._rt.store.shared:
                    # The replica that has lost most turns asks first.
                    wait += min(_COURTESY, wait / 10) / (1 + lane.losses)
                pause = min(pause, wait or patience)
        return max(pause, 0.001)

    def _answer(self, lane: Lane, agent: str, terms: Terms, refusal: Exception | None) -> bool:
        """Give the first of a queue its turn or a refusal. False if the queue is gone."""
        queue = lane.queues.get(agent, {}).get(terms)
        if not queue:
            return False
        waiter = queue[0]
        lane.remove(agent, terms, waiter, served=refusal is None)
        lane.fly(agent, int(refusal is None))
        waiter.turn.set_result(refusal)
        return True

    async def _ask(self, lane: Lane, agent: str, terms: Terms, limits: tuple[Limit, ...]) -> None:
        rt, stored = self._rt, self.backoff.stored
        queued = len(lane.queues.get(agent, {}).get(terms, ()))
        wanted = int(min(queued, lane.room(agent, terms))) if len(lane.queues) == 1 else 1
        try:
            async with asyncio.timeout(_STORE_WAIT):
                granted, levels, holds = await rt.store.write(
                    shared_pace.take, lane.site, limits, terms.holds, wanted, stored.now
                )
        except Exception as error:  # without the store's word nobody goes
            cause = error.cause if isinstance(error, StoreUnavailable) else repr(error)
            for name, waiting in [(name, t) for name, qs in lane.queues.items() for t in qs]:
                needs_store = self._limits(waiting, rt.steady())
                while needs_store and self._answer(
                    lane, name, waiting, StoreUnavailable(cause=cause)
                ):
                    pass
        else:
            now = rt.steady()
            for limit, level in zip(limits, levels, strict=True):
                self.buckets.put(limit.key, EMPTY.add(limit, now, level), now)
            if holds:
                self.backoff.adopt(stored.steadied(holds))
            lane.losses = 0 if granted else lane.losses + 1
            for _ in range(0 if self.backoff.hold(terms.holds, now) else granted):
                self._answer(lane, agent, terms, None)
        lane.asking = False
        self._serve(lane)

    async def _adjust_shared(
        self, site: str, limits: tuple[Limit, ...], change: shared_pace.Change
    ) -> None:
        try:
            await self._rt.store.write(
                shared_pace.adjust, site, limits, change, self.backoff.stored.now
            )
        except StoreUnavailable:
            return  # no turn is given until it is back
        self.review(site)


def _ahead(lane: Lane, agent: str, limit: Limit, terms: Terms) -> int:
    """How many requests under `limit` would go before one that `agent` adds now."""
    counts = {
        name: sum(
            len(queue)
            for theirs, queue in queues.items()
            if theirs.holds == terms.holds and (limit in theirs.limits or theirs == terms)
        )
        for name, queues in lane.queues.items()
    }
    rounds = counts.get(agent, 0) + 1
    return sum(min(count, rounds) for count in counts.values())
