"""The real pipeline and policy on a fake clock, with sites that are plain functions."""

import asyncio
import inspect
import selectors
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

from gateway.model.body import Body
from gateway.model.caller import Caller
from gateway.model.exchange import Door, Exchange, Headers, Reply
from gateway.model.outcome import Outcome, Refusal, Verdict, verdict_of_status
from gateway.model.target import Target
from gateway.net.ca import Authority
from gateway.policy.load import parse_policy
from gateway.runtime import Runtime
from gateway.services import Services
from gateway.store.changes import Changes
from gateway.store.database import StoreUnavailable
from gateway.util.clock import Clock

EPOCH = 1_800_000_000
ASSET = {"Sec-Fetch-Dest": "image", "Sec-Fetch-Mode": "no-cors", "Sec-Fetch-Site": "same-origin"}
policy_of = cache(parse_policy)


class _Skipping(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything is waiting, and no timer is set"
        self.now += timeout
        return []


class FakeClockLoop(asyncio.SelectorEventLoop):
    """Jumps to its next timer in place of sleeping."""

    def __init__(self):
        super().__init__(_Skipping())
        self._clock_resolution = 1e-7

    def time(self):
        return self._selector.now


class InlineStore:
    """A real store without its threads, since they would run on another clock."""

    def __init__(self, store, shared):
        self._store, self.shared = store, shared
        self.calls, self.down = 0, False

    async def write(self, work, *args):
        self.calls += 1
        if self.shared:
            await asyncio.sleep(0.002)
        if self.down:
            raise StoreUnavailable(cause="down")
        with self._store.transaction() as conn:
            return work(conn, *args)

    read = write

    def confirm(self):
        self._store.confirm()


class _OnlyManners(Runtime):
    def every(self, seconds, work):
        if work.__module__.startswith("gateway.pacing"):
            super().every(seconds, work)


def _ours(hooks):
    return [h for h in hooks if h.__module__.startswith(("gateway.pacing", "gateway.runtime"))]


@dataclass
class Page:
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes | str = b"Hello"
    takes: float = 0.0
    type: str | None = "text/html"
    outcome: Outcome | None = None
    paid: bool = False


@dataclass
class Arrival:
    at: float
    agent: str
    url: str
    path: str
    open: int  # requests in progress, with this one


@dataclass
class Result:
    ex: Exchange
    at: float
    reply: Reply | None = None
    refusal: Refusal | None = None

    @property
    def said(self):
        return (self.refusal.outcome, self.refusal.reason) if self.refusal else self.reply.status


class Replica:
    def __init__(self, world, policy, shared):
        self.world = world
        self.store = InlineStore(world.store, shared)
        self.policy = SimpleNamespace(current=policy_of(policy), listeners=[], error=None)
        parts = (self.policy, self.store, Changes(self.store), Authority(world.home), world)
        self.rt = _OnlyManners(world.home, *parts, clock=Clock(world.clock, world.steady))
        self.services = Services(self.rt)
        self.services.inspector.inspect = world.inspect
        self.services.pipeline.recorders[:] = [self.services.loops.note]
        self.pacer = self.services.pacer

    async def start(self):
        await self.rt.changes.sync()
        for hook in _ours(self.rt.on_start):
            await hook()
        return self

    async def stop(self):
        self.rt.on_stop[:] = _ours(self.rt.on_stop)
        await self.rt.stop()

    def set_policy(self, text):
        self.policy.current = policy_of(text)

    def exchange(self, url, agent="default", headers=(), method="GET", body=None, door=Door.PROXY):
        target = Target.parse(url if "://" in url else f"https://a.test{url}")
        body = None if body is None else Body.of(body)
        return Exchange(Caller(agent), door, method, target, Headers(headers), body)

    async def get(self, url="/", agent="default", headers=(), *, after=0, **options):
        if after:
            await asyncio.sleep(after)
        ex = self.exchange(url, agent, headers, **options)
        try:
            async with self.services.pipeline.open(ex) as reply:
                return Result(ex, self.world.now, reply)
        except Refusal as refusal:
            assert refusal.reason != "internal_error"
            return Result(ex, self.world.now, refusal=refusal)

    async def many(self, count, path="/{}", agent="default", headers=(), **options):
        calls = (self.get(path.format(n), agent, headers, **options) for n in range(count))
        return await asyncio.gather(*calls)

    def metric(self, name, **labels):
        return self.rt.metrics.registry.get_sample_value(name, labels)


class World:
    """`pages` maps an address, a path or "*" to a Page, a Refusal, or a function that gives one."""

    def __init__(self, home, store):
        self.home, self.store = home, store
        self.loop = FakeClockLoop()
        self.pages = {"/robots.txt": Page(404), "*": Page()}
        self.seen = []
        self.replicas = []
        self.skew = 0.0  # time that has passed unseen by the loop, as while a machine sleeps
        self.step = 0.0  # by how much the wall clock is wrong
        self._open = 0
        self._outcomes = {}

    @property
    def now(self):
        return self.loop.time()

    def clock(self):
        return self.steady() + self.step

    def steady(self):
        return EPOCH + self.now + self.skew

    async def gateway(self, policy="", *, shared=False):
        self.replicas.append(await Replica(self, policy, shared).start())
        return self.replicas[-1]

    def robots(self, text, **options):
        self.pages["/robots.txt"] = Page(body=text, **{"type": "text/plain", **options})

    def arrivals(self, part=""):
        return [a for a in self.seen if part in a.url and (part or a.path != "/robots.txt")]

    def times(self, part=""):
        return [round(arrival.at, 2) for arrival in self.arrivals(part)]

    def run(self, scenario):
        faults = []
        self.loop.set_exception_handler(lambda _, context: faults.append(context))
        try:
            # Work is sliced by real time, so a busy machine would move the fake clock.
            with patch(
                "gateway.util.time_slice.time", SimpleNamespace(perf_counter=self.loop.time)
            ):
                self.loop.run_until_complete(scenario)
        finally:
            for replica in self.replicas:
                self.loop.run_until_complete(replica.stop())
            self.loop.close()
        assert not faults

    async def send(self, ex, headers, *, fresh=False):
        self._open += 1
        ex.sent += 1
        target = ex.target
        self.seen.append(Arrival(self.now, ex.caller.agent, target.url, target.path, self._open))
        try:
            page = self.pages.get(target.url) or self.pages.get(target.path) or self.pages["*"]
            page = page(ex) if callable(page) else page
            if isinstance(page, Refusal):
                raise page
            await asyncio.sleep(page.takes)
        finally:
            self._open -= 1
        headers = Headers({"Content-Type": page.type} if page.type else {}, **page.headers)
        source = Body.of(page.body.encode() if isinstance(page.body, str) else page.body).pieces()
        self._outcomes[ex] = page.outcome
        return Reply(page.status, "", headers, lambda: anext(source, b""), paid=page.paid)

    async def tunnel(self, ex):
        return await self.send(ex, None)

    async def inspect(self, ex, reply):
        outcome = self._outcomes.pop(ex, None)  # a false asset is judged a second time
        return Verdict(outcome, "scripted") if outcome else verdict_of_status(reply.status)


def busiest(times, interval):
    """The most requests in any span, beyond what the rate earns in that span."""
    most = level = 0.0
    for before, at in zip([0.0, *times], times, strict=False):
        level = max(0.0, level - (at - before) / interval) + 1
        most = max(most, level)
    return most


def on_fake_clock(test):
    """Run an async test on the loop of its `world` fixture."""

    def run(**fixtures):
        fixtures["world"].run(test(**fixtures))

    run.__name__, run.__signature__ = test.__name__, inspect.signature(test)
    return run
