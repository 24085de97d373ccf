"""When a request may go to its site."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gateway.model.exchange import Door, Exchange, Reply
from gateway.model.outcome import Refusal
from gateway.model.rules import Kind, Pace
from gateway.pacing import holds, shared_pace
from gateway.pacing.agent_rates import AgentRate
from gateway.pacing.assets import AssetTrust, is_document
from gateway.pacing.buckets import Bucket, Limit
from gateway.pacing.constraints import constraints_of, page_limits, refusal_of
from gateway.pacing.holds import Hold
from gateway.pacing.queues import Constraints, FairQueues, SiteQueue, WaitTooLong
from gateway.pacing.stored_holds import moved
from gateway.runtime import Runtime
from gateway.util.ttl_cache import TTLCache

_ACTIVE_FOR = 300
_MOST_SHOWN = 1000


@dataclass(slots=True, eq=False)
class _Turn:
    agent: str
    constraints: Constraints
    sent: float = 0.0
    lanes: list[SiteQueue] = field(default_factory=list)
    claim: SiteQueue | None = None  # an asset's place among those whose reply is still unseen
    prepaid: tuple[Limit, ...] = ()  # the page's limits, where a doubted asset has waited for them


@dataclass(frozen=True, slots=True)
class Forecast:
    """What would meet a request that was sent now."""

    wait: float  # seconds
    hold: Hold | None
    refusal: Refusal | None  # if that is longer than `max_wait`


class Pacer:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._queues = FairQueues(rt)
        self._trust = AssetTrust()
        self._agents: dict[str, AgentRate] = {}
        self._turns: dict[Exchange, _Turn] = {}
        self._active: TTLCache[str, tuple[Pace | None, float]] = TTLCache(_MOST_SHOWN)
        queued = rt.metrics.gauge("pace_queued", "Requests waiting their turn.")
        queued.set_function(lambda: self._queues.queued)
        rt.every(600, self._purge)
        if not rt.store.shared:
            rt.on_start.append(self._restore)
            rt.on_stop.append(self._save)

    async def admit(self, ex: Exchange) -> Callable[[], None]:
        """Wait for one attempt's turn, or refuse. The result is called when the attempt ends."""
        began = self._rt.clock.steady()
        name, constraints = constraints_of(ex, self._rt.settings)
        turn = _Turn(ex.caller.agent, constraints)

        def release() -> None:
            self._vacate(turn)
            if self._turns.get(ex) is turn:
                del self._turns[ex]

        try:
            if ex.door is not Door.ROBOTS:
                await self._keep_agent_rate(ex, constraints, began)
            if name == "assets":
                await self._weigh_claim(ex, turn, began)
            elif name != "robots":
                shown = ex.rules.pace, ex.crawl_delay
                self._active.put(ex.target.site, shown, began, began + _ACTIVE_FOR)
            if lane := await self._enter(ex, name, constraints, began):
                turn.lanes.append(lane)
        except BaseException:
            release()
            raise
        turn.sent = self._rt.clock.steady()
        self._turns[ex] = turn
        return release

    async def observe(self, ex: Exchange, reply: Reply) -> None:
        """Learn from a reply's head: holds, rate headers, recovery."""
        turn, site, lanes = self._turns[ex], ex.target.site, self._queues
        constraints, paid_for = turn.constraints, turn.constraints.limits
        if ex.kind is Kind.ASSET:
            document = is_document(reply)
            self._trust.settle(ex, document, self._rt.clock.steady())
            if document:
                paid_for = turn.prepaid
            elif turn.prepaid:
                lanes.adjust(site, turn.prepaid, Bucket.refund)
        if ex.crawl_delay:
            # Dialling takes time, so only the reply proves when the site had the request.
            lanes.adjust(site, tuple(x for x in paid_for if x.kind == "delay"), Bucket.restart)
        await lanes.backoff.learn(ex, reply, constraints.holds[0], turn.sent)
        if constraints.slowed_by and (
            slowed := lanes.backoff.slowed(constraints.slowed_by, 0, turn.sent)
        ):
            lanes.began_slowing(slowed, turn.sent)
        if reply.status == 101 or "event-stream" in reply.headers.get("Content-Type", ""):
            self._vacate(turn)  # it may idle for hours
        elif turn.claim:
            lanes.leave(turn.claim, turn.agent)
            turn.claim = None

    async def promote(self, ex: Exchange, reply: Reply) -> bool:
        """Whether a claimed asset turned out to be a document, which is then judged as a page."""
        if reply.paid or not is_document(reply):
            return False
        ex.kind = Kind.PAGE
        ex.notes["claimed"] = "asset"
        return True

    async def settle(self, ex: Exchange) -> None:
        """Keep a promoted document back until a page would have had its turn."""
        turn, began = self._turns.get(ex), self._rt.clock.steady()
        owed = tuple(x for x in page_limits(ex) if not (turn and x in turn.prepaid))
        if turn:
            self._vacate(turn)  # true assets need not wait behind it
        if owed:
            await self._pass(ex, owed, began)
            ex.queued += self._rt.clock.steady() - began

    def forecast(self, ex: Exchange) -> Forecast:
        """Take no turn, but say what `ex` would wait for. Its rules and kind must be set."""
        name, constraints = constraints_of(ex, self._rt.settings)
        late, now = (
            self._queues.forecast(ex.target.site, name, ex.caller.agent, constraints),
            self._rt.clock.steady(),
        )
        refusal = refusal_of(ex, late, now) if late.wait > constraints.max_wait else None
        return Forecast(late.wait, self._queues.backoff.hold(constraints.holds, now), refusal)

    def snapshot(self) -> list[dict[str, Any]]:
        """Each site that is held, busy or was asked lately, as JSON. Queues are this replica's."""
        now = self._rt.clock.steady()
        sites: dict[str, dict[str, Any]] = {}

        def row(site: str) -> dict[str, Any]:
            blank = {"per_second": None, "burst": None, "crawl_delay": 0.0}
            return sites.setdefault(
                site, {"site": site, **blank, "queued": 0, "in_flight": 0, "holds": []}
            )

        for site, (pace, delay) in self._active.items(now):
            row(site)["crawl_delay"] = delay
            if pace and pace.per_second < math.inf:
                row(site).update(per_second=pace.per_second, burst=pace.burst)
        for lane in self._queues.open.values():
            row(lane.site)["queued"] += lane.queued
            row(lane.site)["in_flight"] += 0 if lane.name.startswith("claims") else lane.in_flight
        date = self._rt.clock.now()
        for hold in self._queues.backoff.in_force()[-_MOST_SHOWN:]:
            row(hold.site)["holds"].append(moved(hold, date - now).describe(date))
        return sorted(sites.values(), key=lambda r: (not r["holds"], -r["queued"], r["site"]))

    async def _enter(
        self, ex: Exchange, name: str, constraints: Constraints, began: float
    ) -> SiteQueue | None:
        try:
            return await self._queues.enter(
                ex.target.site, name, ex.caller.agent, constraints, began
            )
        except WaitTooLong as late:
            self._refuse(ex, late, constraints)
            return None

    async def _pass(self, ex: Exchange, limits: tuple[Limit, ...], began: float) -> bool:
        """Wait in the queue for pages, without taking a place among those in flight."""
        pages = (holds.HoldKey("site", ex.target.site),)
        constraints = Constraints(limits, holds=pages, max_wait=ex.rules.max_wait)
        if lane := await self._enter(ex, "pages", constraints, began):
            self._queues.leave(lane, ex.caller.agent)
        return lane is not None

    def _refuse(self, ex: Exchange, late: WaitTooLong, constraints: Constraints) -> None:
        now = self._rt.clock.steady()
        # A hold is the site's word and no part of the policy, so `mode: report` keeps it too.
        if hold := self._queues.backoff.hold(constraints.holds, now):
            raise refusal_of(ex, WaitTooLong(late.wait, hold), now)
        ex.refuse(refusal_of(ex, late, now))

    async def _keep_agent_rate(self, ex: Exchange, constraints: Constraints, now: float) -> None:
        agent = ex.caller.agent
        per_second = self._rt.policy.current.agent(agent).rate
        if per_second is None or per_second == math.inf:
            return
        hold = self._queues.backoff.hold(constraints.holds, now)
        if hold and hold.until - now > constraints.max_wait:
            return  # it is about to be refused, which should not use up a turn
        if agent not in self._agents or self._agents[agent].per_second != per_second:
            self._agents[agent] = AgentRate(agent, per_second)
        try:
            await self._agents[agent].acquire(constraints.max_wait)
        except WaitTooLong as late:
            ex.refuse(refusal_of(ex, late, now))

    async def _weigh_claim(self, ex: Exchange, turn: _Turn, began: float) -> None:
        limits = page_limits(ex)
        if not limits:
            return
        record = self._trust.record(ex, began)
        most = turn.constraints.concurrency
        window = Constraints(concurrency=most, max_wait=ex.rules.max_wait, window=record.window)
        turn.claim = await self._enter(ex, record.lane, window, began)
        if record.doubted and await self._pass(ex, limits, began):
            turn.prepaid = limits

    def _vacate(self, turn: _Turn) -> None:
        if turn.claim:
            turn.lanes.append(turn.claim)
            turn.claim = None
        while turn.lanes:
            self._queues.leave(turn.lanes.pop(), turn.agent)

    async def _restore(self) -> None:
        for key, bucket in (await self._rt.store.read(shared_pace.load)).items():
            self._queues.buckets.put(key, bucket, self._rt.clock.steady())

    async def _save(self) -> None:
        now = self._rt.clock.steady()
        offset = self._rt.clock.now() - now
        live = {
            key: Bucket(level, at + offset, expires + offset)
            for key, (level, at, expires) in self._queues.buckets.kept.items(now)
        }
        await self._rt.store.write(shared_pace.replace_all, live)

    async def _purge(self) -> None:
        await self._rt.store.write(holds.purge_holds, self._rt.clock.now())
        await self._rt.store.write(shared_pace.purge, self._rt.clock.now)
