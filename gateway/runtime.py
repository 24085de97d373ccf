"""What every feature is built on: the home, policy, store, network and a place for its tasks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from gateway.home import Home
from gateway.model.caller import Caller
from gateway.model.outcome import Refusal
from gateway.model.replica import Replica
from gateway.net.ca import Authority
from gateway.net.upstream import Upstream
from gateway.policy.schema import Settings
from gateway.policy.source import PolicySource
from gateway.store.changes import Changes
from gateway.store.database import Store, StoreUnavailable
from gateway.util.clock import Clock
from gateway.util.metrics import Metrics
from gateway.util.tasks import Tasks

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
    replica: Replica = field(default_factory=Replica)
    clock: Clock = field(default_factory=Clock)
    tasks: Tasks = field(default_factory=lambda: Tasks(Refusal))
    metrics: Metrics = field(init=False)
    # The proxy, for one connection that a browser session's own listener has authenticated.
    private_proxy: Callable[[Callable[[], Caller]], asyncio.Protocol] = field(init=False)
    draining: asyncio.Event = field(default_factory=asyncio.Event)
    on_start: list[Hook] = field(default_factory=list)  # in order, before the gateway serves
    on_stop: list[Hook] = field(default_factory=list)  # in reverse, after the drain
    on_sync: list[Hook] = field(default_factory=list)  # when a command asks it to catch up

    def __post_init__(self) -> None:
        self.metrics = Metrics(
            lambda: self.settings.metrics.max_sites, lambda: self.settings.metrics.max_agents
        )

    @property
    def settings(self) -> Settings:
        return self.policy.current.settings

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
            self.tasks.spawn(repeat())

        self.on_start.append(begin)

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
        await self.tasks.cancel_all()
