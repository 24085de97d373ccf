"""What the parts do at start, on a change, on a timer and at the end, each in its order."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from gateway.app.memory import memory_trimmer
from gateway.app.policy_trail import PolicyTrail
from gateway.app.wiring import Parts
from gateway.approvals import tickets
from gateway.auth import agents
from gateway.auth.grants import records as grants
from gateway.browser import records as sessions
from gateway.browser.supervisor import TICK_SECONDS
from gateway.doors.a2a import forget_old_tasks
from gateway.model.exhaustion import exhausted
from gateway.pacing import holds
from gateway.payments import ledger, paid_replies, reconcile
from gateway.store.database import StoreUnavailable
from gateway.tools.stage import close_websockets

log = logging.getLogger(__name__)
Hook = Callable[[], Awaitable[object]]


async def follow_changes(g: Parts) -> None:
    """Load what is kept in memory from the store, and again whenever its topic changes."""
    for topic, reload in (
        (grants.TOPIC, g.grants.reload),
        (agents.TOPIC, g.callers.reload),
        (grants.TOPIC, g.callers.sweep),
        (holds.TOPIC, g.pacer.backoff.reload),
        (tickets.TOPIC, g.access.reload),
        (tickets.TOPIC, g.inbox.reload),
        (tickets.TOPIC, g.notifier.wake),
        (tickets.TOPIC, g.approval.review),
        (ledger.TOPIC, g.spending.changed),
        (paid_replies.TOPIC, g.paid_replies.measure),
        (sessions.TOPIC, g.pool.reload),
    ):
        g.changes.subscribe(topic, reload)
    await g.changes.sync()


class Lifecycle:
    """Starts, tends and stops a gateway's parts."""

    def __init__(self, g: Parts) -> None:
        self._g = g
        self._trail = PolicyTrail(g.home, g.policy, g.store)

    async def start(self) -> None:
        g = self._g
        g.traces.start()
        await follow_changes(g)
        await attempt(g.decisions.recover)
        await self._trail.start()
        await g.keys.start()
        await g.signing.announce()
        await g.pacer.restore()
        await g.cached.start()
        await g.classify.warm_up()
        g.tasks.spawn(g.upstream.dialer.warm_up())
        await g.notifier.start()
        await g.buyer.start()
        await g.spending.catch_up()
        g.launcher.sweep()
        await g.handovers.withdraw_unkept()
        g.policy.listeners += [
            g.pool.review,
            g.upstream.follow_policy,
            lambda: g.secrets.vault.follow(g.policy.current),
            g.approval.note_policy,
            g.admission.review,
            lambda: close_websockets(g.open_calls),
            self._trail.note,
            g.traffic.count_reload,
        ]
        g.tasks.spawn(g.policy.watch())
        for seconds, work in (
            (0.25, g.decisions.flush),
            (0.4, g.traffic.probe_lag),
            (TICK_SECONDS, g.supervisor.tick),
            (1, g.actions.tend_traces),
            (1, g.handovers.withdraw_orphans),
            (1, g.callers.sweep),
            (1, g.approval.review),
            (1, g.access.review),
            (1, g.keys.refresh),
            (1, g.keys.follow),
            (1, g.pacer.backoff.tend),
            (1, g.spending.catch_up),
            (1, g.balances.look),
            (1, self._trail.flush),
            (2, g.secrets.look),
            (2, g.peer_usage.flush),
            (2, memory_trimmer()),
            (5, g.decisions.prune),
            (5, g.grants.expiry.tend),
            (5, g.upstream.sweep),
            (5, g.cached.tidy),
            (ledger.LEASE / 3, g.buyer.upkeep),
            (30, g.decisions.recover),
            (30, g.inbox.sweep),
            (30, g.paid_replies.tidy),
            (30, g.fetch.tidy),
            (60, lambda: reconcile.in_background(g.store, g.policy.settings)),
            (60, g.shared_robots.prune),
            (60, g.facts.prune),
            (600, g.pacer.purge),
            (600, g.peer_usage.prune),
            (600, lambda: g.store.write(forget_old_tasks, g.clock.now())),
        ):
            g.tasks.spawn(repeat(seconds, work))

    async def catch_up(self) -> None:
        """Apply every change so far, as a command asks before it returns."""
        g = self._g
        await g.changes.sync()
        await g.policy.refresh()
        await self._trail.flush()
        await g.secrets.look()
        await g.keys.refresh()
        await g.approval.review()
        await g.spending.catch_up()
        await g.decisions.flush()
        await g.peer_usage.flush()

    async def stop(self) -> None:
        g = self._g
        for step in (
            g.fetch.reader.pool.close,
            g.handovers.stop,
            g.supervisor.close,
            g.pool.playwright.stop,
            g.buyer.stop,
            g.paid_replies.save,
            g.cached.stop,
            g.pacer.save,
            g.pacer.backoff.tend,
            g.peer_usage.flush,
            g.secrets.refresher.finish,
            self._trail.flush,
            g.traces.stop,
            g.tasks.cancel_all,
            g.decisions.stop,  # last, since a request that is cancelled makes a record
        ):
            try:
                await step()
            except StoreUnavailable as error:
                log.error("A part could not save its state: %s", error.cause)
            except Exception:
                log.exception("A part failed to stop cleanly")


async def repeat(seconds: float, work: Hook) -> None:
    while True:
        await asyncio.sleep(seconds)
        await attempt(work)


async def attempt(work: Hook) -> None:
    try:
        await work()
    except StoreUnavailable as error:  # reported once, by the readiness check
        log.debug("Background work waits for the store: %s", error.cause)
    except Exception as error:
        if short := exhausted(error):
            log.warning("Background work is put off. %s %s", short.detail, short.mend)
        else:
            log.exception("Background work failed")
