"""The browsers that run here: starting each under its lease, and stopping it when it is time.

Callers shield these methods from cancellation, so that no start or stop is left half done.
"""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import asdict, replace
from weakref import WeakValueDictionary

from gateway.browser import records
from gateway.browser.errors import unavailable
from gateway.browser.launcher import Launcher, discard
from gateway.browser.metrics import PoolMetrics
from gateway.browser.profile import Profile
from gateway.browser.records import Lease, Record
from gateway.browser.session import LEASE_SECONDS, Session
from gateway.browser.slots import Slots
from gateway.model.caller import Caller
from gateway.runtime import Runtime
from gateway.store.database import StoreUnavailable

log = logging.getLogger(__name__)
_TICK_SECONDS = 0.5


class Fleet:
    def __init__(self, rt: Runtime) -> None:
        self.running: dict[str, Session] = {}
        self._rt = rt
        self._metrics = metrics = PoolMetrics(rt.metrics.registry)
        self._launcher = Launcher(rt, metrics)
        self._slots = Slots(lambda: rt.settings.browser, self._evict)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._stopping: dict[str, asyncio.Task[None]] = {}
        metrics.running.set_function(lambda: self._slots.held.total())
        metrics.capacity.set_function(lambda: rt.settings.browser.max_running)
        metrics.queued.set_function(lambda: len(self._slots.waiting))
        metrics.spares.set_function(lambda: self._launcher.warm)
        metrics.clients.set_function(lambda: sum(len(s.clients) for s in self.running.values()))
        rt.every(_TICK_SECONDS, self._tick)
        rt.on_start.append(self._begin)
        rt.on_stop.append(self._close)

    def lock(self, key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    async def create(self, caller: Caller, name: str | None) -> Session | None:
        """A new session; with no name, a throw-away one. None if the name has just been taken."""
        rt, limit = self._rt, self._rt.settings.browser.max_sessions_per_agent
        if name:
            await rt.store.read(records.check_room, caller.agent, limit)
        await self._take_slot(caller.agent)
        chromium = session = None
        try:
            chromium = await self._launcher.fresh()
            now, grants = rt.clock.now(), records.dump_grants(caller)
            new_id = chromium.profile.folder.name
            new = Record(new_id, name or "", caller.agent, caller.principal, grants, now, now)
            record: Record | None = replace(new, fence=1, **asdict(self._lease()))
            async with self.lock(new_id):
                if name and record:
                    proxies = rt.settings.network.proxy
                    record = await rt.store.write(records.create, record, limit, proxies)
                if record:
                    if name:
                        await asyncio.to_thread(chromium.profile.keep)
                    session = Session(rt, self._launcher, record, chromium, sticky=bool(name))
                    self._add(session)
        finally:
            if not session:
                if chromium:
                    await discard(chromium)
                self._slots.give_back(caller.agent)
        return session

    async def resume(self, record: Record) -> Session:
        """The session, with its browser started if need be. Raises Elsewhere."""
        async with self.lock(record.id):
            if session := self.running.get(record.id):
                async with session.turn:  # it may be restarting
                    fault = self._fault(session)
                if not fault and not session.ended:
                    session.touch()
                    return session
                await self.stop(session, fault or "")
            elif stopping := self._stopping.get(record.id):
                await stopping
            return await self._reopen(record)

    async def _reopen(self, record: Record) -> Session:
        rt = self._rt
        if rt.store.shared:  # before a wait for a place that it may not need
            records.check_free(record, rt.replica.id, rt.clock.now())
        await self._take_slot(record.agent)
        profile, claimed = Profile(rt.home, record.id), None
        try:
            now, proxies = rt.clock.now() if rt.store.shared else None, rt.settings.network.proxy
            # The lease must last until the browser is up, and can renew it.
            lease = self._lease(rt.settings.browser.start_timeout)
            claimed = await rt.store.write(records.claim, record.id, lease, now, proxies)
            chromium = await self._launcher.reopen(profile)
        except BaseException:
            profile.release()
            self._slots.give_back(record.agent)
            if claimed:
                await rt.store.write(records.update, claimed, {"lease_until": 0})
            raise
        session = Session(rt, self._launcher, claimed, chromium, sticky=True)
        self._add(session)
        await asyncio.to_thread(profile.keep)
        await session.store()
        return session

    def stop(self, session: Session, cause: str) -> asyncio.Future[None]:
        """Stop its browser. A sticky session's profile stays, unless it was deleted."""
        if not session.ended:
            session.ended = True
            del self.running[session.id]
            session.drop_clients(f"The browser was stopped ({cause}).")
            self._stopping[session.id] = self._rt.tasks.spawn(self._stop(session, cause))
        return asyncio.shield(self._stopping.get(session.id) or asyncio.sleep(0))

    async def _stop(self, session: Session, cause: str) -> None:
        profile = session.chromium.profile
        keep = session.sticky and cause != "deleted"
        try:
            async with session.turn:
                if keep:
                    await session.save()
                await session.chromium.stop(patient=keep and session.chromium.alive)
                if keep:
                    with suppress(StoreUnavailable):  # then the lease runs out by itself
                        await session.store(release=True)
                        if session.lost:
                            keep = bool(await self._rt.store.read(records.existing, [session.id]))
                if not keep:
                    await asyncio.to_thread(profile.remove)
        finally:
            profile.release()
            del self._stopping[session.id]
            self._slots.give_back(session.record.agent)
            self._metrics.stops.labels(cause).inc()
            if cause == "crashed":
                self._metrics.crashes.inc()
                log.warning("The browser of session %s died or hung", session.id)
            for callback in session.on_stop:
                callback()

    async def forget(self, session_id: str) -> None:
        """Remove what is left of a session that is no longer in the store."""
        async with self.lock(session_id):
            if session := self.running.get(session_id):
                await self.stop(session, "deleted")
            elif stopping := self._stopping.get(session_id):
                await stopping
            profile = Profile(self._rt.home, session_id)
            await asyncio.to_thread(profile.abandon)
            await asyncio.to_thread(profile.sweep)

    def _add(self, session: Session) -> None:
        self.running[session.id] = session
        self._rt.tasks.spawn(self._keep_up(session))

    async def _keep_up(self, session: Session) -> None:
        while not session.ended:
            await asyncio.sleep(_TICK_SECONDS)
            await session.keep_up()

    def _lease(self, extra: float = 0) -> Lease:
        return Lease(
            self._rt.replica.id,
            self._rt.replica.peer_url,
            self._rt.clock.now() + LEASE_SECONDS + extra,
        )

    async def _take_slot(self, agent: str) -> None:
        await self._slots.take(agent)
        if self._rt.draining.is_set():
            self._slots.give_back(agent)
            raise unavailable("draining", "The gateway is shutting down.", retry_after=5)

    async def _evict(self, agent: str | None) -> None:
        now, grace = time.monotonic(), self._rt.settings.browser.evict_after
        idle = [
            session
            for session in self.running.values()
            if agent in (None, session.record.agent) and not (session.holders or session.locked)
            # One that nobody has driven has no page to lose, once its maker has had a moment.
            if now - session.used >= (grace if session.driver else _TICK_SECONDS)
        ]
        if idle:
            await self.stop(min(idle, key=lambda session: session.used), "evicted")

    def _fault(self, session: Session) -> str | None:
        if not session.leased:
            return "lease_lost"
        if session.abandoned and not (session.holders or session.locked):
            return "revoked"
        if session.chromium.over_memory:
            return "memory"
        return None if session.chromium.alive or session.ended else "crashed"

    def _due(self, session: Session) -> str | None:
        settings, now = self._rt.settings.browser, time.monotonic()
        if session.locked:  # a person has it, and the hand-over has its own limit
            return None
        if now - session.started > settings.lifetime:
            return "lifetime"
        # A client that is connected but silent counts as idle; the gateway's own work does not.
        working = len(session.holders) > sum(not client.own for client in session.clients)
        return "idle" if now - session.used > settings.idle and not working else None

    async def _tick(self) -> None:
        for session in list(self.running.values()):
            if self._rt.draining.is_set():
                session.drop_clients("The gateway is shutting down.", own=False)
            if not session.turn.locked() and (cause := self._fault(session) or self._due(session)):
                self.stop(session, cause)
        await self._launcher.tend()

    async def _begin(self) -> None:
        def sweep() -> None:
            for folder in self._rt.home.state.glob("sessions/ses_*"):
                Profile(self._rt.home, folder.name).sweep()

        self._rt.tasks.spawn(asyncio.to_thread(sweep))

    async def _close(self) -> None:
        self._rt.draining.set()
        for session in list(self.running.values()):
            self.stop(session, "finished")
        await asyncio.gather(self._launcher.close(), *self._stopping.values())
