"""The browsers that run here: starting each under its lease, and stopping it when it is time.

Callers shield these methods from cancellation, so that no start or stop is left half done.
"""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import asdict, replace

from gateway.browser import records
from gateway.browser.chromium import Chromium
from gateway.browser.errors import unavailable
from gateway.browser.launcher import Launcher, discard
from gateway.browser.profile import Profile
from gateway.browser.records import SessionLease, SessionRecord
from gateway.browser.session import LEASE_SECONDS, Session
from gateway.browser.slots import Slots
from gateway.home import Home
from gateway.model.caller import Caller
from gateway.model.replica import Replica
from gateway.policy.source import PolicySource
from gateway.store.database import Store, StoreUnavailable
from gateway.util.clock import Clock
from gateway.util.metrics import Metrics
from gateway.util.tasks import KeyedLocks, Tasks

log = logging.getLogger(__name__)
TICK_SECONDS = 0.5
_CAUSES = "idle lifetime evicted deleted finished crashed lease_lost revoked memory"


class Supervisor:
    """Starts and stops this replica's browsers, within the pool's limits."""

    def __init__(
        self,
        home: Home,
        policy: PolicySource,
        store: Store,
        clock: Clock,
        tasks: Tasks,
        metrics: Metrics,
        replica: Replica,
        draining: asyncio.Event,
        launcher: Launcher,
    ) -> None:
        self.running: dict[str, Session] = {}
        self._home, self._policy, self._store, self._clock = home, policy, store, clock
        self._tasks, self._replica, self._draining = tasks, replica, draining
        self.launcher, self._lock = launcher, KeyedLocks()
        self._slots = Slots(lambda: policy.settings.browser, self._evict)
        self._stopping: dict[str, asyncio.Task[None]] = {}
        sessions = self.running.values()
        for name, text, read in (
            ("running", "Places in the pool that are taken.", lambda: self._slots.held.total()),
            ("capacity", "Places in the pool.", lambda: policy.settings.browser.max_running),
            ("queued", "Requests that wait for a place.", lambda: len(self._slots.waiting)),
            ("clients", "Open CDP connections.", lambda: sum(len(s.clients) for s in sessions)),
        ):
            metrics.gauge(f"browser_{name}", text).set_function(read)
        self._crashes = metrics.counter("browser_crashes", "Sessions' browsers that died or hung.")
        stops = metrics.counter("browser_stops", "Sessions' browsers that were stopped.", "cause")
        self._stops = {cause: stops.labels(cause) for cause in _CAUSES.split()}

    def current(self, record: SessionRecord) -> SessionRecord:
        """What is known here is newer than the store."""
        if session := self.running.get(record.id):
            return session.record
        mine = record.replica == self._replica.id or not self._store.shared
        return replace(record, lease_until=0) if mine else record

    async def create(self, caller: Caller, name: str | None) -> Session | None:
        """A new session; with no name, a throw-away one. None if the name has just been taken."""
        limit = self._policy.settings.browser.max_sessions_per_agent
        if name:
            await self._store.read(records.check_room, caller.agent, limit)
        await self._take_slot(caller.agent)
        chromium = session = None
        try:
            chromium = await self.launcher.fresh()
            now, grants = self._clock.now(), records.dump_grants(caller)
            new_id = chromium.profile.folder.name
            new = SessionRecord(
                new_id, name or "", caller.agent, caller.principal, grants, now, now
            )
            new = replace(new, fence=1, **asdict(self._lease()))
            async with self._lock(new_id):
                proxies = self._policy.settings.network.proxy
                if not name:
                    session = self._add(new, chromium)
                elif stored := await self._store.write(records.create, new, limit, proxies):
                    await asyncio.to_thread(chromium.profile.keep)
                    session = self._add(stored, chromium)
        finally:
            if not session:
                await discard(chromium)
                self._slots.give_back(caller.agent)
        return session

    async def resume(self, record: SessionRecord) -> Session:
        """The session, with its browser started if need be. Raises OwnedByPeer."""
        async with self._lock(record.id):
            if session := self.running.get(record.id):
                async with session.lock:  # it may be restarting
                    fault = self._fault(session)
                if not fault and not session.ended:
                    session.touch()
                    return session
                await self.stop(session, fault or "")
            elif stopping := self._stopping.get(record.id):
                await stopping
            return await self._reopen(record)

    async def _reopen(self, record: SessionRecord) -> Session:
        if self._store.shared:  # before a wait for a place that it may not need
            records.check_free(record, self._replica.id, self._clock.now())
        await self._take_slot(record.agent)
        profile, claimed = Profile(self._home, record.id), None
        try:
            now = self._clock.now() if self._store.shared else None
            proxies = self._policy.settings.network.proxy
            # The lease must last until the browser is up, and can renew it.
            lease = self._lease(self._policy.settings.browser.start_timeout)
            claimed = await self._store.write(records.claim, record.id, lease, now, proxies)
            chromium = await self.launcher.reopen(profile)
        except BaseException:
            profile.release()
            self._slots.give_back(record.agent)
            if claimed:
                await self._store.write(records.update, claimed, {"lease_until": 0})
            raise
        session = self._add(claimed, chromium)
        await asyncio.to_thread(profile.keep)
        await session.store()
        return session

    def stop(self, session: Session, cause: str) -> asyncio.Future[None]:
        """Stop its browser. A sticky session's profile stays, unless it was deleted."""
        if not session.ended:
            session.ended = True
            del self.running[session.id]
            session.drop_clients(f"The browser was stopped ({cause}).")
            self._stopping[session.id] = self._tasks.spawn(self._stop(session, cause))
        return asyncio.shield(self._stopping.get(session.id) or asyncio.sleep(0))

    async def _stop(self, session: Session, cause: str) -> None:
        profile = session.chromium.profile
        keep = session.sticky and cause != "deleted"
        try:
            async with session.lock:
                if keep:
                    await session.save()
                await session.chromium.stop(patient=keep and session.chromium.alive)
                if keep:
                    with suppress(StoreUnavailable):  # then the lease runs out by itself
                        await session.store(release=True)
                        if session.lost:
                            keep = bool(await self._store.read(records.existing, [session.id]))
                if not keep:
                    await asyncio.to_thread(profile.remove)
        finally:
            profile.release()
            del self._stopping[session.id]
            self._slots.give_back(session.record.agent)
            self._stops[cause].inc()
            if cause == "crashed":
                self._crashes.inc()
                log.warning("The browser of session %s died or hung", session.id)
            session.unwatch()
            session.forget_tokens()

    async def forget(self, session_id: str) -> None:
        """Remove what is left of a session that is no longer in the store."""
        async with self._lock(session_id):
            if session := self.running.get(session_id):
                await self.stop(session, "deleted")
            elif stopping := self._stopping.get(session_id):
                await stopping
            profile = Profile(self._home, session_id)
            await asyncio.to_thread(profile.abandon)
            await asyncio.to_thread(profile.sweep)

    def _add(self, record: SessionRecord, chromium: Chromium) -> Session:
        session = Session(self._policy, self._store, self._clock, record, chromium)
        self.running[session.id] = session
        self._tasks.spawn(self._keep_up(session))
        return session

    async def _keep_up(self, session: Session) -> None:
        while not session.ended:
            await asyncio.sleep(TICK_SECONDS)
            await session.keep_up()

    def _lease(self, extra: float = 0) -> SessionLease:
        until = self._clock.now() + LEASE_SECONDS + extra
        return SessionLease(self._replica.id, self._replica.peer_url, until)

    async def _take_slot(self, agent: str) -> None:
        await self._slots.take(agent)
        if self._draining.is_set():
            self._slots.give_back(agent)
            raise unavailable("draining", "The gateway is shutting down.", retry_after=5)

    async def _evict(self, agent: str | None) -> None:
        now, grace = time.monotonic(), self._policy.settings.browser.evict_after
        idle = [
            session
            for session in self.running.values()
            if agent in (None, session.record.agent)
            and not (session.holders or session.record.locked)
            # One that nobody has driven has no page to lose, once its maker has had a moment.
            if now - session.used >= (grace if session.driver else TICK_SECONDS)
        ]
        if idle:
            await self.stop(min(idle, key=lambda session: session.used), "evicted")

    def _fault(self, session: Session) -> str | None:
        if not session.leased:
            return "lease_lost"
        if session.abandoned and not (session.holders or session.record.locked):
            return "revoked"
        if session.chromium.over_memory:
            return "memory"
        return None if session.chromium.alive or session.ended else "crashed"

    def _due(self, session: Session) -> str | None:
        settings, now = self._policy.settings.browser, time.monotonic()
        if session.record.locked:  # a person has it, and the hand-over has its own limit
            return None
        if now - session.started > settings.lifetime:
            return "lifetime"
        # A client that is connected but silent counts as idle; the gateway's own work does not.
        working = len(session.holders) > sum(not client.own for client in session.clients)
        return "idle" if now - session.used > settings.idle and not working else None

    async def tick(self) -> None:
        for session in list(self.running.values()):
            if self._draining.is_set():
                session.drop_clients("The gateway is shutting down.", own=False)
            if not session.lock.locked() and (cause := self._fault(session) or self._due(session)):
                self.stop(session, cause)
        await self.launcher.tend(self._draining.is_set())

    async def close(self) -> None:
        self._draining.set()
        for session in list(self.running.values()):
            self.stop(session, "finished")
        await asyncio.gather(self.launcher.close(), *self._stopping.values())
