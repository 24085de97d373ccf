"""What every feature is built on: the home, policy, store, network and a place for its tasks."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry

from gateway.clock import steady
from gateway.home import Home
from gateway.model.caller import Caller
from gateway.model.exchange import new_id
from gateway.net.ca import Authority
from gateway.net.upstream import Upstream
from gateway.policy.schema import Settings
from gateway.policy.source import PolicySource
from gateway.store.changes import Changes
from gateway.store.database import Store, StoreLost, StoreUnavailable

log = logging.getLogger(__name__)
Hook = Callable[[], Awaitable[object]]


@dataclass(eq=False)
class Runtime:
    home: Home
    policy: PolicySource
    store: Store
    changes: Changes
    ca: Authority
    upstream: Upstream
    clock: Callable[[], float] = time.time  # for dates
    steady: Callable[[], float] = steady  # for waits: it is never stepped
    registry: CollectorRegistry = field(default_factory=CollectorRegistry)
    replica: str = field(default_factory=new_id)
    agents_url: str = ""  # how this machine reaches each port; set before `on_start` runs
    operator_url: str = ""
    peer_url: str = ""  # how other replicas reach the agents' port
    tls_cert: Path | None = None  # the certificate of both ports, where they serve TLS
    # The proxy, for one connection that a browser session's own listener has authenticated.
    private_proxy: Callable[[Callable[[], Caller]], asyncio.Protocol] = field(init=False)
    draining: bool = False
    on_start: list[Hook] = field(default_factory=list)  # in order, before the gateway serves
    on_stop: list[Hook] = field(default_factory=list)  # in reverse, after the drain
    on_sync: list[Hook] = field(default_factory=list)  # when a command asks it to catch up
    _tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    _agent_labels: set[str] = field(default_factory=set)
    _site_labels: set[str] = field(default_factory=set)

    @property
    def settings(self) -> Settings:
        return self.policy.current.settings

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
        """Run `work` in the background. A failure is logged, and it is cancelled at exit."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def every(self, seconds: float, work: Hook) -> None:
        """Once the gateway has started, repeat `work` for as long as it runs."""

        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    await work()
                except StoreUnavailable as error:  # reported once, by the readiness check
                    log.debug("Background work waits for the store: %s", error.cause)
                except Exception:
                    log.exception("Background work failed")

        async def begin() -> None:
            self.spawn(repeat())

        self.on_start.append(begin)

    def site_label(self, site: str, *, claim: bool = True) -> str:
        """A metric label for `site`: itself until the cap on distinct sites, then `other`."""
        return _label(self._site_labels, site, self.settings.metrics.max_sites if claim else 0)

    def agent_label(self, agent: str) -> str:
        return _label(self._agent_labels, agent, self.settings.metrics.max_agents)

    async def start(self) -> None:
        await self.changes.sync()
        for hook in self.on_start:
            await hook()

    async def sync(self) -> None:
        await self.changes.sync()
        for hook in self.on_sync:
            await hook()

    async def stop(self) -> None:
        for hook in reversed(self.on_stop):
            try:
                await hook()
            except StoreUnavailable as error:
                log.error("A part could not save its state: %s", error.cause)
            except Exception:
                log.exception("A part failed to stop cleanly")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, StoreLost):  # which is reported once
            log.error("Background work failed", exc_info=error)


async def uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """Put off a cancellation until `work` has ended, so that what it wrote is never unknown."""
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
    task.result()


def _label(known: set[str], name: str, most: int) -> str:
    if name not in known:
        if len(known) >= most:
            return "other"
        known.add(name)
    return name
