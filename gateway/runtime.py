"""What every feature is built on: the home, policy, store, network and a place for its tasks."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from gateway.home import Home
from gateway.model.caller import Caller
from gateway.model.replica import Replica
from gateway.net.ca import CertificateAuthority
from gateway.net.upstream import Upstream
from gateway.policy.schema import Settings
from gateway.policy.source import PolicySource
from gateway.store.changes import Changes
from gateway.store.database import Store
from gateway.util.clock import Clock
from gateway.util.metrics import Metrics
from gateway.util.tasks import Tasks

Hook = Callable[[], Awaitable[object]]


@dataclass(eq=False)
class Runtime:
    home: Home
    policy: PolicySource
    store: Store
    changes: Changes
    ca: CertificateAuthority
    upstream: Upstream
    replica: Replica
    clock: Clock
    tasks: Tasks
    metrics: Metrics
    draining: asyncio.Event
    # The proxy, for one connection that a browser session's own listener has authenticated.
    private_proxy: Callable[[Callable[[], Caller]], asyncio.Protocol] = field(init=False)
    sync: Callable[[], Awaitable[None]] = field(init=False)
    on_start: list[Hook] = field(default_factory=list)
    on_stop: list[Hook] = field(default_factory=list)
    topics: list[tuple[str, Callable[[], Awaitable[None]]]] = field(default_factory=list)
    timers: list[tuple[float, Hook]] = field(default_factory=list)

    @property
    def settings(self) -> Settings:
        return self.policy.settings

    def every(self, seconds: float, work: Hook) -> None:
        self.timers.append((seconds, work))
